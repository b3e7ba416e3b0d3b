"""CSV and TSV files as people save them."""

import contextlib
import io
import itertools

from mcdsl.data.entry import Entry
from mcdsl.data.layout import find_layout, private_csv, rows_of
from mcdsl.data.numerals import CELL_BREAK
from mcdsl.data.table import Table
from mcdsl.errors import ModelError


def entries_of(text: str, origin: str) -> list[Entry]:
    stream = io.StringIO(text.replace(CELL_BREAK, " "), newline="")
    separator, titles = find_layout(stream)
    rows = rows_of(stream, separator, strict=True)
    try:
        table = Table(origin, titles + 1, next(itertools.islice(rows, titles, None), []), separator)
        table.fill(rows)
    except private_csv.Error:
        fix = 'a cell that starts with " must end with it, and a " inside it is written twice'
        row = _first_broken_row(stream, separator)
        raise ModelError(f"{origin}, row {row}: the quotes do not pair up", hint=fix) from None
    return table.entries()


def _first_broken_row(stream: io.StringIO, separator: str) -> int:
    number = 1
    with contextlib.suppress(private_csv.Error):
        for _ in rows_of(stream, separator, strict=True):
            number += 1
    return number
