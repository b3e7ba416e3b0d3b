"""What the text alone says: which statements define each name, and which names each one mentions."""

from __future__ import annotations

import functools
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from mcdsl.distributions import DISTRIBUTIONS
from mcdsl.errors import ModelError, Span
from mcdsl.graph.limits import MOST_EXPANDED
from mcdsl.graph.ordering import reachable, stages
from mcdsl.syntax import ast

Loops = tuple[ast.For, ...]


class Placed(NamedTuple):
    statement: ast.Binding
    loops: Loops


def measured_name(call: ast.Call, functions: Container[str]) -> ast.Name | None:
    """The `y` of `length(y)`, which asks for a shape and reads no value."""
    is_measure = call.function.name in ("length", "nrow", "ncol", "dim") and call.function.name not in functions
    if is_measure and not call.keywords and len(call.arguments) == 1 and isinstance(call.arguments[0], ast.Name):
        return call.arguments[0]
    return None


class Outline:
    def __init__(self, program: ast.Program) -> None:
        self.definitions: dict[str, list[Placed]] = {}
        self.observations: dict[str, list[Placed]] = {}
        self.factors: list[tuple[ast.Factor, Loops]] = []
        self.functions: dict[str, ast.Def] = {}
        self.chains: dict[str, ast.ChainBlock] = {}
        self.kept: list[ast.Name] = []
        self.data_files: list[ast.Text] = []
        self._mentioned: dict[str, Span] = {}
        self.measured: dict[str, Span] = {}  # names whose shape is asked for
        self._read_by_function: dict[str, dict[str, Span]] = {}
        self._distributions_of_function: dict[str, tuple[str, ...]] = {}
        self._collect(program.statements, ())
        self._expand_functions(program)
        self.state_names = [label for block in self.chains.values() for label in block.state_names]

        parents = {
            name: {parent: None for binding, loops in placed for parent in self._names(binding, loops)}
            for name, placed in self.definitions.items()
        }
        self.read_by_factors = {name for factor, loops in self.factors for name in self._names(factor, loops)}
        self.read_by_observations = {
            name for placed in self.observations.values() for each in placed for name in self._names(*each)
        }
        self.parents = {name: parents.get(name, {}) for name in [*self.definitions, *self._mentioned, *self.measured]}
        self.stages = stages(self.parents)

    def is_random(self, name: str) -> bool:
        return any(isinstance(placed.statement, ast.Draw) for placed in self.definitions.get(name, ()))

    def is_cyclic(self, stage: Sequence[str]) -> bool:
        return len(stage) > 1 or stage[0] in self.parents[stage[0]]

    def ancestors(self, names: Iterable[str], of_factors: bool = True) -> set[str]:
        """All that these names, and the `factor` statements, are computed or drawn from."""
        roots = [parent for name in names for parent in self.parents[name]]
        return reachable([*roots, *(self.read_by_factors if of_factors else ())], self.parents)

    @functools.cached_property
    def sizing_nodes(self) -> set[ast.Node]:
        """The expressions that say how long an array, a range or a loop is, with those that define their names."""
        placed = [each for table in (self.definitions, self.observations) for own in table.values() for each in own]
        statements = [*placed, *self.factors]
        roots: list[ast.Node] = [loop.values for _, loops in statements for loop in loops]
        roots += [index for statement, _ in placed for index in statement.indices]
        for node in (node for statement, _ in statements for node in statement.walk()):
            if isinstance(node, ast.Range):
                roots.append(node)
            elif isinstance(node, ast.Call) and node.function.name in ("rep", "identity"):
                roots += node.arguments[-1:]
        names = reachable(
            {n.name for root in roots for n in root.walk() if isinstance(n, ast.Name)} & self.parents.keys(),
            self.parents,
        )
        roots += [
            each.statement.value
            for name in names
            if not self.is_random(name)
            for each in self.definitions.get(name, ())
        ]
        found: set[ast.Node] = set()
        while roots:
            found.update(fresh := {node for root in roots for node in root.walk()} - found)
            called = {node.function.name for node in fresh if isinstance(node, ast.Call)}
            roots = [self.functions[name].body for name in called & self.functions.keys()]
        return found

    @property
    def sizes(self) -> set[str]:
        return {node.name for node in self.sizing_nodes if isinstance(node, ast.Name)}

    def distributions(self, expression: ast.Expression) -> tuple[str, ...]:
        """Those that it names, itself or through the model's functions."""
        found: list[str] = []
        for name in (node.function.name for node in expression.walk() if isinstance(node, ast.Call)):
            found += self._distributions_of_function.get(name, [name] if name in DISTRIBUTIONS else [])
        return tuple(dict.fromkeys(found))

    def _collect(self, statements: Sequence[ast.Statement], loops: Loops) -> None:
        for statement in statements:
            if isinstance(statement, ast.For):
                if any(loop.variable.name == statement.variable.name for loop in loops):
                    message = f"'{statement.variable.name}' is already the variable of an enclosing loop"
                    raise ModelError(message, statement.variable.span)
                self._collect(statement.body, (*loops, statement))
            elif isinstance(statement, ast.Binding):
                if any(loop.variable.name == statement.target.name for loop in loops):
                    raise ModelError(f"'{statement.target.name}' is a loop's variable", statement.target.span)
                if isinstance(statement.value, ast.ChainBlock):
                    if loops:
                        raise ModelError("a chain cannot be inside a loop", statement.value.span)
                    self.chains[statement.target.name] = statement.value
                table = self.observations if isinstance(statement, ast.Observe) else self.definitions
                table.setdefault(statement.target.name, []).append(Placed(statement, loops))
            elif isinstance(statement, ast.Factor):
                self.factors.append((statement, loops))
            elif isinstance(statement, ast.Def):
                if self.functions.setdefault(statement.function.name, statement) is not statement:
                    raise ModelError(f"the function '{statement.function.name}' is defined twice", statement.span)
            elif isinstance(statement, ast.Keep):
                self.kept += statement.names
            elif isinstance(statement, ast.Arrow):
                raise ModelError("an arrow belongs inside a chain", statement.span, "chain name { ... }")
            elif isinstance(statement, ast.Data):
                self.data_files.append(statement.path)

    def _expand_functions(self, program: ast.Program) -> None:
        calls = {
            name: [n.function.name for n in function.body.walk() if isinstance(n, ast.Call)]
            for name, function in self.functions.items()
        }
        calls = {name: [callee for callee in callees if callee in calls] for name, callees in calls.items()}
        expanded: dict[str, int] = {}  # the size of each body, which can double at each level of calls
        for stage in stages(calls):
            function = self.functions[stage[0]]
            if len(stage) > 1 or stage[0] in calls[stage[0]]:
                message = f"the function '{stage[0]}' calls itself" + f" through '{stage[-1]}'" * (len(stage) > 1)
                raise ModelError(message, function.function.span, "write a recurrence as a loop instead")
            parameters = {parameter.name for parameter in function.parameters}
            self._read_by_function[stage[0]] = self._free_names([function.body], parameters)
            self._distributions_of_function[stage[0]] = self.distributions(function.body)
            expanded[stage[0]] = sum(1 for _ in function.body.walk()) + sum(map(expanded.__getitem__, calls[stage[0]]))
        total = 0
        statements = [each for each in program.statements if expanded and not isinstance(each, ast.Def)]
        for call in (node for each in statements for node in each.walk() if isinstance(node, ast.Call)):
            total += expanded.get(call.function.name, 0)
            if total > MOST_EXPANDED:
                message = f"the model's functions expand to more than the limit of {MOST_EXPANDED:,} terms"
                raise ModelError(message, call.span, "write repeated steps as a loop")

    def _names(self, statement: ast.Binding | ast.Factor, loops: Loops) -> dict[str, Span]:
        found: dict[str, Span] = {}
        for depth, loop in enumerate(loops):
            found |= self._free_names([loop.values], {outer.variable.name for outer in loops[:depth]})
        parts = [*statement.indices, statement.value] if isinstance(statement, ast.Binding) else [statement.value]
        if isinstance(statement.value, ast.ChainBlock):
            found |= self._names_in_chain(statement.value)
        else:
            found |= self._free_names(parts, {loop.variable.name for loop in loops})
        if isinstance(statement, ast.Draw) and "MarkovChain" in self.distributions(statement.value):
            found[statement.target.name] = statement.target.span  # each element reads the one before
        self._mentioned |= found
        return found

    def _names_in_chain(self, block: ast.ChainBlock) -> dict[str, Span]:
        inside = [node for statement in block.arrows for node in statement.walk()]
        bound = {node.variable.name for node in inside if isinstance(node, ast.For)}
        arrows = [node for node in inside if isinstance(node, ast.Arrow)]
        states = [part for arrow in arrows for part in (arrow.source, arrow.target)]
        numbers = [arrow.weight for arrow in arrows] + [node.values for node in inside if isinstance(node, ast.For)]
        for key, setting in block.settings.items():
            (states if key in ("states", "initial") else numbers).extend([setting.value] * (key != "time"))
        return self._free_names(states, {*bound, *block.state_names}) | self._free_names(numbers, {*bound, "rest"})

    def _free_names(self, expressions: Sequence[ast.Expression], bound: set[str]) -> dict[str, Span]:
        found: dict[str, Span] = {}
        unread = set()
        for node in (node for expression in expressions for node in expression.walk()):
            if isinstance(node, ast.Call):
                unread.add(node.function)
                found |= self._read_by_function.get(node.function.name, {})
                if (measured := measured_name(node, self.functions)) and measured.name not in bound:
                    unread.add(measured)
                    self.measured.setdefault(measured.name, measured.span)
            elif isinstance(node, ast.Name) and node not in unread and node.name not in bound:
                found.setdefault(node.name, node.span)
        return found
