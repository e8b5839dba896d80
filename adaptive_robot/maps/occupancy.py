"""Occupancy maps and keep-out masks in Nav2's format, with clearance queries and ray casting."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.core.geometry import Leg, Point, Pose
from adaptive_robot.errors import InputError, add_key_prefix
from adaptive_robot.fileio.documents import read_yaml
from adaptive_robot.fileio.json_schema import (
    COORDINATE_SCHEMA,
    Schema,
    check_spelling,
    validate_document,
)
from adaptive_robot.maps.map_image import read_map_image

FREE, OCCUPIED, UNKNOWN = 0, 100, -1

# Map savers write unknown space in this grey, even with a threshold that would read it as free.
_UNKNOWN_GREY = 205
# The sample indices at which ray casting drops the rays that have already hit an obstacle.
_RAY_BATCH_BOUNDARIES = (48, 160)
# An overlap of less than this fraction of a mask's cell is a rounding error in the origins.
_OVERLAP_TOLERANCE = 1e-3
_KEEPOUT_ZONE_RULE = (
    "a zone must be opaque and dark enough for occupied_thresh, so paint it black "
    "(white with negate, or the grey level 100 in raw mode)"
)
_THRESHOLD_SCHEMA = {"type": "number", "minimum": 0, "maximum": 1}
_METADATA_SCHEMA: Schema = {
    "type": "object",
    "required": ["image", "resolution", "origin", "occupied_thresh", "free_thresh"],
    "properties": {
        "image": {"type": "string", "minLength": 1},
        "resolution": {"type": "number", "minimum": 0.005, "maximum": 10},
        "origin": {"type": "array", "items": COORDINATE_SCHEMA, "minItems": 3, "maxItems": 3},
        "negate": {"type": ["integer", "boolean"], "default": False},
        "occupied_thresh": _THRESHOLD_SCHEMA,
        "free_thresh": _THRESHOLD_SCHEMA,
        "mode": {"enum": ["trinary", "scale", "raw"], "default": "trinary"},
    },
}


@dataclass(frozen=True, eq=False)
class OccupancyMap:
    """A grid of square cells. Every cell that is not ``FREE`` is an obstacle.

    Attributes:
        cells: The occupancy values, with shape ``[rows, columns]``. Row 0 is at the origin, as in
            an ``OccupancyGrid`` message.
        resolution: The side of a cell, in metres.
        origin: The pose of the grid's lower-left corner in the map frame.
        files: The files from which the map was read.
    """

    cells: NDArray[np.int8]
    resolution: float
    origin: Pose
    files: tuple[Path, ...] = ()

    def compute_clearance(self, segment: Leg, max_distance: float) -> float:
        """Return a lower bound on the distance from ``segment`` to an obstacle or the map's border.

        The result is in metres, and is capped at ``max_distance``.
        """
        endpoints = np.array([self.to_grid_frame(segment.start), self.to_grid_frame(segment.end)])
        lower, upper = endpoints.min(axis=0), endpoints.max(axis=0)
        border_distance = min(*lower, *(self.cells.shape[::-1] - upper))
        if border_distance <= 0:
            return 0.0
        search_radius = max_distance / self.resolution + 1
        left, bottom = np.maximum(lower - search_radius, 0).astype(int)
        right, top = (upper + search_radius).astype(int) + 1
        rows, columns = np.nonzero(self.cells[bottom:top, left:right])
        clearance = float(border_distance)
        if len(rows):
            offsets = np.column_stack([columns + left, rows + bottom]) + 0.5 - endpoints[0]
            direction = endpoints[1] - endpoints[0]
            projections = np.clip(offsets @ direction / max(direction @ direction, 1e-12), 0, 1)
            centre_distances = np.hypot(*(offsets - projections[:, None] * direction).T)
            # A cell extends at most half a diagonal from its centre.
            clearance = min(clearance, max(centre_distances.min() - math.sqrt(0.5), 0.0))
        return min(float(clearance) * self.resolution, max_distance)

    def has_clearance(self, segment: Leg, min_clearance: float) -> bool:
        """Return whether ``segment`` stays at least ``min_clearance`` metres from all obstacles."""
        return self.compute_clearance(segment, min_clearance) >= min_clearance

    def cast_rays(
        self, pose: Pose, angles: NDArray[np.float64], max_range: float
    ) -> NDArray[np.float32]:
        """Return the distance to the first obstacle on each ray, in metres.

        Args:
            pose: The origin of the rays, in the map frame.
            angles: The direction of each ray relative to ``pose``, in radians.
            max_range: A ray without an obstacle within this many metres gets infinity.
        """
        x, y = self.to_grid_frame(pose.point)
        sample_distances = np.arange(0.5, max_range / self.resolution, 0.5, dtype=np.float32)
        bearings = (angles + pose.yaw - self.origin.yaw).astype(np.float32)[:, None]
        height, width = self.cells.shape
        ranges = np.full(len(angles), np.inf, np.float32)
        active_rays = np.arange(len(angles))
        # Most rays end early indoors, so each batch samples only the remaining ones.
        for distances in filter(len, np.split(sample_distances, _RAY_BATCH_BOUNDARIES)):
            columns = np.floor(x + np.cos(bearings[active_rays]) * distances).astype(np.int32)
            rows = np.floor(y + np.sin(bearings[active_rays]) * distances).astype(np.int32)
            is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
            is_obstacle = is_inside & (self.cells.take(rows * width + columns, mode="clip") != FREE)
            has_hit = is_obstacle.any(axis=1)
            first_hits = is_obstacle[has_hit].argmax(axis=1)
            ranges[active_rays[has_hit]] = distances[first_hits] * self.resolution
            active_rays = active_rays[~has_hit]
        return ranges

    def to_map_frame(self, column: float, row: float) -> Point:
        """Convert ``column`` and ``row``, counted from the grid's corner, to a point in metres."""
        cos = self.resolution * math.cos(self.origin.yaw)
        sin = self.resolution * math.sin(self.origin.yaw)
        return self.origin.x + column * cos - row * sin, self.origin.y + column * sin + row * cos

    def to_grid_frame(self, point: Point) -> Point:
        """Convert ``point``, in the map frame, to a fractional ``(column, row)``."""
        dx, dy = point[0] - self.origin.x, point[1] - self.origin.y
        cos, sin = math.cos(self.origin.yaw), math.sin(self.origin.yaw)
        return (dx * cos + dy * sin) / self.resolution, (dy * cos - dx * sin) / self.resolution


