"""Axes laid out in inches. Matplotlib's constrained layout would take longer than the drawing."""

from __future__ import annotations

import math

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation, Transform

from mcdsl.results.plots import style

HEAD = 0.32  # for the legend and the note
_MARGIN = 0.12


def resize(figure: Figure, width: float, height: float) -> None:
    figure.set_layout_engine(None)
    figure.set_size_inches(width, height)


def place(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """`left` and `top` are from the figure's top left corner."""
    across, up = figure.get_size_inches()
    axes = figure.add_axes((left / across, 1 - (top + height) / up, width / across, height / up))
    axes.locator_params(axis="x", nbins=max(3, min(8, round(1.7 * width))))
    axes.locator_params(axis="y", nbins=max(3, min(6, round(2.5 * height))))
    return axes


def grid(figure: Figure, count: int, columns: int, height: float, left: float = 0.7, below: float = 0.5) -> list[Axes]:
    """`count` axes of that `height`, with room for a title above each and for labels to its `left` and `below`."""
    columns, above = min(columns, count), 0.28
    across, down = (style.WIDTH - 2 * _MARGIN) / columns, above + height + below
    resize(figure, style.WIDTH, HEAD + math.ceil(count / columns) * down)
    corners = [divmod(number, columns) for number in range(count)]
    return [place(figure, x * across + left, HEAD + y * down + above, across - left, height) for y, x in corners]


def title(axes: Axes, name: str, detail: str = "", is_alarming: bool = False) -> None:
    """The name takes the room that the detail leaves."""
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    axes.set_title(style.shortened(name, max(8, int(12 * inches - 0.75 * len(detail)))), loc="left", y=1)
    colour = style.ALERT if is_alarming else style.MUTED
    axes.set_title(detail, loc="right", y=1, fontsize=style.SMALL, color=colour)


def caption(axes: Axes, detail: str, is_alarming: bool) -> None:
    """Below a panel that is too narrow to have it beside the title."""
    axes.set_xlabel(detail, size=style.SMALL, color=style.ALERT if is_alarming else style.MUTED, labelpad=2)


def note(figure: Figure, *parts: str) -> None:
    """At the top left."""
    corner = _from_corner(figure, _MARGIN)
    figure.text(
        0, 1, "; ".join(filter(None, parts)), transform=corner, va="center", size=style.SMALL, color=style.MUTED
    )


def legend(figure: Figure) -> None:
    """At the top right, of all that has a label."""
    handles = [handle for axes in figure.axes for handle in axes.get_legend_handles_labels()[0]]
    distinct: dict[object, Artist] = {}
    for handle in handles:
        distinct.setdefault(handle.get_label(), handle)
    if distinct:
        shown = figure.legend(
            handles=list(distinct.values()),
            loc="center right",
            bbox_to_anchor=(1, 1),
            bbox_transform=_from_corner(figure, -_MARGIN),
            ncols=len(distinct),
            borderaxespad=0,
            columnspacing=1.2,
            handlelength=1.6,
            handletextpad=0.5,
        )
        for line in shown.get_lines():
            line.set(linewidth=max(line.get_linewidth(), 1.2))


def some_of(shown: int, total: int, things: str = "quantities") -> str:
    return f"{shown:,} of {total:,} {things}" if shown < total else ""


def _from_corner(figure: Figure, inches: float) -> Transform:
    return figure.transFigure + ScaledTranslation(inches, -0.55 * HEAD, figure.dpi_scale_trans)
