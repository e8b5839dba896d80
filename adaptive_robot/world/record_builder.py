"""Builds the world's records: the ground truth, and each robot's observation of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from adaptive_robot.core.domain import get_observation
from adaptive_robot.core.state import Document
from adaptive_robot.fileio.serialization import to_document
from adaptive_robot.records.types import AgentResult, Observation, Timestamp, Truth
from adaptive_robot.scenario.mission import AgentConfig
from adaptive_robot.world.mission_evaluator import MissionEvaluator
from adaptive_robot.world.transition import Dynamics


class RecordBuilder:
    """Serializes the true state and the status of the goals into records."""

    def __init__(
        self, config: AgentConfig, dynamics: Dynamics, evaluator: MissionEvaluator
    ) -> None:
        self._domain = config.domain
        self._dynamics = dynamics
        self._evaluator = evaluator

    def build_truth(
        self, timestamp: Timestamp, events: Sequence[Document], agent_results: Sequence[AgentResult]
    ) -> Truth:
        """Evaluate the goals in the current state, and return the ground truth.

        Args:
            timestamp: The timestamp of the new revision.
            events: The events that were applied in this revision.
            agent_results: The result of each agent.
        """
        state, evaluator = self._dynamics.state, self._evaluator
        goals = evaluator.evaluate_goals(state)
        status = evaluator.conclude_step(goals, state, timestamp.step)
        first_result, *teammate_results = agent_results
        return Truth(
            moment=timestamp,
            state=self._domain.describe(state),
            rates=to_document(self._dynamics.rates),
            action=first_result.action,
            failed=first_result.failed,
            request=first_result.request,
            body=first_result.body,
            events=tuple(events),
            goals=goals,
            known_goals=tuple(evaluator.known_goals.values()),
            broken_goals=tuple(sorted(evaluator.violated_goal_names)),
            status=status,
            tally=self._domain.tally(state),
            teammates=tuple(teammate_results),
            occurred_risks=tuple(sorted(evaluator.occurred_risk_names)),
        )

    def build_observation(self, truth: Truth, agent: int) -> Observation:
        """Return what ``agent`` observes of ``truth``, with the time of its robot's clock."""
        domain, result = self._domain, truth.get_agent_result(agent)
        goals = tuple(status.spec for status in self._evaluator.select_pursued(truth.goals))
        timestamp = replace(truth.moment, clock=result.body.clock) if result.body else truth.moment
        observed_state = truth.state
        if domain.senses:
            true_state = domain.restore(truth.state)
            observed_state = domain.describe(get_observation(domain, true_state, agent))
        return Observation(
            moment=timestamp,
            state=observed_state,
            action=result.action,
            failed=result.failed,
            goals=goals,
            over=not truth.is_running,
            awaiting=result.request.action if result.request else None,
        )
