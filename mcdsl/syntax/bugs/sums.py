"""`y ~ dsum(a, b)` with y observed: one term is solved for, b = y - a, and keeps its density as a factor."""

import dataclasses
import functools
from collections.abc import Container, Sequence
from typing import NamedTuple, TypeVar

from mcdsl.errors import ModelError, Span
from mcdsl.syntax import ast, rewriting
from mcdsl.syntax.bugs.vocabulary import OBSERVED_SUM
from mcdsl.syntax.printer import expression_text
from mcdsl.syntax.rewriting import Loops, Statements

_MOST_TERMS = 200
_NodeT = TypeVar("_NodeT", bound=ast.Node)


class _Source(NamedTuple):
    """The draw that defines a term, in the counters of the loops around the sum."""

    draw: ast.Draw
    loop: ast.For | None  # a further loop of the draw's, which runs along a vector that holds the term
    place: ast.Expression | None  # the term's index along that vector


def with_sums_solved(model: Statements) -> Statements:
    draws: dict[str, list[tuple[ast.Draw, Loops]]] = {}
    for draw, loops in rewriting.placed(model):
        if isinstance(draw, ast.Draw):
            draws.setdefault(draw.target.name, []).append((draw, loops))
    sums = [
        (each, loops) for own in draws.values() for each, loops in own if rewriting.called(each.value) == OBSERVED_SUM
    ]
    if not sums:
        return model
    taken, bindings = rewriting.names(*model), rewriting.bindings(model)
    changes: dict[ast.Statement, list[ast.Statement]] = {}
    solved_for: dict[str, ast.Name] = {}
    for constraint, loops in sums:
        options = (
            (draw, statements)
            for term, rest in _solutions(constraint, bindings)
            for draw, own_loops in draws.get(rewriting.parts(_summed(term))[0], ())
            if draw not in changes and rewriting.called(draw.value) != OBSERVED_SUM
            if (source := _source(draw, own_loops, _summed(term), loops, taken))
            if (statements := _solved(source, term, rest, len(bindings[draw.target.name]) == 1))
        )
        if (chosen := next(options, None)) is None:
            hint = (
                "a term must be a random node, or a vector of them, that is defined in loops like those around the sum"
            )
            raise ModelError("this observed sum is not supported", constraint.value.span, hint)
        changes[chosen[0]] = []
        changes[constraint] = [dataclasses.replace(each, span=constraint.span) for each in chosen[1]]
        solved_for[chosen[0].target.name] = chosen[0].target
    file = model[-1].span.source
    end = Span(file, len(file.text), len(file.text))
    return *rewriting.replaced(model, changes), ast.Keep(end, tuple(solved_for.values()))


def _summed(term: ast.Expression) -> ast.Expression:
    return term.arguments[0] if isinstance(term, ast.Call) and term.function.name == "sum" else term


def _solutions(
    constraint: ast.Draw, bindings: dict[str, list[ast.Binding]]
) -> list[tuple[ast.Expression, ast.Expression]]:
    """Each term with what is left for it, from the last. Solving for one that another's law reads makes a cycle."""
    if not isinstance(constraint.value, ast.Call):
        return []
    terms, minus = constraint.value.arguments, functools.partial(ast.Conforming, constraint.value.span, "-")
    if len(terms) > _MOST_TERMS:
        raise ModelError(
            f"this sum has more than the limit of {_MOST_TERMS} terms", constraint.value.span, "sum a vector"
        )
    read = rewriting.names(*(each.value for name in rewriting.names(*terms) for each in bindings.get(name, ())))
    by_merit = sorted(terms, key=lambda term: rewriting.parts(_summed(term))[0] not in read)
    return [
        (
            term,
            functools.reduce(minus, (other for other in terms if other is not term), rewriting.left_side(constraint)),
        )
        for term in reversed(by_merit)
    ]


