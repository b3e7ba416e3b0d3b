"""Running each tool on a case. Every one raises TimeoutError when it is stopped at its limit."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas
from cases import Case, Data
from measuring import ENVIRONMENT, MCDSL, run_timed
from runs import CHAINS, Run

_PEERS = Path(__file__).resolve().parent / "peers"
_JAGS_PROCESSES = max(count for count in (1, 2, 4) if count <= (os.cpu_count() or 1))  # it uses one core in each


class Job(NamedTuple):
    case: Case
    data: Path
    folder: Path  # absolute, for scratch files
    seed: int = 1
    limit: float | None = None  # seconds for one run


def sample_mcdsl(job: Job, draws: int | None, *options: object, cache: Path | None = None) -> Run:
    """With no number of draws, it runs until it has converged."""
    options += ("--draws", draws) if draws else ()
    out, scored = job.folder / "draws.csv", list(job.case.scored)
    arguments = [job.case.model, "--data", job.data, "--seed", job.seed, "--out", out, "--json"]
    output, start_to_disk = run_timed(MCDSL, "run", *arguments, *options, cache=cache, limit=job.limit)
    report = json.loads(output)
    timing = report["timing"]
    return Run(
        pandas.read_csv(out, usecols=scored)[scored].to_numpy(float).T.reshape(len(scored), CHAINS, -1),
        timing["warmup_s"] + timing["sampling_s"],
        start_to_disk,
        timing["warmup_s"],
        report["divergences"],
        sum(entry.get("gradients", 0) for entry in report["plan"]),
    )


def only_scored(case: Case) -> tuple[str, str]:
    return "--only", ",".join(case.scored)


@contextlib.contextmanager
def _stopped_after(limit: float | None, process: subprocess.Popen) -> Iterator[None]:
    (timer := threading.Timer(limit, process.kill)).start()
    try:
        yield
        if timer.finished.is_set():
            raise TimeoutError
    finally:
        timer.cancel()


def _write_dump(path: Path, data: Data) -> None:
    with path.open("w") as file:
        for name, value in data.items():
            numbers = ",".join(map(str, np.ravel(value, order="F"))).replace("None", "NA")
            shape = ",".join(map(str, np.shape(value) or [1]))
            print(f'"{name}" <- structure(c({numbers}), .Dim=c({shape}))', file=file)


def sample_jags(job: Job, draws: int, warmup: int = 1000, modules: tuple[str, ...] = ()) -> Run:
    _write_dump(job.folder / "data.R", data := json.loads(job.data.read_text()))
    _write_dump(job.folder / "start.R", job.case.jags_start(data) if job.case.jags_start else {})
    with ThreadPoolExecutor(_JAGS_PROCESSES) as pool:
        parts = list(pool.map(functools.partial(_jags_process, job, draws, warmup, modules), range(_JAGS_PROCESSES)))
    series = np.concatenate([part.draws for part in parts], axis=1)
    return Run(series, max(part.seconds for part in parts), max(part.start_to_disk for part in parts))


def _jags_process(job: Job, draws: int, warmup: int, modules: tuple[str, ...], process: int) -> Run:
    case, folder = job.case, job.folder
    stem, chains = f"process{process}", range(1, CHAINS // _JAGS_PROCESSES + 1)
    start = (folder / "start.R").read_text()
    for chain in chains:
        seed = CHAINS * (CHAINS * job.seed + process) + chain
        (folder / f"{stem}seed{chain}.R").write_text(
            f'{start}".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {seed}\n'
        )
    script = [
        *(f"load {module}" for module in modules),
        f'model in "{case.jags_model}"',
        'data in "data.R"',
        f"compile, nchains({len(chains)})",
        *(f'parameters in "{stem}seed{chain}.R", chain({chain})' for chain in chains),
        "initialize",
        "pwd",  # JAGS has no clock, so the two lines that `pwd` prints are timed as they arrive
        f"update {warmup}",
        *(f"monitor {name}" for name in case.scored),
        f"update {draws}",
        "pwd",
        f"coda *, stem({stem})",
    ]
    (folder / f"{stem}.cmd").write_text("\n".join([*script, "exit\n"]))
    started = time.perf_counter()
    with (
        subprocess.Popen(["jags", f"{stem}.cmd"], cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE) as jags,
        _stopped_after(job.limit, jags),
    ):
        marks = [time.perf_counter() for line in jags.stdout if line.strip() == bytes(folder)]
    start_to_disk = time.perf_counter() - started
    if jags.returncode:
        raise SystemExit(f"JAGS failed on {case.name}")
    names = [line.split()[0] for line in (folder / f"{stem}index.txt").read_text().splitlines()]
    series = [np.loadtxt(folder / f"{stem}chain{chain}.txt", usecols=1).reshape(-1, draws) for chain in chains]
    scored = np.stack(series, axis=1)[[names.index(name) for name in case.scored]]
    return Run(scored, marks[1] - marks[0], start_to_disk)


class Worker:
    """peers/run_PEER.py in the peers' interpreter. It stays up, so that later runs need not import and compile again.

    The limit is on sampling alone. Every run's `start_to_disk` includes the wait for the first to be compiled.
    """

    def __init__(self, python: str, peer: str, job: Job, environment: Mapping[str, str]) -> None:
        self._command = [python, _PEERS / f"run_{peer}.py", job.case.name, job.data]
        self._environment = {**ENVIRONMENT, "OPENBLAS_NUM_THREADS": "1", **environment}  # the chains fill the cores
        self._job, self._log = job, job.folder / f"{peer}.log"
        self._process: subprocess.Popen | None = None
        self.start_to_compiled = 0.0

    def sample(self, draws: int, **options: object) -> Run:
        started = time.perf_counter()
        process = self._process = self._process or self._start()
        request = {"chains": CHAINS, "draws": draws, "seed": self._job.seed, **options}
        print(json.dumps(request), file=process.stdin, flush=True)
        process.stdout.readline()
        compiled = time.perf_counter()
        self.start_to_compiled = self.start_to_compiled or compiled - started
        try:
            with _stopped_after(self._job.limit, process):
                reply = process.stdout.readline()
        except TimeoutError:
            self.close()
            raise
        start_to_disk = self.start_to_compiled + time.perf_counter() - compiled
        if not reply:
            raise SystemExit(self._log.read_text())
        seconds, divergences = json.loads(reply)
        with np.load(self._job.folder / "draws.npz") as file:
            read = functools.cache(file.__getitem__)
            names = (re.findall(r"\w+", name) for name in self._job.case.scored)
            series = [read(name)[(..., *(int(index) - 1 for index in indices))] for name, *indices in names]
        return Run(np.array(series), seconds, start_to_disk, divergences=divergences)

    def _start(self) -> subprocess.Popen:
        with self._log.open("w") as log:
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            return subprocess.Popen(self._command, cwd=self._job.folder, env=self._environment, text=True, **streams)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None
