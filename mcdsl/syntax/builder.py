"""Makes a node as the parser reduces each rule of grammars/mc.lark, so that nothing recurses on a model's depth."""

import math
import unicodedata
from typing import TypeVar
from weakref import WeakKeyDictionary

from lark import Token, Transformer, v_args

from mcdsl.errors import ModelError, Span
from mcdsl.syntax import ast, limits

_CONSTANTS = {"inf": math.inf, "NA": math.nan, "true": 1.0, "false": 0.0}

_NodeT = TypeVar("_NodeT", bound=ast.Node)
_Expressions = tuple[ast.Expression, ...]
_Statements = tuple[ast.Statement, ...]
_Target = tuple[ast.Name, _Expressions]
_Keyword = tuple[ast.Name, ast.Expression]


def between(first: ast.Node | Token, last: ast.Node | Token) -> Span:
    start, end = (part.span if isinstance(part, ast.Node) else part.value for part in (first, last))
    return Span(start.source, start.start, end.end)


@v_args(inline=True)
class TreeBuilder(Transformer[Token, ast.Node]):
    def __init__(self) -> None:
        super().__init__()
        self._levels: WeakKeyDictionary[ast.Node, tuple[int, int]] = WeakKeyDictionary()

    def _within_limits(self, node: _NodeT) -> _NodeT:
        self._levels[node] = limits.levels_of(node, self._levels)
        return node

    # Statements

    def program(self, statements: _Statements) -> _Statements:
        return statements

    def lone_expression(self, expression: ast.Expression) -> ast.Expression:
        return expression

    def block(self, *statements: ast.Statement) -> _Statements:
        return statements

    def draw(self, target: _Target, value: ast.Expression) -> ast.Draw:
        if isinstance(value, ast.Subscript) and isinstance(value.base, ast.Call) and len(value.indices) == 2:
            bounds = Span(value.span.source, value.span.source.text.index("[", value.base.span.end), value.span.end)
            raise ModelError("'in' is missing before these bounds", bounds, "truncate with 'in [lo, hi]'")
        return ast.Draw(between(target[0], value), *target, value)

    def assign(self, target: _Target, value: ast.Expression) -> ast.Assign:
        return ast.Assign(between(target[0], value), *target, value)

    def observe(self, word: Token, target: _Target, value: ast.Expression) -> ast.Observe:
        return ast.Observe(between(word, value), *target, value)

    def target(self, name: ast.Name, indices: _Expressions = (), _close: Token | None = None) -> _Target:
        return name, indices

    def loop(self, word: Token, head: _Keyword, body: _Statements, close: Token) -> ast.For:
        return ast.For(between(word, close), *head, body)

    def loop_head(self, variable: ast.Name, values: ast.Expression) -> _Keyword:
        return variable, values

    def factor(self, word: Token, value: ast.Expression) -> ast.Factor:
        return ast.Factor(between(word, value), value)

    def define(
        self, word: Token, function: ast.Name, parameters: tuple[ast.Name, ...] | None, body: ast.Expression
    ) -> ast.Def:
        seen = set()
        for parameter in parameters or ():
            if parameter.name in seen:
                raise ModelError(f"'{function.name}' has two parameters called '{parameter.name}'", parameter.span)
            seen.add(parameter.name)
        return ast.Def(between(word, body), function, parameters or (), body)

    def keep(self, word: Token, names: tuple[ast.Name, ...]) -> ast.Keep:
        return ast.Keep(between(word, names[-1]), names)

    def data(self, word: Token, path: Token) -> ast.Data:
        # Unlike other text, a path is not normalised: file systems may tell the forms apart.
        return ast.Data(between(word, path), ast.Text(path.value, path[1:-1]))

    def chain(self, word: Token, name: ast.Name, body: _Statements, close: Token) -> ast.Assign:
        settings: dict[str, ast.Assign] = {}
        arrows = []
        for statement in body:
            if isinstance(statement, ast.Assign) and not statement.indices:
                if settings.setdefault(statement.target.name, statement) is not statement:
                    raise ModelError(f"'{statement.target.name}' is set twice in this chain", statement.target.span)
                continue
            for inner in statement.walk():
                if isinstance(inner, ast.Statement) and not isinstance(inner, ast.Arrow | ast.For):
                    raise ModelError("a chain holds only its settings, arrows, and loops of arrows", inner.span)
            arrows.append(statement)
        return ast.Assign(between(word, close), name, (), ast.ChainBlock(between(word, name), settings, tuple(arrows)))

    def arrow(
        self, _marker: Token, source: ast.Expression, target: ast.Expression, _colon: Token, weight: ast.Expression
    ) -> ast.Arrow:
        return ast.Arrow(between(source, weight), source, target, weight)

    def names(self, *names: ast.Name) -> tuple[ast.Name, ...]:
        return names

    # Expressions

    def truncated(
        self, distribution: ast.Expression, lower: ast.Expression, upper: ast.Expression, close: Token
    ) -> ast.Truncated:
        span = between(distribution, close)
        if not isinstance(distribution, ast.Call):
            hint = "to test a value, write 'x >= lo and x <= hi'"
            raise ModelError("'in [lo, hi]' truncates a distribution, and must follow one", span, hint)
        return self._within_limits(ast.Truncated(span, distribution, lower, upper))

    def binary(self, left: ast.Expression, operator: Token, right: ast.Expression) -> ast.Binary:
        return self._within_limits(ast.Binary(between(left, right), operator.replace("**", "^"), left, right))

    def unary(self, operator: Token, operand: ast.Expression) -> ast.Expression:
        if operator == "+":
            return operand
        return self._within_limits(ast.Unary(between(operator, operand), str(operator), operand))

    def range_(self, first: ast.Expression, last: ast.Expression) -> ast.Range:
        return self._within_limits(ast.Range(between(first, last), first, last))

    def number(self, token: Token) -> ast.Number:
        value = float(token)
        if math.isinf(value):
            raise ModelError("this number is too large to hold", token.value, "infinity is written 'inf'")
        return ast.Number(token.value, value)

    def constant(self, token: Token) -> ast.Number:
        return ast.Number(token.value, _CONSTANTS[str(token)])

    def text(self, token: Token) -> ast.Text:
        return ast.Text(token.value, unicodedata.normalize("NFC", token[1:-1]))

    def name(self, token: Token) -> ast.Name:
        return ast.Name(token.value, unicodedata.normalize("NFC", token.strip("`")))

    def call(self, function: ast.Name, arguments: tuple[ast.Expression | _Keyword, ...], close: Token) -> ast.Call:
        positional = []
        keywords: dict[str, ast.Expression] = {}
        for argument in arguments:
            if isinstance(argument, tuple):
                keyword, value = argument
                if keyword.name in keywords:
                    raise ModelError(f"the argument '{keyword.name}' is given twice", keyword.span)
                keywords[keyword.name] = value
            elif keywords:
                hint = "name this one too, or move it before the named ones"
                raise ModelError("an argument without a name follows a named one", argument.span, hint)
            else:
                positional.append(argument)
        return self._within_limits(ast.Call(between(function, close), function, tuple(positional), keywords))

    def arguments(self, *arguments: ast.Expression | _Keyword) -> tuple[ast.Expression | _Keyword, ...]:
        return arguments

    def keyword(self, name: ast.Name, value: ast.Expression) -> _Keyword:
        return name, value

    def subscript(self, base: ast.Expression, indices: _Expressions, close: Token) -> ast.Subscript:
        return self._within_limits(ast.Subscript(between(base, close), base, indices))

    def indices(self, *indices: ast.Expression) -> _Expressions:
        return tuple(
            ast.NewAxis(index.span) if isinstance(index, ast.Name) and index.span.text == "new" else index
            for index in indices
        )

    def whole_axis(self, colon: Token) -> ast.WholeAxis:
        return ast.WholeAxis(colon.value)

    def list_(self, opener: Token, items: _Expressions, close: Token) -> ast.List:
        return self._within_limits(ast.List(between(opener, close), items))

    def items(self, *items: ast.Expression) -> _Expressions:
        return items

    def group(self, opener: Token, inner: ast.Expression, close: Token) -> ast.Expression:
        # The span takes in the brackets, or that of `(a + b) * c` would start inside them.
        inner.span = between(opener, close)
        return inner
