"""Adaptation metrics of one episode, and their statistics over many episodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from adaptive_robot.core.state import Document
from adaptive_robot.loop.adaptation_metrics import AdaptationMetrics
from adaptive_robot.records.types import MODES
from adaptive_robot.statistics.betting import BoundedMean
from adaptive_robot.statistics.estimate import Estimate
from adaptive_robot.validation.case import Case

PROBABILITY_KEY = "probability"


class EpisodeAdaptation:
    """The adaptation metrics of one episode, in a form that a worker can send.

    Attributes:
        has_changed: Whether the true rates changed.
        was_detected: Whether the loop detected the change.
        has_false_alarm: Whether the loop rejected correct rates.
        delay: The detection delay, in steps.
        steps_over_bound: The number of steps on which the true risk exceeded a bound.
        mission_flags: A Boolean array ``[missions, flags]``. The flags are the property values,
            whether any step exceeded a bound, and a one-hot encoding of the final mode.
    """

    def __init__(self, metrics: AdaptationMetrics, mission_flags: Sequence[Sequence[bool]]) -> None:
        """Copy ``metrics``, and append each mission's final mode to its ``mission_flags``."""
        self.has_changed = metrics.change_step is not None
        self.was_detected = metrics.detection_step is not None
        self.has_false_alarm = metrics.has_false_alarm
        self.delay = metrics.detection_delay
        self.steps_over_bound = metrics.steps_over_bound
        self.mission_flags = np.c_[mission_flags, np.equal.outer(metrics.modes, MODES)]


class AdaptationStats:
    """Accumulates the adaptation metrics of one case's episodes, in constant memory."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._mission_count = case.document.get("missions", 1)
        max_steps = self._mission_count * case.document["steps"]
        self._delay = BoundedMean(0, max_steps)
        self._steps_over_bound = BoundedMean(0, max_steps)
        self._change_count = self._detection_count = self._false_alarm_count = 0
        flag_count = 2 + len(case.goals) + len(MODES)
        self._flag_counts = np.zeros((self._mission_count, flag_count), int)

    def add_episode(self, episode: EpisodeAdaptation) -> None:
        """Add the metrics of the next episode."""
        self._change_count += episode.has_changed
        self._detection_count += episode.was_detected
        self._false_alarm_count += episode.has_false_alarm
        self._flag_counts += episode.mission_flags
        self._steps_over_bound.add_value(episode.steps_over_bound)
        if episode.has_changed:
            self._delay.add_value(episode.delay)

    def create_summary(
        self, alpha: float, estimate_proportion: Callable[[ArrayLike, float], Estimate]
    ) -> Document:
        """Return the result's ``adaptation`` key, and ``by_mission`` for a mission sequence.

        Args:
            alpha: The significance level of each interval.
            estimate_proportion: Maps episode counts and ``alpha`` to estimated probabilities.
        """

        def summarize_count(episode_count: ArrayLike) -> Document:
            return estimate_proportion(episode_count, alpha).to_document(PROBABILITY_KEY)

        case = self._case
        has_policy = "policy" in case.document["planner"]
        adaptation = {
            "changed": summarize_count(self._change_count),
            "detected": summarize_count(self._detection_count),
            "false_alarm": summarize_count(self._false_alarm_count),
            "delay": self._delay.compute_estimate(alpha).to_document()
            if self._change_count
            else None,
            "steps_over_bound": (
                self._steps_over_bound.compute_estimate(alpha).to_document() if has_policy else None
            ),
        }
        if self._mission_count == 1:
            return {"adaptation": adaptation}
        success, *columns = map(summarize_count, self._flag_counts.T)
        goals = columns[: len(case.goals)]
        over_bound, *modes = columns[len(case.goals) :]
        by_mission = {
            "success": success,
            "goals": dict(zip(case.goals, goals, strict=True)),
            "risks": {
                case.get_goal_name(requirement.property_index): requirement.bound
                for requirement in case.requirements
                if requirement.is_upper_bound
            },
            "over_bound": over_bound if has_policy else None,
            "modes": dict(zip(MODES, modes, strict=True)),
        }
        return {"adaptation": adaptation, "missions": self._mission_count, "by_mission": by_mission}
