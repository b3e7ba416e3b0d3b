"""Which elements of a result a plot shows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcdsl.errors import ModelError, did_you_mean
from mcdsl.results import storage
from mcdsl.results.layout import to_precision
from mcdsl.results.quantity import Floats, Indices, Quantity
from mcdsl.results.summary import Diagnosed

if TYPE_CHECKING:
    from mcdsl.results.result import Result


class Element(NamedTuple):
    of: Diagnosed
    place: int  # among the quantity's elements

    @property
    def quantity(self) -> Quantity:
        return self.of.quantity

    @property
    def name(self) -> str:
        return self.quantity.names(np.array([self.place]))[0]

    @property
    def cell(self) -> int:
        return int(self.quantity.cells[self.place])

    @property
    def draws(self) -> Floats:
        """As (chain, draw)."""
        return storage.loaded(self.quantity.draws[:, :, self.place])

    @property
    def is_failing(self) -> bool:
        return bool(self.of.failing[self.place])


class Selection(NamedTuple):
    of: Diagnosed
    places: Indices

    def elements(self) -> list[Element]:
        return [Element(self.of, place) for place in self.places.tolist()]


def selected(result: Result, names: Sequence[str]) -> list[Selection]:
    """The named arrays and elements in the order given, or else all that is reported."""
    reported = [each for each in result.reported if each.quantity.draws.size]
    if not reported:
        raise ModelError("there are no draws to plot")
    if not names:
        return [Selection(each, np.arange(len(each.failing))) for each in reported]
    arrays = {each.quantity.name: each for each in reported}
    places: dict[str, list[int]] = {}
    for name in names:
        array = name.partition("[")[0]
        if array not in arrays:
            hint = did_you_mean(array, arrays) or "--keep adds to the reported quantities"
            raise ModelError(f"cannot plot '{name}': it is not among the reported quantities", hint=hint)
        places.setdefault(array, []).extend(places_of(arrays[array].quantity, name))
    return [Selection(arrays[array], np.array(list(dict.fromkeys(own)))) for array, own in places.items()]


def pick(result: Result, names: Sequence[str], most: int) -> tuple[list[Element], int]:
    """Up to `most` of the selected elements, and how many there are in all.

    Arrays take turns, the smallest first, and each offers first its elements that failed to converge.
    """
    selections = selected(result, names)
    offers = []
    for number, (of, places) in enumerate(selections):
        order = np.argsort(~of.failing[places], kind="stable")[:most].tolist()
        offers += [(turn, not of.failing[places[at]], len(places), number, at) for turn, at in enumerate(order)]
    taken = sorted(offer[-2:] for offer in sorted(offers)[:most])
    elements = [Element(selections[number].of, int(selections[number].places[at])) for number, at in taken]
    return elements, sum(len(each.places) for each in selections)


def interval(element: Element) -> str:
    """The median and the 90% interval, to about two digits of the interval's width."""
    statistics = element.of.statistics
    low, median, high = (float(each[element.place]) for each in (statistics.q5, statistics.q50, statistics.q95))
    if element.quantity.discrete:
        return f"mean {to_precision(float(statistics.mean[element.place]), statistics.sd[element.place] / 10)}"
    step = min(median - low, high - median) / 12
    return "{} [{}, {}]".format(
        *(to_precision(value, max(step, abs(value - median) / 100)) for value in (median, low, high))
    )


def matching(name: str, elements: Sequence[str]) -> list[int]:
    """The places, among one array's elements, that the name of the array or of an element stands for."""
    return [n for n, each in enumerate(elements) if "[" not in name or each in (name, name.replace(", ", ","))]


def places_of(quantity: Quantity, name: str) -> list[int]:
    if places := matching(name, known := quantity.names()):
        return places
    raise ModelError(f"cannot plot '{name}': there is no such element", hint=f"the first is '{known[0]}'")
