"""Choosing, for every latent variable, what will draw it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from mcdsl import expr as ex
from mcdsl.analysis import find_valid_state
from mcdsl.errors import ModelError, did_you_mean
from mcdsl.graph import ModelGraph, Values, Variable
from mcdsl.inference.censoring import split_censored
from mcdsl.inference.covering import Covering, NothingTaken, TiedTogether
from mcdsl.inference.elimination import eliminate
from mcdsl.inference.forward import split_forward
from mcdsl.inference.propriety import has_flat_prior, refuse_if_unbounded
from mcdsl.inference.registry import Registry
from mcdsl.inference.samplers import Choice, Declined, Kind, LogMass, Sampler, Target
from mcdsl.transforms.duplicates import merge_duplicates
from mcdsl.transforms.sufficient import reduce_squares
from mcdsl.transforms.unconstrain import Freed, in_coordinates, unconstrain


class Style(Enum):
    QUICKEST = auto()  # it may hold a tentative claim
    SURE = auto()
    SWEEP = auto()  # the plain alternative, which integrates nothing out and uses no gradients


@dataclasses.dataclass(eq=False, repr=False)
class Plan:
    target: Target  # what the steps sample
    choices: list[Choice]  # in the order that they run
    eliminated: list[Choice]  # integrated out, and in this order drawn back at each kept draw
    censored: list[Variable]  # integrated out, and drawn back from priors that are truncated to what the data allow
    forward: list[Variable]  # simulated from their priors at each kept draw
    declined: list[tuple[str, Declined]]
    freed: list[Freed]  # recovered from their coordinates at each kept draw
    transforms: list[str]  # what was done to the graph, in words

    def start(self, given: Values) -> Values:
        """The part of a user's start that the steps use."""
        start = in_coordinates(given, self.freed)
        return {v.storage: start[v.storage] for v in self.target.graph.variables if v.storage in start}

    def in_users_terms(self, state: Values) -> Values:
        """A state of the steps' variables, with the originals of those that are in free coordinates."""
        return state | {f.original.storage: ex.evaluate(f.element, f.original.indices, state) for f in self.freed}

    @property
    def is_independent(self) -> bool:
        return all(choice.claim.kind is Kind.INDEPENDENT for choice in self.choices)

    @property
    def is_tentative(self) -> bool:
        return any(choice.claim.is_tentative for choice in self.choices)

    def validate(self, starts: Sequence[Values]) -> None:
        """Raise if the data are impossible, or a start that the user gave is, or the posterior is improper."""
        for start in map(self.start, starts):
            if start:
                find_valid_state(self.target.graph, np.random.default_rng(0), start, start)
        _ = self.target.probe
        refuse_if_unbounded(self.target)

    @property
    def log_evidence(self) -> LogMass | None:
        """The log of the density's integral. An improper prior would make that arbitrary."""
        graph = self.target.graph
        masses = [choice.claim.log_mass for choice in self.choices if choice.claim.log_mass is not None]
        variables = [*graph.variables, *(variable for each in self.eliminated for variable in each.claim.variables)]
        if len(masses) < len(self.choices) or not graph.factors or any(map(has_flat_prior, variables)):
            return None
        constant = ex.add_all(factor.total for factor in graph.factors if factor.log_density.is_constant)
        masses.append(LogMass(float(ex.evaluate(constant))))
        if all(mass.lower is None for mass in masses):
            return LogMass(sum(mass.value for mass in masses))
        return LogMass(*(sum(mass.value if (end := mass[n]) is None else end for mass in masses) for n in range(3)))


def make_plan(
    graph: ModelGraph,
    registry: Registry,
    requests: Sequence[str],
    options: Mapping[str, Any],
    start: Values,
    style: Style = Style.QUICKEST,
) -> Plan:
    """`requests` are "NAME" or "VAR=NAME". `start` has the user's starting values, if any."""
    is_sweep, may_try = style is Style.SWEEP, style is Style.QUICKEST
    named, general = _parse_requests(requests, graph, registry)
    settings = registry.options(options)
    automatic = [entry.sampler for entry in registry.samplers.values() if entry.is_automatic]
    automatic = [sampler for sampler in automatic if not is_sweep or sampler.best_kind is not Kind.GRADIENT]
    requested = [sampler.name for sampler in (*dict(named), *general)]
    protected = {variable for _, variables in named for variable in variables}
    graph, reductions = reduce_squares(graph)
    graph, mergers = merge_duplicates(graph)
    sampled, forward = split_forward(graph, protected)
    protected |= {variable for variable in graph.variables if variable.storage in start}
    censored: list[Variable] = []
    if not (general or is_sweep):
        sampled, censored = split_censored(sampled, protected)
    takes_discrete = any(sampler.takes_discrete for sampler in general)
    protected |= {variable for variable in graph.variables if general and (takes_discrete or not variable.discrete)}

    def exact_choices(target: Target) -> list[Choice]:
        covering = Covering(target, registry, settings, [])
        covering.offer([sampler for sampler in automatic if sampler.offers_marginals], covering.open)
        return covering.choices

    def cover(graph: ModelGraph) -> tuple[Covering, list[Choice]]:
        """Variables that no sampler takes as they are get free coordinates, and the planning starts again."""
        target, eliminated = Target(graph, start, requested, may_try), list[Choice]()
        if not (is_sweep or protected.issuperset(graph.variables)):
            target, eliminated = eliminate(target, exact_choices, protected)
        freed: list[Freed] = []
        while True:
            covering = Covering(target, registry, settings, freed)
            try:
                covering.meet_requests(named, general)
                covering.cover_the_rest(automatic)
                return covering, eliminated[::-1]
            except TiedTogether as tied:
                graph = target.graph
                for variable in tied.variables:
                    freed.append(Freed(variable))
                    graph = unconstrain(graph, freed[-1])
                target = target.in_coordinates(graph, freed[-len(tied.variables) :])

    try:
        covering, eliminated = cover(graph if general else sampled)
        forward = [] if general else forward
    except NothingTaken:  # it may yet take the rest, once the variables that nothing observes are set aside
        if not (forward and sampled.variables):
            raise
        covering, eliminated = cover(sampled)

    order = {variable: number for number, variable in enumerate(covering.target.graph.variables)}
    choices = sorted(covering.choices, key=lambda choice: -order[choice.claim.variables[0]])  # children first
    for key in options:
        if all(choice.sampler != key.partition(".")[0] for choice in choices):
            raise ModelError(
                f"the option {key} is for a sampler that this run does not use",
                hint=f"add --sampler {key.partition('.')[0]}",
            )
    transforms = reductions + mergers
    return Plan(covering.target, choices, eliminated, censored, forward, covering.declined, covering.freed, transforms)


def _parse_requests(
    requests: Sequence[str], graph: ModelGraph, registry: Registry
) -> tuple[list[tuple[Sampler, list[Variable]]], list[Sampler]]:
    named: dict[Sampler, list[Variable]] = {}
    general = []
    for request in requests:
        names, _, sampler_name = request.rpartition("=")
        sampler = registry[sampler_name.strip()]
        if not names:
            general.append(sampler)
            continue
        for name in map(str.strip, names.split(",")):
            variables = [variable for variable in graph.variables if variable.layout.name == name]
            if not variables:
                hint = did_you_mean(name, (variable.layout.name for variable in graph.variables))
                raise ModelError(f"--sampler names '{name}', which is not an unobserved random variable", hint=hint)
            if any(variables[0] in others for others in named.values()):
                raise ModelError(f"--sampler names '{name}' twice")
            named.setdefault(sampler, []).extend(variables)
    return list(named.items()), list(dict.fromkeys(general))
