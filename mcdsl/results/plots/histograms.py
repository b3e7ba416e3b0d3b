"""Ranges and bins that a heavy tail cannot squash."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mcdsl.results.plots import style
from mcdsl.results.quantity import Floats

MOST_BARS = 60
LARGEST = 1e300  # beyond it, matplotlib's own arithmetic overflows
_MOST_SORTED = 50_000
_FENCE = 3  # in widths of the middle 80%, beyond its ends


def thinned(values: Floats, most: int) -> Floats:
    """Evenly spaced along the last axis."""
    return values[..., :: math.ceil(values.shape[-1] / most)]


def plottable(values: Floats) -> Floats:
    return np.where(np.abs(values) < LARGEST, values, np.nan)


def window(values: Floats) -> tuple[float, float]:
    """All the values but any far tail. It is never empty."""
    sample = thinned(values.ravel(), _MOST_SORTED)
    sample = sample[np.abs(sample) < LARGEST]
    if not len(sample):
        return 0.0, 1.0
    least, low, high, most = np.quantile(sample, [0, 0.1, 0.9, 1], method="nearest").tolist()
    if high > low:
        least, most = max(least, low - _FENCE * (high - low)), min(most, high + _FENCE * (high - low))
    if most - least <= 1e-12 * abs(most) + 1 / LARGEST:
        half = 0.05 * abs(most) if abs(most) > 1 / LARGEST else 0.5
        return least - half, most + half
    return least, most


def bin_edges(values: Floats, discrete: bool, most: int = MOST_BARS) -> Floats:
    return bins_between(*window(values), discrete, values.size, most)


def bins_between(low: float, high: float, discrete: bool, count: int, most: int = MOST_BARS) -> Floats:
    """Edges for `count` values. Bins of whole numbers each span equally many."""
    bins = min(most, max(8, round(2.5 * count ** (1 / 3))))
    if not discrete or max(-low, high) > 2**50:
        return np.linspace(low, high, bins + 1)
    low, high = math.ceil(low), math.floor(high)
    step = 1 if high - low < MOST_BARS else math.ceil((high - low + 1) / bins)
    return np.arange(low, high + step + 1, step, dtype=float) - 0.5


def counts(values: Floats, edges: Floats) -> Floats:
    return np.histogram(values, len(edges) - 1, (edges[0], edges[-1]))[0].astype(float)


def are_bars(edges: Floats) -> bool:
    return bool(edges[1] - edges[0] == 1 and edges[0] % 1 == 0.5)


def fill(axes: Axes, edges: Floats, heights: Floats, label: str = "", colour: str = style.FILL) -> None:
    """As one shape, which is far quicker to draw than a rectangle for each bin."""
    if are_bars(edges):
        heights = np.column_stack([heights, np.zeros(len(heights))]).ravel()[:-1]
        edges = np.column_stack([edges[:-1] + 0.1, edges[1:] - 0.1]).ravel()
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    axes.fill_between(edges, np.append(heights, 0), step="post", color=colour, linewidth=0, label=label)


def histogram(axes: Axes, values: Floats, edges: Floats, label: str = "") -> Floats:
    """Returns the heights: densities among all the values, in view or not."""
    heights: Floats = counts(values, edges) / values.size / np.diff(edges)
    fill(axes, edges, heights, label)
    return heights


def hide_heights(axes: Axes) -> None:
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)
