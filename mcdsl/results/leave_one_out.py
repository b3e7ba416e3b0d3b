"""How well a model predicts each observation from the others: PSIS-LOO (Vehtari, Gelman and Gabry 2017), by ArviZ."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcdsl import expr as ex
from mcdsl.errors import ModelError
from mcdsl.results.diagnostics import diagnose
from mcdsl.results.export import for_arviz, imported_arviz, require
from mcdsl.results.groups import INDEX_NAMES, joined
from mcdsl.results.quantity import Floats, Quantity

if TYPE_CHECKING:
    from mcdsl.graph import ModelGraph
    from mcdsl.results.result import Result

_MOST_VALUES = 1 << 27  # of rows x draws: 1 GB
_BLOCK_VALUES = 1 << 21  # ArviZ makes several copies of what it is given
_FEWEST_DRAWS, _MOST_DRAWS = 100, 20_000
_ROWS_FOR_EFFICIENCY = 200
_ROUNDING = 1e-10


class LeaveOneOut(NamedTuple):
    """The arrays have one value for each observation."""

    elpd: Floats
    penalty: Floats  # how much better the fit to it is for having seen it; these add up to p_loo
    pareto_k: Floats
    draws: int  # 0 for a model without unknowns, which needs none

    @property
    def threshold(self) -> float:
        """Past this k, so many draws do not give a reliable estimate (Vehtari et al. 2024)."""
        return min(1 - 1 / math.log10(self.draws), 0.7) if self.draws else 0.7

    @property
    def unreliable(self) -> int:
        return int(np.sum(~(self.pareto_k <= self.threshold)))


def check_available() -> None:
    require("comparing models", "arviz", "arviz")


def estimate(result: Result, order: Sequence[str]) -> LeaveOneOut:
    """For the observations of the arrays named in `order`, end to end."""
    graph = result.fit.graph
    if not graph.variables:
        exact = {each.name: each.draws.ravel() for each in _fixed_log_likelihood(graph)}
        elpd = np.concatenate([exact[name] for name in order])
        return LeaveOneOut(elpd, np.zeros_like(elpd), np.full_like(elpd, -np.inf), 0)
    check_available()
    rows = sum(len(each.cells) for each in graph.observations)
    if rows * _FEWEST_DRAWS > _MOST_VALUES:
        message = f"leave-one-out takes at most {_MOST_VALUES // _FEWEST_DRAWS:,} observations, and there are {rows:,}"
        raise ModelError(message, hint="compare the models on a sample of the rows")
    most = math.ceil(min(_MOST_DRAWS, _MOST_VALUES // rows) / result.chains)
    draws = result.chains * min(most, math.ceil(result.draws / result.fit.stride))
    if draws < _FEWEST_DRAWS:
        raise ModelError(f"leave-one-out needs at least {_FEWEST_DRAWS} draws, and there are {draws}")
    by_name, step = {each.name: each.draws for each in result.fit.log_likelihood(most)}, _BLOCK_VALUES // draws
    blocks = [by_name[name][:, :, at : at + step] for name in order for at in range(0, by_name[name].shape[2], step)]
    efficiency = _relative_efficiency(blocks, math.ceil(rows / _ROWS_FOR_EFFICIENCY))
    elpd, penalty, pareto_k = np.concatenate([_pointwise(block, efficiency) for block in blocks], axis=1)
    return LeaveOneOut(elpd, penalty, pareto_k, draws)


def _fixed_log_likelihood(graph: ModelGraph) -> list[Quantity]:
    parts = []
    for each in graph.observations:
        name, shape, labels, *_ = each.layout
        values = ex.evaluate(ex.without_checks(each.log_density), each.rows).reshape(1, 1, -1)
        parts.append(Quantity(name, values, shape, each.cells[:, 0], labels))
    return joined(parts)


def _pointwise(log_likelihood: Floats, efficiency: float) -> Floats:
    """The elpd, penalty and Pareto k of each row of (chain, draw, row)."""
    from scipy.special import logsumexp

    if not np.isfinite(log_likelihood).all():
        raise ModelError("the log likelihood of an observation is not finite at some draws")
    size = math.prod(log_likelihood.shape[:2])
    fitted = logsumexp(log_likelihood, axis=(0, 1)) - math.log(size)
    # A row that reads no unknown, or only discrete ones, may have its largest weight all through the tail. There is
    # then nothing to smooth, and ArviZ fails to, so the plain importance sampling estimate stands.
    tail = min(size / 5, 3 * math.sqrt(size / efficiency))
    is_flat = np.sum(log_likelihood <= log_likelihood.min(axis=(0, 1)) + _ROUNDING, axis=(0, 1)) >= tail - 1
    elpd, pareto_k = np.empty_like(fitted), np.full_like(fitted, -np.inf)
    if is_flat.any():
        elpd[is_flat] = math.log(size) - logsumexp(-log_likelihood[:, :, is_flat], axis=(0, 1))
    if not is_flat.all():
        elpd[~is_flat], pareto_k[~is_flat] = _smoothed(log_likelihood[:, :, ~is_flat], efficiency)
    return np.array([elpd, fitted - elpd, pareto_k])


def _relative_efficiency(blocks: Sequence[Floats], every: int) -> float:
    """Effective draws for each draw, which sets the length of the tail. ArviZ takes one value for all rows."""
    chains, draws, _ = blocks[0].shape
    ess = np.concatenate([each.ess_bulk for each in diagnose([block[:, :, ::every] for block in blocks])])
    known = ess[np.isfinite(ess)]
    return float(known.mean()) / (chains * draws) if len(known) else 1.0


def _smoothed(log_likelihood: Floats, efficiency: float) -> tuple[Floats, Floats]:
    import xarray as xr

    dataset = xr.Dataset({"y": ((*INDEX_NAMES, "row"), log_likelihood)})
    data, loo = for_arviz(xr.DataTree.from_dict({"log_likelihood": dataset})), imported_arviz().loo
    with warnings.catch_warnings(action="ignore"):  # about k, which the comparison reports itself
        if isinstance(data, xr.DataTree):
            found = loo(data, pointwise=True, reff=efficiency)
            return found.elpd_i.values, found.pareto_k.values
        found = loo(data, pointwise=True, reff=efficiency, scale="log")
        return found.loo_i.values, found.pareto_k.values
