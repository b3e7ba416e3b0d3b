"""Every univariate distribution beside an independent version of it, and the means to run one."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from mcdsl import expr as ex
from mcdsl.distributions import construct, truncate
from mcdsl.expr import Tensor
from mcdsl.native import Program, kernel

inf = math.inf


class Call:
    """A distribution as a model would write it."""

    def __init__(self, name, *arguments, within=None, **keywords):
        self.name, self.arguments, self.within, self.keywords = name, arguments, within, keywords

    def __repr__(self):
        shown = [*map(repr, self.arguments), *(f"{name}={value!r}" for name, value in self.keywords.items())]
        return f"{self.name}({', '.join(shown)})" + (f" in {list(self.within)}" if self.within else "")

    def batch(self, states=None):
        """With `states`, finite numbers become states, whose values are added to it; otherwise they are constants."""

        def argument(value):
            if isinstance(value, Call):
                return value.batch(states)
            if isinstance(value, list) and value and isinstance(value[0], Call):
                return [each.batch(states) for each in value]
            if states is None or np.isinf(value).all():
                return Tensor.of(ex.data(value)) if np.ndim(value) else Tensor((), value)
            array = ex.state("argument", np.shape(value))
            states[array] = value
            return Tensor.of(array)

        keywords = {name: argument(value) for name, value in self.keywords.items()}
        batch = construct(self.name, list(map(argument, self.arguments)), keywords)
        return truncate(batch, *map(argument, self.within)) if self.within else batch


def at(function, points, states=None):
    """`function` at each point, by NumPy."""
    k, array = ex.index(len(points)), ex.data(np.array(points, float))
    return ex.evaluate(function(array[k]), [k], states)


def run(emit, shape, states):
    """The array that `emit(kernel, array)` fills, by machine code."""
    program, out = Program(), ex.state("out", shape)
    with kernel(program, "fill") as builder:
        emit(builder, out)
    program.compile()
    machine = program.machine(np.random.SeedSequence(1))
    for array, value in states.items():
        machine[array][...] = value
    machine.call("fill")
    return machine[out]


def draws(distribution, states, count=20_000):
    row, cell = ex.index(count), ex.indices(axis.over.size for axis in distribution.event)

    def emit(builder, out):
        with builder.loop(row):
            value = distribution.draw(builder)
            builder.set(out[(row, *cell)], value[cell] if cell else value)

    return run(emit, [count, *(axis.size for axis in cell)], states)


class Reference(NamedTuple):
    """The part of SciPy's interface that the tests use. For a discrete variable `pdf` is the probability."""

    pdf: object
    cdf: object
    sf: object


def of(law):
    if isinstance(law, Reference):
        return law
    if hasattr(law, "pmf"):
        return Reference(law.pmf, lambda x: law.cdf(np.floor(x)), lambda x: law.sf(np.floor(x)))
    return Reference(law.pdf, law.cdf, law.sf)


def table(probabilities, first=1):
    return stats.rv_discrete(values=(first + np.arange(len(probabilities)), probabilities))


def folded(law):
    return Reference(
        lambda x: 2 * law.pdf(x) * (x >= 0),
        lambda x: np.maximum(law.cdf(x) - law.cdf(-x), 0),
        lambda x: np.minimum(2 * law.sf(x), 1),
    )


def wrapped(mu, kappa):
    law = stats.vonmises(kappa, mu)  # SciPy's CDF rises by 1 with each turn

    def cdf(x):
        return law.cdf(np.clip(x, -np.pi, np.pi)) - law.cdf(-np.pi)

    return Reference(law.pdf, cdf, lambda x: 1 - cdf(x))


def mixed(weights, *laws):
    def average(k):
        return lambda x: sum(weight * of(law)[k](x) for weight, law in zip(weights, laws, strict=True))

    return Reference(*map(average, range(3)))


def cut(law, lower, upper):
    before, whole = lower - hasattr(law, "pmf"), of(law)
    mass = whole.sf(before) - whole.sf(upper)
    return Reference(
        lambda x: whole.pdf(x) * (lower <= x) * (x <= upper) / mass,
        lambda x: (whole.sf(before) - whole.sf(np.clip(x, before, upper))) / mass,
        lambda x: (whole.sf(np.clip(x, before, upper)) - whole.sf(upper)) / mass,
    )


def censored(law, lower, upper):
    before, whole = upper - hasattr(law, "pmf"), of(law)
    return Reference(
        lambda x: np.select([x == lower, x == upper], [whole.cdf(lower), whole.sf(before)], whole.pdf(x)),
        lambda x: np.select([x < lower, x >= upper], [0, 1], whole.cdf(x)),
        lambda x: np.select([x < lower, x >= upper], [1, 0], whole.sf(x)),
    )


