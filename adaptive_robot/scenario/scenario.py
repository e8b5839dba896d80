"""``Scenario``, the public interface to a scenario's loader, instance sampler and policy cache."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

from adaptive_robot.core.state import Document
from adaptive_robot.fileio import resources
from adaptive_robot.fileio.documents import Source, read_yaml
from adaptive_robot.scenario import policies
from adaptive_robot.scenario.goal_review import check_satisfiability
from adaptive_robot.scenario.loader import ScenarioLoader
from adaptive_robot.scenario.mission import CarryOverState, Mission, describe_skipped_events
from adaptive_robot.scenario.overrides import Override, parse_override
from adaptive_robot.scenario.sampling import FIRST_MISSION
from adaptive_robot.synthesis.task import PolicyTask


class Scenario:
    """A loaded and validated scenario. All methods raise ``InputError`` for invalid input.

    Attributes:
        name: The name of the scenario's file, without its suffix.
    """

    def __init__(
        self,
        scenario: str | Path | Source,
        changes: Sequence[str] = (),
        *,
        model_defaults: Mapping[str, float] | None = None,
    ) -> None:
        """Load a scenario.

        Args:
            scenario: A file's path, the name of a built-in scenario, or a parsed document.
            changes: Overrides of the form ``KEY=VALUE``, as for ``--set``.
            model_defaults: Values for the keys that a robot's profile omits.
        """
        if not isinstance(scenario, Source):
            scenario = read_yaml(resources.find_file("scenario", str(scenario), Path()))
        self.name = Path(scenario.name).stem
        self._loader = ScenarioLoader(scenario, model_defaults)
        self._sampler = self._loader.load_scenario(map(parse_override, changes))
        self._policy_cache = policies.PolicyCache(self._loader.directory, self._loader.input_files)
        self._policy: Document | None = None

    @property
    def document(self) -> Document:
        """The scenario's keys, with its overrides and defaults."""
        return self._sampler.document

    @property
    def has_explicit_seed(self) -> bool:
        """Whether the scenario's file or an override states ``seed``."""
        return self._loader.has_explicit_seed

    @property
    def notes(self) -> tuple[str, ...]:
        """Warnings from loading, such as edges that are too narrow for the robot."""
        return (*self._sampler.static_data.get_notes(), *describe_skipped_events(self.document))

    @property
    def floor(self) -> dict[str, str]:
        """The paths of the occupancy map and the keep-out mask, by their keys in ``world.map``."""
        return self._sampler.map_files

    @property
    def files(self) -> list[Path]:
        """The files that were read for this scenario and its variants so far."""
        return list(self._loader.input_files)

    def with_overrides(self, values: Mapping[str, Any], origin: str | None = None) -> Self:
        """Return a variant of this scenario.

        Args:
            values: The new values, by dotted key.
            origin: The name that errors in ``values`` show as their file. By default, the key.
        """
        variant = copy.copy(self)
        variant._loader = copy.copy(self._loader)
        variant._sampler = variant._loader.load_scenario(
            Override(key, value, key if origin is None else origin) for key, value in values.items()
        )
        variant._policy = None
        return variant

    def with_p_sat(self, p_sat: float | None) -> Self:
        """Return a variant with the risk bound ``p_sat``, or this scenario if that is ``None``."""
        if p_sat is None:
            return self
        self.preview_mission()  # This reports an invalid formula at its line, not at the option.
        goals = policies.replace_risk_bound(self.document["goals"], p_sat)
        return self.with_overrides({"goals": goals}, policies.P_SAT_OPTION)

    def with_policy(self, file: str | Path | None) -> Self:
        """Return a variant that follows the policy in ``file``, or this scenario for ``None``."""
        if file is None:
            return self
        path = str(resources.resolve_path(str(file), Path.cwd()))
        return self.with_overrides(
            {"planner.strategy": "policy", "planner.policy": path}, "--policy"
        )

    def resolve_files(self) -> Self:
        """Return a scenario with the same missions, whose document has all input files inlined.

        It shares the data that was already loaded, and has no adaptation space and no occupancy
        map. Its errors have a key but no file, so that the caller can locate them.
        """
        resolved = copy.copy(self)
        with self.locate_errors():
            resolved._sampler = self._sampler.resolve_files(self._get_followed_policy())
        resolved._loader = ScenarioLoader(Source("", resolved.document))
        resolved._policy = self._policy
        return resolved

    def create_resolved_document(self) -> Document:
        """Return a document that gives the same missions without ROS, and needs no other file."""
        return self.resolve_files().document

    def mission(self, seed: int | None = None) -> Mission:
        """Return the mission for ``seed``, by default the scenario's seed."""
        return self.create_instance(seed)[1]

    def create_instance_document(self, seed: int | None = None) -> Document:
        """Return the instance document for ``seed``, by default the scenario's seed."""
        return self.create_instance(seed)[0]

    def create_instance(
        self,
        seed: int | None = None,
        *,
        measure_only: bool = False,
        carry_over: CarryOverState = FIRST_MISSION,
    ) -> tuple[Document, Mission]:
        """Return an instance document and its mission.

        An instance document is a scenario with no random choices left. The only files that it
        refers to are its maps and any custom code.

        Args:
            seed: The instance's seed. By default, the scenario's seed.
            measure_only: Whether to accept goals and bounds that the planner cannot guarantee.
            carry_over: The state from earlier missions of the sequence.
        """
        with self.locate_errors():
            instance_document, mission = self._sampler.create_instance(
                seed, self._get_followed_policy(), carry_over, measure_only=measure_only
            )
            if not measure_only:
                if mission.agent_config.planner.uses_policy:
                    policies.check_certificate(self.get_policy(), mission, mission.initial_goals)
                else:
                    policies.check_feasibility(mission)
                    check_satisfiability(mission)
        return instance_document, mission

    def restore_instance(self) -> tuple[Document, Mission]:
        """Return the instance of a recorded run. Its goals are only shown, so are not checked."""
        with self.locate_errors():
            return self._sampler.restore_instance()

    def preview_mission(self) -> Mission:
        """Return the mission for the scenario's seed, for checks that precede policy synthesis.

        The caller must not modify or play it, since ``create_instance`` may reuse it.
        """
        with self.locate_errors():
            return self._sampler.preview_mission()

    def create_policy_task(self) -> PolicyTask:
        """Return the synthesis task for the initial goals. Events and the strategy are ignored."""
        with self.locate_errors():
            return policies.create_task(self._sampler.create_synthesis_mission())

    def get_policy(self) -> Document:
        """Return the policy in ``planner.policy``, or a synthesised one if that key is absent."""
        if self._policy is None:
            with self.locate_errors():
                self._policy = self._policy_cache.get_policy(self.document, self.create_policy_task)
        return self._policy

    def get_source_document(self) -> Document:
        """Return the source with its overrides and absolute paths, but without defaults."""
        return self._loader.get_source_document()

    def locate_errors(self) -> AbstractContextManager[None]:
        """Return a context that adds the location of its key to any ``InputError``."""
        return self._loader.locate_errors()

    def _get_followed_policy(self) -> Document | None:
        return self.get_policy() if self.document["planner"]["strategy"] == "policy" else None


def ensure_loaded(scenario: Scenario | str | Path) -> Scenario:
    """Return ``scenario`` if it is a ``Scenario``, and otherwise load it."""
    return scenario if isinstance(scenario, Scenario) else Scenario(scenario)
