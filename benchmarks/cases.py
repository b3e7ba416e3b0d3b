"""What a benchmark knows of a model: its file, its seeded data, and the variables that it is scored on."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

MODELS = Path(__file__).parent / "models"
Data = dict[str, Any]


class Case(NamedTuple):
    name: str
    scored: tuple[str, ...]  # the variables whose effective sample size counts
    simulate: Callable[[np.random.Generator, int], Data]
    folder: Path = MODELS
    scale: int = 1  # times the usual rows
    suite: Path | None = None  # has the model and the data, in place of ours
    suffix: str = ".mc"
    jags_start: Callable[[Data], Data] | None = None  # from the data, where JAGS cannot find initial values itself

    @property
    def label(self) -> str:
        return self.name if self.scale == 1 else f"{self.name}_x{self.scale}"

    @property
    def model(self) -> Path:
        return self.suite / "model.mc" if self.suite else self.folder / f"{self.name}{self.suffix}"

    @property
    def jags_model(self) -> Path:
        return (self.model if self.suffix == ".bug" else MODELS / f"{self.name}.bug").resolve()

    def from_suite(self, suite: Path) -> Case:
        """With SUITE/NAME/model.mc and data.json, scored on the "parameters" of reference.json."""
        folder = (suite / self.name).resolve()
        reference = json.loads((folder / "reference.json").read_text(encoding="utf-8"))
        return self._replace(scored=tuple(reference["parameters"]), suite=folder)

    def data_file(self, folder: Path) -> Path:
        """The suite's JSON file if there is one, and otherwise a simulated one in `folder`."""
        if self.suite and (self.suite / "data.json").exists():
            return self.suite / "data.json"
        path = folder / f"{self.label}.json"
        path.write_text(json.dumps(self.simulate(np.random.default_rng(1), self.scale), default=np.ndarray.tolist))
        return path


def elements(name: str, last: int, step: int = 1) -> tuple[str, ...]:
    return tuple(f"{name}[{index}]" for index in range(1, last + 1, step))


def coin_flips(random: np.random.Generator, logit: np.ndarray) -> np.ndarray:
    return (random.logistic(logit) > 0).astype(int)
