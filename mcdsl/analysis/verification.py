"""A numerical check of a derived conditional against the model's own factors, which share none of its algebra."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.analysis.unconstrained import FreeScale
from mcdsl.expr import Expr
from mcdsl.graph import Factor, Values, Variable

_POINTS = np.array([-0.83, -0.21, 0.37, 1.09])  # on the free scale; irregular, so that no symmetry hides an error
_FAR = 1e12  # where the highest power shows, however far from the other points the density peaks
_COUNTS = np.array([1.0, 0.0, 2.0, 7.0, 1000.0])  # above the lower bound
_MATRIX_SCALES = (1.0, 0.4, 2.3, 1e-3, 1e6)
_TOLERANCE, _ROUNDING = 1e-7, 1e-14


def is_conditional(
    variable: Variable,
    factors: Sequence[Factor],
    state: Values,
    log_density: Callable[[Expr], Expr],
    lower: Expr,
    upper: Expr,
) -> bool:
    """Whether the joint log density and the claimed one differ by a constant, in a few elements at a valid state."""
    point = ex.index(len(_POINTS) + 1)
    near = FreeScale(lower, upper).from_free(ex.data(np.append(_POINTS, 2.0))[point])
    far = ex.select(ex.is_finite(upper), ex.select(ex.is_finite(lower), near, near - _FAR), near + _FAR)
    trials = ex.select(point < len(_POINTS), near, far)
    if variable.discrete:
        trials = ex.minimum(ex.ceil(lower) + ex.data(_COUNTS)[point], ex.floor(upper))
    claims = ex.tabulate([point], log_density(trials))
    places = _some_places(variable.storage.shape)

    def agrees_at(at: tuple[np.intp, ...]) -> bool:
        given = state | dict(zip(variable.indices, map(np.asarray, at), strict=True))
        values, claimed = ex.evaluate(trials, [point], given), ex.evaluate(claims, (), given)
        with np.errstate(all="ignore"):
            relative = _TOLERANCE + _ROUNDING * abs(values[0]) / np.ptp(values[:-1])
        return _agrees(factors, [_with(state, variable, at, value) for value in values], claimed, relative)

    return ex.decided(lambda: all(map(agrees_at, places)))


def is_matrix_conditional(variable: Variable, factors: Sequence[Factor], state: Values, log_density: Expr) -> bool:
    """The same for positive definite matrices. `log_density` is that of the one at the variable's leading indices."""
    size, generator = variable.storage.shape[-1], np.random.default_rng(0)
    roots = generator.normal(size=(len(_MATRIX_SCALES), size, 2 * size + 2))
    values = [scale * root @ root.T / size for scale, root in zip(_MATRIX_SCALES, roots, strict=True)]
    for at in _some_places(variable.storage.shape[:-2]):
        states = [_with(state, variable, at, value) for value in values]
        which = dict(zip(variable.indices, map(np.asarray, at), strict=False))
        claimed = np.array([ex.evaluate(log_density, (), each | which) for each in states])
        if not _agrees(factors, states, claimed, _TOLERANCE):
            return False
    return True


def _some_places(shape: tuple[int, ...]) -> list[tuple[np.intp, ...]]:
    size = math.prod(shape)
    return [np.unravel_index(cell, shape) for cell in sorted({0, size * 5 // 8, size - 1})]


def _with(state: Values, variable: Variable, at: tuple[np.intp, ...], value: NDArray[np.float64]) -> Values:
    storage = np.array(state[variable.storage])
    storage[at] = value
    return state | {variable.storage: storage}


def _agrees(factors: Sequence[Factor], states: Sequence[Values], claimed: NDArray[np.float64], relative: float) -> bool:
    """The last state is the far one, whose size must not loosen the test of the others."""
    rows = [[ex.evaluate(factor.log_density, factor.rows, state) for factor in factors] for state in states]
    with np.errstate(all="ignore"):
        # Differences are taken row by row, so rows that do not read the element add no rounding error.
        changes = [[other - first for other, first in zip(own, rows[0], strict=True)] for own in rows]
        actual = np.array([sum(change.sum() for change in own) for own in changes])
        size = sum(np.abs(first[change != 0]).sum() for first, change in zip(rows[0], changes[1], strict=True))
        allowed = relative * (1 + np.maximum(np.abs(actual), np.abs(actual[:-1]).max()))
        allowed += _ROUNDING * (size + np.abs(claimed[:-1]).max())
        return bool(np.isfinite(allowed).all() and np.all(np.abs(actual - (claimed - claimed[0])) <= allowed))