def apply_keepout_mask(occupancy_map: OccupancyMap, mask: OccupancyMap) -> OccupancyMap:
    """Return a copy of ``occupancy_map`` in which the occupied cells of ``mask`` are obstacles.

    Each free cell that overlaps one becomes occupied. The two grids need not be aligned.

    Raises:
        InputError: ``mask`` forbids no free cell.
    """
    is_covered = _project_cells(mask, mask.cells == OCCUPIED, occupancy_map)
    is_forbidden = is_covered & (occupancy_map.cells == FREE)
    if not is_forbidden.any():
        cause = _explain_ineffective_mask(occupancy_map, mask, overlaps_map=bool(is_covered.any()))
        file = str(mask.files[0]) if mask.files else ""
        raise InputError(f"the mask forbids no cell of the map: {cause}", file=file)
    cells = np.where(is_forbidden, np.int8(OCCUPIED), occupancy_map.cells)
    return replace(occupancy_map, cells=cells, files=occupancy_map.files + mask.files)


def find_partly_masked_cells(masked_map: OccupancyMap, mask: OccupancyMap) -> NDArray[np.bool_]:
    """Return the free cells of ``masked_map`` where ``mask`` is neither free nor occupied."""
    is_intermediate = (mask.cells != FREE) & (mask.cells != OCCUPIED)
    is_free: NDArray[np.bool_] = masked_map.cells == FREE
    return is_free & _project_cells(mask, is_intermediate, masked_map)


def _project_cells(
    source: OccupancyMap, is_selected: NDArray[np.bool_], target: OccupancyMap
) -> NDArray[np.bool_]:
    """Return which cells of ``target`` overlap a cell of ``source`` that ``is_selected``.

    If the grids differ in yaw, a cell of ``target`` is enlarged to its bounding box in ``source``.
    """
    # A summed-area table gives the number of selected cells in any box with four lookups.
    sums = np.pad(is_selected, (1, 0)).astype(np.int32)
    for axis in (0, 1):
        sums.cumsum(axis, out=sums)
    first_centre, next_in_row, next_in_column = (
        np.array(source.to_grid_frame(target.to_map_frame(*centre)))[:, None]
        for centre in ((0.5, 0.5), (1.5, 0.5), (0.5, 1.5))
    )
    column_step, row_step = next_in_row - first_centre, next_in_column - first_centre
    half_extent = (abs(column_step) + abs(row_step)) / 2
    half_extent -= _OVERLAP_TOLERANCE * np.minimum(half_extent, 1)
    source_size = np.array(source.cells.shape[::-1])[:, None]
    first_row_centres = first_centre + column_step * np.arange(target.cells.shape[1])
    overlaps = np.empty(target.cells.shape, bool)
    for row in range(len(overlaps)):
        centres = first_row_centres + row * row_step
        left, bottom = np.floor(centres - half_extent).clip(0, source_size).astype(int)
        right, top = np.ceil(centres + half_extent).clip(0, source_size).astype(int)
        counts = sums[top, right] - sums[top, left] - sums[bottom, right] + sums[bottom, left]
        overlaps[row] = counts > 0
    return overlaps


