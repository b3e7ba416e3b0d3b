import csv
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from mcdsl.errors import ModelError
from mcdsl.naming import element_names
from mcdsl.results import PlanEntry, Quantity, Result, Timing, assess, check_output, export
from mcdsl.results.layout import columns, to_precision


def quantity(name, shape=(), draws=1000, cells=None, labels=None, values=None, **flags):
    cells = np.arange(np.prod(shape, dtype=int)) if cells is None else np.array(cells)
    if values is None:
        values = np.random.default_rng(len(cells)).normal(size=(4, draws, 2 * len(cells)))[:, :, ::2]
    return Quantity(name, values, shape, cells, labels or (None,) * len(shape), **flags)


def result_of(*quantities, **changes):
    chains, draws, _ = quantities[0].draws.shape if quantities else (4, 0, 0)
    fields = {
        "plan": [PlanEntry(["theta"], "mh", False, 0.4412, "no conjugate form", {"scale": 0.3})],
        "seed": 17,
        "warmup": 500,
        "observed": ["h"],
        "unobserved": {each.name: each.shape for each in quantities},
        "values": {},
        "log_evidence": None,
        "divergences": 0,
        "notes": [],
        "warnings": [],
        "fit": None,
        "timing": Timing(0.05, 0.0, 0.001, 0.3),
    }
    return Result(list(quantities), assess(quantities), chains=chains, draws=draws, **fields | changes)


def written(result, folder):
    result.write(folder / "draws.csv")
    with open(folder / "draws.csv", encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_element_names():
    assert element_names("theta", (), np.array([0]), ()) == ["theta"]
    assert element_names("P", (2, 3), np.array([1, 5]), (None, None)) == ["P[1,2]", "P[2,3]"]
    assert element_names("a", (2, 2), np.array([1, 2]), (("Aitkin", "Anoka"), None)) == ["a[Aitkin,2]", "a[Anoka,1]"]
    assert element_names("e", (0,), np.array([], dtype=int), (None,)) == []


def test_indexing_gives_arrays_elements_and_values():
    matrix = quantity("P", (2, 3))
    result = result_of(quantity("theta"), matrix, values={"t": np.array([1.0, 2.0])})
    assert result["theta"].shape == (4, 1000)
    np.testing.assert_array_equal(result["P"][:, :, 1, 0], matrix.draws[:, :, 3])
    np.testing.assert_array_equal(result["P[2,1]"], matrix.draws[:, :, 3])
    assert result["t"].tolist() == [1, 2]
    assert "P[1,1]" in result and "P[3,1]" not in result
    with pytest.raises(KeyError, match="did you mean 'theta'"):
        result["thetta"]


def test_cells_that_were_not_drawn_are_fixed_or_nan():
    y, b = quantity("y", (3,), cells=[1], fixed=np.array([5, np.nan, 7])), quantity("b", (2,), cells=[1])
    result = result_of(y, b)
    np.testing.assert_array_equal(result["y"][2, 9], [5, y.draws[2, 9, 0], 7])
    np.testing.assert_array_equal(result["b"][2, 9], [np.nan, b.draws[2, 9, 0]])
    assert (result["y[3]"] == 7).all()
    assert "b[1]" not in result
    assert list(result.summary()) == ["y[2]", "b[2]"]


def test_unreported_quantities_are_judged_but_not_shown(tmp_path):
    result = result_of(quantity("a"), quantity("z", values=np.ones((4, 1000, 1)), reported=False))
    assert not result.converged
    assert list(result.summary()) == ["a"] and "z" not in result
    assert written(result, tmp_path)[0] == ["chain", "draw", "a"]


def test_json_is_strict():
    draws = np.random.default_rng(0).normal(size=(4, 1000, 1))
    result = result_of(
        quantity("theta"),
        quantity("log_x", values=np.where(draws > 1, -np.inf, draws)),
        values={"t": np.array([[1.5, np.inf], [np.nan, -np.inf]]), "n": np.array(3)},
        seed=np.int64(17),
        log_evidence=np.float64(-3.8),
    )
    report = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert report["values"] == {"t": [[1.5, "inf"], [None, "-inf"]], "n": 3}
    assert report["summary"]["theta"] == result.summary()["theta"]
    assert " ".join(report["summary"]["theta"]) == "mean sd q5 q50 q95 mcse ess_bulk ess_tail r_hat"
    assert (report["summary"]["log_x"]["mean"], report["summary"]["log_x"]["sd"]) == ("-inf", None)
    assert (report["converged"], report["seed"], report["chains"], report["draws"]) == (True, 17, 4, 1000)
    assert report["plan"][0]["scale"] == 0.3 and report["plan"][0]["acceptance"] == 0.4412
    assert report["timing"] == {"compile_s": 0.05, "warmup_s": 0.0, "sampling_s": 0.001, "total_s": 0.3}
    assert ["log_x" in warning for warning in report["warnings"]] == [True]


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [({}, "Converged"), ({"divergences": 2}, "NOT CONVERGED"), ({"interrupted": True}, "INTERRUPTED")],
)
def test_the_verdict(changes, verdict):
    result = result_of(quantity("theta"), **changes)
    assert result.converged == (not changes)
    assert f"\n{verdict}:" in str(result)


