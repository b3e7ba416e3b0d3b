"""Where the nodes of a directed graph go: in layers, with nested boxes that hold only their own members."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

GAP, PADDING = 0.22, 0.13  # inches between neighbours, and inside a box
_EFFORT = 4e5  # updates of a position, over all the orders that are tried

Edge = tuple[str, str]


@dataclass(eq=False)
class Item:
    """A node, or a box of items. Two of the layout's unknowns are its left and right sides; a node's are the same."""

    key: str
    left: int
    right: int
    half: float = 0.0  # of a node's width
    top: int = 1 << 30  # the layers that it spans
    bottom: int = -1
    members: list[Item] = field(default_factory=list)

    def boxes(self) -> Iterator[Item]:
        """Inner ones first."""
        for member in self.members:
            yield from member.boxes()
        if self.members:
            yield self


class Apart(NamedTuple):
    left: int
    right: int
    distance: float


def layers(order: Sequence[str], edges: Sequence[Edge]) -> dict[str, int]:
    """Each node is just above its highest child, or if it has none just below its parents. `order` breaks cycles."""
    rank = {name: number for number, name in enumerate(order)}
    forward = [(parent, child) for parent, child in edges if rank[parent] < rank[child]]
    layer: dict[str, int] = {}
    for name in order:
        layer[name] = max((layer[parent] + 1 for parent, child in forward if child == name), default=0)
    for name in reversed(order):
        layer[name] = min((layer[child] - 1 for parent, child in forward if parent == name), default=layer[name])
    return layer


class Layering:
    """`paths` name the boxes around each node, outermost first, and `least` gives each box's least width."""

    def __init__(
        self,
        layer: Mapping[str, int],
        edges: Sequence[Edge],
        widths: Mapping[str, float],
        paths: Mapping[str, Sequence[str]],
        least: Mapping[str, float],
    ) -> None:
        self._least, unknowns = least, itertools.count()
        self.nodes = {name: Item(name, n := next(unknowns), n, widths[name] / 2, at, at) for name, at in layer.items()}
        self.root = Item("", next(unknowns), next(unknowns))
        for name in _depth_first(layer, edges):
            box = self.root
            for key in paths[name]:
                inner = next((each for each in box.members if each.members and each.key == key), None)
                if inner is None:
                    box.members.append(inner := Item(key, next(unknowns), next(unknowns)))
                box = inner
                box.top, box.bottom = min(box.top, layer[name]), max(box.bottom, layer[name])
            box.members.append(self.nodes[name])
        self._count, self._heights = next(unknowns), np.array(list(layer.values()))
        self._springs = [(self.nodes[parent].left, self.nodes[child].left) for parent, child in edges]
        self._reorder()
        self.x = self._positions(400)

    def _constraints(self, box: Item) -> Iterator[Apart]:
        """In an order in which no unknown is pushed right after it has pushed another."""
        for number, item in enumerate(box.members):
            if box is not self.root:
                yield Apart(box.left, item.left, PADDING + item.half)
            covered: set[int] = set()
            for other in reversed(box.members[:number]):
                shared = set(range(max(item.top, other.top), min(item.bottom, other.bottom) + 1))
                if shared - covered:
                    yield Apart(other.right, item.left, GAP + other.half + item.half)
                covered |= shared
            if item.members:
                yield from self._constraints(item)
                yield Apart(item.left, item.right, self._least[item.key])
            if box is not self.root:
                yield Apart(item.right, box.right, PADDING + item.half)

    def _positions(self, rounds: int) -> list[float]:
        """Edges pull their ends together, and so do boxes, while the constraints push back. The last pass is exact."""
        x, constraints = [0.0] * self._count, list(self._constraints(self.root))
        springs = [*self._springs, *((box.left, box.right) for box in self.root.boxes())]
        for done in range(rounds):
            pull = 0.3 * (1 - done / rounds) ** 3
            for one, other in springs:
                shift = pull * (x[other] - x[one])
                x[one], x[other] = x[one] + shift, x[other] - shift
            for left, right, distance in constraints:
                if (short := (x[left] + distance - x[right]) / 2) > 0:
                    x[left], x[right] = x[left] - short, x[right] + short
        for left, right, distance in constraints:
            x[right] = max(x[right], x[left] + distance)
        return x

    def _untidiness(self, rounds: int) -> float:
        """Crossings count most, then edges that run through nodes, then the edges' lengths."""
        nodes = np.array(self._positions(rounds)[: len(self._heights)]) + 1j * self._heights
        starts, ends = nodes[np.array(self._springs).T]
        along = (nodes - starts[:, None]) / (ends - starts)[:, None]  # each node, where each edge runs from 0 to 1
        one, other = (along.imag[:, end] for end in np.array(self._springs).T)
        straddles = one * other < -1e-12
        through = (abs(along.imag) * abs(ends - starts)[:, None] < 0.3) & (abs(along.real - 0.5) < 0.45)
        return float((straddles & straddles.T).sum() + through.sum() + np.log1p(((ends - starts).real ** 2).sum()))

    def _reorder(self, rounds: int = 30) -> None:
        """Move one item at a time to another place among its neighbours, while that helps and effort remains."""
        if not self._springs:
            return
        tries = _EFFORT / (rounds * (len(self._springs) + 2 * self._count))
        best, has_improved = self._untidiness(rounds), True
        while has_improved:
            has_improved = False
            moves = [
                (box, *move) for box in self.root.boxes() for move in itertools.permutations(range(len(box.members)), 2)
            ]
            for box, source, target in sorted(moves, key=lambda move: abs(move[1] - move[2])):
                item, passed = box.members[source], box.members[target]
                if item.top > passed.bottom or passed.top > item.bottom:
                    continue
                if (tries := tries - 1) < 0:
                    return
                box.members.insert(target, box.members.pop(source))
                if (cost := self._untidiness(rounds)) < best - 0.1:  # less may be the error of so few rounds
                    best, has_improved = cost, True
                else:
                    box.members.insert(source, box.members.pop(target))


def _depth_first(layer: Mapping[str, int], edges: Sequence[Edge]) -> list[str]:
    """Upwards from the lowest nodes, which orders a tree without crossings."""
    seen: dict[str, None] = {}
    pending = sorted(layer, key=lambda name: -layer[name])[::-1]
    while pending:
        if (name := pending.pop()) not in seen:
            seen[name] = None
            pending += [parent for parent, child in reversed(edges) if child == name]
    return list(seen)
