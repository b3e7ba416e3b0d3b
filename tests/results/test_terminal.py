import dataclasses
import io
import re
import sys

import numpy as np
import pytest

import mcdsl
from mcdsl.errors import display_width
from mcdsl.results import Draws, Quantity, assess, summary
from mcdsl.results.layout import shortened
from mcdsl.results.text import Terminal, report

BARS = " ▁▂▃▄▅▆▇█"
COLOUR = re.compile("\x1b\\[(?:0|1|31|32)m")
NORMAL = np.random.default_rng(0).normal(size=(4, 1000, 40))


class Screen(io.TextIOWrapper):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def result_of():
    coin = mcdsl.Model.from_string("theta ~ Beta(1, 1)\nh ~ Binomial(10, theta)\nobserve h = 3").run(seed=1)

    def replaced(draws, labels=None, **changes):
        own = [array(draws, labels)]
        return dataclasses.replace(coin, quantities=own, assessment=assess(own), **changes)

    return replaced


def array(draws, labels=None):
    return Quantity("b", draws, draws.shape[2:], np.arange(draws.shape[2]), (labels,))


def rows(text):
    return [line for line in text.splitlines() if line.startswith(("b[", "..."))]


def histogram(result):
    header, row = summary.table(result.reported, Terminal(1000)).splitlines()
    return [BARS.index(bar) for bar in row[header.index("histogram") :].removesuffix("!").rstrip()]


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        (Screen, {}, Terminal(93, True)),
        (Screen, {"NO_COLOR": "1"}, Terminal(93, False)),
        (Screen, {"NO_COLOR": ""}, Terminal(93, True)),
        (Screen, {"TERM": "dumb"}, Terminal(93, False)),
        (io.TextIOWrapper, {}, Terminal(None, False)),
    ],
)
def test_what_a_stream_can_show(kind, settings, expected, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in ({"TERM": "xterm", "COLUMNS": "93"} | settings).items():
        monkeypatch.setenv(name, value)
    assert Terminal.of(kind(io.BytesIO(), "utf-8")) == expected


def test_a_pipe_gets_every_figure_and_no_decoration(result_of):
    result = result_of(NORMAL[:, :, :1], ("x" * 200,))
    text = report(result, Terminal.of(io.StringIO()))
    assert text == report(result) and text.isascii() and "\x1b" not in text and "histogram" not in text
    assert "x" * 200 in text and all(key in text for key in summary.KEYS)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437"])
def test_an_encoding_without_blocks_keeps_its_columns_aligned(result_of, encoding):
    text = report(result_of(NORMAL[:, :, :2], ("人口", "a")), Terminal(120, encoding=encoding))
    assert text.isascii() and "histogram" not in text
    assert len({len(row) for row in rows(text)}) == 1


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.linspace(0, 1, 4000), [8] * 12),
        (np.linspace(-1, 1, 4000) * 1.7e308, [8] * 12),
        (np.repeat([0.0, 1.0], [3000, 1000]), [8, 3]),
        (np.repeat([2.0, 5.0], 2000), [8, 0, 0, 8]),
        (np.repeat(np.arange(20.0), 200), [8] * 10),
        (np.full(4000, 0.3), [8]),
        (np.r_[np.linspace(0, 1, 3996), 1e9, -1e9, np.nan, np.inf], [8] * 12),
        (np.r_[np.linspace(0, 0.01, 2000), np.linspace(0.99, 1, 2000)], [8, *[0] * 10, 8]),
    ],
    ids=["flat", "huge", "coin", "gap", "integers", "constant", "outliers", "modes"],
)
@pytest.mark.filterwarnings("error")
def test_histograms(result_of, values, expected):
    assert histogram(result_of(values.reshape(4, 1000, 1))) == expected


def test_a_row_with_no_finite_draws_has_no_histogram(result_of):
    assert "histogram" not in report(result_of(np.full((4, 100, 1), np.nan)), Terminal(120))


@pytest.mark.parametrize("width", [*range(25, 130, 7), 80])
def test_narrow_windows_lose_columns_but_never_the_mark(result_of, width):
    draws = NORMAL.copy()
    draws[0, :, [1, 20]] += 5
    labels = tuple(f"{'人口很多的县' * 9}{n}" for n in range(40))
    text = report(result_of(draws, labels), Terminal(width))
    table = text.split("\n\n")[2].splitlines()
    assert max(map(display_width, table)) <= width and "mean" in table[0]
    assert [n for n, row in enumerate(table) if row.endswith("!")] == [2, 7]
    assert "39]" in table[-1]


def test_a_usual_window_has_histograms_and_a_plan_that_fits(result_of):
    result = result_of(NORMAL[:, :, :3])
    result.plan = [dataclasses.replace(result.plan[0], reason="a long reason " * 20)]
    text = report(result, Terminal(80))
    assert "histogram" in text and max(map(len, text.splitlines())) <= 80 and text.count("reason") == 20


def test_only_our_own_colours_reach_the_terminal(result_of):
    draws, nasty = NORMAL[:, :, :2].copy(), "\x1b[31m\x1b[2J\r\n\x9b\u202e"
    draws[0, :, 1] += 5
    result = result_of(draws, (nasty, "b"), values={"s": np.array([nasty]), "t": np.array(nasty)}, observed=[nasty])
    result.plan = [dataclasses.replace(result.plan[0], reason=nasty)]
    plain, coloured = (report(result, Terminal(200, colour)) for colour in (False, True))
    assert plain.replace("\n", "").isprintable() and COLOUR.sub("", coloured) == plain
    assert [line[5:9] for line in coloured.splitlines() if line.startswith("\x1b[31m")] == ["b[b]", "NOT "]


def test_hidden_predictions_cost_nothing(result_of):
    many = np.broadcast_to(NORMAL[:, :, :1], (4, 1000, 1_000_000))
    text = report(result_of(NORMAL[:, :, :1], predictions=Draws([array(many)])))
    fitted, *predicted = (row.split() for row in rows(text))
    assert len(predicted) == 9 and predicted[-1] == ["b[1000000]", *fitted[1:]]


def test_shortening_keeps_both_ends():
    assert [shortened("abcdefghijk", width) for width in (11, 10, 5)] == ["abcdefghijk", "abcd...ijk", "a...k"]
    assert shortened("一二三四五六", 8) == "一...六"


def test_a_summary_as_a_data_frame(result_of, monkeypatch):
    table = result_of(NORMAL).summary()
    frame = table.to_frame()
    assert frame.to_dict("index") == table and list(frame) == list(summary.KEYS)
    np.testing.assert_allclose(frame["mean"], NORMAL.mean(axis=(0, 1)))
    assert summary.Summary([]).to_frame().shape == (0, 9)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(mcdsl.ModelError, match="pip install pandas"):
        table.to_frame()
