"""Choices among the categories 1 to K."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mcdsl import expr as ex
from mcdsl.distributions.base import (
    Enforcement,
    Requirement,
    Structure,
    Support,
    Tails,
)
from mcdsl.distributions.domains import (
    COUNT,
    INCREASING,
    REAL,
    REALS,
    SIMPLEX,
    WEIGHTS,
)
from mcdsl.distributions.family import Family, Form
from mcdsl.distributions.logistic import logistic_tails
from mcdsl.distributions.variates import choose, standard_logistic, stored
from mcdsl.expr import INF, Axis, Expr, Tensor
from mcdsl.native import Kernel


def _softmax(logit: Tensor) -> Tensor:
    k = ex.index(*logit.shape)
    return Tensor(logit.axes, ex.exp(logit.body - ex.logsumexp(k, logit[k])))


def _shares(weights: Tensor) -> Tensor:
    k = ex.index(*weights.shape)
    return Tensor(weights.axes, weights.body / ex.total(k, weights[k]))


def _weights(choice: Categorical | Multinomial) -> tuple[Tensor, Expr]:
    """Weights of the categories, and the log of their sum."""
    if "weights" not in choice.given:
        return choice.p, ex.ZERO
    weights = choice.given["weights"]
    k = ex.index(*weights.shape)
    return weights, ex.log(ex.total(k, weights[k]))


def _entry(vector: Tensor, number: Expr) -> Expr:
    """The entry with this number, from 1. Any other value reads an end."""
    return vector[category_position(Axis(vector.indices[0]), number)]


def first_category(categories: Axis) -> float | None:
    """The first label, if the labels are consecutive whole numbers. Those are then the values, in place of 1 to K."""
    labels = categories.labels
    if labels is None or labels.dtype.kind == "U" or np.any(labels != np.floor(labels[0]) + np.arange(len(labels))):
        return None
    return float(labels[0])


def _offset(categories: Axis) -> Expr:
    first = first_category(categories)
    return ex.ZERO if first is None or first == 1 else ex.known(first - 1)


def category_position(categories: Axis, value: Expr) -> Expr:
    """Any value that is no category gives an end."""
    return ex.to_int(ex.clamp(value - _offset(categories), 1.0, ex.extent(categories.over))) - 1


class Categorical(Family):
    """The category k, from 1 to K, with probability `p`[k]. The length of `p` or `weights` may vary in a loop."""

    p = replace(SIMPLEX, may_be_ragged=True)
    alternatives = (
        Form(lambda logit: (_softmax(logit),), logit=REALS),
        Form(lambda weights: (_shares(weights),), weights=replace(WEIGHTS, may_be_ragged=True)),
    )

    @property
    def categories(self) -> Axis:
        return self.p.axes[0]

    @property
    def support(self) -> Support:
        offset = _offset(self.categories)
        return Support(offset + 1, offset + ex.extent(*self.p.indices), discrete=True)

    def log_density(self, x: Expr) -> Expr:
        weights, log_total = _weights(self)
        return ex.log(weights[category_position(self.categories, x)]) - log_total

    def log_tails(self, x: Expr) -> Tails:
        k, x = ex.index(*self.p.shape), x - _offset(self.categories)
        return Tails(*(ex.logsumexp(k, ex.select(side, ex.log(self.p[k]), -INF)) for side in (k < x, k >= x)))

    def variate(self, kernel: Kernel) -> Expr:
        return ex.to_real(choose(kernel, _weights(self)[0]) + 1) + _offset(self.categories)


class OrderedLogistic(Family):
    """The interval, from 1 to K, that a Logistic(`eta`, 1) variable falls in among K - 1 increasing `cuts`."""

    eta, cuts = REAL, INCREASING

    @property
    def support(self) -> Support:
        return Support(ex.ONE, ex.extent(*self.cuts.indices) + 1, discrete=True)

    def log_density(self, x: Expr) -> Expr:
        # sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b)), in which nothing cancels.
        has_floor, has_ceiling = x > 1, x < self.support.upper
        gap = ex.log1mexp(_entry(self.cuts, x - 1) - _entry(self.cuts, x))
        return (
            ex.select(has_ceiling, self.log_tails(x).below, 0.0)
            + ex.select(has_floor, self.log_tails(x - 1).above, 0.0)
            + ex.select(has_floor & has_ceiling, gap, 0.0)
        )

    def log_tails(self, x: Expr) -> Tails:
        return logistic_tails(_entry(self.cuts, x) - self.eta)

    def variate(self, kernel: Kernel) -> Expr:
        latent = kernel.let(self.eta + standard_logistic(kernel))
        return 1 + ex.total(self.cuts.indices, self.cuts.body < latent)


class Multinomial(Family):
    """How many of `n` independent Categorical(`p`) choices fall in each category."""

    n, p = COUNT, SIMPLEX
    alternatives = (
        Form(lambda n, logit: (n, _softmax(logit)), n=COUNT, logit=REALS),
        Form(lambda n, weights: (n, _shares(weights)), n=COUNT, weights=WEIGHTS),
    )

    @property
    def event(self) -> tuple[Axis, ...]:
        return self.p.axes

    @property
    def support(self) -> Support:
        return Support(ex.ZERO, self.n, discrete=True, structure=Structure.FIXED_TOTAL)

    def restrictions(self, x: Tensor) -> list[Requirement]:
        total = ex.total(x.indices, x.body)
        message = "a value of Multinomial must sum to its n, but sums to {}"
        if self.n.is_constant:
            return [Requirement(ex.equal(total, self.n), message, total, Enforcement.IDENTITY)]
        # Observed counts pin down a random n. As two bounds, that also leads the search for a start to it.
        return [Requirement((total <= self.n) & (self.n <= total), message, total)]

    def log_density(self, x: Tensor) -> Expr:
        k = ex.index(*x.shape)
        ways = ex.lgamma(self.n + 1) - ex.total(k, ex.lgamma(x[k] + 1))
        weights, log_total = _weights(self)
        return ex.total(k, ex.weighted(x[k], ex.log(weights[k]))) - ex.weighted(self.n, log_total) + ways

    def draw(self, kernel: Kernel) -> Tensor:
        """From the last category back, each takes a binomial share of what is left; no probability is subtracted."""
        cells, k = stored(kernel, self.p), ex.index(*self.p.shape)
        so_far, left = kernel.var(0.0), kernel.var(self.n)
        with kernel.loop(k):
            kernel.add(so_far, cells[k])
            kernel.set(cells[k], ex.weighted(cells[k] > 0, cells[k] / so_far))
        with kernel.loop(k):
            cell = cells[ex.to_int(ex.extent(k)) - 1 - k]
            count = kernel.random("binomial", left, cell)
            kernel.set_all([(cell, count), (left, left - count)])
        return Tensor(self.event, cells[self.p.indices])
