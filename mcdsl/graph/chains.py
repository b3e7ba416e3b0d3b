"""`chain` blocks: from a matrix or arrows to a `Chain`, whose entries may be random."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mcdsl import expr as ex
from mcdsl.data import label_text
from mcdsl.errors import ModelError, Span, did_you_mean
from mcdsl.expr import Axis, Expr, Tensor
from mcdsl.graph.chain_values import Arrows, Chain, start_vector, with_labels
from mcdsl.graph.expressions import Expressions, Scope, located
from mcdsl.graph.guards import element_at, first_where, settle, value_at
from mcdsl.graph.indexing import position
from mcdsl.graph.limits import MOST_DEFINED, MOST_STATES, check_size
from mcdsl.graph.rows import flatten, sizes
from mcdsl.graph.symbols import Symbol
from mcdsl.graph.values import Value, of_data
from mcdsl.syntax import ast

_SETTINGS = ("states", "transition", "initial", "steps", "time", "normalize", "teleport")
_ROUNDING = 4 * math.ulp(1.0)  # 0.7 + 0.2 + 0.1 lacks 1e-16, and a move of that size would change the classes


class ChainSymbol(Symbol):
    """A chain's name. Its matrix is laid out only if something reads it, since a sparse one may be huge."""

    def __init__(self, name: str, chain: Chain) -> None:
        super().__init__(name, (), None, None)
        self.chain, self.traits = chain, Value(chain.matrix, chain=chain)
        self.axes, self.shape = chain.matrix.axes, chain.matrix.shape

    def whole(self, span: Span | None) -> Value:
        return self.traits._replace(tensor=self.chain.matrix.substitute({}))

    def read(self, at: Sequence[Expr], span: Span | None) -> Expr:
        check_size(math.prod(self.shape), f"the matrix of '{self.name}'")
        return element_at(self.chain.matrix.body, self.chain.matrix.indices, at)


def build_chain(name: str, block: ast.ChainBlock, expressions: Expressions) -> Chain:
    return _Builder(name, block, expressions).chain()


