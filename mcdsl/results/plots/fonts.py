"""Installed fonts for the characters that the usual one lacks."""

from __future__ import annotations

import contextlib
import functools
import unicodedata

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from mcdsl.results.plots import style


def covering(text: str) -> tuple[list[str], set[str]]:
    """Families for matplotlib to try in turn, and the characters that none of them has."""
    families = [style.FONT]
    visible = {c for c in text if not c.isascii() and unicodedata.category(c) != "Cf"}
    missing = _lacking(font_manager.findfont(style.FONT), visible)
    for family, path in _installed().items() if missing else ():
        with contextlib.suppress(OSError, RuntimeError):  # removed or damaged since it was listed
            if (rest := _lacking(path, missing)) != missing:
                families.append(family)
                missing = rest
        if not missing:
            break
    return families, missing


def _lacking(path: str, characters: set[str]) -> set[str]:
    font = FT2Font(path)
    return {character for character in characters if not font.get_char_index(ord(character))}


@functools.cache
def _installed() -> dict[str, str]:
    """A file for each family, with those that best match the usual font first."""
    manager = font_manager.fontManager
    # Matplotlib keeps its list on disk, and does not notice fonts that are installed later.
    for path in sorted(set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}):
        with contextlib.suppress(OSError, RuntimeError):  # unreadable, or only bitmaps
            manager.addfont(path)
    files: dict[str, str] = {}
    for entry in sorted(manager.ttflist, key=_unlikeness):
        if "lastresort" not in entry.name.lower().replace(" ", ""):  # which has a box for every character
            files.setdefault(entry.name, entry.fname)
    return files


def _unlikeness(entry: font_manager.FontEntry) -> tuple[bool | str, ...]:
    """Of the regional forms of Han characters, simplified Chinese (SC) has the most readers."""
    name = entry.name
    return entry.style != "normal", entry.weight != 400, "Sans" not in name, "Mono" in name, "SC" not in name, name
