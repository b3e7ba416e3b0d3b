"""Chains that warm-up has left in a place of no posterior mass, such as a plateau that vague priors allow."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mcdsl import expr as ex
from mcdsl.analysis.unconstrained import FreeScale
from mcdsl.graph import ModelGraph, Values
from mcdsl.inference.chains import Chains
from mcdsl.inference.modes import log_jacobian, states_of
from mcdsl.inference.propriety import may_have_improper_prior
from mcdsl.inference.starting import has_native_density
from mcdsl.native import Machine
from mcdsl.results.quantity import Floats

_NEGLIGIBLE = 20.0  # of a log mass
_STATES, _ITERATIONS_BETWEEN = 16, 3
_WIDTHS = 3.06  # interquartile ranges of a normal distribution, whose entropy is the log of that
_LEAST_SPREAD = 1e-3  # a chain that is stuck says nothing of the room around it


def may_have_stragglers(graph: ModelGraph, chains: Chains) -> bool:
    """A quick look, before `find_stragglers` moves them."""
    if has_native_density(chains.machines[0]):
        return bool(np.ptp([machine.call("log_density") for machine in chains.machines]) > _margin(graph))
    return bool(np.ptp(_heights(_likelihood(graph), states_of(graph, chains))) > _margin(graph))


def find_stragglers(graph: ModelGraph, chains: Chains) -> dict[int, int]:
    """For each such chain, one of the others.

    A chain must both fit the data far worse than the best, and have far less mass around it. Fit alone would prefer
    the neck of a funnel, and the mass is too rough an estimate to choose between modes that fit alike.
    """
    likelihood, margin, logs = _likelihood(graph), _margin(graph), chains.logs("wandering")
    storages = [variable.storage for variable in graph.variables]

    def run(machine: Machine, _done: int, batch: int) -> None:
        for _ in range(batch):
            machine.call("advance", _ITERATIONS_BETWEEN, 1, -1, 1)
            logs[machine].append([machine[storage].copy() for storage in storages])

    if chains.advance(_STATES, run, math.inf, lambda _: None) < _STATES:
        return {}
    paths = [[dict(zip(storages, state, strict=True)) for state in log] for log in chains.take_logs("wandering")]
    fits = np.array([np.median(_heights(likelihood, path)) for path in paths])
    masses = fits + np.array([_log_room(graph, path) for path in paths])
    best = int(np.argmax(masses))
    is_lost = (fits < fits[best] - margin) & (masses < masses[best] - _NEGLIGIBLE)
    others = np.flatnonzero(~is_lost & (fits >= fits[best] - margin))  # rounding may swallow the margin
    return {int(lost): int(others[n % len(others)]) for n, lost in enumerate(np.flatnonzero(is_lost))}


def _likelihood(graph: ModelGraph) -> ex.Expr:
    return ex.without_checks(ex.add_all(factor.total for factor in graph.factors if factor.owner is None))


def _margin(graph: ModelGraph) -> float:
    return _NEGLIGIBLE + 2 * math.sqrt(sum(variable.size for variable in graph.variables))


def _heights(density: ex.Expr, states: Sequence[Values]) -> list[float]:
    return [float(np.nan_to_num(ex.evaluate(density, (), state), nan=-1e300, neginf=-1e300)) for state in states]


def _log_room(graph: ModelGraph, path: Sequence[Values]) -> float:
    """The prior probability of a box that the path spans: its typical density on the free scale, times its volume."""
    total = 0.0
    for variable in graph.variables:
        density = ex.add_all(f.total for f in graph.factors if f.owner is variable)
        if variable.discrete:
            volume = _entropy(np.array([each[variable.storage].ravel() for each in path]))
        else:
            free = FreeScale(*variable.envelope).to_free(variable.element)
            density += log_jacobian(variable)
            volume = float(_log_widths(np.array([ex.evaluate(free, variable.indices, each) for each in path])).sum())
        own = float(np.median(_heights(ex.without_checks(density), path))) + volume
        total += own if may_have_improper_prior(variable) else min(own, 0.0)
    return total


def _log_widths(values: Floats) -> Floats:
    """Of each element. The states are along the first axis."""
    low, high = np.quantile(values, [0.25, 0.75], axis=0)
    widths: Floats = np.log(_WIDTHS * np.fmax(high - low, _LEAST_SPREAD))
    return widths


def _entropy(values: Floats) -> float:
    """The log of the number of states that whole numbers roam over, from (state, element).

    It comes from their frequencies, with Miller and Madow's correction, or from their spread if few values recur.
    """
    repeats = np.array([(values == state).sum(axis=0) for state in values])
    distinct = (1 / repeats).sum(axis=0)
    counted = np.log(len(values) / repeats).mean(axis=0) + (distinct - 1) / (2 * len(values))
    return float(np.where(distinct > len(values) / 2, np.fmax(counted, _log_widths(values)), counted).sum())
