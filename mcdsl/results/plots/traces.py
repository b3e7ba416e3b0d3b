"""How the chains moved: traces, warm-up, ranks and autocorrelation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcdsl.errors import ModelError
from mcdsl.results.layout import figure as formatted
from mcdsl.results.plots import histograms, panels, style
from mcdsl.results.plots.elements import Element, pick
from mcdsl.results.quantity import Floats

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_MOST_PANELS, _MOST_NAMED = 6, 24
_MOST_CHAINS = 6
_MOST_POINTS = 1000  # of one line
_FIRST_ITERATIONS = 100
_RANK_BINS, _MOST_RANKED = 20, 10_000
_MOST_CORRELATED = 20_000


def draw_trace(figure: Figure, result: Result, names: Sequence[str]) -> None:
    diverging = np.flatnonzero(result.sample_stats.get("diverging", np.zeros((1, 0))).any(axis=0)) + 1
    for axes, element in _panels(figure, result, names, "draw"):
        _lines(axes, element.draws, 1)
        if len(diverging):
            marks = histograms.thinned(diverging.astype(float), _MOST_POINTS // 4)
            along = axes.get_xaxis_transform()
            axes.plot(marks, 0 * marks + 0.03, "|", color=style.ALERT, transform=along, label="divergence")
        axes.margins(x=0.005)
    panels.legend(figure)


def draw_warmup(figure: Figure, result: Result, names: Sequence[str]) -> None:
    """The first iterations up close, beside the whole warm-up and the draws that follow it."""
    paths = [path for path in result.warmup_draws if path.name in result]
    if not paths:
        hint = "it needs an iterative sampler, such as --sampler mh, some --warmup and, in Python, save_warmup=True"
        raise ModelError("this result has no warm-up to plot", hint=hint)
    elements, total = pick(result, names or [path.name for path in paths], _MOST_NAMED if names else 4)
    every = panels.grid(figure, 2 * len(elements), 2, 2.4 if len(elements) == 1 else 1.15)
    for near, whole, element in zip(every[::2], every[1::2], elements, strict=True):
        own = [p.draws[:, :, p.cells == element.cell] for p in paths if p.name == element.quantity.name]
        if not (own := [each[:, :, 0] for each in own if each.size]):
            raise ModelError(f"'{element.name}' has no warm-up, since no sampler steps through it")
        for axes, last in [(near, _FIRST_ITERATIONS), (whole, max(2 * result.warmup, 5 * _FIRST_ITERATIONS))]:
            _warmup_panel(axes, own[0], element.draws, result.warmup, last)
        panels.title(near, element.name)
        panels.title(whole, "", _diagnostics(element), element.is_failing)
    panels.note(figure, _left_out(result, len(elements), total))
    panels.legend(figure)


def _warmup_panel(axes: Axes, path: Floats, draws: Floats, warmup: int, last: int) -> None:
    kept = draws[:, : max(last - warmup, 0)]
    if path.shape[1] == warmup + 1:
        _lines(axes, np.hstack([path[:, : last + 1], kept]), 0)
    else:  # only the start of a long warm-up is recorded
        _lines(axes, path[:, : last + 1], 0)
        _lines(axes, kept, warmup + 1)
    starts = histograms.plottable(path[:_MOST_CHAINS, 0])
    axes.scatter(0 * starts, starts, 20, style.PALETTE[: len(starts)], zorder=3)
    axes.axvspan(0, min(warmup, last), color="#F2F2F2", linewidth=0, zorder=0, label="warm-up")
    axes.margins(x=0.02)
    axes.set_xlabel("iteration")


def draw_rank(figure: Figure, result: Result, names: Sequence[str]) -> None:
    """Chains that agree each have uniform ranks among all the draws (Vehtari and others, 2021)."""
    for axes, element in _panels(figure, result, names, "rank among all draws (%)"):
        shares = rank_shares(element.draws)[:_MOST_CHAINS]
        edges, scale = np.linspace(0, 100, _RANK_BINS + 1), 0.9 / max(shares.max(), 1.5 / _RANK_BINS)
        bases = np.arange(1, len(shares) + 1) - 0.3
        for chain, (base, own) in enumerate(zip(bases, shares, strict=True)):
            tops = base + scale * np.append(own, 0)
            axes.fill_between(edges, base, tops, step="post", color=style.colour(chain), alpha=0.75, linewidth=0)
        axes.hlines(bases + scale / _RANK_BINS, 0, 100, style.INK, "dashed", linewidth=0.7, label="uniform")
        axes.set(xlim=(0, 100), ylim=(0.6, len(shares) + 0.7), yticks=range(1, len(shares) + 1), ylabel="chain")
    panels.legend(figure)


def rank_shares(draws: Floats) -> Floats:
    """The share of each chain's draws in each bin of ranks. Ties are broken at random, which keeps ranks uniform."""
    draws = histograms.thinned(draws, _MOST_RANKED)
    shuffled = np.random.default_rng(0).permutation(draws.size)
    chains = shuffled[np.argsort(draws.ravel()[shuffled], kind="stable")] // draws.shape[1]
    cells = chains * _RANK_BINS + np.arange(draws.size) * _RANK_BINS // draws.size
    counts = np.bincount(cells, minlength=len(draws) * _RANK_BINS).reshape(len(draws), -1)
    return np.asarray(counts / draws.shape[1])


