import subprocess
import sys

import pytest
from click.testing import CliRunner

from adaptive_robot.cli import main


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["missing.yaml"], "error: missing.yaml: cannot be read"),
        (["--set", "world.victims=-1"], "error: --set: world.victims: must be at least 0"),
        (["--speed", "0"], "error: speed: must be above 0"),
        (["--speed", "nan"], "error: speed: must be above 0"),
        (["--namespace", "a b"], "error: namespace: 'a b' is not a valid ROS name"),
        (["--params-file", "flat.yaml"], "error: flat.yaml:1: speed: expected node names"),
        (["--out", "flat.yaml"], "error: flat.yaml: cannot be written"),
        (["--swerve"], "error: swerve: requires the hardware back end, not kinematic"),
        (["--remap", "cmd_vel:=/cmd_vel"], "error: remap: a simulation's cmd_vel must stay"),
        (["--backend=hardware", "--remote-guard", "--autostart"], "pass it to 'adaptive-robot gu"),
        (["--set", "world.map.nodes.entrance=[2.4, 3.3]"], "inside a wall or unknown space; move"),
        (["--set", "world.map.nodes.entrance=[0.2, 0.8]"], "move it away from the walls"),
        (["--set", "robots=[{localisation: dead_reckoning}]"], "localisation: needs 'start'"),
        (["--backend", "moon"], "Invalid value for '--backend'"),
    ],
)
def test_invalid_input_exits_with_code_2_and_creates_no_files(
    arguments, expected_message, write_file, tmp_path, monkeypatch
):
    pytest.importorskip("rclpy")
    monkeypatch.chdir(tmp_path)
    write_file("speed: 3", "flat.yaml")
    result = CliRunner().invoke(main, ["run", *arguments])
    assert (result.exit_code, expected_message in result.output) == (2, True), result.output
    assert [path.name for path in tmp_path.iterdir()] == ["flat.yaml"]


def run_expecting_error(tmp_path, *arguments):
    pytest.importorskip("rclpy")
    result = CliRunner().invoke(main, ["run", *arguments, "--out", str(tmp_path / "run")])
    assert (result.exit_code, (tmp_path / "run").exists()) == (2, False)
    return result.output


def test_missing_gazebo_error_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    assert "run 'make gazebo'" in run_expecting_error(tmp_path, "--backend", "gazebo")


def test_map_with_rotated_origin_is_rejected_for_amcl(tmp_path, write_file):
    settings = "resolution: 0.05, origin: [0, 0, 0.5], occupied_thresh: 0.65, free_thresh: 0.2"
    write_file(b"P5 60 60 255 " + b"\xff" * 3600, "map.pgm")
    write_file(f"{{image: map.pgm, {settings}}}", "map.yaml")
    world = "{map: {occupancy: map.yaml}, places: {a: [0.3, 1.2], b: [1, 3]}, ambulances: [a]}"
    scenario = write_file(f"{{format: 1, domain: rescue, world: {world}}}")
    assert "yaw of 0.5, which AMCL ignores" in run_expecting_error(
        tmp_path, str(scenario), "--backend=hardware"
    )


def test_cli_import_does_not_load_slow_dependencies():
    code = "import sys, adaptive_robot.cli; print({'numpy', 'rclpy', 'yaml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
