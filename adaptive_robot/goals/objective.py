"""The active goals as arrays, with the functions that step their automata and compute rewards.

New goals are new arrays of the same types, so a change of goals causes no recompilation.
An ``automaton_states`` argument has the shape ``[clauses]``, and holds each automaton's state.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.core.rules import NO_ACTION, Rules
from adaptive_robot.core.state import IntArray, State
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.goals.automaton import INITIAL_STATE, Automaton
from adaptive_robot.goals.conditions import ConditionCompiler, evaluate_condition
from adaptive_robot.goals.goal import Clause, Goal

_REWARD_TOLERANCE = 1e-9  # Relative. It absorbs rounding in the sum of all rewards.

_CONDITION_REWARD_DTYPE = np.dtype([("entry_point", np.int64), ("reward", np.float64)], align=True)
_LITERAL_REWARD_DTYPE = np.dtype(
    [
        ("predicate", np.int64),
        ("value", np.bool_),
        ("argument_start", np.int64),
        ("argument_stop", np.int64),
        ("reward", np.float64),  # Per argument for which the predicate has the value.
    ],
    align=True,
)
_CLAUSE_DTYPE = np.dtype(
    [
        ("state_offset", np.int64),  # Into `state_table`.
        ("condition_offset", np.int64),  # Into `entry_points`.
        ("condition_count", np.int64),
        ("depends_on_action", np.bool_),
        ("is_hard_constraint", np.bool_),
        ("reward", np.float64),  # Per accepting step; for a hard constraint, the penalty.
    ],
    align=True,
)
_STATE_DTYPE = np.dtype(
    [
        ("transition_offset", np.int64),  # Into `transitions`.
        ("is_accepting", np.bool_),
        ("is_met", np.bool_),
        ("is_violated", np.bool_),
        ("is_open", np.bool_),  # Whether a deadline has been triggered, and is pending.
    ],
    align=True,
)


@compilable
class Objective(NamedTuple):
    """The rewards and hard constraints of a set of goals. A ``clause`` is an index in ``clauses``.

    Attributes:
        program: ``[instructions, 4]``, the branching program of all conditions.
        literal_rewards: Rewards for one literal over a range of arguments. This is the fast path.
        condition_rewards: Rewards for all other conditions.
        clauses: One row per clause.
        entry_points: The entry point in ``program`` of each condition of each clause.
        state_table: One row per state of each distinct automaton.
        transitions: The successor for each state and letter, flattened.
        max_reward_rate: The reward per step when all goals hold, less a rounding tolerance.
        has_hard_constraints: Whether any clause restricts the actions.
    """

    program: IntArray
    literal_rewards: NDArray[np.void]
    condition_rewards: NDArray[np.void]
    clauses: NDArray[np.void]
    entry_points: IntArray
    state_table: NDArray[np.void]
    transitions: IntArray
    max_reward_rate: float
    has_hard_constraints: bool

    def compute_successor(
        self, clause: int, automaton_state: int, rules: Rules, state: State, agent: int, action: int
    ) -> int:
        """Return the state after ``automaton_state`` if ``agent`` takes ``action`` in ``state``."""
        row = self.clauses[clause]
        letter = 0
        for bit in range(row["condition_count"]):
            entry_point = self.entry_points[row["condition_offset"] + bit]
            holds = evaluate_condition(self.program, entry_point, rules, state, agent, action)
            letter |= int(holds) << bit
        offset = self.state_table[row["state_offset"] + automaton_state]["transition_offset"]
        return int(self.transitions[offset + letter])

    def is_violated(self, clause: int, automaton_state: int) -> bool:
        """Return whether no accepting state is reachable from ``automaton_state``."""
        index = self.clauses[clause]["state_offset"] + automaton_state
        return bool(self.state_table[index]["is_violated"])

    def step_clause(
        self,
        automaton_states: IntArray | list[int],
        clause: int,
        rules: Rules,
        state: State,
        agent: int,
        action: int,
        resets_on_violation: bool,
    ) -> bool:
        """Advance ``automaton_states[clause]`` in place as ``agent`` takes ``action`` in ``state``.

        With ``resets_on_violation``, a violated automaton returns to its initial state.

        Returns:
            Whether the step led to a violated state.
        """
        successor = self.compute_successor(
            clause, automaton_states[clause], rules, state, agent, action
        )
        is_violated = self.is_violated(clause, successor)
        must_reset = resets_on_violation and is_violated
        automaton_states[clause] = INITIAL_STATE if must_reset else successor
        return is_violated

    def peek_clause(
        self, clause: int, automaton_state: int, rules: Rules, state: State, agent: int
    ) -> int:
        """Return the successor of ``automaton_state`` in ``state``, before an action is chosen.

        A clause that depends on the action cannot be evaluated yet, and stays in its state.
        """
        if self.clauses[clause]["depends_on_action"]:
            return automaton_state
        return self.compute_successor(clause, automaton_state, rules, state, agent, NO_ACTION)

    @out_of_line
    def has_open_obligation(
        self, automaton_states: IntArray, rules: Rules, state: State, agent: int
    ) -> bool:
        """Return whether any clause has a pending deadline that was triggered up to ``state``."""
        for clause in range(len(self.clauses)):
            peeked = self.peek_clause(clause, int(automaton_states[clause]), rules, state, agent)
            if self.state_table[self.clauses[clause]["state_offset"] + peeked]["is_open"]:
                return True
        return False

    def advance_automata(
        self, automaton_states: IntArray, rules: Rules, state: State, agent: int, action: int
    ) -> float:
        """Advance all ``automaton_states`` in place as ``agent`` takes ``action`` in ``state``.

        A violated hard constraint is reset, so that it continues to restrict the actions.

        Returns:
            The total penalty for the hard constraints that this step violates.
        """
        penalty = 0.0
        for clause in range(len(self.clauses)):
            row = self.clauses[clause]
            is_hard_constraint = row["is_hard_constraint"]
            is_violated = self.step_clause(
                automaton_states, clause, rules, state, agent, action, is_hard_constraint
            )
            if is_hard_constraint and is_violated:
                penalty += row["reward"]
        return penalty

    def compute_reward_rate(
        self, automaton_states: IntArray, rules: Rules, state: State, agent: int
    ) -> float:
        """Return the reward that ``agent`` gets for a step that ends in ``state``."""
        reward_rate = 0.0
        for index in range(len(self.literal_rewards)):
            row = self.literal_rewards[index]
            predicate, value = row["predicate"], row["value"]
            literal_count = 0
            for argument in range(row["argument_start"], row["argument_stop"]):
                literal_count += rules.holds(state, agent, NO_ACTION, predicate, argument) == value
            reward_rate += row["reward"] * literal_count
        for index in range(len(self.condition_rewards)):
            condition = self.condition_rewards[index]
            entry_point = condition["entry_point"]
            holds = evaluate_condition(self.program, entry_point, rules, state, agent, NO_ACTION)
            reward_rate += condition["reward"] * holds
        for clause in range(len(self.clauses)):
            clause_row = self.clauses[clause]
            if not clause_row["is_hard_constraint"]:
                peeked = self.peek_clause(
                    clause, int(automaton_states[clause]), rules, state, agent
                )
                state_row = self.state_table[clause_row["state_offset"] + peeked]
                reward_rate += clause_row["reward"] * state_row["is_accepting"]
        return reward_rate


def get_planning_clauses(goal: Goal) -> tuple[Clause, ...]:
    """Return the clauses of ``goal`` that a planner tracks. A current target needs none."""
    return goal.clauses if goal.target is None or goal.is_latched else ()


def build_objective(goals: Sequence[Goal]) -> Objective:
    """Return a planner's objective. Its clauses are the planning clauses of ``goals``, in order."""
    clauses = [(goal, clause) for goal in goals for clause in get_planning_clauses(goal)]
    return tabulate_clauses(clauses, rewarded_goals=goals)


