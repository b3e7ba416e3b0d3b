"""Loads and stores of array elements, for one lane or for many."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mcdsl.expr import Expr, Op, substitute
from mcdsl.native.emit import BOOL, I32, I64, PTR, VOID, Value, type_suffix
from mcdsl.native.frame import KINDS, Frame
from mcdsl.native.jit import native_lanes


def is_consecutive(spread: Expr | None, positions: Sequence[Expr]) -> bool:
    """Whether successive values of the index `spread` give neighbouring elements."""
    if not positions or any(spread in position.free for position in positions[:-1]):
        return False
    last = positions[-1]
    while last.op in (Op.ADD, Op.SUB):
        in_left, in_right = [spread in arg.free for arg in last.args]
        if in_left == in_right or in_right and last.op is Op.SUB:
            return False
        last = last.args[in_right]
    return last is spread


def coordinates(spread: Expr | None, positions: Sequence[Expr]) -> Sequence[Expr]:
    """What a `Place` needs the values of: the positions, or if they are consecutive, those where `spread` is 0."""
    if spread is None or not is_consecutive(spread, positions):
        return positions
    return *positions[:-1], substitute(positions[-1], {spread: 0})


class Place:
    """An element of an array for each lane. An array that depends on the lanes has one copy for each, interleaved."""

    def __init__(self, frame: Frame, array: Expr, pointer: Value, at: Sequence[Value], consecutive: bool) -> None:
        self.frame, self.function, self.array, self.pointer = frame, frame.function, array, pointer
        self.kind, self.consecutive = KINDS[array.type], consecutive
        self.offset = at[0] if at else self.function.value(0, I64)
        for extent, position in zip(array.shape[1 : len(at)], at[1:], strict=True):
            self.offset = self.offset * frame.size(extent) + position
        if consecutive:
            self.offset += frame.first_lane

    def load(self) -> Value:
        frame, offset, is_data = self.frame, self.offset, self.array.op is Op.DATA
        if frame.lanes_of(self.array) > 1:
            numbers = self.function.lane_numbers(frame.lanes)
            if self.consecutive:
                offset += numbers
            if offset.lanes == 1:
                return self.pointer.offset(offset * frame.lanes).load(self.kind, frame.lanes)
            return self._gather(offset * frame.lanes + numbers)
        if self.consecutive:
            frame.program.read_past_the_end.add(self.array)
            return self.pointer.offset(offset).load(self.kind, frame.lanes, is_data)
        if offset.lanes == 1:
            return self.pointer.offset(offset).load(self.kind, 1, is_data)
        return self._choose(offset) if math.prod(self.array.shape) <= native_lanes() else self._gather(offset)

    def _choose(self, offsets: Value) -> Value:
        """A tree of selects, which beats a gather from an array that would fit in a register."""
        self.frame.program.read_past_the_end.add(self.array)
        bits = (math.prod(self.array.shape) - 1).bit_length()
        candidates = [self.pointer.offset(at).load(self.kind) for at in range(1 << bits)]
        for bit in range(bits):
            is_clear = (offsets & (1 << bit)).equals(0)
            pairs = zip(candidates[::2], candidates[1::2], strict=True)
            candidates = [self.function.select(is_clear, even, odd) for even, odd in pairs]
        return self.function.value(candidates[0], self.kind, offsets.lanes)

    def _gather(self, offsets: Value) -> Value:
        value, lanes = self.function.value, offsets.lanes
        addresses = self.pointer.offset(self.function.select(self.frame.live, offsets, 0))
        arguments = [addresses, value(8, I32), value(True, BOOL, lanes), value(0, self.kind, lanes)]
        name = f"llvm.masked.gather.{type_suffix(self.kind, lanes)}.{type_suffix(PTR, lanes)}"
        return self.function.call(name, arguments, self.kind, lanes)

    def store(self, value: Value, accumulate: bool) -> None:
        frame, function = self.frame, self.function
        has_copies = self.array in frame.varying
        if has_copies and self.offset.lanes == 1:
            address = self.pointer.offset(self.offset * frame.lanes)
            value = function.value(value, self.kind, frame.lanes)
            before = address.load(self.kind, frame.lanes) if accumulate or frame.is_masked else value
            value = before + value if accumulate else value
            address.store(function.select(frame.live, value, before) if frame.is_masked else value)
            return
        if accumulate and not (self.consecutive or has_copies) and self.offset.lanes > 1:
            # Without a branch: an idle lane adds 0 to the first element.
            offsets, terms = (function.select(frame.live, each, 0) for each in (self.offset, value))
            for number in range(frame.lanes):
                address = self.pointer.offset(offsets.lane(number))
                address.store(address.load(self.kind) + terms.lane(number))
            return
        if not self.consecutive:
            with frame.each_lane(function.value(True, BOOL)) as lane:
                offset, entry = self.offset.lane(lane), value.lane(lane)
                address = self.pointer.offset(offset * frame.lanes + lane if has_copies else offset)
                address.store(address.load(self.kind) + entry if accumulate else entry)
            return
        value, suffix = function.value(value, self.kind, frame.lanes), f"{type_suffix(self.kind, frame.lanes)}.p0"
        where = [self.pointer.offset(self.offset), function.value(8, I32), frame.live]
        if accumulate:
            value += function.call(f"llvm.masked.load.{suffix}", [*where, value], self.kind, frame.lanes)
        function.call(f"llvm.masked.store.{suffix}", [value, *where], VOID)

    def add_for_each_lane(self, value: Value) -> None:
        lanes = self.frame.lanes
        address = self.pointer.offset(self.offset * lanes)
        before = address.load(self.kind, lanes)
        address.store(self.function.select(self.frame.live, before + value, before))
