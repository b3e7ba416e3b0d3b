"""Chains already fill the cores, and BLAS's own threads would only spin against them."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_NEVER_THREADED = 24  # rows; for smaller matrices, finding the library would take longer than the work
_LOCK = threading.Lock()
_LIMITS: list[Any] = []  # the limit is the whole process's, so only the last chain to finish lifts it


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_thread(size: int) -> Iterator[None]:
    """It also keeps rounding, and so the draws, the same on any number of cores. A caller's own limit may prevail."""
    if size <= _NEVER_THREADED:
        yield
        return
    with _LOCK:
        _LIMITS.append(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _LOCK:
            _LIMITS.pop().restore_original_limits()
