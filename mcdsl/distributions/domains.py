"""The kinds of value that parameters take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, TypeVar

from mcdsl import expr as ex
from mcdsl.distributions.base import Distribution, Enforcement, Requirement
from mcdsl.distributions.components import Components
from mcdsl.expr import Expr, Tensor

T = TypeVar("T")
_SUM_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Domain(Generic[T]):
    """As a class attribute of a `Family` it declares a parameter, whose value each instance holds under that name."""

    description: str
    holder: type[T]
    requirements: Callable[[str, T], list[Requirement]]  # given what to call the value
    rank: int = 0  # how many of the argument's last axes belong to one row
    may_be_single: bool = False  # one number stands for a vector as long as the last argument's rows
    may_be_ragged: bool = False  # a vector whose length differs from row to row is padded with zeros

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> T: ...


def must(
    subject: str, be: str, condition: Expr, witness: Expr, enforcement: Enforcement = Enforcement.ZERO_DENSITY
) -> Requirement:
    return Requirement(condition, f"{subject} must be {be}, but is {{}}", witness, enforcement)


def whole(subject: str, value: Expr) -> Requirement:
    return must(subject, "a whole number", ex.is_whole(value), value, Enforcement.IDENTITY)


def sums_to_one(subject: str, vector: Tensor) -> Requirement:
    total = ex.total(vector.indices, vector.body)
    message = f"{subject} must sum to 1, but sums to {{}}"
    return Requirement(abs(total - 1) <= _SUM_TOLERANCE, message, total, Enforcement.IDENTITY)


def _not_all_zero(subject: str, vector: Tensor) -> Requirement:
    total = ex.total(vector.indices, vector.body)
    return must(f"the sum of {subject}", "positive", total > 0, total)


def increasing(subject: str, vector: Tensor) -> Requirement:
    k = ex.index(max(vector.shape[0] - 1, 0))
    message = f"{subject} must be increasing, but {{}} is not above the value before it"
    return Requirement(vector[k] < vector[k + 1] if k.size else ex.TRUE, message, vector[k + 1])


def _number(
    description: str, holds: Callable[[Expr], Expr] = lambda _: ex.TRUE, is_whole: bool = False
) -> Domain[Expr]:
    def requirements(subject: str, value: Expr) -> list[Requirement]:
        found = [must(subject, description, holds(value), value)]
        if value.is_constant:  # testing a random value would cost every row of every evaluation
            found.append(must(subject, "finite", ex.is_finite(value), value))
        return [*found, whole(subject, value)] if is_whole else found

    return Domain(description, Expr, requirements)


def _vector(description: str, element: Domain[Expr], *together: Callable[[str, Tensor], Requirement]) -> Domain[Tensor]:
    def requirements(subject: str, vector: Tensor) -> list[Requirement]:
        each = element.requirements(f"each element of {subject}", vector.body)
        return each + [requirement(subject, vector) for requirement in together]

    return Domain(description, Tensor, requirements, rank=1)


ANY = Domain("a number or an infinity", Expr, lambda subject, value: [])
REAL = _number("a number")
POSITIVE = _number("positive", lambda x: x > 0)
NON_NEGATIVE = _number("0 or more", lambda x: x >= 0)
PROBABILITY = _number("between 0 and 1", lambda p: (p >= 0) & (p <= 1))
POSITIVE_PROBABILITY = _number("above 0 and at most 1", lambda p: (p > 0) & (p <= 1))
FRACTION = _number("strictly between 0 and 1", lambda p: (p > 0) & (p < 1))
INTEGER = _number("a whole number", is_whole=True)
COUNT = _number("a count", lambda n: n >= 0, is_whole=True)
FLAG = _number("0 or 1", lambda flag: (flag >= 0) & (flag <= 1), is_whole=True)

REALS = _vector("a vector", REAL)
CENTRE = replace(REALS, description="a vector, or one number for all", may_be_single=True)
POSITIVES = _vector("a vector of positive numbers", POSITIVE)
SIMPLEX = _vector("a vector of probabilities that sum to 1", NON_NEGATIVE, sums_to_one)
WEIGHTS = _vector("a vector of numbers that are 0 or more, and not all 0", NON_NEGATIVE, _not_all_zero)
INCREASING = _vector("an increasing vector", REAL, increasing)
CUTS = replace(_vector("an increasing vector, or one number", ANY, increasing), may_be_single=True)


def _rows_sum_to_one(subject: str, matrix: Tensor) -> list[Requirement]:
    row = sums_to_one(f"each row of {subject}", Tensor(matrix.axes[1:], matrix.body))
    return [*NON_NEGATIVE.requirements(f"each element of {subject}", matrix.body), row]


TRANSITION_MATRIX = Domain("a square matrix whose rows sum to 1", Tensor, _rows_sum_to_one, rank=2)
DISTRIBUTION = Domain("a distribution", Distribution, lambda _, inner: inner.requirements())
COMPONENTS = Domain("a distribution for each component", Components, lambda _, parts: parts.requirements(), rank=1)
