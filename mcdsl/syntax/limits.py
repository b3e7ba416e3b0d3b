"""How large a model's text may be. Later passes recurse over the tree, and rely on these."""

from mcdsl.errors import ModelError, Span

MAX_CHARACTERS = 4_000_000
MAX_NESTING = 200
"""Levels of brackets, calls, loops and right operands."""
MAX_STACK = 20 * MAX_NESTING
"""A level holds at most an operand and an operator of each precedence on the parser's stack."""
MAX_DEPTH = 2_000
"""Levels of any kind: `a + b + c` is two levels deep, although it does not nest."""


def too_long(name: str) -> ModelError:
    return ModelError(
        f"{name} is longer than the limit of {MAX_CHARACTERS:,} characters for a model",
        hint="put long lists of numbers in a data file, and use loops for repeated statements",
    )


def too_nested(span: Span) -> ModelError:
    return ModelError(f"this nests deeper than the limit of {MAX_NESTING} levels", span, "give some parts a name")


def too_deep(span: Span) -> ModelError:
    return ModelError(f"this chains more than the limit of {MAX_DEPTH:,} operations", span, "use sum() or a loop")
