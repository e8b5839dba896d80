"""A series of episodes of one or more cases, with its stopping rule."""

from __future__ import annotations

from collections.abc import Sequence

from adaptive_robot.statistics.estimate import FAILS, HOLDS, UNDECIDED
from adaptive_robot.validation.case import SUCCESS_INDEX, Case, Requirement
from adaptive_robot.validation.case_stats import CaseStats
from adaptive_robot.validation.differences import PairedDifferences
from adaptive_robot.validation.episode import Outcome
from adaptive_robot.validation.plan import (
    STOP_ON_COUNT,
    STOP_ON_INTERRUPTION,
    STOP_ON_LIMIT,
    STOP_ON_PRECISION,
    StudyPlan,
)

# Checking the stopping rule costs more than adding an episode, so the interval between checks
# grows with the episode count.
_MIN_CHECK_INTERVAL = 5
_CHECK_GROWTH_FACTOR = 1.02

# In a case without requirements, any unsuccessful mission is a counterexample.
_ALWAYS_SUCCEED = Requirement(SUCCESS_INDEX, ">=", 1.0)


class EpisodeSeries:
    """Tests the requirements of one case, or estimates the differences between several.

    Attributes:
        cases: The cases in which each episode is played.
        case_stats: The statistics of each case.
        differences: The paired differences, if there are several cases.
        stopping_rule: The condition that ends the series.
        max_episode_count: The maximum number of episodes.
        stopped_by: The reason why the series ended. It is ``interruption`` until the series ends.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        plan: StudyPlan,
        *,
        verdict_alpha: float | None = None,
        is_combination: bool = False,
    ) -> None:
        """Start a series with no episodes.

        Args:
            cases: One case to validate, or several to compare.
            plan: The sampling plan.
            verdict_alpha: The significance level of each verdict, or ``None`` for no verdicts.
            is_combination: Whether the case belongs to an adaptation space. Such a series keeps no
                curves, and stops testing at the first requirement that fails.
        """
        self.cases = cases
        self.case_stats = [CaseStats(case, with_curves=not is_combination) for case in cases]
        self.differences = PairedDifferences(cases) if len(cases) > 1 else None
        has_requirements = self.differences is None and bool(cases[0].requirements)
        self.stopping_rule, self.max_episode_count = plan.select_stopping_rule(
            has_requirements=has_requirements
        )
        self.stopped_by = STOP_ON_INTERRUPTION
        self._plan = plan
        self._verdict_alpha = verdict_alpha
        self._is_combination = is_combination
        self._next_check_count = _MIN_CHECK_INTERVAL
        self._requirements = [] if self.differences else cases[0].requirements or [_ALWAYS_SUCCEED]
        self._hard_constraints = [] if self.differences else cases[0].hard_constraints
        self._counterexamples: dict[Requirement, Outcome] = {}

    @property
    def episode_count(self) -> int:
        """The number of episodes so far."""
        return self.case_stats[0].episode_count

    @property
    def is_finished(self) -> bool:
        """Whether the stopping rule or the maximum episode count has been reached."""
        return self.stopped_by != STOP_ON_INTERRUPTION

    def get_pending_requirements(self) -> frozenset[Requirement]:
        """Return the requirements that have no counterexample yet."""
        return frozenset([*self._hard_constraints, *self._requirements]).difference(
            self._counterexamples
        )

    def add_outcomes(self, outcomes: Sequence[Outcome]) -> None:
        """Add the ``outcomes`` of the next episode, one per case, and apply the stopping rule."""
        for stats, outcome in zip(self.case_stats, outcomes, strict=True):
            stats.add_outcome(outcome)
            stats.is_count_fixed = (
                self.stopping_rule == STOP_ON_COUNT and self.episode_count == self.max_episode_count
            )
        if self.differences:
            self.differences.add_outcomes(outcomes)
        for requirement in self.get_pending_requirements():
            if outcomes[0].is_counterexample(requirement):
                self._counterexamples[requirement] = outcomes[0]
        count = self.episode_count
        if count in (self._next_check_count, self.max_episode_count):
            self._next_check_count = int(count * _CHECK_GROWTH_FACTOR) + _MIN_CHECK_INTERVAL
            if self._is_stopping_rule_met():
                self.stopped_by = self.stopping_rule
            elif count == self.max_episode_count:
                self.stopped_by = STOP_ON_LIMIT

    def find_counterexample(self) -> Outcome | None:
        """Return the first counterexample to a failed requirement, or else to an undecided one."""
        for constraint in self._hard_constraints:
            if constraint in self._counterexamples:
                return self._counterexamples[constraint]
        verdicts = self._compute_verdicts() or [FAILS] * len(self._requirements)
        for target_verdict in (FAILS, UNDECIDED):
            for requirement, verdict in zip(self._requirements, verdicts, strict=True):
                if verdict == target_verdict and requirement in self._counterexamples:
                    return self._counterexamples[requirement]
        return None

    def _is_stopping_rule_met(self) -> bool:
        if self.stopping_rule == STOP_ON_COUNT:
            return self.episode_count == self.max_episode_count
        if self.stopping_rule == STOP_ON_PRECISION:
            assert self._plan.precision
            stats = self.differences or self.case_stats[0]
            return stats.compute_max_margin(self._plan.alpha) <= self._plan.precision
        verdicts = self._compute_verdicts()
        # One failed requirement decides a combination, and a space has many combinations.
        has_failed = FAILS in verdicts or bool(self.case_stats[0].count_violations())
        return (self._is_combination and has_failed) or set(verdicts) <= {HOLDS, FAILS}

    def _compute_verdicts(self) -> list[str]:
        if not (self._verdict_alpha and self.episode_count):
            return []
        entries = self.case_stats[0].evaluate_requirements(self._verdict_alpha)
        return [entry["verdict"] for entry in entries]
