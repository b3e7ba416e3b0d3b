"""The draws of each two quantities against each other, with divergences marked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mcdsl.errors import ModelError
from mcdsl.results.plots import histograms, panels, style
from mcdsl.results.plots.elements import Element, pick
from mcdsl.results.quantity import Floats

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_MOST_SHOWN, _MOST_NAMED = 4, 8
_MOST_POINTS, _MOST_DIVERGENCES = 3000, 500
_LEFT, _BELOW, _GAP = 0.85, 0.55, 0.15  # inches


class _Scale(NamedTuple):
    label: str
    values: Floats  # of the draws in view, then of the divergent ones
    limits: tuple[float, float]


def draw(figure: Figure, result: Result, names: Sequence[str]) -> None:
    elements, total = pick(result, names, _MOST_NAMED if names else _MOST_SHOWN)
    if len(elements) < 2:
        raise ModelError(f"a pair plot needs two quantities, but there is only '{elements[0].name}'")
    size = elements[0].draws.size
    divergent = np.flatnonzero(result.sample_stats.get("diverging", ()))
    random = np.random.default_rng(0)
    ordinary = random.choice(size, min(size, _MOST_POINTS), replace=False)
    marked = random.choice(divergent, min(len(divergent), _MOST_DIVERGENCES), replace=False)
    scales = [_scale(element, np.r_[ordinary, marked], random) for element in elements]

    count = len(scales) - 1
    side = min(3.9, (style.WIDTH - _LEFT) / count)
    panels.resize(figure, _LEFT + count * side + 0.1, panels.HEAD + count * side + _BELOW)
    for row, y in enumerate(scales[1:]):
        for column, x in enumerate(scales[: row + 1]):
            axes = panels.place(figure, _LEFT + column * side, panels.HEAD + row * side + _GAP, *[side - _GAP] * 2)
            points = np.array([x.values, y.values])
            plain, red = np.split(points, [len(ordinary)], axis=1)
            axes.plot(
                *plain, "o", color=style.POSTERIOR, alpha=0.25, markersize=2.4, markeredgewidth=0, rasterized=True
            )
            if len(marked):
                label = f"divergences ({len(divergent):,})"
                axes.plot(
                    *red, "o", color=style.ALERT, markersize=3.6, mec="white", mew=0.3, label=label, rasterized=True
                )
            axes.set(xlim=x.limits, ylim=y.limits)
            axes.tick_params(labelleft=column == 0, labelbottom=row == count - 1)
            if column == 0:
                axes.set_ylabel(style.shortened(y.label, int(12 * side)))
            if row == count - 1:
                axes.set_xlabel(style.shortened(x.label, int(12 * side)))
    panels.note(figure, panels.some_of(len(elements), total))
    panels.legend(figure)


def _scale(element: Element, chosen: np.typing.NDArray[np.intp], random: np.random.Generator) -> _Scale:
    """A positive quantity that spans orders of magnitude is shown by its logarithm, which opens a funnel's neck."""
    label, values = element.name, histograms.plottable(element.draws.flat[chosen])
    statistics, place = element.of.statistics, element.place
    if element.quantity.discrete:
        values = values + random.uniform(-0.25, 0.25, len(values))
    elif values.min() > 0 and statistics.q95[place] > 15 * statistics.q5[place] and _is_skewed(element):
        label, values = f"log({label})", np.log(values)
    low, high = histograms.window(values)
    return _Scale(label, values, (low - 0.04 * (high - low), high + 0.04 * (high - low)))


def _is_skewed(element: Element) -> bool:
    statistics, place = element.of.statistics, element.place
    return bool(statistics.q95[place] - statistics.q50[place] > 1.5 * (statistics.q50[place] - statistics.q5[place]))
