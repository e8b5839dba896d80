"""The typed form of one scenario instance, and the schedule of its events."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from adaptive_robot.core.domain import Domain, get_observation
from adaptive_robot.core.multi_agent import MultiAgentModel, get_multi_agent_model
from adaptive_robot.core.rng import derive
from adaptive_robot.core.state import Document, Rates, State
from adaptive_robot.domains.registry import get_domain_loader, get_map_config, list_real_items
from adaptive_robot.errors import InputError, add_key_prefix
from adaptive_robot.fileio.serialization import from_document, json_keys, to_document
from adaptive_robot.goals.goal import Goal, GoalSpec, build_goal
from adaptive_robot.goals.interpretation import check_unambiguous
from adaptive_robot.maps.occupancy import OccupancyMap, load_occupancy
from adaptive_robot.planning.settings import PlannerSettings
from adaptive_robot.robot.profile import Profile, compute_team_profile
from adaptive_robot.scenario.goals import GoalSelection
from adaptive_robot.statistics.change_detection import ChangeDetector

DEFAULT_SIMULATION_COUNT = 1000


@json_keys(enabled="enabled", false_alarm_probability="false_alarms", detector_state="learned")
@dataclass(frozen=True, kw_only=True)
class AdaptationSettings:
    """The scenario's ``adaptation`` section, with one robot's ``learned`` key.

    Attributes:
        enabled: Whether the loop runs change detection on the rates.
        false_alarm_probability: The probability of ever rejecting correct rates.
        detector_state: The change detector's state after earlier missions, by rate.
    """

    enabled: bool
    false_alarm_probability: float
    detector_state: Document


@dataclass(frozen=True)
class CarryOverState:
    """The state that a mission inherits from the earlier missions of its sequence.

    Attributes:
        mission_number: The mission's number in the sequence, starting at 1.
        rates: The true rates that events have changed, by name.
        detector_states: The state of each robot's change detector.
    """

    mission_number: int = 1
    rates: Mapping[str, float] = field(default_factory=dict)
    detector_states: Sequence[Document] = ()

    def create_mission_document(self, document: Document) -> Document:
        """Return a copy of the scenario ``document`` that describes only this mission."""
        events = [{"at": 0, "set": dict(self.rates)}] if self.rates else []
        events += _select_mission_events(document, self.mission_number)
        robots = list(document["robots"])
        for agent, detector_state in enumerate(self.detector_states):
            robots[agent] = robots[agent] | {"learned": detector_state}
        single_mission = {key: value for key, value in document.items() if key != "missions"}
        return single_mission | {"events": events, "robots": robots}


@dataclass(frozen=True, kw_only=True)
class AgentConfig:
    """The prior knowledge of one robot's MAPE-K loop. It excludes future events and goals.

    Attributes:
        domain_name: The value of the scenario's ``domain`` key.
        domain: The model of the world.
        start: The robot's observation of the initial state.
        rates: The rates that the model assumes.
        steps: The time limit, in steps.
        step_seconds: The duration of a step.
        profile: The robot's size and kinematic limits.
        planner: The planner's settings.
        adaptation: The change detector's settings and initial state.
        seed: The seed of the instance.
        mixture_seed: The seed that selects the component of a mixed policy.
        agent: The robot's index in its team.
    """

    domain_name: str
    domain: Domain
    start: State
    rates: Rates
    steps: int
    step_seconds: float
    profile: Profile
    planner: PlannerSettings
    adaptation: AdaptationSettings
    seed: int
    mixture_seed: int
    agent: int = 0

    @property
    def team(self) -> MultiAgentModel | None:
        """The domain's multi-agent interface, or ``None`` for a single robot."""
        return get_multi_agent_model(self.domain)

    @property
    def name(self) -> str:
        """The robot's name in its team, or ``""`` for a single robot."""
        return self.team.names[self.agent] if self.team else ""

    def create_change_detector(self) -> ChangeDetector:
        """Return a change detector for the rates, in its state at the start of the mission."""
        settings = self.adaptation
        detector = ChangeDetector(to_document(self.rates), settings.false_alarm_probability)
        detector.load_document(settings.detector_state if settings.enabled else {})
        return detector

    def find_unsupported_goals(self, specs: Sequence[GoalSpec]) -> list[str]:
        """Return the names of the goals in ``specs`` that the planner cannot pursue."""
        goals = (build_goal(spec, self.domain.vocabulary) for spec in specs)
        return [goal.spec.name for goal in goals if self.get_unsupported_reason(goal)]

    def get_unsupported_reason(self, goal: Goal) -> str | None:
        """Return the reason why the planner cannot pursue ``goal``, or ``None`` if it can."""
        return goal.get_unsupported_reason(self.planner.strategy, self.domain.agents)

    def check_goal(self, spec: GoalSpec, *, is_pursued: bool) -> None:
        """Raise ``InputError`` if ``spec`` is invalid, or ``is_pursued`` but is unsupported."""
        with add_key_prefix(spec.name, spec.kind):
            goal = build_goal(spec, self.domain.vocabulary)
            check_unambiguous(spec.interpretation)
            if is_pursued and (reason := self.get_unsupported_reason(goal)):
                raise InputError(reason)


