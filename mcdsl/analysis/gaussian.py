"""Sets of variables in which the log density is quadratic, so that given the rest they are jointly normal."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.analysis.elimination_order import Pattern, TooDense
from mcdsl.analysis.linearity import Forms, NotLinear, Slope
from mcdsl.analysis.sparse_factors import Factorise, LogDeterminant, SubstituteBack
from mcdsl.analysis.sums import separated
from mcdsl.distributions import Structure
from mcdsl.expr import Expr, Op
from mcdsl.graph import Factor, ModelGraph, Values, Variable
from mcdsl.graph.rows import as_position, flat_position, sizes
from mcdsl.native import Kernel

_MOST_PAIRS = 30_000_000
_LARGEST_WITH_RANDOM_INDEX = 200
_LEAST_PIVOT = 1e-13  # as a share of its diagonal entry; below that, rounding has taken nearly all of its digits
_RECENTRING_ERROR, _LARGEST_ERROR = 1e-10, 0.05  # of the mean, in standard deviations


def gaussian_sets(graph: ModelGraph, variables: Sequence[Variable]) -> Iterator[list[Variable]]:
    """Disjoint sets, gathered greedily from the largest variable, each of them connected."""
    candidates = [
        variable
        for variable in sorted(variables, key=lambda variable: -variable.size)
        if not variable.discrete
        and variable.structure is Structure.NONE
        and variable.envelope == (-ex.INF, ex.INF)
        and _is_quadratic([variable], graph.factors_of([variable]))
    ]
    while candidates:
        members = [candidates.pop(0)]
        for member in members:  # the list grows as it is read
            near = frozenset().union(*(factor.log_density.inputs for factor in graph.factors_of([member])))
            for candidate in [other for other in candidates if other.storage in near]:
                if _is_quadratic([*members, candidate], graph.factors_of([candidate])):
                    members.append(candidate)
                    candidates.remove(candidate)
        yield [variable for variable in variables if variable in members]


def _is_quadratic(variables: Sequence[Variable], factors: Sequence[Factor]) -> bool:
    forms = Forms([variable.storage for variable in variables])
    try:
        return all(not factor.requirement and forms.products(factor.log_density) is not None for factor in factors)
    except NotLinear:
        return False


class _Entry(NamedTuple):
    """`coefficient * v[first] * v[second]` summed over `over`, where v is the unknowns followed by -1."""

    first: Expr
    second: Expr
    coefficient: Expr
    over: tuple[Expr, ...]

    @property
    def own(self) -> tuple[Expr, ...]:
        """The indices that decide which entry of the matrix is meant."""
        return tuple(axis for axis in self.over if axis in self.first.free | self.second.free)


class GaussianBlock:
    """The log density is -v'Mv / 2 and a constant. Raises TooDense if M is beyond factorising at every iteration."""

    def __init__(self, variables: Sequence[Variable], factors: Sequence[Factor], origin: Values | None = None) -> None:
        """With an `origin`, the factors read each variable as its distance from there."""
        self.variables, self.factors, self._origin = tuple(variables), factors, origin or {}
        starts = np.cumsum([0, *(variable.size for variable in variables)]).tolist()
        self.size: int = starts[-1]
        self._starts = {variable.storage: start for variable, start in zip(variables, starts, strict=False)}
        self._forms = Forms(self._starts)
        self._entries = [entry for factor in factors for entry in self._entries_of(factor)]

    def _entries_of(self, factor: Factor) -> Iterator[_Entry]:
        for weight, left, right, over in self._forms.products(factor.log_density):
            lefts, rights = self._columns(left), self._columns(right)
            for number, (cell, coefficient, inner) in enumerate(lefts):
                for other, (other_cell, other_coefficient, other_inner) in enumerate(rights):
                    is_corner = cell is other_cell is ex.known(self.size)
                    if not (is_corner or left is right and other > number):  # a square has each pair twice
                        scale = -4.0 if left is right and other < number else -2.0
                        rows = (*factor.rows, *over, *inner, *other_inner)
                        yield _Entry(cell, other_cell, scale * (weight * coefficient * other_coefficient), rows)

    def _columns(self, affine: Expr) -> list[tuple[Expr, Expr, tuple[Expr, ...]]]:
        def cell(slope: Slope) -> Expr:
            return flat_position(slope.storage.shape, slope.positions) + as_position(self._starts[slope.storage], ())

        columns = [(cell(s), s.coefficient, s.over) for s in map(Slope.renewed, self._forms.slopes(affine))]
        offset = self._forms.at_zero(affine)
        return columns if offset is ex.ZERO else [*columns, (ex.known(self.size), -offset, ())]

    @property
    def _has_random_index(self) -> bool:
        return not all(entry.first.is_constant and entry.second.is_constant for entry in self._entries)

    def _cells(self, entry: _Entry) -> list[NDArray[Any]]:
        if math.prod(sizes(entry.own)) > _MOST_PAIRS:
            raise TooDense
        return [ex.evaluate(cell, entry.own).clip(0, self.size) for cell in (entry.first, entry.second)]

    @property
    def is_coupled(self) -> bool:
        """Whether drawing the elements together differs from drawing them one at a time."""
        right_side = ex.known(self.size)
        return self.size > 1 and any(len({e.first, e.second} - {right_side}) > 1 for e in self._entries)

    @property
    def has_one_scale(self) -> bool:
        """Whether all that the precision and the mean depend on is one number, such as a common variance."""
        inputs = frozenset().union(*(part.inputs for entry in self._entries for part in entry[:3]))
        return len(inputs) == 1 and all(math.prod(leaf.shape) == 1 for leaf in inputs)

    @functools.cached_property
    def pattern(self) -> Pattern:
        if self._has_random_index:
            if self.size > _LARGEST_WITH_RANDOM_INDEX:
                raise TooDense
            return Pattern(self.size, *np.triu_indices(self.size))
        pairs = [[cells.ravel() for cells in self._cells(entry)] for entry in self._entries]
        first, second = np.concatenate([np.zeros((2, 0), int), *pairs], axis=1)
        is_inside = (first < self.size) & (second < self.size)
        return Pattern(self.size, first[is_inside], second[is_inside])

    @functools.cached_property
    def parts(self) -> dict[Expr, Expr]:
        """M as a sum of (a scalar) * (an array). Arrays that are data alone are the sufficient statistics."""
        pattern, slot = self.pattern, ex.index(len(self.pattern.rows))
        sums: dict[Expr, list[Expr]] = {}
        for entry in self._entries:
            at, others = self._slot(entry), [axis for axis in entry.over if axis not in entry.own]
            for scalar, varying in separated(entry.coefficient, entry.over):
                number, scalar = _number_and_rest(scalar)
                total = ex.scatter(entry.own, [slot.size], [at], ex.total(others, varying))
                sums.setdefault(scalar, []).append(number * total[slot])
        shares = ex.data(np.where(pattern.rows == pattern.columns, 1.0, 0.5))[slot]  # one slot holds two entries
        arrays = {scalar: ex.tabulate([slot], shares * _with_data_summed(own, slot)) for scalar, own in sums.items()}
        return {scalar: ex.data(ex.evaluate(a)) if a.is_constant else a for scalar, a in arrays.items()}

    def _slot(self, entry: _Entry) -> Expr:
        pattern = self.pattern
        if not self._has_random_index:
            return as_position(pattern.slots(*(pattern.place[cells] for cells in self._cells(entry))), entry.own)
        return ex.minimum(entry.first, entry.second) * ex.known(pattern.side) + ex.maximum(entry.first, entry.second)

    @functools.cached_property
    def matrix(self) -> Expr:
        slot = ex.index(len(self.pattern.rows))
        tables = {
            s: a[slot] if a.op is Op.DATA else ex.Tensor([ex.Axis(a.args[0])], a.args[1])[slot]
            for s, a in self.parts.items()
        }
        return ex.tabulate([slot], ex.add_all(scalar * table for scalar, table in tables.items()))

    @functools.cached_property
    def factorised(self) -> Expr:
        return Factorise(self.pattern)(self.matrix)

    def pivot(self, place: Expr, of: Expr | None = None) -> Expr:
        return (self.factorised if of is None else of)[ex.data(self.pattern.diagonal)[place]]

    @property
    def is_proper(self) -> Expr:
        place = ex.index(self.size)
        return ex.everywhere(place, self._is_sound(place))

    def _is_sound(self, place: Expr) -> Expr:
        return self.pivot(place) > _LEAST_PIVOT * abs(self.pivot(place, of=self.matrix))

    def _rounding_error(self, factors: Expr, solved: Expr) -> Expr:
        """About how many standard deviations a solution is off by, if each entry of M is off in its last digit."""
        place = ex.index(self.size)
        diagonal = self.pivot(place, of=self.matrix)
        length = ex.largest(place, diagonal * ex.square(solved[place]))
        return math.ulp(1.0) * ex.sqrt(length * ex.largest(place, diagonal / self.pivot(place, of=factors)))

    def recentred(self, state: Values, rounds: int = 3) -> GaussianBlock:
        """The same block measured from its mean at this state, if that saves digits: iterative refinement."""
        solved = self._substitute_back(self.factorised, ex.data(np.zeros(self.size)))
        error = self._rounding_error(self.factorised, solved)
        if not (rounds and (ex.evaluate(error, (), state) > _RECENTRING_ERROR).all()):
            return self
        step = {v.storage: ex.evaluate(solved[self._places(v)], v.indices, state) for v in self.variables}
        moved = {
            v.storage: ex.tabulate(v.indices, v.element + ex.data(step[v.storage])[v.indices]) for v in self.variables
        }
        factors = [factor._replace(log_density=ex.substitute(factor.log_density, moved)) for factor in self.factors]
        origin = {storage: own + self._origin[storage] for storage, own in step.items()} if self._origin else step
        return GaussianBlock(self.variables, factors, origin).recentred(state, rounds - 1)

    def may_be_improper(self, state: Values) -> bool:
        """Under proper priors a pivot near zero is only rounding, but a clearly negative one is not."""
        place = ex.index(self.size)
        shares = ex.evaluate(self.pivot(place) / abs(self.pivot(place, of=self.matrix)), [place], state)
        is_negative = shares[np.argmin(shares > _LEAST_PIVOT)] < -math.sqrt(_LEAST_PIVOT)
        return is_negative or not all(prior.distribution.normalised for v in self.variables for prior in v.priors)

    def is_singular_everywhere(self, state: Values) -> bool:
        """Given that it is singular at this state. A discrete variable could switch the missing terms back on."""
        own = [state[leaf] for leaf in self.matrix.inputs if leaf in state]
        return not any(np.any(values == np.floor(values)) for values in own)

    def unbounded_direction(self, state: Values) -> list[str]:
        """The elements that move along a direction in which the density does not fall, if there is one."""
        place = ex.index(self.size)
        if (is_sound := ex.evaluate(self._is_sound(place), [place], state)).all():
            return []
        first = int(np.argmin(is_sound))
        factors = np.array(ex.evaluate(self.factorised, (), state))
        factors[(self.pattern.rows == self.size) | (self.pattern.columns >= first)] = 0
        direction = SubstituteBack(self.pattern).evaluate(factors, np.arange(self.size) == first)[
            self.pattern.place[:-1]
        ]
        names = [variable.layout.element(cell) for variable in self.variables for cell in variable.cells[:1000]]
        moved = np.concatenate([direction[self._starts[v.storage] :][: min(v.size, 1000)] for v in self.variables])
        return [name for name, step in zip(names, moved, strict=True) if abs(step) > 1e-6] or [self.variables[0].name]

    @functools.cached_property
    def _substitute_back(self) -> SubstituteBack:
        return SubstituteBack(self.pattern)

    def _places(self, variable: Variable) -> Expr:
        start = self._starts[variable.storage]
        return as_position(
            self.pattern.place[start : start + variable.size].reshape(variable.storage.shape), variable.indices
        )

    @property
    def common_scale(self) -> Expr | None:
        """What M is a constant matrix times, if anything. The mean then does not depend on it."""
        (scalar, array), *others = self.parts.items()
        return None if others or not array.is_constant else scalar

    def marginal_factors(self) -> list[Factor]:
        """Their total is the log of the integral over the block: the density at the mean, times the normal's volume."""
        place, scale = ex.index(self.size), self.common_scale
        factors = self.factorised if scale is None else ex.data(ex.evaluate(Factorise(self.pattern)(self.parts[scale])))
        solved = self._substitute_back(factors, ex.data(np.zeros(self.size)))
        means = {v.storage: ex.tabulate(v.indices, solved[self._places(v)]) for v in self.variables}
        if scale is None:
            log_determinant = LogDeterminant(self.pattern)(self.matrix, factors)[()]
        else:
            log_determinant = ex.total(place, ex.log(abs(self.pivot(place, of=factors))))
            means = {storage: ex.data(ex.evaluate(mean)) for storage, mean in means.items()}
            log_determinant += ex.known(float(self.size)) * ex.log(abs(scale))
        volume = Factor((), 0.5 * (ex.known(self.size * math.log(math.tau)) - log_determinant), self.variables[0].span)
        owners = set(self.variables)
        return [
            *(
                f._replace(
                    log_density=ex.substitute(f.log_density, means), owner=None if f.owner in owners else f.owner
                )
                for f in self.factors
            ),
            volume,
        ]

    def emit_update(self, kernel: Kernel) -> None:
        """A draw given the other variables. Staying put where that cannot be computed is valid, but is reported."""
        names = ", ".join(variable.name for variable in self.variables)
        site = ex.Rounded(f"the precision of {names} became singular to rounding", self.variables[0].span, fatal=False)
        is_proper = self.is_proper
        with kernel.when(ex.TRUE if is_proper.is_constant else ex.check(site, is_proper, 0, is_proper)):
            self._emit_draw(kernel)

    def _emit_draw(self, kernel: Kernel) -> None:
        place, factors = ex.index(self.size), self.factorised
        if not factors.is_constant:  # kept, since drawing the noise may make the kernel forget what it has computed
            factors, slot = ex.state("factors", factors.shape), ex.index(*factors.shape)
            kernel.set(factors[slot], self.factorised[slot])
        noise = kernel.random_array("normal", [self.size])
        kernel.set(noise[place], noise[place] * (1 / ex.sqrt(self.pivot(place, of=factors))))
        solved = self._substitute_back(factors, noise)
        for variable in self.variables:
            origin = ex.data(self._origin[variable.storage])[variable.indices] if self._origin else ex.ZERO
            kernel.set(variable.element, solved[self._places(variable)] + origin)
        if self.common_scale is None:  # the mean moves, perhaps far from where it was recentred
            message = f"rounding shifted the draws of {self.variables[0].name}, whose covariates may need centring"
            site, error = (
                ex.Rounded(message, self.variables[0].span, fatal=False),
                self._rounding_error(factors, solved),
            )
            kernel.let(ex.check(site, error < _LARGEST_ERROR, error, error))

    def agrees_with_factors(self, state: Values) -> bool:
        """A numerical check: the quadratic form against the model's own factors, near the mean and far from it."""
        places, matrix = {v.storage: ex.evaluate(self._places(v), v.indices) for v in self.variables}, self.matrix
        return ex.decided(lambda: self._agrees(state, places, ex.evaluate(matrix, (), state)))

    def _agrees(self, state: Values, places: Values, matrix: NDArray[Any]) -> bool:
        pattern, random = self.pattern, np.random.default_rng(0)
        factors = Factorise(pattern).evaluate(matrix)
        spread = 1 / np.sqrt(factors[pattern.diagonal])
        points = [
            self._substitute_back.evaluate(factors, reach * spread * random.normal(size=self.size))
            for reach in (0, 3, 1e3)
        ]
        states = [state | {storage: x[own] for storage, own in places.items()} for x in points]
        rows = [[ex.evaluate(factor.log_density, factor.rows, each) for factor in self.factors] for each in states]
        is_inside = (pattern.rows < self.size) & (pattern.rows >= pattern.columns)
        weights = np.where(is_inside, matrix * np.where(pattern.rows == pattern.columns, 0.5, 1.0), 0.0)
        magnitude = sum(np.abs(first).sum() for first in rows[0])
        centre = np.abs(points[0])
        for variable in self.variables if self._origin else ():
            centre[places[variable.storage]] += np.abs(self._origin[variable.storage])
        for point, own in zip(points[1:], rows[1:], strict=True):
            step = point - points[0]
            terms = weights * step[pattern.rows] * step[pattern.columns]
            actual = sum((other - first).sum() for other, first in zip(own, rows[0], strict=True))
            # The mean is a double too, and its rounding tilts the density.
            tilt = np.abs(weights * centre[pattern.rows] * step[pattern.columns]).sum()
            if not abs(actual + terms.sum()) <= 1e-6 * abs(actual) + 1e-13 * (magnitude + np.abs(terms).sum() + tilt):
                return False
        return True


def _number_and_rest(scalar: Expr) -> tuple[Expr, Expr]:
    """A product's constant factors, and the others."""
    if scalar.is_constant:
        return scalar, ex.ONE
    match scalar:
        case Expr(Op.NEG, (x,)):
            number, rest = _number_and_rest(x)
            return -number, rest
        case Expr(Op.SQUARE, (x,)):
            number, rest = _number_and_rest(x)
            return ex.square(number), ex.square(rest)
        case Expr(Op.MUL | Op.DIV as op, (left, right)):
            (a, b), (c, d) = _number_and_rest(left), _number_and_rest(right)
            return ex.apply(op, a, c), ex.apply(op, b, d)
    return ex.ONE, scalar


def _with_data_summed(terms: Sequence[Expr], slot: Expr) -> Expr:
    constant = ex.add_all(term for term in terms if term.is_constant)
    others = ex.add_all(term for term in terms if not term.is_constant)
    return others if constant is ex.ZERO else ex.data(ex.evaluate(constant, [slot]))[slot] + others
