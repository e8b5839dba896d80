"""Checks a domain against the domain contract, in its structure and along random walks."""

from __future__ import annotations

import json
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import adaptive_robot
from adaptive_robot.compilation import compile_kernel, out_of_line
from adaptive_robot.core.domain import (
    Domain,
    get_observation,
    is_legal_action,
    list_legal_actions,
    step_single_agent,
)
from adaptive_robot.core.rng import derive, to_random_index
from adaptive_robot.core.rules import NO_ACTION, Rules
from adaptive_robot.core.state import (
    IntArray,
    Rates,
    State,
    are_states_equal,
    copy_state,
    create_zero_rates,
)
from adaptive_robot.core.vocabulary import Literal

_STEPS_PER_WALK = 25
_MAX_ATOMS = 60
_NO_ATOM = -1, 0
_REQUIRED_ATTRIBUTES = ("rules", "vocabulary", "start")
_REQUIRED_RULES_METHODS = ("legal_actions", "ongoing_action", "step", "holds")
# The metrics of a domain are merged into summary.json, which already has these keys.
_RESERVED_KEYS = {"format", "status", "steps", "contacts", "distance_m", "surprises", "goals"}


def find_contract_violations(
    domain: Domain,
    walk_count: int,
    *,
    extra_start_states: tuple[State, ...] = (),
    check_compiled: bool = False,
) -> list[str]:
    """Return one message for each requirement of the contract that ``domain`` violates.

    Args:
        domain: The domain to check.
        walk_count: The number of random walks.
        extra_start_states: Start states besides ``domain.start``, such as those after events.
        check_compiled: Whether to also compare the compiled rules with the plain Python ones.

    Raises:
        InputError: ``check_compiled`` is set, and the rules cannot be compiled.
    """
    if violations := list(_iterate_structural_violations(domain)):
        return violations
    checker = _RandomWalkChecker(domain, check_compiled)
    start_states = (domain.start, *extra_start_states)
    for index in range(walk_count):
        checker.run_walk(copy_state(start_states[index % len(start_states)]), derive(0, index))
    return list(checker.violations.values())


def _iterate_structural_violations(domain: Domain) -> Iterator[str]:
    if missing_names := [name for name in _REQUIRED_ATTRIBUTES if not hasattr(domain, name)]:
        yield f"the domain has no {' and no '.join(missing_names)}"
        return
    for name in _REQUIRED_RULES_METHODS:
        if not callable(getattr(domain.rules, name, None)):
            yield f"the rules have no method {name}"
    if not hasattr(domain.start, "_fields"):
        yield f"start must be a NamedTuple of NumPy arrays, not {type(domain.start).__name__}"
    for name, array in _get_fields(domain.start).items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biufV" or not array.ndim:
            yield f"start.{name} must be a NumPy array of numbers, as step modifies it in place"
        elif not array.flags.c_contiguous:
            yield f"start.{name} must be C-contiguous; copy it"
    if not hasattr(domain.rates, "_fields"):
        yield f"rates must be a NamedTuple of probabilities, not {type(domain.rates).__name__}"
    for name, rate in _get_fields(domain.rates).items():
        if not (isinstance(rate, (int, float)) and 0 <= rate <= 1):
            yield f"rates.{name} must be a probability, not {rate!r}"
    if domain.action_limit < 1:
        yield "the domain must define action_names, or an action_limit of at least 1"
    if domain.agents != 1:
        yield f"agents must be 1, not {domain.agents!r}"


def _get_fields(value: Any) -> dict[str, Any]:
    """Return the fields of a named tuple by name, and no fields for any other ``value``."""
    return value._asdict() if hasattr(value, "_asdict") else {}


