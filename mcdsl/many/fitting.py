"""Fitting a model to some groups, in whichever process they are sent to."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import threading
import time
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcdsl.data import Entry
from mcdsl.errors import ModelError
from mcdsl.many.grouped import Outcome, Report
from mcdsl.many.reuse import Refitter
from mcdsl.many.splitting import Group
from mcdsl.model import Model
from mcdsl.results import Result
from mcdsl.results.groups import INDEX_NAMES, at_posterior_draws, column_names
from mcdsl.results.quantity import Floats
from mcdsl.syntax import parse

GROUP_COLUMN = "group"

_latest = threading.local()  # a worker gets the same job with each batch, and keeps what it compiled for it


def group_seed(seed: int, label: str) -> int:
    """It has 53 bits, so that any reader of JSON keeps it exact."""
    digest = hashlib.sha256(f"{seed}:{label}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8]) >> 11


class Fitted(NamedTuple):
    groups: list[tuple[Report, Floats | None]]  # the draws are (chain, draw, column)
    seconds: float


@dataclasses.dataclass
class Job:
    """All that the groups share."""

    name: str
    text: str
    shared: Sequence[Entry]
    options: Mapping[str, Any]  # of `Model.run`
    seed: int
    keeps_draws: bool
    token: bytes = dataclasses.field(default_factory=lambda: os.urandom(16))

    def __call__(self, groups: Sequence[Group]) -> Fitted:
        started = time.perf_counter()
        if getattr(_latest, "token", None) != self.token:
            model = Model(parse(self.text, self.name), Path())
            _latest.refitter, _latest.token = Refitter(model, self.shared, self.options), self.token
        seeds = [group_seed(self.seed, group.label) for group in groups]
        quick = _latest.refitter.quickly([group.entries for group in groups], seeds)
        fitted = list(map(self._fit, groups, seeds, quick))
        return Fitted(fitted, time.perf_counter() - started)

    def _fit(self, group: Group, seed: int, result: Result | None) -> tuple[Report, Floats | None]:
        try:
            result = result or _latest.refitter.in_full(group.entries, seed)
        except ModelError as error:
            return _failure(group, seed, Outcome.FAILED, str(error)), None
        except MemoryError:
            return _failure(group, seed, Outcome.FAILED, "error: out of memory"), None
        except Exception:  # it must not cost the other groups
            text = f"{traceback.format_exc()}\nThis is a bug in mcdsl. Please report it, with the text above."
            return _failure(group, seed, Outcome.CRASHED, text), None
        if result.interrupted:
            raise KeyboardInterrupt
        contents = result.to_dict() | {"rows": group.rows, "error": None}
        outcome = Outcome.CONVERGED if result.converged else Outcome.NOT_CONVERGED
        report = Report(group.label, outcome, json.dumps(contents, allow_nan=False))
        if not (self.keeps_draws and result.reported and result.draws):
            return report, None
        leading = (GROUP_COLUMN, *INDEX_NAMES)
        columns = tuple(column_names(at_posterior_draws(result, ()), leading)[len(leading) :])
        draws = np.concatenate([each.quantity.draws for each in result.reported], axis=2)
        return report._replace(columns=columns), draws


def forget_job() -> None:
    vars(_latest).clear()


def _failure(group: Group, seed: int, outcome: Outcome, error: str) -> Report:
    contents = {"converged": False, "seed": seed, "summary": {}, "problems": [error], "warnings": [], "notes": []}
    return Report(group.label, outcome, json.dumps(contents | {"rows": group.rows, "error": error}))
