import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from adaptive_robot.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def public_maps():
    if "ADAPTIVE_ROBOT_MAPS" not in os.environ:
        pytest.skip("ADAPTIVE_ROBOT_MAPS does not name a directory of Nav2's public maps")
    return Path(os.environ["ADAPTIVE_ROBOT_MAPS"]).resolve()


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes to a new file and returns its path."""

    def write_file(content, name="scenario.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def save_scenario(write_file):
    """Return a function that writes a scenario document to a file and returns its path."""
    return lambda document, name="scenario.yaml": write_file(json.dumps(document), name)


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function that runs ``adaptive-robot`` in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(list(map(str, arguments)))
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(exit_code=exit_info.value.code, stdout=stdout, stderr=stderr)

    return run_command
