"""The wheel on the latest Python, which has no rclpy, outside the checkout."""

import json
import os
import subprocess
import sys

import pytest
from support import copy_project, record_run

from adaptive_robot import Scenario
from adaptive_robot.cli import main

PYTHON = os.environ.get("ADAPTIVE_ROBOT_LATEST_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="run `make test-wheel`")

GREEDY = "--set=planner.strategy=greedy"
COMMANDS = {
    "check": ["clinic"],
    "compare": ["clinic", "--vary=planner.strategy=greedy,mcts", "--episodes=1", "--out=compared"],
    "experiments": ["--episodes=1", "--jobs=1", "--out=experiments"],
    "feedback": ["run", "--out=corrected.yaml"],
    "validate": ["clinic", GREEDY, "--episodes=2", "--out=report"],
    "repeat": ["report/manifest.json"],
    "replay": ["run", "--out=run.gif", "--seconds=0.2"],
    "roadmap": ["venv/share/adaptive_robot/config/maps/clinic.yaml", "--out=routes.geojson"],
    "schema": [],
    "sweep": ["passages", "--runs=1", "--episodes=100", "--p-sat=0.3", "--out=sweep"],
    "synthesize": ["passages", "--p-sat=0.5", "--out=policy.json"],
}
ROS_COMMANDS = ["run", "guard"]


@pytest.fixture(scope="module")
def run_command(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    source = copy_project(tmp_path_factory.mktemp("source") / "project")
    pip = [directory / "venv/bin/pip", "--quiet"]
    subprocess.run([PYTHON, "-m", "venv", directory / "venv"], check=True)
    subprocess.run([*pip, "wheel", "--no-deps", source], cwd=directory, check=True)
    subprocess.run([*pip, "install", *directory.glob("*.whl")], check=True)
    record_run(directory / "run", Scenario("clinic", ["planner.strategy=greedy"]))
    environment = os.environ | {"PYTHONWARNINGS": "default::DeprecationWarning"}

    def run_command(*arguments):
        command = [directory / "venv/bin/adaptive-robot", *arguments]
        return subprocess.run(
            command, cwd=directory, env=environment, capture_output=True, text=True
        )

    return run_command


def test_every_command_that_needs_no_ros_works(run_command):
    assert {*COMMANDS, *ROS_COMMANDS} == main.commands.keys()
    for name, arguments in COMMANDS.items():
        result = run_command(name, *arguments)
        assert (result.returncode, result.stderr) == (0, ""), name
        assert result.stdout


def test_planner_is_compiled(run_command):
    assert "machine code" in json.loads(run_command("check", "clinic", "--json").stdout)["notes"][0]


@pytest.mark.parametrize("name", ROS_COMMANDS)
def test_ros_command_exits_with_2_and_names_the_python_version(name, run_command):
    version = subprocess.check_output([PYTHON, "--version"], text=True).strip()
    assert version != f"Python {sys.version.split()[0]}"
    result = run_command(name)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert f"rclpy has no build for {version}" in result.stderr
