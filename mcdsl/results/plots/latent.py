"""The elements of a model's unobserved variables, and the steps that moved them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcdsl import expr as ex
from mcdsl.errors import ModelError, did_you_mean
from mcdsl.naming import element_names
from mcdsl.results.plots import histograms
from mcdsl.results.plots.elements import matching

if TYPE_CHECKING:
    from mcdsl.graph import Variable
    from mcdsl.results.fit import Workings
    from mcdsl.results.quantity import Floats
    from mcdsl.results.result import PlanEntry, Result


class Latent(NamedTuple):
    variable: Variable
    place: int  # in its storage

    @property
    def cell(self) -> int:
        return int(self.variable.cells[self.place])

    @property
    def name(self) -> str:
        return self.variable.layout.element(self.cell)

    @property
    def bounds(self) -> tuple[float, float]:
        lower, upper = (ex.evaluate(end, self.variable.indices).flat[self.place] for end in self.variable.envelope)
        return float(lower), float(upper)

    def draws(self, states: Mapping[ex.Expr, Floats]) -> Floats:
        """As (chain, draw)."""
        own = states[self.variable.storage]
        return own.reshape(*own.shape[:2], -1)[:, :, self.place]


def named(result: Result, names: Sequence[str]) -> list[Latent]:
    """The elements that these names of arrays or elements stand for, in order."""
    variables, found = result.fit.graph.variables, []
    for name in names:
        array = name.partition("[")[0]
        own = [Latent(v, n) for v in variables if v.layout.name == array for n in matching(name, _names(v))]
        if not own:
            hint = did_you_mean(array, {variable.layout.name for variable in variables} - {array})
            raise ModelError(f"cannot plot '{name}': it is not an unobserved random variable", hint=hint)
        found += own
    return list(dict.fromkeys(found))


def _names(variable: Variable) -> list[str]:
    return element_names(variable.layout.name, variable.layout.shape, variable.cells, variable.layout.labels)


def sweep(result: Result) -> list[tuple[PlanEntry, Workings]]:
    """The steps of one iteration, in the order that they run."""
    steps = result.fit.steps
    return list(zip(result.plan[: len(steps)][::-1], steps, strict=True))


def window(latent: Latent, draws: Floats, margin: float) -> tuple[float, float]:
    """The bulk of the draws with a margin, or as far as an end of the support that is near."""
    (lower, upper), (low, high) = latent.bounds, histograms.window(draws)
    width = high - low
    if upper - lower < 3 * width:
        return lower, upper
    near = (margin + 0.35) * width
    return (
        lower if low - lower < near else float(low - margin * width),
        upper if upper - high < near else float(high + margin * width),
    )


def midpoints(low: float, high: float, count: int) -> Floats:
    """Of equal cells, so that no point is an end of the support, where a density may have a pole."""
    return low + (high - low) * (np.arange(count) + 0.5) / count
