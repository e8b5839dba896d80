"""The package as pip installs it, outside its checkout."""

import os
import subprocess
import sys

import pytest
from support import copy_project

pytest.importorskip("rclpy", reason="ROS 2 is not installed")
pytest.importorskip("wheel", reason="wheel is not installed")


def test_mission_runs_from_a_git_url_install_without_a_home_directory(tmp_path, start_process):
    def run_process(*arguments, **settings):
        return subprocess.run(
            arguments, check=True, capture_output=True, text=True, **settings
        ).stdout

    source, prefix = copy_project(tmp_path / "source"), tmp_path / "pre fix"
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message=all"]):
        run_process("git", *arguments, cwd=source)
    pip = sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index"
    run_process(*pip, "--ignore-installed", f"--prefix={prefix}", f"git+{source.as_uri()}")
    package, program = next(prefix.rglob("py.typed")).parent, prefix / "bin" / "adaptive-robot"
    environment = {"PYTHONPATH": str(package.parent), "HOME": os.devnull, "ROS_LOG_DIR": ""}

    options = "--set=planner.strategy=greedy", "--set=events=[]", "--set=steps=3", "--speed=inf"
    mission = start_process(
        lambda out: [sys.executable, program, "run", *options, "--out", out], **environment
    )
    assert mission.wait_for_exit() == 1
    assert (
        mission.run_directory.read_summary().items()
        >= {"status": "out_of_time", "steps": 3}.items()
    )
    assert mission.run_directory.read_scenario()["world"]["map"]["occupancy"].startswith(
        str(prefix)
    )

    installed = {path.relative_to(package) for path in package.rglob("*.*")}
    source_files = {
        path.relative_to(source / package.name) for path in (source / package.name).rglob("*.*")
    }
    assert source_files <= installed
