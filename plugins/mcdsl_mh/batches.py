"""The log density at many points at once, a point to each SIMD lane."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mcdsl.plugin import (
    LANES,
    Coordinates,
    Expr,
    Floats,
    Kernel,
    Machine,
    Program,
    expr,
    kernel,
    side_by_side,
    subroutine,
)

BATCH = 2 * LANES


def for_each_lane(
    program: Program, body: Callable[[Kernel, Expr], None], lanes: int = LANES
) -> Callable[[Kernel, int], Expr]:
    """Side by side if that is possible, and otherwise in turn."""
    count = expr.local(expr.Type.INT)

    def in_turn(k: Kernel) -> Expr:
        with k.loop(expr.index(BATCH), count) as lane:
            body(k, lane)
        return expr.ZERO

    return side_by_side(program, body, BATCH, lanes=lanes) or subroutine(program, [count], in_turn)


class Batches:
    """`evaluate(k, count)` fills `heights` and `values` from the columns of `points`. It may spoil the variables."""

    def __init__(self, program: Program, coordinates: Coordinates, is_heavy: bool) -> None:
        lanes = self._lanes = BATCH if is_heavy else LANES  # more hide more latency, but take longer to compile
        self._coordinates, size = coordinates, coordinates.size
        self.points, self.heights = expr.state("points", [size, BATCH]), expr.state("heights", [BATCH])
        self.values = expr.state("values", [size, BATCH])  # of the variables themselves
        count = expr.local(expr.Type.INT)
        self.evaluate = for_each_lane(program, self._emit_height, lanes)
        self._rows, self._results = expr.state("rows", [2, size]), expr.state("results", [2])  # attached, of any length
        self._name, self._position = f"batches{len(program.module.functions)}", expr.state("position", [size])
        i = expr.index(size)
        with kernel(program, self._name, count) as k, k.loop(expr.index(2), count) as block:
            first = k.let(block * lanes)
            with k.loop(expr.index(lanes)) as lane, k.loop(i):
                k.set(self.points[i, lane], self._rows[first + lane, i])
            self.evaluate(k, lanes)
            with k.loop(expr.index(lanes)) as lane:
                k.set(self._results[first + lane], self.heights[lane])
        with kernel(program, f"{self._name}.read") as k:
            coordinates.emit_read(k, self._position)

    def _emit_height(self, k: Kernel, lane: Expr) -> None:
        coordinates, i = self._coordinates, expr.index(self._coordinates.size)
        position = expr.state("position", [i.size])
        with k.loop(i):
            k.set(position[i], self.points[i, lane])
        height = coordinates.emit_density(k, position)
        coordinates.emit_write(k, position)
        is_inside = [expr.everywhere(v.indices, v.is_inside) for v in coordinates.variables]
        k.set(self.heights[lane], expr.select(expr.all_of([height < expr.INF, *is_inside]), height, -expr.INF))
        for variable, place in zip(coordinates.variables, coordinates.places, strict=True):
            k.set(self.values[place, lane], variable.element)

    def at(self, machine: Machine, points: Floats) -> Floats:
        """The log density at each row."""
        blocks = -(-len(points) // self._lanes)
        rows, results = np.empty((blocks * self._lanes, points.shape[1])), np.empty(blocks * self._lanes)
        rows[: len(points)], rows[len(points) :] = points, points[0]
        machine.attach(self._rows, rows)
        machine.attach(self._results, results)
        machine.call(self._name, blocks)
        return results[: len(points)]

    def position(self, machine: Machine) -> Floats:
        machine.call(f"{self._name}.read")
        return machine[self._position].copy()

    def move_to(self, machine: Machine, position: Floats) -> Floats:
        """Set the variables, and give their values."""
        self.at(machine, position[None])
        values, start = machine[self.values][:, 0], 0
        for variable in self._coordinates.variables:
            machine[variable.storage].flat[:] = values[start : (start := start + variable.size)]
        return values
