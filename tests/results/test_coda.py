"""CODA files, read back by the rules of R's read.coda."""

import shlex

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mcdsl
from mcdsl.errors import ModelError
from mcdsl.results import coda, files

LABELS = ["New York", "O'Hara", "#1", 'a "b"']


def run(chains):
    model = mcdsl.Model.from_string("m ~ Normal(0, 1); a[levels(g)] ~ Normal(m, 1); y ~ Normal(a[g], 1)")
    return model.run({"g": LABELS, "y": [1, 2, 3, 4]}, chains=chains, draws=30, seed=chains)


@pytest.fixture(scope="module")
def two():
    return run(2)


@pytest.fixture(scope="module")
def three():
    return run(3)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(("name", "stem"), [("run.coda", "run.CODA"), ("CODAindex.txt", "CODA"), ("index.txt", "")])
def test_draws_read_back_exactly(two, tmp_path, name, stem):
    two.write(tmp_path / name, include="log_likelihood")
    assert set(contents(tmp_path)) == {f"{stem}{end}.txt" for end in ("index", "chain1", "chain2")}
    index = [shlex.split(line, comments=True) for line in (tmp_path / f"{stem}index.txt").read_text().splitlines()]
    rows = {name: slice(int(first) - 1, int(last)) for name, first, last in index}
    assert "log_likelihood.y[4]" in rows
    for chain in range(2):
        table = np.loadtxt(tmp_path / f"{stem}chain{chain + 1}.txt")
        assert_array_equal(table[:, 0], np.tile(np.arange(1, 31), len(rows)))
        for element in ["m", *(f"a[{label}]" for label in LABELS)]:
            assert_array_equal(table[rows[element], 1], two[element][chain])


def test_only_stale_chains_are_removed(two, three, tmp_path):
    three.write(tmp_path / "index.txt")
    (tmp_path / "chain9.txt").write_text("my notes")
    (tmp_path / "otherchain3.txt").write_text("1 0.5\n")
    two.write(tmp_path / "index.txt")
    assert set(contents(tmp_path)) == {"index.txt", "chain1.txt", "chain2.txt", "chain9.txt", "otherchain3.txt"}


def test_an_older_run_survives_a_failure(two, three, tmp_path, monkeypatch):
    three.write(tmp_path / "run.coda")
    before = contents(tmp_path)

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(coda, "csv_rows", fail)
    with pytest.raises(ModelError, match="No space"):
        two.write(tmp_path / "run.coda")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["index.txt", "chain1.txt", "chain7.txt"])
def test_no_file_may_be_an_input(tmp_path, name):
    (tmp_path / name).write_text("y <- 1")
    with pytest.raises(ModelError, match="also an input"):
        files.check_output(tmp_path / "index.txt", [tmp_path / name])


def test_refused_before_sampling(tmp_path):
    with pytest.raises(ModelError, match="cannot include the prior"):
        files.check_output(tmp_path / "run.coda", include="prior")
    with pytest.raises(ModelError, match="folder does not exist"):
        files.check_output(tmp_path / "absent" / "run.coda")
