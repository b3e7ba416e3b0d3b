"""From `~` and `factor` statements to priors, factors and constraints."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcdsl import expr as ex
from mcdsl.distributions import Distribution, Enforcement, MarkovChain, Requirement, Structure
from mcdsl.errors import ModelError, Span
from mcdsl.expr import Expr, Op, Site, Tensor
from mcdsl.graph.declarations import Target
from mcdsl.graph.expressions import Expressions, Scope, located
from mcdsl.graph.guards import first_where, settle, value_at
from mcdsl.graph.model import Cells, Factor, Observation, Prior, Subject, Variable
from mcdsl.graph.ordering import Producer
from mcdsl.graph.rows import at_rows, by_prior, flatten, sizes
from mcdsl.graph.sequences import as_number, transition
from mcdsl.graph.symbols import KNOWN, Symbol
from mcdsl.syntax import ast


class Rows(NamedTuple):
    """Rows of a `~` statement."""

    over: tuple[Expr, ...]
    distribution: Distribution
    at: tuple[Expr, ...]
    cell: Tensor  # over the event
    cells: Cells  # (row, element of the event)

    def pick(self, chosen: Cells) -> Rows:
        if len(chosen) == len(self.cells):
            return self
        over = (ex.index(len(chosen)),)
        return self.moved(over, at_rows(self.over, chosen, over), self.cells[chosen])

    def moved(self, over: tuple[Expr, ...], mapping: dict[Expr, Expr], cells: Cells) -> Rows:
        at = tuple(ex.substitute(position, mapping) for position in self.at)
        cell = Tensor(self.cell.axes, ex.substitute(self.cell.body, mapping))
        return Rows(over, self.distribution.substitute(mapping), at, cell, cells)


def statement_rows(symbol: Symbol, target: Target, expressions: Expressions, traced: bool = False) -> Rows:
    statement = target.statement
    with located(statement.value.span):
        batch = expressions.distribution(statement.value, target.scope._replace(traced=traced))
        if batch.distribution.names_itself and len(batch.axes) < len(target.axes):
            hint = "write x ~ Flat() and a `factor` for a joint density"
            raise ModelError(f"{batch.distribution.name} needs one value for each element of the variable", hint=hint)
        try:
            batch = batch.fit(target.axes)
        except ModelError as error:
            raise ModelError(f"for '{statement.target.name}', {error.message}", hint=error.hint) from None
        if isinstance(batch.distribution, MarkovChain):
            batch = batch._replace(distribution=transition(batch.distribution, symbol, target, traced))
    event = target.axes[len(batch.axes) :]
    over, mapping = target.rows(len(batch.axes))
    rows = Rows((), batch.distribution, target.at, Tensor(event, target.cell), np.zeros(0, int))
    rows = rows.moved(over, mapping, rows.cells)
    cells = ex.evaluate(rows.cell.body, (*over, *rows.cell.indices)).reshape(math.prod(sizes(over)), -1)
    return rows._replace(cells=cells)


def as_producer(symbol: Symbol, target: Target, expressions: Expressions) -> Producer:
    """A `~` statement as the search for cycles sees it."""
    assert symbol.shadow is not None
    rows = statement_rows(symbol, target, expressions, traced=True)
    distribution, anything = rows.distribution, ex.local()
    value = Tensor(rows.cell.axes, anything) if rows.cell.axes else anything
    needs = [distribution.log_density(value), distribution.support.lower, distribution.support.upper]
    span, name = target.statement.target.span, symbol.layout.element
    return Producer(symbol.shadow, rows.over, rows.cells, needs, span, name, distribution.names_itself)


class Factors:
    """Collects what the statements add. Constraints on data alone are checked at once; the rest are kept."""

    def __init__(self, expressions: Expressions) -> None:
        self._expressions = expressions
        self.factors: list[Factor] = []
        self.identities: list[Factor] = []
        self.observed: dict[str, None] = {}
        self.observations: list[Observation] = []
        self._prior_cells: dict[Variable, list[Cells]] = {}

    def add_draw(self, symbol: Symbol, target: Target, variable: Variable | None, rank: Cells | None) -> None:
        everything, span = statement_rows(symbol, target, self._expressions), target.statement.span
        is_known = symbol.owner.flat[everything.cells] == KNOWN
        if is_known.any():
            self.observed[symbol.name] = None
        is_whole, is_partial = is_known.all(axis=1), is_known.any(axis=1) & ~is_known.all(axis=1)
        if is_partial.any() and everything.distribution.support.structure not in (Structure.NONE, Structure.ORDERED):
            cells = everything.cells[is_partial][0]
            gap = symbol.layout.describe(cells[symbol.owner.flat[cells] != KNOWN][0])
            name = everything.distribution.name
            raise ModelError(f"{gap} is missing, but a {name} value must be wholly observed or wholly missing", span)
        for chosen, owner in ((is_whole, None), (is_partial, variable), (~is_whole & ~is_partial, variable)):
            if not chosen.any():
                continue
            rows = everything.pick(np.flatnonzero(chosen))
            element = settle(as_number(symbol, symbol.read(rows.at, span), rows.distribution.categories, span))
            value = Tensor(rows.cell.axes, element) if rows.cell.axes else element
            is_generative = chosen is not is_partial and rows.distribution.normalised and rows.distribution.drawable
            template = Factor(rows.over, ex.ZERO, span, Subject(symbol.layout, rows.cell.body), owner)
            self._add_rows(rows, value, template)
            if chosen is is_partial:
                self._check_observed_part(symbol, rows, template)
            if owner is None:
                self.observations.append(
                    Observation(symbol.layout, rows.over, rows.distribution, value, rows.cells, span)
                )
            else:
                own_rank = None if rank is None else rank[chosen]
                owner.priors.append(Prior(rows.over, rows.distribution, value, span, is_generative, own_rank))
                self._prior_cells.setdefault(owner, []).append(rows.cells)

    def _add_rows(self, rows: Rows, value: Expr | Tensor, template: Factor) -> None:
        distribution, support = rows.distribution, rows.distribution.support
        for requirement in distribution.requirements():
            self._impose(requirement, template._replace(owner=None), is_reported=True)
        element, name = value.body if isinstance(value, Tensor) else value, distribution.name
        is_latent = element.op is Op.READ and element.args[0].op is Op.STATE
        limits = [
            (support.lower, support.lower <= element, f"{name} gives no values below {{}}"),
            (support.upper, element <= support.upper, f"{name} gives no values above {{}}"),
        ]
        for limit, condition, message in limits:
            if not (limit.op is Op.CONST and math.isinf(limit.attr) or is_latent and limit.is_constant):
                self._impose(Requirement(condition, message, limit), template)
        of_data = _kind_of_number(distribution, element) if element.is_constant else []
        for restriction in [*of_data, *distribution.restrictions(value)]:
            self._impose(restriction, template)
        is_probability = support.discrete and distribution.normalised
        self.factors.append(
            template._replace(log_density=distribution.log_density(value), is_probability=is_probability)
        )

    def _check_observed_part(self, symbol: Symbol, rows: Rows, template: Factor) -> None:
        """Whatever can be judged from just the observed cells of partly observed vectors."""
        known = ex.data(symbol.known.copy())
        value = Tensor(rows.cell.axes, known[rows.at])
        restrictions = rows.distribution.restrictions(value)
        for requirement in [*_kind_of_number(rows.distribution, value.body), *restrictions]:
            reads = [part for part in ex.walk(requirement.condition) if part.op is Op.READ and part.args[0] is known]
            condition = ~ex.all_of(ex.equal(read, read) for read in reads) | requirement.condition
            if condition.is_constant:
                self._impose(requirement._replace(condition=condition), template)

    def _impose(self, requirement: Requirement, template: Factor, is_reported: bool = False) -> None:
        """A parameter that leaves its domain is reported. The edge of a value's support is ordinary density."""
        for condition in ex.conjuncts(requirement.condition):
            own = requirement._replace(condition=condition)
            extra = ex.in_order(condition.free.difference(template.rows))
            rows = (*(row for row in template.rows if row in condition.free), *extra)
            factor = template._replace(rows=rows, requirement=own)
            if condition.is_constant:
                if (row := first_where(~condition)) is not None:
                    raise ModelError(violation(factor, row), factor.span)
            elif own.enforcement is Enforcement.IDENTITY:
                self.identities.append(factor._replace(log_density=ex.select(condition, 0.0, -math.inf)))
            else:
                self.factors.append(factor._replace(log_density=_constraint(own, factor, is_reported)))

    def add_factor(self, statement: ast.Factor, scope: Scope) -> None:
        with located(statement.value.span):
            tensor = self._expressions.value(statement.value, scope).numbers
            rows, mapping = flatten([*map(ex.Axis, scope.rows), *tensor.axes])
            body = settle(ex.substitute(tensor.body, mapping))
        template = Factor(rows, body, statement.span)
        is_defined = Requirement(ex.equal(body, body), "this factor is not a number", body, Enforcement.FATAL)
        self._impose(is_defined, template)
        self.factors += template.parts()

    def finish(self, variable: Variable) -> None:
        """Give a variable the support that its priors state."""
        supports = [prior.distribution.support for prior in variable.priors]
        variable.discrete, variable.structure = supports[0].discrete, supports[0].structure
        if any((each.discrete, each.structure) != (variable.discrete, variable.structure) for each in supports):
            raise ModelError(
                f"the elements of '{variable.name}' differ in kind; give them separate names", variable.span
            )
        variable.lower = self._over_storage(variable, [support.lower for support in supports])
        variable.upper = self._over_storage(variable, [support.upper for support in supports])

    def _over_storage(self, variable: Variable, limits: Sequence[Expr]) -> Expr:
        limits = [ex.without_checks(limit) for limit in limits]
        if all(limit is limits[0] and not limit.free for limit in limits):
            return limits[0]
        which, row = np.zeros((2, variable.layout.known.size), int)
        for number, cells in enumerate(self._prior_cells[variable]):
            which[cells], row[cells] = number, np.arange(len(cells))[:, None]
        return by_prior(variable, limits, which[variable.cells], row[variable.cells])


