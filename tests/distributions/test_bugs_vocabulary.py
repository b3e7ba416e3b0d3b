"""What the language has for the sake of BUGS models, against SciPy and closed forms."""

import itertools
import math

import numpy as np
import pytest
from distribution_cases import Call, at
from scipy import integrate, special, stats

import mcdsl
from mcdsl import expr as ex
from mcdsl.distributions.inversion import quantile_of
from mcdsl.graph.functions import FUNCTIONS
from mcdsl.graph.values import Value


def bugs(tmp_path, text):
    (tmp_path / "m.bug").write_text(f"model {{ {text} }}")
    return mcdsl.Model.from_file(tmp_path / "m.bug")


def assert_mean(result, name, expected):
    assert result.converged
    row = result.summary()[name]
    assert row["mean"] == pytest.approx(expected, abs=4 * row["mcse"])


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("asin", [-0.999999, -0.3, 0, 1e-200, 0.9]),
        ("acos", [-0.999, 0, 0.3, 1 - 1e-12]),
        ("atan", [-1e200, 0, 2]),
        ("sinh", [-700, -1e-200, 0, 2]),
        ("cosh", [-700, 0, 2]),
        ("asinh", [-1e300, -1e-200, 0, 2, 1e9]),
        ("acosh", [1 + 1e-12, 2, 1e300]),
        ("atanh", [-1 + 1e-12, 0, 1e-200, 0.4]),
    ],
)
def test_elementary_functions_and_their_slopes(name, points):
    x = ex.state("x", [])
    body = FUNCTIONS[name](Value.of(x[()])).tensor.body
    (slope,) = ex.gradient(body, [x])
    exact = getattr(math, name)
    for point in points:
        assert ex.evaluate(body, (), {x: point}) == pytest.approx(exact(point), rel=1e-14, abs=0)
        if abs(point) < 0.95 or point == 2:
            difference = (exact(point + 1e-6) - exact(point - 1e-6)) / 2e-6
            assert ex.evaluate(slope.body, (), {x: point}) == pytest.approx(difference, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize(
    ("df", "shift", "points"),
    [
        (0.5, 0.1, [1e-8, 1, 300]),
        (3, 150, [1, 100, 200, 1500]),
        (4, 1e5, [9e4, 1e5, 1.1e5]),
        (900, 80, [500, 980, 1600]),
    ],
)
def test_noncentral_chi_squared_far_out(df, shift, points):
    own, j = Call("NoncentralChiSquared", df, shift).batch().distribution, np.arange(int(shift) + 2000)[:, None]
    for mine, theirs in ((own.log_density, "logpdf"), (own.log_cdf, "logcdf"), (own.log_survival, "logsf")):
        terms = stats.poisson.logpmf(j, shift / 2) + getattr(stats.chi2, theirs)(points, df + 2 * j)
        assert at(mine, points) == pytest.approx(special.logsumexp(terms, axis=0), rel=1e-8, abs=1e-9)


@pytest.mark.parametrize(("df", "mu"), list(itertools.product([0.3, 4, 500], [0, -2, 30])))
def test_noncentral_t_far_out(df, mu):
    own, points = Call("NoncentralT", df, mu, 1).batch().distribution, [-1e4, -5, 0.1, 3, 29, 40, 1e4]

    u = np.arange(-110, 4, 0.002)[:, None]  # the log of the divisor
    weight, z = stats.chi.logpdf(np.exp(u), df, scale=df**-0.5) + u, np.exp(u) * points - mu
    for mine, term in (
        (own.log_density, u + stats.norm.logpdf(z)),
        (own.log_cdf, special.log_ndtr(z)),
        (own.log_survival, special.log_ndtr(-z)),
    ):
        peak = (weight + term).max(axis=0)
        expected = peak + np.log(integrate.trapezoid(np.exp(weight + term - peak), u, axis=0))
        assert at(mine, points) == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(
    ("call", "law"),
    [
        (Call("Gamma", 3, 2), stats.gamma(3, 0, 0.5)),
        (Call("StudentT", 3, 1, 2), stats.t(3, 1, 2)),
        (Call("Normal", 0, 1), stats.norm()),
        (Call("Beta", 0.5, 2), stats.beta(0.5, 2)),
        (Call("Binomial", 2, 0.5), stats.binom(2, 0.5)),
        (Call("DiscreteUniform", -6, 2), stats.randint(-6, 3)),
    ],
    ids=lambda value: repr(value) if isinstance(value, Call) else "",
)
def test_quantiles(call, law):
    points, own = [1e-30, 0.01, 0.25, 0.5, 0.75, 0.9, 1 - 1e-12], call.batch().distribution
    found = at(lambda p: quantile_of(own, p), [0, 1, 1.5, *points])
    assert found == pytest.approx([*law.support(), np.nan, *law.ppf(points)], rel=1e-9, abs=1e-15, nan_ok=True)


def test_a_quantile_has_a_slope():
    p, states = ex.state("p", []), {}
    own = Call("Weibull", 1.5, 2).batch(states).distribution
    scale, x = list(states)[1], stats.weibull_min(1.5, 0, 2).ppf(0.8)
    slopes = [ex.evaluate(s.body, (), states | {p: 0.8}) for s in ex.gradient(quantile_of(own, p[()]), [p, scale])]
    assert slopes == pytest.approx([1 / stats.weibull_min(1.5, 0, 2).pdf(x), x / 2])


def test_rounded_data_bound_the_number(tmp_path):
    result = bugs(tmp_path, "t ~ dexp(1)\n y ~ dround(t, 0)").run({"y": 2}, seed=1)
    assert_mean(result, "t", 1.5 + stats.truncexpon(1).mean())


def test_an_interval_bounds_the_number(tmp_path):
    model = bugs(tmp_path, "for (i in 1:3) { t[i] ~ dnorm(0, 1)\n y[i] ~ dinterval(t[i], cuts) }")
    result = model.run({"y": [0, 1, 2], "cuts": [-1, 0.5]}, seed=1)
    for i, ends in enumerate(itertools.pairwise([-np.inf, -1, 0.5, np.inf]), 1):
        assert_mean(result, f"t[{i}]", stats.truncnorm(*ends).mean())


def test_ragged_weights(tmp_path):
    model = bugs(tmp_path, "for (i in 1:2) { z[i] ~ dcat(w[i, 1:n[i]]) }")
    result = model.run({"n": [2, 3], "w": np.array([[1, 3, np.nan], [2, 0, 2]])}, prior=True, seed=1)
    assert_mean(result, "z[1]", 1.75)
    assert_mean(result, "z[2]", 2)


def test_a_subset_informs_its_weights(tmp_path):
    result = bugs(tmp_path, "p ~ dunif(0, 1)\n y[1:4] ~ dsample(c(p, 1, 1, 1), 2)").run({"y": [1, 0, 1, 0]}, seed=1)
    assert_mean(result, "p", (math.log(2) - 0.5) / (1 - math.log(2)))  # the likelihood is p / (3 p + 3)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("x ~ dnorm(0, 1)\n y <- cut(x)", "'cut' is not supported"),
        ("x[1:2] ~ car.normal(a, w, n, 1)", "GeoBUGS"),
        ("x ~ dscaled.gamma(1, 2)", "glm module"),
        ("x[1:3] ~ dsample(c(1, 2, 3), 2)", "observed in full"),
        ("x ~ dnorm(inprod(c(1, 2), 3), 1)", "one shape"),
        ("x ~ dcat(c(0, 0))", "must be positive"),
        ("x ~ dcat(rep(c(1, 2), c(1, 2, 3)))", "one for each of the 2"),
        ("x ~ dnorm(pnorm(1, 2), 1)", "do not fit pnorm"),
    ],
)
def test_refusals(tmp_path, text, complaint):
    with pytest.raises(mcdsl.ModelError, match=complaint):
        bugs(tmp_path, text).check()
