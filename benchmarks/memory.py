"""Peak resident memory of the command on a model with very many latent elements, with and without --out."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import ENVIRONMENT, MCDSL, print_heading, print_row

MODEL = """
mu ~ Normal(0, 10)
theta[1:length(y)] ~ Normal(mu, 1)
y ~ Normal(theta, 1)
"""
CHAINS, DRAWS = 4, 1000
CASES = ("table", "json", "csv", "parquet", "nc", "coda")
_REFUSED, _NOT_CONVERGED = 2, 3


def measure(elements: int, case: str) -> list[object]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.mc").write_text(MODEL, encoding="utf-8")
        np.savez(folder / "data.npz", y=np.random.default_rng(1).normal(3, 2**0.5, elements))
        options = {"table": [], "json": ["--json"]}.get(case, ["--out", f"draws.{case}"])
        command = [MCDSL, "run", "model.mc", "--data", "data.npz", "--chains", CHAINS, "--draws", DRAWS, "--seed", 1]
        with (folder / "messages").open("w+", encoding="utf-8") as messages:
            started = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command + options)),
                cwd=folder,
                env=ENVIRONMENT,
                stdout=subprocess.DEVNULL,
                stderr=messages,
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
            messages.seek(0)
            said = messages.read()
        if process.returncode not in (0, _REFUSED, _NOT_CONVERGED):
            raise SystemExit(said or f"the run ended with status {process.returncode}")
        written = sum(path.stat().st_size for path in folder.glob("draws.*"))
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    outcome = {0: "converged", _NOT_CONVERGED: "not converged"}.get(process.returncode) or said.splitlines()[0]
    sizes = 8 * CHAINS * DRAWS * elements / 1e9, written / 1e9, peak / 1e6
    return [f"{elements:,}", " ".join(options), *sizes, seconds, usage.ru_utime + usage.ru_stime, outcome]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=100_000, help="latent elements in the smaller model")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=CASES, help="outputs of the smaller model")
    parser.add_argument("--larger", nargs="*", choices=CASES, default=["json"], help="outputs at ten times the size")
    arguments = parser.parse_args()
    print_heading(["Elements", "Options", "Draws GB", "Written GB", "Peak MB", "Wall s", "CPU s", "Outcome"])
    for elements, cases in (arguments.elements, arguments.cases), (10 * arguments.elements, arguments.larger):
        for case in cases:
            print_row(measure(elements, case))


if __name__ == "__main__":
    main()