def _kind_of_number(distribution: Distribution, x: Expr) -> list[Requirement]:
    finite = Requirement(ex.is_finite(x), f"{distribution.name} gives only finite values", x)
    whole = Requirement(ex.is_whole(x), f"{distribution.name} gives only whole numbers", x)
    return [finite, whole] if distribution.support.discrete else [finite]


def _constraint(requirement: Requirement, factor: Factor, is_reported: bool) -> Expr:
    condition = requirement.condition
    is_fatal = requirement.enforcement is Enforcement.FATAL
    penalty = ex.ZERO if is_fatal else ex.select(condition, 0.0, -math.inf)
    if not (is_reported or is_fatal):
        return penalty
    witness = ex.substitute(requirement.witness, dict.fromkeys(requirement.witness.free - condition.free, 0))
    return ex.check(_site(requirement, factor.span, factor.subject), condition, witness, penalty)


def _site(requirement: Requirement, span: Span, subject: Subject | None) -> Site:
    about = "" if subject is None else f"for '{subject.layout.name}', "
    return Site(about + requirement.message, span, requirement.enforcement is Enforcement.FATAL)


def violation(
    factor: Factor, row: dict[Expr, int], given: dict[Expr, np.typing.NDArray[np.float64]] | None = None
) -> str:
    """Why a row of a constraint fails."""
    assert factor.requirement is not None
    cause = factor.requirement.message.replace("{}", f"{value_at(factor.requirement.witness, row, given):.10g}", 1)
    return cause if factor.subject is None else f"{factor.subject.describe(row)} is impossible: {cause}"
