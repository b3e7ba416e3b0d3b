"""Giving a mixture's components the same labels in every draw of every chain.

Each kept draw is permuted to lie nearest to a reference, as in Celeux (1998). The reference is fixed before the first
kept draw, so draws depend on no other chain's progress. The samplers get their own labelling back after each draw,
since what they have tuned belongs to it.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from mcdsl import expr as ex
from mcdsl.analysis.symmetry import Symmetry, find_symmetries
from mcdsl.expr import Expr, Type
from mcdsl.graph import ModelGraph, Output, Variable
from mcdsl.graph.rows import flat_position, sizes
from mcdsl.inference.assignment import emit_assignment
from mcdsl.inference.forward import split_forward
from mcdsl.native import Kernel, Machine

PILOT_DRAWS = 100
_LARGEST_COST = 1e12


class Relabelling:
    """All of a model's symmetries. With none, it adds nothing to a run."""

    def __init__(self, graph: ModelGraph, forward: Collection[Variable]) -> None:
        """The `forward` variables are simulated after the labels are aligned, and so may tell them apart."""
        self._graph, _ = split_forward(graph, [variable for variable in graph.variables if variable not in forward])
        informed = set(split_forward(graph, ())[0].variables)  # a prior that no data bear on is reported as it is
        symmetries = [each for each in find_symmetries(self._graph) if not informed.isdisjoint(each.parameters)]
        self.alignments = [_Alignment(symmetry, symmetries) for symmetry in symmetries]
        self._log_density = ex.without_checks(self._graph.log_density) if symmetries else ex.ZERO
        self._densities: dict[Machine, list[float]] = {}  # of each chain's pilot draws
        self.notes: list[str] = []

    @property
    def outputs(self) -> list[Output]:
        """Aligning could hide that chains are in different modes. The log density, which it leaves alone, shows it."""
        return [Output.of_scalar("log density", self._log_density)] if self.alignments else []

    @contextmanager
    def aligned(self, kernel: Kernel) -> Iterator[None]:
        """The block sees the variables with their labels aligned."""
        moved = dict.fromkeys(variable for each in self.alignments for variable in each.symmetry.variables)
        saved = {variable: ex.state("unaligned", variable.storage.shape)[variable.indices] for variable in moved}
        for variable, copy in saved.items():
            kernel.set(copy, variable.element)
        for alignment in self.alignments:
            alignment.emit(kernel)
        yield
        for variable, copy in saved.items():
            kernel.set(variable.element, copy)

    def start_learning(self, machines: Sequence[Machine]) -> None:
        self._densities = {machine: [] for machine in machines}

    def learn(self, machine: Machine, log_density: float) -> None:
        """Take in the pilot draw that a chain has just made."""
        self._densities[machine].append(log_density)
        for alignment in self.alignments:
            alignment.learn(machine, len(self._densities[machine]))

    def share_reference(self) -> None:
        """All chains take the reference of the one with the highest density, if the symmetry holds there too."""
        piloted = {machine: float(np.mean(own)) for machine, own in self._densities.items() if own}
        self.notes = []
        if not piloted:
            return
        best = max(piloted, key=lambda machine: piloted[machine])
        state = {variable.storage: best[variable.storage] for variable in self._graph.variables}
        for alignment in self.alignments:
            holds = alignment.symmetry.holds(self._graph, state)
            alignment.share(best, list(self._densities), holds)
            if holds:
                names = ", ".join(dict.fromkeys(variable.layout.name for variable in alignment.symmetry.variables))
                self.notes.append(
                    f"the {alignment.symmetry.size} labels in {names} can be permuted without changing the model, "
                    "so they were aligned across draws and chains"
                )


class _Alignment:
    def __init__(self, symmetry: Symmetry, everything: Sequence[Symmetry]) -> None:
        self.symmetry, self._label = symmetry, ex.index(symmetry.size)
        self._parts = list(self._describe([other for other in everything if other is not symmetry]))
        shape = (symmetry.size, sum(math.prod(sizes(over)) for over, _ in self._parts))
        self._features, self._centres, self._weights, self._squares = (ex.state("reference", shape) for _ in range(4))
        self._old, self._new = (ex.state("order", [symmetry.size], Type.INT) for _ in range(2))
        self._is_on = ex.state("is_aligning")

    def _describe(self, others: Sequence[Symmetry]) -> Iterator[tuple[tuple[Expr, ...], Expr]]:
        """The numbers that describe the component `_label`, each over its own indices. Locations come first."""
        label, symmetry = self._label, self.symmetry
        seconds = dict(symmetry.pairs)
        described = [variable for variable in symmetry.parameters if variable not in seconds.values()]
        for variable in sorted(described, key=lambda v: sum(end not in (-ex.INF, ex.INF) for end in v.envelope)):
            own = {variable.indices[axis]: label for axis in symmetry.axes.get(variable, ())}
            value = ex.substitute(variable.element, own)
            if variable in seconds:
                value = ex.select(ex.equal(label, 0), value, seconds[variable].storage[variable.indices])
            unsettled = [variable.indices[axis] for other in others for axis in other.axes.get(variable, ())]
            yield tuple(i for i in variable.indices if i not in own and i not in unsettled), ex.total(unsettled, value)

    def emit(self, kernel: Kernel) -> None:
        size, label, start = self.symmetry.size, self._label, 0
        for over, value in self._parts:
            kernel.set(self._features[label, flat_position(sizes(over), over) + ex.known(start)], value)
            start += math.prod(sizes(over))
        with kernel.when(self._is_on[()] > 0):
            costs, target, feature = ex.state("costs", (size, size)), ex.index(size), ex.index(start)
            apart = self._features[label, feature] - self._centres[target, feature]
            cost = ex.total(feature, self._weights[target, feature] * ex.square(apart))
            kernel.set(costs[label, target], ex.select(cost < _LARGEST_COST, cost, _LARGEST_COST))
            emit_assignment(kernel, costs, self._old)
            with kernel.loop(target):
                kernel.set(self._new[self._old[target]], target)
            elements = self.symmetry.permuted(self._old, self._new)
            copies = {variable: ex.state("aligned", variable.storage.shape)[variable.indices] for variable in elements}
            for variable, element in elements.items():
                kernel.set(copies[variable], element)
            for variable, copy in copies.items():
                kernel.set(variable.element, copy)

    def learn(self, machine: Machine, count: int) -> None:
        """Update a chain's own reference with its `count`th pilot draw, by Welford's recurrence."""
        features, centres, squares = (machine[array] for array in (self._features, self._centres, self._squares))
        with np.errstate(all="ignore"):
            if count == 1:
                centres[...], squares[...] = features, features.var(axis=0)  # the spread of the components, to begin
            else:
                step = features[machine[self._old]] - centres
                centres += step / count
                squares += step * step * (1 - 1 / count)
            machine[self._weights][...] = np.where(squares > 0, count / squares, 0.0)
        machine[self._is_on][...] = 1

    def share(self, best: Machine, machines: Sequence[Machine], is_on: bool) -> None:
        """Components are numbered by their first parameter, so that runs with different seeds agree."""
        order = np.argsort(best[self._centres][:, 0], kind="stable")
        reference = {self._centres: best[self._centres][order], self._weights: best[self._weights][order]}
        for machine in machines:
            machine[self._is_on][...] = is_on
            for array, values in reference.items():
                machine[array][...] = values
