"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023).

A truth drawn from the prior is also a draw from the posterior of the data that it generated. So if a fit is right,
the truth's rank among its draws is uniform.
"""

from __future__ import annotations

import collections
import dataclasses
import os
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from mcdsl.errors import ModelError
from mcdsl.inference.runner import Progress
from mcdsl.many.replications import LOG_LIKELIHOOD, Replication, Study
from mcdsl.many.spreading import spread
from mcdsl.many.uniformity import FALSE_ALARMS, Finding, examine
from mcdsl.model import Model, _check_ranges, _chosen_seed
from mcdsl.naming import Names, listed
from mcdsl.results import Quantity, layout
from mcdsl.results.result import strict
from mcdsl.results.text import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_REPLICATIONS, _FEWEST_REPLICATIONS, _MOST_REPLICATIONS = 200, 20, 1_000_000
_DEFAULT_MAX_TIME = 30.0  # for each fit
_TOLERATED_SHARE = 0.05  # of replications that fail or do not converge
_MOST_ROWS, _MOST_EXAMPLES = 20, 3
_HOPELESS = 20  # if so many fail before any succeeds, the fault is in the model or the options


def calibrate(
    model: Model | str | os.PathLike[str],
    data: object = None,
    *,
    replications: int = DEFAULT_REPLICATIONS,
    set: Mapping[str, Any] | None = None,
    sampler: Names = (),
    options: Mapping[str, Any] | None = None,
    chains: int | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    thin: int = 1,
    seed: int | None = None,
    keep: Names = (),
    only: Names = (),
    max_time: float | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """Fit the model to data simulated from it, many times over. See docs/calibration.md."""
    if not (hasattr(replications, "__index__") and _FEWEST_REPLICATIONS <= replications <= _MOST_REPLICATIONS):
        allowed = f"a whole number from {_FEWEST_REPLICATIONS} to {_MOST_REPLICATIONS:,}"
        raise ModelError(f"replications must be {allowed}, not {replications!r}")
    _check_ranges(max_time, chains=chains, draws=draws, warmup=warmup, thin=thin)
    model, seed = model if isinstance(model, Model) else Model.from_file(model), _chosen_seed(seed)
    fitting = {"sampler": listed(sampler), "options": options, "keep": listed(keep), "only": listed(only)}
    lengths = {"chains": chains, "draws": draws, "warmup": warmup, "thin": thin}
    limit = {"max_time": max_time or (None if draws else _DEFAULT_MAX_TIME)}
    study = Study.of(model, data, set or {}, fitting | lengths | limit)
    # 53 bits, which any reader of JSON keeps.
    seeds = (np.random.SeedSequence(seed).generate_state(replications, np.uint64) >> np.uint64(11)).tolist()
    done: dict[int, Replication] = {}
    try:
        with closing(spread(study, seeds, executor)) as finished:
            for index, replication in finished:
                done[index] = replication
                if progress:
                    progress("replications", len(done), replications)
                if index < _HOPELESS:
                    _refuse_if_hopeless([done.get(i) for i in range(_HOPELESS)])
    except KeyboardInterrupt:
        if not done:
            raise
    return Calibration([done[index] for index in sorted(done)], seed, interrupted=len(done) < replications)


def _refuse_if_hopeless(first: list[Replication | None]) -> None:
    causes = [each.problems[0] for each in first if each is not None and not each.ranks]
    if len(causes) == len(first):
        raise ModelError(f"the first {len(first)} replications all failed: {causes[0]}")


@dataclasses.dataclass(eq=False, repr=False)
class Calibration:
    replications: list[Replication]
    seed: int
    interrupted: bool = False

    def __post_init__(self) -> None:
        self.failed = [each for each in self.replications if not each.ranks]
        self.unconverged = [each for each in self.replications if each.ranks and each.problems]
        self.notes = list(dict.fromkeys(note for each in self.replications for note in each.notes))
        arrays: dict[object, list[Quantity]] = collections.defaultdict(list)
        for quantity in (quantity for each in self.replications for quantity in each.ranks):
            arrays[quantity.name, quantity.shape, quantity.cells.tobytes()].append(quantity)
        total = sum(len(first.cells) for first, *_ in arrays.values())
        self.findings = [
            finding
            for own in arrays.values()
            for finding in examine(own[0].names(), np.array([each.draws.ravel() for each in own]), total)
        ]

    @property
    def passed(self) -> bool:
        return not self.problems

    @property
    def problems(self) -> list[str]:
        problems = ["the calibration was interrupted"] * self.interrupted
        if faulty := [each.name for each in self.worst(len(self.findings)) if each.fault]:
            more = f" and {len(faulty) - _MOST_EXAMPLES:,} more" * (len(faulty) > _MOST_EXAMPLES)
            problems.append(f"the ranks are not uniform for {', '.join(faulty[:_MOST_EXAMPLES])}{more}")
        if (unsound := len(self.failed) + len(self.unconverged)) > _TOLERATED_SHARE * len(self.replications):
            problems.append(
                f"{unsound:,} of {len(self.replications):,} replications failed or did not converge, which is over "
                f"{_TOLERATED_SHARE:.0%}. A very wide prior can simulate data that no sampler fits"
            )
        return problems

    @property
    def warnings(self) -> list[str]:
        """About the first few replications that went wrong in each way."""
        return [
            f"the replication with seed {each.seed} {what}: {each.problems[0]}"
            for what, group in (("failed", self.failed), ("did not converge", self.unconverged))
            for each in group[:_MOST_EXAMPLES]
        ]

    def worst(self, most: int) -> list[Finding]:
        """The least uniform quantities and the likelihood. Those that nothing speaks against keep the model's order."""
        chosen = sorted(self.findings, key=lambda each: (each.name != LOG_LIKELIHOOD, each.p_value))[:most]
        return sorted(chosen, key=lambda each: (each.p_value, each.name == LOG_LIKELIHOOD))

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        contents = {
            "passed": self.passed,
            "interrupted": self.interrupted,
            "seed": self.seed,
            "replications": len(self.replications),
            "false_alarm_rate": FALSE_ALARMS,
            "quantities": {
                each.name: {key: getattr(each, key) for key in Finding._fields[1:]} for each in self.findings
            },
            "failed": [{"seed": each.seed, "problems": each.problems} for each in self.failed],
            "unconverged": [{"seed": each.seed, "problems": each.problems} for each in self.unconverged],
            "problems": self.problems,
            "notes": self.notes,
        }
        return {key: strict(value) for key, value in contents.items()}

    def plot(self) -> Figure:
        """Histograms of the least uniform quantities' ranks."""
        from mcdsl.many import rank_plots

        return rank_plots.plot(self)

    def __repr__(self) -> str:
        shown = self.worst(_MOST_ROWS)
        rows = [
            [each.name, f"{each.shift:+.2f}", f"{each.spread:.2f}", f"{each.p_value:.2g}", each.fault or ""]
            for each in shown
        ]
        lines = [line.rstrip() for line in layout.columns([["", "shift", "spread", "p", ""], *rows], "<>>><")]
        lines += [f"... and {len(self.findings) - len(shown):,} more"] * (len(shown) < len(self.findings))
        counts = f"{len(self.failed):,} failed and {len(self.unconverged):,} did not converge"
        lines += ["", f"{counted(len(self.replications), 'replication')}, of which {counts}. Seed {self.seed}."]
        verdict = (
            f"Passed: no quantity's ranks depart from uniform, at a false alarm rate of {FALSE_ALARMS:.0%} in all."
        )
        return "\n".join([*lines, *([f"Not passed: {layout.printable(each)}." for each in self.problems] or [verdict])])
