"""A plan as machine code."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mcdsl import expr as ex
from mcdsl.expr import Expr, Type
from mcdsl.graph.rows import flat_position
from mcdsl.inference.forward import emit_prior_draws
from mcdsl.inference.planner import Plan
from mcdsl.inference.recording import Trace
from mcdsl.inference.relabelling import Relabelling
from mcdsl.inference.samplers import Choice
from mcdsl.native import LANES, Kernel, Program, kernel, side_by_side

_WIDEST_BLOCK = 1 << 14
_LONGEST_SCAN_IN_NUMPY = 300


def compile_plan(
    plan: Plan, reported: Trace, unreported: Trace, statistics: Trace, relabelling: Relabelling
) -> Program:
    """Kernels "advance", which runs whole iterations, and "draw_prior", which proposes a start.

    There is also "log_density" to test starts with, if NumPy would be slow at that.
    """
    program = Program()
    _Advance(program, plan, [reported, statistics, unreported], relabelling).emit()
    if not plan.is_independent:
        with kernel(program, "draw_prior") as k:
            emit_prior_draws(k, plan.target.graph.variables)
        density = ex.without_checks(plan.target.graph.log_density)
        if any(part.op is ex.Op.SCAN and part.args[1].size > _LONGEST_SCAN_IN_NUMPY for part in ex.walk(density)):
            with kernel(program, "log_density") as k:
                k.returns(density)
    with ex.unrecorded():
        program.compile()
    return program


class _Advance:
    """advance(count, thin, first, stride) makes `count` draws. It stores them from row `first`, unless that is -1."""

    def __init__(self, program: Program, plan: Plan, traces: Sequence[Trace], relabelling: Relabelling) -> None:
        self._program, self._plan, self._traces, self._relabelling = program, plan, traces, relabelling
        self._count, self._thin, self._first, self._stride = (ex.local(Type.INT) for _ in range(4))
        self._statistics = [output.value for output, _ in traces[1].columns]
        # The last eliminated blocks are drawn only when they are diagnosed, if nothing reported depends on them.
        read = frozenset().union(*(output.value.inputs for output, _ in traces[0].columns))
        is_read = [any(v.storage in read for v in choice.claim.variables) for choice in plan.eliminated]
        wanted = max((number for number, flag in enumerate(is_read, 1) if flag), default=0)
        wanted = len(is_read) if plan.forward or plan.censored or relabelling.alignments else wanted
        self._always, self._seldom = plan.eliminated[:wanted], plan.eliminated[wanted:]

    def emit(self) -> None:
        if not self._emit_in_blocks():
            self._emit_singly()

    def _emit_iterations(self, k: Kernel, warming_up: Expr) -> None:
        with k.loop(ex.index(0), self._thin):
            for choice in self._plan.choices:
                choice.claim.step.emit(k, warming_up)

    def _emit_recovery(self, k: Kernel, choices: Sequence[Choice]) -> None:
        for freed in self._plan.freed:
            k.set(freed.original.element, freed.element)
        for choice in choices:
            choice.claim.step.emit(k, ex.FALSE)
        emit_prior_draws(k, self._plan.censored)

    def _emit_singly(self) -> None:
        reported, statistics, unreported = self._traces
        with kernel(self._program, "advance", self._count, self._thin, self._first, self._stride) as k:
            warming_up = k.let(self._first < 0)
            with k.loop(ex.index(0), self._count) as draw:
                self._emit_iterations(k, warming_up)
                with k.when(~warming_up):
                    self._emit_recovery(k, self._always)
                    with self._relabelling.aligned(k):
                        emit_prior_draws(k, self._plan.forward)
                        reported.emit(k, self._first + draw)
                        statistics.emit(k, self._first + draw)
                        k.set_all((state, 0.0) for state in self._statistics)
                        if unreported.width:
                            sparse_row = k.let(ex.to_real(self._first + draw) / self._stride)
                            with k.when(ex.is_whole(sparse_row)), k.aside():
                                for choice in self._seldom:
                                    choice.claim.step.emit(k, ex.FALSE)
                                unreported.emit(k, ex.to_int(sparse_row))

    def _emit_in_blocks(self) -> bool:
        """Exact draws do not depend on earlier ones, so those of LANES draws are made side by side, if they can be.

        The block is a state, and so the draws do not depend on how calls cut it.
        """
        plan, traces = self._plan, self._traces
        exact = [*(plan.choices if plan.is_independent else ()), *plan.eliminated]
        if self._seldom or self._relabelling.alignments or not (exact or plan.forward or plan.censored):
            return False
        if not all(choice.claim.step.is_stateless for choice in exact) or sum(t.width for t in traces) > _WIDEST_BLOCK:
            return False
        moved = [] if plan.is_independent else [v.storage for v in plan.target.graph.variables]
        moved += [statistic.args[0] for statistic in self._statistics]
        stashes = {state: ex.state("stash", [math.prod(state.shape), LANES]) for state in moved}
        blocks = [ex.state("block", [trace.width, LANES]) for trace in traces]

        def stashed(state: Expr, lane: Expr) -> tuple[Expr, Expr]:
            at = ex.indices(state.shape)
            return state[at], stashes[state][flat_position(state.shape, at), lane]

        def complete(k: Kernel, lane: Expr) -> None:
            for state in moved:
                k.set(*stashed(state, lane))
            for choice in plan.choices if plan.is_independent else ():
                choice.claim.step.emit(k, ex.FALSE)
            self._emit_recovery(k, plan.eliminated)
            emit_prior_draws(k, plan.forward)
            for trace, block in zip(traces, blocks, strict=True):
                trace.emit_into(k, lambda column: block[column, lane])  # noqa: B023

        drawn = [
            *(v for choice in exact for v in choice.claim.variables),
            *plan.censored,
            *plan.forward,
            *(f.original for f in plan.freed),
        ]
        if not (complete_all := side_by_side(self._program, complete, kept=[variable.storage for variable in drawn])):
            return False
        left = ex.state("left", (), Type.INT)[()]
        with kernel(self._program, "advance", self._count, self._thin, self._first, self._stride) as k:
            warming_up = k.let(self._first < 0)
            with k.loop(ex.index(0), self._count) as draw:
                with k.when(warming_up | (left < 1)):
                    if not plan.is_independent:
                        with k.loop(ex.index(LANES), ex.select(warming_up, 1, LANES)) as lane:
                            self._emit_iterations(k, warming_up)
                            for state in moved:
                                k.set(*reversed(stashed(state, lane)))
                            k.set_all((state, 0.0) for state in self._statistics)
                    k.set(left, ex.select(warming_up, 0, LANES))
                    with k.when(~warming_up):
                        complete_all(k, LANES)
                with k.when(~warming_up):
                    self._emit_copies(k, blocks, k.let(LANES - left), k.let(self._first + draw))
                    k.add(left, -1)
        return True

    def _emit_copies(self, k: Kernel, blocks: Sequence[Expr], lane: Expr, row: Expr) -> None:
        for trace, block in zip(self._traces, blocks, strict=True):
            own_row = k.let(ex.to_real(row) / self._stride) if trace is self._traces[-1] else row
            if trace.width:
                with k.when(ex.is_whole(own_row)), k.loop(ex.index(trace.width)) as column:
                    k.set(trace.array[ex.to_int(own_row), column], block[column, lane])
