"""How a parameter file reaches the nodes' command lines. No node is started."""

import json
import math
import os

import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from adaptive_robot.errors import InputError
from adaptive_robot.ros.launcher.node_group import NodeGroup, create_safety_group
from adaptive_robot.ros.launcher.options import RunOptions

NAV2_SECTIONS = """
amcl: {ros__parameters: {alpha1: 0.2, use_sim_time: true}}
controller_server: {ros__parameters: {FollowPath: {plugin: mppi}}}
local_costmap: {local_costmap: {ros__parameters: {width: 3}}}
"""
NAMESPACE = f"test_{os.getpid()}"


def format_section(name, **parameters):
    return f"'{name}': {{ros__parameters: {json.dumps(parameters)}}}\n"


def get_values(nodes, name):
    """Return the value of the parameter ``name`` for each node that is given it, by label."""
    return {
        label: json.loads(word.removeprefix(f"{name}:="))
        for label, command in nodes.commands.items()
        for word in command
        if word.startswith(f"{name}:=")
    }


@pytest.fixture
def create_group(write_file):
    """Return a function that applies a file to a group with a world and each robot's guard."""

    def create_group(text, robots=("",), **options):
        nodes = NodeGroup(RunOptions(params_file=write_file(text, "params.yaml"), **options))
        nodes.check_parameter_file(robots)
        nodes.add_node("world", {})
        for robot in robots:
            nodes.add_node("guard", {}, robot)
        return nodes

    return create_group


@pytest.fixture
def create_onboard_group(write_file):
    """Return a function that prepares the nodes of ``adaptive-robot guard``."""

    def create_onboard_group(text, **options):
        path, namespace = write_file(text, "params.yaml"), f"{NAMESPACE}/ada"
        nodes = create_safety_group(
            RunOptions(backend="hardware", namespace=namespace, params_file=path, **options)
        )
        nodes.open_state_store(keeps_values=False).remove_all()
        nodes.release_locks()
        return nodes

    return create_onboard_group


@pytest.mark.parametrize("backend", ["kinematic", "hardware"])
@pytest.mark.parametrize("namespace", ["", "lab/tb1"])
@pytest.mark.parametrize("name", ["guard", "/guard", "/**", "**", "/*", "/**/guard", "/**/**/*"])
def test_section_applies_in_any_namespace(create_group, backend, namespace, name):
    nodes = create_group(format_section(name, max_speed=0.1), backend=backend, namespace=namespace)
    assert get_values(nodes, "max_speed") == {"guard": 0.1}


@pytest.mark.parametrize(
    ("text", "expected_labels"),
    [
        (format_section("guard", max_speed=1), ["ada/guard", "bob/guard"]),
        (format_section("/sim/*/guard", max_speed=1), ["ada/guard", "bob/guard"]),
        (format_section("/sim/ada/guard", max_speed=1), ["ada/guard"]),
        (format_section("/ada/guard", max_speed=1), ["ada/guard"]),
        (format_section("bob/**", max_speed=1), ["bob/guard"]),
        ("/sim: {bob: {guard: {ros__parameters: {max_speed: 1}}}}", ["bob/guard"]),
        ("/: {ada/: {guard: {ros__parameters: {max_speed: 1}}}}", ["ada/guard"]),
        ("guard:\n  ros__parameters:\n    # max_speed: 1\n", []),
    ],
)
def test_section_selects_robots_of_a_team(create_group, text, expected_labels):
    nodes = create_group(text, ["ada", "bob"])
    assert get_values(nodes, "max_speed") == dict.fromkeys(expected_labels, 1.0)


