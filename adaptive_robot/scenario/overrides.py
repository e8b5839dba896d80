"""Parses and applies ``--set`` and ``--vary``, which override keys of a scenario file."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from adaptive_robot.core.state import Document
from adaptive_robot.errors import InputError, KeyPath
from adaptive_robot.fileio.documents import parse_yaml
from adaptive_robot.scenario.schema import get_scenario_schema

SET_OPTION = "--set"
VARY_OPTION = "--vary"

# Longer indices are out of range anyway, and int() rejects very long strings.
_MAX_INDEX_DIGITS = 9


class Override(NamedTuple):
    """A new value for one key of a scenario.

    Attributes:
        dotted_key: A path such as ``robots.0.model`` or ``robots[0].model``.
        value: The new value.
        origin: The name that errors in the value show instead of a file name, such as ``--set``.
    """

    dotted_key: str
    value: Any
    origin: str


def parse_override(text: str) -> Override:
    """Parse ``text`` of the form ``KEY=VALUE``, where the value is YAML."""
    dotted_key, separator, value_text = text.partition("=")
    if not separator:
        message = f"expected KEY=VALUE, as in planner.depth=30, not '{text}'"
        raise InputError(message, file=SET_OPTION)
    value = parse_yaml(value_text, f"{SET_OPTION} {dotted_key}").data
    return Override(dotted_key, value, SET_OPTION)


def append_overrides(changes: Sequence[str], **values: int | None) -> list[str]:
    """Return ``changes`` followed by ``KEY=VALUE`` for each of ``values`` that is not ``None``."""
    return [*changes, *(f"{key}={value}" for key, value in values.items() if value is not None)]


def parse_variations(variations: Iterable[str]) -> dict[str, list[Any]]:
    """Return the values of each ``KEY=A,B`` in ``variations``, by key. Each value is YAML.

    Raises:
        InputError: A variation is malformed, or repeats a key.
    """
    values_by_key = {}
    for variation in variations:
        dotted_key, separator, values_text = variation.partition("=")
        if not separator:
            message = f"expected KEY=A,B, as in planner.strategy=greedy,mcts, not '{variation}'"
            raise InputError(message, file=VARY_OPTION)
        if dotted_key.strip() in values_by_key:
            message = f"names {dotted_key} twice; list all its values in one option"
            raise InputError(message, file=VARY_OPTION)
        source = parse_yaml(f"[{values_text}]", f"{VARY_OPTION} {dotted_key}")
        values_by_key[dotted_key.strip()] = source.data
    return values_by_key


def apply_override(document: Document, override: Override) -> KeyPath:
    """Apply ``override`` to ``document`` in place, and return the path of the key that it set.

    Raises:
        InputError: The key is malformed, or leads into a scalar or past the end of a list.
    """
    dotted_key, value, origin = override
    names = dotted_key.strip().replace("[", ".").replace("]", "").split(".")
    if not all(names):
        raise InputError(f"expected a key such as planner.depth, not '{dotted_key}'", file=origin)
    properties = get_scenario_schema(document.get("domain"))["properties"]
    default = properties.get(names[0], {}).get("default")
    if default is not None and document.get(names[0]) is None:
        document[names[0]] = copy.deepcopy(default)

    key: KeyPath = ()
    parent: Any = None
    node: Any = document
    for name in names:
        parent = node
        if isinstance(parent, dict):
            key, node = (*key, name), parent.setdefault(name, {})
        elif isinstance(parent, list) and _is_valid_index(name, len(parent)):
            key, node = (*key, int(name)), parent[int(name)]
        else:
            raise InputError(f"has no key or index '{name}'", key=key, file=origin)
    parent[key[-1]] = copy.deepcopy(value)
    return key


def _is_valid_index(text: str, length: int) -> bool:
    return text.isdecimal() and int(text[:_MAX_INDEX_DIGITS]) < length
