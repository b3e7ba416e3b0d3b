"""The operators and functions of the language, as expressions."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from mcdsl import expr as ex
from mcdsl.data import check_numeric_labels, label_text
from mcdsl.errors import ModelError
from mcdsl.expr import Axis, Expr, Op, Operand, Tensor
from mcdsl.graph.guards import fold
from mcdsl.graph.indexing import look_up
from mcdsl.graph.limits import MOST_DEFINED, MOST_PRODUCTS, check_size
from mcdsl.graph.rows import on_own_indices, piecewise
from mcdsl.graph.values import Value, elementwise, on_common_words, recode

OPERATORS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": ex.equal,
    "!=": lambda left, right: ~ex.equal(left, right),
    "and": operator.and_,
    "or": operator.or_,
}


def _asinh(x: Expr) -> Expr:
    size = ex.select(x < 0, -x, x)  # unlike abs, this has the right slope at 0
    near = ex.log1p(size + ex.square(size) / (1 + ex.sqrt(1 + ex.square(size))))
    return ex.select(x < 0, -1.0, 1.0) * ex.select(size < 1e8, near, ex.log(size) + math.log(2))


_ELEMENTWISE: dict[str, Callable[[Expr], Expr]] = {
    "exp": ex.exp,
    "log": ex.log,
    "log1p": ex.log1p,
    "expm1": ex.expm1,
    "sqrt": ex.sqrt,
    "abs": abs,
    "sin": ex.sin,
    "cos": ex.cos,
    "tan": ex.tan,
    "asin": lambda x: 2 * ex.atan(x / (1 + ex.sqrt((1 - x) * (1 + x)))),
    "acos": lambda x: 2 * ex.atan(ex.sqrt((1 - x) / (1 + x))),
    "atan": ex.atan,
    "sinh": lambda x: 0.5 * (ex.expm1(x) - ex.expm1(-x)),
    "cosh": lambda x: 0.5 * (ex.exp(x) + ex.exp(-x)),
    "tanh": ex.tanh,
    "asinh": _asinh,
    "acosh": lambda x: ex.log1p(x - 1 + ex.sqrt(x - 1) * ex.sqrt(x + 1)),
    "atanh": lambda x: 0.5 * (ex.log1p(x) - ex.log1p(-x)),
    "trunc": lambda x: ex.select(x < 0, ex.ceil(x), ex.floor(x)),
    "floor": ex.floor,
    "ceil": ex.ceil,
    "round": ex.round_even,
    "logit": lambda p: ex.log(p) - ex.log1p(-p),
    "inv_logit": ex.sigmoid,
    "probit": ex.ndtri,
    "Phi": ex.ndtr,
    "cloglog": lambda p: ex.log(-ex.log1p(-p)),
    "inv_cloglog": lambda x: -ex.expm1(-ex.exp(x)),
    "lgamma": ex.lgamma,
}

FUNCTIONS: dict[str, Callable[..., Value]] = {}
"""By name. Python's signature of each is its signature in the language."""


def function(implementation: Callable[..., Value]) -> Callable[..., Value]:
    FUNCTIONS[implementation.__name__.strip("_")] = implementation
    return implementation


def lift(scalar: Callable[..., Operand]) -> Callable[..., Value]:
    """A function of scalars as one of the language, which broadcasts. It keeps the names of the arguments."""
    names = inspect.signature(scalar).parameters
    signature = inspect.Signature([inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names])

    def lifted(*arguments: Value, **keywords: Value) -> Value:
        return elementwise(scalar, *(value.numbers for value in signature.bind(*arguments, **keywords).args))

    lifted.__signature__ = signature  # type: ignore[attr-defined]
    return lifted


def _of_one(scalar: Callable[[Expr], Expr]) -> Callable[[Value], Value]:
    return lambda x: elementwise(scalar, x.numbers)


FUNCTIONS.update({name: _of_one(scalar) for name, scalar in _ELEMENTWISE.items()})


def binary(symbol: str, left: Value, right: Value) -> Value:
    if symbol == "@":
        return _matrix_product(left.numbers, right.numbers)
    if symbol in ("==", "!=") and left.words is not None and right.words is not None:
        _check_label_occurs(left, right)
        _check_label_occurs(right, left)
        operands = on_common_words([left, right])[0]
    else:
        operands = [left.numbers, right.numbers]
    return elementwise(OPERATORS[symbol], *operands)._replace(is_condition=symbol not in ("+", "-", "*", "/", "^"))


