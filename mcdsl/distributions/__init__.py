"""Probability distributions, each declared once in terms of `mcdsl.expr`."""

from collections.abc import Mapping, Sequence

from mcdsl.distributions.base import Batch, Distribution, Enforcement, Requirement, Structure, Support, Tails
from mcdsl.distributions.beta import Beta, Dirichlet
from mcdsl.distributions.binomial import Bernoulli, BetaBinomial, Binomial, Hypergeometric
from mcdsl.distributions.categorical import Categorical, Multinomial, OrderedLogistic, first_category
from mcdsl.distributions.censored import Censored
from mcdsl.distributions.circular import VonMises
from mcdsl.distributions.coarsened import Interval, Rounded
from mcdsl.distributions.construction import Argument, build_batch
from mcdsl.distributions.extremes import Gumbel, Pareto, Weibull
from mcdsl.distributions.family import Family, Form
from mcdsl.distributions.gamma import ChiSquared, Exponential, FRatio, Gamma, GeneralizedGamma, InverseGamma
from mcdsl.distributions.logistic import Laplace, Logistic
from mcdsl.distributions.mixture import Mixture, ZeroInflated
from mcdsl.distributions.multivariate_normal import MvNormal, MvStudentT
from mcdsl.distributions.noncentral import NoncentralChiSquared, NoncentralHypergeometric, NoncentralT
from mcdsl.distributions.normal import HalfNormal, LogNormal, Normal, SkewNormal
from mcdsl.distributions.ordered import Ordered
from mcdsl.distributions.poisson import Geometric, NegativeBinomial, Poisson
from mcdsl.distributions.sequence import MarkovChain, Transition
from mcdsl.distributions.student import Cauchy, HalfCauchy, HalfStudentT, StudentT
from mcdsl.distributions.subset import Subset
from mcdsl.distributions.truncation import Truncated, truncate
from mcdsl.distributions.uniform import DiscreteUniform, Uniform
from mcdsl.distributions.unnormalised import Density, Flat, LogDensity
from mcdsl.distributions.variates import choose
from mcdsl.distributions.wishart import LKJ, InverseWishart, Wishart
from mcdsl.errors import ModelError, did_you_mean

__all__ = [
    "DISTRIBUTIONS",
    "LKJ",
    "Argument",
    "Batch",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Censored",
    "ChiSquared",
    "Density",
    "Dirichlet",
    "DiscreteUniform",
    "Distribution",
    "Enforcement",
    "Exponential",
    "FRatio",
    "Family",
    "Flat",
    "Form",
    "Gamma",
    "GeneralizedGamma",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Hypergeometric",
    "Interval",
    "InverseGamma",
    "InverseWishart",
    "Laplace",
    "LogDensity",
    "LogNormal",
    "Logistic",
    "MarkovChain",
    "Mixture",
    "Multinomial",
    "MvNormal",
    "MvStudentT",
    "NegativeBinomial",
    "NoncentralChiSquared",
    "NoncentralHypergeometric",
    "NoncentralT",
    "Normal",
    "Ordered",
    "OrderedLogistic",
    "Pareto",
    "Poisson",
    "Requirement",
    "Rounded",
    "SkewNormal",
    "Structure",
    "StudentT",
    "Subset",
    "Support",
    "Tails",
    "Transition",
    "Truncated",
    "Uniform",
    "VonMises",
    "Weibull",
    "Wishart",
    "ZeroInflated",
    "choose",
    "construct",
    "first_category",
    "truncate",
]

DISTRIBUTIONS: dict[str, type[Family]] = {
    name: value for name, value in globals().items() if isinstance(value, type) and Family in value.__mro__[1:]
}


def construct(name: str, arguments: Sequence[Argument], keywords: Mapping[str, Argument]) -> Batch:
    """The distributions that a call in a model describes."""
    if name not in DISTRIBUTIONS:
        raise ModelError(f"unknown distribution '{name}'", hint=did_you_mean(name, DISTRIBUTIONS))
    return build_batch(DISTRIBUTIONS[name], arguments, keywords)
