"""One scenario variant to measure, with the properties and requirements that are evaluated."""

from __future__ import annotations

import dataclasses
import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from adaptive_robot.core.state import Document
from adaptive_robot.domains.registry import list_real_items
from adaptive_robot.errors import InputError
from adaptive_robot.fileio.documents import Source
from adaptive_robot.goals.goal import MAINTAIN, GoalSpec
from adaptive_robot.scenario.goal_review import review_goals
from adaptive_robot.scenario.goals import parse_goal_definitions
from adaptive_robot.scenario.mission import Mission, find_activated_goals
from adaptive_robot.scenario.scenario import Scenario

MAX_STEPS = 100_000
_REVIEWED_INSTANCE_COUNT = 8

# An episode gives each Boolean property a value: first mission success, then each goal's formula.
SUCCESS_INDEX = 0
FIRST_GOAL_INDEX = 1


@dataclass(frozen=True)
class Requirement:
    """A bound on the probability of a property, such as ``P(success) >= 0.9``.

    Attributes:
        property_index: The property's index in ``Outcome.property_values``.
        comparison: One of ``<``, ``<=``, ``>`` and ``>=``.
        bound: The probability to compare with.
        covers_each_mission: Whether it applies to each mission of a sequence, or only to the last.
    """

    property_index: int
    comparison: str
    bound: float
    covers_each_mission: bool = False

    @property
    def is_upper_bound(self) -> bool:
        """Whether the property is undesirable."""
        return "<" in self.comparison

    def is_counterexample(self, property_values: Sequence[bool]) -> bool:
        """Return whether a mission with ``property_values`` is evidence against the bound."""
        return bool(property_values[self.property_index] == self.is_upper_bound)


@dataclass(frozen=True, kw_only=True)
class Case:
    """A self-contained scenario and the properties to measure in it.

    Attributes:
        values: The values that distinguish it from the other cases of its study, by key.
        resolved_scenario: The scenario, with all input files inlined.
        map_files: The original paths under ``world.map``, for running a recorded episode again.
        inactive_goal_names: The goals that are measured although they never become active.
        notes: Warnings about how the scenario was interpreted.
        min_success_probability: The required probability of mission success, if any.
    """

    values: Document
    resolved_scenario: Scenario
    map_files: dict[str, str]
    inactive_goal_names: list[str]
    notes: list[str]
    min_success_probability: float | None = None

    @classmethod
    def from_document(cls, document: Document, resolved_scenario: Scenario | None = None) -> Case:
        """Invert ``to_document``. The scenario is loaded unless ``resolved_scenario`` is given."""
        if resolved_scenario is None:
            resolved_scenario = Scenario(Source("scenario", document["scenario"]))
        return cls(
            values=document["values"],
            resolved_scenario=resolved_scenario,
            map_files=document["floor"],
            inactive_goal_names=document["watched"],
            notes=document["notes"],
            min_success_probability=document["least_success"],
        )

    def to_document(self) -> Document:
        """Return the case as JSON data, for a manifest or a worker on another machine."""
        return {
            "values": self.values,
            "scenario": self.document,
            "floor": self.map_files,
            "watched": self.inactive_goal_names,
            "notes": self.notes,
            "least_success": self.min_success_probability,
        }

    @property
    def document(self) -> Document:
        """The document of the resolved scenario."""
        return self.resolved_scenario.document

    @cached_property
    def inactive_goals(self) -> list[GoalSpec]:
        """The goals that ``inactive_goal_names`` lists."""
        defined_goals = parse_goal_definitions(self.document["goals"])
        return [defined_goals[name] for name in self.inactive_goal_names]

    @cached_property
    def goals(self) -> dict[str, GoalSpec]:
        """All measured goals by name. A goal that an event redefines gets a suffix like ``#2``."""
        goals, name_counts = {}, Counter[str]()
        for spec in [*find_activated_goals(self.document), *self.inactive_goals]:
            name_counts[spec.name] += 1
            count = name_counts[spec.name]
            goals[spec.name if count == 1 else f"{spec.name} #{count}"] = spec
        return goals

    @cached_property
    def requirements(self) -> list[Requirement]:
        """The minimum success probability, if any, followed by the ``P(...)`` of each goal."""
        requirements = []
        if self.min_success_probability is not None:
            requirements.append(Requirement(SUCCESS_INDEX, ">=", self.min_success_probability))
        for index, spec in enumerate(self.goals.values(), FIRST_GOAL_INDEX):
            if bound := spec.interpretation.probability_bound:
                requirements.append(
                    Requirement(index, bound.comparison, bound.probability, spec.kind == MAINTAIN)
                )
        return requirements

    @cached_property
    def hard_constraints(self) -> list[Requirement]:
        """The active maintain goals without ``P(...)``. One counterexample fails such a goal."""
        return [
            Requirement(index, ">=", 1.0, covers_each_mission=True)
            for index, spec in enumerate(self.goals.values(), FIRST_GOAL_INDEX)
            if spec.is_hard_constraint and spec not in self.inactive_goals
        ]

    def get_property_index(self, goal_name: str | None) -> int:
        """Invert ``get_goal_name``: return an index in ``Outcome.property_values``."""
        return [None, *self.goals].index(goal_name)

    def get_goal_name(self, property_index: int) -> str | None:
        """Return the name of the goal at ``property_index``, or ``None`` for mission success."""
        return [None, *self.goals][property_index]

    def exclude_inactive_goals(self, names: Collection[str]) -> Case:
        """Return a copy that does not measure those of its inactive goals that are in ``names``."""
        excluded_notes = set(map(_format_inactive_note, names))
        return dataclasses.replace(
            self,
            inactive_goal_names=[name for name in self.inactive_goal_names if name not in names],
            notes=[note for note in self.notes if note not in excluded_notes],
        )


