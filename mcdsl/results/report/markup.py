"""Building HTML. Any string that `tag` did not make is text, and is escaped here and nowhere else."""

import html
from collections.abc import Iterable, Sequence

from mcdsl.results.layout import printable

_VOID = {"img", "meta"}


class Markup(str):
    """Finished HTML. String operations give a plain string, which would be escaped again."""


def joined(parts: Iterable[str]) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else html.escape(printable(part)) for part in parts))


def tag(name: str, /, *children: str, **attributes: str) -> Markup:
    """In attributes' names, `class_` is `class` and `aria_label` is `aria-label`. Empty ones are left out."""
    pairs = (f' {key.rstrip("_").replace("_", "-")}="{joined([text])}"' for key, text in attributes.items() if text)
    opening = f"<{name}{''.join(pairs)}>"
    return Markup(opening if name in _VOID else f"{opening}{joined(children)}</{name}>")


def paragraph(text: str, class_: str = "") -> Markup:
    return tag("p", text, class_=class_) if text else Markup()


def preformatted(text: str, class_: str = "") -> Markup:
    lines = (joined([line]) for line in text.expandtabs(4).split("\n"))
    return tag("pre", Markup("\n".join(lines)), class_=class_)


def row(name: str, cells: Iterable[str], class_: str = "") -> Markup:
    return tag("tr", tag("th", name), *(tag("td", cell) for cell in cells), class_=class_)


def table(headers: Sequence[str], rows: Iterable[Markup], class_: str = "") -> Markup:
    """In a box that scrolls sideways on a narrow screen."""
    head = tag("thead", tag("tr", *(tag("th", header) for header in headers)))
    return tag("div", tag("table", head, tag("tbody", *rows), class_=class_), class_="scrolling")