def _check_label_occurs(label: Value, column: Value) -> None:
    """A misspelt label would make an indicator that is 0 in every row."""
    if label.entry is None and column.entry is not None and label.words is not None and len(label.words) == 1:
        words = list(map(str, np.asarray(column.words)))
        if label.words[0] not in words:
            hint = f"its labels are {', '.join(filter(None, words[:8]))}" + ", ..." * (len(words) > 8)
            raise ModelError(f"'{column.entry.name}' never has the label '{label.words[0]}'", hint=hint)


def _matrix_product(left: Tensor, right: Tensor) -> Value:
    shapes = f"{ex.shape_text(left.shape)} @ {ex.shape_text(right.shape)}"
    if not (1 <= len(left.axes) <= 2 and 1 <= len(right.axes) <= 2):
        raise ModelError(f"@ multiplies vectors and matrices, not {shapes}", hint="* is the elementwise product")
    left, right = left.substitute({}), right.substitute({})
    if left.shape[-1] != right.shape[0]:
        raise ModelError(f"the inner sizes of {shapes} differ: {left.shape[-1]} and {right.shape[0]}")
    check_size(math.prod((*left.shape, *right.shape[1:])), shapes, MOST_PRODUCTS, "products")
    (inner,), (_, move) = ex.broadcast([left.axes[-1:], right.axes[:1]])
    body = ex.total(inner.over, left.body * ex.substitute(right.body, move), inner.length)
    return Value.of(body, (*left.axes[:-1], *right.axes[1:]))


def stack(items: Sequence[Value]) -> Value:
    """`[a, b, ...]`."""
    if any(item.shape != items[0].shape for item in items):
        shapes = " and ".join(dict.fromkeys(ex.shape_text(item.shape) for item in items))
        raise ModelError(f"the items of a list must have one shape, but have {shapes}")
    check_size(sum(math.prod(item.shape) for item in items), "this list", MOST_DEFINED)
    words = None
    if items and all(item.words is not None for item in items):
        tensors, words = on_common_words(items)
    else:
        tensors = [item.numbers for item in items]
    which = Axis(ex.index(len(items)))
    axes, moves = ex.broadcast([tensor.axes for tensor in tensors])
    bodies = [ex.substitute(tensor.body, move) for tensor, move in zip(tensors, moves, strict=True)]
    over = [axis.over for axis in axes]
    if all(body.is_constant and body.free.issubset(over) for body in bodies):
        table = ex.data(
            np.array([b.attr if b.op is Op.CONST and not over else ex.evaluate(b, over) for b in bodies], float)
        )
        return Value(Tensor((which, *axes), table[(which.over, *over)]), words)
    return Value(Tensor((which, *axes), piecewise(which.over, list(enumerate(bodies)))), words)


@function
def ifelse(condition: Value, if_true: Value, if_false: Value) -> Value:
    return elementwise(ex.select, condition.numbers, if_true.numbers, if_false.numbers)


@function
def xlogy(a: Value, b: Value) -> Value:
    return elementwise(lambda weight, x: ex.weighted(weight, ex.log(x)), a.numbers, b.numbers)


@function
def is_close(a: Value, b: Value) -> Value:
    """Equal but for rounding, with the tolerance of JAGS's `equals`."""
    near = elementwise(lambda x, y: abs(x - y) < 16 * math.ulp(1.0), a.numbers, b.numbers)
    return near._replace(is_condition=True)


# Reductions


def _chosen_axes(x: Tensor, axis: Value | None) -> tuple[Axis, ...]:
    if axis is None:
        return x.axes
    number = axis.count("axis")
    if not 1 <= number <= len(x.axes):
        raise ModelError(f"there is no axis {number} in {ex.shape_text(x.shape)}", hint="axes count from 1")
    return (x.axes[number - 1],)


def _one_axis(x: Tensor, axis: Value | None) -> Axis:
    chosen = _chosen_axes(x, axis)
    if len(chosen) != 1:
        raise ModelError(
            f"this works along one axis, but was given {ex.shape_text(x.shape)}", hint="say which with axis="
        )
    return chosen[0]


def reduced_over(op: Op, axes: Sequence[Axis], body: Operand) -> Expr:
    for axis in reversed(axes):
        body = ex.reduce(op, axis.over, body, axis.length)
    return ex.as_expr(body)


