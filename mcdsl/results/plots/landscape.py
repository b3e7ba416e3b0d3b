"""The numbers behind the plots of two elements: their densities on a grid, and the sampler's path among them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mcdsl import expr as ex
from mcdsl.errors import ModelError
from mcdsl.results.plots import why_no_surface
from mcdsl.results.plots.latent import Latent, midpoints, named, sweep, window

if TYPE_CHECKING:
    from mcdsl.results.quantity import Floats
    from mcdsl.results.result import Result

_DRAWS, _ITERATIONS = 4000, 100
_FEWEST_POINTS, _MOST_POINTS = 25, 120  # along a side of the grid
_MOST_OPERATIONS = 3e8
_FARTHEST_START = 1.0  # in widths of the window; the path from a start beyond that comes in from the edge


class Landscape:
    """The prior is the pair's own `~` statements, and the likelihood is every other statement that reads them.

    Heights are (y, x), and relative to the highest on the grid.
    """

    def __init__(self, result: Result, names: Sequence[str]) -> None:
        self.pair = pair = _pair(result, names)
        states = result.fit.states(max(_DRAWS // result.chains, 1))
        draws = np.stack([each.draws(states) for each in pair], axis=-1)
        self.draws = draws.reshape(-1, 2)

        from_start = _warmup(result, pair)
        kept = result.fit.states() if draws.shape[1] < result.draws and from_start is None else states
        visited = np.stack([each.draws(kept)[0] for each in pair], axis=-1) if from_start is None else from_start
        self.is_from_start = from_start is not None
        self.visited = visited[: _ITERATIONS + self.is_from_start]
        entries = [[entry for entry in result.plan if each.variable.name in entry.variables] for each in pair]
        self.samplers = list(dict.fromkeys(entry.sampler for own in entries for entry in own))
        self.is_independent = all(entry.exact for own in entries for entry in own)
        # Kept draws may be many iterations apart, and then the corner between two is no place that the chain was in.
        self.first_axis = _first_moved(result, pair) if self.is_from_start or self.is_independent else None

        self.windows = [_window(each, self.draws[:, n], self.visited[0, n]) for n, each in enumerate(pair)]
        self._evaluate(result, states)

    def _evaluate(self, result: Result, states: Mapping[ex.Expr, Floats]) -> None:
        variables = [each.variable for each in self.pair]
        graph = result.fit.without_predictions(variables)
        self.others = sum(variable.size for variable in graph.variables) - 2
        factors = graph.factors_of(variables)  # the rest are constant over the grid
        prior = ex.add_all(factor.total for factor in factors if factor.owner in variables)
        likelihood = ex.add_all(factor.total for factor in factors if factor.owner not in variables)
        read = [v for v in graph.variables if v in variables or v.storage in prior.inputs | likelihood.inputs]

        work = _operations(prior + likelihood) + 20 * sum(variable.size for variable in read)
        side = int(np.clip(math.sqrt(_MOST_OPERATIONS / work), _FEWEST_POINTS, _MOST_POINTS))
        self.x, self.y = (midpoints(*ends, side) for ends in self.windows)
        # The others' medians are less spread than any draw of them, which would pull a scale's slice off its draws.
        central = np.square(self.draws.argsort(axis=0).argsort(axis=0) - len(self.draws) / 2).sum(axis=1).argmin()
        self.held = {v.storage: states[v.storage].reshape(-1, *v.storage.shape)[central] for v in read}
        points = {storage: np.repeat(values[None], side**2, axis=0) for storage, values in self.held.items()}
        for each, values in zip(self.pair, np.meshgrid(self.x, self.y), strict=True):
            points[each.variable.storage].reshape(side**2, -1)[:, each.place] = values.ravel()
        logs = [own.reshape(side, side) for own in result.fit.evaluate([prior, likelihood], points)]
        log_prior, log_likelihood = (np.where(own < np.inf, own, -np.inf) for own in logs)
        if not np.isfinite(log_prior + log_likelihood).any():
            raise ModelError("cannot plot these two: the density is zero with the others held fixed")
        self.prior, self.likelihood = _relative(log_prior), _relative(log_likelihood)
        self.posterior = _relative(log_prior + log_likelihood)

    @property
    def path(self) -> Floats:
        """The points visited, with the corner between each and the next if the elements move in turn."""
        if self.first_axis is None:
            return self.visited
        path = np.repeat(self.visited, 2, axis=0)[:-1]
        path[1::2, self.first_axis] = self.visited[1:, self.first_axis]
        return path

    def density_of_draws(self, side: int = 48) -> tuple[Floats, Floats, Floats]:
        """x, y and heights of a normal kernel estimate, whose kernel has the draws' covariance by Scott's rule."""
        x, y = (midpoints(*ends, side) for ends in self.windows)
        lower, widths = np.array([ends[0] for ends in self.windows]), np.ptp(self.windows, axis=1)
        cells = (self.draws - lower) / widths * side
        cells = cells[((cells >= 0) & (cells <= side)).all(axis=1)]
        counts = np.histogram2d(cells[:, 1], cells[:, 0], side, [(0, side)] * 2)[0]
        # Draws that follow each other closely count for fewer, as in an AR(1) series; else noise would show as modes.
        jump = (np.diff(cells, axis=0) ** 2).sum() / (2 * len(cells) * cells.var(axis=0).sum() or 1.0)  # 1 - rho
        effective = max(len(cells) * min(jump / (2 - jump), 1.0), 1.0)
        spread = np.cov(cells.T, ddof=0) * effective ** (-1 / 3) + np.eye(2) / 4  # no narrower than a cell
        offsets = np.stack(np.meshgrid(*[np.fft.fftfreq(2 * side, 1 / (2 * side))] * 2), axis=-1)
        kernel = np.fft.rfft2(np.exp(-0.5 * (offsets @ np.linalg.inv(spread) * offsets).sum(axis=-1)))

        def smoothed(values: Floats) -> Floats:
            return np.fft.irfft2(np.fft.rfft2(values, (2 * side, 2 * side)) * kernel)[:side, :side]

        heights = np.maximum(smoothed(counts), 0) / smoothed(np.ones_like(counts))  # makes up for what edges cut off
        return x, y, heights / heights.max()


def _pair(result: Result, names: Sequence[str]) -> list[Latent]:
    """Unless they are named: two continuous elements, from the smallest arrays and the nearest to the data."""
    if names:
        pair = named(result, names)
        if len(pair) != 2:
            raise ModelError(f"this plot takes two elements, but {len(pair):,} are named", hint="as in a,b[2]")
        for each in pair:
            if reason := why_no_surface(each.variable):
                raise ModelError(f"cannot plot the density of '{each.name}': {reason}")
        return pair
    graph, informed = result.fit.graph, set(result.fit.without_predictions(()).variables)
    nearest = frozenset().union(*(factor.log_density.inputs for factor in graph.factors if factor.owner is None))
    free = [variable for variable in graph.variables if not why_no_surface(variable)]
    free.sort(key=lambda v: (v not in informed, v.size, v.storage not in nearest, v.span.start))
    pair = [Latent(variable, place) for variable in free for place in range(min(variable.size, 2))][:2]
    if len(pair) < 2:
        raise ModelError(f"this plot needs two continuous unknowns that can vary freely, and the model has {len(pair)}")
    return pair


def _warmup(result: Result, pair: Sequence[Latent]) -> Floats | None:
    """The first chain's iterations from its start, if both elements have them."""
    columns = [
        quantity.draws[0, :, np.flatnonzero(quantity.cells == each.cell)[0]]
        for each in pair
        for quantity in result.warmup_draws
        if quantity.name == each.variable.layout.name and each.cell in quantity.cells
    ]
    return np.stack(columns, axis=-1) if len(columns) == 2 else None


def _first_moved(result: Result, pair: Sequence[Latent]) -> int | None:
    """Which of the two an iteration updates first, or None if they move together."""
    turns = [
        (number, each.place if step.one_at_a_time else 0)
        for each in pair
        for number, (entry, step) in enumerate(sweep(result))
        if each.variable.name in entry.variables
    ]
    return None if len(turns) != 2 or turns[0] == turns[1] else turns.index(min(turns))


def _window(latent: Latent, draws: Floats, start: float) -> tuple[float, float]:
    (low, high), (lower, upper) = window(latent, draws, 0.15), latent.bounds
    width = high - low
    if not low - _FARTHEST_START * width < start < high + _FARTHEST_START * width:
        return low, high
    return max(lower, min(low, start - 0.05 * width)), min(upper, max(high, start + 0.05 * width))


def _operations(value: ex.Expr) -> int:
    moving = (part for part in ex.walk([value], lambda part: not part.is_constant) if not part.is_constant)
    return sum(math.prod(leaf.size for leaf in part.free if leaf.op is ex.Op.INDEX) for part in moving)


def _relative(logs: Floats) -> Floats:
    return np.asarray(np.exp(logs - logs.max()))
