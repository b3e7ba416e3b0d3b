"""Histograms of the draws, with the prior and the exact posterior over them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcdsl.results.plots import densities, histograms, panels, style
from mcdsl.results.plots.densities import Curve
from mcdsl.results.plots.elements import Element, interval, pick
from mcdsl.results.quantity import Floats

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_MOST_PANELS, _MOST_NAMED = 12, 36
_PRIOR_BINS, _MOST_MARKERS = 30, 20


def draw(figure: Figure, result: Result, names: Sequence[str]) -> None:
    elements, total = pick(result, names, _MOST_NAMED if names else _MOST_PANELS)
    graph, count = result.fit.graph, len(elements)
    edges = [histograms.bin_edges(e.draws, e.quantity.discrete, 160 if count == 1 else 50) for e in elements]
    has_likelihood = any(factor.owner is None and factor.requirement is None for factor in graph.factors)
    exact: list[Curve | None] = [None] * count
    priors: list[Curve | None] = [None] * count
    for number, element in enumerate(elements):
        if latent := densities.latent_of(graph, element):
            x = densities.points(latent, *edges[number][[0, -1]])
            exact[number] = densities.exact_posterior(result.fit, latent, x)
            priors[number] = densities.exact_prior(graph, latent, x) if has_likelihood else None
    unknown = [element for element, prior in zip(elements, priors, strict=True) if has_likelihood and not prior]
    cells = {e.quantity.name: [other.cell for other in unknown if other.of is e.of] for e in unknown}
    simulated = {name: q.draws[0, :, n] for q in result.fit.prior_of(cells) for n, name in enumerate(q.names())}

    if count == 1:
        every = panels.grid(figure, 1, 1, 3.0)
        every[0].set_ylabel("probability" if histograms.are_bars(edges[0]) else "density")
    else:
        columns, left = 2 if count in (2, 4) else 3, 0.55 if any(map(histograms.are_bars, edges)) else 0.3
        every = panels.grid(figure, count, columns, 1.5 if count <= 4 else 1.0, left, 0.52)
    for axes, element, bins, prior, posterior in zip(every, elements, edges, priors, exact, strict=True):
        if element.name in simulated:
            prior = _estimated(simulated[element.name], bins)
        _panel(axes, element, bins, prior, posterior)
        if count > 1 and not histograms.are_bars(bins):
            histograms.hide_heights(axes)
    panels.note(figure, "Medians and 90% intervals", panels.some_of(count, total))
    panels.legend(figure)


def _panel(axes: Axes, element: Element, edges: Floats, prior: Curve | None, exact: Curve | None) -> None:
    bars = histograms.histogram(axes, element.draws, edges, "draws")
    top, outside = bars.max(), 1 - bars @ np.diff(edges)
    panels.title(axes, element.name, f"{outside:.0%} not shown" if outside >= 0.01 else "")
    panels.caption(axes, interval(element), element.is_failing)
    curves = [curve for curve in (prior, exact) if curve and outside < 0.01]
    ends = np.concatenate([edges[[0, -1]], *(_bulk(curve, edges) for curve in curves)])
    low, high = ends.min(), ends.max()
    margin = 0.03 * (high - low)
    is_bars = histograms.are_bars(edges)
    left, right = low - margin, high + margin
    for curve, label, colour, line, marker in [
        (prior, "prior", style.PRIOR, "--", "D"),
        (exact, "exact posterior", style.POSTERIOR, "-", "o"),
    ]:
        if curve is not None:
            inside = curve.x[(left < curve.x) & (curve.x < right)]
            x = np.arange(math.ceil(low), high) if is_bars else np.r_[left, inside, right]
            heights = np.interp(x, *curve, left=np.nan, right=np.nan)
            axes.plot(
                x,
                heights,
                marker if is_bars and len(x) <= _MOST_MARKERS else line,
                color=colour,
                markersize=4,
                label=label,
            )
            top = max(top, min(np.nanmax(heights, initial=0), 1.6 * top))  # a density may be infinite at an end
    axes.set_xlim(left, right)
    axes.set_ylim(0, 1.07 * top or 1)


def _bulk(curve: Curve, edges: Floats) -> Floats:
    """The range of most of a curve's mass, unless showing it all would squash the histogram."""
    if len(curve.x) < 2:
        return np.zeros(0)
    low, high = densities.reach(edges[0], edges[-1])
    near = (low <= curve.x) & (curve.x <= high)
    masses = np.cumsum((curve.density * np.gradient(curve.x))[near])
    if not len(masses) or not masses[-1] > 0.98:
        return np.zeros(0)
    ends: Floats = curve.x[near][np.searchsorted(masses, masses[-1] * np.array([0.003, 0.997]))]
    ends += np.array([-0.5, 0.5]) * histograms.are_bars(edges)
    return ends


def _estimated(draws: Floats, edges: Floats) -> Curve | None:
    """Bins of about equal mass stay smooth where a vague prior leaves few draws among the posterior's."""
    finite = draws[np.abs(draws) < histograms.LARGEST]
    if not len(finite):
        return None
    if histograms.are_bars(edges):
        low, high = np.rint(densities.reach(edges[0], edges[-1]))
        x = np.arange(max(low, min(finite.min(), edges[0] + 0.5)), min(high, max(finite.max(), edges[-1] - 0.5)) + 1)
        return Curve(x, histograms.counts(finite, np.append(x, x[-1] + 1) - 0.5) / len(draws))
    levels = (1 - np.cos(np.linspace(0.05, np.pi - 0.05, _PRIOR_BINS + 1))) / 2
    cuts = np.unique(np.quantile(finite, levels, method="nearest"))
    if len(cuts) < 3:
        return None
    masses = np.diff(np.searchsorted(np.sort(finite), cuts)) / len(draws)
    return Curve(cuts[:-1] + np.diff(cuts) / 2, masses / np.diff(cuts))
