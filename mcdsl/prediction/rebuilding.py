"""Building a model again with its outcomes unobserved, when it also takes a size, labels or a start from their data."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mcdsl.data import Entry, match_names
from mcdsl.data.objects import ObjectEntry
from mcdsl.errors import Source
from mcdsl.graph import ModelGraph
from mcdsl.graph.outline import Outline, measured_name
from mcdsl.graph.summaries import is_summary
from mcdsl.syntax import ast, parse


def with_data_pinned(source: Source, entries: Collection[Entry]) -> tuple[ast.Program, Mapping[str, Entry]]:
    """The program in which a `max(y)`, `sd(y)` or `levels(y)` that `y` itself depends on reads a copy of y's data, and
    those copies. It could not be of the values drawn for `y`, as that would be a cycle."""
    program = parse(source.text, source.name)
    outline, copies = Outline(program), {}
    given = _of_random_variables(outline, entries)
    for stage in outline.stages:
        for name in _summarised(outline, stage):
            if name.name in stage and (entry := given.get(name.name)):
                name.name += " as given"
                copies[name.name] = ObjectEntry(name.name, entry.origin, entry.values())
    return program, copies


def for_the_prior(source: Source, entries: Collection[Entry]) -> tuple[ast.Program, list[Entry]]:
    """A random variable's labels then give only its shape, so that they are drawn as the numbers of categories."""
    program, copies = with_data_pinned(source, entries)
    drawn = [e for e in _of_random_variables(Outline(program), entries).values() if e.values().dtype.kind == "U"]
    shapes = [ObjectEntry(e.name, e.origin, np.full(e.values().shape, np.nan), loose=e.loose) for e in drawn]
    return program, [*(entry for entry in entries if entry not in drawn), *shapes, *copies.values()]


def by_model_names(fitted: ModelGraph) -> list[Entry]:
    return [ObjectEntry(name, entry.origin, entry.values()) for name, entry in fitted.supplied.items()]


def _of_random_variables(outline: Outline, entries: Collection[Entry]) -> dict[str, Entry]:
    matched = match_names(list(entries), list(outline.parents))
    return {name: entry for name, entry in matched.items() if outline.is_random(name)}


def _summarised(outline: Outline, stage: Sequence[str]) -> list[ast.Name]:
    """Not what `length` measures, since a count of the rows grows with them."""
    placed = [each for name in stage for each in outline.definitions.get(name, ())]
    roots = [root for statement, loops in placed for root in (statement, *(loop.values for loop in loops))]
    calls = [n for root in roots for n in root.walk() if isinstance(n, ast.Call) and not measured_name(n, ())]
    summaries = [call for call in calls if is_summary(call) or call.function.name == "levels"]
    return [argument for call in summaries for argument in call.arguments if isinstance(argument, ast.Name)]
