"""Normalizes the ``robots`` key of a scenario, and loads the robots' profiles."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from adaptive_robot.core.ros_names import ROS_NAME_PATTERN, ROS_NAME_RULE
from adaptive_robot.core.state import Document
from adaptive_robot.domains.registry import DOMAINS
from adaptive_robot.errors import InputError, add_key_prefix
from adaptive_robot.robot.profile import Profile, load_profile

WORLD_NAME = "world"
"""The name of a team's shared nodes and directory. No robot may have it."""

_RESERVED_NAMES = (WORLD_NAME, "gazebo")
_DEFAULT_NAME = "robot"
_MAX_ROBOT_COUNT = 8
_MAX_NAME_LENGTH = 50


def expand_robot_count(document: Document) -> None:
    """Replace a valid robot count in ``document`` by a list. The schema rejects other counts."""
    count = document.get("robots", [])
    if count is not True and count in range(1, _MAX_ROBOT_COUNT + 1):
        document["robots"] = [{} for _ in range(int(count))]


def assign_robot_names(document: Document) -> None:
    """Name each unnamed robot of a team in ``document`` by its number, and check all names.

    Raises:
        InputError: The domain supports no teams, or a name is invalid, reserved or repeated.
    """
    robots = document["robots"]
    if len(robots) == 1:
        return
    team_domains = [name for name, entry in DOMAINS.items() if entry.supports_teams]
    if document["domain"] not in team_domains:
        message = f"only a {' or '.join(team_domains)} takes more than one robot"
        raise InputError(f"{message}; found {len(robots)}", key=("robots",))
    used_names = set(_RESERVED_NAMES)
    for agent, robot in enumerate(robots):
        if robot["name"] == _DEFAULT_NAME:
            robots[agent] = robot | {"name": f"{_DEFAULT_NAME}{agent + 1}"}
        name = robots[agent]["name"]
        with add_key_prefix("robots", agent, "name"):
            if not ROS_NAME_PATTERN.fullmatch(name) or len(name) > _MAX_NAME_LENGTH:
                raise InputError(f"becomes a ROS namespace; {ROS_NAME_RULE}")
            if name in used_names:
                raise InputError(f"'{name}' is taken; give each robot a unique name")
        used_names.add(name)


def load_profiles(
    document: Document, directory: Path, model_defaults: Mapping[str, float] | None
) -> list[Profile]:
    """Return the profile of each robot in ``document``, with its ``max_speed`` applied.

    Args:
        document: A validated scenario.
        directory: The base directory of relative paths.
        model_defaults: Values for the keys that a profile omits.
    """
    profiles = []
    for agent, robot in enumerate(document["robots"]):
        with add_key_prefix("robots", agent, "model"):
            profile = load_profile(robot["model"], directory, model_defaults)
        top_speed = min(profile.top_speed, robot.get("max_speed", profile.top_speed))
        profiles.append(dataclasses.replace(profile, top_speed=top_speed))
    return profiles


def inline_profiles(robots: Sequence[Document], profiles: Sequence[Profile]) -> list[Document]:
    """Return copies of the entries of ``robots``, each with its profile as its ``model``."""
    pairs = zip(robots, profiles, strict=True)
    return [robot | {"model": profile.to_document()} for robot, profile in pairs]
