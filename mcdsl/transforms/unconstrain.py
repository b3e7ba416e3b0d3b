"""Replacing a variable whose elements are tied together by free coordinates, which any sampler can move."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.distributions import Flat, Requirement
from mcdsl.errors import ModelError
from mcdsl.expr import Expr, Op, Tensor
from mcdsl.graph import Factor, ModelGraph, Prior, Values, Variable
from mcdsl.graph.guards import first_where, value_at
from mcdsl.graph.model import Cells
from mcdsl.graph.rows import as_position, at_rows, piecewise
from mcdsl.transforms.charts import CHARTS


class Freed:
    """`free` has one row of coordinates for each event of `original`. `factors` are what the change adds.

    Where events differ in length, the shorter rows end in spare coordinates, which get a standard normal density.
    """

    def __init__(self, original: Variable) -> None:
        self.original, self._chart = original, CHARTS[original.structure]
        alike: dict[tuple[int, ...], list[Cells]] = {}
        for events in map(original.events, original.priors):
            alike.setdefault(events.shape[1:], []).append(events)
        self._groups = [np.concatenate(each) for each in alike.values()]
        named_after = _stacked([e.reshape(len(e), -1)[:, self._chart.cells(e.shape[1])] for e in self._groups], "edge")
        storage = ex.state(original.layout.name, named_after.shape)
        over = ex.indices(storage.shape)
        self.free = Variable(original.layout, original.cells[named_after].ravel(), storage, over, original.stage)
        self.free.priors.append(Prior(over, Flat(), storage[over], original.span, False, None))
        self.free.is_reparameterised = True
        self.factors: list[Factor] = []
        which, first, arms = np.zeros(original.storage.shape, int), 0, []
        for number, events in enumerate(self._groups):
            which.flat[events] = number
            arms.append((number, self._add_group(events, first)))
            first += len(events)
        self.element = piecewise(as_position(which, original.indices), arms)

    def _add_group(self, events: Cells, first: int) -> Expr:
        """Add the factors of events of one shape, whose rows start at `first`. Gives their elements."""
        original, storage, (count, length) = self.original, self.free.storage, events.shape[:2]
        row, used = ex.index(count), len(self._chart.cells(length))
        own_row = row + ex.known(first) if first else row
        coordinates = Tensor.build([used], lambda k: storage[own_row, k])
        upper = ex.substitute(original.upper, at_rows(original.indices, events.reshape(count, -1)[:, 0], [row]))
        value = self._chart.value(coordinates, length, upper)
        log_weight = self._chart.log_weight(coordinates, length)
        if used < storage.shape[1]:
            spare = ex.index(storage.shape[1] - used)
            log_weight -= ex.total(spare, ex.square(storage[own_row, spare + ex.known(used)]) + math.log(math.tau)) / 2
        self.factors.append(Factor((row,), log_weight, original.span, owner=self.free))
        if original.discrete:
            self._keep_counts_within(ex.total(coordinates.indices, coordinates.body), upper)
        place = np.zeros(original.storage.shape, int)
        place.flat[events.ravel()] = np.arange(events.size)
        at = tuple(at_rows(ex.indices(events.shape), place, original.indices).values())
        if len(value.axes) == 2:  # too dear to work out again for each row that reads it
            return ex.tabulate((row, *value.indices), value.body)[at]
        return ex.substitute(value.body, dict(zip((row, *value.indices), at, strict=True)))

    def _keep_counts_within(self, used: Expr, total: Expr) -> None:
        free = self.free
        free.discrete, free.lower, free.envelope = True, ex.ZERO, (ex.ZERO, ex.INF)
        fits = Requirement(used <= total, f"the counts in '{free.name}' must not sum to more than {{}}", total)
        penalty = ex.select(fits.condition, 0.0, -math.inf)
        self.factors = [self.factors[0]._replace(log_density=penalty, requirement=fits)]

    def start(self, given: Values) -> Values:
        """The same starting values, in the new coordinates."""
        start = dict(given)
        if self.original.storage in start:
            self._check_start(given)
            values = start.pop(self.original.storage)
            start[self.free.storage] = _stacked(
                [self._chart.coordinates(values.flat[e]) for e in self._groups], "constant"
            )
        return start

    def _check_start(self, given: Values) -> None:
        for prior in self.original.priors:
            for condition, message, witness, _ in prior.distribution.restrictions(prior.value):
                if condition.inputs <= given.keys() and (row := first_where(~condition, given)) is not None:
                    cause = message.replace("{}", f"{value_at(witness, row, given):.10g}", 1)
                    raise ModelError(f"the start given for {self.original.name} is not valid: {cause}", prior.span)

    def rewrite(self, expr: Expr) -> Expr:
        original = self.original

        def replace(part: Expr) -> Expr | None:
            if part is original.storage:
                return ex.tabulate(original.indices, self.element)
            if part.op is Op.READ and part.args[0] is original.storage:
                at = [self.rewrite(position) for position in part.args[1:]]
                return ex.substitute(self.element, dict(zip(original.indices, at, strict=True)))
            return None if original.storage in part.inputs else part

        return ex.transform(expr, replace)


def _stacked(blocks: Sequence[NDArray[Any]], padding: Literal["edge", "constant"]) -> NDArray[Any]:
    width = max(block.shape[1] for block in blocks)
    return np.concatenate([np.pad(block, [(0, 0), (0, width - block.shape[1])], padding) for block in blocks])


def in_coordinates(state: Values, freed: Sequence[Freed]) -> Values:
    for each in freed:
        state = each.start(state)
    return state


def can_free(variable: Variable) -> bool:
    shapes = {prior.value.shape for prior in variable.priors if isinstance(prior.value, Tensor)}
    return variable.structure in CHARTS and (
        len(shapes) == 1 and (1,) not in shapes if variable.discrete else bool(shapes)
    )


def unconstrain(graph: ModelGraph, freed: Freed) -> ModelGraph:
    untied = {v.storage for v in graph.variables if v.structure not in CHARTS and not v.is_reparameterised}
    if any(leaf.op is Op.STATE for leaf in freed.element.inputs - untied - {freed.free.storage}):
        raise ModelError(
            f"'{freed.original.name}' cannot be sampled, as its total comes from another constrained vector",
            freed.original.span,
            "write its counts as a series of Binomial draws",
        )

    def rewritten(factors: Sequence[Factor]) -> list[Factor]:
        return [
            factor.rewritten(freed.rewrite)._replace(
                owner=freed.free if factor.owner is freed.original else factor.owner
            )
            for factor in factors
            if factor.requirement is None or factor.owner is not freed.original  # the coordinates meet its restrictions
        ]

    variables = [freed.free if variable is freed.original else variable for variable in graph.variables]
    return dataclasses.replace(
        graph,
        variables=variables,
        rewrites=(*graph.rewrites, freed.rewrite),
        factors=[*rewritten(graph.factors), *freed.factors],
        identities=rewritten(graph.identities),
    )
