"""CODA files, as JAGS writes them and R's coda package reads them: an index, and a file of draws for each chain."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mcdsl.results.export import CSV_BLOCK_VALUES, csv_rows
from mcdsl.results.groups import apart_from, at_posterior_draws, column_names
from mcdsl.results.layout import printable

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_INDEX = "index.txt"
_ITERATION_AND_VALUE = re.compile(rb"\s*\d+[ \t]+[-+.\w]+\s*")


class CodaNames:
    """`run.coda` stands for `run.CODAindex.txt`, so that `read.openbugs("run.")` finds every file."""

    def __init__(self, path: Path) -> None:
        self.index = path.with_suffix(f".CODA{_INDEX}") if path.suffix.lower() == ".coda" else path
        self._stem = self.index.name[: -len(_INDEX)]

    @staticmethod
    def are_meant_by(path: Path) -> bool:
        return path.suffix.lower() == ".coda" or path.name.lower().endswith(_INDEX)

    def chain(self, number: int) -> Path:
        return self.index.with_name(f"{self._stem}chain{number}.txt")

    def existing_chains(self) -> dict[int, Path]:
        found = (re.search(r"chain([1-9][0-9]*)\.txt$", each.name.lower()) for each in self.index.parent.glob("*"))
        return {n: self.chain(n) for n in (int(match[1]) for match in found if match) if self.chain(n).exists()}

    def stale_chains(self, chains: int) -> list[Path]:
        """Those of an older run with more chains, which R would read as part of this one."""
        return [path for number, path in self.existing_chains().items() if number > chains and _holds_draws(path)]


def _holds_draws(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        first = file.readline(100)
    return not first or _ITERATION_AND_VALUE.fullmatch(first) is not None


def write(result: Result, index: Path, chains: Sequence[Path], include: Collection[str]) -> None:
    groups, draws = at_posterior_draws(result, include), result.draws
    names = apart_from({"NA"}, column_names(groups, ())) if draws else []
    lines = (f"{_quoted(name)} {n * draws + 1} {(n + 1) * draws}\n" for n, name in enumerate(names))
    index.write_bytes("".join(lines).encode())
    columns = [(quantity, stride) for quantities, stride in groups.values() for quantity in quantities if draws]
    width = max(1, CSV_BLOCK_VALUES // max(draws, 1))
    for chain, path in enumerate(chains):
        with path.open("wb") as file:
            for quantity, stride in columns:
                for first in range(0, len(quantity.cells), width):
                    known = quantity.draws[chain, :, first : first + width].T
                    # coda needs every element at the same iterations, so gaps are written out.
                    rows = np.full((len(known), draws, 2), np.nan)
                    rows[:, :, 0], rows[:, ::stride, 1] = np.arange(1, draws + 1), known
                    file.write(csv_rows(rows.reshape(-1, 2)).replace(b",", b" "))


def _quoted(name: str) -> str:
    """For R's `read.table`, which splits at spaces, pairs quotes and takes # for a comment."""
    name = printable(name)
    return '"' + re.sub(r'(\\*)"', r'\1\1\\"', name) + '"' if re.search(r"""[\s"'#]""", name) else name
