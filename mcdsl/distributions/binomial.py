"""Counts of successes in a fixed number of trials."""

from __future__ import annotations

from mcdsl import expr as ex
from mcdsl.distributions.base import (
    Requirement,
    Support,
    Tails,
)
from mcdsl.distributions.domains import (
    ANY,
    COUNT,
    POSITIVE,
    PROBABILITY,
    REAL,
    must,
)
from mcdsl.distributions.family import COUNTS, Family, Form
from mcdsl.distributions.special import (
    beta_tails,
    complement,
    log_beta,
    log_choose,
    summed_tails,
)
from mcdsl.expr import Expr, Op
from mcdsl.native import Kernel


class Bernoulli(Family):
    """1 with probability `p`, and otherwise 0."""

    p = PROBABILITY
    alternatives = (Form(lambda logit: (ex.sigmoid(logit),), logit=ANY),)
    support = Support(ex.ZERO, ex.ONE, discrete=True)

    def log_density(self, x: Expr) -> Expr:
        if (logit := _logit(self)) is not None:
            return -ex.softplus((1 - 2 * x) * logit)
        if self.p.op is Op.NDTR:
            return ex.log_ndtr((2 * x - 1) * self.p.args[0])
        return ex.weighted(x, ex.log(self.p)) + ex.weighted(1 - x, ex.log1p(-self.p))

    def log_tails(self, x: Expr) -> Tails:
        return Tails(self.log_density(ex.ZERO), self.log_density(ex.ONE))

    def variate(self, kernel: Kernel) -> Expr:
        return ex.to_real(kernel.random("uniform") < self.p)


class Binomial(Family):
    """The number of successes in `n` independent trials, each with probability `p`."""

    n, p = COUNT, PROBABILITY
    alternatives = (Form(lambda n, logit: (n, ex.sigmoid(logit)), n=COUNT, logit=REAL),)

    @property
    def support(self) -> Support:
        return COUNTS._replace(upper=self.n)

    def log_density(self, x: Expr) -> Expr:
        n, p = self.n, self.p
        if (logit := _logit(self)) is not None:
            return ex.weighted(x, logit) - ex.weighted(n, ex.softplus(logit)) + log_choose(n, x)
        return ex.weighted(x, ex.log(p)) + ex.weighted(n - x, ex.log1p(-p)) + log_choose(n, x)

    def log_tails(self, x: Expr) -> Tails:
        return beta_tails(x + 1, self.n - x, self.p, complement(self.p)).mirrored()

    def variate(self, kernel: Kernel) -> Expr:
        return kernel.random("binomial", self.n, self.p)


def _logit(trials: Bernoulli | Binomial) -> Expr | None:
    """The log odds, if the model gave those: the log density then takes one softplus and no logarithm."""
    return trials.p.args[0] if trials.p.op is Op.SIGMOID else trials.given.get("logit")


class BetaBinomial(Family):
    """A Binomial(`n`, p) count whose p is Beta(`a`, `b`)."""

    n, a, b = COUNT, POSITIVE, POSITIVE

    @property
    def support(self) -> Support:
        return COUNTS._replace(upper=self.n)

    def log_density(self, x: Expr) -> Expr:
        n, a, b = self.n, self.a, self.b
        return log_choose(n, x) + ex.lgamma(x + a) + ex.lgamma(n - x + b) - ex.lgamma(n + (a + b)) - log_beta(a, b)

    def log_tails(self, x: Expr) -> Tails:
        return summed_tails(self, x)

    def variate(self, kernel: Kernel) -> Expr:
        return kernel.random("binomial", self.n, kernel.random("beta", self.a, self.b))


class Hypergeometric(Family):
    """The number of successes among `n` items taken without replacement from `successes` and `failures`."""

    n, successes, failures = COUNT, COUNT, COUNT

    @property
    def support(self) -> Support:
        return Support(ex.maximum(self.n - self.failures, 0), ex.minimum(self.n, self.successes), discrete=True)

    def relations(self) -> list[Requirement]:
        return [must(self.its("n"), "at most successes + failures", self.n <= self.successes + self.failures, self.n)]

    def log_density(self, x: Expr) -> Expr:
        n, successes, failures = self.n, self.successes, self.failures
        return log_choose(successes, x) + log_choose(failures, n - x) - log_choose(successes + failures, n)

    def log_tails(self, x: Expr) -> Tails:
        return summed_tails(self, x)

    def variate(self, kernel: Kernel) -> Expr:
        return kernel.random("hypergeometric", self.successes, self.failures, self.n)
