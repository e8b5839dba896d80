"""The nodes' namespace, DDS discovery settings and locks, which keep a simulation isolated."""

from __future__ import annotations

import hashlib
import os
import re
import socket
from collections.abc import Mapping
from pathlib import Path

from adaptive_robot.core.ros_names import ROS_NAME_PATTERN, ROS_NAME_RULE
from adaptive_robot.errors import InputError
from adaptive_robot.ros.parent_death import LAUNCHER_PID_VARIABLE

SIMULATION_ROOT = "sim"

_MAX_NAMESPACE_LENGTH = 100
_MAX_DOMAIN_ID = 232
_DISCOVERY_RANGE_VARIABLE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
_PROFILE_PATH = Path(__file__).with_name("loopback.xml")
_PROFILE_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"
_LEGACY_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_KILTED_RCLPY_MAJOR_VERSION = 9
_REMOTE_DISCOVERY_VARIABLES = re.compile(
    r"ROS_(DISCOVERY_SERVER|STATIC_PEERS|SUPER_CLIENT|LOCALHOST_ONLY)|ROS2_EASY_MODE"
    r"|FASTDDS_.*|FASTRTPS_.*|RMW_FASTRTPS_.*|CYCLONEDDS_.*|ZENOH_.*|GZ_RELAY"
)
_FAST_DDS = "rmw_fastrtps_cpp"
_RMWS_WITH_DISCOVERY_RANGE = (_FAST_DDS, "rmw_fastrtps_dynamic_cpp", "rmw_cyclonedds_cpp")


def resolve_namespace(name: str, *, is_simulated: bool) -> str:
    """Return ``name`` as an absolute namespace.

    A simulation is always under ``/sim``, so that no name reaches a real robot's topics.

    Raises:
        InputError: ``name`` is not a valid ROS name.
    """
    tokens = [token for token in name.split("/") if token]
    if not all(map(ROS_NAME_PATTERN.fullmatch, tokens)) or len(name) > _MAX_NAMESPACE_LENGTH:
        raise InputError(f"'{name}' is not a valid ROS name; {ROS_NAME_RULE}", key=("namespace",))
    if is_simulated and tokens[:1] != [SIMULATION_ROOT]:
        tokens.insert(0, SIMULATION_ROOT)
    return "/" + "/".join(tokens)


def check_remapping(rule: str, *, is_simulated: bool) -> None:
    """Check that ``rule`` remaps one topic or service.

    Raises:
        InputError: ``rule`` is not ``FROM:=TO``, or moves a simulation's ``cmd_vel`` out of /sim.
    """
    source, _, target = rule.partition(":=")
    tokens = [token for name in (source, target) for token in name.removeprefix("/").split("/")]
    if not all(map(ROS_NAME_PATTERN.fullmatch, tokens)):
        raise InputError(f"'{rule}' is not FROM:=TO; {ROS_NAME_RULE}", key=("remap",))
    is_outside_root = target.startswith("/") and not target.startswith(f"/{SIMULATION_ROOT}/")
    if is_simulated and is_outside_root and source.endswith("cmd_vel"):
        raise InputError(
            f"a simulation's cmd_vel must stay under /{SIMULATION_ROOT}, "
            f"but '{target}' could reach a real base",
            key=("remap",),
        )


def create_node_environment(parent: Mapping[str, str], *, is_simulated: bool) -> dict[str, str]:
    """Return the environment of the nodes that this process starts, derived from ``parent``.

    A simulation is restricted to loopback. On hardware, the user's discovery settings apply.
    """
    has_remote_settings = any(map(_REMOTE_DISCOVERY_VARIABLES.fullmatch, parent))
    is_local = parent.get(_DISCOVERY_RANGE_VARIABLE) == "LOCALHOST" and not has_remote_settings
    if is_simulated or (is_local and parent.get("RMW_IMPLEMENTATION", _FAST_DDS) == _FAST_DDS):
        environment = add_loopback_profile(create_local_environment(parent))
    else:
        environment = {"FASTDDS_BUILTIN_TRANSPORTS": "UDPv4", **parent}  # Shared memory can stall.
    return environment | {
        LAUNCHER_PID_VARIABLE: str(os.getpid()),
        "OPENBLAS_NUM_THREADS": "1",  # An idle thread pool in each node would only slow the start.
    }


def create_local_environment(parent: Mapping[str, str]) -> dict[str, str]:
    """Return a copy of the environment ``parent`` that restricts discovery to this machine."""
    environment = {
        name: value
        for name, value in parent.items()
        if not _REMOTE_DISCOVERY_VARIABLES.fullmatch(name)
    }
    if environment.get("RMW_IMPLEMENTATION") not in _RMWS_WITH_DISCOVERY_RANGE:
        environment.pop("RMW_IMPLEMENTATION", None)
    return environment | {
        _DISCOVERY_RANGE_VARIABLE: "LOCALHOST",
        "GZ_IP": "127.0.0.1",
        "SKIP_DEFAULT_XML_FILE": "1",  # Fast DDS would read a profile from the working directory.
    }


def add_loopback_profile(environment: Mapping[str, str]) -> dict[str, str]:
    """Return a copy of ``environment`` that selects the package's Fast DDS loopback profile."""
    from importlib import metadata  # The import is slow, and the nodes do not need it.

    try:
        rclpy_major_version = int(metadata.version("rclpy").partition(".")[0])
    except metadata.PackageNotFoundError:
        rclpy_major_version = 0
    variables = [_PROFILE_VARIABLE]
    if rclpy_major_version < _KILTED_RCLPY_MAJOR_VERSION:
        variables.append(_LEGACY_PROFILE_VARIABLE)
    return {**environment, **dict.fromkeys(variables, str(_PROFILE_PATH.resolve(strict=True)))}


def enable_profile_discovery(middleware: str) -> None:
    """Let the loopback profile, if it is selected, control discovery. Call before ``rclpy.init``.

    The ``LOCALHOST`` range makes Fast DDS use shared memory, which occasionally stalls a reader
    for a third of a second and so stops the robot. The profile uses UDP on loopback only.

    Args:
        middleware: The RMW identifier. Any other than Fast DDS keeps the ``LOCALHOST`` range.
    """
    has_profile = os.environ.get(_PROFILE_VARIABLE) == str(_PROFILE_PATH.resolve())
    if has_profile and middleware.startswith("rmw_fastrtps"):
        os.environ[_DISCOVERY_RANGE_VARIABLE] = "SYSTEM_DEFAULT"


def acquire_namespace_lock(namespace: str, role: str) -> socket.socket:
    """Lock ``role`` in ``namespace`` and the current ROS domain.

    The lock is an abstract Unix socket. Its name is visible within one network namespace, which is
    also the reach of a simulation.

    Returns:
        The socket, which holds the lock until it is closed or the process exits for any reason.

    Raises:
        InputError: ``ROS_DOMAIN_ID`` is invalid, or the lock is already held.
    """
    domain_id = os.environ.get("ROS_DOMAIN_ID", "").strip() or "0"
    if not domain_id.isdecimal() or int(domain_id) > _MAX_DOMAIN_ID:
        raise InputError(
            f"must be an integer from 0 to {_MAX_DOMAIN_ID}, not '{domain_id}'",
            key=("ROS_DOMAIN_ID",),
        )
    digest = hashlib.sha256(namespace.encode()).hexdigest()[:32]
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0adaptive_robot/{int(domain_id)}/{role}/{digest}")
    except OSError:
        lock.close()
        raise InputError(
            f"another {role} is running in {namespace}; stop it, or choose another namespace"
        ) from None
    return lock
