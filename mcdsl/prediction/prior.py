"""Draws from a fitted model with nothing observed."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from mcdsl import expr as ex
from mcdsl.errors import ModelError, Source
from mcdsl.graph import ModelGraph, build_graph
from mcdsl.inference.forward import emit_prior_draws, split_forward
from mcdsl.inference.recording import output_part
from mcdsl.prediction.completion import complete
from mcdsl.prediction.rebuilding import by_model_names, for_the_prior
from mcdsl.prediction.replay import Stream, replay
from mcdsl.results import Quantity
from mcdsl.results.fit import terms

_MOST_SIMULATED, _MOST_DRAWS, _FEWEST_DRAWS = 5_000_000, 40_000, 2_000


def forward(source: Source, fitted: ModelGraph, size: tuple[int, int], seed: int) -> list[Quantity] | None:
    """Independent draws of the fit's outputs and outcomes, unless drawing parents first does not give the prior."""
    program, entries = for_the_prior(source, by_model_names(fitted))
    wanted = list(dict.fromkeys([*(output.layout.name for output in fitted.outputs), *fitted.observed]))
    graph = build_graph(program, (), {entry.name: entry.values() for entry in entries}, wanted, prior=True)
    if not graph.variables:
        return []
    if any(factor.owner is None and factor.requirement is None for factor in graph.factors):
        return None
    states = {v.storage: np.broadcast_to(np.nan, (*size, *v.storage.shape)) for v in graph.variables}
    try:
        return complete(graph, states, [o for o in graph.outputs if o.layout.name in wanted], seed, Stream.PRIOR, "")
    except ModelError:
        return None


def given_observed_parents(graph: ModelGraph, cells: Mapping[str, Sequence[int]], seed: int) -> list[Quantity]:
    """One chain of these cells of the outputs. There are none unless all can be drawn forward in little time."""
    observed = {observation.span for observation in graph.observations}
    factors = [factor for factor in graph.factors if factor.owner or factor.span not in observed]
    undrawable = split_forward(dataclasses.replace(graph, factors=factors), ())[0].variables
    outputs = [
        output_part(output, wanted)
        for output in graph.outputs
        if (wanted := np.isin(output.cells, cells.get(output.layout.name, []))).any()
    ]
    work = sum(variable.size for variable in graph.variables) + sum(terms(output.value) for output in outputs)
    count = min(_MOST_DRAWS, _MOST_SIMULATED // max(work, 1))
    if undrawable or not outputs or count < _FEWEST_DRAWS:
        return []
    outputs = [output._replace(value=ex.without_checks(output.value)) for output in outputs]
    return replay({}, (1, count), outputs, lambda kernel: emit_prior_draws(kernel, graph.variables), seed, Stream.PRIOR)
