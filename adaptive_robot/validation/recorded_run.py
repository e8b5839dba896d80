"""Reads a recorded run step by step, without the map files that the run used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from adaptive_robot.core.state import Document, State
from adaptive_robot.domains.rate_estimation import RecordedStep
from adaptive_robot.domains.registry import OCCUPANCY_KEYS
from adaptive_robot.errors import InputError
from adaptive_robot.fileio.documents import read_json
from adaptive_robot.fileio.plugins import is_reference
from adaptive_robot.records.run_directory import RunFolder
from adaptive_robot.records.types import Truth
from adaptive_robot.scenario.scenario import Scenario


class RecordedRun:
    """A run directory and the mission that it records.

    Attributes:
        directory: The run's files.
        instance_document: The run's scenario, without the paths of its maps.
        mission: The mission that ``instance_document`` describes.
        occupancy_path: The path of the run's occupancy map, if any. It may no longer exist.
    """

    def __init__(self, path: Path, check_domain: Callable[[object], None] | None = None) -> None:
        """Open a run.

        Args:
            path: The run directory, or a file in it.
            check_domain: Receives the scenario's ``domain`` before any code of that domain runs,
                and may raise ``InputError`` to reject it.

        Raises:
            InputError: ``path`` is not a valid run.
        """
        self.directory = RunFolder(path.parent if path.is_file() else path)
        if not path.exists():
            raise InputError("does not exist", file=str(path))
        if not self.directory.scenario_path.is_file():
            name = self.directory.scenario_path.name
            nested_paths = sorted([*path.glob(f"*/{name}"), *path.glob(f"failures/*/{name}")])
            hint = f", but contains runs such as {nested_paths[0].parent}" if nested_paths else ""
            raise InputError(f"is not a run directory{hint}", file=str(path))
        source = read_json(self.directory.scenario_path)
        try:
            if check_domain:
                check_domain(source.data["domain"])
            world = {} if is_reference(source.data["domain"]) else source.data["world"]
            occupancy, _ = (world.get("map", {}).pop(key, None) for key in OCCUPANCY_KEYS)
            self.occupancy_path = Path(occupancy) if occupancy else None
        except InputError as error:
            raise InputError(error.cause, file=source.name) from None
        except (KeyError, TypeError, AttributeError):
            raise InputError("is not the scenario of a run", file=source.name) from None
        self.instance_document, self.mission = Scenario(source).restore_instance()

    def read_steps(self) -> Iterator[RecordedStep]:
        """Yield each step of which the journal has every revision, from its start to its end.

        Raises:
            InputError: A recorded state is invalid for the run's scenario.
        """
        previous_truth, previous_state, step_start_state = None, None, None
        events: list[Document] = []
        for truth in self.directory.records(Truth):
            if previous_truth and truth.moment.revision <= previous_truth.moment.revision:
                continue
            state = self._restore_state(truth)
            if previous_truth and truth.moment.revision > previous_truth.moment.revision + 1:
                step_start_state = None  # A record is missing, so this step is skipped.
            events += truth.events
            if previous_truth is None or truth.moment.step != previous_truth.moment.step:
                if previous_truth and step_start_state is not None:
                    yield RecordedStep(
                        index=previous_truth.moment.step,
                        start=step_start_state,
                        before=previous_state,
                        after=state,
                        events=events,
                        action=truth.action,
                        failed=truth.failed,
                        is_pending=truth.request is not None,
                        pose=truth.body.pose if truth.body else None,
                    )
                step_start_state, events = state, []
            previous_truth, previous_state = truth, state

    def _restore_state(self, truth: Truth) -> State:
        try:
            return self.mission.agent_config.domain.restore(truth.state)
        except (InputError, LookupError, TypeError, ValueError, OverflowError):
            message = f"the state at step {truth.moment.step} does not match the run's scenario"
            raise InputError(message, file=str(self.directory.journal.path)) from None
