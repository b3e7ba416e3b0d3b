"""JAGS's distributions and functions, each as the .mc expression that means the same (JAGS 4.3 user manual)."""

import functools
from collections.abc import Sequence

from mcdsl.errors import ModelError, Span, did_you_mean
from mcdsl.syntax import ast, rewriting
from mcdsl.syntax.parser import parse_expression

DISTRIBUTIONS = {
    "dbern(p)": "Bernoulli(p)",
    "dbeta(a, b)": "Beta(a, b)",
    "dbin(p, n)": "Binomial(n, p)",
    "dcat(p)": "Categorical(weights=p)",
    "dchisqr(k)": "ChiSquared(k)",
    "ddexp(mu, tau)": "Laplace(mu, 1 / tau)",
    "ddirch(alpha)": "Dirichlet(alpha)",
    "dexp(rate)": "Exponential(rate)",
    "dflat()": "Flat()",
    "dgamma(shape, rate)": "Gamma(shape, rate)",
    "dinterval(t, cuts)": "Interval(t, cuts)",
    "dlnorm(mu, tau)": "LogNormal(mu, precision=tau)",
    "dlogis(mu, tau)": "Logistic(mu, 1 / tau)",
    "dmnorm(mu, Omega)": "MvNormal(mu, precision=Omega)",
    "dmnorm.vcov(mu, Sigma)": "MvNormal(mu, Sigma)",
    "dmulti(p, n)": "Multinomial(n, weights=p)",
    "dnegbin(p, r)": "NegativeBinomial(n=r, p=p)",
    "dnorm(mu, tau)": "Normal(mu, precision=tau)",
    "dpar(alpha, c)": "Pareto(c, alpha)",
    "dpois(rate)": "Poisson(rate)",
    "dt(mu, tau, k)": "StudentT(k, mu, 1 / sqrt(tau))",
    "dunif(a, b)": "Uniform(a, b)",
    "dweib(v, rate)": "Weibull(v, rate=rate)",
    "dwish(R, k)": "Wishart(k, inverse(R))",
}
FUNCTIONS = {
    **{
        f"{name}(x)": f"{name}(x)"
        for name in ["abs", "cos", "exp", "log", "sin", "sqrt", "tan", "tanh", "logit", "probit", "cloglog"]
    },
    **{f"{name}(x)": f"{name}(x)" for name in ["inverse", "length", "logdet", "mean", "prod", "sd", "sort"]},
    "equals(x, y)": "x == y",
    "icloglog(x)": "inv_cloglog(x)",
    "ifelse(x, a, b)": "ifelse(x, a, b)",
    "ilogit(x)": "inv_logit(x)",
    "inprod(x, y)": "sum(x * y)",
    "logfact(x)": "lgamma(x + 1)",
    "loggam(x)": "lgamma(x)",
    "phi(x)": "Phi(x)",
    "pow(x, y)": "x^y",
    "step(x)": "x >= 0",
    "t(x)": "transpose(x)",
}
_ALIASES = {"dbinom": "dbin", "dchisq": "dchisqr", "ddirich": "ddirch", "dnbinom": "dnegbin", "dweibull": "dweib"}
_INVERSE_LINKS = {"log": "exp", "logit": "inv_logit", "probit": "Phi", "cloglog": "inv_cloglog"}
_REFUSED = {"cut": "it stops information from flowing back, so the model has no joint posterior"}
OBSERVED_SUM = "dsum"


def distribution(name: ast.Name, arguments: Sequence[ast.Expression], span: Span) -> ast.Expression:
    if name.name in (OBSERVED_SUM, "sum"):
        return rewriting.call(OBSERVED_SUM, span, *arguments)
    return _instance("distribution", name, arguments, span)


def function(name: ast.Name, arguments: Sequence[ast.Expression], span: Span) -> ast.Expression:
    if name.name in ("max", "min", "sum"):
        parts = [rewriting.call(name.name, span, argument) for argument in arguments]
        return functools.reduce(functools.partial(_combined, name.name, span), parts)
    return _instance("function", name, arguments, span)


def _combined(name: str, span: Span, left: ast.Expression, right: ast.Expression) -> ast.Expression:
    return ast.Binary(span, "+", left, right) if name == "sum" else rewriting.call(name, span, left, right)


def inverse_link(link: ast.Name, value: ast.Expression) -> ast.Expression:
    if link.name not in _INVERSE_LINKS:
        raise ModelError(
            f"'{link.name}' is not a link function", link.span, f"the links are {', '.join(_INVERSE_LINKS)}"
        )
    return rewriting.call(_INVERSE_LINKS[link.name], value.span, value)


@functools.cache
def _table(kind: str) -> dict[str, tuple[list[str], str]]:
    table = {}
    for signature, meaning in (DISTRIBUTIONS if kind == "distribution" else FUNCTIONS).items():
        name, _, parameters = signature.removesuffix(")").partition("(")
        table[name] = parameters.split(", ") if parameters else [], meaning
    return table


def _instance(kind: str, name: ast.Name, arguments: Sequence[ast.Expression], span: Span) -> ast.Expression:
    table, key = _table(kind), _ALIASES.get(name.name, name.name)
    if key in _REFUSED:
        raise ModelError(f"'{key}' is not supported: {_REFUSED[key]}", name.span)
    if key not in table:
        raise ModelError(f"unknown {kind} '{name.name}'", name.span, did_you_mean(name.name, table))
    parameters, meaning = table[key]
    if len(arguments) != len(parameters):
        raise ModelError(f"the arguments do not fit {name.name}({', '.join(parameters)})", span)
    return rewriting.filled(parse_expression(meaning, key), dict(zip(parameters, arguments, strict=True)), span)
