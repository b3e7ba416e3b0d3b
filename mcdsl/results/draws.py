"""Arrays of draws by name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from mcdsl.errors import did_you_mean
from mcdsl.results.diagnostics import diagnose
from mcdsl.results.quantity import Floats, Quantity
from mcdsl.results.summary import Diagnosed, Summary, diagnosed_where_shown, table


class Draws(Mapping[str, Floats]):
    """Worked out from a posterior's draws. Each array is (chain, draw, ...), with NaN in cells that it lacks."""

    def __init__(self, quantities: Sequence[Quantity]) -> None:
        self.quantities = list(quantities)

    def __getitem__(self, name: str) -> Floats:
        return look_up(self.quantities, name)

    def __iter__(self) -> Iterator[str]:
        return (quantity.name for quantity in self.quantities)

    def __len__(self) -> int:
        return len(self.quantities)

    def summary(self) -> Summary:
        return Summary(self.diagnosed())

    def diagnosed(self) -> list[Diagnosed]:
        pairs = zip(self.quantities, diagnose([quantity.draws for quantity in self.quantities]), strict=True)
        return [Diagnosed(quantity, each, np.zeros(len(quantity.cells), bool)) for quantity, each in pairs]

    def __repr__(self) -> str:
        return table(diagnosed_where_shown(self.quantities))


def look_up(quantities: Sequence[Quantity], name: str, others: Iterable[str] = ()) -> Floats:
    """The draws of an array or of one element. `others` are more names that a misspelling might stand for."""
    by_name, array_name = {quantity.name: quantity for quantity in quantities}, name.partition("[")[0]
    if name in by_name:
        return by_name[name].array()
    if array_name in by_name:
        draws = by_name[array_name].element(name)
        if draws is None:
            raise KeyError(f"'{name}' is not among the reported elements of '{array_name}'")
        return draws
    hint = did_you_mean(array_name, [*by_name, *others]) or "`keep` adds to the reported quantities"
    raise KeyError(f"'{name}' is not in this result; {hint}")
