import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaptive_robot.core.geometry import Pose, Velocity
from adaptive_robot.robot.guard import Guard
from adaptive_robot.robot.lidar import Scan
from adaptive_robot.robot.odometry import OdometryReading
from adaptive_robot.robot.profile import load_profile

BURGER, WAFFLE, TURTLEBOT4 = map(
    load_profile, ("turtlebot3_burger", "turtlebot3_waffle_pi", "turtlebot4")
)
FORWARD, ROTATE = Velocity(0.1, 0), Velocity(0, 0.3)
ORIGIN = Pose(0, 0, 0)


def compute_ranges(profile, obstacles, beam_count=360, no_return_value=math.inf):
    """Return the ranges to ``obstacles`` in the base frame, independently of the package."""
    ranges = np.full(beam_count, no_return_value, np.float32)
    for x, y in obstacles:
        angle = math.atan2(y, x - profile.lidar_x) - profile.lidar_yaw
        beam_index = round(angle / math.tau * beam_count) % beam_count
        ranges[beam_index] = math.hypot(x - profile.lidar_x, y)
    return ranges


class GuardHarness:
    """Feeds a guard with heartbeats, sensor data and commands on a simulated clock."""

    def __init__(self, profile=BURGER, started=True):
        self.profile = profile
        self.now = 100.0
        self.guard = Guard(profile, 0.0, started=started)

    @property
    def stop_reason(self):
        return self.guard.get_stop_reason(self.now)

    def run_cycle(
        self,
        command=FORWARD,
        *,
        omit=None,
        obstacles=(),
        ranges=None,
        pose=ORIGIN,
        skew_seconds=0,
        remaining_distance=9,
    ):
        """Advance by 0.1 s, send every input except ``omit``, and return the guard's output."""
        self.now += 0.1
        guard, now = self.guard, self.now
        for node in set(Guard.MONITORED_NODES) - {omit}:
            guard.record_heartbeat(node, now)
        if omit != "odom":
            guard.sensors.handle_odometry(OdometryReading(now + skew_seconds, now, pose))
        if omit != "scan":
            ranges = compute_ranges(self.profile, obstacles) if ranges is None else ranges
            angle_increment = math.tau / max(len(ranges), 1)
            guard.sensors.handle_scan(Scan(now, now, 0, angle_increment, 0.12, ranges))
        if omit == "command":
            return None
        return guard.filter_command(command, remaining_distance, now, now)


def test_command_is_blocked_until_every_node_has_sent_heartbeat():
    harness = GuardHarness()
    harness.guard.record_heartbeat("unknown_node", harness.now)
    assert harness.run_cycle(omit="planner") is None
    assert harness.stop_reason == "planner is silent"


@pytest.mark.parametrize(
    ("source", "timeout_cycles"),
    [*((node, 4) for node in Guard.MONITORED_NODES), ("command", 4), ("odom", 5), ("scan", 7)],
)
def test_input_timeout_stops_robot_until_input_resumes(source, timeout_cycles):
    harness = GuardHarness()
    assert harness.run_cycle()
    for _ in range(timeout_cycles - 2):
        harness.run_cycle(omit=source)
    assert harness.stop_reason == ""
    harness.run_cycle(omit=source)
    assert harness.run_cycle(omit=source) is None
    assert source in harness.stop_reason
    assert harness.run_cycle() == FORWARD
    assert harness.stop_reason == ""


def test_command_is_blocked_before_start_and_after_stop():
    harness = GuardHarness(started=False)
    assert harness.run_cycle() is None
    assert harness.stop_reason == "waiting for the 'start' service"
    harness.guard.started = harness.guard.stopped = True
    assert harness.run_cycle() is None
    assert "stopped until" in harness.stop_reason


def test_scan_without_beams_counts_as_missing():
    harness = GuardHarness()
    assert harness.run_cycle(ranges=np.zeros(0, np.float32)) is None
    assert harness.stop_reason == "waiting for scan (a docked TurtleBot4 has none)"


@given(st.lists(st.builds(Velocity, st.floats(), st.floats()), max_size=30))
def test_output_respects_limits_and_never_reverses(commands):
    harness, previous = GuardHarness(), Velocity()
    for command in commands:
        output = harness.run_cycle(command)
        assert 0 <= output.linear <= min(0.22, previous.linear + 0.1 + 1e-6)
        assert abs(output.angular) <= 2.84
        initial_turn_rate = abs(previous.angular) if output.angular * previous.angular > 0 else 0
        assert abs(output.angular) <= initial_turn_rate + 0.32 + 1e-6
        previous = output


