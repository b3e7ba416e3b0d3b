"""Plots of `chain` blocks: how the states fill up over time, and the arrows between them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from mcdsl import expr as ex
from mcdsl.errors import ModelError, did_you_mean
from mcdsl.markov import MarkovChain
from mcdsl.results.plots import MOST_CHAINS, most_states, sketch, state_diagram, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mcdsl.graph.chain_values import Chain
    from mcdsl.results.quantity import Floats
    from mcdsl.results.result import Result

_MOST_LINES, _MOST_DENSE = 12, 100
_DRAWS, _TIMES = 100, 120
_MOST_STEPS, _SETTLED = 512, 0.01  # where a block has no `steps`: until the total variation from the limit is this


class Course(NamedTuple):
    """With random entries there are many posterior draws, and otherwise one."""

    times: Floats
    masses: Floats  # (draw, time, state)
    limits: Floats  # (draw, state); for a periodic chain, the average over a period


def draw_evolution(figure: Figure, result: Result, names: Sequence[str]) -> None:
    chains = _chosen(result, names)
    for chain in chains:
        _limit(chain, most_states(chain, "evolution"), "a plot of its evolution")
    figure.set_size_inches(style.WIDTH, 1.2 + 2.8 * len(chains))
    cases = {chain: _cases(result, chain) for chain in chains}
    settled = {chain: _time_to_settle(*cases[chain][0]) for chain in chains if chain.steps is None}
    for axes, chain in zip(figure.subplots(len(chains), squeeze=False)[:, 0], chains, strict=True):
        # Chains are put together to be compared, so those with no `steps` share a horizon.
        ends = (end for other, end in settled.items() if other.is_continuous == chain.is_continuous)
        _evolution(axes, chain, _course(cases[chain], max(ends) if chain.steps is None else chain.steps))


def draw_diagram(figure: Figure, result: Result, names: Sequence[str]) -> None:
    chains = _chosen(result, names)
    for chain in chains:
        _limit(chain, most_states(chain, "diagram"), "a state diagram")
    axes, extremes, notes = figure.add_subplot(), list[complex](), list[str]()
    for chain in chains:
        values, own_notes = _arrows(result, chain)
        top = min((point.imag - 0.5 for point in extremes), default=0.0)
        extremes += state_diagram.draw(axes, chain.labels, values, top)
        notes += own_notes
        if len(chains) > 1:
            sketch.write(axes, complex(0, top + 0.15), style.shortened(chain.name), fontweight="bold")
            extremes.append(complex(0, top + 0.25))
    title = style.shortened(", ".join(chain.name for chain in chains), 50)
    sketch.fit_sheet(figure, axes, extremes, title, list(dict.fromkeys(notes)))


def _chosen(result: Result, names: Sequence[str]) -> list[Chain]:
    chains = {chain.name: chain for chain in result.fit.graph.chains}
    if not chains:
        raise ModelError("this plot is of a `chain` block, and the model has none")
    for name in names:
        if name not in chains:
            hint = did_you_mean(name, chains) or f"the first is '{next(iter(chains))}'"
            raise ModelError(f"cannot plot '{name}': it is not a chain", hint=hint)
    if len(chosen := list(dict.fromkeys(names or chains))) > MOST_CHAINS:
        raise ModelError(f"a plot holds {MOST_CHAINS} chains, not {len(chosen)}", hint="choose with --plot-vars")
    return [chains[name] for name in chosen]


def _limit(chain: Chain, most: int, what: str) -> None:
    if chain.size > most:
        raise ModelError(f"the chain '{chain.name}' has {chain.size:,} states, and the limit for {what} is {most:,}")


def _at_draws(result: Result, tensor: ex.Tensor) -> Floats:
    """As (draw, *shape), with one draw of a constant."""
    if tensor.body.is_constant:
        return ex.evaluate(tensor.body, tensor.indices)[None]
    states = result.fit.states(max(_DRAWS // result.chains, 1))
    draws = np.ndindex(next(iter(states.values())).shape[:2])
    return np.array([ex.evaluate(tensor.body, tensor.indices, {k: v[at] for k, v in states.items()}) for at in draws])


def _cases(result: Result, chain: Chain) -> list[tuple[MarkovChain, Floats]]:
    """The chain and its start, at each of some draws if either is random."""
    if chain.is_constant:
        versions = [chain.known]
    else:
        versions = [MarkovChain(each, continuous=chain.is_continuous) for each in _at_draws(result, chain.matrix)]
    starts = np.full((1, chain.size), 1 / chain.size) if chain.initial is None else _at_draws(result, chain.initial)
    return [(versions[n % len(versions)], starts[n % len(starts)]) for n in range(max(len(versions), len(starts)))]


def _course(cases: Sequence[tuple[MarkovChain, Floats]], end: float) -> Course:
    first, limits = cases[0][0], np.array([_long_run(*case) for case in cases])
    times = np.linspace(0, end, _TIMES + 1)
    if not first.continuous:  # gaps of a multiple of the period would hide the oscillation
        gap = next(n for n in itertools.count(max(math.ceil(end / _TIMES), 1)) if math.gcd(n, first.period) == 1)
        times = np.unique([*np.arange(0, end, gap), end])
    return Course(times, np.array([version.evolve(times, start) for version, start in cases]), limits)


def _long_run(chain: MarkovChain, start: Floats) -> Floats:
    endings = chain.absorption(start)
    return np.asarray(endings @ chain.stationary_distributions(sparse=len(endings) > _MOST_DENSE))


def _time_to_settle(chain: MarkovChain, start: Floats) -> float:
    """The first of a doubling series of times at which little is left to happen."""
    unit = 1 / (abs(chain.matrix.diagonal()).max() or 1.0) if chain.continuous else 1
    steps, masses, limit = 8, chain.evolve(8 * unit, start), _long_run(chain, start)
    while steps < _MOST_STEPS:
        is_cycling = chain.period > 1 and steps >= 4 * chain.period
        if is_cycling or abs(masses - limit).sum() <= 2 * _SETTLED * limit.sum():
            break
        steps, masses = 2 * steps, chain.evolve(steps * unit, masses)
    return float(steps * unit)


def _evolution(axes: Axes, chain: Chain, course: Course) -> None:
    means, limits, labels = course.masses.mean(axis=0), course.limits.mean(axis=0), chain.labels
    shown = np.sort(np.argsort(-np.maximum(means.max(axis=0), limits), kind="stable")[:_MOST_LINES])
    is_count = not math.isclose(limits.sum(), 1, rel_tol=1e-6)
    for number, state in enumerate(shown):
        colour, limit = style.colour(number), limits[state]
        level = f"{limit:,.0f}" if limit >= 1000 else f"{limit:.3g}"
        dashes = "-" if number < len(style.PALETTE) else "--"
        label = f"{style.shortened(labels[state], 20)}: {level}"
        axes.plot(course.times, means[:, state], dashes, color=colour, label=label, clip_on=False)
        axes.axhline(limit, color=colour, linewidth=0.8, linestyle=":")
        if len(course.masses) > 1:
            band = np.quantile(course.masses[:, :, state], [0.05, 0.95], axis=0)
            axes.fill_between(course.times, *band, color=colour, alpha=0.2, linewidth=0)
    # Given explicitly, since a legend would pass over a label that starts with an underscore.
    lines = axes.get_lines()[::2]
    title = "Long-run level (dotted)"
    axes.legend(
        lines, [str(line.get_label()) for line in lines], title=title, loc="upper left", bbox_to_anchor=(1.01, 1)
    )
    remarks = ["from an even start"] * (chain.initial is None)
    remarks += [f"the {len(shown)} fullest of {chain.size:,} states"] * (len(shown) < chain.size)
    remarks += ["posterior means and 90% intervals"] * (len(course.masses) > 1)
    axes.set_title(style.shortened(chain.name) + ": " * bool(remarks) + "; ".join(remarks), loc="left")
    axes.set(xlabel="time" if chain.is_continuous else "step", ylabel="count" if is_count else "probability")
    axes.set(xlim=(0, course.times[-1] or 1), ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=not chain.is_continuous))
    if means.max() >= 1000:
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def _arrows(result: Result, chain: Chain) -> tuple[Floats, list[str]]:
    """The matrix of the arrows to draw, and what a reader must know of it."""
    matrix = chain.matrix
    values = _at_draws(result, matrix).mean(axis=0)
    what = "rates" if chain.is_continuous else "probabilities of a step"
    notes = [f"Arrows show {'' if chain.is_constant else 'posterior mean '}{what}."]
    if _at_draws(result, ex.Tensor((), chain.teleport)).any():
        values *= _at_draws(result, ex.Tensor(matrix.axes, chain.weight(*matrix.indices))).any(axis=0)
        notes.append("Moves that only teleporting makes are left out.")
    if (values > 0).sum() > state_diagram.MOST_LABELLED:
        notes.append("There are too many to label; thicker is greater.")
    return np.maximum(values, 0), notes  # a generator's diagonal is no arrow
