"""One tool's draws on one model, and the figures that races take from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import arviz
import numpy as np

CHAINS = 4
MOST_DRAWS = 500_000  # a chain


class Run(NamedTuple):
    draws: np.ndarray  # (scored variable, chain, draw)
    seconds: float = 0.0  # of warm-up and sampling
    start_to_disk: float = 0.0  # from the start of the process
    warmup_seconds: float = 0.0  # where that is known
    divergences: int = 0
    gradients: float = 0.0  # since warm-up, where that is known

    @property
    def ess(self) -> float:
        return float(np.min([arviz.ess(series, method="bulk") for series in self.draws]))

    @property
    def ess_per_second(self) -> float:
        return self.ess / self.seconds

    @property
    def r_hat(self) -> float:
        return float(np.max([arviz.rhat(series) for series in self.draws]))

    @property
    def moments(self) -> list[list[float]]:
        return [self.draws.mean((1, 2)).tolist(), self.draws.std((1, 2)).tolist()]


def gap_in_means(ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]]) -> float:
    """The largest, in the peer's standard deviations, from two runs' `moments`."""
    return float(np.max(np.abs(np.subtract(ours[0], theirs[0])) / theirs[1]))


def lengthened(run: Run, sample: Callable[[int], Run], seconds: float, clock: Callable[[Run], float]) -> Run:
    """Repeat a run with more draws until its `clock` reaches `seconds`."""
    while clock(run) < seconds and (draws := run.draws.shape[-1]) < MOST_DRAWS:
        # Warm-up does not grow with the draws, so aim well past the mark.
        run = sample(min(MOST_DRAWS, draws * int(np.clip(3 * seconds / clock(run), 2, 50))))
    return run
