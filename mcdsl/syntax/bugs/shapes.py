"""Shapes as .mc needs them: from `var`, and from what is sure to be a single value."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from mcdsl.syntax import ast, rewriting
from mcdsl.syntax.bugs.facts import CONTINUOUS, Fact, Holds, operands
from mcdsl.syntax.rewriting import Statements

Declared = Mapping[str, tuple[ast.Expression, ...]]

_UNIVARIATE = {*CONTINUOUS, "Bernoulli", "Binomial", "Categorical", "Interval", "NegativeBinomial", "Poisson"}
_REDUCTIONS = {"length", "logdet", "max", "mean", "min", "ncol", "nrow", "prod", "sd", "sum"}
_BY_ELEMENT = {"abs", "exp", "ifelse", "inv_logit", "log", "max", "min", "round", "sqrt", "trunc"}


def measured(node: ast.Node) -> tuple[str, tuple[ast.Expression, ...]]:
    """The name and indices inside `length(y[, 1])` or `dim(y)`."""
    if isinstance(node, ast.Call) and node.function.name in ("length", "dim"):
        return rewriting.parts(node.arguments[0])
    return "", ()


def with_shapes_spelt_out(statements: Statements, declared: Declared) -> Statements:
    is_single = _single_values(statements, declared)
    single_names = {name for name, own in rewriting.bindings(statements).items() if is_single(own[0].target)}

    def rule(node: ast.Node) -> ast.Node:
        match node:
            case ast.Binding(target=target, indices=indices) if len(declared.get(target.name, ())) == len(indices):
                return dataclasses.replace(node, indices=tuple(map(_filled_in, indices, declared.get(target.name, ()))))
            case ast.For(values=values) if is_single(values):
                return dataclasses.replace(node, values=ast.Range(values.span, values, values))
            case ast.Crossed(base=ast.Name(name=name) as base, indices=indices):
                if name in single_names and _is_all_of_one(indices):
                    return base
                vectors = [i for i in indices if not isinstance(i, ast.Range | ast.WholeAxis) and not is_single(i)]
                return node if len(vectors) > 1 else ast.Subscript(node.span, base, indices)
            case ast.Call(function=ast.Name(name="sum" | "max" | "min"), arguments=[only]) if is_single(only):
                return only
            case ast.Call() if measured(node)[0]:
                return _measure(node, declared, is_single)
        return node

    return rewriting.simplified(statements, rule)


def _filled_in(index: ast.Expression, extent: ast.Expression) -> ast.Expression:
    """An empty index on the left runs over what `var` declares."""
    return ast.Range(index.span, ast.Number(index.span, 1.0), extent) if isinstance(index, ast.WholeAxis) else index


def _is_all_of_one(indices: Sequence[ast.Expression]) -> bool:
    """In JAGS a single value is a vector of length 1."""
    match indices:
        case [ast.WholeAxis() | ast.Number(value=1) | ast.Range(first=ast.Number(value=1), last=ast.Number(value=1))]:
            return True
    return False


def _measure(call: ast.Call, declared: Declared, is_single: Holds) -> ast.Expression:
    """So that it reads no values: `for (i in 1:length(y[, 1]))` may be the loop that defines y."""
    span, (name, indices) = call.span, measured(call)
    array, extents = ast.Name(call.arguments[0].span, name), declared.get(name, ())
    whole = [number for number, index in enumerate(indices) if isinstance(index, ast.WholeAxis)]
    if len(whole) == len(indices):
        if not extents:
            return dataclasses.replace(call, arguments=(array,))
        if call.function.name == "dim":
            return ast.List(span, extents)
        return functools.reduce(functools.partial(ast.Binary, span, "*"), extents)
    if len(whole) == 1 and sum(map(is_single, indices)) == len(indices) - 1:
        if call.function.name == "length" and len(extents) == len(indices):
            return extents[whole[0]]
        if call.function.name == "length" and len(indices) == 2:
            return rewriting.call(("nrow", "ncol")[whole[0]], span, array)
    return call


def _single_values(statements: Statements, declared: Declared) -> Fact:
    nodes = [node for statement in statements for node in statement.walk()]
    counters = [node.variable for node in nodes if isinstance(node, ast.For)]
    ends = [end for node in nodes if isinstance(node, ast.Range) for end in (node.first, node.last)]
    ends += [extent for extents in declared.values() for extent in extents]
    given = {node.name for node in [*counters, *ends] if isinstance(node, ast.Name)}
    given |= {name for name, extents in declared.items() if not extents}
    given -= {name for name, own in rewriting.bindings(statements).items() if own[0].indices}
    return Fact(statements, _is_single_expression, _is_single_name, given)


def _is_single_expression(node: ast.Node, is_single: Holds) -> bool:
    if isinstance(node, ast.Subscript):
        return all(map(is_single, node.indices))
    if rewriting.called(node) in _REDUCTIONS and len(operands(node)) == 1:
        return True
    is_by_element = isinstance(node, ast.Number | ast.Unary | ast.Binary) or rewriting.called(node) in _BY_ELEMENT
    return is_by_element and all(map(is_single, operands(node)))


def _is_single_name(own: Sequence[ast.Binding], is_single: Holds) -> bool:
    return all(
        not each.indices and (rewriting.called(each.value) in _UNIVARIATE or is_single(each.value)) for each in own
    )
