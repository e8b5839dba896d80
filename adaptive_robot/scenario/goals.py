"""Parses the ``goals`` of scenarios, and applies the goal changes of events.

The value of ``goals`` is a mapping from names to definitions. In an event, the value of ``goals``
or ``activate`` may also be a name, or a list of names and such mappings.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from adaptive_robot.core.state import Document
from adaptive_robot.errors import InputError, add_key_prefix, format_unknown_name
from adaptive_robot.goals.goal import ACHIEVE, MAINTAIN, GoalSpec

GOAL_EVENT_KEYS = ("deactivate", "goals", "activate")
"""The keys of an event that change the goals, in the order in which they apply."""


class GoalSelection(NamedTuple):
    """The goals that are defined, by name, and those that are active."""

    known: Mapping[str, GoalSpec]
    active: Sequence[GoalSpec]

    @classmethod
    def from_document(cls, goals: Document) -> GoalSelection:
        """Return the initial selection for the ``goals`` of a scenario."""
        known = parse_goal_definitions(goals)
        return cls(known, select_active_goals(goals, known))

    def apply_event(self, event: Document) -> GoalSelection:
        """Return the selection after ``event``. Only ``deactivate`` ends a goal to maintain.

        Raises:
            InputError: ``event`` has an unknown name, an invalid definition or a contradiction.
        """
        with add_key_prefix("deactivate"):
            cancelled = select_active_goals(event.get("deactivate", []), self.known)
        cancelled_names = {spec.name for spec in cancelled}
        known = dict(self.known)
        active = [spec for spec in self.active if spec.name not in cancelled_names]
        for key in ("goals", "activate"):
            if key not in event:
                continue
            with add_key_prefix(key):
                definitions = parse_goal_definitions(event[key])
                _check_redefinitions(definitions.values(), known)
                known |= definitions
                added = {spec.name: spec for spec in select_active_goals(event[key], known)}
                for name in cancelled_names & added.keys():
                    raise InputError(f"activates '{name}', which the same event deactivates")
            retained = [spec for spec in active if spec.name not in added]
            if key == "goals":
                active = [*added.values(), *(spec for spec in retained if spec.kind == MAINTAIN)]
            else:
                active = [*retained, *added.values()]
        return GoalSelection(known, active)


def changes_goals(event: Document) -> bool:
    """Return whether ``event`` has any of ``GOAL_EVENT_KEYS``."""
    return any(key in event for key in GOAL_EVENT_KEYS)


def list_goal_names(goals: list[Any] | Document) -> list[str]:
    """Return the names in the value ``goals`` of one of ``GOAL_EVENT_KEYS``."""
    return [name for name, _ in _list_entries(goals)]


def parse_goal_definitions(goals: list[Any] | Document) -> dict[str, GoalSpec]:
    """Return the goals that ``goals`` defines, by name. Goals that it only names are omitted.

    Raises:
        InputError: A definition does not have exactly one of ``achieve`` and ``maintain``.
    """
    return {name: _parse_goal(name, entry) for name, entry in _list_entries(goals) if entry}


def select_active_goals(
    goals: list[Any] | Document, known_goals: Mapping[str, GoalSpec]
) -> list[GoalSpec]:
    """Return the goals that ``goals`` activates, in order and without duplicates.

    Args:
        goals: The value of a ``goals`` key.
        known_goals: All defined goals by name, including those that ``goals`` defines.

    Raises:
        InputError: A name is not in ``known_goals``.
    """
    names = [name for name, entry in _list_entries(goals) if not entry or entry["active"]]
    for name in names:
        if name not in known_goals:
            message = format_unknown_name("goal", name, known_goals)
            if not name.isidentifier():
                message += " (write a new goal as {NAME: {achieve: FORMULA}})"
            raise InputError(message)
    return [known_goals[name] for name in dict.fromkeys(names)]


def _check_redefinitions(specs: Iterable[GoalSpec], known_goals: Mapping[str, GoalSpec]) -> None:
    for spec in specs:
        if spec.kind == ACHIEVE and known_goals.get(spec.name, spec).kind == MAINTAIN:
            message = "is the name of a goal to maintain; give the goal to achieve another name"
            raise InputError(message, key=(spec.name,))


def _parse_goal(name: str, entry: Document) -> GoalSpec:
    formula_keys = [key for key in (ACHIEVE, MAINTAIN) if key in entry]
    if len(formula_keys) != 1:
        raise InputError(
            f"expected exactly one of the keys 'achieve' and 'maintain', found {len(formula_keys)}",
            key=(name,),
        )
    goal_type = formula_keys[0]
    return GoalSpec(name, goal_type, entry[goal_type].strip(), float(entry["reward"]))


def _list_entries(goals: list[Any] | Document) -> list[tuple[str, Document | None]]:
    """Return ``(name, definition)`` pairs. The definition is ``None`` for a bare name."""
    entries: list[tuple[str, Document | None]] = []
    for item in goals if isinstance(goals, list) else [goals]:
        entries += item.items() if isinstance(item, dict) else [(str(item), None)]
    return entries
