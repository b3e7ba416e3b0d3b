import dataclasses
import subprocess
import sys
import tracemalloc
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text
from scipy import stats

import mcdsl
from mcdsl.errors import ModelError
from mcdsl.results import Quantity, assess, plots
from mcdsl.results.plots import fonts, style, traces
from mcdsl.results.plots.elements import pick

EXAMPLES = Path(__file__).parents[2] / "examples"
GROUPS = "mu ~ Normal(0, 1); a[levels(g)] ~ Normal(mu, 2); y ~ Normal(a[g], 1)"


def run(text, data=None, **options):
    return mcdsl.Model.from_string(text).run(data, seed=1, **options)


@cache
def example(name, **options):
    return mcdsl.run(EXAMPLES / f"{name}.mc", seed=1, **options)


def grouped(labels):
    return run(GROUPS, {"g": labels, "y": np.linspace(-3, 3, len(labels))}, draws=500)


def with_draws(result, *arrays):
    """Each array is (chain, draw, element)."""
    quantities = [
        Quantity(f"q{n}", each, each.shape[2:], np.arange(each.shape[2]), (None,)) for n, each in enumerate(arrays)
    ]
    chains, draws, _ = arrays[0].shape
    changes = {"assessment": assess(quantities), "chains": chains, "draws": draws, "sample_stats": {}}
    return dataclasses.replace(result, quantities=quantities, **changes)


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def curves(axes):
    return {line.get_label(): line.get_data() for line in axes.lines}


@pytest.mark.parametrize(
    ("model", "prior", "posterior"),
    [
        ("x ~ Beta(10, 10); h ~ Binomial(100, x); observe h = 61", stats.beta(10, 10), stats.beta(71, 49)),
        ("x ~ Beta(0.5, 0.5); h ~ Binomial(3, x); observe h = 0", stats.beta(0.5, 0.5), stats.beta(0.5, 3.5)),
        (
            "x ~ Gamma(0.01, 0.01); y ~ Poisson(x); observe y = 4; new ~ Poisson(x)",
            stats.gamma(0.01, scale=100),
            stats.gamma(4.01, scale=1 / 1.01),
        ),
        ("x ~ Flat(); y ~ Normal(x, 2); observe y = 1e6", None, stats.norm(1e6, 2)),
        ("x ~ Cauchy(0, 1)", None, stats.cauchy()),
        ("x ~ Poisson(3); y ~ Binomial(x, 0.5); observe y = 2", stats.poisson(3), stats.poisson(1.5, loc=2)),
    ],
)
def test_curves_are_the_prior_and_the_posterior(model, prior, posterior):
    drawn = curves(run(model).plot("posterior", "x").axes[0])
    expected = {label: each for label, each in [("prior", prior), ("exact posterior", posterior)] if each}
    assert drawn.keys() == expected.keys()
    for label, distribution in expected.items():
        x, heights = drawn[label]
        inner = (distribution.ppf(0.1) <= x) & ~np.isnan(heights)
        truth = distribution.pmf(x) if hasattr(distribution, "pmf") else distribution.pdf(x)
        assert inner.sum() > 5
        np.testing.assert_allclose(heights[inner], truth[inner], rtol=0.01, atol=1e-6)


def test_each_element_has_its_own_curves():
    model = "p[1:3] ~ Beta([1, 2, 3], 2); y ~ Bernoulli(p[g])"
    result = run(model, {"g": [3, 1, 3, 2, 3, 1], "y": [1, 0, 1, 1, 0, 0]})
    for axes, a, (ones, zeros) in zip(result.plot().axes, [1, 2, 3], [(0, 2), (1, 0), (2, 1)], strict=True):
        for label, truth in [("prior", stats.beta(a, 2)), ("exact posterior", stats.beta(a + ones, 2 + zeros))]:
            x, heights = curves(axes)[label]
            inside = (x > 0) & (x < 1)
            np.testing.assert_allclose(heights[inside], truth.pdf(x[inside]), atol=0.01)


def test_a_hierarchical_prior_is_simulated_and_no_posterior_is_claimed():
    drawn = curves(grouped(["u", "v"]).plot("posterior", "a[v]").axes[0])
    assert list(drawn) == ["prior"]
    x, heights = drawn["prior"]
    central = np.abs(x) < 2
    # Each of the central bins holds over 1,000 of the prior's draws.
    np.testing.assert_allclose(heights[central], stats.norm(0, np.sqrt(5)).pdf(x[central]), rtol=4 / np.sqrt(1000))


@pytest.mark.parametrize(
    "model",
    [
        "m ~ Flat(); x ~ Normal(m, 1); y ~ Normal(x, 1); observe y = 1",
        "m ~ Normal(0, 1); x ~ Normal(m, 1); factor -(x - m - 1)^2",
    ],
)
def test_no_prior_is_drawn_where_it_cannot_be_simulated(model):
    assert not curves(run(model).plot("posterior", "x").axes[0])


