"""The hardware back end on a fake base, including failures that users report from real robots."""

import itertools
import math
import os
import signal
import time

import pytest
from support import CORRIDOR_SCENARIO, create_ring_scenario, get_actions

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from geometry_msgs.msg import Pose as PoseMessage
from geometry_msgs.msg import PoseArray, Twist, TwistStamped
from mission_process import COMMAND, wait_until
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String

from adaptive_robot.core.geometry import Pose, Velocity
from adaptive_robot.records.types import Blockage, Decision, Truth
from adaptive_robot.robot.messages import write_pose
from adaptive_robot.ros import topics

HARDWARE = ("--backend", "hardware")
AUTOSTART = (*HARDWARE, "--autostart")
SIM_TIME = (*AUTOSTART, "--use-sim-time")
SHORT_SCENARIO = create_ring_scenario(world={"step_seconds": 2}, steps=300)


def assert_achieved(mission, base):
    assert mission.wait_for_exit() == 0
    assert base.is_stopped
    assert base.robot.collision_count == 0


def assert_no_commands(base):
    base.wait_for_elapsed(0.6)
    command_count = len(base.commands)
    base.wait_for_elapsed(0.6)
    assert len(base.commands) == command_count


def test_default_mission_starts_from_an_arbitrary_pose(start_mission, start_fake_base):
    base = start_fake_base(
        "clinic", pose=Pose(3.0, 1.8, 2.0), lidar="LDS-02", command_type=Twist, speed=12
    )
    mission = start_mission("clinic", *SIM_TIME)
    assert_achieved(mission, base)
    for expected in ("Virtual hazards", "fires at", "7% of actions fail", "time limit is 20 min"):
        assert expected in mission.stdout


def test_signal_to_both_guard_and_watchdog_stops_the_base(start_mission, start_fake_base):
    base = start_fake_base(CORRIDOR_SCENARIO)
    mission = start_mission(CORRIDOR_SCENARIO, *AUTOSTART)
    for signal_number in (signal.SIGHUP, signal.SIGUSR1):
        wait_until(lambda: base.robot.command.linear > 0)
        nodes = mission.find_nodes()
        for name in ("guard", "watchdog"):
            nodes[name].send_signal(signal_number)
        wait_until(lambda: base.is_stopped, 0.5)


def test_robot_waits_for_each_precondition_and_logs_the_missing_one(
    start_mission, start_fake_base, client
):
    mission = start_mission(CORRIDOR_SCENARIO, *HARDWARE)
    wait_until(lambda: "waiting for odom" in mission.stdout)
    base = start_fake_base(
        CORRIDOR_SCENARIO,
        command_type=None,
        muted_topics={"scan", "amcl_pose"},
        qos=topics.RELIABLE_QOS,
    )
    for diagnostic, remedy in (
        ("docked TurtleBot4", lambda: base.muted_topics.remove("scan")),
        ("nothing subscribes to /cmd_vel", lambda: base.subscribe_to_commands(Twist)),
        ("waiting for amcl_pose", lambda: base.muted_topics.remove("amcl_pose")),
        ("waiting for the 'start' service", lambda: client.call_service("start", "")),
    ):
        wait_until(
            lambda text=diagnostic: text in client.guard_diagnostic and text in mission.stdout
        )
        assert set(base.robot.trajectory) == {(0, 0, 0)}
        assert len(mission.read_records(Truth)) <= 1
        remedy()
        wait_until(lambda text=diagnostic: text not in client.guard_diagnostic)
    wait_until(lambda: base.is_driving)


def test_suspended_or_killed_node_stops_the_robot_within_half_a_second(
    start_mission, start_fake_base
):
    base = start_fake_base(CORRIDOR_SCENARIO)
    mission = start_mission(CORRIDOR_SCENARIO, *AUTOSTART)
    for name in ("monitor", "analyzer", "planner", "executor", "guard", "watchdog", "hardware"):
        wait_until(lambda: base.is_driving)
        node = mission.find_nodes()[name]
        node.suspend()
        wait_until(lambda: base.is_stopped, 0.5)
        node.resume()
        wait_until(lambda: base.is_driving)
        node.kill()
        wait_until(lambda: base.is_stopped, 0.5)
        wait_until(lambda name=name, node=node: mission.find_nodes().get(name, node) != node)
    wait_until(lambda: base.is_driving)


