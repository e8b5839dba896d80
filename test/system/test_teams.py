"""Teams as ROS graphs, on one host and on two."""

import itertools
import json
import math
import time

import pytest
from support import PAIR_SCENARIO, get_truths, load_mission

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from mission_process import COMMAND, wait_until
from nav_msgs.msg import Odometry
from network import FAKE_BASE_COMMAND, SUBNET_DISCOVERY, read_trajectory

from adaptive_robot import RunFolder, Truth, play

OUTAGE_SECONDS = 3


def is_absent(mission, agent):
    truths = mission.read_records(Truth)
    return bool(truths and truths[-1].state["robots"][agent].get("absent"))


def test_team_matches_the_in_process_run_and_starts_together(start_mission, client):
    document = PAIR_SCENARIO | {"events": [{"at": 0, "set": {"failure": 0.2}}]}
    trajectories = [
        client.collect_messages(Odometry, f"/sim/{name}/odom") for name in ("ada", "bob")
    ]
    mission = start_mission(document, "--speed=30", "--no-autostart")
    wait_until(lambda: all(trajectories) and client.get_diagnostic("bob/planner") == "nominal")
    wait_until(
        lambda: (
            "'start'" in client.get_diagnostic("ada/guard")
            and "'start'" in client.get_diagnostic("bob/guard")
        )
    )
    client.call_service("start")
    assert mission.wait_for_exit() == 0
    played = get_truths(play(load_mission(document)))
    assert [truth.state for truth in mission.read_records(Truth)] == [
        truth.state for truth in played
    ]
    summary = mission.run_directory.read_summary()
    assert (summary["rescued"], summary["collisions"]) == (2, 0)
    assert all(robot["distance_m"] > 1.5 for robot in summary["robots"].values())
    assert "bob  decide    load" in mission.stdout


def test_team_continues_without_a_suspended_robot_and_takes_it_back(start_mission):
    mission = start_mission(PAIR_SCENARIO | {"stand_by": True, "steps": 120}, "--speed=15")
    wait_until(lambda: len(mission.read_records(Truth)) > 1)
    stages = itertools.cycle(["monitor", "analyzer", "planner", "executor"])

    def has_continued_without_bob():
        """A suspended node is soon restarted, so another one is suspended every second."""
        mission.suspend_node(f"bob/{next(stages)}")
        time.sleep(1)
        return (
            sum("absent" in truth.state["robots"][1] for truth in mission.read_records(Truth)) > 5
        )

    wait_until(has_continued_without_bob)
    assert mission.wait_for_exit() == 0
    assert not is_absent(mission, 1)
    assert mission.run_directory.read_summary().items() >= {"rescued": 2, "collisions": 0}.items()


def test_team_on_two_hosts_recovers_from_an_outage(hosts, start_process, write_file, tmp_path):
    scenario = write_file(json.dumps(PAIR_SCENARIO))
    command = [*COMMAND, "run", scenario, "--backend=hardware", "--autostart", "--use-sim-time"]
    runs = []
    for agent, parts in enumerate((["world", "ada"], ["bob"])):
        base = [*FAKE_BASE_COMMAND, scenario, agent, tmp_path / f"trail {agent}", 3]
        host_command = [*command, "--no-dashboard", *(f"--only={part}" for part in parts)]
        start_process(lambda _, n=agent, base=base: hosts.wrap_command(n, base), **SUBNET_DISCOVERY)
        runs.append(
            start_process(
                lambda out, n=agent, host_command=host_command: hosts.wrap_command(
                    n, [*host_command, "--out", out]
                ),
                **SUBNET_DISCOVERY,
            )
        )
    world, bob = runs

    def is_bob_carrying():
        truths = world.read_records(Truth)
        return (
            truths
            and 1 in truths[-1].state["victims"]
            and "toward" in truths[-1].state["robots"][1]
        )

    wait_until(is_bob_carrying, 120)
    hosts.set_packet_loss(100)
    wait_until(lambda: is_absent(world, 1))
    time.sleep(OUTAGE_SECONDS)
    hosts.set_packet_loss(0)
    assert (world.wait_for_exit(), bob.wait_for_exit()) == (0, 0)
    assert not is_absent(world, 1)
    rescued = [truth.tally["rescued"] for truth in world.read_records(Truth)]
    assert (rescued == sorted(rescued), rescued[-1]) == (True, 2)
    assert RunFolder(bob.run_directory.path).read_summary()["rescued"] == 2
    trajectories = [
        {round(wall_time, 1): point for wall_time, *point in read_trajectory(path)}
        for path in sorted(tmp_path.glob("trail *"))
    ]
    shared_times = trajectories[0].keys() & trajectories[1].keys()
    assert len(shared_times) > 50
    assert (
        min(
            math.dist(trajectories[0][wall_time], trajectories[1][wall_time])
            for wall_time in shared_times
        )
        > 0.3
    )
