"""Converts grid moves to path segments, and poses to cells."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from adaptive_robot.core.geometry import Leg, Point, Pose, wrap_angle
from adaptive_robot.core.motion import Motion
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import IntArray
from adaptive_robot.domains.grid.rules import (
    MOVE_COUNT,
    MOVE_OFFSETS,
    GridRates,
    GridRules,
    GridState,
    sample_move,
)
from adaptive_robot.errors import InputError
from adaptive_robot.maps.cells import CellMap
from adaptive_robot.robot.profile import Profile


class GridMotion(Motion):
    """Executes each move as a straight segment between cell centres."""

    def __init__(
        self,
        cell_map: CellMap,
        layout: IntArray,
        rules: GridRules,
        named_cells: Mapping[str, int],
        profile: Profile,
        heading: float,
    ) -> None:
        self._cell_map = cell_map
        self._layout = layout
        self._rules = rules
        self._profile = profile
        self._heading = heading
        self._coordinates = np.argwhere(cell_map.is_free)  # [cells, 2]: row and column
        self.places: Mapping[str, Point] = {
            name: self._get_point(cell) for name, cell in named_cells.items()
        }
        # The fraction of a cell that the robot can safely advance toward a wall.
        wall_margin = cell_map.cell_size / 2 - profile.min_clearance - profile.tolerance
        self._approach_fraction = min(max(wall_margin, 0.0), profile.tolerance) / cell_map.cell_size

    @functools.cached_property
    def routes(self) -> Sequence[Leg]:
        """The segments between the centres of adjacent free cells."""
        centres = [self._get_point(cell) for cell in range(len(self._coordinates))]
        return [
            Leg(centres[cell], centres[successor])
            for successors in self._rules.successors.tolist()
            for cell, successor in enumerate(successors)
            if successor < len(centres)
        ]

    def check_drivable(self, *, between_walls: bool) -> None:
        """Raise ``InputError`` if a cell is too small for the robot's position tolerance.

        With ``between_walls``, a cell must also fit the robot's clearance.
        """
        clearance = self._profile.min_clearance if between_walls else 0.0
        min_size = 2 * max(clearance, self._profile.tolerance)
        if self._cell_map.cell_size <= min_size:
            raise InputError(
                f"is {self._cell_map.cell_size:g} m, "
                f"but this robot needs more than {min_size:.2f} m",
                key=("world", "map", "cell"),
            )

    def start_pose(self, state: GridState, agent: int) -> Pose:
        """Return the centre of the robot's cell in ``state``, with the initial heading."""
        return Pose(*self._get_point(self._rules.get_cell(state)), wrap_angle(self._heading))

    def leg(self, state: GridState, agent: int, action: int) -> Leg | None:
        """Return the segment that ``action`` drives from ``state``, or ``None`` for no action.

        For a move into a wall, the robot turns to the wall and advances only a safe distance.
        """
        if action == NO_ACTION:
            return None
        cell = self._rules.get_cell(state)
        if self._rules.successors[action, cell] < len(self._coordinates):
            return Leg(self._get_point(cell), self._get_point(cell, action, 1.0))
        end = self._get_point(cell, action, self._approach_fraction)
        return Leg(self._get_point(cell, action, -0.25), end)

    def veer(self, action: int, rates: GridRates, key: int) -> int:
        """Return the move that is executed when ``action`` slips with the RNG key ``key``."""
        return sample_move(action, rates, key)

    def locate(self, state: GridState, agent: int, pose: Pose, action: int = NO_ACTION) -> bool:
        """Move ``state`` to the cell that contains ``pose``, and return whether it changed.

        During a move (``action`` is ``NO_ACTION``), the robot remains in the cell that it left. A
        pose inside a wall maps to the nearest free cell.
        """
        segments = (self.leg(state, agent, move) for move in range(MOVE_COUNT))
        max_distance = 2 * self._profile.tolerance
        if action == NO_ACTION and any(
            segment and segment.compute_distance(pose.point) <= max_distance for segment in segments
        ):
            return False
        if coordinates := self._cell_map.find_free_cell(pose.point):
            cell = int(self._layout[coordinates])
        else:
            cells = range(len(self._coordinates))
            cell = min(cells, key=lambda index: math.dist(self._get_point(index), pose.point))
        correction = cell - self._rules.get_cell(state)
        state.flat_index[0] += correction
        return correction != 0

    def obstruct(self, state: GridState, agent: int, pose: Pose, obstacle: Point) -> None:
        """Do nothing: the walls of a grid are fixed, so the robot waits for ``obstacle`` to go."""

    def _get_point(self, cell: int, move: int = 0, fraction: float = 0.0) -> Point:
        """Return the centre of ``cell``, displaced by ``fraction`` of ``move``."""
        row, column = self._coordinates[cell].tolist()
        row_offset, column_offset = MOVE_OFFSETS[move]
        return self._cell_map.get_cell_centre(
            (row + fraction * row_offset, column + fraction * column_offset)
        )
