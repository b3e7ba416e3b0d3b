import dataclasses
import json

import arviz as az
import numpy as np
import pytest
from scipy import special, stats

import mcdsl
from mcdsl.errors import ModelError
from mcdsl.results import leave_one_out
from mcdsl.results.comparison import compare

RANDOM = np.random.default_rng(3)
X = RANDOM.normal(size=40)
Y = 1.5 * X + RANDOM.normal(size=40)
LEVEL = "m ~ Normal(0, 2)\ny ~ Normal(m, 1)"
SLOPE = "m ~ Normal(0, 2)\ny ~ Normal(m * x, 1)"


def run(text, **data):
    return mcdsl.Model.from_string(text).run(data, seed=1, draws=1000)


def exact_loo(x, y):
    """For y ~ Normal(m x, 1) with m ~ Normal(0, 2)."""
    precision = 1 / 4 + x @ x - x * x
    return stats.norm.logpdf(y, x * (x @ y - x * y) / precision, np.sqrt(1 + x * x / precision))


def exact_evidence(x, y):
    return stats.multivariate_normal.logpdf(y, cov=np.eye(len(y)) + 4 * np.outer(x, x))


@pytest.fixture(scope="module")
def level():
    return run(LEVEL, y=Y)


@pytest.fixture(scope="module")
def slope():
    return run(SLOPE, x=X, y=Y)


def test_loo_matches_exact_leave_one_out(level, slope):
    comparison = compare({"level": level, "slope": slope})
    exact = {"level": exact_loo(np.ones(40), Y), "slope": exact_loo(X, Y)}
    for name, result in ("level", level), ("slope", slope):
        weights = np.exp(-result.log_likelihood()["y"]).reshape(4000, 40)
        error = weights.std(axis=0) / weights.mean(axis=0) / np.sqrt(4000)
        assert (abs(comparison.loo[name].elpd - exact[name]) < 4 * error).all()
    report = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))
    assert (report["preferred"], report["decisive"], report["problems"]) == ("slope", True, [])
    groups = {"level": level.to_arviz("log_likelihood"), "slope": slope.to_arviz("log_likelihood")}
    row, theirs = report["models"]["level"], az.compare(groups).loc["level"]
    assert (-row["elpd_diff"], row["se_diff"]) == pytest.approx((abs(theirs["elpd_diff"]), theirs["dse"]), rel=0.05)
    assert row["log_bayes_factor"] == pytest.approx(exact_evidence(np.ones(40), Y) - exact_evidence(X, Y))
    assert "Leave-one-out prefers slope" in str(comparison) and "The evidence prefers slope" in str(comparison)


def test_a_model_does_not_beat_itself(level):
    comparison = compare({"a": level, "\x1b[2Jb": level})
    assert comparison.decisive is False and "no clear preference" in str(comparison)
    assert "does not separate" in str(comparison) and "\x1b" not in repr(comparison)


def test_observations_are_paired_by_value(level):
    renamed = run("m ~ Normal(0, 2)\nu ~ Normal(m, 1)\nv ~ Normal(m, 1)", u=Y[:15], v=Y[15:])
    swapped = run("m ~ Normal(0, 2)\na ~ Normal(m, 1)\nb ~ Normal(m, 1)", a=Y[15:], b=Y[:15])
    for other in level, swapped:
        loo = compare({"one": renamed, "other": other}).loo
        np.testing.assert_allclose(loo["one"].elpd, loo["other"].elpd)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (np.exp(Y), r"'a' has y\[1\] = .*, and 'b' has y\[1\] = "),
        (Y[::-1], r"'a' has y\[1\] = "),
        (np.where(np.arange(40) == 4, np.nan, Y), "'a' has 40 values of y, and 'b' has 39"),
    ],
)
def test_other_values_are_refused(y, cause, level):
    with pytest.raises(ModelError, match=cause):
        compare({"a": level, "b": run(LEVEL, y=y)})


def test_equal_values_from_other_rows_are_refused():
    with pytest.raises(ModelError, match="miss different cells of y"):
        compare({"a": run(LEVEL, y=[1, np.nan, 1]), "b": run(LEVEL, y=[1, 1, np.nan])})


