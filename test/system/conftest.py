import contextlib
import json
import os

import pytest
from ros_domains import reserve_ros_domain
from simulated_robot import create_robot
from support import load_mission

from adaptive_robot.ros.environment import create_local_environment
from adaptive_robot.scenario.scenario import Scenario


@pytest.fixture(autouse=True)
def _isolate_ros_domain(monkeypatch, tmp_path):
    pytest.importorskip("rclpy", reason="ROS 2 is not installed")
    local = create_local_environment(os.environ)
    for name in os.environ.keys() - local.keys():
        monkeypatch.delenv(name)
    with reserve_ros_domain() as domain_id:
        overrides = {"ROS_DOMAIN_ID": str(domain_id), "ROS_LOG_DIR": str(tmp_path / "ros_log")}
        for name, value in (local | overrides).items():
            monkeypatch.setenv(name, value)
        yield


@pytest.fixture
def start_process(tmp_path):
    """Return a function that starts a command, which it builds from a new run directory."""
    from mission_process import MissionProcess

    processes = []

    def start_process(create_command, **environment):
        directory = tmp_path / f"run {len(processes)}"
        processes.append(MissionProcess(create_command(directory), directory, environment))
        return processes[-1]

    yield start_process
    for process in processes:
        process.terminate_all()
        print(process.stdout[-6000:], process.stderr[-6000:])  # shown where a test fails


@pytest.fixture
def start_mission(start_process, write_file):
    """Return a function that starts ``adaptive-robot run`` on a name, a file or a document."""
    from mission_process import COMMAND

    def start_mission(scenario, *options, **environment):
        path = write_file(json.dumps(scenario)) if isinstance(scenario, dict) else scenario
        command = [*COMMAND, "run", str(path)]
        command += ["--no-dashboard", *options]  # one process less, unless a test asks for it
        return start_process(lambda directory: [*command, "--out", str(directory)], **environment)

    return start_mission


@pytest.fixture
def hosts():
    from network import NetworkHosts

    with contextlib.ExitStack() as stack:
        try:
            network = stack.enter_context(NetworkHosts())
        except OSError as error:
            pytest.skip(str(error))
        yield network


@pytest.fixture
def client():
    from mission_process import RosClient

    client = RosClient()
    yield client
    client.close()


@pytest.fixture
def start_fake_base():
    """Return a function that starts a base at a scenario's start, or at ``pose``."""
    from fake_base import FakeBase

    bases = []

    def start_fake_base(scenario, *, pose=None, lidar="LDS-01", **settings):
        mission = (
            load_mission(scenario) if isinstance(scenario, dict) else Scenario(scenario).mission()
        )
        bases.append(FakeBase(create_robot(mission, pose, lidar=lidar), **settings))
        return bases[-1]

    yield start_fake_base
    for base in bases:
        base.close()