@pytest.mark.parametrize("step", [1, -1])
def test_most_specific_section_takes_precedence_in_any_order(create_group, step):
    limits = {"/**": 0.3, "guard": 0.2, "ada/guard": 0.1}
    sections = [format_section(name, max_speed=limit) for name, limit in limits.items()]
    nodes = create_group("".join(sections[::step]), ["ada", "bob"])
    assert get_values(nodes, "max_speed") == {"ada/guard": 0.1, "bob/guard": 0.2}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("max_speed", "1", 1.0),
        ("max_speed", "5e-2", 0.05),
        ("max_speed", ".inf", math.inf),
        ("autostart", "True", True),
        ("autostart", "off", False),
        ("autostart", "N", False),
    ],
)
def test_scalar_has_the_type_of_its_parameter(create_group, name, text, expected):
    nodes = create_group(f"\ufeffguard:\r\n  ros__parameters:\r\n    {name}: {text}\r\n")
    value = get_values(nodes, name)["guard"]
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_section("gaurd", max_speed=1), r"yaml:1: gaurd: .*did you mean 'guard'"),
        (format_section("/adda/guard", max_speed=1), "did you mean '/sim/ada/guard'"),
        (format_section("/da/guard", max_speed=1), "unknown node '/da/guard'"),
        (format_section("/sim/guard", max_speed=1), "unknown node '/sim/guard'"),
        (format_section("/ada/world", use_sim_time=True), "unknown node '/ada/world'"),
        (format_section("/sim/*", max_speed=1), "max_speed: is not a parameter of /sim/world"),
        (format_section("guard", max_sped=1), "did you mean 'max_speed'"),
        (format_section("/**", wheel_radius=1), "unknown parameter 'wheel_radius'"),
        (format_section("guard", limits={"max_speed": 1}), "unknown parameter 'limits'"),
        (format_section("planner", max_speed=1), "max_speed: is a parameter of guard only"),
        (format_section("/**", run_id="a"), "run_id: is set by the launcher"),
        (format_section("guard", autostart="false"), "must be of type bool, not 'false'"),
        (format_section("guard", max_speed=True), "must be of type float, not True"),
        (format_section("guard", max_speed=0), "max_speed: must be above 0, not 0"),
        (format_section("/**", use_sim_time=1), "must be of type bool, not 1"),
        (format_section("executor", slips="paus"), "did you mean 'pause'"),
        ("guard: {ros_parameters: {max_speed: 1}}", "did you mean 'ros__parameters'"),
        ("guard: {max_speed: 1}", "guard.max_speed: expected node names"),
        ("guard: {ros__parameters: [1]}", "must be a mapping"),
        ("ros__parameters: {max_speed: 1}", "must be under a node's name"),
        ("", "expected node names"),
        (NAV2_SECTIONS, "has only sections for Nav2's nodes"),
        (NAV2_SECTIONS + format_section("gaurd", max_speed=1), "did you mean 'guard'"),
        (NAV2_SECTIONS + format_section("guard", alpha1=1), "unknown parameter 'alpha1'"),
        (NAV2_SECTIONS + format_section("/**", max_sped=1), "did you mean 'max_speed'"),
        (NAV2_SECTIONS + format_section("/**", autostart=True), "both Nav2 and the guard"),
    ],
)
def test_entry_that_cannot_apply_is_rejected(create_group, text, message):
    with pytest.raises(InputError, match=message):
        create_group(text, ["ada", "bob"])


@pytest.mark.parametrize(
    ("backend", "file_value", "expected"),
    [("hardware", False, False), ("hardware", True, True), ("kinematic", False, True)],
)
def test_file_may_be_shared_with_nav2(create_group, backend, file_value, expected):
    text = NAV2_SECTIONS + format_section("/**", use_sim_time=file_value, robot_radius=0.2)
    nodes = create_group(text + format_section("guard", max_speed=0.1), backend=backend)
    assert get_values(nodes, "use_sim_time") == {"world": expected, "guard": expected}
    applied_note, nav2_note = nodes.format_parameter_notes()
    assert "sets max_speed=0.1 for /" in applied_note
    assert nav2_note.endswith("Nav2: amcl, controller_server, local_costmap, robot_radius")


def test_onboard_guard_reads_the_file_of_a_team_and_reports_unused_entries(create_onboard_group):
    nodes = create_onboard_group(
        format_section("ada/guard", max_speed=0.1, autostart=True)
        + format_section("bob/guard", max_speed=0.2)
        + format_section("executor", slips="swerve")
    )
    assert get_values(nodes, "max_speed") == {"guard": 0.1}
    assert get_values(nodes, "autostart") == {"guard": True}
    assert nodes.format_parameter_notes()[1].endswith(
        "do not run here: slips of executor, max_speed of bob/guard"
    )


def test_onboard_guard_rejects_a_file_for_another_robot(create_onboard_group):
    with pytest.raises(InputError, match="unknown node '/adda/guard'"):
        create_onboard_group(format_section("adda/guard", max_speed=0.1))


@pytest.mark.parametrize(("option_value", "expected"), [(0.05, 0.05), (0.2, 0.1)])
def test_file_cannot_raise_a_limit_that_an_option_sets(
    create_onboard_group, option_value, expected
):
    text = format_section("guard", max_speed=0.1, autostart=True)
    nodes = create_onboard_group(text, max_speed=option_value, autostart=False)
    assert get_values(nodes, "max_speed") == {"guard": expected}
    assert get_values(nodes, "autostart") == {"guard": False}
