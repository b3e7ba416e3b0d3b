"""The corners of the BUGS language. Each model defines `o`, whose value is worked out here and confirmed by JAGS."""

import math
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import mcdsl
from mcdsl.syntax import parse

A, V = [[1, 2], [3, 4]], [2, 1]
NA = math.nan

# Arrays are listed column by column.
CONSTANTS = [
    ("o <- c(-2^2, 2^3^2, 2^-1, 2**3, 1 - 2 - 3 / 4 / 5, - - 1, 1 || 0 && 0)", {}, [-4, 512, 0.5, 8, -1.15, 1, 1]),
    ("o <- c(-1:0, 1:2 + 1, 2 * 1:2)", {}, [-1, 0, 2, 3, 2, 4]),
    ("o <- A * A %*% A", {"A": A}, [7, 45, 20, 88]),
    ("x<-3 o = (x< -3) + 1.e2 + .5 + 1E-2", {}, [100.51]),
    ("o <- 1 /* a \n b */ + 2 # c \n + 3;", {}, [6]),
    ("log(a) <- 1 logit(b[1]) = 0 o <- c(log(a), b)", {}, [1, 0.5]),
    ("x <- 3 o <- x[1] + sum(x[]) + x[1:1]", {}, [9]),
    ("o <- c(A[v[v[1]], ], A[v, 1])", {"A": A, "v": V}, [1, 2, 3, 1]),
    ("for (i in v) { o[i] <- 2 * i } for (i in 3) { o[i] <- 0 }", {"v": V}, [2, 4, 0]),
    ("for (i in 1:0) { z[i] ~ dnorm(nothing, 1) } o <- 1", {}, [1]),
    ("for (i in 1:i) { z[i] <- i } o <- z * i", {"i": 2}, [2, 4]),
    ("new <- 2 true <- 1 and <- 1 x. <- 1 a..b <- 1 o <- v[new] + true + and + x. + a..b", {"v": V}, [5]),
    ("keep <- 1 factor[1] <- 1 observe <- 1 exp <- 0 o <- keep + factor + observe + exp(exp)", {}, [4]),
    ("var x[3]; model { x[1] <- 1 x[2] <- 2 o <- length(x) }", {}, [3]),
    ("var o[2, 2]; model { for (i in 1:length(o[, 1])) { o[i, ] <- v * i } }", {"v": V}, [2, 4, 1, 2]),
    ("data { y[2] <- 2 } model { y[1] <- 3 o <- y }", {}, [3, 2]),
    ("o[2] <- o[1] + 1", {"o": [5, NA]}, [5, 6]),
    ("o[1] <- v[2:2] o[2:3] <- A[, 1:1]", {"A": A, "v": V}, [1, 1, 3]),
    ("l <- log(x) o <- c(0 * log(0), x * log(x), log(x) * 2 * x, x * (l - 1))", {"x": 0}, [0, 0, 0, 0]),
]

TWO_ROWS = "for (i in 1:2) { y[i] ~ dnorm(o, 1) } o ~ dnorm(0, 1)"
COUNTS = "for (i in 1:3) { o[i] ~ dpois(i) }"
HALF_NORMAL, LARGER_OF_TWO = math.sqrt(2 / math.pi), 1 / math.sqrt(math.pi)
MEANS = [
    ("T <- 0 o ~ dnorm(T, 1) T(T,)", {}, [HALF_NORMAL]),
    ("o ~ dnorm(0, 1) I(, 0) I <- 1", {}, [-HALF_NORMAL]),
    ("m ~ dnorm(0, 1) o ~ dnorm(m, 1) I(0,)", {"m": 0}, [HALF_NORMAL]),
    ("data { D <- dim(A) } model { for (i in 1:D[1]) { A[i, 2] ~ dnorm(o, 1) } o ~ dnorm(0, 1) }", {"A": A}, [2]),
    ("o ~ dpois(3) T(1.5, 3)", {}, [2.5]),
    (f"data {{ y[2] <- 4 }} model {{ {TWO_ROWS} }}", {"y": [5, NA]}, [3]),
    (f"var y[2]; data {{ y[1] <- 2 }} model {{ {TWO_ROWS} }}", {}, [1]),
    (f"data {{ y[1] <- 1 y[2] <- y[1] + 1 }} model {{ {TWO_ROWS} y.data <- 7 }}", {}, [1]),
    ("data { y <- v } model { for (i in 1:length(y)) { y[i] ~ dnorm(o, 1) } o ~ dnorm(0, 1) }", {"v": V}, [1]),
    ("for (i in 1:length(A[, 1])) { A[i, 2] ~ dnorm(o, 1) } o ~ dnorm(0, 1)", {"A": A}, [2]),
    ("data { y <- 5 } model { o ~ dpois(2) b ~ dpois(3) y ~ dsum(o, b) }", {}, [2]),
    ("b ~ dnorm(0, 1) o ~ dnorm(b, 1) y ~ dsum(o, b)", {"y": 5}, [3]),
    (f"{COUNTS} y ~ dsum(o[1], o[2], o[3])", {"y": 12}, [2, 4, 6]),
    (f"{COUNTS} y ~ sum(o[])", {"y": 12}, [2, 4, 6]),
    (f"{COUNTS} y ~ sum(o[1:2])", {"y": 6}, [2, 4, 3]),
    (
        "for (j in 1:2) { for (i in 1:2) { o[j, i] ~ dpois(i) } } for (i in 1:2) { y[i] ~ sum(o[i, ]) }",
        {"y": [3, 6]},
        [1, 2, 2, 4],
    ),
    ("o ~ dmnorm(v, P) b ~ dmnorm(v, P) y ~ dsum(o, b)", {"v": V, "P": np.eye(2), "y": [4, 2]}, V),
    ("for (i in 1:2) { z[i] ~ dnorm(0, 1) } o <- sort(z)", {}, [-LARGER_OF_TWO, LARGER_OF_TWO]),
    ("for (i in v) { z[i] ~ dnorm(0, 1) } o <- sort(z[])", {"v": V}, [-LARGER_OF_TWO, LARGER_OF_TWO]),
    ("for (i in 1:2) { z[i] ~ dnorm(-20 * i, 1) } o <- sort(z)", {}, [-40, -20]),
    ("p ~ ddirch(a) o ~ dcat(p[1:2])", {"a": [1, 1, 8]}, [1.5]),
    ("o ~ dbern(0.5) l <- log(o) z ~ dbern(exp(o * l) * (0.2 + 0.4 * o))", {"z": 1}, [0.75]),
]


