"""Rejection sampling at work: proposals under the run's own envelope, and the histogram of the draws that it kept."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import MaxNLocator

from mcdsl.errors import ModelError
from mcdsl.results.plots import style
from mcdsl.results.plots.latent import Latent, midpoints, named, sweep, window

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mcdsl.results.fit import Trials
    from mcdsl.results.quantity import Floats
    from mcdsl.results.result import PlanEntry, Result

_TRIALS, _POINTS, _MOST_BINS = 1500, 1200, 80
_REJECTED = style.PALETTE[5]
_LOG_LARGEST_SHOWN = 9.0  # a density beyond this, or below its inverse, is drawn relative to its peak


def draw(figure: Figure, result: Result, names: Sequence[str]) -> None:
    wanted = named(result, names)
    entry, trials = _trials(result, wanted)
    shown = named(result, list(dict.fromkeys([*(e.name for e in wanted if e.name in trials.names), *trials.names]))[:2])
    states = result.fit.states()
    draws = [each.draws(states).ravel() for each in shown]
    points = [trials.points[:, trials.names.index(each.name)] for each in shown]
    windows = [_window(*each) for each in zip(shown, draws, points, strict=True)]

    figure.set_size_inches(style.WIDTH, 6.2)
    above, below = figure.subplots(2, 1, sharex=True, height_ratios=(3, 2))
    edges = _edges(shown[0], *windows[0], len(draws[0]))
    counts = np.histogram(draws[0], edges)[0]
    below.stairs(counts / len(draws[0]) / np.diff(edges), edges, fill=True, color=style.FILL, label="draws")
    if trials.curves is None:
        _scatter(above, trials, points[0], points[1], windows)
        above.set(ylabel=style.shortened(shown[1].name), ylim=windows[1])
    else:
        _line(above, below, trials, shown[0], edges, counts.sum() / len(draws[0]))

    if len(trials.names) > 2:
        above.set_xlabel(f"seen in 2 of {len(trials.names):,} dimensions", color=style.MUTED)
    above.set_title(f"{_TRIALS:,} fresh trials: {style.shortened(entry.reason, 72)}", loc="left", pad=20)
    above.legend(loc="lower left", bbox_to_anchor=(0, 0.99), ncols=4, markerscale=2, borderpad=0, borderaxespad=0.4)
    above.tick_params(labelbottom=True)
    rate = "" if entry.acceptance is None else f", at an acceptance rate of {100 * entry.acceptance:.3g}%"
    below.set_title(f"The run's {len(draws[0]):,} draws{rate}", loc="left")
    below.set(xlabel=style.shortened(shown[0].name), xlim=edges[[0, -1]])
    below.set_ylabel("probability" if shown[0].variable.discrete else "density")
    for axis, latent in zip((below.xaxis, above.yaxis), shown, strict=False):
        if latent.variable.discrete:
            axis.set_major_locator(MaxNLocator(integer=True))


def _trials(result: Result, wanted: Sequence[Latent]) -> tuple[PlanEntry, Trials]:
    for entry, step in reversed(sweep(result)):
        is_wanted = not wanted or wanted[0].variable.name in entry.variables
        if is_wanted and (trials := step.trials(_TRIALS, result.seed)):
            return entry, trials
    what = f"'{wanted[0].name}' was not" if wanted else "nothing in this run was"
    raise ModelError(f"{what} drawn under an envelope", hint="`mcdsl samplers` lists those that --sampler can name")


def _window(latent: Latent, draws: Floats, proposed: Floats) -> tuple[float, float]:
    """It takes in the bulk of the proposals too, as far as that leaves the target a third of the width."""
    (low, high), (first, last) = window(latent, draws, 0.05), np.quantile(proposed, [0.02, 0.98])
    reach = high - low
    return float(np.clip(first, low - reach, low)), float(np.clip(last, high, high + reach))


def _edges(latent: Latent, low: float, high: float, draws: int) -> Floats:
    if not latent.variable.discrete:
        return np.linspace(low, high, min(_MOST_BINS, math.isqrt(draws)) + 1)
    first, last = math.ceil(low), math.floor(high)
    width = (last - first) // _MOST_BINS + 1
    return np.arange(first - 0.5, last + width + 0.5, width)


def _scatter(axes: Axes, trials: Trials, x: Floats, y: Floats, windows: Sequence[tuple[float, float]]) -> None:
    is_seen = np.all([(low <= own) & (own <= high) for own, (low, high) in zip((x, y), windows, strict=False)], axis=0)
    kinds = [("accepted", trials.accepted, style.POSTERIOR, "."), ("rejected", ~trials.accepted, _REJECTED, "x")]
    for name, chosen, colour, marker in kinds:
        hidden = int((chosen & ~is_seen).sum())
        label = f"{chosen.sum():,} {name}" + f" ({hidden:,} out of view)" * bool(hidden)
        axes.plot(x[chosen], y[chosen], marker, color=colour, alpha=0.8, label=label, markersize=3, markeredgewidth=0.6)


def _line(above: Axes, below: Axes, trials: Trials, latent: Latent, edges: Floats, share_shown: float) -> None:
    """The picture for one element, where a trial is a point under the envelope, and is kept if under the target."""
    assert trials.curves is not None
    x, proposed, is_whole = midpoints(edges[0], edges[-1], _POINTS), trials.points[:, 0], latent.variable.discrete
    log_target, log_envelope = trials.curves(np.rint(x) if is_whole else x)
    peak = log_target.max()
    unit = peak if abs(peak) > _LOG_LARGEST_SHOWN else 0.0
    with np.errstate(over="ignore"):
        target, envelope = np.exp(log_target - unit), np.exp(log_envelope - unit)
        ceilings = np.exp(trials.curves(proposed)[1] - unit)
    above.plot(x, target, color=style.INK, linewidth=1.2, label="target", zorder=3)
    above.plot(x, envelope, color=style.PRIOR, linewidth=2.6, label="envelope", zorder=2.5)
    if is_whole:  # each value has a column of width 1
        proposed = proposed + np.random.default_rng(0).uniform(-0.5, 0.5, len(proposed))
    _scatter(above, trials, proposed, trials.shares * ceilings, [(edges[0], edges[-1])])
    top = min(envelope.max(), 2 * np.quantile(ceilings, 0.9))  # which stops short of a pole
    above.set(ylim=(0, 1.05 * top), ylabel="density, relative to its peak" if unit else "unnormalised density")

    scale = share_shown / (target.mean() * (edges[-1] - edges[0]))
    tallest = below.get_ylim()[1]
    below.plot(x, scale * target, color=style.INK, linewidth=1.2, label="target, normalised")
    below.set_ylim(0, 1.15 * max(tallest, scale * min(top, target.max())))
    below.legend(ncols=2)
