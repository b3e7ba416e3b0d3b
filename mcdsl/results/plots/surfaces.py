"""Prior, likelihood and posterior of two elements side by side, over the density of the draws and the path to them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from mcdsl.results.plots import style
from mcdsl.results.plots.landscape import Landscape

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mcdsl.results.quantity import Floats
    from mcdsl.results.result import Result

_LEVELS = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9])
_PATH = style.PALETTE[5]


def draw_contour(figure: Figure, result: Result, names: Sequence[str]) -> None:
    _draw(figure, Landscape(result, names), is_solid=False)


def draw_surface(figure: Figure, result: Result, names: Sequence[str]) -> None:
    _draw(figure, Landscape(result, names), is_solid=True)


def _draw(figure: Figure, land: Landscape, is_solid: bool) -> None:
    figure.set_size_inches(style.WIDTH + 1, 7.2)
    rows = figure.add_gridspec(2, 1, height_ratios=(3, 4))
    top, bottom = rows[0].subgridspec(1, 3), rows[1].subgridspec(1, 2)
    sliced = " (slice)" * bool(land.others)
    panels = [
        (top[0], "Prior" + sliced, style.PRIOR, (land.x, land.y, land.prior)),
        (top[1], "Likelihood" + sliced, style.LIKELIHOOD, (land.x, land.y, land.likelihood)),
        (top[2], "Posterior" + sliced, style.POSTERIOR, (land.x, land.y, land.posterior)),
        (bottom[0], f"Density of {len(land.draws):,} draws", style.POSTERIOR, land.density_of_draws()),
    ]
    for place, title, colour, grid in panels:
        axes = figure.add_subplot(place, projection="3d" if is_solid else None)
        (_surface if is_solid else _contours)(axes, *grid, colour)
        _frame(axes, land, title)
    # With other unknowns the draws are not from the slice, so the path is shown against their own density.
    _path(figure.add_subplot(bottom[1]), land, panels[3 if land.others else 2][3])

    levels = ", ".join(f"{level:.0%}" for level in _LEVELS)
    lines = [f"{'Heights are relative to' if is_solid else f'Contours are at {levels} of'} each panel's highest point."]
    if land.others:
        held = f"{land.others:,} unknowns at one central draw"
        held = "unknown at one central draw" if land.others == 1 else held
        lines.append(f"Slices hold the other {held}. The draws do not, so their density may differ.")
    figure.suptitle("\n".join(lines), fontsize=style.SMALL, color=style.MUTED)


def _shades(colour: str) -> LinearSegmentedColormap:
    return LinearSegmentedColormap.from_list("shades", ["white", colour])


def _contours(axes: Axes, x: Floats, y: Floats, heights: Floats, colour: str) -> None:
    x, y, heights = _to_the_edges(x), _to_the_edges(y), np.pad(heights, 1, mode="edge")
    shades = _shades(colour)(np.linspace(0.08, 0.85, len(_LEVELS)))
    if heights.min() < _LEVELS[-1]:
        axes.contourf(x, y, heights, [*_LEVELS, 1.001], colors=shades)
        axes.contour(x, y, heights, _LEVELS, colors=colour, linewidths=0.6)
    else:
        axes.set_facecolor(tuple(shades[1]))
        note = "flat here" if heights.min() > 0.999 else "nearly flat here"
        axes.text(0.5, 0.5, note, transform=axes.transAxes, ha="center", va="center")


def _to_the_edges(middles: Floats) -> Floats:
    half = (middles[1] - middles[0]) / 2
    return np.concatenate([[middles[0] - half], middles, [middles[-1] + half]])


def _surface(axes: Any, x: Floats, y: Floats, heights: Floats, colour: str) -> None:
    look = {"cmap": _shades(colour), "vmin": 0, "vmax": 1, "edgecolor": (0, 0, 0, 0.25), "linewidth": 0.12}
    axes.plot_surface(*np.meshgrid(x, y), heights, rcount=60, ccount=60, **look)
    axes.set(zlim=(0, 1), zticks=[])
    axes.view_init(elev=30, azim=-125)
    axes.set_box_aspect((1, 1, 0.8), zoom=1.0)
    axes.tick_params(pad=-2)
    axes.grid(False)
    axes.zaxis.line.set_visible(False)
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.set_pane_color((1, 1, 1, 0))
        axis.labelpad = -2


def _frame(axes: Axes, land: Landscape, title: str) -> None:
    across, up = (style.shortened(each.name, 22) for each in land.pair)
    axes.set(title=title, xlabel=across, ylabel=up, xlim=land.windows[0], ylim=land.windows[1])
    for axis in (axes.xaxis, axes.yaxis):
        meets_other = axes.name == "3d" and axis is axes.yaxis  # at the near corner, where two labels would overlap
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], prune="lower" if meets_other else None))


def _path(axes: Axes, land: Landscape, background: tuple[Floats, Floats, Floats]) -> None:
    axes.contour(*background, _LEVELS, colors=style.FILL, linewidths=0.9)
    moves = len(land.visited) - 1
    what = f"{moves} iterations" if land.is_from_start else f"{moves + 1} draws"
    what += ", which are independent" * land.is_independent
    look: dict[str, Any] = {"marker": "o", "markersize": 2.5, "markevery": 1 if land.first_axis is None else 2}
    axes.plot(*land.path.T, color=_PATH, linewidth=0.6, label=f"first {what}", **look)
    is_seen = all(low <= start <= high for (low, high), start in zip(land.windows, land.visited[0], strict=True))
    label = "start" if land.is_from_start else "first draw"
    label += "" if is_seen else ", outside at ({:.3g}, {:.3g})".format(*land.visited[0])
    axes.plot(*land.visited[0], "s", color=style.INK, markersize=5, label=label)
    axes.legend(frameon=True, edgecolor="none", framealpha=0.85)
    _frame(axes, land, f"Path of {style.shortened(' and '.join(land.samplers))}, chain 1")
