"""Node, option and launch argument names are public, and independent of Python names."""

import dataclasses
import importlib.util

from adaptive_robot.cli import main
from adaptive_robot.ros.__main__ import NODE_MODULES
from adaptive_robot.ros.launcher.options import BACKENDS, OPTION_SPECS, RunOptions


def test_every_node_name_maps_to_an_existing_module():
    assert set(NODE_MODULES) == {
        "analyzer", "dashboard", "executor", "gazebo", "guard", "hardware", "kinematic",
        "knowledge", "monitor", "planner", "watchdog", "world",
    }  # fmt: skip
    assert all(map(importlib.util.find_spec, NODE_MODULES.values()))
    assert set(BACKENDS) <= NODE_MODULES.keys()


def test_launch_argument_names_are_stable():
    assert list(OPTION_SPECS) == [
        "scenario", "backend", "seed", "missions", "policy", "p_sat", "speed", "headless", "port",
        "dashboard", "autostart", "namespace", "out", "params_file", "remap", "max_speed",
        "driver", "remote_guard", "only", "swerve", "use_sim_time",
    ]  # fmt: skip


def test_every_launch_argument_sets_the_same_field_as_its_command_line_option():
    parameters = {parameter.name: parameter for parameter in main.commands["run"].params}
    for name, spec in OPTION_SPECS.items():
        assert parameters[spec.field].opts[0].removeprefix("--") == name.replace("_", "-")
    fields = {field.name for field in dataclasses.fields(RunOptions)}
    assert fields - {spec.field for spec in OPTION_SPECS.values()} == {"changes"}
