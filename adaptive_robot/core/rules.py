"""The parts of a domain that a search calls: its rules, heuristic and observation model."""

from __future__ import annotations

from typing import Any, Protocol

from adaptive_robot.core.state import (
    IntArray,
    Rates,
    State,
)

NO_ACTION = -1
"""The absence of an action. An agent that is given it does nothing."""

NO_TRIP = -1
"""The absence of a macro-action."""

WAIT_ACTION_NAME = "wait"
"""The name that every domain gives to the action of doing nothing."""


class Rules(Protocol):
    """The legal actions, transition function and predicates of a domain. Actions are integers."""

    def legal_actions(self, state: State, agent: int, actions: IntArray) -> int:
        """Write the agent's legal actions, at least one, into ``actions``; return their count."""

    def ongoing_action(self, state: State, agent: int) -> int:
        """Return the multi-step action in progress, or ``NO_ACTION`` if a decision is due."""

    def step(self, state: State, actions: IntArray, rates: Rates, key: int) -> int:
        """Advance ``state`` by one step, in place.

        Args:
            state: The state to modify.
            actions: ``[agents]``, the action of each agent.
            rates: The probabilities of random outcomes.
            key: The only source of randomness, for ``uniform`` and ``derive``.

        Returns:
            A bit mask in which bit ``n`` is set if the action of agent ``n`` failed.
        """

    def holds(self, state: State, agent: int, action: int, predicate: int, argument: int) -> bool:
        """Return whether ``predicate(argument)`` is true in ``state`` under ``action``."""


class SamplingRules(Rules, Protocol):
    """Rules that sample a legal action without listing all, which speeds up random rollouts."""

    def random_action(self, state: State, agent: int, actions: IntArray, key: int) -> int:
        """Return a uniformly random legal action. ``actions`` is a scratch buffer."""


class Heuristic(Protocol):
    """A fast heuristic policy. It drives rollouts, and on its own it is the greedy baseline."""

    def suggest(self, rules: Any, state: State, agent: int) -> int:
        """Return a legal action toward the subgoals for which this heuristic was created."""


class MacroActionHeuristic(Heuristic, Protocol):
    """A heuristic that also offers macro-actions, so that a search can optimize their order."""

    def trips(self, rules: Any, state: State, agent: int, macro_actions: IntArray) -> int:
        """Write the candidate macro-actions into ``macro_actions``, best first.

        Returns:
            Their count. They are non-negative integers, and any that do not fit are omitted.
        """

    def pursue(self, rules: Any, state: State, agent: int, macro_action: int) -> int:
        """Return the next action of ``macro_action``, or ``NO_ACTION`` if it is done or useless.

        For ``NO_TRIP``, the result equals that of ``suggest``.
        """


class ObservationModel(Protocol):
    """The observation model. A belief is a ``State`` with markers for unknown values.

    An agent's legal actions must not depend on hidden values.
    """

    def observe(self, rules: Any, truth: State, belief: State, agent: int) -> None:
        """Update ``belief`` with what the agent observes of ``truth``, and read nothing else."""

    def imagine(self, rules: Any, state: State, rates: Rates, key: int) -> None:
        """Replace ``state``, a copy of a belief, with a state sampled from that belief."""
