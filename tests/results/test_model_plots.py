"""The numbers in the plots of surfaces, rejection, chains and the model graph, against independent answers."""

import io
import itertools
from pathlib import Path

import numpy as np
import pytest
from matplotlib.patches import FancyBboxPatch
from scipy import linalg, stats

import mcdsl
from mcdsl.errors import ModelError
from mcdsl.results import plots
from mcdsl.results.plots.dependence import Plate, Role, nodes_of
from mcdsl.results.plots.landscape import Landscape

EXAMPLES = Path(__file__).parents[2] / "examples"
ISLANDS = np.array([[0.9, 0.05, 0.05], [0.1, 0.8, 0.1], [0.04, 0.01, 0.95]])
BRIEF = {"draws": 10, "warmup": 10, "chains": 1}
APART = "a ~ Normal(0, 1); b ~ Normal(0, 1); y ~ Normal(a + b, 1); observe y = 1"


def example(name, **options):
    return mcdsl.run(EXAMPLES / f"{name}.mc", seed=1, **options)


def run(text, data=None, **options):
    return mcdsl.Model.from_string(text).run(data, seed=1, **options)


def line(axes, label):
    (found,) = (each for each in axes.get_lines() if label in each.get_label())
    return found.get_xydata().T


def words(figure):
    return [text.get_text() for axes in figure.axes for text in axes.texts]


def relative(heights):
    return heights / heights.max()


@pytest.fixture(scope="module")
def two_coins():
    return example("two_coins", sampler="mh", save_warmup=True, init={"theta": 0.1})


@pytest.fixture(scope="module")
def islands():
    return example("islands")


def test_two_coins_surfaces_are_products_of_closed_forms(two_coins):
    land = Landscape(two_coins, [])
    x, y = np.meshgrid(land.x, land.y)
    assert land.others == 0
    assert land.prior == pytest.approx(relative(stats.beta(2, 3).pdf(x) * stats.beta(2, 3).pdf(y)))
    assert land.likelihood == pytest.approx(relative(stats.binom.pmf(11, 14, x) * stats.binom.pmf(7, 14, y)))
    assert land.posterior == pytest.approx(relative(stats.beta(13, 6).pdf(x) * stats.beta(9, 10).pdf(y)))


def test_the_density_of_the_draws_has_their_means(two_coins):
    land = Landscape(two_coins, [])
    x, y, heights = land.density_of_draws()
    means = [np.average(x, weights=heights.sum(axis=0)), np.average(y, weights=heights.sum(axis=1))]
    assert means == pytest.approx(land.draws.mean(axis=0), abs=(x[1] - x[0]) / 4)


def test_a_joint_walk_is_drawn_from_its_start_with_no_corners(two_coins):
    path = line(plots.plot(two_coins, "contour").axes[-1], "iterations").T
    assert path[0] == pytest.approx([0.1, 0.1])
    assert np.array_equal(path, two_coins.warmup_draws[0].draws[0, :101])


@pytest.mark.parametrize("names", [["a", "b"], ["b", "a"]])
def test_updates_in_turn_follow_the_axes_in_the_order_that_they_ran(names):
    """From a start with b far from a, only a sweep that moves b first can leave a where it was."""
    text = "a ~ Normal(0, 1); b ~ Normal(a, 0.01)"
    result = run(text, sampler=["a=slice", "b=gibbs"], save_warmup=True, init={"a": 0, "b": 50}, warmup=100, draws=10)
    path = Landscape(result, names).path
    assert ((np.diff(path, axis=0) != 0).sum(axis=1) == 1).all()
    assert dict(zip(names, path[1], strict=True)) == pytest.approx({"a": 0, "b": 0}, abs=0.05)


def test_kept_draws_get_no_corners_as_they_may_be_thinned():
    land = Landscape(run(APART, sampler=["a=slice", "b=slice"], thin=5, **BRIEF), [])
    assert np.array_equal(land.path, land.draws)


def test_a_slice_holds_the_others_at_one_draw_and_ignores_predictions():
    text = "a ~ Normal(0, 1); b ~ Normal(0, 2); c ~ Normal(0, 1); y ~ Normal(a + b + c, 1); observe y = 1\n"
    result = run(text + "next ~ Normal(a, 0.1)", chains=1, draws=501)
    land = Landscape(result, [])
    x, y = np.meshgrid(land.x, land.y)
    (held,) = (value for storage, value in land.held.items() if storage.attr == "c")
    assert held in result["c"]
    expected = stats.norm.pdf(x) * stats.norm.pdf(y, 0, 2) * stats.norm.pdf(1, x + y + held)
    assert land.posterior == pytest.approx(relative(expected))
    assert "other unknown at one central draw" in plots.plot(result, "contour").get_suptitle()


