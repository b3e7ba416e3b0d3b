"""Effective samples per second of `--sampler gibbs` and of JAGS, one after the other on the same data."""

from __future__ import annotations

import argparse
import contextlib
import csv
import functools
import itertools
import json
import math
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import arviz
import numpy as np
from cases import MODELS, Case
from classic_cases import RADON, RATS
from example_cases import EXAMPLE_CASES
from measuring import ENVIRONMENT, mcdsl_timing, print_table

import mcdsl

CHAINS = 4
_PROCESSES = max(count for count in (1, 2, 4) if count <= (os.cpu_count() or 1))  # JAGS uses one core in each


class Run(NamedTuple):
    seconds: float  # of warm-up and sampling
    draws: np.ndarray  # (scored variable, chain, draw)
    warmup_seconds: float = 0.0  # where that is known

    @property
    def ess_per_second(self) -> float:
        return min(float(arviz.ess(series, method="bulk")) for series in self.draws) / self.seconds

    @property
    def r_hat(self) -> float:
        return max(float(arviz.rhat(series)) for series in self.draws)


def _warmup(draws: int) -> int:
    return min(draws, 1000)


def run_gibbs(case: Case, data: Path, folder: Path, draws: int) -> Run:
    out = folder / "draws.csv"
    timing = mcdsl_timing(
        *(case.model, "--data", data, "--sampler", "gibbs", "--only", ",".join(case.scored), "--out", out),
        *("--chains", CHAINS, "--warmup", _warmup(draws), "--draws", draws, "--seed", 1),
    )
    with out.open() as file:
        header = next(csv.reader(file))
        table = np.loadtxt(file, delimiter=",", usecols=[header.index(name) for name in case.scored])
    series = table.T.reshape(len(case.scored), CHAINS, draws)
    return Run(timing["warmup_s"] + timing["sampling_s"], series, timing["warmup_s"])


def run_jags(case: Case, data: Path, folder: Path, modules: tuple[str, ...], limit: float, draws: int) -> Run:
    with (folder / "data.R").open("w") as file:
        for name, value in json.loads(data.read_text()).items():
            numbers = ",".join(map(str, np.ravel(value, order="F")))
            shape = ",".join(map(str, np.shape(value) or [1]))
            print(f"{name} <- structure(c({numbers}), .Dim=c({shape}))", file=file)
    with ThreadPoolExecutor(_PROCESSES) as pool:
        parts = list(pool.map(functools.partial(_jags_process, case, folder, modules, limit, draws), range(_PROCESSES)))
    return Run(max(part.seconds for part in parts), np.concatenate([part.draws for part in parts], axis=1))