def _reduction(combine: Callable[[Sequence[Axis], Expr], Expr]) -> Callable[..., Value]:
    def reduced(x: Value, *, axis: Value | None = None) -> Value:
        chosen = _chosen_axes(x.numbers, axis)
        kept = [own for own in x.tensor.axes if all(own.over is not other.over for other in chosen)]
        return Value.of(combine(chosen, x.tensor.body), kept)

    return reduced


def _extreme(pairwise: Callable[[Expr, Expr], Expr], reduced: Callable[..., Value]) -> Callable[..., Value]:
    def extreme(x: Value, y: Value | None = None, *, axis: Value | None = None) -> Value:
        if y is not None and axis is not None:
            raise ModelError("axis= is for one array; with two arguments the result is elementwise")
        return reduced(x, axis=axis) if y is None else elementwise(pairwise, x.numbers, y.numbers)

    return extreme


def _mean(axes: Sequence[Axis], body: Expr) -> Expr:
    return reduced_over(Op.SUM, axes, body) / reduced_over(Op.SUM, axes, 1)


def _sd(axes: Sequence[Axis], body: Expr) -> Expr:
    return ex.sqrt(
        reduced_over(Op.SUM, axes, ex.square(body - _mean(axes, body))) / (reduced_over(Op.SUM, axes, 1) - 1)
    )


FUNCTIONS.update(
    sum=_reduction(lambda axes, body: reduced_over(Op.SUM, axes, body)),
    prod=_reduction(lambda axes, body: reduced_over(Op.PRODUCT, axes, body)),
    logsumexp=_reduction(lambda axes, body: reduced_over(Op.LOGSUMEXP, axes, body)),
    mean=_reduction(_mean),
    sd=_reduction(_sd),
    max=_extreme(ex.maximum, _reduction(lambda axes, body: reduced_over(Op.LARGEST, axes, body))),
    min=_extreme(ex.minimum, _reduction(lambda axes, body: -reduced_over(Op.LARGEST, axes, -body))),
)


@function
def argmax(x: Value, *, axis: Value | None = None) -> Value:
    along, body = _one_axis(x.numbers, axis), x.tensor.body
    is_peak = ex.equal(body, reduced_over(Op.LARGEST, [along], body))
    first = -reduced_over(Op.LARGEST, [along], ex.select(is_peak, -(along.over + 1), -ex.INF))
    return Value.of(first, [own for own in x.tensor.axes if own.over is not along.over])


@function
def softmax(x: Value, *, axis: Value | None = None) -> Value:
    body = x.numbers.body
    return Value.of(ex.exp(body - reduced_over(Op.LOGSUMEXP, [_one_axis(x.tensor, axis)], body)), x.tensor.axes)


@function
def cumsum(x: Value, *, axis: Value | None = None) -> Value:
    along = _one_axis(x.numbers, axis)
    step = along.over
    if along.length is not None or step.size <= _LONGEST_DIRECT_CUMSUM:
        earlier = ex.index(step.size)
        return Value.of(ex.total(earlier, ex.substitute(x.tensor.body, {step: earlier}), step + 1), x.tensor.axes)
    if x.tensor.body.is_constant:
        over = (*ex.in_order(x.tensor.body.free - {step}), step)
        with np.errstate(all="ignore"):
            return Value.of(ex.data(np.cumsum(ex.evaluate(x.tensor.body, over), axis=-1))[over], x.tensor.axes)
    sums = ex.carry(step.size)
    running = x.tensor.body + ex.select(step > 0, sums[ex.maximum(step - 1, 0)], 0)
    return Value.of(ex.scan(sums, step, step, running)[step], x.tensor.axes)


_LONGEST_DIRECT_CUMSUM = 16  # a direct sum is quadratic, but stays visibly linear in its terms


# Shapes


def axis_length(axis: Axis) -> Expr:
    return ex.extent(axis.over) if axis.length is None else axis.length


def matrix_axes(x: Value) -> tuple[Axis, Axis]:
    if len(x.shape) != 2:
        raise ModelError(f"a matrix is needed here, not {ex.shape_text(x.shape)}")
    return x.tensor.axes[0], x.tensor.axes[1]


@function
def length(x: Value) -> Value:
    return Value.of(reduced_over(Op.SUM, x.tensor.axes, 1))


@function
def nrow(x: Value) -> Value:
    return Value.of(axis_length(x.tensor.axes[0] if len(x.shape) == 1 else matrix_axes(x)[0]))


