"""The model graph: latent variables, and the factors whose sum is the log density.

A node stands for a whole statement with its index space, so the graph's size follows the model's text, not its data.
Derived quantities do not appear: they are expanded into the expressions that read them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.data import Entry
from mcdsl.distributions import Distribution, Requirement, Structure
from mcdsl.errors import ModelError, Span
from mcdsl.expr import Expr, Op, Tensor
from mcdsl.naming import Labels, element_names

if TYPE_CHECKING:
    from mcdsl.graph.chain_values import Chain

Cells = NDArray[np.intp]  # flat C-order positions
Values = dict[Expr, NDArray[Any]]  # of each variable's storage


class Layout(NamedTuple):
    """One of the user's arrays."""

    name: str
    shape: tuple[int, ...]
    labels: Labels
    known: NDArray[np.float64]  # its constant cells, and NaN elsewhere
    entry: Entry | None = None

    def element(self, cell: int) -> str:
        return element_names(self.name, self.shape, np.array([cell]), self.labels)[0]

    def describe(self, cell: int) -> str:
        """An element's name, with its value and its place in the data if it has them."""
        value = self.known.flat[cell]
        text = self.element(cell) if math.isnan(value) else f"{self.element(cell)} = {value:.10g}"
        return text if self.entry is None else f"{text} ({self.entry.place(cell)})"


class Prior(NamedTuple):
    """The part of a `~` statement that gives elements of a variable their distribution."""

    rows: tuple[Expr, ...]
    distribution: Distribution
    value: Expr | Tensor  # what one row is the distribution of
    span: Span
    is_generative: bool  # drawing each row gives exactly this part of the model
    rank: Cells | None  # where rows depend on other rows, an order in which to draw them


class Observation(NamedTuple):
    """The wholly observed rows of a `~` statement."""

    layout: Layout
    rows: tuple[Expr, ...]
    distribution: Distribution
    value: Expr | Tensor
    cells: Cells  # (row, element of the value)
    span: Span

    @property
    def log_density(self) -> Expr:
        return self.distribution.log_density(self.value)


@dataclass(eq=False, repr=False)
class Variable:
    """Unobserved cells of one array that share a kind of distribution. Every element of `storage` is latent."""

    layout: Layout
    cells: Cells  # the array's cell for each element of the storage
    storage: Expr
    indices: tuple[Expr, ...]  # over the storage; the bounds are in terms of these
    stage: int  # parents have an earlier stage, or the same one if the statements refer to each other
    lower: Expr = -ex.INF
    upper: Expr = ex.INF
    envelope: tuple[Expr, Expr] = (-ex.INF, ex.INF)  # bounds from data alone; constraints enforce any random ones
    discrete: bool = False
    structure: Structure = Structure.NONE
    priors: list[Prior] = field(default_factory=list)
    is_reparameterised: bool = False  # it holds coordinates from which the user's values are worked out

    def events(self, prior: Prior) -> Cells:
        """For a multivariate prior, the flat place in the storage of each element of each row."""
        assert isinstance(prior.value, Tensor)
        places = ex.data(np.arange(self.size).reshape(self.storage.shape))[prior.value.body.args[1:]]
        return ex.evaluate(places, (*prior.rows, *prior.value.indices)).reshape(-1, *prior.value.shape)

    @property
    def element(self) -> Expr:
        return self.storage[self.indices]

    @property
    def is_inside(self) -> Expr:
        """Whether the element is within its envelope."""
        (lower, upper), x = self.envelope, self.element
        inside = (lower <= x) & (x <= upper) & ex.is_whole(x) if self.discrete else (lower < x) & (x < upper)
        return inside & ex.is_finite(x)

    def values_from(self, array: NDArray[Any], what: str, may_be_missing: bool = False) -> NDArray[np.float64]:
        """The storage's part of one number, or of the user's whole array. It must be within the envelope."""
        layout = self.layout
        if array.dtype.kind not in "biuf" or array.shape not in ((), layout.shape):
            shape = f" or have {ex.shape_text(layout.shape)}" * bool(layout.shape)
            raise ModelError(f"the {what} for '{layout.name}' must be one number{shape}")
        values = np.broadcast_to(array.astype(float), layout.shape).flat[self.cells].reshape(self.storage.shape)
        is_valid = ex.evaluate(self.is_inside, self.indices, {self.storage: values}) | np.isnan(values) & may_be_missing
        if (outside := np.flatnonzero(~is_valid)).size:
            lower, upper = (ex.evaluate(end, self.indices).flat[outside[0]] for end in self.envelope)
            allowed = (
                f"a whole number from {lower:g} to {upper:g}" if self.discrete else f"between {lower:g} and {upper:g}"
            )
            element = layout.element(self.cells[outside[0]])
            raise ModelError(f"the {what} {values.flat[outside[0]]:g} for {element} is not {allowed}", self.span)
        return values

    @property
    def output(self) -> Output:
        return Output(self.layout, self.cells, self.indices, self.element, False, self.discrete)

    @property
    def size(self) -> int:
        return len(self.cells)

    @property
    def name(self) -> str:
        return self.layout.element(self.cells[0]) if self.size == 1 < self.layout.known.size else self.layout.name

    @property
    def span(self) -> Span:
        return self.priors[0].span


