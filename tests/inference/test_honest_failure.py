"""A run that cannot be right says so, whatever the seed, and names the variables."""

import numpy as np
import pytest
from scipy import stats

from mcdsl import Model, ModelError
from mcdsl.inference import runner

DATA = {"x": [1, 2, 3, 4, 5, 6], "hit": [0, 0, 0, 1, 1, 1], "y": [-4.1, 0.3, 5.2, 2.4, -1.9, 7.5]}
TWO_MODES = "factor logsumexp([log(0.8) - sum((b - 6)^2) / 2, log(0.2) - sum((b + 6)^2) / 2])"


def run(text, **options):
    return Model.from_string(text).run(DATA, **{"seed": 1, **options})


def without_data(text, **options):
    return Model.from_string(text).run(**options)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("b ~ Flat(); hit ~ Bernoulli(logit=b * (x - 3.5))", "'b' from going to inf"),
        ("a ~ Flat(); b ~ Normal(0, 1); y ~ StudentT(4, b, 1)", "'a' from going to -inf"),
        ("a ~ Flat(); b ~ Flat(); hit ~ Poisson(log=a + b * (x < 3))", "'b' from going to -inf"),
        ("m ~ Flat(); t ~ Flat() in [0, inf]; a ~ Normal(m, t); y ~ Normal(a, 1)", "'t' from going to inf"),
        ("l ~ Flat(); a[1:6] ~ Normal(0, exp(l)); y ~ Normal(a, 1)", "'l' from going to -inf"),
        ("t ~ Density(1 / t) in [0, inf]; a[1:6] ~ Normal(0, t); y ~ Normal(a, 1)", "'t' from going to 0"),
    ],
)
def test_a_tail_of_infinite_mass_is_refused(text, words):
    with pytest.raises(ModelError, match=f"improper.*{words}"):
        run(text)


@pytest.mark.parametrize(
    "text",
    [
        "m ~ Flat(); s ~ Density(1 / s) in [0, inf]; y ~ Normal(m, s)",
        "m ~ Flat(); t ~ Flat() in [0, inf]; a[1:6] ~ Normal(m, t); y ~ Normal(a, 1)",
        "m ~ Flat(); y ~ Gumbel(m - 1000, 3)",
        "m ~ Flat() in [500, inf]; hit ~ Poisson(exp(m - 500))",
        "m ~ Flat(); factor log(abs(m) < 300); hit ~ Bernoulli(0.4 + 0.2 / (1 + exp(m)))",
    ],
)
def test_a_proper_posterior_under_an_improper_prior_is_not(text):
    assert run(text, draws=20, warmup=20).draws == 20


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("mean", ["a + b", "a + b * x"], ids=["a sum", "separation"])
def test_an_unbounded_slanting_direction_does_not_converge(mean, seed, monkeypatch):
    monkeypatch.setattr("mcdsl.inference.prospects._PATIENCE_WITH_GRADIENTS", 1000)
    result = run(f"a ~ Flat(); b ~ Flat(); hit ~ Bernoulli(logit={mean})", seed=seed)
    assert not result.converged and any("for a, b" in each and "proper priors" in each for each in result.problems)


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize(
    "text",
    [
        f"b[1:3] ~ Flat(); {TWO_MODES}",
        "b[1:3] ~ Normal(0.1, 2); y ~ Normal([b[1] * b[2], b[1] - b[2], b[3]], 0.1); observe y = [9, 0, 0]",
        "z ~ Bernoulli(0.85); b[1:3] ~ Normal(20 * z, 1); y ~ Normal(b, 100); observe y = [1, 2, 3]",
    ],
)
def test_far_modes_end_early_and_unconverged(text, seed):
    result = without_data(text, seed=seed)
    assert not result.converged and result.draws <= 64_000 and "mode" in " ".join(result.problems)


def test_a_frozen_pair_does_not_converge():
    text = "a ~ Bernoulli(0.85); b ~ Bernoulli(0.5); y ~ Normal(a - b, 0.01); observe y = 0"
    results = [without_data(text, seed=seed, sampler="gibbs", draws=1000) for seed in range(6)]
    assert not any(result.converged for result in results)
    assert any("narrow neck, near a = 0, b = 0" in " ".join(result.problems) for result in results)


def test_a_mode_that_a_restart_loses_is_remembered(monkeypatch):
    restart = runner.Run._restart

    def gather_in_one_mode(self, *arguments):
        for machine in self.chains.machines:
            np.abs(position := machine[self._graph.variables[0].storage], out=position)
        return restart(self, *arguments)

    monkeypatch.setattr(runner.Run, "_restart", gather_in_one_mode)
    result = without_data(f"b[1:3] ~ Flat(); {TWO_MODES}", seed=1, sampler="mh", init={"b": [6, 6, 6, -6]})
    assert not result.converged and "narrow neck, near b[1] = -" in result.problems[0]


def test_a_start_that_was_only_far_away_is_not_a_mode():
    assert without_data(
        "b[1:3] ~ Flat(); factor -sum(abs(b))", seed=1, sampler="mh", init={"b": [0, 0, 0, 1e4]}
    ).converged


def test_a_negligible_mode_is_no_problem():
    text = "b[1:3] ~ Flat(); factor logsumexp([-sum((b - 6)^2) / 2, -40 - sum((b + 6)^2) / 2])"
    assert without_data(text, seed=1, init={"b": 6}).converged


@pytest.mark.parametrize(("sds_away", "converges"), [(4.1, True), (2.0, False)])
def test_scales_too_small_to_draw_from_fail_a_run_unless_they_are_rare(sds_away, converges):
    """The joint draw of m and t is lost to rounding below log s = -12.9, which has probability 2e-5, or 0.02."""
    text = "s ~ LogNormal(centre, 2); m ~ Normal(0, 5); t[1:8] ~ Normal(m, s); y ~ Normal(t, 10)"
    data = {"centre": -12.9 + 2 * sds_away, "y": list(range(8))}
    result = Model.from_string(text).run(data, seed=1, draws=100_000, only="m")
    assert result.converged == converges


@pytest.mark.parametrize("seed", [1, 2])
def test_a_heavy_tailed_funnel_is_right_or_says_that_it_is_not(seed):
    """Its energy errors are small. Chains that miss the neck agree with each other, on a mean of 0.3 to 0.6."""
    funnel = "x ~ Normal(0, 2); y[1:5] ~ Flat(); factor -x - 20.5 * log1p(y^2 * exp(-2 * x) / 40)"
    result = without_data(funnel, seed=seed, draws=16_000)
    assert not result.converged or abs(result["x"].mean()) < 4 * result.summary()["x"]["mcse"]


def test_divergences_that_a_plan_without_gradients_does_not_cure_stand():
    result = without_data(
        "x ~ Normal(0, 6); y[1:15] ~ Flat(); factor -x - (y^2 * exp(-2 * x))^2; factor -1e5 * (y > 1)",
        seed=1,
        draws=2000,
    )
    assert result.divergences and not result.converged
    assert any("divergences happen where" in problem for problem in result.problems)


def test_a_cliff_that_only_troubles_gradients_is_sampled_without_them():
    result = without_data("x ~ Normal(0, 1); y[1:15] ~ Normal(x, 3); factor -1e5 * (y > 1)", seed=1)
    grid = np.linspace(-8, 8, 2001)
    expected = np.average(grid, weights=stats.norm.pdf(grid) * stats.norm.cdf(1, grid, 3) ** 15)
    assert result.converged and "kept diverging" in result.warnings[0]
    assert abs(result["x"].mean() - expected) < 4.5 * result.summary()["x"]["mcse"]
