"""The builder that samplers write native code with: statements over expressions.

    with kernel(program, "walk", steps := local(Type.INT)) as k:
        with k.loop(index(1000), steps):
            k.set(x[()], x[()] + k.random("normal"))

An expression is evaluated when a statement uses it, so it sees the latest values of states and variables; `let` fixes
a value. Any index of an assignment that no enclosing loop binds is looped over, with SIMD.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from mcdsl import expr as ex
from mcdsl.expr import Expr, Op, Operand, Primitive, Type
from mcdsl.native import noise, scheduling
from mcdsl.native.emit import BOOL, F64, I64, PTR, Value, Variable
from mcdsl.native.foreign import random_variate
from mcdsl.native.frame import KINDS, Frame, LanesPart, uniform
from mcdsl.native.lowering import Lowering
from mcdsl.native.program import ALIGNMENT, GENERATORS, MOST_LANES, Program

LANES = MOST_LANES


class Kernel:
    def __init__(self, program: Program, name: str, parameters: Sequence[Expr], exported: bool) -> None:
        self.program = program
        kinds = [(PTR, 1), *((KINDS[parameter.type], 1) for parameter in parameters)]
        self._function = program.module.function(name, kinds, exported)
        self._function.stop_flag = self._function.parameters[0].offset(-1)
        self._frame = Frame(program, self._function)
        self._frame.bound.update(zip(parameters, self._function.parameters[1:], strict=True))
        self._lowering = Lowering(self._frame, self._emit_primitive)
        self._exits: list[str] = []
        self._result: Value | None = None

    def _emit_primitive(self, primitive: Primitive, result: Expr, *arrays: Expr) -> None:
        primitive.emit(self, result, *arrays)

    def _value(self, value: Operand) -> Value:
        return self._lowering.values([ex.as_expr(value)])[0]

    def _local(self, held: Value | Variable, kind: Type) -> Expr:
        leaf = ex.local(kind)
        self._frame.bound[leaf] = held
        if held.lanes > 1:
            self._frame.varying.add(leaf)
        return leaf

    @property
    def lanes(self) -> int:
        """How many copies of this code run side by side."""
        return self._frame.lanes

    def _own(self, target: Expr) -> None:
        """Side by side, each copy has its own of any state that it writes, other than at its own lane."""
        frame, array = self._frame, target.args[0]
        if frame.lanes > 1 and array not in frame.varying and frame.spread not in target.free:
            if frame.has_read(array):  # perhaps in a loop, and meaning what this writes
                raise LanesPart
            frame.copy_for_each_lane(array)

    def _assign(self, variable: Variable, value: Value) -> None:
        if variable.lanes == 1 and (value.lanes > 1 or self._frame.is_masked):
            raise LanesPart
        if self._frame.is_masked:
            value = self._function.select(self._frame.live, value, variable.get())
        variable.set(value)

    def let(self, value: Operand) -> Expr:
        """The value as it is now. It is usable until the enclosing block ends."""
        return self.let_all([value])[0]

    def let_all(self, values: Iterable[Operand]) -> list[Expr]:
        """Several values at once, so that sums over the same index take one pass."""
        exprs = list(map(ex.as_expr, values))
        held = self._lowering.values(exprs)
        return [e if e.op is Op.CONST else self._local(v, e.type) for e, v in zip(exprs, held, strict=True)]

    def var(self, initial: Operand) -> Expr:
        """A variable to `set`. Its type is that of `initial`: 0 is an INT, 0.0 a REAL and False a BOOL."""
        kind = ex.as_expr(initial).type
        lanes = 1 if kind is Type.INT else self.lanes
        return self._local(Variable(self._function.value(self._value(initial), KINDS[kind], lanes)), kind)

    def set(self, target: Expr, value: Operand) -> None:
        """Assign to a variable, or to elements of a state. `value` must not read other elements that are assigned."""
        self.set_all([(target, value)])

    def set_all(self, assignments: Iterable[tuple[Expr, Operand]]) -> None:
        """Assignments whose values are all computed first. Those to states must range over the same indices."""
        pairs = [(t, ex.to_real(v) if t.type is Type.REAL else ex.as_expr(v)) for t, v in assignments]
        assert all(target.type is value.type for target, value in pairs), "convert with to_int or to_bool"
        variables = [pair for pair in pairs if pair[0].op is Op.LOCAL]
        held = self._lowering.values([value for _, value in variables])
        if elements := [pair for pair in pairs if pair[0].op is not Op.LOCAL]:
            for target, _ in elements:
                self._own(target)
            self._lowering.assign([target for target, _ in elements], [value for _, value in elements])
        for (target, _), value in zip(variables, held, strict=True):
            variable = self._frame.bound[target]
            assert isinstance(variable, Variable), "only what `var` made can be set"
            self._assign(variable, value)
            self._frame.wrote(target)

    def add(self, target: Expr, value: Operand) -> None:
        """`target += value`. Elements that are hit more than once get every contribution."""
        if target.op is Op.LOCAL:
            self.set(target, target + value)
        else:
            self._own(target)
            self._lowering.assign(
                [target], [ex.to_real(value) if target.type is Type.REAL else ex.as_expr(value)], True
            )

    @contextmanager
    def loop(self, over: Expr, count: Operand | None = None) -> Iterator[Expr]:
        """Run the block for each value of an index in turn, or for its first `count`.

        `count` may exceed the size of an index that is not a position in any array but an attached one.
        """
        stop = self._frame.size(over.size) if count is None else self._value(ex.to_int(count))
        if count is not None:
            self._frame.open_ended.add(over)
        self._frame.wrote(None)  # the block's own writes reach its next pass
        with self._frame.loop(over, stop):
            yield over
        self._frame.open_ended.discard(over)

    @contextmanager
    def loops(self, over: Sequence[Expr]) -> Iterator[None]:
        if not over:
            yield
            return
        with self.loop(over[0]), self.loops(over[1:]):
            yield

    @contextmanager
    def repeat(self) -> Iterator[None]:
        """Run the block until `stop_if` ends it."""
        self._frame.wrote(None)
        with self._function.forever() as done, self._frame.scope():
            self._exits.append(done)
            yield
            self._exits.pop()

    def stop_if(self, condition: Operand) -> None:
        """Leave the innermost `repeat`."""
        if self._frame.is_masked:
            raise LanesPart
        self._function.jump_if(uniform(self._value(ex.to_bool(condition))), self._exits[-1])

    @contextmanager
    def when(self, condition: Operand) -> Iterator[None]:
        with self._frame.only_where(self._value(ex.to_bool(condition))):
            yield

    def random(self, name: str, *parameters: Operand) -> Expr:
        """A variate from this chain's stream: "uniform", "normal", "exponential", "gamma" and those in `foreign`."""
        arguments = self._lowering.values([ex.to_real(parameter) for parameter in parameters])
        function, generator = self._function, self._frame.slot(self.program.generator)
        if self.lanes == 1:
            return self._local(random_variate(function, generator, name, *arguments), Type.REAL)
        variates = Variable(function.value(1.0, F64, self.lanes))
        with self._frame.each_lane(function.value(True, BOOL)) as lane:
            variate = random_variate(function, generator, name, *(argument.lane(lane) for argument in arguments))
            variates.set(variates.get().with_lane(lane, variate))
        return self._local(variates.get(), Type.REAL)

    def random_array(self, name: str, shape: Sequence[int]) -> Expr:
        """A scratch array of "uniform" or "normal" variates. It is several times quicker than as many `random`s."""
        frame, at, size = self._frame, ex.indices(shape), math.prod(shape) * self.lanes
        array = frame.scratch(name, shape, Type.REAL, self.lanes)
        if size < ALIGNMENT // 2:
            with self.loops(at):
                self.set(array[at], self.random(name))
        else:
            noise.fill(self._function, frame.slot(self.program.generator), name, self._value(array), frame.size(size))
            frame.wrote(array)
        return array

    @contextmanager
    def aside(self) -> Iterator[None]:
        """The block draws from the chain's second stream, so whether it runs changes no other draw."""
        self.program.generator = GENERATORS[1]
        yield
        self.program.generator = GENERATORS[0]

    def call_python(self, address: Expr, argument: Expr) -> None:
        """Call the ctypes callback at this address, which takes and gives an int64. It may change any state."""
        target, value = self._lowering.values([address, argument])
        self._function.emit(f"call {I64} {target.cast('inttoptr', PTR).text}({value})", I64)
        self._frame.wrote(None)
        self.program.calls_python = True

    def hoist(self, value: Expr, moving: Iterable[Expr]) -> Expr:
        """Compute now the parts of `value` that read nothing in `moving`, and give what remains to be computed.

        The result stays right while only those states, locals and indices change.
        """
        return self.hoist_all([value], moving)[0]

    def hoist_all(self, values: Iterable[Expr], moving: Iterable[Expr]) -> list[Expr]:
        """Several at once, so that they share passes over the data."""
        moving = list(moving)
        pending: dict[tuple[Expr, ...], list[tuple[Expr, Expr]]] = {}

        @functools.cache
        def store(part: Expr) -> Expr | None:
            is_array = part.op in ex.ARRAYS
            if part.type is not Type.REAL or part.op is Op.READ or is_array and part.free:
                return None
            over = (
                ex.indices(part.shape) if is_array else ex.in_order(i for i in part.free if i not in self._frame.bound)
            )
            if scheduling.table_size(over) > scheduling.LARGEST_TABLE:
                return None
            table = ex.state("hoisted", [axis.size for axis in over])
            pending.setdefault(over, []).append((table[over], part[over] if is_array else part))
            return table if is_array else table[over]

        rest = [ex.hoist(value, moving, store, self._frame.bound) for value in values]
        for assignments in pending.values():
            self.set_all(assignments)
        return rest

    def returns(self, value: Operand) -> None:
        """Give the kernel's result; call it last, outside any block."""
        result = ex.as_expr(value)
        self._result = self._value(ex.to_int(result) if result.type is Type.BOOL else result)


