"""Finding a state of positive density. Only the elements that a failing row reads are tried again."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.analysis.blanket import Blanket
from mcdsl.analysis.conditional import conditional_range
from mcdsl.analysis.unconstrained import from_free_values
from mcdsl.distributions import Multinomial, Structure
from mcdsl.errors import ModelError
from mcdsl.expr import Expr, Tensor
from mcdsl.graph import Factor, ModelGraph, Proofs, Values, Variable
from mcdsl.graph.accesses import cells_read
from mcdsl.graph.factors import violation
from mcdsl.graph.guards import first_where
from mcdsl.native.linear_algebra import CHOLESKY

_ROUNDS = 300
_ROUNDS_NEAR_ORIGIN = 8


def find_valid_state(
    graph: ModelGraph,
    random: np.random.Generator,
    proposed: Values | None = None,
    fixed: Collection[Expr] = (),
    is_valid: Callable[[Values], bool] | None = None,
) -> Values:
    """Keep what is valid of `proposed`, where NaN means no proposal, and all of the storages in `fixed`.

    `is_valid` is a quicker way to find that no row fails.
    """
    state: Values = {}
    for variable in graph.variables:
        state[variable.storage] = np.array(
            (proposed or {}).get(variable.storage, np.full(variable.storage.shape, np.nan))
        )
        if variable.storage not in fixed:
            outside = ~ex.evaluate(variable.is_inside, variable.indices, state)
            if outside.any():
                _redraw(variable, state, np.asarray(outside), _own_range(variable, state), random, 2.0)
    ranges: dict[Variable, tuple[Expr, Expr]] = {}
    proofs: Proofs | None = None
    judged: set[Expr] = set()
    for attempt in range(_ROUNDS):
        suspects = [] if is_valid and is_valid(state) else graph.factors
        failures = [(factor, rows) for factor in suspects if (rows := _failing_rows(factor, state)).size]
        if not failures:
            assert_identities(graph, state)
            return state
        # A broken constraint explains a density that is undefined, so it is mended first.
        failures = [failure for failure in failures if failure[0].requirement] or failures
        proofs = proofs or Proofs(graph.variables)
        for factor, rows in failures:
            if factor.requirement and factor.log_density not in judged:
                judged.add(factor.log_density)
                _refuse_if_impossible(graph, factor, rows, proofs)
        blamed = {v: cells for v in graph.variables if v.storage not in fixed and (cells := _blamed(v, failures)).any()}
        if not blamed:
            break
        width = 2.0 if attempt < _ROUNDS_NEAR_ORIGIN else 10 ** random.uniform(-2, 1 + 3 * random.random() ** 4)
        for variable, cells in blamed.items():
            if len(blamed) > 1 and random.random() < 0.4:
                continue
            if variable not in ranges:
                blanket = Blanket(variable, [f for f in graph.factors_of([variable]) if f.requirement])
                ranges[variable] = conditional_range(blanket, proofs)[:2]
            lower, upper = (ex.evaluate(end, variable.indices, state) for end in ranges[variable])
            is_usable = (lower <= upper if variable.discrete else lower < upper) & (random.random() < 0.8)
            own_lower, own_upper = _own_range(variable, state)
            ends = np.where(is_usable, lower, own_lower), np.where(is_usable, upper, own_upper)
            if variable.discrete and attempt >= _ROUNDS_NEAR_ORIGIN and random.random() < 0.4:
                # Many counts that share a small total fit only near their least values, where chance never puts all.
                ends = ends[0], np.where(np.isfinite(ends[0]), np.ceil(ends[0]), ends[1])
            _redraw(variable, state, cells, ends, random, width)
    raise _no_start(graph, failures[0][0], state, fixed)


def assert_identities(graph: ModelGraph, state: Values) -> None:
    for factor in graph.identities:
        if (row := first_where(factor.log_density < 0, state)) is not None:
            raise ModelError(violation(factor, row, state), factor.span)


def _failing_rows(factor: Factor, state: Values) -> NDArray[np.intp]:
    is_sound = np.isfinite(ex.evaluate(factor.log_density, factor.rows, state))
    return np.zeros(0, np.intp) if is_sound.all() else np.flatnonzero(~is_sound)


def _blamed(variable: Variable, failures: list[tuple[Factor, NDArray[np.intp]]]) -> NDArray[np.bool_]:
    cells = np.zeros(variable.storage.shape, bool)
    for factor, rows in failures:
        if variable.storage in factor.log_density.inputs:
            cells.flat[cells_read(factor.log_density, variable.storage, factor.rows, rows)] = True
    return cells


def _so_far(expr: Expr, over: Sequence[Expr], state: Values) -> NDArray[Any]:
    """Its values, which are NaN where they read a variable that has none yet."""
    expr = ex.without_checks(expr)
    return ex.evaluate(expr, over, {leaf: state.get(leaf, np.full(leaf.shape, np.nan)) for leaf in expr.inputs})


def _own_range(variable: Variable, state: Values) -> tuple[NDArray[Any], NDArray[Any]]:
    """The bounds that its prior gives, or its envelope where those cannot be worked out yet."""
    widest = [ex.evaluate(end, variable.indices) for end in variable.envelope]
    lower, upper = (_so_far(end, variable.indices, state) for end in (variable.lower, variable.upper))
    return np.where(lower <= upper, lower, widest[0]), np.where(lower <= upper, upper, widest[1])


def _redraw(
    variable: Variable,
    state: Values,
    cells: NDArray[np.bool_],
    ends: tuple[NDArray[Any], NDArray[Any]],
    random: np.random.Generator,
    width: float,
) -> None:
    """New values for some cells, within `width` of the middle of the free scale."""
    lower, upper = ends[0][cells], ends[1][cells]
    if variable.discrete:
        lower, upper = np.ceil(lower), np.floor(upper) + 1
    u = random.uniform(-width, width, len(lower))
    u = np.where(np.isfinite(lower) | np.isfinite(upper), np.clip(u, -25, 25), u)
    values = from_free_values(lower, upper, u)
    state[variable.storage][cells] = np.minimum(np.floor(values), upper - 1) if variable.discrete else values
    for prior in variable.priors:
        if isinstance(prior.value, Tensor) and prior.value.body.op is ex.Op.READ:
            events = variable.events(prior)
            current = state[variable.storage].flat[events]
            if isinstance(prior.distribution, Multinomial):
                over = (*prior.rows, *prior.value.indices)
                chances = _so_far(prior.distribution.p[prior.value.indices], over, state).reshape(events.shape)
                totals = _own_range(variable, state)[1].flat[events[:, 0]]  # each count's upper bound is the total
                current = _with_totals(current, totals, cells.flat[events], ~(chances == 0), random)
            state[variable.storage].flat[events] = _with_structure(variable.structure, current)


def _with_totals(
    counts: NDArray[Any],
    totals: NDArray[Any],
    is_new: NDArray[np.bool_],
    is_possible: NDArray[np.bool_],
    random: np.random.Generator,
) -> NDArray[Any]:
    """Rows of counts with the right totals. Counts that were just chosen stay, if the others can make up the rest."""
    counts = counts * is_possible
    for row in np.flatnonzero((counts.sum(axis=-1) != totals) & (totals >= 0) & (totals < 2**53)):
        own, free = counts[row], is_possible[row] & ~is_new[row]
        if not free.any() or own[~free].sum() > totals[row]:
            free = np.full(len(own), True)
        weights = own[free] if own[free].any() else is_possible[row, free]
        if weights.any():
            own[free] = random.multinomial(int(totals[row] - own[~free].sum()), weights / weights.sum())
    return np.asarray(counts)


def _with_structure(structure: Structure, events: NDArray[Any]) -> NDArray[Any]:
    """Nearby values that meet the constraint. Those that meet it already stay as they are."""
    if structure is Structure.ORDERED:
        return np.sort(events, axis=-1)
    if structure is Structure.SIMPLEX:
        return np.asarray(events / events.sum(axis=-1, keepdims=True))
    if structure in (Structure.COVARIANCE, Structure.CORRELATION):
        return np.array([_as_covariance(matrix, structure is Structure.CORRELATION) for matrix in events])
    return events


def _as_covariance(matrix: NDArray[Any], has_unit_diagonal: bool) -> NDArray[Any]:
    is_scaled = not has_unit_diagonal or (matrix.diagonal() == 1).all()
    if is_scaled and np.allclose(matrix, matrix.T, 1e-12, 0) and np.isfinite(CHOLESKY.evaluate(matrix)).all():
        return matrix
    gram = matrix @ matrix.T
    gram += np.diag(gram.diagonal())  # keeps it far from singular
    if has_unit_diagonal:
        gram /= np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
        np.fill_diagonal(gram, 1)
    return np.asarray(gram)


def _refuse_if_impossible(graph: ModelGraph, factor: Factor, failing: NDArray[np.intp], proofs: Proofs) -> None:
    """Raise if a row of an inequality fails over the whole range of the unknowns, and give the widest bound."""
    assert factor.requirement is not None
    condition, limit = map(ex.without_checks, (factor.requirement.condition, factor.requirement.witness))
    if condition.op not in (ex.Op.LE, ex.Op.LT) or limit not in condition.args or condition.free - set(factor.rows):
        return
    hopeless = failing[proofs.intervals(condition, factor.rows)[1].flat[failing] == 0]
    if hopeless.size:
        widest = proofs.intervals(limit, factor.rows)[condition.args.index(limit)]
        row = dict(zip(factor.rows, map(int, np.unravel_index(hopeless[0], widest.shape)), strict=True))
        requirement = factor.requirement._replace(witness=ex.const(float(widest.flat[hopeless[0]])))
        cause = violation(factor._replace(requirement=requirement), row)
        if names := ", ".join(variable.name for variable in graph.variables if variable.storage in condition.inputs):
            cause += f", even with the most favourable {names}"
        raise ModelError(cause, factor.span, "check the data against the priors' ranges")


def _no_start(graph: ModelGraph, factor: Factor, state: Mapping[Expr, Any], fixed: Collection[Expr]) -> ModelError:
    row = first_where(~ex.is_finite(factor.log_density), dict(state)) or {}
    if factor.requirement is not None:
        cause = violation(factor, row, dict(state))
    else:
        what = "this factor" if factor.subject is None else factor.subject.describe(row)
        cause = f"{what} has zero or undefined density"
    involved = [variable for variable in graph.variables if variable.storage in factor.log_density.inputs]
    if not involved:
        return ModelError(cause, factor.span)
    if chosen := [variable.name for variable in involved if variable.storage in fixed]:
        return ModelError(f"the start given for {', '.join(chosen)} is not valid: {cause}", factor.span)
    names = ", ".join(variable.name for variable in involved)
    hint = "check the data against the priors' ranges, or give a start with --init"
    return ModelError(f"no values of {names} were found that fit; at the last try, {cause}", factor.span, hint)
