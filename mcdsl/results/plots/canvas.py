"""A figure that carries its own settings, so that it looks the same wherever and whenever it is drawn."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import matplotlib
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from mcdsl.results.plots import style


class Canvas(Figure):
    """Matplotlib makes ticks as late as it can, from the settings then in force, so drawing puts ours back."""

    @classmethod
    @contextmanager
    def drawing(cls) -> Iterator[Canvas]:
        with _styled():
            figure = cls(layout="constrained")
            FigureCanvasAgg(figure)
            yield figure

    def warn(self, message: str) -> None:
        self.supxlabel(message, color=style.ALERT, fontsize=style.TEXT, fontweight="bold")

    def draw(self, renderer: RendererBase) -> None:
        with _styled():
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _styled():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """Notebooks show other figures only once pyplot has been imported."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def _styled() -> AbstractContextManager[None]:
    return matplotlib.rc_context(style.SETTINGS)
