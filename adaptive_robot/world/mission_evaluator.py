"""Tracks the goals on the true state, and decides when and how a mission ends."""

from __future__ import annotations

from collections.abc import Sequence

from adaptive_robot.core.state import Document, State
from adaptive_robot.goals.goal import ACHIEVE, MAINTAIN, GoalSpec
from adaptive_robot.goals.team_tracker import TeamTracker
from adaptive_robot.goals.tracker import (
    VIOLATED,
    GoalStatus,
    are_goals_achieved,
    are_goals_unsatisfiable,
    is_remaining_target_unreachable,
)
from adaptive_robot.records.types import ACHIEVED, FAILED, OUT_OF_TIME, RUNNING, Truth
from adaptive_robot.scenario.goals import GoalSelection, changes_goals
from adaptive_robot.scenario.mission import Mission


class MissionEvaluator:
    """Evaluates the active goals of a mission.

    It also tracks ``monitored_goals`` and the goals that the planner does not support. Neither
    kind is sent to the robots or affects how the mission ends.

    Attributes:
        tracker: The goal automata, which the caller must advance in each step.
        known_goals: The goals that an event can activate, by name.
        violated_goal_names: The maintain goals that have been violated at any time.
        occurred_risk_names: The probability bounds whose event has occurred at any time.
    """

    def __init__(self, mission: Mission, monitored_goals: Sequence[GoalSpec]) -> None:
        self._config = mission.agent_config
        self._runs_to_step_limit = mission.runs_to_time_limit
        self._monitored_goals = monitored_goals
        self.tracker = TeamTracker(self._config.domain, monitored_goals)
        self.tracker.set_active_goals([*mission.initial_goals, *monitored_goals])
        self.known_goals = mission.goals
        self.violated_goal_names = set[str]()
        self.occurred_risk_names = set[str]()
        self._deactivated_truth_values: dict[GoalSpec, bool] = {}
        goal_change_steps = (
            step for step, events in mission.events.items() if any(map(changes_goals, events))
        )
        self._last_goal_change_step = max(goal_change_steps, default=0)

    def restore_state(self, truth: Truth) -> None:
        """Continue from a recorded ground truth."""
        self.known_goals = {spec.name: spec for spec in truth.known_goals}
        self.violated_goal_names = set(truth.broken_goals)
        self.occurred_risk_names = set(truth.occurred_risks)
        self.tracker.restore_statuses(truth.goals)

    def change_goals(self, events: Sequence[Document], state: State) -> None:
        """Apply the goal changes of ``events``, which occur together in ``state``."""
        # A goal may have been violated in the last step in which it was active.
        previous_statuses = self.evaluate_goals(state)
        specs = [goal.spec for goal in self.tracker.goals if goal.spec not in self._monitored_goals]
        selection = GoalSelection(self.known_goals, specs)
        for event in events:
            selection = selection.apply_event(event)
        self.known_goals = selection.known
        active_specs = [*selection.active, *self._monitored_goals]
        deactivated = [status for status in previous_statuses if status.spec not in active_specs]
        self._deactivated_truth_values = self.get_truth_values(deactivated, is_cut_short=False)
        for spec, value in self._deactivated_truth_values.items():
            if spec.is_chance_constraint and value != spec.expected_value:
                self._record_violation(spec)
        self.tracker.set_active_goals(active_specs)

    def evaluate_goals(self, state: State) -> tuple[GoalStatus, ...]:
        """Return the status of each tracked goal in ``state``, and record any violation."""
        statuses = self.tracker.get_statuses(state)
        for status in self.select_pursued(statuses):
            if (status.spec.kind, status.verdict) == (MAINTAIN, VIOLATED):
                self._record_violation(status.spec)
        return statuses

    def get_truth_values(
        self, statuses: Sequence[GoalStatus], *, is_cut_short: bool
    ) -> dict[GoalSpec, bool]:
        """Return the truth value of each goal's formula over all the time that it was active.

        That is the unwanted value if it had that in any interval. The result covers the goals of
        ``statuses``, and those that were deactivated earlier. If the mission ``is_cut_short``,
        their open deadlines are missed.
        """
        values = dict(self._deactivated_truth_values)
        for status in statuses:
            expected = status.spec.expected_value
            if values.get(status.spec, expected) == expected:
                values[status.spec] = status.get_final_value(is_cut_short=is_cut_short)
        return values

    def select_pursued(self, statuses: Sequence[GoalStatus]) -> list[GoalStatus]:
        """Filter the ``statuses`` of all tracked goals to those that the robots pursue."""
        return [
            status
            for goal, status in zip(self.tracker.goals, statuses, strict=True)
            if not (self._config.get_unsupported_reason(goal) or goal.spec in self._monitored_goals)
        ]

    def is_complete(self, statuses: Sequence[GoalStatus], step: int) -> bool:
        """Return whether the goals of ``statuses`` let the mission finish at ``step``.

        A mission without an achieve goal waits for new goals until its step limit.
        """
        has_achieve_goal = any(status.spec.kind == ACHIEVE for status in statuses)
        is_complete = (
            are_goals_achieved(statuses) if has_achieve_goal else step >= self._config.steps
        )
        return is_complete and self._may_end(step)

    def is_cut_short(self, state: State, step: int) -> bool:
        """Return whether a mission that ends in ``state`` at ``step`` had not run out of steps."""
        return step < self._config.steps or self._config.domain.has_ended(state)

    def conclude_step(self, statuses: Sequence[GoalStatus], state: State, step: int) -> str:
        """Return the mission's status, and record the violations that its end makes final."""
        mission_status = self._get_mission_status(statuses, state, step)
        if mission_status != RUNNING:
            is_cut_short = self.is_cut_short(state, step)
            for status in self.select_pursued(statuses):
                value = status.get_final_value(is_cut_short=is_cut_short)
                if status.spec.kind == MAINTAIN and value != status.spec.expected_value:
                    self._record_violation(status.spec)
        return mission_status

    def _record_violation(self, spec: GoalSpec) -> None:
        is_bound = spec.is_chance_constraint
        (self.occurred_risk_names if is_bound else self.violated_goal_names).add(spec.name)

    def _get_mission_status(self, statuses: Sequence[GoalStatus], state: State, step: int) -> str:
        """Return ``running``, or how the mission ends in ``state`` at ``step``."""
        config, pursued = self._config, self.select_pursued(statuses)
        decisive = [status for status in pursued if not status.spec.is_chance_constraint]
        has_violation = bool(self.violated_goal_names) or any(
            not status.is_true if status.spec.kind == MAINTAIN else status.verdict == VIOLATED
            for status in decisive
        )
        if self.is_complete(pursued, step):
            return FAILED if has_violation else ACHIEVED
        if config.domain.has_ended(state):
            return FAILED
        # A policy defines no action once no more reward can be gained.
        if config.planner.uses_policy and are_goals_unsatisfiable(decisive):
            return FAILED
        if self._may_end(step) and self._are_unmet_goals_unreachable(decisive, state):
            return FAILED
        if step >= config.steps:
            return FAILED if has_violation else OUT_OF_TIME
        return RUNNING

    def _may_end(self, step: int) -> bool:
        is_standing_by = self._runs_to_step_limit and step < self._config.steps
        return step >= self._last_goal_change_step and not is_standing_by

    def _are_unmet_goals_unreachable(self, statuses: Sequence[GoalStatus], state: State) -> bool:
        unmet_specs = {
            status.spec for status in statuses if status.spec.kind == ACHIEVE and not status.holds
        }
        unmet_goals = (goal for goal in self.tracker.goals if goal.spec in unmet_specs)
        domain = self._config.domain
        return bool(unmet_specs) and all(
            is_remaining_target_unreachable(goal, domain, state, 0) for goal in unmet_goals
        )
