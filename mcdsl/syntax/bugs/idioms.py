"""What BUGS says with several statements, or leaves to be worked out, rewritten as .mc says it."""

import dataclasses
from collections.abc import Iterator

from mcdsl.errors import ModelError
from mcdsl.syntax import ast, rewriting
from mcdsl.syntax.bugs.builder import Censoring, Expressions, Parsed, Statements
from mcdsl.syntax.bugs.sums import with_sums_solved
from mcdsl.syntax.printer import expression_text

_CONTINUOUS = {
    "Normal",
    "LogNormal",
    "StudentT",
    "Logistic",
    "Laplace",
    "Uniform",
    "Beta",
    "Gamma",
    "Exponential",
    "Flat",
}


def lowered(parsed: Parsed) -> Statements:
    data, model = (rewriting.rewritten(block, lambda s: _declared(s, parsed.declared)) for block in parsed[1:])
    _check_censoring(model)
    model = _with_order_in_priors(_with_known_simplexes(with_sums_solved(model)))
    return (*_as_observations(data, model), *model)


def _declared(statement: ast.Statement, declared: dict[str, Expressions]) -> list[ast.Statement]:
    """An empty index on the left runs over what `var` declares."""
    if isinstance(statement, ast.Binding) and len(extents := declared.get(statement.target.name, ())) == len(
        statement.indices
    ):
        indices = tuple(
            ast.Range(index.span, ast.Number(index.span, 1.0), extent) if isinstance(index, ast.WholeAxis) else index
            for index, extent in zip(statement.indices, extents, strict=True)
        )
        return [dataclasses.replace(statement, indices=indices)]
    return [statement]


def _bindings(statements: Statements) -> dict[str, list[ast.Binding]]:
    found: dict[str, list[ast.Binding]] = {}
    for statement, _ in rewriting.placed(statements):
        if isinstance(statement, ast.Binding):
            found.setdefault(statement.target.name, []).append(statement)
    return found


def _as_observations(data: Statements, model: Statements) -> Iterator[ast.Statement]:
    """What the data block computes is a constant, or else the value of the model's variable of the same name."""
    defined, modelled = _bindings(data), _bindings(model)
    for draw in (each for own in defined.values() for each in own if isinstance(each, ast.Draw)):
        hint = "make the data first, for instance with `mcdsl simulate`"
        raise ModelError("a random draw in a data block is not supported", draw.span, hint)
    observed = {
        name: f"{name}.data" for name in defined if any(isinstance(s, ast.Draw) for s in modelled.get(name, ()))
    }
    for name in (node for statement in data for node in rewriting.variables(statement)):
        name.name = observed.get(name.name, name.name)
    yield from data
    for name, source in observed.items():
        span = defined[name][0].target.span
        yield ast.Observe(span, ast.Name(span, name), (), ast.Name(span, source))


def _check_censoring(model: Statements) -> None:
    """Where the parameters are random, WinBUGS's I(,) leaves out the normaliser, and JAGS refuses it."""
    bindings = _bindings(model)
    for node in (node for statement in model for node in statement.walk() if isinstance(node, Censoring)):
        pending, seen = [name.name for name in rewriting.variables(node.distribution)], set()
        while pending:
            seen.add(name := pending.pop())
            if any(isinstance(binding, ast.Draw) for binding in bindings.get(name, ())):
                message = f"I(,) means censoring here, since the distribution depends on the random '{name}'"
                raise ModelError(message, node.span, "write T(,) for truncation, or dinterval for censoring")
            pending += [
                n.name for each in bindings.get(name, ()) for n in rewriting.variables(each.value) if n.name not in seen
            ]


def _with_known_simplexes(model: Statements) -> Statements:
    """Dividing a Dirichlet vector by its sum would change nothing, but would hide its conjugacy."""
    bindings = _bindings(model)

    def last_axis(indices: Expressions) -> str:
        return expression_text(indices[-1]) if indices else ":"

    for call in (node for statement in model for node in statement.walk() if isinstance(node, ast.Call)):
        weights = call.keywords.get("weights")
        base, indices = (weights.base, weights.indices) if isinstance(weights, ast.Subscript) else (weights, ())
        own = bindings.get(base.name, []) if isinstance(base, ast.Name) else []
        is_dirichlet = [isinstance(each.value, ast.Call) and each.value.function.name == "Dirichlet" for each in own]
        events = {last_axis(each.indices) for each in own}
        if own and all(is_dirichlet) and len(events) == 1 and last_axis(indices) in (":", *events):
            if ":" in next(iter(events)):
                call.arguments += (call.keywords.pop("weights"),)
    return model


def _with_order_in_priors(model: Statements) -> Statements:
    """Independent draws that are read only through sort() have a mode for each order. Keeping one changes nothing."""
    for call in [n for s in model for n in s.walk() if isinstance(n, ast.Call) and n.function.name == "sort"]:
        whole = call.arguments[0]
        name = whole.base if isinstance(whole, ast.Subscript) else whole
        if (
            not isinstance(name, ast.Name)
            or sum(n.name == name.name for s in model for n in rewriting.variables(s)) != 2
        ):
            continue
        for draw, loops in rewriting.placed(model):
            if isinstance(draw, ast.Draw) and draw.target.name == name.name and _is_exchangeable(draw, loops, whole):
                ordered = ast.Draw(
                    draw.span, draw.target, (loops[0].values,), rewriting.call("Ordered", draw.span, draw.value)
                )
                model = (
                    ordered,
                    *rewriting.rewritten(model, lambda statement: [] if statement is draw else [statement]),
                )  # noqa: B023
                model = tuple(
                    rewriting.mapped(statement, lambda node: whole if node is call else None) for statement in model
                )  # noqa: B023
    return model


def _is_exchangeable(draw: ast.Draw, loops: tuple[ast.For, ...], sorted_part: ast.Expression) -> bool:
    law = draw.value.distribution if isinstance(draw.value, ast.Truncated) else draw.value
    if len(loops) != 1 or not isinstance(law, ast.Call) or law.function.name not in _CONTINUOUS:
        return False
    counter, extent = loops[0].variable.name, expression_text(loops[0].values)
    indices = list(map(expression_text, sorted_part.indices)) if isinstance(sorted_part, ast.Subscript) else [":"]
    is_own_element = list(map(expression_text, draw.indices)) == [counter]
    return (
        is_own_element
        and indices in ([":"], [extent])
        and all(n.name != counter for n in rewriting.variables(draw.value))
    )
