"""The observed data against data that the fitted model draws in their place, and predictions for new rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcdsl.errors import ModelError, did_you_mean, display_width
from mcdsl.results import storage
from mcdsl.results.plots import histograms, panels, style
from mcdsl.results.plots.elements import places_of
from mcdsl.results.quantity import Floats, Indices, Quantity

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_MOST_ARRAYS, _MOST_SEPARATE, _MOST_ROWS = 4, 30, 500
_MOST_VALUES, _MOST_REPLICATES, _FEWEST_REPLICATES = 2_500_000, 4000, 20
_CALIBRATION_GROUPS = 10


class _Check(NamedTuple):
    name: str
    quantity: Quantity
    places: Indices
    seen: Floats
    replicated: Floats  # (replicate, observation)


def draw(figure: Figure, result: Result, names: Sequence[str]) -> None:
    observed = {quantity.name: quantity for quantity in result.fit.observed()}
    size = sum(len(quantity.cells) for quantity in observed.values())
    wanted = min(_MOST_REPLICATES, max(_FEWEST_REPLICATES, _MOST_VALUES // max(size, 1)))
    replicates = {quantity.name: quantity for quantity in result.fit.replicates(math.ceil(wanted / result.chains))}
    checks = [_check(name, observed, replicates) for name in names or list(observed)[:_MOST_ARRAYS]]
    views = [(view, check) for check in checks for view in _views(check)]
    arrays = {check.quantity.name for check in checks}
    predictions = [each for each in result.predictions.quantities if each.name in arrays] if result.predictions else []
    count = len(views) + len(predictions)
    every = panels.grid(figure, count, 2, 2.5 if count <= 2 else 1.9, left=0.8, below=0.62)
    for axes, (view, check) in zip(every, views, strict=False):
        panels.title(axes, check.name, view(axes, check))
    for axes, quantity in zip(every[len(views) :], predictions, strict=True):
        places = np.arange(min(len(quantity.cells), _MOST_SEPARATE))
        draws = storage.picked(quantity.draws[:, :_MOST_REPLICATES], places).reshape(-1, len(places))
        _boxes(axes, quantity, places, draws, style.LIKELIHOOD, "predicted")
        panels.title(axes, f"new {quantity.name}", panels.some_of(len(places), len(quantity.cells), "values"))
    left_out = "" if names else panels.some_of(len(checks), len(observed))
    panels.note(
        figure, "90% intervals" * (len(checks[0].seen) > 1), f"{len(checks[0].replicated):,} replicates", left_out
    )
    panels.legend(figure)


def _check(name: str, observed: Mapping[str, Quantity], replicates: Mapping[str, Quantity]) -> _Check:
    if (array := name.partition("[")[0]) not in observed:
        hint = did_you_mean(array, observed) or f"observed: {', '.join(observed)}"
        raise ModelError(f"there is no predictive check for '{name}', which is not observed", hint=hint)
    places = np.array(places_of(observed[array], name))
    replicated = replicates[array].draws.take(places, axis=2).reshape(-1, len(places))
    return _Check(name, observed[array], places, observed[array].draws[0, 0, places], replicated)


def _views(check: _Check) -> list[Callable[[Axes, _Check], str]]:
    """Each draws one panel, and returns a detail for its title."""
    if len(check.seen) == 1:
        return [_single]
    if len(check.seen) <= _MOST_SEPARATE:
        return [_separately]
    if check.quantity.discrete and all(each.min() >= 0 and each.max() <= 1 for each in (check.seen, check.replicated)):
        return [_calibration]
    return [_frequencies, _against_predictions]


def _single(axes: Axes, check: _Check) -> str:
    edges = histograms.bin_edges(check.replicated, check.quantity.discrete)
    histograms.histogram(axes, check.replicated, edges, "replicated")
    axes.axvline(check.seen[0], color=style.INK, label="observed")
    axes.set(ylim=(0, None), ylabel="probability" if histograms.are_bars(edges) else "density")
    return f"{np.mean(check.replicated >= check.seen[0]):.0%} are at least as large"


def _separately(axes: Axes, check: _Check) -> str:
    _boxes(axes, check.quantity, check.places, check.replicated, style.FILL, "replicated")
    axes.plot(check.seen, "o", color=style.INK, markersize=4, label="observed")
    return "boxes hold 50%"


def _boxes(axes: Axes, quantity: Quantity, places: Indices, draws: Floats, colour: str, label: str) -> None:
    low, lower, upper, high = histograms.plottable(np.quantile(draws, [0.05, 0.25, 0.75, 0.95], 0, method="nearest"))
    x = np.arange(len(places))
    axes.vlines(x, low, high, colour, linewidth=1.6, label=label)
    axes.bar(x, upper - lower, min(0.6, 0.03 * len(x)), lower, color=colour, edgecolor=colour, zorder=2)
    axes.use_sticky_edges = False
    labels = [name[len(quantity.name) + 1 : -1] for name in quantity.names(places)]
    room = max(2, int(13 * axes.get_position().width * style.WIDTH / len(x)))
    if max(map(display_width, labels)) <= room:
        axes.set_xticks(x, labels)
    else:
        short = [style.shortened(each, 12) for each in labels]
        axes.set_xticks(x, short, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.6, len(x) - 0.4)


def _frequencies(axes: Axes, check: _Check) -> str:
    """The bins cover both, so that the model is also seen to give values that the data lack."""
    seen, replicated = check.seen, histograms.thinned(check.replicated.T, 400).T
    ranges = [histograms.window(each) for each in (seen, replicated[:5])]
    edges = histograms.bins_between(np.min(ranges), np.max(ranges), check.quantity.discrete, len(seen), 40)
    low, high = np.quantile([histograms.counts(each, edges) for each in replicated], [0.05, 0.95], axis=0)
    heights, middles = histograms.counts(seen, edges), edges[:-1] + np.diff(edges) / 2
    axes.bar(middles, high - low, 0.85 * np.diff(edges), low, color=style.FILL)
    axes.plot(middles, heights, "o", color=style.INK, markersize=3.2, clip_on=False, label="observed")
    axes.locator_params(integer=check.quantity.discrete)
    outside = len(seen) - int(heights.sum())
    axes.set(ylim=(0, None), ylabel="count", xlabel="value" + f" ({outside:,} beyond the axis)" * (outside > 0))
    return f"{len(seen):,} observations"


def _against_predictions(axes: Axes, check: _Check) -> str:
    chosen = np.random.default_rng(0).permutation(len(check.seen))[:_MOST_ROWS]
    replicated, seen = histograms.plottable(check.replicated[:, chosen]), check.seen[chosen]
    low, median, high = np.quantile(replicated, [0.05, 0.5, 0.95], axis=0, method="nearest")
    centre = replicated.mean(axis=0) if check.quantity.discrete else median
    axes.vlines(centre, low, high, style.FILL, linewidth=1.6, label="replicated")
    axes.plot(centre, seen, "o", color=style.INK, markersize=3.2 if len(seen) < 100 else 1.8)
    rows = panels.some_of(len(seen), len(check.seen), "rows")
    along = f"predicted {'mean' if check.quantity.discrete else 'median'}" + f" ({rows})" * bool(rows)
    axes.set(xlabel=along, ylabel="value")
    return f"{np.mean((low <= seen) & (seen <= high)):.0%} inside"


def _calibration(axes: Axes, check: _Check) -> str:
    """Nearly any model gets the total of 0s and 1s right, so rows are grouped by how likely it finds a 1.

    Half of the replicates form the groups and the rest judge them, or the grouping would favour their noise.
    """
    seen, replicated = check.seen, check.replicated
    order = np.argsort(replicated[::2].mean(axis=0), kind="stable")
    groups = np.array_split(order, min(_CALIBRATION_GROUPS, len(seen) // 10))
    shares = np.array([replicated[1::2, group].mean(axis=1) for group in groups])
    expected, (low, high) = shares.mean(axis=1), np.quantile(shares, [0.05, 0.95], axis=1)
    axes.plot(*[[expected.min(), expected.max()]] * 2, ":", color=style.MUTED, linewidth=0.8)
    axes.vlines(expected, low, high, style.FILL, linewidth=6, label="replicated")
    axes.plot(expected, [seen[group].mean() for group in groups], "o", color=style.INK, markersize=4, label="observed")
    axes.set(xlabel=f"predicted probability, in {len(groups)} groups of rows", ylabel="share of 1s")
    return f"{len(seen):,} observations"
