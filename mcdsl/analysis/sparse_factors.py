"""The LDL' factorisation of a sparse symmetric matrix, and back-substitution, as primitives driven by a `Pattern`."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.analysis.elimination_order import Pattern
from mcdsl.expr import Expr, Primitive
from mcdsl.native import Kernel

_PANEL, _LARGEST_PLAIN_SIDE = 6, 40


class _OfPattern(Primitive):
    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern

    def _column(self, kernel: Kernel, column: Expr) -> tuple[Expr, Expr]:
        """Where a compressed column's diagonal entry is, and how many entries follow it."""
        return kernel.let(ex.data(self.pattern.diagonal)[column]), kernel.let(ex.data(self.pattern.below)[column])

    def _dense(self, array: Expr, column: Expr, row: Expr) -> Expr:
        return array[ex.known(self.pattern.dense_start) + column * ex.known(self.pattern.side) + row]

    def _entries_by_round(self) -> list[NDArray[np.intp]]:
        """The entries below the diagonal in each set of columns that do not depend on each other."""
        pattern = self.pattern
        ends = np.searchsorted(pattern.columns[: pattern.dense_start], pattern.rounds)
        rounds = [np.arange(start, stop) for start, stop in itertools.pairwise(ends)]
        return [slots[pattern.rows[slots] > pattern.columns[slots]] for slots in rounds]


class Factorise(_OfPattern):
    """D on the diagonal and L below it. The last row of L is the right side after forward substitution."""

    def shape(self, *shapes: tuple[int, ...]) -> tuple[int, ...]:
        return shapes[0]

    def evaluate(self, *arrays: NDArray[Any]) -> NDArray[Any]:
        pattern, values = self.pattern, np.array(arrays[0])
        for entries in self._entries_by_round():
            pairs = slice(*np.searchsorted(pattern.left, [entries[0], entries[-1] + 1]))
            unscaled = values[pattern.right[pairs]]
            values[entries] /= values[pattern.diagonal[pattern.columns[entries]]]
            values -= np.bincount(pattern.targets[pairs], values[pattern.left[pairs]] * unscaled, len(values))
        dense = values[pattern.dense_start :].reshape(pattern.side, pattern.side)
        for column in range(pattern.side - 1):
            unscaled = dense[column, column + 1 :].copy()
            dense[column, column + 1 :] /= dense[column, column]
            dense[column + 1 :, column + 1 :] -= np.outer(dense[column, column + 1 :], unscaled)
        return values

    def emit(self, kernel: Kernel, result: Expr, *arrays: Expr) -> None:
        pattern, slot = self.pattern, ex.index(*result.shape)
        kernel.set(result[slot], arrays[0][slot])
        if pattern.sparse:
            self._emit_sparse(kernel, result)
        self._emit_dense(kernel, result)

    def _emit_sparse(self, kernel: Kernel, result: Expr) -> None:
        """Entries are taken by row, so that each run of updates goes to one column, which stays in the cache."""
        pattern = self.pattern
        entries, counts = np.unique(pattern.left, return_counts=True)
        order = np.argsort(pattern.rows[entries], kind="stable")
        targets = ex.data(pattern.targets[np.argsort(pattern.rows[pattern.left], kind="stable")])
        tables = [ex.data(table[order]) for table in (entries, pattern.diagonal[pattern.columns[entries]], counts)]
        update = kernel.var(0)
        with kernel.loop(ex.index(len(entries))) as entry:
            at, pivot, count = kernel.let_all(table[entry] for table in tables)
            scaled = kernel.let(result[at] / result[pivot])
            with kernel.loop(ex.index(0), count) as later:
                kernel.add(result[targets[update]], -(scaled * result[at + later]))
                kernel.add(update, 1)
            kernel.set(result[at], scaled)

    def _emit_dense(self, kernel: Kernel, result: Expr) -> None:
        """Above the diagonal goes (L D)', so that each entry takes dot products along memory. Nothing else reads it.

        In a large matrix, a few columns at a time first take what all earlier ones subtract, in one pass over those.
        """
        side, is_large = self.pattern.side, self.pattern.side > _LARGEST_PLAIN_SIDE
        earlier, multipliers = ex.index(side), ex.state("multipliers", [_PANEL if is_large else 1, side])
        last, first = ex.known(side - 1), kernel.var(0)
        with kernel.loop(ex.index(0), last) as column:
            if is_large:
                with kernel.when(column + _PANEL > last), kernel.when(ex.equal(column, first + _PANEL)):
                    kernel.set(first, 0)  # too few are left for a panel
                with kernel.when(ex.equal(column, first + _PANEL)):
                    kernel.set(first, column)
                    for n in range(_PANEL):
                        with kernel.loop(earlier, column):
                            kernel.set(multipliers[n, earlier], self._dense(result, earlier, column + n))
                    with kernel.loop(ex.index(0), last + 1 - column) as step:
                        row = kernel.let(column + step)
                        terms = [self._dense(result, row, earlier) * multipliers[n, earlier] for n in range(_PANEL)]
                        for n, done in enumerate(kernel.let_all(ex.total(earlier, term, column) for term in terms)):
                            kernel.add(self._dense(result, column + n, row), -done)
            start = kernel.let(first) if is_large else ex.const(0)
            with kernel.loop(earlier, column - start):
                kernel.set(multipliers[0, earlier], self._dense(result, start + earlier, column))

            def remainder(row: Expr) -> Expr:
                done = ex.total(
                    earlier, self._dense(result, row, start + earlier) * multipliers[0, earlier], column - start
                )
                return kernel.let(self._dense(result, column, row) - done)

            pivot = remainder(column)
            kernel.set(self._dense(result, column, column), pivot)
            inverse = kernel.let(1 / pivot)
            with kernel.loop(ex.index(0), last - column) as step:
                entry = remainder(row := kernel.let(column + 1 + step))
                kernel.set_all(
                    [(self._dense(result, row, column), entry), (self._dense(result, column, row), entry * inverse)]
                )


