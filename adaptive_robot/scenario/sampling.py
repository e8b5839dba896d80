"""Samples instances of a loaded scenario, and checks their goals and events."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adaptive_robot.core.rng import Stream, derive_stream_key
from adaptive_robot.core.state import Document
from adaptive_robot.domains.registry import StaticData
from adaptive_robot.errors import InputError, add_key_prefix
from adaptive_robot.robot.profile import Profile, compute_team_profile
from adaptive_robot.scenario.events import check_event
from adaptive_robot.scenario.mission import CarryOverState, Mission, build_mission, get_event_steps
from adaptive_robot.scenario.robots import inline_profiles

FIRST_MISSION = CarryOverState()


class InstanceSampler:
    """Maps a seed to an instance document, which has no random choices left, and to its mission.

    Its methods raise ``InputError`` with a key, but without a file or line.

    Attributes:
        document: The validated scenario, with its defaults.
        static_data: The domain's data that all seeds share, such as a route graph.
        map_files: The paths that each instance document gets under ``world.map``, by key.
    """

    def __init__(
        self,
        document: Document,
        static_data: StaticData,
        profiles: Sequence[Profile],
        map_files: dict[str, str],
    ) -> None:
        self.document = document
        self.static_data = static_data
        self.map_files = map_files
        self._profiles = profiles
        self._common_profile = compute_team_profile(list(profiles))
        self._preview: tuple[Document, Mission] | None = None

    def create_instance(
        self,
        seed: int | None,
        policy: Document | None,
        carry_over: CarryOverState,
        *,
        measure_only: bool,
    ) -> tuple[Document, Mission]:
        """Return the instance document and the mission for ``seed``.

        Args:
            seed: The instance's seed, or ``None`` for the scenario's seed.
            policy: The policy document for ``planner.policy``, if the planner follows one.
            carry_over: The state from earlier missions of the sequence.
            measure_only: Whether to accept goals that the planner cannot pursue.
        """
        if self._preview and seed is None and policy is None and carry_over == FIRST_MISSION:
            # The preview is released here, so that no two callers play the same mission object.
            instance, self._preview = self._preview, None
            if not measure_only:
                _check_goals_and_events(instance[1], self.document["events"], measure_only=False)
            return instance
        document = self._create_base_document(policy)
        instance = self._sample_instance(document, seed, carry_over)
        _check_goals_and_events(instance[1], document["events"], measure_only=measure_only)
        return instance

    def restore_instance(self) -> tuple[Document, Mission]:
        """Return the instance for the scenario's seed and policy, with no check of its goals."""
        document = self._create_base_document(self.document["planner"].get("policy"))
        return self._sample_instance(document, None, FIRST_MISSION)

    def preview_mission(self) -> Mission:
        """Return the mission for the scenario's seed without a policy, for read-only checks.

        The next call of ``create_instance`` for the same instance reuses it.
        """
        if self._preview is None:
            self._preview = self.create_instance(None, None, FIRST_MISSION, measure_only=True)
        return self._preview[1]

    def create_synthesis_mission(self) -> Mission:
        """Return the mission for the scenario's seed, with no events and strategy ``policy``."""
        document = self._create_base_document(None)
        document["events"] = []
        document["planner"]["strategy"] = "policy"
        _, mission = self._sample_instance(document, None, FIRST_MISSION)
        _check_goals_and_events(mission, [], measure_only=False)
        return mission

    def resolve_files(self, policy: Document | None) -> InstanceSampler:
        """Return a sampler for the same missions, whose document has all input files inlined."""
        document = self.static_data.inline_files(self._create_base_document(policy))
        return InstanceSampler(document, self.static_data, self._profiles, map_files={})

    def _create_base_document(self, policy: Document | None) -> Document:
        """Return a shallow copy of the scenario with inline profiles, ``policy`` and no space."""
        document = {key: value for key, value in self.document.items() if key != "space"}
        planner = {key: value for key, value in document["planner"].items() if key != "policy"}
        if policy is not None:
            planner["policy"] = policy
        robots = inline_profiles(document["robots"], self._profiles)
        return document | {"robots": robots, "planner": planner}

    def _sample_instance(
        self, document: Document, seed: int | None, carry_over: CarryOverState
    ) -> tuple[Document, Mission]:
        seed = document["seed"] if seed is None else seed
        rng = np.random.default_rng(derive_stream_key(seed, Stream.INSTANCE))
        mission_document = carry_over.create_mission_document(document) | {"seed": seed}
        instance_document = self.static_data.sample_instance(
            mission_document, self._common_profile, rng
        )
        if self.map_files:
            instance_document["world"]["map"] |= self.map_files
        for index, event in enumerate(document["events"]):
            # An event of one mission occurs at step 0 by default.
            if event.get("at", 0 if "mission" in event else []) == []:
                message = "an event needs 'at', with a step or a list of steps"
                raise InputError(message, key=("events", index))
        return instance_document, build_mission(instance_document)


def _check_goals_and_events(
    mission: Mission, events: Sequence[Document], *, measure_only: bool
) -> None:
    agent_config, known_goals = mission.agent_config, mission.goals
    must_support_goals = agent_config.planner.uses_policy or not measure_only
    with add_key_prefix("goals"):
        for spec in known_goals.values():
            is_pursued = spec in mission.initial_goals and must_support_goals
            agent_config.check_goal(spec, is_pursued=is_pursued)
    for index, event in sorted(enumerate(events), key=lambda entry: get_event_steps(entry[1])[0]):
        with add_key_prefix("events", index):
            known_goals = check_event(
                event, agent_config, mission.start, known_goals, measure_only=measure_only
            )
