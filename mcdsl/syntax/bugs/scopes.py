"""In BUGS, a name can mean different things in the data block, in the model and in a loop. Here each gets its own."""

import dataclasses
from collections.abc import Container, Iterator, Mapping

from mcdsl.errors import ModelError
from mcdsl.syntax import ast, rewriting
from mcdsl.syntax.bugs.shapes import measured
from mcdsl.syntax.bugs.vocabulary import OBSERVED_SUM
from mcdsl.syntax.rewriting import Statements


def as_one_block(data: Statements, model: Statements) -> Statements:
    taken = rewriting.names(*data, *model)
    nodes = set(_free_names((*data, *model), set()))
    counters = {name: rewriting.unused_name(name, taken) for name in nodes}
    data, model = (_unshadowed(block, counters) for block in (data, model))
    return *_as_observations(data, model, taken), *model


def _free_names(statements: Statements, counters: set[str]) -> Iterator[str]:
    for statement in statements:
        if isinstance(statement, ast.For):
            yield from rewriting.names(statement.values) - counters
            yield from _free_names(statement.body, {*counters, statement.variable.name})
        else:
            yield from rewriting.names(statement) - counters


def _unshadowed(statements: Statements, new_names: Mapping[str, str]) -> Statements:
    """A loop's counter hides a node of the same name. With it renamed, later passes need not think of scope."""

    def unshadowed(loop: ast.For) -> ast.For:
        if (name := loop.variable.name) in new_names:
            loop = dataclasses.replace(rewriting.renamed(loop, {name: new_names[name]}), values=loop.values)
        return dataclasses.replace(loop, body=_unshadowed(loop.body, new_names))

    return tuple(unshadowed(each) if isinstance(each, ast.For) else each for each in statements)


def _as_observations(data: Statements, model: Statements, taken: Container[str]) -> Statements:
    """What the data block computes is a constant, or else the value of the model's variable of the same name."""
    computed = rewriting.bindings(data)
    for draw in (each for own in computed.values() for each in own if isinstance(each, ast.Draw)):
        hint = "make the data first, for instance with `mcdsl simulate`"
        raise ModelError("a random draw in a data block is not supported", draw.span, hint)
    drawn = {
        each.target.name for each, _ in rewriting.placed(model) if isinstance(each, ast.Draw) and not _is_sum(each)
    }
    observed = {name: own for name, own in computed.items() if name in drawn}

    # What is needed before the variable exists, for its values or its shape, is computed under another name.
    targets = {each.target for own in computed.values() for each in own}
    needed = {node.name for node in rewriting.variables(*data) if node not in targets}
    needed |= {measured(node)[0] for statement in model for node in statement.walk()}
    copies = {name: rewriting.unused_name(f"{name}.data", taken) for name in observed if name in needed}
    changes: dict[ast.Statement, list[ast.Statement]] = {
        each: [ast.Observe(each.span, each.target, each.indices, each.value)]
        for name, own in observed.items()
        if name not in copies
        for each in own
    }
    statements = [rewriting.renamed(each, copies) for each in rewriting.replaced(data, changes)]
    for name, copy in copies.items():
        span = computed[name][0].target.span
        statements.append(ast.Observe(span, ast.Name(span, name), (), ast.Name(span, copy)))
    return tuple(statements)


def _is_sum(draw: ast.Draw) -> bool:
    """Its left side becomes plain data."""
    return rewriting.called(draw.value) == OBSERVED_SUM
