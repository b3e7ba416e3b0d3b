"""The prior and the exact posterior of single elements, where the model's graph gives them cheaply."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcdsl import expr as ex
from mcdsl.analysis.blanket import Blanket
from mcdsl.distributions import Structure
from mcdsl.expr import Expr, Op
from mcdsl.graph import Factor, ModelGraph
from mcdsl.graph.rows import flat_position, sizes
from mcdsl.results.fit import Fit, terms
from mcdsl.results.plots.elements import Element
from mcdsl.results.plots.latent import Latent
from mcdsl.results.quantity import Floats

_MOST_TERMS = 10_000_000
_NEGLIGIBLE = 1e-4
_REACH = 1.5  # of a curve on each side of the draws, in widths of their range


class Curve(NamedTuple):
    x: Floats
    density: Floats  # for whole numbers, the probability


def latent_of(graph: ModelGraph, element: Element) -> Latent | None:
    """Unless it has no density to draw, as when censoring piles probability on a bound."""
    for variable in (v for v in graph.variables if not any(prior.distribution.has_atoms for prior in v.priors)):
        if variable.layout.name == element.quantity.name and element.cell in variable.cells:
            return Latent(variable, int(np.argmax(variable.cells == element.cell)))
    return None


def points(latent: Latent, low: float, high: float) -> Floats:
    """Close together from `low` to `high` and next to the ends of the support, and ever sparser in the tails."""
    (lower, upper), discrete = latent.bounds, latent.variable.discrete
    steps = (high - low) * np.geomspace(1e-10, 1e6, 200)
    near = np.linspace(*reach(low, high), 300), np.linspace(low, high, 600)
    x = np.concatenate([*near, low - steps, high + steps, lower + steps, upper - steps])
    x = np.unique(np.rint(x) if discrete else x)
    inside = (lower <= x) & (x <= upper) if discrete else (lower < x) & (x < upper)
    return np.asarray(x[inside & np.isfinite(x)])


def reach(low: float, high: float) -> tuple[float, float]:
    return low - _REACH * (high - low), high + _REACH * (high - low)


def exact_posterior(fit: Fit, latent: Latent, x: Floats) -> Curve | None:
    """Known if the element's factors read no other latent element, apart from predictions, which integrate to 1."""
    return _normalised(latent, fit.without_predictions([latent.variable]).factors_of([latent.variable]), x)


def exact_prior(graph: ModelGraph, latent: Latent, x: Floats) -> Curve | None:
    """Known if the element's parents are constants."""
    variable = latent.variable
    for prior in variable.priors:
        value = prior.value
        if not (isinstance(value, Expr) and value.op is Op.READ and value.args[0] is variable.storage):
            continue
        places = ex.evaluate(flat_position(variable.storage.shape, value.args[1:]), prior.rows)
        for row in np.flatnonzero(places == latent.place).tolist():
            if not prior.distribution.normalised:
                return _normalised(latent, [factor for factor in graph.factors if factor.owner is variable], x)
            point, distribution = ex.data(x)[(over := ex.index(len(x)))], prior.distribution
            log_density = ex.select(distribution.support.spans(point), distribution.log_density(point), -ex.INF)
            logs = _evaluated(log_density, _row(prior.rows, row), over)
            return None if logs is None else Curve(x, np.exp(logs))
    return None


def _normalised(latent: Latent, factors: Sequence[Factor], x: Floats) -> Curve | None:
    variable = latent.variable
    if variable.structure is not Structure.NONE or len(x) < 2:
        return None
    if any(ex.without_checks(factor.log_density).inputs - {variable.storage} for factor in factors):
        return None
    if not (blanket := Blanket(variable, factors)).is_separable:
        return None
    over = ex.index(len(x))
    everywhere = ex.tabulate(ex.indices(variable.storage.shape), ex.data(x)[over])
    logs = _evaluated(
        ex.substitute(blanket.log_density, {variable.storage: everywhere}), _row(variable.indices, latent.place), over
    )
    if logs is None or not np.isfinite(logs.max()):
        return None
    density = np.exp(logs - logs.max())
    masses = density * np.gradient(x)
    # Mass in an outermost cell means more beyond it: the density is improper, or too steep there for these points.
    if any(masses[end] > _NEGLIGIBLE * masses.sum() and x[end] not in latent.bounds for end in (0, -1)):
        return None
    return Curve(x, density / masses.sum())


def _evaluated(log_density: Expr, row: dict[Expr, int], over: Expr) -> Floats | None:
    """Unless it depends on a variable, or would take too long."""
    log_density = ex.substitute(ex.without_checks(log_density), {index: ex.const(at) for index, at in row.items()})
    if log_density.inputs or terms(log_density) > _MOST_TERMS:
        return None
    logs = ex.evaluate(log_density, [over])
    return np.where(np.isnan(logs), -np.inf, logs)


def _row(over: Sequence[Expr], flat: int) -> dict[Expr, int]:
    return dict(zip(over, map(int, np.unravel_index(flat, sizes(over))), strict=True))
