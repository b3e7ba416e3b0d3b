"""Each distribution and function of the BUGS vocabulary, beside JAGS's own answer to the same text."""

import functools
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import mcdsl
from mcdsl.syntax.bugs import vocabulary

pytestmark = pytest.mark.skipif(not shutil.which("jags"), reason="JAGS is not installed")

# Parameters, a value, and a range to truncate to.
UNIVARIATE = [
    ("dbern", "0.3", 1, None),
    ("dbeta", "2, 5", 0.3, "0.1, 0.5"),
    ("dbetabin", "2, 0.7, 9", 4, "2, 6"),
    ("dbin", "0.3, 9", 4, "2, 6"),
    ("dchisqr", "3", 1.3, "1, 4"),
    ("ddexp", "1, 3", 1.3, "0.8,"),
    ("dexp", "3", 0.4, "0.2, 1"),
    ("df", "5, 3", 1.3, ", 2"),
    ("dgamma", "3, 2", 1.3, "1, 2"),
    ("dgen.gamma", "3, 2, 0.7", 1.3, "1, 4"),
    ("dhyper", "15, 8, 12, 0.4", 7, None),
    ("dlnorm", "0.5, 4", 1.3, "1,"),
    ("dlogis", "1, 3", 1.3, "0.8, 2"),
    ("dnchisqr", "3, 2.5", 1.3, "1, 6"),
    ("dnegbin", "0.3, 2.5", 4, "2, 6"),
    ("dnorm", "1, 4", 1.3, "0.8, 2"),
    ("dnt", "1, 4, 3", 1.3, "0.8, 2"),
    ("dpar", "3, 2", 2.4, "2.2, 4"),
    ("dpois", "4.5", 4, "2, 6"),
    ("dt", "1, 4, 3", 1.3, "0.8, 2"),
    ("dunif", "-1, 3", 1.3, None),
    ("dweib", "1.5, 3", 0.4, "0.2, 1"),
]
OTHERS = [
    ("dcat", "c(2, 0, 5)", "3"),
    ("ddirch", "v", "c(0.2, 0.5, 0.3)"),
    ("dinterval", "1.5, c(1, 2, 3)", "1"),
    ("dmnorm", "w, S", "c(0.5, 1)"),
    ("dmnorm.vcov", "w, S", "c(0.5, 1)"),
    ("dmt", "w, S, 5", "c(0.5, 1)"),
    ("dmulti", "c(2, 0, 5), 6", "c(1, 0, 5)"),
    ("dnormmix", "w, c(4, 9), c(2, 5)", "1.3"),
    ("dround", "1.26, 1", "1.3"),
    ("dsample", "c(v, w), 3", "c(1, 0, 1, 1, 0)"),
    ("dwish", "S, 4", "inverse(S)"),
]
SHAPES = {"ddirch": "[1:3]", "dmulti": "[1:3]", "dwish": "[1:2, 1:2]"} | dict.fromkeys(
    ["dmnorm", "dmnorm.vcov", "dmt"], "[1:2]"
)
DEGENERATE = ["bern(0, 0)", "bern(1, 1)", "bin(0, 0, 5)", "bin(5, 1, 5)", "bin(0, 0.3, 0)", "bin(0, 1, 0)"]
DEGENERATE += ["pois(0, 0)", "negbin(0, 1, 2)", "nchisqr(1, 3, 0)", "multi(c(0, 0), w, 0)", "sample(c(0, 0), w, 0)"]
OF_A_FRACTION = "abs exp log sqrt logit probit cloglog ilogit icloglog phi logfact loggam sin cos tan sinh cosh tanh"
OF_A_FRACTION += " arcsin asin arccos acos arctan atan arcsinh asinh arctanh atanh"
EXPRESSIONS = [
    *(f"{name}(0.3 * one)" for name in OF_A_FRACTION.split()),
    *(f"{name}(one * c(-2.7, -2.5, -0.2, 0, 1.5, 2.5))" for name in ["round", "trunc", "step", "asinh", "sinh"]),
    *(f"{name}({x})" for name in ["sort", "rank", "order"] for x in ["c(v, w, 1)", "-A"]),
    *(f"{name}({x})" for name in ["max", "min", "sum", "prod"] for x in ["A", "v, 2.5, w", "one, 2"]),
    *(f"{name}({x})" for name in ["mean", "sd", "length", "dim", "c"] for x in ["v", "A"]),
    *["acosh(v)", "arccosh(v)", "acos(one * c(-1, 1))", "asin(one * c(-1, 1))", "c(A, 1, v)", "c(one, 2)"],
    *["rep(v, 2)", "rep(v, c(1, 0, 2))", "rep(A, 2)", "rep(one, 3)", "pow(v, 2)", "pow(-2, v)", "pow(v, v)"],
    *["inprod(v, v)", "inprod(A, A)", "inprod(v, t(v))", "inprod(A[1:1, ], v)", "logdet(S)", "c(inverse(S))"],
    *["c(t(A))", "v %*% v", "t(v) %*% v", "t(v) %*% t(A)", "A %*% v", "w %*% A", "c(t(A) %*% A)", "t(w) %*% S %*% w"],
    *["equals(v, 2)", "equals(0.1 * one + 0.2, 0.3)", "equals(1 + 1e-14, one)", "ifelse(v > 1, v, -1)"],
    *(f"interp.lin({x} * one, c(1, 2, 4), v)" for x in [0, 1, 2, 3.5, 4, 5]),
    *["dround(one * c(1.25, 1.26, -2.57), 1)", "dround(250 * v, -2)", "dsum(v, v, v)", "dinterval(2, sort(v))"],
    *(f"logdensity.{call}" for call in DEGENERATE),
    *(f"logdensity.{name[1:]}({x}, {given})" for name, given, x, *_ in UNIVARIATE + OTHERS),
]
CUMULATIVE = [
    expression
    for name, given, x, _ in UNIVARIATE
    if name not in ("dbern", "dunif")  # JAGS has none for these
    for expression in (
        f"{name}({x}, {given})",
        f"p{name[1:]}({x} * one, {given})",
        f"q{name[1:]}(c(0.01, 0.4, 0.97) * one, {given})",
    )
]
ARRAYS = """
    v <- c(3, 1, 2) * one
    w <- c(1, 2) * one
    for (i in 1:2) { for (j in 1:3) { A[i, j] <- 10 * i + j * one } }
    for (i in 1:2) { for (j in 1:2) { S[i, j] <- 0.5 * one + i * (i == j) } }
"""


