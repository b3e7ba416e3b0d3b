"""Fitting one model to each group of a table's rows."""

from __future__ import annotations

import collections
import hashlib
import inspect
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mcdsl.data import Entry
from mcdsl.errors import ModelError
from mcdsl.graph.outline import Outline
from mcdsl.inference.initial_values import InitialValues, read_starts
from mcdsl.many.environment import Environment
from mcdsl.many.fitting import Job, forget_job
from mcdsl.many.grouped import Groups, Outcome, Report
from mcdsl.many.journal import Journal
from mcdsl.many.splitting import Group, Split
from mcdsl.many.spreading import spread
from mcdsl.model import Model, _check_ranges, _chosen_seed
from mcdsl.results import files

_BATCH_SECONDS, _LARGEST_BATCH = 0.05, 32


def run_by(
    model: Model | files.FilePath,
    data: object = None,
    *,
    by: str,
    executor: Executor | None = None,
    seed: int | None = None,
    keep_draws: bool = False,
    checkpoint: files.FilePath | None = None,
    progress: Callable[[str, int, int], None] | None = None,
    **options: Any,
) -> Groups:
    """Fit the model to each set of rows that share a label in the column `by`; see docs/groups.md.

    The other options are those of `Model.run`, and hold for each group. Ctrl-C gives the groups that have finished.
    """
    started = time.perf_counter()
    model = model if isinstance(model, Model) else Model.from_file(model)
    options = _checked(model, options)
    sources = [model._entries(source) for source in (data if isinstance(data, list | tuple) else [data])]
    split = Split(sources, by, Outline(model._program).parents.keys() - set(options.get("set") or ()))
    path = None if checkpoint is None else Path(checkpoint)
    if path:
        files.check_writable(path)
    seed = _chosen_seed(Journal.seed_of(path) if path and seed is None else seed)
    source = model._program.span.source
    job = Job(source.name, source.text, [*split.shared, *split.unread], options, seed, keep_draws)
    journal = Journal(path, _identity(job, split) if path else {}, keep_draws) if path or keep_draws else None

    reports = dict(journal.saved) if journal else {}
    notes = split.notes + [f"{len(reports):,} of the groups come from the checkpoint"] * bool(reports)
    batches = _Batches(split, [label for label in split.rows if label not in reports])
    try:
        with suppress(KeyboardInterrupt), closing(spread(job, batches, executor)) as finished:
            for _, fitted in finished:
                batches.seconds_each = fitted.seconds / len(fitted.groups)
                for report, draws in fitted.groups:
                    if journal and report.outcome < Outcome.FAILED:  # a failure may be the machine's, so it is retried
                        journal.add(report, draws)
                    reports[report.label] = report
                if progress:
                    progress("groups", len(reports), len(split.rows))
    finally:
        forget_job()
    if len(reports) == len(split.rows) and (error := _common_error(reports.values())):
        raise _SaidByAll(error)
    return Groups(
        {label: reports[label] for label in split.rows if label in reports},
        split.by,
        [entry.name for entry in split.columns],
        [entry.name for entry in split.shared],
        seed,
        [label for label in split.rows if label not in reports],
        notes,
        time.perf_counter() - started,
        journal,
    )


def refuse_for_groups(options: Iterable[str]) -> None:
    for name in options:
        hint = "run a group's rows on their own, with the seed that --json gives for it"
        raise ModelError(f"--{name.replace('_', '-')} is for one fit, and cannot go with --by", hint=hint)


def _checked(model: Model, options: dict[str, Any]) -> dict[str, Any]:
    """With the files of starts read, since a worker may not have them."""
    inspect.signature(Model.run).bind(model, **options)
    of_one_fit = {"predict": options.get("predict") is not None, "save_warmup": options.get("save_warmup")}
    refuse_for_groups(name for name, is_given in of_one_fit.items() if is_given)
    _check_ranges(options.get("max_time"), **{key: options.get(key) for key in ("chains", "draws", "warmup", "thin")})
    if options.get("init") is not None:
        given = InitialValues.of(options["init"])
        read = [{entry.name: entry for entry in read_starts(source)} for source in given.sources]
        options["init"] = given._replace(sources=read)
    return options


class _Batches:
    """Groups of one size go together, since they share a plan. Slow groups go singly, and quick ones in dozens."""

    def __init__(self, split: Split, labels: Sequence[str]) -> None:
        self._split, self.seconds_each = split, _BATCH_SECONDS
        self._waiting = collections.deque(sorted(labels, key=lambda label: len(split.rows[label])))

    def __length_hint__(self) -> int:
        return len(self._waiting)

    def __iter__(self) -> Iterator[list[Group]]:
        size = 1
        while self._waiting:
            yield [self._split.group(self._waiting.popleft()) for _ in range(min(size, len(self._waiting)))]
            size = max(1, int(min(2 * size, _BATCH_SECONDS / max(self.seconds_each, 1e-6), _LARGEST_BATCH)))


class _SaidByAll(ModelError):
    """An error that is already worded, with its place in the model."""

    def __str__(self) -> str:
        return self.message


def _common_error(reports: Iterable[Report]) -> str | None:
    """One that every group has is the model's or the options', and no group's."""
    errors = set()
    for report in reports:
        if report.outcome is not Outcome.FAILED:
            return None
        errors.add(json.loads(report.json)["error"])
    return errors.pop() if len(errors) == 1 else None


def _identity(job: Job, split: Split) -> dict[str, Any]:
    environment = Environment.here()
    plugins = [plugin.content for plugin in environment.plugins if plugin.is_file]
    return {
        "model": _digest(job.text),
        "data": _digest([list(split.rows.items()), split.columns, split.shared]),
        "seed": job.seed,
        "options": _digest({name: value for name, value in job.options.items() if value is not None}),
        "keeping of draws (--out)": job.keeps_draws,
        "versions or plugins": _digest([environment.versions, sorted(environment.offers), plugins]),
    }


def _digest(value: object) -> str:
    def plain(part: object) -> object:
        if isinstance(part, Entry):
            try:
                return [part.name, part.values()]
            except ModelError as error:  # it will fail only the groups that have the bad cells
                rows = np.arange(part.shape[0] if part.shape else 0)
                return [part.at_rows(half) for half in np.array_split(rows, 2)] if len(rows) > 1 else error.message
        if isinstance(part, Mapping):
            return dict(part)
        if isinstance(part, os.PathLike):
            return os.fspath(part)
        array = np.asarray(part)
        if array.dtype.kind == "O":
            return repr(array.tolist())
        return [array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).hexdigest()]

    return hashlib.sha256(json.dumps(value, default=plain, sort_keys=True).encode()).hexdigest()
