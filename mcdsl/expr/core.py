"""The one node type of the IR, and its leaves.

An `Expr` is a scalar, or an array that scalars are read from. Either may have free indices, and then stands for one
value at each of their combinations. Nodes are interned, so equal expressions are the same object.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Iterable
from enum import Enum, auto
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcdsl.expr.sealing import Sealed


class Type(Enum):
    __hash__ = object.__hash__  # as for `Op`

    REAL = auto()
    INT = auto()  # positions in arrays, from 0; the values of discrete variables are REAL
    BOOL = auto()


class Op(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python, and every pass looks operations up in sets

    # Leaves.
    CONST = auto()  # a number from the model's text
    INDEX = auto()  # runs over 0 .. size - 1
    DATA = auto()  # an array known when the graph is built; an argument of the kernel
    STATE = auto()  # an array that changes during a run
    LOCAL = auto()  # a scalar variable of a kernel
    CARRY = auto()  # the array that an enclosing SCAN is filling
    # Structure; `structure.py` gives the arguments of each.
    READ = auto()
    SUM = auto()
    PRODUCT = auto()
    LARGEST = auto()
    LOGSUMEXP = auto()
    TABULATE = auto()
    SCATTER = auto()
    SCAN = auto()
    CALL = auto()
    CHECK = auto()
    # Elementwise; `elementwise.py` gives the meaning of each.
    SELECT = auto()
    TO_REAL = auto()
    TO_INT = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    NEG = auto()
    WEIGHTED = auto()
    POW = auto()
    SQUARE = auto()
    SQRT = auto()
    ABS = auto()
    MIN = auto()
    MAX = auto()
    FLOOR = auto()
    CEIL = auto()
    ROUND = auto()
    LT = auto()
    LE = auto()
    EQ = auto()
    AND = auto()
    OR = auto()
    NOT = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG1P = auto()
    SIGMOID = auto()
    SOFTPLUS = auto()
    SIN = auto()
    COS = auto()
    TAN = auto()
    ATAN = auto()
    TANH = auto()
    LGAMMA = auto()
    DIGAMMA = auto()
    NDTR = auto()
    LOG_NDTR = auto()
    NDTRI = auto()
    GAMMAINC = auto()
    GAMMAINCC = auto()
    BETAINC = auto()


REDUCTIONS = frozenset({Op.SUM, Op.PRODUCT, Op.LARGEST, Op.LOGSUMEXP})
ARRAYS = frozenset({Op.DATA, Op.STATE, Op.CARRY, Op.TABULATE, Op.SCATTER, Op.SCAN, Op.CALL})

Operand: TypeAlias = "Expr | float"
_NOTHING: frozenset[Expr] = frozenset()
_serials = itertools.count()
_interned: weakref.WeakValueDictionary[object, Expr] = weakref.WeakValueDictionary()
_interning = threading.Lock()


class Expr:
    """Build these with the functions of `mcdsl.expr` and with arithmetic; `==` is identity, so use `equal`."""

    __slots__ = (
        *("op", "args", "attr", "type", "shape", "binders"),
        *("serial", "depth", "free", "inputs", "is_constant", "__weakref__"),
    )
    __match_args__ = ("op", "args")
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to our reflected operators

    def __init__(
        self, op: Op, args: tuple[Expr, ...], attr: Any, type: Type, shape: tuple[int, ...], binders: int
    ) -> None:
        self.op, self.args, self.attr, self.type, self.shape = op, args, attr, type, shape
        self.binders = binders  # how many leading arguments are indices or carries that this node binds
        self.serial = next(_serials)
        self.depth: int = 1 + max([arg.depth for arg in args], default=0)
        self.free: frozenset[Expr] = _union(arg.free for arg in args)  # unbound indices and carries
        self.inputs: frozenset[Expr] = _union(arg.inputs for arg in args)  # states, locals and checks
        if binders:
            self.free = self.free.difference(args[:binders])
        if op in (Op.INDEX, Op.CARRY):
            self.free = frozenset({self})
        elif op in (Op.STATE, Op.LOCAL, Op.CHECK):
            self.inputs |= {self}
        # Whether the data alone decide the value, at each combination of the free indices.
        self.is_constant: bool = not self.inputs and all(leaf.op is Op.INDEX for leaf in self.free)

    @property
    def size(self) -> int:
        """The extent of an index."""
        extent: int = self.attr
        return extent

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no truth value; use select, & and |")

    def __iter__(self) -> NoReturn:
        raise TypeError("an expression cannot be iterated; read it at an index")

    def __repr__(self) -> str:
        if self.op is Op.CONST:
            return repr(self.attr)
        if self.args:
            return f"{self.op.name.lower()}({', '.join(map(repr, self.args))})"
        return self.attr if isinstance(self.attr, str) else f"{self.op.name.lower()}{self.serial}"

    def __getitem__(self, at: Operand | tuple[Operand, ...]) -> Expr:
        return _structure.read(self, *(at if isinstance(at, tuple) else (at,)))

    def __add__(self, other: Operand) -> Expr:
        return _elementwise.apply(Op.ADD, self, other)

    def __radd__(self, other: float) -> Expr:
        return _elementwise.apply(Op.ADD, other, self)

    def __sub__(self, other: Operand) -> Expr:
        return _elementwise.apply(Op.SUB, self, other)

    def __rsub__(self, other: float) -> Expr:
        return _elementwise.apply(Op.SUB, other, self)

    def __mul__(self, other: Operand) -> Expr:
        return _elementwise.apply(Op.MUL, self, other)

    def __rmul__(self, other: float) -> Expr:
        return _elementwise.apply(Op.MUL, other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return _elementwise.apply(Op.DIV, self, other)

    def __rtruediv__(self, other: float) -> Expr:
        return _elementwise.apply(Op.DIV, other, self)

    def __pow__(self, other: Operand) -> Expr:
        return _elementwise.apply(Op.POW, self, other)

    def __rpow__(self, other: float) -> Expr:
        return _elementwise.apply(Op.POW, other, self)

    def __neg__(self) -> Expr:
        return _elementwise.apply(Op.NEG, self)

    def __abs__(self) -> Expr:
        return _elementwise.apply(Op.ABS, self)

    def __lt__(self, other: Operand) -> Expr:
        return _elementwise.apply(Op.LT, self, other)

    def __le__(self, other: Operand) -> Expr:
        return _elementwise.apply(Op.LE, self, other)

    def __gt__(self, other: Operand) -> Expr:
        return _elementwise.apply(Op.LT, other, self)

    def __ge__(self, other: Operand) -> Expr:
        return _elementwise.apply(Op.LE, other, self)

    def __and__(self, other: Operand) -> Expr:
        return _elementwise.apply(Op.AND, self, other)

    def __or__(self, other: Operand) -> Expr:
        return _elementwise.apply(Op.OR, self, other)

    def __invert__(self) -> Expr:
        return _elementwise.apply(Op.NOT, self)


def _union(sets: Iterable[frozenset[Expr]]) -> frozenset[Expr]:
    result = _NOTHING
    for members in sets:
        if not members <= result:
            result = members if result <= members else result | members
    return result


def node(
    op: Op, args: tuple[Expr, ...], type: Type, attr: Any = None, shape: tuple[int, ...] = (), binders: int = 0
) -> Expr:
    """The interned node, exactly as given: no checks and no rewriting."""
    return _intern((op, args, attr, shape), op, args, attr, type, shape, binders)


def _intern(key: object, *fields: Any) -> Expr:
    with _interning:
        found = _interned.get(key)
        if found is None:
            found = _interned[key] = Expr(*fields)
        return found


def const(value: float) -> Expr:
    """A literal, whose type follows its Python type."""
    if isinstance(value, bool | np.bool_):
        value, kind = bool(value), Type.BOOL
    elif isinstance(value, int | np.integer):
        value, kind = int(value), Type.INT
    else:
        value, kind = float(value), Type.REAL
    return _intern(repr(value), Op.CONST, (), value, kind, (), 0)


def as_expr(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else const(value)


def index(size: int) -> Expr:
    """A fresh index over 0 .. size - 1."""
    return Expr(Op.INDEX, (), int(size), Type.INT, (), 0)


def indices(shape: Iterable[int]) -> tuple[Expr, ...]:
    return tuple(map(index, shape))


def state(name: str, shape: Iterable[int] = (), type: Type = Type.REAL) -> Expr:
    """A fresh REAL or INT array that each chain has its own copy of. Read a scalar one as `array[()]`."""
    return Expr(Op.STATE, (), name, type, tuple(map(int, shape)), 0)


def local(type: Type = Type.REAL) -> Expr:
    """A fresh scalar unknown: a variable of a kernel, or a placeholder to substitute for."""
    return Expr(Op.LOCAL, (), None, type, (), 0)


def carry(size: int) -> Expr:
    return Expr(Op.CARRY, (), None, Type.REAL, (size,), 0)


class _Contents:
    """Interns an array by its contents, hashing only a sample of them."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.kind = (values.shape, values.dtype.kind)
        self.bits = values.reshape(-1).view(np.uint64)

    def __hash__(self) -> int:
        return hash((self.kind, self.bits[:: 1 + self.bits.size // 61].tobytes()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Contents) and self.kind == other.kind and self.bits.data == other.bits.data


def data(values: ArrayLike) -> Expr:
    """An array of known values: REAL for floats, otherwise INT. The caller must not change them afterwards."""
    if isinstance(values, Sealed):
        kind = Type.REAL if values.dtype.kind == "f" else Type.INT
        return _intern(id(values), Op.DATA, (), values, kind, values.shape, 0)
    is_real = np.asarray(values).dtype.kind == "f"
    array = np.asarray(values, np.float64 if is_real else np.int64, order="C")
    return _intern(_Contents(array), Op.DATA, (), array, Type.REAL if is_real else Type.INT, array.shape, 0)


def in_order(leaves: Iterable[Expr]) -> tuple[Expr, ...]:
    """Leaves in order of creation. Sets iterate by address, which would make generated code differ between runs."""
    return tuple(sorted(leaves, key=lambda leaf: leaf.serial))


# The operators above need the constructors, which need the class.
from mcdsl.expr import elementwise as _elementwise  # noqa: E402
from mcdsl.expr import structure as _structure  # noqa: E402
