"""Judging a run that has not converged: whether to go on, and what may be the cause."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mcdsl.graph import ModelGraph
from mcdsl.inference.planner import Plan
from mcdsl.inference.propriety import may_have_improper_prior
from mcdsl.inference.samplers import Kind
from mcdsl.results import Assessment, Quantity

_UNSETTLED_R_HAT = 1.1
_PATIENCE, _PATIENCE_WITH_GRADIENTS = 250_000, 16_000  # iterations of a chain
_PATIENCE_WITH_OVERLAP = 16  # times as many, for chains that do meet


def is_hopeless(plan: Plan, quantities: Sequence[Quantity], assessment: Assessment, iterations: int) -> bool:
    """Chains that have not met once in so long will not meet the hundreds of times that convergence takes."""
    has_gradients = any(choice.claim.kind is Kind.GRADIENT for choice in plan.choices)
    patience = _PATIENCE_WITH_GRADIENTS if has_gradients else _PATIENCE
    if iterations < patience:
        return False
    if iterations >= patience * _PATIENCE_WITH_OVERLAP and unsettled(quantities, assessment):
        return True
    if improper_suspects(plan.target.graph, quantities, assessment):
        return True
    for quantity, statistics, failing in zip(quantities, assessment.statistics, assessment.failing, strict=True):
        never_met = quantity.draws.min(axis=1).max(axis=0) > quantity.draws.max(axis=1).min(axis=0)
        if never_met[failing].any() or np.isnan(statistics.ess_bulk[failing]).any():
            return True
    return False


def unsettled(quantities: Sequence[Quantity], assessment: Assessment) -> list[str]:
    pairs = zip(quantities, assessment.statistics, strict=True)
    return [quantity.name for quantity, statistics in pairs if np.any(statistics.r_hat > _UNSETTLED_R_HAT)]


def improper_suspects(graph: ModelGraph, quantities: Sequence[Quantity], assessment: Assessment) -> list[str]:
    """A problem, if the chains are far apart in variables that no proper prior holds."""
    loose = {variable.layout.name for variable in graph.variables if may_have_improper_prior(variable)}
    names = ", ".join(name for name in dict.fromkeys(unsettled(quantities, assessment)) if name in loose)
    cause = f"the chains did not settle for {names}. If the data do not bound them, the posterior is improper"
    return [f"{cause}: give them proper priors, or drop one of any that only count together"] if names else []
