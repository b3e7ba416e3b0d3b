"""Algebraic rules applied as each elementwise node is built.

A rule may gain accuracy or range, but it never turns a NaN or an infinity into a number that the mathematics does not
give: there is no `0 * x -> 0` and no `x - x -> 0` on reals.
"""

from __future__ import annotations

from mcdsl.expr import elementwise as ew
from mcdsl.expr.core import Expr, Op, Type, const


def rewrite(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    for rule in _RULES.get(op, ()):
        result = rule(op, args)
        if result is not None:
            return result
    return None


def _is(expr: Expr, value: float) -> bool:
    return expr.op is Op.CONST and expr.attr == value


def drop_identities(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    left, right = args
    neutral = 0 if op in (Op.ADD, Op.SUB) else 1
    if _is(right, neutral):
        return left
    if _is(left, neutral) and op is not Op.DIV:
        return -right if op is Op.SUB else right
    if op is Op.MUL and (_is(left, -1) or _is(right, -1)):
        return -right if _is(left, -1) else -left
    return None


def merge_offsets(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    """Positions end in one `+ literal`, so that (t + 1) - 1 is t again."""
    left, right = args
    if left.type is not Type.INT:
        return None
    if op is Op.SUB:
        return left + -right.attr if right.op is Op.CONST else None
    if left.op is Op.CONST:
        return right + left
    if right.op is Op.CONST and left.op is Op.ADD and left.args[1].op is Op.CONST:
        return left.args[0] + const(left.args[1].attr + right.attr)
    return None


def absorb_negation(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    if args[-1].op is not Op.NEG:
        return None
    inner = args[-1].args[0]
    if op is Op.NEG:
        return inner
    if op in (Op.SQUARE, Op.ABS):
        return ew.apply(op, inner)
    return args[0] - inner if op is Op.ADD else args[0] + inner


def cancel_reciprocals(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    match args:
        case (one, Expr(Op.DIV, (inner_one, x))) if _is(one, 1) and _is(inner_one, 1):
            return x
        case (one, Expr(Op.EXP, (x,))) if _is(one, 1):
            return ew.exp(-x)
        case (one, Expr(Op.ADD, (inner_one, Expr(Op.EXP, (x,))))) if _is(one, 1) and _is(inner_one, 1):
            return ew.sigmoid(-x)
    return None


def small_powers(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    base, exponent = args
    if exponent.op is not Op.CONST:
        return None
    match exponent.attr:
        case 1:
            return base
        case 2:
            return ew.square(base)
        case 3:
            return base * ew.square(base)
        case 4:
            return ew.square(ew.square(base))
        case 0.5:
            return ew.sqrt(base)
        case -0.5 | -1 | -2:
            return 1 / base ** const(-exponent.attr)
    return None


def stay_on_log_scale(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    """The logarithm of something that would underflow, overflow or round to 1."""
    match op, args[0]:
        case Op.LOG, Expr(Op.EXP, (x,)):
            return x
        case Op.LOG, Expr(Op.SIGMOID, (x,)):
            return -ew.softplus(-x)
        case Op.LOG, Expr(Op.NDTR, (x,)):
            return ew.log_ndtr(x)
        case Op.LOG, Expr(Op.SUB, (one, x)) if _is(one, 1):
            return ew.log1p(-x)
        case Op.LOG1P, Expr(Op.EXP, (x,)):
            return ew.softplus(x)
        case Op.LOG1P, Expr(Op.NEG, (Expr(Op.SIGMOID, (x,)),)):
            return -ew.softplus(x)
        case Op.LOG1P, Expr(Op.NEG, (Expr(Op.NDTR, (x,)),)):
            return ew.log_ndtr(-x)
        case Op.LOG1P, Expr(Op.EXPM1, (x,)):
            return x
    return None


def compare_under_root(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    return args[0] < args[1].args[0] if _is(args[0], 0) and args[1].op is Op.SQRT else None


def literal_weight(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    weight, value = args
    if weight.op is Op.CONST:
        return ew.ZERO if weight.attr == 0 else weight * value
    return None


def decide_logic(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    if op is Op.NOT:
        return args[0].args[0] if args[0].op is Op.NOT else None
    for known, other in (args, args[::-1]):
        if known.op is Op.CONST:
            return other if known.attr == (op is Op.AND) else known
    return args[0] if args[0] is args[1] else None


def decide_select(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    condition, if_true, if_false = args
    if condition.op is Op.CONST:
        return if_true if condition.attr else if_false
    return if_true if if_true is if_false else None


def same_position(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    return ew.TRUE if args[0] is args[1] and args[0].type is Type.INT else None


_RULES = {
    Op.ADD: (drop_identities, merge_offsets, absorb_negation),
    Op.SUB: (drop_identities, merge_offsets, absorb_negation),
    Op.MUL: (drop_identities,),
    Op.DIV: (drop_identities, cancel_reciprocals),
    Op.NEG: (absorb_negation,),
    Op.SQUARE: (absorb_negation,),
    Op.ABS: (absorb_negation,),
    Op.POW: (small_powers,),
    Op.LOG: (stay_on_log_scale,),
    Op.LOG1P: (stay_on_log_scale,),
    Op.WEIGHTED: (literal_weight,),
    Op.AND: (decide_logic,),
    Op.OR: (decide_logic,),
    Op.NOT: (decide_logic,),
    Op.SELECT: (decide_select,),
    Op.LT: (compare_under_root,),
    Op.EQ: (same_position,),
}