def test_text_lists_variables_plan_and_seed():
    text = str(result_of(quantity("theta"), quantity("P", (2, 3)), notes=["a note"], log_evidence=-3.807))
    for part in ["Observed:    h", "P (2 x 3)", "no conjugate form (acceptance 0.441)", "seed 17", "-3.807", "a note"]:
        assert part in text


def test_only_the_table_shortens_long_vectors():
    b = quantity("b", (100,))
    b.draws[0, :, 50] += 5
    summary = result_of(b).summary()
    lines = str(summary).splitlines()
    assert len(summary) == 100 and len(lines) == 10
    assert [line.split("  ")[0] for line in lines if line.endswith("!")] == ["... 92 more"]
    assert lines[-1].startswith("b[100]")


def test_a_heavy_tail_does_not_round_small_quantiles_away():
    summary = result_of(quantity("s", values=np.exp(5 * quantity("x").draws))).summary()
    shown = [float(cell) for cell in str(summary).splitlines()[1].split()[3:6]]
    assert shown == pytest.approx([summary["s"][key] for key in ("q5", "q50", "q95")], rel=0.5)


def test_labels_cannot_drive_the_terminal():
    a = quantity("a", (2,), labels=(("\x1b[2J\n", "\u202eb\x9b"),), values=np.ones((4, 10, 2)))
    text = str(result_of(a, values={"s": np.array(["\x1b[2J"])}))
    assert text.replace("\n", "").isprintable()
    assert r"a[\x1b[2J\n]" in text


def test_wide_and_combining_characters_are_aligned():
    assert columns([["人口", "1"], ["e\u0301", "22"], ["abc", "3"]], "<>") == ["人口   1", "e\u0301     22", "abc    3"]


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.591672, 0.0007, "0.5917"),
        (242.4811, 0.04, "242.48"),
        (-0.0004, 0.02, "0.00"),
        (12345.6, 30, "12346"),
        (1e9 + 0.00123, 2e-5, "1000000000.00123"),
        (1.23456e-300, 3e-303, "1.235e-300"),
        (1.23456e300, 3e298, "1.23e+300"),
        (1 / 3, 0, "0.333333"),
        (12345678.0, 0, "12345678"),
        (np.inf, np.nan, "inf"),
        (np.nan, np.nan, "-"),
    ],
)
def test_digits_follow_the_error(value, error, text):
    assert to_precision(value, error) == text


