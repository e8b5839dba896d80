"""The generative model that all searches use: it simulates trajectories and computes returns."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.compilation.primitives import WORD_MASK, copy_arrays
from adaptive_robot.core.multi_agent import get_multi_agent_model
from adaptive_robot.core.rng import derive, derive_fast, to_random_index
from adaptive_robot.core.rules import NO_ACTION, Heuristic, ObservationModel, Rules
from adaptive_robot.core.state import BoolArray, IntArray, Rates, State, create_zero_rates
from adaptive_robot.goals.objective import Objective
from adaptive_robot.planning.problem import Problem
from adaptive_robot.planning.settings import PlannerSettings
from adaptive_robot.planning.shield import Shield
from adaptive_robot.planning.workspace import copy_for_thread

UNLIMITED = 1 << 30
"""A count of steps, decisions or reward changes that no trajectory reaches."""

# RNG labels. No step has the first under a trajectory key, and no entity the second under a step's.
_HIDDEN_STATE_LABEL = -2
_DECISION_LABEL = -2

_MAX_DEPTH_FACTOR = 4
_HASH_SALT = 0x2545F4914F6CDD1D

_TRAJECTORY_DTYPE = np.dtype(
    [
        ("key", np.int64),
        ("step_key", np.int64),  # The RNG key of the current step.
        ("step", np.int64),
        ("decision_count", np.int64),
        ("first_action", np.int64),
        ("reward_change_count", np.int64),
        ("is_terminal", np.int64),  # The mission's time is up, or the reward rate is maximal.
        ("reward_rate", np.float64),
        ("net_gain", np.float64),  # The undiscounted sum of reward rate changes, less penalties.
        ("value", np.float64),
        ("discount", np.float64),  # The discount factor accumulated up to the current step.
        ("total_step_count", np.int64),  # Over all trajectories.
    ]
)


class RolloutPolicy(Protocol):
    """Chooses the actions of a trajectory outside the search tree."""

    def reset(self) -> None:
        """Prepare for a new trajectory."""

    def propose_action(self, simulator: Simulator) -> int:
        """Return the next action, or ``NO_ACTION`` to request a uniformly random one."""


@compilable
class Simulator(NamedTuple):
    """Simulates trajectories from one state. The fields from ``state`` on are its scratch space.

    A trajectory's value treats each change of the reward rate as lasting until the mission ends.
    Up to a constant, that is the discounted return if the last reward rate persists. Trajectories
    of different lengths are therefore comparable, and a long action costs more than a short one.

    Attributes:
        rules: The domain's transition function.
        senses: The observation model, or ``None`` if the state is fully observable.
        teammate_policy: The heuristic that the other agents are assumed to follow, if any.
        objective: The rewards and hard constraints.
        may_change_reward: By action, whether it can change the reward rate. The last entry applies
            to all higher action numbers.
        shield: Filters the legal actions.
        rates: The model's probabilities.
        agent: The index of the planning agent.
        initial_state: The belief from which every trajectory starts.
        initial_automaton_states: ``[clauses]``, the automaton states at the start.
        depth: The nominal length of a trajectory, in decisions.
        min_reward_changes: A trajectory with fewer reward changes is extended beyond ``depth``.
        steps_left: The number of steps from the start until the mission ends.
        step_discount: The discount factor per step.
        horizon_discount: ``step_discount ** steps_left``.
        state: The simulated ground truth.
        belief: The agent's belief. If the state is fully observable, it is ``state`` itself.
        belief_words: The buffer behind the arrays of ``belief``.
        automaton_states: ``[clauses]``, the current automaton states.
        joint_action: ``[agents]``, the actions of the current step.
        allowed_actions: The output buffer of ``list_allowed_actions``.
        trajectory: ``[1]``, the counters and the return of the current trajectory.
    """

    rules: Rules
    senses: ObservationModel | None
    teammate_policy: Heuristic | None
    objective: Objective
    may_change_reward: BoolArray
    shield: Shield
    rates: Rates
    agent: int
    initial_state: State
    initial_automaton_states: IntArray
    depth: int
    min_reward_changes: int
    steps_left: int
    step_discount: float
    horizon_discount: float
    state: State
    belief: State
    belief_words: IntArray
    automaton_states: IntArray
    joint_action: IntArray
    allowed_actions: IntArray
    trajectory: NDArray[np.void]

    @out_of_line
    def reset(self, key: int) -> None:
        """Start a trajectory. ``key`` determines its hidden state and all its random outcomes."""
        copy_arrays(self.initial_state, self.state)
        _sample_hidden_state(self.senses, self, derive(key, _HIDDEN_STATE_LABEL))
        for clause in range(len(self.automaton_states)):
            self.automaton_states[clause] = self.initial_automaton_states[clause]
        trajectory = self.trajectory[0]
        trajectory["key"] = key
        trajectory["step"] = 0
        trajectory["decision_count"] = 0
        trajectory["is_terminal"] = False
        trajectory["step_key"] = derive_fast(key, 0)
        trajectory["reward_change_count"] = 0
        trajectory["net_gain"] = 0.0
        trajectory["value"] = 0.0
        trajectory["discount"] = 1.0
        trajectory["reward_rate"] = self.objective.compute_reward_rate(
            self.automaton_states, self.rules, self.state, self.agent
        )

    def is_finished(self) -> bool:
        """Return whether the trajectory is terminal or has reached its depth limit.

        With long macro-actions, ``depth`` decisions may contain only one reward, and a search that
        stopped there would trade two later rewards for it. The limit is therefore ``get_max_depth``
        until the reward rate has changed ``min_reward_changes`` times.
        """
        trajectory = self.trajectory[0]
        is_extended = trajectory["reward_change_count"] < self.min_reward_changes
        depth_limit = self.get_max_depth() if is_extended else self.depth
        return bool(trajectory["is_terminal"] | (trajectory["decision_count"] >= depth_limit))

    def get_max_depth(self) -> int:
        """Return the maximum number of decisions in any trajectory."""
        return self.depth * _MAX_DEPTH_FACTOR

    def get_value(self) -> float:
        """Return the value of the trajectory so far."""
        return float(self.trajectory[0]["value"])

    def get_decision_key(self) -> int:
        """Return an RNG key for the current decision, independent of the transition noise."""
        return derive_fast(self.trajectory[0]["step_key"], _DECISION_LABEL)

    @out_of_line
    def hash_state(self) -> int:
        """Return a hash of the agent's belief and the automaton states."""
        return self.hash_belief_words(0, len(self.belief_words)) ^ self.hash_automaton_states()

    def hash_belief_words(self, start: int, stop: int) -> int:
        """Return a hash of ``belief_words[start:stop]``."""
        digest = 0
        for index in range(start, stop):
            word = int(self.belief_words[index])
            digest ^= derive_fast(word & WORD_MASK ^ _HASH_SALT, 2 * index + (word < 0))
        return digest

    def hash_automaton_states(self) -> int:
        """Return a hash of ``automaton_states``."""
        digest = _HASH_SALT
        for automaton_state in self.automaton_states:
            digest = derive_fast(digest, automaton_state)
        return digest

    def list_allowed_actions(self) -> int:
        """Write the currently allowed actions into ``allowed_actions``, and return their number."""
        return self.shield.list_allowed_actions(
            self.objective,
            self.automaton_states,
            self.rules,
            self.belief,
            self.agent,
            self.allowed_actions,
        )

    def is_allowed(self, action: int) -> bool:
        """Return whether the legal ``action`` violates no hard constraint."""
        return not self.objective.has_hard_constraints or not self.shield.score_violations(
            self.objective, self.automaton_states, self.rules, self.belief, self.agent, action
        )

    def choose_action(self, rollout: RolloutPolicy, must_list_actions: bool) -> tuple[int, int]:
        """Choose the action of ``rollout`` if it is allowed, and otherwise a random allowed one.

        Returns:
            The action, and the number of entries written to ``allowed_actions``. That number can
            be 0 unless ``must_list_actions`` is set.
        """
        action, action_count = rollout.propose_action(self), 0
        if action != NO_ACTION and not self.is_allowed(action):
            action = NO_ACTION
        if must_list_actions or action == NO_ACTION:
            action_count = self.list_allowed_actions()
            if action == NO_ACTION:
                action = self.allowed_actions[
                    to_random_index(self.get_decision_key(), action_count)
                ]
        return action, action_count

    def take_action(self, action: int) -> None:
        """Simulate ``action`` until the next decision is due or the trajectory is terminal."""
        objective, trajectory = self.objective, self.trajectory[0]
        trajectory["decision_count"] += 1
        while action != NO_ACTION:
            penalty = objective.advance_automata(
                self.automaton_states, self.rules, self.state, self.agent, action
            )
            self.simulate_step(action)
            if self.may_change_reward[min(action, len(self.may_change_reward) - 1)]:
                reward_rate = objective.compute_reward_rate(
                    self.automaton_states, self.rules, self.state, self.agent
                )
                self.accumulate_reward(reward_rate, penalty)
            trajectory["discount"] *= self.step_discount
            if trajectory["step"] == self.steps_left or (
                trajectory["reward_rate"] >= objective.max_reward_rate > 0
                and not objective.has_open_obligation(
                    self.automaton_states, self.rules, self.state, self.agent
                )
            ):
                trajectory["is_terminal"] = True
                return
            action = self.rules.ongoing_action(self.state, self.agent)

    def simulate_step(self, action: int) -> None:
        """Advance the state by one step in which the agent takes ``action``, and observe it."""
        trajectory = self.trajectory[0]
        step_key = trajectory["step_key"]
        self.joint_action[self.agent] = action
        trajectory["step"] += 1
        trajectory["total_step_count"] += 1
        # The next key is computed one step early, so that the CPU does not stall on it.
        trajectory["step_key"] = derive_fast(trajectory["key"], trajectory["step"])
        _choose_teammate_actions(self.teammate_policy, self)
        self.rules.step(self.state, self.joint_action, self.rates, step_key)
        _update_belief(self.senses, self)

    def accumulate_reward(self, reward_rate: float, penalty: float) -> None:
        """Add the ``reward_rate`` and ``penalty`` of the last step to the trajectory's value."""
        trajectory = self.trajectory[0]
        change = reward_rate - trajectory["reward_rate"] - penalty
        if change:
            # The sum of the discount factors of all remaining steps, including the last one taken.
            weight = float(self.steps_left - trajectory["step"] + 1)
            if self.step_discount < 1:
                weight = (trajectory["discount"] - self.horizon_discount) / (1 - self.step_discount)
            trajectory["value"] += change * weight
            trajectory["net_gain"] += change
            trajectory["reward_change_count"] += 1
        trajectory["reward_rate"] = reward_rate

    @out_of_line
    def propose_first_action(self, rollout: RolloutPolicy) -> int:
        """Return the first action of ``rollout``, or ``NO_ACTION`` if it has no allowed one."""
        self.reset(0)
        rollout.reset()
        action = rollout.propose_action(self)
        return action if action == NO_ACTION or self.is_allowed(action) else NO_ACTION

    @out_of_line
    def run_rollout(self, rollout: RolloutPolicy, key: int) -> float:
        """Simulate the trajectory for ``key`` under ``rollout``, and return its value."""
        self.reset(key)
        rollout.reset()
        while not self.is_finished():
            action = self.choose_action(rollout, False)[0]
            if not self.trajectory[0]["decision_count"]:
                self.trajectory[0]["first_action"] = action
            self.take_action(action)
        return self.get_value()


