"""R's dump files and WinBUGS's lists and rectangular tables as entries, each array in the order its writer meant."""

from __future__ import annotations

import functools
import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl.data.entry import Entry, quoted
from mcdsl.data.objects import StoredEntry
from mcdsl.data.r_syntax import NAME, NUMERAL, Parser, Value, are_sizes, floats_of

_MOST_AXES = 32
_HEADER = re.compile(rf"({NAME})\[[ \t]*((?:,[ \t]*[1-9][0-9]{{0,8}}[ \t]*){{0,{_MOST_AXES - 1}}})\]")
_CELLS = re.compile(rf"(?:{NUMERAL}(?<!L)(?![-+])\s*+)++")
_END = re.compile(r"END\b")

_Columns = dict[tuple[int, ...], NDArray[np.float64]]


class _Vector(StoredEntry):
    """R has no scalars, so one value is a number or an array of one, whichever the model takes it for."""

    def index_with(self, rank: int) -> None:
        array = self._as_array()
        if array.ndim == 0:
            self._array = array.reshape((1,) * rank)
            for cached in ("_content", "_values", "coded"):
                vars(self).pop(cached, None)


def entries_of(text: str, origin: str) -> list[Entry]:
    parser, entries = Parser(text, origin), list[Entry]()
    assigned: list[tuple[str, Value]] = []
    arrays: dict[str, _Columns] = {}
    while not parser.at_end():
        if name := parser.key():
            assigned.append((name, parser.value()))
        elif parser.is_at_list():
            entries += _members(parser, parser.value(), is_assigned=False)
        elif _HEADER.match(parser.text, parser.position):
            _read_rectangle(parser, arrays)
        else:
            raise parser.expected("name <- value, list(...) or a header such as y[]", "put # before a comment")
        parser.take(";")
    if len(assigned) == 1 and assigned[0][1].members is not None:  # what dump() makes of a list or a data frame
        entries += _members(parser, assigned.pop()[1], is_assigned=True)
    entries += [_entry(parser, name, value, "F") for name, value in assigned]
    return entries + [
        StoredEntry(name, origin, functools.partial(_joined, parser, columns)) for name, columns in arrays.items()
    ]


def _members(parser: Parser, whole: Value, is_assigned: bool) -> list[Entry]:
    if whole.members is None:
        raise parser.error("this value has no name", "write name <- before it", whole.start)
    names = whole.attributes["names"].cells.tolist() if "names" in whole.attributes else []
    entries = []
    for position, (key, value) in enumerate(whole.members):
        name = key or (names[position] if position < len(names) else "")
        if not (name and isinstance(name, str)):
            fix = "write name = before it" if value.members is None else "give each list a file of its own"
            raise parser.error("this item of the list has no name", fix, value.start)
        if value.has_data_key:
            order = "" if is_assigned or value.is_marked_by_r else "C"
        else:
            order = "F" if is_assigned or value.is_marked_by_r or whole.attributes else ""
        entries.append(_entry(parser, name, value, order))
    return entries


def _entry(parser: Parser, name: str, value: Value, order: str) -> Entry:
    entry = _Vector(name, parser.origin, functools.partial(_array, parser, name, value, order))
    if "levels" in value.attributes:
        entry.note = f"{quoted(name)} in {parser.origin} is a factor, and was read as its level numbers 1, 2, ..."
    return entry


def _array(parser: Parser, name: str, value: Value, order: str) -> NDArray[Any]:
    """`order` is NumPy's letter for it, or empty if the file does not show it."""
    cells, name = value.cells, quoted(name)
    if value.members is not None:
        raise parser.error(f"{name} is a list, not an array", "give each of its items a name of its own", value.start)
    if "dim" not in value.attributes:
        return cells.reshape(()) if len(cells) == 1 else cells
    sizes = value.attributes["dim"].cells
    if not (0 < len(sizes) <= _MOST_AXES and are_sizes(sizes)):
        raise parser.error(f"the dimensions of {name} must be whole numbers", position=value.start)
    shape = [int(size) for size in sizes]
    if math.prod(shape) != len(cells):
        cause = f"{name} has {len(cells):,} values, but its dimensions are {' x '.join(f'{n:.15g}' for n in sizes)}"
        raise parser.error(cause, position=value.start)
    by_row, by_column = cells.reshape(shape), cells.reshape(shape, order="F")
    if not order and by_row.tobytes() != by_column.tobytes():
        cause = f"{name} could be filled row by row, as in WinBUGS, or column by column, as in R"
        fix = "for rows, write list(y = structure(.Data = c(...), .Dim = c(2, 3))), with no L or ':'; "
        raise parser.error(cause, fix + "for columns, write structure(c(...), dim = c(2, 3))", value.start)
    return by_row if order == "C" else np.ascontiguousarray(by_column)


def _read_rectangle(parser: Parser, arrays: dict[str, _Columns]) -> None:
    """Headers such as `x[] y[,1] y[,2]`, rows of numbers, and END."""
    headers, cells = [], list[str]()
    while header := parser.match(_HEADER):
        headers.append(header)
    start = parser.position
    while run := parser.match(_CELLS):
        cells += run[0].split()
    rows = parser.text[start : parser.position].split("\n")
    if not parser.match(_END):
        raise parser.expected("a number or END", "a rectangular table has spaces between its cells, and END below them")
    # A row may wrap over lines, but one that ends within a line has lost or gained a cell, which would shift the rest.
    filled = 0
    for row in rows:
        filled += len(row.partition("#")[0].split())
        if filled > len(headers):
            break
        filled %= len(headers)
        start += 0 if filled else len(row) + 1
    if filled:
        odd = len(parser.text[start:].partition("\n")[0].partition("#")[0].split())
        raise parser.error(f"this row has {odd} cells, but there are {len(headers)} headers", position=start)
    for header, column in zip(headers, floats_of(cells).reshape(-1, len(headers)).T, strict=True):
        columns = arrays.setdefault(header[1], {})
        at = tuple(int(index) - 1 for index in header[2].split(",")[1:])
        if at in columns:
            raise parser.error(f"there are two columns {header[0]}", position=header.start())
        if len(next(iter(columns), at)) != len(at):
            raise parser.error(f"{header[0]} has another number of indices than before", position=header.start())
        columns[at] = column


def _joined(parser: Parser, columns: _Columns) -> NDArray[np.float64]:
    shape = (max(map(len, columns.values())), *(max(indices) + 1 for indices in zip(*columns, strict=True)))
    parser.allowed(math.prod(shape))
    array = np.full(shape, np.nan)
    for at, column in columns.items():
        np.moveaxis(array, 0, -1)[at][: len(column)] = column
    return array