class _RandomWalkChecker:
    """Checks the contract at every state of a random walk.

    Attributes:
        violations: The message of the first violation of each requirement, by requirement.
    """

    def __init__(self, domain: Domain, check_compiled: bool) -> None:
        self.violations: dict[str, str] = {}
        self._domain = domain
        self._rules = domain.rules
        self._atoms = _select_atoms(domain)
        self._walk_context = ""
        self._compiled_kernel = (
            compile_kernel(_call_all_rules, domain.rules, domain.start, domain.rates)
            if check_compiled
            else None
        )

    def run_walk(self, state: State, key: int) -> None:
        """Walk from ``state``, modifying it. An exception is a violation, and ends the walk."""
        action_names: list[str] = []
        self._walk_context = "at the start"
        try:
            for step in range(_STEPS_PER_WALK):
                if action_names:
                    self._walk_context = f"after {', '.join(action_names[-3:])}"
                if not (actions := self._check_legal_actions(state)):
                    return
                self._check_serialization(state)
                self._check_heuristic(state, derive(key, -step - 1))
                self._check_observation_model(state, derive(key, -step - 1))
                action = actions[to_random_index(derive(key, 2 * step), len(actions))]
                action_names.append(repr(self._domain.action_name(action)))
                self._check_step(copy_state(state), NO_ACTION, derive(key, 2 * step + 1))
                self._check_step(state, action, derive(key, 2 * step + 1))
        except adaptive_robot.InputError:
            raise
        except Exception as error:
            self._report_exception(error)

    def _report_violation(self, requirement: str, detail: str = "") -> None:
        message = f"{requirement}: {detail}" if detail else requirement
        self.violations.setdefault(requirement, f"{message} ({self._walk_context})")

    def _report_exception(self, error: Exception) -> None:
        """Report ``error`` at the innermost stack frame outside this package, if there is one."""
        package_directory = str(Path(adaptive_robot.__file__).parent)
        frames = traceback.extract_tb(error.__traceback__)
        user_frames = [item for item in frames if not item.filename.startswith(package_directory)]
        frame = (user_frames or frames)[-1]
        location = f"{Path(frame.filename).name}:{frame.lineno}"
        self._report_violation(
            f"{frame.name} raises {type(error).__name__} at {location}", str(error)
        )

    def _call_read_only(self, name: str, state: State, function: Callable[[State], Any]) -> Any:
        """Return ``function`` applied to a copy of ``state``, and report it if it modifies that."""
        state_copy = copy_state(state)
        result = function(state_copy)
        if not are_states_equal(state_copy, state):
            self._report_violation(f"{name} modifies the state, which only step may do")
        return result

    def _check_legal_actions(self, state: State) -> list[int]:
        """Return the legal actions in ``state``, or none if the walk cannot continue with them."""
        domain, rules = self._domain, self._rules
        buffer = np.full(domain.action_limit + 1, NO_ACTION)
        count = self._call_read_only(
            "legal_actions", state, lambda state: rules.legal_actions(state, 0, buffer)
        )
        if not isinstance(count, (int, np.integer)) or not 0 < count <= domain.action_limit:
            self._report_violation(
                f"legal_actions must return the action count, from 1 to {domain.action_limit}",
                f"not {count!r}",
            )
            return []
        actions: list[int] = buffer[:count].tolist()
        if min(actions) < 0 or (max(actions) >= domain.action_limit and not domain.panel):
            self._report_violation(
                f"an action must be from 0 to {domain.action_limit - 1}", f"not {actions}"
            )
            return []
        names = [domain.action_name(action) for action in actions]
        if len(set(names)) < count:
            self._report_violation("legal actions must have unique names", ", ".join(names))
        ongoing_action = self._call_read_only(
            "ongoing_action", state, lambda state: rules.ongoing_action(state, 0)
        )
        if ongoing_action != NO_ACTION and not is_legal_action(domain, state, 0, ongoing_action):
            self._report_violation(
                "ongoing_action must return NO_ACTION or a legal action", f"not {ongoing_action!r}"
            )
        return actions

    def _evaluate_atoms(self, state: State) -> list[bool]:
        def evaluate_all(state: State) -> list[Any]:
            return [self._rules.holds(state, 0, NO_ACTION, *atom) for atom in self._atoms]

        values: list[bool] = self._call_read_only("holds", state, evaluate_all)
        for value in values:
            if not isinstance(value, (bool, np.bool_)):
                self._report_violation("holds must return True or False", f"not {value!r}")
        return values

    def _check_step(self, state: State, action: int, key: int) -> None:
        """Apply ``action`` to ``state`` in place, and check the transition."""
        domain, rates = self._domain, self._domain.rates
        previous_state = copy_state(state)

        def repeat_step(rates: Rates, key: int) -> State:
            next_state = copy_state(previous_state)
            step_single_agent(domain, next_state, 0, action, rates, key)
            return next_state

        failed = self._rules.step(state, np.array([action]), rates, key)
        if not isinstance(failed, (int, np.integer, np.bool_)):
            self._report_violation(
                "step must return 1 if the action failed, and otherwise 0", f"not {failed!r}"
            )
        if not all(are_states_equal(state, repeat_step(rates, key)) for _ in range(3)):
            self._report_violation(
                "step must derive all randomness from its key, and keep all other data in the state"
            )
        elif not are_states_equal(
            repeat_step(create_zero_rates(rates), key),
            repeat_step(create_zero_rates(rates), derive(key, 0)),
        ):
            self._report_violation("step must be deterministic when all rates are 0")
        if action != NO_ACTION:
            self._check_may_change(previous_state, action, state)
            self._check_compiled_rules(previous_state, action, key)

    def _check_may_change(self, state: State, action: int, next_state: State) -> None:
        domain = self._domain
        old_values, new_values = self._evaluate_atoms(state), self._evaluate_atoms(next_state)
        for (predicate, _), old, new in zip(self._atoms, old_values, new_values, strict=True):
            if old != new and not domain.panel and not domain.may_change(predicate)[action]:
                self._report_violation(
                    "may_change is False for an action that changes the predicate",
                    repr(domain.action_name(action)),
                )

    def _check_compiled_rules(self, state: State, action: int, key: int) -> None:
        if self._compiled_kernel is None:
            return
        domain = self._domain
        atom = self._atoms[to_random_index(key, len(self._atoms))] if self._atoms else _NO_ATOM
        results = []
        for kernel in (self._compiled_kernel, _call_all_rules):
            next_state = copy_state(state)
            buffer = np.zeros(domain.action_limit + 1, np.int64)
            outputs = kernel(
                self._rules, next_state, np.array([action]), buffer, domain.rates, key, *atom
            )
            results.append((outputs, json.dumps(_round_floats(domain.describe(next_state)))))
        if results[0] != results[1]:
            self._report_violation(
                "the compiled rules differ from the plain Python ones", "check for an overflow"
            )

    def _check_serialization(self, state: State) -> None:
        domain = self._domain
        try:
            text = json.dumps(domain.describe(state), allow_nan=False)
            metrics = domain.tally(state)
            json.dumps(metrics)
        except (TypeError, ValueError) as error:
            self._report_violation(
                "describe and tally must return JSON-serializable data", str(error)
            )
            return
        restored_state = domain.restore(json.loads(text))
        has_same_layout = _get_layout(restored_state) == _get_layout(state)
        if not (has_same_layout and are_states_equal(restored_state, state)):
            self._report_violation("restore must return the state that was passed to describe")
        has_non_integer = any(type(value) is not int for value in metrics.values())
        if has_non_integer or _RESERVED_KEYS & metrics.keys():
            self._report_violation(
                "tally must return int values, and none of the keys "
                + ", ".join(sorted(_RESERVED_KEYS))
            )
        fractions = domain.shares(metrics)
        if not all(0 <= fraction <= 1 for fraction in fractions.values()):
            self._report_violation("shares must return values from 0 to 1", f"not {fractions}")

    def _check_heuristic(self, state: State, key: int) -> None:
        """Check the heuristic policy for the literals of one random predicate as subgoals."""
        belief = get_observation(self._domain, state, 0)
        literals = [Literal(*atom, bool(key & 1)) for atom in self._atoms]
        predicate = literals[to_random_index(key, len(literals))].predicate if literals else None
        subgoals = frozenset(literal for literal in literals if literal.predicate == predicate)
        heuristic = self._domain.guide(belief, subgoals)
        if heuristic is None:
            return
        action = self._call_read_only(
            "suggest", belief, lambda belief: heuristic.suggest(self._rules, belief, 0)
        )
        if not is_legal_action(self._domain, state, 0, action):
            self._report_violation("suggest must return a legal action", f"not {action!r}")

    def _check_observation_model(self, state: State, key: int) -> None:
        domain = self._domain
        if not domain.senses:
            return
        belief = get_observation(domain, state, 0)
        sampled_state = copy_state(belief)
        domain.senses.imagine(self._rules, sampled_state, domain.rates, key)
        if not are_states_equal(get_observation(domain, sampled_state, 0), belief):
            self._report_violation("imagine must sample a state that matches the observation")
        if not are_states_equal(get_observation(domain, belief, 0), belief):
            self._report_violation(
                "observe must give the same result for an observation as for the true state"
            )
        if list_legal_actions(domain, belief, 0) != list_legal_actions(domain, state, 0):
            self._report_violation("legal_actions must not depend on unobserved state")


