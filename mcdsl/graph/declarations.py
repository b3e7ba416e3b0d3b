"""The left sides of statements: the shape that they give an array, and the cells that each one defines."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcdsl import expr as ex
from mcdsl.data import Entry
from mcdsl.errors import ModelError
from mcdsl.expr import Axis, Expr, Tensor
from mcdsl.graph.expressions import Expressions, Scope, located
from mcdsl.graph.guards import settle, within
from mcdsl.graph.indexing import arrange, position, whole_axis
from mcdsl.graph.limits import MOST_AXES, MOST_DEFINED, check_size
from mcdsl.graph.model import Cells
from mcdsl.graph.outline import Placed
from mcdsl.graph.rows import flat_position, flatten, on_own_indices, sizes
from mcdsl.graph.values import Value, of_data
from mcdsl.syntax import ast


class Target(NamedTuple):
    """A statement's left side: the positions `at`, for each pass of its loops and along its own `axes`."""

    statement: ast.Binding
    scope: Scope
    axes: tuple[Axis, ...]
    at: tuple[Expr, ...]
    shape: tuple[int, ...]  # of the whole array

    def rows(self, leading: int | None = None) -> tuple[tuple[Expr, ...], dict[Expr, Expr]]:
        """Rectangular rows over the loops and the first few axes, and the substitution onto them."""
        return flatten([*map(Axis, self.scope.rows), *self.axes[:leading]])

    @property
    def cell(self) -> Expr:
        return flat_position(self.shape, self.at)

    def cells(self) -> Cells:
        rows, mapping = self.rows()
        check_size(math.prod(sizes(rows)), "this statement", MOST_DEFINED)
        return ex.evaluate(ex.substitute(self.cell, mapping), rows).ravel()

    def fit(self, value: Tensor) -> tuple[tuple[Expr, ...], Expr]:
        """The rows, and the right side over them."""
        message = f"the left side has {ex.shape_text(sizes(a.over for a in self.axes))}, "
        message += f"but the right side has {ex.shape_text(value.shape)}"
        if len(value.axes) > len(self.axes):  # axes of length 1 hold nothing
            spare = {axis.over: ex.const(0) for axis in value.axes if axis.over.size == 1 and axis.length is None}
            value = Tensor([axis for axis in value.axes if axis.over not in spare], ex.substitute(value.body, spare))
        padded = [1] * (len(self.axes) - len(value.axes)) + list(value.shape)
        if len(padded) > len(self.axes) or any(
            n not in (1, a.over.size) for n, a in zip(padded, self.axes, strict=True)
        ):
            raise ModelError(message)
        _, (_, move) = ex.broadcast([self.axes, value.axes])
        rows, mapping = self.rows()
        return rows, ex.substitute(ex.substitute(value.body, move), mapping)


