"""A random walk on one element at a time."""

from __future__ import annotations

from collections.abc import Sequence

from mcdsl.plugin import Blanket, Expr, Kernel, LineTarget, Machine, Step, expr
from mcdsl_mh.tuning import Tuning

_BEST_RATE = 0.44  # in one dimension (Gelman, Roberts and Gilks 1996)
_SHARE_OF_LONG_STEPS = 0.1


class SingleWalk(Step):
    one_at_a_time = True

    def __init__(self, blanket: Blanket, scale: float | None) -> None:
        self._blanket, self._has_own_scale = blanket, scale is not None
        self.tuning = Tuning(blanket.variable.storage.shape, _BEST_RATE, scale)

    def emit(self, kernel: Kernel, warming_up: Expr) -> None:
        variable = self._blanket.variable
        with LineTarget.each_element(kernel, self._blanket, self._has_own_scale) as line:
            before = line.stay(line.position)
            normal = kernel.random("normal")
            size = self.tuning.size(variable.indices)
            if variable.discrete and not self._has_own_scale:
                # Tuning shrinks the steps to 1 beside a value of no mass. A few long ones still cross the gap.
                reach = variable.envelope[1] - variable.envelope[0]
                long = expr.select(reach < expr.INF, reach, 2 * size + 4)
                size = expr.select(kernel.random("uniform") < _SHARE_OF_LONG_STEPS, long, size)
            jump = size * normal
            if variable.discrete:  # symmetric, and never zero
                jump = expr.select(normal < 0, -1.0, 1.0) * (1 + expr.floor(abs(jump)))
            after = line.move_to(kernel.let(line.position + jump))
            with kernel.when(~self.tuning.decide(kernel, after - before, variable.indices, warming_up)):
                line.restore()

    def adapt(self, machine: Machine) -> None:
        machine[self.tuning.updates][...] //= 8  # let the size follow a chain that is still travelling

    def statistics(self, machines: Sequence[Machine]) -> dict[str, float]:
        return self.tuning.statistics(machines)