def whole(text):
    return text if "model" in text else f"model {{ {text} }}"


def bugs(text):
    return mcdsl.Model(parse(whole(text), "m.bug"), Path())


def run(model, text, data):
    is_observed = "data" in text or any(f"{name} ~" in text or f"{name}[i" in text for name in data if name != "v")
    return model.run(data or None, keep="o", prior="~" in text and not is_observed, seed=1)


def cases(table):
    return pytest.mark.parametrize(("text", "data", "expected"), table, ids=[case[0] for case in table])


@cases(CONSTANTS)
def test_a_constant_before_and_after_conversion(text, data, expected):
    for model in (bugs(text), mcdsl.Model.from_string(bugs(text).to_text())):
        assert np.ravel(model.run(data or None, keep="o").values["o"], "F") == pytest.approx(expected)


@cases(MEANS)
def test_a_mean_after_conversion(text, data, expected):
    result = run(mcdsl.Model.from_string(bugs(text).to_text()), text, data)
    rows = [row for name, row in result.to_dict()["summary"].items() if name.partition("[")[0] == "o"]
    errors = np.reshape([row["mcse"] for row in rows], result["o"].shape[2:])
    assert np.all(np.abs(np.ravel(result["o"].mean((0, 1)), "F") - expected) < 4 * np.ravel(errors, "F"))


@pytest.mark.skipif(not shutil.which("jags"), reason="needs JAGS")
@cases(CONSTANTS + MEANS)
def test_jags_agrees(text, data, expected, tmp_path):
    with (tmp_path / "data.R").open("w") as file:
        for name, value in {**data, "unused": 0}.items():
            numbers, shape = (",".join(map(str, each)) for each in (np.ravel(value, "F"), np.shape(value) or [1]))
            print(f"{name} <- structure(c({numbers.replace('nan', 'NA')}), .Dim = c({shape}))", file=file)
    (tmp_path / "seed.R").write_text('.RNG.name <- "base::Mersenne-Twister"\n.RNG.seed <- 1\n')
    (tmp_path / "m.bug").write_text(whole(text) + "\n")
    steps = "model in m.bug, data in data.R, compile, parameters in seed.R, initialize, update 500, monitor o"
    (tmp_path / "script").write_text(f"{steps}, update 4000, coda *, exit, ".replace(", ", "\n"))
    subprocess.run(["jags", "script"], cwd=tmp_path, check=True, capture_output=True)
    batches = np.loadtxt(tmp_path / "CODAchain1.txt", usecols=1).reshape(-1, 40, 100).mean(2)
    assert np.all(np.abs(batches.mean(1) - expected) <= 4 * batches.std(1, ddof=1) / math.sqrt(40) + 1e-9)


