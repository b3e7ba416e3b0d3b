"""A run's model with its draws, from which a result works out whatever else it is asked for."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mcdsl import expr as ex
from mcdsl.errors import ModelError, Source
from mcdsl.graph import ModelGraph, Output, Variable
from mcdsl.inference.forward import split_forward
from mcdsl.prediction import observed
from mcdsl.prediction.replay import States, replay
from mcdsl.results import Quantity, Result, storage
from mcdsl.results.quantity import Floats

if TYPE_CHECKING:
    from mcdsl.inference.samplers import Step
    from mcdsl.prediction.forecast import Forecast

_PRIOR_DRAWS = 1000


@dataclasses.dataclass(eq=False, repr=False)
class ModelFit:
    """Implements `mcdsl.results.fit.Fit`."""

    source: Source
    graph: ModelGraph
    quantities: Sequence[Quantity]
    seed: int
    stride: int
    run_of_prior: Callable[[], Result]
    forecast: Callable[[object], Forecast]
    steps: Sequence[Step]

    def states(self, most: int | None = None) -> States:
        size, rows = self._size(most), self._rows(most)
        return {v.storage: self._draws_of(v, rows).reshape(*size, *v.storage.shape) for v in self.graph.variables}

    def _draws_of(self, variable: Variable, rows: np.typing.NDArray[np.intp]) -> Floats:
        """The trace itself where that will do, since it may be far larger than memory."""
        parts = [
            (each.cells, each.draws[:, :: self.stride if each.reported else 1])
            for each in self.quantities
            if each.name == variable.layout.name
        ]
        if len(parts) == 1 and len(rows) == parts[0][1].shape[1] and np.array_equal(parts[0][0], variable.cells):
            return parts[0][1]
        draws = storage.allocate((len(self.quantities[0].draws), len(rows), variable.size))
        for cells, source in parts:
            _, own, others = np.intersect1d(variable.cells, cells, return_indices=True)
            for chains, span in storage.pieces(source):
                first, last = np.searchsorted(rows, [span.start, span.stop])
                draws[chains, first:last, own] = source[chains, rows[first:last, None], others]
        return draws

    def _rows(self, most: int | None) -> np.typing.NDArray[np.intp]:
        if not self.quantities or not self.quantities[0].draws.shape[1]:
            raise ModelError("this result has no draws")
        _check_count(most)
        count = min(math.ceil(q.draws.shape[1] / (self.stride if q.reported else 1)) for q in self.quantities)
        return np.arange(count) if most is None or most >= count else np.arange(most) * count // most

    def _size(self, most: int | None) -> tuple[int, int]:
        rows = self._rows(most)
        return len(self.quantities[0].draws), len(rows)

    def prior(self, most: int | None = None) -> list[Quantity]:
        from mcdsl.prediction.prior import forward

        _check_count(most)
        chains, count = len(self.quantities[0].draws) if self.quantities else 1, most or _PRIOR_DRAWS
        if (drawn := forward(self.source, self.graph, (chains, count), self.seed)) is not None:
            return drawn
        run = self.run_of_prior()
        if run.problems:
            raise ModelError(f"cannot draw from the prior: {run.problems[0]}", hint="see `mcdsl run --prior`")
        stride = run.fit.stride
        aligned = [(q, q.draws[:, ::stride] if q.reported else q.draws) for q in run.quantities]
        return [dataclasses.replace(q, draws=own[:, :: math.ceil(own.shape[1] / count)]) for q, own in aligned]

    def prior_of(self, cells: Mapping[str, Sequence[int]]) -> list[Quantity]:
        from mcdsl.prediction.prior import given_observed_parents

        return given_observed_parents(self.graph, cells, self.seed)

    def log_density(self) -> Quantity:
        output = Output.of_scalar("lp", ex.without_checks(self.graph.log_density))
        return replay(self.states(), self._size(None), [output])[0]

    def without_predictions(self, kept: Collection[Variable]) -> ModelGraph:
        return split_forward(self.graph, kept)[0]

    def evaluate(self, values: Sequence[ex.Expr], states: States) -> list[Floats]:
        outputs = [Output.of_scalar("value", ex.without_checks(value)) for value in values]
        size = 1, len(next(iter(states.values())))
        return [each.draws[0, :, 0] for each in replay({key: own[None] for key, own in states.items()}, size, outputs)]

    def observed(self) -> list[Quantity]:
        return observed.observed_values(self.graph)

    def log_likelihood(self, most: int | None = None) -> list[Quantity]:
        return observed.log_likelihood(self.graph, self.states(most), self._size(most))

    def replicates(self, most: int | None = None) -> list[Quantity]:
        return observed.replicates(self.graph, self.states(most), self._size(most), self.seed)

    def predict(self, data: object, most: int | None = None) -> list[Quantity]:
        return self.draw(self.forecast(data), most)

    def draw(self, forecast: Forecast, most: int | None = None) -> list[Quantity]:
        return forecast.draw(self.states(most), self._size(most), self.seed)


def _check_count(draws: int | None) -> None:
    if draws is not None and not (isinstance(draws, int | np.integer) and draws > 0):
        raise ModelError(f"draws must be a positive whole number, not {draws!r}")
