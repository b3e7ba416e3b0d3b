"""A result as HTML: one page that stands alone, or a fragment for a notebook."""

import base64
import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from mcdsl.errors import ModelError
from mcdsl.results import files, text
from mcdsl.results.report import sections, style, tables
from mcdsl.results.report.figures import figures
from mcdsl.results.report.markup import Markup, joined, paragraph, preformatted, tag
from mcdsl.results.summary import diagnosed_where_shown

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_SUFFIXES = (".html", ".htm")


def check(path: files.FilePath) -> None:
    """Raise if no report can be written at `path`."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise ModelError(f"cannot write {path}: a report is a web page", hint="the name must end in .html")
    files.check_writable(path)


def write(result: "Result", path: files.FilePath, command: str = "") -> None:
    """`command` is shown as the way to repeat the run. An older file survives a failure."""
    check(path)
    page = _page(result, command)
    with files.replacing(path) as staged:
        staged.write_bytes(page.encode())


def fragment(result: "Result") -> str:
    predicted = diagnosed_where_shown(result.predictions.quantities) if result.predictions else []
    return in_notebook(
        sections.verdict(result),
        sections.plan(result),
        tables.abridged(result.reported) if result.reported and result.draws else "",
        joined([tag("strong", "Predictions"), tables.abridged(predicted)]) if predicted else "",
        sections.computed(result),
        paragraph(text.evidence(result)),
        paragraph(text.run_size(result), "aside"),
    )


def in_notebook(*parts: str) -> str:
    # Without the last two classes, MathJax would typeset whatever lies between two dollar signs in the labels.
    return str(tag("div", tag("style", Markup(style.SHARED)), *parts, class_="mcdsl tex2jax_ignore mathjax_ignore"))


def _page(result: "Result", command: str) -> str:
    source = result.fit.source
    title = os.path.basename(source.name) if source.name != "<model>" else "A model"
    parts = {
        "Estimates": sections.estimates(result),
        "Predictions": sections.predictions(result),
        "Computed values": sections.computed(result),
        "Model": preformatted(source.text.strip("\n"), "wrapped"),
        "Data": sections.data(result),
        "Plots": joined(figures(result)),
        "Plan": sections.plan(result),
        "Repeating the run": sections.repeating(result, command),
    }
    anchors = {heading: heading.split()[0].lower() for heading, part in parts.items() if part}
    body = tag(
        "body",
        tag("h1", title),
        tag("nav", *(tag("a", heading, href=f"#{anchor}") for heading, anchor in anchors.items())),
        sections.verdict(result),
        *(tag("section", tag("h2", heading), parts[heading], id=anchor) for heading, anchor in anchors.items()),
        class_="mcdsl",
    )
    return f"<!DOCTYPE html>\n{tag('html', _head(title), body, lang='en')}\n"


def _head(title: str) -> Markup:
    sheet = style.SHARED + style.PAGE
    digest = base64.b64encode(hashlib.sha256(sheet.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{title}: mcdsl report"),
        tag("style", Markup(sheet)),
    )
