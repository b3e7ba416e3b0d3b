"""The milliseconds of each phase on the way to 4 x 1,000 draws on disk, through the command and through Python."""

from __future__ import annotations

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from applied_cases import APPLIED_CASES
from cases import Case
from classic_cases import CLASSIC_CASES
from measuring import UNRELATED_MODEL, print_heading, print_row, run_timed, used_cache

PHASES = ("Import", "Parse", "Read", "Graph", "Plan", "Compile", "Warm-up", "Sample", "Diagnose", "Write")
COLUMNS = (*PHASES, "Other", "In all")  # the other time is Python's start and exit, late imports, and printing
ROUTES = ("command", "python")


def time_phases(route: str, case: Case, data: Path, cache: Path) -> dict[str, float]:
    """From a copy of `cache`, so that the model is new to it."""
    with tempfile.TemporaryDirectory() as scratch:
        files = case.model, data, Path(scratch) / "draws.csv", UNRELATED_MODEL
        own_cache = shutil.copytree(cache, Path(scratch) / "cache")
        output, process_seconds = run_timed(
            sys.executable, Path(__file__).with_name("phases.py"), route, *files, cache=own_cache
        )
    seconds = dict.fromkeys(PHASES, 0.0) | {"In all": process_seconds} | json.loads(output)
    return seconds | {"Other": seconds["In all"] - sum(seconds[phase] for phase in PHASES)}


def main() -> None:
    cases = {case.label: case for case in (*CLASSIC_CASES, *APPLIED_CASES)}
    usual = [case.label for case in CLASSIC_CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=cases, default=usual, metavar="MODEL", help="of %(choices)s")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=ROUTES)
    parser.add_argument("--scale", type=int, default=1, help="times the rows")
    parser.add_argument("--repeats", type=int, default=3, help="processes for each median")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (cache := Path(scratch) / "cache").mkdir()
        used_cache(cache)
        for route in arguments.routes:
            print_heading([f"Through {route}, ms", *COLUMNS])
            for case in map(cases.get, arguments.models):
                case = case._replace(scale=case.scale * arguments.scale)
                data = case.data_file(Path(scratch))
                runs = [time_phases(route, case, data, cache) for _ in range(arguments.repeats)]
                medians = [statistics.median(run[column] for run in runs) for column in COLUMNS]
                print_row([case.label, *(f"{1000 * median:,.0f}" for median in medians)])
            print()


if __name__ == "__main__":
    main()
