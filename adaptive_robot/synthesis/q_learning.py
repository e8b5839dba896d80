"""Wirsing's safe learner for PSyCo: Q-learning that also learns the risk of each action.

It follows the original, including its weaknesses. The full bound applies anew in each state, the
constant learning rate leaves the risk estimates noisy, and the Q target maximizes over actions that
the policy forbids.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from adaptive_robot.compilation import compilable, compile_kernel
from adaptive_robot.core.finite_domain import EpisodeSimulator
from adaptive_robot.core.rng import derive, to_random_index, uniform
from adaptive_robot.core.state import BoolArray, FloatArray, IntArray
from adaptive_robot.synthesis.policy import ActionTable, MixedPolicy
from adaptive_robot.synthesis.product_automaton import INITIAL_AUTOMATON_STATE
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import TerminalOutcomes

DEFAULT_EPISODE_COUNT = 100_000
LEARNING_RATE = 0.1
EXPLORATION_RATE = 0.1

_STEPS_PER_CALL = 1_000_000  # Compiled code cannot be interrupted, so it must return regularly.
# The labels of the random draws in one step.
_TRANSITION_DRAW, _EXPLORATION_DRAW, _ACTION_DRAW, _TIE_DRAW, _NEXT_TIE_DRAW = range(5)


@compilable
class _QLearner(NamedTuple):
    """Tables over pairs of an automaton state ``node`` and an MDP state ``state``.

    The automaton restarts each violated goal, so for ``F collision`` only the MDP state matters.
    """

    letters: IntArray
    successors: IntArray
    is_terminal: BoolArray
    reset_nodes: IntArray  # [nodes]: the node in which the irrecoverably violated goals restart
    outcomes: TerminalOutcomes
    limits: FloatArray
    horizon: int
    discount: float
    q_values: FloatArray  # [nodes, states, actions]
    risks: FloatArray  # [nodes, states, actions, bounds]
    visit_counts: IntArray  # [states]

    def select_action(self, node: int, state: int, key: int) -> int:
        """Return the best safe action, or else the least risky one. ``key`` breaks ties."""
        best_action, tie_count = 0, 0
        min_excess, max_value = np.inf, -np.inf
        for action in range(self.q_values.shape[2]):
            excess = 0.0
            for bound in range(len(self.limits)):
                excess += max(self.risks[node, state, action, bound] - self.limits[bound], 0.0)
            value = self.q_values[node, state, action] if excess == 0 else 0.0
            if excess < min_excess or (excess == min_excess and value > max_value):
                best_action, tie_count = action, 1
                min_excess, max_value = excess, value
            elif excess == min_excess and value == max_value:
                tie_count += 1
                best_action = (
                    action if to_random_index(derive(key, action), tie_count) == 0 else best_action
                )
        return best_action

    def update_tables(
        self,
        node: int,
        state: int,
        action: int,
        next_node: int,
        next_state: int,
        is_last: bool,
        key: int,
    ) -> None:
        """Apply the temporal-difference updates of one transition to the Q-value and the risks."""
        outcomes, q_values = self.outcomes, self.q_values
        reset_node, is_terminal = self.reset_nodes[next_node], self.is_terminal[next_node]
        max_value = q_values[reset_node, next_state, 0]
        for candidate in range(1, q_values.shape[2]):
            max_value = max(max_value, q_values[reset_node, next_state, candidate])
        target = outcomes.reward[next_node] if is_terminal else self.discount * max_value
        q_values[node, state, action] += LEARNING_RATE * (target - q_values[node, state, action])
        next_action = self.select_action(reset_node, next_state, key)
        for bound in range(len(self.limits)):
            target_risk = (
                0.0 if is_terminal else self.risks[reset_node, next_state, next_action, bound]
            )
            if outcomes.is_irrecoverable[next_node, bound] or (
                is_last and outcomes.is_violated[next_node, bound]
            ):
                target_risk = 1.0
            risk = self.risks[node, state, action, bound]
            self.risks[node, state, action, bound] = risk + LEARNING_RATE * (target_risk - risk)

    def visit_state(self, node: int, flat_index: int) -> tuple[int, int]:
        """Count a visit to ``flat_index``, and return the next node and the MDP state."""
        label, state = flat_index // len(self.visit_counts), flat_index % len(self.visit_counts)
        self.visit_counts[state] += 1
        return self.successors[node, self.letters[label, state]], state


@compilable
def _train_episodes(
    learner: _QLearner, simulator: EpisodeSimulator, keys: IntArray, greedy_actions: ActionTable
) -> None:
    """Train on one episode for each of ``keys``, then fill ``greedy_actions[node, state]``."""
    for episode in range(len(keys)):
        flat_index = simulator.reset(derive(keys[episode], 0))
        next_node, state = learner.visit_state(INITIAL_AUTOMATON_STATE, flat_index)
        step = 0
        while step < learner.horizon and not learner.is_terminal[next_node]:
            step += 1
            node, key = learner.reset_nodes[next_node], derive(keys[episode], step)
            if uniform(key, _EXPLORATION_DRAW) < EXPLORATION_RATE:
                action = to_random_index(derive(key, _ACTION_DRAW), learner.q_values.shape[2])
            else:
                action = learner.select_action(node, state, derive(key, _TIE_DRAW))
            flat_index = simulator.step(action, derive(key, _TRANSITION_DRAW))
            next_node, next_state = learner.visit_state(node, flat_index)
            is_last = step == learner.horizon or learner.is_terminal[next_node]
            tie_key = derive(key, _NEXT_TIE_DRAW)
            learner.update_tables(node, state, action, next_node, next_state, is_last, tie_key)
            state = next_state
    for node in range(greedy_actions.shape[0]):
        for state in range(greedy_actions.shape[1]):
            greedy_actions[node, state] = learner.select_action(
                learner.reset_nodes[node], state, derive(keys[0], -2 - state)
            )


def learn_policy(
    task: PolicyTask, generator: np.random.Generator, episode_count: int
) -> tuple[MixedPolicy, IntArray]:
    """Run Q-learning on ``task`` for ``episode_count`` episodes, seeded from ``generator``.

    Returns:
        The deterministic policy, and ``[states]``: the number of visits during training.
    """
    automaton, domain = task.automaton, task.domain
    reset_mask = np.zeros(automaton.is_true.shape, np.bool_)
    reset_mask[:, task.bounded_goal_indices] = task.outcomes.is_irrecoverable
    shape = len(automaton.successors), domain.state_count, domain.action_limit
    learner = _QLearner(
        letters=automaton.letters,
        successors=automaton.successors,
        is_terminal=automaton.is_terminal,
        reset_nodes=automaton.compute_reset_states(reset_mask),
        outcomes=task.outcomes,
        limits=task.limits,
        horizon=task.steps,
        discount=float(task.discount),
        q_values=np.zeros(shape),
        risks=np.zeros((*shape, len(task.bounds))),
        visit_counts=np.zeros(domain.state_count, np.int64),
    )
    simulator = domain.create_simulator(task.rates)
    kernel = compile_kernel(_train_episodes, learner, simulator)
    greedy_actions = np.zeros(shape[:2], np.uint8)
    batch_size = _STEPS_PER_CALL // task.steps + 1
    for start in range(0, episode_count, batch_size):
        keys = generator.integers(2**63, size=min(batch_size, episode_count - start))
        is_last_batch = start + batch_size >= episode_count
        kernel(learner, simulator, keys, greedy_actions if is_last_batch else greedy_actions[:0])
    return MixedPolicy.from_action_table(
        greedy_actions[task.unrolled.automaton_states]
    ), learner.visit_counts
