"""The public interface for custom planners in plain Python: a decision and its simulations."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from adaptive_robot.compilation.primitives import get_monotonic_time
from adaptive_robot.core.domain import Domain, is_legal_action
from adaptive_robot.core.rng import derive
from adaptive_robot.core.rules import NO_ACTION, Heuristic
from adaptive_robot.core.state import State, copy_state
from adaptive_robot.planning.problem import Problem
from adaptive_robot.planning.settings import PlannerSettings
from adaptive_robot.planning.simulation import Simulator, create_simulator, make_deterministic
from adaptive_robot.planning.workspace import copy_for_thread

_CUSTOM_THREAD_INDEX = -1


class SearchCancelledError(BaseException):
    """The world has changed, so the decision is stale and its planner must stop."""


class Situation:
    """The decision context that a custom planner receives.

    Args:
        problem: The decision to make.
        settings: The depth, the discount and the budget.
        spent: The seconds of the deadline that have already elapsed.

    Attributes:
        domain: The domain. It names the actions, and its ``panel`` creates continuous ones.
        state: The agent's belief.
        actions: The legal actions that the maintain goals allow.
        steps_left: The number of steps until the mission ends.
        random: A NumPy generator that is seeded from the scenario's seed.
        memory: A dictionary for the planner's use, which persists until the goals change.
        simulations: The number of simulations that have been started.
        steps_played: The total number of steps in those simulations.
    """

    def __init__(self, problem: Problem, settings: PlannerSettings, spent: float = 0.0) -> None:
        self.domain: Domain = problem.task.domain
        self.state: State = copy_state(problem.state)
        self.actions = list(problem.allowed_actions)
        self.steps_left = problem.steps_left
        self.random = np.random.default_rng(problem.key)
        self.memory: dict[Any, Any] = {} if problem.warm_start is None else problem.warm_start
        self.simulations = 0
        self.steps_played = 0
        self._cancelled = threading.Event()
        self._key = problem.key
        self._max_simulations = settings.simulation_count or math.inf
        self._end_time = get_monotonic_time() - spent + (settings.deadline or math.inf)
        # A cancelled planner may still be running, so no scratch space is shared with it.
        simulator = create_simulator(problem, settings, _CUSTOM_THREAD_INDEX)
        self._simulator = simulator._replace(
            rules=copy_for_thread(simulator.rules),
            senses=copy_for_thread(simulator.senses),
            teammate_policy=copy_for_thread(simulator.teammate_policy),
        )
        self._heuristic: Heuristic | None = copy_for_thread(problem.heuristic)

    @property
    def has_budget(self) -> bool:
        """Whether neither ``planner.simulations`` nor ``planner.deadline`` has been reached."""
        return self.simulations < self._max_simulations and get_monotonic_time() < self._end_time

    def future(self, luck: int | None = None, *, lucky: bool = True) -> Future:
        """Start a simulation, with its hidden state sampled from the belief.

        Args:
            luck: A seed. Simulations with the same seed use common random numbers. By default,
                each simulation is independent.
            lucky: Whether transitions are stochastic. If it is false, all rates are 0.
        """
        self.simulations += 1
        future = Future(self, self._simulator if lucky else make_deterministic(self._simulator))
        future._simulator.reset(derive(self._key, -self.simulations if luck is None else luck))
        return future


class Future:
    """One simulated trajectory. It exposes only what the agent would have observed.

    Args:
        situation: The decision that the simulation belongs to.
        like: The simulator whose current trajectory is copied.
    """

    def __init__(self, situation: Situation, like: Simulator) -> None:
        self._situation = situation
        state = copy_state(like.state)
        self._simulator = like._replace(
            state=state,
            belief=copy_state(like.belief) if like.senses else state,
            automaton_states=like.automaton_states.copy(),
            trajectory=like.trajectory.copy(),
        )

    @property
    def state(self) -> State:
        """The agent's current belief. ``take`` modifies it in place."""
        return self._simulator.belief

    @property
    def actions(self) -> list[int]:
        """The actions that are currently allowed."""
        action_count = self._simulator.list_allowed_actions()
        actions: list[int] = self._simulator.allowed_actions[:action_count].tolist()
        return actions

    @property
    def suggestion(self) -> int | None:
        """The action of the domain's heuristic, or ``None`` if there is none or it is forbidden."""
        heuristic, simulator = self._situation._heuristic, self._simulator
        if heuristic is None:
            return None
        action = int(heuristic.suggest(simulator.rules, simulator.belief, simulator.agent))
        return action if simulator.is_allowed(action) else None

    @property
    def value(self) -> float:
        """The discounted return so far, assuming that the current reward rate persists."""
        return self._simulator.get_value()

    @property
    def is_over(self) -> bool:
        """Whether ``planner.depth``, the time limit or the maximum reward rate has been reached."""
        return self._simulator.is_finished()

    def take(self, action: int) -> float:
        """Simulate ``action`` to completion, and return the change in ``value``.

        Raises:
            ValueError: ``action`` is not legal in the current state.
            SearchCancelledError: The decision is stale. A planner must not catch this.
        """
        situation, simulator = self._situation, self._simulator
        if situation._cancelled.is_set():
            raise SearchCancelledError
        if not is_legal_action(situation.domain, simulator.belief, simulator.agent, action):
            raise ValueError(f"action {action!r} is not legal in the simulation's current state")
        trajectory = simulator.trajectory[0]
        previous_value, previous_step = self.value, int(trajectory["step"])
        simulator.take_action(NO_ACTION if trajectory["is_terminal"] else int(action))
        situation.steps_played += int(trajectory["step"]) - previous_step
        return self.value - previous_value

    def copy(self) -> Future:
        """Return an independent copy of this simulation, which uses the same random numbers."""
        return Future(self._situation, self._simulator)
