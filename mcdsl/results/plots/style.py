"""The colours, sizes and labels that all plots share."""

from __future__ import annotations

from typing import Any

from mcdsl.results import layout

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7A7A7A", "#000000")
POSTERIOR, PRIOR, LIKELIHOOD = PALETTE[:3]
FILL, INK, MUTED, FAINT, ALERT = "#9CC8E4", "#222222", "#6B6B6B", "#E4E4E4", "#C81E1E"

FONT = "DejaVu Sans"  # comes with matplotlib
WIDTH = 7.5  # inches, of a figure that spans a page
TEXT, SMALL = 9.0, 8.0  # points

# Mathtext is off, so that users' `$` and `\` stay text. A log axis therefore needs a plain formatter.
SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-4, 7),
    "font.family": [FONT],
    "font.size": TEXT,
    "text.color": INK,
    "figure.dpi": 100,
    "figure.facecolor": "white",
    "figure.titlesize": TEXT + 2,
    "savefig.dpi": 150,
    "axes.facecolor": "white",
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.7,
    "axes.titlesize": TEXT + 1,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "lines.linewidth": 1.5,
    "legend.frameon": False,
    "legend.fontsize": SMALL,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in [("labelsize", SMALL), ("major.size", 3)]},
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in [("color", MUTED), ("labelcolor", INK)]},
    "svg.hashsalt": "mcdsl",
}


def colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def shortened(label: object, width: int = 28) -> str:
    return layout.shortened(layout.printable(str(label)), width, "…")
