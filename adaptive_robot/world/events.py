"""Applies scheduled events, injected events and detections to the true state."""

from __future__ import annotations

import math
from collections.abc import Sequence

from adaptive_robot.core.geometry import Point
from adaptive_robot.core.rng import Stream, derive, derive_stream_key
from adaptive_robot.core.state import Document, are_states_equal, copy_state
from adaptive_robot.errors import InputError
from adaptive_robot.fileio.serialization import replace_by_keys
from adaptive_robot.scenario.events import parse_injected_event
from adaptive_robot.scenario.goals import changes_goals
from adaptive_robot.scenario.mission import Mission
from adaptive_robot.world.mission_evaluator import MissionEvaluator
from adaptive_robot.world.transition import Dynamics

_MAX_DETECTIONS = 500


class EventApplier:
    """Creates events from their three sources, and applies them to the state, rates and goals."""

    def __init__(self, mission: Mission, dynamics: Dynamics, evaluator: MissionEvaluator) -> None:
        self._config = mission.agent_config
        self._schedule = mission.events
        self._dynamics = dynamics
        self._evaluator = evaluator

    def get_scheduled_events(self) -> Sequence[Document]:
        """Return the scenario's events for the current step."""
        return self._schedule.get(self._dynamics.step, ())

    def parse_injected_event(self, text: str, source_name: str) -> Document:
        """Return the event in the YAML ``text``.

        Raises:
            InputError: The event is invalid. The error gives ``source_name`` as its file.
        """
        state, known_goals = self._dynamics.state, self._evaluator.known_goals
        return parse_injected_event(text, source_name, self._config, state, known_goals)

    def create_detection_event(self, kind: str, points: Sequence[Point]) -> Document | None:
        """Return the event for a detector's report, or ``None`` if it would change nothing.

        Args:
            kind: One of the domain's ``detection_kinds``.
            points: The positions of all detected objects of that kind, in the map frame.

        Raises:
            InputError: There are too many ``points``, one is not finite, or the domain rejects
                them.
        """
        if len(points) > _MAX_DETECTIONS:
            raise InputError(f"received {len(points)} positions; the maximum is {_MAX_DETECTIONS}")
        for x, y in points:
            if not math.isfinite(x + y):
                raise InputError(f"expected finite positions, but received [{x:g}, {y:g}]")
        domain, state = self._config.domain, self._dynamics.state
        event = domain.detection(kind, points)
        updated_state = copy_state(state)
        domain.disturb(updated_state, event, 0)
        return None if are_states_equal(updated_state, state) else event

    def apply_events(self, events: Sequence[Document]) -> None:
        """Apply ``events`` in order, each with an RNG key derived from the step and its index."""
        dynamics = self._dynamics
        for index, event in enumerate(events):
            rng_key = derive(
                derive_stream_key(self._config.seed, Stream.EVENTS, dynamics.step), index
            )
            self._config.domain.disturb(dynamics.state, event, rng_key)
            changed_rates = {name: float(rate) for name, rate in event.get("set", {}).items()}
            dynamics.rates = replace_by_keys(dynamics.rates, changed_rates)
        if goal_events := list(filter(changes_goals, events)):
            self._evaluator.change_goals(goal_events, dynamics.state)
