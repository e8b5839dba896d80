"""The robot stops on every fault, and the mission continues after recovery."""

import contextlib
import json
import os
import signal
import time

import psutil
import pytest
from support import CORRIDOR_SCENARIO, create_ring_scenario

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from faults import SAFETY_CRITICAL_NODES, FaultInjector, assert_consistent_mission
from mission_process import COMMAND, wait_until

from adaptive_robot.compilation import can_compile
from adaptive_robot.records.types import Truth


def test_suspended_node_stops_the_robot_within_half_a_second(start_mission, client):
    mission = start_mission(CORRIDOR_SCENARIO, "--speed", "1")
    for name in SAFETY_CRITICAL_NODES:
        wait_until(lambda: client.is_commanded_to_move)
        node = mission.find_nodes()[name]
        node.suspend()
        wait_until(lambda: not client.is_commanded_to_move, 0.5)
        command_count, position = len(client.commands), client.position
        if name != "guard":
            wait_until(lambda name=name: name in client.guard_diagnostic, 5)
        time.sleep(0.3)  # The robot must stay stopped throughout this interval.
        assert not any(command.twist.linear.x for command in client.commands[command_count:])
        assert client.position == position
        with contextlib.suppress(psutil.NoSuchProcess):
            node.resume()
    wait_until(lambda: client.is_commanded_to_move)


def test_knowledge_node_failure_neither_stops_the_robot_nor_loses_a_step(start_mission, client):
    mission = start_mission(CORRIDOR_SCENARIO, "--speed", "10")
    wait_until(lambda: client.position[0] > 0.1)
    knowledge, position = mission.find_nodes()["knowledge"], client.position
    knowledge.suspend()
    wait_until(lambda: not knowledge.is_running())
    assert client.position[0] > position[0] + 0.3
    steps = wait_until(
        lambda: (s := [t.moment.step for t in mission.read_records(Truth)]) and s[-1] > 40 and s
    )
    assert steps == list(range(len(steps)))


def test_mission_survives_a_fault_of_every_node(start_mission, client):
    injector, mission = (
        FaultInjector(client),
        start_mission("clinic", "--set=planner.strategy=greedy", "--speed=20"),
    )
    injector.wait_until_running(mission)
    for index, name in enumerate(("world", "knowledge", "kinematic", *SAFETY_CRITICAL_NODES)):
        assert injector.inject_fault(mission, name, is_freeze=index % 3 == 0)
    assert "The world node is frozen." in mission.stderr
    assert_consistent_mission(mission)


def test_full_disk_only_truncates_the_journal(start_process, write_file, run_command):
    def create_limited_command(directory):
        arguments = [
            *COMMAND,
            "run",
            write_file(json.dumps(create_ring_scenario(world={"step_seconds": 1}))),
            "--speed=inf",
        ]
        arguments += ["--set=planner.strategy=greedy", "--no-dashboard", "--out", directory]
        return ["prlimit", "--fsize=20000", *arguments]

    mission = start_process(create_limited_command)
    assert mission.wait_for_exit() == 0
    assert "cannot write to" in mission.stderr
    assert (
        mission.run_directory.read_summary().items() >= {"status": "achieved", "rescued": 1}.items()
    )
    assert (
        0
        < mission.read_records(Truth)[-1].moment.step
        < mission.run_directory.read_summary()["steps"]
    )
    assert (
        run_command("replay", mission.run_directory.path, "--out=cut.gif", "--seconds=1").exit_code
        == 0
    )


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGTSTP])
def test_signal_stops_the_robot_and_writes_a_summary(start_mission, client, signal_number):
    mission = start_mission(CORRIDOR_SCENARIO, "--speed", "2")
    wait_until(lambda: client.position[0] > 0.3 and mission.find_nodes())
    os.killpg(mission.process.pid, signal_number)
    assert mission.wait_for_exit(10) == 1
    assert not client.is_commanded_to_move
    assert client.odometry[-1].twist.twist.linear.x == 0
    assert mission.run_directory.read_summary()["status"] == "stopped"


@pytest.mark.parametrize("delay", [0.0, 0.5, 1.5])
def test_sigint_during_startup_ends_the_run(start_mission, delay):
    mission = start_mission(CORRIDOR_SCENARIO)
    wait_until(mission.find_nodes)
    time.sleep(delay)
    os.killpg(mission.process.pid, signal.SIGINT)
    assert mission.wait_for_exit(10) == 1
    assert (
        mission.run_directory.read_summary().items() >= {"status": "stopped", "victims": 1}.items()
    )


def test_killing_the_launcher_stops_the_robot_and_ends_suspended_nodes(start_mission, client):
    mission = start_mission(CORRIDOR_SCENARIO, "--speed", "2")
    nodes = wait_until(lambda: client.is_commanded_to_move and mission.find_nodes())
    for name in ("planner", "guard"):
        nodes[name].suspend()
    mission.process.kill()
    mission.wait_for_exit(10)
    assert not client.is_commanded_to_move


def test_compiling_planner_exits_with_its_launcher(start_mission, tmp_path):
    mission = start_mission(CORRIDOR_SCENARIO, NUMBA_CACHE_DIR=str(tmp_path / "empty"))
    wait_until(lambda: any(tmp_path.glob("empty/*/*.lock")) or not can_compile())
    wait_until(mission.find_nodes)
    mission.process.kill()
    mission.wait_for_exit(10)
    assert not any(tmp_path.glob("empty/*/*.nbc"))