def draw_autocorrelation(figure: Figure, result: Result, names: Sequence[str]) -> None:
    for axes, element in _panels(figure, result, names, "lag"):
        correlations = autocorrelations(element.draws[:_MOST_CHAINS, :_MOST_CORRELATED])
        length = correlations.shape[1]
        faded = np.append(np.flatnonzero(correlations.mean(axis=0) < 0.05), length)[0]
        shown = correlations[:, : min(max(20, 2 * faded), length // 2) + 1]
        noise = 1.96 / math.sqrt(length)
        axes.axhspan(-noise, noise, color=style.FAINT, linewidth=0, label="95% if independent")
        _lines(axes, shown, 0)
        axes.set(ylim=(np.nanmin(shown, initial=-0.1) - 0.05, 1.05), ylabel="autocorrelation")
        axes.locator_params(axis="x", integer=True)
        axes.margins(x=0.005)
    panels.legend(figure)


def autocorrelations(draws: Floats) -> Floats:
    """Of each chain at every lag; NaN for one that never moves."""
    centred, length = draws - draws.mean(axis=1, keepdims=True), draws.shape[1]
    spectra = np.fft.rfft(centred / np.abs(centred).max(axis=1, keepdims=True), 2 * length)
    products = np.fft.irfft(np.abs(spectra) ** 2)[:, :length]
    correlations: Floats = products / products[:, :1]
    return correlations


def _panels(figure: Figure, result: Result, names: Sequence[str], along: str) -> list[tuple[Axes, Element]]:
    elements, total = pick(result, names, _MOST_NAMED if names else _MOST_PANELS)
    count = len(elements)
    columns = 1 if count <= 2 else 2
    every = panels.grid(figure, count, columns, 2.4 if count == 1 else 1.2, below=0.44)
    for axes, element in zip(every, elements, strict=True):
        panels.title(axes, element.name, _diagnostics(element), element.is_failing)
    for axes in every[-columns:]:
        axes.set_xlabel(along)
    panels.note(figure, _left_out(result, count, total))
    return list(zip(every, elements, strict=True))


def _left_out(result: Result, shown: int, total: int) -> str:
    return "\n".join(
        filter(None, [panels.some_of(shown, total), panels.some_of(_MOST_CHAINS, result.chains, "chains")])
    )


def _diagnostics(element: Element) -> str:
    statistics, place = element.of.statistics, element.place
    r_hat, ess = statistics.r_hat[place], np.floor(statistics.ess_bulk[place])
    return f"R-hat {formatted(r_hat, '.3f' if r_hat < 100 else '.3g')}, ESS {formatted(ess, ',.0f')}"


def _lines(axes: Axes, values: Floats, first: int) -> None:
    """A long chain is drawn through the least and greatest of each stretch, so that no excursion is lost."""
    length = values.shape[1]
    x, values, is_dense = np.arange(length), values[:_MOST_CHAINS], length > 150
    if length > _MOST_POINTS:
        starts = x[:: math.ceil(2 * length / _MOST_POINTS)]
        extremes = [extreme.reduceat(values, starts, axis=1) for extreme in (np.fmin, np.fmax)]
        x, values = starts.repeat(2), np.stack(extremes, axis=2).reshape(len(values), -1)
    for chain, y in enumerate(histograms.plottable(values)):
        width, alpha = (0.5, 0.7) if is_dense else (1.2, 0.9)
        axes.plot(
            first + x,
            y,
            color=style.colour(chain),
            linewidth=width,
            alpha=alpha,
            label=f"{'' if chain else 'chain '}{chain + 1}",
        )
