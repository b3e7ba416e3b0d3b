"""A small writer of LLVM IR: typed values that may be SIMD vectors, functions, loops and branches.

It writes text directly, which is several times quicker than building llvmlite's objects. Every name in the text is
generated here, so nothing that a user wrote can reach it.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

F64, I64, I32, BOOL, PTR, VOID = "double", "i64", "i32", "i1", "ptr", "void"
_SUFFIXES = {F64: "f64", I64: "i64", BOOL: "i1", PTR: "p0"}


def type_text(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


def type_suffix(kind: str, lanes: int) -> str:
    """How a type is spelt in the name of an overloaded intrinsic."""
    return _SUFFIXES[kind] if lanes == 1 else f"v{lanes}{_SUFFIXES[kind]}"


class Value:
    """An SSA value. Operators emit instructions; a number or a scalar beside a vector is spread over its lanes."""

    __slots__ = ("function", "kind", "lanes", "text")

    def __init__(self, function: Function, text: str, kind: str, lanes: int = 1) -> None:
        self.function, self.text, self.kind, self.lanes = function, text, kind, lanes

    @property
    def type(self) -> str:
        return type_text(self.kind, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def _binary(
        self, other: Value | float, on_reals: str, on_integers: str, kind: str = "", flip: bool = False
    ) -> Value:
        left, right = self.function.unify(self, other)
        if flip:
            left, right = right, left
        instruction = on_reals if self.kind == F64 else on_integers
        return self.function.emit(f"{instruction} {left}, {right.text}", kind or self.kind, left.lanes)

    def __add__(self, other: Value | float) -> Value:
        return self._binary(other, "fadd", "add")

    def __sub__(self, other: Value | float) -> Value:
        return self._binary(other, "fsub", "sub")

    def __rsub__(self, other: float) -> Value:
        return self._binary(other, "fsub", "sub", flip=True)

    def __mul__(self, other: Value | float) -> Value:
        return self._binary(other, "fmul", "mul")

    def __truediv__(self, other: Value | float) -> Value:
        return self._binary(other, "fdiv", "sdiv")

    def __rtruediv__(self, other: float) -> Value:
        return self._binary(other, "fdiv", "sdiv", flip=True)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Value:
        return self.function.emit(f"fneg {self}", F64, self.lanes) if self.kind == F64 else 0 - self

    def __lt__(self, other: Value | float) -> Value:
        return self._binary(other, "fcmp olt", "icmp slt", BOOL)

    def __le__(self, other: Value | float) -> Value:
        return self._binary(other, "fcmp ole", "icmp sle", BOOL)

    def __gt__(self, other: Value | float) -> Value:
        return self._binary(other, "fcmp ogt", "icmp sgt", BOOL)

    def __ge__(self, other: Value | float) -> Value:
        return self._binary(other, "fcmp oge", "icmp sge", BOOL)

    def equals(self, other: Value | float) -> Value:
        return self._binary(other, "fcmp oeq", "icmp eq", BOOL)

    def __and__(self, other: Value | int) -> Value:
        return self._binary(other, "", "and")

    def __or__(self, other: Value | int) -> Value:
        return self._binary(other, "", "or")

    def __xor__(self, other: Value | int) -> Value:
        return self._binary(other, "", "xor")

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, other: Value | int) -> Value:
        return self._binary(other, "", "shl")

    def __rshift__(self, other: Value | int) -> Value:
        """Arithmetic: the sign is kept."""
        return self._binary(other, "", "ashr")

    def cast(self, instruction: str, kind: str) -> Value:
        """`bitcast`, `sitofp`, `fptosi`, `zext` and the like."""
        return self.function.emit(f"{instruction} {self} to {type_text(kind, self.lanes)}", kind, self.lanes)

    def lane(self, position: Value | int) -> Value:
        if self.lanes == 1:
            return self
        return self.function.emit(f"extractelement {self}, {self.function.value(position, I64)}", self.kind)

    def with_lane(self, position: Value | int, scalar: Value) -> Value:
        at = self.function.value(position, I64)
        return self.function.emit(f"insertelement {self}, {scalar}, {at}", self.kind, self.lanes)

    def offset(self, elements: Value | int) -> Value:
        """This pointer moved by a number of 8-byte elements; a vector of them gives a vector of pointers."""
        step = self.function.value(elements, I64)
        return self.function.emit(f"getelementptr i64, {self}, {step}", PTR, step.lanes)

    def load(self, kind: str, lanes: int = 1, unchanging: bool = False) -> Value:
        note = ", !invariant.load !{}" if unchanging else ""
        align = "" if kind == BOOL else ", align 8"
        return self.function.emit(f"load {type_text(kind, lanes)}, {self}{align}{note}", kind, lanes)

    def store(self, value: Value) -> None:
        self.function.write(f"store {value}, {self}{'' if value.kind == BOOL else ', align 8'}")


class Variable:
    """A mutable value on the stack, which LLVM keeps in registers."""

    def __init__(self, initial: Value) -> None:
        self.kind, self.lanes = initial.kind, initial.lanes
        with initial.function.at_entry() as function:
            self.address = function.emit(f"alloca {initial.type}", PTR)
        self.address.store(initial)

    def get(self) -> Value:
        return self.address.load(self.kind, self.lanes)

    def set(self, value: Value | float) -> None:
        self.address.store(self.address.function.value(value, self.kind, self.lanes))


class Function:
    def __init__(self, module: Module, name: str, parameters: Sequence[tuple[str, int]], linkage: str) -> None:
        self.module, self.name, self._linkage = module, name, linkage
        self.parameters = [Value(self, f"%p{n}", kind, lanes) for n, (kind, lanes) in enumerate(parameters)]
        self.result: tuple[str, int] = (VOID, 1)
        self._entry: list[str] = []
        self._body: list[str] = []
        self._lines = self._body
        self._names = self._loops = 0
        self.stop_flag: Value | None = None  # the address of an integer that another thread may set

    def write(self, line: str) -> None:
        self._lines.append(line)

    def emit(self, instruction: str, kind: str, lanes: int = 1) -> Value:
        self._names += 1
        self._lines.append(f"%v{self._names} = {instruction}")
        return Value(self, f"%v{self._names}", kind, lanes)

    @contextmanager
    def at_entry(self) -> Iterator[Function]:
        """Emit into the entry block, whose values are usable everywhere."""
        previous, self._lines = self._lines, self._entry
        yield self
        self._lines = previous

    def value(self, value: Value | float, kind: str, lanes: int = 1) -> Value:
        """A Python number as a constant of this kind, and a scalar spread over `lanes`."""
        if not isinstance(value, Value):
            if kind == F64:
                text = f"0x{struct.pack('>d', value).hex()}"
            else:
                text = str(int(value)) if kind != BOOL else "true" if value else "false"
            return Value(self, text if lanes == 1 else f"splat ({kind} {text})", kind, lanes)
        if value.lanes >= lanes:
            return value
        if not value.text.startswith("%"):
            return Value(self, f"splat ({value})", value.kind, lanes)
        first = Value(self, "poison", value.kind, lanes).with_lane(0, value)
        spread = f"shufflevector {first}, {first.type} poison, <{lanes} x i32> zeroinitializer"
        return self.emit(spread, value.kind, lanes)

    def unify(self, *operands: Value | float, lanes: int = 1) -> list[Value]:
        values = [operand for operand in operands if isinstance(operand, Value)]
        lanes = max([lanes, *(value.lanes for value in values)])
        return [self.value(operand, values[0].kind if values else F64, lanes) for operand in operands]

    def lane_numbers(self, lanes: int) -> Value:
        return Value(self, f"<{', '.join(f'i64 {lane}' for lane in range(lanes))}>", I64, lanes)

    def select(self, condition: Value, if_true: Value | float, if_false: Value | float) -> Value:
        first, second = self.unify(if_true, if_false, lanes=condition.lanes)
        return self.emit(f"select {condition}, {first}, {second}", first.kind, first.lanes)

    def call(self, name: str, arguments: Sequence[Value], kind: str, lanes: int = 1) -> Value:
        """Call a function of the module; any other name is declared as an intrinsic or a foreign symbol."""
        result = type_text(kind, lanes)
        if name not in self.module.functions:
            self.module.declarations[name] = f"declare {result} @{name}({', '.join(a.type for a in arguments)})"
        instruction = f"call {result} @{name}({', '.join(map(str, arguments))})"
        if kind != VOID:
            return self.emit(instruction, kind, lanes)
        self.write(instruction)
        return Value(self, "", VOID)

    def intrinsic(self, name: str, *operands: Value | float) -> Value:
        """An elementwise intrinsic such as `sqrt`, `fabs` or `fmuladd`."""
        values = self.unify(*operands)
        kind, lanes = values[0].kind, values[0].lanes
        return self.call(f"llvm.{name}.{type_suffix(kind, lanes)}", values, kind, lanes)

    def label(self) -> str:
        self._names += 1
        return f"b{self._names}"

    def enter(self, label: str, from_here_to: str | None = None) -> None:
        """End the current block with a jump (to `label` unless told otherwise) and start the block `label`."""
        self.write(f"br label %{from_here_to or label}\n{label}:")

    def jump_if(self, condition: Value, target: str) -> None:
        otherwise = self.label()
        self.write(f"br {condition}, label %{target}, label %{otherwise}\n{otherwise}:")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        done = self.label()
        self.jump_if(~condition, done)
        yield
        self.enter(done)

    @contextmanager
    def forever(self) -> Iterator[str]:
        """A loop; jump to the label given to leave it."""
        top, done = self.label(), self.label()
        self.enter(top)
        before = self._loops = self._loops + 1
        yield done
        if self._loops > before:  # one pass of an innermost loop over memory is never long
            self.return_if_stopped()
        self.enter(done, from_here_to=top)

    def return_if_stopped(self) -> None:
        if self.stop_flag is not None:
            flag = self.emit(f"load atomic {I64}, {self.stop_flag} monotonic, align 8", I64)
            self.jump_if(~flag.equals(0), "stopped")

    @contextmanager
    def count(self, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """A loop over 0, step, ... below `stop`."""
        counter = Variable(self.value(0, I64))
        with self.forever() as done:
            position = counter.get()
            self.jump_if(position >= stop, done)
            yield position
            counter.set(position + step)

    def finish(self, result: Value | None = None) -> None:
        if result is not None:
            self.result = (result.kind, result.lanes)
        self.write("ret void" if result is None else f"ret {result}")
        if self.stop_flag is not None:
            self.write("stopped:\nret void" if result is None else f"stopped:\nret {result.type} zeroinitializer")

    def __str__(self) -> str:
        signature = f"{type_text(*self.result)} @{self.name}({', '.join(map(str, self.parameters))})"
        head = f"define {self._linkage} {signature} nounwind {{"
        return "\n".join([head, *self._entry, *self._body, "}"])


class Module:
    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}

    def function(self, name: str, parameters: Sequence[tuple[str, int]], exported: bool = False) -> Function:
        """Start a function whose parameters have these (kind, lanes)."""
        self.functions[name] = Function(self, name, parameters, "" if exported else "internal")
        return self.functions[name]

    def __str__(self) -> str:
        return "\n".join([*self.declarations.values(), *map(str, self.functions.values()), ""])


def shared(body: Callable[..., Value]) -> Callable[..., Value]:
    """Make `body(*values)` one LLVM function for each width that it is used at, so that it is compiled once."""

    def call(*operands: Value) -> Value:
        caller = operands[0].function
        values = caller.unify(*operands)
        name = f"mcdsl.{body.__name__}.{values[0].lanes}"
        if name not in caller.module.functions:
            callee = caller.module.function(name, [(value.kind, value.lanes) for value in values])
            callee.finish(body(*callee.parameters))
        return caller.call(name, values, *caller.module.functions[name].result)

    return call
