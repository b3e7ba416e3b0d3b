"""Effective samples for each gradient, of `--sampler nuts` and of CmdStan. docs/performance.md gives the method."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas
from classic_cases import CLASSIC_CASES
from measuring import print_table
from runs import CHAINS, Run, gap_in_means
from tools import Job, sample_mcdsl

CASES = {case.name: case for case in CLASSIC_CASES if case.name != "mixture"}  # NUTS alone cannot move its labels


def sample_stan(job: Job, draws: int, source: Path, build: Path) -> Run:
    program = build / source.stem
    if not program.exists():
        shutil.copy(source, build)
        subprocess.run(["make", "-sC", os.environ["CMDSTAN"], "STANCFLAGS=--O1", program], check=True, stdout=2)
    stem = f"{program}-{draws}-{job.seed}"
    if not Path(f"{stem}.log").exists():
        method = ["sample", f"num_chains={CHAINS}", f"num_samples={draws}", "random", f"seed={job.seed}"]
        files = ["data", f"file={job.data}", "output", f"file={stem}.csv"]
        Path(f"{stem}.log").write_bytes(subprocess.check_output([program, *method, *files], stderr=subprocess.STDOUT))
    chains = [pandas.read_csv(f"{stem}_{chain + 1}.csv", comment="#") for chain in range(CHAINS)]
    columns = [name.replace("[", ".").replace(",", ".").rstrip("]") for name in job.case.scored]
    series = np.array([[chain[column] for chain in chains] for column in columns])
    return Run(series, gradients=sum(chain["n_leapfrog__"].sum() for chain in chains))


def race(job: Job, draws: int, source: Path, build: Path) -> dict[str, object]:
    runs = {"Stan": sample_stan(job, draws, source, build), "mcdsl": sample_mcdsl(job, draws, "--sampler", "nuts")}
    efficiency = {tool: 1000 * run.ess / run.gradients for tool, run in runs.items()}
    return {
        "Model": job.case.name,
        "Draws a chain": draws,
        **efficiency,
        "Ratio": f"{efficiency['mcdsl'] / efficiency['Stan']:,.2f}",
        "Largest gap in means, in sd": f"{gap_in_means(runs['mcdsl'].moments, runs['Stan'].moments):.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="has CASE/model.mc, CASE/data.json and CASE/reference.json")
    parser.add_argument("stan_models", type=Path, help="has CASE.stan")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--data", type=Path, help="another data file, for a single case")
    parser.add_argument("--draws", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--build", type=Path, help="a folder that keeps Stan's programs and draws for the next race")
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        build = Path(arguments.build or scratch).resolve()
        build.mkdir(exist_ok=True)
        for name in arguments.cases:
            case, folder = CASES[name].from_suite(arguments.suite), Path(scratch)
            job = Job(case, arguments.data or case.data_file(folder), folder, arguments.seed)
            rows.append(race(job, arguments.draws, arguments.stan_models / f"{name}.stan", build))
    print_table(rows)


if __name__ == "__main__":
    main()
