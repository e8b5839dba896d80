"""A rollout policy that is learned during the search, for domains without a heuristic.

The method is tabular Q-learning, mostly on deterministic transitions, where one sample reveals the
effect of an action. A few stochastic trajectories estimate each action's mean loss from unintended
outcomes. The table is indexed by a state key, so all branches and all later decisions share it.
The key hashes the state arrays that change only when the agent acts. The other arrays are
exogenous, and affect the policy only through the allowed actions.

Where the table has no positive value, actions are sampled from a prior: the frequency with which
each was the best action, both overall and given the current value of each single array.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.compilation.primitives import copy_arrays
from adaptive_robot.core.rng import derive, derive_fast, to_unit_interval
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import BoolArray, FloatArray, IntArray
from adaptive_robot.planning.simulation import UNLIMITED, Simulator, make_deterministic

_Q_TABLE_SIZE = 1 << 16
_PRIOR_TABLE_SIZE = 1 << 14

_PROBE_COUNT = 4  # The number of idle trajectories that identify the exogenous arrays.
_STOCHASTIC_PERIOD = 8  # One training trajectory in this many is stochastic.
_LOSS_WINDOW = 64  # The effective sample size of the running mean of the loss.
_MAX_DISCOUNT = 0.97  # Per typical action. Without discounting, a detour would cost nothing.
_EXPLORATION_RATE = 0.6

# Sampling weights, relative to an action with a positive value.
_UNTRIED_WEIGHT = 60.0
_NEGATIVE_WEIGHT = 0.01

# The prior quickly becomes overconfident. It is therefore smoothed, has a floor, decays, and is
# sometimes ignored.
_PRIOR_MEAN = 0.15
_PRIOR_PSEUDO_COUNT = 4
_PRIOR_FLOOR = 0.02
_PRIOR_HALVING_COUNT = 256
_IGNORE_PRIOR_PROBABILITY = 0.3

_STATE_KEY, _FIRST_PRIOR_CONTEXT, _FIRST_ARRAY_CONTEXT = range(3)  # Columns of `contexts`.
_TRACE_LENGTH, _CONTEXT_COUNT = range(2)  # Indices into `sizes`.

_Q_ENTRY_DTYPE = np.dtype(
    [
        ("tag", np.int32),
        ("successor_tag", np.uint16),  # The low bits of the deterministic successor's state key.
        ("stochastic_count", np.uint16),
        ("value", np.float32),  # The value given the deterministic successor.
        ("loss", np.float32),  # The mean loss from other successors.
    ]
)
_PRIOR_ENTRY_DTYPE = np.dtype([("best_count", np.float32), ("trial_count", np.float32)])
_TRACE_DTYPE = np.dtype(
    [
        ("action", np.int64),
        ("step", np.int64),
        ("net_gain", np.float64),
        ("best_alternative", np.float64),  # The value of the best action that was not taken.
    ]
)


class LearnedTables(NamedTuple):
    """Everything that Q-learning passes on to the next decision.

    Attributes:
        q_table: A hash table by state key and action.
        prior_table: A hash table by context and action.
        is_variable: ``[arrays]``, whether a state array has changed in any training trajectory.
        is_exogenous: ``[arrays]``, whether it has changed while the agent was idle.
    """

    q_table: NDArray[np.void]
    prior_table: NDArray[np.void]
    is_variable: BoolArray
    is_exogenous: BoolArray


@compilable
class LearnedRollout(NamedTuple):
    """A rollout policy that acts on a Q-table, and records a trace of its decisions to learn from.

    Attributes:
        tables: The learned data.
        word_offsets: ``[arrays + 1]``, the start of each state array in the belief's words.
        initial_hashes: ``[arrays]``, the hash of each array at the start. It is reused for arrays
            that only scenario events change.
        exploration_rate: ``[1]``, the probability of sampling although a positive value is known.
        trace: ``[decisions]``, the decisions of the current trajectory.
        contexts: ``[decisions, contexts]``. A row has the state key, a constant for the overall
            prior, and the hash of each variable array.
        sizes: ``[2]``, the number of rows and of columns of ``contexts`` in use.
        weights: Scratch space for the sampling weight of each allowed action.
    """

    tables: LearnedTables
    word_offsets: IntArray
    initial_hashes: IntArray
    exploration_rate: FloatArray
    trace: NDArray[np.void]
    contexts: IntArray
    sizes: IntArray
    weights: FloatArray

    def reset(self) -> None:
        """Clear the trace."""
        self.sizes[_TRACE_LENGTH] = 0

    @out_of_line
    def propose_action(self, simulator: Simulator) -> int:
        """Return the greedy action or a sample from the prior, and append it to the trace."""
        decision = min(self.sizes[_TRACE_LENGTH], len(self.trace) - 1)
        action_count, actions = simulator.list_allowed_actions(), simulator.allowed_actions
        self.sizes[_TRACE_LENGTH] = decision + 1
        state_key, key = self.record_contexts(simulator, decision), simulator.get_decision_key()
        action, best_value, second_value = NO_ACTION, 0.0, 0.0
        for index in range(action_count):
            value = self.get_q_value(state_key, actions[index])
            nonpositive_weight = _UNTRIED_WEIGHT if value == 0 else _NEGATIVE_WEIGHT
            self.weights[index] = 1.0 if value > 0 else nonpositive_weight
            action = actions[index] if value > best_value else action
            second_value = max(second_value, min(best_value, value))
            best_value = max(best_value, value)
        row, trajectory = self.trace[decision], simulator.trajectory[0]
        row["best_alternative"] = second_value
        if action == NO_ACTION or to_unit_interval(key) < self.exploration_rate[0]:
            sampled = self.sample_from_prior(actions, action_count, decision, derive_fast(key, 0))
            row["best_alternative"] = second_value if sampled == action else best_value
            action = sampled
        row["action"] = action
        row["step"] = trajectory["step"]
        row["net_gain"] = trajectory["net_gain"]
        return action

    def record_contexts(self, simulator: Simulator, decision: int) -> int:
        """Fill the row ``decision`` of ``contexts``, and return its state key."""
        state_key, context_count = simulator.hash_automaton_states(), _FIRST_ARRAY_CONTEXT
        for array in range(len(self.tables.is_variable)):
            if self.tables.is_exogenous[array]:
                continue
            if not self.tables.is_variable[array]:
                state_key ^= self.initial_hashes[array]
            else:
                array_hash = self.hash_array(simulator, array)
                self.contexts[decision, context_count] = array_hash
                context_count += 1
                state_key ^= array_hash
        self.contexts[decision, _STATE_KEY] = state_key
        self.sizes[_CONTEXT_COUNT] = context_count
        return state_key

    def hash_array(self, simulator: Simulator, array: int) -> int:
        """Return the hash of the belief's array with the index ``array``."""
        return simulator.hash_belief_words(self.word_offsets[array], self.word_offsets[array + 1])

    def get_q_value(self, state_key: int, action: int) -> float:
        """Return the value of ``action`` at ``state_key``, or 0 if the table has no entry."""
        slot, tag = _locate_entry(state_key, action, _Q_TABLE_SIZE)
        entry = self.tables.q_table[slot]
        return float((entry["value"] - entry["loss"]) * (entry["tag"] == tag))

    def sample_from_prior(
        self, actions: IntArray, action_count: int, decision: int, key: int
    ) -> int:
        """Sample from ``actions[:action_count]``, in proportion to ``weights`` times the prior."""
        ignores_prior = to_unit_interval(derive_fast(key, 0)) < _IGNORE_PRIOR_PROBABILITY
        context_count = 0 if ignores_prior else self.sizes[_CONTEXT_COUNT]
        total_weight = 0.0
        for index in range(action_count):
            weight = self.weights[index]
            for column in range(_FIRST_PRIOR_CONTEXT, context_count):
                context = self.contexts[decision, column]
                slot, _ = _locate_entry(context, actions[index], _PRIOR_TABLE_SIZE)
                entry = self.tables.prior_table[slot]
                best_count = entry["best_count"] + _PRIOR_MEAN * _PRIOR_PSEUDO_COUNT
                weight *= _PRIOR_FLOOR + best_count / (entry["trial_count"] + _PRIOR_PSEUDO_COUNT)
            total_weight += weight
            self.weights[index] = total_weight
        sampled_index, threshold = 0, to_unit_interval(key) * total_weight
        for index in range(action_count - 1):
            sampled_index += int(self.weights[index] <= threshold)
        return int(actions[sampled_index])

    def learn_from_trace(self, simulator: Simulator, discount: float, is_stochastic: bool) -> None:
        """Back up values along the trajectory just simulated, with ``discount`` per step."""
        trajectory, end = simulator.trajectory[0], self.sizes[_TRACE_LENGTH]
        self.propose_action(simulator)  # Appends the final state, for bootstrapping.
        next_value = 0.0
        if not trajectory["is_terminal"]:
            q_value = self.get_q_value(self.contexts[end, _STATE_KEY], self.trace[end]["action"])
            next_value = max(self.trace[end]["best_alternative"], q_value)
        for decision in range(end - 1, -1, -1):
            row, next_row = self.trace[decision], self.trace[decision + 1]
            value = next_row["net_gain"] - row["net_gain"] + next_value
            for _ in range(next_row["step"] - row["step"]):
                value *= discount
            value = self.update_q_value(decision, value, is_stochastic)
            next_value = max(value, row["best_alternative"])
            if next_value > 0 and not is_stochastic:
                self.update_prior(decision, row["action"], value >= 0.999 * next_value)

    def update_q_value(self, decision: int, value: float, is_stochastic: bool) -> float:
        """Update the entry for ``decision`` with the sample ``value``, and return its new value."""
        state_key = self.contexts[decision, _STATE_KEY]
        successor_key = self.contexts[decision + 1, _STATE_KEY]
        slot, tag = _locate_entry(state_key, self.trace[decision]["action"], _Q_TABLE_SIZE)
        entry, successor_tag = self.tables.q_table[slot], successor_key & 0xFFFF
        if not is_stochastic:
            if entry["tag"] != tag:
                entry["tag"] = tag
                entry["stochastic_count"] = 0
                entry["loss"] = 0.0
            entry["successor_tag"] = successor_tag
            entry["value"] = value
        elif entry["tag"] != tag:
            return value
        elif successor_key != state_key:  # An action without effect can simply be retried.
            loss = max(entry["value"] - value, 0.0) * (entry["successor_tag"] != successor_tag)
            entry["stochastic_count"] = min(entry["stochastic_count"] + 1, _LOSS_WINDOW)
            entry["loss"] += (loss - entry["loss"]) / (entry["stochastic_count"] + 1)
        return float(entry["value"] - entry["loss"])

    def update_prior(self, decision: int, action: int, was_best: bool) -> None:
        """Count a trial of ``action`` in each context of ``decision``.

        Old counts decay, because the best action changes in the course of a mission.
        """
        for column in range(_FIRST_PRIOR_CONTEXT, self.sizes[_CONTEXT_COUNT]):
            slot, _ = _locate_entry(self.contexts[decision, column], action, _PRIOR_TABLE_SIZE)
            entry = self.tables.prior_table[slot]
            decay = 0.5 if entry["trial_count"] >= _PRIOR_HALVING_COUNT else 1.0
            entry["best_count"] = decay * entry["best_count"] + was_best
            entry["trial_count"] = decay * entry["trial_count"] + 1


