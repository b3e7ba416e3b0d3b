"""The parts of a report. Each is empty if a result has nothing to put in it."""

import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mcdsl.results import text
from mcdsl.results.convergence import LEAST_ESS, R_HAT_LIMIT
from mcdsl.results.report import tables
from mcdsl.results.report.markup import Markup, joined, paragraph, preformatted, row, table, tag
from mcdsl.results.summary import FAILING_MARK, Diagnosed, shown_elements

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_PACKAGES = ("mcdsl", "numpy", "scipy", "llvmlite", "matplotlib")
_KEY = (
    "q5 and q95 bound a 90% interval, and q50 is the median. mcse is the Monte Carlo error of the mean, and sets how "
    "many digits are shown. ess_bulk and ess_tail count effective draws. r_hat is near 1 when the chains agree."
)


def verdict(result: "Result") -> Markup:
    kinds = {"Problem": result.problems, "Warning": result.warnings, "Note": result.notes}
    items = [
        tag("li", tag("strong", f"{kind}:"), f" {_without_folders(message, result)}")
        for kind, messages in kinds.items()
        for message in messages
    ]
    headline, meaning = _outcome(result)
    mood = " bad" if result.problems else " wary" if result.warnings else ""
    listed = tag("ul", *items) if items else ""
    return tag("div", tag("strong", headline), tag("p", meaning), listed, class_=f"verdict{mood}")


def _outcome(result: "Result") -> tuple[str, str]:
    if result.interrupted:
        return "The run was interrupted.", "These are the draws so far. Do not rely on them."
    if not result.converged:
        return "The run did not converge.", "Do not rely on these results: they may be far from the true ones."
    if not result.quantities:
        return "Nothing needed sampling.", "The results are computed directly, and have no Monte Carlo error."
    independent = all(quantity.independent for quantity in result.quantities)
    compared = "chains" if result.chains > 1 else "halves of the one chain"
    grounds = "The draws are independent" if independent else f"The {compared} agree (R-hat below {R_HAT_LIMIT})"
    return "The run converged.", (
        f"{grounds}, and every estimate rests on at least {LEAST_ESS} effective draws. "
        "That checks the sampling, and not whether the model is a good one."
    )


def _without_folders(message: str, result: "Result") -> str:
    paths = {result.fit.source.name, *(entry.origin for entry in result.fit.graph.supplied.values())}
    for path in sorted(paths, key=len, reverse=True):
        message = message.replace(path, os.path.basename(path))
    return message


def estimates(result: "Result") -> Markup:
    evidence = paragraph(text.evidence(result))
    if not (result.reported and result.draws):
        return evidence
    marks = f" A red {FAILING_MARK} marks what has not converged."
    key = _KEY + marks * any(each.failing.any() for each in result.reported)
    return joined([_in_full(result.reported), paragraph(key, "aside"), evidence])


def predictions(result: "Result") -> Markup:
    quantities = result.predictions.quantities if result.predictions else []
    pairs = zip(quantities, tables.folded_elements(quantities), strict=True)
    diagnosed = [Diagnosed.only_at(each, np.union1d(elements, shown_elements(each))) for each, elements in pairs]
    return _in_full(diagnosed) if diagnosed else Markup()


def _in_full(diagnosed: Sequence[Diagnosed]) -> Markup:
    pairs = zip(diagnosed, tables.folded_elements([each.quantity for each in diagnosed]), strict=True)
    return joined([tables.abridged(diagnosed), *(tables.folded(*pair) for pair in pairs if len(pair[1]))])


def computed(result: "Result") -> Markup:
    return joined(map(preformatted, filter(None, [*map(str, result.markov.values()), text.values(result)])))


def data(result: "Result") -> Markup:
    graph = result.fit.graph
    arrays = {each.name: (each.known, "the model") for each in graph.layouts if each.name in result.observed}
    arrays |= {name: (entry.values(), os.path.basename(entry.origin)) for name, entry in graph.supplied.items()}
    rows = [
        row(name, ["observed" if name in result.observed else "given", _shape(values), origin])
        for name, (values, origin) in arrays.items()
    ]
    return table(["Name", "Role", "Shape", "From"], rows) if rows else Markup()


def _shape(values: NDArray[Any]) -> str:
    is_text = values.dtype.kind == "U"
    missing = np.count_nonzero(values == "" if is_text else np.isnan(values))
    sizes = " × ".join(f"{size:,}" for size in values.shape or (1,))
    noun = ("label" if is_text else "number") + "s" * (values.size != 1)
    return f"{sizes} {noun}" + f", {missing:,} missing" * bool(missing)


def plan(result: "Result") -> Markup:
    rows = [row(variables, rest) for variables, *rest in text.plan_rows(result.plan)]
    return table(["Variables", "Sampler", "Why"], rows) if rows else Markup()


def repeating(result: "Result", command: str) -> Markup:
    size = text.run_size(result)
    if command and size and not any(word.partition("=")[0] == "--seed" for word in command.split()):
        command += f" --seed {result.seed}"
    versions = [f"{package} {version(package)}" for package in _PACKAGES]
    system = f"Python {platform.python_version()} on {platform.system()} ({platform.machine()})"
    # Each word is a block, or lines would break after the dashes of an option.
    words = (tag("span", word) for word in re.findall("[^ ]+ *", command))
    typed = tag("pre", *words, class_="wrapped") if command else ""
    return joined([typed, paragraph(size), paragraph(f"{', '.join(versions)}; {system}.", "aside")])
