"""Maps of square cells, which are written as text or discretized from an occupancy map."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.core.geometry import Point, Pose
from adaptive_robot.core.state import BoolArray, Document
from adaptive_robot.errors import InputError
from adaptive_robot.maps.occupancy import FREE, OCCUPIED, OccupancyMap

OPEN, WALL, START, GOAL = ".", "#", "S", "G"
MAX_CELLS = 1_000_000

Cell = tuple[int, int]
"""The row of a cell, counted from the top, and its column."""

_PIXEL_METRES = 0.05
_MAX_PIXELS = 16_000_000
_ROUNDING_TOLERANCE = 1e-6


@dataclass(frozen=True)
class CellMap:
    """A rectangular grid with one symbol for each cell.

    Attributes:
        text: The symbols, with one row on each line and the top row first.
        cell_size: The side of a cell, in metres.
        origin: The pose of the lower-left corner in the map frame.
    """

    text: str
    cell_size: float
    origin: Pose

    @classmethod
    def from_document(cls, document: Document) -> CellMap:
        """Construct a map from a ``document`` that ``to_document`` returned."""
        return cls(document["text"], document["cell"], Pose(*document["origin"]))

    def to_document(self) -> Document:
        """Return the map in the format of a scenario's ``world.map``."""
        return {"text": self.text, "cell": self.cell_size, "origin": list(self.origin)}

    @functools.cached_property
    def symbols(self) -> NDArray[np.str_]:
        """The symbol of each cell, with shape ``[rows, columns]``."""
        rows = self.text.split()
        return np.array(rows).view("U1").reshape(len(rows), -1)

    @functools.cached_property
    def is_free(self) -> BoolArray:
        """The mask of the cells that are not walls, with shape ``[rows, columns]``."""
        is_free: BoolArray = self.symbols != WALL
        return is_free

    def get_cell_centre(self, cell: Sequence[float]) -> Point:
        """Return the centre of ``cell``, given as ``(row, column)``, in the map frame."""
        x = (cell[1] + 0.5) * self.cell_size
        y = (len(self.symbols) - cell[0] - 0.5) * self.cell_size
        return self.origin.compose_with(Pose(x, y, 0.0)).point

    def find_free_cell(self, point: Point) -> Cell | None:
        """Return the cell that contains ``point``, or ``None`` if it is a wall or off the map."""
        x, y = self.origin.compute_inverse().compose_with(Pose(*point, 0.0)).point
        row_count, column_count = self.symbols.shape
        row = row_count - 1 - math.floor(y / self.cell_size)
        column = math.floor(x / self.cell_size)
        is_inside = 0 <= row < row_count and 0 <= column < column_count
        return (row, column) if is_inside and self.is_free[row, column] else None

    def to_occupancy_map(self) -> OccupancyMap:
        """Return the map as an occupancy map that is enclosed by a wall one cell thick."""
        is_free = np.pad(self.is_free[::-1], 1)
        pixels_per_cell = min(
            math.ceil(self.cell_size / _PIXEL_METRES), math.isqrt(_MAX_PIXELS // is_free.size)
        )
        occupancy = np.where(is_free, np.int8(FREE), np.int8(OCCUPIED))
        pixels = occupancy.repeat(pixels_per_cell, 0).repeat(pixels_per_cell, 1)
        origin = self.origin.compose_with(Pose(-self.cell_size, -self.cell_size, 0.0))
        return OccupancyMap(pixels, self.cell_size / pixels_per_cell, origin)


def normalize_map_text(text: str) -> str:
    """Validate the ``text`` of a cell map, and return it without surrounding whitespace.

    Raises:
        InputError: The grid is too large or not rectangular, has an unknown symbol, has no goal,
            or does not have exactly one start.
    """
    rows = [line.strip() for line in text.strip().splitlines()]
    row_lengths = list(map(len, rows))
    if (cell_count := sum(row_lengths)) > MAX_CELLS:
        raise InputError(f"has {cell_count:,} cells; the maximum is {MAX_CELLS:,}")
    for row_number, row in enumerate(rows, 1):
        if unknown_symbols := set(row) - {OPEN, WALL, START, GOAL}:
            column = min(map(row.index, unknown_symbols))
            is_folded_scalar = len(rows) == 1 and " " in row
            hint = "; write 'text: |', and then one row on each line" if is_folded_scalar else ""
            raise InputError(
                f"row {row_number}, column {column + 1} is '{row[column]}', but a cell must be "
                f"'{OPEN}' (free), '{WALL}' (wall), '{START}' (start) or '{GOAL}' (goal){hint}"
            )
    modal_length = max(dict.fromkeys(row_lengths), key=row_lengths.count, default=0)
    for row_number, length in enumerate(row_lengths, 1):
        if length != modal_length:
            raise InputError(
                f"is ragged: row {row_number} has {length} cells, "
                f"but row {row_lengths.index(modal_length) + 1} has {modal_length}"
            )
    if (start_count := text.count(START)) != 1:
        raise InputError(f"needs one start '{START}', but has {start_count or 'none'}")
    if GOAL not in text:
        raise InputError(f"needs a goal '{GOAL}', but has none")
    return "".join(f"{row}\n" for row in rows)


def format_symbols(symbols: NDArray[np.str_]) -> str:
    """Return ``symbols``, of shape ``[rows, columns]``, as the text of a cell map."""
    return "".join("".join(row) + "\n" for row in symbols.tolist())


def discretize_map(
    occupancy_map: OccupancyMap, cell_size: float, min_clearance: float, start: Point, goal: Point
) -> CellMap:
    """Divide an occupancy map into cells along its axes, cropped to the free cells.

    Args:
        occupancy_map: The map to divide. A cell is free only if all of its pixels are free.
        cell_size: The side of a cell, in metres.
        min_clearance: The distance around a free cell's centre that must be free too, in metres.
        start: The start, in the map frame. One cell is centred on it.
        goal: The goal, in the map frame.

    Raises:
        InputError: There are too many cells, or ``start`` and ``goal`` are not in two free cells.
    """
    cell_pixels = cell_size / occupancy_map.resolution
    left, bottom = (
        (coordinate - cell_pixels / 2) % cell_pixels - cell_pixels
        for coordinate in occupancy_map.to_grid_frame(start)
    )
    row_count, column_count = (int(size / cell_pixels) + 2 for size in occupancy_map.cells.shape)
    if row_count * column_count > MAX_CELLS:
        raise InputError(
            f"{cell_size:g} m gives {row_count * column_count:,} cells, and the maximum is "
            f"{MAX_CELLS:,}; choose larger cells",
            key=("cell",),
        )

    half_width = max(cell_size / 2, min_clearance) / occupancy_map.resolution
    is_free = occupancy_map.cells == FREE
    for axis, (offset, count) in enumerate([(bottom, row_count), (left, column_count)]):
        centres = offset + cell_pixels * (np.arange(count) + 0.5)
        is_free = _downsample_mask(is_free, axis, centres, half_width)
    symbols = np.where(is_free[::-1], OPEN, WALL)
    origin = Pose(*occupancy_map.to_map_frame(left, bottom), occupancy_map.origin.yaw)

    unmarked_map = CellMap(format_symbols(symbols), cell_size, origin)
    for key, symbol, point in (("start", START, start), ("goal", GOAL, goal)):
        position = f"[{point[0]:g}, {point[1]:g}]"
        if (cell := unmarked_map.find_free_cell(point)) is None:
            raise InputError(
                f"{position} is off the map, or its cell touches a wall or unknown space; "
                "move it, or choose smaller cells",
                key=(key,),
            )
        if symbols[cell] != OPEN:
            raise InputError(f"{position} is in the same cell as the start", key=(key,))
        symbols[cell] = symbol
    return _crop_to_free_cells(symbols, cell_size, origin)


def _downsample_mask(
    mask: BoolArray, axis: int, centres: NDArray[np.float64], half_width: float
) -> BoolArray:
    """Return whether ``mask`` is true within ``half_width`` of each of ``centres`` on ``axis``.

    Pixels outside of the mask count as false.
    """
    starts = np.floor(centres - half_width + _ROUNDING_TOLERANCE).astype(int)
    stops = np.ceil(centres + half_width - _ROUNDING_TOLERANCE).astype(int)
    pixels = np.moveaxis(mask, axis, 0)
    all_false = np.zeros(mask.shape[1 - axis], np.bool_)
    lines = [
        pixels[start:stop].all(axis=0) if start >= 0 and stop <= len(pixels) else all_false
        for start, stop in zip(starts, stops, strict=True)
    ]
    return np.stack(lines, axis)


def _crop_to_free_cells(symbols: NDArray[np.str_], cell_size: float, origin: Pose) -> CellMap:
    rows, columns = np.nonzero(symbols != WALL)
    top, bottom = rows.min(), rows.max()
    left, right = columns.min(), columns.max()
    offset = Pose(float(left * cell_size), float((len(symbols) - 1 - bottom) * cell_size), 0.0)
    text = format_symbols(symbols[top : bottom + 1, left : right + 1])
    return CellMap(text, cell_size, origin.compose_with(offset))
