"""The dimensions and limits of a robot model, as the files in ``config/robots`` define them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from adaptive_robot.core.geometry import Pose, Velocity
from adaptive_robot.errors import InputError
from adaptive_robot.fileio import resources
from adaptive_robot.fileio.documents import read_yaml
from adaptive_robot.fileio.json_schema import validate_document
from adaptive_robot.fileio.serialization import from_document, get_json_keys, json_keys, to_document

TYRE_WIDTH = 0.018
"""The width of a wheel, in metres."""

_TRACKING_ERROR_METRES = 0.02


@json_keys(
    top_speed="top_speed",
    top_turn_rate="top_turn_rate",
    acceleration="acceleration",
    turn_acceleration="turn_acceleration",
    reach="reach",
    lidar_range="lidar_range",
    lidar_x="lidar_x",
    lidar_z="lidar_z",
    lidar_yaw="lidar_yaw",
    wheel_radius="wheel_radius",
    wheel_separation="wheel_separation",
    body_side="body_side",
    body_x="body_x",
    lag="lag",
    tolerance="tolerance",
)
@dataclass(frozen=True)
class Profile:
    """A differential-drive robot model, in metres, radians and seconds.

    Offsets are in the base frame, whose origin is on the ground below the centre of the axle.

    Attributes:
        top_speed: The maximum linear velocity.
        top_turn_rate: The maximum angular velocity.
        acceleration: The maximum linear acceleration.
        turn_acceleration: The maximum angular acceleration.
        reach: The circumscribed radius, which a rotation in place sweeps.
        lidar_range: The maximum range of the lidar.
        lidar_x: The forward offset of the lidar.
        lidar_z: The height of the scan plane.
        lidar_yaw: The orientation of the lidar.
        wheel_radius: The radius of a wheel.
        wheel_separation: The distance between the centres of the wheels.
        body_side: The side of a square body. With 0, the body is a disc of radius ``reach``.
        body_x: The forward offset of the centre of a square body.
        lag: The delay from a command until odometry shows its effect.
        tolerance: The distance from a node within which the robot counts as at the node.
    """

    top_speed: float
    top_turn_rate: float
    acceleration: float
    turn_acceleration: float
    reach: float
    lidar_range: float
    lidar_x: float = 0.0
    lidar_z: float = 0.18
    lidar_yaw: float = 0.0
    wheel_radius: float = 0.033
    wheel_separation: float = 0.16
    body_side: float = 0.0
    body_x: float = 0.0
    lag: float = 0.0
    tolerance: float = 0.05

    @property
    def lidar_pose(self) -> Pose:
        """The pose of the lidar in the base frame."""
        return Pose(self.lidar_x, 0.0, self.lidar_yaw)

    @property
    def width(self) -> float:
        """The overall width of the body and the wheels."""
        return max(self.body_side or 2 * self.reach, self.wheel_separation + TYRE_WIDTH)

    @property
    def min_clearance(self) -> float:
        """The distance that a route must keep from walls: ``reach`` plus the tracking error."""
        return self.reach + _TRACKING_ERROR_METRES

    def to_document(self) -> dict[str, float]:
        """Return the profile in the format of a profile file.

        A default ``lag`` or ``tolerance`` is omitted, because a back end may have other defaults.
        """
        omitted_items = {("lag", Profile.lag), ("tolerance", Profile.tolerance)}
        return dict(item for item in to_document(self).items() if item not in omitted_items)

    def clamp_velocity(self, velocity: Velocity) -> Velocity:
        """Return ``velocity`` clamped to the robot's limits, or zero if it contains NaN."""
        if math.isnan(velocity.linear + velocity.angular):
            return Velocity()
        return Velocity(
            max(-self.top_speed, min(velocity.linear, self.top_speed)),
            max(-self.top_turn_rate, min(velocity.angular, self.top_turn_rate)),
        )


def compute_team_profile(profiles: Sequence[Profile]) -> Profile:
    """Return a conservative profile for a team: the largest body with the worst of each limit."""
    return replace(
        max(profiles, key=lambda profile: profile.reach),
        top_speed=min(profile.top_speed for profile in profiles),
        top_turn_rate=min(profile.top_turn_rate for profile in profiles),
        acceleration=min(profile.acceleration for profile in profiles),
        turn_acceleration=min(profile.turn_acceleration for profile in profiles),
        lag=max(profile.lag for profile in profiles),
        tolerance=max(profile.tolerance for profile in profiles),
    )


_POSITIVE_SCHEMA = {"type": "number", "minimum": 0.01, "maximum": 100}
_PROFILE_SCHEMA = {
    "type": "object",
    "properties": (
        dict.fromkeys(get_json_keys(Profile).values(), _POSITIVE_SCHEMA)
        | dict.fromkeys(("lidar_x", "lidar_yaw", "body_x"), _POSITIVE_SCHEMA | {"minimum": -100})
        | dict.fromkeys(("body_side", "lag"), _POSITIVE_SCHEMA | {"minimum": 0})
    ),
    "required": [
        "top_speed",
        "top_turn_rate",
        "acceleration",
        "turn_acceleration",
        "reach",
        "lidar_range",
    ],
    "dependencies": {"body_side": ["body_x"]},
    "description": "a square body needs both body_side and body_x",
    "additionalProperties": False,
}


def load_profile(
    model: str | dict[str, Any],
    directory: Path = Path(),
    defaults: Mapping[str, float] | None = None,
) -> Profile:
    """Load and validate a robot profile.

    Args:
        model: The name of a packaged model, the path of a profile file, or the settings by key.
        directory: The directory against which a relative path is resolved.
        defaults: Values for the optional keys that ``model`` omits.

    Raises:
        InputError: The model is unknown, a setting is invalid, or ``reach`` is too small.
    """
    if isinstance(model, str):
        source = read_yaml(resources.find_file("robot", model, directory))
        with source.add_error_location():
            return load_profile(validate_document(source.data, _PROFILE_SCHEMA), defaults=defaults)
    settings = {**(defaults or {}), **validate_document(model, _PROFILE_SCHEMA)}
    profile = from_document(Profile, {key: float(value) for key, value in settings.items()})
    half_side = profile.body_side / 2
    min_reach = max(math.hypot(abs(profile.body_x) + half_side, half_side), profile.width / 2)
    if profile.reach < min_reach - 0.001:
        raise InputError(
            f"must be at least {min_reach:.3f} m to enclose the body and the wheels, "
            f"not {profile.reach:g}; increase it, or correct their dimensions",
            key=("reach",),
        )
    return profile
