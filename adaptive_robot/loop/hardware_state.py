"""Tracks a real robot's pose, whether it may drive from there, and the mission time."""

from __future__ import annotations

import math
from dataclasses import replace

from adaptive_robot.core.geometry import Leg, Point, Pose
from adaptive_robot.core.state import copy_state
from adaptive_robot.maps.occupancy import apply_keepout_mask, load_occupancy
from adaptive_robot.records.types import GuardStatus, RecoverySnapshot, RobotPose
from adaptive_robot.robot.controller import CONTROL_PERIOD
from adaptive_robot.robot.localiser import Localiser
from adaptive_robot.robot.odometry import CLOCK_JUMP, OdometryReading
from adaptive_robot.robot.sensors import ODOMETRY_TIMEOUT
from adaptive_robot.scenario.mission import Mission

_TICK_TOLERANCE_SECONDS = 0.02
# This is real time, so that a slow simulator does not trigger the guard's timeout.
_MAX_TICK_SECONDS = 0.15
_STALLED_CLOCK_TIMEOUT_SECONDS = 2.0
_RECHECK_DISTANCE_METRES = 0.05


class HardwareState:
    """Derives the pose, the mission time and the control ticks from a real base's odometry.

    The mission time starts when the guard first lets the robot move, and never jumps.

    Attributes:
        localiser: The pose estimator, to which the caller passes every localisation fix.
        robot_pose: The last trusted pose, with the current mission time.
    """

    def __init__(self, mission: Mission, *, uses_stamp_time: bool, uses_nav2: bool) -> None:
        """Prepare for the robot of ``mission.agent_config``.

        Args:
            mission: The mission, whose domain must have a motion model.
            uses_stamp_time: Whether to measure time by the stamps of odometry, which a simulator
                sets from its own clock, instead of by the time of receipt.
            uses_nav2: Whether Nav2 drives, so that no straight path to a route is needed.
        """
        config, motion = mission.agent_config, mission.agent_config.domain.motion
        assert motion
        start_pose = motion.start_pose(config.start, config.agent)
        self.localiser = Localiser(
            config.profile, start_pose if mission.uses_dead_reckoning else None
        )
        self.robot_pose: RobotPose | None = None
        self._config = config
        self._motion = motion
        self._routes = motion.routes
        self._start_point = start_pose.point
        self._uses_stamp_time = uses_stamp_time
        self._uses_nav2 = uses_nav2
        self._occupancy_map = mission.load_occupancy_map()
        if self._occupancy_map and mission.keepout_path:
            self._occupancy_map = apply_keepout_mask(
                self._occupancy_map, load_occupancy(mission.keepout_path)
            )

        self._clock = 0.0
        self._has_started = False
        self._is_driving = False
        self._distance = 0.0
        self._seconds_to_tick = 0.0
        self._last_reading: OdometryReading | None = None
        self._checked_point: Point | None = None
        self._location_fault = ""

        # These are real times.
        self._last_count_time = -math.inf
        self._last_advance_time = -math.inf
        self._last_tick_time = -math.inf

    def restore_state(self, snapshot: RecoverySnapshot) -> None:
        """Restore the pose, the mission time and the odometry origin from ``snapshot``."""
        if (
            robot_pose := snapshot.truth
            and snapshot.truth.get_agent_result(self._config.agent).body
        ):
            self.robot_pose = robot_pose
            self._clock = robot_pose.clock
            self._has_started = robot_pose.clock > 0
            self._distance = robot_pose.distance
        if origin := snapshot.odometry_origin:
            self.localiser.restore_transform(Pose(*origin.pose) if origin.pose else None)

    def handle_guard_status(self, status: GuardStatus) -> None:
        """Record whether the guard lets the robot move, or stops it only for an obstacle."""
        self._is_driving = not status.reason or bool(status.obstacle)
        self._has_started |= self._is_driving

    def handle_odometry(self, reading: OdometryReading) -> bool:
        """Update the pose and the clock, and return whether a control period has elapsed."""
        jumps, now = self.localiser.handle_odometry(reading), reading.receive_time
        previous, self._last_reading = self._last_reading, reading
        if previous and self._has_started and not jumps:
            self._distance += math.dist(previous.pose.point, reading.pose.point)
        if not self._uses_stamp_time:
            self._advance_clock_to(now)
        elif not previous:
            self._last_advance_time = now
        elif reading.stamp > previous.stamp and CLOCK_JUMP not in jumps:
            self._advance_clock(reading.stamp - previous.stamp, now)

        tolerance = _TICK_TOLERANCE_SECONDS
        if self._seconds_to_tick > tolerance and now - self._last_tick_time < _MAX_TICK_SECONDS:
            return False
        phase_error = min(max(self._seconds_to_tick, -tolerance), tolerance)
        self._seconds_to_tick = phase_error + CONTROL_PERIOD
        self._last_tick_time = now
        if (pose := self.localiser.pose) and not self.get_fault_reason(now):
            self.robot_pose = RobotPose(self._clock, *pose, self._distance)
        elif self.robot_pose:
            self.robot_pose = replace(self.robot_pose, clock=self._clock)
        return True

    def get_pose_without_odometry(self, now: float) -> RobotPose | None:
        """Return the last pose with its clock advanced to ``now``, if odometry has timed out.

        The mission's time limit therefore still applies while the base is silent.
        """
        if (
            self._uses_stamp_time
            or not self.robot_pose
            or now - self._last_tick_time < ODOMETRY_TIMEOUT
        ):
            return None
        self._advance_clock_to(now)
        return replace(self.robot_pose, clock=self._clock)

    def get_fault_reason(self, now: float) -> str:
        """Return why the robot must not move at the real time ``now``, or an empty string."""
        reading = self._last_reading
        if (
            reading
            and reading.receive_time - self._last_advance_time > _STALLED_CLOCK_TIMEOUT_SECONDS
        ):
            return "the clock in odom's stamps stands still"
        pose, localiser_fault = self.localiser.pose, self.localiser.get_fault_reason(now)
        if localiser_fault:
            self._is_driving = False
            return localiser_fault
        # While driving, a pose near a wall is AMCL's noise, and the guard senses the real walls.
        if not pose or self._is_driving:
            return ""
        checked_point = self._checked_point
        if not checked_point or math.dist(checked_point, pose.point) > _RECHECK_DISTANCE_METRES:
            self._checked_point = pose.point
            self._location_fault = self._find_map_fault(pose.point) or self._find_start_fault(pose)
        return self._location_fault

    def _advance_clock_to(self, now: float) -> None:
        """Advance the clock by the real time between the previous call and ``now``."""
        is_first_call = self._last_count_time == -math.inf
        self._advance_clock(0.0 if is_first_call else now - self._last_count_time, now)
        self._last_count_time = now

    def _advance_clock(self, seconds: float, now: float) -> None:
        self._last_advance_time = now
        self._seconds_to_tick -= seconds
        if self._has_started:
            self._clock += seconds

    def _find_start_fault(self, pose: Pose) -> str:
        """A policy's certificate and a team's separation both assume the scenario's start pose."""
        config = self._config
        if self._has_started or not (config.planner.uses_policy or config.team):
            return ""
        is_misplaced = self._motion.locate(copy_state(config.start), config.agent, pose)
        if not is_misplaced:
            return ""
        x, y = self._start_point
        rule = "a robot of a team sets off" if config.team else "the policy is certified"
        return f"{rule} only from [{x:.2f}, {y:.2f}] (take the robot there)"

    def _find_map_fault(self, point: Point) -> str:
        """Return why the robot cannot reach the nearest route from ``point``, if it cannot."""
        occupancy_map, tolerance = self._occupancy_map, self._config.profile.tolerance
        if not (occupancy_map and self._routes):
            return ""
        route = min(self._routes, key=lambda segment: segment.compute_distance(point))
        approach = Leg(point, route.find_nearest_point(point))
        if approach.length <= tolerance:
            return ""
        if occupancy_map.compute_clearance(Leg(point, point), tolerance) == 0:
            return (
                "the pose is in a wall, a keep-out zone or unknown space "
                "(correct it in RViz, and check that AMCL has the scenario's map)"
            )
        if not self._uses_nav2 and occupancy_map.compute_clearance(approach, tolerance) == 0:
            return "the way to the nearest route is not clear (drive the robot into the open)"
        return ""