def test_two_vector_indices_cross_and_so_cannot_be_converted():
    model = bugs("o <- A[v, w]")
    assert model.run({"A": A, "v": V, "w": [1, 2]}).values["o"].tolist() == [[3, 4], [1, 2]]
    with pytest.raises(mcdsl.ModelError, match="cannot be converted"):
        model.to_text()
    assert bugs("var v, w; model { o <- A[v, w] }").to_text() == "o = A[v, w]"


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("o <- cut(x)", "cut", "'cut' is not supported"),
        ("o ~ dnorm(0, 1) C(0,)", "C(0,)", "dinterval"),
        ("m ~ dnorm(0, 1) k <- m o ~ dnorm(k, 1) I(0,)", "dnorm(k, 1) I(0,)", "censoring"),
        ("data { y ~ dnorm(0, 1) } model { o <- y }", "y ~ dnorm(0, 1)", "data block"),
        ("a <- 1 b <- 2 y ~ dsum(a, b)", "dsum(a, b)", "observed sum"),
        ("exp(o) <- 1", "exp", "not a link function"),
        ("o ~ dnorm(0)", "dnorm(0)", "dnorm(mu, tau)"),
        ("o ~ dnorm(0, -1)", "o ~ dnorm(0, -1)", "precision"),
        ("o <- x<-3", "<-", "'< -'"),
        ("o <- 1 < 2 < 3", "<", "do not chain"),
        ("o <- 5 %% 3", "%", "remainder"),
        ("o ~ dnorm(0, tau = 1)", "=", "no names"),
        ("if (x > 0) { o <- 1 }", ">", "ifelse"),
        ("log(y) ~ dnorm(0, 1)", "~", "data block"),
        ("o <- 1 /* note", "*", "closing */"),
        ("o ∼ dnorm(0, 1)", "∼", "write '~'"),
        ("model { o <- 1 } list(N = 1)", "list", "--data"),
        ("model leaves; const N = 1;", "leaves", "BUGS 0.6"),
        ("model { for (i in 1:2) { o[i] <- 1 }", "}", "is a } missing?"),
    ],
)
def test_a_refusal_points_at_the_bugs_text(text, place, message):
    with pytest.raises(mcdsl.ModelError) as error:
        bugs(text).check()
    assert error.value.span.text == place
    assert message in str(error.value)


@pytest.mark.parametrize(
    "paired",
    [
        *["{} * v", "pow({}, v)", "ifelse(v > 1, 0, {})", "v * log({})", "log(v) * {}", "v * (1 + log({}))"],
        *["equals({}, v)", "dsum({}, v)", "pnorm({}, 0, v)", "dpois({}, v)", "pgamma(1, {}, v)", "qexp({} / 4, v)"],
    ],
)
def test_a_column_is_not_broadcast_against_a_vector(paired):
    data = {"column": [[1], [3]], "v": V}
    bugs(f"o <- sum({paired.format('column[, 1]')})").check(data)
    with pytest.raises(mcdsl.ModelError, match="one column"):
        bugs(f"o <- sum({paired.format('column')})").check(data)


def test_data_that_would_change_the_meaning_are_refused():
    with pytest.raises(mcdsl.ModelError, match="only through sort"):
        bugs("for (i in 1:2) { z[i] ~ dnorm(0, 1) } o <- sort(z)").check({"z": [2, NA]})


def test_an_empty_file_is_refused():
    with pytest.raises(mcdsl.ModelError, match="model { ... }"):
        parse("", "m.bug")


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("o <- " + "(" * 100_000, id="brackets"),
        pytest.param("o <- " + "logfact(" * 250 + "1" + ")" * 250, id="templates"),
        pytest.param("o <- " + "x[" * 500 + "1" + "]" * 500, id="indices"),
        pytest.param("o <- 1" + " + 1" * 5000, id="chain"),
        pytest.param("o <- max(1" + ", 1" * 5000 + ")", id="arguments"),
        pytest.param("y ~ dsum(a" + ", a" * 5000 + ")", id="terms"),
        pytest.param("for (i in 1:2) {" * 500 + "o <- 1" + "}" * 500, id="loops"),
        pytest.param("l <- log(x) o <- " + "(1 + " * 40 + "x" + ") * l" * 40, id="doubling"),
        pytest.param(" " * 5_000_000, id="length"),
    ],
)
def test_what_is_too_large_is_refused_quickly(text):
    started = time.process_time()
    with pytest.raises(mcdsl.ModelError, match="limit|too large"):
        bugs(text)
    assert time.process_time() - started < 3


def test_a_long_sum_is_converted():
    assert bugs("o <- 1" + " + 1" * 1900).to_text() == "o = 1" + " + 1" * 1900


def test_a_conversion_keeps_comments_and_blank_lines():
    text = """# Seedlings
var n[3];  # by plot
model {
  for (i in 1:3) {  # plots
    /* Hidden
     * counts */
    n[i] ~ dpois(rate[i])
    rate[i] <- max(mu, least[i])
  }

  total ~ sum(n[])
  mu ~ dgamma(1.0E-3, 1.0E-3)  # vague
}"""
    expected = """# Seedlings
# var n[3]: by plot
for i in 1:3 {  # plots
  # Hidden
  # counts
  rate[i] = max(mu, least[i])
}

for i in 1:2 {
  n[i] ~ Poisson(rate[i])
}
n[3] = total - sum(n[1:2])
factor logpdf(Poisson(rate[3]), n[3])
mu ~ Gamma(0.001, 0.001)  # vague
keep n"""
    assert bugs(text).to_text() == expected


@pytest.mark.parametrize("name", ["m.bug", "m.jags", "m.txt"])
def test_each_suffix(name, tmp_path):
    (tmp_path / name).write_text("/* first */ model;\n{ o <- 1 }")
    assert mcdsl.run(tmp_path / name).values["o"] == 1
