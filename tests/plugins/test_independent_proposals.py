"""Independence Metropolis-Hastings, judged by tail quantiles, and the ways in which it gives up."""

import numpy as np
import pytest
from mcdsl_mh import independent
from mcdsl_mh.climbing import climb
from scipy import special, stats

import mcdsl
from mcdsl.native import jit

LEVELS = (0.001, 0.02, 0.5, 0.98, 0.999)


def run(text, data=None, **options):
    return mcdsl.Model.from_string(text).run(data, **{"seed": 1, "draws": 50_000} | options)


def is_independent(result):
    return "independent proposals" in result.plan[0].reason


def chained(first):
    """The factor keeps y and z from being simulated forward, and leaves x with its own distribution."""
    return f"x ~ {first}; y ~ Logistic(tanh(x), 1); z ~ Logistic(y / 2, 1); factor 0 * tanh(x * y * z)"


def assert_uniform(levels):
    for level in LEVELS:
        batches = (levels < level).reshape(40, -1).mean(axis=1)
        assert abs(batches.mean() - level) < 4.5 * stats.sem(batches)


@pytest.mark.parametrize(
    ("first", "law"),
    [
        ("Gumbel(0, 1)", stats.gumbel_r()),
        ("SkewNormal(0, 1, 5)", stats.skewnorm(5)),
        ("Weibull(0.7, 1)", stats.weibull_min(0.7)),
        ("Beta(0.5, 3)", stats.beta(0.5, 3)),
        ("StudentT(3, 0, 1)", stats.t(3)),
    ],
)
def test_tail_quantiles_are_right(first, law):
    result = run(chained(first))
    assert result.converged and is_independent(result)
    assert_uniform(law.cdf(result["x"]))


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(
    ("first", "cdf"),
    [
        ("Cauchy(0, 1)", stats.cauchy.cdf),
        (
            "Mixture([0.7, 0.3], [Normal(-1, 1), Normal(2.5, 0.7)])",
            lambda x: 0.7 * stats.norm.cdf(x, -1) + 0.3 * stats.norm.cdf(x, 2.5, 0.7),
        ),
    ],
    ids=["no variance", "two modes"],
)
def test_harder_targets_are_right_whichever_plan_takes_them(first, cdf, seed):
    result = run(chained(first), seed=seed, draws=10_000)
    levels = cdf(result["x"])
    assert result.converged
    for level in LEVELS[1:-1]:
        batches = (levels < level).reshape(20, -1).mean(axis=1)
        assert abs(batches.mean() - level) < 4.5 * stats.sem(batches)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_distant_mode_is_never_left_out_in_silence(seed):
    result = run(chained("Mixture([0.8, 0.2], [Normal(-15, 1), Normal(15, 1)])"), seed=seed, draws=1000)
    assert not result.converged


@pytest.mark.parametrize(
    "text",
    [
        "x[1:6] ~ Normal(0, 1); y ~ Gumbel(x^2, 0.3); factor 0 * tanh(sum(x * y))",
        "s ~ LogNormal(0, 0.5); x[1:3] ~ Normal(0, s); y ~ Logistic(x, 1); observe y = [0, 1, 2]",
    ],
    ids=["curved", "a hierarchy"],
)
def test_a_posterior_that_no_proposal_covers_is_left_to_nuts(text):
    assert [entry.sampler for entry in run(text, draws=1000).plan] == ["nuts"]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    "first",
    [
        "StudentT(1.2, 0, 1)",
        "Mixture([0.8, 0.2], [Normal(0, 1), Normal(0, 1000)])",
        "Cauchy(0, 1); w ~ Cauchy(x, 1); observe w = 60",
        "Beta(2, 0.05)",
        "Gamma(0.003, 1)",
    ],
    ids=["a polynomial tail", "a slab", "prior against data", "rounds to one", "underflows"],
)
def test_mass_that_no_proposal_lands_on_makes_it_give_way(first, seed):
    text = f"x ~ {first}; y ~ Logistic(0, 1); z ~ Logistic(y / 2, 1); factor 0 * tanh(x * y * z)"
    assert not is_independent(run(text, seed=seed, draws=300))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_plateau_under_a_vague_prior_is_never_left_out_in_silence(seed):
    """By quadrature, 0.59 of the posterior is below -10, where the answers are guesses."""
    first = "Normal(0, 10000); w ~ Binomial(100, 0.5 + inv_logit(x) / 2); observe w = 71"
    result = run(chained(first), seed=seed, draws=1000)
    assert not result.converged or np.mean(result["x"] < -10) == pytest.approx(0.59, abs=0.1)