def tabulate_clauses(
    clauses: Sequence[tuple[Goal, Clause]], rewarded_goals: Sequence[Goal] = ()
) -> Objective:
    """Return an objective with ``clauses``, and the reward conditions of ``rewarded_goals``."""
    compiler = ConditionCompiler()
    literal_rewards, condition_rewards = _tabulate_rewards(rewarded_goals, compiler)
    state_offsets, state_table, transitions = _tabulate_automata(
        [clause.automaton for _, clause in clauses]
    )
    rewards = [goal.spec.reward * len(goal.reward_conditions) for goal in rewarded_goals]
    rewards += [_get_clause_reward(goal) for goal, _ in clauses if not goal.is_hard_constraint]
    clause_rows = []
    entry_points: list[int] = []
    for goal, clause in clauses:
        layout = state_offsets[clause.automaton], len(entry_points), len(clause.conditions)
        flags = clause.depends_on_action, goal.is_hard_constraint
        # A violation costs more than all other goals can pay.
        reward = _get_clause_reward(goal) + sum(rewards) * goal.is_hard_constraint
        clause_rows.append((*layout, *flags, reward))
        entry_points += compiler.add_conditions(clause.conditions)
    return Objective(
        program=compiler.build_program(),
        literal_rewards=literal_rewards,
        condition_rewards=condition_rewards,
        clauses=np.array(clause_rows, _CLAUSE_DTYPE),
        entry_points=np.array(entry_points, np.int64),
        state_table=state_table,
        transitions=transitions,
        max_reward_rate=sum(rewards) * (1 - _REWARD_TOLERANCE),
        has_hard_constraints=any(goal.is_hard_constraint for goal, _ in clauses),
    )


