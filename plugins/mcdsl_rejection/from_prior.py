"""Simulate and keep: draw from the prior, and keep the draw as often as it would have produced the data.

With discrete data the likelihood is that very probability, so the data themselves need not be simulated.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mcdsl.plugin import Expr, Kernel, Program, Target, Variable, emit_prior_draws, expr, kernel
from mcdsl_rejection.limits import Unprovable
from mcdsl_rejection.trials import RejectionStep

_PILOT_OPERATIONS = 2e6


class PriorStep(RejectionStep):
    def __init__(self, target: Target, variables: Sequence[Variable]) -> None:
        if unfit := [v.name for v in variables if not all(prior.is_generative for prior in v.priors)]:
            raise Unprovable(f"the prior of {unfit[0]} cannot be drawn from")
        factors = target.graph.factors_of(variables)
        likelihood = [factor for factor in factors if factor.owner is None]
        if not all(factor.is_probability or factor.requirement for factor in likelihood):
            raise Unprovable("its data are not all discrete")
        self.observations = sum(math.prod(row.size for row in f.rows) for f in likelihood if f.is_probability)
        self._work = self.observations + 4 * sum(variable.size for variable in variables)
        self._log_likelihood = expr.add_all(factor.total for factor in likelihood)
        self._log_prior = expr.add_all(factor.total for factor in factors if factor.owner is not None)
        super().__init__(variables, self._log_prior + self._log_likelihood, self._work)

    def log_envelope(self) -> Expr:
        return expr.select(self.is_inside, self._log_prior, -expr.INF)

    def emit_proposal(self, kernel: Kernel) -> Expr:
        emit_prior_draws(kernel, self.variables)
        return self._log_prior

    def _propose(self, builder: Kernel) -> Expr:
        emit_prior_draws(builder, self.variables)
        return builder.let(self._log_likelihood)

    def emit_trial(self, kernel: Kernel) -> None:
        kernel.stop_if(self._propose(kernel) >= -kernel.random("exponential"))

    def pilot_acceptance(self) -> float:
        """From a fixed seed, so that the plan does not depend on the run's."""
        program, trials = Program(), expr.index(max(1000, int(_PILOT_OPERATIONS / self._work)))
        with kernel(program, "pilot") as builder:
            total = builder.var(0.0)
            with builder.loop(trials):
                chance = expr.exp(self._propose(builder))
                builder.add(total, expr.select(chance > 0, chance, 0.0))
            builder.returns(total)
        program.compile()
        return float(program.machine(np.random.SeedSequence(0)).call("pilot")) / trials.size
