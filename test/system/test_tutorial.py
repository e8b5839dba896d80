"""Runs the tutorial's commands in a shell, line by line."""

import re
import shlex
import subprocess

import pytest
from doc_snippets import TUTORIAL, create_example_files, find_code_blocks
from support import needs_numba

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from mission_process import COMMAND


@needs_numba
def test_each_tutorial_step_gives_the_documented_result(tmp_path):
    create_example_files(tmp_path)
    results = []
    for line in "".join(find_code_blocks("sh", [TUTORIAL])).splitlines():
        line = line.replace("adaptive-robot", shlex.join(COMMAND))
        line += " --speed inf --port 0" * (" run " in line)
        results.append(
            subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, text=True)
        )
    assert [result.returncode for result in results] == [0, 0, 1, 0, 1, 0, 0, 0]
    _, _, run, _, before, _, after, _ = (result.stdout for result in results)
    assert re.search(r"```\n(Mission.*?)```", TUTORIAL.read_text(), re.DOTALL)[1] in run
    assert (" fails\n" in before, " holds\n" in after) == (True, True)
    for file in ("routes.geojson.png", "first.gif", "before/failures/0", "corrected.yaml"):
        assert (tmp_path / file).exists()
