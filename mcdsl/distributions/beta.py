"""Distributions of probabilities."""

from __future__ import annotations

from mcdsl import expr as ex
from mcdsl.distributions.base import (
    Requirement,
    Structure,
    Tails,
)
from mcdsl.distributions.domains import (
    FRACTION,
    POSITIVE,
    POSITIVES,
    must,
    sums_to_one,
)
from mcdsl.distributions.family import UNIT_INTERVAL, Family, Form
from mcdsl.distributions.special import (
    beta_tails,
    complement,
    log_beta,
)
from mcdsl.distributions.variates import Noise, inside, split_gamma, stored, try_gamma
from mcdsl.expr import Axis, Expr, Tensor
from mcdsl.native import Kernel


def _from_moments(mean: Expr, sd: Expr) -> tuple[Expr, Expr]:
    size = mean * complement(mean) / ex.square(sd) - 1
    return mean * size, complement(mean) * size


class Beta(Family):
    """A probability with mean `a` / (`a` + `b`)."""

    a, b = POSITIVE, POSITIVE
    alternatives = (Form(_from_moments, mean=FRACTION, sd=POSITIVE),)
    support = UNIT_INTERVAL

    def relations(self) -> list[Requirement]:
        if "sd" not in self.given:
            return []
        return [must(self.its("sd"), "below sqrt(mean * (1 - mean))", self.a > 0, self.given["sd"])]

    def edges(self, x: Expr) -> list[Requirement]:
        return self.off_edge(x, 0, self.a) + self.off_edge(x, 1, self.b)

    def log_density(self, x: Expr) -> Expr:
        return ex.weighted(self.a - 1, ex.log(x)) + ex.weighted(self.b - 1, ex.log1p(-x)) - log_beta(self.a, self.b)

    def log_tails(self, x: Expr) -> Tails:
        return beta_tails(self.a, self.b, x, complement(x))

    def variate(self, kernel: Kernel) -> Expr:
        return kernel.random("beta", self.a, self.b)  # NumPy moves to logarithms where its powers underflow

    def try_variate(self, noise: Noise) -> tuple[Expr, Expr]:
        (first, has_first), (second, has_second) = try_gamma(noise, self.a), try_gamma(noise, self.b)
        return first / (first + second), has_first & has_second


class Dirichlet(Family):
    """Probabilities that sum to 1, with means in proportion to `alpha`. A known 0 in `counts` gives a value of 0."""

    alpha = POSITIVES
    alternatives = (Form(lambda counts: (counts,), counts=POSITIVES),)
    support = UNIT_INTERVAL._replace(structure=Structure.SIMPLEX)

    @property
    def event(self) -> tuple[Axis, ...]:
        return self.alpha.axes

    def restrictions(self, x: Tensor) -> list[Requirement]:
        k = ex.index(*x.shape)
        edges = self.off_edge(x[k], 0, self.alpha[k]) if x.body.is_constant else []
        return [sums_to_one("a value of Dirichlet", x), *edges]

    def log_density(self, x: Tensor) -> Expr:
        alpha, k = self.alpha, ex.index(*x.shape)
        constant = ex.lgamma(ex.total(k, alpha[k])) - ex.total(k, ex.lgamma(alpha[k]))
        return ex.total(k, ex.weighted(alpha[k] - 1, ex.log(x[k]))) + constant

    def draw(self, kernel: Kernel) -> Tensor:
        shares, k = stored(kernel, self.alpha), ex.index(*self.alpha.shape)
        shifts = ex.state("shifts", shares.shape)
        with kernel.loop(k):
            kernel.set_all(zip((shares[k], shifts[k]), split_gamma(kernel, shares[k]), strict=True))
        with kernel.when(ex.total(k, shifts[k]) < 0):
            kernel.set(shares[k], shares[k] * ex.exp(shifts[k] - kernel.let(ex.largest(k, shifts[k]))))
        kernel.set(shares[k], inside(shares[k] / kernel.let(ex.total(k, shares[k])), self.support))
        return Tensor(self.event, shares[self.alpha.indices])