# The next three take an optional field as an argument, because Numba prunes an `is not None` branch
# only for arguments.
@compilable
def _sample_hidden_state(senses: ObservationModel | None, simulator: Simulator, key: int) -> None:
    if senses is not None:
        copy_arrays(simulator.initial_state, simulator.belief)
        senses.imagine(simulator.rules, simulator.state, simulator.rates, key)


@compilable
def _update_belief(senses: ObservationModel | None, simulator: Simulator) -> None:
    if senses is not None:
        for agent in range(len(simulator.joint_action)):
            if agent == simulator.agent or simulator.joint_action[agent] != NO_ACTION:
                senses.observe(simulator.rules, simulator.state, simulator.belief, agent)


@compilable
def _choose_teammate_actions(policy: Heuristic | None, simulator: Simulator) -> None:
    if policy is not None:
        for agent in range(len(simulator.joint_action)):
            if agent != simulator.agent:
                action = policy.suggest(simulator.rules, simulator.belief, agent)
                simulator.joint_action[agent] = action


def get_total_step_count(simulator: Simulator) -> int:
    """Return the number of steps that ``simulator`` has simulated in all its trajectories."""
    return int(simulator.trajectory[0]["total_step_count"])


def make_deterministic(simulator: Simulator) -> Simulator:
    """Return a simulator with all rates set to 0, which shares ``simulator``'s scratch space."""
    return simulator._replace(rates=create_zero_rates(simulator.rates))


