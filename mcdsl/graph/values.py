"""What an expression of the language evaluates to while the graph is built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.data import Entry, is_numeral
from mcdsl.errors import ModelError
from mcdsl.expr import Axis, Expr, Operand, Tensor
from mcdsl.graph.guards import settle
from mcdsl.graph.rows import on_own_indices

if TYPE_CHECKING:
    from mcdsl.graph.chain_values import Chain


class Value(NamedTuple):
    tensor: Tensor
    words: NDArray[Any] | None = None  # for text: its sorted distinct labels, in which the tensor holds positions
    crosses: bool = False  # as an index it makes an axis of its own, as a range does
    levels: NDArray[Any] | None = None  # it comes from levels(), and labels an axis that it declares
    entry: Entry | None = None  # the data that it is a part of
    chain: Chain | None = None  # the chain whose whole matrix it is
    is_condition: bool = False  # the 0 or 1 of a comparison

    @staticmethod
    def of(body: Operand, axes: Sequence[Axis] = ()) -> Value:
        return Value(Tensor(axes, ex.to_real(body)))

    @staticmethod
    def of_array(array: NDArray[Any]) -> Value:
        if array.dtype.kind != "U":
            return Value(Tensor.of(ex.data(np.asarray(array, float))))
        words, codes = np.unique(array, return_inverse=True)
        return Value(Tensor.of(ex.data(codes.reshape(array.shape).astype(float))), words)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def numbers(self) -> Tensor:
        """The tensor, as long as it is not text."""
        if self.words is None:
            return self.tensor
        if self.entry is not None:
            try:
                self.entry.numbers()  # raises, naming the first cell that is no number
            except ModelError as error:
                error.hint = f"for 1 and 0, write {self.as_indicator}" if self.as_indicator else error.hint
                raise
        raise ModelError("this is text, where a number is needed", hint='index(x, ["low", "high"]) numbers labels')

    @property
    def as_indicator(self) -> str:
        """For a column of two words, such as no and yes, the comparison that makes it 0 and 1."""
        words = [] if self.words is None else [str(word) for word in self.words if word]
        if self.entry is None or not 1 <= len(words) <= 2 or any(map(is_numeral, words)):
            return ""
        name = self.entry.name if self.entry.name.isidentifier() else "column"
        return f'{name} == "{words[-1]}"' if words[-1].isprintable() else ""

    def scalar(self, what: str) -> Expr:
        """The one number that it holds, perhaps one for each pass of a loop."""
        if any(size != 1 for size in self.shape):
            raise ModelError(f"{what} must be a single value, but has {ex.shape_text(self.shape)}")
        return self.numbers[(0,) * len(self.shape)]

    def whole_numbers(self, what: str) -> tuple[Expr, NDArray[Any]]:
        """A scalar expression of data whose values are whole, and those values."""
        body = of_data(self.scalar(what), what)
        values = on_own_indices(body)[0]
        wrong = values[~np.isfinite(values) | (values != np.floor(values))]
        if wrong.size:
            raise ModelError(f"{what} must be a whole number, but is {wrong[0]:.10g}")
        return body, values

    def count(self, what: str) -> int:
        values = self.whole_numbers(what)[1]
        if values.ndim or values < 0:
            raise ModelError(f"{what} must be one fixed number, 0 or more")
        return int(values)

    def array(self, what: str) -> NDArray[Any]:
        """Its numbers or text, which must not depend on a random variable or on a loop."""
        body = of_data(self.tensor.body, what)
        if not body.free <= set(self.tensor.indices) or any(axis.length is not None for axis in self.tensor.axes):
            raise ModelError(f"{what} must not depend on a loop's variable")
        values = ex.evaluate(body, self.tensor.indices)
        return values if self.words is None else np.asarray(self.words[values.astype(int)])


def of_data(body: Expr, what: str, axes: Sequence[Axis] = ()) -> Expr:
    body = settle(body, axes)
    if not body.is_constant:
        random = sorted(leaf.attr for leaf in body.inputs if leaf.op is ex.Op.STATE)
        raise ModelError(f"{what} must come from data or constants, but depends on '{random[0] if random else '?'}'")
    return body


def elementwise(function: Callable[..., Operand], *tensors: Tensor) -> Value:
    axes, moves = ex.broadcast([tensor.axes for tensor in tensors])
    bodies = [ex.substitute(tensor.body, move) for tensor, move in zip(tensors, moves, strict=True)]
    return Value.of(function(*bodies), axes)


def recode(text: Value, table: NDArray[Any]) -> Tensor:
    """Each label replaced by its entry in `table`."""
    code = ex.to_int(ex.clamp(text.tensor.body, 0, max(len(table) - 1, 0)))
    return Tensor(text.tensor.axes, ex.data(np.asarray(table, float))[code])


def on_common_words(texts: Sequence[Value]) -> tuple[list[Tensor], NDArray[Any]]:
    words = np.unique(np.concatenate([text.words for text in texts]))
    return [recode(text, np.searchsorted(words, np.asarray(text.words))) for text in texts], words
