"""The colours, symbols and line styles that the web page and the animation share.

Every symbol has a distinct outline and every line a distinct dash pattern, so that none depends on
colour. Lengths are in symbol units, which are about a metre on a small map.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from adaptive_robot.core.visualization import (
    DARK,
    DEFAULT_PROP_STYLE,
    DIAGONAL,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    WHITE,
    Polygon,
    PropStyle,
    create_cross,
    create_disc,
)

TEXT_COLOUR = DARK
SECONDARY_TEXT_COLOUR = GREY
BACKGROUND_COLOUR = WHITE
WALL_COLOUR = "#465063"
UNKNOWN_SPACE_COLOUR = "#e9ecf1"
EDGE_COLOUR = "#ccd3de"
AREA_COLOUR = ORANGE
# These are based on Okabe and Ito's palette for colour-blind readers.
ROBOT_COLOURS = ("#0072b2", DARK, "#007a59", "#a35d00", "#3d94c7", "#a8477d", "#6b7280", "#7a7400")
CURVE_STYLES = ((GREEN, ()), (PURPLE, (6, 3)), (ORANGE, (2, 3)), (DARK, (8, 3, 2, 3)))
"""The colour of each progress curve, and its dash pattern in pixels."""


class Symbol(NamedTuple):
    """A 2D symbol. One with an empty ``label`` has no entry in the legend."""

    label: str
    polygons: list[Polygon]


class LineStyle(NamedTuple):
    """The style of a line. ``dashes`` holds the lengths of a dash and of the gap after it."""

    label: str
    width: float
    dashes: tuple[float, ...] = ()
    opacity: float = 1.0


LINE_STYLES = {
    "edge": LineStyle("", 0.035),
    "trail": LineStyle("trail", 0.09, opacity=0.28),
    "route": LineStyle("intended route", 0.06, dashes=(0.14, 0.1)),
}

_NODE_COLOUR = "#8792a5"
_ROBOT_DISC = Polygon(create_disc(0.17), outline=WHITE)
_ROBOT_POINTER = [(0.13, 0), (-0.07, 0.085), (-0.03, 0), (-0.07, -0.085)]
_ARROW = [(0.1, 0), (0, 0.07), (0, 0.02), (-0.09, 0.02), (-0.09, -0.02), (0, -0.02), (0, -0.07)]
_ROBOT_SYMBOLS = {
    "robot": Symbol("robot", [_ROBOT_DISC, Polygon(_ROBOT_POINTER, WHITE)]),
    "absent": Symbol(
        "robot out of action", [_ROBOT_DISC, Polygon(create_cross(0.12, 0.025, DIAGONAL), WHITE)]
    ),
}
_MAP_SYMBOLS = {
    "default": Symbol(DEFAULT_PROP_STYLE.label, DEFAULT_PROP_STYLE.polygons),
    "node": Symbol("", [Polygon(create_disc(0.05), _NODE_COLOUR)]),
    "unseen": Symbol(
        "not seen yet (faint: not known)", [Polygon(create_disc(0.2), "#dde2ea", _NODE_COLOUR)]
    ),
    "area": Symbol("", [Polygon(create_disc(1.0))]),
    "arrow": Symbol("policy", [Polygon(_ARROW, "#9aa5b8")]),
}


def create_symbols(
    prop_styles: Mapping[str, PropStyle],
) -> tuple[dict[str, Symbol], dict[str, str]]:
    """Combine the built-in symbols with those of a domain's ``prop_styles``.

    Returns:
        All symbols by name, in legend order, and the symbol name of each kind of prop. Kinds with
        equal styles share one symbol, so that the legend lists it once.
    """
    reserved_names = {*_ROBOT_SYMBOLS, *_MAP_SYMBOLS, *LINE_STYLES}
    prop_symbols, symbol_names = {}, {}
    for kind, style in prop_styles.items():
        first_kind = next(other for other in prop_styles if prop_styles[other] == style)
        name = f"prop-{first_kind}" if first_kind in reserved_names else first_kind
        prop_symbols[name] = Symbol(style.label, style.polygons)
        symbol_names[kind] = name
    return _ROBOT_SYMBOLS | prop_symbols | _MAP_SYMBOLS, symbol_names
