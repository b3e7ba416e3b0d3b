"""Integrating out a variable of which the data say only that it is within a range."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Iterator
from typing import cast

import numpy as np

from mcdsl import expr as ex
from mcdsl.analysis.blanket import Blanket
from mcdsl.analysis.conditional import conditional_range
from mcdsl.analysis.unconstrained import FreeScale
from mcdsl.distributions import Structure
from mcdsl.distributions.truncation import Truncated
from mcdsl.graph import Factor, ModelGraph, Prior, Proofs, Variable
from mcdsl.graph.rows import at_rows
from mcdsl.results.quantity import Floats


def split_censored(graph: ModelGraph, protected: Collection[Variable]) -> tuple[ModelGraph, list[Variable]]:
    """The graph with the probability of each range in place of its variable, and those variables, truncated."""
    censored = []
    for variable in graph.variables:
        others = [factor for factor in graph.factors_of([variable]) if factor.owner is not variable]
        if variable in protected or not all(map(_is_wall, others)) or not _is_plain(graph, variable):
            continue
        *ends, obstacle = conditional_range(Blanket(variable, others), Proofs(graph.variables))
        if obstacle or not all(end.is_constant for end in ends):
            continue
        lower, upper = (ex.evaluate(end, variable.indices) for end in ends)
        if not np.all(lower < upper):
            continue
        priors = [part for prior in variable.priors for part in _truncated(variable, prior, lower, upper)]
        # The constraints stay, for their rows that are about other things.
        within = ex.evaluate(FreeScale(*ends).from_free(ex.ZERO), variable.indices)
        there = functools.partial(ex.substitute, replacements={variable.storage: ex.data(within)})
        factors = [
            factor.rewritten(there) if variable.storage in factor.log_density.inputs else factor
            for factor in graph.factors
            if factor.owner is not variable
        ]
        factors += [
            Factor(p.rows, cast(Truncated, p.distribution).log_mass, p.span, is_probability=True) for p in priors
        ]
        graph = dataclasses.replace(graph, variables=[v for v in graph.variables if v is not variable], factors=factors)
        censored.append(dataclasses.replace(variable, priors=priors))
    return graph, censored


def _is_wall(factor: Factor) -> bool:
    """A constraint with a check is one that the user must be told of."""
    return factor.requirement is not None and ex.without_checks(factor.log_density) is factor.log_density


def _is_plain(graph: ModelGraph, variable: Variable) -> bool:
    """Whether its elements are independent real numbers, from distributions that can be truncated."""
    if variable.discrete or variable.structure is not Structure.NONE:
        return False
    if any(variable.storage in factor.log_density.inputs for factor in graph.identities):
        return False
    return all(
        prior.is_generative
        and prior.rank is None
        and not (prior.distribution.event or prior.distribution.has_atoms or isinstance(prior.distribution, Truncated))
        and prior.distribution.support.lower.is_constant
        and prior.distribution.support.upper.is_constant
        for prior in variable.priors
    )


def _truncated(variable: Variable, prior: Prior, lower: Floats, upper: Floats) -> Iterator[Prior]:
    """The rows are parted by which of their ends are cut, so that no tail is taken at an infinity."""
    assert isinstance(prior.value, ex.Expr)
    least, greatest = (ex.evaluate(end, variable.indices) for end in variable.envelope)
    at = prior.value.args[1:]
    lows, highs = (
        ex.evaluate(ex.data(ends)[at], prior.rows).ravel()
        for ends in (np.where(lower > least, lower, -np.inf), np.where(upper < greatest, upper, np.inf))
    )
    kinds = np.isfinite(lows) + 2 * np.isfinite(highs)
    for kind in np.unique(kinds):
        chosen = np.flatnonzero(kinds == kind)
        row = ex.index(len(chosen))
        mapping = at_rows(prior.rows, chosen, [row])
        low, high = ex.data(lows[chosen])[row], ex.data(highs[chosen])[row]
        law = Truncated(
            prior.distribution.substitute(mapping), low if kind & 1 else -ex.INF, high if kind & 2 else ex.INF
        )
        yield prior._replace(rows=(row,), distribution=law, value=ex.substitute(prior.value, mapping))
