"""Runtime monitoring: tracks the active goals along one episode, and reports their verdicts."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from adaptive_robot.core.domain import Domain
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import State
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.fileio.serialization import OptionalKey, json_keys
from adaptive_robot.goals.automaton import INITIAL_STATE
from adaptive_robot.goals.conditions import ConditionCompiler, evaluate_condition
from adaptive_robot.goals.formula import evaluate_formula, iter_conjuncts
from adaptive_robot.goals.goal import ACHIEVE, MAINTAIN, Goal, GoalSpec, build_goal
from adaptive_robot.goals.goal_set import latch_competing_goals
from adaptive_robot.goals.objective import tabulate_clauses

PENDING = "pending"
MET = "met"
VIOLATED = "violated"


@json_keys(
    spec="spec",
    verdict="verdict",
    holds="holds",
    progress="progress",
    has_open_obligation=OptionalKey("open"),
)
@dataclass(frozen=True)
class GoalStatus:
    """The status of a goal at one step.

    Attributes:
        spec: The goal.
        verdict: ``met`` or ``violated`` once no continuation can change that, else ``pending``.
            A maintain goal with an upper bound is ``violated`` once its path formula is true.
        holds: Whether the goal is true now. For ``F condition``, whether the condition is,
            unless the goal is latched.
        progress: The automaton state of each clause.
        has_open_obligation: Whether a deadline has been triggered, and is still pending.
    """

    spec: GoalSpec
    verdict: str
    holds: bool
    progress: tuple[int, ...]
    has_open_obligation: bool = False

    @property
    def is_true(self) -> bool:
        """Whether the episode satisfies the formula if it ends at this step."""
        is_decided = self.spec.kind == ACHIEVE and self.verdict != PENDING
        return self.verdict == MET if is_decided else self.holds

    def get_final_value(self, *, is_cut_short: bool) -> bool:
        """Return ``is_true``, but an episode that ``is_cut_short`` misses an open deadline."""
        return self.is_true != (is_cut_short and self.has_open_obligation)


def are_goals_achieved(statuses: Sequence[GoalStatus]) -> bool:
    """Return whether ``statuses`` has achieve goals, all hold now, and no obligation is open."""
    return _do_all_goals_hold(statuses) and not any(each.has_open_obligation for each in statuses)


def is_only_obligation_left(statuses: Sequence[GoalStatus]) -> bool:
    """Return whether the goals to achieve all hold, and an open obligation delays the end."""
    return _do_all_goals_hold(statuses) and any(each.has_open_obligation for each in statuses)


def _do_all_goals_hold(statuses: Sequence[GoalStatus]) -> bool:
    return {status.holds for status in statuses if status.spec.kind == ACHIEVE} == {True}


def are_goals_unsatisfiable(statuses: Sequence[GoalStatus]) -> bool:
    """Return whether ``statuses`` has achieve goals, and all of them are violated."""
    return {status.verdict for status in statuses if status.spec.kind == ACHIEVE} == {VIOLATED}


def is_remaining_target_unreachable(goal: Goal, domain: Domain, state: State, agent: int) -> bool:
    """Return whether every conjunct of ``goal.target`` is true in ``state`` or is unreachable."""
    return goal.target is not None and all(
        isinstance(conjunct, Literal)
        and (
            domain.rules.holds(state, agent, NO_ACTION, conjunct.predicate, conjunct.argument)
            == conjunct.value
            or domain.is_out_of_reach(state, conjunct)
        )
        for conjunct in iter_conjuncts(goal.target)
    )


class GoalTracker:
    """Monitors one agent's goals. The world feeds it ground truth, and the analyzer the belief."""

    def __init__(
        self, domain: Domain, agent: int, measured_specs: Collection[GoalSpec] = ()
    ) -> None:
        """Start with no goals. No robot pursues ``measured_specs``, so they latch no goal."""
        self._measured_specs = measured_specs
        self._domain = domain
        self._agent = agent
        self._monitors: dict[GoalSpec, _GoalMonitor] = {}

    @property
    def goals(self) -> list[Goal]:
        """The active goals."""
        return [monitor.goal for monitor in self._monitors.values()]

    @property
    def automaton_states(self) -> list[tuple[int, ...]]:
        """The automaton state of each clause of each goal."""
        return [tuple(monitor.automaton_states) for monitor in self._monitors.values()]

    def set_active_goals(self, specs: Sequence[GoalSpec]) -> None:
        """Make ``specs`` the active goals. A goal that stays active keeps its automaton states."""
        if list(specs) == list(self._monitors):
            return
        self._monitors = monitors = {
            spec: self._monitors.get(spec) or _GoalMonitor(spec, self._domain, self._agent)
            for spec in specs
        }
        pursued = [monitors[spec].goal for spec in monitors if spec not in self._measured_specs]
        for goal in latch_competing_goals(pursued, self._domain):
            monitors[goal.spec].goal = goal

    def restore_statuses(self, statuses: Sequence[GoalStatus]) -> None:
        """Restore the active goals and automaton states from a result of ``get_statuses``."""
        self.set_active_goals([status.spec for status in statuses])
        for monitor, status in zip(self._monitors.values(), statuses, strict=True):
            monitor.automaton_states = list(status.progress)
            monitor.was_violated = status.verdict != PENDING and not status.is_true

    def advance_automata(self, state: State, action: int) -> None:
        """Advance all automata by one step, in which the agent takes ``action`` in ``state``."""
        for monitor in self._monitors.values():
            monitor.advance_automata(state, action)

    def flag_broken_invariants(self, state: State) -> list[bool]:
        """Return for each goal whether a clause of the form ``G φ`` is violated in ``state``."""
        return [monitor.has_broken_invariant(state) for monitor in self._monitors.values()]

    def get_statuses(self, state: State) -> tuple[GoalStatus, ...]:
        """Return each goal's status in ``state``, before an action is taken in it."""
        return tuple(monitor.get_status(state) for monitor in self._monitors.values())


