"""The language's functions of a distribution."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from mcdsl import expr as ex
from mcdsl.distributions import Batch, Distribution, Enforcement
from mcdsl.distributions.inversion import quantile_of
from mcdsl.errors import ModelError
from mcdsl.expr import Expr, Tensor
from mcdsl.graph.functions import function
from mcdsl.graph.values import Value


def _against(distribution: Batch, x: Value) -> tuple[Batch, Expr | Tensor]:
    """The distribution and the value on common axes."""
    rank = len(distribution.distribution.event)
    value = x.numbers.substitute({})
    split = max(len(value.axes) - rank, 0)
    axes, (move, _) = ex.broadcast([value.axes[:split], distribution.axes])
    renewed = [axis.renewed() for axis in axes]
    onto = {axis.over: new.over for axis, new in zip(axes, renewed, strict=True)}
    body = ex.substitute(ex.substitute(value.body, move), onto)
    fitted = distribution.fit([*renewed, *value.axes[split:]])
    event = [*renewed, *value.axes[split:]][len(fitted.axes) :]
    return fitted, Tensor(event, body) if event else body


def _where_valid(batch: Batch, conditions: Sequence[Expr], value: Expr, otherwise: float) -> Value:
    outer = value.free.union(axis.over for axis in batch.axes)
    is_valid = ex.all_of(ex.everywhere(ex.in_order(c.free - outer), c) if c.free - outer else c for c in conditions)
    return Value.of(ex.select(is_valid, value, otherwise), batch.axes)


@function
def logpdf(distribution: Batch, x: Value) -> Value:
    batch, value = _against(distribution, x)
    row, element = batch.distribution, value.body if isinstance(value, Tensor) else value
    support = row.support
    conditions = [
        r.condition for r in (*row.requirements(), *row.restrictions(value)) if r.enforcement is not Enforcement.FATAL
    ]
    conditions += [ex.is_finite(element), *(edge.condition for edge in row.edges(element))]
    conditions += [support.lower <= element, element <= support.upper, *[ex.is_whole(element)] * support.discrete]
    return _where_valid(batch, conditions, row.log_density(value), -np.inf)


def _cumulative(distribution: Batch, x: Value, compute: Callable[[Distribution, Expr], Expr]) -> Value:
    batch, value = _against(distribution, x)
    row = batch.distribution
    if isinstance(value, Tensor) or not row.normalised:
        raise ModelError(f"{row.name} has no cumulative distribution function")
    return _where_valid(batch, [r.condition for r in row.requirements()], compute(row, value), np.nan)


@function
def logcdf(distribution: Batch, x: Value) -> Value:
    return _cumulative(distribution, x, lambda row, value: row.log_cdf(value))


@function
def quantile(distribution: Batch, p: Value) -> Value:
    return _cumulative(distribution, p, quantile_of)
