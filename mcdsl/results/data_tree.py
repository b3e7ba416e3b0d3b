"""A result as an xarray tree in ArviZ's layout, which is also what a netCDF file holds."""

from __future__ import annotations

import math
from collections.abc import Collection
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mcdsl.naming import element_names
from mcdsl.results import groups
from mcdsl.results.groups import INDEX_NAMES, Group, apart_from, storable
from mcdsl.results.quantity import Floats, Quantity

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_STATISTIC_TYPES = {"diverging": bool, "n_steps": np.int64}
# ArviZ 1.x needs an axis of observations in these, even for one.
_OF_OBSERVATIONS = ("observed_data", "log_likelihood", "posterior_predictive", "prior_predictive")
_OF_A_TRANSITION = ("energy", "acceptance_rate")


def of_result(result: Result, include: Collection[str]) -> xr.DataTree:
    drawn = groups.at_posterior_draws(result, include) | {"warmup_posterior": Group(result.warmup_draws)}
    if "prior" in include:
        drawn |= groups.at_prior_draws(result)
    datasets = {name: _dataset(group, name in _OF_OBSERVATIONS) for name, group in drawn.items()}
    datasets["sample_stats"] = _sample_stats(result)
    for name, fixed in ("observed_data", result.fit.observed()), ("constant_data", _constants(result)):
        if fixed:
            one_draw = _dataset(Group(fixed), name in _OF_OBSERVATIONS)
            datasets[name] = one_draw.isel(chain=0, draw=0, drop=True, missing_dims="ignore")
    attrs = {
        "inference_library": "mcdsl",
        "inference_library_version": version("mcdsl"),
        "seed": result.seed,
        "tuning_steps": result.warmup,
        "converged": int(result.converged),  # netCDF has no truth values
        "problems": storable("\n".join(result.problems)),
    }
    filled = {name: dataset.assign_attrs(attrs) for name, dataset in datasets.items() if dataset}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **filled})


def _constants(result: Result) -> list[Quantity]:
    arrays = {name: (value, result.value_labels[name]) for name, value in result.values.items()}
    for name, report in result.markov.items():
        states = tuple(map(str, report.states))
        if report.stationary is not None:
            arrays[f"{name}.stationary"] = report.stationary, (None, states)
        if report.final is not None:
            arrays[f"{name}.final"] = report.final, (states,)
    return [
        Quantity(name, value.reshape(1, 1, -1), value.shape, np.arange(value.size), labels)
        for name, (value, labels) in arrays.items()
    ]


def _sample_stats(result: Result) -> xr.Dataset:
    if not result.draws:
        return xr.Dataset()
    statistics = {name: each.astype(_STATISTIC_TYPES.get(name, float)) for name, each in result.sample_stats.items()}
    if "n_steps" in statistics:
        for name in statistics.keys() & _OF_A_TRANSITION:
            statistics[name][statistics["n_steps"] == 0] = np.nan
    statistics["lp"] = np.full((result.chains, result.draws), np.nan)
    statistics["lp"][:, :: result.fit.stride] = result.fit.log_density().draws[:, :, 0]
    coords = {"chain": np.arange(result.chains), "draw": np.arange(result.draws)}
    return xr.Dataset({name: (INDEX_NAMES, values) for name, values in statistics.items()}, coords)


def _dataset(group: Group, needs_axis: bool) -> xr.Dataset:
    quantities = [each for each in groups.joined(group.quantities) if len(each.cells)]
    if not quantities:
        return xr.Dataset()
    chains, draws, _ = quantities[0].draws.shape
    coords: dict[str, NDArray[Any]] = {"chain": np.arange(chains), "draw": np.arange(draws) * group.stride}
    names, variables = apart_from(INDEX_NAMES, [each.name for each in quantities]), {}
    for name, quantity in zip(names, quantities, strict=True):
        axes = _axes(quantity) or ({"dim_0": np.array([1])} if needs_axis else {})
        dims = apart_from(names, [f"{name}_{suffix}" for suffix in axes])
        coords.update(zip(dims, axes.values(), strict=True))
        values = _whole(quantity.draws) if quantity.discrete else quantity.draws
        variables[name] = (*INDEX_NAMES, *dims), values.reshape(chains, draws, *map(len, axes.values()))
    return xr.Dataset(variables, coords)


def _axes(quantity: Quantity) -> dict[str, NDArray[Any]]:
    """Coordinates for just the cells that it has, since ArviZ cannot skip a NaN. If they are no block, one axis."""
    if not quantity.shape:
        return {}
    along = [np.unique(positions) for positions in np.unravel_index(quantity.cells, quantity.shape)]
    if math.prod(map(len, along)) > len(quantity.cells):
        subscripts = element_names("", quantity.shape, quantity.cells, quantity.labels)
        return {"cell": _text([subscript[1:-1] for subscript in subscripts])}
    return {
        f"dim_{axis}": positions + 1 if labels is None else _text([labels[i] for i in positions])
        for axis, (positions, labels) in enumerate(zip(along, quantity.labels, strict=True))
    }


def _text(labels: list[str]) -> NDArray[Any]:
    return np.array([storable(label) for label in labels], dtype=object)


def _whole(draws: Floats) -> NDArray[Any]:
    """As integers, by which ArviZ knows a discrete variable, unless that would change a value."""
    with np.errstate(invalid="ignore"):
        integers = draws.astype(np.int64)
    return integers if np.array_equal(integers, draws) else draws
