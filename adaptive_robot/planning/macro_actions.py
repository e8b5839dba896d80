"""Local search for a sequence of macro-actions that outperforms the domain's heuristic.

Candidate sequences are evaluated deterministically, so one simulation ranks them. The best becomes
a challenger, and replaces the incumbent sequence only if it wins a paired test on common random
numbers. The incumbent is the warm start of the next decision.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.compilation.primitives import copy_arrays
from adaptive_robot.core.rng import derive, to_random_index, uniform
from adaptive_robot.core.rules import NO_ACTION, NO_TRIP, MacroActionHeuristic
from adaptive_robot.core.state import BoolArray, FloatArray, IntArray
from adaptive_robot.planning.simulation import Simulator, make_deterministic

_MAX_SEQUENCE_LENGTH = 24
_MAX_OPTIONS = 7

# Placeholders in a candidate. They are replaced by a macro-action when the rollout reaches them.
_GREEDY_PLACEHOLDER, _RANDOM_PLACEHOLDER = -2, -3
_RANDOM_PLACEHOLDER_PROBABILITY = 0.1

# RNG labels under a candidate's key. Each position in the sequence also uses its index as a label.
_MUTATION_INDEX_LABEL, _MUTATION_TYPE_LABEL, _PLACEHOLDER_LABEL = -1, -2, -3

# The number of trajectories in a paired test. Hidden state adds variance, and needs far more.
_SAMPLE_COUNT = 16
_PARTIALLY_OBSERVABLE_SAMPLE_COUNT = 128
_MIN_SAMPLES_TO_REJECT = 3
_MIN_STANDARD_ERRORS_TO_ACCEPT = 0.5
_NO_TEST = -1

_INDEX, _KEY = range(2)  # Indices into `SequenceRollout.cursor`.

_TEST_STATE_DTYPE = np.dtype(
    [
        ("attempt_count", np.int64),  # The number of attempts to find a challenger.
        ("challenger_sample_count", np.int64),  # _NO_TEST while there is no challenger.
        ("incumbent_sample_count", np.int64),
        ("gain_sum", np.float64),  # Of the challenger's value minus the incumbent's.
        ("squared_gain_sum", np.float64),
        ("candidate_value", np.float64),
    ]
)


@compilable
class SequenceRollout(NamedTuple):
    """A rollout policy that executes macro-actions in order, and then follows the heuristic.

    Attributes:
        heuristic: Lists the macro-actions, and yields their primitive actions.
        sequence: The macro-actions, terminated by ``NO_TRIP``.
        was_executed: For each entry of ``sequence``, whether it produced any action.
        cursor: ``[2]``, the index of the current entry, and the RNG key for placeholders.
        options: The output buffer of ``list_options``.
    """

    heuristic: MacroActionHeuristic
    sequence: IntArray
    was_executed: BoolArray
    cursor: IntArray
    options: IntArray

    def reset(self) -> None:
        """Return to the first macro-action."""
        self.cursor[_INDEX] = 0

    def propose_action(self, simulator: Simulator) -> int:
        """Return the next action of the first macro-action that has not terminated."""
        while True:
            index = self.cursor[_INDEX]
            if self.sequence[index] < NO_TRIP:
                self.resolve_placeholder(simulator)
            macro_action = max(self.sequence[index], NO_TRIP)
            action = self.heuristic.pursue(
                simulator.rules, simulator.belief, simulator.agent, macro_action
            )
            if action != NO_ACTION or macro_action == NO_TRIP:
                self.was_executed[index] = macro_action != NO_TRIP
                return action
            self.cursor[_INDEX] += 1

    @out_of_line
    def resolve_placeholder(self, simulator: Simulator) -> None:
        """Replace the placeholder at the cursor with a macro-action, if any is available."""
        option_count, index = self.list_options(simulator), self.cursor[_INDEX]
        if option_count:
            key = derive(int(self.cursor[_KEY]), index)
            is_random = self.sequence[index] == _RANDOM_PLACEHOLDER
            self.sequence[index] = self.options[
                to_random_index(key, option_count) if is_random else 0
            ]

    def list_options(self, simulator: Simulator) -> int:
        """Write the available macro-actions into ``options``, best first; return their number."""
        return self.heuristic.trips(
            simulator.rules, simulator.belief, simulator.agent, self.options
        )


@compilable
class SequenceTrainer(NamedTuple):
    """A ``RolloutTrainer`` that optimizes the macro-action sequence of a ``SequenceRollout``.

    The first challengers are the empty sequence and each single macro-action.

    Attributes:
        rollout: The policy that executes each sequence.
        simulator: The simulator for paired tests.
        deterministic_simulator: The simulator for candidates.
        trajectory_key: The RNG key of the trajectories that all sequences are tested on.
        mutation_key: The RNG key for generating candidates.
        warm_start: The incumbent sequence.
        challenger: The sequence under test.
        candidate: The sequence with the best deterministic value so far.
        incumbent_values: ``[samples]``, the incumbent's value on each trajectory.
        challenger_values: ``[samples]``, the challenger's value on each trajectory.
        test_state: ``[1]``, the counters and sums of the paired test.
    """

    rollout: SequenceRollout
    simulator: Simulator
    deterministic_simulator: Simulator
    trajectory_key: int
    mutation_key: int
    warm_start: IntArray
    challenger: IntArray
    candidate: IntArray
    incumbent_values: FloatArray
    challenger_values: FloatArray
    test_state: NDArray[np.void]

    def run_simulation(self) -> None:
        """Look for a challenger, or evaluate one side of the next pair of the current test."""
        test = self.test_state[0]
        sample = test["challenger_sample_count"]
        if sample == _NO_TEST:
            self.find_challenger()
        elif sample == test["incumbent_sample_count"]:
            self.incumbent_values[sample] = self.evaluate_sequence(self.warm_start, sample)
            test["incumbent_sample_count"] += 1
        else:
            self.challenger_values[sample] = self.evaluate_sequence(self.challenger, sample)
            self.update_paired_test()

    def finalize_rollout(self) -> float:
        """Load the incumbent without its terminated prefix, and return its mean value."""
        incumbent, rollout = self.warm_start, self.rollout
        sample_count = self.test_state[0]["incumbent_sample_count"]
        mean_value = 0.0
        for sample in range(sample_count):
            mean_value += self.incumbent_values[sample] / sample_count
        copy_arrays(incumbent, rollout.sequence)
        self.simulator.propose_first_action(rollout)  # Moves the cursor past terminated entries.
        for index in range(len(incumbent)):
            source = min(index + rollout.cursor[_INDEX], len(incumbent) - 1)
            incumbent[index] = rollout.sequence[source]
        copy_arrays(incumbent, rollout.sequence)
        return mean_value

    def evaluate_sequence(self, sequence: IntArray, sample: int) -> float:
        """Return the value of ``sequence`` on the common trajectory with the index ``sample``."""
        copy_arrays(sequence, self.rollout.sequence)
        return self.simulator.run_rollout(self.rollout, derive(self.trajectory_key, sample))

    @out_of_line
    def find_challenger(self) -> None:
        """Make one attempt to find a challenger, and start a paired test if that succeeds."""
        test, challenger = self.test_state[0], self.challenger
        attempt, option_count = test["attempt_count"], 0
        test["attempt_count"] += 1
        if attempt <= len(self.rollout.options):
            self.simulator.reset(self.trajectory_key)
            option_count = self.rollout.list_options(self.simulator)
        if attempt <= option_count:
            for index in range(len(challenger)):
                challenger[index] = NO_TRIP
            if attempt:
                challenger[0] = self.rollout.options[attempt - 1]
        elif not self.improve_candidate(derive(self.mutation_key, attempt)):
            return
        for index in range(len(challenger)):
            if challenger[index] != self.warm_start[index]:
                test["challenger_sample_count"] = 0
                test["gain_sum"] = 0.0
                test["squared_gain_sum"] = 0.0

    def improve_candidate(self, key: int) -> bool:
        """Evaluate a mutation of ``candidate``, and return whether it is better.

        If it is, its executed macro-actions become both ``candidate`` and ``challenger``.
        """
        test, rollout, candidate = self.test_state[0], self.rollout, self.candidate
        self.load_mutation(key)
        value = self.deterministic_simulator.run_rollout(rollout, self.trajectory_key)
        if value <= test["candidate_value"] + 1e-9 * abs(value):
            return False
        test["candidate_value"] = value
        executed_count, max_length = 0, len(candidate) - 1
        for index in range(max_length):
            candidate[executed_count] = rollout.sequence[index]
            executed_count += int(rollout.was_executed[index])
        for index in range(executed_count, max_length):
            candidate[index] = NO_TRIP
        copy_arrays(candidate, self.challenger)
        return True

    def load_mutation(self, key: int) -> None:
        """Write ``candidate`` into the rollout with one random entry, and pad it with placeholders.

        On the first call, the candidate is only padded, with greedy placeholders.
        """
        rollout, candidate = self.rollout, self.candidate
        length, max_length = _get_sequence_length(candidate), len(candidate) - 1
        is_first = self.test_state[0]["candidate_value"] == -math.inf
        mutation_index = length if is_first else int(uniform(key, _MUTATION_INDEX_LABEL) * length)
        # With shift 0 the new entry replaces the old one, and with 1 it is inserted before it.
        # With 2 or 3, the rest of the candidate is discarded.
        shift = to_random_index(derive(key, _MUTATION_TYPE_LABEL), 4)
        for index in range(max_length):
            source = index
            if index >= mutation_index:
                source = index - shift if shift < 2 else length
            is_random = not is_first and uniform(key, index) < _RANDOM_PLACEHOLDER_PROBABILITY
            placeholder = _RANDOM_PLACEHOLDER if is_random else _GREEDY_PLACEHOLDER
            rollout.sequence[index] = candidate[source] if 0 <= source < length else placeholder
            rollout.was_executed[index] = False
        if not is_first:
            rollout.sequence[mutation_index] = _RANDOM_PLACEHOLDER
        rollout.sequence[max_length] = NO_TRIP
        rollout.cursor[_KEY] = derive(key, _PLACEHOLDER_LABEL)

    def update_paired_test(self) -> None:
        """Add the latest pair to the test, and accept or reject the challenger if that is due.

        A losing challenger is rejected early, by a margin that shrinks as the samples run out.
        """
        test = self.test_state[0]
        sample = test["challenger_sample_count"]
        gain = self.challenger_values[sample] - self.incumbent_values[sample]
        test["gain_sum"] += gain
        test["squared_gain_sum"] += gain * gain
        test["challenger_sample_count"] += 1
        count, max_count = test["challenger_sample_count"], len(self.incumbent_values)
        gain_sum = test["gain_sum"]
        standard_error = math.sqrt(max(test["squared_gain_sum"] - gain_sum**2 / count, 0.0))
        if count == max_count and gain_sum > _MIN_STANDARD_ERRORS_TO_ACCEPT * standard_error:
            copy_arrays(self.challenger, self.warm_start)
            copy_arrays(self.challenger_values, self.incumbent_values)
        is_losing = gain_sum <= -standard_error * (1 - count / max_count)
        if count == max_count or (count >= _MIN_SAMPLES_TO_REJECT and is_losing):
            test["challenger_sample_count"] = _NO_TEST


@compilable
def _get_sequence_length(sequence: IntArray) -> int:
    length = 0
    while sequence[length] != NO_TRIP:
        length += 1
    return length


def create_sequence_trainer(
    heuristic: MacroActionHeuristic,
    simulator: Simulator,
    warm_start: IntArray | None,
    trajectory_key: int,
    mutation_key: int,
) -> SequenceTrainer:
    """Return a trainer whose incumbent is a copy of ``warm_start``, or else the empty sequence."""
    sequence = np.full(_MAX_SEQUENCE_LENGTH + 1, NO_TRIP) if warm_start is None else warm_start
    sample_count = _SAMPLE_COUNT if simulator.senses is None else _PARTIALLY_OBSERVABLE_SAMPLE_COUNT
    rollout = SequenceRollout(
        heuristic=heuristic,
        sequence=sequence.copy(),
        was_executed=np.zeros(len(sequence), np.bool_),
        cursor=np.zeros(2, np.int64),
        options=np.empty(_MAX_OPTIONS, np.int64),
    )
    return SequenceTrainer(
        rollout=rollout,
        simulator=simulator,
        deterministic_simulator=make_deterministic(simulator),
        trajectory_key=trajectory_key,
        mutation_key=mutation_key,
        warm_start=sequence.copy(),
        challenger=sequence.copy(),
        candidate=sequence.copy(),
        incumbent_values=np.zeros(sample_count),
        challenger_values=np.zeros(sample_count),
        test_state=np.array([(0, _NO_TEST, 0, 0.0, 0.0, -math.inf)], _TEST_STATE_DTYPE),
    )
