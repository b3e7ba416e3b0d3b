"""The wait before sampling: process start to table on the coin, and building and compiling as the rows grow."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from pathlib import Path

from cases import Case
from classic_cases import RADON, RATS
from measuring import mcdsl_timing, print_table, run_mcdsl

COIN = Path(__file__).parents[1] / "examples" / "coin.mc"


def start_to_table(repeats: int) -> dict[str, object]:
    run_mcdsl(COIN)  # fills the bytecode cache
    seconds = [run_mcdsl(COIN, "--seed", 1)[1] for _ in range(repeats)]
    return {"Model": "coin", "Start to table, median s": statistics.median(seconds), "Slowest s": max(seconds)}


def preparation(case: Case, scale: int, repeats: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        arguments = [
            case.model,
            "--data",
            case._replace(scale=scale).data_file(Path(folder)),
            "--sampler",
            "gibbs",
            "--seed",
            1,
        ]
        timings = [mcdsl_timing(*arguments, "--chains", 1, "--warmup", 0, "--draws", 1) for _ in range(repeats)]
    for timing in timings:
        timing["graph_s"] = timing["total_s"] - timing["compile_s"] - timing["warmup_s"] - timing["sampling_s"]
    columns = {
        "Reading and graph s": "graph_s",
        "Planning, data passes and start s": "warmup_s",
        "Compiling s": "compile_s",
    }
    medians = {title: statistics.median(timing[key] for timing in timings) for title, key in columns.items()}
    return {"Model": case.name, "Rows": f"{scale}x", **medians}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="processes for each figure")
    repeats = parser.parse_args().repeats
    print_table([start_to_table(repeats)])
    print()
    print_table([preparation(case, scale, repeats) for case in (RATS, RADON) for scale in (1, 100)])


if __name__ == "__main__":
    main()
