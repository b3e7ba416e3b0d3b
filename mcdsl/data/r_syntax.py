"""The constants that R's dump() and dput() write, and WinBUGS's lists. They are parsed, and nothing is evaluated."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl.data.entry import quoted
from mcdsl.data.packed import MAX_UNPACKED_VALUES, check_unpacked
from mcdsl.errors import ModelError

_DEEPEST = 50
_WORDS = dict.fromkeys(["NA", "NA_integer_", "NA_real_", "NA_character_"], "nan")
_WORDS |= {"TRUE": "1", "T": "1", "FALSE": "0", "F": "0"}
_DECIMAL = r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+"
NUMERAL = rf"(?:[-+]?(?:{_DECIMAL}L?+|Inf|NaN)|{'|'.join(_WORDS)})(?![\w.])"
_NUMERAL = re.compile(NUMERAL)
_NUMERALS = re.compile(rf"(?:{NUMERAL}\s*+,\s*+)++")
_HEXADECIMAL = re.compile(r"[-+]?0x[0-9a-f]+(?:\.[0-9a-f]*)?(?:p[-+]?[0-9]{1,4})?")
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_TEXT = re.compile(_STRING, re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|U(000[0-9a-fA-F]{5})|(.))", re.DOTALL)
NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*+"
_GAP = re.compile(r"(?:\s++|#.*+)*+")
_KEY = re.compile(rf"({NAME}|`[^`\n]*`|{_STRING})\s*+(?:<-|=)")
_CALL = re.compile(rf"({NAME})\s*+\(")
_NULL = re.compile(r"NULL\b")
_EMPTY_VECTORS = ("numeric", "double", "integer", "logical", "character")
_CONVERSIONS = ("as.numeric", "as.double", "as.integer")
_ATTRIBUTES = {".Dim": "dim", ".Names": "names", ".Label": "levels"}


@dataclass
class Value:
    """A vector of floats or of objects, or a list of values."""

    start: int
    cells: NDArray[Any] = field(default_factory=lambda: np.zeros(0))
    members: list[tuple[str, Value]] | None = None
    attributes: dict[str, Value] = field(default_factory=dict)
    has_data_key: bool = False
    """Whether it is `structure(.Data = ...)`, which WinBUGS requires and R never writes."""
    is_marked_by_r: bool = False
    """Whether it holds notation that R writes and WinBUGS rejects, such as `5L`, `1:5` or `dim =`."""


def floats_of(numerals: list[str]) -> NDArray[np.float64]:
    return np.fromiter(map(float, map(_WORDS.get, numerals, numerals)), np.float64, len(numerals))


class Parser:
    def __init__(self, text: str, origin: str) -> None:
        self.text, self.origin, self.position = text.replace("\r\n", "\n").replace("\r", "\n"), origin, 0
        self._marks_of_r = self._depth = self._generated = 0

    def place(self, position: int) -> str:
        line = self.text.count("\n", 0, position) + 1
        return f"{self.origin}, line {line}"

    def error(self, cause: str, fix: str = "", position: int | None = None) -> ModelError:
        return ModelError(f"{self.place(self.position if position is None else position)}: {cause}", hint=fix)

    def expected(self, what: str, fix: str = "") -> ModelError:
        if self.at_end():
            return self.error(f"expected {what}, but the file ends", position=len(self.text.rstrip()))
        found = self.text[self.position : self.position + 20].partition("\n")[0]
        return self.error(f"expected {what}, but found {quoted(found)}", fix)

    def at_end(self) -> bool:
        self.match(_GAP)
        return self.position == len(self.text)

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move past spaces and comments, and then past the pattern if it is next."""
        gap = _GAP.match(self.text, self.position)
        assert gap is not None
        found = pattern.match(self.text, gap.end())
        self.position = (found or gap).end()
        return found

    def take(self, symbol: str) -> bool:
        is_next = not self.at_end() and self.text.startswith(symbol, self.position)
        self.position += len(symbol) * is_next
        return is_next

    def key(self) -> str:
        """The name of `name <-` or `name =`, if that is next."""
        found = self.match(_KEY)
        return "" if found is None else _unquoted(found[1]) if found[1][0] in "\"'`" else found[1]

    def is_at_list(self) -> bool:
        call = None if self.at_end() else _CALL.match(self.text, self.position)
        return call is not None and call[1] in ("list", "structure")

    def value(self) -> Value:
        self.match(_GAP)
        start, marks = self.position, self._marks_of_r
        if (number := self._number()) is not None:
            value = Value(start, self._range(number) if self.take(":") else np.array([number]))
        elif text := self.match(_TEXT):
            value = Value(start, np.array([_unquoted(text[0])], dtype=object))
        elif self.match(_NULL):
            value = Value(start)
        elif call := self.match(_CALL):
            value = self._call(call[1], start)
        else:
            raise self.expected("a value", "write numbers, NA for a missing one, and c(...) around a vector")
        value.is_marked_by_r = self._marks_of_r > marks
        return value

    def _number(self) -> float | None:
        if found := self.match(_NUMERAL):
            return float(self._floats(f"{found[0]},")[0])
        if found := self.match(_HEXADECIMAL):
            try:
                return float.fromhex(found[0])
            except OverflowError:
                raise self.error("this number is too large to hold") from None
        return None

    def _floats(self, numerals: str) -> NDArray[np.float64]:
        """Of numerals that each end in a comma."""
        compact = "".join(numerals.split())
        self._marks_of_r += "L," in compact or "_" in compact
        return floats_of(compact.replace("L,", ",").split(",")[:-1])

    def _range(self, first: float) -> NDArray[np.float64]:
        last = self._number()
        if last is None or not (first.is_integer() and last.is_integer()):
            raise self.error("a range needs a whole number on each side of ':'")
        self._marks_of_r += 1
        steps = np.arange(self.allowed(abs(last - first) + 1), dtype=np.float64)
        return first + steps if first <= last else first - steps

    def allowed(self, count: float) -> int:
        """Count values that the file asks for without spelling them."""
        self._generated += int(min(count, 1e18))
        check_unpacked(f"{self.place(self.position)}: the file", self._generated, MAX_UNPACKED_VALUES, "values")
        return int(count)

    def _call(self, function: str, start: int) -> Value:
        if function not in ("c", "list", "structure", *_EMPTY_VECTORS, *_CONVERSIONS):
            fix = "run the file in R, and save the values with dump()"
            raise self.error(f"{quoted(function + '()')} is R code, and data files are never run", fix, start)
        arguments = self._arguments(in_bulk=function == "c")
        if function == "list":
            return Value(start, members=arguments)
        if function == "structure":
            return self._structure(arguments, start)
        if any(value.members is not None for _, value in arguments):
            raise self.error(f"{function}() cannot hold a list here", position=start)
        cells = np.concatenate([np.zeros(0), *(value.cells for _, value in arguments)])
        if function == "c":
            return Value(start, cells)
        self._marks_of_r += 1
        if cells.dtype != float:
            raise self.error(f"{function}() needs numbers", position=start)
        if function in _CONVERSIONS:
            return Value(start, np.trunc(cells) if function == "as.integer" else cells)
        if len(cells) > 1 or not are_sizes(cells):
            raise self.error(f"{function}() needs a length", position=start)
        return Value(start, np.zeros(self.allowed(cells.sum())))

    def _arguments(self, in_bulk: bool) -> list[tuple[str, Value]]:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise self.error(f"brackets nest more than {_DEEPEST} deep")
        arguments: list[tuple[str, Value]] = []
        while not self.take(")"):
            if in_bulk and (run := self.match(_NUMERALS)):
                arguments.append(("", Value(run.start(), self._floats(run[0]))))
                continue
            arguments.append((self.key(), self.value()))
            if not self.take(",") and not self.text.startswith(")", self.position):
                raise self.expected("',' or ')'")
        self._depth -= 1
        return arguments

    def _structure(self, arguments: list[tuple[str, Value]], start: int) -> Value:
        attributes = {_ATTRIBUTES.get(key, key or ".Data"): value for key, value in arguments}
        if ".Data" not in attributes or len(attributes) < len(arguments):
            fix = "for example structure(.Data = c(1, 2, 3, 4, 5, 6), .Dim = c(2, 3))"
            raise self.error("structure() takes its values once, and each attribute once by name", fix, start)
        keys = {key for key, _ in arguments}
        if odd := [key for key in keys - {"dim", ".Dim"} if key.lstrip(".").lower() in ("dim", "dims")]:
            raise self.error(f"{quoted(odd[0])} does not give an array its shape", "write .Dim", start)
        self._marks_of_r += not keys <= {"", ".Data", ".Dim"}
        inner = attributes.pop(".Data")
        return Value(start, inner.cells, inner.members, inner.attributes | attributes, ".Data" in keys)


def are_sizes(cells: NDArray[Any]) -> bool:
    return cells.dtype == float and all(0 <= size < 2**53 and size.is_integer() for size in cells.tolist())


def _unquoted(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1] or escape[2]
        return chr(int(code, 16)) if code else {"n": "\n", "t": "\t", "r": "\r"}.get(escape[3], escape[3])

    return _ESCAPE.sub(character, text[1:-1])
