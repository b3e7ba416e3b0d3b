"""Evaluating the same expressions again and again, as the sealed data that they read are replaced."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcdsl.expr.core import Expr
from mcdsl.expr.evaluation import DTYPES, Evaluator, is_sealed, shortcut
from mcdsl.expr.grids import Axes, Grid
from mcdsl.expr.numeric import NUMPY, Array

_MOST_TAPES = 500


class _Step(NamedTuple):
    node: Expr
    axes: Axes
    dtype: Any
    function: Callable[..., Array] | None  # if it is elementwise, and its arguments need no aligning
    is_shared: bool  # the data alone decide it


class _Tape:
    """One evaluation, which keeps its nodes' values and works out again only those that may have changed."""

    def __init__(self, expr: Expr, given: Mapping[Expr, ArrayLike]) -> None:
        self.evaluator, self._fingerprint = Evaluator(given), _fingerprint(given)
        self.evaluator.grid(expr)
        self._on_data: list[_Step] = []
        self._on_either: list[_Step] = []
        done, sealed = self.evaluator.done, dict[Expr, bool]()
        for node, (_, axes) in done.items():  # arguments first
            is_given = not (node.inputs.isdisjoint(given) and node.free.isdisjoint(given))
            is_plain = node.op in NUMPY and all(done[arg].axes in (axes, ()) for arg in node.args)
            step = _Step(node, axes, DTYPES[node.type], NUMPY[node.op] if is_plain else None, not is_given)
            parts = (sealed[part] if part in sealed else is_sealed(part) for part in node.args or [node])
            reads_data = sealed[node] = any(parts)
            self._on_data += [step] * reads_data
            self._on_either += [step] * (reads_data or is_given)

    def renew(self, given: Mapping[Expr, ArrayLike], shared: dict[Expr, Grid]) -> None:
        evaluator, done, before = self.evaluator, self.evaluator.done, self._fingerprint
        evaluator.given, self._fingerprint = given, _fingerprint(given)
        for node, axes, dtype, function, is_shared in self._on_data if before == self._fingerprint else self._on_either:
            if is_shared and node in shared:
                done[node] = shared[node]
                continue
            values = function(*[done[arg][0] for arg in node.args]) if function else evaluator.compute(node, axes)
            done[node] = grid = tuple.__new__(Grid, (np.asarray(values, dtype), axes))  # twice as quick as Grid()
            if is_shared:
                shared[node] = grid


def _fingerprint(given: Mapping[Expr, ArrayLike]) -> list[bytes]:
    return [np.asarray(values).tobytes() for values in given.values()]


class Tapes:
    def __init__(self) -> None:
        self._tapes: dict[object, _Tape] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Within this, `evaluate` gives just what it otherwise would, if no sealed array changes once it is read."""
        shared: dict[Expr, Grid] = {}
        calls: dict[object, int] = {}

        def evaluator_of(expr: Expr, given: Mapping[Expr, ArrayLike]) -> Evaluator:
            call, given = (expr, *given), {leaf: np.array(values) for leaf, values in given.items()}
            calls[call] = earlier = calls.get(call, -1) + 1
            if tape := self._tapes.get(key := (call, earlier)):
                tape.renew(given, shared)
            elif len(self._tapes) < _MOST_TAPES:
                tape = self._tapes[key] = _Tape(expr, given)
            return tape.evaluator if tape else Evaluator(given)

        token = shortcut.set(evaluator_of)
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            shortcut.reset(token)
