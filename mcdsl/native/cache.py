"""Machine code kept on disk between runs. Any fault of the disk is a miss, which costs only a compilation."""

import hashlib
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

MOST_BYTES, MOST_ENTRIES = 64 << 20, 500
_SUFFIX = ".code"


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, or gave to an earlier run. The key must hold everything that decides it."""
    folder = _private_folder()
    if folder is None:
        return make()
    entry = folder / (hashlib.sha256(key.encode()).hexdigest() + _SUFFIX)
    code = _read(entry)
    if code is None:
        code = make()
        with suppress(OSError):
            _write(entry, code)
        with suppress(OSError):
            _evict(folder)
    return code


def _private_folder() -> Path | None:
    if os.environ.get("MCDSL_NO_CACHE"):
        return None
    with suppress(OSError, RuntimeError):  # the second is for a user with no home
        folder = platformdirs.user_cache_path("mcdsl", appauthor=False)
        if folder.is_absolute():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            return folder if _is_private(folder.stat()) else None
    return None


def _is_private(status: os.stat_result) -> bool:
    """Whoever can write an entry can run code as its reader. Windows keeps a user's local data private by itself."""
    return sys.platform == "win32" or (
        status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    )


def _checksum(entry: Path, code: bytes) -> bytes:
    """It covers the name too, so that a sound entry under another's name is not run."""
    return hashlib.sha256(entry.name.encode() + code).digest()


def _read(entry: Path) -> bytes | None:
    try:
        with entry.open("rb") as file:
            if not _is_private(os.fstat(file.fileno())):  # of the open file, since the folder may have been swapped
                return None
            checksum, code = file.read(hashlib.sha256().digest_size), file.read()
    except OSError:
        return None
    if checksum != _checksum(entry, code):
        return None
    with suppress(OSError):
        os.utime(entry)  # eviction goes by last use
    return code


def _write(entry: Path, code: bytes) -> None:
    """Readers see a whole entry or none. What a killed run leaves half written is evicted like any other entry."""
    staged = entry.with_stem(os.urandom(8).hex())
    try:
        with open(staged, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(_checksum(entry, code) + code)
        staged.replace(entry)
    finally:
        staged.unlink(missing_ok=True)


def _evict(folder: Path) -> None:
    entries = []
    for entry in os.scandir(folder):
        if entry.name.endswith(_SUFFIX):
            with suppress(FileNotFoundError):  # another run is evicting too
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > MOST_BYTES or count > MOST_ENTRIES:
            with suppress(OSError):
                os.unlink(path)
