"""Rank normalisation: each draw is replaced by the normal quantile of its rank."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from mcdsl.results.quantity import Floats, Indices

_KNOTS_PER_E_FOLD = 100


def sort_rows(rows: Floats) -> tuple[Floats, Indices]:
    """Each row in order, and the flat position that each value came from. No value may be NaN.

    Sorting is about three times as fast as argsort, so each value carries its column in place of its last bits. That
    leaves only near-ties out of order.
    """
    columns = (1 << (rows.shape[1] - 1).bit_length()) - 1
    bits = rows.view(np.int64)
    keys = bits >> 63
    keys &= np.iinfo(np.int64).max
    keys ^= bits  # with the magnitudes of negative values flipped, these integers are in the order of the values
    keys &= ~columns
    keys |= np.arange(rows.shape[1])
    keys.sort(axis=1)
    keys &= columns
    ordered, origins = _gathered(rows, keys)
    if (ordered[:, 1:] < ordered[:, :-1]).any():
        ordered, positions = merge_rows(ordered)
        origins = origins.take(positions)
    return ordered, origins


def merge_rows(rows: Floats) -> tuple[Floats, Indices]:
    """`sort_rows` for rows made of a few monotone runs, which the stable sort merges in linear time."""
    return _gathered(rows, rows.argsort(axis=1, kind="stable"))


def _gathered(rows: Floats, columns: Indices) -> tuple[Floats, Indices]:
    columns += np.arange(0, rows.size, rows.shape[1])[:, None]
    return rows.take(columns), columns


def normal_scores(ordered: Floats, origins: Indices) -> Floats:
    """The scores of sorted rows, put back at the flat positions `origins`. Ties share their mean rank."""
    size = ordered.shape[1]
    table = _score_table(size)
    scores = np.tile(table[::2], len(ordered))

    # repeats[i] says that flat value i equals value i - 1 of its row, so it flips at both ends of each tie.
    repeats = np.zeros(ordered.size + 1, dtype=bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=repeats[:-1].reshape(ordered.shape)[:, 1:])
    if repeats.any():
        first, last = np.flatnonzero(repeats[:-1] != repeats[1:]).reshape(-1, 2).T
        scores[repeats[:-1] | repeats[1:]] = np.repeat(table[(first + last) % (2 * size)], last - first + 1)

    unsorted = np.empty_like(scores)
    unsorted[origins.ravel()] = scores
    return unsorted.reshape(ordered.shape)


@lru_cache(maxsize=1)
def _score_table(size: int) -> Floats:
    """Blom's scores for the ranks 1, 1.5, 2, ..., size."""
    ranks = np.arange(2, size + 1) / 2
    lower_half = _lower_normal_quantiles((ranks - 3 / 8) / (size + 1 / 4))
    return np.concatenate([lower_half, [0.0], -lower_half[::-1]])


def _lower_normal_quantiles(p: Floats) -> Floats:
    """Normal quantiles of increasing probabilities below 1/2, to about 1e-11.

    NumPy has no such function and SciPy is slow to import. So the standard library's scalar one is called at knots
    1% apart, and continued from the nearest by its Taylor series in u = (p - knot) / density.
    """
    knots = np.geomspace(p[0], 0.5, math.ceil(_KNOTS_PER_E_FOLD * math.log(0.5 / p[0])) + 1)
    z = np.array(list(map(NormalDist().inv_cdf, knots.tolist())))
    counts = np.diff(np.searchsorted(p, (knots[:-1] + knots[1:]) / 2), prepend=0, append=len(p))
    u = (p - knots.repeat(counts)) * (math.sqrt(2 * math.pi) * np.exp(z * z / 2)).repeat(counts)
    quantiles = np.zeros_like(p)
    for coefficient in (z * (7 + 6 * z * z) / 24, (1 + 2 * z * z) / 6, z / 2, np.ones_like(z), z):
        quantiles *= u
        quantiles += coefficient.repeat(counts)
    return quantiles