def test_a_single_observation_uses_the_evidence_alone():
    fair, free = run("h ~ Binomial(100, 0.5)", h=61), run("p ~ Beta(10, 10)\nh ~ Binomial(100, p)", h=61)
    comparison = compare({"fair": fair, "free": free})
    factor = stats.binom.logpmf(61, 100, 0.5) - stats.betabinom.logpmf(61, 100, 10, 10)
    assert comparison.to_dict()["models"]["fair"]["log_bayes_factor"] == pytest.approx(factor)
    assert not comparison.loo and "single observation" in str(comparison)
    with pytest.raises(ModelError, match="single observation, and the evidence of 'b' is not known"):
        compare({"a": fair, "b": dataclasses.replace(free, log_evidence=None)})


def test_rows_whose_likelihood_takes_few_values():
    y = np.array([0.9, 0.1, 0.6, 0.4])
    either = run("k ~ Bernoulli(0.5)\ny ~ Normal(k, 1)", y=y)
    comparison = compare({"either": either, "fixed": run("y ~ Normal(0, 1)", y=y)})
    each = stats.norm.logpdf(y, [[0], [1]])
    total = each.sum(axis=1, keepdims=True)
    exact = special.logsumexp(total) - special.logsumexp(total - each, axis=0)
    np.testing.assert_allclose(comparison.loo["either"].elpd, exact, atol=4 * 0.2 / np.sqrt(4000))
    np.testing.assert_allclose(comparison.loo["fixed"].elpd, each[0])
    assert not comparison.problems


def test_vectors_are_not_paired_with_their_cells():
    y = Y.reshape(20, 2)
    rows = run("m[1:2] ~ Normal(0, 2)\nfor i in 1:20 { y[i, :] ~ MvNormal(m, [[1, 0], [0, 1]]) }", y=y)
    assert len(compare({"a": rows, "b": rows}).loo["a"].elpd) == 20
    with pytest.raises(ModelError, match="20 observations in 'a' and 40 in 'b'"):
        compare({"a": dataclasses.replace(rows, log_evidence=None), "b": run(LEVEL, y=y)})


def test_reasons_for_distrust(level):
    latent = run("e[1:40] ~ Normal(0, 3)\ny ~ Normal(e, 0.3)", y=Y)
    comparison = compare({"stopped": dataclasses.replace(level, interrupted=True), "latent": latent})
    unconverged, pareto = comparison.problems
    assert unconverged.startswith("stopped has not converged")
    assert "of 40 rows" in pareto and "'e' seems to have a latent value for each row" in pareto
    assert "NOT RELIABLE" in str(comparison)


def test_labels_that_never_move_are_not_trusted(level):
    labelled = run("z[1:40] ~ Bernoulli(0.5)\ny ~ Normal(50 * z, 2)", y=Y)
    [problem] = compare({"a": level, "b": labelled}).problems
    assert "'z' seems to have a discrete value for each row" in problem


def test_many_rows_use_fewer_draws(level, slope, monkeypatch):
    monkeypatch.setattr(leave_one_out, "_MOST_VALUES", 40 * 400)
    monkeypatch.setattr(leave_one_out, "_BLOCK_VALUES", 15 * 400)
    loo = compare({"level": level, "slope": slope}).loo["slope"]
    assert loo.draws == 400
    np.testing.assert_allclose(loo.elpd, exact_loo(X, Y), atol=4 * np.sqrt(loo.penalty.max() / 400))
    monkeypatch.setattr(leave_one_out, "_MOST_VALUES", 3900)
    with pytest.raises(ModelError, match="at most 39 observations"):
        compare({"level": level, "slope": slope})


@pytest.mark.parametrize("prior", ["p ~ Density(100) in [0, 1]", "p ~ Flat() in [0, 0.5]", "p ~ Beta(1, 1); factor 5"])
def test_an_arbitrary_constant_gives_no_bayes_factor(prior):
    plain, scaled = (run(f"{each}; h ~ Binomial(10, p)", h=6) for each in ("p ~ Beta(1, 1)", prior))
    with pytest.raises(ModelError, match="'scaled' is no probability of the data"):
        compare({"plain": plain, "scaled": scaled})
