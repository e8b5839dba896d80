"""The Matplotlib style and the helper functions that all plots share."""

from __future__ import annotations

import io
import math
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from adaptive_robot.errors import to_printable

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's palette, which colour-blind readers can distinguish."""
DARK_GREY, LIGHT_GREY = "#38404f", "#b8bec9"
PASS_COLOUR, NEUTRAL_COLOUR, FAIL_COLOUR = "#c6e2f2", "#eeeeee", "#f0a875"

_RC_PARAMS: Any = {
    "text.parse_math": False,  # Labels contain user-defined names, which may include "$".
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": DARK_GREY,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 130,
}


def render_png(create_figure: Callable[..., Figure], *arguments: Any) -> bytes:
    """Return ``create_figure(*arguments)`` as a PNG image, drawn in the shared style."""
    buffer = io.BytesIO()
    with matplotlib.rc_context(_RC_PARAMS):
        create_figure(*arguments).savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def add_bottom_legend(figure: Figure, axes: Any, column_count: int) -> None:
    """Put the legend of ``axes`` below all subplots of ``figure``, in ``column_count`` columns."""
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="lower center", ncols=column_count)
    # Before version 3.7, Matplotlib reserves no space for the legend of a figure.
    height_fraction = (0.1 + 0.22 * math.ceil(len(labels) / column_count)) / figure.get_figheight()
    figure.set_layout_engine("constrained", rect=(0, height_fraction, 1, 1 - height_fraction))


def sanitize_label(text: str, max_length: int = 60) -> str:
    """Return ``text`` truncated to ``max_length``, with no control characters but newlines."""
    label = "\n".join(map(to_printable, text.split("\n")))
    return label if len(label) <= max_length else label[: max_length - 1] + "…"
