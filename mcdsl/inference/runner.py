"""Running a plan: warm up, sample, and go on until the draws pass the convergence test."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mcdsl import expr as ex
from mcdsl.analysis.starts import assert_identities
from mcdsl.distributions import Structure
from mcdsl.errors import ModelError
from mcdsl.graph import ModelGraph, Output, Values
from mcdsl.inference.chains import Chains
from mcdsl.inference.compiling import compile_plan
from mcdsl.inference.modes import may_hide_modes, missed_modes, scout, states_of
from mcdsl.inference.planner import Plan
from mcdsl.inference.prospects import improper_suspects, is_hopeless, unsettled
from mcdsl.inference.recording import MOST_TRACE_BYTES, Trace
from mcdsl.inference.relabelling import PILOT_DRAWS, Relabelling
from mcdsl.inference.samplers import Kind
from mcdsl.inference.stragglers import find_stragglers, with_new_starts
from mcdsl.inference.warming import Path, start_chains, start_machine, survey, warm_up
from mcdsl.native import Machine
from mcdsl.results import Assessment, Quantity, assess
from mcdsl.results.quantity import Floats

FEWEST_DRAWS = 1000
_MOST_UNREPORTED_DRAWS = 4096  # a chain; they are thinned to this
_SHARE_FAR_OUT = 0.05
_MOST_RESCUES = 3
_RESCUED = "a chain was stuck where the model fits the data far worse, and began again from another chain"
_COMFORTABLE_DRAWS, _COMFORTABLE_BYTES = 64_000, 1 << 29  # past either, a run that must go on thins instead of growing

Progress = Callable[[str, int, int], None]


class Settings(NamedTuple):
    seed: int
    draws: int | None
    warmup: int | None
    thin: int
    deadline: float
    progress: Progress
    save_warmup: bool = False
    holds_starts: bool = False  # a user who names a start has chosen the mode


class Run:
    def __init__(
        self,
        graph: ModelGraph,
        plan: Plan,
        outputs: Sequence[Sequence[Output]],
        starts: list[Values],
        settings: Settings,
        left_behind: list[Values],
    ) -> None:
        """`left_behind` gathers, over all attempts, where the chains were whenever their draws were given up."""
        self._graph, self._plan, self._starts, self._settings = graph, plan, starts, settings
        self._relabelling = Relabelling(graph, plan.forward)
        self._reported = Trace(outputs[0], len(starts))
        self._unreported = Trace([*outputs[1], *self._relabelling.outputs], len(starts))
        self._steps = [choice.claim.step for choice in plan.choices]
        per_draw = {name: state for step in self._steps for name, state in step.per_draw.items()}
        self._statistics = Trace([Output.of_scalar(name, state[()]) for name, state in per_draw.items()], len(starts))
        self._check_memory(settings.draws or FEWEST_DRAWS)
        program = compile_plan(plan, self._reported, self._unreported, self._statistics, self._relabelling)
        self.chains = Chains(program, settings.seed, len(starts))
        self._path: Path | None = None
        self.draws = self.warmup = 0
        self.was_abandoned = self._was_rescued = self._has_scouted = False
        self.thin, self.stride = settings.thin, 1
        self.seconds = {"warm-up": 0.0, "sampling": 0.0}
        self._disagreed: dict[str, None] = {}
        self._findings: list[str] = []
        self._left_behind = left_behind

    @property
    def precomputing_s(self) -> float:
        """The part of compiling that went into passes over the data."""
        return self.chains.machines[0].program.tabulating_s

    @property
    def warmup_draws(self) -> list[Quantity]:
        return self._path.quantities() if self._path else []

    @property
    def sample_stats(self) -> dict[str, Floats]:
        trace = self._statistics
        return {output.layout.name: trace.draws[:, : self.draws, span.start] for output, span in trace.columns}

    @property
    def notes(self) -> list[str]:
        thinned = [f"the run was long, so one draw in {self.thin} was kept"] if self.thin != self._settings.thin else []
        return self._relabelling.notes + thinned + [_RESCUED] * self._was_rescued

    @property
    def problems(self) -> list[str]:
        """Reasons to distrust the draws that no diagnostic of the draws themselves can see."""
        draws, counts = self.draws * len(self._starts), self.chains.rejections
        sites = [site for site in counts if isinstance(site, ex.OutOfReach) and counts[site] > site.tolerated * draws]
        places = [step.doubt(self.chains.machines) for step in self._steps]
        out_of_reach = sorted({site.describe(self.chains.witnesses[site]) for site in sites})
        return [*self._findings, *filter(None, places), *out_of_reach]

    @property
    def warnings(self) -> list[str]:
        # A few of a tentative step's proposals are so far out that rounding alone may put them outside a domain.
        ignored = _SHARE_FAR_OUT * self.draws * self.thin * len(self._starts) * self._plan.is_tentative
        warnings = [
            f"{site.span}: {count:,} proposals got zero density because {site.describe(self.chains.witnesses[site])}; "
            "this truncates the prior, so bound it with `in` if that is not meant"
            for site, count in self.chains.rejections.items()
            if not isinstance(site, ex.OutOfReach) and count > ignored
        ]
        if self._disagreed:
            warnings.append(
                f"the chains at first disagreed about {', '.join(list(self._disagreed)[:5])}, so warm-up went on; "
                "if the posterior has several modes, one may have been left behind"
            )
        return sorted(warnings)

    def _check_memory(self, draws: int) -> None:
        needed = (
            8
            * len(self._starts)
            * (draws * self._reported.width + min(draws, _MOST_UNREPORTED_DRAWS) * self._unreported.width)
        )
        if needed > MOST_TRACE_BYTES:
            widest = max(self._reported.columns + self._unreported.columns, key=lambda c: len(c.output.cells)).output
            message = f"the draws would take {needed / 2**30:,.0f} GB, and the limit is {MOST_TRACE_BYTES >> 30}"
            raise ModelError(
                f"{message}; '{widest.layout.name}' has {len(widest.cells):,} elements",
                hint="use --only, or fewer --draws",
            )

    def sample(self, patience: int | None = None) -> tuple[list[Quantity], Assessment]:
        """With `patience`, the run is abandoned as soon as it looks like needing more iterations than that."""
        quantities, assessment = self._sample(patience)
        if not quantities:
            return quantities, assessment
        if self.divergences or not assessment.converged:
            self._findings = improper_suspects(self._graph, quantities, assessment)
            self._left_behind += states_of(self._graph, self.chains) if self.draws else []
        elif not (self._plan.is_independent or self._relabelling.alignments):
            self._findings = self._look_for_other_modes(quantities)
        return quantities, assessment

    def _sample(self, patience: int | None) -> tuple[list[Quantity], Assessment]:
        settings = self._settings
        started = time.perf_counter()
        start_chains(self._plan, self.chains, self._starts)
        self.seconds["warm-up"] += time.perf_counter() - started
        if not self._plan.is_independent and (settings.warmup != 0 or self._plan.is_tentative):
            self._path = Path(self._plan, self.chains) if settings.save_warmup else None
            needed = self._survey()
            if self._findings or self.chains.interrupted and self._plan.is_tentative:
                self._left_behind += map(self._plan.in_users_terms, states_of(self._plan.target.graph, self.chains))
                return [], assess([])
            self._warm_up(needed if settings.warmup is None else settings.warmup)
            self._rescue_stragglers(self.warmup)
        goal = settings.draws or FEWEST_DRAWS
        goal = goal if patience is None else min(goal, FEWEST_DRAWS)
        while True:
            if self._relabelling.alignments and not self.draws:
                self._learn_labels()
            self._extend(goal)
            if self.divergences and self._take_more_care():
                continue
            quantities = self._quantities()
            try:
                assessment = assess(quantities)
            except KeyboardInterrupt:  # the draws so far are still worth having; a second Ctrl-C gives up on them
                self.chains.interrupted = True
                assessment = assess(quantities)
            apart = unsettled(quantities, assessment)
            if self.problems or self.divergences or self._must_stop():
                return quantities, assessment
            if (
                patience
                and self.draws >= FEWEST_DRAWS
                and self.draws * self.thin * assessment.shortfall > patience * settings.thin
            ):
                self.was_abandoned = not assessment.converged
                self._disagreed |= dict.fromkeys(apart)
            if self.was_abandoned or (self.draws == settings.draws if settings.draws else assessment.converged):
                return quantities, assessment
            if settings.draws:
                goal, patience = settings.draws, None
                continue
            if is_hopeless(self._plan, quantities, assessment, self.draws * self.thin):
                return quantities, assessment
            goal = self._lengthen(2 if assessment.shortfall < 3 else 4)
            if apart and settings.warmup is None and self._has_time_to_restart():
                self._disagreed |= dict.fromkeys(apart)
                self._left_behind += states_of(self._graph, self.chains)
                self._restart(self.draws * self.thin, are_apart=True)  # they may still be finding the posterior

    @property
    def divergences(self) -> int:
        return sum(int(step.statistics(self.chains.machines).get("divergences", 0)) for step in self._steps)

    def _take_more_care(self) -> bool:
        """Start again with smaller steps. The draws so far are never pooled with the new ones."""
        if not self._has_time_to_restart(2) or self.chains.interrupted or self._settings.warmup == 0:
            return False
        if not any([step.take_more_care(machine) for step in self._steps for machine in self.chains.machines]):  # noqa: C419
            return False
        self._left_behind += states_of(self._graph, self.chains)
        quantities = self._quantities()
        self._restart(max(step.warmup for step in self._steps), bool(unsettled(quantities, assess(quantities))))
        return True

    def _must_stop(self) -> bool:
        return self.chains.interrupted or time.perf_counter() >= self._settings.deadline

    def _has_time_to_restart(self, margin: float = 10) -> bool:
        return self._settings.deadline - time.perf_counter() > margin * sum(self.seconds.values())

    def _look_for_other_modes(self, quantities: Sequence[Quantity]) -> list[str]:
        started, plan, graph = time.perf_counter(), self._plan, self._plan.target.graph
        outputs = [output for trace in (self._reported, self._unreported) for output, _ in trace.columns]
        draws = list(zip(outputs, quantities, strict=True))
        judge = functools.partial(missed_modes, graph, draws, states_of(graph, self.chains))
        problems = judge([state for state in map(plan.start, self._left_behind) if len(state) == len(graph.variables)])
        if not (problems or self._settings.holds_starts or self._must_stop()) and may_hide_modes(
            self._graph, quantities
        ):
            problems = scout(plan, self.chains, self._settings.seed, self._settings.deadline, judge)
        self.seconds["warm-up"] += time.perf_counter() - started
        return problems

    def _survey(self) -> int:
        started = time.perf_counter()
        needed = survey(self._plan, self.chains, self._settings.deadline)
        if self._plan.is_tentative and not self.chains.interrupted:
            self._findings = [cause for step in self._steps if (cause := step.confer(self.chains.machines))]
        self.seconds["warm-up"] += time.perf_counter() - started
        return needed

    def _warm_up(self, iterations: int) -> None:
        started, settings = time.perf_counter(), self._settings
        deadline = (started + settings.deadline) / 2
        self.warmup += warm_up(
            self._plan,
            self.chains,
            iterations,
            deadline,
            lambda done: settings.progress("warm-up", done, iterations),
            self._path,
        )
        self.seconds["warm-up"] += time.perf_counter() - started

    def _rescue_stragglers(self, iterations: int, with_scouts: bool = False) -> None:
        """Each starts afresh where another chain is. Its own place is still held against the final draws."""
        plan, chains, settings = self._plan, self.chains, self._settings
        for rescue in range(0 if plan.is_tentative or settings.holds_starts else _MOST_RESCUES):
            started, states = time.perf_counter(), states_of(self._graph, chains)
            pool = with_new_starts(plan, chains, settings.deadline) if with_scouts and not rescue else chains
            rescuers = {} if self._must_stop() else find_stragglers(plan.target.graph, pool, settings.deadline)
            places, lost = states_of(plan.target.graph, pool), sorted(rescuers.keys() & range(len(states)))
            chains.interrupted |= pool.interrupted
            for chain in lost:
                self._left_behind.append(states[chain] | plan.in_users_terms(places[chain]))
                start_machine(plan, chains.renew(chain), places[rescuers[chain]])
            self.seconds["warm-up"] += time.perf_counter() - started
            if not lost:
                return
            self._was_rescued, self._path = True, self._path and Path(plan, chains)
            self._warm_up(iterations)

    def _learn_labels(self) -> None:
        """A few draws that are not kept give the reference that labels are aligned to."""
        started = time.perf_counter()
        self._relabelling.start_learning(self.chains.machines)

        def run(machine: Machine, _: int, batch: int) -> None:
            for trace in (self._reported, self._unreported, self._statistics):
                machine.attach(trace.array, np.empty((1, trace.width)))
            for _ in range(batch):
                machine.call("advance", 1, 1, 0, 1)
                self._relabelling.learn(machine, log_density=machine[self._unreported.array][0, -1])

        self.chains.advance(PILOT_DRAWS, run, (started + self._settings.deadline) / 2, lambda _: None)
        self._relabelling.share_reference()
        self.seconds["warm-up"] += time.perf_counter() - started

    def _restart(self, iterations: int, are_apart: bool) -> None:
        """Count all that came before as warm-up, and warm up some more."""
        self.warmup += self.draws * self.thin
        self.seconds["warm-up"] += self.seconds["sampling"]
        self.seconds["sampling"] = 0.0
        self._warm_up(iterations)
        self._rescue_stragglers(iterations, with_scouts=are_apart and not self._has_scouted)
        self._has_scouted |= are_apart
        self.draws = 0

    def _lengthen(self, factor: int) -> int:
        """The next number of draws. Where that would be unwieldy, the run goes on with more thinning instead."""
        goal = self.draws * factor
        if goal > _COMFORTABLE_DRAWS or self._reported.draws.nbytes * factor > _COMFORTABLE_BYTES:
            goal = self.draws
            self.thin *= factor
            for trace in (self._reported, self._statistics):
                trace.resize(goal, slice(0, self.draws, factor))
            self._unreported.resize(math.ceil(goal / self.stride), slice(0, None, factor))
            self.draws = math.ceil(self.draws / factor)
        return goal

    def _extend(self, goal: int) -> None:
        started, first = time.perf_counter(), self.draws
        old_stride = self.stride
        while goal > _MOST_UNREPORTED_DRAWS * self.stride:
            self.stride *= 2
        for trace in (self._reported, self._statistics):
            trace.resize(goal, slice(first))
        self._unreported.resize(
            math.ceil(goal / self.stride), slice(0, math.ceil(first / old_stride), self.stride // old_stride)
        )
        for chain, machine in enumerate(self.chains.machines):
            for trace in (self._reported, self._unreported, self._statistics):
                machine.attach(trace.array, trace.draws[chain])

        def run(machine: Machine, done: int, batch: int) -> None:
            machine.call("advance", batch, self.thin, first + done, self.stride)
            for choice in self._plan.choices:
                choice.claim.step.verify(machine)

        settings = self._settings
        self.draws += self.chains.advance(
            goal - first, run, settings.deadline, lambda done: settings.progress("sampling", first + done, goal)
        )
        self.seconds["sampling"] += time.perf_counter() - started
        for machine in self.chains.machines if self.draws else ():
            assert_identities(
                self._graph, {variable.storage: machine[variable.storage] for variable in self._graph.variables}
            )

    def _quantities(self) -> list[Quantity]:
        plan = self._plan
        drawn_exactly = {
            v.storage
            for c in (*plan.choices, *plan.eliminated)
            if c.claim.kind <= Kind.CONDITIONAL
            for v in c.claim.variables
        }
        drawn_exactly |= {variable.storage for variable in (*plan.censored, *plan.forward)}
        # A correlation matrix has a constant diagonal.
        exempt = drawn_exactly | {v.storage for v in self._graph.variables if v.structure is Structure.CORRELATION}
        return [
            trace.quantity(
                columns,
                rows,
                may_be_constant=columns.output.is_derived or exempt >= columns.output.value.inputs,
                independent=plan.is_independent,
                reported=trace is self._reported,
            )
            for trace, rows in ((self._reported, self.draws), (self._unreported, math.ceil(self.draws / self.stride)))
            for columns in trace.columns
        ]
