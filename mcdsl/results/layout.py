"""Numbers, columns and users' text as they appear on a terminal."""

import math
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple, TextIO

from mcdsl.errors import display_width

# Control codes, line separators, marks that reverse the writing direction, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Colour(IntEnum):
    """ANSI codes."""

    HEADING = 1
    BAD = 31
    GOOD = 32


class Terminal(NamedTuple):
    """What a stream can show. A pipe or a file has no width."""

    width: int | None = None
    colour: bool = False
    encoding: str = "utf-8"

    @classmethod
    def of(cls, stream: TextIO) -> "Terminal":
        encoding = stream.encoding or "utf-8"
        if not stream.isatty():
            return cls(encoding=encoding)
        # The old Windows console prints colour codes as they are. Those that obey them set one of these.
        kind = os.environ.get("TERM") or os.environ.get("WT_SESSION") or os.environ.get("TERM_PROGRAM") or "dumb"
        return cls(shutil.get_terminal_size().columns, kind != "dumb" and not os.environ.get("NO_COLOR"), encoding)

    def spelled(self, text: str) -> str:
        """`text` as it will appear, so that its width can be measured."""
        return printable(text).encode(self.encoding, "backslashreplace").decode(self.encoding)

    def paint(self, line: str, colour: Colour) -> str:
        return f"\x1b[{colour.value}m{line}\x1b[0m" if self.colour else line


PLAIN = Terminal()


def printable(text: str) -> str:
    """`text` on one line, with whatever a terminal would act on spelled out as an escape."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shortened(text: str, width: int, ellipsis: str = "...") -> str:
    """`text` without as much of its middle as it must lose, since names and labels differ mostly at their ends."""
    if display_width(text) <= width:
        return text
    kept = min(len(text), width - len(ellipsis))
    while display_width(short := text[: kept - kept // 2] + ellipsis + text[len(text) - kept // 2 :]) > width:
        kept -= 1
    return short


def columns(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """Lines of a table. `alignments` has a `<` or a `>` for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(display_width, column)) for column in zip(*cells, strict=True)]

    def pad(cell: str, width: int, alignment: str) -> str:
        gap = " " * (width - display_width(cell))
        return cell + gap if alignment == "<" else gap + cell

    return ["  ".join(map(pad, row, widths, alignments)).rstrip() for row in cells]


def labelled_table(labels: Sequence[str], headers: Sequence[str], table: Iterable[Iterable[float]]) -> list[str]:
    rows = [[label, *(to_precision(float(x), 0) for x in row)] for label, row in zip(labels, table, strict=True)]
    return columns([["", *headers], *rows], "<" + ">" * len(headers))


def figure(value: float, specification: str) -> str:
    return "-" if math.isnan(value) else format(value, specification)


def to_precision(value: float, error: float) -> str:
    """`value` down to the leading digit of `error`, or to six significant digits if there is no error to go by."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return figure(value, ".0f" if value.is_integer() and abs(value) < 1e15 else "z.6g")
    place = math.floor(math.log10(error))
    magnitude = math.floor(math.log10(abs(value))) if value else place
    if -6 <= place <= 3 and magnitude < 12 or place < 0 <= magnitude < 12:
        return format(value, f"z.{min(max(-place, 0), 15 - magnitude)}f")
    return format(value, f"z.{min(max(magnitude - place, 1), 15)}e") if value else "0"
