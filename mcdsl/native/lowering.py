"""Expressions to LLVM instructions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from mcdsl import expr as ex
from mcdsl.expr import REDUCTIONS, Expr, Op, Type
from mcdsl.native import invariants, memory, scheduling
from mcdsl.native.accumulators import LogSumExp, accumulator, across_lanes, logsumexp_pieces
from mcdsl.native.emit import BOOL, F64, Value, Variable
from mcdsl.native.frame import KINDS, Frame
from mcdsl.native.operations import emit_operation
from mcdsl.native.placement import Block, place
from mcdsl.native.program import MOST_LANES


class Lowering:
    def __init__(self, frame: Frame, emit_primitive: Callable[..., None]) -> None:
        self.frame, self.function = frame, frame.function
        self._emit_primitive = emit_primitive

    def values(self, exprs: Sequence[Expr]) -> list[Value]:
        """The value of each scalar, or the address of each array. Reductions over one index share a loop."""
        self._run(place(exprs, self._operands))
        return [self._value(expr) for expr in exprs]

    def _value(self, expr: Expr) -> Value:
        if expr.op is Op.CONST:
            return self.function.value(expr.attr, KINDS[expr.type])
        if expr.args:
            return self.frame.recall(expr) or self.values([expr])[0]
        held = self.frame.bound.get(expr)
        if held is None:
            assert expr.op in (Op.DATA, Op.STATE), f"{expr} is not bound here"
            return self.frame.slot(expr)
        return held.get() if isinstance(held, Variable) else held

    def _is_looked_up(self, expr: Expr) -> bool:
        if not expr.is_constant or expr.op in ex.ARRAYS and expr.free:
            return False
        return scheduling.is_worth_a_table(expr, self.frame.open_ended)

    def _operands(self, expr: Expr) -> Sequence[Expr] | None:
        if not expr.args or self.frame.recall(expr):
            return None
        if self._is_looked_up(expr):
            return ()
        if expr.op is Op.READ:
            return expr.args[0], *memory.coordinates(self.frame.spread, expr.args[1:])
        return invariants.unchanging_parts(expr, self.frame.bound) if expr.binders else expr.args

    def _run(self, block: Block) -> None:
        for step in block.steps:
            if parts := [part for part in step if not self.frame.recall(part)]:
                for part, value in zip(parts, self._compute(parts, block), strict=True):
                    self.frame.remember(part, value)

    def _compute(self, parts: list[Expr], block: Block) -> list[Value]:
        """Several parts come together only if they are reductions or scatters that can share a loop."""
        frame, expr = self.frame, parts[0]
        if self._is_looked_up(expr):
            return [self._look_up(expr)]
        is_shadowing = any(leaf in frame.bound for part in parts for leaf in part.args[: part.binders])
        if (is_shadowing or frame.spread is not None) and parts[1:] and any(map(scheduling.goes_by_rows, parts)):
            return [self._compute([part], block)[0] for part in parts]  # they differ in their binders or their lanes
        if parts[1:] and expr.op in ex.ARRAYS and len(set(map(frame.lanes_of, parts))) > 1:
            return [self._compute([part], block)[0] for part in parts]
        if is_shadowing:
            return self.values(ex.renamed(parts))
        if expr.op in ex.ARRAYS and frame.lanes > frame.lanes_of(expr):
            with frame.isolated():  # the same for every lane, so its own loops may use the lanes
                return self._compute(parts, block)
        match expr.op:
            case Op.READ:
                return [self._read(expr.args[0], expr.args[1:])]
            case Op.SELECT if expr in block.arms:
                return [self._select(expr, block.arms[expr])]
            case op if op in REDUCTIONS or scheduling.goes_by_rows(expr):
                return self._pass_over_rows(parts)
            case Op.TABULATE:
                return [self._tabulate(expr)]
            case Op.SCATTER:
                return self._scatter(parts)
            case Op.SCAN:
                return [self._scan(expr)]
            case Op.CALL:
                return [self._call(expr)]
            case Op.CHECK:
                return [self._check(expr)]
        return [emit_operation(expr.op, [self._value(arg) for arg in expr.args])]

    def _look_up(self, constant: Expr) -> Value:
        """Read a precomputed table, laid out so that the lanes, or else the innermost loop, run along memory."""
        frame = self.frame
        if constant.op in ex.ARRAYS:
            return frame.slot(frame.program.table(constant, ()))
        over = tuple(constant.free)
        if len(over) > 1:
            over = tuple(sorted(filter(over.__contains__, frame.bound), key=lambda leaf: leaf is frame.spread))
        value = self._read(frame.program.table(constant, over), over)
        return ~value.equals(0) if constant.type is Type.BOOL else value

    def _place_of(self, array: Expr, positions: Sequence[Expr]) -> memory.Place:
        at = [self._value(position) for position in memory.coordinates(self.frame.spread, positions)]
        consecutive = memory.is_consecutive(self.frame.spread, positions)
        return memory.Place(self.frame, array, self._value(array), at, consecutive)

    def _read(self, array: Expr, positions: Sequence[Expr]) -> Value:
        return self._place_of(array, positions).load()

    def _select(self, expr: Expr, arms: tuple[Block, Block]) -> Value:
        frame, condition = self.frame, self._value(expr.args[0])
        skippable = [arm.has_checks or arm.is_heavy and condition.lanes == 1 for arm in arms]
        results = []
        for is_true, arm, value, is_skippable in zip((True, False), arms, expr.args[1:], skippable, strict=True):
            if is_skippable:
                result = Variable(self.function.value(0, KINDS[expr.type], frame.lanes_of(value)))
                with frame.only_where(condition if is_true else ~condition):
                    self._run(arm)
                    result.set(self._value(value))
                results.append(result.get())
            else:
                self._run(arm)
                results.append(self._value(value))
        return emit_operation(Op.SELECT, [condition, *results])

    def _check(self, expr: Expr) -> Value:
        condition, witness, value = [self._value(arg) for arg in expr.args]
        tally = self.frame.slot(self.frame.program.tally(expr.attr))
        with self.frame.each_lane(~condition) as lane:
            tally.store(tally.load(F64) + 1.0)
            tally.offset(1).store(witness.lane(lane))
        return value

    def _prepare(self, bodies: Sequence[Expr], moving: Expr) -> list[Expr]:
        """Compute, ahead of a loop, the parts of its bodies that do not change in it."""
        ready, rest = invariants.split(bodies, moving, self.frame.bound)
        self.values(ready)
        return rest

    def _lanes(self, over: Expr, bodies: Sequence[Expr]) -> int:
        return 1 if self.frame.spread is not None else scheduling.lanes_for(over, bodies, self._is_looked_up)

    def _pass_over_rows(self, group: list[Expr]) -> list[Value]:
        """Reductions and scatters that have the same first index, in one loop, so that a row is worked out once."""
        frame, over = self.frame, group[0].args[0]
        reductions, scatters = ([part for part in group if (part.op in REDUCTIONS) is kind] for kind in (True, False))
        bodies = [part.args[1] for part in reductions] + [arg for part in scatters for arg in part.args[part.binders :]]
        bodies = self._prepare(bodies, over)
        length = reductions[0].args[2:] if reductions else ()
        stop = self._value(length[0]) if length else frame.size(over.size)
        lanes, prepared = self._lanes(over, bodies), iter(bodies)
        totals = [
            accumulator(self.function, part.op, next(prepared), max(lanes, frame.lanes_of(part)), over.size)
            for part in reductions
        ]
        entries = {part: [next(prepared) for _ in part.args[part.binders :]] for part in scatters}
        by_lane = {part for part in scatters if lanes > 1 and scheduling.sums_over_rows(part)}
        sums = {part: self._zeros(part, (lanes,) if part in by_lane else ()) for part in scatters}
        with frame.loop(over, stop, lanes) as first:
            self.values([operand for total in totals for operand in total.ahead])
            live = frame.live if lanes > 1 else self.function.value(True, BOOL)
            for total in totals:
                total.add([self._value(operand) for operand in total.operands], live, first.equals(0))
            for columns in dict.fromkeys(part.args[1 : part.binders] for part in scatters):
                alike = [part for part in scatters if part.args[1 : part.binders] == columns]
                self._add_row(columns, [(sums[part], entries[part]) for part in alike])
        results = {part: total.result(merge_lanes=lanes > 1) for part, total in zip(reductions, totals, strict=True)}
        for part, total in zip(reductions, totals, strict=True):
            if isinstance(total, LogSumExp):
                for piece, value in zip(logsumexp_pieces(part), total.pieces, strict=True):
                    frame.remember(piece, value)
        results |= {part: self._merged(sums[part]) if part in by_lane else self._value(sums[part]) for part in scatters}
        return [results[part] for part in group]

    def _add_row(self, columns: Sequence[Expr], additions: Sequence[tuple[Expr, Sequence[Expr]]]) -> None:
        """Add to each array a term, at the positions that follow it. An axis beyond those has a sum for each lane."""
        frame = self.frame
        with self._nest(columns, [part for _, parts in additions for part in parts], spreadable=()) as prepared:
            self.values(prepared)
            rest = iter(prepared)
            for array, parts in additions:
                term, *at = (next(rest) for _ in parts)
                if len(at) == len(array.shape):
                    self._place_of(array, at).store(self._value(term), accumulate=True)
                else:
                    place = memory.Place(frame, array, frame.slot(array), [self._value(p) for p in at], False)
                    place.add_for_each_lane(self._value(term))

    def _merged(self, by_lane: Expr) -> Value:
        """The sums along the last axis, which is as long as a vector."""
        frame, (*shape, lanes) = self.frame, by_lane.shape
        merged = frame.slot(ex.state("merged", shape))
        with self.function.count(frame.size(math.prod(shape))) as cell:
            merged.offset(cell).store(across_lanes(frame.slot(by_lane).offset(cell * lanes).load(F64, lanes), Op.ADD))
        return merged

    @contextmanager
    def _nest(self, over: Sequence[Expr], bodies: Sequence[Expr], spreadable: Sequence[Expr]) -> Iterator[list[Expr]]:
        """Loops over several indices, one of `spreadable` vectorised. Gives the bodies to lower inside."""
        widest = max(spreadable[::-1], key=lambda axis: min(axis.size, MOST_LANES), default=None)
        with ExitStack() as loops:
            prepared = list(bodies)
            for axis in over:
                prepared = self._prepare(prepared, axis)
                lanes = self._lanes(axis, prepared) if axis is widest else 1
                loops.enter_context(self.frame.loop(axis, self.frame.size(axis.size), lanes))
            yield prepared

    def assign(self, targets: Sequence[Expr], values: Sequence[Expr], accumulate: bool = False) -> None:
        """Write, or add, each value into an array element, at all combinations of the indices that are not bound."""
        free = [leaf for part in (*targets, *values) for leaf in ex.in_order(part.free)]
        in_target_order = [p for target in targets for p in target.args[1:] if p.op is Op.INDEX]
        over = [leaf for leaf in dict.fromkeys((*in_target_order, *free)) if leaf not in self.frame.bound]
        self._store_all(over, targets, values, accumulate)

    def _store_all(
        self, over: Sequence[Expr], targets: Sequence[Expr], values: Sequence[Expr], accumulate: bool
    ) -> None:
        positions = [position for target in targets for position in target.args[1:]]
        spreadable = over
        if not any(map(scheduling.is_costly, values)):  # then lanes pay only if they can be stored together
            spreadable = [axis for axis in over if all(memory.is_consecutive(axis, t.args[1:]) for t in targets)]
        with self._nest(over, [*values, *positions], spreadable) as prepared:
            rest = iter(prepared[len(values) :])
            elements = [target.args[0][tuple(next(rest) for _ in target.args[1:])] for target in targets]
            coordinates = [at for element in elements for at in memory.coordinates(self.frame.spread, element.args[1:])]
            held = self.values([*prepared[: len(values)], *coordinates])
            for spot, value in zip([self._place_of(e.args[0], e.args[1:]) for e in elements], held, strict=False):
                spot.store(value, accumulate)
        for target in targets:
            self.frame.wrote(target.args[0])

    def _tabulate(self, expr: Expr) -> Value:
        *over, body = expr.args
        table = self.frame.scratch("table", expr.shape, expr.type, self.frame.lanes_of(expr))
        self._store_all(over, [table[tuple(over)]], [body], accumulate=False)
        return self._value(table)

    def _zeros(self, like: Expr, more_axes: Sequence[int] = ()) -> Expr:
        array = self.frame.scratch("zeros", (*like.shape, *more_axes), Type.REAL, self.frame.lanes_of(like))
        self.assign([array[ex.indices(array.shape)]], [ex.ZERO])
        return array

    def _scatter(self, group: list[Expr]) -> list[Value]:
        over = group[0].args[: group[0].binders]
        sums = [self._zeros(part) for part in group]
        targets = [array[part.args[len(over) + 1 :]] for array, part in zip(sums, group, strict=True)]
        self._store_all(over, targets, [part.args[len(over)] for part in group], accumulate=True)
        return [self._value(array) for array in sums]

    def _scan(self, expr: Expr) -> Value:
        frame, (filled, step, position, body) = self.frame, expr.args
        pointer, lanes = self._value(self._zeros(expr)), frame.lanes_of(expr)
        last = Variable(self.function.value(0.0, F64, lanes))  # several times quicker than a store and a load
        if lanes > 1:
            frame.varying.add(filled)
        (body,) = self._prepare([body], filled)
        with frame.binding(filled, pointer), frame.loop(step, frame.size(step.size)):
            for read in invariants.reads_of_last_step(filled, step, position, body):
                frame.remember(read, last.get())
            last.set(self.values([body, position])[0])
            self._place_of(filled, [position]).store(last.get(), accumulate=False)
        return pointer

    def _call(self, expr: Expr) -> Value:
        frame, lanes = self.frame, self.frame.lanes_of(expr)
        result = frame.scratch("result", expr.shape, Type.REAL, lanes)
        stand_ins = [ex.state("argument", arg.shape, arg.type) for arg in expr.args]
        frame.bound.update(zip(stand_ins, [self._value(arg) for arg in expr.args], strict=True))
        frame.varying.update(own for own, arg in zip(stand_ins, expr.args, strict=True) if frame.lanes_of(arg) > 1)
        with frame.isolated(keeps_lanes=lanes > 1):
            self._emit_primitive(expr.attr, result, *stand_ins)
        return self._value(result)
