"""One named piece of data, converted only when a model asks for it."""

import functools
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcdsl.errors import ModelError

MISSING = frozenset({"", "NA", "NaN", "nan", "null", "NULL"})
MAX_TEXT_CHARACTERS = 500_000_000
"""Cells times the longest of them, which is what a NumPy array of text takes."""

_LONGEST_QUOTED = 40
_EXACT_INTEGERS = 2.0**53


class Words(NamedTuple):
    """Cells that cannot be read as numbers, with the first that is to blame."""

    cells: Sequence[str]
    shape: tuple[int, ...]
    culprit: int
    cause: str = "is not a number"
    fix: str = "correct it, or write NA for a missing value; index(x, [...]) turns labels into numbers"


class Entry(ABC):
    """A column of a table or frame, or the value of a key."""

    def __init__(self, name: str, origin: str, *, loose: bool) -> None:
        self.name = unicodedata.normalize("NFC", name)
        self.origin = origin
        self.loose = loose
        """Whether the name is a header, which may match a model's name in another case or with spaces."""
        self.note = ""
        """What the user should know about how it was read."""

    def values(self) -> NDArray[Any]:
        """Floats with NaN for missing, or text with "" for missing."""
        return self._values

    def numbers(self) -> NDArray[np.float64]:
        """Floats with NaN for missing; text is an error."""
        content = self._content
        if isinstance(content, Words):
            word = quoted(content.cells[content.culprit].strip())
            raise self._error(content.culprit, f"{word} {content.cause}", content.fix)
        return content

    def index_with(self, rank: int) -> None:  # noqa: B027
        """Hear how many indices the model gives it, which matters where a format cannot tell 3 from [3]."""

    @functools.cached_property
    def numerals(self) -> dict[str, int]:
        """For numbers that were read from text: each distinct spelling, and the first cell that has it."""
        return {}

    @abstractmethod
    def place(self, flat_index: int) -> str:
        """Where the user finds the cell at this position, counted from 0 in row-major order."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def at_rows(self, rows: NDArray[np.intp]) -> "Entry":
        """Some of its first axis, to be converted apart from the rest. Messages still name the original places."""

    def spellings(self) -> list[str]:
        """Each cell as a label, with "" for missing. A number is spelt as the user wrote it, where that is known."""
        values = self.values().ravel().tolist()
        spelt = {value: label_text(value) for value in set(values) if value == value}
        return [spelt.get(value, "") for value in values]

    @abstractmethod
    def _convert(self) -> NDArray[np.float64] | Words: ...

    def _label(self, words: Words) -> dict[str, str]:
        """The label that each distinct cell stands for, in order of first appearance."""
        return {
            cell: "" if cell in MISSING else unicodedata.normalize("NFC", cell) for cell in dict.fromkeys(words.cells)
        }

    def _error(self, flat_index: int, cause: str, fix: str = "") -> ModelError:
        return ModelError(f"{self.place(flat_index)}: {cause}", hint=fix)

    @functools.cached_property
    def _content(self) -> NDArray[np.float64] | Words:
        return self._convert()

    @functools.cached_property
    def _values(self) -> NDArray[Any]:
        if not isinstance(self._content, Words):
            return self._content
        words, codes = self.coded
        return np.asarray(words[codes])

    @functools.cached_property
    def coded(self) -> tuple[NDArray[np.str_], NDArray[np.intp]]:
        """For text: its sorted distinct labels, and each cell's position among them. Only those few are sorted."""
        content = self._content
        assert isinstance(content, Words)
        labels = self._label(content)
        longest = max(labels, key=len)
        if len(longest) * len(content.cells) > MAX_TEXT_CHARACTERS:
            cause = f"{len(content.cells):,} labels of up to {len(longest):,} characters are too much to hold"
            raise self._error(content.cells.index(longest), cause, "shorten the labels")
        words, positions = np.unique(np.array(list(labels.values()), dtype=str), return_inverse=True)
        code_of = dict(zip(labels, positions.tolist(), strict=True))
        codes = np.fromiter(map(code_of.__getitem__, content.cells), np.intp, len(content.cells))
        return words, codes.reshape(content.shape)


def check_numeric_labels(entries: Iterable[Entry | None]) -> None:
    """Refuse columns used as labels in which two spellings, such as 01 and 1, would become one label."""
    seen: dict[float, tuple[str, Entry, int]] = {}
    for entry in filter(None, entries):
        for spelling, cell in entry.numerals.items():
            first, other, place = seen.setdefault(entry.numbers()[cell], (spelling, entry, cell))
            if first != spelling:
                cause = f"{quoted(spelling)} is the same number as {quoted(first)} ({other.place(place)})"
                fix = "spell them alike if they are the same, or put a letter before every label of the column"
                raise entry._error(cell, f"{cause}, but may be another label", fix)


def label_text(label: Any) -> str:
    return str(label) if isinstance(label, str) else f"{label:.0f}" if float(label).is_integer() else repr(float(label))


def quoted(text: str) -> str:
    """Users' text for a message: short, and with no control characters."""
    return repr(text if len(text) <= _LONGEST_QUOTED else text[:_LONGEST_QUOTED] + "...")


def beyond_exact_integers(numbers: NDArray[np.float64]) -> list[int]:
    """The flat positions at which a float may stand for more than one integer."""
    return np.flatnonzero(np.abs(numbers) >= _EXACT_INTEGERS).tolist()


def too_many_digits(cells: Sequence[str], shape: tuple[int, ...], culprit: int) -> Words:
    """Long integers are mostly identifiers, which rounding would merge, so they stay text."""
    fix = "it can serve as a label; as a number, round it by writing it like 1.23e18, or subtract an offset"
    return Words(cells, shape, culprit, "has more digits than a number can hold", fix)
