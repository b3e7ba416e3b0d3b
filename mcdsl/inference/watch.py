"""Stopping a run promptly, at Ctrl-C or at its deadline, whatever its threads are doing."""

from __future__ import annotations

import ctypes
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from mcdsl.native import Stopped

_TICK = 0.05
_GRACE = 0.25  # seconds to end a batch; then half as long to notice a stopped machine, and again to unwind Python


class Watch:
    def __init__(self, deadline: float = math.inf) -> None:
        self.deadline = deadline
        self.reserve = 0.0  # seconds before the deadline that are kept for what must follow
        self.interrupted = False
        self.has_cut = False  # some work was left undone

    @property
    def is_over(self) -> bool:
        return self.interrupted or self.has_cut or time.perf_counter() + self.reserve >= self.deadline

    @contextmanager
    def hearing_ctrl_c(self) -> Iterator[None]:
        """The first is only noted, so that it leaves nothing half changed. A second one raises as usual."""

        def note(*_: object) -> None:
            if self.interrupted:
                raise KeyboardInterrupt
            self.interrupted = True

        is_ours = threading.current_thread() is threading.main_thread()
        if not (is_ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
            yield
            return
        signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def supervise(
        self, work: Callable[[], None], threads: int, stop: Callable[[], None], meanwhile: Callable[[], None]
    ) -> None:
        """Run `work` on each thread. If that lingers once the run is over, `stop` must stop the machines it uses."""
        errors: list[BaseException] = []

        def guarded() -> None:
            with suppress(Stopped):
                try:
                    work()
                except BaseException as error:
                    if not self.has_cut:  # a stopped machine gives nonsense, which may raise anything
                        errors.append(error)
                    self.has_cut = True

        workers = [threading.Thread(target=guarded, daemon=True) for _ in range(threads)]
        try:
            for worker in workers:
                worker.start()
            while not (_have_ended(workers, _TICK) or self.is_over):
                meanwhile()
        except KeyboardInterrupt:
            self.interrupted = True
        except BaseException as error:
            errors.append(error)
        self.has_cut |= bool(errors)
        if not _have_ended(workers, _GRACE):
            self.has_cut = True
            stop()
            if not _have_ended(workers, _GRACE / 2):
                for worker in filter(threading.Thread.is_alive, workers):  # in a plugin's Python, or in NumPy
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(worker.ident or 0), ctypes.py_object(Stopped)
                    )
                _have_ended(workers, _GRACE / 2)  # one that has not will end by itself, and is not listened to
        if errors:
            raise errors[0]


def _have_ended(workers: Sequence[threading.Thread], seconds: float) -> bool:
    end = time.perf_counter() + seconds
    for worker in filter(threading.Thread.is_alive, workers):
        worker.join(max(end - time.perf_counter(), 0))
    return not any(worker.is_alive() for worker in workers)
