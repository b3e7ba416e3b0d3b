"""Subscripts: from users' indices, which start at 1 or are labels, to positions that are always in range."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.data import check_numeric_labels, label_text
from mcdsl.errors import ModelError, Span, did_you_mean
from mcdsl.expr import Axis, Expr, Op, Site, Tensor
from mcdsl.graph.rows import as_position, on_own_indices
from mcdsl.graph.values import Value, recode


class _BadIndex(Site):
    def __init__(self, name: str, axis: Axis, index: Value, span: Span | None, noun: str) -> None:
        super().__init__("", span, fatal=True)
        self.name, self.axis, self.index, self.noun = name, axis, index, noun

    def describe(self, witness: float) -> str:
        words, entry, labels = self.index.words, self.index.entry, self.axis.labels
        value = witness if words is None else words[int(witness)]
        cells = np.flatnonzero(entry.values() == value) if entry is not None else np.zeros(0)
        place = f" ({entry.place(int(cells[0]))})" if entry is not None and len(cells) else ""
        shown = f"{witness:.10g}" if words is None else repr(str(value))
        if labels is not None:
            texts = [label_text(label) for label in labels]
            hint = did_you_mean(label_text(value), texts) or f"its {self.noun}s are {', '.join(texts[:6])}"
            return (
                f"{self.name} has no {self.noun} {shown}{place}; {hint}{', ...' * (len(texts) > 6 and '?' not in hint)}"
            )
        if witness != np.floor(witness):
            return f"the index {shown}{place} into {self.name} is not a whole number"
        reminder = "; indices start at 1" if witness == 0 else ""
        if witness < 0:
            reminder = "; a negative index neither counts from the end nor leaves an element out"
        return f"the index {shown}{place} is outside {self.name}, which runs over 1:{self.axis.over.size}{reminder}"


def position(index: Value, axis: Axis, name: str, span: Span | None, noun: str = "label") -> Expr:
    """Where the elements of `index` point along an axis of the array called `name`."""
    body, size, labels = index.tensor.body, axis.over.size, axis.labels
    if index.is_condition and (labels is None or 0 not in labels.tolist()):
        hint = "the mean where x > 0 is sum(y * (x > 0)) / sum(x > 0); m[1 + (x > 0)] chooses one of two elements"
        raise ModelError(f"a comparison gives 0 or 1, and does not select elements of {name}", span, hint)
    if labels is not None:
        check_numeric_labels([index.entry])
    if index.words is not None and (labels is None or labels.dtype.kind != "U"):
        hint = "declare the axis by label, as in a[levels(x)] ~ ..., or number the labels with index(x, [...])"
        try:
            _ = index.numbers
        except ModelError as error:
            cause = f" ({error.message})" if index.entry is not None else ""
            raise ModelError(f"{name} is indexed by number, but this is text{cause}", span, hint) from None
    if index.words is None and labels is not None and labels.dtype.kind == "U":
        raise ModelError(f'{name} is indexed by label, such as "{labels[0]}", but this is a number', span)
    site = _BadIndex(name, axis, index, span, noun)
    plain = ex.without_checks(body)
    if not plain.is_constant:
        if labels is None:
            is_valid = (body >= 1) & (body <= (ex.known(float(size)) if axis.length is None else axis.length))
            return ex.check(site, is_valid & ex.is_whole(body), body, ex.to_int(ex.clamp(body, 1, ex.known(size))) - 1)
        if index.words is None:
            each = ex.index(size)
            found = ex.total(each, ex.select(ex.equal(ex.data(labels)[each], body), each + 1, 0))
        else:
            table, is_found = look_up(np.arange(len(index.words)), index.words, size, labels)
            found = recode(index, np.where(is_found, table + 1, 0)).body
        return ex.check(site, found > 0, body, ex.to_int(ex.maximum(found, 1)) - 1)

    values, over = on_own_indices(plain)
    table, is_found = look_up(values, index.words, size, labels)
    at = as_position(table, over, is_literal=not any(part.op is Op.DATA for part in ex.walk(plain)))
    if plain is body and is_found.all() and axis.length is None:
        return at
    is_valid = ex.to_bool(ex.data(is_found | (np.isnan(values) & (plain is not body)))[over])
    return ex.check(site, is_valid if axis.length is None else is_valid & (at < axis.length), body, at)


def look_up(
    values: NDArray[Any], words: NDArray[Any] | None, size: int, labels: NDArray[Any] | None
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    if labels is None or size == 0:
        table = np.clip(np.nan_to_num(values), 1, max(size, 1)).astype(np.int64)
        return table - 1, np.asarray((table == values) & (size > 0))
    keys = values if words is None else words
    order = np.argsort(labels, kind="stable")  # a chain's states are in the order written
    table = order[np.minimum(np.searchsorted(labels[order], keys), size - 1)]
    is_found = np.asarray(labels[table] == keys)
    if words is None:
        return table, is_found
    codes = np.nan_to_num(values).astype(np.int64)
    return table[codes], is_found[codes]


def whole_axis(axis: Axis) -> Value:
    """`:` as the index that it stands for."""
    axis = axis.renewed()
    if axis.labels is None:
        return Value(Tensor([axis], ex.to_real(axis.over) + 1), crosses=True)
    labels = Value.of_array(axis.labels)
    return labels._replace(tensor=Tensor([axis], labels.tensor[axis.over]), crosses=True, levels=axis.labels)


def arrange(indices: Sequence[Value | None]) -> tuple[tuple[Axis, ...], list[Value]]:
    """The axes of a subscript's result, and its indices moved onto them. None is `new`.

    Ranges each make an axis. Other arrays pair up, and their common axes stand where the first of them does.
    """
    renewed = [None if index is None else index._replace(tensor=index.tensor.substitute({})) for index in indices]
    paired = [index for index in renewed if index is not None and not index.crosses and index.shape]
    common, moves = ex.broadcast([index.tensor.axes for index in paired])
    axes: list[Axis] = []
    placed = []
    for index in renewed:
        if index is None:
            axes.append(Axis(ex.index(1)))
        elif index.crosses or not index.shape:
            axes += index.tensor.axes
            placed.append(index)
        else:
            axes += common if len(moves) == len(paired) else ()
            placed.append(index._replace(tensor=Tensor(common, ex.substitute(index.tensor.body, moves.pop(0)))))
    return tuple(axes), placed
