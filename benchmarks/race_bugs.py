"""The same BUGS files under mcdsl, which chooses its own samplers and starts, and under JAGS."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from pathlib import Path

from bugs_cases import BUGS_CASES
from measuring import print_heading, print_row, used_cache
from race_jags import measure, measure_jags
from runs import gap_in_means
from tools import Job, sample_mcdsl

_RATIO = "Ratio"


def race(job: Job, cache: Path, arguments: argparse.Namespace) -> dict[str, object]:
    """Both tools' rates count warm-up and sampling, in runs of like length. Seconds to disk count everything."""
    names = ",".join(dict.fromkeys(name.partition("[")[0] for name in job.case.scored))
    options = "--keep", names, "--only", ",".join(job.case.scored)
    default = sample_mcdsl(job, None, *options, cache=cache)
    ours = measure(lambda draws, _: sample_mcdsl(job, draws, *options, cache=cache), arguments)
    variant, theirs = max(measure_jags(job, arguments).items(), key=lambda entry: entry[1].ess_per_second)
    return {
        "Model": job.case.name,
        "mcdsl, ESS/s": ours.ess_per_second,
        "JAGS, ESS/s": theirs.ess_per_second,
        _RATIO: ours.ess_per_second / theirs.ess_per_second,
        "Better JAGS": variant,
        "mcdsl by default, s to disk": default.start_to_disk,
        "Its ESS": default.ess,
        "JAGS, s to disk": theirs.start_to_disk,
        "JAGS's ESS": theirs.ess,
        "Largest R-hat": max(ours.r_hat, theirs.r_hat),
        "Largest gap in means, sd": gap_in_means(ours.moments, theirs.moments),
    }


def main() -> None:
    names = [case.name for case in BUGS_CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=names, nargs="+", default=names, help="run just these models")
    parser.add_argument("--seconds", type=float, default=0.5, help="the shortest run that counts")
    parser.add_argument("--draws", type=int, default=1000, help="the fewest draws a chain")
    parser.add_argument("--limit", type=float, default=120, help="the seconds after which a run of JAGS is stopped")
    arguments = parser.parse_args()
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        cache = used_cache(folder / "cache")
        for case in (case for case in BUGS_CASES if case.name in arguments.only):
            row = race(Job(case, case.model.with_suffix(".json"), folder), cache, arguments)
            if not ratios:
                print_heading(list(row))
            print_row(row.values())
            ratios.append(row[_RATIO])
    print(
        f"\nThe geometric mean of the ratios is {statistics.geometric_mean(ratios):.3g}; the least, {min(ratios):.3g}."
    )


if __name__ == "__main__":
    main()
