"""``colcon build``, and then the real ``ros2 launch``."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import urllib.request

import pytest
from support import CORRIDOR_SCENARIO, PAIR_SCENARIO, copy_project

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from mission_process import wait_until

pytestmark = pytest.mark.skipif(
    not (shutil.which("ros2") and shutil.which("colcon")),
    reason="ros2 and colcon are not on PATH: source a ROS 2 installation to try the launch file",
)


def build_workspace(workspace, *options):
    copy_project(workspace / "src" / "adaptive_robot")
    subprocess.run(["colcon", "build", *options], cwd=workspace, check=True)
    return workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return build_workspace(tmp_path_factory.mktemp("workspace"))


@pytest.fixture
def start_launch(workspace, start_process):
    def start_launch(*arguments, file="sar.launch.py", workspace=workspace):
        def create_command(directory):
            command_line = shlex.join(
                ["ros2", "launch", "adaptive_robot", file, f"out:={directory}", *arguments]
            )
            return [
                "bash",
                "-c",
                f"source {shlex.quote(str(workspace))}/install/setup.bash && exec {command_line}",
            ]

        return start_process(create_command)

    return start_launch


def test_launch_completes_the_mission_and_exits(start_launch, write_file):
    parameters = write_file("kinematic: {ros__parameters: {speed: 1000}}", "parameters.yaml")
    mission = start_launch("speed:=0.01", "seed:=1", "headless:=true", f"params_file:={parameters}")
    assert mission.wait_for_exit() == 0
    assert (
        mission.run_directory.read_summary().items()
        >= {"status": "achieved", "collisions": 0}.items()
    )
    assert "Mission achieved" in mission.stdout
    assert "[ERROR]" not in mission.stdout


@pytest.mark.parametrize("command", ["adaptive-robot", "ros2 run adaptive_robot adaptive-robot"])
def test_command_is_available_after_colcon_build(command, workspace):
    script = f"source install/setup.bash && command -v adaptive-robot && {command} --version"
    output = subprocess.check_output(["bash", "-c", script], cwd=workspace, text=True)
    assert output.startswith(str(workspace))
    assert "adaptive-robot, version" in output


def test_unachieved_mission_fails_the_launch_after_a_symlink_install(
    start_launch, tmp_path, write_file
):
    scenario = write_file(json.dumps(CORRIDOR_SCENARIO | {"steps": 3}))
    mission = start_launch(
        f"scenario:={scenario}", workspace=build_workspace(tmp_path / "links", "--symlink-install")
    )
    assert mission.wait_for_exit() == 1
    assert "Mission out of time after 3 steps" in mission.stdout


def test_policy_is_synthesized_and_driven(start_launch):
    mission = start_launch("p_sat:=0.5", "speed:=100", file="psyco.launch.py")
    assert mission.wait_for_exit() == 0
    assert "The policy is certified, with a risk of 0.366" in mission.stdout
    assert (
        mission.run_directory.read_summary().items()
        >= {"status": "achieved", "contacts": 0}.items()
    )


def test_mission_sequence_runs_in_one_launch(start_launch):
    mission = start_launch("p_sat:=0.5", "speed:=100", "missions:=2", file="psyco.launch.py")
    assert mission.wait_for_exit() == 0
    assert "2 of 2 missions achieved" in mission.stdout
    assert "[ERROR]" not in mission.stdout


def test_team_is_launched(start_launch, write_file):
    mission = start_launch(f"scenario:={write_file(json.dumps(PAIR_SCENARIO))}", "speed:=100")
    assert mission.wait_for_exit() == 0
    assert list(mission.run_directory.read_summary()["robots"]) == ["ada", "bob"]


def test_suspended_node_is_restarted_and_sigint_stops_the_robot(start_launch, client):
    mission = start_launch("speed:=2")
    wait_until(lambda: client.is_commanded_to_move)
    with urllib.request.urlopen(re.search(r"Watch it at (\S+)", mission.stdout)[1]) as page:
        assert b"main.js" in page.read()
    mission.find_nodes()["executor"].suspend()
    wait_until(lambda: "executor is silent" in client.guard_diagnostic)
    wait_until(lambda: client.is_commanded_to_move and mission.find_nodes())
    os.killpg(mission.process.pid, signal.SIGINT)
    mission.wait_for_exit(20)
    assert not client.is_commanded_to_move
    assert mission.run_directory.read_summary()["status"] == "stopped"


def test_invalid_scenario_is_reported_before_any_node_starts(start_launch, write_file):
    mission = start_launch(f"scenario:={write_file('{format: 1, domain: rescue, wrld: {}}')}")
    assert mission.wait_for_exit() != 0
    assert "scenario.yaml:1: wrld: unknown key 'wrld'; did you mean 'world'?" in mission.stdout


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGHUP, signal.SIGTSTP])
def test_hardware_launch_applies_its_options_and_waits_for_start(
    start_launch, start_fake_base, client, signal_number
):
    base = start_fake_base("clinic", namespace="tb", remappings=["scan:=front", "odom:=wheels"])
    remap = "remap:=scan:=front odom:=wheels"
    mission = start_launch("backend:=hardware", "namespace:=tb", "max_speed:=0.15", remap)
    wait_until(lambda: client.guard_diagnostic == "waiting for the 'start' service")
    assert "Virtual hazards" in mission.stdout
    client.call_service("start", "/tb")
    wait_until(lambda: base.robot.command.linear == 0.15)
    os.killpg(mission.process.pid, signal_number)
    wait_until(lambda: base.is_stopped, 0.5)
    mission.wait_for_exit(20)
    assert base.is_stopped
    assert mission.run_directory.read_summary()["status"] == "stopped"
