"""Values that a number determines. Observing one confines the number to a range."""

from __future__ import annotations

from mcdsl import expr as ex
from mcdsl.distributions.base import ALL_ABOVE, ALL_BELOW, Enforcement, Requirement, Support, Tails
from mcdsl.distributions.domains import ANY, CUTS, INTEGER, REAL, must
from mcdsl.distributions.family import REAL_LINE, Family
from mcdsl.expr import INF, Expr
from mcdsl.native import Kernel


class Interval(Family):
    """How many of the increasing `cuts` are below `t`. Observing it says only which interval `t` is in."""

    t, cuts = ANY, CUTS

    @property
    def support(self) -> Support:
        return Support(ex.ZERO, ex.to_real(ex.extent(*self.cuts.indices)), discrete=True)

    def _cut(self, number: Expr) -> Expr:
        """Counting from 1, with infinities beyond the ends."""
        count = self.support.upper
        cut = self.cuts[ex.to_int(ex.clamp(number, 1.0, count)) - 1]
        return ex.select(number < 1, -INF, ex.select(number > count, INF, cut))

    def restrictions(self, x: Expr) -> list[Requirement]:
        """Two plain inequalities, which samplers read as bounds on t."""
        message = "a value of Interval must be the number of cuts below its t, but t is {}"
        return [Requirement(side, message, self.t) for side in (self._cut(x) < self.t, self.t <= self._cut(x + 1))]

    def log_density(self, x: Expr) -> Expr:
        return ex.ZERO

    def log_tails(self, x: Expr) -> Tails:
        return ALL_ABOVE.unless(self.t <= self._cut(x + 1), ALL_BELOW)

    def variate(self, kernel: Kernel) -> Expr:
        return ex.to_real(ex.total(self.cuts.indices, self.cuts.body < self.t))


class Rounded(Family):
    """`t` rounded to `digits` decimal places. Observing it says only that `t` is within half a step."""

    t, digits = REAL, INTEGER
    support = REAL_LINE
    has_atoms = True

    @property
    def _value(self) -> Expr:
        return ex.round_even(self.t * 10.0**self.digits) / 10.0**self.digits

    def restrictions(self, x: Expr) -> list[Requirement]:
        steps, half = x * 10.0**self.digits, 0.5 / 10.0**self.digits
        is_round = abs(steps - ex.round_even(steps)) <= 1e-8 * (1 + abs(steps))
        message = "a value of Rounded must be within half a step of its t, but t is {}"
        return [
            must("a value of Rounded", "rounded to its digits", is_round, x, Enforcement.IDENTITY),
            *(Requirement(side, message, self.t) for side in (x - half <= self.t, self.t <= x + half)),
        ]

    def log_density(self, x: Expr) -> Expr:
        return ex.ZERO

    def log_tails(self, x: Expr) -> Tails:
        return ALL_ABOVE.unless(self._value <= x, ALL_BELOW)

    def variate(self, kernel: Kernel) -> Expr:
        return self._value