class Subject(NamedTuple):
    """The element that each row of a factor is about."""

    layout: Layout
    cell: Expr

    def describe(self, row: dict[Expr, int]) -> str:
        return self.layout.describe(int(ex.evaluate(self.cell, (), dict.fromkeys(self.cell.free, 0) | row)))


class Factor(NamedTuple):
    """Adds `log_density`, summed over `rows`, to the model's."""

    rows: tuple[Expr, ...]
    log_density: Expr
    span: Span
    subject: Subject | None = None
    owner: Variable | None = None  # the variable whose prior this is part of
    requirement: Requirement | None = None  # for a constraint, which is 0 where this holds and -inf elsewhere
    is_probability: bool = False  # of a discrete value, and so never above 1

    @property
    def total(self) -> Expr:
        return ex.total(self.rows, self.log_density)

    def rewritten(self, change: Callable[[Expr], Expr]) -> Factor:
        requirement = self.requirement
        if requirement is not None:
            condition, witness = map(change, (requirement.condition, requirement.witness))
            requirement = requirement._replace(condition=condition, witness=witness)
        return self._replace(log_density=change(self.log_density), requirement=requirement)

    def parts(self) -> Iterator[Factor]:
        """Factors with the same total, where the terms of a sum are rows, so that an update touches only its own."""
        plain = []
        for term in ex.addends(self.log_density):
            scale, inner = ex.ONE, term
            while inner.op is Op.NEG or inner.op is Op.MUL and inner.args[0].is_constant:
                scale, inner = -scale if inner.op is Op.NEG else scale * inner.args[0], inner.args[-1]
            if inner.op is Op.SUM and len(inner.args) == 2 and not inner.is_constant:
                over = ex.index(inner.args[0].size)
                body = scale * ex.substitute(inner.args[1], {inner.args[0]: over})
                yield from self._replace(rows=(*self.rows, over), log_density=body).parts()
            else:
                plain.append(term)
        if len(plain) == len(ex.addends(self.log_density)):
            yield self
        elif plain:
            yield self._replace(log_density=ex.add_all(plain))


class Output(NamedTuple):
    """Cells of an array that a run can report: `value` over `indices` gives them in order."""

    layout: Layout
    cells: Cells
    indices: tuple[Expr, ...]
    value: Expr
    is_derived: bool
    discrete: bool

    @staticmethod
    def of_scalar(name: str, value: Expr) -> Output:
        """A figure of our own, which is no part of the user's model."""
        return Output(Layout(name, (), (), np.array(math.nan)), np.zeros(1, np.intp), (), value, True, False)


@dataclass(eq=False, repr=False)
class ModelGraph:
    variables: list[Variable]  # parents first
    factors: list[Factor]
    identities: list[Factor]  # equalities that the model must meet everywhere; asserted, and no part of the density
    outputs: list[Output]
    values: dict[str, Layout]  # constants to report
    chains: list[Chain]
    observed: list[str]
    notes: list[str]
    warnings: list[str]
    layouts: list[Layout] = field(default_factory=list)  # of every array, for naming data in formulas
    observations: list[Observation] = field(default_factory=list)
    supplied: dict[str, Entry] = field(default_factory=dict)  # the data and settings that the model reads, by its names
    rewrites: tuple[Callable[[Expr], Expr], ...] = ()  # what transforms did to the factors, but not to the priors

    def in_current_terms(self, expr: Expr) -> Expr:
        for rewrite in self.rewrites:
            expr = rewrite(expr)
        return expr

    def factors_of(self, variables: Iterable[Variable]) -> list[Factor]:
        storages = {variable.storage for variable in variables}
        return [factor for factor in self.factors if not storages.isdisjoint(factor.log_density.inputs)]

    @property
    def log_density(self) -> Expr:
        """Valid where every variable is within its envelope. NaN stands for zero density."""
        return ex.add_all(factor.total for factor in self.factors)
