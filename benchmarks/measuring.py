"""What the benchmarks share: running the command, and printing a table."""

from __future__ import annotations

import json
import os
import subprocess
import sysconfig
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

MCDSL = Path(sysconfig.get_path("scripts")) / "mcdsl"
# Users have a bytecode cache, and BLAS as it comes.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE" and not k.startswith("OPENBLAS_")}
UNRELATED_MODEL = Path(__file__).parents[1] / "examples" / "reaction_times.mc"
_NOT_CONVERGED = 3


def run_timed(*command: object, cache: Path | None = None, limit: float | None = None) -> tuple[str, float]:
    """The output of a command that runs mcdsl, and the seconds from the start of its process to the end."""
    environment = ENVIRONMENT | ({"XDG_CACHE_HOME": str(cache)} if cache else {})
    started = time.perf_counter()
    try:
        done = subprocess.run(
            list(map(str, command)), env=environment, capture_output=True, encoding="utf-8", timeout=limit
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    seconds = time.perf_counter() - started
    if done.returncode not in (0, _NOT_CONVERGED):
        raise SystemExit(done.stderr)
    return done.stdout, seconds


def mcdsl_timing(*arguments: object) -> dict[str, float]:
    return json.loads(run_timed(MCDSL, "run", *arguments, "--json")[0])["timing"]


def used_cache(folder: Path) -> Path:
    """A new cache that has seen one model, but none of those that are timed."""
    run_timed(MCDSL, "run", UNRELATED_MODEL, "--sampler", "nuts", "--draws", 10, "--seed", 1, cache=folder)
    return folder


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """As Markdown, for docs/performance.md."""
    print_heading(list(rows[0]))
    for row in rows:
        print_row(row.values())


def print_heading(titles: Sequence[str]) -> None:
    print_row(titles)
    print_row(["---"] * len(titles))


def print_row(values: Iterable[Any]) -> None:
    print("|", " | ".join(map(cell, values)), "|", flush=True)


def cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
