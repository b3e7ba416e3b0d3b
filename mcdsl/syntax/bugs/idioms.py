"""What BUGS says in a roundabout way, rewritten as .mc says it."""

import dataclasses
from collections import Counter

from mcdsl.syntax import ast, rewriting
from mcdsl.syntax.bugs.facts import CONTINUOUS
from mcdsl.syntax.printer import expression_text
from mcdsl.syntax.rewriting import Loops, Statements


def with_known_simplexes(model: Statements) -> Statements:
    """Dividing a Dirichlet vector by its sum would change nothing, but would hide its conjugacy."""
    events = {}
    for name, own in rewriting.bindings(model).items():
        if all(rewriting.called(each.value) == "Dirichlet" for each in own):
            last_axes = {_last_axis(each.indices) for each in own}
            if len(last_axes) == 1 and ":" in (event := last_axes.pop()):
                events[name] = event

    def rule(node: ast.Node) -> ast.Node:
        if isinstance(node, ast.Call) and list(node.keywords) == ["weights"]:
            name, indices = rewriting.parts(weights := node.keywords["weights"])
            if name in events and _last_axis(indices) in (":", events[name]):
                return dataclasses.replace(node, arguments=(*node.arguments, weights), keywords={})
        return node

    return rewriting.simplified(model, rule) if events else model


def _last_axis(indices: tuple[ast.Expression, ...]) -> str:
    return expression_text(indices[-1]) if indices else ":"


def with_order_in_priors(model: Statements) -> Statements:
    """Like draws that are read only through sort() have a mode for each order. Keeping one changes nothing else."""
    calls = [n for each in model for n in each.walk() if isinstance(n, ast.Call) and n.function.name == "sort"]
    if not calls:
        return model
    mentions = Counter(node.name for node in rewriting.variables(*model))
    sorted_parts = {rewriting.parts(call.arguments[0])[0]: call.arguments[0] for call in calls}
    changes: dict[ast.Statement, list[ast.Statement]] = {}
    ordered = set()
    for draw, loops in rewriting.placed(model):
        if not isinstance(draw, ast.Draw) or (name := draw.target.name) not in sorted_parts or mentions[name] != 2:
            continue
        if _is_exchangeable(draw, loops, sorted_parts[name]):
            law = rewriting.call("Ordered", draw.value.span, draw.value)
            changes.setdefault(loops[0], [loops[0]]).append(
                ast.HiddenDraw(draw.span, draw.target, (loops[0].values,), law)
            )
            changes[draw] = []
            ordered.add(name)

    def rule(node: ast.Node) -> ast.Node:
        match node:
            case ast.Call(function=ast.Name(name="sort"), arguments=[part]) if rewriting.parts(part)[0] in ordered:
                return part
        return node

    return rewriting.simplified(rewriting.replaced(model, changes), rule)


def _is_exchangeable(draw: ast.Draw, loops: Loops, sorted_part: ast.Expression) -> bool:
    if len(loops) != 1 or not isinstance(loops[0].values, ast.Range) or rewriting.called(draw.value) not in CONTINUOUS:
        return False
    counter, read = loops[0].variable.name, list(map(expression_text, rewriting.parts(sorted_part)[1]))
    is_own_element = [rewriting.parts(index) for index in draw.indices] == [(counter, ())]
    is_whole = read in ([], [":"], [expression_text(loops[0].values)])
    return is_own_element and is_whole and counter not in rewriting.names(draw.value)