@out_of_line
def _call_all_rules(
    rules: Rules,
    state: State,
    actions: IntArray,
    buffer: IntArray,
    rates: Rates,
    key: int,
    predicate: int,
    argument: int,
) -> tuple[bool, int, int, bool]:
    """Call each method of ``rules`` once, and return the results. ``buffer`` is scratch space."""
    failed = rules.step(state, actions, rates, key)
    holds = predicate >= 0 and rules.holds(state, 0, actions[0], predicate, argument)
    action_count = rules.legal_actions(state, 0, buffer)
    return bool(failed), action_count, rules.ongoing_action(state, 0), holds


def _get_layout(state: State) -> list[tuple[Any, ...]]:
    return [(array.dtype, array.shape) for array in state]


def _round_floats(document: Any) -> Any:
    """Round the floats in ``document``, since compiled functions such as sine round differently."""
    return json.loads(json.dumps(document), parse_float=lambda text: f"{float(text):.6f}")


def _select_atoms(domain: Domain) -> list[tuple[int, int]]:
    """Return ``(predicate, argument)`` for each predicate and the first few members of its sort."""
    vocabulary = domain.vocabulary
    atoms: list[tuple[int, int]] = []
    for predicate in vocabulary.predicates.values():
        if predicate.sort is None:
            arguments = {0}
        else:
            arguments = set(vocabulary.constants.get(predicate.sort, {}).values())
        for sort, members in vocabulary.collections.values():
            if sort == predicate.sort:
                arguments.update(members)
        max_count = max(_MAX_ATOMS // len(vocabulary.predicates), 1)
        atoms += [(predicate.number, int(argument)) for argument in sorted(arguments)[:max_count]]
    return atoms
