"""Exchanges intents within a team: the monitor buffers them, and the planner acts on them."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import TYPE_CHECKING

from adaptive_robot.core.multi_agent import ABSENCE_TIMEOUT_STEPS, MultiAgentModel, PreferredAction
from adaptive_robot.core.state import Document, State
from adaptive_robot.records.types import Assessment, Intent, Timestamp

if TYPE_CHECKING:  # The monitor's process does not load the planning modules.
    from adaptive_robot.planning.problem import PlanningResult, Problem

_MAX_INTENTS_PER_AGENT = 8


class IntentBuffer:
    """The intents that one robot has received from its team.

    An intent takes effect at the world's next revision, whether it arrives before that revision's
    observation or together with it.
    """

    def __init__(self, team: MultiAgentModel, agent: int) -> None:
        self._team = team
        self._agent = agent
        self._received: dict[int, deque[Intent]] = defaultdict(
            lambda: deque(maxlen=_MAX_INTENTS_PER_AGENT)
        )
        self._latest: dict[int, Intent] = {}
        self._first_step: int | None = None

    def add_intent(self, intent: Intent) -> None:
        """Store the ``intent`` of any robot of the team, including this one."""
        if 0 <= intent.agent < len(self._team.names):
            self._received[intent.agent].append(intent)

    def collect_intents(self, timestamp: Timestamp, state: State) -> tuple[list[Intent], list[int]]:
        """Return the intents that are in effect at ``timestamp``.

        Args:
            timestamp: The timestamp of the current observation.
            state: The observed state, which says whether a simulated fault blocks reception.

        Returns:
            The latest intent of each responsive robot, and the agents that have timed out.
        """
        if self._first_step is None:
            self._first_step = timestamp.step
        for agent, intents in self._received.items():
            earlier = [intent for intent in intents if intent.moment.revision < timestamp.revision]
            if earlier and self._team.can_communicate(state, self._agent, agent):
                self._latest[agent] = max(earlier, key=lambda intent: intent.moment.revision)
        timed_out_agents = []
        for agent in range(len(self._team.names)):
            latest = self._latest.get(agent)
            last_step = latest.moment.step if latest else self._first_step - 1
            if timestamp.step - last_step > ABSENCE_TIMEOUT_STEPS and agent != self._agent:
                timed_out_agents.append(agent)
        current_intents = [
            intent
            for agent, intent in sorted(self._latest.items())
            if agent not in timed_out_agents
        ]
        return current_intents, timed_out_agents


def get_intent_contents(assessment: Assessment) -> dict[int, Document]:
    """Return the domain-specific content of each intent in ``assessment``, by agent."""
    return {intent.agent: intent.content for intent in assessment.intents}


def coordinate_choice(
    team: MultiAgentModel,
    assessment: Assessment,
    problem: Problem,
    choice: PlanningResult,
    destination: int | None,
) -> tuple[int, Intent]:
    """Reconcile a robot's ``choice`` for ``problem`` with the intents in ``assessment``.

    ``destination`` is the node that a deadline requires the robot to reach, if there is one.

    Returns:
        The action that is compatible with the teammates' plans, and the intent to publish.
    """
    agent, timestamp = problem.task.agent, assessment.moment
    preferred_action = PreferredAction(
        choice.action, choice.macro_action, problem.allowed_actions, destination
    )
    intent_contents = get_intent_contents(assessment)
    action, content = team.coordinate_action(
        problem.state, agent, timestamp.step, intent_contents, problem.heuristic, preferred_action
    )
    shared_belief = assessment.state if problem.task.domain.senses else None
    return action, Intent(timestamp, agent, content, shared_belief)
