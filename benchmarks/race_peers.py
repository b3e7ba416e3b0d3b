"""Effective samples per second, and the wait for a first answer, of mcdsl with no options and of its quickest peers."""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import math
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from applied_cases import APPLIED_CASES
from cases import Case
from classic_cases import CLASSIC_CASES
from measuring import cell, print_heading, print_row, print_table, used_cache
from runs import CHAINS, Run, gap_in_means, lengthened
from tools import Job, Worker, only_scored, sample_jags, sample_mcdsl

PEERS = ("nutpie", "nutpie_low_rank", "numpyro", "jags")
SETS = {"classic": CLASSIC_CASES, "applied": APPLIED_CASES}
_BEST_IN_JAGS = ("coin",)


class Score(NamedTuple):
    """Without `moments` the run was stopped, and the first two figures are the best that it could have reached."""

    ess_per_second: float
    start_to_disk: float
    draws: int
    seconds: float
    r_hat: float = math.nan
    divergences: int = 0
    moments: list[list[float]] | None = None

    @property
    def rate_cell(self) -> str:
        return ("" if self.moments else "< ") + cell(self.ess_per_second)

    @property
    def wait_cell(self) -> str:
        return ("" if self.moments else "> ") + f"{self.start_to_disk:.2f}"


def score(sample: Callable[[int], Run], arguments: argparse.Namespace) -> Score:
    draws, limit = arguments.draws, arguments.limit
    try:
        first = sample(draws)
    except TimeoutError:
        most_ess = CHAINS * draws * math.log10(CHAINS * draws)  # ArviZ's ceiling
        return Score(most_ess / limit, limit, draws, limit)
    run = first
    with contextlib.suppress(TimeoutError):
        run = lengthened(first, sample, arguments.seconds, lambda run: run.seconds)
    length = run.draws.shape[-1], run.seconds
    return Score(run.ess_per_second, first.start_to_disk, *length, run.r_hat, run.divergences, run.moments)


class Race:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self._arguments, self._scratch = arguments, scratch

    def scores(self, case: Case, tools: Sequence[str]) -> Iterator[tuple[str, Score]]:
        arguments = self._arguments
        with tempfile.TemporaryDirectory(dir=self._scratch) as name:
            folder = Path(name)
            job = Job(case, case.data_file(folder), folder, arguments.seed, arguments.limit)
            if "mcdsl" in tools:
                used_cache(folder / "cache")
            if "nutpie" in tools or "nutpie_low_rank" in tools:
                shutil.copytree(self._used_pytensor_cache, folder / "pytensor")
            nutpie, numpyro = self._nutpie(job), Worker(arguments.python, "numpyro", job, {})
            samplers = {
                "mcdsl": functools.partial(self._mcdsl, job),
                "nutpie": functools.partial(nutpie.sample, adaptation="diag"),
                "nutpie_low_rank": functools.partial(nutpie.sample, adaptation="low_rank"),
                "numpyro": numpyro.sample,
                "jags": functools.partial(sample_jags, job),
            }
            with contextlib.closing(nutpie), contextlib.closing(numpyro):
                for tool in tools:
                    yield tool, score(samplers[tool], arguments)

    def _mcdsl(self, job: Job, draws: int) -> Run:
        """The first run writes every variable. A longer one could fill the disk that way."""
        options = only_scored(job.case) if draws > self._arguments.draws else ()
        return sample_mcdsl(job, draws, *options, cache=job.folder / "cache")

    def _nutpie(self, job: Job) -> Worker:
        flags = {"PYTENSOR_FLAGS": f"base_compiledir={job.folder / 'pytensor'}"}
        return Worker(self._arguments.python, "nutpie", job, flags)

    @functools.cached_property
    def _used_pytensor_cache(self) -> Path:
        """Like mcdsl's, it has seen one unrelated model."""
        case = Case("unrelated", (), lambda random, scale: {})
        with contextlib.closing(self._nutpie(Job(case, case.data_file(self._scratch), self._scratch))) as worker:
            worker.sample(10)
        return self._scratch / "pytensor"


def _finished_or_all(scores: Mapping[str, Score]) -> list[Score]:
    return [score for score in scores.values() if score.moments] or list(scores.values())


def _ratio_cell(ratio: float, is_ours_known: bool, is_theirs_known: bool) -> str:
    if not (is_ours_known or is_theirs_known):
        return "unknown"
    return ("< " if not is_ours_known else "" if is_theirs_known else "> ") + cell(float(f"{ratio:.3g}"))


