import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptive_robot.core.geometry import Leg, Pose, Velocity, wrap_angle
from adaptive_robot.errors import InputError
from adaptive_robot.maps.occupancy import OccupancyMap
from adaptive_robot.robot.controller import (
    CONTROL_PERIOD,
    MotionController,
    compute_drive_seconds,
    compute_turn_seconds,
)
from adaptive_robot.robot.kinematics import KinematicBase
from adaptive_robot.robot.profile import load_profile

BURGER, WAFFLE, TURTLEBOT4 = map(
    load_profile, ("turtlebot3_burger", "turtlebot3_waffle_pi", "turtlebot4")
)
ANGLES = st.floats(-math.pi, math.pi)


def run_control_loop(controller, base, seconds):
    """Drive ``base`` with ``controller`` for ``seconds``, and return the commands."""
    commands = []
    for _ in range(int(seconds / CONTROL_PERIOD)):
        commands.append(controller.compute_command(base.pose))
        base.apply_command(commands[-1], CONTROL_PERIOD)
    return commands


@pytest.fixture
def wall_map():
    """A map of 4 m by 4 m, with a wall along x = 3."""
    cells = np.zeros((80, 80), np.int8)
    cells[:, 60] = 100
    return OccupancyMap(cells, 0.05, Pose(0, 0, 0))


@settings(max_examples=300)
@given(st.sampled_from([BURGER, WAFFLE, TURTLEBOT4]), st.floats(0.01, 8), ANGLES, ANGLES)
def test_segment_is_driven_within_limits_and_time_bound(profile, length, bearing, yaw):
    segment = Leg((1, 2), (1 + length * math.cos(bearing), 2 + length * math.sin(bearing)))
    controller, base = MotionController(profile), KinematicBase(profile, None, Pose(1, 2, yaw))
    controller.set_target(segment)
    max_seconds = compute_turn_seconds(profile, wrap_angle(bearing - yaw))
    max_seconds += compute_drive_seconds(profile, length)
    commands = np.array([(0, 0), *run_control_loop(controller, base, max_seconds - CONTROL_PERIOD)])
    assert math.dist(base.pose.point, segment.end) < 0.01
    assert abs(wrap_angle(base.pose.yaw - bearing)) < 0.03
    assert base.distance < length + 0.01
    assert (commands[:, 0] >= 0).all()
    assert (np.abs(commands) <= (profile.top_speed, profile.top_turn_rate)).all()
    accelerations = np.abs(np.diff(commands, axis=0)) / CONTROL_PERIOD - 1e-9
    assert (accelerations <= (profile.acceleration, profile.turn_acceleration)).all()


def test_displaced_robot_returns_to_segment_before_following_it():
    controller = MotionController(BURGER)
    base = KinematicBase(BURGER, None, Pose(0, 0.6, math.pi / 2))
    controller.set_target(Leg((0, 0), (2, 0)))
    for _ in range(200):
        run_control_loop(controller, base, CONTROL_PERIOD)
        assert min(abs(base.pose.x), abs(base.pose.y)) < 0.02
    assert math.dist(base.pose.point, (2, 0)) < 0.01


def test_robot_decelerates_to_rest_when_target_is_cleared():
    controller, base = MotionController(BURGER), KinematicBase(BURGER, None, Pose(0, 0, 0))
    controller.set_target(Leg((0, 0), (5, 0)))
    run_control_loop(controller, base, 2)
    controller.set_target(None)
    commands = run_control_loop(controller, base, 0.45)
    assert [round(command.linear, 2) for command in commands] == [0.12, 0.02, 0, 0]


def test_constant_command_drives_circular_arc():
    base = KinematicBase(BURGER, None, Pose(0, 0, 0))
    for _ in range(10):
        base.apply_command(Velocity(0.2, 0.5), math.pi / 10)
    assert base.pose == pytest.approx((0.4, 0.4, math.pi / 2))
    assert base.distance == pytest.approx(0.2 * math.pi)


def test_velocity_is_clamped_to_limits_and_nan_becomes_zero():
    assert BURGER.clamp_velocity(Velocity(math.nan, 1.0)) == (0, 0)
    assert BURGER.clamp_velocity(Velocity(math.inf, -9.0)) == (0.22, -2.84)


def test_wall_stops_robot_and_each_contact_counts_once(wall_map):
    base = KinematicBase(BURGER, wall_map, Pose(1, 2, 0))
    for speed, period_count, expected_collisions in ((9, 150, 1), (-0.2, 10, 1), (0.2, 30, 2)):
        for _ in range(period_count):
            base.apply_command(Velocity(speed), CONTROL_PERIOD)
        assert base.collision_count == expected_collisions
    assert base.pose.x == pytest.approx(3 - BURGER.reach, abs=0.04)
    assert base.pose.x < 3 - BURGER.reach
    assert base.velocity.linear == 0


def test_scan_is_simulated_from_lidar_pose_of_profile(wall_map):
    ranges = KinematicBase(TURTLEBOT4, wall_map, Pose(1, 2, 0)).simulate_scan()
    # The lidar is rotated 90 degrees to the left, and is 4 cm behind the axle.
    assert ranges[270] == pytest.approx(2.04, abs=0.03)


def test_unknown_profile_key_or_model_is_rejected_with_suggestion(write_file):
    with pytest.raises(InputError, match=r"robot\.yaml:1: top_sped: .* did you mean 'top_speed'"):
        load_profile(str(write_file("top_sped: 1", "robot.yaml")))
    with pytest.raises(InputError, match="did you mean 'turtlebot4'"):
        load_profile("turtlebot_4")


@pytest.mark.parametrize(
    ("body_settings", "message"),
    [
        ({"body_side": 0.1}, "needs both"),
        ({"body_side": 0.3, "body_x": 0}, "reach: must be at least 0.212 m"),
    ],
)
def test_profile_with_incomplete_body_or_insufficient_reach_is_rejected(body_settings, message):
    limits = dict.fromkeys(("top_speed", "top_turn_rate", "acceleration", "turn_acceleration"), 1)
    with pytest.raises(InputError, match=message):
        load_profile(limits | {"reach": 0.2, "lidar_range": 3} | body_settings)
