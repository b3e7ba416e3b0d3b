"""The chains that run a compiled plan on threads."""

from __future__ import annotations

import collections
import os
import threading
import time
from collections.abc import Callable, Sequence

import numpy as np

from mcdsl.errors import ModelError
from mcdsl.expr import Site
from mcdsl.native import Machine, Program

_BATCH_SECONDS = 0.02  # how long native code runs before Python can show progress or stop


class Chains:
    """Each chain has its own random stream, so its draws depend neither on the threads nor on how batches are cut."""

    def __init__(self, program: Program, seed: int, count: int, stream: int = 0) -> None:
        seeds = [np.random.SeedSequence(seed, spawn_key=(int(stream), chain)) for chain in range(count)]
        self.machines = list(map(program.machine, seeds))
        self.rejections: collections.Counter[Site] = collections.Counter()
        self.witnesses: dict[Site, float] = {}
        self.interrupted = False
        self._batch = 1
        self._lock = threading.Lock()

    def renew(self, chain: int) -> Machine:
        """Replace a chain's machine by one that has learnt nothing."""
        old = self.machines[chain]
        self.machines[chain] = old.program.machine(np.random.SeedSequence(old.random.integers(2**63, size=2).tolist()))
        return self.machines[chain]

    def advance(
        self,
        count: int,
        run: Callable[[Machine, int, int], None],
        deadline: float,
        report: Callable[[int], None],
    ) -> int:
        """Call `run(machine, done, batch)` until every chain has done `count`. Gives how many the slowest has done."""
        done = [0] * len(self.machines)
        self._batch = 1  # what one unit costs differs between phases
        waiting = collections.deque(range(len(self.machines)) if count else ())
        errors: list[BaseException] = []

        def work() -> None:
            while not (errors or self.interrupted) and time.perf_counter() < deadline:
                try:
                    chain = waiting.popleft()
                except IndexError:
                    return
                try:
                    done[chain] += self._run_batch(self.machines[chain], run, done[chain], count - done[chain])
                except BaseException as error:
                    errors.append(error)
                if done[chain] < count:
                    waiting.append(chain)

        cores = 1 if self.machines[0].program.calls_python else os.cpu_count() or 1  # more would fight for the GIL
        workers = [threading.Thread(target=work, daemon=True) for _ in range(min(len(waiting), cores))]
        try:
            for worker in workers:
                worker.start()
            _join(workers, lambda: report(min(done)))
        except KeyboardInterrupt:
            self.interrupted = True
            _join(workers, lambda: None)
        if errors:
            raise errors[0]
        return min(done)

    def _run_batch(self, machine: Machine, run: Callable[[Machine, int, int], None], done: int, left: int) -> int:
        batch, started = min(self._batch, left), time.perf_counter()
        run(machine, done, batch)
        fits = batch * _BATCH_SECONDS / max(time.perf_counter() - started, 1e-7)
        self._batch = max(1, int(min(fits, 32 * self._batch)))
        failures = machine.failures()
        for site, count, witness in failures:
            if site.fatal:
                subjects = [other.describe(own) for other, _, own in failures if other is site.subject]
                raise ModelError(" ".join([*subjects, site.describe(witness)]), site.span)
            with self._lock:
                self.rejections[site] += count
                self.witnesses[site] = witness
        return batch


def _join(workers: Sequence[threading.Thread], meanwhile: Callable[[], None]) -> None:
    for worker in workers:
        while worker.is_alive():
            worker.join(0.1)
            meanwhile()