@contextmanager
def kernel(program: Program, name: str, *parameters: Expr) -> Iterator[Kernel]:
    """Add a kernel that `Machine.call(name, ...)` runs. Its parameters are REAL or INT locals."""
    builder = Kernel(program, name, parameters, exported=True)
    yield builder
    builder._function.finish(builder._result)


def subroutine(program: Program, parameters: Sequence[Expr], body: Callable[[Kernel], Expr]) -> Callable[..., Expr]:
    """Code compiled once however often it is used, as `call(k, *arguments)`.

    It sees its parameters, which are locals or indices, and the states.
    """
    name = f"subroutine{len(program.module.functions)}"
    callee = Kernel(program, name, parameters, exported=False)
    result = body(callee)
    callee._function.finish(callee._value(result))

    def call(caller: Kernel, *arguments: Operand) -> Expr:
        if caller.lanes > 1:
            raise LanesPart
        converted = [ex.to_real(a) if p.type is Type.REAL else a for p, a in zip(parameters, arguments, strict=True)]
        held = [caller._function.parameters[0], *map(caller._value, converted)]
        returned = caller._function.call(name, held, KINDS[result.type])
        caller._function.return_if_stopped()
        caller._frame.wrote(None)
        return caller._local(returned, result.type)

    return call


def side_by_side(
    program: Program,
    body: Callable[[Kernel, Expr], None],
    most: int = LANES,
    kept: Sequence[Expr] = (),
    lanes: int = LANES,
) -> Callable[[Kernel, Operand], Expr] | None:
    """A subroutine `call(k, count)` that runs `body(k, lane)` for `count` lanes in SIMD; None if they could part.

    `count` is a multiple of `lanes`. A state that the body writes, other than at `lane`, has a copy for each lane,
    which it must set before it reads it. The `kept` ones have copies too, and end with the values of one lane.
    """
    functions, slots, count = dict(program.module.functions), dict(program.slots), ex.local(Type.INT)

    def emit(callee: Kernel) -> Expr:
        frame, function = callee._frame, callee._function
        frame.has_copies = True
        with frame.loop(lane := ex.index(most), callee._value(count), lanes):
            frame.live = function.value(True, BOOL, lanes)
            for array in kept:
                frame.copy_for_each_lane(array)
            body(callee, lane)
        for array in kept:
            with function.count(frame.size(math.prod(array.shape))) as cell:
                frame.slot(array).offset(cell).store(callee._value(array).offset(cell * lanes).load(KINDS[array.type]))
        return ex.ZERO

    try:
        return subroutine(program, [count], emit)
    except LanesPart:
        program.module.functions, program.slots = functions, slots
        return None
