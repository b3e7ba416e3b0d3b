"""The No-U-Turn Sampler."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mcdsl.plugin import (
    Claim,
    Coordinates,
    Declined,
    Kind,
    Option,
    Sampler,
    Target,
    Variable,
    hookimpl,
    split_continuous,
    whole_number,
)


def _rate(value: Any) -> float:
    if not 0 < float(value) < 1:
        raise ValueError(value)
    return float(value)


class Nuts(Sampler):
    name = "nuts"
    description = "Hamiltonian Monte Carlo with the no-U-turn rule, for continuous variables together"
    best_kind, takes_discrete = Kind.GRADIENT, False
    options = (
        Option("acceptance", "a number between 0 and 1", _rate, 0.8, "what the step size is tuned to"),
        Option(
            "max_depth",
            "a whole number from 1 to 20",
            whole_number(1, 20),
            10,
            "the most times that a trajectory doubles",
        ),
    )

    def claim(
        self, target: Target, variables: Sequence[Variable], options: Mapping[str, Any]
    ) -> Iterator[Claim | Declined]:
        from mcdsl_nuts.step import NutsStep  # a run that never asks this sampler need not load it

        chosen, refusals = split_continuous(variables)
        yield from refusals
        if not chosen:
            return
        coordinates = Coordinates(target.graph, chosen, target.proofs)
        if reason := coordinates.why_no_gradient:
            yield Declined(tuple(chosen), reason)
            return
        is_alone = len(chosen) == len(target.graph.variables)
        centred = ", ".join(variable.name for variable in coordinates.non_centred)
        step = NutsStep(coordinates, options["acceptance"], options["max_depth"], is_alone)
        reason = f"{coordinates.size:,} dimension{'s' * (coordinates.size > 1)}, by gradients"
        yield Claim(tuple(chosen), Kind.GRADIENT, reason + f"; {centred} non-centred" * bool(centred), step)


@hookimpl
def mcdsl_samplers() -> list[Sampler]:
    return [Nuts()]
