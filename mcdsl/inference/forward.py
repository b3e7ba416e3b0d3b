"""Drawing variables from their priors: for those that nothing observes, and for starting points."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Collection, Sequence

import numpy as np

from mcdsl import expr as ex
from mcdsl.expr import Expr, Tensor
from mcdsl.graph import Factor, ModelGraph, Prior, Variable
from mcdsl.graph.rows import as_position, at_rows
from mcdsl.native import Kernel


def split_forward(graph: ModelGraph, protected: Collection[Variable]) -> tuple[ModelGraph, list[Variable]]:
    """The graph without the variables that can be simulated afterwards, and those variables.

    A normalised prior that nothing else reads integrates to 1, so dropping it changes no other variable's posterior.
    """
    forward = {v for v in graph.variables if v not in protected and all(prior.is_generative for prior in v.priors)}
    by_storage = {variable.storage: variable for variable in graph.variables}
    owned: dict[Variable | None, list[Factor]] = {}
    for factor in graph.factors:
        owned.setdefault(factor.owner if factor.owner in forward else None, []).append(factor)
    pending = list(owned.get(None, ()))
    while pending:
        for leaf in pending.pop().log_density.inputs:
            if by_storage.get(leaf) in forward:
                forward.remove(by_storage[leaf])
                pending += owned.get(by_storage[leaf], ())
    storages = {variable.storage for variable in forward}
    sampled = dataclasses.replace(
        graph,
        variables=[variable for variable in graph.variables if variable not in forward],
        factors=[factor for factor in graph.factors if factor.owner not in forward],
        identities=[factor for factor in graph.identities if storages.isdisjoint(factor.log_density.inputs)],
    )
    return sampled, [variable for variable in graph.variables if variable in forward]


def emit_prior_draws(
    kernel: Kernel, variables: Sequence[Variable], is_wanted: Callable[[Prior], Expr] | None = None
) -> None:
    """Draw, parents first, every row whose distribution can be drawn from, or just the rows that are wanted."""
    for _, stage in itertools.groupby(variables, lambda variable: variable.stage):
        priors = [p for variable in stage for p in variable.priors if p.distribution.drawable and is_stored(p)]
        ranks = [prior.rank for prior in priors if prior.rank is not None]
        if ranks:
            priors, ranks = map(
                list, zip(*sorted(zip(priors, ranks, strict=True), key=lambda pair: pair[1][0]), strict=True)
            )
        moving = [stored_element(prior).args[0] for prior in priors]
        if not ranks or np.all(np.diff(np.concatenate(ranks)) > 0):
            for prior in priors:
                hoisted = _hoisted(kernel, prior, moving)
                with kernel.loops(prior.rows):
                    _emit_row(kernel, hoisted, {}, is_wanted)
            continue
        # Rows of different statements alternate, so a table says whose turn each step is.
        order = np.argsort(np.concatenate(ranks))
        starts = np.cumsum([0, *map(len, ranks)])
        with kernel.loop(ex.index(len(order))) as step:
            turn = as_position(np.searchsorted(starts, order, "right") - 1, [step])
            for number, prior in enumerate(priors):
                with kernel.when(ex.equal(turn, number)):
                    _emit_row(kernel, prior, at_rows(prior.rows, order - starts[number], [step]), is_wanted)


def stored_element(prior: Prior) -> Expr:
    return prior.value.body if isinstance(prior.value, Tensor) else prior.value


def is_stored(prior: Prior) -> bool:
    """Whether the whole value is latent, unlike a vector that is partly observed."""
    return stored_element(prior).op is ex.Op.READ


def _hoisted(kernel: Kernel, prior: Prior, moving: Sequence[Expr]) -> Prior:
    """The prior with its arguments worked out for all rows at once, as far as they do not read what is being drawn."""
    if not prior.rows:
        return prior
    return prior._replace(distribution=prior.distribution.map(lambda argument: kernel.hoist(argument, moving)))


def _emit_row(
    kernel: Kernel, prior: Prior, mapping: dict[Expr, Expr], is_wanted: Callable[[Prior], Expr] | None
) -> None:
    with kernel.when(ex.substitute(is_wanted(prior), mapping)) if is_wanted else contextlib.nullcontext():
        drawn = prior.distribution.substitute(mapping).draw(kernel)
        value = drawn[prior.value.indices] if isinstance(prior.value, Tensor) else drawn
        kernel.set(ex.substitute(stored_element(prior), mapping), value)
