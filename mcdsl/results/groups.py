"""What a result hands on, in groups that have ArviZ's names."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcdsl.errors import ModelError, did_you_mean
from mcdsl.naming import Names, listed
from mcdsl.results import storage
from mcdsl.results.quantity import Quantity

if TYPE_CHECKING:
    from mcdsl.results.result import Result

OPTIONAL = ("log_likelihood", "posterior_predictive", "prior")
INDEX_NAMES = ("chain", "draw")


class Group(NamedTuple):
    quantities: Sequence[Quantity]
    stride: int = 1  # they are known at every so many draws, from the first


def requested(include: Names) -> list[str]:
    names = listed(include)
    for name in names:
        if name not in OPTIONAL:
            hint = did_you_mean(name, OPTIONAL) or f"the choices are {', '.join(OPTIONAL)}"
            raise ModelError(f"cannot include {name!r}: there is no such group", hint=hint)
    return names


def at_posterior_draws(result: Result, include: Collection[str]) -> dict[str, Group]:
    """The groups that can share a table, with one row for each draw."""
    groups = {"posterior": Group([each.quantity for each in result.reported])}
    if result.predictions is not None:
        groups["predictions"] = Group(result.predictions.quantities, result.fit.stride)
    if result.draws and "log_likelihood" in include:
        groups["log_likelihood"] = Group(result.fit.log_likelihood(), result.fit.stride)
    if result.draws and "posterior_predictive" in include:
        groups["posterior_predictive"] = Group(result.fit.replicates(), result.fit.stride)
    return groups


def column_names(groups: dict[str, Group], leading: Sequence[str]) -> list[str]:
    """`leading`, and then a distinct name for each element."""
    columns = [*leading]
    for title, group in groups.items():
        prefix = "" if title == "posterior" else f"{title}."
        names = [storable(prefix + name) for quantity in group.quantities for name in quantity.names()]
        columns += apart_from(set(columns), names)
    return columns


def at_prior_draws(result: Result) -> dict[str, Group]:
    """The prior has the posterior's elements, and the prior predictive has the observed ones."""
    prior = result.fit.prior()
    wanted = {"prior": [each.quantity for each in result.reported], "prior_predictive": result.fit.observed()}
    return {name: Group(_elements_of(elements, prior)) for name, elements in wanted.items()}


def _elements_of(wanted: Sequence[Quantity], quantities: Sequence[Quantity]) -> list[Quantity]:
    cells, parts = {each.name: each.cells for each in wanted}, []
    for each in quantities:
        if (kept := np.isin(each.cells, cells.get(each.name, []))).all():
            parts.append(each)
        elif kept.any():
            draws = storage.picked(each.draws, np.flatnonzero(kept))
            parts.append(dataclasses.replace(each, draws=draws, cells=each.cells[kept]))
    return parts


def joined(quantities: Sequence[Quantity]) -> list[Quantity]:
    """One quantity for each array, in the order of its cells, however many statements it has."""
    arrays = []
    for name in dict.fromkeys(quantity.name for quantity in quantities):
        first, *others = parts = [quantity for quantity in quantities if quantity.name == name]
        cells = np.concatenate([part.cells for part in parts])
        if others or np.any(np.diff(cells) < 0):
            order, draws = np.argsort(cells), storage.allocate((*first.draws.shape[:2], len(cells)))
            for at in storage.pieces(draws):
                draws[at] = np.concatenate([part.draws[at] for part in parts], axis=2)[:, :, order]
            discrete = all(part.discrete for part in parts)
            first = dataclasses.replace(first, draws=draws, cells=cells[order], discrete=discrete)
        arrays.append(first)
    return arrays


def apart_from(taken: Collection[str], names: Sequence[str]) -> list[str]:
    """`names`, with underscores after any that is taken."""
    used = {*taken, *names}

    def free(name: str) -> str:
        while name in used:
            name += "_"
        return name

    return [free(name) if name in taken else name for name in names]


def storable(text: str) -> str:
    """With escapes for what UTF-8 or a C string cannot hold: lone surrogates and NUL."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")