def test_a_vague_prior_or_a_heavy_tail_leaves_room_for_the_draws():
    result = run("v ~ Normal(0, 1000); y ~ Normal(v, 1); observe y = 0; c ~ Cauchy(0, 1)")
    vague, heavy = result.plot("posterior", ["v", "c"]).axes
    assert np.ptp(vague.get_xlim()) < 12
    assert np.ptp(heavy.get_xlim()) < 60
    assert "not shown" in heavy.get_title("right")


def test_five_starts_are_seen_to_meet():
    starts = [0.1, 0.3, 0.5, 0.7, 0.9]
    result = mcdsl.run(EXAMPLES / "coin.mc", sampler="mh", init={"theta": starts}, save_warmup=True, seed=1)
    paths = np.array([line.get_ydata() for line in result.plot("warmup").axes[0].lines])
    assert paths.shape == (5, 101)
    np.testing.assert_allclose(paths[:, 0], starts)
    assert np.abs(paths[:, -1] - 71 / 120).max() < 4 * stats.beta(71, 49).std()


def test_ranks_are_uniform_under_ties_and_show_a_stray_chain():
    draws = np.random.default_rng(1).integers(0, 2, (4, 5000)).astype(float)
    np.testing.assert_allclose(traces.rank_shares(draws), 0.05, atol=4 * np.sqrt(0.05 * 0.95 / 5000))
    draws[2] += 5
    assert traces.rank_shares(draws)[2, 15:].sum() == pytest.approx(1)


def test_autocorrelations_match_their_definition():
    draws = np.random.default_rng(1).normal(size=(1, 200)).cumsum(axis=1)
    centred = draws[0] - draws.mean()
    direct = np.correlate(centred, centred, "full")[199:] / (centred @ centred)
    np.testing.assert_allclose(traces.autocorrelations(draws)[0], direct, atol=1e-12)


def test_pairs_mark_just_the_divergent_draws():
    result, diverging = example("two_coins", draws=500), np.zeros((4, 500))
    diverging[[1, 3], [7, 400]] = 1
    figure = dataclasses.replace(result, sample_stats={"diverging": diverging}, divergences=2).plot("pair", "theta")
    marked = np.transpose(curves(figure.axes[0])["divergences (2)"])
    assert sorted(marked.tolist()) == sorted(result["theta"][diverging > 0].tolist())
    assert any(text.startswith("Not converged") for text in texts(figure))
    assert not any(text.startswith("Not converged") for text in texts(result.plot("pair")))


def test_a_forest_of_400_labels_the_extremes_or_on_request_all():
    labels = [f"g{n:03}" for n in range(400)]
    result = grouped(labels)
    ranked = np.array(labels)[np.argsort(np.median(result["a"], axis=(0, 1)))]
    assert set(texts(result.plot())) & set(labels) == {*ranked[:8], *ranked[-8:]}
    assert set(texts(result.plot("forest", "a"))) >= set(labels)


def test_predictive_checks_suit_the_data():
    assert "h" in texts(example("coin").plot("predictive"))
    assert "boxes hold 50%" in texts(example("two_coins", draws=500).plot("predictive"))
    x = np.linspace(-2, 2, 200)
    binary = run("b ~ Normal(0, 2); y ~ Bernoulli(1 / (1 + exp(-b * x)))", {"x": x, "y": 1.0 * (np.sin(40 * x) < x)})
    assert np.mean(curves(binary.plot("predictive").axes[0])["observed"][1]) == pytest.approx(0.5)
    counts = np.arange(60) % 4
    result = run("r ~ Gamma(1, 1); y ~ Poisson(r * t)", {"y": counts, "t": np.ones(60)}, predict={"t": [2.0]})
    figure = result.plot("predictive")
    values, frequencies = curves(figure.axes[0])["observed"]
    assert {int(v): n for v, n in zip(values, frequencies, strict=True) if n} == dict.fromkeys(range(4), 15)
    assert "new y" in texts(figure)


def test_the_default_suits_the_model():
    defaults = {"coin": "posterior", "reaction_times": "forest", "islands": "evolution"}
    assert {name: plots.suited(example(name))[0] for name in defaults} == defaults


@pytest.mark.parametrize(
    ("model", "kinds"),
    [
        ("chain c { states = 1:30; for n in 1:30 { n -> 1: 1 } }", ["evolution"]),
        (
            "p ~ Beta(2, 2); chain c { transition = [[p, 1 - p], [0.5, 0.5]]; initial = [1, 0]; steps = 5 }",
            ["posterior", "evolution", "diagram", "graph"],
        ),
        ("p ~ Dirichlet([1, 1])", ["posterior", "graph"]),
        ("r ~ Gamma(1, 1); t ~ Censored(Exponential(r), right=[0, 1]); observe t = [1, 2]", ["posterior", "graph"]),
    ],
)
def test_the_kinds_that_suit_can_be_drawn(model, kinds):
    result = run(model)
    assert plots.suited(result) == kinds
    for kind in kinds:
        result.plot(kind)


