"""Fake data: one draw of everything in a model, in a form that `run` reads back."""

from __future__ import annotations

import csv
import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl.data import Entry, label_text
from mcdsl.errors import ModelError
from mcdsl.graph import ModelGraph, Variable, build_graph, literal
from mcdsl.graph.outline import Outline
from mcdsl.naming import Labels
from mcdsl.prediction.completion import complete
from mcdsl.prediction.rebuilding import for_the_prior
from mcdsl.prediction.replay import Stream
from mcdsl.results import files, text
from mcdsl.results.export import as_text
from mcdsl.results.result import strict
from mcdsl.syntax import ast

Arrays = dict[str, NDArray[Any]]


@dataclasses.dataclass(eq=False, repr=False)
class Simulation:
    data: Arrays  # the drawn outcomes, after the given data that the model reads
    truth: Arrays  # the other random variables
    outcomes: list[str]
    seed: int
    notes: list[str]
    labels: dict[str, Labels]

    def to_dict(self) -> dict[str, Any]:
        return {"seed": self.seed, "data": strict(self.data), "truth": strict(self.truth), "notes": self.notes}

    def write(self, path: files.FilePath) -> None:
        """The data as .json, or as .csv if they are columns of one length."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".csv", ".json"):
            raise ModelError(f"cannot write {path}: unknown format", hint="the name must end in .csv or .json")
        shapes = {values.shape for values in self.data.values()}
        if suffix == ".csv" and (len(shapes) > 1 or len(shapes.pop()) != 1):
            raise ModelError(f"cannot write {path}: the data are not columns of one length", hint="use a .json file")
        with files.replacing(path) as staged, staged.open("w", encoding="utf-8", newline="") as file:
            if suffix == ".json":
                json.dump(strict(self.data), file, ensure_ascii=False)
            else:
                columns = [[as_text(name), *map(_cell, values.tolist())] for name, values in self.data.items()]
                csv.writer(file, lineterminator="\n").writerows(zip(*columns, strict=True))

    def __repr__(self) -> str:
        groups = {"True values": self.truth, "Fake data": {name: self.data[name] for name in self.outcomes}}
        sections = [
            "\n".join([f"{title}:", *(text.value(name, values, self.labels[name]) for name, values in group.items())])
            for title, group in groups.items()
            if group
        ]
        return "\n\n".join([*sections, f"Seed {self.seed}."])


def _cell(value: str | float) -> str:
    return as_text(value) or "NA" if isinstance(value, str) else "NA" if np.isnan(value) else label_text(value)


def simulate(program: ast.Program, entries: Sequence[Entry], settings: Mapping[str, Any], seed: int) -> Simulation:
    """A setting of a random variable holds it at that value, and leaves its parents' distributions alone."""
    program, given = for_the_prior(program.span.source, entries)
    outline = Outline(program)
    if outline.factors:
        message = "a model with a `factor` cannot be simulated forward"
        raise ModelError(message, outline.factors[0][0].span, "`mcdsl run --prior` samples it")
    held = {name: value for name, value in settings.items() if outline.is_random(name)}
    graph = build_graph(program, given, {n: v for n, v in settings.items() if n not in held}, prior=True)
    if not graph.variables:
        raise ModelError("this model has no random variable to simulate")
    states = {v.storage: _start(v, held.get(v.layout.name, np.nan))[None, None] for v in graph.variables}
    outputs = [output for output in graph.outputs if outline.is_random(output.layout.name)]
    drawn = complete(graph, states, outputs, seed, Stream.FAKE_DATA, "give it a value with --set")
    arrays = {quantity.name: quantity.array()[0, 0] for quantity in drawn}

    outcomes = [name for name in arrays if name in graph.supplied or name in outline.observations]
    outcomes = outcomes or [name for name in arrays if name not in outline.ancestors(arrays.keys() - {name})]
    replaced = {*settings, *outline.read_by_observations - outline.ancestors(arrays)}
    data = {name: entry.values() for name, entry in graph.supplied.items() if name not in replaced and entry in entries}
    data |= {name: _as_labels(graph, name, arrays[name]) for name in outcomes}
    notes = [
        f"to fit these data, remove `observe {name}` from the model"
        for name in outcomes
        if name in outline.observations
    ]
    truth = {name: values for name, values in arrays.items() if name not in outcomes}
    return Simulation(data, truth, outcomes, seed, notes, {quantity.name: quantity.labels for quantity in drawn})


def _start(variable: Variable, given: Any) -> NDArray[np.float64]:
    layout = variable.layout
    values = literal(given, f"--set {layout.name}") if isinstance(given, str) else np.asarray(given)
    return variable.values_from(values, "value", may_be_missing=True)


def _as_labels(graph: ModelGraph, name: str, values: NDArray[Any]) -> NDArray[Any]:
    """A choice among named categories is written as its name."""
    categories = next(v for v in graph.variables if v.layout.name == name).priors[0].distribution.categories
    if categories is None or categories.labels is None or categories.labels.dtype.kind != "U":
        return values
    return np.asarray(categories.labels[values.astype(int) - 1])
