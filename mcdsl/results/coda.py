"""CODA files, as JAGS writes them and R's coda package reads them: an index, and a file of draws for each chain."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mcdsl.results import storage
from mcdsl.results.export import CSV_BLOCK_VALUES, csv_rows
from mcdsl.results.groups import apart_from, at_posterior_draws, column_names
from mcdsl.results.layout import printable
from mcdsl.results.quantity import Floats

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_INDEX = "index.txt"
_CHAIN_NUMBER = re.compile(r"chain([1-9][0-9]*)\.txt$")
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

    def could_write(self, path: Path) -> bool:
        """Whether `path` would be the file of some chain, however many there are."""
        match = _CHAIN_NUMBER.search(path.name.lower())
        return match is not None and os.path.realpath(self.chain(int(match[1]))) == os.path.realpath(path)

    def existing_chains(self) -> dict[int, Path]:
        found = (_CHAIN_NUMBER.search(each.name.lower()) for each in self.index.parent.glob("*"))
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
    for chain, path in enumerate(chains):
        with path.open("wb") as file:
            for quantity, stride in columns:
                for _, panel in storage.panels(quantity.draws[chain : chain + 1]):
                    file.writelines(_lines(panel[0].T, draws, stride))


def _lines(known: Floats, draws: int, stride: int) -> Iterator[bytes]:
    """Of (element, draw). coda needs every element at the same iterations, so gaps are written out."""
    width = max(1, CSV_BLOCK_VALUES // draws)
    for first in range(0, len(known), width):
        values = np.full((len(known[first : first + width]), draws), np.nan)
        values[:, ::stride] = known[first : first + width]
        for row in csv_rows(values).splitlines():
            yield _numbered_lines(draws) % tuple(row.split(b","))


@functools.lru_cache(maxsize=1)
def _numbered_lines(count: int) -> bytes:
    return csv_rows(np.arange(1.0, count + 1)[None]).replace(b"\n", b",").replace(b",", b" %b\n")


def _quoted(name: str) -> str:
    """For R's `read.table`, which splits at spaces, pairs quotes and takes # for a comment."""
    name = printable(name)
    return '"' + re.sub(r'(\\*)"', r'\1\1\\"', name) + '"' if re.search(r"""[\s"'#]""", name) else name
