"""The syntax tree. Every node knows the text that it came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from mcdsl.errors import Span

# Nodes compare by identity and print nothing generated: dataclass methods are a large part of import time.


@dataclass(eq=False, repr=False)
class Node:
    span: Span

    def children(self) -> Iterator[Node]:
        for value in vars(self).values():
            items = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else (value,)
            yield from (item for item in items if isinstance(item, Node))

    def walk(self) -> Iterator[Node]:
        """This node and all below it, in source order."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(list(node.children())))


class Expression(Node):
    pass


@dataclass(eq=False, repr=False)
class Number(Expression):
    """A literal; `inf` is infinity and `NA` is NaN."""

    value: float


@dataclass(eq=False, repr=False)
class Text(Expression):
    value: str


@dataclass(eq=False, repr=False)
class Name(Expression):
    name: str


@dataclass(eq=False, repr=False)
class List(Expression):
    items: tuple[Expression, ...]


@dataclass(eq=False, repr=False)
class Range(Expression):
    first: Expression
    last: Expression


@dataclass(eq=False, repr=False)
class Unary(Expression):
    operator: str  # "-" or "not"
    operand: Expression


@dataclass(eq=False, repr=False)
class Binary(Expression):
    operator: str  # + - * / ^ @ < <= > >= == != and or
    left: Expression
    right: Expression


class Conforming(Binary):
    """Its operands must have the same shape, unless one is a single value."""


@dataclass(eq=False, repr=False)
class Call(Expression):
    """A function or a distribution with its arguments."""

    function: Name
    arguments: tuple[Expression, ...]
    keywords: dict[str, Expression]


class ConformingCall(Call):
    """Its arguments must have the same shape, but for those that are single values."""


@dataclass(eq=False, repr=False)
class Truncated(Expression):
    """`distribution in [lower, upper]`."""

    distribution: Expression
    lower: Expression
    upper: Expression


class FixedTruncated(Truncated):
    """Its distribution must not depend on anything unobserved."""


class WholeAxis(Expression):
    """`:` as an index."""


class NewAxis(Expression):
    """`new` as an index."""


@dataclass(eq=False, repr=False)
class Subscript(Expression):
    base: Expression
    indices: tuple[Expression, ...]


class Crossed(Subscript):
    """Each vector among its indices makes an axis of its own, as a range does."""


class Statement(Node):
    pass


@dataclass(eq=False, repr=False)
class Binding(Statement):
    """A statement with a left side: `name` or `name[indices]`."""

    target: Name
    indices: tuple[Expression, ...]
    value: Expression


class Draw(Binding):
    """`x ~ Distribution(...)`."""


class HiddenDraw(Draw):
    """The data must hold no value of its array."""


class Assign(Binding):
    """`x = expression`."""


class Observe(Binding):
    """`observe x = expression`."""


@dataclass(eq=False, repr=False)
class For(Statement):
    variable: Name
    values: Expression
    body: tuple[Statement, ...]


@dataclass(eq=False, repr=False)
class Factor(Statement):
    value: Expression


@dataclass(eq=False, repr=False)
class Def(Statement):
    function: Name
    parameters: tuple[Name, ...]
    body: Expression


@dataclass(eq=False, repr=False)
class Keep(Statement):
    names: tuple[Name, ...]


@dataclass(eq=False, repr=False)
class Data(Statement):
    path: Text


@dataclass(eq=False, repr=False)
class Arrow(Statement):
    source: Expression
    target: Expression
    weight: Expression


@dataclass(eq=False, repr=False)
class ChainBlock(Expression):
    """The inside of `chain name { ... }`, which is the right side of an assignment to that name."""

    settings: dict[str, Assign]
    arrows: tuple[Statement, ...]  # and loops of them

    @property
    def state_names(self) -> list[str]:
        """The states that are written as bare names."""
        listed = self.settings["states"].value if "states" in self.settings else None
        return [item.name for item in listed.items if isinstance(item, Name)] if isinstance(listed, List) else []


@dataclass(eq=False, repr=False)
class Program(Node):
    statements: tuple[Statement, ...]