@function
def ncol(x: Value) -> Value:
    return Value.of(axis_length(matrix_axes(x)[1]))


@function
def dim(x: Value) -> Value:
    return stack([Value.of(axis_length(axis)) for axis in x.tensor.axes] or [Value.of(1)])


@function
def identity(n: Value) -> Value:
    return Value(Tensor.build([n.count("the size")] * 2, lambda i, j: ex.to_real(ex.equal(i, j))))


@function
def transpose(x: Value) -> Value:
    if len(x.shape) == 1:
        raise ModelError("a vector has no transpose", hint="x[new, :] is a row and x[:, new] a column")
    return Value(Tensor(matrix_axes(x)[::-1], x.tensor.body), x.words)


@function
def reverse_axes(x: Value) -> Value:
    """A matrix's transpose. A vector stays as it is."""
    return Value(Tensor(x.tensor.axes[::-1], x.tensor.body), x.words)


@function
def diag(x: Value) -> Value:
    if len(x.shape) == 1:
        rows, columns = x.numbers.axes[0], x.tensor.axes[0].renewed()
        return Value.of(ex.select(ex.equal(rows.over, columns.over), x.tensor.body, 0), [rows, columns])
    rows, columns = matrix_axes(x)
    if rows.over.size != columns.over.size:
        raise ModelError(f"diag needs a vector or a square matrix, not {ex.shape_text(x.shape)}")
    return Value.of(x.numbers[rows.over, rows.over], [rows])


# Labels


@function
def levels(column: Value, *others: Value) -> Value:
    columns = (column, *others)
    for entry in (each.entry for each in columns if each.words is None):
        if entry is not None and entry.values().size and np.isnan(entry.values()).all():
            raise ModelError(f"'{entry.name}' in {entry.origin} has no levels: every cell is empty or missing")
    check_numeric_labels(each.entry for each in columns)
    if len({each.words is None for each in columns}) > 1:
        _ = [each.numbers for each in columns]  # raises for the one that is text
    present = []
    for each in columns:
        if not ex.without_checks(each.tensor.body).is_constant or not each.tensor.body.free <= set(each.tensor.indices):
            each.array("what levels() is given")  # raises, and says which
        values, missing = fold(each.tensor.body, each.tensor.indices)
        distinct = np.unique(values[~missing])
        present.append(distinct if each.words is None else each.words[distinct.astype(int)])
    labels = np.unique(np.concatenate(present))
    value = Value.of_array(labels)
    axis = value.tensor.axes[0]._replace(labels=labels)
    return Value(Tensor([axis], value.tensor.body), value.words, crosses=True, levels=labels)


@function
def index(x: Value, order: Value) -> Value:
    """The place of each label in a list."""
    check_numeric_labels([x.entry])
    labels = order.array("the list of labels")
    if labels.ndim != 1 or len(np.unique(labels)) < len(labels):
        raise ModelError("the second argument of index must be a list of distinct labels")
    if (x.words is None) != (order.words is None):
        _ = x.numbers, order.numbers  # raises for the one that is text
    if x.words is None and len(labels) and (plain := ex.without_checks(x.tensor.body)).is_constant:
        values, over = on_own_indices(plain)
        table, is_found = look_up(values, None, len(labels), labels)
        place = ex.data(np.where(is_found, table + 1.0, 0.0))[over]
    elif x.words is None:
        each = ex.index(len(labels))
        place = ex.total(each, ex.select(ex.equal(ex.data(labels)[each], x.tensor.body), each + 1, 0))
    else:
        places = {label: number for number, label in enumerate(labels, 1)}
        place = recode(x, np.array([places.get(word, 0) for word in x.words])).body
    is_absent = ~ex.equal(ex.without_checks(x.tensor.body), ex.without_checks(x.tensor.body))
    return Value.of(ex.check(_Unlisted(x), (place > 0) | is_absent, x.tensor.body, place), x.tensor.axes)


class _Unlisted(ex.Site):
    def __init__(self, labels: Value) -> None:
        super().__init__("", None, fatal=True)
        self.words = labels.words

    def describe(self, witness: float) -> str:
        label = label_text(witness if self.words is None else self.words[int(witness)])
        return f"the label '{label}' is not in the list given to index"


from mcdsl.graph import array_functions, density_functions  # noqa: E402, F401  (they add to FUNCTIONS)