def create_simulator(
    problem: Problem,
    settings: PlannerSettings,
    thread_index: int = 0,
    *,
    extends_depth: bool = False,
) -> Simulator:
    """Return a simulator for ``problem``.

    Args:
        problem: The decision to simulate from.
        settings: Provides the depth and the discount.
        thread_index: Selects the workspace. Simulators with the same index and task share their
            state arrays, and must not run concurrently.
        extends_depth: Whether every trajectory runs to the maximum depth, not the nominal one.
    """
    task, domain = problem.task, problem.task.domain
    workspace = task.get_workspace(thread_index, problem.state)
    step_discount = float(settings.discount ** (1 / domain.typical_steps))
    scratch: dict[str, Any] = {
        "shield": problem.shield,
        "teammate_policy": problem.heuristic if get_multi_agent_model(domain) else None,
        "automaton_states": problem.automaton_states.copy(),
        "joint_action": np.array([NO_ACTION] * domain.agents, np.int64),
        "allowed_actions": np.empty(domain.action_limit + 1, np.int64),
        "trajectory": np.zeros(1, _TRAJECTORY_DTYPE),
    }
    if thread_index:
        scratch = {name: copy_for_thread(value) for name, value in scratch.items()}
    return Simulator(
        rules=workspace.rules,
        senses=workspace.senses,
        objective=task.objective,
        may_change_reward=task.may_change_reward,
        rates=task.rates._make(map(float, task.rates)),
        agent=task.agent,
        initial_state=problem.state,
        initial_automaton_states=problem.automaton_states,
        depth=settings.depth,
        min_reward_changes=UNLIMITED if extends_depth else 0,
        steps_left=problem.steps_left,
        step_discount=step_discount,
        horizon_discount=step_discount**problem.steps_left,
        state=workspace.state,
        belief=workspace.belief,
        belief_words=workspace.belief_words,
        **scratch,
    )
