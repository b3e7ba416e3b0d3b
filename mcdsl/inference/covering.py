"""Offering a graph's variables to samplers, and taking the best of their claims until all are covered."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mcdsl.errors import ModelError
from mcdsl.graph import Variable
from mcdsl.inference.registry import Registry
from mcdsl.inference.samplers import Choice, Claim, Declined, Kind, Sampler, Target
from mcdsl.transforms.unconstrain import Freed, can_free


class Unclaimed(ModelError):
    pass


class NothingTaken(Unclaimed):
    pass


class TiedTogether(Exception):
    def __init__(self, variables: list[Variable]) -> None:
        self.variables = variables


class Covering:
    def __init__(
        self, target: Target, registry: Registry, settings: dict[str, dict[str, Any]], freed: list[Freed]
    ) -> None:
        self.freed = freed
        self.target, self._registry, self._settings = target, registry, settings
        self.choices: list[Choice] = []
        self.declined: list[tuple[str, Declined]] = []
        self.covered: set[Variable] = set()

    @property
    def open(self) -> list[Variable]:
        return [variable for variable in self.target.graph.variables if variable not in self.covered]

    def meet_requests(self, named: Sequence[tuple[Sampler, list[Variable]]], general: Sequence[Sampler]) -> None:
        replacements = {each.original: each.free for each in self.freed}
        for sampler, originals in named:
            variables = [replacements.get(variable, variable) for variable in originals]
            self._offer_by_name(sampler, variables)
            if left := [variable for variable in variables if variable not in self.covered]:
                raise self.refusal(f"{sampler.name} cannot sample '{left[0].name}'", left[0])
        for sampler in general:
            before = self.open
            self._offer_by_name(sampler, before)
            if len(self.open) == len(before):
                error = self.refusal(f"{sampler.name} can sample no variable of this model", next(iter(before), None))
                raise NothingTaken(error.message, error.span)

    def _offer_by_name(self, sampler: Sampler, variables: Sequence[Variable]) -> None:
        self.offer([sampler], variables)
        if sampler.fallback is not None:
            self.offer([self._registry[sampler.fallback]], variables)
        self._free_what_is_left(variables)

    def cover_the_rest(self, samplers: Sequence[Sampler]) -> None:
        before = len(self.choices)
        self.offer([sampler for sampler in samplers if sampler.best_kind <= Kind.CONDITIONAL], self.open)
        self._free_what_is_left(self.open)
        by_gradient = [sampler for sampler in samplers if sampler.best_kind is Kind.GRADIENT]
        is_on_trial = any(choice.claim.is_tentative for choice in self.choices)  # as a cheaper way than gradients
        if (
            by_gradient
            and self.open
            and not is_on_trial
            and not any(variable.discrete for variable in self.target.graph.variables)
        ):
            # Once gradients are needed at all, moving everything together mixes better than taking turns.
            exact = self.choices[before:]
            together = [
                c for c in exact if c.claim.kind is Kind.CONDITIONAL and not any(map(can_free, c.claim.variables))
            ]
            self._withdraw(together)
            if self.target.may_try and not self.covered:
                self._offer_a_try(samplers)
            self.offer(by_gradient, self.open)
            self._take(together, Kind.CONDITIONAL)
        self.offer([sampler for sampler in samplers if sampler.best_kind > Kind.CONDITIONAL], self.open)
        if self.open:
            raise self.refusal(f"no sampler can update '{self.open[0].name}'", self.open[0])

    def _offer_a_try(self, samplers: Sequence[Sampler]) -> None:
        answers = [(sampler.name, sampler.claim_tentatively(self.target)) for sampler in samplers]
        self.declined += [(name, answer) for name, answer in answers if isinstance(answer, Declined)]
        self._take([Choice(name, answer) for name, answer in answers if isinstance(answer, Claim)], Kind.GENERIC)

    def _withdraw(self, choices: Sequence[Choice]) -> None:
        self.choices = [choice for choice in self.choices if choice not in choices]
        self.covered -= {variable for choice in choices for variable in choice.claim.variables}

    def _free_what_is_left(self, variables: Sequence[Variable]) -> None:
        if tied := [variable for variable in variables if variable not in self.covered and can_free(variable)]:
            raise TiedTogether(tied)

    def offer(self, samplers: Sequence[Sampler], variables: Sequence[Variable]) -> None:
        """Take claims by kind, block size, cost and name: never by the order of registration."""
        pending: list[Choice] = []
        for kind in Kind:
            for sampler in sorted(samplers, key=lambda sampler: (sampler.planning_cost, sampler.name)):
                offered = [variable for variable in variables if variable not in self.covered]
                if sampler.best_kind is kind and offered:
                    for answer in self.target.answers(sampler, offered, self._settings[sampler.name]):
                        if isinstance(answer, Declined):
                            self.declined.append((sampler.name, answer))
                        else:
                            pending.append(Choice(sampler.name, answer))
                    self._take(pending, Kind.INDEPENDENT)
            self._take(pending, kind)

    def _take(self, pending: list[Choice], worst: Kind) -> None:
        pending.sort(key=lambda c: (c.claim.kind, -len(c.claim.variables), c.claim.cost, c.sampler))
        for choice in pending:
            if choice.claim.kind <= worst and self.covered.isdisjoint(choice.claim.variables):
                self.covered.update(choice.claim.variables)
                self.choices.append(choice)

    def refusal(self, message: str, variable: Variable | None) -> ModelError:
        reasons = [f"{name}: {answer.reason}" for name, answer in self.declined if variable in answer.variables]
        return Unclaimed(message + "".join(f"\n  {reason}" for reason in reasons), variable.span if variable else None)
