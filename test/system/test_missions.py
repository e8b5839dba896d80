"""Complete missions, as real processes over DDS."""

import json
import math
import os
import socket

import pytest
from support import create_public_map_scenario, create_ring_scenario, get_actions, get_truths

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from mission_process import list_sockets, wait_until
from nav_msgs.msg import OccupancyGrid
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from visualization_msgs.msg import MarkerArray

from adaptive_robot.compilation import can_compile
from adaptive_robot.loop.episode import play
from adaptive_robot.records.types import Decision, ExecutionReport, Truth
from adaptive_robot.ros import topics
from adaptive_robot.scenario.scenario import Scenario

SHORT_STEPS = {"step_seconds": 2}


def assert_matches_in_process_run(mission):
    """Assert that the recorded scenario gives the same actions and states without ROS."""
    if can_compile():
        played = list(play(Scenario(mission.run_directory.scenario_path).mission()))
        assert get_actions(mission.read_records()) == get_actions(played)
        assert [t.state for t in mission.read_records(Truth)] == [
            t.state for t in get_truths(played)
        ]


def test_default_mission_has_a_slip_a_surprise_and_a_goal_change(start_mission):
    mission = start_mission("clinic", "--speed", "inf")
    assert mission.wait_for_exit() == 0
    for expected in (
        "slip  ",
        "fell off the robot",
        "the goals change to: rescue",
        "Mission achieved",
    ):
        assert expected in mission.stdout
    summary = mission.run_directory.read_summary()
    assert (
        summary.items()
        >= {"status": "achieved", "victims": 4, "rescued": 4, "collisions": 0}.items()
    )
    assert summary["distance_m"] > 30
    assert 0 < summary["reaction_ms"]["median"] <= summary["reaction_ms"]["p99"]
    assert_matches_in_process_run(mission)


@pytest.mark.parametrize(
    ("name", "graph", "model"),
    [
        ("depot", "depot_graph.geojson", "turtlebot4"),
        ("tb3_sandbox", "turtlebot3_graph.geojson", "turtlebot3_burger"),
    ],
)
def test_rescue_runs_on_a_nav2_map(start_mission, public_maps, name, graph, model):
    mission = start_mission(
        create_public_map_scenario(public_maps, name, graph, model),
        "--speed",
        "inf",
        "--seed",
        "1",
        "--json",
    )
    assert mission.wait_for_exit() == 0
    assert json.loads(mission.stdout).items() >= {"status": "achieved", "collisions": 0}.items()
    assert_matches_in_process_run(mission)


def test_random_graph_is_driven_until_the_time_limit(start_mission):
    mission = start_mission("robustness", "--speed", "inf", "--set", "steps=8", "--json")
    assert mission.wait_for_exit() == 1
    assert json.loads(mission.stdout).items() >= {"status": "out_of_time", "steps": 8}.items()
    assert_matches_in_process_run(mission)


def test_injected_fire_and_goal_change_the_actions(start_mission, client):
    mission = start_mission(create_ring_scenario(world=SHORT_STEPS, steps=200), "--speed", "3")
    wait_until(lambda: client.position[0] > 0.2)
    client.inject_event("fires: [hall]")
    wait_until(lambda: "turn back" in get_actions(mission.read_records()))
    assert [
        r.action for r in mission.read_records(ExecutionReport) if r.outcome == "abandoned"
    ] == ["move to hall"]

    client.inject_event("goals: {park: {achieve: F at(yrad)}}")
    wait_until(lambda: "world/inject:1: goals.park.achieve: unknown place 'yrad'" in mission.stderr)
    client.inject_event("goals: {park: {achieve: F at(yard)}}")
    assert mission.wait_for_exit() == 0
    assert math.dist(client.position, (0, -1.5)) < 0.02
    assert max(odometry.pose.pose.position.x for odometry in client.odometry) < 0.8
    assert mission.run_directory.read_summary()["goals"] == {
        "park": {"verdict": "met", "holds": True}
    }


def test_simulator_publishes_standard_topics_only_under_sim(start_mission, client):
    scans, clocks = (
        client.collect_messages(LaserScan, "/sim/scan"),
        client.collect_messages(Clock, "/clock"),
    )
    mission = start_mission("clinic", "--speed", "2", "--dashboard")
    wait_until(lambda: client.is_commanded_to_move and scans and clocks)
    late_maps = client.collect_messages(OccupancyGrid, "/sim/map", topics.create_latched_qos(1))
    assert wait_until(lambda: late_maps)[0].info.width == 228
    assert len(scans[0].ranges) == 360
    assert min(scans[0].ranges) == pytest.approx(0.7, abs=0.1)

    names = {
        "world",
        "monitor",
        "analyzer",
        "planner",
        "executor",
        "knowledge",
        "guard",
        "watchdog",
    }
    assert mission.find_nodes().keys() == names | {"kinematic", "dashboard"}
    for node in mission.find_nodes().values():
        assert {socket.laddr.ip for socket in list_sockets(node)} == {"127.0.0.1"}
        assert (node.ppid(), os.getsid(node.pid)) == (mission.process.pid, node.pid)
    outside = {
        name for name, _ in client.node.get_topic_names_and_types() if not name.startswith("/sim/")
    }
    assert outside <= {"/clock", "/diagnostics", "/parameter_events", "/rosout"}
    drivers = {info.node_name for info in client.node.get_publishers_info_by_topic("/sim/cmd_vel")}
    assert drivers == {"guard", "watchdog"}


