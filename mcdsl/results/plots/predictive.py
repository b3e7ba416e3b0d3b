"""The observed data against data that the fitted model draws in their place, and predictions for new rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcdsl.errors import ModelError, did_you_mean
from mcdsl.results.plots import histograms, panels, style
from mcdsl.results.plots.elements import places_of
from mcdsl.results.quantity import Floats, Indices, Quantity

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_MOST_PANELS, _MOST_SEPARATE = 6, 30
_MOST_VALUES, _MOST_REPLICATES, _FEWEST_REPLICATES = 2_500_000, 4000, 20
_BAND = "replicated (90%)"
_CALIBRATION_GROUPS = 10


def draw(figure: Figure, result: Result, names: Sequence[str]) -> None:
    observed = result.fit.observed()
    size = sum(len(quantity.cells) for quantity in observed)
    wanted = min(_MOST_REPLICATES, max(_FEWEST_REPLICATES, _MOST_VALUES // max(size, 1)))
    replicates = result.fit.replicates(math.ceil(wanted / result.chains))
    checks = list(zip(observed, replicates, strict=True))
    parts = [(*_named(checks, name), name) for name in names] or [(*c, c[0].name) for c in checks]
    arrays = {name.partition("[")[0] for *_, name in parts[:_MOST_PANELS]}
    predictions = [each for each in result.predictions.quantities if each.name in arrays] if result.predictions else []
    shown = parts[:_MOST_PANELS]
    count = len(shown) + len(predictions)
    every = panels.grid(figure, count, 1 if count <= 2 else 2, 2.8 if count == 1 else 1.8, left=0.8, below=0.6)
    for axes, (seen, replicated, name) in zip(every, shown, strict=False):
        places = np.array(places_of(seen, name))
        _check(axes, seen, places, replicated.draws[:, :, places].reshape(-1, len(places)))
        panels.title(axes, name, f"{len(places):,} observations" * (len(places) > 1))
    for axes, quantity in zip(every[len(shown) :], predictions, strict=True):
        places = np.arange(min(len(quantity.cells), _MOST_SEPARATE))
        draws = quantity.draws[:, :_MOST_REPLICATES, places].reshape(-1, len(places))
        _separately(axes, quantity, places, draws, style.LIKELIHOOD, "predicted (50%, 90%)")
        panels.title(axes, f"new {quantity.name}", panels.some_of(len(places), len(quantity.cells), "values"))
    chains, length, _ = replicates[0].draws.shape
    panels.note(figure, f"{chains * length:,} replicates", panels.some_of(len(shown), len(parts)))
    panels.legend(figure)


def _named(checks: Sequence[tuple[Quantity, Quantity]], name: str) -> tuple[Quantity, Quantity]:
    by_name, array = {check[0].name: check for check in checks}, name.partition("[")[0]
    if array not in by_name:
        hint = did_you_mean(array, by_name) or f"observed: {', '.join(by_name)}"
        raise ModelError(f"there is no predictive check for '{name}', which is not observed", hint=hint)
    return by_name[array]


def _check(axes: Axes, quantity: Quantity, places: Indices, replicated: Floats) -> None:
    """`replicated` is (replicate, observation)."""
    seen = quantity.draws[0, 0, places]
    if len(seen) == 1:
        edges = histograms.bin_edges(replicated, quantity.discrete)
        histograms.histogram(axes, replicated, edges, "replicated")
        axes.axvline(seen[0], color=style.INK, label="observed")
        axes.set(ylim=(0, None), ylabel="probability" if histograms.are_bars(edges) else "density")
    elif len(seen) <= _MOST_SEPARATE:
        _separately(axes, quantity, places, replicated, style.POSTERIOR, "replicated (50%, 90%)")
        axes.plot(seen, "o", color=style.INK, markersize=4.5, markeredgecolor="white", mew=0.6, label="observed")
    elif quantity.discrete and all(each.min() >= 0 and each.max() <= 1 for each in (seen, replicated)):
        _calibration(axes, seen, replicated)
    else:
        _frequencies(axes, seen, replicated, quantity.discrete)


def _separately(axes: Axes, quantity: Quantity, places: Indices, draws: Floats, colour: str, label: str) -> None:
    low, lower, upper, high = histograms.plottable(np.quantile(draws, [0.05, 0.25, 0.75, 0.95], 0, method="nearest"))
    x = np.arange(len(places))
    axes.vlines(x, low, high, colour, alpha=0.6, linewidth=1.4)
    boxes = np.column_stack([lower, upper, np.nan * x]).ravel()
    axes.plot(
        x.repeat(3),
        boxes,
        color=colour,
        alpha=0.6,
        linewidth=5,
        marker="_",
        markersize=5,
        solid_capstyle="butt",
        label=label,
    )
    inches = axes.get_position().width * style.WIDTH
    labels = [name[len(quantity.name) + 1 : -1] for name in quantity.names(places)]
    room = int(13 * inches / len(x))
    if all(style.shortened(each, max(room, 2)) == each for each in labels):
        axes.set_xticks(x, labels)
    else:
        axes.set_xticks(
            x, [style.shortened(each, 12) for each in labels], rotation=35, ha="right", rotation_mode="anchor"
        )
    axes.set_xlim(-0.6, len(x) - 0.4)


def _frequencies(axes: Axes, seen: Floats, replicated: Floats, discrete: bool) -> None:
    """The bins cover both, so that the model is also seen to give values that the data lack."""
    replicated = histograms.thinned(replicated.T, 400).T
    ranges = [np.array(histograms.window(each)) for each in (seen, replicated[:5])]
    edges = histograms.bins_between(np.min(ranges), np.max(ranges), discrete, len(seen))
    low, high = np.quantile([histograms.counts(each, edges) for each in replicated], [0.05, 0.95], axis=0)
    heights = histograms.counts(seen, edges)
    axes.fill_between(edges, np.append(low, 0), np.append(high, 0), step="post", color=style.FILL, lw=0.5, label=_BAND)
    if histograms.are_bars(edges):
        axes.plot(edges[:-1] + 0.5, heights, "o", color=style.INK, markersize=4, clip_on=False, label="observed")
        axes.locator_params(axis="x", integer=True)
    else:
        axes.stairs(heights, edges, color=style.INK, linewidth=1.1, label="observed")
    outside = len(seen) - int(heights.sum())
    axes.set(
        ylim=(0, None), ylabel="count", xlabel="value" + f" ({outside:,} observed beyond the axis)" * (outside > 0)
    )


def _calibration(axes: Axes, seen: Floats, replicated: Floats) -> None:
    """Nearly any model gets the total of 0s and 1s right, so rows are grouped by how likely it finds a 1.

    Half of the replicates form the groups and the rest judge them, or the grouping would favour their noise.
    """
    order = np.argsort(replicated[::2].mean(axis=0), kind="stable")
    groups = np.array_split(order, min(_CALIBRATION_GROUPS, len(seen) // 10))
    shares = np.array([replicated[-1::-2, group].mean(axis=1) for group in groups])
    expected = shares.mean(axis=1)
    axes.plot(*[[expected.min(), expected.max()]] * 2, ":", color=style.MUTED, linewidth=0.8)
    axes.vlines(expected, *np.quantile(shares, [0.05, 0.95], axis=1), style.FILL, linewidth=6, label=_BAND)
    axes.plot(expected, [seen[group].mean() for group in groups], "o", color=style.INK, markersize=4, label="observed")
    axes.set(xlabel=f"predicted probability, in {len(groups)} groups of rows", ylabel="share of 1s")