def _jags_process(case: Case, folder: Path, modules: tuple[str, ...], limit: float, draws: int, process: int) -> Run:
    stem, chains = f"process{process}", range(1, CHAINS // _PROCESSES + 1)
    for chain in chains:
        seed = CHAINS * process + chain
        (folder / f"{stem}seed{chain}.R").write_text(
            f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {seed}\n'
        )
    script = [
        *(f"load {module}" for module in modules),
        f'model in "{(MODELS / case.name).resolve()}.bug"',
        'data in "data.R"',
        f"compile, nchains({len(chains)})",
        *(f'parameters in "{stem}seed{chain}.R", chain({chain})' for chain in chains),
        "initialize",
        "pwd",  # JAGS has no clock, so the two lines that `pwd` prints are timed as they arrive
        f"update {_warmup(draws)}",
        *(f"monitor {name}" for name in case.scored),
        f"update {draws}",
        "pwd",
        f"coda *, stem({stem})",
    ]
    (folder / f"{stem}.cmd").write_text("\n".join([*script, "exit\n"]))
    with subprocess.Popen(["jags", f"{stem}.cmd"], cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE) as jags:
        (timer := threading.Timer(limit, jags.kill)).start()
        marks = [time.perf_counter() for line in jags.stdout if line.strip() == bytes(folder)]
    if timer.finished.is_set():
        raise TimeoutError
    timer.cancel()
    if jags.returncode:
        raise SystemExit(f"JAGS failed on {case.name}")
    names = [line.split()[0] for line in (folder / f"{stem}index.txt").read_text().splitlines()]
    series = [np.loadtxt(folder / f"{stem}chain{chain}.txt", usecols=1).reshape(-1, draws) for chain in chains]
    return Run(marks[1] - marks[0], np.stack(series, axis=1)[[names.index(name) for name in case.scored]])


def long_enough(sample: Callable[[int], Run], draws: int, seconds: float) -> Run:
    """Lengthen a run until its time can be measured."""
    while (taken := (run := sample(draws)).seconds - run.warmup_seconds) < seconds:
        draws *= int(np.clip(1.5 * seconds / taken, 2, 30))
    return run


def race(case: Case, label: str, data: Path, folder: Path, arguments: argparse.Namespace) -> dict[str, object]:
    limit, length = arguments.limit, (arguments.draws, arguments.seconds)
    ours = long_enough(functools.partial(run_gibbs, case, data, folder), *length)
    variants, peers = {"JAGS": (), "JAGS with glm": ("glm",)}, {}
    for name, modules in variants.items():
        with contextlib.suppress(TimeoutError):
            peers[name] = long_enough(functools.partial(run_jags, case, data, folder, modules, limit), *length)
    rates = {name: run.ess_per_second for name, run in {"mcdsl": ours, **peers}.items()}
    best = max(peers.values(), key=lambda run: run.ess_per_second, default=None)
    ratio, r_hat, gap = math.nan, ours.r_hat, math.nan
    if best is not None:
        ratio, r_hat = rates["mcdsl"] / best.ess_per_second, max(r_hat, best.r_hat)
        gap = np.max(np.abs(ours.draws.mean((1, 2)) - best.draws.mean((1, 2))) / best.draws.std((1, 2)))
    return {
        "Model": label,
        **{f"{name}, ESS/s": rates.get(name, f"stopped at {limit:g} s") for name in ("mcdsl", *variants)},
        "Ratio to the better JAGS": ratio,
        "Largest R-hat": r_hat,
        "Largest gap in means, sd": gap,
    }


def time_long_regression(rows: int = 1_000_000, covariates: int = 10) -> str:
    random = np.random.default_rng(1)
    design = random.normal(size=(rows, covariates))
    data = {"X": design, "y": random.normal(1 + design @ random.normal(size=covariates))}
    started = time.perf_counter()
    result = mcdsl.run(MODELS / "long_regression.mc", data=data, sampler="gibbs", seed=1).to_dict()
    seconds, verdict = time.perf_counter() - started, "converged" if result["converged"] else "did not converge"
    return f"A regression of {rows:,} rows on {covariates} covariates {verdict} in {seconds:.2f} s from arrays."


def main() -> None:
    names = [case.name for case in (RATS, RADON, *EXAMPLE_CASES)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, help="read SUITE/rats/data.json and so on, in place of simulated data")
    parser.add_argument("--only", choices=[*names, "long_regression"], help="run just this model")
    parser.add_argument("--scales", type=int, nargs="+", default=(1, 100), help="times the examples' usual rows")
    parser.add_argument("--seconds", type=float, default=0.5, help="the shortest run that counts")
    parser.add_argument("--draws", type=int, default=250, help="the fewest draws a chain")
    parser.add_argument("--limit", type=float, default=120, help="the seconds after which a run of JAGS is stopped")
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        for case in (RATS, RADON):
            if arguments.only in (None, case.name):
                data = arguments.suite / case.name / "data.json" if arguments.suite else case.data_file(folder)
                rows.append(race(case, case.name, data, folder, arguments))
        for case, scale in itertools.product(EXAMPLE_CASES, arguments.scales):
            if arguments.only in (None, case.name):
                label = case.name if scale == 1 else f"{case.name} x {scale}"
                rows.append(race(case, label, case._replace(scale=scale).data_file(folder), folder, arguments))
    if rows:
        print_table(rows)
    if arguments.only in (None, "long_regression"):
        print(time_long_regression())


if __name__ == "__main__":
    main()
