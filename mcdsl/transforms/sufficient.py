"""Reducing a sum of squared residuals to a few rows, so that an iteration's cost does not grow with the data.

For residuals A x + r, with [A r] = Q R, the sum of squares is that of the rows of R. Unlike A'A, the triangle keeps the
digits of data near 1e9. Columns that belong to a group of rows are eliminated within each group, and the rest at once.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.analysis.linearity import Forms, NotLinear, Slope
from mcdsl.analysis.sums import factored_total, split_product
from mcdsl.expr import Expr, Op
from mcdsl.graph import Factor, ModelGraph
from mcdsl.graph.rows import at_rows, flat_position, on_own_indices, sizes

Floats = NDArray[np.float64]
_MOST_CELLS = 200_000_000
_MOST_IN_A_GROUP = 12
_ROUNDING = 1e-14


def reduce_squares(graph: ModelGraph) -> tuple[ModelGraph, list[str]]:
    """The graph, and a line about each reduction."""
    forms = Forms([variable.storage for variable in graph.variables if not variable.discrete])
    factors, notes = [], []
    for factor in graph.factors:
        reduced = list(_reduced(factor, forms)) if factor.owner is None and factor.requirement is None else []
        factors += reduced or [factor]
        if reduced:
            before, after = (sum(math.prod(sizes(f.rows)) for f in own) for own in ([factor], reduced))
            notes.append(f"line {factor.span.line}: sufficient statistics take {before:,} rows down to {after:,}")
    return dataclasses.replace(graph, factors=factors), notes


class _Columns(NamedTuple):
    """One slope's share of the design: a column for each combination of its own indices."""

    slope: Slope
    values: Floats  # (column, row)

    def times(self, table: Expr, at: tuple[Expr, ...], start: int, rows: dict[Expr, Expr]) -> Expr:
        storage, positions, _, over = self.slope
        coefficient = table[(*at, flat_position(sizes(over), over) + ex.known(start))]
        return ex.total(over, coefficient * storage[tuple(ex.substitute(position, rows) for position in positions)])


def _reduced(factor: Factor, forms: Forms) -> Iterator[Factor]:
    rows, count = factor.rows, math.prod(sizes(factor.rows))
    terms = ex.addends(_with_weights_apart(factor.log_density, frozenset(rows)))
    varying = [term for term in terms if not term.is_constant and not term.free.isdisjoint(rows)]
    if len(varying) != 1 or (square := _weighted_square(varying[0], rows)) is None:
        return
    scale, weight, residual = square
    try:
        slopes, offset = forms.slopes(residual), forms.at_zero(residual)
    except NotLinear:
        return
    width = 1 + sum(math.prod(sizes(slope.over)) for slope in slopes)
    parts = [offset, *(part for slope in slopes for part in (slope.coefficient, *slope.positions))]
    if not all(part.is_constant for part in parts) or count < 2 * width + 2 or count * width > _MOST_CELLS:
        return
    is_local = [any(not position.free.isdisjoint(rows) for position in slope.positions) for slope in slopes]
    local, shared = ([s for s, own in zip(slopes, is_local, strict=True) if own is wanted] for wanted in (True, False))
    local_width = sum(math.prod(sizes(slope.over)) for slope in local)
    if local_width > _MOST_IN_A_GROUP:
        return
    group, members = _groups(local, rows)
    if 2 * (len(members) * local_width + width) > count:
        return

    root = ex.sqrt(weight)
    columns = [
        _Columns(s, ex.evaluate(s.coefficient * root, (*s.over, *rows)).reshape(-1, count)) for s in local + shared
    ]
    blocks = [*(each.values for each in columns), ex.evaluate(offset * root, rows).reshape(1, count)]
    design = ex.derived(lambda: np.concatenate(blocks))
    if not np.isfinite(design).all():
        return
    if local:
        within, design = _within_groups(np.asarray(design), local_width, group, len(members))
    pooled = ex.derived(lambda: _triangle(np.asarray(design), local_width))
    starts = np.cumsum([0, *(each.values.shape[0] for each in columns)]).tolist()

    def squares(table: Floats, used: slice, mapping: Any) -> Factor:
        at, array = ex.indices(table.shape[:-1]), ex.data(table)
        moved = mapping(at)
        parts = [each.times(array, at, start, moved) for each, start in list(zip(columns, starts, strict=False))[used]]
        return Factor(at, scale * ex.square(ex.add_all(parts) + array[(*at, ex.known(width - 1))]), factor.span)

    if local:
        yield squares(within, slice(None), lambda at: at_rows(rows, members, at[1:]))
    yield squares(pooled, slice(len(local), None), lambda _: {})
    rest = factored_total(rows, ex.add_all(term for term in terms if term is not varying[0]))
    yield Factor((), _with_constants_folded(rest), factor.span)


