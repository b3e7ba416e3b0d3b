"""Merging the rows of a likelihood that are equal in all the data that they read, into distinct rows with counts."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.expr import Expr
from mcdsl.graph import Factor, ModelGraph
from mcdsl.graph.rows import at_rows, sizes

_FEWEST_ROWS = 256
_MOST_CELLS = 50_000_000


def merge_duplicates(graph: ModelGraph) -> tuple[ModelGraph, list[str]]:
    """The graph, and a line about each merger. Rows that read a discrete variable keep the shape that sums it out."""
    discrete = {variable.storage for variable in graph.variables if variable.discrete}
    factors, notes = [], []
    for factor in graph.factors:
        is_likelihood = factor.owner is None and factor.requirement is None and not factor.log_density.is_constant
        merged = _merged(factor) if is_likelihood and discrete.isdisjoint(factor.log_density.inputs) else None
        factors.append(merged or factor)
        if merged:
            before, after = (math.prod(sizes(each.rows)) for each in (factor, merged))
            notes.append(f"line {factor.span.line}: merging duplicates takes {before:,} rows down to {after:,}")
    return dataclasses.replace(graph, factors=factors), notes


def _merged(factor: Factor) -> Factor | None:
    rows, count = factor.rows, math.prod(sizes(factor.rows))
    if count < _FEWEST_ROWS or ex.is_sealed(factor.log_density):  # sealed rows are few, and are summed only once
        return None
    # A row's density depends on the row only through these: the largest parts that the data decide, positions too.
    parts = ex.walk(factor.log_density, lambda part: not part.is_constant and not part.free.isdisjoint(rows))
    keys = [part for part in parts if part.is_constant and not part.free.isdisjoint(rows)]
    cells = count * sum(math.prod(sizes(key.free.difference(rows))) for key in keys)
    if not keys or any(key.shape for key in keys) or cells > _MOST_CELLS or not _has_repeats(keys, rows):
        return None
    columns = _columns(keys, rows)
    _, first, group, counts = np.unique(_hashes(columns), return_index=True, return_inverse=True, return_counts=True)
    if 2 * len(first) > count or not all(np.array_equal(column, column[first][group]) for column in columns):
        return None
    order, distinct = np.argsort(first), ex.index(len(first))
    moved, weight = at_rows(rows, first[order], [distinct]), ex.data(counts[order].astype(float))[distinct]
    terms = ex.addends(ex.substitute(factor.log_density, moved))
    subject = factor.subject and factor.subject._replace(cell=ex.substitute(factor.subject.cell, moved))
    return factor._replace(rows=(distinct,), log_density=ex.add_all(weight * term for term in terms), subject=subject)


def _has_repeats(keys: Sequence[Expr], rows: Sequence[Expr]) -> bool:
    """If merging halves n rows, 8 sqrt(n) of them are expected to hold at least 32 equal pairs."""
    count = math.prod(sizes(rows))
    chosen = np.random.default_rng(0).choice(count, 8 * math.isqrt(count), replace=False)
    each = ex.index(len(chosen))
    moved = at_rows(rows, chosen, [each])
    hashes = np.sort(_hashes(_columns([ex.substitute(key, moved) for key in keys], [each])))
    return bool((hashes[1:] == hashes[:-1]).any())


def _columns(keys: Sequence[Expr], rows: Sequence[Expr]) -> list[NDArray[np.uint64]]:
    """The keys' bits in each row, with a column for each combination of their other indices."""
    tables = (ex.evaluate(key, (*ex.in_order(key.free.difference(rows)), *rows)) for key in keys)
    count = math.prod(sizes(rows))
    return [column.view(np.uint64) for table in tables for column in table.astype(float, "C").reshape(-1, count)]


def _hashes(columns: Sequence[NDArray[np.uint64]]) -> NDArray[np.uint64]:
    """Multiplying carries each bit upward, and the shift brings it back down."""
    hashes = np.zeros_like(columns[0])
    for column in columns:
        hashes ^= column
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes
