"""`y ~ dsum(a, b)` with y observed: one term is solved for, b = y - a, and keeps its density as a factor."""

import dataclasses
from collections.abc import Sequence

from mcdsl.errors import ModelError
from mcdsl.syntax import ast, rewriting
from mcdsl.syntax.bugs.builder import Statements
from mcdsl.syntax.bugs.vocabulary import OBSERVED_SUM
from mcdsl.syntax.printer import expression_text

Loops = tuple[ast.For, ...]


def with_sums_solved(model: Statements) -> Statements:
    for statement, loops in list(rewriting.placed(model)):
        match statement:
            case ast.Draw(value=ast.Call(function=ast.Name(name=name), arguments=terms)) if name == OBSERVED_SUM:
                model = _solved(model, statement, terms, loops)
    return model


def _solved(model: Statements, constraint: ast.Draw, terms: Sequence[ast.Expression], loops: Loops) -> Statements:
    span, rest = constraint.span, _element(constraint)
    for term in reversed(terms):
        base, indices = (term.base, term.indices) if isinstance(term, ast.Subscript) else (term, ())
        if not isinstance(base, ast.Name):
            continue
        for other in (each for each in terms if each is not term):
            rest = ast.Binary(span, "-", rest, rewriting.call("sum", span, other))
        for draw, own_loops in rewriting.placed(model):
            if (
                isinstance(draw, ast.Draw)
                and draw.target.name == base.name
                and _are_alike(loops, own_loops[: len(loops)])
            ):
                if replacement := _replacement(draw, own_loops[len(loops) :], indices, rest):
                    outer = own_loops[len(loops)] if own_loops[len(loops) :] else draw
                    changes: dict[ast.Statement, list[ast.Statement]] = {constraint: [], outer: replacement}
                    return (
                        *rewriting.rewritten(model, lambda each: changes.get(each, [each])),
                        ast.Keep(span, (base,)),
                    )  # noqa: B023
        rest = _element(constraint)
    hint = "one of its terms must be a random node or vector that is defined in loops like those around the sum"
    raise ModelError("this dsum is not supported", constraint.value.span, hint)


def _replacement(
    draw: ast.Draw, inner: Loops, indices: Sequence[ast.Expression], rest: ast.Expression
) -> list[ast.Statement]:
    """For the draw of a single term, or for the loop that draws a vector of them, whose last is then solved for."""
    span, read, drawn = draw.span, list(map(expression_text, indices)), list(map(expression_text, draw.indices))

    def solved(value: ast.Expression) -> list[ast.Statement]:
        density = rewriting.call("logpdf", span, draw.value, _element(draw))
        return [ast.Assign(span, draw.target, draw.indices, value), ast.Factor(span, density)]

    if not inner:
        is_single = not any(isinstance(index, ast.Range | ast.WholeAxis) for index in indices)
        return solved(rest) if read == drawn and is_single else []
    loop, extent = inner[0], inner[0].values
    if inner[1:] or not isinstance(extent, ast.Range) or drawn != [*read[:-1], loop.variable.name]:
        return []
    if read[-1:] not in ([], [":"], [expression_text(extent)]):
        return []
    earlier = ast.Range(span, extent.first, ast.Binary(span, "-", extent.last, ast.Number(span, 1.0)))
    others = rewriting.call("sum", span, ast.Subscript(span, draw.target, (*indices[:-1], earlier)))
    return [
        dataclasses.replace(loop, body=tuple(statement for statement in loop.body if statement is not draw)),
        dataclasses.replace(loop, values=earlier, body=(draw,)),
        dataclasses.replace(
            loop,
            values=ast.Range(span, extent.last, extent.last),
            body=tuple(solved(ast.Binary(span, "-", rest, others))),
        ),
    ]


def _element(binding: ast.Binding) -> ast.Expression:
    return ast.Subscript(binding.target.span, binding.target, binding.indices) if binding.indices else binding.target


def _are_alike(first: Loops, second: Loops) -> bool:
    heads = ([(loop.variable.name, expression_text(loop.values)) for loop in loops] for loops in (first, second))
    return next(heads) == next(heads)
