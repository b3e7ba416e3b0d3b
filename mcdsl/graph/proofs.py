"""What the variables' supports prove, so that it need not be checked as the sampler runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.expr import Expr, Op, Type
from mcdsl.graph.model import Variable

_KEEP_WHOLE = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.ABS, Op.SQUARE, Op.MIN, Op.MAX, Op.WEIGHTED})
_LEAST_ARGUMENT = {Op.LOG: 0.0, Op.SQRT: 0.0, Op.LOG1P: -1.0, Op.POW: 0.0, Op.NDTRI: 0.0}


class Proofs:
    def __init__(self, variables: Sequence[Variable]) -> None:
        self.ranges: dict[Expr, tuple[NDArray[Any], NDArray[Any]]] = {}
        self._discrete = {variable.storage for variable in variables if variable.discrete}
        self._proved: dict[Expr, bool] = {}
        for variable in variables:
            lower = self.intervals(variable.lower, variable.indices)[0]
            self.ranges[variable.storage] = lower, self.intervals(variable.upper, variable.indices)[1]

    def intervals(self, expr: Expr, over: Sequence[Expr]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Only the ranges that it reads are passed on, so the cost does not grow with the model."""
        return ex.bounds(expr, over, {leaf: self.ranges[leaf] for leaf in expr.inputs if leaf in self.ranges})

    def envelope(self, variable: Variable) -> tuple[Expr, Expr]:
        """Constant bounds over the variable's indices. Ends that are 0, 1 or infinite throughout are literals."""

        def constant(limit: Expr, hull: NDArray[Any]) -> Expr:
            if hull.min() == hull.max() and (abs(hull.min()) in (0, np.inf) or hull.min() == 1):
                return ex.const(hull.min() + 0.0)
            return limit if limit.is_constant else ex.data(hull)[variable.indices]

        lower, upper = self.ranges[variable.storage]
        return constant(variable.lower, lower), constant(variable.upper, upper)

    def bounds(self, expr: Expr) -> tuple[float, float]:
        """The least and the greatest value over all states and indices."""
        lower, upper = self.intervals(expr, ex.in_order(expr.free))
        return float(np.min(lower, initial=np.inf)), float(np.max(upper, initial=-np.inf))

    def is_within(self, expr: Expr, least: float, greatest: float = np.inf) -> bool:
        def is_so() -> bool:
            lower, upper = self.bounds(expr)
            return lower >= least and (greatest == np.inf or upper <= greatest)

        return ex.decided(is_so)

    def holds(self, condition: Expr) -> bool:
        """Whether a condition holds almost everywhere: a continuous quantity may touch a strict bound."""
        if condition not in self._proved:
            self._proved[condition] = all(leaf.op is Op.INDEX for leaf in condition.free) and self._prove(condition)
        return self._proved[condition]

    def _prove(self, condition: Expr) -> bool:
        match condition:
            case Expr(Op.AND, parts):
                return all(map(self.holds, parts))
            case Expr(Op.OR, parts) if any(map(self.holds, parts)):
                return True
            case Expr(Op.EQ, (Expr(Op.FLOOR, (x,)), same)) if x is same:
                return self.is_whole(x)
            case Expr(Op.EQ, (x, same)) if x is same:
                return self._is_defined(x)
            case Expr(Op.LT, (left, right)) if self._is_smooth(left - right):
                condition = left <= right
        return self._is_defined(condition) and self.is_within(condition, 1)

    def _is_smooth(self, expr: Expr) -> bool:
        """Whether nothing in it could put positive probability on one value."""
        parts = [part for part in ex.walk(expr, lambda part: not part.is_constant) if not part.is_constant]
        reads = [part for part in parts if part.op is Op.READ and part.args[0] in self.ranges]
        if len(continuous := [read for read in reads if read.args[0] not in self._discrete]) == 1:
            # Whichever element a label picks, it is continuous. Two reads could pick the same one, and cancel.
            outside = ex.walk(expr, lambda part: not part.is_constant and part not in continuous)
            parts = [part for part in outside if not part.is_constant]
        jumps = (Op.SELECT, Op.MIN, Op.MAX, Op.FLOOR, Op.CEIL, Op.ROUND, Op.TO_REAL)
        return not any(part.op in jumps or part in self._discrete for part in parts)

    def _is_defined(self, expr: Expr) -> bool:
        """Whether it is never NaN, which bounds say nothing about."""
        for part in ex.walk(expr, lambda part: not part.is_constant):
            if part.is_constant:
                continue  # a NaN among the data has infinite bounds
            if part.op is Op.CALL or part.op in _LEAST_ARGUMENT and not self._is_in_domain(part):
                return False
        return True

    def _is_in_domain(self, part: Expr) -> bool:
        if any(leaf.op is not Op.INDEX for leaf in part.free):
            return False
        if part.op is Op.POW and self.is_whole(part.args[1]):
            return True
        return self.is_within(part.args[0], _LEAST_ARGUMENT[part.op], 1 if part.op is Op.NDTRI else np.inf)

    def is_whole(self, expr: Expr) -> bool:
        pending, seen = [expr], set()
        while pending:
            part = pending.pop()
            if part in seen or part.type is not Type.REAL or part.op in (Op.TO_REAL, Op.FLOOR, Op.CEIL, Op.ROUND):
                continue
            seen.add(part)
            if part.is_constant:
                values = ex.evaluate(part, ex.in_order(part.free))
                if ((values != np.floor(values)) & ~np.isnan(values)).any():
                    return False
            elif part.op in _KEEP_WHOLE or part.op in (
                Op.SELECT,
                Op.READ,
                Op.TABULATE,
                Op.SUM,
                Op.PRODUCT,
                Op.LARGEST,
                Op.SCAN,
            ):
                pending += part.args
            elif part.op is Op.CHECK:
                pending.append(part.args[2])
            elif part.op is not Op.CARRY and part not in self._discrete:
                return False
        return True

    def discharge(self, expr: Expr) -> Expr:
        """The expression without the checks that cannot fail."""

        def replace(part: Expr) -> Expr | None:
            if part.op is Op.CHECK and self.holds(ex.without_checks(part.args[0])):
                return self.discharge(part.args[2])
            return None if any(leaf.op is Op.CHECK for leaf in part.inputs) else part

        return ex.transform(expr, replace)
