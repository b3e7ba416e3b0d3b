"""JAGS's distributions and functions, each as the .mc expression that means the same (JAGS 4.3 user manual)."""

import functools
from collections.abc import Sequence

from mcdsl.errors import ModelError, Span, did_you_mean
from mcdsl.syntax import ast, rewriting
from mcdsl.syntax.parser import parse_expression

DISTRIBUTIONS = {
    "dbern(p)": "Bernoulli(p)",
    "dbeta(a, b)": "Beta(a, b)",
    "dbetabin(a, b, n)": "BetaBinomial(n, a, b)",
    "dbin(p, n)": "Binomial(n, p)",
    "dcat(p)": "Categorical(weights=p)",
    "dchisqr(k)": "ChiSquared(k)",
    "ddexp(mu, tau)": "Laplace(mu, rate=tau)",
    "ddirch(alpha)": "Dirichlet(counts=alpha)",
    "dexp(rate)": "Exponential(rate)",
    "df(n, m)": "FRatio(n, m)",
    "dflat()": "Flat()",
    "dgamma(shape, rate)": "Gamma(shape, rate)",
    "dgen.gamma(r, rate, b)": "GeneralizedGamma(r, rate, b)",
    "dhyper(n1, n2, m1, psi)": "NoncentralHypergeometric(m1, n1, n2, psi)",
    "dinterval(t, cuts)": "Interval(t, cuts)",
    "dlnorm(mu, tau)": "LogNormal(mu, precision=tau)",
    "dlogis(mu, tau)": "Logistic(mu, rate=tau)",
    "dmnorm(mu, Omega)": "MvNormal(mu, precision=Omega)",
    "dmnorm.vcov(mu, Sigma)": "MvNormal(mu, Sigma)",
    "dmt(mu, Omega, k)": "MvStudentT(k, mu, precision=Omega)",
    "dmulti(p, n)": "Multinomial(n, weights=p)",
    "dnchisqr(k, delta)": "NoncentralChiSquared(k, delta)",
    "dnegbin(p, r)": "NegativeBinomial(n=r, p=p)",
    "dnorm(mu, tau)": "Normal(mu, precision=tau)",
    "dnormmix(mu, tau, p)": "Mixture(p / sum(p), Normal(mu, precision=tau))",
    "dnt(mu, tau, k)": "NoncentralT(k, mu, 1 / sqrt(tau))",
    "dpar(alpha, c)": "Pareto(c, alpha)",
    "dpois(rate)": "Poisson(rate)",
    "dround(t, digits)": "Rounded(t, digits)",
    "dsample(p, n)": "Subset(n, p)",
    "dt(mu, tau, k)": "StudentT(k, mu, precision=tau)",
    "dunif(a, b)": "Uniform(a, b)",
    "dweib(v, rate)": "Weibull(v, rate=rate)",
    "dwish(R, k)": "Wishart(k, inverse(R))",
}
_CIRCULAR = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
_SPELT_ALIKE = [
    *["abs", "exp", "log", "sqrt", "trunc", "logit", "probit", "cloglog", *_CIRCULAR],
    *["dim", "inverse", "length", "logdet", "mean", "order", "rank", "sd", "sort"],
]
FUNCTIONS = {
    **{f"{name}(x)": f"{name}(x)" for name in _SPELT_ALIKE},
    **{f"{prefix}{name}(x)": f"a{name}(x)" for name in _CIRCULAR for prefix in ("a", "arc")},
    "dinterval(t, cuts)": "sum(cuts < t)",
    "dround(t, digits)": "round(t * 10^digits) / 10^digits",
    "equals(x, y)": "is_close(x, y)",
    "icloglog(x)": "inv_cloglog(x)",
    "ifelse(x, a, b)": "ifelse(x, a, b)",
    "ilogit(x)": "inv_logit(x)",
    "inprod(x, y)": "inner(x, y)",
    "interp.lin(x, xs, ys)": "interpolate(x, xs, ys)",
    "logfact(x)": "lgamma(x + 1)",
    "loggam(x)": "lgamma(x)",
    "phi(x)": "Phi(x)",
    "plogis(x, mu, tau)": "inv_logit((x - mu) * tau)",
    "pnorm(x, mu, tau)": "Phi((x - mu) * sqrt(tau))",
    "pow(x, y)": "x^y",
    "qlogis(p, mu, tau)": "mu + logit(p) / tau",
    "qnorm(p, mu, tau)": "mu + probit(p) / sqrt(tau)",
    "rep(x, times)": "rep(x, times)",
    "round(x)": "floor(x + 0.5)",  # JAGS takes -2.5 to -2, whatever its manual says
    "step(x)": "x >= 0",
    "t(x)": "reverse_axes(x)",  # JAGS has no row vectors: t(v) acts as v
}
# By the prefix that replaces a distribution's d. Those that FUNCTIONS lists have a plainer form there.
_OF_DISTRIBUTIONS = {
    "logdensity.": "logpdf({}, x)",
    "d": "exp(logpdf({}, x))",
    "p": "exp(logcdf({}, x))",
    "q": "quantile({}, x)",
}
_OF_UNLIKE_SHAPES = {"inner", "interpolate", "rep", "MvNormal", "MvStudentT"}
_JOINED_BY = {"max": "max", "min": "min", "sum": "+", "prod": "*"}
_ALIASES = {
    "dbinom": "dbin",
    "dchisq": "dchisqr",
    "ddirich": "ddirch",
    "dggamma": "dgen.gamma",
    "dnbinom": "dnegbin",
    "dnchisq": "dnchisqr",
    "dweibull": "dweib",
}
_INVERSE_LINKS = {"log": "exp", "logit": "inv_logit", "probit": "Phi", "cloglog": "inv_cloglog"}
_REFUSED = {
    "cut": "it stops information from flowing back, so the model has no joint posterior",
    "drw1": "JAGS does not document it, and leaves its sum to the sampler; give each step a dnorm",
    "dloglik": "it belongs to OpenBUGS; use the zeros trick, or `factor` in a .mc model",
    "car.normal car.l1 car.proper mv.car spatial.exp spatial.disc spatial.pred spatial.unipred pois.conv": (
        "it belongs to GeoBUGS, and JAGS does not have it"
    ),
    "dgev dgpar dstable density cumulative deviance eigen.vals gammap integral ode ode.solution solution "
    "p.valueM post.p.value prior.p.value ranked replicate.post replicate.postM replicate.prior": (
        "it belongs to OpenBUGS, and JAGS does not have it"
    ),
    "dscaled.gamma dscaled.wishart dordered.logit dordered.probit": "it belongs to JAGS's glm module",
    "dmstate mexp": "it belongs to JAGS's msm module",
    "dpick": "it is an undocumented part of JAGS's mix module",
    "dwiener dlogwiener": "it belongs to the wiener module for JAGS",
}
OBSERVED_SUM = "dsum"


