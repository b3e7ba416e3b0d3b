"""The model as it is drawn on paper: a node for each named quantity, its parents, and the plates that repeat it."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from mcdsl.distributions import DISTRIBUTIONS
from mcdsl.expr import Tensor
from mcdsl.graph.ordering import reachable
from mcdsl.graph.outline import Outline, Placed
from mcdsl.syntax import ast, parse

if TYPE_CHECKING:
    from mcdsl.results.fit import Fit


class Role(Enum):
    LATENT = "unobserved"
    OBSERVED = "observed"
    PARTLY_OBSERVED = "partly observed"
    DERIVED = "derived"
    FACTOR = "factor"


class Plate(NamedTuple):
    size: int
    extent: str = ""  # what the model's text says that it runs over, where that is one name


class Node(NamedTuple):
    role: Role
    detail: str
    parents: list[str]
    plates: tuple[Plate, ...]


def nodes_of(fit: Fit) -> dict[str, Node]:
    """Parents come first, where no cycle prevents it. Derived quantities that are not reported are passed through."""
    graph, outline = fit.graph, Outline(parse(fit.source.text, fit.source.name))
    latent, observed = {variable.layout.name for variable in graph.variables}, set(graph.observed)
    shapes = {output.layout.name: output.layout.shape for output in graph.outputs}
    shapes |= {layout.name: layout.shape for layout in graph.layouts if layout.name in observed}
    values = [(variable.layout.name, prior.value) for variable in graph.variables for prior in variable.priors]
    values += [(observation.layout.name, observation.value) for observation in graph.observations]
    events = {name: len(value.shape) for name, value in values if isinstance(value, Tensor)}
    shapes |= {chain.name: () for chain in graph.chains if not chain.is_constant}
    order = [name for stage in outline.stages for name in stage if name in shapes]
    parents = {name: _read_for_values(name, outline) for name in outline.parents}
    passed = {name: [] if name in shapes else own for name, own in parents.items()}
    for name in _summaries(outline, passed, shapes, latent):
        passed[name] = []

    nodes: dict[str, Node] = {}
    for name in order:
        if name in observed:
            role = Role.PARTLY_OBSERVED if name in latent else Role.OBSERVED
        else:
            role = Role.LATENT if name in latent else Role.DERIVED
        placed, found = outline.definitions.get(name, []), reachable(parents[name], passed)
        draws = [each.statement.value for each in placed if isinstance(each.statement, ast.Draw)]
        laws = dict.fromkeys(law for draw in draws for law in outline.distributions(draw)[:1])
        if any(DISTRIBUTIONS[law].names_itself for law in laws):
            found.discard(name)
        own = [each for each in order if each in found]
        nearby = [plate for parent in own if parent in nodes for plate in nodes[parent].plates]
        plates = _plates(shapes[name][: len(shapes[name]) - events.get(name, 0)], placed[:1], nearby)
        nodes[name] = Node(role, "chain" if name in outline.chains else ", ".join(laws), own, plates)
    for statement, _ in outline.factors:
        span = statement.span
        if factors := [factor for factor in graph.factors if span.start <= factor.span.start < span.end]:
            inputs = frozenset().union(*(factor.log_density.inputs for factor in factors))
            own = list(dict.fromkeys(v.layout.name for v in graph.variables if v.storage in inputs))
            nearby = [plate for parent in own for plate in nodes[parent].plates]
            plates = _plates([row.size for row in factors[-1].rows], [], nearby)
            nodes[f"factor {span.line}:{span.column}"] = Node(Role.FACTOR, f"line {span.line}", own, plates)
    return nodes


def _read_for_values(name: str, outline: Outline) -> list[str]:
    """Its parents, but for those that only give a size, as in `1:max(word)`."""
    statements = [part for each in outline.definitions.get(name, ()) for part in (each.statement, *each.loops)]
    roots = [part.values if isinstance(part, ast.For) else part for part in statements]
    mentions = [node for root in roots for node in root.walk() if isinstance(node, ast.Name)]
    sizes = {node.name for node in mentions} - {node.name for node in mentions if node not in outline.sizing_nodes}
    return [parent for parent in outline.parents[name] if parent not in sizes]


def _summaries(
    outline: Outline, passed: Mapping[str, list[str]], shown: Container[str], latent: set[str]
) -> Iterator[str]:
    """Constants such as `ybar = mean(y)` that y's own distribution rests on. They would close a false cycle."""
    for name in (name for stage in outline.stages if outline.is_cyclic(stage) for name in stage if name not in shown):
        is_whole = not any(each.statement.indices for each in outline.definitions.get(name, ()))
        if is_whole and latent.isdisjoint(reachable([name], passed)):
            yield name


def _plates(shape: Sequence[int], declared: Sequence[Placed], nearby: Sequence[Plate]) -> tuple[Plate, ...]:
    """An axis whose extent the text does not give shares any parent's plate of the same size."""
    extents = [""] * len(shape)
    for statement, loops in declared:
        ranges = {loop.variable.name: loop.values for loop in loops}
        for axis, index in enumerate(statement.indices[: len(shape)]):
            extents[axis] = _extent(ranges.get(index.name, index) if isinstance(index, ast.Name) else index)
    plates: list[Plate] = []
    for size, extent in zip(shape, extents, strict=True):
        fitting = (plate for plate in nearby if plate.size == size and plate not in plates)
        plates.append(Plate(size, extent) if extent else next(fitting, Plate(size)))
    return tuple(plate for plate in plates if plate.size > 1)


def _extent(index: ast.Expression) -> str:
    match index:
        case ast.Range(first=ast.Number(value=1), last=ast.Name(name=name)):
            return name
        case ast.Call(function=ast.Name(name="levels"), arguments=(ast.Name(name=name),)):
            return name
    return ""
