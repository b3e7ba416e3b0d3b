"""Figures of a result. Importing this package does not import matplotlib."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mcdsl.errors import ModelError, did_you_mean
from mcdsl.results import files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mcdsl.results.result import Result

# The module and function of each kind. A function takes (figure, result, names), and sets the figure's size.
KINDS = {
    "posterior": ("posterior", "draw"),
    "forest": ("forest", "draw"),
    "trace": ("traces", "draw_trace"),
    "warmup": ("traces", "draw_warmup"),
    "rank": ("traces", "draw_rank"),
    "autocorrelation": ("traces", "draw_autocorrelation"),
    "pair": ("pair", "draw"),
    "predictive": ("predictive", "draw"),
    "contour": ("surfaces", "draw_contour"),
    "surface": ("surfaces", "draw_surface"),
    "rejection": ("rejection", "draw"),
    "evolution": ("chains", "draw_evolution"),
    "diagram": ("chains", "draw_diagram"),
    "graph": ("model_graph", "draw"),
}
_SUFFIXES = (".png", ".svg", ".pdf")
_MOST_HISTOGRAMS, _LONGEST_AS_HISTOGRAMS = 12, 4


def suited(result: Result) -> list[str]:
    """The kinds worth showing for a result, best first."""
    sizes = [len(each.quantity.cells) for each in result.reported] if result.draws else []
    graph, kinds = result.fit.graph, []
    if sizes:
        is_small = sum(sizes) <= _MOST_HISTOGRAMS and max(sizes) <= _LONGEST_AS_HISTOGRAMS
        unknowns = sum(variable.size for variable in graph.variables)
        is_stepped = not all(quantity.independent for quantity in result.quantities)
        wanted = {
            "forest": not is_small,
            "posterior": True,
            "rejection": unknowns <= 2 and any(entry.sampler == "rejection" for entry in result.plan),
            "contour": unknowns == 2 and not any(variable.discrete for variable in graph.variables),
            "trace": is_stepped,
            "rank": is_stepped and result.chains > 1,
            "pair": result.divergences > 0 and sum(sizes) > 1,
            "predictive": bool(graph.observations),
        }
        kinds = [kind for kind, is_wanted in wanted.items() if is_wanted]
    if result.markov:
        has_steps = any(report.path is not None for report in result.markov.values())
        kinds += ["evolution", "diagram"] if has_steps else ["diagram", "evolution"]
    return [*kinds, "graph"] if graph.variables or not kinds else kinds


def plot(result: Result, kind: str | None = None, names: str | Sequence[str] = ()) -> Figure:
    """`names` are those of arrays or elements. Without them, the kind chooses."""
    from mcdsl.results.plots.canvas import Canvas

    check(kind)
    module, function = KINDS[kind or suited(result)[0]]
    draw = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    cautions = [] if result.converged else ["Not converged: the draws may not represent the posterior"]
    with Canvas.drawing(cautions) as figure:
        draw(figure, result, [names] if isinstance(names, str) else list(names))
    return figure


def check(kind: str | None = None, path: files.FilePath | None = None) -> None:
    """Raise if there is no such kind, or if no figure can be saved at `path`."""
    if kind is not None and kind not in KINDS:
        hint = did_you_mean(str(kind), KINDS) or f"the kinds are {', '.join(KINDS)}"
        raise ModelError(f"unknown kind of plot '{kind}'", hint=hint)
    if path is not None:
        if Path(path).suffix.lower() not in _SUFFIXES:
            hint = f"the name must end in {' or '.join(_SUFFIXES)}"
            raise ModelError(f"cannot write {path}: unknown format for a plot", hint=hint)
        files.check_writable(path)


def save(figure: Figure, path: files.FilePath) -> None:
    """In the format that the suffix names. An older file survives a failure."""
    check(path=path)
    with files.replacing(path) as staged:
        figure.savefig(staged, format=Path(path).suffix[1:].lower())
