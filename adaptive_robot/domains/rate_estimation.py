"""The interface through which ``feedback`` estimates a domain's rates from recorded steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from adaptive_robot.core.domain import Domain
from adaptive_robot.core.geometry import Pose
from adaptive_robot.core.state import Document, State
from adaptive_robot.robot.profile import Profile
from adaptive_robot.statistics.observations import ParameterEstimate


@dataclass(frozen=True)
class RecordedStep:
    """One complete step of a single robot's run.

    Attributes:
        index: The number of the step, from 0.
        start: The state at its start.
        before: The state in which the action was taken, after any injected or detected events.
        after: The state at its end.
        events: All events between its start and its end.
        action: The name of the robot's action, or ``None``.
        failed: Whether that action failed.
        is_pending: Whether that action still awaits its confirmation.
        pose: The robot's pose at the end, if it was recorded.
    """

    index: int
    start: State
    before: State
    after: State
    events: list[Document]
    action: str | None
    failed: bool
    is_pending: bool
    pose: Pose | None


class RateEstimator(ABC):
    """Accumulates evidence from runs. Runs of one seed share random draws, which count once.

    Attributes:
        assumptions: The keys of the scenario's ``world`` that it estimates.
        step_count: The number of steps added so far.
    """

    def __init__(self, assumptions: tuple[str, ...]) -> None:
        self.assumptions = assumptions
        self.step_count = 0
        self._seen_draws: set[tuple[str, int, int]] = set()
        self._repeated_seeds: set[int] = set()
        self._changed_rates: set[str] = set()

    @abstractmethod
    def add_run(
        self, scenario: Document, domain: Domain, profile: Profile, steps: Iterable[RecordedStep]
    ) -> None:
        """Add the ``steps`` of one run, whose fully specified scenario is ``scenario``."""

    @abstractmethod
    def estimate_assumptions(self, alpha: float) -> dict[str, ParameterEstimate]:
        """Return an estimate for each assumption. All intervals hold with ``1 - alpha``."""

    def estimate_move_seconds(self, world: Document, alpha: float) -> Document | None:
        """Return the planned and the observed mean duration of a move, if moves were timed."""
        return None

    def get_notes(self) -> list[str]:
        """Return caveats about the evidence, for the user."""
        notes = []
        if self._repeated_seeds:
            seeds = ", ".join(map(str, sorted(self._repeated_seeds)))
            notes.append(
                f"runs that share a seed ({seeds}) have the same random draws, which count only "
                "once; give each run a --seed of its own"
            )
        if self._changed_rates:
            names = ", ".join(sorted(self._changed_rates))
            notes.append(f"events changed {names} along the way; an estimate is the average")
        return notes

    def _track_steps(self, steps: Iterable[RecordedStep]) -> Iterator[RecordedStep]:
        for step in steps:
            self.step_count += 1
            self._changed_rates.update(n for event in step.events for n in event.get("set", {}))
            yield step

    def _register_draw(self, kind: str, seed: int, step: RecordedStep) -> bool:
        """Record a random draw, and return whether no earlier run had it."""
        draw = kind, seed, step.index
        if draw in self._seen_draws:
            self._repeated_seeds.add(seed)
            return False
        self._seen_draws.add(draw)
        return True