def test_nodes_are_forked_from_one_interpreter(start_mission, write_file, tmp_path):
    log_path = tmp_path / "interpreters.log"
    hook = f"import sys; print(*sys.orig_argv[1:3], file=open({str(log_path)!r}, 'a'), flush=True)"
    hook_directory = write_file(hook, "path/sitecustomize.py").parent
    mission = start_mission(
        create_ring_scenario(world=SHORT_STEPS, steps=1, planner={"strategy": "greedy"}),
        "--speed=inf",
        PYTHONPATH=f"{hook_directory}:{os.environ.get('PYTHONPATH', '')}",
    )
    assert mission.wait_for_exit() == 1
    assert mission.run_directory.read_summary()["status"] == "out_of_time"
    assert log_path.read_text() == "-m adaptive_robot\n-m adaptive_robot.ros.forking\n"


def test_markers_are_published_for_rviz(start_mission, client):
    marker_arrays = client.collect_messages(
        MarkerArray, "/sim/markers", topics.create_latched_qos(1)
    )
    start_mission("clinic", "--no-autostart")
    markers = wait_until(lambda: marker_arrays)[0].markers
    groups = {"routes", "places", "robot", "fire", "victim", "ambulance"}
    assert {marker.ns for marker in markers[1:]} == groups
    crosses = {(m.pose.position.x, m.pose.position.y) for m in markers if m.ns == "ambulance"}
    assert crosses == {(1.4, 0.8), (8.4, 0.7)}


def test_simulated_robot_publishes_tf(start_mission, client):
    message_type = pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs is not installed").TFMessage
    static_messages = client.collect_messages(
        message_type, "/sim/tf_static", topics.create_latched_qos(1)
    )
    dynamic_messages = client.collect_messages(message_type, "/sim/tf")
    start_mission("clinic")
    transforms = (
        wait_until(lambda: static_messages)[0].transforms
        + wait_until(lambda: dynamic_messages)[0].transforms
    )
    links = {(t.header.frame_id, t.child_frame_id): t.transform.translation.x for t in transforms}
    assert links == pytest.approx(
        {("map", "odom"): 0, ("odom", "base_link"): 1.4, ("base_link", "base_scan"): -0.032}
    )


def test_mission_runs_without_numba_and_logs_the_cause_once(start_mission, write_file):
    stub_directory = write_file("raise AttributeError('no Tracer')", "path/numba.py").parent
    path = f"{stub_directory}:{os.environ.get('PYTHONPATH', '')}"
    mission = start_mission(
        create_ring_scenario(world=SHORT_STEPS), "--speed", "inf", PYTHONPATH=path
    )
    assert mission.wait_for_exit() == 0
    assert (
        mission.stderr.count("'numba>=") == mission.stderr.count("AttributeError: no Tracer") == 1
    )
    assert get_actions(mission.read_records(Decision)) == [
        "move to hall", "move to ward", "load", "move to hall", "move to base", "drop",
    ]  # fmt: skip


def test_second_mission_is_rejected_only_in_the_same_namespace(start_mission, client):
    first = start_mission(
        create_ring_scenario(world=SHORT_STEPS), "--no-autostart", "--speed", "inf"
    )
    wait_until(lambda: "waiting for the 'start' service" in client.guard_diagnostic)
    second = start_mission("clinic")
    assert second.wait_for_exit() == 2
    assert "another mission is running in /sim" in second.stderr
    assert not second.run_directory.path.exists()

    assert (
        start_mission(
            create_ring_scenario(world=SHORT_STEPS), "--namespace", "other", "--speed", "inf"
        ).wait_for_exit()
        == 0
    )
    assert client.position == (0, 0)
    client.call_service("start")
    assert first.wait_for_exit() == 0
    assert_matches_in_process_run(first)


def test_speed_limit_in_a_parameter_file_applies_in_the_sim_namespace(start_mission, write_file):
    parameters = write_file("guard: {ros__parameters: {max_speed: 0.01}}", "parameters.yaml")
    options = ["--speed", "inf", "--set", "steps=2", "--params-file", str(parameters)]
    mission = start_mission(create_ring_scenario(world={"step_seconds": 4}), *options)
    assert mission.wait_for_exit() == 1
    assert "sets max_speed=0.01 for /sim/guard" in mission.stdout
    assert 0 < mission.run_directory.read_summary()["distance_m"] <= 0.01 * 2 * 4


def test_discovery_server_from_the_environment_is_never_contacted(start_mission):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.setblocking(False)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        mission = start_mission(
            create_ring_scenario(world=SHORT_STEPS), "--speed", "inf", ROS_DISCOVERY_SERVER=address
        )
        assert mission.wait_for_exit() == 0
        with pytest.raises(BlockingIOError):
            server.recv(1)
