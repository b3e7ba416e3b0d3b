"""Syntax tree and data to model graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.data import Entry, from_python
from mcdsl.distributions import Batch
from mcdsl.errors import ModelError, did_you_mean
from mcdsl.graph.chains import ChainSymbol
from mcdsl.graph.expressions import Expressions, Scope, located
from mcdsl.graph.factors import Factors, as_producer
from mcdsl.graph.guards import fold, settle
from mcdsl.graph.inputs import Inputs
from mcdsl.graph.labels import check_label_order
from mcdsl.graph.model import Cells, Factor, Layout, ModelGraph, Output, Variable
from mcdsl.graph.ordering import element_ranks
from mcdsl.graph.outline import Outline
from mcdsl.graph.proofs import Proofs
from mcdsl.graph.resolver import Resolver
from mcdsl.graph.rows import at_rows
from mcdsl.graph.structural_zeros import without_structural_zeros
from mcdsl.graph.summaries import Summaries
from mcdsl.graph.symbols import KNOWN, Formula, Symbol
from mcdsl.syntax import ast, parse_expression


def build_graph(
    program: ast.Program,
    entries: Sequence[Entry] = (),
    settings: Mapping[str, object] | None = None,
    keep: Sequence[str] = (),
    prior: bool = False,
    summaries: Summaries | None = None,
) -> ModelGraph:
    """`settings` replace data and constants; `keep` adds outputs; `prior` leaves every variable unobserved."""
    outline = Outline(program)
    if not outline.definitions and not outline.factors and not outline.observations:
        raise ModelError(f"{program.span.source.name} has no statement to run", hint="try: theta ~ Beta(10, 10)")
    given = {name: literal(v, f"--set {name}") if isinstance(v, str) else v for name, v in (settings or {}).items()}
    inputs = Inputs(outline, entries, {entry.name: entry for entry in from_python(given, "--set")})
    resolver = Resolver(inputs, ignores_observations=prior)
    resolver.expressions.summaries = summaries
    resolver.resolve_all()

    draws = [(resolver.symbols[name], target) for name, own in resolver.draws.items() for target, _ in own]
    if written_out := without_structural_zeros(program, draws, resolver.expressions):
        return build_graph(written_out, entries, settings, keep, prior, summaries)

    factors = Factors(resolver.expressions)
    for stage in outline.stages:
        _add_stage(stage, resolver, factors)
    for statement, loops in outline.factors:
        if (scope := resolver.expressions.scope(loops)) is not None:
            factors.add_factor(statement, scope)
    for symbol, error in resolver.oversized:
        if symbol.unread is not None and symbol.unread.any():
            raise error

    pieces = [piece for symbol in resolver.symbols.values() for piece in symbol.pieces]
    variables = sorted((piece for piece in pieces if isinstance(piece, Variable)), key=lambda variable: variable.stage)
    for variable in variables:
        factors.finish(variable)
    proofs = Proofs(variables)
    for variable in variables:
        variable.envelope = proofs.envelope(variable)
    graph = ModelGraph(
        variables,
        list(_unproved(factors.factors, proofs)),
        list(_unproved(factors.identities, proofs)),
        *_outputs(resolver, keep, factors, proofs),
        chains=[symbol.chain for symbol in resolver.symbols.values() if isinstance(symbol, ChainSymbol)],
        observed=list(factors.observed),
        layouts=[
            symbol.layout for symbol in resolver.symbols.values() if symbol.entry or symbol.name in factors.observed
        ],
        observations=factors.observations,
        supplied=inputs.supplied,
        notes=list(dict.fromkeys(entry.note for entry in entries if entry.note)),
        warnings=list(_shape_warnings(variables, factors.factors)),
    )
    check_label_order(list(resolver.symbols.values()), graph, outline)
    if prior and outline.factors:
        graph.warnings.append(f"{outline.factors[0][0].span}: --prior leaves every `factor` in the density")
    has_own_density = outline.factors or any(p.distribution.names_itself for v in variables for p in v.priors)
    if variables and not graph.observed and not has_own_density:
        if not prior and (entries or outline.observations) and not graph.chains:
            raise inputs.nothing_observed()
        graph.notes.append("nothing is observed, so these are draws from the prior")
    return graph


def literal(text: str, origin: str) -> NDArray[Any]:
    """The value of an expression that names nothing, with NaN for NA."""
    node = parse_expression(text, origin)
    value = Expressions({}, _refuse_name, _refuse_name).value(node, Scope())
    with located(node.span):
        return (
            value.array(origin)
            if value.words is not None
            else np.array(fold(value.tensor.body, value.tensor.indices)[0])
        )


def parse_distribution(text: str, origin: str) -> Batch:
    """A distribution whose arguments name nothing, such as one given as a sampler's option."""
    return Expressions({}, _refuse_name, _refuse_name).distribution(parse_expression(text, origin), Scope())


def _refuse_name(node: ast.Name) -> Symbol:
    raise ModelError(f"'{node.name}' is not a value", node.span, "write a number, a list, or text in quotes")


