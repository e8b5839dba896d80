"""Plays one episode of a case, and reduces its records to an outcome."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from adaptive_robot.core.domain import Domain
from adaptive_robot.core.rng import Stream, derive_short_seed
from adaptive_robot.core.state import Document, FloatArray
from adaptive_robot.goals.goal import MAINTAIN, GoalSpec
from adaptive_robot.loop.adaptation_metrics import AdaptationMetrics
from adaptive_robot.loop.episode import EpisodeRecord, compile_constrained_search
from adaptive_robot.loop.knowledge import Knowledge
from adaptive_robot.loop.mission_sequence import MissionSequence, play_sequence
from adaptive_robot.loop.planner import Planner
from adaptive_robot.loop.run_summary import merge_team_summaries
from adaptive_robot.planning.budget import depends_on_timing
from adaptive_robot.records.codec import encode_record
from adaptive_robot.records.goal_state import compute_goal_fraction, compute_progress_fractions
from adaptive_robot.records.types import ACHIEVED, BASIS_ONGOING, Decision, Truth
from adaptive_robot.scenario.mission import Mission
from adaptive_robot.validation.adaptation_stats import EpisodeAdaptation
from adaptive_robot.validation.case import Case, Requirement
from adaptive_robot.world.world import World


@dataclass(frozen=True)
class RunFiles:
    """The contents of a run directory for one recorded episode.

    Attributes:
        scenario: The instance document.
        journal: The encoded records, one per line.
        summary: The content of ``summary.json``.
        robots: The subdirectory of each robot of a team, by name.
    """

    scenario: Document
    journal: list[str]
    summary: Document
    robots: dict[str, RunFiles] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The result of one episode.

    If the episode is a mission sequence, the planning costs, the adaptation metrics and the hard
    constraints cover all its missions, and the other results describe the last one.

    Attributes:
        seed: The episode's seed.
        status: The mission's final status.
        property_values: Whether the mission was achieved, then whether each goal was satisfied.
        finish_step: The step at which the mission finished, or the time limit plus 1.
        score: The mean progress over all steps after step 0, from 0 to 1.
        curves: An array ``[time limit + 1]`` of fractions for each metric, by name.
        simulated_steps: The number of steps that the planner simulated.
        decision_ms: The duration of each decision, in milliseconds.
        depends_on_timing: Whether the result depends on the machine's speed.
        adaptation: The adaptation metrics.
        recording: The run's files, if the episode is a counterexample that was requested.
    """

    seed: int
    status: str
    property_values: tuple[bool, ...]
    finish_step: int
    score: float
    curves: dict[str, FloatArray]
    simulated_steps: int
    decision_ms: FloatArray
    depends_on_timing: bool
    adaptation: EpisodeAdaptation
    recording: RunFiles | None

    @property
    def values_by_mission(self) -> list[list[bool]]:
        """The ``property_values`` of each mission of the episode."""
        values: list[list[bool]] = self.adaptation.mission_flags[
            :, : len(self.property_values)
        ].tolist()
        return values

    def is_counterexample(self, requirement: Requirement) -> bool:
        """Return whether a mission that ``requirement`` covers is evidence against it."""
        missions = self.values_by_mission[0 if requirement.covers_each_mission else -1 :]
        return any(map(requirement.is_counterexample, missions))

    @property
    def fingerprint(self) -> bytes:
        """The deterministic part of the outcome, from which a manifest's digest is computed."""
        fields = (
            self.seed,
            self.status,
            self.property_values,
            self.finish_step,
            self.simulated_steps,
        )
        return json.dumps(fields).encode() + b"".join(map(np.ndarray.tobytes, self.curves.values()))


def derive_episode_seed(study_seed: int, episode_index: int) -> int:
    """Return the seed of an episode. It is a hash, so adjacent study seeds share no episodes."""
    return derive_short_seed(study_seed, Stream.EPISODES, episode_index)


def warm_up_case(case: Case) -> None:
    """Import and compile the code that ``case`` needs, so that forked workers inherit it."""
    _, mission = case.resolved_scenario.create_instance(measure_only=True)
    Planner(mission.agent_config).warm_up()
    compile_constrained_search(mission)


