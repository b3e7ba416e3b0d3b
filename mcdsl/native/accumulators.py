"""The running result of a reduction."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mcdsl import expr as ex
from mcdsl.expr import Expr, Op
from mcdsl.expr.core import node
from mcdsl.native import maths
from mcdsl.native.emit import F64, I64, Function, Value, Variable
from mcdsl.native.operations import emit_operation

_FEWEST_LOGS = 32
_LOGARITHMS = (Op.LOG, Op.SOFTPLUS, Op.LOGSUMEXP)
_RULES = {
    Op.SUM: (Op.ADD, 0.0),
    Op.PRODUCT: (Op.MUL, 1.0),
    Op.LARGEST: (Op.MAX, -math.inf),
    Op.LOGSUMEXP: (Op.MAX, -math.inf),
}


class Accumulator:
    """`add` takes the values of `operands`. Those in `ahead` are computed together with other reductions'."""

    def __init__(self, function: Function, op: Op, body: Expr, lanes: int) -> None:
        self.function = function
        self.combine, start = _RULES[op]
        self.running = Variable(function.value(start, F64, lanes))
        is_fused = op is Op.SUM and body.op in (Op.MUL, Op.SQUARE)  # the last product joins the addition
        self.operands = self.ahead = [body.args[0], body.args[-1]] if is_fused else [body]

    def add(self, operands: Sequence[Value], live: Value, is_first: Value) -> None:
        before = self.running.get()
        if len(operands) == 2:
            after = self.function.intrinsic("fmuladd", *operands, before)
        else:
            after = emit_operation(self.combine, [before, *operands])
        self.running.set(self.function.select(live, after, before))

    def result(self, merge_lanes: bool) -> Value:
        return across_lanes(self.running.get(), self.combine) if merge_lanes else self.running.get()


class LogSumExp(Accumulator):
    """In one pass: the largest term so far, and the sum of exp(term - largest), rescaled when the largest changes."""

    pieces: tuple[Value, Value]  # the values of `logsumexp_pieces`, once there is a result

    def __init__(self, function: Function, op: Op, body: Expr, lanes: int) -> None:
        super().__init__(function, op, body, lanes)
        self.scaled = Variable(function.value(1.0, F64, lanes))

    def add(self, operands: Sequence[Value], live: Value, is_first: Value) -> None:
        select, (term,) = self.function.select, operands
        with self.function.when(~is_first):
            peak, before = self.running.get(), self.scaled.get()
            ratio = _smaller_over_larger(term, peak)
            self.scaled.set(select(live, select(term > peak, before * ratio + 1, before + ratio), before))
        super().add(operands, live, is_first)

    def result(self, merge_lanes: bool) -> Value:
        peak, scaled = super().result(merge_lanes), self.scaled.get()
        if merge_lanes:
            scaled = across_lanes(scaled * _smaller_over_larger(self.running.get(), peak), Op.ADD)
        self.pieces = peak, scaled
        return peak + emit_operation(Op.LOG, [scaled])


def logsumexp_pieces(whole: Expr) -> tuple[Expr, Expr]:
    """The largest term, and the number whose logarithm is the rest. Computing the whole gives both for nothing."""
    peak = ex.reduce(Op.LARGEST, *whole.args)
    return peak, node(Op.EXP, (node(Op.SUB, (whole, peak), whole.type),), whole.type)


class SumOfLogs(Accumulator):
    """The logarithm of a product, whose powers of two are taken out as it grows. Each term errs by 1e-16 at most."""

    def __init__(self, function: Function, logarithm: Expr, others: Expr, lanes: int) -> None:
        super().__init__(function, Op.SUM, others, lanes)
        self._is_negated = logarithm.op is Op.NEG
        term = logarithm.args[0] if self._is_negated else logarithm
        self._op, self._others = term.op, len(self.operands)
        self.ahead = [*self.operands, term if term.op is Op.LOGSUMEXP else term.args[0]]
        self.operands = [*self.operands, *logsumexp_pieces(term)] if term.op is Op.LOGSUMEXP else self.ahead
        self._product, self._plain = (Variable(function.value(start, F64, lanes)) for start in (1.0, 0.0))
        self._exponent = Variable(function.value(0, I64, lanes))

    def add(self, operands: Sequence[Value], live: Value, is_first: Value) -> None:
        function, select = self.function, self.function.select
        super().add(operands[: self._others], live, is_first)
        x, factor = operands[self._others], operands[-1]
        if self._op is Op.LOG:
            is_usual = (x > 2.0**-1000) & (x < 2.0**1000)
            factor = select(is_usual, x, 1.0)
            plain = maths.except_where(~is_usual & live, function.value(0.0, F64, x.lanes), lambda: maths.log(x))
        elif self._op is Op.SOFTPLUS:
            plain, factor = select(x < 0, 0.0, x), maths.exp(-function.intrinsic("fabs", x)) + 1
        else:
            plain = x
        # A NaN factor would be split like any number, but then the plain part is NaN too.
        exponent, fraction = maths.split(self._product.get() * select(live, factor, 1.0))
        self._product.set(fraction)
        self._exponent.set(self._exponent.get() + exponent)
        self._plain.set(select(live, self._plain.get() + plain, self._plain.get()))

    def result(self, merge_lanes: bool) -> Value:
        logs = self._plain.get() + (
            self._exponent.get().cast("sitofp", F64) * math.log(2) + maths.log(self._product.get())
        )
        self.running.set(self.running.get() + (-logs if self._is_negated else logs))
        return super().result(merge_lanes)


def accumulator(function: Function, op: Op, body: Expr, lanes: int, length: int) -> Accumulator:
    if op is Op.SUM and length >= _FEWEST_LOGS:
        terms = ex.addends(body)
        for number, term in enumerate(terms):
            if (term.args[0] if term.op is Op.NEG else term).op in _LOGARITHMS and not term.is_constant:
                return SumOfLogs(function, term, ex.add_all(terms[:number] + terms[number + 1 :]), lanes)
    return (LogSumExp if op is Op.LOGSUMEXP else Accumulator)(function, op, body, lanes)


def _smaller_over_larger(first: Value, second: Value) -> Value:
    """Of two numbers given by their logarithms. Equal infinities give 1."""
    gap = first.function.select(first.equals(second), 0.0, emit_operation(Op.ABS, [first - second]))
    return emit_operation(Op.EXP, [-gap])


def across_lanes(vector: Value, combine: Op) -> Value:
    while vector.lanes > 2:
        half = vector.lanes // 2
        picks = [", ".join(f"i32 {start + lane}" for lane in range(half)) for start in (0, half)]
        shuffles = [f"shufflevector {vector}, {vector.type} poison, <{half} x i32> <{pick}>" for pick in picks]
        vector = emit_operation(combine, [vector.function.emit(shuffle, vector.kind, half) for shuffle in shuffles])
    return emit_operation(combine, [vector.lane(0), vector.lane(1)])
