"""Makes a node as the parser reduces each rule of grammars/bugs.lark. What it shares with .mc is inherited."""

from typing import NamedTuple

from lark import Token, v_args

from mcdsl.errors import ModelError, Span
from mcdsl.syntax import ast, limits, rewriting
from mcdsl.syntax.bugs import vocabulary
from mcdsl.syntax.builder import TreeBuilder, between
from mcdsl.syntax.rewriting import Statements

Expressions = tuple[ast.Expression, ...]
_Target = tuple[ast.Name, Expressions]
_Block = tuple[Statements, Token]
_Limits = tuple[Token, ast.Expression | None, ast.Expression | None, Token]
_OPERATORS = {"||": "or", "&&": "and", "!": "not", "%*%": "@"}
_MOST_TERMS = 100_000  # in one expression


class Parsed(NamedTuple):
    declared: dict[str, Expressions]
    data: Statements
    model: Statements


def _spelt(operator: Token) -> Token:
    token = Token(operator.type, _OPERATORS.get(str(operator), str(operator)))
    token.value = operator.value
    return token


@v_args(inline=True)
class BugsBuilder(TreeBuilder):
    def program(  # type: ignore[override]
        self, declared: dict[str, Expressions] | None, _: Token | None, data: _Block | None, __: Token, model: _Block
    ) -> Parsed:
        return Parsed(declared or {}, data[0] if data else (), model[0])

    def declarations(self, *declared: tuple[ast.Name, Expressions | None]) -> dict[str, Expressions]:
        return {name.name: extents or () for name, extents in declared}

    def declaration(self, name: ast.Name, extents: Expressions | None) -> tuple[ast.Name, Expressions | None]:
        return name, extents

    def block(self, *parts: ast.Statement | Token) -> _Block:  # type: ignore[override]
        assert isinstance(parts[-1], Token)
        return tuple(part for part in parts if isinstance(part, ast.Statement)), parts[-1]

    def loop(self, word: Token, variable: ast.Name, values: ast.Expression, body: _Block) -> ast.For:  # type: ignore[override]
        return ast.For(between(word, body[1]), variable, values, body[0])

    def target(self, name: ast.Name, indices: tuple[ast.Expression | None, ...] | None, close: Token | None) -> _Target:  # type: ignore[override]
        return name, _with_whole_axes(indices, close.value) if indices and close else ()

    def linked(self, link: ast.Name, target: _Target, value: ast.Expression) -> ast.Assign:
        return ast.Assign(between(link, value), *target, vocabulary.inverse_link(link, value))

    def distribution(
        self, name: ast.Name, arguments: Expressions | None, close: Token, bounds: _Limits | None
    ) -> ast.Expression:
        if name.name == "sum":  # it adds up the elements of its arguments, where dsum goes element by element
            arguments = tuple(rewriting.call("sum", each.span, each) for each in arguments or ())
        call = vocabulary.distribution(name, arguments or (), between(name, close))
        if bounds is None:
            return call
        word, lower, upper, end = bounds
        if word.startswith("C"):
            hint = "write `censored ~ dinterval(x, limit)`, as in JAGS"
            raise ModelError("OpenBUGS's C(,) is not supported", between(word, end), hint)
        if lower is None and upper is None:
            return call
        ends = lower or ast.Number(word.value, float("-inf")), upper or ast.Number(end.value, float("inf"))
        return (ast.FixedTruncated if word.startswith("I") else ast.Truncated)(between(name, end), call, *ends)

    def limits(self, word: Token, lower: ast.Expression | None, upper: ast.Expression | None, close: Token) -> _Limits:
        return word, lower, upper, close

    def binary(self, left: ast.Expression, operator: Token, right: ast.Expression) -> ast.Expression:  # type: ignore[override]
        node = super().binary(left, _spelt(operator), right)
        return node if node.operator == "@" else self._within_limits(ast.Conforming(**vars(node)))

    def unary(self, operator: Token, operand: ast.Expression) -> ast.Expression:
        return super().unary(_spelt(operator), operand)

    def function(self, name: ast.Name, arguments: Expressions, close: Token) -> ast.Expression:
        return vocabulary.function(name, arguments, between(name, close))

    def subscript(
        self, base: ast.Expression, indices: tuple[ast.Expression | None, ...], close: Token
    ) -> ast.Subscript:
        return ast.Crossed(between(base, close), base, _with_whole_axes(indices, close.value))

    def indices(self, *indices: ast.Expression | None) -> tuple[ast.Expression | None, ...]:  # type: ignore[override]
        return indices

    def expressions(self, *items: ast.Expression) -> Expressions:
        return items


def check_size(*roots: ast.Node) -> None:
    """A template may add levels, and may use an argument twice, which doubles the tree with each nested call."""
    levels: dict[ast.Node, tuple[int, int]] = {}
    sizes: dict[ast.Node, int] = {}
    for node in (node for root in roots for node in rewriting.upwards(root, levels)):
        levels[node] = limits.levels_of(node, levels)
        sizes[node] = 1 + sum(sizes[child] for child in node.children())
        if sizes[node] > limits.MAX_CHARACTERS or sizes[node] > _MOST_TERMS and isinstance(node, ast.Expression):
            raise ModelError("this is too large once it is written out", node.span, "give some parts a name")


def _with_whole_axes(indices: tuple[ast.Expression | None, ...], span: Span) -> Expressions:
    return tuple(index or ast.WholeAxis(span) for index in indices)