class SubstituteBack(_OfPattern):
    """Solves L' x = (the last row of L) + shifts. With no shifts, x solves the whole system."""

    def shape(self, *shapes: tuple[int, ...]) -> tuple[int, ...]:
        return (self.pattern.size + 1,)  # the last element is -1, which brings in the right side

    def evaluate(self, *arrays: NDArray[Any]) -> NDArray[Any]:
        pattern, (factors, shifts) = self.pattern, arrays
        x = np.append(shifts, -1.0)
        dense, tail = factors[pattern.dense_start :].reshape(pattern.side, pattern.side), x[pattern.sparse :]
        for column in reversed(range(pattern.side - 1)):
            tail[column] -= dense[column, column + 1 :] @ tail[column + 1 :]
        for entries in reversed(self._entries_by_round()):
            x -= np.bincount(pattern.columns[entries], factors[entries] * x[pattern.rows[entries]], len(x))
        return x

    def emit(self, kernel: Kernel, result: Expr, *arrays: Expr) -> None:
        pattern, (factors, shifts) = self.pattern, arrays
        each, row, sparse = ex.index(pattern.size), ex.index(pattern.side), ex.known(pattern.sparse)
        kernel.set(result[each], shifts[each])
        kernel.set(result[ex.known(pattern.size)], -1.0)
        with kernel.loop(ex.index(0), ex.known(pattern.side - 1)) as step:
            column = kernel.let(ex.known(pattern.side - 2) - step)
            known = ex.select(row > column, self._dense(factors, column, row) * result[sparse + row], 0.0)
            kernel.add(result[sparse + column], -kernel.let(ex.total(row, known)))
        if pattern.sparse:
            with kernel.loop(ex.index(0), sparse) as step:
                column = kernel.let(sparse - 1 - step)
                start, below = self._column(kernel, column)
                x = kernel.var(result[column])
                with kernel.loop(ex.index(0), below) as entry:
                    kernel.add(x, -(factors[start + 1 + entry] * result[ex.data(pattern.rows)[start + 1 + entry]]))
                kernel.set(result[column], x)

    def adjoints(self, adjoint: Expr, result: Expr, *arrays: Expr) -> list[Expr | None]:
        """None: a marginal density reads the solution only where it is a maximum, so moving it changes nothing."""
        return [None, None]


