"""A result as an xarray tree in ArviZ's layout, which is also what a netCDF file holds."""

from __future__ import annotations

import io
import math
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mcdsl.naming import element_names
from mcdsl.results import groups, storage
from mcdsl.results.groups import INDEX_NAMES, Group, apart_from, storable
from mcdsl.results.quantity import Floats, Quantity

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_STATISTIC_TYPES = {"diverging": bool, "n_steps": np.int64}
# ArviZ 1.x needs an axis of observations in these, even for one.
_OF_OBSERVATIONS = ("observed_data", "log_likelihood", "posterior_predictive", "prior_predictive")
_SPARE_BYTES = 1 << 16
_WRITTEN_WHOLE = ("sample_stats", "observed_data", "constant_data")
_OF_A_TRANSITION = ("energy", "acceptance_rate")


def of_result(result: Result, include: Collection[str]) -> xr.DataTree:
    """The draws are not copied, so discrete ones are still doubles. Their encoding has the type that they should be."""
    drawn = groups.at_posterior_draws(result, include) | {"warmup_posterior": Group(result.warmup_draws)}
    if "prior" in include:
        drawn |= groups.at_prior_draws(result)
    datasets = {name: _dataset(group, name in _OF_OBSERVATIONS) for name, group in drawn.items()}
    datasets["sample_stats"] = _sample_stats(result)
    for name, fixed in ("observed_data", result.fit.observed()), ("constant_data", _constants(result)):
        if fixed:
            one_draw = _as_encoded(_dataset(Group(fixed), name in _OF_OBSERVATIONS))
            datasets[name] = one_draw.isel(chain=0, draw=0, drop=True, missing_dims="ignore")
    attrs = {
        "inference_library": "mcdsl",
        "inference_library_version": version("mcdsl"),
        "seed": result.seed,
        "tuning_steps": result.warmup,
        "converged": int(result.converged),  # netCDF has no truth values
        "interrupted": int(result.interrupted),
        "problems": storable("\n".join(result.problems)),
    }
    filled = {name: dataset.assign_attrs(attrs) for name, dataset in datasets.items() if dataset}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **filled})


def with_integers(tree: xr.DataTree) -> xr.DataTree:
    for name, node in list(tree.children.items()):
        tree[name] = xr.DataTree(_as_encoded(node.to_dataset()))
    return tree


def _as_encoded(dataset: xr.Dataset) -> xr.Dataset:
    for name, array in list(dataset.data_vars.items()):
        if "dtype" in array.encoding:
            storage.copy(integers := storage.allocate(array.shape, np.int64), array.data)
            dataset[name] = array.dims, integers
    return dataset


def write(tree: xr.DataTree, path: Path) -> None:
    """xarray would copy each array whole, so it lays out all but the draws, which then follow in pieces.

    HDF5 may crash the process after a write has failed. So it works in memory, and then only on disk that is reserved.
    """
    import h5netcdf  # type: ignore[import-untyped]
    import h5py  # type: ignore[import-untyped]

    outline, drawn = io.BytesIO(), dict[tuple[str, str], xr.DataArray]()
    for group in [name for name in tree.children if name not in _WRITTEN_WHOLE]:
        dataset = tree[group].to_dataset()
        drawn |= {(group, str(name)): array for name, array in dataset.data_vars.items()}
        tree[group] = xr.DataTree(dataset.drop_vars(list(dataset.data_vars)))
    tree.to_netcdf(outline, engine="h5netcdf")
    with h5netcdf.File(outline, "r+") as file:
        for (group, name), array in drawn.items():
            kind, blank = (np.int64, None) if "dtype" in array.encoding else (np.float64, np.nan)
            file[group].create_variable(name, array.dims, kind, fillvalue=blank, fill_time="never")
    with path.open("w+b") as stream:
        size = len(outline.getvalue()) + sum(array.nbytes for array in drawn.values())
        storage.reserve(stream, path.parent, size + _SPARE_BYTES)
        stream.seek(0)
        stream.write(outline.getvalue())
        with h5py.File(stream, "r+") as file:  # closing it gives back what is spare
            for (group, name), array in drawn.items():
                stored = file[group][name]
                for at in storage.pieces(array.data) if array.size else ():
                    stored[at] = np.ascontiguousarray(array.data[at], stored.dtype)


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
        values = quantity.draws.reshape(chains, draws, *map(len, axes.values()))
        encoding = {"dtype": np.int64} if quantity.discrete and _are_integers(quantity.draws) else {}
        variables[name] = xr.Variable((*INDEX_NAMES, *dims), values, encoding=encoding)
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


def _are_integers(draws: Floats) -> bool:
    """ArviZ knows a discrete variable by its type, but no value may change for that."""
    with np.errstate(invalid="ignore"):
        return all(np.array_equal(draws[at].astype(np.int64), draws[at]) for at in storage.pieces(draws))