@dataclass(frozen=True, kw_only=True)
class Mission:
    """One scenario instance: the agents' configurations, and the ground truth hidden from them.

    Attributes:
        agent_config: The configuration of the selected robot, by default the first.
        agent_configs: The configuration of each robot.
        start: The true initial state.
        runs_to_time_limit: Whether the mission continues after its goals are achieved.
        goals: All goals that the scenario defines, by name.
        initial_goals: The goals that are active at the start.
        events: The scheduled events, by step.
        rates: The true initial rates.
        hardware_channels: The objects that a detector reports, and the actions that require a
            confirmation.
        uses_dead_reckoning: Whether a real robot localises by odometry alone, without AMCL.
        occupancy_path: The path of the occupancy map, if there is one.
        keepout_path: The path of the keep-out mask, if there is one.
        rasterize_map: A function that returns the walls that the scenario defines inline, if any.
    """

    agent_config: AgentConfig
    agent_configs: Sequence[AgentConfig]
    start: State
    runs_to_time_limit: bool
    goals: Mapping[str, GoalSpec]
    initial_goals: Sequence[GoalSpec]
    events: Mapping[int, Sequence[Document]]
    rates: Rates
    hardware_channels: frozenset[str]
    uses_dead_reckoning: bool
    occupancy_path: Path | None
    keepout_path: Path | None
    rasterize_map: Callable[[], OccupancyMap] | None

    def load_occupancy_map(self) -> OccupancyMap | None:
        """Load or rasterize the occupancy map. Return ``None`` if the mission has no walls."""
        if self.occupancy_path:
            return load_occupancy(self.occupancy_path)
        return self.rasterize_map() if self.rasterize_map else None


