"""The plots of a report, each with a caption that says how to read it."""

import base64
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mcdsl.errors import ModelError
from mcdsl.results import plots
from mcdsl.results.report.markup import Markup, tag

if TYPE_CHECKING:
    from mcdsl.results.result import Result

_PIXELS_PER_INCH = 105  # on the page; the image itself has more
_CAPTIONS = {
    "posterior": ("Distributions", "Where the draws of each quantity fall."),
    "forest": ("Intervals", "The estimate of each quantity, with its uncertainty."),
    "trace": ("Traces", "Each chain's draws in order. The chains should overlap, and none should drift."),
    "rank": ("Ranks", "Where each chain's draws rank among all the draws. The chains should look alike."),
    "pair": ("Pairs", "Quantities against each other. A cluster of divergences shows where the sampler fails."),
    "predictive": ("Predictive check", "The data beside data simulated from the fit. They should look alike."),
    "evolution": ("Evolution", "How the chain's states fill and empty over time."),
    "diagram": ("State diagram", "The chain's states, and the moves between them."),
    "graph": ("Model graph", "What depends on what."),
}


def figures(result: "Result") -> Iterator[Markup]:
    for kind in plots.suited(result):
        try:
            figure = plots.plot(result, kind)
        except ModelError:
            continue
        image = io.BytesIO()
        figure.savefig(image, format="png")
        title, reading = _CAPTIONS.get(kind, (kind.capitalize(), ""))
        picture = tag(
            "img",
            src=f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}",
            alt=f"{title}. {reading}",
            width=f"{figure.get_figwidth() * _PIXELS_PER_INCH:.0f}",
            height=f"{figure.get_figheight() * _PIXELS_PER_INCH:.0f}",
        )
        yield tag("figure", tag("figcaption", tag("strong", f"{title}."), f" {reading}"), picture)