def _explain_ineffective_mask(
    occupancy_map: OccupancyMap, mask: OccupancyMap, *, overlaps_map: bool
) -> str:
    if overlaps_map:
        return f"its occupied pixels cover only walls and unknown space; {_KEEPOUT_ZONE_RULE}"
    if (mask.cells == OCCUPIED).any():
        return (
            f"its occupied pixels are outside the map; it spans {_format_extent(mask)}, and the "
            f"map spans {_format_extent(occupancy_map)}, so check its origin and resolution"
        )
    free_count, unknown_count = (np.count_nonzero(mask.cells == v) for v in (FREE, UNKNOWN))
    return (
        f"none of its pixels is occupied ({free_count:,} free, {unknown_count:,} unknown, "
        f"{mask.cells.size - free_count - unknown_count:,} from 1 to 99); {_KEEPOUT_ZONE_RULE}"
    )


def _format_extent(occupancy_map: OccupancyMap) -> str:
    corners = (
        occupancy_map.to_map_frame(0, 0),
        occupancy_map.to_map_frame(*occupancy_map.cells.shape[::-1]),
    )
    return " to ".join(f"[{x:g}, {y:g}]" for x, y in corners)


def load_occupancy(path: Path) -> OccupancyMap:
    """Read the map whose YAML metadata file is at ``path``, as Nav2's map server does.

    Unlike Nav2, it never reads the grey that map savers write for unknown space as free.

    Raises:
        InputError: The metadata is invalid, or the image is unreadable or too large.
    """
    source = read_yaml(path)
    with source.add_error_location():
        metadata = _validate_metadata(source.data)
        image_path = path.parent / metadata["image"]
        with add_key_prefix("image"):
            grey_levels, is_opaque = read_map_image(image_path)
    cells = _create_occupancy_table(metadata)[grey_levels]
    if metadata["mode"] != "raw":
        cells[~is_opaque] = UNKNOWN
    origin = Pose(*metadata["origin"])
    return OccupancyMap(cells[::-1].copy(), metadata["resolution"], origin, (path, image_path))


def _validate_metadata(data: Any) -> dict[str, Any]:
    if isinstance(data, dict) and isinstance(data.get("mode"), str):
        data = data | {"mode": data["mode"].lower()}
    metadata: dict[str, Any] = validate_document(data, _METADATA_SCHEMA)
    check_spelling(data, _METADATA_SCHEMA["properties"])
    if metadata["free_thresh"] > metadata["occupied_thresh"]:
        raise InputError(
            f"must be at most occupied_thresh ({metadata['occupied_thresh']}), "
            f"not {metadata['free_thresh']}",
            key=("free_thresh",),
        )
    return metadata


def _create_occupancy_table(metadata: dict[str, Any]) -> NDArray[np.int8]:
    """Return the occupancy value for each of the 256 grey levels."""
    grey_levels = np.arange(256, dtype=np.float32)
    if metadata["mode"] == "raw":
        return np.where(grey_levels <= OCCUPIED, grey_levels, UNKNOWN).astype(np.int8)
    # Nav2 computes in single precision, which decides the result for a level at a threshold.
    probabilities = grey_levels / 255 if metadata["negate"] else 1 - grey_levels / 255
    free_threshold, occupied_threshold = metadata["free_thresh"], metadata["occupied_thresh"]
    table = np.full(256, UNKNOWN, np.int8)
    table[probabilities >= np.float32(occupied_threshold)] = OCCUPIED
    table[probabilities <= np.float32(free_threshold)] = FREE
    if metadata["mode"] == "scale":
        is_between = table == UNKNOWN
        offsets = probabilities[is_between] - np.float32(free_threshold)
        percentages = offsets / np.float32(occupied_threshold - free_threshold) * OCCUPIED
        table[is_between] = np.floor(percentages.astype(float) + 0.5)  # Halves round up.
    if table[_UNKNOWN_GREY] == FREE:
        table[_UNKNOWN_GREY] = UNKNOWN
    return table
