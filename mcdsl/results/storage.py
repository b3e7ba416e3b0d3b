"""Arrays of draws that may be too large for memory, and ways through them that keep little of them resident.

A large array is a mapping of a file that has no name, so no other user can open it and the system frees it however the
process ends. Mapped pages count as resident until they are released, which loses nothing: the file still has them.
"""

from __future__ import annotations

import errno
import math
import mmap
import os
import shutil
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import DTypeLike, NDArray

from mcdsl.errors import ModelError
from mcdsl.results.room import ANOTHER_FOLDER, SMALLER_RUN, scratch_folder, size_text

MOST_IN_MEMORY = 128 << 20  # bytes of one array
PIECE_BYTES = 16 << 20
PANEL_BYTES = 64 << 20
_SWEEP_SECONDS = 0.01


class _Mapping(mmap.mmap):
    def release(self, part: NDArray[Any]) -> None:
        if sys.platform != "win32":  # which has no such call, and trims a process's pages as it needs them
            origin = np.frombuffer(self, np.uint8).ctypes.data
            start, end = (address - origin for address in byte_bounds(part))
            start -= start % mmap.PAGESIZE
            self.madvise(mmap.MADV_DONTNEED, start, end - start)


def is_large(size: int) -> bool:
    return size > MOST_IN_MEMORY


def allocate(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Like `np.empty`, but on disk if it is large."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not is_large(size):
        return np.empty(shape, dtype)
    import tempfile

    folder = scratch_folder()
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            reserve(file, folder, size)
            mapping = _Mapping(file.fileno(), size)
    except OSError as error:
        message = f"cannot keep {size_text(size)} of draws in {folder}: {error.strerror}"
        raise ModelError(message, hint=f"{SMALLER_RUN}; {ANOTHER_FOLDER}") from None
    if sys.platform != "win32":
        threading.Thread(target=_sweep, args=[weakref.ref(mapping)], name="mcdsl sweeper", daemon=True).start()
    return np.ndarray(shape, dtype, mapping)


def reserve(file: IO[bytes], folder: Path, size: int) -> None:
    """Claim an empty file's blocks now. A store to a mapped page that the disk has no room for kills the process."""
    if size > (free := shutil.disk_usage(folder).free):  # trying would fill the disk for a moment
        raise OSError(errno.ENOSPC, f"only {size_text(free)} is free")
    if sys.platform == "linux":
        os.posix_fallocate(file.fileno(), 0, size)
    else:
        for start in range(0, size, PIECE_BYTES):
            file.write(bytes(min(PIECE_BYTES, size - start)))
        file.flush()


def _sweep(reference: weakref.ref[_Mapping]) -> None:
    """Kernels, NumPy and other libraries go through an array without a pause, so this releases pages behind them."""
    import resource

    swept_at = 0
    while (mapping := reference()) is not None:
        usage = resource.getrusage(resource.RUSAGE_SELF)
        if (faults := usage.ru_minflt + usage.ru_majflt) != swept_at:
            mapping.madvise(mmap.MADV_DONTNEED)
        swept_at = faults
        del mapping
        time.sleep(_SWEEP_SECONDS)


def _mapping_of(array: NDArray[Any]) -> _Mapping | None:
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, _Mapping) else None


def is_on_disk(array: NDArray[Any]) -> bool:
    return _mapping_of(array) is not None


def rows_in_a_piece(row_bytes: int) -> int:
    return max(1, PIECE_BYTES // max(row_bytes, 1))


def pieces(draws: NDArray[Any]) -> Iterator[tuple[slice, slice]]:
    """Indices that cut (chain, draw, ...) into runs of draws, in order. Each is released once it has been used.

    Reading one value maps its neighbours too, so a run is limited by the addresses that it spans, not by its size.
    """
    mapping, (chains, length) = _mapping_of(draws), draws.shape[:2]
    if not draws.size or mapping is None and draws.nbytes <= PIECE_BYTES:
        yield slice(0, chains), slice(0, length)
        return
    step = rows_in_a_piece(max(draws.strides[1], draws[0, :1].nbytes))
    for chain in range(chains):
        for start in range(0, length, step):
            yield (at := (slice(chain, chain + 1), slice(start, min(start + step, length))))
            if mapping is not None:
                mapping.release(draws[at])


def copy(target: NDArray[Any], source: NDArray[Any]) -> None:
    for at in pieces(source):
        target[at] = source[at]


def loaded(draws: NDArray[Any]) -> NDArray[Any]:
    """A few elements' draws, (chain, draw, ...), in memory."""
    if not is_on_disk(draws):
        return draws
    copy(values := np.empty(draws.shape, draws.dtype), draws)
    return values


def picked(draws: NDArray[Any], elements: NDArray[np.intp]) -> NDArray[Any]:
    """`draws[:, :, elements]`, on disk if it is large."""
    values = allocate((*draws.shape[:2], len(elements)), draws.dtype)
    for at in pieces(draws):
        values[at] = draws[at][:, :, elements]
    return values


def panels(draws: NDArray[Any], multiple: int = 1) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Runs of the elements of (chain, draw, element), each with all its draws in memory."""
    chains, length, elements = draws.shape
    width = multiple * max(1, PANEL_BYTES // max(draws.itemsize * chains * length * multiple, 1))
    for start in range(0, elements, width):
        span = slice(start, min(start + width, elements))
        yield span, loaded(draws[:, :, span])