@compilable
class QLearningTrainer(NamedTuple):
    """A ``RolloutTrainer`` for a ``LearnedRollout``. It first probes for the exogenous arrays.

    Attributes:
        rollout: The policy to train.
        simulator: The stochastic simulator.
        deterministic_simulator: The same with all rates set to 0.
        warm_start: The tables of ``rollout``.
        key: The RNG key of the trajectories.
        step_discount: The discount factor per step.
        simulation_count: ``[1]``, the number of simulations so far.
        initial_words: The belief's words at the start of a trajectory.
    """

    rollout: LearnedRollout
    simulator: Simulator
    deterministic_simulator: Simulator
    warm_start: LearnedTables
    key: int
    step_discount: float
    simulation_count: IntArray
    initial_words: IntArray

    def run_simulation(self) -> None:
        """Run one probe, or simulate one exploratory trajectory and learn from it."""
        self.rollout.exploration_rate[0] = _EXPLORATION_RATE
        key = derive(self.key, self.simulation_count[0])
        if self.simulation_count[0] < _PROBE_COUNT:
            self.probe_exogenous_arrays(key)
        else:
            is_stochastic = self.simulation_count[0] % _STOCHASTIC_PERIOD == 0
            simulator = self.simulator if is_stochastic else self.deterministic_simulator
            simulator.run_rollout(self.rollout, key)
            self.rollout.learn_from_trace(simulator, self.step_discount, is_stochastic)
            self.flag_changed_arrays(self.warm_start.is_variable)
        self.simulation_count[0] += 1

    def finalize_rollout(self) -> float:
        """Turn exploration off, and return the value of one deterministic trajectory."""
        self.rollout.exploration_rate[0] = 0
        return self.deterministic_simulator.run_rollout(self.rollout, self.key)

    @out_of_line
    def probe_exogenous_arrays(self, key: int) -> None:
        """Simulate a trajectory in which the agent is idle, and flag the arrays that change."""
        self.simulator.reset(key)
        copy_arrays(self.simulator.belief_words, self.initial_words)
        for array in range(len(self.warm_start.is_variable)):
            self.rollout.initial_hashes[array] = self.rollout.hash_array(self.simulator, array)
        for _ in range(self.simulator.get_max_depth()):
            self.simulator.simulate_step(NO_ACTION)
            self.flag_changed_arrays(self.warm_start.is_exogenous)

    def flag_changed_arrays(self, flags: BoolArray) -> None:
        """Set ``flags`` for each array of the belief that differs from its initial value."""
        offsets = self.rollout.word_offsets
        for array in range(len(flags)):
            stop = 0 if flags[array] else offsets[array + 1]  # A flagged array is skipped.
            for word in range(offsets[array], stop):
                flags[array] |= self.simulator.belief_words[word] != self.initial_words[word]


