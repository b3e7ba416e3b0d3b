"""A figure that carries its own settings, so that it looks the same wherever and whenever it is drawn."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

from mcdsl.results.plots import fonts, style

_WARNING_HEIGHT = 0.22  # inches


class Canvas(Figure):
    """Matplotlib makes ticks as late as it can, from the settings then in force, so drawing puts ours back."""

    _has_other_fonts = False

    @classmethod
    @contextmanager
    def drawing(cls, cautions: list[str]) -> Iterator[Canvas]:
        """`cautions` go at the foot of whatever the block draws."""
        with _styled():
            figure = cls(layout="constrained")
            FigureCanvasAgg(figure)
            yield figure
            if missing := figure._choose_fonts():
                cautions = [*cautions, f"No installed font has U+{ord(min(missing)):04X}: install one, such as Noto"]
            if cautions:
                figure._add_foot(cautions)

    def _choose_fonts(self) -> set[str]:
        """Returns the characters that will show as boxes."""
        texts = [text for text in self.findobj(Text) if not text.get_text().isascii()]
        families, missing = fonts.covering("".join(text.get_text() for text in texts))
        for text in texts:
            text.set_fontfamily(families)
        self._has_other_fonts = len(families) > 1
        return missing

    def _add_foot(self, lines: list[str]) -> None:
        width, height = self.get_size_inches()
        taller = height + _WARNING_HEIGHT * len(lines)
        self.set_size_inches(width, taller)
        if self.get_layout_engine() is None:
            kept = height / taller
            for axes in self.axes:
                left, bottom, across, up = axes.get_position(original=True).bounds
                axes.set_position((left, 1 - (1 - bottom) * kept, across, up * kept))
        self.supxlabel("\n".join(lines), color=style.ALERT, fontsize=style.SMALL, fontweight="bold")

    def draw(self, renderer: RendererBase) -> None:
        with _styled():
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        # Journals refuse Type 3 fonts, but matplotlib's Type 42 is malformed for CFF outlines, such as Noto CJK's.
        with _styled(), matplotlib.rc_context({"pdf.fonttype": 3 if self._has_other_fonts else 42}):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """Notebooks show other figures only once pyplot has been imported."""
        image = io.BytesIO()
        self.savefig(image, format="png", dpi="figure")
        return image.getvalue()


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(style.SETTINGS), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the figure says so, once
        yield
