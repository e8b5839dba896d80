"""The ``replay`` command, its animations, and the reservation of its port."""

import json
import socket
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor
from support import create_ring_scenario, load_scenario, record_run

from adaptive_robot.dashboard import sidebar, styles
from adaptive_robot.dashboard.ports import PortReservation
from adaptive_robot.dashboard.rasterizer import split_into_dashes


@pytest.fixture
def run_directory(tmp_path):
    record_run(
        tmp_path / "run", load_scenario(create_ring_scenario(planner={"strategy": "greedy"}))
    )
    return tmp_path / "run"


def find_robot_x(image, frame_index):
    """Return the mean column of the robot-coloured pixels in the upper half of the map."""
    image.seek(frame_index)
    pixels = np.asarray(image.convert("RGB"), int)[:250, : -sidebar.WIDTH]
    is_robot = np.abs(pixels - ImageColor.getrgb(styles.ROBOT_COLOURS[0])).sum(axis=2) < 40
    return np.flatnonzero(is_robot.sum(axis=0) > 20).mean()


@pytest.mark.parametrize("file_name", ["mission.gif", "mission.webp", "MISSION.PNG"])
def test_animation_shows_the_robot_leave_and_return(run_command, run_directory, file_name):
    result = run_command("replay", run_directory, "--out", file_name, "--seconds", 0.5, "--json")
    assert (result.exit_code, json.loads(result.stdout)["frames"]) == (0, 7)
    with Image.open(file_name) as image:
        x_values = [find_robot_x(image, index) for index in range(image.n_frames)]
    assert x_values[0] + 100 < x_values[1] < x_values[2] - 100
    assert x_values[-1] == pytest.approx(x_values[0], abs=20)


def test_replay_works_without_rclpy(run_directory, tmp_path):
    script = "import sys; sys.modules['rclpy'] = None; from adaptive_robot.cli import main; main()"
    arguments = "replay", run_directory, "--out", tmp_path / "mission.gif", "--seconds", "0.1"
    assert subprocess.run([sys.executable, "-c", script, *arguments], check=False).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["nowhere"], "nowhere: does not exist"),
        (["."], "is not a run directory, but contains runs such as run"),
        (["run", "--out", "mission.mp4"], "has the extension '.mp4'; expected one of .gif"),
        (["run", "--out", "run/scenario.json"], "--force"),
        (["run", "--seconds", "3"], "give --out"),
    ],
)
def test_invalid_arguments_are_rejected(run_command, run_directory, arguments, expected_error):
    result = run_command("replay", *arguments)
    assert (result.exit_code, expected_error in result.stderr) == (2, True)


@pytest.mark.parametrize("journal", ["", '{"format":1,"run":"","type":"truth","mom\n'])
def test_run_without_a_readable_step_is_rejected(run_command, run_directory, journal):
    (run_directory / "journal.jsonl").write_text(journal)
    assert "contains no step" in run_command("replay", run_directory).stderr


def test_reservation_skips_ports_that_are_bound_or_reserved():
    with socket.create_server(("127.0.0.1", 0)) as server:
        bound_port = server.getsockname()[1]
        first = PortReservation(bound_port)
        second = PortReservation(bound_port)
        assert len({bound_port, first.port, second.port}) == 3
        assert first.format_url_message("See").endswith(
            f":{first.port} (port {bound_port} is in use)"
        )
    first.close()
    second.close()


@given(st.lists(st.complex_numbers(max_magnitude=5), min_size=2, max_size=5))
def test_total_dash_length_matches_the_pattern(points):
    length = sum(abs(np.diff(points)))
    dash_length = sum(abs(end - start) for start, end in split_into_dashes(points, [0.3, 0.1]))
    assert dash_length == pytest.approx(length // 0.4 * 0.3 + min(length % 0.4, 0.3), abs=1e-6)
