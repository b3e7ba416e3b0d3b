"""Effective samples per second of `--sampler gibbs` and of JAGS, one after the other on the same data."""

from __future__ import annotations

import argparse
import contextlib
import functools
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from cases import MODELS
from classic_cases import RADON, RATS
from example_cases import EXAMPLE_CASES
from measuring import print_table
from runs import Run, gap_in_means, lengthened
from tools import Job, only_scored, sample_jags, sample_mcdsl

import mcdsl

_VARIANTS = {"JAGS": (), "JAGS with glm": ("glm",)}


def measure(tool: Callable[[int, int], Run], arguments: argparse.Namespace) -> Run:
    """A run of a tool, which takes the numbers of draws and of warm-up iterations, that is long enough to count."""

    def sample(draws: int) -> Run:
        return tool(draws, min(draws, 1000))

    return lengthened(sample(arguments.draws), sample, arguments.seconds, lambda run: run.seconds - run.warmup_seconds)


def measure_jags(job: Job, arguments: argparse.Namespace) -> dict[str, Run]:
    """With and without the glm module, but for a run that reaches the limit."""
    runs = {}
    for name, modules in _VARIANTS.items():
        with contextlib.suppress(TimeoutError):
            tool = functools.partial(sample_jags, job._replace(limit=arguments.limit), modules=modules)
            runs[name] = measure(tool, arguments)
    return runs


def race(job: Job, arguments: argparse.Namespace) -> dict[str, object]:
    options = "--sampler", "gibbs", *only_scored(job.case)
    ours = measure(lambda draws, warmup: sample_mcdsl(job, draws, "--warmup", warmup, *options), arguments)
    peers = measure_jags(job, arguments)
    rates = {name: run.ess_per_second for name, run in {"mcdsl": ours, **peers}.items()}
    best = max(peers, key=rates.get, default=None)
    ratio, r_hat, gap = math.nan, ours.r_hat, math.nan
    if best is not None:
        ratio, r_hat = rates["mcdsl"] / rates[best], max(r_hat, peers[best].r_hat)
        gap = gap_in_means(ours.moments, peers[best].moments)
    return {
        "Model": job.case.label,
        **{f"{name}, ESS/s": rates.get(name, f"stopped at {arguments.limit:g} s") for name in ("mcdsl", *_VARIANTS)},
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
    parser.add_argument("--suite", type=Path, help="take rats and radon from SUITE/NAME/model.mc and data.json")
    parser.add_argument("--only", choices=[*names, "long_regression"], help="run just this model")
    parser.add_argument("--scales", type=int, nargs="+", default=(1, 100), help="times the examples' usual rows")
    parser.add_argument("--seconds", type=float, default=0.5, help="the shortest run that counts")
    parser.add_argument("--draws", type=int, default=250, help="the fewest draws a chain")
    parser.add_argument("--limit", type=float, default=120, help="the seconds after which a run of JAGS is stopped")
    arguments = parser.parse_args()
    cases = [case._replace(suite=arguments.suite and (arguments.suite / case.name).resolve()) for case in (RATS, RADON)]
    cases += [case._replace(scale=scale) for case in EXAMPLE_CASES for scale in arguments.scales]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        chosen = [case for case in cases if arguments.only in (None, case.name)]
        rows = [race(Job(case, case.data_file(folder), folder), arguments) for case in chosen]
    if rows:
        print_table(rows)
    if arguments.only in (None, "long_regression"):
        print(time_long_regression())


if __name__ == "__main__":
    main()
