"""Intervals of many quantities at once, from the summary's statistics."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcdsl.errors import display_width
from mcdsl.results.plots import histograms, panels, style
from mcdsl.results.plots.elements import Element, Selection, interval, selected
from mcdsl.results.quantity import Floats, Indices

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_MOST_SCALARS, _SCALARS_ACROSS, _MOST_ARRAYS = 10, 5, 6
_MOST_ROWS, _MOST_LISTED, _MOST_DRAWN, _EXTREMES = 30, 600, 800, 8
_ROW, _LISTED_ROW, _LISTED_COLUMN, _CHARACTER = 0.18, 0.115, 2.5, 0.072  # inches
_ABOVE, _BELOW = 0.28, 0.36  # inches, for a title and for an axis


class _Band(NamedTuple):
    """A strip across the figure."""

    height: float
    draw: Callable[[Figure, float, float], None]  # given its top and its height
    width: float = style.WIDTH
    above: float = _ABOVE
    below: float = _BELOW


def draw(figure: Figure, result: Result, names: Sequence[str]) -> None:
    """Each array has a scale of its own. Beside arrays, so has each scalar."""
    everything = selected(result, names)
    scalars = [Element(each.of, 0) for each in everything if not each.of.quantity.shape]
    arrays = [each for each in everything if each.of.quantity.shape]
    if not names:
        scalars, arrays = scalars[: _MOST_SCALARS if arrays else _MOST_ROWS], arrays[:_MOST_ARRAYS]
    tables = [each.elements() for each in arrays if len(each.places) <= _MOST_ROWS] if arrays else [scalars]
    left = 0.3 + _width([style.shortened(element.name) for table in tables for element in table])

    def table(elements: list[Element]) -> _Band:
        return _Band(len(elements) * _ROW + 0.05, partial(_table, elements, left), above=0.05)

    bands = [] if arrays else [table(scalars)]
    if arrays and scalars:
        across = math.ceil(len(scalars) / math.ceil(len(scalars) / _SCALARS_ACROSS))
        for first in range(0, len(scalars), across):
            bands.append(_Band(0.6, partial(_scalars, scalars[first : first + across], max(across, 3)), below=0.5))
    for each in arrays:
        if (count := len(each.places)) <= _MOST_ROWS:
            bands.append(table(each.elements()))
        elif names and count <= _MOST_LISTED:
            columns = min(4, math.ceil(count / 50))
            height, width = math.ceil(count / columns) * _LISTED_ROW, columns * _LISTED_COLUMN
            bands.append(_Band(height, partial(_listing, each, columns), max(width, style.WIDTH)))
        else:
            bands.append(_Band(2.4, partial(_caterpillar, each), below=0.5))
    tops = panels.HEAD + np.cumsum([0, *(band.above + band.height + band.below for band in bands)])
    panels.resize(figure, max(band.width for band in bands), tops[-1])
    for band, top in zip(bands, tops, strict=False):
        band.draw(figure, top + band.above, band.height)
    panels.note(figure, "Medians and 90% intervals", panels.some_of(len(scalars) + len(arrays), len(everything)))
    panels.legend(figure)


def _scalars(elements: Sequence[Element], columns: int, figure: Figure, top: float, height: float) -> None:
    across = (figure.get_figwidth() - 0.3) / columns
    for number, element in enumerate(elements):
        axes = panels.place(figure, 0.3 + number * across, top, across - 0.3, height)
        edges = histograms.bin_edges(element.draws, element.quantity.discrete, 30)
        axes.set_ylim(0, histograms.histogram(axes, element.draws, edges).max() or 1)
        histograms.hide_heights(axes)
        panels.title(axes, element.name)
        panels.caption(axes, interval(element), element.is_failing)


def _table(elements: Sequence[Element], left: float, figure: Figure, top: float, height: float) -> None:
    """A row for each element, with its name and its figures."""
    axes = panels.place(figure, left, top, figure.get_figwidth() - left - 1.9, height)
    _rows(axes, elements, [style.shortened(element.name) for element in elements])
    for row, element in enumerate(elements):
        _beside(axes, row, interval(element), "left", style.SMALL, style.MUTED)


def _listing(selection: Selection, columns: int, figure: Figure, top: float, height: float) -> None:
    """Every element with its label, from the highest to the lowest, on one scale."""
    parts = np.array_split(selection.places[np.argsort(-_figures(selection)[1])], columns)
    across, every = (figure.get_figwidth() - 0.15) / columns, []
    for number, places in enumerate(parts):
        part = Selection(selection.of, places)
        labels = _subscripts(part, 20 if columns > 2 else 28)
        left = 0.2 + 0.8 * _width(labels)
        every.append(axes := panels.place(figure, number * across + left, top, across - left, height))
        _rows(axes, part.elements(), labels, 6.5)
        axes.set_ylim(len(parts[0]) - 0.5, -0.5)
    limits = [axes.get_xlim() for axes in every]
    for axes in every:
        axes.set_xlim(np.min(limits), np.max(limits))
    panels.title(every[0], selection.of.quantity.name)


def _caterpillar(selection: Selection, figure: Figure, top: float, height: float) -> None:
    """All of a long array without labels. If it is sorted, the highest and lowest are beside it with theirs."""
    figures, count, width = _figures(selection), len(selection.places), figure.get_figwidth()
    order = np.argsort(figures[1], kind="stable")
    extremes = Selection(selection.of, selection.places[np.r_[order[:_EXTREMES], order[-_EXTREMES:]][::-1]])
    labels = _subscripts(extremes, 20)
    # Where neighbours are alike, as in a time series, sorting would hide the pattern.
    is_series = selection.of.quantity.labels == (None,) and np.mean(np.diff(figures[1]) ** 2) < 1.2 * figures[1].var()
    x = np.unique(np.linspace(0, count - 1, _MOST_DRAWN).round().astype(np.intp))

    axes = panels.place(figure, 0.7, top, width - (0.9 if is_series else 2.9 + _width(labels)), height)
    _intervals(axes, x + 1, figures[:, x if is_series else order[x]], min(1.2, 200 / len(x)), is_upright=True)
    axes.set_xlabel("position" if is_series else "rank")
    axes.margins(x=0.01)
    axes.grid(axis="y")
    detail = panels.some_of(len(x), count, "elements") or f"{count} elements"
    panels.title(axes, selection.of.quantity.name, f"means of {detail}" if selection.of.quantity.discrete else detail)
    if is_series:
        return
    axes = panels.place(figure, width - 1.9, top, 1.7, height)
    _rows(axes, extremes.elements(), labels)
    axes.axhline(_EXTREMES - 0.5, color=style.MUTED, linewidth=0.7, linestyle=":")
    panels.title(axes, "", f"highest and lowest {_EXTREMES}")


def _rows(axes: Axes, elements: Sequence[Element], labels: Sequence[str], size: float = style.SMALL) -> None:
    figures = np.hstack([_figures(Selection(element.of, np.array([element.place]))) for element in elements])
    _intervals(axes, np.arange(len(labels)), figures, size / 6, is_upright=False)
    for row, label in enumerate(labels):
        _beside(axes, row, label, "right", size, style.INK)
    axes.set_ylim(len(labels) - 0.3, -0.6)
    axes.grid(axis="x")
    histograms.hide_heights(axes)


def _beside(axes: Axes, row: int, text: str, alignment: str, size: float, colour: str) -> None:
    x, along = (1.02 if alignment == "left" else -0.02), axes.get_yaxis_transform()
    axes.text(x, row, text, transform=along, va="center_baseline", ha=alignment, size=size, color=colour)


def _figures(selection: Selection) -> Floats:
    """Rows of lower ends, centres, upper ends, and 1 for a failure to converge."""
    (quantity, statistics, failing), places = selection
    centre = statistics.mean if quantity.discrete else statistics.q50
    return histograms.plottable(np.array([each[places] for each in (statistics.q5, centre, statistics.q95, failing)]))


def _intervals(axes: Axes, at: Indices, figures: Floats, width: float, is_upright: bool) -> None:
    (low, centre, high, failing), order = figures, 1 if is_upright else -1
    for own, colour, label in [(failing == 0, style.POSTERIOR, ""), (failing == 1, style.ALERT, "not converged")]:
        if own.any():
            bars = at[own].repeat(3), np.column_stack([low, high, np.nan * low])[own].ravel()
            axes.plot(*bars[::order], color=colour, linewidth=width, alpha=0.6, solid_capstyle="butt")
            points = at[own], centre[own]
            axes.plot(*points[::order], "o", color=colour, markersize=1 + 2.5 * width, markeredgewidth=0, label=label)


def _subscripts(selection: Selection, width: int) -> list[str]:
    quantity = selection.of.quantity
    return [style.shortened(name[len(quantity.name) + 1 : -1], width) for name in quantity.names(selection.places)]


def _width(labels: Sequence[str]) -> float:
    return _CHARACTER * max(map(display_width, labels), default=0)
