"""Intervals of many quantities at once, from the summary's statistics and not from the draws."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcdsl.errors import display_width
from mcdsl.results.plots import histograms, panels, style
from mcdsl.results.plots.elements import Element, Selection, interval, selected
from mcdsl.results.quantity import Flags, Floats, Indices

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_MOST_SCALARS, _MOST_ARRAYS = 10, 6
_MOST_ROWS, _MOST_LISTED, _MOST_DRAWN, _EXTREMES = 30, 600, 800, 8
_ROW, _LISTED_ROW, _AXIS, _TITLE, _CHARACTER = 0.18, 0.115, 0.34, 0.28, 0.072  # inches
_FIGURES = 1.9  # inches, for the numbers beside a row


class Intervals(NamedTuple):
    low: Floats
    centre: Floats
    high: Floats
    failing: Flags

    @staticmethod
    def of(selection: Selection) -> Intervals:
        (quantity, statistics, failing), places = selection
        centre = statistics.mean if quantity.discrete else statistics.q50
        low, centre, high = (histograms.plottable(each[places]) for each in (statistics.q5, centre, statistics.q95))
        return Intervals(low, centre, high, failing[places])


def draw(figure: Figure, result: Result, names: Sequence[str]) -> None:
    """Each scalar and each array has a scale of its own."""
    everything = selected(result, names)
    scalars = [each for each in everything if not each.of.quantity.shape]
    arrays = [each for each in everything if each.of.quantity.shape]
    shown = everything if names else scalars[:_MOST_SCALARS] + arrays[:_MOST_ARRAYS]
    short = [each for each in shown if len(each.places) <= _MOST_ROWS]
    left = 0.3 + _width([name for each in short for name in _names(each)])
    heights = [_height(each, bool(names)) for each in shown]
    panels.resize(figure, style.WIDTH, panels.HEAD + sum(heights) + 0.1)
    top = panels.HEAD + 0.05
    for each, height in zip(shown, heights, strict=True):
        if len(each.places) <= _MOST_ROWS:
            axes = panels.place(figure, left, top, style.WIDTH - left - _FIGURES, height - _AXIS)
            _rows(axes, each, _names(each))
            for row, place in enumerate(each.places.tolist()):
                _beside(axes, 1.02, row, interval(Element(each.of, place)), color=style.MUTED)
        elif _is_listed(each, bool(names)):
            _columns(figure, each, top + _TITLE, height - _TITLE - _AXIS)
        else:
            _caterpillar(figure, each, top + _TITLE, height - _TITLE - _AXIS - 0.15)
        top += height
    means = "means of whole numbers" * any(each.of.quantity.discrete for each in shown)
    panels.note(figure, "Medians and 90% intervals", means, panels.some_of(len(shown), len(everything)))
    panels.legend(figure)


def _is_listed(selection: Selection, is_named: bool) -> bool:
    return is_named and len(selection.places) <= _MOST_LISTED


def _height(selection: Selection, is_named: bool) -> float:
    count = len(selection.places)
    if count <= _MOST_ROWS:
        return count * _ROW + _AXIS
    if _is_listed(selection, is_named):
        return math.ceil(count / _column_count(count)) * _LISTED_ROW + _TITLE + _AXIS
    return 2.4 + _TITLE + _AXIS + 0.15


def _column_count(count: int) -> int:
    return min(4, math.ceil(count / 50))


def _columns(figure: Figure, selection: Selection, top: float, height: float) -> None:
    """Every element with its label, from the highest to the lowest, on one scale."""
    intervals = Intervals.of(selection)
    parts = np.array_split(selection.places[np.argsort(-intervals.centre)], _column_count(len(selection.places)))
    across, first = (style.WIDTH - 0.15) / len(parts), None
    for number, places in enumerate(parts):
        part = Selection(selection.of, places)
        labels = _labels(part, 16 if len(parts) > 2 else 28)
        left = 0.2 + 0.8 * _width(labels)
        axes = panels.place(figure, number * across + left, top, across - left, height)
        if first is None:
            panels.title(first := axes, selection.of.quantity.name)
        else:
            axes.sharex(first)
        _rows(axes, part, labels, 6.5)
        axes.set_ylim(len(parts[0]) - 0.5, -0.5)


def _caterpillar(figure: Figure, selection: Selection, top: float, height: float) -> None:
    """All of a long array without labels, and beside it the highest and lowest elements with theirs."""
    intervals, count = Intervals.of(selection), len(selection.places)
    order = np.argsort(intervals.centre, kind="stable")
    extremes = Selection(selection.of, selection.places[np.r_[order[:_EXTREMES], order[-_EXTREMES:]][::-1]])
    labels = _labels(extremes, 20)
    axes = panels.place(figure, 0.7, top, style.WIDTH - 2.9 - _width(labels), height)
    is_series = _is_series(selection, intervals.centre)
    x = np.unique(np.linspace(0, count - 1, _MOST_DRAWN).round().astype(np.intp))
    _intervals(axes, x + 1, intervals, x if is_series else order[x], min(1.4, 200 / len(x)), is_upright=True)
    axes.set_xlabel("position" if is_series else "rank")
    axes.margins(x=0.01)
    axes.grid(axis="y")
    panels.title(axes, selection.of.quantity.name, panels.some_of(len(x), count, "elements") or f"{count} elements")
    axes = panels.place(figure, style.WIDTH - 1.9, top, 1.7, height)
    _rows(axes, extremes, labels)
    axes.axhline(_EXTREMES - 0.5, color=style.MUTED, linewidth=0.7, linestyle=":")
    panels.title(axes, "", f"highest and lowest {_EXTREMES}")


def _is_series(selection: Selection, centres: Floats) -> bool:
    """Whether neighbours are alike, as in a time series, so that sorting would hide the pattern."""
    is_vector = selection.of.quantity.labels == (None,)
    return is_vector and bool(np.mean(np.diff(centres) ** 2) < 0.6 * np.var(centres))


def _rows(axes: Axes, selection: Selection, labels: Sequence[str], size: float = style.SMALL) -> None:
    rows = np.arange(len(labels))
    _intervals(axes, rows, Intervals.of(selection), rows, 1.4 if size == style.SMALL else 1.0, is_upright=False)
    for row, label in enumerate(labels):
        _beside(axes, -0.02, row, label, size, ha="right")
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(len(rows) > 1, axis="x")
    histograms.hide_heights(axes)


def _beside(
    axes: Axes, x: float, row: int, text: str, size: float = style.SMALL, color: str = style.INK, ha: str = "left"
) -> None:
    axes.text(x, row, text, transform=axes.get_yaxis_transform(), va="center_baseline", ha=ha, size=size, color=color)


def _intervals(axes: Axes, at: Indices, intervals: Intervals, chosen: Indices, width: float, is_upright: bool) -> None:
    low, centre, high, failing = (each[chosen] for each in intervals)
    for own, colour, label in [(~failing, style.POSTERIOR, ""), (failing, style.ALERT, "not converged")]:
        if own.any():
            bars = at[own].repeat(3), np.column_stack([low[own], high[own], np.nan * low[own]]).ravel()
            order = 1 if is_upright else -1
            axes.plot(*bars[::order], color=colour, linewidth=width, alpha=0.6, solid_capstyle="butt")
            points = (at[own], centre[own])[::order]
            axes.plot(*points, "o", color=colour, markersize=1 + 2.3 * width, markeredgewidth=0, label=label)


def _names(selection: Selection) -> list[str]:
    return [style.shortened(name) for name in selection.of.quantity.names(selection.places)]


def _labels(selection: Selection, width: int) -> list[str]:
    """Just the subscripts, where a title names the array."""
    quantity = selection.of.quantity
    return [style.shortened(name[len(quantity.name) + 1 : -1], width) for name in quantity.names(selection.places)]


def _width(labels: Sequence[str]) -> float:
    return _CHARACTER * max(map(display_width, labels), default=0)
