"""``check``: tests a scenario's domain and planner before a mission depends on them."""

from __future__ import annotations

import copy
import itertools
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from adaptive_robot.compilation import find_uncompilable_classes, get_compiler_error
from adaptive_robot.core.finite_domain import FiniteDomain
from adaptive_robot.core.state import Document, State, copy_state
from adaptive_robot.domains.custom.checker import find_contract_violations
from adaptive_robot.domains.custom.loader import DomainContractError
from adaptive_robot.fileio.plugins import is_reference
from adaptive_robot.loop.episode import play
from adaptive_robot.records.types import BASIS_SEARCH, Decision
from adaptive_robot.reports.blocks import format_notes
from adaptive_robot.scenario.goal_review import format_goal, list_defined_goals, review_goals
from adaptive_robot.scenario.mission import Mission
from adaptive_robot.scenario.scenario import Scenario

_RANDOM_WALK_COUNT = 40
_TIMED_DECISION_COUNT = 3


def check(scenario: str | Path, changes: Sequence[str] = ()) -> Document:
    """Test a scenario's domain against the domain contract, and time a few planner decisions.

    Args:
        scenario: A file's path, or the name of a built-in scenario.
        changes: Overrides of the form ``KEY=VALUE``, as for ``--set``.

    Returns:
        The document that ``adaptive-robot check --json`` prints. Its ``faults`` and ``notes`` are
        lists of strings, and ``formulas`` has each goal as it was read, by name.

    Raises:
        InputError: The scenario is invalid for a reason other than a contract violation.
    """
    try:
        loaded_scenario = Scenario(scenario, changes)
        _, mission = loaded_scenario.create_instance(measure_only=True)
    except DomainContractError as error:
        return {"faults": list(error.violations), "formulas": {}, "notes": []}
    start_states = tuple(itertools.islice(_apply_events(mission), _RANDOM_WALK_COUNT - 1))
    domain = copy.copy(mission.agent_config.domain)
    domain.start, domain.rates = mission.start, mission.rates
    faults: list[str] = []
    # The contract's checks branch from earlier states, which an external simulator cannot do.
    has_no_table = isinstance(domain, FiniteDomain) and not domain.get_transition_table(
        domain.rates
    )
    if is_reference(mission.agent_config.domain_name) or not has_no_table:
        faults = find_contract_violations(
            domain, _RANDOM_WALK_COUNT, extra_start_states=start_states, check_compiled=True
        )
    findings = [*loaded_scenario.notes, *(finding.note for finding in review_goals(mission))]
    return {
        "faults": faults,
        "formulas": {spec.name: format_goal(spec) for spec in list_defined_goals(mission)},
        "notes": [*format_notes(findings), *(() if faults else _describe_performance(mission))],
    }


def _apply_events(mission: Mission) -> Iterator[State]:
    """Apply the scheduled events in order to the initial state, and yield the state after each."""
    state = mission.start
    for event in itertools.chain.from_iterable(mission.events.values()):
        state = copy_state(state)
        mission.agent_config.domain.disturb(state, event, 0)
        yield state


def _describe_performance(mission: Mission) -> Iterator[str]:
    """Yield notes on compilation, on the rollout policy, and on the duration of a decision."""
    domain = mission.agent_config.domain
    heuristic = domain.guide(mission.agent_config.start, frozenset())
    kernel_arguments = domain.rules, domain.senses, heuristic, mission.start, mission.rates
    if compiler_error := get_compiler_error():
        yield f"It runs as plain Python, because {compiler_error}"
    elif uncompilable_types := find_uncompilable_classes(*kernel_arguments):
        names = " and ".join(cls.__name__ for cls in uncompilable_types)
        yield f"It runs as plain Python. For speed, make {names} a @compilable NamedTuple."
    else:
        yield "It runs as machine code."
    if heuristic is None:
        yield "It has no guide, so rollouts are learned."
    searches = (
        record
        for record in play(mission)
        if isinstance(record, Decision) and record.basis == BASIS_SEARCH
    )
    if decisions := list(itertools.islice(searches, _TIMED_DECISION_COUNT)):
        simulation_count = statistics.median(decision.simulations for decision in decisions)
        milliseconds = statistics.median(decision.milliseconds for decision in decisions)
        yield f"A decision of {simulation_count:,.0f} simulations takes {milliseconds:,.1f} ms."