def test_guard_stops_reports_the_reason_and_releases_the_robot(
    start_mission, start_fake_base, client
):
    base = start_fake_base(CORRIDOR_SCENARIO)
    mission, robot = start_mission(CORRIDOR_SCENARIO, *AUTOSTART, "--max-speed", "0.15"), base.robot

    def set_box(is_present):
        base.callbacks.append(lambda: robot.set_box("box", is_present and (robot.pose.x + 0.5, 0)))

    def set_covariance(covariance):
        base.covariance = covariance
        base.callbacks.append(robot.force_next_fix)

    for reason, trigger, recover in (
        (
            "stopped until",
            lambda: client.call_service("stop", ""),
            lambda: client.call_service("start", ""),
        ),
        ("an obstacle", lambda: set_box(True), lambda: set_box(None)),
        ("scan is stale", lambda: base.muted_topics.add("scan"), base.muted_topics.clear),
        ("odom is stale", lambda: base.muted_topics.add("odom"), base.muted_topics.clear),
        ("the pose is lost", lambda: set_covariance(9.0), lambda: set_covariance(0.01)),
    ):
        wait_until(lambda: base.is_driving)
        trigger()
        wait_until(lambda: base.is_stopped, 1.0)
        wait_until(
            lambda reason=reason: reason in client.guard_diagnostic and reason in mission.stdout, 2
        )
        assert_no_commands(base)
        recover()
    wait_until(lambda: base.is_driving)
    speeds = [command.twist.linear.x for command in base.commands]
    assert max(speeds) == 0.15
    assert max(b - a for a, b in itertools.pairwise(speeds)) <= 0.1 + 1e-6
    assert abs(base.commands[-1].header.stamp.sec - time.time()) < 2


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_the_robot_and_leaves_no_process(
    start_mission, start_fake_base, signal_number
):
    base = start_fake_base(CORRIDOR_SCENARIO, command_type=Twist)
    mission = start_mission(CORRIDOR_SCENARIO, *AUTOSTART)
    wait_until(lambda: base.is_driving and mission.find_nodes())
    os.killpg(mission.process.pid, signal_number)
    assert mission.wait_for_exit(10) == 1
    assert base.is_stopped


def test_unbounded_search_blocks_neither_driving_nor_the_mission(start_mission, start_fake_base):
    base = start_fake_base(SHORT_SCENARIO, speed=5)
    mission = start_mission(
        SHORT_SCENARIO, *SIM_TIME, "--set", "planner={simulations: 1000000000, deadline: 3600}"
    )
    assert_achieved(mission, base)
    assert "is silent" not in mission.stdout.partition("lets the robot go")[2]


def test_sim_time_applies_to_all_nodes_and_a_missing_clock_is_reported(
    start_mission, start_fake_base, client, write_file
):
    base = start_fake_base(CORRIDOR_SCENARIO)
    parameters = write_file("/planner: {ros__parameters: {use_sim_time: true}}", "parameters.yaml")
    mission = start_mission(CORRIDOR_SCENARIO, *AUTOSTART, "--params-file", str(parameters))
    wait_until(lambda: "nothing publishes /clock" in client.guard_diagnostic)
    assert all(
        client.get_parameter(f"/{name}", "use_sim_time").bool_value for name in mission.find_nodes()
    )
    assert not base.is_driving

    clock = client.node.create_publisher(Clock, "/clock", 10)
    wait_until(lambda: base.is_driving)
    assert clock.get_subscription_count() == 0  # so a clock at 1 kHz costs nothing


