"""Fitting one model to many small data sets, without building, planning and emitting it again for each.

The first data set of a shape is compiled with its columns sealed (see `expr/sealing.py`). A later one is put to every
check and question that the first met, and if the answers agree it runs the same code on its own tables. This serves
exact, independent draws that pass at the first attempt. Anything else gets an ordinary run, from the beginning.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
import time
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.data import Entry
from mcdsl.data.objects import ObjectEntry
from mcdsl.errors import ModelError
from mcdsl.expr import sealing
from mcdsl.expr.tapes import Tapes
from mcdsl.inference.chains import Chains, chain_seed
from mcdsl.inference.compiling import compile_plan
from mcdsl.inference.loading import installed
from mcdsl.inference.planner import make_plan
from mcdsl.inference.recording import Trace, select_outputs
from mcdsl.inference.relabelling import Relabelling
from mcdsl.inference.reporting import chain_reports, plan_entries
from mcdsl.inference.runner import FEWEST_DRAWS
from mcdsl.model import DEFAULT_CHAINS, Model
from mcdsl.naming import listed
from mcdsl.results import Assessment, Quantity, Result, Timing, assess
from mcdsl.results.diagnostics import Statistics
from mcdsl.results.fit import Fit

_MOST_TEMPLATES = 16
# A fit is one native call for each chain, which Ctrl-C waits for. Past these sizes, planning is no longer the cost.
_MOST_DRAWS, _MOST_VALUES, _MOST_CELLS = 4096, 1 << 18, 1 << 16


class _SealedEntry(ObjectEntry):
    def __init__(self, entry: Entry) -> None:
        super().__init__(entry.name, entry.origin, None, loose=entry.loose)
        self.note, self.sealed = entry.note, sealing.Complete(entry.numbers())

    def _load(self) -> Any:
        raise sealing.Unsealed

    def _convert(self) -> NDArray[np.float64]:
        return cast(NDArray[np.float64], self.sealed)

    @property
    def numerals(self) -> dict[str, int]:
        raise sealing.Unsealed


class _Unsuited(Exception):
    """The plan needs an ordinary run."""


class _Compiled:
    """A model that is planned and compiled, with the part of a result that holds for any data that it serves."""

    def __init__(
        self, model: Model, entries: Sequence[Entry], options: Mapping[str, Any], recording: sealing.Recording
    ) -> None:
        self._recording = recording
        only, chains = listed(options.get("only", ())), options.get("chains") or DEFAULT_CHAINS
        self._draws, self._thin = options.get("draws") or FEWEST_DRAWS, options.get("thin", 1)
        graph = model._graph(
            _as_data(entries), options.get("set"), options.get("keep", ()), only, options.get("prior", False)
        )
        samplers = listed(options.get("sampler", ()))
        plan = self._plan = make_plan(graph, installed().registry, samplers, options.get("options") or {}, {})
        steps = [choice.claim.step for choice in (*plan.choices, *plan.eliminated)]
        if not (graph.variables and plan.is_independent) or graph.identities or graph.chains or plan.freed:
            raise _Unsuited
        if not all(step.is_stateless and not step.per_draw for step in steps):
            raise _Unsuited
        if not recording.states_only([choice.claim for choice in plan.choices]):
            raise _Unsuited
        plan.validate([])
        relabelling = Relabelling(graph, plan.forward)
        self._traces = [Trace(outputs, chains) for outputs in select_outputs(graph.outputs, only)]
        width = sum(trace.width for trace in self._traces)
        layouts = [*graph.values.values(), *(output.layout for output in graph.outputs)]
        if relabelling.alignments or chains * self._draws * self._thin * width > _MOST_VALUES:
            raise _Unsuited
        if any(isinstance(layout.known, sealing.Sealed) for layout in layouts):
            raise _Unsuited
        self._program = compile_plan(plan, self._traces[0], self._traces[1], Trace([], chains), relabelling)
        self._tables = [key for key in self._program.slots if isinstance(key, ex.Expr) and ex.is_sealed(key)]
        self._machines = Chains(self._program, 0, chains).machines
        self._common = Result(
            [],
            assess([]),
            [],
            0,
            int(chains),
            draws=int(self._draws),
            warmup=0,
            observed=graph.observed,
            unobserved={variable.layout.name: variable.layout.shape for variable in graph.variables},
            values={name: layout.known for name, layout in graph.values.items()},
            value_labels={name: layout.labels for name, layout in graph.values.items()},
            markov=chain_reports(graph),
            log_evidence=None,
            divergences=0,
            notes=graph.notes + relabelling.notes,
            warnings=graph.warnings,
            timing=Timing(0, 0, 0, 0),
            fit=cast(Fit, None),  # a group's result is only summarised and written
        )

    def draw(self, seed: int, started: float) -> Result | None:
        """The result is not yet assessed. None if anything is amiss, which an ordinary run will put into words."""
        prepared = time.perf_counter()
        machines = self._machines
        for chain, machine in enumerate(machines):
            machine.restart(chain_seed(seed, chain))
        for table in self._tables:
            machines[0][table][...] = table.attr.contents
        for trace in self._traces:
            trace.draws = np.empty((len(machines), self._draws, trace.width))
        steps = [choice.claim.step for choice in self._plan.choices]
        for chain, machine in enumerate(machines):
            for trace in self._traces:
                machine.attach(trace.array, trace.draws[chain])
            for step in steps:
                step.start(machine)
            machine.call("advance", self._draws, self._thin, 0, 1)
            for step in steps:
                step.verify(machine)
        if any(machine.failures() for machine in machines) or any(step.doubt(machines) for step in steps):
            return None
        quantities = [
            trace.quantity(
                columns, self._draws, may_be_constant=True, independent=True, reported=trace is self._traces[0]
            )
            for trace in self._traces
            for columns in trace.columns
        ]
        sampled = time.perf_counter()
        choices = [choice._replace(claim=self._recording.restated(choice.claim)) for choice in self._plan.choices]
        plan = dataclasses.replace(self._plan, choices=choices)
        evidence = plan.log_evidence
        return dataclasses.replace(
            self._common,
            quantities=quantities,
            plan=plan_entries(plan, machines),
            seed=seed,
            log_evidence=evidence.value if evidence else None,
            log_evidence_bounds=[end for end in evidence[1:] if end is not None] or None if evidence else None,
            timing=Timing(0.0, prepared - started, sampled - prepared, time.perf_counter() - started),
        )


class _Template:
    """What became of one data set, and what other data must answer to share its fate."""

    def __init__(self, model: Model, own: Sequence[Entry], shared: Sequence[Entry], options: Mapping[str, Any]) -> None:
        self.shapes = tuple(entry.shape for entry in own)
        self._recording, self._tapes, self._entries = sealing.Recording(), Tapes(), list(map(_SealedEntry, own))
        self._compiled: _Compiled | None
        try:
            with self._recording.in_progress():
                self._compiled = _Compiled(model, [*self._entries, *shared], options, self._recording)
        except (sealing.Unsealed, Exception):  # a sealed array also lacks most of an array's methods
            self._compiled = None

    def draw(self, seed: int, started: float) -> Result | None:
        return None if self._compiled is None else self._compiled.draw(seed, started)

    def serve(self, columns: Sequence[NDArray[np.float64]], seed: int, started: float) -> tuple[bool, Result | None]:
        """Whether these data answer alike, and if so their draws, unless they need an ordinary run."""
        for entry, values in zip(self._entries, columns, strict=True):
            entry.sealed.contents = values
        with self._tapes.in_use():
            if not self._recording.holds():
                return False, None
            return True, self.draw(seed, started)


class Refitter:
    def __init__(self, model: Model, shared: Sequence[Entry], options: Mapping[str, Any]) -> None:
        self._model, self._shared, self._options = model, shared, options
        self._templates = collections.deque[_Template](maxlen=_MOST_TEMPLATES)

    def in_full(self, entries: Sequence[Entry], seed: int) -> Result:
        return self._model.run(_as_data([*entries, *self._shared]), seed=seed, **self._options)

    def quickly(self, data_sets: Sequence[Sequence[Entry]], seeds: Sequence[int]) -> list[Result | None]:
        """None for each that must be run in full."""
        if self._options.get("init") is not None or (self._options.get("draws") or 0) > _MOST_DRAWS:
            return [None] * len(data_sets)
        drawn = list(map(self._draw, data_sets, seeds))
        passed = _assessed_together([result for result in drawn if result])
        return [result if result in passed else None for result in drawn]

    def _draw(self, entries: Sequence[Entry], seed: int) -> Result | None:
        started = time.perf_counter()
        try:
            columns = [entry.numbers() for entry in entries]
            if any(column.size > _MOST_CELLS or np.isnan(column).any() for column in columns):
                return None
            shapes = tuple(column.shape for column in columns)
            for template in self._templates:
                if template.shapes == shapes and (answer := template.serve(columns, seed, started))[0]:
                    return answer[1]
            self._templates.appendleft(template := _Template(self._model, entries, self._shared, self._options))
            return template.draw(seed, started)
        except ModelError:
            return None


def _as_data(entries: Sequence[Entry]) -> list[dict[str, Entry]]:
    """Apart, since two may have one name."""
    return [{entry.name: entry} for entry in entries]


def _assessed_together(results: Sequence[Result]) -> set[Result]:
    """Give an assessment to those that have nothing to explain, and return them. Their draws have one length."""
    passed: set[Result] = set()
    quantities = [quantity for result in results for quantity in result.quantities]
    if not quantities:
        return passed
    draws = np.concatenate([quantity.draws.transpose(2, 0, 1) for quantity in quantities]).transpose(1, 2, 0)
    width = draws.shape[2]
    joint = assess([Quantity("", draws, (width,), np.arange(width), (None,), may_be_constant=True, independent=True)])
    table = np.array(joint.statistics[0])
    is_amiss = joint.failing[0] | (joint.statistics[0].non_finite > 0)
    ends = itertools.pairwise(itertools.accumulate((len(each.cells) for each in quantities), initial=0))
    for result in results:
        spans = [slice(*next(ends)) for _ in result.quantities]
        failing = [is_amiss[span] for span in spans]
        if not any(flags.any() for flags in failing):
            result.assessment = Assessment([Statistics(*table[:, span]) for span in spans], failing, [], [], 1.0)
            passed.add(result)
    return passed
