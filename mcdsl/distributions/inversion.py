"""Quantiles, and exact draws from part of a distribution, by solving for the point with a given log tail."""

from __future__ import annotations

import math

import numpy as np

from mcdsl import expr as ex
from mcdsl.distributions.base import Distribution, Support
from mcdsl.distributions.variates import TINY, finite, inside
from mcdsl.expr import Expr
from mcdsl.native import Kernel

_NEWTON_STEPS = 25  # bisection then needs at most 66 more
_TOLERANCE = 1e-11  # as a share of the range's probability
_ROUNDING = 1e-15
_HALVINGS = 56
_LOG_HUGE = 708.0


def invert(kernel: Kernel, whole: Distribution, part: Support, from_above: Expr, near: Expr, far: Expr) -> Expr:
    """A draw from `part`, at whose ends the log tails (upper ones if `from_above`) are near > far; else NaN.

    The root is kept in a bracket (low, high]. Newton's method on the log tail, which is nearly straight far out,
    proposes each point, and bisection takes over when it leaves the bracket or is slow.
    """
    shortfall = kernel.let(ex.expm1(far - near))
    target = kernel.let(near + ex.log1p(kernel.random("uniform") * shortfall))
    low, high = kernel.var(finite(part.lower - 1 if part.discrete else part.lower)), kernel.var(finite(part.upper))
    start = _middle(low, high, True) if part.discrete else inside(ex.select(from_above, low, high), part)
    x, steps = kernel.var(start), kernel.var(0)

    def is_bracketed(point: Expr) -> Expr:
        return (low < point) & (point < high)

    with kernel.repeat():
        kernel.stop_if(~is_bracketed(x))
        tails = whole.log_tails(x)
        tail = kernel.let(ex.select(from_above, tails.above, tails.below))
        excess = kernel.let(ex.select(from_above, target - tail, tail - target))  # rises with x
        kernel.set_all([(low, ex.select(excess < 0, x, low)), (high, ex.select(excess < 0, high, x))])
        following = _middle(low, high, part.discrete)
        if not part.discrete:
            kernel.stop_if(abs(excess) <= _ROUNDING * abs(target) - _TOLERANCE * shortfall)
            newton = kernel.let(x - excess * ex.exp(tail - whole.log_density(x)))
            following = ex.select(is_bracketed(newton) & (steps < _NEWTON_STEPS), newton, following)
        kernel.set_all([(x, following), (steps, steps + 1)])
    return ex.select(far < near, high if part.discrete else x, math.nan)


def _middle(low: Expr, high: Expr, discrete: bool) -> Expr:
    """A point that splits the doubles in a bracket about evenly: first by sign, then by exponent, then by digits."""
    least = ex.maximum(ex.minimum(abs(low), abs(high)), 1.0 if discrete else TINY)
    most = ex.maximum(abs(low), abs(high))
    geometric = ex.sqrt(least) * ex.select(high > 0, ex.sqrt(most), -ex.sqrt(most))
    point = ex.select((low < 0) & (high > 0), 0.0, ex.select(most > 4 * least, geometric, 0.5 * (low + high)))
    return ex.floor(point) if discrete else point


def quantile_of(distribution: Distribution, p: Expr) -> Expr:
    """The least x with P(X <= x) >= p.

    Bisection on x's signed exponent finds it but has no slope. A last step of Newton's method gives it the right one.
    """
    lower, upper, discrete, _ = distribution.support
    from_above = p > 0.5

    def point(u: Expr) -> Expr:
        return ex.select(u < 0, -1.0, 1.0) * ex.exp(abs(u) - _LOG_HUGE)

    def log_tail(x: Expr) -> Expr:
        return ex.select(from_above, distribution.log_survival(x), distribution.log_cdf(x))

    def excess(x: Expr) -> Expr:
        return ex.select(from_above, ex.log1p(-p) - log_tail(x), log_tail(x) - ex.log(p))

    path, step = ex.carry(_HALVINGS + 1), ex.index(_HALVINGS)
    stride = ex.data(_LOG_HUGE * 0.5 ** np.arange(_HALVINGS))[step]
    is_past = excess(point(path[step])) >= (-1e-13 if discrete else 0.0)  # a p that is on a step belongs to it
    x = point(ex.scan(path, step, step + 1, path[step] + ex.select(is_past, -stride, stride))[_HALVINGS])
    if discrete:
        x = ex.round_even(x)
    elif not distribution.has_atoms:
        correction = excess(x) * ex.exp(log_tail(x) - distribution.log_density(x))
        x = ex.select(abs(excess(x)) < 1e-3, x - correction, x)
    at_ends = ex.select(ex.equal(p, 0), lower, ex.select(ex.equal(p, 1), upper, math.nan))
    return ex.select((p > 0) & (p < 1), x, at_ends)
