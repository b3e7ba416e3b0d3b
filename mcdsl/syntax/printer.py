"""A syntax tree as .mc text, with just the brackets that it needs. It leaves out `def`, `data` and `chain`."""

import math
from collections.abc import Iterator, Sequence

from mcdsl.syntax import ast

_LEVELS = {"or": 1, "and": 2, "not": 3, ":": 5, "+": 6, "-": 6, "*": 7, "/": 7, "@": 7, "^": 9}
_COMPARISON, _SIGN, _ATOM = 4, 8, 10
_RESERVED = {"and", "or", "not", "in", "new", "inf", "NA", "true", "false"}
_SIGNS: dict[type[ast.Binding], str] = {ast.Draw: "~", ast.Assign: "=", ast.Observe: "="}


def program_text(program: ast.Program) -> str:
    return "\n".join(_lines(program.statements))


def _lines(statements: Sequence[ast.Statement]) -> Iterator[str]:
    for statement in statements:
        match statement:
            case ast.For(variable=variable, values=values, body=body):
                yield f"for {expression_text(variable)} in {expression_text(values)} {{"
                yield from (f"  {line}" for line in _lines(body))
                yield "}"
            case ast.Binding(target=target, indices=indices, value=value):
                left = expression_text(ast.Subscript(target.span, target, indices) if indices else target)
                word = "observe " * isinstance(statement, ast.Observe)
                yield f"{word}{left} {_SIGNS[type(statement)]} {expression_text(value)}"
            case ast.Factor(value=value):
                yield f"factor {expression_text(value)}"
            case ast.Keep(names=names):
                yield f"keep {_listed(names)}"


def expression_text(node: ast.Expression, least: int = 0) -> str:
    """In brackets if it binds more loosely than `least`."""
    text, level = _spelt(node)
    return f"({text})" if level < least else text


def _listed(items: Sequence[ast.Expression]) -> str:
    return ", ".join(map(expression_text, items))


def _spelt(node: ast.Expression) -> tuple[str, int]:
    match node:
        case ast.Number(value=value):
            text = "NA" if math.isnan(value) else f"{value:.0f}" if value.is_integer() and value < 1e15 else repr(value)
            return text.replace("e-0", "e-"), _SIGN if value < 0 else _ATOM
        case ast.Name(name=name):
            return f"`{name}`" if name in _RESERVED or name.endswith(".") else name, _ATOM
        case ast.Range(first=first, last=last):  # 1:n-1 would be right, but reads as in R
            return f"{expression_text(first, _SIGN)}:{expression_text(last, _SIGN)}", _LEVELS[":"]
        case ast.Unary(operator="not", operand=operand):
            return f"not {expression_text(operand, _LEVELS['not'])}", _LEVELS["not"]
        case ast.Unary(operand=operand):
            return f"-{expression_text(operand, _SIGN + 1)}", _SIGN
        case ast.Binary(operator="^", left=left, right=right):
            return f"{expression_text(left, _ATOM)}^{expression_text(right, _LEVELS['^'])}", _LEVELS["^"]
        case ast.Binary(operator=operator, left=left, right=right):
            level = _LEVELS.get(operator, _COMPARISON)
            sides = expression_text(left, level + (level == _COMPARISON)), expression_text(right, level + 1)
            return f" {operator} ".join(sides), level
        case ast.Call(function=function, arguments=arguments, keywords=keywords):
            named = [f"{key}={expression_text(value)}" for key, value in keywords.items()]
            return f"{function.name}({', '.join([*map(expression_text, arguments), *named])})", _ATOM
        case ast.Truncated(distribution=distribution, lower=lower, upper=upper):
            return f"{expression_text(distribution)} in [{_listed([lower, upper])}]", 0
        case ast.Subscript(base=base, indices=indices):
            return f"{expression_text(base, _ATOM)}[{_listed(indices)}]", _ATOM
        case ast.List(items=items):
            return f"[{_listed(items)}]", _ATOM
    return "new" if isinstance(node, ast.NewAxis) else ":", _ATOM
