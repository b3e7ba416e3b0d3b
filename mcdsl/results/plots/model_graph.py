"""The model graph in plate notation, with observed nodes shaded."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.patches import FancyBboxPatch

from mcdsl.errors import ModelError, did_you_mean
from mcdsl.results.plots import MOST_NODES, sketch, style
from mcdsl.results.plots.dependence import Node, Plate, Role, nodes_of
from mcdsl.results.plots.layering import PADDING, Item, Layering, layers
from mcdsl.results.plots.sketch import Curve, Shape

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mcdsl.results.result import Result

_HEIGHT, _BETWEEN, _CAPTION = 0.46, 0.42, 0.12  # inches: of a node, between layers, and for a plate's label
_DETAIL = style.SMALL - 1
_BENDS = (0.0, *(sign * 0.12 * size for size in range(1, 12) for sign in (1, -1)))
_LOOKS: dict[Role, dict[str, Any]] = {
    Role.LATENT: {"facecolor": "white", "edgecolor": style.INK},
    Role.OBSERVED: {"facecolor": "#C9CED4", "edgecolor": style.INK},
    Role.PARTLY_OBSERVED: {"facecolor": "#E8EAED", "edgecolor": style.INK, "linestyle": "--"},
    Role.DERIVED: {"facecolor": "white", "edgecolor": style.MUTED},
    Role.FACTOR: {"facecolor": style.INK, "edgecolor": style.INK},
}
_KEY = {
    Role.OBSERVED: "Shaded: observed.",
    Role.PARTLY_OBSERVED: "Dashed: partly observed.",
    Role.DERIVED: "Square: derived.",
}


def draw(figure: Figure, result: Result, names: Sequence[str]) -> None:
    nodes = _chosen(nodes_of(result.fit), names)
    edges = [(parent, name) for name, node in nodes.items() for parent in node.parents if parent in nodes]
    links = [(parent, child) for parent, child in edges if parent != child]
    titles = {name: "factor" if node.role is Role.FACTOR else style.shortened(name, 24) for name, node in nodes.items()}
    details = {name: style.shortened(node.detail, 24) for name, node in nodes.items()}
    widths = {n: max(sketch.text_width(titles[n]), sketch.text_width(details[n], _DETAIL), 0.3) + 0.24 for n in nodes}
    looped = {parent for parent, child in edges if parent == child}
    paths = {name: [_caption(plate) for plate in node.plates] for name, node in nodes.items()}
    least = {caption: sketch.text_width(caption, style.SMALL) + 0.15 for path in paths.values() for caption in path}
    layer = layers(list(nodes), links)
    layout = Layering(layer, links, {n: widths[n] + 0.4 * (n in looped) for n in nodes}, paths, least)

    boxes = list(layout.root.boxes())[:-1]
    reach = {box: _reach(box) for box in boxes}
    heights = _heights(layer, reach)
    centres = {name: complex(layout.x[layout.nodes[name].left], heights[layer[name]]) for name in nodes}
    is_round = {name: node.role not in (Role.DERIVED, Role.FACTOR) for name, node in nodes.items()}
    shapes = {name: Shape(centres[name], widths[name], _HEIGHT, is_round[name]) for name in nodes}
    axes = figure.add_subplot()
    extremes = [corner for shape in shapes.values() for corner in shape.corners]
    for name, node in nodes.items():
        _node(axes, shapes[name], node.role, titles[name], details[name])
    for parent, child in edges:
        if parent == child:
            curve = sketch.loop(shapes[child], 0.0, 0.12)
        else:
            bends = _BENDS[1:] if (child, parent) in edges else _BENDS
            curve = sketch.clear_arc(shapes[parent], shapes[child], list(shapes.values()), bends)
        sketch.arrow(axes, curve, 0.8)
        extremes += list(curve[::6])
    obstacles = np.array(extremes)
    for box in boxes:
        above, below = reach[box]
        low = complex(layout.x[box.left], heights[box.bottom] - _HEIGHT / 2 - below)
        high = complex(layout.x[box.right], heights[box.top] + _HEIGHT / 2 + above)
        _plate(axes, low, high, box.key, obstacles)
        extremes += [low, high]
    key = " ".join(text for role, text in _KEY.items() if any(node.role is role for node in nodes.values()))
    notes = [key] * bool(key) + ["Only the named nodes and their neighbours are shown."] * bool(names)
    sketch.fit_sheet(figure, axes, extremes, "", notes)


def _chosen(nodes: dict[str, Node], names: Sequence[str]) -> dict[str, Node]:
    if not nodes:
        raise ModelError("there is no graph to plot: the model has no random variables")
    for name in names:
        if name not in nodes:
            raise ModelError(f"cannot plot '{name}': it is not a node of the graph", hint=did_you_mean(name, nodes))
    if names:
        near = {*names, *(parent for name in names for parent in nodes[name].parents)}
        nodes = {name: node for name, node in nodes.items() if name in near or set(names) & set(node.parents)}
    if len(nodes) > MOST_NODES:
        hint = "--plot-vars chooses nodes to show with their neighbours"
        raise ModelError(f"the graph has {len(nodes):,} nodes, and the limit for a plot is {MOST_NODES}", hint=hint)
    return nodes


def _caption(plate: Plate) -> str:
    return f"{style.shortened(plate.extent, 20)} ({plate.size:,})" if plate.extent else f"{plate.size:,}"


def _reach(box: Item) -> tuple[float, float]:
    """How far a plate extends above its top layer's nodes, and below its bottom layer's."""
    inner = [(member, *_reach(member)) for member in box.members if member.members]
    above = max((own for member, own, _ in inner if member.top == box.top), default=0.0)
    below = max((own for member, _, own in inner if member.bottom == box.bottom), default=0.0)
    return above + 0.75 * PADDING, below + 0.75 * PADDING + _CAPTION


def _heights(layer: Mapping[str, int], reach: Mapping[Item, tuple[float, float]]) -> list[float]:
    """Layers are further apart where plates end or start between them, and where many arrows fan out."""
    gaps, counts = [], Counter(layer.values())
    for upper in range(max(layer.values())):
        ending = max((below for box, (_, below) in reach.items() if box.bottom == upper), default=0.0)
        starting = max((above for box, (above, _) in reach.items() if box.top == upper + 1), default=0.0)
        gaps.append(_HEIGHT + max(_BETWEEN, ending + starting + 0.2, 0.13 * max(counts[upper], counts[upper + 1])))
    return [-depth for depth in itertools.accumulate(gaps, initial=0.0)]


def _plate(axes: Axes, low: complex, high: complex, caption: str, obstacles: Curve) -> None:
    """The caption goes in the lower right corner, unless an arrow does and none goes through the left."""
    size = high - low
    look: dict[str, Any] = {"facecolor": (style.POSTERIOR, 0.04), "edgecolor": style.POSTERIOR, "linewidth": 0.8}
    axes.add_artist(
        FancyBboxPatch((low.real, low.imag), size.real, size.imag, "round,pad=0,rounding_size=0.05", **look)
    )
    width = sketch.text_width(caption, style.SMALL) + 0.1
    places = [Shape(complex(x, low.imag + 0.1), width, 0.14) for x in (high.real - width / 2, low.real + width / 2)]
    at = max(places, key=lambda place: min(place.distance(obstacles).min(), 0.02)).centre
    sketch.write(axes, at, caption, fontsize=style.SMALL, color=style.POSTERIOR)


def _node(axes: Axes, shape: Shape, role: Role, title: str, detail: str) -> None:
    shape.draw(axes, linewidth=1.0, **_LOOKS[role])
    colour = "white" if role is Role.FACTOR else style.INK
    sketch.write(axes, shape.centre + 0.075j * bool(detail), title, color=colour)
    sketch.write(axes, shape.centre - 0.095j, detail, fontsize=_DETAIL, color=colour, alpha=0.75)
