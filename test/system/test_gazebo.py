"""Missions in real, headless Gazebo. ``make test-gazebo`` installs it and runs these."""

import contextlib
import json
import math
import uuid

import psutil
import pytest
from gazebo_client import GazeboClient
from support import RESCUE_FORMULA, get_actions, get_truths

from adaptive_robot import Scenario, play
from adaptive_robot.errors import InputError
from adaptive_robot.gazebo.installation import find_gazebo
from adaptive_robot.records.types import Blockage, GuardStatus, Truth

pytest.importorskip("rclpy", reason="ROS 2 is not installed")
try:
    find_gazebo()
except InputError:
    pytest.skip("Gazebo is not installed: run 'make test-gazebo'", allow_module_level=True)

from mission_process import wait_until

from adaptive_robot.robot.messages import read_pose

HEADLESS = ("--backend", "gazebo", "--headless", "--speed", "inf")
WALKING_PLUGIN = """
<plugin filename="gz-sim-velocity-control-system" name="gz::sim::systems::VelocityControl">
  <initial_linear>0.12 0 0</initial_linear>
</plugin>"""


@pytest.fixture
def gazebo_client(monkeypatch):
    monkeypatch.setenv("GZ_PARTITION", uuid.uuid4().hex)
    with contextlib.closing(GazeboClient()) as gazebo_client:
        yield gazebo_client


@pytest.fixture
def start_rescue(start_mission, client, gazebo_client):
    """Return a function that starts a rescue of one victim after calling ``prepare``."""

    def start_rescue(victim, *changes, prepare=lambda: None, speed="inf"):
        deterministic = ["events=[]", "world.fires=[]", "world.ignite=0", "world.failure=0"]
        task = [
            f"goals={json.dumps({'rescue': {'achieve': RESCUE_FORMULA}})}",
            f"world.victims=[{victim}]",
        ]
        settings = [
            argument
            for change in (*deterministic, *task, *changes)
            for argument in ("--set", change)
        ]
        mission = start_mission("clinic", *HEADLESS, *settings, "--no-autostart", "--speed", speed)
        wait_until(lambda: client.guard_diagnostic == "waiting for the 'start' service", 120)
        gazebo_client.connect_to_server()
        prepare()
        client.call_service("start")
        return mission

    return start_rescue


def assert_achieved(mission):
    assert mission.wait_for_exit() == 0
    assert (
        mission.run_directory.read_summary().items()
        >= {"status": "achieved", "collisions": 0}.items()
    )


def get_poses(client):
    return [read_pose(odometry.pose.pose) for odometry in client.odometry]


def test_default_mission_uses_only_loopback_and_leaves_no_process(start_mission, gazebo_client):
    mission = start_mission("clinic", *HEADLESS)
    wait_until(lambda: "step  20" in mission.stdout or "step  21" in mission.stdout, 120)
    processes = mission.process.children(recursive=True)
    for socket in (socket for process in processes for socket in process.net_connections("tcp")):
        assert socket.laddr.ip == "127.0.0.1"
    assert_achieved(mission)
    assert not mission.read_records(Blockage)
    assert not psutil.wait_procs(processes, timeout=5)[1]


def test_mission_runs_from_an_occupancy_map_alone(start_mission, gazebo_client, public_maps):
    occupancy = str(public_maps / "turtlebot3_world" / "map.yaml")
    world = {"map": {"occupancy": occupancy}, "ambulances": 1, "victims": 2, "fires": 2}
    assert_achieved(
        start_mission({"format": 1, "domain": "rescue", "steps": 400, "world": world}, *HEADLESS)
    )


def test_robot_reroutes_around_a_box_without_contact(start_rescue, client, gazebo_client):
    mission = start_rescue("ward_a", "world.ambulances=[entrance]", speed="10")
    wait_until(lambda: client.position[1] > 1.5)
    gazebo_client.spawn_box("box", 1.4, 3.4, (0.5, 0.5, 0.5))
    assert_achieved(mission)
    assert "the way between lobby_south and lobby_north is blocked" in mission.stdout
    assert {"turn back", "move to pharmacy"} <= set(get_actions(mission.read_records()))
    assert min(math.dist(pose.point, (1.4, 3.4)) for pose in get_poses(client)) > 0.25 + 0.2
    assert min(odometry.twist.twist.linear.x for odometry in client.odometry) > -0.02


def test_robot_waits_for_a_crossing_pedestrian(start_rescue, client, gazebo_client):
    def spawn_pedestrian():
        gazebo_client.spawn_box("pedestrian", 0.95, 1.75, (0.3, 0.3, 1.7), WALKING_PLUGIN)

    mission = start_rescue("lobby_north", "robots.0.model=turtlebot4", prepare=spawn_pedestrian)
    assert_achieved(mission)
    assert any(status.obstacle for status in mission.read_records(GuardStatus))
    assert not mission.read_records(Blockage)