def _source(draw: ast.Draw, own: Loops, term: ast.Expression, loops: Loops, taken: Container[str]) -> _Source | None:
    """None unless the passes of the sum's loops and of the draw's match one to one, but for one further loop."""
    indices = rewriting.parts(term)[1] or tuple(ast.WholeAxis(term.span) for _ in draw.indices)
    if len(indices) != len(draw.indices):
        return None
    own_counters, counters = ([loop.variable.name for loop in each] for each in (own, loops))
    bound = {
        drawn.name: index
        for drawn, index in zip(draw.indices, indices, strict=True)
        if isinstance(drawn, ast.Name) and drawn.name in own_counters
    }
    shared = {name: i.name for name, i in bound.items() if isinstance(i, ast.Name) and i.name in counters}
    further = [name for name in own_counters if name not in shared]
    if len(bound) != len(own) or sorted(shared.values()) != sorted(counters) or len(further) > 1:
        return None
    new_names = shared | {name: rewriting.unused_name(name, taken) for name in further if name in counters}
    draw = rewriting.renamed(draw, new_names)
    heads = {
        name: rewriting.renamed(dataclasses.replace(loop, body=()), new_names)
        for name, loop in zip(own_counters, own, strict=True)
    }
    pairs = [(heads[name].values, loops[counters.index(counter)].values) for name, counter in shared.items()]
    loop, index = (heads[further[0]], bound[further[0]]) if further else (None, None)
    pairs += [
        (drawn, read)
        for drawn, read in zip(draw.indices, indices, strict=True)
        if read is not index and not (isinstance(read, ast.WholeAxis) and isinstance(drawn, ast.Range))
    ]
    return _Source(draw, loop, index) if all(expression_text(a) == expression_text(b) for a, b in pairs) else None


def _solved(source: _Source, term: ast.Expression, rest: ast.Expression, is_only_source: bool) -> list[ast.Statement]:
    """The statements that take the place of the sum. A summed vector has its last element solved for."""
    draw, loop, index = source
    span, is_summed = draw.span, term is not _summed(term)
    if loop is None or index is None:
        is_single = not any(isinstance(each, ast.Range | ast.WholeAxis) for each in draw.indices) and draw.indices
        return _with_value(draw, rest) if is_single or not is_summed else []
    if not isinstance(extent := loop.values, ast.Range):
        return []
    part = extent if isinstance(index, ast.WholeAxis) and is_only_source else index
    if isinstance(part, ast.WholeAxis) or isinstance(part, ast.Range) != is_summed:
        return []
    position = part.last if isinstance(part, ast.Range) else part
    before = ast.Range(span, extent.first, _shifted(position, -1))
    after = ast.Range(span, _shifted(position, 1), extent.last)
    if isinstance(part, ast.Range):
        others = _at(rewriting.left_side(draw), loop, dataclasses.replace(before, first=part.first))
        rest = ast.Binary(span, "-", rest, rewriting.call("sum", span, others))
    ranges = [before] if expression_text(position) == expression_text(extent.last) else [before, after]
    free: Sequence[ast.Statement] = [dataclasses.replace(loop, span=span, values=each, body=(draw,)) for each in ranges]
    return [*free, *_with_value(_at(draw, loop, position), rest)]


def _at(node: _NodeT, loop: ast.For, value: ast.Expression) -> _NodeT:
    """In one pass of a loop."""
    uses = {name for name in rewriting.variables(node) if name.name == loop.variable.name}
    return rewriting.rebuilt(node, lambda original, copy: value if original in uses else copy)


def _with_value(draw: ast.Draw, value: ast.Expression) -> list[ast.Statement]:
    density = rewriting.call("logpdf", draw.span, draw.value, rewriting.left_side(draw))
    return [ast.Assign(draw.span, draw.target, draw.indices, value), ast.Factor(draw.span, density)]


def _shifted(node: ast.Expression, step: int) -> ast.Expression:
    if isinstance(node, ast.Number):
        return ast.Number(node.span, node.value + step)
    return ast.Binary(node.span, "+" if step > 0 else "-", node, ast.Number(node.span, float(abs(step))))