def test_speed_ramps_up_from_rest_after_external_stop():
    harness, excessive_command = GuardHarness(), Velocity(9, 0)
    speeds = [harness.run_cycle(excessive_command).linear for _ in range(3)]
    assert speeds == pytest.approx([0.1, 0.2, 0.22])
    harness.guard.reset_velocity()
    assert harness.run_cycle(excessive_command).linear == pytest.approx(0.1)


@pytest.mark.parametrize("profile", [BURGER, WAFFLE, TURTLEBOT4])
@pytest.mark.parametrize(
    ("no_return_value", "beam_count"),
    [(0.0, 360), (math.nan, 231), (math.nan, 224), (math.inf, 1080)],
)
def test_only_obstacles_in_path_stop_robot_with_any_lidar(profile, no_return_value, beam_count):
    def is_stopped_by(*obstacles):
        ranges = compute_ranges(profile, obstacles, beam_count, no_return_value)
        return GuardHarness(profile).run_cycle(ranges=ranges) is None

    x, half_width = profile.reach + 0.15, profile.width / 2
    assert not is_stopped_by()
    assert is_stopped_by((x, 0))
    assert is_stopped_by((x - 0.1, half_width - 0.02))
    assert not is_stopped_by((x, half_width + 0.03), (x, -half_width - 0.03), (-x, 0), (x + 0.3, 0))


def test_rotation_in_place_is_blocked_only_if_corner_would_collide():
    assert GuardHarness(WAFFLE).run_cycle(ROTATE, obstacles=[(0.26, 0)])
    assert GuardHarness(WAFFLE).run_cycle(ROTATE, obstacles=[(0.2, 0)]) is None
    assert GuardHarness(TURTLEBOT4).run_cycle(ROTATE, obstacles=[(0.18, 0)])


def test_collision_check_follows_commanded_arc():
    left_obstacles = [(0.27, 0.17)]
    assert GuardHarness().run_cycle(Velocity(0.1, 0.4), obstacles=left_obstacles) is None
    assert GuardHarness().run_cycle(Velocity(0.1, -0.4), obstacles=left_obstacles)
    assert GuardHarness().run_cycle(FORWARD, obstacles=left_obstacles)


def test_obstacle_beyond_remaining_distance_is_ignored():
    assert GuardHarness().run_cycle(obstacles=[(0.25, 0)], remaining_distance=0.1)
    assert GuardHarness().run_cycle(obstacles=[(0.25, 0)], remaining_distance=0.15) is None


def test_returns_from_turtlebot4_body_are_ignored():
    assert GuardHarness(TURTLEBOT4).run_cycle(obstacles=[(0.031, 0.114), (0.031, -0.114)])


def test_last_scan_is_transformed_with_odometry():
    harness = GuardHarness()
    assert harness.run_cycle(obstacles=[(0, 0.3)])
    assert harness.run_cycle(omit="scan", pose=Pose(0, 0, 0.8))
    assert harness.run_cycle(omit="scan", pose=Pose(0, 0, 1.57)) is None


def test_obstacle_in_lidar_blind_zone_keeps_robot_stopped():
    harness, no_returns = GuardHarness(), np.zeros(360, np.float32)
    harness.run_cycle(obstacles=[(0.15, 0)])
    assert [harness.run_cycle(ranges=no_returns) for _ in range(20)] == [None] * 20
    assert [harness.run_cycle(obstacles=[(2, 0)]) for _ in range(7)][-1] == FORWARD
    below_min_range = np.array([-math.inf, *no_returns[1:]], np.float32)
    assert GuardHarness().run_cycle(ranges=below_min_range) is None


@pytest.mark.parametrize(
    ("inputs", "expected_reason"),
    [
        ({"pose": Pose(1, 0, 0)}, "the pose jumped"),
        ({"pose": Pose(0, 0, 2)}, "the pose jumped"),
        ({"skew_seconds": -1}, "the clock jumped"),
        ({"skew_seconds": 3600}, "the clock jumped"),
    ],
)
def test_pose_or_clock_jump_stops_robot_for_one_second(inputs, expected_reason):
    harness = GuardHarness()
    harness.run_cycle()
    assert harness.run_cycle(**inputs) is None
    assert harness.stop_reason == expected_reason
    outputs = [harness.run_cycle(**inputs) for _ in range(11)]
    assert (outputs[8], outputs[10]) == (None, FORWARD)


def test_clock_skew_is_reported_without_stopping_robot():
    harness, skew_seconds = GuardHarness(), -96 * 86400
    assert all(harness.run_cycle(skew_seconds=skew_seconds) for _ in range(5))
    assert harness.guard.sensors.skew_warning.startswith("odom is stamped 96 days behind scan")
    assert harness.run_cycle(skew_seconds=skew_seconds, obstacles=[(0.3, 0)]) is None
