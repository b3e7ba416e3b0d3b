"""One of the user's arrays as a patchwork of known cells, latent cells and formulas, and how to read it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.data import Entry, label_text
from mcdsl.errors import Span
from mcdsl.expr import Axis, Expr, Tensor
from mcdsl.graph.guards import TRACE, Gap, element_at
from mcdsl.graph.model import Cells, Layout, Variable
from mcdsl.graph.rows import as_position, coordinates, flat_position, piecewise, sizes
from mcdsl.graph.values import Value

MISSING, KNOWN = -2, -1  # any other owner of a cell is a number in `Symbol.pieces`


class Formula:
    """The cells that one `=` statement gives, as `body` over `rows`."""

    def __init__(self, symbol: Symbol, rows: tuple[Expr, ...], cells: Cells, span: Span) -> None:
        self.symbol, self.rows, self.cells, self.span = symbol, rows, cells, span
        self.body: Expr | None = None
        self.resolve: Callable[[], None] = lambda: None  # sets `body`, or makes the cells known


class Symbol:
    def __init__(self, name: str, axes: Sequence[Axis], known: NDArray[np.float64] | None, entry: Entry | None) -> None:
        self.name, self.axes, self.entry = name, tuple(axes), entry
        self.shape = sizes(axis.over for axis in axes)
        self.known = np.full(self.shape, np.nan) if known is None else known
        self.owner = np.where(np.isnan(self.known), np.int32(MISSING), np.int32(KNOWN))
        self.slot: NDArray[Any] = np.zeros((), int)  # each cell's place within its piece
        self.pieces: list[Variable | Formula] = []
        self.traits = Value.of(0)._replace(entry=entry)  # all but the tensor of what a read gives
        self.literal: Expr | None = None  # a number written in the model stays a literal of the kernel
        self.shadow: Expr | None = None  # set where the name may be part of a cycle
        self.unread: NDArray[np.bool_] | None = None  # data beyond the declared shape that nothing has read yet
        self._tables: dict[str, Any] = {}

    @staticmethod
    def of_values(name: str, values: NDArray[Any], entry: Entry | None = None, axes: Sequence[Axis] = ()) -> Symbol:
        codes, words = values, None
        if values.dtype.kind == "U":
            words, numbers = np.unique(values, return_inverse=True) if entry is None else entry.coded
            codes = np.where(values == "", np.nan, numbers.reshape(values.shape))
        symbol = Symbol(name, axes or [Axis(ex.index(size)) for size in values.shape], codes, entry)
        symbol.traits = symbol.traits._replace(words=words)
        return symbol

    @property
    def layout(self) -> Layout:
        if "labels" not in self._tables:
            labels = (None if axis.labels is None else tuple(map(label_text, axis.labels)) for axis in self.axes)
            self._tables["labels"] = tuple(labels)
        return Layout(self.name, self.shape, self._tables["labels"], self.known, self.entry)

    def add(self, piece: Variable | Formula) -> None:
        if self.slot.shape != self.shape:
            self.slot = np.zeros(self.shape, int)
        self.owner.flat[piece.cells] = len(self.pieces)
        self.slot.flat[piece.cells] = np.arange(len(piece.cells))
        self.pieces.append(piece)
        self._tables.pop("owners", None)

    def set_known(self, cells: Cells, values: NDArray[Any], missing: NDArray[np.bool_]) -> None:
        self.known.flat[cells] = np.where(missing, np.nan, values).ravel()
        self.owner.flat[cells] = np.where(missing, MISSING, KNOWN).ravel()
        self._tables.pop("owners", None)
        self._tables.pop("known", None)

    def blank(self) -> Value:
        """A value with the array's axes and traits, that reads nothing."""
        return self.traits._replace(tensor=Tensor([axis.renewed() for axis in self.axes], ex.ZERO))

    def whole(self, span: Span | None) -> Value:
        axes = self.blank().tensor.axes
        return self.traits._replace(tensor=Tensor(axes, self.read([axis.over for axis in axes], span)))

    def read(self, at: Sequence[Expr], span: Span | None) -> Expr:
        """The element at these positions, chosen among just the pieces that they can reach."""
        if self.literal is not None:
            return self.literal
        at = tuple(at)
        for owner in self._owners(at):
            if owner >= 0 and isinstance(piece := self.pieces[owner], Formula):
                piece.resolve()
        owners = self._owners(at)
        if self.unread is not None:
            self.unread[self._reach(at)] = False
        arms = [(owner, self._read_piece(owner, at)) for owner in owners if owner != MISSING]
        which = self._look_up(self.owner, at) if len(owners) > 1 else ex.const(min(owners, default=KNOWN))
        value = piecewise(which, arms) if arms else ex.const(math.nan)
        if MISSING in owners:
            has_value = ~ex.equal(which, MISSING)
            value = ex.check(
                Gap(self.layout, span), has_value, flat_position(self.shape, at), ex.select(has_value, value, math.nan)
            )
        if self.shadow is None or all(owner >= 0 and isinstance(self.pieces[owner], Formula) for owner in owners):
            return value
        return ex.check(TRACE, ex.FALSE, self.shadow[at], value)

    def _reach(self, at: tuple[Expr, ...]) -> tuple[Any, ...]:
        """A NumPy index of every cell that the positions can point at."""
        plain = [ex.without_checks(position) for position in at]
        over = ex.in_order(frozenset().union(*(p.free for p in plain if p.is_constant)))
        return tuple(
            ex.evaluate(p, over).clip(0, n - 1) if p.is_constant else slice(None)
            for p, n in zip(plain, self.shape, strict=True)
        )

    def _owners(self, at: tuple[Expr, ...]) -> list[int]:
        if "owners" not in self._tables:
            self._tables["owners"] = _distinct(self.owner)
        everywhere: list[int] = self._tables["owners"]
        return everywhere if len(everywhere) <= 1 else _distinct(self.owner[self._reach(at)])

    def _look_up(self, table: NDArray[Any], at: tuple[Expr, ...]) -> Expr:
        if not all(position.is_constant for position in at):
            return ex.data(table.copy())[at]
        over = ex.in_order(frozenset().union(*(position.free for position in at)))
        return as_position(table[self._reach(at)], over)

    def _read_piece(self, owner: int, at: tuple[Expr, ...]) -> Expr:
        if owner == KNOWN:
            if "known" not in self._tables:
                self._tables["known"] = ex.data(self.known.copy() if self.pieces else self.known)
            known: Expr = self._tables["known"]
            return known[at]
        piece = self.pieces[owner]
        shape = piece.storage.shape if isinstance(piece, Variable) else sizes(piece.rows)
        if shape != self.shape or np.any(np.diff(piece.cells) < 0):
            at = self._within(shape, at)
        if isinstance(piece, Variable):
            return piece.storage[at]
        assert piece.body is not None
        return element_at(piece.body, piece.rows, at)

    def _within(self, shape: tuple[int, ...], at: tuple[Expr, ...]) -> tuple[Expr, ...]:
        """Positions in a piece of this shape. Where a cell is another piece's, they are merely in range."""
        if not all(position.is_constant for position in at):
            return tuple(ex.data(table)[at] for table in coordinates(self.slot, shape))
        over = ex.in_order(frozenset().union(*(position.free for position in at)))
        return tuple(as_position(table, over) for table in coordinates(self.slot[self._reach(at)], shape))


def _distinct(owners: NDArray[Any]) -> list[int]:
    if owners.size and owners.min() == owners.max():
        return [int(owners.flat[0])]
    return (np.flatnonzero(np.bincount(np.ravel(owners) - MISSING)) + MISSING).tolist()
