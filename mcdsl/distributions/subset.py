"""A choice of several items at once."""

from __future__ import annotations

import numpy as np

from mcdsl import expr as ex
from mcdsl.distributions.base import Enforcement, Requirement, Support
from mcdsl.distributions.domains import COUNT, POSITIVES, must
from mcdsl.distributions.family import Family
from mcdsl.errors import ModelError
from mcdsl.expr import Axis, Expr, Tensor

_MOST_PARTIAL_SUMS = 1_000_000


class Subset(Family):
    """1 for each of `n` chosen items, with probability in proportion to the product of their `weights`. Data only."""

    n, weights = COUNT, POSITIVES
    support = Support(ex.ZERO, ex.ONE, discrete=True)
    drawable = False

    @property
    def event(self) -> tuple[Axis, ...]:
        return self.weights.axes

    def relations(self) -> list[Requirement]:
        return [
            must(self.its("n"), "at most the number of weights", self.n <= ex.extent(*self.weights.indices), self.n)
        ]

    def restrictions(self, x: Tensor) -> list[Requirement]:
        total = ex.total(x.indices, x.body)
        if not total.is_constant:
            raise ModelError("a value of Subset (JAGS's dsample) must be observed in full")
        message = "a value of Subset must sum to its n, but sums to {}"
        enforcement = Enforcement.IDENTITY if self.n.is_constant else Enforcement.ZERO_DENSITY
        return [Requirement((total <= self.n) & (self.n <= total), message, total, enforcement)]

    def log_density(self, x: Tensor) -> Expr:
        k = ex.index(*x.shape)
        return ex.total(k, x[k] * ex.log(self.weights[k])) - ex.select(self.n > 0, self._log_total(), 0.0)

    def _log_total(self) -> Expr:
        """Over all subsets of n. Cell (row, spare) of the table is that over row + 1 of the first row + spare + 1."""
        (size,), n = self.weights.shape, self.n
        rows = int(np.clip(ex.evaluate(n, ex.in_order(n.free)).max(initial=1), 1, size)) if n.is_constant else size
        if rows * size > _MOST_PARTIAL_SUMS:
            raise ModelError(f"Subset's n times its number of weights must be at most {_MOST_PARTIAL_SUMS:,}")
        table, cell, cells = ex.carry(rows * size), ex.index(rows * size), np.arange(rows * size)
        row, spare = np.divmod(cells, size)
        fewer = ex.select(ex.data(row)[cell] > 0, table[ex.data(np.maximum(cells - size, 0))[cell]], 0.0)
        with_last = ex.log(self.weights[ex.data(np.minimum(row + spare, size - 1))[cell]]) + fewer
        either = ex.select(ex.data(spare)[cell] > 0, ex.logaddexp(table[ex.maximum(cell - 1, 0)], with_last), with_last)
        chosen = ex.clamp(n, 1.0, float(rows))
        return ex.scan(table, cell, cell, either)[ex.to_int((chosen - 1) * size + (size - chosen))]
