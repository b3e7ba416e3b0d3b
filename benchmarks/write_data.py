"""Write the races' simulated data as JSON files, and print a command that runs each model on its own."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from applied_cases import APPLIED_CASES
from classic_cases import CLASSIC_CASES


def main() -> None:
    cases = {case.label: case for case in (*CLASSIC_CASES, *APPLIED_CASES)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=cases, default=cases, metavar="MODEL", help="of %(choices)s")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for case in map(cases.get, arguments.models):
        data, scored = case.data_file(arguments.folder), ",".join(case.scored)
        print(shlex.join(["mcdsl", "run", str(case.model), "--data", str(data), "--only", scored]))


if __name__ == "__main__":
    main()
