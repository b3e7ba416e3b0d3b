"""The gamma distribution, its special cases, and its powers and ratios."""

from __future__ import annotations

from mcdsl import expr as ex
from mcdsl.distributions.base import (
    Requirement,
    Tails,
)
from mcdsl.distributions.domains import (
    POSITIVE,
)
from mcdsl.distributions.family import HALF_LINE, Family, Form
from mcdsl.distributions.special import (
    beta_tails,
    gamma_tails,
    hazard_tails,
    log_beta,
    tails_from_one,
)
from mcdsl.distributions.variates import Noise, split_gamma, times_exp, try_gamma
from mcdsl.expr import Expr
from mcdsl.native import Kernel


class _GammaLaw(Family):
    """A family that is Gamma(shape, rate) under other parameters."""

    support = HALF_LINE

    @property
    def shape_and_rate(self) -> tuple[Expr, Expr]:
        raise NotImplementedError

    def edges(self, x: Expr) -> list[Requirement]:
        return self.off_edge(x, 0, self.shape_and_rate[0])

    def log_density(self, x: Expr) -> Expr:
        shape, rate = self.shape_and_rate
        return ex.weighted(shape - 1, ex.log(x)) - rate * x + shape * ex.log(rate) - ex.lgamma(shape)

    def log_tails(self, x: Expr) -> Tails:
        shape, rate = self.shape_and_rate
        return gamma_tails(shape, rate * x)

    def variate(self, kernel: Kernel) -> Expr:
        shape, rate = self.shape_and_rate
        gamma, shift = split_gamma(kernel, shape)
        return times_exp(gamma / rate, shift)

    def try_variate(self, noise: Noise) -> tuple[Expr, Expr]:
        shape, rate = self.shape_and_rate
        gamma, is_accepted = try_gamma(noise, shape)
        return gamma / rate, is_accepted


class Gamma(_GammaLaw):
    """A positive variable with mean `shape` / `rate`."""

    shape, rate = POSITIVE, POSITIVE
    alternatives = (
        Form(lambda shape, scale: (shape, 1 / scale), shape=POSITIVE, scale=POSITIVE),
        Form(lambda mean, sd: (ex.square(mean / sd), mean / ex.square(sd)), mean=POSITIVE, sd=POSITIVE),
    )

    @property
    def shape_and_rate(self) -> tuple[Expr, Expr]:
        return self.shape, self.rate


class ChiSquared(_GammaLaw):
    """The sum of the squares of `df` standard normal variables."""

    df = POSITIVE

    @property
    def shape_and_rate(self) -> tuple[Expr, Expr]:
        return 0.5 * self.df, ex.const(0.5)


class InverseGamma(Family):
    """`scale` divided by a Gamma(`shape`, 1) variable."""

    shape, scale = POSITIVE, POSITIVE
    support = HALF_LINE

    def edges(self, x: Expr) -> list[Requirement]:
        return self.off_edge(x, 0)

    def log_density(self, x: Expr) -> Expr:
        shape, scale = self.shape, self.scale
        return shape * ex.log(scale) - ex.lgamma(shape) - (shape + 1) * ex.log(x) - scale * (1 / x)

    def log_tails(self, x: Expr) -> Tails:
        return gamma_tails(self.shape, self.scale / x).mirrored()

    def variate(self, kernel: Kernel) -> Expr:
        gamma, shift = split_gamma(kernel, self.shape)
        return times_exp(self.scale / gamma, -shift)

    def try_variate(self, noise: Noise) -> tuple[Expr, Expr]:
        gamma, is_accepted = try_gamma(noise, self.shape)
        return self.scale / gamma, is_accepted


class Exponential(Family):
    """The wait for an event that happens at a constant `rate`."""

    rate = POSITIVE
    alternatives = (Form(lambda scale: (1 / scale,), scale=POSITIVE),)
    support = HALF_LINE

    def log_density(self, x: Expr) -> Expr:
        return ex.log(self.rate) - self.rate * x

    def log_tails(self, x: Expr) -> Tails:
        return hazard_tails(self.rate * x, ex.log(self.rate) + ex.log(x))

    def variate(self, kernel: Kernel) -> Expr:
        return kernel.random("exponential") / self.rate


class GeneralizedGamma(Family):
    """A positive x for which (`rate` x)^`power` is Gamma(`shape`, 1). A `shape` of 1 gives a Weibull."""

    shape, rate, power = POSITIVE, POSITIVE, POSITIVE
    support = HALF_LINE

    def _log_gamma(self, x: Expr) -> Expr:
        return self.power * (ex.log(self.rate) + ex.log(x))

    def edges(self, x: Expr) -> list[Requirement]:
        return self.off_edge(x, 0, self.shape * self.power)

    def log_density(self, x: Expr) -> Expr:
        order = self.shape * self.power
        constant = ex.log(self.power) + order * ex.log(self.rate) - ex.lgamma(self.shape)
        return constant + ex.weighted(order - 1, ex.log(x)) - ex.exp(self._log_gamma(x))

    def log_tails(self, x: Expr) -> Tails:
        log_gamma = self._log_gamma(x)
        first_term = tails_from_one(ex.TRUE, self.shape * log_gamma - ex.lgamma(self.shape + 1))
        return gamma_tails(self.shape, ex.exp(log_gamma)).unless(log_gamma < -40, first_term)

    def variate(self, kernel: Kernel) -> Expr:
        gamma, shift = split_gamma(kernel, self.shape)
        return ex.exp((ex.log(gamma) + shift) / self.power - ex.log(self.rate))


class FRatio(Family):
    """The F distribution: ChiSquared(`df1`) / `df1` divided by an independent ChiSquared(`df2`) / `df2`."""

    df1, df2 = POSITIVE, POSITIVE
    support = HALF_LINE

    def edges(self, x: Expr) -> list[Requirement]:
        return self.off_edge(x, 0, 0.5 * self.df1)

    def log_density(self, x: Expr) -> Expr:
        a, b = 0.5 * self.df1, 0.5 * self.df2
        return a * ex.log(a / b) - log_beta(a, b) + ex.weighted(a - 1, ex.log(x)) - (a + b) * ex.log1p(x * (a / b))

    def log_tails(self, x: Expr) -> Tails:
        odds = x * (self.df1 / self.df2)
        return beta_tails(0.5 * self.df1, 0.5 * self.df2, 1 / (1 + 1 / odds), 1 / (1 + odds))

    def variate(self, kernel: Kernel) -> Expr:
        (top, top_shift), (bottom, bottom_shift) = (split_gamma(kernel, 0.5 * df) for df in (self.df1, self.df2))
        return times_exp(top / bottom * (self.df2 / self.df1), top_shift - bottom_shift)
