"""Searching syntax trees, and making new ones from them."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from mcdsl.errors import Span
from mcdsl.syntax import ast

_NodeT = TypeVar("_NodeT", bound=ast.Node)
Statements = tuple[ast.Statement, ...]


def call(name: str, span: Span, *arguments: ast.Expression) -> ast.Call:
    return ast.Call(span, ast.Name(span, name), arguments, {})


def variables(node: ast.Node) -> Iterator[ast.Name]:
    """Its names, but for those of functions and distributions."""
    functions = {part.function for part in node.walk() if isinstance(part, ast.Call)}
    return (part for part in node.walk() if isinstance(part, ast.Name) and part not in functions)


def placed(
    statements: Statements, loops: tuple[ast.For, ...] = ()
) -> Iterator[tuple[ast.Statement, tuple[ast.For, ...]]]:
    """Each statement that is not a loop, with the loops around it."""
    for statement in statements:
        if isinstance(statement, ast.For):
            yield from placed(statement.body, (*loops, statement))
        else:
            yield statement, loops


def rewritten(statements: Statements, change: Callable[[ast.Statement], Sequence[ast.Statement]]) -> Statements:
    """With each statement replaced by what `change` gives, outer ones first. A loop that is left empty goes."""
    result: list[ast.Statement] = []
    for new in (new for statement in statements for new in change(statement)):
        if not isinstance(new, ast.For):
            result.append(new)
        elif body := rewritten(new.body, change):
            result.append(dataclasses.replace(new, body=body))
    return tuple(result)


def mapped(node: _NodeT, replace: Callable[[ast.Node], ast.Node | None], span: Span | None = None) -> _NodeT:
    """A copy. Where `replace` answers, its answer stands; the other nodes get `span`, if one is given."""

    def copied(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(copied, value))
        if isinstance(value, dict):
            return {key: copied(item) for key, item in value.items()}
        if not isinstance(value, ast.Node):
            return value
        return replace(value) or type(value)(**copied(vars(value)) | {"span": span or value.span})

    copy: _NodeT = copied(node)
    return copy


def filled(template: ast.Expression, arguments: Mapping[str, ast.Expression], span: Span) -> ast.Expression:
    names = set(variables(template))
    return mapped(
        template, lambda node: arguments.get(node.name) if isinstance(node, ast.Name) and node in names else None, span
    )