def _add_stage(stage: Sequence[str], resolver: Resolver, factors: Factors) -> None:
    draws = [(resolver.symbols[name], *draw) for name in stage for draw in resolver.draws.get(name, ())]
    ranks: Sequence[Cells | None] = [None] * len(draws)
    if draws and resolver.outline.is_cyclic(stage):
        producers = [as_producer(symbol, target, resolver.expressions) for symbol, target, _ in draws]
        derived = [name for name in stage if not resolver.outline.is_random(name)]
        hint = f"through {', '.join(derived[:5])}" if derived else ""
        if not derived and any(resolver.symbols[name].entry or name in resolver.outline.observations for name in stage):
            hint = "to use a summary of the data as a constant, give it a name first, as in ybar = mean(y)"
        ranks = element_ranks(producers, hint)
    for (symbol, target, variable), rank in zip(draws, ranks, strict=True):
        with located(target.statement.span):
            factors.add_draw(symbol, target, variable, rank)


def _unproved(factors: Sequence[Factor], proofs: Proofs) -> Iterator[Factor]:
    for factor in factors:
        if factor.requirement is None or not proofs.holds(ex.without_checks(factor.requirement.condition)):
            yield factor._replace(log_density=proofs.discharge(factor.log_density))


def _outputs(
    resolver: Resolver, keep: Sequence[str], factors: Factors, proofs: Proofs
) -> tuple[list[Output], dict[str, Layout]]:
    outline = resolver.outline
    available = [*outline.definitions, *resolver.inputs.supplied]
    kept = dict.fromkeys(keep) | {node.name: node.span for node in outline.kept}
    has_deviance = "deviance" not in available and kept.pop("deviance", False) is not False
    for name, span in kept.items():
        if name not in available:
            raise ModelError(f"there is no '{name}' to report", span, did_you_mean(name, available))
    informed = outline.ancestors(factors.observed)
    used = {parent for name, parents in outline.parents.items() for parent in parents if parent != name}
    used |= {*outline.read_by_factors, *outline.read_by_observations, *outline.measured}
    outputs, values = [], {}
    for name in dict.fromkeys([*outline.definitions, *kept]):
        symbol = resolver.symbol(name)
        if isinstance(symbol, ChainSymbol):
            if name in kept:
                raise ModelError(f"'{name}' is a chain", kept[name], f"to report its matrix, name it: matrix = {name}")
            continue
        numbers = [
            number
            for number, piece in enumerate(symbol.pieces)
            if isinstance(piece, Variable) or name in kept or name not in informed
        ]
        cells = np.flatnonzero(np.isin(symbol.owner, numbers)) if numbers else np.zeros(0, int)
        if cells.size and name in kept:
            cells = np.flatnonzero(symbol.owner >= KNOWN)
        is_result = name in kept or name not in used and not outline.is_random(name)
        if cells.size:
            outputs.append(_output(symbol, cells, proofs))
        elif is_result and symbol.owner.max(initial=KNOWN) <= KNOWN and symbol.traits.words is None:
            values[name] = symbol.layout
    if has_deviance:
        outputs.append(Output.of_scalar("deviance", _deviance(factors.factors)))
    return outputs, values


def _deviance(factors: Sequence[Factor]) -> ex.Expr:
    """-2 times the log density of what is observed."""
    observed = [f for f in factors if f.owner is None and f.subject is not None and f.requirement is None]
    return -2 * ex.without_checks(ex.add_all(factor.total for factor in observed))


def _output(symbol: Symbol, cells: Cells, proofs: Proofs) -> Output:
    over = at = ex.indices(symbol.shape)
    if cells.size < symbol.known.size:
        over = (ex.index(cells.size),)
        at = tuple(at_rows(at, cells, over).values())
    value = proofs.discharge(settle(symbol.read(at, None)))
    owners = np.unique_counts(symbol.owner.flat[cells]).values  # plain `unique` imports numpy.ma, which takes 5 ms
    is_derived = all(n == KNOWN or isinstance(symbol.pieces[n], Formula) for n in owners)
    return Output(symbol.layout, cells, over, value, is_derived, proofs.is_whole(value))


def _shape_warnings(variables: Sequence[Variable], factors: Sequence[Factor]) -> Iterator[str]:
    """`theta ~ Normal(mu, tau)` where `theta[1:J]` was meant: one value can say nothing about a scale."""
    readers: dict[ex.Expr, set[int]] = {}
    for factor in factors:
        for leaf in factor.log_density.inputs:
            if factor.owner is None or leaf is not factor.owner.storage:
                readers.setdefault(leaf, set()).add(factor.span.start)
    scales = {v.storage: v for v in variables if not v.layout.shape and not v.discrete and v.lower is ex.ZERO}
    for variable in variables:
        if variable.layout.shape or variable.storage not in readers:
            continue
        given = getattr(variable.priors[0].distribution, "given", {})
        spreads = [given[name] for name in ("sd", "var", "precision", "scale") if name in given]
        for scale in (scales[leaf] for spread in spreads for leaf in ex.in_order(spread.inputs) if leaf in scales):
            if readers[scale.storage] == {variable.span.start}:
                yield (
                    f"{variable.span}: '{variable.name}' is a single value and the only child of the scale "
                    f"'{scale.name}'; if it should be a vector, declare its shape, as in {variable.name}[1:J] ~ ..."
                )