def test_robot_retries_the_only_door_until_it_opens(start_rescue, gazebo_client):
    mission = start_rescue(
        "ward_a",
        "robots.0.model=turtlebot3_waffle_pi",
        prepare=lambda: gazebo_client.spawn_box("door", 1.4, 5.3, (0.8, 0.05, 1.0)),
    )
    wait_until(lambda: len(mission.read_records(Blockage)) >= 2)
    gazebo_client.remove_model("door")
    assert_achieved(mission)


def test_collisions_come_from_the_contact_sensor(start_rescue, gazebo_client):
    mission = start_rescue(
        "ward_a",
        "steps=8",
        prepare=lambda: gazebo_client.spawn_box("kerb", 1.4, 1.5, (0.6, 0.1, 0.08)),
    )
    assert mission.wait_for_exit() == 1
    assert mission.run_directory.read_summary()["collisions"] >= 1
    assert not any(status.obstacle for status in mission.read_records(GuardStatus))


def test_slip_turns_the_robot(start_rescue, client):
    mission = start_rescue(
        "ward_a", "world.failure=1", "steps=2", f"robots.0.heading={math.pi / 2}"
    )
    assert mission.wait_for_exit() == 1
    assert max(abs(pose.yaw - math.pi / 2) for pose in get_poses(client)) > 0.2
    assert math.dist(client.position, (1.4, 0.8)) < 0.05


def test_props_follow_the_world_and_are_invisible_to_the_lidar(start_rescue, client, gazebo_client):
    def count_models(kind):
        return sum(name.startswith(kind) for name in gazebo_client.list_models())

    mission = start_rescue("lobby_south", "world.cease=0", "world.spread=0", speed="4")
    assert (count_models("victim"), count_models("ambulance"), count_models("fire")) == (1, 2, 0)
    client.inject_event("fires: [lab, office]")
    wait_until(lambda: count_models("fire") == 2)
    wait_until(lambda: (count_models("victim"), count_models("passenger")) == (0, 1))
    assert_achieved(mission)
    assert not any(status.obstacle for status in mission.read_records(GuardStatus))


def test_mission_survives_a_reset_and_a_killed_gazebo(start_rescue, client, gazebo_client):
    mission = start_rescue("ward_a", speed="10")
    wait_until(lambda: client.position[1] > 2.5)
    # While it is being stepped, Gazebo may drop a reset, or hang on it.
    # A suspended node blocks the clock only until it is restarted, so three are suspended in turn.
    mission.suspend_node("executor")
    wait_until(lambda: "executor is silent" in client.guard_diagnostic)
    mission.suspend_node("analyzer")
    gazebo_client.reset_world()
    mission.suspend_node("planner")
    wait_until(lambda: "the pose jumped" in mission.stdout)
    wait_until(lambda: client.position[1] > 3.5)
    node = mission.find_nodes()["gazebo"]
    children = node.children(recursive=True)
    node.kill()
    wait_until(lambda: all(not c.is_running() or c.status() == "zombie" for c in children), 5)
    assert_achieved(mission)
    steps = [truth.moment.step for truth in mission.read_records(Truth)]
    assert steps == list(range(len(steps)))


def test_policy_is_driven_through_slips_without_contact(start_mission, gazebo_client):
    changes = ["world.slip=0.2", "goals.safe.maintain=P(F collision) <= 1"]
    mission = start_mission("passages", *HEADLESS, *(f"--set={change}" for change in changes))
    assert mission.wait_for_exit() == 0
    played = get_truths(play(Scenario("passages", changes).mission()))
    assert [truth.state for truth in mission.read_records(Truth)] == [
        truth.state for truth in played
    ]
    summary = mission.run_directory.read_summary()
    assert summary["collisions"] > summary["contacts"] == 0


def test_two_robots_share_a_corridor_without_contact(start_mission):
    changes = ["robots=[{start: office}, {start: ward_a}]", "planner.strategy=greedy", "events=[]"]
    changes += ["world.victims=[office, ward_a]", "world.ambulances=[entrance]"]
    changes += ["goals.shelter.active=false", "goals.rescue.active=true", "world.fires=[]"]
    mission = start_mission("clinic", *HEADLESS, *(f"--set={change}" for change in changes))
    assert mission.wait_for_exit() == 0
    summary = mission.run_directory.read_summary()
    assert (summary["rescued"], summary["contacts"]) == (2, 0)
    assert all(robot["distance_m"] > 4 for robot in summary["robots"].values())