class _GoalMonitor:
    """The automata of one goal. ``was_violated`` latches, because hard constraints are reset."""

    def __init__(self, spec: GoalSpec, domain: Domain, agent: int) -> None:
        self.goal = build_goal(spec, domain.vocabulary)
        self.automaton_states = [INITIAL_STATE] * len(self.goal.clauses)
        self.was_violated = False
        self._rules = domain.rules
        self._agent = agent
        self._action_predicates = domain.vocabulary.action_predicates
        self._is_unwanted = spec.kind == MAINTAIN and not spec.expected_value
        self._can_be_open = any(clause.automaton.is_open.any() for clause in self.goal.clauses)
        self._objective = tabulate_clauses([(self.goal, clause) for clause in self.goal.clauses])
        compiler, target = ConditionCompiler(), self.goal.target
        self._target_entry_point = None if target is None else compiler.add_conditions([target])[0]
        self._target_program = compiler.build_program()

    def advance_automata(self, state: State, action: int) -> None:
        resets = self.goal.is_hard_constraint
        for clause in range(len(self.automaton_states)):
            self.was_violated |= self._objective.step_clause(
                self.automaton_states, clause, self._rules, state, self._agent, action, resets
            )

    def get_status(self, state: State) -> GoalStatus:
        goal = self.goal
        peeked = [
            (clause.automaton, self._peek_clause(index, state))
            for index, clause in enumerate(goal.clauses)
        ]
        if self.was_violated or any(automaton.is_violated[index] for automaton, index in peeked):
            verdict = VIOLATED
        elif all(automaton.is_met[index] for automaton, index in peeked):
            verdict = MET
        else:
            verdict = PENDING
        if self._target_entry_point is None or goal.is_latched:
            holds = verdict != VIOLATED and all(
                automaton.is_accepting[index] for automaton, index in peeked
            )
        else:
            entry_point = self._target_entry_point
            holds = evaluate_condition(
                self._target_program, entry_point, self._rules, state, self._agent, NO_ACTION
            )
        is_open = self._can_be_open and holds != self._would_hold_if_due(state, verdict)
        if self._is_unwanted and verdict != PENDING:
            verdict = VIOLATED if verdict == MET else MET
        return GoalStatus(goal.spec, verdict, bool(holds), tuple(self.automaton_states), is_open)

    def has_broken_invariant(self, state: State) -> bool:
        return any(
            clause.is_invariant and clause.automaton.is_violated[self._peek_clause(index, state)]
            for index, clause in enumerate(self.goal.clauses)
        )

    def _peek_clause(self, index: int, state: State) -> int:
        """Return the automaton state after ``state``, as far as no action can change its flags.

        An episode's last state has no action, and yet it counts.
        """
        clause, current = self.goal.clauses[index], self.automaton_states[index]
        if not clause.depends_on_action:
            return self._compute_idle_successor(index, state)

        def evaluate_literal(literal: Literal, *, unknown: bool) -> bool:
            if literal.predicate in self._action_predicates:
                return unknown
            value = self._rules.holds(state, self._agent, NO_ACTION, *literal[:2])
            return bool(value) == literal.value

        letters = {0}
        for bit, condition in enumerate(clause.conditions):
            values = {
                evaluate_formula(condition, functools.partial(evaluate_literal, unknown=unknown))
                for unknown in (False, True)
            }
            letters = {letter | value << bit for letter in letters for value in values}
        automaton = clause.automaton
        successors: list[int] = automaton.transitions[current, sorted(letters)].tolist()
        if len({automaton.is_accepting[each] for each in successors}) > 1:
            return current
        return min(
            successors, key=lambda each: automaton.is_met[each] | automaton.is_violated[each]
        )

    def _would_hold_if_due(self, state: State, verdict: str) -> bool:
        """Return the goal's value if the robot waits in ``state``, and all deadlines expire."""
        if verdict != PENDING:
            return verdict == MET
        for index, clause in enumerate(self.goal.clauses):
            automaton, successor = clause.automaton, self._compute_idle_successor(index, state)
            # If waiting would decide the clause against the goal, the robot need not wait.
            is_lost = automaton.is_met if self._is_unwanted else automaton.is_violated
            if is_lost[successor]:
                successor = self.automaton_states[index]
            if not automaton.is_accepting_if_due[successor]:
                return False
        return True

    def _compute_idle_successor(self, index: int, state: State) -> int:
        return self._objective.compute_successor(
            index, self.automaton_states[index], self._rules, state, self._agent, NO_ACTION
        )