def _with_weights_apart(log_density: Expr, rows: frozenset[Expr]) -> Expr:
    """Powers and logarithms of (an unknown scale) * (positive data), as in `sd / sqrt(n)`, are taken of each apart."""

    def split(part: Expr) -> Expr | None:
        if part.is_constant or rows.isdisjoint(part.free):
            return part
        if part.op not in (Op.SQUARE, Op.SQRT, Op.LOG):
            return None
        inner = ex.transform(part.args[0], split)
        scale, weight = split_product(inner, rows)
        if not (weight.is_constant and (on_own_indices(weight)[0] > 0).all()):
            return ex.apply(part.op, inner)
        return ex.apply(Op.ADD if part.op is Op.LOG else Op.MUL, ex.apply(part.op, scale), ex.apply(part.op, weight))

    def multiplied_out(term: Expr) -> Expr:
        scale, varying = split_product(term, rows)
        is_sum = varying.op in (Op.ADD, Op.SUB) and scale.is_constant
        return ex.add_all(multiplied_out(scale * part) for part in ex.addends(varying)) if is_sum else term

    return multiplied_out(ex.transform(log_density, split))


def _weighted_square(term: Expr, rows: Sequence[Expr]) -> tuple[Expr, Expr, Expr] | None:
    """(scale, weight, residual), where the scale is the same for every row and the weight is data."""
    scale, varying = split_product(term, frozenset(rows))
    weight = ex.ONE
    while varying.op in (Op.MUL, Op.DIV) and any(arg.is_constant for arg in varying.args):
        left, right = varying.args
        if left.is_constant and varying.op is Op.DIV:
            return None
        weight, varying = (weight * left, right) if left.is_constant else (ex.apply(varying.op, weight, right), left)
    return (scale, weight, varying.args[0]) if varying.op is Op.SQUARE else None


def _groups(local: Sequence[Slope], rows: tuple[Expr, ...]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each row's group, in which all rows read the same elements, and one row of each group."""
    group = np.zeros(math.prod(sizes(rows)), np.int64)
    cells = {flat_position(slope.storage.shape, slope.positions): slope.over for slope in local}
    for cell, over in cells.items():
        for column in ex.evaluate(cell, (*over, *rows)).reshape(-1, len(group)):
            keys = group * (column.max() + 1) + column
            if keys.max() < 4 * len(keys):  # counting is several times quicker than sorting
                is_used = np.bincount(keys) > 0
                group = (np.cumsum(is_used) - 1)[keys]
            else:
                group = np.unique(keys, return_inverse=True)[1]
    members = np.zeros(group.max() + 1, np.intp)
    members[group] = np.arange(len(group))
    return group, members


def _within_groups(design: Floats, local: int, group: NDArray[np.intp], groups: int) -> tuple[Floats, Floats]:
    """R as (local column, group, column) by modified Gram-Schmidt within groups, and what is left of the design."""
    within = np.zeros((local, groups, len(design)))
    lengths = [np.sqrt(np.bincount(group, column * column, groups)) for column in design[:local]]
    for number in range(local):
        length = np.sqrt(np.bincount(group, design[number] ** 2, groups))
        length[length <= _ROUNDING * lengths[number]] = np.inf  # nothing of this column is left in that group
        unit = design[number] / length[group]
        for later in range(number, len(design)):
            within[number, :, later] = np.bincount(group, unit * design[later], groups)
            design[later] -= unit * within[number, group, later]
    return within, design


def _triangle(design: Floats, local: int) -> Floats:
    """R as (row, column), for the columns that all groups share."""
    triangle = np.asarray(np.linalg.qr(design[local:].T, mode="r"))
    return np.concatenate([np.zeros((len(triangle), local)), triangle], axis=1)


def _with_constants_folded(total: Expr) -> Expr:
    def fold(part: Expr) -> Expr | None:
        return ex.data(ex.evaluate(part))[()] if part.op is Op.SUM and part.is_constant and not part.free else None

    return ex.transform(total, fold)