def distribution(name: ast.Name, arguments: Sequence[ast.Expression], span: Span) -> ast.Expression:
    if name.name in (OBSERVED_SUM, "sum"):
        return rewriting.call(OBSERVED_SUM, span, *arguments)
    return _instance("distribution", name, arguments, span)


def function(name: ast.Name, arguments: Sequence[ast.Expression], span: Span) -> ast.Expression:
    if name.name == "c":
        are_literals = all(
            isinstance(each.operand if isinstance(each, ast.Unary) else each, ast.Number) for each in arguments
        )
        return ast.List(span, tuple(arguments)) if are_literals else rewriting.call("concat", span, *arguments)
    if name.name == OBSERVED_SUM:
        return functools.reduce(functools.partial(_joined, "+", span), arguments)
    if name.name in _JOINED_BY:
        parts: list[ast.Expression] = [rewriting.call(name.name, span, argument) for argument in arguments]
        return functools.reduce(functools.partial(_joined, _JOINED_BY[name.name], span), parts)
    return _instance("function", name, arguments, span)


def _joined(how: str, span: Span, left: ast.Expression, right: ast.Expression) -> ast.Expression:
    return rewriting.call(how, span, left, right) if how.isalpha() else ast.Conforming(span, how, left, right)


def inverse_link(link: ast.Name, value: ast.Expression) -> ast.Expression:
    if link.name not in _INVERSE_LINKS:
        raise ModelError(
            f"'{link.name}' is not a link function", link.span, f"the links are {', '.join(_INVERSE_LINKS)}"
        )
    return rewriting.call(_INVERSE_LINKS[link.name], value.span, value)


@functools.cache
def _table(kind: str) -> dict[str, tuple[list[str], str]]:
    table = {}
    if kind == "function":
        for name, (own, distribution) in _table("distribution").items():
            for prefix, meaning in _OF_DISTRIBUTIONS.items():
                table[prefix + name[1:]] = ["x", *own], meaning.format(distribution)
    for signature, meaning in (DISTRIBUTIONS if kind == "distribution" else FUNCTIONS).items():
        name, _, parameters = signature.removesuffix(")").partition("(")
        table[name] = parameters.split(", ") if parameters else [], meaning
    return table


def _instance(kind: str, name: ast.Name, arguments: Sequence[ast.Expression], span: Span) -> ast.Expression:
    table, key = _table(kind), _ALIASES.get(name.name, name.name)
    for names, reason in _REFUSED.items():
        if key in names.split():
            raise ModelError(f"'{key}' is not supported: {reason}", name.span)
    if key not in table:
        raise ModelError(f"unknown {kind} '{name.name}'", name.span, did_you_mean(name.name, table))
    parameters, meaning = table[key]
    if len(arguments) != len(parameters):
        raise ModelError(f"the arguments do not fit {name.name}({', '.join(parameters)})", span)
    template = rewriting.rebuilt(parse_expression(meaning, key), lambda _, copy: _conforming(copy))
    return rewriting.filled(template, dict(zip(parameters, arguments, strict=True)), span)


def _conforming(node: ast.Node) -> ast.Node:
    """JAGS pairs the elements of its arguments, and never broadcasts one array against another."""
    if isinstance(node, ast.Binary):
        return ast.Conforming(**vars(node))
    if isinstance(node, ast.Call) and node.function.name not in _OF_UNLIKE_SHAPES:
        return ast.ConformingCall(**vars(node))
    return node