@pytest.mark.parametrize("proposal", [None, "Uniform(0, 1)", "Normal(0.5, 0.5)"])
def test_the_envelope_is_the_runs_own_and_divides_the_trials(proposal):
    result = example("wiggly", sampler="rejection", options={"rejection.proposal": proposal} if proposal else {})
    above, below = plots.plot(result, "rejection").axes

    def wiggly(x):
        return np.where((x > 0) & (x < 1), x * np.cos(71 * x) + np.sin(13 * x) + 2, 0)

    (x, target), (_, envelope) = line(above, "target"), line(above, "envelope")
    assert target == pytest.approx(wiggly(x))
    assert (envelope >= target).all()
    kept, lost = line(above, "accepted"), line(above, "rejected")
    assert (kept[1] <= wiggly(kept[0])).all()
    assert (lost[1] > wiggly(lost[0])).all()
    rate, count = result.plan[0].acceptance, len(kept[0]) + len(lost[0])
    assert len(kept[0]) / count == pytest.approx(rate, abs=5 * np.sqrt(rate * (1 - rate) / count))
    assert stats.ks_2samp(kept[0], result["x"].ravel()).pvalue > 1e-4
    assert f"{100 * rate:.3g}%" in below.get_title("left")
    assert line(below, "normalised")[1].mean() * np.ptp(below.get_xlim()) == pytest.approx(1)


def test_a_given_bound_is_the_envelope():
    options = {"rejection.proposal": "Geometric(0.1)", "rejection.bound": 2}
    result = run("n ~ Poisson(6); y ~ Binomial(n, 0.4); observe y = 3", sampler="rejection", options=options)
    above = plots.plot(result, "rejection").axes[0]
    (x, target), (_, envelope) = line(above, "target"), line(above, "envelope")
    n = np.rint(x)
    assert target == pytest.approx(stats.poisson.pmf(n, 6) * stats.binom.pmf(3, n, 0.4))
    assert envelope == pytest.approx(2 * 0.1 * 0.9**n)


def test_trials_from_the_prior_are_kept_as_often_as_they_give_the_data():
    result = run("p[1:8] ~ Beta(2, 2); y ~ Bernoulli(p[3] * mean(p > 0)); observe y = 1", sampler="rejection")
    above = plots.plot(result, "rejection", ["p[3]"]).axes[0]
    assert stats.kstest(line(above, "accepted")[0], stats.beta(3, 2).cdf).pvalue > 1e-4
    assert stats.kstest(line(above, "rejected")[0], stats.beta(2, 3).cdf).pvalue > 1e-4


def test_the_islands_evolve_by_matrix_powers(islands):
    axes = plots.plot(islands, "evolution").axes[0]
    start = np.array([300_000, 400_000, 100_000])
    expected = np.array([start @ np.linalg.matrix_power(ISLANDS, step) for step in range(81)])
    assert pytest.approx(expected) == np.array([line(axes, f"{state}:")[1] for state in "ABC"]).T
    levels = [each.get_ydata()[0] for each in axes.get_lines()[1::2]]
    assert levels == pytest.approx(start @ np.linalg.matrix_power(ISLANDS, 5000))


def test_a_queue_evolves_by_the_matrix_exponential():
    times, empty = plots.plot(example("queue"), "evolution").axes[0].get_lines()[0].get_xydata().T
    rates = np.diag([2.0] * 10, 1) + np.diag([3.0] * 10, -1)
    rates -= np.diag(rates.sum(axis=1))
    assert empty[::10] == pytest.approx([linalg.expm(rates * time)[0, 0] for time in times[::10]])


def test_a_chain_with_random_entries_shows_posterior_means():
    text = "p ~ Beta(2, 6)\nchain c { states = [well, dead]; well -> dead: p; well -> well: rest; initial = well }"
    result = run(text + "\nlife = hitting_time(c, dead)", chains=1, draws=100)
    steps, well = line(plots.plot(result, "evolution").axes[0], "well")
    assert well == pytest.approx(((1 - result["p"].reshape(-1, 1)) ** steps).mean(axis=0))
    assert f"{result['p'].mean():.3g}" in words(plots.plot(result, "diagram"))


