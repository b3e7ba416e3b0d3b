"""The starts that a user gives, by name or in a file for each chain."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.analysis import find_valid_state
from mcdsl.data import Entry, from_python, match_names, read_file
from mcdsl.distributions import Structure
from mcdsl.errors import ModelError, did_you_mean
from mcdsl.graph import ModelGraph, Values, Variable, literal

_ROUNDED_SUM = 0.02


class Starts(NamedTuple):
    of_chains: list[Values]
    for_planning: Values  # the planner integrates none of these out
    notes: list[str]


class InitialValues(NamedTuple):
    sources: Sequence[object] = ()  # a path or a mapping for each chain, or one for all
    by_name: Mapping[str, Any] = {}  # a list has a start for each chain; these replace those of the sources

    @staticmethod
    def of(init: object) -> InitialValues:
        if isinstance(init, InitialValues):
            return init
        if init is None or isinstance(init, Mapping):
            return InitialValues(by_name=init or {})
        return InitialValues(init if isinstance(init, list | tuple) else [init])

    @property
    def chains(self) -> int | None:
        """How many they ask for, if they do."""
        most = max(map(len, [self.sources, *self._listed.values()]))
        return most if most > 1 else None

    @property
    def _listed(self) -> dict[str, Sequence[Any]]:
        return {name: given if isinstance(given, list | tuple) else [given] for name, given in self.by_name.items()}

    def starts(self, graph: ModelGraph, defined: Collection[str], chains: int, seed: int) -> Starts:
        """`defined` has the names on the left of the model's statements."""
        if len(self.sources) not in (0, 1, chains):
            message = f"--init gives {len(self.sources)} sets of starts, but there are {chains} chains"
            raise ModelError(message, hint="give one for each chain, or one for all")
        notes: list[str] = []
        read = [_from_entries(graph, defined, read_starts(source), notes) for source in self.sources] or [{}]
        named = _from_names(graph, self._listed, chains)
        random = np.random.default_rng(seed)
        starts = [_completed(graph, read[chain % len(read)] | named[chain], random) for chain in range(chains)]
        # Files name every variable, as BUGS requires, which is no reason to give up integrating any out.
        is_optional = any(read) and _starts_unaided(graph)
        planned = {storage: values for storage, values in starts[0].items() if storage in named[0] or not is_optional}
        return Starts(starts, planned, list(dict.fromkeys(notes)))


def read_starts(source: object) -> list[Entry]:
    entries = read_file(Path(source)) if isinstance(source, str | os.PathLike) else from_python(source, "init")
    return [entry for entry in entries if not entry.name.startswith(".RNG.")]


def _variables(graph: ModelGraph, name: str) -> list[Variable]:
    return [variable for variable in graph.variables if variable.layout.name == name]


def _not_latent(graph: ModelGraph, name: str, origin: str) -> ModelError:
    hint = did_you_mean(name, (variable.layout.name for variable in graph.variables))
    hint = "it is observed, so it needs no start" if name in graph.observed else hint
    return ModelError(f"{origin} names '{name}', which is not an unobserved random variable", hint=hint)


def _from_names(graph: ModelGraph, init: Mapping[str, Sequence[Any]], chains: int) -> list[Values]:
    starts: list[Values] = [{} for _ in range(chains)]
    for name, given in init.items():
        if not (variables := _variables(graph, name)):
            raise _not_latent(graph, name, "--init")
        if len(given) not in (1, chains):
            raise ModelError(f"--init gives '{name}' {len(given)} starts, but there are {chains} chains")
        for chain, start in enumerate(starts):
            value = given[chain % len(given)]
            array = literal(value, f"--init {name}") if isinstance(value, str) else np.asarray(value)
            start.update({v.storage: v.values_from(array, "start", may_be_missing=True) for v in variables})
    return starts


def _from_entries(graph: ModelGraph, defined: Collection[str], entries: Sequence[Entry], notes: list[str]) -> Values:
    matched, start = match_names(entries, defined), {}
    for entry in entries:
        if entry not in matched.values():
            notes.append(f"the start for '{entry.name}' is not used, as the model has no such variable")
    for name, entry in matched.items():
        array, variables = entry.numbers(), _variables(graph, name)
        if not variables and not np.isnan(array).all():
            if name in graph.observed:
                raise _not_latent(graph, name, entry.origin)
            notes.append(f"the start for '{name}' is not used, as the model computes it")
        for variable in variables:
            given = array.reshape(()) if array.size == 1 else array
            if (inside := _off_the_bounds(variable, given)) is not given:
                notes.append(f"a start for '{name}' is on the edge of its range, and was left to the usual start")
            try:
                values = variable.values_from(inside, "start", may_be_missing=True)
            except ModelError as error:
                raise ModelError(f"{entry.origin}: {error.message}", error.span, error.hint) from None
            start[variable.storage] = _summing_to_one(variable, values)
    return start


def _off_the_bounds(variable: Variable, array: NDArray[np.float64]) -> NDArray[np.float64]:
    """With NaN for a value such as 0 under dunif(0, 10). BUGS starts there, but it is infinite on the free scale."""
    if variable.discrete or array.shape not in ((), variable.layout.shape):
        return array
    whole = np.array(np.broadcast_to(array, variable.layout.shape))
    lower, upper = (np.ravel(ex.evaluate(end, variable.indices)) for end in variable.envelope)
    values = whole.flat[variable.cells]
    edges = variable.cells[np.isfinite(values) & ((values == lower) | (values == upper))]
    whole.flat[edges] = np.nan
    return whole if edges.size else array


def _summing_to_one(variable: Variable, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Probabilities are typed rounded, as in c(0.33, 0.33, 0.33)."""
    if variable.structure is Structure.SIMPLEX:
        for events in map(variable.events, variable.priors):
            sums = values.flat[events].sum(axis=-1, keepdims=True)
            values.flat[events] = values.flat[events] / np.where(np.abs(sums - 1) <= _ROUNDED_SUM, sums, 1)
    return values


def _completed(graph: ModelGraph, start: Values, random: np.random.Generator) -> Values:
    """A variable is started wholly or not at all, so the gaps in one get random values that fit the rest."""
    start = {storage: values for storage, values in start.items() if not np.isnan(values).all()}
    whole = {storage for storage, values in start.items() if not np.isnan(values).any()}
    if len(whole) == len(start):
        return start
    state = find_valid_state(graph, random, start, whole)
    return {storage: state[storage] for storage in start}


def _starts_unaided(graph: ModelGraph) -> bool:
    try:
        find_valid_state(graph, np.random.default_rng(0))  # no plan depends on the seed
    except ModelError:
        return False
    return True