@functools.cache
def by_jags(body, names, draws=1):
    """For each name, an array (draw, element) with the first index running fastest."""
    script = ["load mix", "load dic", "model in m.bug", "compile", "parameters in seed.R", "initialize"]
    script += [*(f"monitor {name}" for name in names), f"update {draws}", "coda *"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "m.bug").write_text(body)
        (folder / "seed.R").write_text('".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- 1\n')
        (folder / "script").write_text("\n".join(script) + "\n")
        done = subprocess.run(["jags", "script"], cwd=folder, capture_output=True, text=True, check=False)
        assert (folder / "CODAindex.txt").exists(), done.stderr
        labels = np.array(
            [line.split()[0].split("[")[0] for line in (folder / "CODAindex.txt").read_text().splitlines()]
        )
        values = np.loadtxt(folder / "CODAchain1.txt", usecols=1).reshape(len(labels), draws)
    return {name: values[labels == name].T for name in names}


def by_mcdsl(tmp_path, body, names, draws=1):
    (tmp_path / "m.bug").write_text(body)
    result = mcdsl.run(tmp_path / "m.bug", keep=list(names), chains=1, draws=max(draws, 4), seed=1)
    drawn = {name: result[name][0, :draws] if result[name].ndim > 1 else result[name] for name in names}  # or fixed
    return {name: values.reshape(draws, -1, order="F") for name, values in drawn.items()}


def test_every_name_has_a_case():
    drawn = {name for name, *_ in UNIVARIATE + OTHERS} | {"dflat"}
    assert drawn == {signature.partition("(")[0] for signature in vocabulary.DISTRIBUTIONS}
    called = set(re.findall(r"([\w.]+)\(", " ".join(EXPRESSIONS + CUMULATIVE)))
    assert called >= {signature.partition("(")[0] for signature in vocabulary.FUNCTIONS}


@pytest.mark.parametrize("one", ["one <- 1", "one ~ dbern(1)"], ids=["of data", "in machine code"])
@pytest.mark.parametrize("expressions", [EXPRESSIONS, CUMULATIVE], ids=["functions", "d, p and q"])
def test_functions(tmp_path, expressions, one):
    names = tuple(f"y{k}" for k in range(len(expressions)))
    lines = ARRAYS + "\n".join(f"{name} <- {expression}" for name, expression in zip(names, expressions, strict=True))
    expected = by_jags(f"model {{ one <- 1 {lines} }}", names)
    found = by_mcdsl(tmp_path, f"model {{ {one} {lines} }}", names)
    wrong = {
        expression: (found[name], expected[name])
        for name, expression in zip(names, expressions, strict=True)
        if found[name] != pytest.approx(expected[name], rel=1e-5, abs=1e-12)  # JAGS writes six digits
    }
    assert not wrong


def test_draws_whole_and_truncated(tmp_path):
    laws = [f" ~ {name}({given})" for name, given, *_ in UNIVARIATE]
    laws += [f" ~ {name}({given}) T({within})" for name, given, _, within in UNIVARIATE if within]
    laws += [f"{SHAPES.get(name, '')} ~ {name}({given})" for name, given, _ in OTHERS if name != "dsample"]
    laws += [" ~ dbinom(0.3, 9)", " ~ dchisq(3)", " ~ dnchisq(3, 2)", " ~ dnbinom(0.3, 2)", " ~ dweibull(2, 3)"]
    laws += [" ~ dggamma(3, 2, 0.7)", "[1:3] ~ ddirich(v)"]
    names = tuple(f"y{k}" for k in range(len(laws)))
    body = "model { one <- 1" + ARRAYS + "\n".join(map(str.__add__, names, laws)) + "}"
    found, expected = by_mcdsl(tmp_path, body, names, 2000), by_jags(body, names, 2000)
    for name, law in zip(names, laws, strict=True):
        assert (stats.ks_2samp(found[name].round(9), expected[name], method="asymp").pvalue > 1e-5).all(), law


def test_truncated_densities(tmp_path):
    cases = [case for case in UNIVARIATE if case[3]]
    data = "\n".join(f"y{k} <- {x}" for k, (_, _, x, _) in enumerate(cases))
    model = "\n".join(f"y{k} ~ {name}({given}) T({within})" for k, (name, given, _, within) in enumerate(cases))
    body = f"data {{ {data} }} model {{ z ~ dnorm(0, 1)\n {model} }}"
    expected = by_jags(body, ("deviance",))["deviance"]
    assert by_mcdsl(tmp_path, body, ("deviance",))["deviance"] == pytest.approx(expected, rel=1e-5)
