"""What the distributions that take or give a symmetric positive definite matrix share."""

from __future__ import annotations

import math
from collections.abc import Callable

from mcdsl import expr as ex
from mcdsl.distributions.base import Enforcement, Requirement
from mcdsl.distributions.domains import Domain
from mcdsl.expr import Expr, Op, Tensor
from mcdsl.native.linear_algebra import CHOLESKY, COVARIANCE_INVERSE, INVERSE, LOGDET, SOLVE_LOWER

MATRIX_TOLERANCE = 1e-6
_LARGEST_ALWAYS_INVERTED = 20


def of_matrix(operation: Callable[[Expr], Expr], matrix: Tensor) -> Tensor:
    """`operation` on the matrix as an array. Where many rows pick among a few, as in S[z[i], :, :], once for each."""
    picks: dict[tuple[Expr, int], Expr] = {}  # for a position on an axis of some size, an index over all of that axis
    rows = matrix.body.free.difference(matrix.indices)

    def unpick(part: Expr) -> Expr | None:
        if part.op is not Op.READ or part.args[0].free:
            return None
        at = [
            picks.setdefault((position, size), ex.index(size)) if position.free and position.free <= rows else position
            for position, size in zip(part.args[1:], part.args[0].shape, strict=True)
        ]
        return part.args[0][tuple(at)]

    each = Tensor(matrix.axes, ex.transform(matrix.body, unpick))
    is_fewer = math.prod(size for _, size in picks) < math.prod(row.size for row in rows)
    if not (is_fewer and each.body.free.isdisjoint(rows)):
        return Tensor.of(operation(matrix.array()))
    result = Tensor.of(operation(each.array()))
    table = ex.tabulate([*picks.values(), *result.indices], result.body)
    return Tensor.build(result.shape, lambda *at: table[(*(position for position, _ in picks), *at)])


def _as_multiple(matrix: Tensor) -> tuple[Expr, Tensor] | None:
    """A random number and a known positive definite matrix whose product it is, so that it is factorised once."""
    body = matrix.body
    if body.op not in (Op.MUL, Op.DIV) or body.is_constant:
        return None
    for known, multiple in [body.args] if body.op is Op.DIV else [body.args, body.args[::-1]]:
        if known.is_constant and known.free == set(matrix.indices) and multiple.free.isdisjoint(matrix.indices):
            fixed = Tensor(matrix.axes, known)
            if math.isfinite(ex.evaluate(log_determinant(fixed))):
                return 1 / multiple if body.op is Op.DIV else multiple, fixed
    return None


def log_determinant(matrix: Tensor) -> Expr:
    if parts := _as_multiple(matrix):
        return ex.extent(matrix.indices[0]) * ex.log(parts[0]) + log_determinant(parts[1])
    return of_matrix(LOGDET, matrix).body


def symmetric(subject: str, matrix: Tensor) -> Requirement:
    i, j = ex.indices(matrix.shape)
    gap = abs(matrix[i, j] - matrix[j, i])
    is_lopsided = gap > MATRIX_TOLERANCE * ex.sqrt(abs(matrix[i, i])) * ex.sqrt(abs(matrix[j, j]))
    message = f"{subject} must be symmetric, but an element differs from its mirror image by {{}}"
    return Requirement(~is_lopsided, message, gap, Enforcement.IDENTITY)


def positive_definite(subject: str, matrix: Tensor) -> list[Requirement]:
    # A long vector's density uses the factor, and any other the determinant, so this test adds no factorisation.
    if parts := _as_multiple(matrix):
        return [
            symmetric(subject, parts[1]),
            Requirement(parts[0] > 0, f"{subject} must be positive definite", ex.ZERO),
        ]
    is_large = matrix.shape[0] > _LARGEST_ALWAYS_INVERTED
    probe = of_matrix(CHOLESKY, matrix)[0, 0] if is_large else log_determinant(matrix)
    is_definite = Requirement(ex.equal(probe, probe), f"{subject} must be positive definite", ex.ZERO)
    return [symmetric(subject, matrix), is_definite]


