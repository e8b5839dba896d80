"""Draws a route graph on its occupancy map."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from adaptive_robot.core.geometry import Point
from adaptive_robot.maps.graph import RouteGraph
from adaptive_robot.maps.occupancy import FREE, UNKNOWN, OccupancyMap

_FREE_COLOUR = (255, 255, 255)
_WALL_COLOUR = (46, 52, 64)
_UNKNOWN_COLOUR = (216, 220, 227)
_KEEPOUT_COLOUR = (250, 200, 160)
_EDGE_COLOUR = "#56a8dd"
_NODE_COLOUR = "#004f80"

_PIXELS_PER_METRE = 45
_MIN_SIDE_PIXELS, _MAX_SIDE_PIXELS = 900, 4000  # These limit the longer side of the image.
_MARGIN_CELLS = 10


def draw_roadmap(
    graph: RouteGraph, occupancy_map: OccupancyMap, masked_map: OccupancyMap
) -> Image.Image:
    """Return an image of ``graph`` with its node names, oriented like the map's image file.

    Args:
        graph: The route graph.
        occupancy_map: Its map, which is cropped to the known cells.
        masked_map: ``occupancy_map`` with its keep-out mask applied, if it has one.
    """
    cells = occupancy_map.cells
    colours = np.full((*cells.shape, 3), _WALL_COLOUR, np.uint8)
    colours[cells == UNKNOWN] = _UNKNOWN_COLOUR
    colours[cells == FREE] = _KEEPOUT_COLOUR
    colours[masked_map.cells == FREE] = _FREE_COLOUR
    is_known = cells != UNKNOWN
    rows, columns = np.flatnonzero(is_known.any(axis=1)), np.flatnonzero(is_known.any(axis=0))
    bottom, left = max(rows[0] - _MARGIN_CELLS, 0), max(columns[0] - _MARGIN_CELLS, 0)
    colours = colours[bottom : rows[-1] + _MARGIN_CELLS, left : columns[-1] + _MARGIN_CELLS]

    height, width = colours.shape[:2]
    side_pixels = max(height, width) * occupancy_map.resolution * _PIXELS_PER_METRE
    pixels_per_cell = min(max(side_pixels, _MIN_SIDE_PIXELS), _MAX_SIDE_PIXELS) / max(height, width)
    size = round(width * pixels_per_cell), round(height * pixels_per_cell)
    image = Image.fromarray(colours[::-1]).resize(size, Image.Resampling.NEAREST)

    def to_pixel(point: Point) -> Point:
        column, row = occupancy_map.to_grid_frame(point)
        return (column - left) * pixels_per_cell, (bottom + height - row) * pixels_per_cell

    canvas, font = ImageDraw.Draw(image), ImageFont.load_default(14)
    for start, end in graph.edges:
        canvas.line([to_pixel(graph.points[start]), to_pixel(graph.points[end])], _EDGE_COLOUR, 3)
    for name, point in graph.named_points.items():
        x, y = to_pixel(point)
        canvas.ellipse((x - 4, y - 4, x + 4, y + 4), _NODE_COLOUR)
        canvas.text(
            (x + 6, y - 4), name, _NODE_COLOUR, font, "lb", stroke_width=2, stroke_fill="white"
        )
    return image
