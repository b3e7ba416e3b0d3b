"""Numbers, nested lists, arrays and data frames. pandas and Polars are known by their methods, and never imported."""

import math
import reprlib
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from numbers import Complex, Integral, Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl.data.entry import MISSING, Entry, Words, beyond_exact_integers, quoted, too_many_digits
from mcdsl.data.numerals import is_numeral
from mcdsl.errors import ModelError

_PLAIN_TYPES = {float, int, bool, type(None)}
_MISSING_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
# JSON has no infinity, so Stan's format puts it in quotes.
_INFINITIES = {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}


def from_python(data: object, origin: str = "the data argument") -> list[Entry]:
    """The entries of a mapping, or the columns of a pandas or Polars frame."""
    if isinstance(data, Mapping):
        for key in data:
            if not isinstance(key, str):
                raise ModelError(f"the keys of {origin} must be names in quotes, but one is {reprlib.repr(key)}")
        return [value if isinstance(value, Entry) else ObjectEntry(key, origin, value) for key, value in data.items()]
    if hasattr(data, "iter_columns"):
        columns = [(column.name, column) for column in data.iter_columns()]
    elif hasattr(type(data), "columns") and hasattr(data, "items"):
        columns = list(data.items())
        index = data.index  # type: ignore[attr-defined]
        taken = [None, *(header for header, _ in columns)]
        columns += [(name, index.get_level_values(i)) for i, name in enumerate(index.names) if name not in taken]
    else:
        raise ModelError(f"{origin} must be a dict or a data frame, not {type(data).__name__}", hint='try {"y": y}')
    return [ObjectEntry(str(header).strip(), origin, column, loose=True) for header, column in columns]