def _tabulate_rewards(
    goals: Sequence[Goal], compiler: ConditionCompiler
) -> tuple[NDArray[np.void], NDArray[np.void]]:
    """Return the ``literal_rewards`` and ``condition_rewards`` of ``goals``."""
    literal_rows, condition_rows = [], []
    for goal in goals:
        conditions, reward = goal.reward_conditions, goal.spec.reward
        literals = [condition for condition in conditions if isinstance(condition, Literal)]
        compounds = [condition for condition in conditions if not isinstance(condition, Literal)]
        literal_rows += [(*group, reward) for group in _group_literals(literals)]
        condition_rows += [(entry, reward) for entry in compiler.add_conditions(compounds)]
    return (
        np.array(literal_rows, _LITERAL_REWARD_DTYPE),
        np.array(condition_rows, _CONDITION_REWARD_DTYPE),
    )


def _tabulate_automata(
    automata: Sequence[Automaton],
) -> tuple[dict[Automaton, int], NDArray[np.void], IntArray]:
    """Return each automaton's state offset, the ``state_table`` and the ``transitions``."""
    state_offsets: dict[Automaton, int] = {}
    state_rows: list[tuple[Any, ...]] = []
    transitions: list[int] = []
    for automaton in dict.fromkeys(automata):
        state_offsets[automaton] = len(state_rows)
        flags = automaton.is_accepting, automaton.is_met, automaton.is_violated, automaton.is_open
        for successors, *state_flags in zip(automaton.transitions.tolist(), *flags, strict=True):
            state_rows.append((len(transitions), *state_flags))
            transitions += successors
    return state_offsets, np.array(state_rows, _STATE_DTYPE), np.array(transitions, np.int64)


def _get_clause_reward(goal: Goal) -> float:
    """Return 0 for a chance constraint: it is tracked, but the search sets its penalty."""
    return 0.0 if goal.spec.is_chance_constraint else goal.spec.reward


def _group_literals(literals: Sequence[Literal]) -> Iterator[tuple[int, bool, int, int]]:
    """Yield ``(predicate, value, start, stop)`` for each run of consecutive arguments."""

    def get_group_key(item: tuple[int, Literal]) -> tuple[int, bool, int]:
        index, literal = item
        return literal.predicate, literal.value, literal.argument - index

    for (predicate, value, _), group in itertools.groupby(enumerate(literals), get_group_key):
        arguments = [literal.argument for _, literal in group]
        yield predicate, value, arguments[0], arguments[-1] + 1