def test_only_plots_of_draws_warn_that_they_have_not_converged():
    result = example("coin", sampler="mh", draws=20)
    warns = [any("Not converged" in text for text in texts(result.plot(kind))) for kind in ("trace", "graph")]
    assert warns == [True, False]


def test_no_density_is_drawn_for_a_value_with_an_atom():
    assert not curves(run("x ~ Censored(Normal(0, 1), upper=0)").plot().axes[0])


def test_elements_that_failed_are_shown_first():
    draws = np.random.default_rng(1).normal(size=(4, 1000, 50))
    draws[0, :, 37] += 3
    elements, total = pick(with_draws(example("coin"), draws), (), 2)
    assert ([element.name for element in elements], total) == (["q0[1]", "q0[38]"], 50)


@pytest.mark.parametrize("kind", ["posterior", "forest", "trace", "rank", "autocorrelation", "pair"])
@pytest.mark.parametrize("length", [1, 50])
def test_odd_draws_can_be_drawn(kind, length):
    noise = np.random.default_rng(1).normal(size=(1, length))
    odd = np.stack([0 * noise, np.nan * noise, np.where(noise > 0, np.inf, 1e307 * noise), 1e9 + 1e-7 * noise], axis=2)
    assert with_draws(example("coin"), odd).plot(kind)._repr_png_().startswith(b"\x89PNG")


def test_long_runs_and_long_arrays_stay_small(tmp_path):
    random = np.random.default_rng(1)
    long_run = with_draws(example("coin"), random.normal(size=(4, 250_000, 2)))
    long_array = with_draws(example("coin"), random.normal(size=(1, 8, 100_000)))
    for result, kind in [(long_run, "trace"), (long_run, "pair"), (long_array, "forest")]:
        plots.save(result.plot(kind), tmp_path / "plot.svg")
        assert (tmp_path / "plot.svg").stat().st_size < 400_000
    tracemalloc.start()
    long_run.plot("rank")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8_000_000


def test_labels_stay_text_and_settings_stay_as_they_were(tmp_path):
    before, labels = dict(matplotlib.rcParams), [r"$\frac{$", "<script>", "Łódź"]
    figure = grouped(labels).plot("forest")
    assert {f"a[{label}]" for label in labels} <= set(texts(figure))
    for suffix, start in [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")]:
        plots.save(figure, tmp_path / f"plot.{suffix}")
        assert (tmp_path / f"plot.{suffix}").read_bytes().startswith(start)
    assert b"<script>" not in (tmp_path / "plot.SVG").read_bytes()
    assert dict(matplotlib.rcParams) == before


def test_a_label_gets_a_font_or_the_figure_says_that_it_has_none():
    assert fonts.covering("Łódź") == ([style.FONT], set())
    figure = grouped(["\N{SCRIPT SMALL G}", "\U0010fffd"]).plot("forest")  # the first is in matplotlib's STIX fonts
    assert any(len(text.get_fontfamily()) > 1 for text in figure.findobj(Text))
    assert any("No installed font has U+10FFFD" in text for text in texts(figure))


def test_shortening_keeps_both_ends():
    assert style.shortened("abcdefghij", 7) == "abc…hij"
    assert style.shortened("上海市浦东新区", 9) == "上海…新区"


@pytest.mark.parametrize(
    ("name", "kind", "names", "message"),
    [
        ("coin", "trce", (), "did you mean 'trace'"),
        ("coin", "trace", "thta", "did you mean 'theta'"),
        ("coin", "trace", "theta[2]", "no such element"),
        ("coin", "pair", (), "needs two"),
        ("coin", "warmup", (), "no warm-up"),
        ("coin", "predictive", "theta", "not observed"),
        ("islands", "posterior", (), "no draws"),
    ],
)
def test_refusals(name, kind, names, message):
    with pytest.raises(ModelError, match=message):
        example(name).plot(kind, names)


@pytest.mark.parametrize("name", ["plot.jpg", "missing/plot.png"])
def test_a_bad_path_is_refused(name, tmp_path):
    with pytest.raises(ModelError, match="cannot write"):
        plots.check(None, tmp_path / name)


def test_matplotlib_is_imported_only_to_draw_and_pyplot_never():
    script = f"""
import sys, mcdsl
from mcdsl.results import plots
result = mcdsl.run({str(EXAMPLES / "coin.mc")!r})
plots.check(plots.suited(result)[0])
assert "matplotlib" not in sys.modules
assert result.plot()._repr_png_() and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
