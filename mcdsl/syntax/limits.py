"""How large a model's text may be. Later passes recurse over the tree, and rely on these."""

from collections.abc import Mapping

from mcdsl.errors import ModelError, Span
from mcdsl.syntax import ast

MAX_CHARACTERS = 4_000_000
MAX_NESTING = 200
"""Levels of brackets, calls, loops and right operands."""
MAX_STACK = 20 * MAX_NESTING
"""A level holds at most an operand and an operator of each precedence on the parser's stack."""
MAX_DEPTH = 2_000
"""Levels of any kind: `a + b + c` is two levels deep, although it does not nest."""


def levels_of(node: ast.Node, known: Mapping[ast.Node, tuple[int, int]]) -> tuple[int, int]:
    """Its depth and its nesting, from those of its children, unless they are past the limits."""
    left_operand = node.left if isinstance(node, ast.Binary) else None
    depth = nesting = 0
    for child in node.children():
        child_depth, child_nesting = known.get(child, (0, 0))
        depth = max(depth, child_depth + 1)
        nesting = max(nesting, child_nesting + (child is not left_operand))
    if nesting > MAX_NESTING:
        raise too_nested(node.span)
    if depth > MAX_DEPTH:
        raise too_deep(node.span)
    return depth, nesting


def too_long(name: str) -> ModelError:
    return ModelError(
        f"{name} is longer than the limit of {MAX_CHARACTERS:,} characters for a model",
        hint="put long lists of numbers in a data file, and use loops for repeated statements",
    )


def too_nested(span: Span) -> ModelError:
    return ModelError(f"this nests deeper than the limit of {MAX_NESTING} levels", span, "give some parts a name")


def too_deep(span: Span) -> ModelError:
    return ModelError(f"this chains more than the limit of {MAX_DEPTH:,} operations", span, "use sum() or a loop")
