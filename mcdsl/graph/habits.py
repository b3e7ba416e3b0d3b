"""Names that people bring from BUGS, R, Stan, NumPy and PyMC, and what each is called here."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import dropwhile

from mcdsl import expr as ex
from mcdsl.distributions import DISTRIBUTIONS
from mcdsl.errors import ModelError, Span, did_you_mean
from mcdsl.graph.values import Value
from mcdsl.syntax import ast

_PREFIX = re.compile(r"((pm|np|pt|jnp|math|dist|scipy|stats|linalg|random)\.)+")
# Where BUGS and R share a name and differ in meaning, both readings are given: the wrong one would still run.
_DISTRIBUTIONS = {
    "dnorm": "Normal(mu, precision=tau) for BUGS's dnorm(mu, tau), or Normal(mu, sd) for R's",
    "dlnorm": "LogNormal(mu, precision=tau) for BUGS's dlnorm(mu, tau), or LogNormal(mu, sd) for R's",
    "dt": "StudentT(df, mu, precision=tau) for BUGS's dt(mu, tau, df), or StudentT(df, 0, 1) for R's dt(df)",
    "dmnorm": "MvNormal(mu, precision=Omega); BUGS's second argument is a precision, not a covariance",
    "dmt": "MvStudentT(df, mu, inverse(Omega)) for BUGS's dmt(mu, Omega, df), whose Omega is a precision",
    "dwish": "Wishart(df, inverse(R)) for BUGS's dwish(R, df), whose R is the inverse of the scale",
    "ddexp": "Laplace(mu, rate=tau); BUGS's second argument is a rate, not a scale",
    "dlogis": "Logistic(mu, rate=tau) for BUGS's dlogis(mu, tau), or Logistic(mu, scale) for R's",
    "dweib": "Weibull(v, lambda ^ (-1 / v)) for BUGS's dweib(v, lambda); the second argument here is a scale",
    "dweibull": "Weibull(shape, scale)",
    "dpar": "Pareto(c, alpha) for BUGS's dpar(alpha, c); the order differs",
    "dbin": "Binomial(n, p) for BUGS's dbin(p, n); the order differs",
    "dbinom": "Binomial(n, p), with the number of trials first",
    "dnegbin": "NegativeBinomial(n=r, p=p) for BUGS's dnegbin(p, r)",
    "dmulti": "Multinomial(n, p) for BUGS's dmulti(p, n); the order differs",
    "dbern": "Bernoulli(p)",
    "dbeta": "Beta(a, b)",
    "dcat": "Categorical(p), or Categorical(weights=w) if they do not sum to 1",
    "dcauchy": "Cauchy(loc, scale)",
    "dchisqr dchisq chi_square": "ChiSquared(df)",
    "ddirch ddirich": "Dirichlet(alpha)",
    "dexp": "Exponential(rate)",
    "dflat": "Flat()",
    "dgamma": "Gamma(shape, rate)",
    "dpois": "Poisson(rate)",
    "dunif": "Uniform(lo, hi)",
    "dinterval": "Censored(D, lower=, upper=) around the distribution of the value itself",
    "std_normal": "Normal(0, 1)",
    "N gaussian": "Normal(mu, sd), or Normal(mu, var=v)",
    "bernoulli_logit": "Bernoulli(logit=eta)",
    "binomial_logit": "Binomial(n, logit=eta)",
    "categorical_logit": "Categorical(logit=eta)",
    "poisson_log": "Poisson(log=eta)",
    "neg_binomial": "NegativeBinomial(n=alpha, p=beta / (1 + beta)) for Stan's neg_binomial(alpha, beta)",
    "neg_binomial_2": "NegativeBinomial(mean=mu, dispersion=phi)",
    "neg_binomial_2_log": "NegativeBinomial(mean=exp(eta), dispersion=phi)",
    "double_exponential": "Laplace(loc, scale)",
    "inv_gamma": "InverseGamma(shape, scale)",
    "inv_wishart": "InverseWishart(df, scale)",
    "multi_normal": "MvNormal(mu, cov)",
    "multi_normal_prec": "MvNormal(mu, precision=Omega)",
    "multi_normal_cholesky": "MvNormal(mu, chol=L)",
    "lkj_corr LKJCorr": "LKJ(k, eta), which gives a k by k correlation matrix",
    "lkj_corr_cholesky": "LKJ(k, eta), which gives the correlation matrix R itself; its factor is cholesky(R)",
    "TruncatedNormal Truncated": "the bounds after the distribution, as in Normal(mu, sd) in [lo, hi]",
    "HalfFlat": "Flat() in [0, inf]",
    "NormalMixture": "Mixture(w, Normal(mu, sd))",
    "ZeroInflatedPoisson": "ZeroInflated(1 - psi, Poisson(mu)); the first argument is the chance of an extra zero",
}
_FUNCTIONS = {
    "c array": "a list in square brackets, as in [1, 2]",
    "pow power": "x ^ y",
    "square": "x ^ 2",
    "ilogit invlogit expit plogis sigmoid logistic": "inv_logit(x)",
    "qlogis": "logit(p)",
    "icloglog": "inv_cloglog(x)",
    "phi pnorm": "Phi(x)",
    "qnorm inv_Phi": "probit(p)",
    "ln": "log(x)",
    "log10": "log(x) / log(10)",
    "log2": "log(x) / log(2)",
    "loggam gammaln": "lgamma(x)",
    "logfact": "lgamma(x + 1)",
    "log_sum_exp": "logsumexp(x)",
    "fabs": "abs(x)",
    "ceiling": "ceil(x)",
    "fmax pmax maximum": "max(a, b)",
    "fmin pmin minimum": "min(a, b)",
    "step": "x >= 0",
    "equals": "a == b",
    "inprod dot dot_product matmul": "a @ b",
    "t": "transpose(x)",
    "solve inv": "inverse(x)",
    "chol": "cholesky(x), which is lower triangular; R's chol(x) is its transpose",
    "cholesky_decompose": "cholesky(x)",
    "eye": "identity(n)",
    "len size num_elements": "length(x)",
    "rows": "nrow(x)",
    "cols": "ncol(x)",
    "var variance": "sd(x) ^ 2, which divides by n - 1",
    "std": "sd(x), which divides by n - 1",
    "where switch if_else": "ifelse(condition, a, b)",
    "range arange seq seq_len": "1:N, which includes both ends",
    "zeros ones rep_vector rep_array": "rep(value, n)",
    "argmin": "argmax(-x)",
    "unique": "levels(x)",
}
# No function here does these jobs, and the nearest spelling would suggest one that does another.
_ABSENT = {
    "median quantile percentile mode": "a run reports each quantity's quantiles; for data, work it out beforehand",
    "sort order rank argsort": "Ordered(D) gives increasing values; data must be sorted beforehand",
    "sinh cosh asin acos atan atan2 arcsin arccos arctan atanh sign cumprod": "",
}
_CONSTANTS = {"TRUE True": "true", "FALSE False": "false", "Inf infinity": "inf", "NaN nan None NULL null": "NA"}
# For each keyword, the parameters that mean the same in whichever distribution has them.
_KEYWORDS = {
    "sigma std stddev": ("sd", "scale"),
    "scale": ("sd",),
    "sd": ("scale",),
    "tau prec": ("precision",),
    "variance": ("var",),
    "loc": ("mu",),
    "location": ("loc", "mu"),
    "mean": ("mu",),
    "mu": ("loc", "mean", "rate"),
    "lam lambda": ("precision", "rate"),
    "nu": ("df",),
    "prob probs": ("p",),
    "logit_p logits": ("logit",),
    "lower low min": ("lo",),
    "upper high max": ("hi",),
    "alpha": ("a", "shape", "dispersion"),
    "beta": ("b", "scale"),
}
_NOT_PARAMETERS = {
    "observed": "a variable is observed when the data hold its name, or by 'observe y = ...'",
    "shape size dims": "the left side gives the shape, as in theta[1:J] ~ ...",
    "lower upper": "truncate with 'in [lo, hi]' after the distribution",
}


def _entry(table: dict[str, str], name: str) -> str:
    return next((text for names, text in table.items() if name in names.split()), "")


def _distribution(name: str) -> str:
    plain = name.replace("_", "").casefold()
    same = next((family for own, family in DISTRIBUTIONS.items() if own.casefold() == plain), None)
    return _entry(_DISTRIBUTIONS, name) or ("" if same is None else same.signatures()[0])


def _prefixed(node: ast.Name) -> ModelError | None:
    prefix = _PREFIX.match(node.name)
    if prefix is None:
        return None
    span = Span(node.span.source, node.span.start, node.span.start + prefix.end())
    return ModelError("functions and distributions have no prefix", span, f"leave out '{prefix[0]}'")


def unknown_distribution(node: ast.Name) -> ModelError:
    known = _distribution(node.name)
    hint = f"write {known}" if known else did_you_mean(node.name, DISTRIBUTIONS)
    return _prefixed(node) or ModelError(f"unknown distribution '{node.name}'", node.span, hint)


def unknown_function(node: ast.Name, functions: Iterable[str], is_array: bool) -> ModelError:
    stem, _, suffix = node.name.rpartition("_")
    known = f"{node.name}[...] to index it" if is_array else _entry(_FUNCTIONS, node.name) or _distribution(node.name)
    if suffix in ("lpdf", "lpmf", "lcdf", "rng") and (inner := _distribution(stem)):
        known = f"x ~ {inner}" if suffix == "rng" else f"{'logcdf' if suffix == 'lcdf' else 'logpdf'}({inner}, x)"
    if not known and any(node.name in names.split() for names in _ABSENT):
        return ModelError(f"the language has no function '{node.name}'", node.span, _entry(_ABSENT, node.name))
    hint = f"write {known}" if known else did_you_mean(node.name, [*functions, *DISTRIBUTIONS])
    return _prefixed(node) or ModelError(f"unknown function '{node.name}'", node.span, hint)


def constant_hint(name: str) -> str:
    if prefix := _PREFIX.match(name):
        return f"leave out '{prefix[0]}'"
    known = _entry(_CONSTANTS, name)
    return known and f"write {known}"


def check_call(node: ast.Call) -> None:
    """Refuse a call of a distribution that is written for another tool."""
    family = DISTRIBUTIONS[node.function.name]
    if node.arguments and isinstance(node.arguments[0], ast.Text):
        raise ModelError(
            f"{family.name} takes no name",
            node.arguments[0].span,
            f"write {node.arguments[0].value} ~ {family.name}(...)",
        )
    parameters = {name for form in family.forms for name in form.parameters}
    for keyword, value in node.keywords.items():
        if keyword not in parameters and (hint := _keyword_hint(family.name, keyword, parameters)):
            raise ModelError(f"{family.name} has no parameter '{keyword}'", value.span, hint)


def check_fixed(parameters: Iterable[Value], span: Span) -> None:
    """Where the parameters are random, WinBUGS's I(,) leaves out the normaliser, and JAGS refuses it."""
    if not all(ex.without_checks(parameter.tensor.body).is_constant for parameter in parameters):
        message = "I(,) means censoring here, since the distribution depends on something unobserved"
        raise ModelError(message, span, "write T(,) for truncation, or dinterval for censoring")


def check_conforming(*shapes: Sequence[int]) -> None:
    """JAGS reads a matrix of one column as a vector, where broadcasting would make a square of the two."""
    distinct = {tuple(dropwhile(lambda size: size == 1, shape)): shape for shape in shapes}
    if len(arrays := [shape for trimmed, shape in distinct.items() if trimmed]) > 1:
        message = f"one operand has {ex.shape_text(arrays[0])}, and another has {ex.shape_text(arrays[1])}"
        raise ModelError(message, hint="a matrix of one column is read as a vector by x[, 1]")


def _keyword_hint(family: str, keyword: str, parameters: Collection[str]) -> str:
    meanings = next((own for names, own in _KEYWORDS.items() if keyword in names.split()), ())
    meant = "rate" if (family, keyword) == ("Gamma", "beta") else next((m for m in meanings if m in parameters), "")
    return f"write {meant}= in place of {keyword}=" if meant else _entry(_NOT_PARAMETERS, keyword)