def _is_cholesky_factor(subject: str, matrix: Tensor) -> list[Requirement]:
    i, j = ex.indices(matrix.shape)
    above = f"{subject} must be lower triangular, but has {{}} above its diagonal"
    found = [
        Requirement((j <= i) | ~(abs(matrix[i, j]) > 0), above, matrix[i, j], Enforcement.IDENTITY),
        Requirement(matrix[i, i] > 0, f"{subject} must have a positive diagonal, but has {{}} there", matrix[i, i]),
    ]
    if matrix.body.is_constant:
        found.append(Requirement(ex.is_finite(matrix[i, j]), f"{subject} must be finite, but has {{}}", matrix[i, j]))
    return found


POSITIVE_DEFINITE = Domain("a symmetric positive definite matrix", Tensor, positive_definite, rank=2)
CHOLESKY_FACTOR = Domain("a lower triangular matrix with a positive diagonal", Tensor, _is_cholesky_factor, rank=2)


def _inverse_from_factor(factor: Expr) -> Expr:
    i, j, k = ex.indices([factor.shape[0]] * 3)
    root = SOLVE_LOWER(factor, ex.tabulate([i, j], ex.equal(i, j)))
    return ex.tabulate([i, j], ex.total(k, root[k, i] * root[k, j]))


class Spread:
    """A covariance, given as itself ("cov"), as its inverse ("precision") or as its Cholesky factor ("chol")."""

    def __init__(self, kind: str, matrix: Tensor) -> None:
        array = matrix.array()
        if kind != "chol" and array.op is Op.CALL and array.attr is INVERSE:  # two inversions cancel
            kind, matrix = "cov" if kind == "precision" else "precision", Tensor.of(array.args[0])
        if kind == "cov" and (parts := _as_multiple(matrix)):
            inverse = of_matrix(COVARIANCE_INVERSE, parts[1])
            kind, matrix = "precision", Tensor(inverse.axes, inverse.body / parts[0])
        self._kind, self._matrix = kind, matrix

    @property
    def precision(self) -> Tensor:
        if self._kind == "precision":
            return self._matrix
        return of_matrix(COVARIANCE_INVERSE if self._kind == "cov" else _inverse_from_factor, self._matrix)

    @property
    def factor(self) -> Tensor:
        """The lower triangular L for which L L' is the covariance."""
        if self._kind == "precision" and (parts := _as_multiple(self._matrix)):
            root = Spread("precision", parts[1]).factor
            return Tensor(root.axes, root.body / ex.sqrt(parts[0]))
        if self._kind == "precision":
            return of_matrix(lambda array: CHOLESKY(COVARIANCE_INVERSE(array)), self._matrix)
        return self._matrix if self._kind == "chol" else of_matrix(CHOLESKY, self._matrix)

    @property
    def log_determinant(self) -> Expr:
        """Of the covariance."""
        if self._kind == "chol":
            return self._log_determinant_of_factor()
        return log_determinant(self._matrix) if self._kind == "cov" else -log_determinant(self._matrix)

    def _log_determinant_of_factor(self) -> Expr:
        k = ex.index(self._matrix.shape[0])
        return 2 * ex.total(k, ex.log(self.factor[k, k]))

    def measure(self, residual: Tensor) -> tuple[Expr, Expr]:
        """r' C^-1 r, and log det C.

        The first is a plain sum of products, in which conjugacy can see the residual, except where a large random
        matrix serves too few rows to repay inverting it. One solve is then a third of the work, and more accurate.
        """
        i, j = ex.indices(self._matrix.shape)
        rows = math.prod(row.size for row in residual.body.free.difference(residual.indices, self._matrix.body.free))
        is_dear = i.size > max(_LARGEST_ALWAYS_INVERTED, 4 * rows) and not self._matrix.body.is_constant
        if is_dear and self._kind != "precision":
            whitened = SOLVE_LOWER(self.factor.array(), residual.array())
            return ex.total(i, ex.square(whitened[i])), self._log_determinant_of_factor()
        return ex.total(i, residual[i] * ex.total(j, self.precision[i, j] * residual[j])), self.log_determinant
