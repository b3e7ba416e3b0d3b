"""Simulates the data of the models in models/bugs/, and stores the means of a long run of JAGS for tests/bugs/."""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

import arviz
from bugs_cases import BUGS_CASES, FOLDER
from runs import lengthened
from tools import Job, sample_jags

_ANSWERS = Path(__file__).parents[1] / "tests" / "bugs" / "jags_answers.json"


def answers(job: Job, seconds: float) -> dict[str, dict[str, float]]:
    def sample(draws: int):
        return sample_jags(job, draws, max(2000, draws // 10), ("glm",))

    run = lengthened(sample(5000), sample, seconds, lambda run: run.seconds)
    print(
        f"{job.case.name}: {run.draws.shape[-1]:,} draws a chain, ESS {run.ess:,.0f}, R-hat {run.r_hat:.3f}", flush=True
    )
    figures = {"mean": lambda draws: draws.mean(), "sd": lambda draws: draws.std(), "mcse": arviz.mcse}
    return {
        name: {key: float(f"{float(figure(draws)):.7g}") for key, figure in figures.items()}
        for name, draws in zip(job.case.scored, run.draws, strict=True)
    }


def main() -> None:
    names = [case.name for case in BUGS_CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=names, nargs="+", default=names, help="renew just these models")
    parser.add_argument("--seconds", type=float, default=5, help="the shortest run that counts")
    arguments = parser.parse_args()
    stored = json.loads(_ANSWERS.read_text()) if _ANSWERS.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        for case in (case for case in BUGS_CASES if case.name in arguments.only):
            stored[case.name] = answers(Job(case, case.data_file(FOLDER), Path(scratch).resolve()), arguments.seconds)
            _ANSWERS.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    main()