def build_mission(instance_document: Document, agent: int = 0) -> Mission:
    """Build the mission that an instance document describes.

    Args:
        instance_document: A document from ``Scenario.create_instance``. It is not validated again.
        agent: The index of the robot for ``Mission.agent_config``.
    """
    robots = instance_document["robots"]
    profiles = [from_document(Profile, robot["model"]) for robot in robots]
    instance = get_domain_loader(instance_document).build_instance(
        instance_document, compute_team_profile(profiles)
    )
    map_files = get_map_config(instance_document)
    with add_key_prefix("goals"):
        goals = GoalSelection.from_document(instance_document["goals"])
    planner = {"simulations": None} | instance_document["planner"]
    if planner["simulations"] is None and planner["deadline"] is None:
        planner["simulations"] = DEFAULT_SIMULATION_COUNT
    agent_configs = [
        AgentConfig(
            domain_name=instance_document["domain"],
            domain=instance.domain,
            start=get_observation(instance.domain, instance.start, index),
            rates=instance.rates,
            steps=instance_document["steps"],
            step_seconds=instance_document["world"].get("step_seconds", 1.0),
            profile=profiles[index],
            planner=from_document(PlannerSettings, planner),
            adaptation=from_document(
                AdaptationSettings,
                instance_document["adaptation"] | {"learned": robot.get("learned", {})},
            ),
            seed=instance_document["seed"],
            mixture_seed=get_mixture_seed(instance_document),
            agent=index,
        )
        for index, robot in enumerate(robots)
    ]
    return Mission(
        agent_config=agent_configs[agent],
        agent_configs=agent_configs,
        start=instance.start,
        runs_to_time_limit=instance_document.get("stand_by", False),
        goals=goals.known,
        initial_goals=goals.active,
        events=create_event_schedule(instance_document),
        rates=instance.true_rates,
        hardware_channels=frozenset(list_real_items(instance_document)),
        uses_dead_reckoning=robots[agent]["localisation"] == "dead_reckoning",
        occupancy_path=Path(map_files["occupancy"]) if "occupancy" in map_files else None,
        keepout_path=Path(map_files["keepout"]) if "keepout" in map_files else None,
        rasterize_map=instance.create_occupancy,
    )


def get_mixture_seed(instance_document: Document) -> int:
    """Return the seed that selects the component of a mixed policy.

    It depends on ``seed`` even with a ``mixture_salt``, so that validating a recorded scenario
    still samples all components.
    """
    seed: int = instance_document["seed"]
    salt = instance_document.get("mixture_salt")
    return seed if salt is None else derive(derive(0, seed), salt)


def create_event_schedule(document: Document) -> dict[int, list[Document]]:
    """Return the events of the last mission of ``document`` by step, up to the time limit."""
    schedule = defaultdict(list)
    for event in _select_mission_events(document, document.get("missions", 1)):
        for step in get_event_steps(event):
            if step <= document["steps"]:
                schedule[step].append({key: value for key, value in event.items() if key != "at"})
    return dict(sorted(schedule.items()))


def find_activated_goals(document: Document) -> list[GoalSpec]:
    """Return the goals of ``document`` that are ever active, from its last mission backward."""
    initial, mission_count = (
        GoalSelection.from_document(document["goals"]),
        document.get("missions", 1),
    )
    specs = list(initial.active)
    numbers = {event.get("mission", mission_count) for event in document["events"]}
    for number in sorted(
        (each for each in numbers | {mission_count} if each <= mission_count), reverse=True
    ):
        selection, schedule = initial, create_event_schedule(document | {"missions": number})
        for event in itertools.chain.from_iterable(schedule.values()):
            selection = selection.apply_event(event)
            specs += selection.active
    return list(dict.fromkeys(specs))


def describe_skipped_events(document: Document) -> Iterator[str]:
    """Yield a note for each event of ``document`` that is scheduled beyond its end."""
    step_count, mission_count = document["steps"], document.get("missions", 1)
    for number, event in enumerate(document["events"], 1):
        if late_steps := [step for step in get_event_steps(event) if step > step_count]:
            more = " or later" if len(late_steps) > 1 else ""
            yield (
                f"event {number} does not occur at step {late_steps[0]:,}{more}, "
                f"because 'steps' is {step_count:,}"
            )
        elif event.get("mission", 1) > mission_count:
            yield (
                f"event {number} does not occur in mission {event['mission']:,}, "
                f"because 'missions' is {mission_count:,}"
            )


def get_event_steps(event: Document) -> list[int]:
    """Return the steps at which the scheduled ``event`` occurs, in ascending order."""
    steps = event.get("at", 0)
    return sorted(set(steps)) if isinstance(steps, list) else [steps]


def _select_mission_events(document: Document, mission_number: int) -> list[Document]:
    """Return the events of one mission, each with an ``at`` key and without a ``mission`` key."""
    return [
        {"at": 0} | {key: value for key, value in event.items() if key != "mission"}
        for event in document["events"]
        if event.get("mission", mission_number) == mission_number
    ]
