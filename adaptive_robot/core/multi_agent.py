"""The part of the domain contract that teams of robots need.

Each robot decides on its own. It publishes its intent as a document, and receives the other
robots' intents one step later.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from adaptive_robot.core.capabilities import Finding
from adaptive_robot.core.domain import Domain
from adaptive_robot.core.geometry import Point
from adaptive_robot.core.rules import Heuristic
from adaptive_robot.core.state import Document, State

ABSENCE_TIMEOUT_STEPS = 3
"""A robot that is silent for this many steps is absent, and the others take over its work."""


class PreferredAction(NamedTuple):
    """The action that a robot would take alone, its macro-action, and the allowed alternatives.

    If the action is due to a deadline, ``destination`` is the node that the robot must reach.
    """

    action: int
    macro_action: int
    allowed_actions: Collection[int]
    destination: int | None = None


class MultiAgentModel(Protocol):
    """The coordination rules that the world and each robot's loop use.

    Attributes:
        names: The name of each agent.
        avoids_collisions: Whether robots occupy space. If not, they pass through each other.
    """

    names: Sequence[str]
    avoids_collisions: bool

    def can_start_action(self, state: State, agent: int, actions: Mapping[int, int]) -> bool:
        """Return whether ``actions[agent]`` conflicts with no other robot's position or action."""

    def set_silent(self, truth: State, agent: int, *, silent: bool) -> None:
        """Record in ``truth`` whether the world has lost contact with ``agent``."""

    def is_absent(self, state: State, agent: int) -> bool:
        """Return whether ``agent`` is currently unavailable to its team."""

    def get_intended_path(self, intent: Document, agent: int) -> list[Point]:
        """Return the waypoints of ``agent`` in its ``intent``."""

    def can_communicate(self, state: State, agent: int, teammate: int) -> bool:
        """Return whether no injected link fault separates ``agent`` from ``teammate``."""

    def mark_absent(self, belief: State, teammate: int) -> None:
        """Record in ``belief`` that the messages of ``teammate`` have timed out."""

    def merge_observations(self, belief: State, teammate_belief: State) -> None:
        """Copy into ``belief`` what a teammate has observed more recently."""

    def apply_teammate_actions(self, expected: State, observed: State, agent: int) -> list[Finding]:
        """Apply teammates' observed actions to ``expected``; return who has left or returned."""

    def apply_intents(self, state: State, step: int, intents: Mapping[int, Document]) -> None:
        """Write the ``intents`` of all robots into ``state``, for the heuristic."""

    def coordinate_action(
        self,
        state: State,
        agent: int,
        step: int,
        intents: Mapping[int, Document],
        heuristic: Heuristic | None,
        preferred: PreferredAction,
    ) -> tuple[int, Document]:
        """Return an action that is compatible with ``intents``, and the intent to publish."""


def get_multi_agent_model(domain: Domain) -> MultiAgentModel | None:
    """Return the coordination rules of ``domain``, or ``None`` if it has one agent."""
    model: MultiAgentModel | None = getattr(domain, "team", None) if domain.agents > 1 else None
    return model
