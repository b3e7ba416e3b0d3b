"""A proposal that is fitted by importance sampling, and the tests of whether it covers the posterior.

It is a mixture of normals with one centre and shape but many scales. The widest are 30 times the main one, and their
shares are held above a polynomial tail, as a Student t's would be. Unlike a t's, its draws need no gamma variate, and
its shares can follow the posterior's own spread of distances.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mcdsl.plugin import Floats
from mcdsl_mh.climbing import Heights, Peak

_FIRST_SHARES = np.array([0.05, 0.45, 0.25, 0.12, 0.07, 0.04, 0.015, 0.005])
_LEAST_SHARES = np.array([0.0, 0.0, 0.02, 0.02, 0.015, 0.01, 0.004, 0.002])
COMPONENTS, _WIDEST = len(_FIRST_SHARES), 30.0
_MOST_ROUNDS, _GOOD_ENOUGH, _LEAST_GAIN = 6, 0.6, 1.15
HEAVIEST_TAIL = 0.5  # of the weights; past it their variance is infinite, and a chain sticks where they are large


class Proposal(NamedTuple):
    centre: Floats
    axes: Floats
    shares: Floats

    @property
    def scales(self) -> Floats:
        """A normal's mass is in a shell, which is thinner the more dimensions it has. Neighbours' shells overlap."""
        step = min(0.45, 0.9 / math.sqrt(len(self.centre)))
        return np.exp([-step, 0, step, *np.geomspace(2 * step, math.log(_WIDEST), COMPONENTS - 3)])

    @property
    def log_peaks(self) -> Floats:
        """Each component's log density at the centre, in whitened coordinates and up to a constant."""
        return np.asarray(np.log(self.shares) - len(self.centre) * np.log(self.scales))

    def components(self, distances: Floats) -> tuple[Floats, Floats]:
        """From squared whitened distances: the log density, and each component's share of it, as (component, point)."""
        terms = self.log_peaks[:, None] - 0.5 * distances / self.scales[:, None] ** 2
        terms = np.exp(terms - (peak := terms.max(axis=0)))
        return peak + np.log(total := terms.sum(axis=0)), terms / total


class Sample:
    """Draws of a proposal, with their importance weights."""

    def __init__(self, proposal: Proposal, heights: Heights, count: int, random: np.random.Generator) -> None:
        self.proposal = proposal
        scales = proposal.scales[np.searchsorted(np.cumsum(proposal.shares)[:-1], (np.arange(count) + 0.5) / count)]
        self._whitened = scales[:, None] * random.standard_normal((count, len(proposal.centre)))
        log_weights = heights(proposal.centre + self._whitened @ proposal.axes.T)
        log_weights -= proposal.components(np.einsum("ij,ij->i", self._whitened, self._whitened))[0]
        weights = np.exp(log_weights - log_weights.max())
        self.log_mean_weight = float(log_weights.max() + np.log(weights.mean()))
        self._weights = weights / weights.sum()
        self._sorted = np.sort(self._weights)

    @property
    def efficiency(self) -> float:
        """The share of the draws that is effective."""
        return float(1 / (len(self._weights) * self._weights @ self._weights))

    @property
    def tail_shape(self) -> float:
        """Hill's estimate of the Pareto shape, on as many weights as Vehtari et al. (2024) use."""
        tail = self._sorted[-int(min(len(self._sorted) / 5, 3 * math.sqrt(len(self._sorted)))) :]
        return float(np.log(tail / tail[0]).mean())

    def autocorrelation_times(self, steps: Floats) -> Floats:
        """Of a chain kept every so many steps, which stays at a point as long as it rejects what is proposed there."""
        weights = self._sorted[self._sorted > 1e-9]
        leaving = (np.cumsum(weights) / weights + np.arange(len(weights))[::-1]) / len(self._sorted)
        staying = (1 - leaving) ** steps[:, None]
        return np.asarray((1 + staying) / (1 - staying) @ weights)

    def refitted(self) -> Proposal:
        """A step of EM on the weighted draws. A change that noise could explain is not made (James and Stein)."""
        old, points, size = self.proposal, self._whitened, len(self.proposal.centre)
        weights = self._weights * (old.scales**-2 @ old.components(np.einsum("ij,ij->i", points, points))[1])
        noise = size / (self.efficiency * len(points))

        def shrunk(change: Floats, expected: float) -> Floats:
            return change * float(np.clip(1 - expected / np.sum(change**2), 0, 1 / (1 + 3 * noise)))

        shift = shrunk(weights @ points / weights.sum(), noise)
        points = points - shift
        root = np.linalg.cholesky(
            np.eye(size) + shrunk((points.T * weights) @ points - np.eye(size), noise * (size + 1))
        )
        points = points @ np.linalg.inv(root).T
        new, distances = (
            old._replace(centre=old.centre + old.axes @ shift, axes=old.axes @ root),
            (points**2).sum(axis=1),
        )
        for _ in range(5):
            shares = np.maximum(new.components(distances)[1] @ self._weights, _LEAST_SHARES + 1e-6)
            new = new._replace(shares=shares / shares.sum())
        return new


def fit(peak: Peak, heights: Heights, count: int, random: np.random.Generator) -> Sample:
    """Rounds of `count` draws, until they gain little. The last is a fresh sample of the proposal to use."""
    sample = Sample(Proposal(peak.position, peak.axes, _FIRST_SHARES), heights, count, random)
    for _ in range(_MOST_ROUNDS):
        before, sample = sample.efficiency, Sample(sample.refitted(), heights, count, random)
        is_settled = sample.efficiency > _GOOD_ENOUGH or before < sample.efficiency < _LEAST_GAIN * before
        if is_settled and sample.tail_shape < HEAVIEST_TAIL:
            break
    return sample
