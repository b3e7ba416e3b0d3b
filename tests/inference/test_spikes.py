"""A narrow spike among the draws, or a mode at an outlier, is either weighed rightly or reported."""

import pytest

from mcdsl import Model

NO_EXACT_SAMPLER = "; y ~ Logistic(0, 1); z ~ Logistic(y / 2, 1); factor 0 * tanh(x * y * z)"


def run(text, seed, draws=None):
    return Model.from_string(text + NO_EXACT_SAMPLER).run(seed=seed, sampler="slice", draws=draws)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(("weight", "place", "width"), [(0.2, 2, 0.002), (0.3, 0, 0.0001)])
def test_a_spike_is_never_misweighted_in_silence(weight, place, width, seed):
    result = run(f"x ~ Mixture([{1 - weight}, {weight}], [Normal(0, 1), Normal({place}, {width})])", seed, 1000)
    share = (abs(result["x"] - place) < 5 * width).mean()
    assert not result.converged or share == pytest.approx(weight, abs=4 * (weight * (1 - weight) / 400) ** 0.5)


@pytest.mark.parametrize(
    "text",
    [
        "x ~ Gamma(0.1, 1)",
        "v ~ Normal(0, 1.5); x ~ Normal(0, exp(v / 2))",
        "x ~ Mixture([0.5, 0.5], [Normal(0, 1), Normal(1, 0.03)])",
    ],
    ids=["pole", "funnel", "spike that is visited"],
)
def test_dense_places_that_are_well_sampled_are_no_problem(text):
    assert run(text, 1).converged


def test_a_mode_at_an_outlier_is_never_left_out_in_silence():
    """With the first component on the outlier, x has mean 300 * 25 / 26."""
    text = "x ~ Normal(0, 5); w ~ Mixture([0.5, 0.5], [Normal(x, 1), Normal(0, 3)])"
    result = Model.from_string(text).run({"w": [300, 0.1, -0.5, 1, 0.3]}, seed=1, sampler="nuts")
    assert not result.converged or result["x"].mean() == pytest.approx(300 * 25 / 26, abs=0.2)
