"""The mode nearest a start, and the curvature there, by Newton's method on differences.

It needs no gradient, and asks for many heights at a time, which is how they are cheapest.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcdsl.plugin import Floats

Heights = Callable[[Floats], Floats]  # the log density at each row, which is never NaN

_MOST_STEPS = 60
_DIFFERENCE = 0.02  # in standard deviations, as far as those are known
_NEAR = 0.02  # squared distance from the mode, likewise
_LENGTHS = np.array([1024, 128, 32, 8, 4, 2, 1.4, 1, 0.7, 0.5, 0.25, 0.1, 0.03, 5e-3, 5e-4, 5e-5])
_ENOUGH_GAIN = 0.95


class Peak(NamedTuple):
    position: Floats
    height: float
    axes: Floats  # position + axes @ z is a draw of the normal approximation, for a standard normal z
    is_reached: bool  # the density curves down in every direction there; otherwise it is only where the climb ended

    @property
    def log_mass(self) -> float:
        """Under that approximation, and up to a constant."""
        return self.height + float(np.linalg.slogdet(self.axes)[1])


@functools.cache
def _stencil(size: int) -> tuple[Floats, Floats, tuple[np.typing.NDArray[np.intp], ...]]:
    """Steps both ways along each axis, steps along each pair of axes, and those pairs."""
    unit, pairs = _DIFFERENCE * np.eye(size), np.triu_indices(size, 1)
    return np.concatenate([unit, -unit]), unit[pairs[0]] + unit[pairs[1]], pairs


def climb(heights: Heights, position: Floats) -> Peak:
    size, height = len(position), heights(position[None])[0]
    singles, doubles, pairs = _stencil(size)
    axes, needs_curvature = np.diag(1 + 1e-6 * np.abs(position)), True
    for _ in range(_MOST_STEPS if np.isfinite(height) else 0):
        rises = (
            heights(position + (np.concatenate([singles, doubles]) if needs_curvature else singles) @ axes.T) - height
        )
        if not np.isfinite(rises).all():  # beside a wall, or the axes are far too long
            is_fine = np.isfinite(rises[:size] + rises[size : 2 * size])
            axes = axes / (4 if is_fine.all() else np.where(is_fine, 1, 16))
            continue
        ahead, behind = rises[:size], rises[size : 2 * size]
        slope, is_peaked = (ahead - behind) / (2 * _DIFFERENCE), False
        if needs_curvature:
            curvature = np.diag(-(ahead + behind))
            curvature[pairs] = curvature[pairs[::-1]] = ahead[pairs[0]] + ahead[pairs[1]] - rises[2 * size :]
            change, is_peaked = _whitening(curvature / _DIFFERENCE**2)
            axes, slope = axes @ change, slope @ change
        is_near = slope @ slope < _NEAR
        if is_near and is_peaked:
            return Peak(position + axes @ slope, height, axes, True)
        length, height = _search_line(heights, position, height, axes @ slope)
        position = position + length * (axes @ slope)
        # A new curvature takes size^2 / 2 heights, so a large one is kept while its steps are about right.
        needs_curvature = size <= 6 or is_near or not 0.25 <= length <= 4
    return Peak(position, height, axes, False)


def _search_line(heights: Heights, start: Floats, height: float, direction: Floats) -> tuple[float, float]:
    """The shortest step that gains nearly the most, since a longer one may land on a plateau. Gives its height too."""
    for lengths in (_LENGTHS, 1e-8 * _LENGTHS, 1e-16 * _LENGTHS):
        gains = heights(start + lengths[:, None] * direction) - height
        if gains.max() > 0:
            best = np.flatnonzero(gains >= _ENOUGH_GAIN * gains.max())[-1]
            return lengths[best], height + gains[best]
    return 0.0, height


def _whitening(curvature: Floats) -> tuple[Floats, bool]:
    """The change of axes that makes its eigenvalues 1 or -1, and whether they are surely all 1."""
    # A unit diagonal keeps the small eigenvalues' digits when the scales differ wildly.
    units = np.maximum(np.abs(np.diag(curvature)), 2e-3) ** -0.5
    values, vectors = np.linalg.eigh(curvature * units * units[:, None])
    was_fair_difference = units.min() > 0.2 and units.max() < 5
    change = units[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1e-3))
    return change, bool(was_fair_difference and values[0] > 0.02)