def test_robot_stops_and_recovers_after_a_simulator_reset(start_mission, start_fake_base):
    base = start_fake_base(SHORT_SCENARIO, speed=5)
    mission, robot = start_mission(SHORT_SCENARIO, *SIM_TIME), base.robot
    wait_until(lambda: robot.pose.x > 1.4)

    def reset_simulator():
        robot.teleport_to(Pose(0, 0, 0))
        robot.odometry, robot.clock = Pose(0, 0, 0), 0.0

    base.callbacks.append(reset_simulator)
    wait_until(lambda: base.is_stopped, 0.5)
    assert_achieved(mission, base)
    assert "the clock jumped" in mission.stdout
    assert math.dist(robot.pose.point, (0, 0)) < 0.2
    clocks = [truth.moment.clock for truth in mission.read_records(Truth)]
    assert clocks == sorted(clocks)


def test_odometry_clock_skew_is_reported_and_tolerated(start_mission, start_fake_base, client):
    base = start_fake_base(CORRIDOR_SCENARIO, lidar="RPLIDAR")
    base.odometry_skew = -96 * 86400
    mission = start_mission(CORRIDOR_SCENARIO, *AUTOSTART)
    wait_until(lambda: base.robot.pose.x > 0.6)
    messages = {status.message for report in client.diagnostics for status in report.status}
    assert any("odom is stamped 96 days behind scan" in message for message in messages)
    assert "96 days behind" in mission.stdout


def test_namespaces_and_remappings_isolate_robots(start_mission, start_fake_base, client):
    names = ["cmd_vel:=wheels", "scan:=/lidar_b"]
    root, a = start_fake_base(CORRIDOR_SCENARIO), start_fake_base(CORRIDOR_SCENARIO, namespace="a")
    b = start_fake_base(CORRIDOR_SCENARIO, namespace="b", remappings=names, command_type=Twist)
    start_mission(CORRIDOR_SCENARIO, *AUTOSTART, "--namespace", "a")
    wait_until(lambda: a.is_driving)
    assert not b.commands
    start_mission(
        CORRIDOR_SCENARIO, *AUTOSTART, "--namespace", "b", "--remap", names[0], "--remap", names[1]
    )
    wait_until(lambda: b.is_driving)
    client.call_service("stop", "/a")
    wait_until(lambda: a.is_stopped, 0.5)
    start_x = b.robot.pose.x
    wait_until(lambda: b.robot.pose.x > start_x + 0.2)
    assert a.is_stopped
    assert not root.commands


def test_command_type_follows_the_base_despite_another_subscriber(
    start_mission, start_fake_base, client
):
    client.collect_messages(TwistStamped, "/cmd_vel")
    mission = start_mission(CORRIDOR_SCENARIO, *AUTOSTART)
    wait_until(lambda: "waiting for odom" in client.guard_diagnostic)
    base = start_fake_base(CORRIDOR_SCENARIO, command_type=Twist)
    wait_until(lambda: base.is_driving)
    mission.find_nodes()["guard"].suspend()
    wait_until(lambda: base.is_stopped, 0.5)


def test_remote_guard_serves_consecutive_missions(
    start_mission, start_process, start_fake_base, client
):
    base = start_fake_base(CORRIDOR_SCENARIO)
    guard = start_process(lambda _: [*COMMAND, "guard", "--max-speed", "0.12"])
    wait_until(lambda: client.guard_diagnostic == "waiting for a mission")
    for _ in range(2):
        mission = start_mission(CORRIDOR_SCENARIO, *HARDWARE, "--remote-guard")
        wait_until(lambda: client.guard_diagnostic == "waiting for the 'start' service")
        assert base.is_stopped
        client.call_service("start", "")
        wait_until(lambda: base.robot.command.linear == 0.12)
        assert not {"guard", "watchdog"} & mission.find_nodes().keys()
        for process in (mission.process, *mission.find_nodes().values()):
            process.kill()
        wait_until(lambda: base.is_stopped, 0.5)
    assert max(command.twist.linear.x for command in base.commands) == 0.12
    guard.process.terminate()
    assert guard.wait_for_exit(10) == 0


