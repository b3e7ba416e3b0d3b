"""Where each chain starts: far enough apart that a chain in another mode shows, and valid."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mcdsl import expr as ex
from mcdsl.analysis import find_valid_state
from mcdsl.analysis.unconstrained import to_free_values
from mcdsl.distributions import Structure
from mcdsl.errors import ModelError
from mcdsl.graph import ModelGraph, Values, Variable
from mcdsl.native import Machine

_PRIOR_DRAWS = 12
_ABSURD_RATIO = 6.0
_WIDEST_LOG_SPREAD, _WIDEST_SPREAD, _WIDEST_COUNTS = 16.0, 70.0, 1e6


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

    def is_valid(state: Values) -> bool:
        for storage, values in state.items():
            machine[storage][...] = values
        return "log_density" in machine.program.module.functions and math.isfinite(machine.call("log_density"))

    try:
        state = find_valid_state(graph, machine.random, proposed | chosen, chosen, is_valid)
    except ModelError:  # the probe shows that there are valid states, though they may be hard to find
        state = find_valid_state(graph, machine.random, probe | chosen, chosen)
    vague = {
        variable.storage: np.isnan(proposed[variable.storage])
        for variable in graph.variables
        if variable.storage not in chosen and _is_unbounded(variable) and np.isnan(proposed[variable.storage]).any()
    }
    state = _drawn_in(graph, state, vague) if vague else state
    for variable in graph.variables:
        machine[variable.storage][...] = state[variable.storage]


def _is_unbounded(variable: Variable) -> bool:
    is_plain = not variable.discrete and variable.structure is Structure.NONE
    return is_plain and all(np.isinf(ex.evaluate(end, variable.indices)).all() for end in variable.envelope)


def _drawn_in(graph: ModelGraph, state: Values, vague: Values) -> Values:
    """Halve the elements that `vague` marks for as long as that helps far more than it would a quadratic.

    Under an exponential, a coefficient of 1 on a dose of 100 is a start from which no sampler recovers.
    """
    density = ex.without_checks(graph.log_density)
    height = float(ex.evaluate(density, (), state))
    while True:
        halved = state | {
            storage: np.where(mask, state[storage] / 2, state[storage]) for storage, mask in vague.items()
        }
        higher = float(ex.evaluate(density, (), halved))
        if not (math.isfinite(higher) and height < -_ABSURD_RATIO * (abs(higher) + 100)):
            return state
        state, height = halved, higher


def _tamed(variable: Variable, draws: Sequence[Values]) -> np.typing.NDArray[np.float64]:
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
