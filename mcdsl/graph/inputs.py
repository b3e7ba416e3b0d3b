"""Giving a model's names their data, and refusing each mismatch that would silently fit another model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mcdsl.data import Entry, loosely_equal, match_names
from mcdsl.errors import ModelError, did_you_mean, nearest
from mcdsl.graph.habits import constant_hint
from mcdsl.graph.outline import Outline
from mcdsl.syntax import ast


class Inputs:
    """`supplied` has the entry of each name that has one. What a setting replaces is dropped from the outline."""

    def __init__(self, outline: Outline, entries: Sequence[Entry], settings: Mapping[str, Entry]) -> None:
        self.outline, self.entries = outline, entries
        for name, placed in outline.observations.items():
            if not outline.is_random(name):
                hint = did_you_mean(name, filter(outline.is_random, outline.definitions))
                hint = hint or f"give it one with {name} ~ ..., or write {name} = ... for a constant"
                raise ModelError(
                    f"'{name}' is observed, but has no distribution", placed[0].statement.target.span, hint
                )

        computed = {name for name in outline.definitions if not outline.is_random(name)} | set(outline.observations)
        exact_only = {*computed, *settings, "pi"}
        headers = {entry.name for entry in entries}
        matched = match_names(entries, [name for name in outline.parents if name not in exact_only or name in headers])
        self.supplied = matched | dict(settings)
        for name, rank in _ranks(outline).items():
            if name in matched:
                matched[name].index_with(rank)
        for name in settings:
            self._apply_setting(name)
        has_children = outline.ancestors(filter(outline.is_random, outline.definitions))
        for name, placed in outline.definitions.items():
            self._check_definition(name, placed[0].statement, name in has_children)

    def _apply_setting(self, name: str) -> None:
        outline = self.outline
        if name not in outline.parents:
            raise ModelError(
                f"nothing in the model uses '{name}', which --set names", hint=did_you_mean(name, outline.parents)
            )
        outline.observations.pop(name, None)
        if name in outline.definitions and not outline.is_random(name):
            sources = outline.ancestors([name], of_factors=False).difference(self.supplied, outline.observations)
            if random := sorted(filter(outline.is_random, sources)):
                span = outline.definitions[name][0].statement.span
                raise ModelError(
                    f"--set replaces only constants, and '{name}' depends on the random '{random[0]}'", span
                )
            del outline.definitions[name]

    def _check_definition(self, name: str, statement: ast.Binding, has_children: bool) -> None:
        entry, span = self.supplied.get(name), statement.target.span
        if not self.outline.is_random(name):
            if entry is not None and not (statement.indices and _gaps(entry).any()):
                hint = "rename one of them, or replace a constant with --set"
                raise ModelError(f"'{name}' is defined here and is also in {entry.origin}", span, hint)
            return
        if isinstance(statement, ast.HiddenDraw) and entry is not None and not _gaps(entry).all():
            message = f"'{name}' is read only through sort(), and so cannot have values in {entry.origin}"
            raise ModelError(message, span, "give the observed values a name of their own, and join them with c()")
        if name in self.outline.observations or entry is not None and entry.name == name or not has_children:
            return
        similar = entry or next(
            (other for other in self.unused if other.loose and loosely_equal(other.name, name)), None
        )
        if similar is not None:
            message = f"'{name}' is nearly, but not exactly, the column '{similar.name}' in {similar.origin}"
            raise ModelError(
                message, span, "give both the same name to observe it, or clearly different names to infer it"
            )

    @property
    def unused(self) -> list[Entry]:
        used = set(self.supplied.values())
        return [entry for entry in self.entries if entry not in used]

    def unknown_name(self, node: ast.Name) -> ModelError:
        hint = constant_hint(node.name) or did_you_mean(
            node.name,
            [*self.outline.definitions, *self.outline.state_names, *self.supplied, *(e.name for e in self.entries)],
        )
        hint = hint or f"define it, or supply it with --data FILE or --set {node.name}=VALUE"
        return ModelError(f"unknown name '{node.name}'", node.span, hint)

    def nothing_observed(self) -> ModelError:
        random = [name for name in self.outline.definitions if self.outline.is_random(name)]
        parents = self.outline.ancestors(random)
        leaves = [name for name in random if name not in parents] or random
        columns = [entry.name for entry in self.unused]
        guesses = ((name, nearest(name, columns, cutoff)) for cutoff in (0.6, 0.0) for name in leaves)
        name, column = next((guess for guess in guesses if guess[1]), (leaves[-1], None))
        message = f"the data leave no variable observed: they hold no values for '{name}'"
        message += f" (the nearest column is '{column}')" if column else ""
        hint = "make the names agree, or pass --prior to sample the prior on purpose"
        return ModelError(message, self.outline.definitions[name][0].statement.target.span, hint)


def _gaps(entry: Entry) -> NDArray[np.bool_]:
    values = entry.values()
    return np.isnan(values) if values.dtype.kind == "f" else np.zeros(values.shape, bool)


def _ranks(outline: Outline) -> dict[str, int]:
    """How many indices each name has where the model indexes it."""
    placed = [each for table in (outline.definitions, outline.observations) for own in table.values() for each in own]
    roots = {root: None for statement, loops in [*placed, *outline.factors] for root in (statement, *loops[:1])}
    ranks = {}
    for node in (node for root in [*roots, *outline.functions.values()] for node in root.walk()):
        if isinstance(node, ast.Subscript) and isinstance(node.base, ast.Name):
            ranks[node.base.name] = len(node.indices)
        elif isinstance(node, ast.Binding) and node.indices:
            ranks[node.target.name] = len(node.indices)
    return ranks
