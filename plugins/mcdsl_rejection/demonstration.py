"""Trials that are recorded, which a run has no time for, so that a plot can show them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mcdsl.plugin import Floats, Program, Trials, expr, kernel

if TYPE_CHECKING:
    from mcdsl_rejection.trials import RejectionStep


def demonstrate(step: RejectionStep, count: int, seed: int) -> Trials:
    variables, program = step.variables, Program()
    names = [variable.layout.element(cell) for variable in variables for cell in variable.cells]
    with kernel(program, "propose") as builder:
        builder.returns(step.emit_proposal(builder))
    with kernel(program, "target") as builder:
        builder.returns(expr.select(step.is_inside, expr.without_checks(step.log_target), -expr.INF))
    if len(names) == 1:
        with kernel(program, "envelope") as builder:
            builder.returns(expr.without_checks(step.log_envelope()))
    program.compile()
    machine = program.machine(np.random.SeedSequence(seed))

    points, log_ratios = np.empty((count, len(names))), np.empty(count)
    for trial in range(count):
        log_envelope = machine.call("propose")
        log_ratios[trial] = machine.call("target") - log_envelope
        points[trial] = np.concatenate([machine[variable.storage].ravel() for variable in variables])
    shares = 1 - machine.random.random(count)

    def curves(values: Floats) -> tuple[Floats, Floats]:
        heights = np.empty((2, len(values)))
        for number, value in enumerate(values):
            machine[variables[0].storage][...] = value
            heights[:, number] = machine.call("target"), machine.call("envelope")
        log_target, log_envelope = np.fmax(heights, -np.inf)  # NaN stands for zero density
        return log_target, log_envelope

    return Trials(names, points, np.log(shares) <= log_ratios, shares, curves if len(names) == 1 else None)
