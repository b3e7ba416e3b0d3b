"""Tuning how far each element of a hierarchy is non-centred."""

from __future__ import annotations

import numpy as np

from mcdsl.plugin import Centring, Coordinates, Expr, Floats, Kernel, Machine, Variable, expr
from mcdsl_nuts.density import CompiledDensity
from mcdsl_nuts.laplace import Density

_POOLED_INFORMATION = 3.0  # what the other elements' data count for, in draws that the data dominate
_WINDOWS_FOR_CENTRING = (1, 2, 3, 4)  # the last fits the metric to the coordinates that these settle on


def drawn_in(coordinates: Coordinates, density: Density, start: Floats) -> Floats:
    """The start, with its non-centred variables only as far from zero as the data will bear.

    A prior's draw of a long walk or a wide hierarchy strays so far that, under an exponential, no step is stable.
    """
    non_centred, variables = coordinates.non_centred, coordinates.variables
    is_drawn_in = np.repeat([v in non_centred for v in variables], [v.size for v in variables])
    starts = [np.where(is_drawn_in, start / 2**halvings, start) for halvings in range(10)]
    heights = np.nan_to_num([density(each)[0] for each in starts], nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
    return starts[np.argmax(heights >= heights.max() - len(start))]


class _Estimate:
    """By Stein's identity, the data's precision is the covariance of their gradient with the whole gradient.

    Draws are weighted by the element's conditional variance, since those with a tiny spread say little about the data.
    """

    def __init__(self, variable: Variable, centring: Centring, place: Expr) -> None:
        self._at, self._centring, self._place = variable.indices, centring, place
        self._sums = [expr.state("sum", variable.storage.shape) for _ in range(6)]

    def emit_observe(self, kernel: Kernel, gradient: Expr) -> None:
        centring, at, prior_variance = self._centring, self._at, expr.square(self._centring.spread)
        variance = prior_variance / (1 + centring.ratio(at))
        whole = gradient[self._place] / expr.sqrt(variance)
        of_data = whole + (centring.value - centring.centre) / prior_variance
        terms = [variance * term for term in (1.0, centring.value, prior_variance, whole, of_data, whole * of_data)]
        kernel.set_all((total[at], total[at] + term) for total, term in zip(self._sums, terms, strict=True))

    def take(self, machine: Machine) -> dict[Expr, Floats]:
        """New values for the states, from the draws since the last call."""
        weight, *means = (machine[total].copy() for total in self._sums)
        for total in self._sums:
            machine[total][...] = 0
        value, prior_variance, whole, of_data, product = (total / weight for total in means)
        own = np.maximum(product - whole * of_data, 0)
        precision = (weight * own + _POOLED_INFORMATION) / (weight + _POOLED_INFORMATION / np.median(own))
        target = value + np.where(precision > 0, np.clip(of_data / np.sqrt(precision), -3, 3) / np.sqrt(precision), 0)
        if self._centring.is_sequence:  # without what the later elements pass on
            precision *= 1 - 1 / (1 + precision * prior_variance)
        is_usable = np.isfinite(precision + target).all()
        return {self._centring.precision: precision, self._centring.target: target} if is_usable else {}


class Centrings:
    def __init__(self, coordinates: Coordinates) -> None:
        places = zip(coordinates.maps, coordinates.places, strict=True)
        self._estimates = [_Estimate(each.variable, each.centring, place) for each, place in places if each.centring]

    def emit_observe(self, kernel: Kernel, gradient: Expr) -> None:
        for estimate in self._estimates:
            estimate.emit_observe(kernel, gradient)

    def fit(self, machine: Machine, window: int, density: CompiledDensity, draws: Floats, gradients: Floats) -> None:
        """New settings are new coordinates, so the window's draws and gradients are rewritten in them."""
        settings = [setting for estimate in self._estimates for setting in estimate.take(machine).items()]
        changes = [(machine[state], machine[state].copy(), new) for state, new in settings]
        if not changes or window not in _WINDOWS_FOR_CENTRING:
            return

        def rewritten(position: Floats) -> Floats:
            for state, old, _ in changes:
                state[...] = old
            density.move_to(machine, position)
            for state, _, new in changes:
                state[...] = new
            return density.position(machine)

        current = density.position(machine)
        for draw, gradient in zip(draws, gradients, strict=True):
            draw[...] = rewritten(draw)
            gradient[...] = density.at(machine, draw)[1]
        rewritten(current)
