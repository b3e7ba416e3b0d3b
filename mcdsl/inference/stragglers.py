"""Chains that warm-up has left in a place of no posterior mass, such as a plateau that vague priors allow."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mcdsl import expr as ex
from mcdsl.analysis.unconstrained import FreeScale
from mcdsl.graph import ModelGraph, Values
from mcdsl.inference.chains import Chains
from mcdsl.inference.modes import states_of
from mcdsl.inference.planner import Plan
from mcdsl.inference.propriety import may_have_improper_prior
from mcdsl.inference.warming import start_chains, survey, warm_up
from mcdsl.native import Machine

_NEGLIGIBLE = 20.0  # of a log mass
_SCOUTS, _SCOUTING_ITERATIONS = 12, 300
_STATES, _ITERATIONS_BETWEEN = 16, 3
_WIDTHS = 3.06  # interquartile ranges of a normal distribution, whose entropy is the log of that
_LEAST_SPREAD = 1e-3  # a chain that is stuck says nothing of the room around it


def with_new_starts(plan: Plan, chains: Chains, deadline: float) -> Chains:
    """The chains, followed by some more that have had a short warm-up, in case all the first are lost."""
    first = chains.machines[0]
    pool = Chains(first.program, int(first.random.integers(2**62)), _SCOUTS)
    start_chains(plan, pool, [{}] * _SCOUTS)
    warm_up(plan, pool, min(survey(plan, pool, deadline), _SCOUTING_ITERATIONS), deadline, lambda _: None)
    pool.machines[:0] = chains.machines
    return pool


def find_stragglers(graph: ModelGraph, chains: Chains, deadline: float) -> dict[int, int]:
    """For each such chain, one of the others.

    A chain must both fit the data far worse than the best, and have far less mass around it. Fit alone would prefer
    the neck of a funnel, and the mass is too rough an estimate to choose between modes that fit alike.
    """
    likelihood = ex.without_checks(ex.add_all(factor.total for factor in graph.factors if factor.owner is None))
    margin = _NEGLIGIBLE + 2 * math.sqrt(sum(variable.size for variable in graph.variables))
    if not np.ptp(_heights(likelihood, states_of(graph, chains))) > margin:
        return {}
    paths: dict[Machine, list[Values]] = {machine: [] for machine in chains.machines}

    def run(machine: Machine, _done: int, batch: int) -> None:
        for _ in range(batch):
            machine.call("advance", _ITERATIONS_BETWEEN, 1, -1, 1)
            paths[machine].append({v.storage: machine[v.storage].copy() for v in graph.variables})

    if chains.advance(_STATES, run, deadline, lambda _: None) < _STATES:
        return {}
    fits = np.array([np.median(_heights(likelihood, path)) for path in paths.values()])
    masses = fits + np.array([_log_room(graph, path) for path in paths.values()])
    best = int(np.argmax(masses))
    is_lost = (fits < fits[best] - margin) & (masses < masses[best] - _NEGLIGIBLE)
    others = np.flatnonzero(~is_lost & (fits > fits[best] - margin))
    return {int(lost): int(others[n % len(others)]) for n, lost in enumerate(np.flatnonzero(is_lost))}


def _heights(density: ex.Expr, states: Sequence[Values]) -> list[float]:
    return [float(np.nan_to_num(ex.evaluate(density, (), state), nan=-1e300, neginf=-1e300)) for state in states]


def _log_room(graph: ModelGraph, path: Sequence[Values]) -> float:
    """The prior probability of a box that the path spans: its typical density on the free scale, times its volume."""
    total = 0.0
    for variable in graph.variables:
        density, volume = ex.add_all(f.total for f in graph.factors if f.owner is variable), 0.0
        if not variable.discrete:
            scale = FreeScale(*variable.envelope)
            free = scale.to_free(variable.element)
            density += ex.total(variable.indices, scale.log_jacobian(free))
            low, high = np.quantile([ex.evaluate(free, variable.indices, each) for each in path], [0.25, 0.75], axis=0)
            volume = float(np.log(_WIDTHS * np.fmax(high - low, _LEAST_SPREAD)).sum())
        own = float(np.median(_heights(ex.without_checks(density), path))) + volume
        total += own if may_have_improper_prior(variable) else min(own, 0.0)
    return total