class ObjectEntry(Entry):
    """A value that has types of its own, so that text stays text even when it spells a number."""

    def __init__(self, name: str, origin: str, value: Any, *, loose: bool = False) -> None:
        super().__init__(name, origin, loose=loose)
        self._value = value
        self._array: NDArray[Any] | None = None
        self._rows: NDArray[np.intp] | None = None  # where these are in the user's array, if they are only part of it

    def __getstate__(self) -> dict[str, Any]:
        """Another process may have neither the file nor the library that the value came from."""
        return vars(self) | {"_array": self._as_array(), "_value": None}

    @property
    def shape(self) -> tuple[int, ...]:
        return self._as_array().shape

    def at_rows(self, rows: NDArray[np.intp]) -> Entry:
        part = ObjectEntry(self.name, self.origin, self._as_array()[rows], loose=self.loose)
        part._rows, part.note = rows, self.note
        return part

    def place(self, flat_index: int) -> str:
        if not 0 <= flat_index < math.prod(self.shape) or not self.shape:
            return f"{self.origin}, {quoted(self.name)}"
        row, *rest = np.unravel_index(flat_index, self.shape)
        position = ",".join(str(index + 1) for index in (row if self._rows is None else self._rows[row], *rest))
        if self.loose and not rest:
            return f"{self.origin}, row {position}, column {quoted(self.name)}"
        return f"{self.origin}, {quoted(self.name)} at [{position}]"

    def _load(self) -> Any:
        return self._value

    def _as_array(self) -> NDArray[Any]:
        if self._array is None:
            try:
                self._array = _as_array(self._load())
            except (ValueError, TypeError) as error:
                raise ModelError(f"{self.origin}, {quoted(self.name)}: this is not an array: {error}") from None
        return self._array

    def _convert(self) -> NDArray[np.float64] | Words:
        array = self._as_array()
        flat = array.ravel()
        kind = array.dtype.kind
        if kind in "biuf" or (kind == "O" and set(map(type, flat)) <= _PLAIN_TYPES):
            return self._from_numbers(flat, array.shape)

        cells = [
            cell if type(cell) is str and cell not in MISSING else self._plain(cell, index)
            for index, cell in enumerate(flat.tolist() if kind in "OU" else flat)
        ]
        words = [index for index, cell in enumerate(cells) if isinstance(cell, str)]
        if all(str(cells[index]).lower() in _INFINITIES for index in words):
            return self._from_numbers(np.array(cells, dtype=object), array.shape)
        texts = [_as_text(cell) for cell in cells]
        culprit = next((index for index in words if not is_numeral(texts[index])), None)
        if culprit is None:
            return Words(texts, array.shape, words[0], "is text", "store numbers as numbers, without quotes")
        return Words(texts, array.shape, culprit)

    def _from_numbers(self, flat: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.float64] | Words:
        try:
            numbers = flat.astype(np.float64)
        except OverflowError:
            raise self._error(-1, "a number is too large to hold") from None
        if flat.dtype.kind != "f":
            for index in beyond_exact_integers(numbers):
                if isinstance(flat[index], Integral) and int(flat[index]) != int(numbers[index]):
                    return too_many_digits([_as_text(cell) for cell in flat.tolist()], shape, index)
        return numbers.reshape(shape)

    def _plain(self, cell: Any, index: int) -> str | float | None:
        """A cell as text, a number or None. Dates become the text that a CSV file would hold."""
        if isinstance(cell, str):
            return None if cell in MISSING else str(cell)
        if type(cell).__name__ in _MISSING_TYPES:
            return None
        if isinstance(cell, np.datetime64):
            return None if np.isnat(cell) else str(np.datetime_as_string(cell, unit="auto"))
        if isinstance(cell, date | time):
            return cell.isoformat()
        if isinstance(cell, np.timedelta64):
            raise self._error(index, "a duration has no unit as a number", "divide it by one day, hour or second")
        if isinstance(cell, Integral | np.bool_):
            return int(cell)
        if isinstance(cell, Decimal) and cell.as_tuple().exponent == 0:
            return int(cell)  # databases export identifiers so
        if isinstance(cell, Real) or (isinstance(cell, Number) and not isinstance(cell, Complex)):
            return float(cell)  # type: ignore[arg-type]
        if _length(cell) is not None:
            raise self._ragged(index)
        raise self._error(index, f"{reprlib.repr(cell)} is neither a number nor text")

    def _ragged(self, first_list: int) -> ModelError:
        lengths = [_length(cell) for cell in self._as_array().ravel()]
        odd = next((index for index, length in enumerate(lengths) if length != lengths[0]), None)
        if odd is None:
            return self._error(-1 if self._as_array().ndim > 1 else first_list, "these lists do not make an array")
        here, first = ("a single value" if lengths[i] is None else f"a list of {lengths[i]}" for i in (odd, 0))
        fix = "pad short rows with missing values, or give one long vector and a vector of group numbers"
        return self._error(odd, f"this is {here}, but the first is {first}", fix)


class StoredEntry(ObjectEntry):
    """A value that stays in its file until a model asks for it. It is made from a function that fetches it."""

    def _load(self) -> Any:
        return self._value()


def _as_array(value: Any) -> NDArray[Any]:
    """The value as an array, without letting NumPy turn numbers into text or long integers into floats."""
    if isinstance(value, np.ndarray) and isinstance(value, np.ma.MaskedArray):  # lists need not import numpy.ma
        value = value.tolist()
    if not hasattr(value, "__array__"):
        return np.array(value, dtype=object)
    array = np.asarray(value)
    # A series of integers with gaps comes as floats, and one of lists as an array of arrays.
    if hasattr(value, "to_list") and (
        array.dtype.kind == "O" or (array.dtype.kind == "f" and beyond_exact_integers(array.astype(np.float64)))
    ):
        return np.array(value.to_list(), dtype=object)
    return array


def _length(cell: object) -> int | None:
    return len(cell) if isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim) else None


def _as_text(cell: object) -> str:
    return "" if cell is None or cell != cell else str(cell)
