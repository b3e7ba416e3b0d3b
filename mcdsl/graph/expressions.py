"""Evaluating the syntax tree of an expression to tensors and distributions."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mcdsl import expr as ex
from mcdsl.distributions import DISTRIBUTIONS, Batch, construct, truncate
from mcdsl.errors import ModelError, Span
from mcdsl.expr import Axis, Expr, Tensor
from mcdsl.graph import (
    habits,
    matrix_functions,  # noqa: F401  (it adds to FUNCTIONS)
)
from mcdsl.graph.chain_functions import FUNCTIONS_OF_STATES
from mcdsl.graph.chain_values import with_labels
from mcdsl.graph.functions import FUNCTIONS, binary, stack
from mcdsl.graph.guards import TRACE, Gap, element_at, settle
from mcdsl.graph.indexing import arrange, position, whole_axis
from mcdsl.graph.limits import DEEPEST_EXPRESSION, MOST_AXES, MOST_DEFINED, check_size
from mcdsl.graph.outline import measured_name
from mcdsl.graph.rows import as_position, flatten, on_own_indices, sizes
from mcdsl.graph.sequences import sequence_arguments
from mcdsl.graph.values import Value, elementwise, of_data
from mcdsl.syntax import ast

if TYPE_CHECKING:
    from mcdsl.graph.summaries import Summaries
    from mcdsl.graph.symbols import Symbol

Evaluated = Value | Batch | list[Batch]


class Scope(NamedTuple):
    """Inside loops: their rows, and the value of each loop's variable in terms of them."""

    rows: tuple[Expr, ...] = ()
    names: Mapping[str, Evaluated] = {}
    traced: bool = False  # whether distributions keep the marks that the search for cycles follows
    in_value: bool = False  # as in logpdf(D, x), where an enclosing `ifelse` may yet guard what D reads


@contextmanager
def located(span: Span | None) -> Iterator[None]:
    """Give a place to any error that has none."""
    try:
        yield
    except ModelError as error:
        error.span = error.span or span
        raise


