"""The data of a fit with new rows after its own, so that every old element keeps its meaning."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl.data import Entry, match_names
from mcdsl.data.objects import ObjectEntry
from mcdsl.errors import ModelError
from mcdsl.graph.outline import Outline
from mcdsl.graph.values import label_text


class _Joined(ObjectEntry):
    """Messages still name the file and row that each cell came from."""

    def __init__(self, name: str, old: Entry, new: Entry | None, added: NDArray[Any]) -> None:
        super().__init__(name, (new or old).origin, np.concatenate([old.values(), added]))
        self._old, self._new = old, new

    def place(self, flat_index: int) -> str:
        beyond = flat_index - self._old.values().size
        if beyond < 0:
            return self._old.place(flat_index)
        return self._new.place(beyond) if self._new else f"new row {beyond + 1}"


class NewRows:
    """`entries` has each name's data. `added` gives, for each number of fitted rows, how many follow them."""

    def __init__(
        self, outline: Outline, fitted: Mapping[str, Entry], observed: Sequence[str], new: list[Entry]
    ) -> None:
        given = match_names(new, fitted)
        self.added: dict[int, int] = {}
        for name in given:
            self._count(name, fitted[name], given[name])
        if not any(self.added.values()):
            columns = ", ".join(name for name, entry in fitted.items() if entry.values().ndim) or "none"
            raise ModelError("the new data have no rows of any column that the model reads", hint=f"it reads {columns}")

        transformed = outline.read_by_observations | outline.ancestors(outline.read_by_observations, of_factors=False)
        outcomes = {name for name in observed if name not in outline.ancestors(set(observed) - {name}, False)}
        outcomes |= transformed - outline.ancestors(observed)
        self.entries = dict(fitted)
        for name, old in fitted.items():
            values, entry = old.values(), given.get(name)
            if not values.ndim:
                self.entries[name] = self._scalar(name, old, entry, is_size=name in outline.sizes)
            elif len(values) not in self.added:
                continue
            elif entry is not None and name not in outcomes:
                self.entries[name] = _Joined(name, old, entry, _like(values, entry))
            elif name in observed or name in transformed:
                shape = (self.added[len(values)], *values.shape[1:])
                self.entries[name] = _Joined(name, old, None, np.full(shape, "" if _is_text(values) else np.nan))
            else:
                origin = next(iter(given.values())).origin
                raise ModelError(f"{origin} has no '{name}', which the model needs for each row")

    def _count(self, name: str, old: Entry, new: Entry) -> None:
        before, after = old.values().shape, new.values().shape
        if len(before) != len(after) or before[1:] != after[1:]:
            message = f"'{name}' has the shape {after} in {new.origin}, but {before} in the fitted data"
            raise ModelError(message, hint="only the number of rows may differ")
        if before and self.added.setdefault(before[0], after[0]) != after[0]:
            raise ModelError(
                f"'{name}' has {after[0]:,} rows in {new.origin}, and others have {self.added[before[0]]:,}"
            )

    def _scalar(self, name: str, old: Entry, new: Entry | None, is_size: bool) -> Entry:
        """A count of the rows grows with them."""
        count = old.values().item()
        if is_size and count in self.added and (new is None or new.values().item() == self.added[count]):
            return ObjectEntry(name, old.origin, count + self.added[count])
        return new or old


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
