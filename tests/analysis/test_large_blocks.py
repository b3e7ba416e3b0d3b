"""Crossed effects, whose factorisation has a large dense part."""

import numpy as np
import pytest
from scipy import stats

from mcdsl import Model

CROSSED = """
m ~ Normal(0, 5); u[1:J] ~ Normal(0, s); v[1:K] ~ Normal(0, t); y ~ Normal(m + u[a] + v[b], 1)
"""


def crossed(levels, rows):
    random = np.random.default_rng(levels)
    a, b = random.integers(levels, size=(2, rows))
    y = random.normal(2 + random.normal(size=levels)[a] + random.normal(size=levels)[b])
    design = np.hstack([np.ones((rows, 1)), np.eye(levels)[a], np.eye(levels)[b]])
    return {"J": levels, "K": levels, "a": a + 1, "b": b + 1, "y": y}, design


def posterior(design, y, s, t):
    """Of the coefficients, and the log marginal likelihood up to a constant."""
    prior = np.repeat([1 / 25, s**-2, t**-2], [1, *[design.shape[1] // 2] * 2])
    precision = design.T @ design + np.diag(prior)
    mean = np.linalg.solve(precision, design.T @ y)
    return mean, (np.log(prior).sum() - np.linalg.slogdet(precision)[1] + mean @ design.T @ y) / 2


@pytest.mark.parametrize(("levels", "rows", "in_turn"), [(45, 900, False), (49, 900, False), (130, 3000, True)])
def test_the_posterior_is_that_of_dense_algebra(levels, rows, in_turn):
    data, design = crossed(levels, rows)
    result = Model.from_string("s ~ HalfNormal(2); t = 1;" + CROSSED).run(data, seed=1)
    assert any("in turn" in entry.reason for entry in result.plan) == in_turn
    grid = np.linspace(0.4, 1.8, 40)
    means, heights = map(np.array, zip(*(posterior(design, data["y"], s, 1) for s in grid), strict=True))
    weights, summary = np.exp(heights - heights.max()) * stats.norm.pdf(grid, 0, 2), result.summary()
    for name, values in {"s": grid, "m": means[:, 0], "u[1]": means[:, 1], f"v[{levels}]": means[:, -1]}.items():
        row = summary[name]
        assert row["mean"] == pytest.approx(np.average(values, weights=weights), abs=4 * row["mcse"])


@pytest.mark.parametrize("matrix", ["precision=s * Q", "Q / s", "(1 / s) * Q"])
def test_a_multiple_of_a_known_matrix(matrix):
    size = 30
    Q = 2.1 * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)
    y = np.random.default_rng(0).normal(size=size)
    text = f"s ~ Gamma(2, 1); y ~ MvNormal(zero, {matrix}); new[1:30] ~ MvNormal(zero, {matrix})"
    result = Model.from_string(text).run({"Q": Q, "y": y, "zero": np.zeros(size)}, seed=1, sampler="s=nuts")
    precision = Q if "precision" in matrix else np.linalg.inv(Q)
    s = result.summary()["s"]
    assert s["mean"] == pytest.approx((2 + size / 2) / (1 + y @ precision @ y / 2), abs=4 * s["mcse"])
    squares = result["s"] * np.einsum("...i,ij,...j", result["new"], precision, result["new"])
    assert squares.mean() == pytest.approx(size, abs=4 * np.sqrt(2 * size / squares.size))