def test_the_diagram_labels_every_arrow(islands):
    labels = [text for text in words(plots.plot(islands, "diagram")) if text[0] == "0"]
    assert sorted(map(float, labels)) == sorted(ISLANDS.flat)


def test_thousands_of_states_give_a_few_lines_and_no_diagram():
    result = run("chain c { states = 1:3000; for n in 1:2999 { n -> n + 1: 1 }; initial = 1; steps = 5 }")
    assert "12 fullest of 3,000" in plots.plot(result, "evolution").axes[0].get_title("left")
    with pytest.raises(ModelError, match="3,000 states, and the limit"):
        plots.plot(result, "diagram")


@pytest.mark.parametrize("kind", ["evolution", "diagram"])
def test_labels_stay_text(kind):
    result = run('chain c { states = ["$x^$", "_é"]; transition = [[0.5, 0.5], [1, 0]] }')
    figure = plots.plot(result, kind)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    texts = [text.get_text() for text in figure.findobj(lambda each: hasattr(each, "get_text"))]
    assert all(any(text.startswith(label) for text in texts) for label in ("$x^$", "_é"))


def test_sizes_and_vector_values_make_no_edges_or_plates():
    nodes = nodes_of(example("topics", **BRIEF).fit)
    assert {name: (set(node.parents), [plate.size for plate in node.plates]) for name, node in nodes.items()} == {
        "usage": (set(), [2]),
        "blend": (set(), [8]),
        "topic": ({"blend"}, [120]),
        "word": ({"usage", "topic"}, [120]),
        "next_is_first": ({"usage", "blend"}, []),
    }


def test_crossed_plates_hold_their_members_and_no_others():
    text = """ybar = mean(w); m ~ Normal(ybar, 1); w ~ Normal(m, 1); s ~ HalfNormal(1)
    a[1:I] ~ Normal(m, s); b[1:J] ~ Normal(0, s); factor -sum(a)^2
    for i in 1:I { for j in 1:J { cell[i, j] = a[i] + b[j]; y[i, j] ~ Normal(cell[i, j], 1) } }"""
    result = run(text, {"I": 3, "J": 2, "w": [1, 2, 3, 4], "y": [[1, 2], [np.nan, 1], [0, 1]]}, **BRIEF)
    nodes = nodes_of(result.fit)
    assert nodes["m"].parents == []
    assert (nodes["w"].role, nodes["y"].role) == (Role.OBSERVED, Role.PARTLY_OBSERVED)
    assert (set(nodes["y"].parents), nodes["y"].plates) == ({"a", "b"}, (Plate(3, "I"), Plate(2, "J")))
    assert [node.parents for node in nodes.values() if node.role is Role.FACTOR] == [["a"]]

    (axes,) = plots.plot(result, "graph").axes
    places = {text.get_text(): text.get_position() for text in axes.texts if text.get_text() in nodes}
    boxes = [patch.get_bbox() for patch in axes.patches if isinstance(patch, FancyBboxPatch)]
    held = ["".join(sorted(name for name, at in places.items() if box.contains(*at))) for box in boxes]
    assert sorted(held) == ["ay", "b", "w", "y"]


def test_a_graph_that_can_be_drawn_without_crossings_is():
    text = "a ~ Normal(0, 1); b ~ Normal(0, 1); c ~ Normal(0, 1); d ~ Normal(0, 1)\n"
    result = run(text + "x ~ Normal(a + c, 1); y ~ Normal(b + d, 1); z ~ Normal(a + d, 1)", **BRIEF)
    at = {each.get_text(): each.get_position()[0] for each in plots.plot(result, "graph").axes[0].texts}
    for (p, q), (r, s) in itertools.combinations(["ax", "cx", "by", "dy", "az", "dz"], 2):
        assert (at[p] - at[r]) * (at[q] - at[s]) >= 0


@pytest.mark.parametrize(
    ("kind", "names", "cause"),
    [
        ("contour", ["theta[1]"], "takes two elements"),
        ("surface", ["theta[1]", "difference"], "not an unobserved random variable"),
        ("rejection", [], "nothing in this run was drawn under an envelope"),
        ("evolution", [], "the model has none"),
        ("graph", ["tail"], "not a node"),
    ],
)
def test_an_unsuitable_plot_is_refused(two_coins, kind, names, cause):
    with pytest.raises(ModelError, match=cause):
        plots.plot(two_coins, kind, names)


@pytest.mark.parametrize("kind", ["contour", "surface", "graph"])
def test_it_renders(two_coins, kind):
    plots.plot(two_coins, kind).savefig(io.BytesIO(), format="png", dpi=30)
