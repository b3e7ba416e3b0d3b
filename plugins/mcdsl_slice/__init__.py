"""Slice sampling with stepping out and shrinkage (Neal 2003), one element at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mcdsl.plugin import (
    Blanket,
    Claim,
    Declined,
    Expr,
    Kernel,
    Kind,
    LineTarget,
    Machine,
    Sampler,
    Step,
    Target,
    Variable,
    expr,
    hookimpl,
    why_not_elementwise,
)

_MOST_STEPS_OUT = 64
_MOST_SHRINKS = 300  # more than enough to close in on the current point; only a density that is NaN there needs them


def _least_width(variable: Variable) -> Expr:
    """Stepping out stops at a value of no mass, so a discrete interval spans the whole range, if that is finite."""
    if not variable.discrete:
        return expr.const(1e-300)
    count = variable.envelope[1] - variable.envelope[0] + 1
    return expr.select(count < expr.INF, count, 4.0)


class SliceStep(Step):
    one_at_a_time = True

    def __init__(self, blanket: Blanket) -> None:
        self._blanket, self._variable = blanket, blanket.variable
        self._widths = expr.state("width", self._variable.storage.shape)
        self._memory = expr.state("memory")

    def start(self, machine: Machine) -> None:
        machine[self._widths][...] = 2.0

    def emit(self, kernel: Kernel, warming_up: Expr) -> None:
        variable = self._variable
        width = self._widths[variable.indices]
        with LineTarget.each_element(kernel, self._blanket) as line:
            origin = kernel.let(line.position + kernel.random("uniform") if variable.discrete else line.position)
            level = kernel.let(line.stay(origin) - kernel.random("exponential"))
            left = kernel.var(origin - width * kernel.random("uniform"))
            right = kernel.var(left + width)
            steps_left = kernel.let(expr.floor(_MOST_STEPS_OUT * kernel.random("uniform")))
            for end, step, most in ((left, -width, steps_left), (right, width, _MOST_STEPS_OUT - 1 - steps_left)):
                remaining = kernel.var(most)
                with kernel.repeat():
                    kernel.stop_if(remaining <= 0)
                    kernel.stop_if(~(line.move_to(end) > level))
                    kernel.set_all([(end, end + step), (remaining, remaining - 1)])

            point, shrinks = kernel.var(origin), kernel.var(0)
            with kernel.repeat():
                kernel.set(point, left + (right - left) * kernel.random("uniform"))
                height = line.move_to(point)
                kernel.stop_if((height >= level) & (height > -expr.INF))
                is_below = point < origin
                kernel.set_all(
                    [(left, expr.select(is_below, point, left)), (right, expr.select(is_below, right, point))]
                )
                kernel.add(shrinks, 1)
                kernel.stop_if(shrinks >= _MOST_SHRINKS)
            with kernel.when(shrinks >= _MOST_SHRINKS):
                line.restore()
                kernel.set(point, origin)

            with kernel.when(warming_up):
                # Two points of one slice are a third of its length apart on average; a wider interval is cheaper.
                wanted = expr.maximum(4 * abs(point - origin), _least_width(variable))
                rate = expr.maximum(0.02, 1 / expr.sqrt(1 + self._memory[()]))
                kernel.set(width, expr.minimum(width + rate * (wanted - width), 1e100))
        with kernel.when(warming_up):
            kernel.add(self._memory[()], 1.0)


class Slice(Sampler):
    name = "slice"
    description = "Slice sampling, one element at a time; it needs only the density"

    def claim(
        self, target: Target, variables: Sequence[Variable], options: Mapping[str, Any]
    ) -> Iterator[Claim | Declined]:
        for variable in variables:
            if reason := why_not_elementwise(variable):
                yield Declined((variable,), reason)
            else:
                yield Claim(
                    (variable,),
                    Kind.GENERIC,
                    "slice updates, one element at a time",
                    SliceStep(target.blanket(variable)),
                )


@hookimpl
def mcdsl_samplers() -> list[Sampler]:
    return [Slice()]
