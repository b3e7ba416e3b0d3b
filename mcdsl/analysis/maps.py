"""How a continuous variable is got from unconstrained coordinates: chosen from its support and its prior."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcdsl import expr as ex
from mcdsl.analysis.blanket import Blanket
from mcdsl.analysis.conditional import conditional_range
from mcdsl.analysis.unconstrained import FreeScale
from mcdsl.distributions import Distribution, Enforcement, LogNormal, MvNormal, Structure
from mcdsl.expr import Expr, Op, Tensor
from mcdsl.graph import Factor, ModelGraph, Proofs, Variable
from mcdsl.graph.rows import as_position, at_rows, by_prior, flat_position
from mcdsl.native.linear_algebra import SOLVE_LOWER


class Centring(NamedTuple):
    """Coordinates that follow a prior's centre and spread. The two states are for the sampler to tune.

    An element is measured from the normal that its prior would give if the data were one observation `target` of
    this `precision` (as in Kleppe 2019). So it is non-centred while the spread is small, and centred once it is large.
    """

    precision: Expr
    target: Expr
    value: Expr  # the element, or its logarithm
    centre: Expr
    spread: Expr
    is_sequence: bool  # the centre reads earlier elements, so the observation stands for the later ones' data too

    def ratio(self, at: tuple[Expr, ...]) -> Expr:
        """Of the data's precision to the prior's. Along a random walk, r = own + r / (1 + r) in the steady state."""
        own = self.precision[at] * ex.square(self.spread)
        return 0.5 * own + ex.sqrt(0.25 * ex.square(own) + own + 1e-30) if self.is_sequence else own


class Map(NamedTuple):
    """A variable and its coordinates. The expressions are over its indices, and read other variables' storage."""

    variable: Variable
    free: Expr  # a state like its storage
    from_free: Expr
    to_free: Expr
    log_jacobian: Expr
    meets_own_bounds: bool = True
    centring: Centring | None = None
    own_density: Expr | None = None  # its prior and the Jacobian together, where that is simpler than either


def is_wall(factor: Factor) -> bool:
    return factor.requirement is not None and factor.requirement.enforcement is Enforcement.ZERO_DENSITY


def choose_map(
    graph: ModelGraph, variable: Variable, pending: frozenset[Expr], proofs: Proofs, may_non_centre: bool
) -> Map:
    """`pending` are the storages, its own among them, that have no coordinates yet, and so cannot shape its own."""
    free, x = ex.state("free", variable.storage.shape), variable.element
    usable = {other.storage for other in graph.variables} - pending  # a prior may name what has been integrated out
    laws = [prior.distribution.map(lambda e: graph.in_current_terms(ex.without_checks(e))) for prior in variable.priors]
    row = _distribution_of_last_axis(variable, laws[0])
    if variable.structure is Structure.ORDERED and row and variable.upper is ex.INF and not variable.lower.inputs:
        return _ordered(variable, free)
    lower, upper = _range_from_data(graph, variable, proofs)
    can_follow = usable >= variable.lower.inputs | variable.upper.inputs
    if can_follow:
        lower = lower if variable.lower.is_constant else ex.maximum(lower, variable.lower)
        upper = upper if variable.upper.is_constant else ex.minimum(upper, variable.upper)
    meets = can_follow and variable.structure is Structure.NONE
    is_log_normal = (lower, upper) == (ex.ZERO, ex.INF) and all(type(law) is LogNormal for law in laws)
    if is_log_normal and may_non_centre and (scaled := _scaled(variable, free, laws, usable, is_log=True)):
        return scaled
    if (lower, upper) != (-ex.INF, ex.INF):
        scale, u = FreeScale(lower, upper), free[variable.indices]
        return Map(variable, free, scale.from_free(u), scale.to_free(x), scale.log_jacobian(u), meets)
    plain = Map(variable, variable.storage, x, x, ex.ZERO, meets)
    if not may_non_centre:
        return plain
    non_centred = (
        _whitened(variable, free, row, usable) if isinstance(row, MvNormal) else _scaled(variable, free, laws, usable)
    )
    return non_centred or plain


def _range_from_data(graph: ModelGraph, variable: Variable, proofs: Proofs) -> tuple[Expr, Expr]:
    """Constraints from data alone, such as an observation under a uniform's bound, narrow the envelope."""
    walls = filter(is_wall, graph.factors_of([variable]))
    alone = [wall for wall in walls if ex.without_checks(wall.log_density).inputs == {variable.storage}]
    if not alone:
        return variable.envelope
    lower, upper, _ = conditional_range(Blanket(variable, alone), proofs)
    return lower if lower.is_constant else variable.envelope[0], upper if upper.is_constant else variable.envelope[1]


def _distribution_of_last_axis(variable: Variable, law: Distribution) -> Distribution | None:
    """Over the variable's other indices, if one multivariate statement gives all its elements in order."""
    prior, *others = variable.priors
    if others or not isinstance(prior.value, Tensor) or prior.value.body.op is not Op.READ:
        return None
    over = (*prior.rows, *prior.value.indices)
    if prior.value.body.args[1:] != over or tuple(axis.size for axis in over) != variable.storage.shape:
        return None
    return law.substitute(dict(zip(prior.rows, variable.indices, strict=False)))


