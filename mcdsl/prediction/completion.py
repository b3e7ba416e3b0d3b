"""Drawing, from their priors, just the elements of a state that have no value yet."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mcdsl import expr as ex
from mcdsl.distributions.ordered import Ordered
from mcdsl.errors import ModelError
from mcdsl.expr import Expr, Tensor
from mcdsl.graph import ModelGraph, Output, Prior, Variable
from mcdsl.graph.factors import violation
from mcdsl.graph.guards import first_where
from mcdsl.inference.forward import emit_prior_draws, is_stored, stored_element
from mcdsl.prediction.replay import States, Stream, replay
from mcdsl.results import Quantity


def complete(
    graph: ModelGraph, states: States, outputs: Sequence[Output], seed: int, stream: Stream, hint: str
) -> list[Quantity]:
    """NaN marks the elements to draw, which are the same in every draw. `hint` is for those that cannot be drawn."""
    is_open = {v.storage: np.isnan(states[v.storage][0, 0]) for v in graph.variables}
    pending = [variable for variable in graph.variables if is_open[variable.storage].any()]
    for variable in pending:
        for prior in variable.priors:
            _check_drawable(variable, prior, is_open[variable.storage], hint)

    def is_wanted(prior: Prior) -> Expr:
        """A row whose arguments are invalid stays NaN, since drawing it might never end."""
        storage, *at = stored_element(prior).args
        first = dict.fromkeys(prior.value.indices, 0) if isinstance(prior.value, Tensor) else {}
        conditions = [ex.substitute(ex.data(is_open[storage].astype(float))[tuple(at)], first) > 0]
        for condition, *_ in prior.distribution.requirements():
            conditions.append(ex.everywhere(ex.in_order(condition.free.difference(prior.rows)), condition))
        return ex.all_of(conditions)

    is_filled = ex.all_of(ex.everywhere(v.indices, ex.equal(v.element, v.element)) for v in pending)
    size = next(iter(states.values())).shape[:2]

    def run(wanted: Sequence[Output]) -> list[Quantity]:
        return replay(states, size, wanted, lambda k: emit_prior_draws(k, pending, is_wanted), seed, stream)

    *quantities, filled = run([*outputs, Output.of_scalar("is filled", ex.to_real(is_filled))])
    if not filled.draws.all():
        chain, draw, _ = np.argwhere(filled.draws == 0)[0]
        drawn = zip(graph.variables, run([variable.output for variable in graph.variables]), strict=True)
        raise _invalid(graph, {v.storage: q.draws[chain, draw].reshape(v.storage.shape) for v, q in drawn})
    return quantities


def _check_drawable(variable: Variable, prior: Prior, is_open: np.typing.NDArray[np.bool_], hint: str) -> None:
    name, law = variable.layout.name, prior.distribution.name
    if not is_stored(prior):
        raise ModelError(f"'{name}' cannot be drawn, as part of its {law} value is observed", prior.span, hint)
    storage, *at = stored_element(prior).args
    event = prior.value.indices if isinstance(prior.value, Tensor) else ()
    rows = ex.evaluate(ex.data(is_open.astype(float))[tuple(at)], (*prior.rows, *event))
    rows = rows.reshape(*rows.shape[: len(prior.rows)], -1) > 0
    if np.any(rows.any(axis=-1) != rows.all(axis=-1)):
        raise ModelError(f"'{name}' cannot be drawn, as only part of its {law} value is new", prior.span, hint)
    # Ordered is not normalised, but where it can be drawn its mass is 1/n! whatever its arguments are.
    is_sorted = isinstance(prior.distribution, Ordered) and prior.distribution.drawable
    if rows.any() and not (prior.is_generative or is_sorted):
        raise ModelError(f"'{name}' cannot be drawn from this {law}", prior.span, hint)


def _invalid(graph: ModelGraph, state: dict[Expr, np.typing.NDArray[np.float64]]) -> ModelError:
    for factor in graph.factors:
        if factor.requirement is None or factor.owner is not None:
            continue
        if (row := first_where(~ex.without_checks(factor.requirement.condition), state)) is not None:
            return ModelError(f"in one of the draws, {violation(factor, row, state)}", factor.span)
    return ModelError("in one of the draws, a distribution's arguments are not valid")
