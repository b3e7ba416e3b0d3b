"""Special functions in log space, as expressions, that stay right where the function itself underflows."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from mcdsl import expr as ex
from mcdsl.distributions.base import Distribution, Tails
from mcdsl.distributions.variates import HUGE
from mcdsl.errors import ModelError
from mcdsl.expr import INF, Expr, Op, Operand

LOG_2, LOG_PI = math.log(2), math.log(math.pi)
LOG_ROOT_2PI = 0.5 * math.log(math.tau)
_FAR = 1e-200  # a tail this small is some 30 standard deviations out, where the continued fractions converge at once
_FRACTION_STEPS = 10
_MOST_SUMMED = 100_000


def log_beta(a: Expr, b: Expr) -> Expr:
    return ex.lgamma(a) + ex.lgamma(b) - ex.lgamma(a + b)


def log_choose(n: Expr, k: Expr) -> Expr:
    return ex.lgamma(n + 1) - ex.lgamma(k + 1) - ex.lgamma(n - k + 1)


def log_difference(larger: Expr, smaller: Expr) -> Expr:
    """log(exp(larger) - exp(smaller)), or -inf where that is not positive."""
    return ex.select(smaller < larger, larger + ex.log1mexp(smaller - larger), -INF)


def complement(p: Expr) -> Expr:
    """1 - p, without cancellation if p came from a logit."""
    return ex.sigmoid(-p.args[0]) if p.op is Op.SIGMOID else 1 - p


def tails_from_one(is_below: Expr, log_tail: Expr) -> Tails:
    """Both tails, from the one that is not close to 1."""
    tails = Tails(log_tail, ex.log1mexp(log_tail))
    return tails.mirrored().unless(is_below, tails)


def symmetric_tails(z: Expr, log_beyond: Callable[[Expr], Expr]) -> Tails:
    """From `log_beyond(d)`, which is log P(Z > d) for d >= 0."""
    return tails_from_one(z < 0, log_beyond(ex.select(z < 0, -z, z)))  # unlike abs, this has the right slope at 0


def hazard_tails(hazard: Expr, log_hazard: Expr) -> Tails:
    """The tails where P(X > x) = exp(-hazard)."""
    return Tails(ex.select(log_hazard < -40, log_hazard, ex.log1mexp(-hazard)), -hazard)


def gamma_tails(a: Expr, x: Expr) -> Tails:
    """The logarithms of the regularised incomplete gamma functions P(a, x) and Q(a, x)."""
    x = ex.minimum(x, HUGE)
    front = a * ex.log(x) - x - ex.lgamma(a)
    # Legendre's continued fraction.
    legendre = _recur(lambda m, rest: m * (a - m) / (x - a + 2 * m + 1 + rest))
    above = _log_or(ex.gammaincc(a, x), front - ex.log(x - a + 1 + legendre))
    below = _log_or(ex.gammainc(a, x), front - ex.log(a * _lower_fraction(a, lambda _: x)))
    return tails_from_one(x < a, ex.select(x < a, below, above))


def beta_tails(a: Operand, b: Operand, x: Expr, y: Expr) -> Tails:
    """The logarithms of I_x(a, b) and 1 - I_x(a, b). `y` is 1 - x, which the caller may know more precisely."""
    is_below = x * (b + 1.0) < y * (a + 1.0)
    a, b = ex.select(is_below, a, b), ex.select(is_below, b, a)
    x, y = ex.select(is_below, x, y), ex.select(is_below, y, x)
    front = a * ex.log(x) + b * ex.select(x < 0.5, ex.log1p(-x), ex.log(y)) - log_beta(a, b)
    fraction = _lower_fraction(a, lambda offset: (b + offset) * x)
    return tails_from_one(is_below, _log_or(ex.betainc(a, b, x), front - ex.log(a * fraction)))


def _log_or(tail: Expr, far: Expr) -> Expr:
    return ex.select(tail > _FAR, ex.log(tail), far)


def _lower_fraction(a: Expr, scaled: Callable[[Expr], Expr]) -> Expr:
    """The denominator 1 + d1 / (1 + d2 / ...) of the incomplete beta's continued fraction, for scaled(c) = (b + c) x.

    As b grows with b x fixed, it becomes that of the lower incomplete gamma.
    """

    def two_terms(m: Expr, rest: Expr) -> Expr:
        middle = a + (2 * m - 1)
        odd = -(a + (m - 1)) / (a + (2 * m - 2)) * scaled(a + (m - 1)) / middle
        even = m / middle * scaled(-m) / (middle + 1)
        return odd / (1 + even / (1 + rest))

    return 1 + _recur(two_terms)


def _recur(level: Callable[[Expr, Expr], Expr]) -> Expr:
    """level(1, level(2, ... level(n, 0))), as a loop."""
    levels, step = ex.carry(_FRACTION_STEPS + 1), ex.index(_FRACTION_STEPS)
    m = _FRACTION_STEPS - step
    return ex.scan(levels, step, step + 1, level(ex.to_real(m), levels[step]))[_FRACTION_STEPS]


def summed_tails(distribution: Distribution, x: Expr) -> Tails:
    """The tails of a finite discrete distribution, term by term."""
    lower, upper, *_ = distribution.support
    k = over_range(distribution, "cumulative probabilities")

    def log_sum(first: Expr, last: Expr) -> Expr:
        return log_sum_between(k, distribution.log_density, first, last)

    return Tails(log_sum(lower, x), log_sum(x + 1, upper))


def log_sum_between(k: Expr, log_term: Callable[[Expr], Expr], first: Expr, last: Expr) -> Expr:
    return ex.logsumexp(k, log_term(first + k), ex.to_int(ex.clamp(last - first + 1, 0.0, ex.extent(k))))


def over_range(distribution: Distribution, summed: str) -> Expr:
    """An index long enough for the values of a finite discrete distribution in any row."""
    lower, upper, *_ = distribution.support
    width = upper - lower
    most = np.nanmax(ex.evaluate(width, ex.in_order(width.free)), initial=0) if width.is_constant else math.inf
    if most > _MOST_SUMMED:
        raise ModelError(
            f"{distribution.name}'s {summed} are summed term by term, "
            f"so the data must fix its range, at no more than {_MOST_SUMMED:,} values"
        )
    return ex.index(int(most) + 1)


def log_integral(log_integrand: Callable[[Expr], Expr], start: Operand, stop: Expr) -> Expr:
    """log of the integral of a smooth function whose peaks and steep parts are all at the ends of the range."""
    places, log_weights = tanh_sinh_rule(1 / 32, 104)
    k, width = ex.index(*places.shape), stop - start
    return ex.log(width) + ex.logsumexp(k, log_weights[k] + log_integrand(start + width * places[k]))


@functools.cache
def tanh_sinh_rule(step: float, nodes_each_way: int) -> tuple[Expr, Expr]:
    """Nodes and log weights on [0, 1], which crowd towards both ends (Takahasi and Mori 1974)."""
    t = step * np.arange(-nodes_each_way, nodes_each_way + 1)
    u = np.pi * np.sinh(t)
    return ex.data(1 / (1 + np.exp(-u))), ex.data(np.log(step * np.pi * np.cosh(t) / (2 + 2 * np.cosh(u))))