def test_blocked_edge_survives_a_monitor_restart(start_mission, start_fake_base):
    base = start_fake_base(SHORT_SCENARIO, speed=8)
    base.callbacks.append(lambda: base.robot.set_box("box", (1.5, 0), (0.1, 0.2)))
    mission = start_mission(SHORT_SCENARIO, *SIM_TIME)
    wait_until(lambda: "turn back" in get_actions(mission.read_records(Decision)))
    mission.find_nodes()["monitor"].kill()
    assert_achieved(mission, base)
    assert len(mission.read_records(Blockage)) == 1
    assert "the way between hall and ward is blocked" in mission.stdout


def test_dead_reckoning_needs_no_amcl_and_survives_a_restart(start_mission, start_fake_base):
    scenario = create_ring_scenario(
        world={"step_seconds": 2}, robot={"localisation": "dead_reckoning"}, steps=300
    )
    base = start_fake_base(scenario, muted_topics={"amcl_pose"}, speed=6)
    mission = start_mission(scenario, *SIM_TIME)
    wait_until(lambda: base.robot.pose.x > 1.2)
    mission.find_nodes()["hardware"].kill()
    assert_achieved(mission, base)
    assert max(pose.x for pose in base.robot.trajectory) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("swerve", [False, True])
def test_slip_turns_a_real_robot_only_with_swerve(start_mission, start_fake_base, swerve):
    base = start_fake_base(SHORT_SCENARIO, speed=5)
    slip_options = ("--set", "world.failure=1", "--set", "steps=5", *["--swerve"] * swerve)
    mission = start_mission(SHORT_SCENARIO, *SIM_TIME, *slip_options)
    assert mission.wait_for_exit() == 1
    assert "slip" in mission.stdout
    assert max(pose.x for pose in base.robot.trajectory) < 0.15
    assert (max(abs(pose.yaw) for pose in base.robot.trajectory) > 0.15) == swerve


def test_rescue_completes_with_a_real_detector_and_gripper(start_mission, start_fake_base, client):
    real = ["fires", "victims", "load", "drop", "extinguish"]
    scenario = create_ring_scenario(
        world={"step_seconds": 2, "victims": 1, "real": real}, steps=900
    )
    base, mission = start_fake_base(scenario, speed=8), start_mission(scenario, *SIM_TIME)
    requests = client.collect_messages(String, "/payload/request", topics.create_latched_qos(1))
    done, failed, fires, victims = (
        client.node.create_publisher(kind, topic, qos)
        for kind, topic, qos in (
            (String, "/payload/done", 10),
            (String, "/payload/failed", 10),
            (PoseArray, "/detections/fires", topics.create_latched_qos(1)),
            (PoseArray, "/detections/victims", topics.SENSOR_QOS),
        )
    )

    def publish_detections(publisher, *points):
        poses = [PoseMessage() for _ in points]
        for point, pose in zip(points, poses, strict=True):
            write_pose(Pose(*point, 0), pose)
        wait_until(publisher.get_subscription_count)
        publisher.publish(PoseArray(poses=poses))

    def wait_for_request(verb, other_than=None):
        wait_until(lambda: requests and verb in requests[-1].data and requests[-1] != other_than)
        return requests[-1]

    publish_detections(fires, (2.1, 0.1))
    wait_until(lambda: "fire breaks out at ward" in mission.stdout)
    publish_detections(victims, (1.9, -0.1))
    done.publish(wait_for_request("extinguish ward"))
    publish_detections(fires)
    first = wait_for_request("load")
    base.wait_for_elapsed(8)
    assert (requests[-1], base.robot.command) == (first, Velocity())
    failed.publish(first)
    second = wait_for_request("load", other_than=first)
    publish_detections(victims)
    done.publish(second)
    wait_for_request("drop")
    done.publish(String(data="drop"))
    assert_achieved(mission, base)
    assert "'load' failed" in mission.stdout
