"""The data of a fit with new rows after its own, so that every old element keeps its meaning."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl.data import Entry, label_text, match_names
from mcdsl.data.objects import ObjectEntry
from mcdsl.errors import ModelError
from mcdsl.graph import ModelGraph
from mcdsl.graph.outline import Outline


class _Joined(ObjectEntry):
    """Messages still name the file and row that each cell came from."""

    def __init__(self, name: str, old: Entry, new: Entry | None, added: NDArray[Any], skipped: int = 0) -> None:
        super().__init__(name, (new or old).origin, np.concatenate([old.values(), added]))
        self._old, self._new, self._skipped = old, new, skipped

    def place(self, flat_index: int) -> str:
        beyond = flat_index - self._old.values().size
        if beyond < 0:
            return self._old.place(flat_index)
        return self._new.place(self._skipped + beyond) if self._new else f"new row {beyond + 1}"


class NewRows:
    """`entries` has each name's data. `added` gives, for each number of fitted rows, how many follow them.

    A column that is as long as no outcome is a table, such as a covariate of the groups. Rows refer to its entries by
    number, so it must be given whole, for those numbers to have one meaning.
    """

    def __init__(self, outline: Outline, graph: ModelGraph, new: list[Entry]) -> None:
        fitted, observed = graph.supplied, graph.observed
        transformed = outline.read_by_observations | outline.ancestors(outline.read_by_observations, of_factors=False)
        outcomes = {name for name in observed if name not in outline.ancestors(set(observed) - {name}, False)}
        outcomes |= transformed - outline.ancestors(observed)
        ends = outcomes | {name for name in observed if outline.ancestors([name], False) >= set(observed)}
        self._lengths = {n for name in ends & fitted.keys() for n in fitted[name].values().shape[:1]}
        given = match_names(new, fitted)
        for name in given:
            given[name].index_with(fitted[name].values().ndim)
        self._grown: dict[int, int] = {}
        tails = {name: self._tail(name, fitted[name], entry) for name, entry in given.items()}
        self.added = {length: count for length, count in self._grown.items() if not self._is_table(length)}
        if not any(self._grown.values()):
            columns = ", ".join(name for name, entry in fitted.items() if entry.values().ndim) or "none"
            raise ModelError("the new data have no rows of any column that the model reads", hint=f"it reads {columns}")

        self.entries = dict(fitted)
        for name, old in fitted.items():
            values, entry = old.values(), given.get(name)
            if not values.ndim:
                self.entries[name] = self._scalar(name, old, entry, is_size=name in outline.sizes)
            elif not self._grown.get(len(values)):
                continue
            elif entry is not None and name not in outcomes:
                skipped = values.size * self._is_table(len(values))
                self.entries[name] = _Joined(name, old, entry, _like(values, entry)[tails[name]], skipped)
            elif name in observed or name in transformed:
                shape = (self._grown[len(values)], *values.shape[1:])
                if _is_text(values) and name in observed:  # only the numbers of labels can be inferred
                    old = ObjectEntry(name, old.origin, values := _numbered(graph, name))
                self.entries[name] = _Joined(name, old, None, np.full(shape, "" if _is_text(values) else np.nan))
            else:
                origin = next(iter(given.values())).origin
                raise ModelError(f"{origin} has no '{name}', which the model needs for each row")

    def _is_table(self, length: int) -> bool:
        return bool(self._lengths) and length not in self._lengths

    def _tail(self, name: str, old: Entry, new: Entry) -> slice:
        """The rows of `new` that follow the fitted ones."""
        before, after = old.values().shape, new.values().shape
        if len(before) != len(after) or before[1:] != after[1:]:
            message = f"'{name}' has the shape {after} in {new.origin}, but {before} in the fitted data"
            raise ModelError(message, hint="only the number of rows may differ")
        if not before:
            return slice(0)
        first, values = before[0] * self._is_table(before[0]), old.values()
        if not np.array_equal(values[:first], _like(values, new)[:first], equal_nan=not _is_text(values)):
            message = f"'{name}' in {new.origin} does not start with its {first:,} fitted entries"
            raise ModelError(message, hint="it has no entry for each row, so give it whole, with any new ones last")
        if (count := self._grown.setdefault(before[0], after[0] - first)) != after[0] - first:
            raise ModelError(f"'{name}' has {after[0]:,} rows in {new.origin}, and others have {first + count:,}")
        return slice(first, None)

    def _scalar(self, name: str, old: Entry, new: Entry | None, is_size: bool) -> Entry:
        """A count of the rows grows with them."""
        count = old.values().item()
        if is_size and count in self._grown and (new is None or new.values().item() == self.added.get(count)):
            return ObjectEntry(name, old.origin, count + self._grown[count])
        return new or old


def _numbered(graph: ModelGraph, name: str) -> NDArray[Any]:
    categories = next(each for each in graph.observations if each.layout.name == name).distribution.categories
    assert categories is not None and categories.labels is not None
    numbers = {label_text(label): number for number, label in enumerate(categories.labels, 1)}
    return np.asarray(np.vectorize(numbers.get, otypes=[float])(graph.supplied[name].values()))


def _is_text(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "U"


def _like(old: NDArray[Any], new: Entry) -> NDArray[Any]:
    """A few rows of a column of labels may happen to hold only numerals."""
    if not _is_text(old):
        return new.numbers()
    values = new.values()
    if _is_text(values):
        return values
    spellings = {values.flat[cell]: spelling for spelling, cell in new.numerals.items()}
    labels = ["" if np.isnan(value) else spellings.get(value, label_text(value)) for value in values.flat]
    return np.array(labels, str).reshape(values.shape)