def _ordered(variable: Variable, free: Expr) -> Map:
    """The first element, and then the logarithms of the gaps."""
    *rows, k = variable.indices
    first, each = FreeScale(variable.lower, ex.INF), ex.index(k.size)
    gaps = ex.total(each, ex.select((each > 0) & (each <= k), ex.exp(free[(*rows, each)]), 0.0))
    x, before, u = variable.element, variable.storage[(*rows, ex.maximum(k - 1, 0))], free[variable.indices]
    to_free = ex.select(k > 0, ex.log(x - before), first.to_free(x))
    return Map(
        variable, free, first.from_free(free[(*rows, 0)]) + gaps, to_free, ex.select(k > 0, u, first.log_jacobian(u))
    )


def _whitened(variable: Variable, free: Expr, row: MvNormal, usable: set[Expr]) -> Map | None:
    """x = mu + L z, so that z is standard normal whatever the covariance."""
    *rows, k = variable.indices
    factor, each = row.spread.factor, ex.index(k.size)
    if not usable >= factor.body.inputs | row.mu.body.inputs:
        return None
    residual = Tensor.build([k.size], lambda j: variable.storage[(*rows, j)] - row.mu[j])
    from_free = row.mu[k] + ex.total(each, factor[k, each] * free[(*rows, each)])
    to_free = SOLVE_LOWER(factor.array(), residual.array())[k]
    return Map(variable, free, from_free, to_free, ex.ZERO, own_density=-0.5 * ex.square(free[variable.indices]))


def _scaled(
    variable: Variable, free: Expr, laws: Sequence[Distribution], usable: set[Expr], is_log: bool = False
) -> Map | None:
    pairs = [_location_and_scale(law) for law in laws]
    if not all(pairs):
        return None
    places = [_places(variable, prior.value, prior.rows) for prior in variable.priors]
    centre, spread = (_over_storage(variable, [pair[n] for pair in pairs if pair], places) for n in (0, 1))
    inputs = centre.inputs | spread.inputs
    if not spread.inputs or not usable | {variable.storage} >= inputs:
        return None
    if variable.storage in spread.inputs or is_log and variable.storage in inputs:
        return None
    at = variable.indices
    x = ex.log(variable.element) if is_log else variable.element
    states, is_sequence = [ex.state(name, free.shape) for name in ("precision", "target")], variable.storage in inputs
    centring = Centring(states[0], states[1], x, centre, spread, is_sequence)
    kept = ex.tabulate(at, 1 / (1 + centring.ratio(at)))[at]  # the prior's share of the precision
    unit, pull = ex.tabulate(at, spread * ex.sqrt(kept))[at], centring.target[at] * (1 - kept)
    from_free, to_free = kept * centre + (pull + unit * free[at]), (x - kept * centre - pull) / unit
    if is_log:
        return Map(variable, free, ex.exp(from_free), to_free, ex.log(unit) + from_free, centring=centring)
    if is_sequence:
        ranks = [prior.rank for prior in variable.priors if prior.rank is not None]
        if len(ranks) < len(places) or any(part.op is Op.SCAN for part in ex.walk(from_free)):
            return None
        from_free = _in_turn(variable, from_free, np.concatenate(places)[np.argsort(np.concatenate(ranks))])
    return Map(variable, free, from_free, to_free, ex.log(unit), centring=centring)


def _location_and_scale(distribution: Distribution) -> tuple[Expr, Expr] | None:
    arguments = {} if distribution.event else getattr(distribution, "arguments", {})
    pairs = [
        (arguments[a], arguments[b]) for a, b in (("mu", "sd"), ("loc", "scale")) if a in arguments and b in arguments
    ]
    return pairs[0] if pairs else None


def _places(variable: Variable, element: Expr | Tensor, rows: Sequence[Expr]) -> np.typing.NDArray[np.intp]:
    assert isinstance(element, Expr)
    return ex.evaluate(flat_position(variable.storage.shape, element.args[1:]), rows).ravel()


def _over_storage(variable: Variable, arguments: Sequence[Expr], places: Sequence[np.typing.NDArray[np.intp]]) -> Expr:
    which, row = np.zeros((2, variable.size), int)
    for number, own in enumerate(places):
        which[own], row[own] = number, np.arange(len(own))
    return by_prior(variable, arguments, which, row)


def _in_turn(variable: Variable, element: Expr, order: np.typing.NDArray[np.intp]) -> Expr:
    """Elements that read earlier ones, as a scan over the flat places in `order`."""
    shape, step, filled = variable.storage.shape, ex.index(variable.size), ex.carry(variable.size)

    def from_carry(part: Expr) -> Expr | None:
        if part.op is Op.READ and part.args[0] is variable.storage:
            return filled[flat_position(shape, [ex.transform(position, from_carry) for position in part.args[1:]])]
        return None if variable.storage in part.inputs else part

    body = ex.substitute(ex.transform(element, from_carry), at_rows(variable.indices, order, [step]))
    return ex.scan(filled, step, as_position(order, [step]), body)[flat_position(shape, variable.indices)]