def test_a_result_of_values_alone(tmp_path):
    result = result_of(values={"t": np.array([50 / 3, 0]), "n": np.array(3.0)}, plan=[], observed=[])
    assert result.converged and result.summary() == {}
    assert str(result) == "t = [16.6667, 0]\nn = 3"
    assert written(result, tmp_path) == [["chain", "draw"]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draws", [0, 1, 2, 4])
def test_a_result_with_few_draws(draws, tmp_path):
    result = result_of(quantity("b", (2,), draws=draws), quantity("empty", (0,), draws=draws))
    assert "NOT CONVERGED" in str(result)
    assert result["b"].shape == (4, draws, 2) and result["empty"].shape == (4, draws, 0)
    assert len(written(result, tmp_path)) == 1 + 4 * draws
    json.dumps(result.to_dict(), allow_nan=False)


def test_csv_round_trips_every_kind_of_double(tmp_path):
    bits = np.random.default_rng(0).integers(0, 2**64, size=(2, 9000, 4), dtype=np.uint64).view(float)
    bits[np.isnan(bits)] = np.nan
    bits[0, :3] = [[1, -20, 100.05, 1e15], [np.nan, np.inf, -np.inf, 0], [5e-324, 1e300, -0.0, 3]]
    header, *rows = written(result_of(quantity("P", (2, 2), values=bits)), tmp_path)
    assert header == ["chain", "draw", "P[1,1]", "P[1,2]", "P[2,1]", "P[2,2]"]
    assert rows[0] == ["1", "1", "1", "-20", "100.05", "1000000000000000"]
    assert rows[1] == ["1", "2", "NaN", "inf", "-inf", "0"]
    assert [row[:2] for row in rows] == [[str(chain), str(draw)] for chain in (1, 2) for draw in range(1, 9001)]
    assert np.array([[float(cell) for cell in row[2:]] for row in rows]).tobytes() == bits.tobytes()


def test_csv_header_is_unambiguous_text(tmp_path):
    labels = ("=1+1", 'x;=1+1;"', "x\r@y", "-1", "人口")
    result = result_of(*(quantity(name, draws=1) for name in ("draw", "draw_", "=b")))
    assert written(result, tmp_path)[0] == ["chain", "draw", "draw__", "draw_", "'=b"]
    header = written(result_of(quantity("a", (5,), draws=1, labels=(labels,))), tmp_path)[0]
    assert header[2:] == ["a[=1+1]", "a[x;'=1+1;\"]", "a[x\r'@y]", "a[-1]", "a[人口]"]


@pytest.mark.parametrize(("failure", "seen"), [(OSError(28, "No space left"), ModelError), (KeyboardInterrupt,) * 2])
def test_an_older_file_survives_a_failed_write(failure, seen, tmp_path, monkeypatch):
    def fail(rows):
        raise failure

    monkeypatch.setattr(export, "csv_rows", fail)
    (tmp_path / "draws.csv").write_text("older")
    with pytest.raises(seen):
        written(result_of(quantity("theta")), tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("draws.csv", "older")]


@pytest.mark.skipif(os.name != "posix", reason="symbolic links and modes")
def test_writing_follows_a_link_and_keeps_the_mode(tmp_path):
    (tmp_path / "real.csv").touch(mode=0o600)
    (tmp_path / "draws.csv").symlink_to("real.csv")
    with pytest.raises(ModelError, match="also an input"):
        check_output(tmp_path / "draws.csv", [tmp_path / "real.csv"])
    written(result_of(quantity("theta")), tmp_path)
    assert (tmp_path / "draws.csv").is_symlink()
    assert (tmp_path / "real.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("draws.txt", "must end in .csv"),
        ("draws", "must end in .csv"),
        ("nowhere/draws.csv", "folder does not exist"),
        ("folder.csv", "not a regular file"),
        ("folder.csv/../data.csv", "also an input"),
        ("data.csv/draws.csv", "cannot write"),
        ("x" * 300 + ".csv", "cannot write"),
    ],
)
def test_bad_output_paths_are_refused(name, cause, tmp_path):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "data.csv").touch()
    with pytest.raises(ModelError, match=cause):
        check_output(tmp_path / name, [tmp_path / "absent.csv", tmp_path / "data.csv"])


def test_checking_an_output_leaves_nothing_behind(tmp_path):
    check_output(tmp_path / "DRAWS.CSV", [])
    assert not list(tmp_path.iterdir())


def test_without_arviz_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ModelError, match=r"\.\[arviz\]"):
        result_of(quantity("theta")).to_arviz()


def test_results_import_nothing_heavy():
    code = "import sys, mcdsl.results; print({'scipy', 'rich', 'arviz', 'pandas', 'orjson'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