class Expressions:
    def __init__(
        self,
        functions: Mapping[str, ast.Def],
        symbol: Callable[[ast.Name], Symbol],
        shaped_like: Callable[[ast.Name], Symbol],
    ) -> None:
        self._functions, self._symbol, self._shaped_like = functions, symbol, shaped_like
        self._scopes: dict[ast.For, Scope | None] = {}
        self.state_names: Sequence[str] = ()
        self.array_names: Container[str] = ()
        self.summaries: Summaries | None = None

    def scope(self, loops: Sequence[ast.For]) -> Scope | None:
        """The scope inside nested loops, or None if they never run."""
        if not loops:
            return Scope()
        if loops[-1] not in self._scopes:
            outer = self.scope(loops[:-1])
            with located(loops[-1].values.span):
                self._scopes[loops[-1]] = outer and self._enter(loops[-1], outer)
        return self._scopes[loops[-1]]

    def _enter(self, loop: ast.For, outer: Scope) -> Scope | None:
        node = loop.values  # a ragged range is flattened below, so its padded size is no reason to refuse it
        values = self._range(node.first, node.last, outer) if isinstance(node, ast.Range) else self.value(node, outer)
        if len(values.shape) != 1:
            hint = f"write 1:{loop.values.span.text}" if not values.shape else ""
            raise ModelError(f"a loop runs over a range or a vector, not {ex.shape_text(values.shape)}", hint=hint)
        tensor = values.tensor.substitute({})
        body = of_data(tensor.body, "what a loop runs over", tensor.axes)
        rows, mapping = flatten([*map(Axis, outer.rows), *tensor.axes])
        check_size(math.prod(sizes(rows)), "this loop", MOST_DEFINED)
        check_size(len(rows), "this loop", MOST_AXES, "levels")
        names = {**outer.names, loop.variable.name: values._replace(tensor=Tensor((), body), crosses=False)}
        moved = {n: v._replace(tensor=v.tensor.substitute(mapping)) for n, v in names.items() if isinstance(v, Value)}
        return Scope(rows, moved) if all(sizes(rows)) else None

    def value(self, node: ast.Expression, scope: Scope) -> Value:
        result = self._evaluate(node, scope._replace(in_value=True))
        if not isinstance(result, Value):
            raise ModelError("a distribution is not a value", node.span, "a random variable is written with ~")
        return result

    def distribution(self, node: ast.Expression, scope: Scope) -> Batch:
        if isinstance(node, ast.Name) and node.name in DISTRIBUTIONS and node.name not in scope.names:
            raise ModelError(f"{node.name} needs its arguments", node.span, f"write {node.name}(...)")
        call = node.distribution if isinstance(node, ast.Truncated) else node
        if isinstance(call, ast.Call) and not self._is_callable(call.function.name):
            raise habits.unknown_distribution(call.function)
        result = self._evaluate(node, scope)
        if not isinstance(result, Batch):
            raise ModelError("a distribution is needed here", node.span, "a derived quantity is written with =")
        return result

    def _is_callable(self, name: str) -> bool:
        return name in self._functions or name in DISTRIBUTIONS or name in FUNCTIONS

    def _evaluate(self, node: ast.Expression, scope: Scope) -> Evaluated:
        with located(node.span):
            result = self._dispatch(node, scope)
            if isinstance(result, Value) and result.chain is None:
                body = result.tensor.body
                ragged = [axis.length.free for axis in result.tensor.axes if axis.length is not None]
                over = body.free.union(result.tensor.indices, *ragged)
                check_size(len(over), "this expression", MOST_AXES, "axes")
                check_size(math.prod(sizes(over)), "this expression")
                if body.depth > DEEPEST_EXPRESSION:
                    raise ModelError(
                        f"this expands to more than {DEEPEST_EXPRESSION:,} nested operations", hint="use a loop"
                    )
            return result

    def _dispatch(self, node: ast.Expression, scope: Scope) -> Evaluated:
        match node:
            case ast.Number(value=number) if math.isnan(number):
                return Value.of(ex.check(Gap(None, node.span), ex.FALSE, 0, number))
            case ast.Number(value=number):
                return Value.of(float(number))
            case ast.Text(value=text):
                return Value.of_array(np.array(text))
            case ast.Name(name=name):
                return scope.names[name] if name in scope.names else self._symbol(node).whole(node.span)
            case ast.List(items=items):
                return self._list(items, scope)
            case ast.Range(first=first, last=last):
                return self._range(first, last, scope)
            case ast.Unary(operator=symbol, operand=operand):
                operation = Expr.__neg__ if symbol == "-" else Expr.__invert__
                return elementwise(operation, self._numbers(operand, scope))._replace(is_condition=symbol != "-")
            case ast.Binary():
                return self._binary(node, scope)
            case ast.Subscript():
                return self._subscript(node, scope)
            case ast.Truncated(distribution=inner, lower=lower, upper=upper):
                limits = [self._settled(self.value(limit, scope), scope) for limit in (lower, upper)]
                if isinstance(node, ast.FixedTruncated) and isinstance(inner, ast.Call):
                    parameters = [*inner.arguments, *inner.keywords.values()]
                    habits.check_fixed([self.value(each, scope) for each in parameters], node.span)
                return truncate(self.distribution(inner, scope), *limits)
            case ast.Call():
                result = self._call(node, scope)
                return self.summaries.through(node, result) if self.summaries and isinstance(result, Value) else result
        raise ModelError("this belongs inside an index, as in x[:, new]")

    def _numbers(self, node: ast.Expression, scope: Scope) -> Tensor:
        with located(node.span):
            return self.value(node, scope).numbers

    def _list(self, items: Sequence[ast.Expression], scope: Scope) -> Evaluated:
        if items and all(isinstance(item, ast.Number) for item in items):
            return _literal_vector([item.value for item in items if isinstance(item, ast.Number)], items[0].span)
        results = [self._evaluate(item, scope) for item in items]
        if results and all(isinstance(result, Batch) for result in results):
            return [result for result in results if isinstance(result, Batch)]
        if not all(isinstance(result, Value) for result in results):
            raise ModelError("a list holds values or distributions, not both")
        return stack([result for result in results if isinstance(result, Value)])

    def _range(self, first: ast.Expression, last: ast.Expression, scope: Scope) -> Value:
        ends = []
        for end in (first, last):
            with located(end.span):
                value = self.value(end, scope)
                if math.prod(value.shape) != 1:
                    message = f"the end of a range must be a single value, but has {ex.shape_text(value.shape)}"
                    raise ModelError(message, hint=f"write length({end.span.text}) or max({end.span.text})")
                ends.append(value.whole_numbers("the end of a range")[0])
        lengths, over = on_own_indices(ex.maximum(ends[1] - ends[0] + 1, 0))
        check_size(lengths.max(), "this range", MOST_DEFINED)
        axis = Axis(ex.index(int(lengths.max())), length=as_position(lengths, over) if np.ptp(lengths) else None)
        return Value(Tensor([axis], ex.to_real(axis.over) + ends[0]), crosses=True)

    def _binary(self, node: ast.Binary, scope: Scope) -> Value:
        chain = [node]  # a long sum leans left, and is followed without recursion
        while isinstance(chain[-1].left, ast.Binary):
            chain.append(chain[-1].left)
        result = self.value(chain[-1].left, scope)
        for link in reversed(chain):
            right = self.value(link.right, scope)
            with located(link.span):
                if isinstance(link, ast.Conforming):
                    habits.check_conforming(result.shape, right.shape)
                result = binary(link.operator, result, right)
        return result

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Value:
        is_symbol = isinstance(node.base, ast.Name) and node.base.name not in scope.names
        symbol = self._symbol(node.base) if isinstance(node.base, ast.Name) and is_symbol else None
        base = self.value(node.base, scope) if symbol is None else symbol.blank()
        name, axes = f"'{node.base.span.text}'", base.tensor.axes
        given = [index for index in node.indices if not isinstance(index, ast.NewAxis)]
        if len(given) != len(axes):
            hint = "write : for a whole axis" if len(given) < len(axes) else ""
            needs = f"{len(axes)} {'index' if len(axes) == 1 else 'indices'}, not {len(given)}"
            raise ModelError(f"{name} has {ex.shape_text(base.shape)}, so it takes {needs}", hint=hint)
        indices: list[Value | None] = [
            None
            if isinstance(index, ast.NewAxis)
            else whole_axis(axes[given.index(index)])
            if isinstance(index, ast.WholeAxis)
            else self.value(index, scope)
            for index in node.indices
        ]
        if isinstance(node, ast.Crossed):
            indices = [index and index._replace(crosses=True) for index in indices]
        result_axes, placed = arrange(indices)
        at = tuple(
            value.tensor.indices[0] if isinstance(index, ast.WholeAxis) else position(value, axis, name, index.span)
            for value, axis, index in zip(placed, axes, given, strict=True)
        )
        body = element_at(base.tensor.body, base.tensor.indices, at) if symbol is None else symbol.read(at, node.span)
        return base._replace(tensor=Tensor(result_axes, body), crosses=False, chain=None)

    def _call(self, node: ast.Call, scope: Scope) -> Evaluated:
        name = node.function.name
        if not self._is_callable(name):
            raise habits.unknown_function(node.function, [*self._functions, *FUNCTIONS], name in self.array_names)
        if name in DISTRIBUTIONS and name not in self._functions:
            habits.check_call(node)
        if (measured := measured_name(node, self._functions)) and measured.name not in scope.names:
            return FUNCTIONS[name](self._shaped_like(measured).blank())
        if name in FUNCTIONS and name not in self._functions:
            scope = scope._replace(in_value=True)
        of_states = with_labels(scope, self.state_names) if name in FUNCTIONS_OF_STATES else scope
        arguments = [
            self._evaluate(argument, of_states if number == FUNCTIONS_OF_STATES.get(name) else scope)
            for number, argument in enumerate(node.arguments)
        ]
        keywords = {
            key: self._evaluate(argument, of_states if key in ("target", "initial") else scope)
            for key, argument in node.keywords.items()
        }
        if isinstance(node, ast.ConformingCall):
            habits.check_conforming(*map(_shape, [*arguments, *keywords.values()]))
        if name in self._functions:
            return self._expand(self._functions[name], arguments, keywords, scope)
        if name == "MarkovChain":
            arguments, keywords = sequence_arguments(arguments, keywords)
        if name in DISTRIBUTIONS:
            settled = [self._settled(a, scope) if isinstance(a, Value) else a for a in [*arguments, *keywords.values()]]
            return construct(
                name, settled[: len(arguments)], dict(zip(keywords, settled[len(arguments) :], strict=True))
            )
        signature = inspect.signature(FUNCTIONS[name])
        for key, given in _bind(name, signature, arguments, keywords).items():
            wanted = Batch if signature.parameters[key].annotation == "Batch" else Value
            if not all(isinstance(each, wanted) for each in (given if type(given) is tuple else [given])):
                raise ModelError(
                    f"the argument '{key}' of {name} must be a {'value' if wanted is Value else 'distribution'}"
                )
        result = FUNCTIONS[name](*arguments, **keywords)
        for site in (leaf.attr for leaf in result.tensor.body.inputs if leaf.op is ex.Op.CHECK):
            site.span = site.span or (node.span if site is not TRACE else None)
        return result

    def _expand(
        self, function: ast.Def, arguments: list[Evaluated], keywords: dict[str, Evaluated], scope: Scope
    ) -> Evaluated:
        name, parameters = function.function.name, [parameter.name for parameter in function.parameters]
        bound = dict(zip(parameters, arguments, strict=False))
        if len(arguments) + len(keywords) != len(parameters) or {*bound, *keywords} != set(parameters):
            raise ModelError(f"the arguments do not fit {name}({', '.join(parameters)})")
        return self._evaluate(function.body, scope._replace(names=bound | keywords))

    @staticmethod
    def _settled(value: Value, scope: Scope) -> Tensor:
        if scope.in_value:
            return value.numbers
        return Tensor(value.numbers.axes, settle(value.tensor.body, value.tensor.axes, scope.traced))


def _shape(argument: Evaluated) -> Sequence[int]:
    if isinstance(argument, Batch):
        return sizes(axis.over for axis in argument.axes)
    return argument.shape if isinstance(argument, Value) else [len(argument)]


def _literal_vector(numbers: list[float], span: Span) -> Value:
    value = Value.of_array(np.array(numbers, float))
    if not any(map(math.isnan, numbers)):
        return value
    body = value.tensor.body
    return Value.of(ex.check(Gap(None, span), ex.equal(body, body), 0, body), value.tensor.axes)


def _bind(name: str, signature: inspect.Signature, arguments: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    try:
        return signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        shown = ", ".join(p.name + "=" * (p.kind is p.KEYWORD_ONLY) for p in signature.parameters.values())
        raise ModelError(f"the arguments do not fit {name}({shown}): {error}") from None