def create_case(scenario: Scenario, values: Document) -> Case:
    """Check one instance of ``scenario``, and return the scenario as a case.

    Args:
        scenario: The scenario to measure. Its adaptation space is ignored.
        values: The values that distinguish the case within its study. The base case has none.

    Raises:
        InputError: The instance is invalid, or the time limit exceeds ``MAX_STEPS``.
    """
    notes = []
    if real_names := list_real_items(scenario.document):
        notes.append(f"what world.real lists is simulated like the rest: {', '.join(real_names)}")
        scenario = scenario.with_overrides({"world.real": []}, "")
    resolved = scenario.resolve_files()
    notes = [*scenario.notes, *notes]  # Policy synthesis can make a note obsolete.
    document = resolved.document
    with scenario.locate_errors():
        # Only the base case keeps its mission, for the warm-up. There may be 1,000 other cases.
        mission = (
            resolved.create_instance(measure_only=True)[1] if values else resolved.preview_mission()
        )
        if document["steps"] > MAX_STEPS:
            message = f"curves can have {MAX_STEPS:,} steps at most, not {document['steps']:,}"
            raise InputError(message, key=("steps",))
    active_goals = find_activated_goals(document)
    active_names = {spec.name for spec in active_goals}
    inactive_names = [name for name in document["goals"] if name not in active_names]
    for name in mission.agent_config.find_unsupported_goals(active_goals):
        notes.append(f"{name} is only measured, as the planner cannot pursue it")
    notes += map(_format_inactive_note, inactive_names)
    if not values:
        notes += _find_decided_goals(resolved, mission)
    return Case(
        values=values,
        resolved_scenario=resolved,
        map_files=scenario.floor,
        inactive_goal_names=inactive_names,
        notes=notes,
    )


def _find_decided_goals(scenario: Scenario, mission: Mission) -> list[str]:
    """Return the notes of ``review_goals`` that hold for every sampled layout too."""
    findings = list(review_goals(mission))
    for seed in range(_REVIEWED_INSTANCE_COUNT if findings else 0):
        other_findings = set(review_goals(scenario.create_instance(seed, measure_only=True)[1]))
        findings = [finding for finding in findings if finding in other_findings]
    return [finding.note for finding in findings]


def format_case_label(values: Document) -> str:
    """Return a case's ``values`` as text, such as ``world.slip=0.1, goals=[arrive]``."""
    return ", ".join(f"{key}={format_value(value)}" for key, value in values.items())


def format_value(value: Any) -> str:
    """Return ``value`` in YAML flow style, without quotes around strings."""
    if isinstance(value, list):
        return f"[{', '.join(map(format_value, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {format_value(item)}" for key, item in value.items()) + "}"
    return value if isinstance(value, str) else json.dumps(value)


def _format_inactive_note(goal_name: str) -> str:
    return f"{goal_name} is only measured, as it is never active"
