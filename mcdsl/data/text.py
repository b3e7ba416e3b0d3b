"""Text files: decoding one, and telling R's and WinBUGS's notation from a table."""

import re
from pathlib import Path

from bs4 import UnicodeDammit

from mcdsl.data.entry import Entry
from mcdsl.errors import ModelError

# Tried in order, after a byte-order mark. Statistical detectors misread tables with few accents, so no guess is taken.
_ENCODINGS = ["utf-8", "windows-1252"]
_MARKED = ["utf-16le", "utf-16be", "utf-32le", "utf-32be"]

_GAP = r"(?:\s|#[^\r\n]*+)*+"
_NAME = r"""["'`]?[\w.]++["'`]?"""
# A table's title may be "N = 30", so one such line shows nothing unless it is the only one.
_R_START = (
    rf"{_GAP}(?:{_NAME}\s*=\s*[-+\w.\":]++[\s;]{_GAP})?"
    rf"(?:{_NAME}\s*(?:<-|=\s*[\w.]+\(|\[\s*[],])|structure\s*\(|{_NAME}\s*=\s*[-+\w.\":]++{_GAP}(?:;|\Z|{_NAME}\s*=))"
)
_LIST_LINE = r"(?m)^[ \t]*list\s*\("
_SNIFFED_CHARACTERS = 100_000


def read(path: Path) -> list[Entry]:
    origin, suffix = str(path), path.suffix.lower()
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=_ENCODINGS)
    text = decoded.unicode_markup or ""
    is_exact = decoded.original_encoding in _ENCODINGS + _MARKED and not decoded.contains_replacement_characters
    if text and (not is_exact or "\0" in text.partition("\n")[0]):
        fix = "save it as 'CSV UTF-8'" if suffix in (".csv", ".tsv") else "save it as plain text in UTF-8"
        raise ModelError(f"{origin} is not text in a known encoding", hint=fix)
    if not text or text.isspace():
        raise ModelError(f"{origin} is empty")
    if suffix in (".r", ".dump", ".in") or (suffix in (".txt", ".dat") and _looks_like_r(text)):
        from mcdsl.data.r_data import entries_of
    else:
        from mcdsl.data.delimited import entries_of
    entries = entries_of(text, origin)
    if decoded.original_encoding == "windows-1252":
        note = f"{origin} is not UTF-8, and was read as Windows-1252; if labels look wrong, save it as UTF-8"
        for entry in entries:
            entry.note = entry.note or note
    return entries


def _looks_like_r(text: str) -> bool:
    return bool(re.match(_R_START, text) or re.search(_LIST_LINE, text[:_SNIFFED_CHARACTERS]))
