"""A variable of which only a range is observed is integrated out, and drawn back within that range."""

import numpy as np
import pytest
from scipy import stats

from mcdsl import Model

MODEL = """
mu ~ Normal(0, 3)
for i in 1:N { t[i] ~ Normal(mu, 1); band[i] ~ Interval(t[i], cuts) }
"""
DATA = {"N": 6, "cuts": [0.0, 1.5], "band": [0, 1, 2, 2, 1, 2], "t": [np.nan] * 4 + [0.4, 2.5]}


def exact():
    grid = np.linspace(-6, 8, 4001)
    ends = [(-np.inf, 0), (0, 1.5), (1.5, np.inf), (1.5, np.inf)]
    weights = stats.norm.pdf(grid, 0, 3) * stats.norm.pdf(0.4, grid) * stats.norm.pdf(2.5, grid)
    for low, high in ends:
        weights = weights * (stats.norm.cdf(high, grid) - stats.norm.cdf(low, grid))
    means = [grid + stats.truncnorm.mean(low - grid, high - grid) for low, high in ends[:3]]
    return np.average([grid, *means], axis=1, weights=weights), np.log(weights.sum() * (grid[1] - grid[0]))


@pytest.mark.parametrize("sampler", [(), "gibbs"])
def test_means_are_those_of_quadrature(sampler):
    result = Model.from_string(MODEL).run(DATA, seed=1, sampler=sampler)
    assert any("only its range" in entry.reason for entry in result.plan) == (not sampler)
    summary = result.summary()
    for name, mean in zip(["mu", "t[1]", "t[2]", "t[3]"], exact()[0], strict=True):
        assert summary[name]["mean"] == pytest.approx(mean, abs=4 * summary[name]["mcse"])


def test_the_evidence_counts_the_probability_of_each_range():
    assert Model.from_string(MODEL).run(DATA, seed=1).log_evidence == pytest.approx(exact()[1], abs=0.02)


def test_an_observed_value_outside_its_range_is_still_refused():
    with pytest.raises(Exception, match=r"band\[5\]"):
        Model.from_string(MODEL).run(DATA | {"band": [0, 1, 2, 2, 0, 2]})
