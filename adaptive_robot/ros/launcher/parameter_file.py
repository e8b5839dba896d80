"""Reads a ROS parameter file, validates it, and resolves its sections to nodes.

The launcher passes the values to each node as arguments. With ``--params-file``, rcl would ignore
a misspelt name, and also a section such as ``guard`` for the node ``/sim/guard``.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from adaptive_robot.core.state import Document
from adaptive_robot.errors import (
    InputError,
    KeyPath,
    add_key_prefix,
    format_unknown_name,
    to_printable,
)
from adaptive_robot.fileio.documents import read_yaml
from adaptive_robot.fileio.json_schema import check_spelling
from adaptive_robot.ros.__main__ import NODE_MODULES
from adaptive_robot.ros.parameters import PARAMETER_SPECS

_PARAMETERS_KEY = "ros__parameters"
_WILDCARD_PATTERNS = {"*": r"/\w+", "**": r"(/\w+)*"}
# The nodes of Nav2's and the TurtleBots' navigation parameter files.
_NAV2_NODE_PATTERN = re.compile(
    r"(amcl|bt_navigator|collision_detector|collision_monitor|global_costmap|lifecycle_manager"
    r"|local_costmap|loopback_simulator|map_saver|robot_state_publisher|slam_toolbox"
    r"|velocity_smoother|waypoint_follower"
    r"|(behavior|controller|docking|following|map|planner|recoveries|route|smoother|vector_object"
    r"|\w*filter_info|\w*filter_mask)_server)(_\w+)?"
)
# rcl parses these scalars, which are strings for ``read_yaml``.
_RCL_SCALARS: dict[type, Document] = {
    bool: {"y": True, "n": False},
    float: dict.fromkeys((".inf", "+.inf", "inf"), math.inf),
}


@dataclass(frozen=True)
class _Section:
    """A ``ros__parameters`` mapping, and the ``key`` path above it, which names its nodes."""

    key: KeyPath
    entries: Document

    @property
    def tokens(self) -> list[str]:
        return [token for part in self.key for token in str(part).split("/") if token]

    @property
    def name(self) -> str:
        return "/".join(self.tokens)

    @property
    def specificity(self) -> int:
        return sum(token not in _WILDCARD_PATTERNS for token in self.tokens)

    @property
    def node_names(self) -> list[str]:
        """The names of this package's nodes that the last token matches."""
        last_token = self.tokens[-1]
        return [name for name in NODE_MODULES if last_token in (name, *_WILDCARD_PATTERNS)]

    def matches_node(self, full_name: str) -> bool:
        """Return whether the section's name matches the last tokens of ``full_name``."""
        parts = (_WILDCARD_PATTERNS.get(token, f"/{re.escape(token)}") for token in self.tokens)
        # Consecutive "**" tokens are redundant, and would make the search backtrack.
        pattern = re.sub(f"({re.escape(_WILDCARD_PATTERNS['**'])})+", r"\1", "".join(parts))
        return re.search(f"{pattern}$", full_name) is not None


