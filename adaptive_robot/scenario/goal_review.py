"""Reports how each goal was read, and which goals the map alone already decides."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from adaptive_robot.errors import InputError
from adaptive_robot.goals.bounds import get_risk_bounds
from adaptive_robot.goals.goal import ACHIEVE, GoalSpec, build_goal
from adaptive_robot.goals.satisfiability import MapAbstraction
from adaptive_robot.goals.syntax import TEMPORAL_OPERATORS, Operation, format_formula, format_node
from adaptive_robot.scenario.goals import GoalSelection, changes_goals
from adaptive_robot.scenario.mission import Mission


class GoalFinding(NamedTuple):
    """A goal whose outcome no behaviour of the robot can change.

    Attributes:
        spec: The goal.
        text: The finding, as a predicate of the goal's name.
        is_infeasible: Whether the goal states a bound that the mission is certain to break.
    """

    spec: GoalSpec
    text: str
    is_infeasible: bool = False

    @property
    def note(self) -> str:
        """The finding as a sentence without a full stop."""
        return f"{self.spec.name} {self.text}"


def format_goal(spec: GoalSpec) -> str:
    """Return ``spec`` as it was read, with its implicit operator and explicit parentheses."""
    return f"{spec.kind} {format_formula(spec.interpretation)}"


def list_defined_goals(mission: Mission) -> list[GoalSpec]:
    """Return the goals that the scenario of ``mission`` or its scheduled events define."""
    selection, specs = GoalSelection(mission.goals, []), list(mission.goals.values())
    for events in mission.events.values():
        for event in filter(changes_goals, events):
            selection = selection.apply_event(event)
            specs += selection.known.values()
    return list(dict.fromkeys(specs))


def review_goals(mission: Mission, *, finds_trivial: bool = True) -> Iterator[GoalFinding]:
    """Yield a finding for each goal of ``mission`` that is unsatisfiable, or trivially true."""
    config = mission.agent_config
    abstraction = MapAbstraction(
        config.domain, mission.start, config.steps, assumes_failure=not finds_trivial
    )
    has_goal_changes = any(
        changes_goals(each) for events in mission.events.values() for each in events
    )
    has_initial_event = any(event.keys() - {"set"} for event in mission.events.get(0, ()))
    can_end_early = has_goal_changes or (
        not mission.runs_to_time_limit
        and any(each.kind == ACHIEVE for each in mission.initial_goals)
    )
    for spec in list_defined_goals(mission):
        is_active = spec in mission.initial_goals
        goal = build_goal(spec, config.domain.vocabulary)
        values = abstraction.find_possible_values(
            goal,
            is_initial=is_active and not has_initial_event,
        )
        bound = next(iter(get_risk_bounds([spec])), None)
        if bound and bound.is_satisfied_by(1.0):
            yield GoalFinding(spec, "is trivially true, because every probability meets its bound")
        elif bound and not bound.is_satisfied_by(0.0):
            yield GoalFinding(
                spec, "is unsatisfiable, because no probability meets its bound", is_active
            )
        elif spec.expected_value not in values.at_any_step:
            yield GoalFinding(spec, "is unsatisfiable on this map", is_active and bound is not None)
        elif values.at_any_step == {spec.expected_value}:
            caveat = ", but it still pays its reward only while it holds" if goal.target else ""
            yield GoalFinding(spec, f"is trivially true on this map{caveat}")
        elif spec.expected_value not in values.at_last_step:
            text = f"is unsatisfiable on this map for all {config.steps:,} steps"
            yield GoalFinding(spec, text, is_active and not can_end_early)
        elif condition := _find_momentary_condition(spec):
            text = f"needs '{condition}' at one step only; for all steps, write 'G {condition}'"
            yield GoalFinding(spec, text)


def _find_momentary_condition(spec: GoalSpec) -> str | None:
    """Return the ``not a`` of a formula like ``not a and F b``, which gets an implicit ``F``."""
    from adaptive_robot.goals.parser import parse_formula  # pyparsing is slow to import.

    body = parse_formula(spec.formula).body
    is_wrapped = spec.kind == ACHIEVE and body != spec.interpretation.body
    if is_wrapped and isinstance(body, Operation) and body.operator == "and":
        operators = {each.operator: each for each in body.operands if isinstance(each, Operation)}
        if "not" in operators and operators.keys() & TEMPORAL_OPERATORS:
            return format_node(operators["not"])
    return None


def check_satisfiability(mission: Mission) -> None:
    """Raise ``InputError`` if ``mission`` is certain to break the bound of an initial goal."""
    if get_risk_bounds(mission.initial_goals):
        for finding in review_goals(mission, finds_trivial=False):
            if finding.is_infeasible:
                spec = finding.spec
                raise InputError(
                    f"is infeasible: it {finding.text}", key=("goals", spec.name, spec.kind)
                )
