"""Whether draws that agree with one another have left out a mode that some other chain has seen."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from mcdsl import expr as ex
from mcdsl.expr import Op
from mcdsl.graph import ModelGraph, Output, Values
from mcdsl.inference.chains import Chains
from mcdsl.inference.planner import Plan
from mcdsl.inference.warming import start_chains, survey, warm_up
from mcdsl.results import Quantity

_NEGLIGIBLE = 7.0  # a mode this much lower in log density has a thousandth of the mass, if it is as wide
_FEW_ELEMENTS = 20
_SCOUTS, _SCOUTING_ITERATIONS = 32, (60, 1000)
_FOLDS = (Op.SQUARE, Op.ABS, Op.MUL, Op.SIN, Op.COS)


def may_hide_modes(graph: ModelGraph, quantities: Sequence[Quantity]) -> bool:
    """Whether a handful of chains may well all start in one mode.

    So they may with a few discrete variables of which one never moved, and in a small model that has a density of
    the user's own, or a residual that is zero at several places.
    """
    discrete = {v.layout.name for v in graph.variables if v.discrete and v.size < _FEW_ELEMENTS}
    if any(q.name in discrete and (np.ptp(q.draws, axis=(0, 1)) == 0).any() for q in quantities):
        return True
    if sum(variable.size for variable in graph.variables) > _FEW_ELEMENTS:
        return False
    laws = {prior.distribution.name for variable in graph.variables for prior in variable.priors}
    has_factor = any(f.subject is None and f.owner is None and f.requirement is None for f in graph.factors)
    return has_factor or not laws.isdisjoint({"Density", "LogDensity", "Mixture"}) or _has_folded_residual(graph)


def _has_folded_residual(graph: ModelGraph) -> bool:
    """Whether something that is squared holds a function that takes the same value twice, such as `a * b`."""
    parts = ex.walk(factor.log_density for factor in graph.factors if factor.owner is None and not factor.requirement)
    squared = [part.args[0] for part in parts if part.op in (Op.SQUARE, Op.ABS)]
    residuals = [part for part in squared if part.op not in (Op.SQRT, Op.EXP)]  # those are scales
    locations = ex.walk(part.args[0] if part.op is Op.DIV else part for part in residuals)
    return any(part.op in _FOLDS and not any(arg.is_constant for arg in part.args) for part in locations)


def states_of(graph: ModelGraph, chains: Chains) -> list[Values]:
    return [{v.storage: machine[v.storage].copy() for v in graph.variables} for machine in chains.machines]


def scout(
    plan: Plan, chains: Chains, seed: int, deadline: float, judge: Callable[[Sequence[Values]], list[str]]
) -> list[str]:
    """What `judge` makes of where many short chains from new starts end up. Stragglers get time to find their way."""
    scouts = Chains(chains.machines[0].program, seed + 2**63, _SCOUTS)  # no run has this seed
    start_chains(plan, scouts, [{}] * _SCOUTS)
    survey(plan, scouts, deadline)
    if plan.is_tentative:  # its survey is a climb, and its steps would only lead back to the draws
        chains.interrupted |= scouts.interrupted
        return judge(states_of(plan.target.graph, scouts))
    for iterations in _SCOUTING_ITERATIONS:
        warm_up(plan, scouts, iterations, deadline, lambda _: None)
        chains.interrupted |= scouts.interrupted
        if not (problems := judge(states_of(plan.target.graph, scouts))):
            break
    return problems


def missed_modes(
    graph: ModelGraph, draws: Sequence[tuple[Output, Quantity]], typical: Sequence[Values], seen: Sequence[Values]
) -> list[str]:
    """A problem, if a state in `seen` is far outside the draws, yet about as probable as their `typical` states."""
    if not seen:
        return []
    storages = {variable.storage for variable in graph.variables}
    log_density = ex.without_checks(graph.log_density)
    ranges = [
        (output, quantity, quantity.draws.min(axis=(0, 1)), quantity.draws.max(axis=(0, 1)))
        for output, quantity in draws
        if not output.is_derived and output.value.inputs <= storages
    ]
    least = None
    for state in seen:
        places = []
        for output, quantity, low, high in ranges:
            value = np.ravel(ex.evaluate(output.value, output.indices, state))
            far = np.flatnonzero(np.maximum(low - value, value - high) > (high - low) / 4)[:3]
            places += [f"{name} = {value[i]:.3g}" for i, name in zip(far, quantity.names(far), strict=True)]
        if not places:
            continue
        if least is None:
            spread = math.sqrt(sum(variable.size for variable in graph.variables) / 2)  # of a normal's log density
            least = np.mean([ex.evaluate(log_density, (), each) for each in typical]) - _NEGLIGIBLE - 2 * spread
        if ex.evaluate(log_density, (), state) > least:
            return [
                f"these draws leave out another mode, or a narrow neck, near {', '.join(places[:3])}. "
                "Rule it out with a prior or a bound, or run once for each mode with --init"
            ]
    return []
