"""Whether several models observe the same values, and which of their observations go together."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcdsl.errors import ModelError
from mcdsl.results.quantity import Floats, Indices, Quantity
from mcdsl.results.text import counted

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_ROUNDING = 1e-12
_SAME_VALUES = "models can be compared only on the same values: the same rows, on the same scale"


class Observed(NamedTuple):
    """One model's observed arrays, end to end."""

    arrays: list[Quantity]
    result: Result

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.arrays]

    @property
    def values(self) -> Floats:
        return np.concatenate([each.draws.ravel() for each in self.arrays])

    @property
    def is_discrete(self) -> list[bool]:
        return [each.discrete for each in self.arrays for _ in range(len(each.cells))]

    @property
    def starts(self) -> Indices:
        """Where each observation begins among the values. A multivariate one has several."""
        statements = self.result.fit.graph.observations
        is_first = [
            np.isin(array.cells, np.concatenate([s.cells[:, 0] for s in statements if s.layout.name == array.name]))
            for array in self.arrays
        ]
        return np.flatnonzero(np.concatenate(is_first))

    def element(self, position: int) -> str:
        return [name for each in self.arrays for name in each.names()][position]

    def sorted(self) -> Observed:
        """In an order that does not depend on that of the statements."""
        return self._replace(arrays=sorted(self.arrays, key=lambda each: (each.draws.ravel().tolist(), each.name)))


def paired(results: Mapping[str, Result]) -> dict[str, Observed]:
    """Each model's observed arrays, in an order in which the values agree. Their names need not."""
    written = {name: Observed([q for q in each.fit.observed() if len(q.cells)], each) for name, each in results.items()}
    for name, observed in written.items():
        if not observed.arrays:
            raise ModelError(f"cannot compare '{name}': it observes nothing", hint="give it the data")
    if not (difference := _difference(written)):
        return written
    if not _difference(reordered := {name: each.sorted() for name, each in written.items()}):
        return reordered
    raise ModelError(f"the models do not observe the same values: {difference}", hint=_SAME_VALUES)


def _difference(models: Mapping[str, Observed]) -> str:
    (first, ours), *others = models.items()
    for name, theirs in others:
        a, b = ours.values, theirs.values
        if len(a) != len(b):
            ours_has = f"'{first}' has {counted(len(a), 'value')} of {', '.join(ours.names)}"
            return f"{ours_has}, and '{name}' has {len(b):,} of {', '.join(theirs.names)}"
        if len(unequal := np.flatnonzero(~np.isclose(a, b, rtol=_ROUNDING, atol=0))):
            at = int(unequal[0])
            return (
                f"'{first}' has {ours.element(at)} = {a[at]:.13g}, and '{name}' has {theirs.element(at)} = {b[at]:.13g}"
            )
        for x, y in zip(ours.arrays, theirs.arrays, strict=False):
            if (x.shape, len(x.cells)) == (y.shape, len(y.cells)) and not np.array_equal(x.cells, y.cells):
                return f"'{first}' and '{name}' miss different cells of {x.name}"
    return ""
