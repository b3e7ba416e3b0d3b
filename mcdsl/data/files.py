"""Picks a file's reader by its suffix."""

import importlib
from pathlib import Path

from mcdsl.data.entry import Entry
from mcdsl.errors import ModelError

# Each is a module with a function `read`, imported only when a file needs it.
_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat", ".r", ".dump", ".in"], "text"),
    ".json": "json_object",
    ".xlsx": "workbook",
    ".parquet": "parquet",
    ".npz": "npz",
}
_OTHER_SPREADSHEETS = {".xls", ".xlsb", ".xlsm", ".ods", ".numbers"}


def read_file(path: Path) -> list[Entry]:
    suffix = path.suffix.lower()
    if suffix in _OTHER_SPREADSHEETS:
        raise ModelError(f"cannot read {path}: {suffix} files are not supported", hint="save it as .xlsx or CSV")
    if suffix not in _READERS:
        hint = f"the name of a data file ends in one of {', '.join(_READERS)}"
        raise ModelError(f"cannot tell what kind of data {path} holds", hint=hint)
    try:
        path.stat()
    except OSError as error:
        raise _unreadable(path, error) from None
    except ValueError as error:
        raise ModelError(f"cannot read the data file {str(path)!r}: {error}") from None
    reader = importlib.import_module(f"mcdsl.data.{_READERS[suffix]}")
    try:
        entries: list[Entry] = reader.read(path)
    except OSError as error:
        raise _unreadable(path, error) from None
    return entries


def _unreadable(path: Path, error: OSError) -> ModelError:
    return ModelError(f"cannot read the data file {path}: {error.strerror}")
