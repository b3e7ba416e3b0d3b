"""Distributions of test statistics when the null hypothesis is false. Each density is a sum or an integral."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mcdsl import expr as ex
from mcdsl.distributions.base import Requirement, Tails
from mcdsl.distributions.binomial import Hypergeometric
from mcdsl.distributions.domains import NON_NEGATIVE, POSITIVE, REAL
from mcdsl.distributions.family import HALF_LINE, REAL_LINE, Family
from mcdsl.distributions.gamma import ChiSquared
from mcdsl.distributions.poisson import Poisson
from mcdsl.distributions.special import LOG_2, LOG_ROOT_2PI, log_choose, log_sum_between, over_range, tails_from_one
from mcdsl.distributions.variates import choose, finite, split_gamma, times_exp
from mcdsl.expr import Expr, Tensor
from mcdsl.native import Kernel

_TERMS_EACH_WAY = 64
_STEP, _NODES_EACH_WAY = 1 / 16, 192


class NoncentralChiSquared(Family):
    """The sum of squares of `df` normal variables of sd 1, the squares of whose means sum to `noncentrality`."""

    df, noncentrality = POSITIVE, NON_NEGATIVE
    support = HALF_LINE

    def _log_average(self, x: Expr, log_term: Callable[[Family], Expr]) -> Expr:
        """Over ChiSquared(df + 2 j), where j is Poisson(noncentrality / 2).

        For the density and for the smaller tail, the terms form a smooth bell, no wider than the root of its mode.
        Every so many of them therefore stand for the rest, as in the trapezoidal rule.
        """
        half = 0.5 * self.df
        mode = 0.5 * (ex.sqrt(ex.square(half) + self.noncentrality * x) - half)
        stride, k = ex.maximum(ex.floor(ex.sqrt(mode) / 3), 1.0), ex.index(2 * _TERMS_EACH_WAY)
        j = ex.maximum(ex.floor(mode) - _TERMS_EACH_WAY * stride, 0.0) + stride * k
        log_weight = Poisson(0.5 * self.noncentrality).log_density(j)
        return ex.log(stride) + ex.logsumexp(k, log_weight + log_term(ChiSquared(self.df + 2 * j)))

    def edges(self, x: Expr) -> list[Requirement]:
        return self.off_edge(x, 0, 0.5 * self.df)

    def log_density(self, x: Expr) -> Expr:
        return self._log_average(x, lambda central: central.log_density(x))

    def log_tails(self, x: Expr) -> Tails:
        is_below = x < self.df + self.noncentrality
        return tails_from_one(is_below, self._log_average(x, lambda one: ex.select(is_below, *one.log_tails(x))))

    def variate(self, kernel: Kernel) -> Expr:
        return ChiSquared(self.df + 2 * kernel.random("poisson", 0.5 * self.noncentrality)).variate(kernel)


class NoncentralT(Family):
    """A Normal(`mu`, `sd`) variable divided by the root of an independent ChiSquared(`df`) / `df`."""

    df, mu, sd = POSITIVE, REAL, POSITIVE
    support = REAL_LINE

    def _log_average(self, x: Expr, log_term: Callable[[Expr, Expr], Expr]) -> Expr:
        """Over the divisor s, of a term that is given log s and the normal's standard score.

        The trapezoidal rule in log s, with nodes that spread out from the peak of the density's integrand.
        """
        df, t, shift = self.df, x / self.sd, self.mu / self.sd
        size = ex.maximum(abs(t), 1.0)  # t^2 may overflow
        length = size * ex.sqrt(df / size / size + ex.square(t / size))
        pull = 0.5 * shift * (t / length)
        root = ex.sqrt(ex.square(pull) + df + 1)
        peak = ex.select(pull > 0, root + pull, (df + 1) / (root - pull))  # as a multiple of 1 / length
        width = 1 / ex.sqrt(df + 1 + ex.square(peak))
        nodes = _STEP * np.arange(-_NODES_EACH_WAY, _NODES_EACH_WAY + 1)
        k = ex.index(len(nodes))
        log_s = ex.log(peak / length) + ex.minimum(width * ex.data(np.sinh(nodes))[k], 50.0)
        log_weight = ex.data(np.log(_STEP * np.cosh(nodes)))[k] + df * (log_s - 0.5 * ex.expm1(2 * log_s))
        constant = LOG_2 + 0.5 * df * (ex.log(0.5 * df) - 1) - ex.lgamma(0.5 * df) + ex.log(width)
        return constant + ex.logsumexp(k, log_weight + log_term(log_s, t * ex.exp(log_s) - shift))

    def log_density(self, x: Expr) -> Expr:
        return self._log_average(x, lambda log_s, z: log_s - 0.5 * ex.square(z)) - ex.log(self.sd) - LOG_ROOT_2PI

    def log_tails(self, x: Expr) -> Tails:
        is_below = x < self.mu
        return tails_from_one(is_below, self._log_average(x, lambda _, z: ex.log_ndtr(ex.select(is_below, z, -z))))

    def variate(self, kernel: Kernel) -> Expr:
        gamma, shift = split_gamma(kernel, 0.5 * self.df)
        normal = self.mu + self.sd * kernel.random("normal")
        return finite(times_exp(normal * ex.sqrt(0.5 * self.df / gamma), -0.5 * shift))


class NoncentralHypergeometric(Hypergeometric):
    """Fisher's: a Hypergeometric count x whose probabilities are weighted by `odds`^x. The data must fix its range."""

    odds = POSITIVE

    def _log_weight(self, x: Expr) -> Expr:
        return log_choose(self.successes, x) + log_choose(self.failures, self.n - x) + x * ex.log(self.odds)

    def log_density(self, x: Expr) -> Expr:
        lower, upper, *_ = self.support
        return self._log_weight(x) - log_sum_between(over_range(self, "weights"), self._log_weight, lower, upper)

    def variate(self, kernel: Kernel) -> Expr:
        lower, upper, *_ = self.support
        chances = Tensor.build(
            [over_range(self, "weights").size],
            lambda k: ex.select(lower + k <= upper, ex.exp(self.log_density(lower + k)), 0.0),
        )
        return lower + choose(kernel, chances)
