"""Starts from files and from dicts, one for each chain."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mcdsl
from mcdsl.cli import main
from mcdsl.errors import ModelError

MODEL = """
s ~ Uniform(0, 10)
b[1] = 0
b[2:3] ~ Normal(0, s)
c = 2 * s
y[1:3] ~ Normal(b[1:3], 1)
z ~ Normal(c, 1)
"""
DATA = {"y": [1, 2, 3], "z": 1}


def starts(init, text=MODEL, data=DATA, **options):
    options = {"sampler": "slice", "warmup": 5, "draws": 5, "seed": 1, "save_warmup": True} | options
    result = mcdsl.Model.from_string(text).run(data, init=init, **options)
    return {each.name: each.array()[:, 0] for each in result.warmup_draws}, result


def test_a_file_for_each_chain(tmp_path):
    (tmp_path / "1.R").write_text('s <- 1\nb <- c(NA, 2, 3)\n".RNG.name" <- "base::Super-Duper"\n.RNG.seed <- 1')
    (tmp_path / "2.txt").write_text("list(s = 2, b = c(99, 4, 5))")
    (tmp_path / "3.json").write_text('{"s": [3], "b": [null, 6, 7]}')
    first, _ = starts([tmp_path / "1.R", str(tmp_path / "2.txt"), tmp_path / "3.json", {"s": 4, "b": [0, 8, 9]}, {}])
    assert_array_equal(first["s"][:4], [1, 2, 3, 4])
    assert_array_equal(first["b"][:4], [[0, 2, 3], [0, 4, 5], [0, 6, 7], [0, 8, 9]])
    assert_array_equal(starts(tmp_path / "1.R")[0]["s"], [1] * 4)


def test_gaps_and_edges_get_dispersed_starts():
    first, result = starts([{"s": 0, "b": [None, 7, None], "c": 1, "z": None}])
    assert_array_equal(first["b"][:, 1], [7] * 4)
    assert len(set(first["b"][:, 2])) == len(set(first["s"])) == 4
    assert "'c' is not used" in str(result.notes) and "'s' is on the edge" in str(result.notes)


def test_rounded_probabilities():
    text = "p ~ Dirichlet([1, 1, 1]); y ~ Normal(p[1], 1)"
    assert_allclose(starts([{"p": [0.33] * 3}], text, {"y": 1})[0]["p"], 1 / 3)


@pytest.mark.parametrize(
    ("init", "says"),
    [
        ([{"z": 1}], "it is observed"),
        ([{"s": 11}], "init: the start 11 for s"),
        ([{"s": "one"}], "not a number"),
        ([{"b": [1, 2]}], "length 3"),
        ([{}, {}], "2 sets of starts, but there are 3 chains"),
        ([1], "must be a dict"),
        ("absent.R", "cannot read"),
    ],
)
def test_refusals(init, says):
    with pytest.raises(ModelError, match=f"(?s){says}"):
        starts(init, chains=3)


def test_a_name_that_the_model_lacks_is_noted():
    result = mcdsl.Model.from_string("s ~ Gamma(2, 1)").run(init=[{"ss": 1}], seed=1)
    assert any("'ss' is not used" in note for note in result.notes)


def test_files_leave_the_plan_as_it_is():
    model = mcdsl.Model.from_string("s ~ Gamma(2, 1); a[1:4] ~ Gamma(s, 1); y[1:4] ~ Poisson(a[1:4])")
    plain, started = (
        model.run({"y": [1, 0, 4, 2]}, init=init, seed=1, draws=10).to_dict()["plan"]
        for init in (None, [{"s": 1, "a": [1] * 4}])
    )
    assert [(each["variables"], each["sampler"]) for each in started] == [
        (each["variables"], each["sampler"]) for each in plain
    ]


def test_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mc").write_text("a ~ Normal(0, 1); b ~ Normal(0, 1)")
    (tmp_path / "seed=1.csv").write_text("a,b\n100,5\n")
    (tmp_path / "two.R").write_text("a <- -100; b <- 5")
    line = "run m.mc --init seed=1.csv --init b=-50 --init two.R --sampler mh --warmup 0 --draws 1 --seed 1 --out"
    main([*line.split(), "draws.csv", "--json"])
    assert json.loads(capsys.readouterr().out)["chains"] == 2
    assert_allclose(np.loadtxt("draws.csv", delimiter=",", skiprows=1)[:, 2:], [[100, -50], [-100, -50]], atol=20)
    assert main([*line.split(), "seed=1.csv"]) == 2
    assert "also an input" in capsys.readouterr().err