def hurdle(p_zero, law):
    both = mixed([p_zero, 1 - p_zero], table([1.0], first=0), law)
    return both._replace(pdf=lambda x: np.where(x == 0, p_zero, both.pdf(x)))


UNIVARIATE = [
    (Call("Normal", 1, 2), stats.norm(1, 2)),
    (Call("Normal", 1, var=4), stats.norm(1, 2)),
    (Call("Normal", precision=0.25, mu=1), stats.norm(1, 2)),
    (Call("HalfNormal", 2), stats.halfnorm(0, 2)),
    (Call("HalfNormal", var=4), stats.halfnorm(0, 2)),
    (Call("HalfNormal", precision=4), stats.halfnorm(0, 0.5)),
    (Call("LogNormal", 1, 0.5), stats.lognorm(0.5, 0, math.e)),
    (Call("LogNormal", 1, var=0.25), stats.lognorm(0.5, 0, math.e)),
    (Call("LogNormal", 1, precision=4), stats.lognorm(0.5, 0, math.e)),
    (Call("SkewNormal", 1, 2, 3), stats.skewnorm(3, 1, 2)),
    (Call("SkewNormal", 1, 2, -0.5), stats.skewnorm(-0.5, 1, 2)),
    (Call("SkewNormal", 1, 2, 0), stats.norm(1, 2)),
    (Call("StudentT", 3.5, 1, 2), stats.t(3.5, 1, 2)),
    (Call("StudentT", 0.7, 1, precision=4), stats.t(0.7, 1, 0.5)),
    (Call("HalfStudentT", 3, 2), folded(stats.t(3, 0, 2))),
    (Call("Cauchy", 1, 2), stats.cauchy(1, 2)),
    (Call("HalfCauchy", 2), stats.halfcauchy(0, 2)),
    (Call("Laplace", 1, 2), stats.laplace(1, 2)),
    (Call("Laplace", 1, rate=2), stats.laplace(1, 0.5)),
    (Call("Logistic", 1, 2), stats.logistic(1, 2)),
    (Call("Logistic", 1, rate=2), stats.logistic(1, 0.5)),
    (Call("Gumbel", 1, 2), stats.gumbel_r(1, 2)),
    (Call("Uniform", -1, 3), stats.uniform(-1, 4)),
    (Call("Beta", 2, 5), stats.beta(2, 5)),
    (Call("Beta", 0.3, 1), stats.beta(0.3, 1)),
    (Call("Beta", mean=0.25, sd=0.25), stats.beta(0.5, 1.5)),
    (Call("Gamma", 3, 2), stats.gamma(3, 0, 0.5)),
    (Call("Gamma", 0.2, scale=2), stats.gamma(0.2, 0, 2)),
    (Call("Gamma", mean=6, sd=2), stats.gamma(9, 0, 2 / 3)),
    (Call("InverseGamma", 3, 2), stats.invgamma(3, 0, 2)),
    (Call("InverseGamma", 0.4, 2), stats.invgamma(0.4, 0, 2)),
    (Call("Exponential", 2), stats.expon(0, 0.5)),
    (Call("Exponential", scale=2), stats.expon(0, 2)),
    (Call("ChiSquared", 5), stats.chi2(5)),
    (Call("FRatio", 5, 3), stats.f(5, 3)),
    (Call("FRatio", 0.8, 30), stats.f(0.8, 30)),
    (Call("GeneralizedGamma", 3, 2, 0.7), stats.gengamma(3, 0.7, 0, 0.5)),
    (Call("NoncentralChiSquared", 3, 2.5), stats.ncx2(3, 2.5)),
    (Call("NoncentralT", 4, 1, 2), stats.nct(4, 0.5, 0, 2)),
    (Call("Weibull", 1.5, 2), stats.weibull_min(1.5, 0, 2)),
    (Call("Weibull", 0.5, rate=2), stats.weibull_min(0.5, 0, 0.25)),
    (Call("Pareto", 2, 3), stats.pareto(3, 0, 2)),
    (Call("VonMises", 2.5, 2), wrapped(2.5, 2)),
    (Call("VonMises", 7, 30), wrapped(7, 30)),
    (Call("VonMises", 1, 0), stats.uniform(-np.pi, 2 * np.pi)),
    (Call("Bernoulli", 0.3), stats.bernoulli(0.3)),
    (Call("Bernoulli", 1), stats.bernoulli(1)),
    (Call("Bernoulli", logit=-1), stats.bernoulli(special.expit(-1))),
    (Call("Binomial", 20, 0.3), stats.binom(20, 0.3)),
    (Call("Binomial", 5, 0), stats.binom(5, 0)),
    (Call("Binomial", 5, 1), stats.binom(5, 1)),
    (Call("Binomial", 20, logit=1), stats.binom(20, special.expit(1))),
    (Call("BetaBinomial", 12, 2, 0.5), stats.betabinom(12, 2, 0.5)),
    (Call("Hypergeometric", 12, 15, 8), stats.hypergeom(23, 15, 12)),
    (Call("NoncentralHypergeometric", 12, 15, 8, 0.4), stats.nchypergeom_fisher(23, 15, 12, 0.4)),
    (Call("Poisson", 4.5), stats.poisson(4.5)),
    (Call("Poisson", 0), stats.poisson(0)),
    (Call("Poisson", log=3), stats.poisson(math.exp(3))),
    (Call("NegativeBinomial", n=2.5, p=0.3), stats.nbinom(2.5, 0.3)),
    (Call("NegativeBinomial", mean=4.5, dispersion=0.5), stats.nbinom(0.5, 0.1)),
    (Call("NegativeBinomial", mean=0, dispersion=2), stats.poisson(0)),
    (Call("Geometric", 0.2), stats.geom(0.2, -1)),
    (Call("Geometric", 1), stats.poisson(0)),
    (Call("DiscreteUniform", -2, 5), stats.randint(-2, 6)),
    (Call("Categorical", [0.2, 0, 0.5, 0.3, 0]), table([0.2, 0, 0.5, 0.3, 0])),
    (Call("Categorical", logit=[1, -1, 2]), table(special.softmax([1, -1, 2]))),
    (Call("Categorical", weights=[2, 0, 5, 1]), table([0.25, 0, 0.625, 0.125])),
    (Call("OrderedLogistic", 0.5, [-1, 0, 2]), table(np.diff(special.expit([-inf, -1.5, -0.5, 1.5, inf])))),
    (Call("OrderedLogistic", 0.5, [1]), table(special.expit([0.5, -0.5]))),
    (Call("Normal", 1, 2, within=(0, inf)), cut(stats.norm(1, 2), 0, inf)),
    (Call("Cauchy", 1, 2, within=(-inf, 0)), cut(stats.cauchy(1, 2), -inf, 0)),
    (Call("Gamma", 3, 2, within=(-1, 2)), cut(stats.gamma(3, 0, 0.5), -1, 2)),
    (Call("Poisson", 4.5, within=(1.5, 7)), cut(stats.poisson(4.5), 2, 7)),
    (Call("Mixture", [0.3, 0.7], Call("Normal", [-2, 3], 1)), mixed([0.3, 0.7], stats.norm(-2), stats.norm(3))),
    (
        Call("Mixture", [0.3, 0.7], Call("Uniform", [0, 2], [1, 5])),
        mixed([0.3, 0.7], stats.uniform(0, 1), stats.uniform(2, 3)),
    ),
    (
        Call("Mixture", [0.3, 0.5, 0.2], [Call("Normal", 0, 1), Call("LogNormal", 0, 1), Call("Beta", 2, 2)]),
        mixed([0.3, 0.5, 0.2], stats.norm(), stats.lognorm(1), stats.beta(2, 2)),
    ),
    (
        Call("Mixture", [0.4, 0.6], [Call("Binomial", 3, 0.5), Call("Poisson", 4, within=(2, inf))]),
        mixed([0.4, 0.6], stats.binom(3, 0.5), cut(stats.poisson(4), 2, inf)),
    ),
    (Call("ZeroInflated", 0.3, Call("Poisson", 2)), mixed([0.3, 0.7], stats.poisson(0), stats.poisson(2))),
    (
        Call("ZeroInflated", 0.3, Call("Poisson", 2, within=(2, inf))),
        mixed([0.3, 0.7], stats.poisson(0), cut(stats.poisson(2), 2, inf)),
    ),
    (Call("ZeroInflated", 0.3, Call("LogNormal", 0, 1)), hurdle(0.3, stats.lognorm(1))),
    (Call("Censored", Call("Normal", 1, 2), lower=0, upper=3), censored(stats.norm(1, 2), 0, 3)),
    (Call("Censored", Call("Exponential", 0.5), upper=3), censored(stats.expon(0, 2), -inf, 3)),
    (Call("Censored", Call("Poisson", 4), lower=2, upper=6), censored(stats.poisson(4), 2, 6)),
]
