"""Searching syntax trees, and making new ones from them. Nothing here recurses on the depth of an expression."""

import dataclasses
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from mcdsl.errors import Span
from mcdsl.syntax import ast

_NodeT = TypeVar("_NodeT", bound=ast.Node)
Statements = tuple[ast.Statement, ...]
Loops = tuple[ast.For, ...]


def call(name: str, span: Span, *arguments: ast.Expression) -> ast.Call:
    return ast.Call(span, ast.Name(span, name), arguments, {})


def upwards(root: ast.Node, done: Container[ast.Node] = ()) -> Iterator[ast.Node]:
    """Each node once, after its children, leaving out what is `done`."""
    seen, pending = set(), [(root, False)]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            yield node
        elif node not in seen and node not in done:
            seen.add(node)
            pending += [(node, True), *((child, False) for child in node.children())]


def variables(*roots: ast.Node) -> list[ast.Name]:
    """Their names, but for those of functions and distributions."""
    nodes = [node for root in roots for node in root.walk()]
    functions = {node.function for node in nodes if isinstance(node, ast.Call)}
    return [node for node in nodes if isinstance(node, ast.Name) and node not in functions]


def names(*roots: ast.Node) -> set[str]:
    return {node.name for node in variables(*roots)}


def unused_name(stem: str, taken: Container[str]) -> str:
    while stem in taken:
        stem += "_"
    return stem


def placed(statements: Statements, loops: Loops = ()) -> Iterator[tuple[ast.Statement, Loops]]:
    """Each statement that is not a loop, with the loops around it."""
    for statement in statements:
        if isinstance(statement, ast.For):
            yield from placed(statement.body, (*loops, statement))
        else:
            yield statement, loops


def bindings(statements: Statements) -> dict[str, list[ast.Binding]]:
    found: dict[str, list[ast.Binding]] = {}
    for statement, _ in placed(statements):
        if isinstance(statement, ast.Binding):
            found.setdefault(statement.target.name, []).append(statement)
    return found


def replaced(statements: Statements, changes: Mapping[ast.Statement, Sequence[ast.Statement]]) -> Statements:
    """With the changes made, outer ones first. A loop that is left empty goes."""
    result: list[ast.Statement] = []
    for new in (new for statement in statements for new in changes.get(statement, [statement])):
        if not isinstance(new, ast.For):
            result.append(new)
        elif body := replaced(new.body, changes):
            result.append(dataclasses.replace(new, body=body))
    return tuple(result)


def rebuilt(root: _NodeT, change: Callable[[ast.Node, ast.Node], ast.Node]) -> _NodeT:
    """A copy, from the leaves up. `change` gets each node and its copy, and says what stands in its place."""
    copies: dict[ast.Node, Any] = {}

    def copied(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(copied, value))
        if isinstance(value, dict):
            return {key: copied(item) for key, item in value.items()}
        return copies[value] if isinstance(value, ast.Node) else value

    for node in upwards(root):
        copies[node] = change(node, type(node)(**copied(vars(node))))
    copy: _NodeT = copies[root]
    return copy


def simplified(statements: Statements, rule: Callable[[ast.Node], ast.Node]) -> Statements:
    """With a rule applied to every node, after its children."""
    return tuple(rebuilt(statement, lambda _, copy: rule(copy)) for statement in statements)


def renamed(root: _NodeT, new_names: Mapping[str, str]) -> _NodeT:
    changes = {node: ast.Name(node.span, new_names[node.name]) for node in variables(root) if node.name in new_names}
    return rebuilt(root, lambda node, copy: changes.get(node, copy) if isinstance(node, ast.Name) else copy)


def filled(template: ast.Expression, arguments: Mapping[str, ast.Expression], span: Span) -> ast.Expression:
    """The template's own nodes get `span`."""
    slots: dict[ast.Node, ast.Node] = {
        node: arguments[node.name] for node in variables(template) if node.name in arguments
    }
    return rebuilt(template, lambda node, copy: slots.get(node) or dataclasses.replace(copy, span=span))


def parts(node: ast.Expression) -> tuple[str, tuple[ast.Expression, ...]]:
    """The name and the indices of `x` or `x[...]`. Anything else has no name."""
    base, indices = (node.base, node.indices) if isinstance(node, ast.Subscript) else (node, ())
    return base.name if isinstance(base, ast.Name) else "", indices


def left_side(binding: ast.Binding) -> ast.Expression:
    return ast.Subscript(binding.target.span, binding.target, binding.indices) if binding.indices else binding.target


def called(node: ast.Node) -> str:
    """The name of the function or distribution, truncated or not. Anything else has none."""
    inner = node.distribution if isinstance(node, ast.Truncated) else node
    return inner.function.name if isinstance(inner, ast.Call) else ""
