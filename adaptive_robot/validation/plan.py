"""The sampling plan of a study: its stopping rule and its confidence level."""

from __future__ import annotations

from dataclasses import dataclass

from adaptive_robot.errors import InputError, check_ranges
from adaptive_robot.fileio.serialization import json_keys
from adaptive_robot.statistics.estimate import CONFIDENCE_RANGE

DEFAULT_EPISODE_COUNT = 500
DEFAULT_MAX_TEST_EPISODES = 2000
MAX_EPISODES = 10**9

# The values of a result's ``stopped_by``. The first three are also the stopping rules.
STOP_ON_COUNT = "count"
STOP_ON_PRECISION = "precision"
STOP_ON_VERDICTS = "verdicts"
STOP_ON_LIMIT = "limit"
STOP_ON_INTERRUPTION = "interruption"


@json_keys(
    episodes="episodes", precision="precision", max_episodes="max_episodes", confidence="confidence"
)
@dataclass(frozen=True, kw_only=True)
class StudyPlan:
    """Determines how many episodes a study plays. Invalid values raise ``InputError``.

    Without ``episodes`` and ``precision``, a case with requirements runs until they are decided.

    Attributes:
        episodes: The exact number of episodes.
        precision: The target margin of error of every estimate, as a fraction of its range.
        max_episodes: The maximum number of episodes for reaching a precision or a verdict.
        confidence: The confidence level of each interval, and the joint level of all verdicts or
            of all differences.
    """

    episodes: int | None = None
    precision: float | None = None
    max_episodes: int | None = None
    confidence: float = 0.95

    def __post_init__(self) -> None:
        ranges = {
            "episodes": (1, MAX_EPISODES),
            "max_episodes": (1, MAX_EPISODES),
            "precision": (0.0001, 0.5),
            "confidence": CONFIDENCE_RANGE,
        }
        check_ranges(self, ranges)
        if self.episodes and (self.precision or self.max_episodes):
            raise InputError(
                "is an exact count; to stop early, use --precision or --max-episodes instead",
                file="--episodes",
            )

    @property
    def alpha(self) -> float:
        """The significance level."""
        return 1 - self.confidence

    def select_stopping_rule(self, *, has_requirements: bool) -> tuple[str, int]:
        """Return the stopping rule of a series of episodes, and its maximum episode count."""
        if self.precision:
            return STOP_ON_PRECISION, self.max_episodes or MAX_EPISODES
        if has_requirements and not self.episodes:
            return STOP_ON_VERDICTS, self.max_episodes or DEFAULT_MAX_TEST_EPISODES
        return STOP_ON_COUNT, self.episodes or min(
            self.max_episodes or MAX_EPISODES, DEFAULT_EPISODE_COUNT
        )
