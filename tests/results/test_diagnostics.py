import math
from fractions import Fraction

import arviz as az
import numpy as np
import pytest
from scipy import signal, stats

from mcdsl.results import Statistics, diagnose
from mcdsl.results.ranks import normal_scores, sort_rows


def autoregressive(phi, chains=4, draws=500, seed=0):
    noise = np.random.default_rng(seed).normal(size=(chains, draws))
    return signal.lfilter([1], [1, -phi], noise, axis=1)


def statistics_of(x):
    (statistics,) = diagnose([np.asarray(x, dtype=float)[:, :, None]])
    return {key: float(column[0]) for key, column in statistics._asdict().items()}


def halves(x):
    half = x.shape[1] // 2
    return np.vstack([x[:, :half], x[:, -half:]])


def blom(x):
    return stats.norm.ppf((stats.rankdata(x).reshape(x.shape) - 3 / 8) / (x.size + 1 / 4))


def tail_ess(x):
    # ArviZ's own interpolation can round a tied quantile to just below the tie. NumPy's cannot.
    return min(float(az.ess((x <= q).astype(float), method="mean")) for q in np.quantile(x, [0.05, 0.95]))


def assert_matches_arviz(x):
    expected = {
        "mean": x.mean(),
        "sd": x.std(ddof=1),
        **dict(zip(["q5", "q50", "q95"], np.quantile(x, [0.05, 0.5, 0.95]), strict=True)),
        "mcse": np.asarray(az.mcse(x, method="mean")).item(),
        "ess_bulk": float(az.ess(x, method="bulk")),
        "ess_tail": tail_ess(x),
        "r_hat": float(az.rhat(x, method="rank")),
        "non_finite": 0,
    }
    assert statistics_of(x) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("phi", [-0.9, -0.3, 0, 0.5, 0.8, 0.95, 1])
@pytest.mark.parametrize("draws", [4, 5, 7, 10, 13, 20, 37, 70, 333, 1000])
def test_autoregressive_chains_match_arviz(phi, draws):
    assert_matches_arviz(autoregressive(phi, draws=draws, seed=draws))


@pytest.mark.parametrize(
    "distort",
    [
        np.round,
        lambda x: (x > 1).astype(float),
        lambda x: np.maximum(x, 0),
        lambda x: np.minimum(x, 0),
        lambda x: np.repeat(x, 3, axis=1),
        lambda x: np.exp(3 * x),
        lambda x: x + np.arange(4)[:, None],
        lambda x: x * np.arange(1, 5)[:, None],
    ],
    ids=["integers", "binary", "low atom", "high atom", "rejections", "heavy tail", "shifted", "rescaled"],
)
@pytest.mark.parametrize("draws", [400, 401])
def test_ties_and_unmixed_chains_match_arviz(distort, draws):
    assert_matches_arviz(distort(autoregressive(0.6, draws=draws)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning:arviz")  # an even split folds to a constant
@pytest.mark.parametrize("share", [0.01, 0.3, 0.5, 0.99])
@pytest.mark.parametrize("draws", [400, 401])
def test_two_values_match_arviz_whichever_tail_they_fill(share, draws):
    x = autoregressive(0.6, draws=draws)
    assert_matches_arviz(np.where(x > np.quantile(x, share), 2.5, -1.0))


def test_sorting_tells_apart_values_that_differ_in_their_last_bits():
    rng = np.random.default_rng(0)
    near_one = 1 + rng.integers(5000, size=3000) * 2.0**-52
    special = rng.choice([-np.inf, np.inf, 0.0, -0.0, 5e-324, -5e-324, 1.0], 3000)
    rows = np.stack([near_one, -near_one, special, rng.normal(size=3000)])
    ordered, origins = sort_rows(rows)
    np.testing.assert_array_equal(ordered, np.sort(rows))
    np.testing.assert_array_equal(rows.take(origins), ordered)
    np.testing.assert_array_equal(np.sort(origins).ravel(), np.arange(rows.size))


def test_tail_ess_is_arviz_own():
    x = autoregressive(0.7)
    assert statistics_of(x)["ess_tail"] == pytest.approx(float(az.ess(x, method="tail", prob=(0.05, 0.95))), rel=1e-8)


def test_one_chain_has_the_r_hat_of_its_halves():
    x = autoregressive(0.9, chains=1, draws=301)
    split = halves(x)
    r_hat = max(float(az.rhat(blom(y), method="identity")) for y in (split, abs(split - np.median(split))))
    got = statistics_of(x)
    assert got["r_hat"] == pytest.approx(r_hat, rel=1e-8)
    assert got["ess_bulk"] == pytest.approx(float(az.ess(x, method="bulk")), rel=1e-8)


@pytest.mark.parametrize("size", [4, 6, 50, 4000, 100_000])
def test_normal_scores_match_scipy(size):
    rng = np.random.default_rng(size)
    rows = np.stack([rng.normal(size=size), np.zeros(size), np.zeros(size), rng.integers(size, size=size)])
    np.testing.assert_allclose(normal_scores(*sort_rows(rows)), [blom(row) for row in rows], rtol=0, atol=1e-10)


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000, 2.0**1021])
def test_extreme_scales_change_nothing(scale):
    x = autoregressive(0.5)
    got, expected = statistics_of(x * scale), statistics_of(x)
    for key in ("mean", "sd", "q5", "q50", "q95", "mcse"):
        got[key] /= scale
    assert got == pytest.approx(expected, rel=1e-10)