def print_summary(scores: Mapping[str, Mapping[str, Score]], peers: Sequence[str]) -> None:
    """Ratios are to the best peer that finished, and are bounds if none did. JAGS is left out of the ratio of waits."""
    rates, waits = {}, {}
    for label, by_tool in scores.items():
        ours, theirs = by_tool["mcdsl"], {peer: by_tool[peer] for peer in peers if peer in by_tool}
        if not theirs:
            continue
        best = max(_finished_or_all(theirs), key=lambda score: score.ess_per_second)
        finished = [score for score in theirs.values() if score.moments]
        gaps = [gap_in_means(ours.moments, score.moments) for score in finished if ours.moments]
        ratio = ours.ess_per_second / best.ess_per_second
        rates[label] = (
            (ratio, bool(ours.moments), bool(best.moments)),
            {
                **{f"{tool}, ESS/s": by_tool[tool].rate_cell if tool in by_tool else "" for tool in ("mcdsl", *peers)},
                "R-hat, mcdsl / best peer": f"{ours.r_hat:.3f} / {best.r_hat:.3f}",
                "Divergences, mcdsl / best peer": f"{ours.divergences} / {best.divergences}",
                "Largest gap in means, sd": f"{max(gaps, default=math.nan):.2f}",
            },
        )
        if compiled := {peer: score for peer, score in theirs.items() if peer != "jags"}:
            quickest = min(_finished_or_all(compiled), key=lambda score: score.start_to_disk)
            ratio = quickest.start_to_disk / ours.start_to_disk
            waits[label] = (
                (ratio, bool(ours.moments), bool(quickest.moments)),
                {f"{tool}, s": by_tool[tool].wait_cell if tool in by_tool else "" for tool in ("mcdsl", *peers)},
            )
    for title, table in {"Ratio to the best peer": rates, "Times sooner": waits}.items():
        if table:
            print()
            print_table([{"Model": name, title: _ratio_cell(*ratio), **row} for name, (ratio, row) in table.items()])
            ratios, ours_known, theirs_known = zip(*(ratio for ratio, _ in table.values()), strict=True)
            mean = _ratio_cell(statistics.geometric_mean(ratios), all(ours_known), all(theirs_known))
            print(f"\n{title}, geometric mean of {len(ratios)}: {mean}")


def parse_arguments() -> argparse.Namespace:
    names = [*SETS, *dict.fromkeys(case.name for cases in SETS.values() for case in cases)]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=names, default=list(SETS), metavar="MODEL", help="of %(choices)s")
    add("--size", choices=("usual", "large"), help="just one of the applied models' two sizes")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="JAGS runs only on the coin")
    add("--python", default=os.environ.get("PEERS_PY", sys.executable), help="has nutpie, PyMC and NumPyro (PEERS_PY)")
    add("--suite", type=Path, help="take classic models from SUITE/NAME/model.mc, data.json and reference.json")
    add("--results", type=Path, default=Path("build/race_peers.json"), help="keeps scores, which are not run again")
    add("--again", nargs="+", choices=("mcdsl", *PEERS), default=(), help="replace these tools' kept scores")
    add("--draws", type=int, default=1000, help="a chain, in the first run")
    add("--seconds", type=float, default=0.5, help="a shorter warm-up and sampling is repeated with more draws")
    add("--limit", type=float, default=60, help="the seconds after which a run is stopped")
    add("--seed", type=int, default=1)
    return parser.parse_args()


def chosen_cases(group: str, arguments: argparse.Namespace) -> Iterator[Case]:
    for case in SETS[group]:
        if {group, case.name} & {*arguments.models} and arguments.size in (
            None,
            "large" if case.scale > 1 else "usual",
        ):
            yield case.from_suite(arguments.suite) if arguments.suite and group == "classic" else case


def main() -> None:
    arguments = parse_arguments()
    kept: dict[str, Any] = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    peers = [peer for peer in PEERS if peer in arguments.peers]
    scores: dict[str, dict[str, dict[str, Score]]] = {group: {} for group in SETS}
    print_heading(["Model", "Tool", "ESS/s", "Start to disk, s", "Draws", "Sampling, s", "R-hat", "Divergences"])
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(arguments, Path(scratch).resolve())
        for group in SETS:
            for case in chosen_cases(group, arguments):
                method = f"draws={arguments.draws} seconds={arguments.seconds} seed={arguments.seed}"
                own = kept.setdefault(f"{case.suite or case.label} {method}", {})
                for tool, old in list(own.items()):
                    if not old["moments"] and old["seconds"] < arguments.limit:  # it now has longer to finish
                        del own[tool]
                tools = ["mcdsl", *(peer for peer in peers if peer != "jags" or case.name in _BEST_IN_JAGS)]
                wanted = [tool for tool in tools if tool not in own or tool in arguments.again]
                for tool, new in race.scores(case, wanted) if wanted else ():
                    own[tool] = new._asdict()
                    (draft := arguments.results.with_suffix(".part")).write_text(json.dumps(kept, indent=1))
                    draft.replace(arguments.results)
                    figures = new.draws, new.seconds, new.r_hat, new.divergences
                    print_row([case.label, tool, new.rate_cell, new.wait_cell, *figures])
                scores[group][case.label] = {tool: Score(**own[tool]) for tool in tools}
    for by_model in scores.values():
        print_summary(by_model, [peer for peer in peers if any(peer in by_tool for by_tool in by_model.values())])


if __name__ == "__main__":
    main()
