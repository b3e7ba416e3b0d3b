"""Tables of statistics in HTML."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mcdsl.results.quantity import Indices, Quantity
from mcdsl.results.report.markup import Markup, joined, row, table, tag
from mcdsl.results.summary import BINS, FAILING_MARK, KEYS, TALLEST, Diagnosed, Row, shown_elements

MOST_FOLDED = 100_000  # rows of a table, which take a browser some seconds to read


def statistics(rows: Sequence[Row]) -> Markup:
    histograms = any(each.heights for each in rows)

    def shown(each: Row) -> Markup:
        cells = [*each.figures, _histogram(each.heights)] if histograms else each.figures
        if each.failing:  # marked beside the name, which stays in view when a phone scrolls the rest
            return row(joined([tag("strong", FAILING_MARK), each.name]), cells, "failing")
        return row(each.name, cells)

    return table(["", *KEYS, *["histogram"] * histograms], map(shown, rows), "figures")


def abridged(diagnosed: Iterable[Diagnosed]) -> Markup:
    return statistics([line for each in diagnosed for line in each.abridged(histograms=True)])


def folded_elements(quantities: Sequence[Quantity]) -> Iterator[Indices]:
    """For each array that is abridged, as many of its first elements as there is room left for."""
    room = MOST_FOLDED
    for quantity in quantities:
        size = len(quantity.cells)
        count = min(size, room) if size > len(shown_elements(quantity)) else 0
        room -= count
        yield np.arange(count)


def folded(diagnosed: Diagnosed, elements: Indices) -> Markup:
    size, failing = len(diagnosed.failing), np.count_nonzero(diagnosed.failing)
    extent = "All" if len(elements) == size else f"The first {len(elements):,} of the"
    title = f"{extent} {size:,} elements of {diagnosed.quantity.name}" + f" ({failing:,} failing)" * bool(failing)
    return tag("details", tag("summary", title), statistics(list(diagnosed.formatted(elements, histograms=False))))


def _histogram(heights: Sequence[int]) -> str:
    if not heights:
        return ""
    bars = tag("path", d="".join(f"M{n} {TALLEST}v-{height}h.9v{height}z" for n, height in enumerate(heights)))
    return tag("svg", bars, viewBox=f"0 0 {BINS} {TALLEST}", preserveAspectRatio="none", aria_hidden="true")
