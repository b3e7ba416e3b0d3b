"""In JAGS, 0 times anything is 0. Models rely on it to switch off a log density that may be -inf."""

import functools
from collections.abc import Sequence

from mcdsl.syntax import ast, rewriting
from mcdsl.syntax.bugs.facts import CONTINUOUS, Fact, Holds, operands
from mcdsl.syntax.rewriting import Statements

_LOGARITHMS = {"log", "logpdf", "xlogy", "logit", "probit", "cloglog", "lgamma"}


def with_zero_products(statements: Statements) -> Statements:
    """Only where it can matter, since a plain product is easier to read, and for the samplers to understand."""
    if not any(rewriting.called(node) in _LOGARITHMS for statement in statements for node in statement.walk()):
        return statements
    may_be_infinite = Fact(statements, _may_be_infinite, lambda own, holds: any(holds(each.value) for each in own))
    is_continuous = Fact(statements, _is_continuous, _is_continuous_name)

    def change(original: ast.Node, product: ast.Node) -> ast.Node:
        if not (isinstance(product, ast.Binary) and product.operator == "*"):
            return product
        span, sides, switches = product.span, (product.left, product.right), []
        for (weight, other), unchanged in zip((sides, sides[::-1]), operands(original)[::-1], strict=True):
            if not may_be_infinite(unchanged) or not (zeros := _possible_zeros(weight, is_continuous)):
                continue
            if isinstance(other, ast.Call) and other.function.name == "log":
                return ast.ConformingCall(span, ast.Name(span, "xlogy"), (weight, *other.arguments), {})
            switches += [ast.Binary(span, "==", zero, ast.Number(span, 0.0)) for zero in zeros]
        if not switches:
            return product
        is_off = functools.reduce(functools.partial(ast.Binary, span, "or"), switches)
        return rewriting.call("ifelse", span, is_off, ast.Number(span, 0.0), product)

    return tuple(rewriting.rebuilt(statement, change) for statement in statements)


def _possible_zeros(product: ast.Expression, is_continuous: Holds) -> list[ast.Expression]:
    found, pending = [], [product]
    while pending:
        if isinstance(factor := pending.pop(), ast.Binary) and factor.operator == "*":
            pending += [factor.right, factor.left]
        elif not is_continuous(factor) and not _is_nonzero(factor):
            found.append(factor)
    return found


def _may_be_infinite(node: ast.Node, holds: Holds) -> bool:
    if isinstance(node, ast.Subscript):
        return holds(node.base)
    if rewriting.called(node) in _LOGARITHMS:
        return not all(isinstance(each, ast.Number) and each.value > 1 for each in operands(node))
    is_arithmetic = isinstance(node, ast.Unary | ast.Binary) and node.operator in ("+", "-", "*", "/")
    return (is_arithmetic or rewriting.called(node) in ("sum", "ifelse")) and any(map(holds, operands(node)))


def _is_continuous(node: ast.Node, holds: Holds) -> bool:
    """Whether it takes each value, and so 0, with probability 0."""
    match node:
        case ast.Subscript(base=inner) | ast.Unary(operator="-", operand=inner):
            return holds(inner)
        case ast.Binary(operator="+" | "-", left=left, right=right):
            return holds(left) or holds(right)
        case ast.Binary(operator="*" | "/" | "^", left=left, right=right):
            return (holds(left) or holds(right)) and all(holds(side) or _is_nonzero(side) for side in (left, right))
        case ast.Call(function=ast.Name(name="exp" | "log" | "sqrt" | "inv_logit" | "Phi"), arguments=[inner]):
            return holds(inner)
    return False


def _is_continuous_name(own: Sequence[ast.Binding], holds: Holds) -> bool:
    is_drawn = any(rewriting.called(each.value) in {*CONTINUOUS, "MvNormal"} for each in own)
    return is_drawn or all(holds(each.value) for each in own)


def _is_nonzero(node: ast.Node) -> bool:
    number = node.operand if isinstance(node, ast.Unary) and node.operator == "-" else node
    return isinstance(number, ast.Number) and number.value != 0
