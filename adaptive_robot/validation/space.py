"""Expands an adaptation space into cases, and finds the boundaries where requirements fail."""

from __future__ import annotations

import dataclasses
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from adaptive_robot.core.state import Document
from adaptive_robot.errors import InputError, KeyPath, format_unknown_name
from adaptive_robot.scenario.scenario import Scenario
from adaptive_robot.statistics.estimate import HOLDS
from adaptive_robot.validation.case import Case, create_case, format_case_label

MAX_COMBINATIONS = 1000
DEFAULT_MIN_SUCCESS_PROBABILITY = 0.9

_OVERRIDE_ORIGIN = "space"


class _Axis(NamedTuple):
    """One dimension of a space: its key in the scenario, and its values."""

    key: KeyPath
    values: list[Any]

    @property
    def name(self) -> str:
        return ".".join(map(str, self.key[1:]))


def create_validation_cases(scenario: Scenario) -> list[Case]:
    """Return the base case of ``scenario``, followed by each combination of its adaptation space.

    A goal that some combination activates is measured only in the cases that activate it.

    Raises:
        InputError: The scenario or a combination is invalid, or the space is empty or too large.
    """
    base_case = create_case(scenario, {})
    space = scenario.document.get("space")
    if space is None:
        return [base_case]
    with scenario.locate_errors():
        axes = list(_parse_axes(scenario.document))
        if not axes:
            message = "lists nothing to vary; expected world, rates, robot, events or goals"
            raise InputError(message, key=("space",))
        _check_combination_count(math.prod(len(axis.values) for axis in axes), ("space",))
    activated_names = _find_activated_goal_names(scenario, base_case)
    cases = [base_case.exclude_inactive_goals(activated_names)]
    for values in itertools.product(*(axis.values for axis in axes)):
        case = _create_combination(scenario, axes, values).exclude_inactive_goals(activated_names)
        default = None if case.requirements else DEFAULT_MIN_SUCCESS_PROBABILITY
        probability = space.get("success", default)
        cases.append(dataclasses.replace(case, min_success_probability=probability))
    return cases


def find_boundaries(summaries: Sequence[Document]) -> Iterator[Document]:
    """Yield each pair of adjacent values on a numeric axis of which exactly one ``holds``.

    Args:
        summaries: The summary of each combination, with its ``values``.
    """
    for name in summaries[0]["values"]:
        if not all(is_number(summary["values"][name]) for summary in summaries):
            continue
        # Each slice varies this axis, and is keyed by the fixed values of the others.
        slices: dict[str, list[Document]] = {}
        for summary in sorted(summaries, key=lambda summary: summary["values"][name]):
            fixed_values = {key: value for key, value in summary["values"].items() if key != name}
            slices.setdefault(json.dumps(fixed_values), []).append(summary)
        for fixed_json, axis_slice in slices.items():
            for pair in itertools.pairwise(entry for entry in axis_slice if entry["episodes"]):
                inside, outside = sorted(pair, key=lambda entry: entry["verdict"] != HOLDS)
                if inside["verdict"] == HOLDS and outside["verdict"] != HOLDS:
                    yield {
                        "key": name,
                        "holds_at": inside["values"][name],
                        "stops_at": outside["values"][name],
                        "verdict": outside["verdict"],
                        "where": json.loads(fixed_json),
                    }


def is_number(value: Any) -> bool:
    """Return whether ``value`` is an ``int`` or a ``float``, and not a ``bool``."""
    return type(value) in (int, float)


def _parse_axes(document: Document) -> Iterator[_Axis]:
    space = document["space"]
    for section in ("world", "rates", "robot"):
        for name, entry in space.get(section, {}).items():
            key = ("space", section, name)
            values = entry if isinstance(entry, list) else _expand_range(entry, key)
            yield _Axis(key, _remove_duplicates(values))
    if "events" in space:
        yield _Axis(("space", "events"), list(space["events"]))
    if "goals" in space:
        goal_sets = [list(map(str, names)) for names in space["goals"]]
        for index, names in enumerate(goal_sets):
            for name in set(names) - document["goals"].keys():
                message = format_unknown_name("goal", name, document["goals"])
                raise InputError(message, key=("space", "goals", index))
        yield _Axis(("space", "goals"), _remove_duplicates(goal_sets))


def _remove_duplicates(values: list[Any]) -> list[Any]:
    return list({json.dumps(value): value for value in values}.values())


def _expand_range(entry: Document, key: KeyPath) -> list[Any]:
    """Return the values of a range. Decimal arithmetic makes 0.1 + 2 * 0.1 exactly 0.3."""
    first, last, step = (Decimal(str(entry[name])) for name in ("from", "to", "step"))
    if last < first:
        raise InputError(f"'to' must not be below 'from', but {last} < {first}", key=key)
    count = int((last - first) / step) + 1
    _check_combination_count(count, key)
    number_type = int if isinstance(entry["from"] + entry["step"], int) else float
    return [number_type(first + index * step) for index in range(count)]


def _check_combination_count(count: int, key: KeyPath) -> None:
    if count > MAX_COMBINATIONS:
        raise InputError(f"has more than {MAX_COMBINATIONS:,} combinations", key=key)


def _find_activated_goal_names(scenario: Scenario, base_case: Case) -> set[str]:
    """Return the goals that the base case, or a goal set or event list of the space, activates."""
    space = scenario.document["space"]
    axis = _Axis(("space", "events"), list(space.get("events", [])))
    event_cases = [_create_combination(scenario, [axis], [name]) for name in axis.values]
    names = {str(name) for goal_set in space.get("goals", []) for name in goal_set}
    for case in (base_case, *event_cases):
        names |= case.goals.keys() - case.inactive_goal_names
    return names


def _create_combination(scenario: Scenario, axes: Sequence[_Axis], values: Sequence[Any]) -> Case:
    document = scenario.document
    overrides: dict[str, Any] = {}
    events, rates = document["events"], {}
    for axis, value in zip(axes, values, strict=True):
        section, name = axis.key[1], axis.key[-1]
        if section == "world":
            overrides[axis.name] = value
        elif section == "robot":
            for agent in range(len(document["robots"])):
                overrides[f"robots.{agent}.{name}"] = value
        elif section == "rates":
            rates[name] = value
        elif section == "events":
            events = overrides["events"] = document["space"]["events"][value] or []
        else:
            goals = document["goals"]
            overrides["goals"] = {goal: goals[goal] | {"active": goal in value} for goal in goals}
    if rates:
        overrides["events"] = [*events, {"at": 0, "set": rates}]
    axis_values = {axis.name: value for axis, value in zip(axes, values, strict=True)}
    try:
        return create_case(scenario.with_overrides(overrides, _OVERRIDE_ORIGIN), axis_values)
    except InputError as error:
        with scenario.locate_errors():
            raise _relocate_error(error, axes, axis_values) from None


def _relocate_error(error: InputError, axes: Sequence[_Axis], axis_values: Document) -> InputError:
    """Return ``error`` with the key of the axis that caused it, or else with that of the space."""
    dotted_key = f".{'.'.join(map(str, error.key))}."
    for axis in axes:
        if error.file == _OVERRIDE_ORIGIN and f".{axis.key[-1]}." in dotted_key:
            subkey = (axis_values[axis.name], *error.key[1:]) if axis.name == "events" else ()
            return InputError(error.cause, key=(*axis.key, *subkey))
    error_without_file = InputError(error.cause, key=error.key)
    return InputError(
        f"with {format_case_label(axis_values)}: {error_without_file}", key=("space",)
    )
