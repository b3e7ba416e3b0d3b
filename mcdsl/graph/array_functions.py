"""The language's functions that join, repeat, reorder and look up the elements of arrays."""

from __future__ import annotations

import itertools
import math

import numpy as np

from mcdsl import expr as ex
from mcdsl.distributions.base import require_fixed_length
from mcdsl.errors import ModelError
from mcdsl.expr import Axis, Expr, Op, Tensor
from mcdsl.graph.functions import axis_length, function, reduced_over, stack
from mcdsl.graph.limits import MOST_DEFINED, MOST_PRODUCTS, check_size
from mcdsl.graph.rows import piecewise
from mcdsl.graph.values import Value


def _squeezed(x: Tensor) -> Tensor:
    """Without its axes of length 1, and with new indices."""
    single = {axis.over: 0 for axis in x.axes if axis.over.size == 1 and axis.length is None}
    return Tensor([axis for axis in x.axes if axis.over not in single], ex.substitute(x.body, single)).substitute({})


def _flat(name: str, x: Tensor) -> Tensor:
    """The elements as a vector, with the first index running fastest, as in R."""
    if len(x.axes) == 1:
        return x.substitute({})
    for axis in x.axes:
        require_fixed_length(axis, f"a matrix given to {name}")
    size = math.prod(x.shape)
    check_size(size, f"what {name} is given", MOST_DEFINED)
    places = np.unravel_index(np.arange(size), x.shape, order="F") if x.axes else ()
    return Tensor.build([size], lambda k: x[tuple(ex.data(place)[k] for place in places)])


def _fixed(name: str, x: Tensor) -> Tensor:
    vector = _flat(name, x)
    require_fixed_length(vector.axes[0], f"a vector given to {name}")
    return vector


@function
def concat(first: Value, *others: Value) -> Value:
    items = (first, *others)
    if not any(item.shape for item in items):
        return stack(items)
    parts = [part for item in items if (part := _fixed("concat", item.numbers)).shape[0]]
    *starts, size = itertools.accumulate((part.shape[0] for part in parts), initial=0)
    check_size(size, "this concatenation", MOST_DEFINED)
    k = ex.index(size)
    arms = [
        (s, part[ex.minimum(ex.maximum(k - s, 0), part.shape[0] - 1)]) for s, part in zip(starts, parts, strict=True)
    ]
    return Value.of(piecewise(k, arms) if arms else 0, [Axis(k)])


@function
def rep(x: Value, times: Value) -> Value:
    """All of `x` that many times over, or each element as often as its own count."""
    vector = _fixed("rep", x.tensor)
    places = np.arange(*vector.shape)
    if math.prod(times.shape) == 1:
        count = times.count("the number of repeats")
        if not x.shape:
            return Value(Tensor([Axis(ex.index(count))], x.tensor.body), x.words)
        check_size(count * len(places), "this repetition", MOST_DEFINED)
        cycle = ex.data(np.tile(places, count))
    else:
        counts = Value(times.numbers).array("the numbers of repeats")
        if counts.shape != places.shape or not np.all(np.isfinite(counts) & (counts >= 0) & (counts == counts.round())):
            raise ModelError(f"rep needs one count, or one for each of the {len(places)} values: whole, and 0 or more")
        check_size(int(counts.sum()), "this repetition", MOST_DEFINED)
        cycle = ex.data(np.repeat(places, counts.astype(int)))
    return Value(Tensor.build(cycle.shape, lambda i: vector[cycle[i]]), x.words)


@function
def inner(a: Value, b: Value) -> Value:
    """The sum of the products of two arrays of one shape, leaving aside axes of length 1."""
    left, right = _squeezed(a.numbers), _squeezed(b.numbers)
    if left.shape != right.shape:
        raise ModelError(f"an inner product needs one shape, not {ex.shape_text(a.shape)} and {ex.shape_text(b.shape)}")
    axes, (move, other) = ex.broadcast([left.axes, right.axes])
    return Value.of(reduced_over(Op.SUM, axes, ex.substitute(left.body, move) * ex.substitute(right.body, other)))


# Order. Ties keep the order that they came in.


def _is_known(vector: Tensor) -> bool:
    return vector.body.is_constant and vector.body.free <= set(vector.indices) and vector.axes[0].length is None


def _known_order(vector: Tensor) -> np.ndarray:
    return np.argsort(ex.evaluate(vector.body, vector.indices), kind="stable")


def _predecessors(vector: Tensor) -> Expr:
    """An array: how many elements go before each."""
    if _is_known(vector):
        return ex.data(np.argsort(_known_order(vector)).astype(float))
    check_size(vector.shape[0] ** 2, "ordering this vector", MOST_PRODUCTS, "comparisons")
    (this,), other = vector.indices, vector.axes[0].renewed()
    rival = vector[other.over]
    is_before = ex.select(other.over < this, rival <= vector.body, rival < vector.body)
    return ex.tabulate([this], reduced_over(Op.SUM, [other], is_before))


def _in_order_of(vector: Tensor, values: Tensor) -> Value:
    place, other = vector.axes[0].renewed()._replace(labels=None), vector.axes[0].renewed()
    if _is_known(vector):
        return Value.of(values[ex.data(_known_order(vector))[place.over]], [place])
    is_here = ex.equal(_predecessors(vector)[other.over], place.over)
    return Value.of(reduced_over(Op.SUM, [other], ex.select(is_here, values[other.over], 0)), [place])


@function
def rank(x: Value) -> Value:
    vector = _flat("rank", x.numbers)
    axis = vector.axes[0].renewed()
    return Value.of(_predecessors(vector)[axis.over] + 1, [axis])


@function
def sort(x: Value) -> Value:
    vector = _flat("sort", x.numbers)
    return _in_order_of(vector, vector)


@function
def order(x: Value) -> Value:
    vector = _flat("order", x.numbers)
    return _in_order_of(vector, Tensor.build(vector.shape, lambda k: k + 1))


@function
def interpolate(x: Value, xs: Value, ys: Value) -> Value:
    """The line through the points (xs, ys) at x. It is level beyond the ends, and NaN unless `xs` increases."""
    knots, heights, at = _flat("interpolate", xs.numbers), _flat("interpolate", ys.numbers), x.numbers.substitute({})
    if knots.shape != heights.shape or not knots.shape[0]:
        raise ModelError(f"interpolate needs as many ys as xs, not {heights.shape[0]} and {knots.shape[0]}")
    (along,), _ = ex.broadcast([knots.axes, heights.axes])
    k, last = along.over, ex.to_int(ex.maximum(axis_length(along) - 1, 0))
    reached = ex.to_int(reduced_over(Op.SUM, [along], knots[k] <= at.body))
    left, right = ex.minimum(ex.maximum(reached - 1, 0), last), ex.minimum(reached, last)
    share = ex.select(left < right, (at.body - knots[left]) / (knots[right] - knots[left]), 0.0)
    is_rising = ex.equal(reduced_over(Op.SUM, [along], (k > 0) & ~(knots[ex.maximum(k - 1, 0)] < knots[k])), 0)
    value = heights[left] + ex.weighted(share, heights[right] - heights[left])
    return Value.of(ex.select(is_rising & ex.equal(at.body, at.body), value, np.nan), at.axes)
