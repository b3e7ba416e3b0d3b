"""Which of several models the data prefer: by prediction of left-out observations, and by evidence."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mcdsl.errors import ModelError
from mcdsl.results import leave_one_out
from mcdsl.results.layout import columns, printable
from mcdsl.results.leave_one_out import LeaveOneOut
from mcdsl.results.leave_one_out import check_available as check_available
from mcdsl.results.pairing import Observed, paired
from mcdsl.results.quantity import Floats
from mcdsl.results.result import Result, strict
from mcdsl.results.text import counted

_SMALL_DIFFERENCE = 4.0  # in elpd; below it the standard error is itself unreliable (Sivula et al. 2020)
_LOO_COLUMNS = {"elpd_loo": "z.1f", "se": ".1f", "p_loo": "z.1f", "elpd_diff": "z.1f", "se_diff": ".1f", "high_k": ","}
_EVIDENCE_COLUMNS = {"log_evidence": "z.3f", "log_bayes_factor": "z.3f"}


class Evidence(NamedTuple):
    log: float
    error: float  # the true value is proved to be this close; 0 for a closed form


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`loo` and `evidence` have every model, best first, or none."""

    loo: dict[str, LeaveOneOut]
    evidence: dict[str, Evidence]
    problems: list[str]  # reasons to distrust it
    warnings: list[str]
    notes: list[str]

    @property
    def preferred(self) -> str:
        return next(iter(self.loo or self.evidence))

    @property
    def decisive(self) -> bool | None:
        """Whether the best elpd leads every other by more than twice the standard error of that lead."""
        return not self._rivals() if self.loo else None

    def _behind(self, name: str) -> tuple[float, float]:
        return _total(self.loo[name].elpd - self.loo[self.preferred].elpd)

    def _rivals(self) -> list[str]:
        return [name for name in list(self.loo)[1:] if not -self._behind(name)[0] > 2 * self._behind(name)[1]]

    def _row(self, name: str) -> dict[str, Any]:
        row: dict[str, Any] = dict.fromkeys(_LOO_COLUMNS | _EVIDENCE_COLUMNS)
        if loo := self.loo.get(name):
            values = *_total(loo.elpd), float(loo.penalty.sum()), *self._behind(name), loo.unreliable
            row.update(zip(_LOO_COLUMNS, values, strict=True))
        if evidence := self.evidence.get(name):
            best = next(iter(self.evidence.values()))
            row.update(log_evidence=evidence.log, log_bayes_factor=evidence.log - best.log)
        return row

    def _loo_verdict(self) -> str:
        rivals = self._rivals()
        best, other = self.preferred, (rivals or list(self.loo)[1:])[0]
        difference, error = self._behind(other)
        lead = f"{-difference:z.1f} ahead of {other} in elpd, which is {'not ' * bool(rivals)}more than twice"
        lead += f" the standard error of {error:.1f}"
        if rivals:
            return f"Leave-one-out has no clear preference: {best} is {lead}."
        small = f" A lead below {_SMALL_DIFFERENCE:g} matters little." * (-difference < _SMALL_DIFFERENCE)
        return f"Leave-one-out prefers {best}: it is {lead}.{small}"

    def _evidence_verdict(self) -> str:
        (best, first), (other, second), *_ = self.evidence.items()
        lead = first.log - second.log
        if lead <= first.error + second.error + 1e-9:
            return f"The evidence does not separate {best} from {other}."
        factor = f"{math.exp(lead):.3g}" if lead < math.log(999) else f"10^{lead / math.log(10):.1f}"
        return f"The evidence prefers {best}: the data are {factor} times as probable under it as under {other}."

    @property
    def verdict(self) -> list[str]:
        sentences = [self._loo_verdict()] if self.loo else []
        if self.evidence:
            sentences.append(self._evidence_verdict())
        if self.problems:
            sentences.append(f"NOT RELIABLE: this comparison has {counted(len(self.problems), 'problem')}.")
        return sentences

    def to_dict(self) -> dict[str, Any]:
        contents = {
            "preferred": self.preferred,
            "decisive": self.decisive,
            "verdict": self.verdict,
            "models": {name: self._row(name) for name in self.loo or self.evidence},
            "problems": self.problems,
            "warnings": self.warnings,
            "notes": self.notes,
        }
        return {key: strict(value) for key, value in contents.items()}

    def __str__(self) -> str:
        shown = (_LOO_COLUMNS if self.loo else {}) | (_EVIDENCE_COLUMNS if self.evidence else {})
        rows = [
            [name, *(format(self._row(name)[key], style) for key, style in shown.items())]
            for name in self.loo or self.evidence
        ]
        table = columns([["model", *shown], *rows], "<" + ">" * len(shown))
        return "\n".join([*table, "", *map(printable, self.verdict + self.notes)])

    def __repr__(self) -> str:
        messages = [f"problem: {each}" for each in self.problems] + [f"warning: {each}" for each in self.warnings]
        return "\n".join([str(self), *map(printable, messages)])