class LogDeterminant(_OfPattern):
    """Of a matrix, given also its factors."""

    def shape(self, *shapes: tuple[int, ...]) -> tuple[int, ...]:
        return ()

    def evaluate(self, *arrays: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.log(arrays[1][self.pattern.diagonal]).sum())

    def emit(self, kernel: Kernel, result: Expr, *arrays: Expr) -> None:
        place = ex.index(self.pattern.size)
        kernel.set(result[()], ex.total(place, ex.log(arrays[1][ex.data(self.pattern.diagonal)[place]])))

    def adjoints(self, adjoint: Expr, result: Expr, *arrays: Expr) -> list[Expr | None]:
        pattern, slot = self.pattern, ex.index(*arrays[0].shape)
        entries = np.where(pattern.rows < pattern.size, 1.0 + np.sign(pattern.rows - pattern.columns), 0.0)  # in a slot
        return [
            ex.tabulate([slot], adjoint[()] * ex.data(entries)[slot] * _SelectedInverse(pattern)(arrays[1])[slot]),
            None,
        ]


class _SelectedInverse(_OfPattern):
    """The entries of the inverse Z that have slots, by Z = D^-1 L^-1 + (I - L') Z (Takahashi et al. 1973)."""

    def shape(self, *shapes: tuple[int, ...]) -> tuple[int, ...]:
        return shapes[0]

    def evaluate(self, *arrays: NDArray[Any]) -> NDArray[Any]:
        pattern, is_lower = self.pattern, self.pattern.rows > self.pattern.columns
        lower = np.eye(pattern.size + 1)
        lower[pattern.rows[is_lower], pattern.columns[is_lower]] = arrays[0][is_lower]
        inverse = np.linalg.inv(lower[:-1, :-1])
        whole = np.pad(inverse.T @ (inverse / arrays[0][pattern.diagonal, None]), (0, 1))
        return np.asarray(whole[pattern.rows, pattern.columns])

    def emit(self, kernel: Kernel, result: Expr, *arrays: Expr) -> None:
        pattern, (factors,), row = self.pattern, arrays, ex.index(self.pattern.side)
        found, multipliers = ex.state("column", [pattern.side]), ex.state("multipliers", [pattern.side])
        kernel.set(result[ex.indices(result.shape)], 0.0)
        with kernel.loop(ex.index(0), ex.known(pattern.side - 1)) as step:
            column = kernel.let(ex.known(pattern.side - 2) - step)
            kernel.set_all(
                [(found[row], 0.0), (multipliers[row], ex.select(row > column, self._dense(factors, column, row), 0.0))]
            )
            with kernel.loop(ex.index(0), step) as later:
                other = kernel.let(column + 1 + later)
                kernel.add(found[row], -(kernel.let(multipliers[other]) * self._dense(result, other, row)))
            own = 1 / self._dense(factors, column, column) - ex.total(row, multipliers[row] * found[row])
            kernel.set(found[column], kernel.let(own))
            kernel.set(self._dense(result, column, row), found[row])
            kernel.set(self._dense(result, row, column), found[row])
        if not pattern.sparse:
            return
        update, targets = kernel.var(ex.known(len(pattern.targets))), ex.data(pattern.targets)
        with kernel.loop(ex.index(0), ex.known(pattern.sparse)) as step:
            start, below = self._column(kernel, kernel.let(ex.known(pattern.sparse - 1) - step))
            own = kernel.var(1 / factors[start])
            with kernel.loop(ex.index(0), below) as done:  # the pairs of the factorisation, last first
                at, entry = kernel.let(start + below - done), kernel.var(0.0)
                kernel.add(update, -(done + 1))
                with kernel.loop(ex.index(0), done) as later:
                    shared = kernel.let(result[targets[update + 1 + later]])
                    kernel.add(entry, -(factors[at + 1 + later] * shared))
                    kernel.add(result[at + 1 + later], -(factors[at] * shared))
                kernel.set(result[at], entry - factors[at] * result[targets[update]])
            with kernel.loop(ex.index(0), below) as each:
                kernel.add(own, -(factors[start + 1 + each] * result[start + 1 + each]))
            kernel.set(result[start], own)
