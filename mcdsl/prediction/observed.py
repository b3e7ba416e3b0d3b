"""The observed rows under each draw: their likelihoods, and data drawn in their place."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mcdsl import expr as ex
from mcdsl.errors import ModelError
from mcdsl.expr import Expr, Tensor
from mcdsl.graph import Layout, ModelGraph, Observation, Output
from mcdsl.graph.model import Cells
from mcdsl.graph.rows import sizes
from mcdsl.inference.forward import is_stored
from mcdsl.native import Kernel
from mcdsl.prediction.replay import States, Stream, replay
from mcdsl.results import Quantity
from mcdsl.results.groups import joined


def log_likelihood(graph: ModelGraph, states: States, size: tuple[int, int]) -> list[Quantity]:
    """A multivariate value is one observation, which is named after its first cell."""
    outputs = []
    for each in _observations(graph, "pointwise log likelihood"):
        if not each.distribution.normalised and each.distribution.names_itself:
            message = f"'{each.layout.name}' has no pointwise log likelihood: its density may not integrate to 1"
            raise ModelError(message, each.span, "use a named distribution")
        outputs.append(_output(each.layout, each.cells[:, 0], each.rows, each.log_density, discrete=False))
    return joined(replay(states, size, outputs))


def replicates(graph: ModelGraph, states: States, size: tuple[int, int], seed: int) -> list[Quantity]:
    """Each row is drawn given its parents, of which the observed ones keep their real values."""
    observations, outputs = _observations(graph, "replicated data"), []
    for each in observations:
        if not each.distribution.drawable:
            raise ModelError(f"'{each.layout.name}' cannot be drawn from this {each.distribution.name}", each.span)
        over = (*each.rows, *(each.value.indices if isinstance(each.value, Tensor) else ()))
        value = ex.state("replicate", sizes(over))[over]
        outputs.append(_output(each.layout, each.cells.ravel(), over, value, each.distribution.support.discrete))

    def emit(kernel: Kernel) -> None:
        for each, output in zip(observations, outputs, strict=True):
            distribution = each.distribution.map(lambda argument: kernel.hoist(argument, []))
            with kernel.loops(each.rows):
                drawn = distribution.draw(kernel)
                kernel.set(output.value, drawn[each.value.indices] if isinstance(each.value, Tensor) else drawn)

    return joined(replay(states, size, outputs, emit, seed, Stream.REPLICATES))


def observed_values(graph: ModelGraph) -> list[Quantity]:
    """As one draw of one chain, in the form of the replicates: a label is the number of its category."""
    quantities = []
    for each in graph.observations:
        value = each.value if isinstance(each.value, Tensor) else Tensor((), each.value)
        values = ex.evaluate(ex.without_checks(value.body), (*each.rows, *value.indices)).reshape(1, 1, -1)
        name, shape, labels, *_ = each.layout
        quantities.append(Quantity(name, values, shape, each.cells.ravel(), labels, each.distribution.support.discrete))
    return joined(quantities)


def _observations(graph: ModelGraph, wanted: str) -> list[Observation]:
    for variable in graph.variables:
        if not all(map(is_stored, variable.priors)):
            message = f"there is no {wanted} for '{variable.layout.name}', whose vectors are partly observed"
            raise ModelError(message, variable.span, "leave out the incomplete rows")
    if not graph.observations:
        raise ModelError(f"there is no {wanted}, since no variable is observed")
    return graph.observations


def _output(layout: Layout, cells: Cells, over: Sequence[Expr], value: Expr, discrete: bool) -> Output:
    return Output(layout._replace(known=np.full(layout.shape, np.nan)), cells, tuple(over), value, True, discrete)
