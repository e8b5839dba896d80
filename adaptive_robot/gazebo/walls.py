"""Converts an occupancy map's walls to one mesh, which is cheap to render and to collide with."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from adaptive_robot.maps.occupancy import FREE, OccupancyMap

_WALL_THICKNESS = 0.15
# The bits of a box's corner index are x, y and z. The faces are its top and its four sides.
_FACES = ((4, 5, 7, 6), (0, 1, 5, 4), (1, 3, 7, 5), (3, 2, 6, 7), (2, 0, 4, 6))
_NORMALS = ("0 0 1", "0 -1 0", "1 0 0", "0 1 0", "-1 0 0")

Rectangle = tuple[int, int, int, int]
"""The left, bottom, right and top edges, in cells from the map's origin."""


def find_wall_rectangles(occupancy_map: OccupancyMap) -> Iterator[Rectangle]:
    """Yield disjoint rectangles around the free space: walls, unknown cells and the map's edge."""
    margin = max(round(_WALL_THICKNESS / occupancy_map.resolution), 1)
    kernel_size = 2 * margin + 1
    is_free = np.pad(occupancy_map.cells == FREE, margin)
    is_near_free = ndimage.maximum_filter(is_free, kernel_size)
    # The closing fills the narrow gap that would remain inside a thick wall.
    is_wall = ndimage.grey_closing(is_near_free, kernel_size) & ~is_free
    # Each run of wall cells maps to the first of the consecutive rows that contain it.
    open_runs: dict[tuple[int, int], int] = {}
    for row, cells in enumerate(np.pad(is_wall, ((0, 1), (1, 1)))):
        run_bounds = np.flatnonzero(cells[1:] != cells[:-1]).reshape(-1, 2).tolist()
        runs = {(left, right): open_runs.pop((left, right), row) for left, right in run_bounds}
        for (left, right), bottom in open_runs.items():
            yield left - margin, bottom - margin, right - margin, row - margin
        open_runs = runs


def create_wall_mesh(occupancy_map: OccupancyMap, height: float) -> str:
    """Return walls of ``height`` metres as Wavefront OBJ text, in the frame of the map's origin."""
    lines = ["o walls", *(f"vn {normal}" for normal in _NORMALS)]
    for box_index, rectangle in enumerate(find_wall_rectangles(occupancy_map)):
        left, bottom, right, top = (edge * occupancy_map.resolution for edge in rectangle)
        corners = ((x, y, z) for z in (0, height) for y in (bottom, top) for x in (left, right))
        lines += [f"v {x:.4f} {y:.4f} {z:.4f}" for x, y, z in corners]
        first_vertex = 8 * box_index + 1
        for normal_index, face in enumerate(_FACES, 1):
            vertices = (f"{first_vertex + corner}//{normal_index}" for corner in face)
            lines.append(f"f {' '.join(vertices)}")
    return "\n".join(lines) + "\n"
