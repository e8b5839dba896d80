"""The domain contract: all that planners, monitors and the world know of a problem.

A search calls the domain's ``Rules`` millions of times. As a ``@compilable`` ``NamedTuple`` they
are compiled, and as any other class they run on the same planner as plain Python. The ``Domain``
holds them, and handles names, documents and geometry. ``capabilities`` has its optional methods.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from adaptive_robot.core.action_space import ControlPanel
from adaptive_robot.core.capabilities import (
    EventHandling,
    Metrics,
    ModelMonitoring,
    PartialObservability,
    StateSerialization,
    Visualization,
)
from adaptive_robot.core.motion import Motion
from adaptive_robot.core.navigation import Navigation
from adaptive_robot.core.rules import (
    NO_ACTION,
    Heuristic,
    Rules,
)
from adaptive_robot.core.state import (
    BoolArray,
    NoRates,
    Rates,
    State,
)
from adaptive_robot.core.vocabulary import Literal, Vocabulary


class Domain(
    StateSerialization, PartialObservability, EventHandling, ModelMonitoring, Metrics, Visualization
):
    """One instance of a problem. Subclass it to define a domain.

    Attributes:
        rules: The legal actions, the transition function and the predicates.
        vocabulary: The names that formulas may use.
        start: The initial state.
        rates: The probabilities of random outcomes.
        agents: The number of agents that act in each step.
        action_names: The name of each action, unless ``action_name`` is overridden.
        panel: The continuous action space, if any. Every value in it is then legal, and
            ``Rules.legal_actions`` lists at most ``action_limit`` representative actions.
        typical_steps: The duration of a typical action in steps, to which the discount applies.
        motion: How robots execute actions, or ``None`` if they do not move.
        navigation: The abstraction to a robot on a graph, by which deadlines steer it, if any.
    """

    rules: Rules
    vocabulary: Vocabulary
    start: State
    rates: Rates = NoRates()
    agents: int = 1
    action_names: Sequence[str] = ()
    panel: ControlPanel | None = None
    typical_steps: float = 1.0
    motion: Motion | None = None
    navigation: Navigation | None = None

    @cached_property
    def action_limit(self) -> int:
        """An exclusive upper bound on actions."""
        return len(self.action_names)

    def action_name(self, action: int) -> str:
        """Return the name of ``action``. Actions that are legal together have distinct names."""
        return self.panel.format_action(action) if self.panel else self.action_names[action]

    def guide(self, state: State, wishes: frozenset[Literal]) -> Heuristic | None:
        """Return a heuristic that makes the literals ``wishes`` true from ``state``, if any."""
        return None

    def has_ended(self, state: State) -> bool:
        """Return whether ``state`` is terminal, regardless of the goals."""
        return False

    def is_out_of_reach(self, state: State, literal: Literal) -> bool:
        """Return whether ``literal`` is false in ``state`` and in all its successors."""
        return False

    def may_change(self, predicate: int) -> BoolArray:
        """Return ``[action_limit]`` flags: whether each action can change ``predicate``."""
        return np.ones(self.action_limit, np.bool_)

    def disable_action_failures(self, rates: Rates) -> Rates:
        """Return ``rates`` changed so that an action cannot fail, for a confirmed real action."""
        return rates


def list_legal_actions(domain: Domain, state: State, agent: int) -> list[int]:
    """Return the legal actions of ``agent`` in ``state``."""
    actions = np.empty(domain.action_limit, np.int64)
    legal_actions: list[int] = actions[: domain.rules.legal_actions(state, agent, actions)].tolist()
    return legal_actions


def is_legal_action(domain: Domain, state: State, agent: int, action: object) -> bool:
    """Return whether ``action``, which may have any type, is legal for ``agent`` in ``state``."""
    if not isinstance(action, (int, np.integer)) or isinstance(action, bool):
        return False
    if domain.panel:
        return domain.panel.parse_action(domain.panel.format_action(int(action))) == action
    return action in list_legal_actions(domain, state, agent)


def find_action(domain: Domain, state: State, agent: int, name: str | None) -> int:
    """Return the legal action called ``name``, or ``NO_ACTION`` if there is none."""
    if name is None:
        return NO_ACTION
    if domain.panel:
        return NO_ACTION if (action := domain.panel.parse_action(name)) is None else action
    matches = (a for a in list_legal_actions(domain, state, agent) if domain.action_name(a) == name)
    return next(matches, NO_ACTION)


def get_observation(domain: Domain, truth: State, agent: int) -> State:
    """Return a belief that holds only what ``agent`` currently observes of ``truth``."""
    if not domain.senses:
        return truth
    observation = domain.ignorance()
    domain.senses.observe(domain.rules, truth, observation, agent)
    return observation


def step_single_agent(
    domain: Domain, state: State, agent: int, action: int, rates: Rates, key: int
) -> bool:
    """Advance ``state`` by a step in which only ``agent`` acts; return whether it failed."""
    actions = np.array([NO_ACTION] * domain.agents, np.int64)
    actions[agent] = action
    return bool(domain.rules.step(state, actions, rates, key))
