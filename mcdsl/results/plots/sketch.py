"""Nodes and arrows on a sheet whose unit is the inch, so that text and shapes keep their proportions."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.patches import FancyArrowPatch, Polygon
from matplotlib.path import Path
from numpy.typing import NDArray

from mcdsl.errors import display_width
from mcdsl.results.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Curve = NDArray[np.complex128]  # a point is x + iy

_ALONG = np.linspace(0, 1, 121)
_MARGIN, _TITLE, _NOTE = 0.15, 0.3, 0.16
_NARROWEST = 3.9  # which fits the warning that a run did not converge
_CLEARANCE = 0.02


def text_width(text: str, points: float = style.TEXT) -> float:
    return display_width(text) * points * 0.6 / 72


class Shape(NamedTuple):
    """A box. A round one has half circles for ends, and so is a circle if it is as high as it is wide."""

    centre: complex
    width: float
    height: float
    is_round: bool = True

    @property
    def radius(self) -> float:
        return self.height / 2 if self.is_round else 0.02

    @property
    def corners(self) -> tuple[complex, complex]:
        half = complex(self.width, self.height) / 2
        return self.centre - half, self.centre + half

    def distance(self, points: Curve) -> NDArray[np.float64]:
        """Negative inside."""
        offsets = points - self.centre
        across = np.maximum(abs(offsets.real) - self.width / 2 + self.radius, 0)
        up = np.maximum(abs(offsets.imag) - self.height / 2 + self.radius, 0)
        return np.asarray(np.hypot(across, up) - self.radius)

    def draw(self, axes: Axes, **look: Any) -> None:
        inner = complex(self.width / 2 - self.radius, self.height / 2 - self.radius)
        centres = self.centre + np.array([inner, -inner.conjugate(), -inner, inner.conjugate()])
        turns = np.arange(4)[:, None] + _ALONG[::8]
        outline = (centres[:, None] + self.radius * 1j**turns).ravel()
        axes.add_artist(Polygon(np.column_stack([outline.real, outline.imag]), zorder=3, **look))


def _arc(source: Shape, target: Shape, bend: float) -> Curve:
    """From edge to edge. Its middle is `bend` inches to the left of the straight line."""
    start, end = source.centre, target.centre
    control = (start + end) / 2 + 2j * bend * (end - start) / abs(end - start)
    curve = (1 - _ALONG) ** 2 * start + 2 * _ALONG * (1 - _ALONG) * control + _ALONG**2 * end
    return _trimmed(curve, source, target)


def clear_arc(source: Shape, target: Shape, shapes: Sequence[Shape], bends: Sequence[float]) -> Curve:
    """With the first of these bends that keeps clear of the other shapes, or else the one that comes nearest to it."""
    others = [shape for shape in shapes if shape not in (source, target)]
    tried = []
    for bend in bends:
        curve = _arc(source, target, bend)
        room = min((float(shape.distance(curve[::6]).min()) for shape in others), default=math.inf)
        if room > 0.06:
            return curve
        tried.append((room, curve))
    return max(tried, key=lambda each: each[0])[1]


def loop(shape: Shape, angle: float, radius: float = 0.15) -> Curve:
    """From a shape back to itself, on the side that the angle points to."""
    direction = cmath.rect(1, angle)
    ray = shape.centre + direction * _ALONG * shape.width
    centre = ray[shape.distance(ray) < 0][-1] + 0.55 * radius * direction
    return _trimmed(centre - radius * direction * np.exp(-2j * math.pi * _ALONG), shape, shape)


def _trimmed(curve: Curve, source: Shape, target: Shape) -> Curve:
    outside = np.flatnonzero((source.distance(curve) > 0) & (target.distance(curve) > _CLEARANCE))
    fine = np.linspace(outside[0] - 1, outside[-1] + 1, 4 * len(_ALONG))
    curve = np.asarray(np.interp(fine, np.arange(len(curve)), curve))
    return curve[(source.distance(curve) > 0) & (target.distance(curve) > _CLEARANCE)]


def arrow(axes: Axes, curve: Curve, width: float = 0.9, colour: str = style.INK) -> None:
    """The last stretch is straight and as long as the head, which then sits square on the line."""
    head = 6.5 + 1.5 * width
    shaft = curve[: np.flatnonzero(abs(curve - curve[-1]) > 0.6 * head / 72).max(initial=0) + 1]
    points = np.concatenate([shaft[:-1:12], shaft[-1:], curve[-1:]])
    look: dict[str, Any] = {"linewidth": width, "color": colour, "zorder": 2}
    axes.plot(points.real[:-1], points.imag[:-1], solid_capstyle="round", **look)
    tip = Path(np.column_stack([points.real[-2:], points.imag[-2:]]))
    axes.add_artist(FancyArrowPatch(path=tip, arrowstyle="-|>,head_length=0.55", mutation_scale=head, **look))


def write(axes: Axes, at: complex, text: str, **look: Any) -> None:
    axes.text(at.real, at.imag, text, **{"ha": "center", "va": "center_baseline", "zorder": 4, **look})


def fit_sheet(figure: Figure, axes: Axes, extremes: Iterable[complex], title: str, notes: Sequence[str]) -> None:
    """Make the figure just hold these points, with the title and notes above them."""
    points = np.array(list(extremes))
    widest = max([np.ptp(points.real), text_width(title, style.TEXT + 2), *(text_width(n, style.SMALL) for n in notes)])
    half, middle = max(widest / 2 + _MARGIN, _NARROWEST / 2), (points.real.min() + points.real.max()) / 2
    bottom, top = points.imag.min() - 1.5 * _MARGIN, points.imag.max() + _MARGIN
    for note in reversed(notes):
        write(axes, complex(middle, top + 0.05), note, fontsize=style.SMALL, color=style.MUTED)
        top += _NOTE
    write(axes, complex(middle, top + 0.1), title, fontsize=style.TEXT + 2)
    top += _TITLE if title else 0.05
    figure.set_layout_engine(None)
    figure.set_size_inches(2 * half, top - bottom)
    axes.set(position=(0, 0, 1, 1), xlim=(middle - half, middle + half), ylim=(bottom, top))
    axes.set_axis_off()