@compilable
def _locate_entry(context: int, action: int, table_size: int) -> tuple[int, int]:
    """Return the slot of an entry in a hash table, and a tag that detects collisions."""
    bits = derive_fast(context, action)
    return bits & (table_size - 1), bits >> 32


def _copy_as_bytes(array: NDArray[Any]) -> NDArray[Any]:
    """Return a copy of ``array``. NumPy copies bytes in bulk, but records one by one."""
    return array.view(np.uint8).copy().view(array.dtype)


def create_q_learning_trainer(
    simulator: Simulator,
    word_offsets: IntArray,
    warm_start: LearnedTables | None,
    typical_steps: float,
    key: int,
) -> QLearningTrainer:
    """Return a trainer that starts from a copy of ``warm_start``, or else from empty tables.

    Args:
        simulator: The simulator to train on.
        word_offsets: ``[arrays + 1]``, the start of each state array in the belief's words.
        warm_start: The tables of the previous decision.
        typical_steps: The duration of a typical action, in steps.
        key: The RNG key of the trajectories.
    """
    simulator = simulator._replace(
        # Values are bootstrapped, so many short trajectories teach more than a few long ones.
        depth=math.ceil(simulator.depth / 2),
        min_reward_changes=2,
        steps_left=UNLIMITED,  # The state key does not include the time.
    )
    array_count, max_trace_length = len(word_offsets) - 1, simulator.get_max_depth() + 1
    if warm_start is None:
        warm_start = LearnedTables(
            q_table=np.zeros(_Q_TABLE_SIZE, _Q_ENTRY_DTYPE),
            prior_table=np.zeros(_PRIOR_TABLE_SIZE, _PRIOR_ENTRY_DTYPE),
            is_variable=np.zeros(array_count, np.bool_),
            is_exogenous=np.zeros(array_count, np.bool_),
        )
    tables = LearnedTables(*map(_copy_as_bytes, warm_start))
    contexts_shape = max_trace_length, _FIRST_ARRAY_CONTEXT + array_count
    rollout = LearnedRollout(
        tables=tables,
        word_offsets=word_offsets,
        initial_hashes=np.zeros(array_count, np.int64),
        exploration_rate=np.zeros(1),
        trace=np.zeros(max_trace_length, _TRACE_DTYPE),
        contexts=np.full(contexts_shape, derive(0, 0), np.int64),
        sizes=np.zeros(2, np.int64),
        weights=np.zeros(len(simulator.allowed_actions)),
    )
    return QLearningTrainer(
        rollout=rollout,
        simulator=simulator,
        deterministic_simulator=make_deterministic(simulator),
        warm_start=tables,
        key=key,
        step_discount=min(simulator.step_discount, _MAX_DISCOUNT ** (1 / typical_steps)),
        simulation_count=np.zeros(1, np.int64),
        initial_words=simulator.belief_words.copy(),
    )
