"""How a robot executes the actions of a domain."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property

from adaptive_robot.core.geometry import Leg, Point, Pose, Velocity
from adaptive_robot.core.rules import (
    NO_ACTION,
)
from adaptive_robot.core.state import (
    Rates,
    State,
)


class Motion:
    """Maps a domain's states and actions to poses and paths in the map frame.

    Attributes:
        places: The position of each named place, in metres.
        outline: The vertices of the area in which the robot drives freely, if there is one.
    """

    places: Mapping[str, Point]
    outline: Sequence[Point] = ()

    @cached_property
    def routes(self) -> Sequence[Leg]:
        """All directed segments that a robot may drive."""
        return ()

    @cached_property
    def ways(self) -> list[Leg]:
        """The undirected segments, for drawing."""
        return sorted({min(leg, Leg(leg.end, leg.start)) for leg in self.routes})

    @property
    def landmarks(self) -> list[Point]:
        """All points that a drawing of the map must include."""
        return [*{*self.places.values(), *self.outline, *itertools.chain(*self.ways)}]

    def check_drivable(self, *, between_walls: bool) -> None:
        """Raise ``InputError`` if the robot cannot physically execute the domain's moves.

        Args:
            between_walls: Whether the walls are generated from the scenario, not read from a map.
        """

    def start_pose(self, state: State, agent: int) -> Pose:
        """Return the pose of ``agent`` in the initial ``state``."""
        raise NotImplementedError

    def pose_in(self, state: State, agent: int) -> Pose:
        """Return the pose of ``agent`` in any ``state``, for drawing a run without odometry."""
        return self.start_pose(state, agent)

    def leg(self, state: State, agent: int, action: int) -> Leg | None:
        """Return the segment to drive for ``action``, or ``None`` if it is not a move."""
        return None

    def velocity(self, action: int) -> Velocity | None:
        """Return the velocity to hold for one step, or ``None`` if ``action`` is not a velocity."""
        return None

    def way_back(self, state: State, agent: int, pose: Pose) -> Leg | None:
        """Return the segment that leads a displaced robot back to its position in ``state``."""
        return None

    def veer(self, action: int, rates: Rates, key: int) -> int:
        """Return the action executed in place of a failed one, or ``NO_ACTION`` for none."""
        return NO_ACTION

    def locate(self, state: State, agent: int, pose: Pose, action: int = NO_ACTION) -> bool:
        """Correct ``state`` in place if it disagrees with the measured ``pose`` of ``agent``.

        ``action`` is the action that led to ``state``, if any. Return whether ``state`` changed.
        """
        return False

    def obstruct(self, state: State, agent: int, pose: Pose, obstacle: Point) -> None:
        """Block the routes through ``obstacle`` in ``state``, except the robot's way back."""
