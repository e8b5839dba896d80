"""The mission time of a team whose robots have independent clocks."""

from adaptive_robot.records.types import RobotPose
from adaptive_robot.world.team_clock import TeamClock


def create_poses(*robot_clocks):
    return [RobotPose(robot_clock, 0, 0, 0) for robot_clock in robot_clocks]


def get_mission_times(team_clock, *readings):
    """Return the mission time after each reading, which holds one clock value for each robot."""
    return [team_clock.update_time(create_poses(*reading)) for reading in readings]


def test_late_start_of_one_robot_uses_no_mission_time():
    clock = TeamClock(2)
    assert get_mission_times(clock, (600, 0), (605, 0), (606, 1), (608, 3)) == [0, 0, 0, 2]
    restarted_clock = TeamClock(2)
    restarted_clock.restore_state(2, create_poses(608, 3))
    assert get_mission_times(restarted_clock, (609, 4)) == [3]


def test_time_advances_after_leading_clock_stops():
    readings = (1, 2), (51, 2), (51, 3), (51, 8), (56, 9)
    assert get_mission_times(TeamClock(2), *readings) == [0, 50, 50, 54, 55]


def test_time_starts_after_join_timeout_if_one_robot_never_starts():
    readings = (0, 0), (1, 0), (30, 0), (31, 0), (35, 0)
    assert get_mission_times(TeamClock(2), *readings) == [0, 0, 0, 0, 4]


def test_shared_simulator_clock_is_used_without_offset():
    assert get_mission_times(TeamClock(2), (0, 0), (0.5, 0.5), (1, 1)) == [0, 0.5, 1]
