"""Draws in other programs' formats: CSV and ArviZ."""

import csv
import io
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcdsl.errors import ModelError
from mcdsl.results.quantity import Floats

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_INDEX_NAMES = ("chain", "draw")
_BLOCK_VALUES = 1 << 15
# Spreadsheets may also start a cell after a semicolon, tab or line break, in spite of the quotes.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[-+=@])""")


def as_text(cell: str) -> str:
    """So that no spreadsheet takes it for a formula."""
    return _FORMULA_START.sub(r"\1'", cell)


def write_csv(result: "Result", path: Path) -> None:
    quantities = [each.quantity for each in result.reported]
    names = _apart_from_indices([name for quantity in quantities for name in quantity.names()])
    header = [*_INDEX_NAMES, *map(as_text, names)]
    step = max(1, _BLOCK_VALUES // len(header))
    first_line = io.StringIO()
    csv.writer(first_line).writerow(header)
    with path.open("wb") as file:
        file.write(first_line.getvalue().removesuffix("\r\n").encode(errors="backslashreplace") + b"\n")
        for chain in range(result.chains):
            for start in range(0, result.draws, step):
                numbers = np.arange(start, min(start + step, result.draws)) + 1.0
                blocks = [quantity.draws[chain, start : start + step] for quantity in quantities]
                file.write(_csv_rows(np.column_stack([np.full_like(numbers, chain + 1), numbers, *blocks])))


def _csv_rows(rows: Floats) -> bytes:
    """Rows in the shortest digits that read back exactly. orjson finds those some twenty times faster than `repr`."""
    import orjson

    nested = orjson.dumps(np.ascontiguousarray(rows), option=orjson.OPT_SERIALIZE_NUMPY)
    text = (nested[2:-1] + b",[").replace(b"],[", b"\n").replace(b".0,", b",").replace(b".0\n", b"\n")
    non_finite = rows[~np.isfinite(rows)]
    if len(non_finite):
        spellings = np.select([non_finite > 0, non_finite < 0], [b"inf", b"-inf"], b"NaN")
        text = text.replace(b"null", b"%b") % tuple(spellings.tolist())
    return text


def to_arviz(result: "Result") -> Any:
    try:
        import arviz
    except ImportError as error:
        raise ModelError(f"to_arviz() needs ArviZ ({error})", hint="pip install '.[arviz]'") from None
    quantities = [each.quantity for each in result.reported]
    if not (quantities and result.draws):
        raise ModelError("this result has no draws to give to ArviZ")
    posterior, dims, coords = {}, {}, {}
    for name, quantity in zip(_apart_from_indices([each.name for each in quantities]), quantities, strict=True):
        posterior[name] = quantity.array()
        dims[name] = [f"{name}_dim_{axis}" for axis in range(len(quantity.shape))]
        for dim, size, labels in zip(dims[name], quantity.shape, quantity.labels, strict=True):
            coords[dim] = np.arange(1, size + 1) if labels is None else np.array(labels)
    from_dict: Any = arviz.from_dict
    groups = posterior if arviz.__version__.startswith("0.") else {"posterior": posterior}
    return from_dict(groups, coords=coords, dims=dims)


def _apart_from_indices(names: list[str]) -> list[str]:
    """`names`, with underscores after any that the chain and draw numbers already use."""

    def free(name: str) -> str:
        while name in names:
            name += "_"
        return name

    return [free(name) if name in _INDEX_NAMES else name for name in names]