def play_case_episode(
    case: Case, seed: int, pending_requirements: Collection[Requirement]
) -> Outcome:
    """Play all missions of ``case`` for ``seed``.

    The outcome has a recording if it is a counterexample to any of ``pending_requirements``.

    Raises:
        InputError: The instance for ``seed`` is invalid.
    """
    sequence = MissionSequence(case.resolved_scenario, seed, measure_only=True)
    metrics = AdaptationMetrics()
    decision_ms, simulated_steps, mission_flags = [], 0, []
    violated_indices, recording, goal_values = set[int](), None, dict[GoalSpec, bool]()
    for world, agent_records in play_sequence(sequence, case.inactive_goals):
        instance_document, mission = sequence.instance_document, sequence.mission
        journals = [
            [record for owner, record in agent_records if owner in (None, agent)]
            for agent in range(len(mission.agent_configs))
        ]
        for _, record in agent_records:
            if isinstance(record, Decision) and record.basis != BASIS_ONGOING:
                decision_ms.append(record.milliseconds)
                simulated_steps += record.simulated_steps
        final_truth = world.truth
        goal_values |= world.get_goal_truth_values()  # The last mission with a goal decides it.
        property_values = (
            final_truth.status == ACHIEVED,
            # A goal that the mission did not last to activate was neither achieved nor violated.
            *(
                goal_values.get(spec, spec.kind == MAINTAIN and spec.expected_value)
                for spec in case.goals.values()
            ),
        )
        violated = [
            each for each in case.hard_constraints if each.is_counterexample(property_values)
        ]
        violated_indices.update(each.property_index for each in violated)
        is_last = sequence.mission_number == sequence.mission_count
        if recording is None and any(
            each.is_counterexample(property_values) and (is_last or each.covers_each_mission)
            for each in pending_requirements
        ):
            recording = _create_run_files(instance_document, mission, case, journals)
        previous_steps_over_bound = metrics.steps_over_bound
        metrics.add_mission(mission.agent_config, journals[0])
        exceeded_bound = metrics.steps_over_bound > previous_steps_over_bound
        mission_flags.append((*property_values, exceeded_bound))

    agent_config = mission.agent_config
    finish_step = final_truth.moment.step if world.is_finished else agent_config.steps + 1
    property_values = tuple(
        value and index not in violated_indices for index, value in enumerate(property_values)
    )
    curves, score = _compute_curves(agent_config.domain, world, journals[0])
    return Outcome(
        seed=seed,
        status=final_truth.status,
        property_values=property_values,
        finish_step=finish_step,
        score=score,
        curves=curves,
        simulated_steps=simulated_steps,
        decision_ms=np.array(decision_ms),
        depends_on_timing=depends_on_timing(agent_config.planner),
        adaptation=EpisodeAdaptation(metrics, mission_flags),
        recording=recording,
    )


def _compute_curves(
    domain: Domain, world: World, records: Sequence[EpisodeRecord]
) -> tuple[dict[str, FloatArray], float]:
    """Return each metric's value per step, and the score. This advances ``world`` to its limit."""
    last_truth_by_step = {
        record.moment.step: record for record in records if isinstance(record, Truth)
    }
    samples = [(truth.tally, truth) for truth in last_truth_by_step.values()]
    samples += [(metrics, world.truth) for metrics in world.simulate_remaining_steps()]
    rows = [compute_progress_fractions(domain, metrics, truth) for metrics, truth in samples]
    curves = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    progress = next(iter(curves.values())) * [not truth.broken_goals for _, truth in samples]
    is_flattering = world.truth.status != ACHIEVED and progress[1:].min() == 1
    if is_flattering or not domain.is_first_share_progress:
        progress = np.array([compute_goal_fraction(truth) for _, truth in samples])
    return curves, float(progress[1:].mean())


def _create_run_files(
    instance_document: Document, mission: Mission, case: Case, journals: list[list[EpisodeRecord]]
) -> RunFiles:
    instance_document = _create_runnable_document(instance_document, mission, case)
    run_id = f"seed {instance_document['seed']}"
    agent_files = [
        RunFiles(
            instance_document,
            [encode_record(record, run_id) for record in journal],
            Knowledge(agent_config, journal).get_summary(),
        )
        for agent_config, journal in zip(mission.agent_configs, journals, strict=True)
    ]
    if not (team := mission.agent_config.team):
        return agent_files[0]
    truths = [record for record in journals[0] if isinstance(record, Truth)]
    robots = dict(zip(team.names, agent_files, strict=True))
    world_summary = Knowledge(mission.agent_config, truths, is_team_wide=True).get_summary()
    summary = merge_team_summaries(
        world_summary, {name: files.summary for name, files in robots.items()}
    )
    return RunFiles(
        instance_document, [encode_record(truth, run_id) for truth in truths], summary, robots
    )


def _create_runnable_document(
    instance_document: Document, mission: Mission, case: Case
) -> Document:
    """Restore the map paths, and deactivate the goals that ``run`` would reject.

    The planner ignored those goals, so the document still reproduces the episode.
    """
    goals, world = dict(instance_document["goals"]), instance_document["world"]
    for name in mission.agent_config.find_unsupported_goals(mission.initial_goals):
        goals[name] = goals[name] | {"active": False}
    if case.map_files:
        world = world | {"map": world["map"] | case.map_files}
    return instance_document | {"goals": goals, "world": world}