class ParameterFile:
    """The parameters that a file sets for this package's nodes. It may also configure Nav2."""

    def __init__(self, path: Path) -> None:
        """Read the file at ``path``.

        Raises:
            InputError: The file is malformed, or has an unknown name or an invalid value.
        """
        self._source = read_yaml(path)
        self._nav2_names: list[str] = []
        with self._source.add_error_location():
            sections = []
            for section in _find_sections(self._source.data, ()):
                if _NAV2_NODE_PATTERN.fullmatch(section.tokens[-1]):
                    self._nav2_names.append(section.tokens[-1])
                else:
                    sections.append(section)
            if not sections:
                raise InputError("has only sections for Nav2's nodes, so it would have no effect")
            converted_sections = list(map(self._convert_section, sections))
        # The sort is stable, so the later of two equally specific sections takes precedence.
        self._sections = sorted(converted_sections, key=lambda section: section.specificity)

    @property
    def uses_sim_time(self) -> bool:
        """Whether ``use_sim_time`` is true for any of this package's nodes."""
        return any(section.entries.get("use_sim_time") for section in self._sections)

    def check_nodes(self, full_names: Collection[str]) -> None:
        """Raise ``InputError`` if a section or a parameter applies to none of ``full_names``."""
        with self._source.add_error_location():
            for section in self._sections:
                matches = list(filter(section.matches_node, full_names))
                if not matches:
                    cause = format_unknown_name("node", f"/{section.name}", full_names)
                    raise InputError(cause, key=section.key)
                for name in section.entries:
                    if not any(_has_parameter(full_name, name) for full_name in matches):
                        cause = f"is not a parameter of {', '.join(matches)}"
                        raise InputError(cause, key=(*section.key, _PARAMETERS_KEY, name))

    def get_parameters(self, full_name: str) -> Document:
        """Return the values for the node ``full_name``, except the shared ``use_sim_time``."""
        return {
            name: value
            for section in self._sections
            if section.matches_node(full_name)
            for name, value in section.entries.items()
            if _has_parameter(full_name, name) and name != "use_sim_time"
        }

    def format_notes(self, full_names: Collection[str]) -> list[str]:
        """Return what the file sets for the running nodes ``full_names``, and what is unused."""
        assignments = [
            f"{name}={json.dumps(value, ensure_ascii=False)} for {full_name}"
            for full_name in full_names
            for name, value in self.get_parameters(full_name).items()
        ]
        unused = [
            f"{name} of {section.name}"
            for section in self._sections
            for name in section.entries
            if not any(section.matches_node(n) and _has_parameter(n, name) for n in full_names)
        ]
        lists = {
            "sets": assignments,
            "has parameters for nodes that do not run here:": unused,
            "has entries that are left to Nav2:": list(dict.fromkeys(self._nav2_names)),
        }
        return [
            to_printable(f"{self._source.name} {text} {', '.join(items)}")
            for text, items in lists.items()
            if items
        ]

    def _convert_section(self, section: _Section) -> _Section:
        """Return ``section`` with validated values, and without the parameters of Nav2."""
        if not section.node_names:
            cause = format_unknown_name("node", section.tokens[-1], NODE_MODULES)
            raise InputError(cause, key=section.key)
        known_names = [
            name
            for name, spec in PARAMETER_SPECS.items()
            if not spec.is_internal and any(map(spec.is_declared_by, section.node_names))
        ]
        is_shared = bool(self._nav2_names) and section.tokens[-1] in _WILDCARD_PATTERNS
        entries = {}
        for name, value in section.entries.items():
            with add_key_prefix(*section.key, _PARAMETERS_KEY, name):
                if is_shared and name == "autostart":
                    raise InputError(
                        "would apply to both Nav2 and the guard, where it lets the robot move "
                        "without 'start'; put it in the section of each node that it is meant for"
                    )
                if name in known_names:
                    entries[name] = _convert_value(name, value)
                elif is_shared and not get_close_matches(name, known_names, cutoff=0.8):
                    self._nav2_names.append(name)
                else:
                    raise InputError(_explain_unknown_parameter(name, known_names))
        return _Section(section.key, entries)


def _find_sections(data: object, key: KeyPath) -> Iterator[_Section]:
    if not isinstance(data, dict) or not data:
        raise InputError(f"expected node names, each with its '{_PARAMETERS_KEY}'", key=key)
    check_spelling(data, [_PARAMETERS_KEY], key)
    for name, value in data.items():
        if name != _PARAMETERS_KEY:
            yield from _find_sections(value, (*key, name))
            continue
        section = _Section(key, {} if value is None else value)
        if not section.tokens:
            raise InputError("must be under a node's name, or under '/**'", key=(*key, name))
        if not isinstance(section.entries, dict):
            raise InputError("must be a mapping of names to values", key=(*key, name))
        yield section


def _has_parameter(full_name: str, parameter_name: str) -> bool:
    return PARAMETER_SPECS[parameter_name].is_declared_by(full_name.rpartition("/")[2])


def _convert_value(name: str, value: object) -> Any:
    spec = PARAMETER_SPECS[name]
    if isinstance(value, str):
        value = _RCL_SCALARS.get(type(spec.default), {}).get(value.lower(), value)
    return spec.convert_value(value)


def _explain_unknown_parameter(name: str, known_names: Collection[str]) -> str:
    if name not in PARAMETER_SPECS:
        return format_unknown_name("parameter", name, known_names)
    if PARAMETER_SPECS[name].is_internal:
        return "is set by the launcher; remove it"
    return f"is a parameter of {' and '.join(PARAMETER_SPECS[name].node_names)} only"