def test_values_near_a_billion_keep_their_digits():
    x = 1e9 + 1e-3 * autoregressive(0.5)
    got, expected = statistics_of(x), statistics_of(x - 1e9)
    assert got["mean"] == float(sum(map(Fraction, x.ravel())) / x.size)
    for key in ("sd", "mcse", "ess_bulk", "ess_tail"):
        assert got[key] == pytest.approx(expected[key], rel=1e-10)


@pytest.mark.parametrize("value", [0.0, 0.1, -1e300, 5e-324])
def test_a_constant_has_exact_moments_and_no_diagnostics(value):
    got = statistics_of(np.full((4, 101), value))
    assert [got[key] for key in ("mean", "q5", "q50", "q95", "sd", "mcse")] == [value] * 4 + [0, 0]
    assert np.isnan([got["r_hat"], got["ess_bulk"], got["ess_tail"]]).all()


@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_non_finite_draws_are_ranked(bad):
    x = autoregressive(0.5)
    got = statistics_of(np.where(x > 1, bad, x))
    stand_in = np.where(x > 1, -99.0 if bad < 0 else 99.0, x)
    expected = statistics_of(stand_in)
    for key in ("r_hat", "ess_bulk", "ess_tail"):
        assert got[key] == pytest.approx(expected[key], rel=1e-10)
    np.testing.assert_equal([got["mean"], got["q5" if bad < 0 else "q95"]], [bad, bad])
    np.testing.assert_equal(got["q50"], np.nan if math.isnan(bad) else expected["q50"])
    assert np.isnan([got["sd"], got["mcse"]]).all()
    assert got["non_finite"] == (x > 1).sum()


@pytest.mark.parametrize("draws", [0, 1, 3])
@pytest.mark.parametrize("chains", [1, 4])
def test_a_handful_of_draws_has_moments_only(chains, draws):
    x = np.arange(chains * draws).reshape(chains, draws)
    got = statistics_of(x)
    np.testing.assert_equal(got["mean"], x.mean() if draws else np.nan)
    assert np.isnan([got[key] for key in ("mcse", "ess_bulk", "ess_tail", "r_hat")]).all()


def test_blocks_threads_and_strides_change_nothing():
    columns = [autoregressive(phi, draws=1000, seed=i) for i, phi in enumerate(np.linspace(-0.5, 1, 150))]
    columns[3][:], columns[40][0, 0], columns[41] = 7, np.nan, np.round(columns[41])
    trace = np.repeat(np.stack(columns, axis=2), 2, axis=2)
    untouched = trace.copy()
    together, nothing = diagnose([trace[:, :, ::2], trace[:, :, :0]])
    singly = [list(statistics_of(column).values()) for column in columns]
    np.testing.assert_allclose(np.transpose(together), singly, rtol=1e-10)
    np.testing.assert_array_equal(trace, untouched)
    assert np.shape(nothing) == (len(Statistics._fields), 0)
