"""Finding a direction that neither data nor prior bounds.

Sampling cannot be trusted to: past a valley, a plateau of any height holds all the mass, and no chain need visit it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

from mcdsl import expr as ex
from mcdsl.distributions import Flat, Structure, Truncated
from mcdsl.errors import ModelError
from mcdsl.expr import Expr, Op
from mcdsl.graph import Values, Variable
from mcdsl.inference.samplers import Target

_LOG_DISTANCES = (60.0, 120.0, 180.0)  # far past any data, yet the squares of their exponentials are finite
_MOST_CELLS = 2_000_000  # rows times elements that are tried, for each variable
_MOST_ELEMENTS = 20
_ROUNDING, _LARGEST_HEIGHT = 1e-7, 1e8


def has_flat_prior(variable: Variable) -> bool:
    """Over an unbounded range."""
    laws = [
        p.distribution.distribution if isinstance(p.distribution, Truncated) else p.distribution
        for p in variable.priors
    ]
    if variable.is_reparameterised or not any(isinstance(law, Flat) for law in laws):
        return False
    return not ex.evaluate(ex.is_finite(variable.envelope[1] - variable.envelope[0]), variable.indices).all()


def may_have_improper_prior(variable: Variable) -> bool:
    is_plain = variable.structure is Structure.NONE and not (variable.discrete or variable.is_reparameterised)
    return is_plain and not all(prior.distribution.drawable for prior in variable.priors)


def refuse_if_unbounded(target: Target) -> None:
    """Raise if the density has a tail of infinite mass along one element, with the others held at some valid state."""
    for variable in filter(may_have_improper_prior, target.graph.variables):
        factors = target.graph.factors_of([variable])
        log_density = ex.without_checks(ex.add_all(factor.total for factor in factors))
        rows = sum(math.prod(row.size for row in factor.rows) for factor in factors)
        for place in range(min(variable.size, _MOST_ELEMENTS, _MOST_CELLS // (1 + rows))):
            if (end := ex.decided(_Line(variable, place, log_density, target.probe).open_end)) is not None:
                name = variable.layout.element(variable.cells[place])
                raise ModelError(
                    f"the posterior is improper: neither its prior nor the data keep '{name}' from going to {end:g}",
                    variable.span,
                    "give it a proper prior, such as a Normal, or a HalfNormal for a scale",
                )


class _Line:
    """The log density as a function of one element."""

    def __init__(self, variable: Variable, place: int, log_density: Expr, probe: Values) -> None:
        self._storage, self._place, self._log_density = variable.storage, place, log_density
        self._state = probe | {variable.storage: probe[variable.storage].copy()}
        self._lower, self._upper = (float(ex.evaluate(end, variable.indices).flat[place]) for end in variable.envelope)

    def open_end(self) -> float | None:
        """An end of the range, towards which the mass in each step of log distance never falls."""
        for end, outward in ((self._lower, -1), (self._upper, 1)):
            if end == 0 and self._slope(self._at(-outward * math.exp(-u)) - u for u in _LOG_DISTANCES) > -_ROUNDING:
                return end
            if math.isinf(end):
                if self._slope(self._at(outward * math.exp(u)) + u for u in _LOG_DISTANCES) > -_ROUNDING:
                    return end
                near = (self._at(outward * u) for u in _LOG_DISTANCES)
                if self._overflows(outward) and abs(self._slope(near)) < _ROUNDING:
                    return end
        return None

    def _overflows(self, outward: int) -> bool:
        """Whether the element is an exponent, so that far values tell nothing, with no bound that may end a plateau."""
        parts = [part for part in ex.walk(self._log_density) if self._storage in part.inputs]
        bounds = [part for part in parts if part.op in (Op.LT, Op.LE, Op.MIN, Op.MAX)]
        is_bounded = self._storage in ex.walk(bounds, lambda part: part.op is not Op.EXP)
        is_exponent = any(part.op is Op.EXP for part in parts)
        return is_exponent and not is_bounded and not math.isfinite(self._at(outward * math.exp(_LOG_DISTANCES[0])))

    def _at(self, value: float) -> float:
        self._state[self._storage].flat[self._place] = value
        return float(ex.evaluate(self._log_density, (), self._state)) if self._lower < value < self._upper else math.nan

    @staticmethod
    def _slope(heights: Iterable[float]) -> float:
        """The rise between three heights, and NaN unless they lie on a line. What rounding has ruined does not."""
        usable = list(itertools.takewhile(lambda height: abs(height) < _LARGEST_HEIGHT, heights))
        if len(usable) < 3 or abs(usable[0] - 2 * usable[1] + usable[2]) > _ROUNDING:
            return math.nan
        return usable[1] - usable[0]
