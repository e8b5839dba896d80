"""Validates events, whether a scenario schedules them or a user injects them at run time."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext

from adaptive_robot.core.state import Document, State, copy_state
from adaptive_robot.errors import InputError, add_key_prefix, format_unknown_name
from adaptive_robot.fileio import plugins
from adaptive_robot.fileio.documents import parse_yaml
from adaptive_robot.fileio.json_schema import validate_document
from adaptive_robot.fileio.serialization import to_document
from adaptive_robot.goals.goal import GoalSpec
from adaptive_robot.scenario.goals import GOAL_EVENT_KEYS, GoalSelection
from adaptive_robot.scenario.mission import AgentConfig
from adaptive_robot.scenario.schema import get_event_schema

MAX_INJECTED_CHARACTERS = 20_000

_SCHEDULE_KEYS = {"at", "mission"}


def check_event(
    event: Document,
    agent_config: AgentConfig,
    state: State,
    known_goals: Mapping[str, GoalSpec],
    *,
    measure_only: bool = False,
) -> Mapping[str, GoalSpec]:
    """Check that all of ``event`` can be applied, so that no event is ever applied partially.

    Args:
        event: An event that matches the event schema.
        agent_config: The configuration of the mission's agent.
        state: The state to test the event on. It is not modified.
        known_goals: The goals that are defined before the event, by name.
        measure_only: Whether to accept goals that the planner cannot pursue.

    Returns:
        The goals that are defined after the event, by name.

    Raises:
        InputError: The event is empty or invalid.
    """
    domain, domain_name = agent_config.domain, agent_config.domain_name
    effect_keys = [*domain.event_keys, *GOAL_EVENT_KEYS, "set"]
    if not event.keys() - _SCHEDULE_KEYS:
        raise InputError(f"the event has no effect; expected one of {', '.join(effect_keys)}")
    for key in event.keys() - _SCHEDULE_KEYS - set(effect_keys):
        raise InputError(format_unknown_name("key", key, effect_keys), key=(key,))
    rates = to_document(agent_config.rates)
    for rate_name in event.get("set", {}).keys() - set(rates):
        raise InputError(format_unknown_name("rate", rate_name, rates), key=("set", rate_name))
    with (
        plugins.convert_user_errors(domain_name)
        if plugins.is_reference(domain_name)
        else nullcontext()
    ):
        domain.disturb(copy_state(state), event, 0)
    for key in filter(event.__contains__, GOAL_EVENT_KEYS):
        if agent_config.planner.uses_policy:
            message = "a policy is made for the goals at the start, so an event cannot change them"
            raise InputError(message, key=(key,))
        changed = GoalSelection(known_goals, []).apply_event({key: event[key]})
        defined = [spec for spec in changed.known.values() if spec != known_goals.get(spec.name)]
        with add_key_prefix(key):
            for spec in dict.fromkeys([*defined, *changed.active]):
                agent_config.check_goal(
                    spec, is_pursued=spec in changed.active and not measure_only
                )
        known_goals = changed.known
    return GoalSelection(known_goals, []).apply_event(event).known


def parse_injected_event(
    text: str,
    source_name: str,
    agent_config: AgentConfig,
    state: State,
    known_goals: Mapping[str, GoalSpec],
) -> Document:
    """Parse and check an event that is to be applied immediately.

    Args:
        text: The event as YAML.
        source_name: The name that errors show instead of a file name.
        agent_config: The configuration of the mission's agent.
        state: The current state. It is not modified.
        known_goals: The goals that are currently defined, by name.

    Raises:
        InputError: The text is too long, or is not a valid event.
    """
    if len(text) > MAX_INJECTED_CHARACTERS:
        raise InputError(f"longer than {MAX_INJECTED_CHARACTERS:,} characters", file=source_name)
    source = parse_yaml(text, source_name)
    with source.add_error_location():
        event: Document = validate_document(source.data, get_event_schema(agent_config.domain_name))
        for key in _SCHEDULE_KEYS & event.keys():
            raise InputError("an injected event happens at once; remove this key", key=(key,))
        check_event(event, agent_config, state, known_goals)
    return event
