"""R's dump files, and WinBUGS's lists and rectangular tables."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mcdsl
from mcdsl.data import read_file
from mcdsl.errors import ModelError

NAN, INF = np.nan, np.inf
BY_ROW, BY_COLUMN = [[1, 2, 3], [4, 5, 6]], [[1, 3, 5], [2, 4, 6]]
SIX = "c(1, 2, 3, 4, 5, 6)"


@pytest.fixture
def read(tmp_path):
    def values(text, name="d.R"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return {entry.name: entry.values() for entry in read_file(tmp_path / name)}

    return values


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5L", 5),
        ("c(5)", 5),
        ("-1.0E-3", -0.001),
        ("c(1e+05, .5, 2., +3, 1e3L)", [1e5, 0.5, 2, 3, 1000]),
        ("c(NA, NA_real_, NA_integer_, NaN, Inf, -Inf)", [NAN, NAN, NAN, NAN, INF, -INF]),
        ("c(TRUE, FALSE, T, F, FALSE)", [1, 0, 1, 0, 0]),
        ("c(7, 1:3, 2L:-1L, 9)", [7, 1, 2, 3, 2, 1, 0, -1, 9]),
        ("as.integer(c(1, 2.9))", [1, 2]),
        ("numeric(0)", []),
        ("NULL", []),
        ("integer(2)", [0, 0]),
        ('c(a = 1, `b c` = 2, "T" = 3, F = 4)', [1, 2, 3, 4]),
        ("structure(c(1, 2), .Names = c('a', 'b)'))", [1, 2]),
        ("c(1, # one, (2)\n 3,\n)", [1, 3]),
        ("c(0x1.8p+1, -0x1p-1)", [3, -0.5]),
        ('c("oak", NA, "a \\"b\\" \\u00e9")', ["oak", "", 'a "b" é']),
        ('structure(c(2L, 1L), levels = c("x", "y"), class = "factor")', [2, 1]),
        ("structure(integer(0), .Dim = c(2, 0))", np.zeros((2, 0))),
    ],
)
def test_values(read, text, expected):
    value = read(f"y <-\n{text}\n")["y"]
    assert value.shape == np.shape(expected)
    assert_array_equal(value, expected)


@pytest.mark.parametrize("name", ["d.R", "d.r", "d.dump", "d.in", "d.dat", "d.txt"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_names_and_line_ends(read, name, end):
    text = "\ufeff# a study\nN = 1\n\"a.b\" <- 2; `c d` <- 3\n'T' <-\n4\n.RNG.seed <- 5".replace("\n", end)
    assert read(text, name) == {"N": 1, "a.b": 2, "c d": 3, "T": 4, ".RNG.seed": 5}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"y <- structure({SIX}, .Dim = c(2, 3))", BY_COLUMN),
        (f"y <- structure(.Data = {SIX}, .Dim = c(2, 3))", BY_COLUMN),
        ('y <- structure(1:6, dim = 2:3, dimnames = list(NULL, c("a", "b", "c")))', BY_COLUMN),
        (f"list(N = 2, y = structure(\n.Data = {SIX},\n.Dim = c(2, 3)))", BY_ROW),
        (f"list(x = 1:2, y = structure(.Dim = c(2, 3), .Data = {SIX}))", BY_ROW),
        (f"list(y = structure({SIX}, .Dim = c(2L, 3L)))", BY_COLUMN),
        (f"list(y = structure({SIX}, dim = c(2, 3)))", BY_COLUMN),
        (f"list(y = structure({SIX}, .Dim = as.integer(c(2, 3))))", BY_COLUMN),
        (f'structure(list(structure({SIX}, .Dim = c(2, 3))), .Names = "y")', BY_COLUMN),
        (f"d <- list(y = structure({SIX}, .Dim = c(2, 3)))", BY_COLUMN),
        ("list(y = structure(c(1, 0, 0, 1), .Dim = c(2, 2)))", np.eye(2)),
        ("x[] y[,1] y[, 3] y[,2]\n9 1 3 2 # first\n\n9 4\n6 5\nEND\n", BY_ROW),
        ("list(N = 2)\ny[,1] y[,2]\n1 2\n4 5\nEND\ny[,3]\n3\n6\nEND", BY_ROW),
        ("y[,1,1] y[,2,2]\n1 NA\nEND", [[[1, NAN], [NAN, NAN]]]),
    ],
)
def test_order_of_arrays(read, text, expected):
    assert_array_equal(read(text, "d.txt")["y"], expected, strict=False)


def test_three_axes(read):
    cells = f"c({', '.join(map(str, range(24)))})"
    i, j, k = np.indices((2, 3, 4))
    assert_array_equal(read(f"y <- structure({cells}, .Dim = 2:4)")["y"], i + 2 * j + 6 * k)
    assert_array_equal(read(f"list(y = structure(.Data = {cells}, .Dim = c(2, 3, 4)))")["y"], 12 * i + 4 * j + k)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (f"list(N = 2L,\ny = structure({SIX}, .Dim = c(2, 3)))", "line 2: 'y' could be filled row by row"),
        (f"list(y = structure(.Data = {SIX}, .Dim = c(2L, 3L)))", "could be filled"),
        (f"d <- list(y = structure(.Data = {SIX}, .Dim = c(2, 3)))", "could be filled"),
        (f"y <- structure({SIX}, .Dim = c(2, 2))", "6 values, but its dimensions are 2 x 2"),
        (f"y <- structure({SIX}, .Dim = c(-2, -3))", "whole numbers"),
        (f"y <- structure({SIX}, .dim = c(2, 3))", "write .Dim"),
        (f"y <- structure({SIX}, c(2, 3))", "each attribute once"),
        ("y <- structure(numeric(0), .Dim = c(0, 1e300))", "whole numbers"),
        ("a <- 1\ny <- system('ls')", r"line 2: 'system\(\)' is R code"),
        ("y <- c(1,\n2\n3)", "line 3: expected ',' or"),
        ("y <- c(1,,2)", "expected a value"),
        ("y <- c(1, 2\n\n", "line 1: .* the file ends"),
        ("y <- 1/3", "line 1: .*'/3'"),
        ("y <- 1_000", "expected a value"),
        ("y <- 1:1e12", "the limit"),
        ("y <- " + "c(" * 1000, "nest"),
        ("list(1, 2)", "no name"),
        ("list(list(a = 1), list(a = 2))", "a file of its own"),
        ("Data\nlist(a = 1)", "put # before"),
        ("x[] y[]\n1 2\n3\n5 6\n7\nEND", "line 3: this row has 1 cells"),
        ("x[] y[]\n1 2 3\n4\nEND", "line 2: this row has 3 cells"),
        ("x[] y[]\n1 2\n", "END, but the file ends"),
        ("x[] y[]\n1 2-3\nEND", "line 2: expected a number"),
        ("x[] x[]\n1 2\nEND", "two columns"),
    ],
)
def test_refusals(read, text, says):
    with pytest.raises(ModelError, match=f"(?s){says}"):
        read(text, "d.txt")


@pytest.mark.parametrize("title", ["", "N = 2\n", "# list of trees\n"])
@pytest.mark.parametrize("name", ["d.txt", "d.dat"])
def test_other_text_files_stay_tables(read, title, name):
    assert_array_equal(read(f"{title}x,y\n1,2\n3,4\n", name)["y"], [2, 4])


def test_one_value_is_a_number_or_a_vector(tmp_path):
    (tmp_path / "d.R").write_text("N <- c(1)\ny <- 3\nx <- 2\ns <- 1\nunused <- list(1)")
    model = mcdsl.Model.from_string("m ~ Normal(0, s)\nfor i in 1:N { y[i] ~ Normal(m * x[i], 1) }")
    draws = model.run(tmp_path / "d.R", seed=1)["m"]
    assert abs(draws.mean() - 6 / 5) < 4 * np.sqrt(1 / 5 / draws.size)


def test_many_values_are_read_in_bulk(read):
    values = np.random.default_rng(0).normal(size=300_000)
    text = f"y <- c({', '.join(map(repr, values.tolist()))})"
    started = time.process_time()
    assert_array_equal(read(text)["y"], values)
    assert time.process_time() - started < 1.5
