"""Metropolis-Hastings: random walks, singly or in blocks, and independent proposals."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mcdsl.plugin import (
    Claim,
    Declined,
    Kind,
    Option,
    Sampler,
    Target,
    Variable,
    hookimpl,
    positive_number,
    whole_number,
    why_not_elementwise,
)
from mcdsl_mh.block import BlockWalk
from mcdsl_mh.single import SingleWalk

_MOST_ALONE = 4  # unasked; so few elements mix better under slice sampling
_COST = 2.0  # against slice sampling, which needs no tuning to mix


def _proposal(value: Any) -> str:
    if value not in ("walk", "independent"):
        raise ValueError(value)
    return str(value)


class Metropolis(Sampler):
    name = "mh"
    description = (
        "Metropolis-Hastings, by a random walk or by independent proposals, adapted in warm-up and then frozen"
    )
    options = (
        Option(
            "scale",
            "a positive number",
            positive_number,
            None,
            "fix a Normal proposal of this sd on the variable's own scale",
        ),
        Option(
            "proposal", "walk or independent", _proposal, "walk", "independent gives way to a walk if it fits badly"
        ),
        Option(
            "block",
            "a whole number from 1 to 1000",
            whole_number(1, 1000),
            30,
            "the most continuous elements that move together",
        ),
    )

    def claim(
        self, target: Target, variables: Sequence[Variable], options: Mapping[str, Any]
    ) -> Iterator[Claim | Declined]:
        if options["proposal"] == "independent" and target.may_try and len(variables) == len(target.graph.variables):
            yield (answer := self.claim_tentatively(target))
            if isinstance(answer, Claim):
                return
        scale = options["scale"]
        proposal = "an adapted proposal" if scale is None else f"a Normal proposal of sd {scale:g}"
        block: list[Variable] = []
        for variable in sorted(variables, key=lambda variable: variable.size):
            if reason := why_not_elementwise(variable):
                yield Declined((variable,), reason)
                continue
            if not variable.discrete and variable.size + sum(member.size for member in block) <= options["block"]:
                block.append(variable)
            step = SingleWalk(target.blanket(variable), scale)
            yield Claim((variable,), Kind.GENERIC, f"one element at a time, with {proposal}", step, _COST)
        if (size := sum(member.size for member in block)) > (1 if self.name in target.requested else _MOST_ALONE):
            reason = f"{size} elements together, with {proposal}"
            yield Claim(tuple(block), Kind.GENERIC, reason, BlockWalk(target, block, scale), _COST - 0.5)

    def claim_tentatively(self, target: Target) -> Claim | Declined:
        from mcdsl_mh.independent import claim_independent  # a run that never asks need not load it

        return claim_independent(target, is_named=self.name in target.requested)


@hookimpl
def mcdsl_samplers() -> list[Sampler]:
    return [Metropolis()]