class Declarations:
    """The indexed statements that define or observe one name."""

    def __init__(self, name: str, placed: Sequence[Placed], expressions: Expressions) -> None:
        self.name, self._expressions = name, expressions
        self.rank = len(placed[0].statement.indices)
        check_size(self.rank, f"'{name}'", MOST_AXES, "axes")
        self._live: list[tuple[ast.Binding, Scope, list[Value | None]]] = []
        for statement, loops in placed:
            if len(statement.indices) != self.rank:
                line = placed[0].statement.span.line
                message = f"'{name}' has {len(statement.indices)} indices here, but {self.rank} on line {line}"
                raise ModelError(message, statement.target.span, "each element is defined once")
            if (scope := expressions.scope(loops)) is not None:
                self._live.append((statement, scope, [self._index(index, scope) for index in statement.indices]))

    def _index(self, node: ast.Expression, scope: Scope) -> Value | None:
        if isinstance(node, ast.WholeAxis):
            return None
        value = self._expressions.value(node, scope)
        with located(node.span):
            body = of_data(value.tensor.body, "an index on the left side", value.tensor.axes)
        return value._replace(tensor=Tensor(value.tensor.axes, body))

    def axes(self, given: tuple[int, ...] | None, origin: Entry | None) -> tuple[list[Axis], list[int]]:
        """The array's axes, which data may lengthen, and the sizes that the statements alone declare."""
        declared = [self._declared_axis(number) for number in range(self.rank)]
        if given is None:
            axes = [axis or self._axis_of_right_side(number) for number, axis in enumerate(declared)]
            check_size(math.prod(axis.over.size for axis in axes), f"'{self.name}'", MOST_DEFINED)
            return axes, [axis.over.size for axis in axes]
        extents = [
            size if axis is None else axis.over.size
            for axis, size in zip(declared, [*given, *[1] * self.rank], strict=False)
        ]
        labels = [None if axis is None else axis.labels for axis in declared]
        if len(given) != self.rank or any(
            size < extent or size > extent and own is not None
            for size, extent, own in zip(given, extents, labels, strict=True)
        ):
            raise self.disagreement(extents, given, origin)
        return [Axis(ex.index(size), own) for size, own in zip(given, labels, strict=True)], extents

    def disagreement(self, declared: Sequence[int], given: Sequence[int], origin: Entry | None) -> ModelError:
        where = "what is observed" if origin is None else f"its data in {origin.origin}"
        message = f"'{self.name}' is declared with {ex.shape_text(declared)}, but {where} has {ex.shape_text(given)}"
        return ModelError(message, self._live[0][0].target.span if self._live else None)

    def _declared_axis(self, number: int) -> Axis | None:
        """None where every statement has `:`."""
        indices = [index for _, _, each in self._live if (index := each[number]) is not None]
        if not indices:
            return None if self._live else Axis(ex.index(0))
        if any(index.levels is not None or index.words is not None for index in indices):
            used = [(index.words, self._values(index)) for index in indices]
            if len({words is None for words, _ in used}) > 1:
                raise ModelError(f"one axis of '{self.name}' is indexed by both text and numbers")
            labels = np.unique(np.concatenate([v if words is None else words[v.astype(int)] for words, v in used]))
            return Axis(ex.index(len(labels)), labels)
        largest = max(float(np.nanmax(self._values(index), initial=0)) for index in indices)
        check_size(largest, f"'{self.name}'", MOST_DEFINED)
        return Axis(ex.index(int(largest)))

    @staticmethod
    def _values(index: Value) -> np.typing.NDArray[np.float64]:
        if 0 in index.shape:
            return np.zeros(0)
        is_real = within(index.tensor.axes)
        values = on_own_indices(ex.select(is_real, index.tensor.body, math.nan))[0].ravel()
        return values if is_real is ex.TRUE else values[~np.isnan(values)]

    def _axis_of_right_side(self, number: int) -> Axis:
        statement, scope, indices = self._live[0]
        later = sum(1 if index is None else len(index.shape) for index in indices[number + 1 :])
        axes = right_side_axes(statement, scope, self._expressions)
        if len(axes) <= later:
            hint = "write a range such as 1:K"
            raise ModelError(
                f"nothing says how long this axis of '{self.name}' is", statement.indices[number].span, hint
            )
        return Axis(ex.index(axes[-1 - later].over.size), axes[-1 - later].labels)

    def targets(self, axes: Sequence[Axis]) -> list[Target]:
        targets = []
        for statement, scope, indices in self._live:
            with located(statement.target.span):
                own_axes, placed = arrange(
                    [index or whole_axis(axis) for index, axis in zip(indices, axes, strict=True)]
                )
            at = [
                settle(position(index, axis, f"'{self.name}'", node.span), own_axes)
                for index, axis, node in zip(placed, axes, statement.indices, strict=True)
            ]
            targets.append(Target(statement, scope, own_axes, tuple(at), sizes(axis.over for axis in axes)))
        return [target for target in targets if all(axis.over.size for axis in target.axes)]


def whole_target(statement: ast.Binding, scope: Scope, axes: Sequence[Axis]) -> Target:
    own = tuple(axis.renewed() for axis in axes)
    at = tuple(axis.over for axis in own)
    return Target(statement, scope, own, at, sizes(at))


def right_side_axes(statement: ast.Binding, scope: Scope, expressions: Expressions) -> tuple[Axis, ...]:
    if not isinstance(statement, ast.Draw):
        return expressions.value(statement.value, scope).tensor.axes
    with located(statement.value.span):
        batch = expressions.distribution(statement.value, scope).fit(None)
    return (*batch.axes, *batch.distribution.event)
