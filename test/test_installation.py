"""Interpreter selection, declared versions, and the errors for unsupported installations."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from doc_snippets import ROOT

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def run_process(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_missing_interpreter_prints_the_command_that_installs_it(tmp_path):
    environment = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    result = run_process(ROOT / "scripts/find-python", VERSION, env=environment, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"uv python install {VERSION}" in result.stderr


def test_interpreter_that_fails_to_start_is_skipped(tmp_path):
    (tmp_path / f"python{VERSION}").symlink_to(shutil.which("false"))
    (tmp_path / "python3").symlink_to(sys.executable)
    environment = {"PATH": str(tmp_path)}
    result = run_process(ROOT / "scripts/find-python", VERSION, env=environment, cwd=tmp_path)
    assert result.stdout == f"{Path(sys.executable).resolve()}\n"


@pytest.mark.parametrize(
    ("version", "interpreter", "is_recreated"),
    [(VERSION, sys.executable, False), ("3.99", sys.executable, True), (VERSION, "gone", True)],
)
def test_venv_is_recreated_only_for_another_interpreter(
    version, interpreter, is_recreated, write_file, tmp_path
):
    write_file(version, ".python-version")
    write_file("", ".venv/created")
    (tmp_path / ".venv/bin").mkdir()
    (tmp_path / ".venv/bin/python").symlink_to(interpreter)
    result = run_process(
        "make", "--dry-run", "-f", ROOT / "Makefile", ".venv/created", cwd=tmp_path
    )
    assert result.returncode == 0
    assert ("-m venv --clear" in result.stdout) == is_recreated


def test_numba_version_range_is_the_same_everywhere():
    files = "setup.py", "README.md", "CHANGELOG.md", "docs/installation.md"
    paths = [*(ROOT / name for name in files), *ROOT.glob("adaptive_robot/compilation/*.py")]
    ranges = [found for path in paths for found in re.findall(r"numba>[^'\"]+", path.read_text())]
    assert (len(ranges), len(set(ranges))) == (len(files) + 1, 1)


def test_python_of_humble_gets_one_line():
    code = "import sys; sys.version_info = (3, 10, 12); import adaptive_robot"
    result = run_process(sys.executable, "-c", code)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "Humble is not supported" in result.stderr


@pytest.mark.parametrize(
    ("removed", "message"),
    [("experimental", "Humble and Iron are not supported"), ("*.so", "rclpy failed to import")],
)
def test_unusable_rclpy_gets_one_line(removed, message, tmp_path):
    pytest.importorskip("rclpy", reason="ROS 2 is not installed")
    package = Path(importlib.util.find_spec("rclpy").origin).parent
    shutil.copytree(package, tmp_path / "rclpy", ignore=shutil.ignore_patterns(removed))
    search_path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": search_path}
    result = run_process(sys.executable, "-m", "adaptive_robot", "run", env=environment)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert message in result.stderr
