"""The state of one function being lowered: what is bound, what is already computed, and which lanes are live.

Loops are vectorised explicitly. At most one enclosing index is spread over SIMD lanes; a value that depends on it is a
vector, and anything else stays scalar, inner loops included. The last vector of a loop has idle lanes, which are
masked wherever they could have an effect.

The lanes may instead be copies of one computation. Then `varying` has the arrays and locals that differ between them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mcdsl.expr import Expr, Type, state
from mcdsl.native.emit import BOOL, F64, I64, PTR, Function, Value, Variable
from mcdsl.native.program import Program

KINDS = {Type.REAL: F64, Type.INT: I64, Type.BOOL: BOOL}
_LARGEST_COPIED = 1 << 16  # elements; the copies of a larger array would not stay in the cache


class LanesPart(Exception):
    """Copies of a computation cannot run side by side, since they might take different paths."""


def uniform(value: Value) -> Value:
    if value.lanes > 1:
        raise LanesPart
    return value


class Frame:
    def __init__(self, program: Program, function: Function) -> None:
        self.program, self.function = program, function
        self.bound: dict[Expr, Value | Variable] = {}  # indices, locals, and arrays that stand for a pointer
        self.open_ended: set[Expr] = set()  # indices whose loops stop at a count that may exceed their sizes
        self.spread: Expr | None = None  # the index over the lanes
        self.lanes = 1
        self.has_copies = False
        self.varying: set[Expr] = set()
        self.first_lane = function.value(0, I64)
        self.live = function.value(True, BOOL)
        self._slots: dict[Expr | int | str, Value] = {}
        self._clock = itertools.count(1)
        self._scopes: list[dict[Expr, tuple[Value, int]]] = [{}]
        self._written: dict[Expr, int] = {}
        self._anything_written = self._last_write = 0

    # Computed values stay usable until their block ends or something that they read is written.

    def recall(self, expr: Expr) -> Value | None:
        for scope in reversed(self._scopes):
            if expr in scope:
                value, made = scope[expr]
                if made > self._last_write or not expr.inputs:
                    return value
                is_stale = made < self._anything_written or any(self._written.get(x, 0) > made for x in expr.inputs)
                return None if is_stale else value
        return None

    def remember(self, expr: Expr, value: Value) -> None:
        self._scopes[-1][expr] = (value, next(self._clock))

    def wrote(self, leaf: Expr | None) -> None:
        """Note a write to this leaf, or with None to any state or local."""
        self._last_write = next(self._clock)
        if leaf is None:
            self._anything_written = self._last_write
        else:
            self._written[leaf] = self._last_write

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._scopes.append({})
        yield
        self._scopes.pop()

    @contextmanager
    def binding(self, leaf: Expr, value: Value) -> Iterator[None]:
        assert leaf not in self.bound, "an index cannot be looped over inside its own loop"
        self.bound[leaf] = value
        with self.scope():
            yield
        del self.bound[leaf]

    @contextmanager
    def loop(self, over: Expr, stop: Value, lanes: int = 1) -> Iterator[Value]:
        """Gives the value of the index in the first lane."""
        with self.function.count(uniform(stop), lanes) as first:
            position = first
            if lanes > 1:
                self.spread, self.lanes, self.first_lane = over, lanes, first
                position = first + self.function.lane_numbers(lanes)
                self.live = position < stop
            with self.binding(over, position):
                yield first
            if lanes > 1:
                self.spread, self.lanes = None, 1

    @contextmanager
    def only_where(self, condition: Value) -> Iterator[None]:
        """Code that runs if the condition holds in a live lane, and for which the other lanes are idle."""
        outer = self.live
        if condition.lanes > 1:
            self.live &= condition
            condition = ~_bits(self.live).equals(0)
        with self.function.when(condition), self.scope():
            yield
        self.live = outer

    @contextmanager
    def isolated(self, keeps_lanes: bool = False) -> Iterator[None]:
        """Code that writes only its own scratch arrays, and ignores the lanes unless it keeps them."""
        outer = self.spread, self.lanes, self.first_lane, self.live, self._anything_written
        if not keeps_lanes:
            self.spread, self.lanes = None, 1
        with self.scope():
            yield
        self.spread, self.lanes, self.first_lane, self.live, self._anything_written = outer

    def lanes_of(self, expr: Expr) -> int:
        is_varying = self.varying and not (self.varying.isdisjoint(expr.inputs) and self.varying.isdisjoint(expr.free))
        return self.lanes if is_varying or self.spread in expr.free else 1

    def scratch(self, name: str, shape: Sequence[int], type: Type, lanes: int) -> Expr:
        """A new array, with a copy for each lane if there are several."""
        array = state(name, shape, type)
        if lanes > 1:
            self.copy_for_each_lane(array)
        return array

    @property
    def is_masked(self) -> bool:
        return self.lanes > 1 and self.live.text.startswith("%")

    def copy_for_each_lane(self, array: Expr) -> None:
        if self.has_copies and math.prod(array.shape) > _LARGEST_COPIED:
            raise LanesPart
        self.bound[array] = self.slot(state("copies", (math.prod(array.shape), self.lanes), array.type))
        self.varying.add(array)

    def slot(self, key: Expr | int | str) -> Value:
        if key not in self._slots:
            with self.function.at_entry() as function:
                address = function.parameters[0].offset(self.program.slot(key))
                self._slots[key] = address.load(I64 if isinstance(key, int) else PTR, unchanging=True)
        return self._slots[key]

    def has_read(self, array: Expr) -> bool:
        return array in self._slots

    def size(self, extent: int) -> Value:
        return self.function.value(extent, I64) if extent <= 1 else self.slot(extent)

    @contextmanager
    def each_lane(self, wanted: Value) -> Iterator[Value]:
        """Visit in order the live lanes where `wanted` holds."""
        function = self.function
        mask = wanted & self.live if self.lanes > 1 else wanted
        if mask.lanes == 1:
            with function.when(mask):
                yield function.value(0, I64)
            return
        remaining = Variable(_bits(mask))
        with function.forever() as done:
            left = remaining.get()
            function.jump_if(left.equals(0), done)
            yield function.call("llvm.cttz.i64", [left, function.value(True, BOOL)], I64)
            remaining.set(left & (left - 1))


def _bits(mask: Value) -> Value:
    return mask.function.emit(f"bitcast {mask} to i{mask.lanes}", f"i{mask.lanes}").cast("zext", I64)
