"""One chain's states, in a row or a ring, with labelled arrows between them."""

from __future__ import annotations

import cmath
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mcdsl.results.plots import sketch, style
from mcdsl.results.plots.sketch import Curve, Shape

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mcdsl.results.quantity import Flags, Floats, Indices

MOST_LABELLED = 45  # arrows


def draw(axes: Axes, states: Sequence[object], values: Floats, top: float) -> list[complex]:
    """Draws it below `top`, and gives points that bound it."""
    order = _order(values > 0)
    labels, values = [style.shortened(states[n], 16) for n in order], values[np.ix_(order, order)]
    shapes, outwards = _placed(labels, values, top)
    extremes = [corner for shape in shapes for corner in shape.corners]
    for shape, label in zip(shapes, labels, strict=True):
        shape.draw(axes, facecolor="#E3F0F8", edgecolor=style.POSTERIOR, linewidth=1.2)
        sketch.write(axes, shape.centre, label)

    curves: dict[tuple[int, int], Curve] = {}
    for i, j in np.argwhere(values > 0).tolist():
        if i == j:
            curves[i, j] = sketch.loop(shapes[i], outwards[i])
        else:
            bends = [0.17, 0.3, 0.45] if values[j, i] else [0.0, 0.2, -0.2, 0.4, -0.4]
            curves[i, j] = sketch.clear_arc(shapes[i], shapes[j], shapes, bends)
    taken: list[complex] = []
    for (i, j), curve in sorted(curves.items(), key=lambda item: abs(item[1][0] - item[1][-1])):
        sketch.arrow(axes, curve, 0.6 + 1.0 * values[i, j] / values.max(), style.MUTED)
        extremes += list(curve[::20])
        if len(curves) <= MOST_LABELLED:
            text = _number(values[i, j])
            half = complex(sketch.text_width(text, style.SMALL) / 2 + 0.04, 0.11)
            if i == j:
                at = curve[len(curve) // 2] + complex(math.cos(outwards[i]) * half.real, math.sin(outwards[i]) * 0.11)
            else:
                at = _roomiest(curve, [other for other in curves.values() if other is not curve], taken)
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
            sketch.write(axes, at, text, fontsize=style.SMALL, bbox=backing)
            taken.append(at)
            extremes += [at - half, at + half]
    return extremes


def _number(value: float) -> str:
    """Never rounded up to 1, which would say that a move is certain."""
    return f"1 − {1 - value:.2g}" if 0.9995 <= value < 1 - 1e-12 else f"{value:.3g}"


def _order(arrows: Flags) -> Indices:
    """Round the ring. States change places for as long as that leaves fewer arrows crossing, or shorter ones."""
    pairs = np.argwhere(np.triu(arrows | arrows.T, 1))
    places = np.arange(len(arrows))

    def untidiness(places: Indices) -> tuple[int, int]:
        first, last = np.sort(places[pairs], axis=1).T
        crossing = (first[:, None] < first) & (first < last[:, None]) & (last[:, None] < last)
        return int(crossing.sum()), int(np.minimum(last - first, len(places) - last + first).sum())

    while len(pairs) <= MOST_LABELLED:
        order = np.argsort(places)
        moves = itertools.permutations(range(len(order)), 2)
        best = min(
            (np.argsort(np.insert(np.delete(order, i), j, order[i])) for i, j in moves), key=untidiness, default=places
        )
        if untidiness(best) >= untidiness(places):
            break
        places = best
    return np.argsort(places)


def _placed(labels: Sequence[str], values: Floats, top: float) -> tuple[list[Shape], list[float]]:
    """In a row or clockwise round a ring, with the direction in which each has room for a loop."""
    count, height = len(labels), 0.46
    widths = [max(height, sketch.text_width(label) + 0.2) for label in labels]
    if not (np.triu(values, 2).any() or np.tril(values, -2).any()):
        gap = max(widths) + max(
            0.9 * (count < 6), 0.45 + max(sketch.text_width(_number(v), style.SMALL) for v in values.flat)
        )
        centres = [complex((n - (count - 1) / 2) * gap, top - 0.7) for n in range(count)]
        angles = [math.pi / 2] * count
    else:
        for_labels = 0.47 * math.sqrt(min(int(np.count_nonzero(values)), MOST_LABELLED))
        radius = max(for_labels, (max(widths) + (1.2 if count < 8 else 0.7)) / (2 * math.sin(math.pi / count)))
        angles = [math.pi / 2 - 2 * math.pi * n / count for n in range(count)]
        centres = [complex(0, top - radius - 0.7) + cmath.rect(radius, angle) for angle in angles]
    return [Shape(centre, width, height) for centre, width in zip(centres, widths, strict=True)], angles


def _roomiest(curve: Curve, others: Sequence[Curve], labels: Sequence[complex]) -> complex:
    """The place for a label along an arrow: near its middle, but clear of other arrows and labels."""
    shares = np.linspace(0.2, 0.75, 23)
    places = curve[(shares * len(curve)).astype(int)]
    room = np.full(len(places), 0.2)
    for points, clearance in [*((other[::8], 0.0) for other in others), (np.array(labels), 0.18)]:
        room = np.minimum(room, abs(places[:, None] - points).min(axis=1, initial=np.inf) - clearance)
    return complex(places[np.argmax(room - 0.02 * abs(shares - 0.5))])
