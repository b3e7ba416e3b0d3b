"""Zeros in a Dirichlet's counts, and simplexes of different lengths in free coordinates."""

import numpy as np
import pytest

from mcdsl import Model
from mcdsl.errors import ModelError

MODEL = "for i in 1:4 { P[i, 1:3] ~ Dirichlet(counts=A[i, :]); m[i, 1:3] ~ Multinomial(7, P[i, :]) }"
A = np.array([[1, 1, 0], [2, 0, 1], [1, 1, 2], [0, 3, 0]])
M = np.array([[3, 4, 0], [2, 0, 5], [1, 1, 5], [0, 7, 0]])


@pytest.mark.parametrize("sampler", [(), "nuts"])
def test_means_are_those_of_the_shorter_dirichlets(sampler):
    result = Model.from_string(MODEL).run({"A": A, "m": M}, seed=1, sampler=sampler)
    exact, summary = (A + M) / (A + M).sum(axis=1, keepdims=True), result.summary()
    assert (result["P"][..., A == 0] == 0).all() and (result["P"][..., 3, 1] == 1).all()
    for i, j in np.argwhere(A[:3] > 0):
        row = summary[f"P[{i + 1},{j + 1}]"]
        assert row["mean"] == pytest.approx(exact[i, j], abs=4 * row["mcse"])


def test_a_count_in_a_cell_of_no_probability_is_refused():
    with pytest.raises(ModelError):
        Model.from_string(MODEL).run({"A": A, "m": M[::-1]})


def test_alpha_itself_may_not_be_zero():
    with pytest.raises(ModelError, match="positive"):
        Model.from_string("p[1:3] ~ Dirichlet([1, 0, 1])").run()
