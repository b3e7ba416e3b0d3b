"""The models in benchmarks/models/bugs/ against long runs of JAGS, which benchmarks/write_bugs_answers.py stores."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import mcdsl
from mcdsl import expr as ex
from mcdsl.data import read_file
from mcdsl.graph import build_graph
from mcdsl.syntax import parse

FOLDER = Path(__file__).parents[2] / "benchmarks" / "models" / "bugs"
ANSWERS = json.loads(Path(__file__).with_name("jags_answers.json").read_text())
each_model = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.bug")), ids=lambda path: path.stem)


@each_model
def test_means_are_those_of_jags_with_no_initial_values(path):
    answers = ANSWERS[path.stem]
    keep = sorted({name.partition("[")[0] for name in answers})
    result = mcdsl.run(path, data=path.with_suffix(".json"), keep=keep, seed=1, max_time=30).to_dict()
    assert result["converged"], result["problems"]
    for name, theirs in answers.items():
        ours = result["summary"][name]
        assert abs(ours["mean"] - theirs["mean"]) < 4 * math.hypot(ours["mcse"], theirs["mcse"]), name


@each_model
def test_the_conversion_has_the_same_factors(path):
    programs = parse(path.read_text(), path.name), parse(mcdsl.Model.from_file(path).to_text(), "converted.mc")
    graphs = [build_graph(program, read_file(path.with_suffix(".json"))) for program in programs]
    assert [(v.name, v.size) for v in graphs[0].variables] == [(v.name, v.size) for v in graphs[1].variables]
    # Factor by factor, since most of these states are impossible as a whole.
    for seed in range(3):
        np.testing.assert_allclose(*(factor_rows(graph, np.random.default_rng(seed)) for graph in graphs), rtol=1e-12)


def factor_rows(graph, random):
    state = {}
    for variable in graph.variables:
        shape = variable.storage.shape
        if variable.discrete:
            state[variable.storage] = random.integers(1, 3, shape).astype(float)
        else:
            state[variable.storage] = random.uniform(0.5, 1, shape)
    return np.concatenate([ex.evaluate(factor.log_density, factor.rows, state).ravel() for factor in graph.factors])