class _Builder:
    def __init__(self, name: str, block: ast.ChainBlock, expressions: Expressions) -> None:
        self._name, self._block, self._expressions = name, block, expressions
        self._labels = block.state_names
        for key, setting in block.settings.items():
            if key not in _SETTINGS:
                hint = did_you_mean(key, _SETTINGS) or f"its settings are {', '.join(_SETTINGS)}"
                raise ModelError(f"a chain has no setting '{key}'", setting.target.span, hint)
        if ("transition" in block.settings) == bool(block.arrows):
            raise ModelError("a chain needs either `transition = ...` or arrows such as `A -> B: 0.1`", block.span)

    def _setting(self, key: str, scope: Scope | None = None) -> Value | None:
        setting = self._block.settings.get(key)
        return None if setting is None else self._expressions.value(setting.value, scope or Scope())

    def _fixed_number(self, key: str, default: float) -> float:
        value = self._setting(key)
        with located(self._span(key)):
            return default if value is None else float(ex.evaluate(of_data(value.scalar(key), key)))

    def _span(self, key: str) -> Span:
        return self._block.settings[key].value.span if key in self._block.settings else self._block.span

    def chain(self) -> Chain:
        is_continuous = self._is_continuous()
        transition = self._setting("transition")
        with located(self._span("states")):
            states = self._states(transition)
        if transition is None:
            weights: Tensor | list[Arrows] = self._arrows(states, is_continuous)
        else:
            if transition.shape != (states.over.size,) * 2:
                message = f"there are {states.over.size} states, but the matrix has {ex.shape_text(transition.shape)}"
                raise ModelError(message, self._span("transition"))
            with located(self._span("transition")):
                for axis in transition.tensor.axes:
                    ex.broadcast([[states], [axis]])  # compares their labels
            weights = Tensor(transition.tensor.axes, settle(transition.numbers.body))
        steps, teleport = self._setting("steps"), self._setting("teleport")
        initial = self._setting("initial", with_labels(Scope(), self._labels))
        with located(self._span("initial")):
            start = None if initial is None else start_vector(initial, states)
        if steps is not None and start is None:
            raise ModelError("`steps` needs `initial` to start from", self._span("steps"))
        jump = ex.ZERO if teleport is None else settle(teleport.scalar("teleport"))
        normalize = bool(self._fixed_number("normalize", 0))
        if is_continuous and (normalize or teleport is not None):
            raise ModelError("normalize and teleport are for discrete time", self._block.span)
        chain = Chain(self._name, states, weights, self._block.span, is_continuous, normalize, jump, start)
        chain.steps = None if steps is None else self._fixed_number("steps", 0)
        if chain.steps is not None and not (
            0 <= chain.steps < math.inf and (is_continuous or chain.steps.is_integer())
        ):
            raise ModelError(
                f"steps must be {'a time' if is_continuous else 'a whole number'}, 0 or more", self._span("steps")
            )
        if chain.is_constant:
            with located(self._span("transition")):
                _ = chain.known  # a bad row is an error even if nothing asks about the chain
        return chain

    def _is_continuous(self) -> bool:
        setting = self._block.settings.get("time")
        word = "discrete" if setting is None else setting.value.span.text.strip('"')
        if word not in ("discrete", "continuous"):
            raise ModelError("time is `discrete` or `continuous`", self._span("time"))
        return word == "continuous"

    def _states(self, transition: Value | None) -> Axis:
        listed = self._setting("states", with_labels(Scope(), self._labels))
        if listed is None and transition is not None and transition.shape:
            return transition.tensor.axes[0].renewed()
        if listed is None:
            raise ModelError("a chain needs its states", hint="as in states = [A, B], 0:K or levels(source, target)")
        check_size(math.prod(listed.shape), "this chain", MOST_STATES, "states")
        labels = listed.array("the states")
        if labels.ndim != 1 or not labels.size:
            raise ModelError("the states are a list or a range", hint="as in [A, B] or 1:K")
        ordered = np.sort(labels)
        if (repeated := ordered[1:][ordered[1:] == ordered[:-1]]).size:
            raise ModelError(f"the state {label_text(repeated[0])} is listed twice")
        return Axis(ex.index(len(labels)), labels)

    def _arrows(self, states: Axis, is_continuous: bool) -> list[Arrows]:
        arrows: list[Arrows] = []
        rests: list[Arrows] = []
        for arrow, loops in _placed(self._block.arrows, ()):
            if (scope := self._expressions.scope(loops)) is None:
                continue
            is_rest = isinstance(arrow.weight, ast.Name) and arrow.weight.name == "rest" and "rest" not in scope.names
            if is_rest and is_continuous:
                raise ModelError("rates have no `rest`: a state's own rate follows from the others", arrow.weight.span)
            if is_rest and self._fixed_number("normalize", 0):
                raise ModelError("weights that are normalized have no `rest`", arrow.weight.span, "give it a weight")
            if is_rest and "rest" in self._expressions.array_names:
                message = "`rest` is what a row lacks of 1, but the model or its data also has a 'rest'"
                raise ModelError(message, arrow.weight.span, "rename that one")
            with located(arrow.span):
                (rests if is_rest else arrows).append(self._arrow(arrow, scope, states, is_rest))
        size = [states.over.size]
        ordinary = [ex.scatter(each.rows, size, [each.source], each.weight) for each in arrows]
        counts = sum((ex.evaluate(ex.scatter(r.rows, size, [r.source], 1.0)) for r in rests), np.zeros(size))
        if counts.max() > 1:
            raise ModelError(f"the state {_label(states, counts.argmax())} has more than one `rest`", rests[-1].span)
        # Where the others already exceed 1, the rest is 0 and the row's sum is what the error shows.
        for rest in rests:
            lacking = 1 - ex.add_all(sums[rest.source] for sums in ordinary)
            arrows.append(rest._replace(weight=ex.select(lacking > _ROUNDING, lacking, 0.0)))
        return arrows

    def _arrow(self, arrow: ast.Arrow, scope: Scope, states: Axis, is_rest: bool) -> Arrows:
        ends = [self._expressions.value(end, with_labels(scope, self._labels)) for end in (arrow.source, arrow.target)]
        weight = Value.of(0) if is_rest else self._expressions.value(arrow.weight, scope)
        tensors = [ends[0].tensor, ends[1].tensor, weight.numbers]
        axes, moves = ex.broadcast([tensor.axes for tensor in tensors])
        rows, mapping = flatten([*map(Axis, scope.rows), *axes])
        check_size(math.prod(sizes(rows)), "this statement", MOST_DEFINED, "arrows")
        bodies = [ex.substitute(ex.substitute(t.body, move), mapping) for t, move in zip(tensors, moves, strict=True)]
        source, target = (
            of_data(
                position(
                    end._replace(tensor=Tensor((), body)), states, f"the chain '{self._name}'", node.span, "state"
                ),
                "a state",
            )
            for end, body, node in zip(ends, bodies, (arrow.source, arrow.target), strict=False)
        )
        result = Arrows(rows, source, target, settle(bodies[2]), arrow.span)
        # Repeats add, so a negative weight could hide in a sum.
        if result.weight.is_constant and (row := first_where(~(result.weight >= 0))) is not None:
            ends_text = " -> ".join(_label(states, int(value_at(end, row))) for end in (source, target))
            raise ModelError(
                f"the arrow {ends_text} has the weight {value_at(result.weight, row):.10g}", arrow.weight.span
            )
        if result.weight.is_constant:
            return result
        site = ex.Site("this arrow has the weight {}", arrow.weight.span, fatal=True)
        return result._replace(weight=ex.check(site, result.weight >= 0, result.weight, result.weight))


def _label(states: Axis, number: Any) -> str:
    return str(number + 1) if states.labels is None else label_text(states.labels[number])


def _placed(
    statements: Sequence[ast.Statement], loops: tuple[ast.For, ...]
) -> Iterator[tuple[ast.Arrow, tuple[ast.For, ...]]]:
    for statement in statements:
        if isinstance(statement, ast.For):
            yield from _placed(statement.body, (*loops, statement))
        elif isinstance(statement, ast.Arrow):
            yield statement, loops
