"""Finished groups on disk: in a checkpoint, or in a temporary file that keeps their draws out of memory.

Records are only ever appended, so a kill can spoil only the last. docs/groups.md gives the format.
"""

from __future__ import annotations

import json
import os
import struct
import threading
import time
import weakref
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from mcdsl.errors import ModelError
from mcdsl.many.grouped import Outcome, Report
from mcdsl.results import files, room
from mcdsl.results.quantity import Floats

_MAGIC = b"mcdsl groups 1\n"
_SIZES, _CHECKSUM = struct.Struct("<QQI"), struct.Struct("<I")
_SYNC_SECONDS = 5.0
_START_AFRESH = "to start afresh, remove it or name another file"


class Journal:
    """`identity` has all that decides the results. A checkpoint that has another is refused, and left as it is."""

    def __init__(self, path: Path | None, identity: Mapping[str, Any], keeps_draws: bool) -> None:
        self.keeps_draws = keeps_draws
        self.saved: dict[str, Report] = {}  # by an earlier run
        self._path, self._place = path, f"{path}" if path else f"a temporary file in {room.scratch_folder()}"
        self._draws: dict[str, tuple[int, list[int]]] = {}
        self._lock, self._synced = threading.Lock(), time.monotonic()
        if path and not path.exists():
            with files.replacing(path) as staged:
                staged.write_bytes(_MAGIC + b"".join(_record(identity, b"")))
        with self._reporting("use"):
            self._file = path.open("r+b", buffering=0) if path else _temporary_file()
            weakref.finalize(self, self._file.close)
            if path:
                self._resume(path, identity)

    @staticmethod
    def seed_of(path: Path) -> int | None:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return int(next(_records(file, path))[0]["seed"])

    def _resume(self, path: Path, identity: Mapping[str, Any]) -> None:
        records = _records(self._file, path)
        saved, _, end = next(records)
        if other := next((key for key in identity if saved.get(key) != identity[key]), None):
            raise ModelError(f"the checkpoint {path} is from a run that differs in its {other}", hint=_START_AFRESH)
        for head, start, end in records:  # noqa: B007
            self.saved[head["label"]] = Report(
                head["label"], Outcome(head["outcome"]), head["result"], tuple(head["columns"])
            )
            self._draws[head["label"]] = start, head["shape"]
        self._file.truncate(end)

    def add(self, report: Report, draws: Floats | None) -> None:
        head = {"label": report.label, "outcome": report.outcome, "result": report.json, "columns": report.columns}
        shape = [] if draws is None else list(draws.shape)
        parts = _record(head | {"shape": shape}, b"" if draws is None else draws.astype("<f8", copy=False).tobytes())
        with self._reporting("write"):
            start, left = self._file.seek(0, os.SEEK_END), memoryview(b"".join(parts))
            while left:
                left = left[self._file.write(left) :]
            self._draws[report.label] = start + len(parts[0]), shape
            if self._path and time.monotonic() - self._synced > _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()

    def draws(self, label: str) -> Floats:
        start, shape = self._draws[label]
        with self._reporting("read"):
            self._file.seek(start)
            return np.fromfile(self._file, "<f8", int(np.prod(shape))).reshape(shape)

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            raise ModelError(f"cannot {verb} {self._place}: {error.strerror}") from None


def _temporary_file() -> IO[bytes]:
    import tempfile

    return tempfile.TemporaryFile(buffering=0, dir=room.scratch_folder())


def _record(head: Mapping[str, Any], draws: bytes) -> tuple[bytes, bytes]:
    text = json.dumps(head).encode()
    sizes = _SIZES.pack(len(text), len(draws), zlib.crc32(draws, zlib.crc32(text)))
    return sizes + _CHECKSUM.pack(zlib.crc32(sizes)) + text, draws


def _records(file: IO[bytes], path: Path) -> Iterator[tuple[dict[str, Any], int, int]]:
    """Each whole record's head, where its draws start, and where it ends. There is at least one."""
    if file.read(len(_MAGIC)) != _MAGIC:
        raise ModelError(f"{path} is not a checkpoint of groups from this version of mcdsl", hint=_START_AFRESH)
    damaged = ModelError(f"the checkpoint {path} is damaged", hint=_START_AFRESH)
    length, end = os.fstat(file.fileno()).st_size, len(_MAGIC)
    while length - end >= _SIZES.size + _CHECKSUM.size:
        sizes = file.read(_SIZES.size)
        if file.read(_CHECKSUM.size) != _CHECKSUM.pack(zlib.crc32(sizes)):
            raise damaged
        text_size, draws_size, checksum = _SIZES.unpack(sizes)
        start = file.tell() + text_size
        if start + draws_size > length:
            break
        text, end = file.read(text_size), start + draws_size
        found = zlib.crc32(text)
        for offset in range(start, end, 1 << 24):
            found = zlib.crc32(file.read(min(1 << 24, end - offset)), found)
        if found != checksum:
            raise damaged
        yield json.loads(text), start, end
    if end == len(_MAGIC):  # the first was written whole or not at all
        raise damaged
