import pytest

from adaptive_robot.errors import InputError
from adaptive_robot.ros.environment import (
    acquire_namespace_lock,
    check_remapping,
    create_local_environment,
    create_node_environment,
    resolve_namespace,
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("", "/sim"),
        ("/", "/sim"),
        ("/sim", "/sim"),
        ("tb4", "/sim/tb4"),
        ("/tb4/", "/sim/tb4"),
        ("sim/a", "/sim/a"),
    ],
)
def test_simulation_namespace_is_always_under_sim(name, expected):
    assert resolve_namespace(name, is_simulated=True) == expected


@pytest.mark.parametrize("name", ["..", "a b", "1st", "a-b", "~", "a__b"])
def test_invalid_namespace_is_rejected(name):
    with pytest.raises(InputError, match="is not a valid ROS name"):
        resolve_namespace(name, is_simulated=True)


def test_local_environment_removes_remote_discovery_settings():
    variables = [
        "ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS", "ROS_SUPER_CLIENT", "ROS2_EASY_MODE",
        "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE",
        "FASTDDS_ENVIRONMENT_FILE",
        "CYCLONEDDS_URI", "ROS_AUTOMATIC_DISCOVERY_RANGE", "RMW_IMPLEMENTATION",
    ]  # fmt: skip
    environment = create_local_environment(
        dict.fromkeys(variables, "remote") | {"ROS_DOMAIN_ID": "7"}
    )
    assert "remote" not in environment.values()
    assert environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    assert environment["ROS_DOMAIN_ID"] == "7"


def test_namespace_lock_is_exclusive_within_a_ros_domain(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "1")
    with (
        acquire_namespace_lock("/sim/locked", "mission"),
        acquire_namespace_lock("/sim/other", "mission"),
    ):
        with pytest.raises(InputError, match="another mission is running in /sim/locked"):
            acquire_namespace_lock("/sim/locked", "mission")
        monkeypatch.setenv("ROS_DOMAIN_ID", "2")
        acquire_namespace_lock("/sim/locked", "mission").close()
    monkeypatch.setenv("ROS_DOMAIN_ID", "1")
    acquire_namespace_lock("/sim/locked", "mission").close()


def test_hardware_keeps_the_given_namespace_and_discovery_settings():
    assert [resolve_namespace(name, is_simulated=False) for name in ("", "tb4")] == ["/", "/tb4"]
    parent = {"ROS_DISCOVERY_SERVER": "robot", "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    assert create_node_environment(parent, is_simulated=False).items() >= parent.items()
    assert "ROS_DISCOVERY_SERVER" not in create_node_environment(parent, is_simulated=True)


@pytest.mark.parametrize("rule", ["scan", "scan:=", "__ns:=/", "guard:scan:=x", "a:=b:=c"])
def test_malformed_remapping_is_rejected(rule):
    with pytest.raises(InputError, match="is not FROM:=TO"):
        check_remapping(rule, is_simulated=False)


@pytest.mark.parametrize("rule", ["cmd_vel:=/cmd_vel", "/sim/cmd_vel:=/tb4/cmd_vel"])
def test_simulated_cmd_vel_cannot_be_remapped_outside_sim(rule):
    check_remapping(rule, is_simulated=False)
    with pytest.raises(InputError, match="must stay under /sim"):
        check_remapping(rule, is_simulated=True)
