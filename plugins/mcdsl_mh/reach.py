"""The posterior mass that lies beyond a proposal's reach.

The weights of a proposal's own draws say nothing of places where it never lands: a polynomial tail, a plateau under a
vague prior, the slab around a spike. So the density is integrated along rays from the centre, until it has died away.
"""

from __future__ import annotations

import math

import numpy as np

from mcdsl.plugin import Floats
from mcdsl_mh.climbing import Heights
from mcdsl_mh.proposal import Sample

_HEAVY_WEIGHT = 100.0  # times the mean; a run of usual length lands on such weights seldom or never
MOST_MISSED = 0.002  # of the posterior
_RATIO = 2.0
_RADII = 4 * _RATIO ** np.arange(48).reshape(-1, 3)  # whitened; each row is evaluated at once
_RANDOM_RAYS = 16
# A ray ends at this fall in log density, before rounding makes nonsense of it. Each dimension may be 1,000 times wider.
_DEEPEST, _DEEPER_FOR_EACH_DIMENSION = 30.0, 7.0


def beyond_reach(sample: Sample, heights: Heights, random: np.random.Generator) -> Floats | None:
    """The point that stands for most of the missed mass, or None if that mass is negligible.

    Random rays measure what spreads in every direction. They miss a ridge, so others follow each coordinate.
    """
    proposal, size = sample.proposal, len(sample.proposal.centre)
    rays = _rays(proposal.axes, random)
    is_random = np.arange(len(rays)) < _RANDOM_RAYS
    top = heights(proposal.centre[None])[0]
    # A ray's mass is the integral of density * radius^power over log(radius), divided by its whole. A ridge is taken
    # to be as broad as the peak, and so its whole is that of a normal in one dimension.
    log_whole = sample.log_mean_weight + (size / 2 - 1) * math.log(2) + math.lgamma(size / 2) + math.log(_RANDOM_RAYS)
    log_wholes = np.where(is_random, log_whole, top + math.log(2 * math.pi) / 2)
    powers, floor = np.where(is_random, size, 1), top - _DEEPEST - _DEEPER_FOR_EACH_DIMENSION * size
    masses, live = np.zeros(len(rays)), np.arange(len(rays))
    largest, witness = 0.0, proposal.centre
    for radii in _RADII:
        points = proposal.centre + (radii[:, None, None] * (rays[live] @ proposal.axes.T)).reshape(-1, size)
        found = heights(points).reshape(len(radii), -1)
        is_live = np.logical_and.accumulate(found > floor)
        log_weights = found - proposal.components(radii**2)[0][:, None] - sample.log_mean_weight
        parts = math.log(_RATIO) * np.exp(found + np.log(radii)[:, None] * powers[live] - log_wholes[live])
        parts = np.where(is_live & (log_weights > math.log(_HEAVY_WEIGHT)), parts, 0.0)
        masses[live] += parts.sum(axis=0)
        if parts.max() > largest:
            largest, witness = parts.max(), points[parts.argmax()]
        if not len(live := live[is_live[-1]]):
            break
    missed = max(masses[is_random].sum(), masses[~is_random].reshape(2, -1).sum(axis=0).max())
    return None if missed < MOST_MISSED else witness


def _rays(axes: Floats, random: np.random.Generator) -> Floats:
    """Whitened unit vectors: random ones, then both ways along each coordinate, alone and with the others following."""
    ridges = np.concatenate([np.linalg.inv(axes).T, axes])
    rays = np.concatenate([random.standard_normal((_RANDOM_RAYS, len(axes))), ridges, -ridges])
    return np.asarray(rays / np.linalg.norm(rays, axis=1, keepdims=True))
