"""The draws of one of the user's arrays, and the names of its elements."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mcdsl.naming import Labels, element_names
from mcdsl.results import storage

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Quantity:
    name: str
    draws: Floats = field(repr=False)  # (chain, draw, element), with any strides
    shape: tuple[int, ...]  # of the user's array
    cells: Indices = field(repr=False)  # each element's flat C-order position in that array
    labels: Labels = field(repr=False)  # for each axis; None stands for 1..n
    discrete: bool = False
    may_be_constant: bool = False  # derived, or drawn from an exact conditional
    independent: bool = False  # the draws are i.i.d., so R-hat is not judged
    reported: bool = True  # otherwise only diagnosed
    fixed: Floats | None = field(default=None, repr=False)  # the whole array, read where `cells` leaves gaps

    def names(self, elements: Indices | slice = slice(None)) -> list[str]:
        return element_names(self.name, self.shape, self.cells[elements], self.labels)

    def array(self) -> Floats:
        """The draws as (chain, draw, *shape). Cells that were not drawn hold their fixed value, or NaN."""
        leading, size = self.draws.shape[:2], math.prod(self.shape)
        if np.array_equal(self.cells, np.arange(size)):
            return self.draws.reshape(leading + self.shape)
        whole, background = storage.allocate((*leading, size)), self._background()
        for at in storage.pieces(whole):
            whole[at] = background
            whole[at][:, :, self.cells] = self.draws[at]
        return whole.reshape(leading + self.shape)

    def element(self, name: str) -> Floats | None:
        """The draws (chain, draw) of the element called `name`, if it is drawn or has a fixed value."""
        drawn = self.names()
        if name in drawn:
            return storage.loaded(self.draws[:, :, drawn.index(name)])
        known = np.flatnonzero(~np.isnan(self._background()))
        constants = element_names(self.name, self.shape, known, self.labels)
        if name in constants:
            return np.full(self.draws.shape[:2], self._background()[known[constants.index(name)]])
        return None

    def _background(self) -> Floats:
        return np.full(math.prod(self.shape), np.nan) if self.fixed is None else self.fixed.ravel()
