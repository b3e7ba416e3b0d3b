"""A result as the text that `mcdsl run` prints."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mcdsl.naming import Labels
from mcdsl.results.convergence import LEAST_ESS, R_HAT_LIMIT
from mcdsl.results.layout import columns, labelled_table, printable, to_precision
from mcdsl.results.summary import table

if TYPE_CHECKING:
    from mcdsl.results.result import PlanEntry, Result

_WIDTH = 100


def report(result: "Result") -> str:
    sections = [
        _variables(result),
        _plan(result.plan),
        table(result.reported) if result.reported and result.draws else "",
        f"Predictions:\n{result.predictions}" if result.predictions else "",
        *map(str, result.markov.values()),
        "\n".join(value(name, array, result.value_labels.get(name, ())) for name, array in result.values.items()),
        _verdict(result),
    ]
    return "\n\n".join(filter(None, sections))


def messages(result: "Result") -> list[str]:
    kinds = {"note": result.notes, "warning": result.warnings, "not converged": result.problems}
    return [f"{kind}: {printable(message)}" for kind, group in kinds.items() for message in group]


def _variables(result: "Result") -> str:
    if not (result.observed or result.unobserved):
        return ""
    shaped = [f"{name} ({' x '.join(map(str, shape))})" if shape else name for name, shape in result.unobserved.items()]
    rows = [["Observed:", ", ".join(result.observed) or "nothing"], ["Unobserved:", ", ".join(shaped) or "nothing"]]
    return "\n".join(columns(rows, "<<"))


def _plan(plan: list["PlanEntry"]) -> str:
    rows = []
    for entry in plan:
        rate = "" if entry.exact or entry.acceptance is None else f" (acceptance {entry.acceptance:.3f})"
        rows.append([", ".join(entry.variables), entry.sampler, entry.reason + rate])
    return "Plan:\n" + textwrap.indent("\n".join(columns(rows, "<<<")), "  ") if rows else ""


def value(name: str, value: NDArray[Any], labels: Labels) -> str:
    if any(labels) and value.ndim <= 2 and value.size <= 100:
        names = [own or [str(n + 1) for n in range(size)] for own, size in zip(labels, value.shape, strict=True)]
        if value.ndim == 1:
            return "\n".join(labelled_table(names[0], [name], value[:, None]))
        return "\n".join([f"{printable(name)}:", *labelled_table(names[0], names[1], value)])
    prefix = f"{printable(name)} = "
    return prefix + np.array2string(
        np.asarray(value),
        max_line_width=_WIDTH,
        threshold=100,
        separator=", ",
        prefix=prefix,
        formatter={"float_kind": lambda x: to_precision(float(x), 0)},
    )


def _verdict(result: "Result") -> str:
    lines = [] if result.log_evidence is None else [f"Log evidence: {result.log_evidence:.6g}"]
    if result.log_evidence_bounds:
        lines[0] += " (proved to be between {:.6g} and {:.6g})".format(*result.log_evidence_bounds)
    if result.interrupted:
        lines.append("INTERRUPTED: these are the draws so far. Do not rely on them.")
    elif not result.converged:
        lines.append("NOT CONVERGED: do not rely on these results.")
    elif result.quantities:
        independent = all(quantity.independent for quantity in result.quantities)
        evidence = "independent draws" if independent else f"R-hat below {R_HAT_LIMIT}"
        lines.append(f"Converged: {evidence}, ESS at least {LEAST_ESS}.")
    if result.quantities:
        warmup = f" after {result.warmup:,} of warm-up" if result.warmup else ""
        size = f"{counted(result.chains, 'chain')} of {counted(result.draws, 'draw')}"
        lines.append(f"{size}{warmup}, seed {result.seed}, {result.timing.total_s:.2f} s.")
    return "\n".join(lines)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
