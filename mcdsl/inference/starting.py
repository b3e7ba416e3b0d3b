"""Where each chain starts: far enough apart that a chain in another mode shows, and valid."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.analysis import find_valid_state
from mcdsl.analysis.unconstrained import to_free_values
from mcdsl.distributions import Structure
from mcdsl.errors import ModelError
from mcdsl.graph import ModelGraph, Values, Variable
from mcdsl.native import Machine

_PRIOR_DRAWS = 12
_BEARABLE = 10.0  # minus the log density of a row
_WIDEST_LOG_SPREAD, _WIDEST_SPREAD, _WIDEST_COUNTS = 16.0, 70.0, 1e6


def has_native_density(machine: Machine) -> bool:
    """It has where NumPy would be slow."""
    return "log_density" in machine.program.module.functions


def start_chain(graph: ModelGraph, machine: Machine, chosen: Values, probe: Values) -> None:
    """Start from a draw of the prior, except where that is so vague that its draws are absurd."""
    draws: list[Values] = []
    for _ in range(_PRIOR_DRAWS):
        for variable in graph.variables:
            machine[variable.storage][...] = probe[variable.storage]
        machine.call("draw_prior")
        draws.append({variable.storage: machine[variable.storage].copy() for variable in graph.variables})
    machine.failures()  # these draws are no part of the posterior
    proposed = {variable.storage: _tamed(variable, draws) for variable in graph.variables}

    def height_at(state: Values) -> float:
        if not has_native_density(machine):
            return float(ex.evaluate(ex.without_checks(graph.log_density), (), state))
        for storage, values in state.items():
            machine[storage][...] = values
        return float(machine.call("log_density"))

    def is_valid(state: Values) -> bool:
        return has_native_density(machine) and math.isfinite(height_at(state))

    try:
        state = find_valid_state(graph, machine.random, proposed | chosen, chosen, is_valid)
    except ModelError:  # the probe shows that there are valid states, though they may be hard to find
        state = find_valid_state(graph, machine.random, probe | chosen, chosen)
    vague = {v: np.isnan(proposed[v.storage]) for v in graph.variables if v.storage not in chosen}
    state = _made_bearable(graph, state, {v: mask for v, mask in vague.items() if mask.any()}, height_at)
    for variable in graph.variables:
        machine[variable.storage][...] = state[variable.storage]


def _made_bearable(
    graph: ModelGraph, state: Values, vague: Mapping[Variable, NDArray[np.bool_]], height_at: Callable[[Values], float]
) -> Values:
    """Rescale the elements that `vague` marks, for as long as that takes away most of an enormous misfit.

    Under an exponential, a coefficient of 1 on a dose of 100 is a start from which no sampler recovers. From a
    precision that is far too high, gradient steps fly off. Halving must beat what it would do for a quadratic.
    """
    free, positive = ({v: mask for v, mask in vague.items() if _ranges_from(v, end)} for end in (-math.inf, 0))
    if not (free or positive):
        return state
    height = height_at(state)
    bearable = _BEARABLE * max(math.prod(row.size for row in factor.rows) + 20 for factor in graph.factors)
    moves = [(free, 0.5, 6.0), *(({v: mask}, scale, 2.0) for v, mask in positive.items() for scale in (0.1, 10.0))]
    for masks, scale, gain in moves:
        while masks and height < -bearable:
            moved = state | {v.storage: state[v.storage] * np.where(mask, scale, 1) for v, mask in masks.items()}
            higher = height_at(moved)
            if not (math.isfinite(higher) and height < -gain * abs(higher)):
                break
            state, height = moved, higher
    return state


def _ranges_from(variable: Variable, least: float) -> bool:
    lower, upper = (ex.evaluate(end, variable.indices) for end in variable.envelope)
    is_plain = not variable.discrete and variable.structure is Structure.NONE
    return is_plain and bool(np.all((lower == least) & (upper == math.inf)))


def _tamed(variable: Variable, draws: Sequence[Values]) -> NDArray[np.float64]:
    """The first draw, with NaN for the elements that had better start near the middle of their free scale."""
    values = np.array([draw[variable.storage] for draw in draws])
    if variable.discrete:
        with np.errstate(invalid="ignore"):
            return np.where(np.ptp(values, axis=0) < _WIDEST_COUNTS, values[0], np.nan)
    lower, upper = (ex.evaluate(end, variable.indices) for end in variable.envelope)
    free = to_free_values(lower, upper, values)
    with np.errstate(invalid="ignore"):
        spread = np.ptp(free, axis=0)
        is_vague = (spread > np.where((free == values).all(axis=0), _WIDEST_SPREAD, _WIDEST_LOG_SPREAD)) & (
            np.abs(free[0]) < 10 * spread
        )
    is_poor = is_vague | ~(spread > 0)  # no spread: it has no prior to draw from
    if variable.structure is not Structure.NONE:
        is_poor = is_poor.any()
    return np.where(is_poor, np.nan, values[0])