def compare(results: Mapping[str, Result]) -> Comparison:
    """Rank runs of different models on the same observed values."""
    if not (isinstance(results, Mapping) and all(isinstance(each, Result) for each in results.values())):
        raise ModelError("compare takes results by name", hint='compare({"a": result_a, "b": result_b})')
    if len(results) < 2:
        raise ModelError("a comparison needs at least two models")
    results = {str(name): result for name, result in results.items()}
    models, evidence, notes = paired(results), {} if _obstacle_to_evidence(results) else _evidence(results), []
    problems = [f"{name} has not converged: {each.problems[0]}" for name, each in results.items() if each.problems]
    warnings = [f"{name}: {warning}" for name, each in results.items() for warning in each.warnings]
    if len({tuple(each.is_discrete) for each in models.values()}) > 1:
        warnings.append(
            "one model gives the values probabilities and another gives them densities, "
            "which are comparable only where the density changes little over one unit"
        )
    warnings += [f"{name}: what `factor` adds is not scored" for name, each in results.items() if _has_factor(each)]
    loo = {}
    if obstacle := _obstacle_to_loo(models):
        if not evidence:
            raise ModelError(f"cannot compare these models: {obstacle}, and {_obstacle_to_evidence(results)}")
        notes.append(f"Only the evidence is used: {obstacle}.")
    else:
        loo = {name: _estimate(name, each) for name, each in models.items()}
        problems += [f"{name}: {doubt}" for name in loo if (doubt := _doubt(loo[name], results[name]))]
    if error := max((each.error for each in evidence.values()), default=0):
        notes.append(f"Not every log evidence is in closed form, but each is proved to within {error:.2g}.")
    return Comparison(
        dict(sorted(loo.items(), key=lambda item: -item[1].elpd.sum())), evidence, problems, warnings, notes
    )


def _total(pointwise: Floats) -> tuple[float, float]:
    """The sum, and its standard error over data sets of this size."""
    return float(pointwise.sum()), math.sqrt(len(pointwise) * pointwise.var())


def _evidence(results: Mapping[str, Result]) -> dict[str, Evidence]:
    known = {
        name: Evidence(log, max(abs(end - log) for end in result.log_evidence_bounds or [log]))
        for name, result in results.items()
        if (log := result.log_evidence) is not None
    }
    return dict(sorted(known.items(), key=lambda item: -item[1].log))


def _has_factor(result: Result) -> bool:
    return any(factor.subject is None and factor.requirement is None for factor in result.fit.graph.factors)


def _obstacle_to_evidence(results: Mapping[str, Result]) -> str:
    """An arbitrary constant in a density goes straight into a Bayes factor."""
    for name, result in results.items():
        graph = result.fit.graph
        if result.log_evidence is None:
            return f"the evidence of '{name}' is not known"
        is_proper = all(prior.distribution.normalised for variable in graph.variables for prior in variable.priors)
        if not is_proper or _has_factor(result) or any(each.distribution.names_itself for each in graph.observations):
            return f"the evidence of '{name}' is no probability of the data, as its density may not integrate to 1"
    return ""


def _obstacle_to_loo(models: Mapping[str, Observed]) -> str:
    (first, ours), *others = ((name, each.starts) for name, each in models.items())
    for name, theirs in others:
        if not np.array_equal(ours, theirs):
            counts = f"{counted(len(ours), 'observation')} in '{first}' and {len(theirs):,} in '{name}'"
            return f"leave-one-out cannot pair observations that are grouped into different vectors ({counts})"
    return "leave-one-out has no meaning for a single observation" if len(ours) == 1 else ""


def _estimate(name: str, observed: Observed) -> LeaveOneOut:
    try:
        return leave_one_out.estimate(observed.result, observed.names)
    except ModelError as error:
        raise ModelError(f"cannot compare '{name}': {error.message}", error.span, error.hint) from None


def _doubt(loo: LeaveOneOut, result: Result) -> str:
    graph = result.fit.graph
    rows = {len(each.cells) for each in graph.observations} | {
        n for o in graph.observations for n in o.layout.shape[:1]
    }
    latent = [
        each
        for each in graph.variables
        if each.layout.name not in graph.observed and (rows - {1}) & {each.size, *each.layout.shape[:1]}
    ]
    if loo.unreliable:
        if latent:
            cause = (
                f"'{latent[0].layout.name}' seems to have a latent value for each row; integrate it out of the model"
            )
        else:
            cause = "Such rows sway the fit: look for outliers, or for groups with very few rows"
        count = f"{loo.unreliable:,} of {len(loo.elpd):,} rows"
        return f"Pareto k is above {loo.threshold:.2g} for {count}, so its elpd is likely too high. {cause}"
    # A label that its own row settles is never seen to change, so k cannot show what leaving that row out would do.
    if labels := [each.layout.name for each in latent if each.discrete]:
        return f"'{labels[0]}' seems to have a discrete value for each row, so its elpd is likely too high. Use Mixture"
    return ""
