"""A real robot's pose estimate, fault reasons and mission time."""

import math

import pytest
from support import create_ring_scenario, load_mission

from adaptive_robot.core.geometry import Pose
from adaptive_robot.loop.hardware_state import HardwareState
from adaptive_robot.records.types import GuardStatus, OdometryOrigin, RecoverySnapshot
from adaptive_robot.robot.localiser import PoseEstimate
from adaptive_robot.robot.odometry import OdometryReading
from adaptive_robot.scenario.scenario import Scenario

GUARD_RELEASED = GuardStatus(0, True, False, "")
DEAD_RECKONING_ROBOT = {"localisation": "dead_reckoning", "start": "hall"}


def create_hardware_state(robot=None, uses_stamp_time=False) -> HardwareState:
    return HardwareState(
        load_mission(create_ring_scenario(robot=robot)),
        uses_stamp_time=uses_stamp_time,
        uses_nav2=False,
    )


def feed_odometry(hardware: HardwareState, start_time, end_time, stamp_offset=0.0):
    """Send readings at 10 Hz of a robot that drives along the odometry x axis at 0.2 m/s."""
    for index in range(round(10 * start_time), round(10 * end_time) + 1):
        now = index / 10
        hardware.handle_odometry(OdometryReading(stamp_offset + now, now, Pose(0.02 * index, 0, 0)))


def test_delayed_fix_is_propagated_from_its_stamp():
    hardware = create_hardware_state()
    feed_odometry(hardware, 0, 1)
    assert "waiting for amcl_pose" in hardware.get_fault_reason(1)
    hardware.localiser.handle_pose_estimate(PoseEstimate(0.55, 1, Pose(5, 5, math.pi / 2)))
    feed_odometry(hardware, 1.1, 2)
    assert hardware.get_fault_reason(2) == ""
    assert hardware.robot_pose.pose == pytest.approx((5, 5 + 0.2 * 1.45, math.pi / 2))


def test_fix_stamped_by_another_clock_uses_receipt_time():
    hardware = create_hardware_state()
    feed_odometry(hardware, 0, 1, stamp_offset=-96 * 86400)
    hardware.localiser.handle_pose_estimate(PoseEstimate(1, 1, Pose(5, 5, 0)))
    assert hardware.localiser.pose == pytest.approx((5, 5, 0))


@pytest.mark.parametrize(
    ("fix", "expected_reason"),
    [
        (PoseEstimate(1, 1, Pose(0.2, 0, 0), position_std=2), "too uncertain"),
        (PoseEstimate(1, 1, Pose(0.2, 0, 0), yaw_std=math.nan), "too uncertain"),
        (PoseEstimate(1, 1, Pose(math.nan, 0, 0)), "the pose is lost"),
        (PoseEstimate(1, 1, Pose(2, 0, 0)), "the pose jumped"),
    ],
)
def test_invalid_fix_is_a_fault_until_valid_fix_arrives(fix, expected_reason):
    hardware = create_hardware_state()
    hardware.localiser.handle_pose_estimate(PoseEstimate(0, 0, Pose(0, 0, 0), 0.5, 0.26))
    feed_odometry(hardware, 0, 1)
    assert hardware.get_fault_reason(1) == ""
    hardware.localiser.handle_pose_estimate(fix)
    assert expected_reason in hardware.get_fault_reason(1)
    hardware.localiser.handle_pose_estimate(PoseEstimate(1, 2, Pose(0.21, 0, 0)))
    assert hardware.get_fault_reason(3.1) == ""


def test_silent_localiser_is_a_fault():
    hardware = create_hardware_state()
    hardware.localiser.handle_pose_estimate(PoseEstimate(0, 0, Pose(0, 0, 0)))
    feed_odometry(hardware, 0, 7)
    assert hardware.get_fault_reason(7) == ""
    feed_odometry(hardware, 7.1, 8)
    assert "amcl_pose was silent" in hardware.get_fault_reason(8)


def test_dead_reckoning_follows_odometry_reset_but_loses_pose_on_jump():
    hardware = create_hardware_state(DEAD_RECKONING_ROBOT)
    feed_odometry(hardware, 0, 5)
    hardware.handle_odometry(OdometryReading(0, 5.1, Pose(0, 0, 0)))
    assert (hardware.get_fault_reason(5.1), hardware.localiser.pose) == ("", (1, 0, 0))
    hardware.handle_odometry(OdometryReading(0.1, 5.2, Pose(-2, 0, 0)))
    assert "the pose is lost" in hardware.get_fault_reason(5.2)


def test_restored_dead_reckoning_uses_recorded_odometry_origin():
    hardware = create_hardware_state(DEAD_RECKONING_ROBOT)
    hardware.restore_state(RecoverySnapshot({}, odometry_origin=OdometryOrigin(0, (1, 0, 0))))
    feed_odometry(hardware, 4, 5)
    assert hardware.robot_pose.pose == pytest.approx((2, 0, 0))


@pytest.mark.parametrize("uses_stamp_time", [False, True])
def test_clock_starts_with_mission_and_ignores_stamp_jumps(uses_stamp_time):
    hardware = create_hardware_state(DEAD_RECKONING_ROBOT, uses_stamp_time)
    feed_odometry(hardware, 0, 1)
    assert hardware.robot_pose.clock == 0
    hardware.handle_guard_status(GUARD_RELEASED)
    feed_odometry(hardware, 1.1, 2)
    feed_odometry(hardware, 2.1, 3, stamp_offset=1e6)
    feed_odometry(hardware, 3.1, 4, stamp_offset=-50)
    assert hardware.robot_pose.clock == pytest.approx(2.8 if uses_stamp_time else 3)
    silent_pose = hardware.get_pose_without_odometry(10)
    if uses_stamp_time:
        assert silent_pose is None
    else:
        assert silent_pose.clock == pytest.approx(9)


def test_stalled_simulation_clock_is_a_fault():
    hardware = create_hardware_state(DEAD_RECKONING_ROBOT, uses_stamp_time=True)
    for index in range(30):
        hardware.handle_odometry(OdometryReading(0, index / 10, Pose(0, 0, 0)))
    assert "stands still" in hardware.get_fault_reason(3)


@pytest.mark.parametrize(
    ("point", "expected_reason"),
    [
        ((1.6, 1.0), ""),
        ((2.4, 3.3), "in a wall"),
        ((50, 0), "in a wall"),
        ((5.1, 2.8), "not clear"),
    ],
)
def test_start_pose_without_clear_path_to_route_is_a_fault(point, expected_reason):
    hardware = HardwareState(Scenario("clinic").mission(), uses_stamp_time=False, uses_nav2=False)
    hardware.localiser.handle_pose_estimate(PoseEstimate(0, 0, Pose(*point, 0)))
    feed_odometry(hardware, 0, 0)
    if expected_reason:
        assert expected_reason in hardware.get_fault_reason(0)
    else:
        assert hardware.get_fault_reason(0) == ""
