"""The textbook form: draw from a proposal q, and keep x with probability f(x) / (c q(x))."""

from __future__ import annotations

import math

import numpy as np

from mcdsl.plugin import Distribution, Expr, Kernel, Machine, ModelError, expr, parse_distribution
from mcdsl_rejection.block import Block
from mcdsl_rejection.envelope import Envelope
from mcdsl_rejection.limits import Budget, Unprovable
from mcdsl_rejection.trials import RejectionStep

_LOG_TOLERANCE = 1e-4  # how far a proved bound may be above the greatest ratio
_NEGLIGIBLE = math.log(1e-22)  # of the mass; all such boxes together hold less than a uniform variate can tell


class Proposal:
    """An independent distribution for each unknown: the same for all, or the elements of a vector of them."""

    def __init__(self, text: str, block: Block) -> None:
        self.text, each = text, expr.index(len(block.names))
        batch = parse_distribution(text, "rejection.proposal")
        if batch.distribution.event or not (batch.distribution.drawable and batch.distribution.normalised):
            raise ModelError(f"the proposal must be a proper univariate distribution, which {text} is not")
        row = batch.fit([expr.Axis(each)]).distribution
        self.parts: list[Distribution] = [row.substitute({each: number}) for number in range(each.size)]
        for name, part, is_whole, *ends in zip(block.names, self.parts, block.is_whole, *block.support, strict=True):
            lower, upper = (float(expr.evaluate(end)) for end in part.support[:2])
            if part.support.discrete != is_whole or part.has_atoms:
                raise ModelError(
                    f"{name} is {'discrete' if is_whole else 'continuous'}, and the proposal {text} is not"
                )
            if lower > ends[0] or upper < ends[1]:
                message = (
                    f"the proposal {text} covers [{lower:g}, {upper:g}], but {name} lies in [{ends[0]:g}, {ends[1]:g}]"
                )
                raise ModelError(message, hint="widen the proposal, or bound the variable with `in`")

    def log_density(self, point: list[Expr]) -> Expr:
        return expr.add_all(part.log_density(x) for part, x in zip(self.parts, point, strict=True))


def proved_log_bound(envelope: Envelope, proposal: Proposal, effort: float) -> float:
    """The greatest log(f / q), from above, by branch and bound."""
    block, space = envelope.block, envelope.space
    log_ratio = block.log_density - proposal.log_density(block.unknowns)
    ratio, budget, least_mass = expr.Enclosure(log_ratio, block.unknowns), Budget(log_ratio), envelope.masses.least
    boxes, found, settled = envelope.pieces.boxes, -math.inf, -math.inf
    with np.errstate(all="ignore"):
        while True:
            masses = envelope.enclosure.over(boxes.lower, boxes.upper).upper + space.log_volumes(boxes)
            boxes = boxes.take(masses > least_mass + _NEGLIGIBLE)
            ceilings = ratio.over(boxes.lower, boxes.upper).upper
            found = float(np.fmax.reduce(ratio.at(space.cut_points(boxes)), initial=found))
            is_open = ceilings > found + _LOG_TOLERANCE
            settled = ceilings[~is_open].max(initial=settled)
            budget.charge(2 * boxes.number)
            if not is_open.any() or budget.spent > effort:
                break
            boxes = space.cut_in_turn(boxes.take(is_open))
    bound = float(ceilings.max(initial=settled))
    if not bound < least_mass + math.log(1e6):
        raise Unprovable(
            f"its density is not proved to be under a usable multiple of {proposal.text}, whose tails may be too light"
        )
    return bound


class ProposalStep(RejectionStep):
    def __init__(self, block: Block, proposal: Proposal, log_bound: float) -> None:
        super().__init__(block.variables, block.checked_log_density, block.work)
        self._block, self._proposal, self._log_bound = block, proposal, log_bound
        self._worst_excess, self._worst_point = expr.state("excess"), expr.state("point", [len(block.names)])

    def log_envelope(self) -> Expr:
        parts, point = self._proposal.parts, self._block.elements
        is_possible = expr.all_of(part.support.spans(x) for part, x in zip(parts, point, strict=True))
        return expr.select(is_possible, self._proposal.log_density(point) + expr.known(self._log_bound), -expr.INF)

    def emit_proposal(self, kernel: Kernel) -> Expr:
        self._propose(kernel)
        return self.log_envelope()

    def _propose(self, kernel: Kernel) -> list[Expr]:
        point = [part.draw(kernel) for part in self._proposal.parts]
        self._block.store(kernel, point)
        return point

    def emit_trial(self, kernel: Kernel) -> None:
        block, point = self._block, self._propose(kernel)
        with kernel.when(self.is_inside):
            excess = kernel.let(
                block.checked_log_density - self._proposal.log_density(point) - expr.known(self._log_bound)
            )
            with kernel.when(excess > self._worst_excess[()]):
                kernel.set(self._worst_excess[()], excess)
                for number, x in enumerate(point):
                    kernel.set(self._worst_point[number], x)
            kernel.stop_if(excess > -kernel.random("exponential"))

    def verify(self, machine: Machine) -> None:
        if (excess := float(machine[self._worst_excess])) > 1e-9:  # more than rounding
            bound, ratio = math.exp(self._log_bound), math.exp(min(self._log_bound + excess, 700))
            point = self._block.describe(machine[self._worst_point])
            message = f"the bound {bound:.6g} is too low: at {point} the density is {ratio:.6g} times the proposal's"
            raise ModelError(message, hint="raise rejection.bound, or leave it out to have one proved")
        super().verify(machine)
