"""NumPy evaluation: it folds constants, and is the oracle that machine code is tested against."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcdsl.expr import sealing
from mcdsl.expr.core import REDUCTIONS, Expr, Op, Type, in_order
from mcdsl.expr.grids import IDENTITIES, Axes, Grid, accumulate, combine, gather, sizes
from mcdsl.expr.numeric import NUMPY, Array
from mcdsl.expr.traverse import walk

DTYPES = {Type.REAL: np.float64, Type.INT: np.int64, Type.BOOL: np.bool_}

# It gives an evaluator that already knows much of this expression; see `tapes.py`.
shortcut: ContextVar[Callable[[Expr, Mapping[Expr, ArrayLike]], Evaluator] | None] = ContextVar("tapes", default=None)


def evaluate(expr: Expr, over: Sequence[Expr] = (), given: Mapping[Expr, ArrayLike] | None = None) -> Array:
    """A read-only array with an axis for each index in `over`, then the axes of `expr` if it is an array.

    `given` has the values of states and locals, and of any index to hold fixed.
    """
    if sealing.is_recording():
        axes, now = tuple(over), {leaf: np.array(values) for leaf, values in (given or {}).items()}
        return sealing.derived(lambda: evaluate(expr, axes, now))
    if evaluator_of := shortcut.get():
        return evaluator_of(expr, given or {}).spread(expr, tuple(over))
    with np.errstate(all="ignore"):
        return Evaluator(given or {}).spread(expr, tuple(over))


def is_sealed(expr: Expr) -> bool:
    """Whether it reads data whose values may be replaced; see `sealing.py`."""
    return any(isinstance(part.attr, sealing.Sealed) for part in walk(expr))


class Evaluator:
    def __init__(self, given: Mapping[Expr, ArrayLike], outer: Evaluator | None = None) -> None:
        """`outer` has the same states and locals, so it can be left whatever has no free index."""
        self.given, self.outer = given, outer
        self.done: dict[Expr, Grid] = {}

    def axes_of(self, expr: Expr) -> Axes:
        axes = [leaf for leaf in expr.free if leaf not in self.given]
        return in_order(axes) if len(axes) > 1 else tuple(axes)

    def spread(self, expr: Expr, axes: Axes) -> Array:
        values, shape = self.grid(expr).aligned(axes), (*sizes(axes), *expr.shape)
        if values.shape != shape:
            return np.broadcast_to(values, shape)
        view = values.view()  # the same, in a tenth of the time
        view.setflags(write=False)
        return view

    def grid(self, expr: Expr) -> Grid:
        if self.outer and not expr.free:
            return self.outer.grid(expr)
        if expr not in self.done:
            axes = self.axes_of(expr)
            self.done[expr] = Grid(np.asarray(self.compute(expr, axes), DTYPES[expr.type]), axes)
        return self.done[expr]

    def compute(self, expr: Expr, axes: Axes) -> Any:
        op, args = expr.op, expr.args
        if op in NUMPY:
            return NUMPY[op](*[self.grid(arg).aligned(axes) for arg in args])
        if op in (Op.CONST, Op.DATA):
            return expr.attr
        if not args:
            return np.arange(expr.size) if op is Op.INDEX and axes else self.given[expr]
        if op is Op.READ:
            return self.read(args[0], args[1:], axes)
        if op is Op.CHECK:
            return self.spread(args[2], axes)
        bound = args[: expr.binders]
        if any(leaf in self.given for leaf in bound):  # a binder hides the fixed value of the same index
            return Evaluator({k: v for k, v in self.given.items() if k not in bound}, self).compute(expr, axes)
        if op in REDUCTIONS:
            return self.reduce(expr, axes)
        if op is Op.TABULATE:
            return self.spread(args[-1], (*axes, *bound))
        if op is Op.SCATTER:
            return self.scatter(expr, axes)
        if op is Op.SCAN:
            return self.scan(expr, axes)
        arrays = [self.spread(arg, axes) for arg in args]
        result = np.empty((*sizes(axes), *expr.shape))
        for at in np.ndindex(result.shape[: len(axes)]):
            result[at] = expr.attr.evaluate(*(array[at] for array in arrays))
        return result

    def read(self, array: Expr, positions: tuple[Expr, ...], axes: Axes) -> Array:
        source = self.grid(array)
        everything = (*source.axes, *positions)
        is_permutation = len(everything) == len(axes) and set(everything) == set(axes)
        if is_permutation and source.values.shape == sizes(everything):
            return Grid(source.values, everything).aligned(axes)
        if source.values.size == 0:
            return np.zeros(sizes(axes))
        return gather(source.values, [self.grid(position).aligned(axes) for position in everything])

    def reduce(self, expr: Expr, axes: Axes) -> Any:
        over, body, *count = expr.args
        inner = (*axes, over)
        if expr.op is Op.SUM and body.op is Op.MUL and not count:  # a matrix product never forms all its terms
            left, right = self.grid(body.args[0]), self.grid(body.args[1])
            labels = [[inner.index(axis) for axis in side] for side in (left.axes, right.axes, axes)]
            is_matrix_product = len(left.axes) > 1 and len(right.axes) > 1
            return np.einsum(left.values, labels[0], right.values, labels[1], labels[2], optimize=is_matrix_product)
        terms = self.spread(body, inner)
        if count:
            terms = np.where(np.arange(over.size) < self.grid(count[0]).aligned(inner), terms, IDENTITIES[expr.op])
        return combine(expr.op, terms)

    def scatter(self, expr: Expr, axes: Axes) -> Array:
        inner = (*axes, *expr.args[: expr.binders])
        body, *positions = expr.args[expr.binders :]
        at = [self.grid(position).aligned(inner) for position in (*axes, *positions)]
        return accumulate((*sizes(axes), *expr.shape), at, self.spread(body, inner))

    def scan(self, expr: Expr, axes: Axes) -> Array:
        filled, step, position, body = expr.args
        shape = (*sizes(axes), *expr.shape)
        result = np.zeros(shape)
        every = tuple(self.grid(axis).aligned(axes) for axis in axes)

        def stepper(part: Expr) -> Callable[[int, dict[Expr, Any]], Any]:
            if filled not in part.free:  # computed for all steps at once, so the loop holds only the recurrence
                ahead = self.grid(part).aligned((step, *axes))
                return (lambda t, _: ahead[t]) if step in part.free else (lambda t, _: ahead[0])
            if part.op in NUMPY:
                function, operands = NUMPY[part.op], part.args
                return lambda t, now: function(*[now[operand] for operand in operands])
            if part.op is Op.READ and part.args[0] is filled:
                return lambda t, now: result[(*every, now[part.args[1]])]

            def in_full(t: int, _: dict[Expr, Any]) -> Array:
                values = np.empty(shape[:-1])
                for at in np.ndindex(values.shape):
                    fixed = {**self.given, **dict(zip(axes, at, strict=True)), step: t, filled: result[at]}
                    values[at] = Evaluator(fixed, self).spread(part, ())
                return values.astype(DTYPES[part.type])

            return in_full

        def is_stepwise(part: Expr) -> bool:
            return filled in part.free and (part.op in NUMPY or part.op is Op.READ and part.args[0] is filled)

        parts = [part for part in in_order(walk((position, body), is_stepwise)) if part is not filled]
        program = [(part, stepper(part)) for part in parts]  # a node is always created after its arguments
        now: dict[Expr, Any] = {}
        for t in range(step.size):
            for part, compute in program:
                now[part] = compute(t, now)
            result[(*every, now[position])] = now[body]
        return result
