"""A result as the text that `mcdsl run` prints."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mcdsl.errors import display_width
from mcdsl.naming import Labels
from mcdsl.results.convergence import LEAST_ESS, R_HAT_LIMIT
from mcdsl.results.layout import PLAIN, Colour, columns, labelled_table, printable, to_precision
from mcdsl.results.layout import Terminal as Terminal
from mcdsl.results.summary import diagnosed_where_shown, table

if TYPE_CHECKING:
    from mcdsl.results.result import PlanEntry, Result

_WIDTH, _NARROWEST_PROSE = 100, 30


def report(result: "Result", terminal: Terminal | None = None) -> str:
    """Safe to print as it is: the only control codes are line breaks and the colours that `terminal` allows."""
    terminal = terminal or PLAIN
    predicted = diagnosed_where_shown(result.predictions.quantities) if result.predictions else []
    sections = [
        _variables(result, terminal),
        _plan(result.plan, terminal),
        table(result.reported, terminal) if result.reported and result.draws else "",
        f"Predictions:\n{table(predicted, terminal)}" if predicted else "",
        *map(str, result.markov.values()),
        values(result, min(terminal.width or _WIDTH, _WIDTH)),
        _verdict(result, terminal),
    ]
    return "\n\n".join(filter(None, sections))


def messages(result: "Result") -> list[str]:
    kinds = {"note": result.notes, "warning": result.warnings, "not converged": result.problems}
    return [f"{kind}: {printable(message)}" for kind, group in kinds.items() for message in group]


def _variables(result: "Result", terminal: Terminal) -> str:
    if not (result.observed or result.unobserved):
        return ""
    shaped = [f"{name} ({' x '.join(map(str, shape))})" if shape else name for name, shape in result.unobserved.items()]
    rows = [["Observed:", ", ".join(result.observed) or "nothing"], ["Unobserved:", ", ".join(shaped) or "nothing"]]
    return _prose_table(rows, "", terminal)


def _plan(plan: list["PlanEntry"], terminal: Terminal) -> str:
    return "Plan:\n" + _prose_table(plan_rows(plan), "  ", terminal) if plan else ""


def plan_rows(plan: list["PlanEntry"]) -> list[list[str]]:
    rows = []
    for entry in plan:
        rate = "" if entry.exact or entry.acceptance is None else f" (acceptance {entry.acceptance:.3f})"
        rows.append([", ".join(entry.variables), entry.sampler, entry.reason + rate])
    return rows


def _prose_table(rows: list[list[str]], indent: str, terminal: Terminal) -> str:
    """Its last column is broken between words to fit the window, under itself if there is room."""
    lines = [indent + line for line in columns(rows, "<" * len(rows[0]))]
    if terminal.width is None:
        return "\n".join(lines)
    start = display_width(lines[0].removesuffix(printable(rows[0][-1])))
    hanging = " " * start if terminal.width - start >= _NARROWEST_PROSE else indent + "  "
    wrapper = textwrap.TextWrapper(terminal.width, subsequent_indent=hanging, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, lines))


def values(result: "Result", width: int = _WIDTH) -> str:
    return "\n".join(
        value(name, each, result.value_labels.get(name, ()), width) for name, each in result.values.items()
    )


def value(name: str, value: NDArray[Any], labels: Labels, width: int = _WIDTH) -> str:
    if any(labels) and value.ndim <= 2 and value.size <= 100:
        names = [own or [str(n + 1) for n in range(size)] for own, size in zip(labels, value.shape, strict=True)]
        if value.ndim == 1:
            return "\n".join(labelled_table(names[0], [name], value[:, None]))
        return "\n".join([f"{printable(name)}:", *labelled_table(names[0], names[1], value)])
    prefix = f"{printable(name)} = "
    return prefix + np.array2string(
        np.asarray(value),
        max_line_width=width,
        threshold=100,
        separator=", ",
        prefix=prefix,
        formatter={"float_kind": lambda x: to_precision(float(x), 0), "str_kind": lambda word: repr(str(word))},
    )


def _verdict(result: "Result", terminal: Terminal) -> str:
    outcome = ""
    if result.interrupted:
        outcome = "INTERRUPTED: these are the draws so far. Do not rely on them."
    elif not result.converged:
        outcome = "NOT CONVERGED: do not rely on these results."
    elif result.quantities:
        independent = all(quantity.independent for quantity in result.quantities)
        grounds = "independent draws" if independent else f"R-hat below {R_HAT_LIMIT}"
        outcome = f"Converged: {grounds}, ESS at least {LEAST_ESS}."
    painted = outcome and terminal.paint(outcome, Colour.GOOD if result.converged else Colour.BAD)
    return "\n".join(filter(None, [evidence(result), painted, run_size(result)]))


def evidence(result: "Result") -> str:
    if result.log_evidence is None:
        return ""
    bounds = result.log_evidence_bounds
    proof = " (proved to be between {:.6g} and {:.6g})".format(*bounds) if bounds else ""
    return f"Log evidence: {result.log_evidence:.6g}{proof}"


def run_size(result: "Result") -> str:
    if not result.quantities:
        return ""
    warmup = f" after {result.warmup:,} of warm-up" if result.warmup else ""
    size = f"{counted(result.chains, 'chain')} of {counted(result.draws, 'draw')}"
    return f"{size}{warmup}, seed {result.seed}, {result.timing.total_s:.2f} s."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
