"""Vague priors give absurd starts and plateaus. Chains are brought back from those, and from nowhere else."""

import numpy as np
import pytest

from mcdsl import Model


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_coefficient_on_a_large_dose_is_found(seed):
    text = "a ~ Normal(0, 1000); b ~ Normal(0, 1000); y ~ Poisson(exp(a + b * dose))"
    result = Model.from_string(text).run({"dose": [0, 1000], "y": [400, 900]}, seed=seed, sampler="nuts")
    b = result.summary()["b"]  # with flat priors, each rate is Gamma(y, 1), whose log has mean near log(y - 1/2)
    assert result.converged
    assert b["mean"] == pytest.approx(np.log(899.5 / 399.5) / 1000, abs=4 * b["mcse"])


def test_chains_in_a_mode_of_no_mass_begin_again_and_the_run_says_so():
    text = "x ~ Mixture([0.5, 0.5], [Normal(0, 1), Normal(60, 1)]); factor -200 * (x > 30)"
    result = Model.from_string(text).run(seed=1, sampler="nuts", chains=12)
    assert result.converged and np.abs(result["x"]).max() < 6
    assert any("began again" in warning for warning in result.warnings)


def test_a_mode_that_fits_worse_but_has_as_much_mass_is_not_given_up():
    """Beyond 25 the fit is better by e^40, and the prior smaller by as much."""
    prior = "LogDensity(-(abs(x - 25) - 25)^2 / 2 - 40 * (x > 25)) in [-10, 60]"
    result = Model.from_string(f"x ~ {prior}; factor 40 * (x > 25)").run(seed=1, sampler="nuts", chains=12, draws=200)
    assert not any("began again" in warning for warning in result.warnings)
    assert not result.converged


def test_a_chain_that_fits_worse_among_many_discrete_states_is_kept():
    """With m = 1 the fit is better by 80, but the data then fix every z, which costs 200 log 2: P(m = 1) is e^-58."""
    model = Model.from_string(
        """
        m ~ Bernoulli(0.5)
        z[1:200] ~ Bernoulli(0.5)
        y ~ Normal(m * 1.219 * (2 * z - 1) + 1e-9 * sum(z)^2, ifelse(m == 1, 0.1, 1))
        """
    )
    result = model.run({"y": [1, -1] * 100}, seed=1, chains=12, draws=200)
    assert not any("began again" in warning for warning in result.warnings)
    assert not result.converged