def test_a_proposal_that_turns_out_too_thin_gives_way(monkeypatch):
    adopt = independent.Independent._adopt

    def narrowed(step, machine, proposal, *rest):
        adopt(step, machine, proposal._replace(axes=proposal.axes / 25), *rest)

    monkeypatch.setattr(independent.Independent, "_adopt", narrowed)
    result = run(chained("Gumbel(0, 1)"), draws=None)
    assert result.converged and result.plan[0].sampler == "nuts"


def test_mh_by_name_walks_unless_told_otherwise():
    text, options = chained("Gumbel(0, 1)"), {"sampler": "mh", "draws": 100}
    assert not is_independent(run(text, **options))
    assert is_independent(run(text, options={"mh.proposal": "independent"}, **options))


def test_draws_depend_neither_on_threads_nor_on_the_length_of_the_run(monkeypatch):
    text = "a ~ Gamma(2, 1); b ~ Gamma(2, 1); r[1:3] ~ Gamma(a, b); y ~ Poisson(r); observe y = [1, 5, 9]"
    long = run(text, draws=2500)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    assert is_independent(long) and np.array_equal(long["r"][:, :1003], run(text, draws=1003)["r"])


@pytest.mark.parametrize("features", ["+avx,+avx2,+fma", ""], ids=["AVX2", "SSE2"])
def test_narrower_vectors_give_the_same_posterior(features):
    if not jit.host().triple.startswith("x86_64") or "+avx2" not in jit.host().features:
        pytest.skip("this CPU cannot run them")
    x = np.linspace(-2, 2, 90)
    y = (np.arange(90) % 3 == 0) ^ (x > 0.5)
    text = "b[1:3] ~ Normal(0, 1); y ~ Bernoulli(logit=b[1] + b[2] * x + b[3] * x^2)"
    with jit.targeting(jit.host()._replace(cpu="x86-64", features=features)):
        summary = run(text, {"x": x, "y": y}, draws=5000).summary()
    grid = np.stack(np.meshgrid(*[np.linspace(-2.5, 2.5, 41)] * 3), axis=-1).reshape(-1, 3)
    heights = special.log_expit((2 * y - 1) * (grid @ [x**0, x, x**2])).sum(axis=1) - (grid**2).sum(axis=1) / 2
    for row, expected in zip(summary.values(), special.softmax(heights) @ grid, strict=True):
        assert abs(row["mean"] - expected) < 4.5 * row["mcse"]


def test_the_climb_finds_the_covariance_whatever_the_scales():
    scales, centre = np.array([1e-6, 1.0, 1e5]), np.array([3e-5, -40.0, 2e7])
    covariance = np.array([[1, 0.99, 0.5], [0.99, 1, 0.5], [0.5, 0.5, 1]])
    peak = climb(
        lambda x: np.atleast_1d(stats.multivariate_normal.logpdf((x - centre) / scales, cov=covariance)), 0 * centre
    )
    assert peak.is_reached
    assert (peak.position - centre) / scales == pytest.approx(0, abs=1e-3)
    assert peak.axes @ peak.axes.T / np.outer(scales, scales) == pytest.approx(covariance, abs=1e-3)
