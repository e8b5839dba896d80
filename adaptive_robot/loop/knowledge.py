"""The knowledge base of the MAPE-K loop: its recovery snapshot, and the summary of a run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from adaptive_robot.core.state import Document
from adaptive_robot.domains.registry import DEFAULT_METRICS
from adaptive_robot.records.codec import FORMAT, TYPE_TAGS
from adaptive_robot.records.goal_state import classify_goal
from adaptive_robot.records.types import (
    DEDUPLICATION_WINDOW,
    NOMINAL,
    STOPPED,
    Assessment,
    Checkpoint,
    Decision,
    ExecutionReport,
    GuardStatus,
    OdometryOrigin,
    RecoverySnapshot,
    Stance,
    Truth,
)
from adaptive_robot.scenario.mission import AgentConfig
from adaptive_robot.statistics.durations import DurationHistogram

_REACTION_KEY = "reaction"  # The checkpoint's key for the last revision with a reaction time.


class Knowledge:
    """Accumulates the records of a run. It has no other input, so its journal restores it.

    Attributes:
        snapshot: The recovery snapshot for nodes that restart.
    """

    def __init__(
        self, config: AgentConfig, records: Iterable[Any] = (), *, is_team_wide: bool = False
    ) -> None:
        """Start from earlier ``records``, which may begin with a checkpoint.

        Args:
            config: The configuration of the robot whose records these are.
            records: The journal so far.
            is_team_wide: Whether the summary covers the driving of all robots, or of this one.
        """
        self.snapshot = RecoverySnapshot(config.profile.to_document())
        self._agents = range(config.domain.agents) if is_team_wide else [config.agent]
        # A run may be stopped before the world has published its first ground truth.
        self._initial_metrics = config.domain.tally(config.start)
        self._latest_revisions: dict[str, int] = {}
        self._recent_wall_times: dict[str, tuple[float, ...]] = {}
        self._unexpected_event_count = 0
        self._mode = NOMINAL
        self._reaction_times = DurationHistogram()
        self._unexpected_reaction_times = DurationHistogram()
        for record in records:
            if isinstance(record, Checkpoint):
                self._restore_checkpoint(record)
            else:
                self.add_record(record)

    @property
    def is_mission_over(self) -> bool:
        """Whether the world has ended the mission."""
        return self.snapshot.truth is not None and not self.snapshot.truth.is_running

    def add_record(self, record: Any) -> bool:
        """Add ``record``, and return whether it is new. Latched topics deliver duplicates."""
        if not self._register_record(record):
            return False
        snapshot = self.snapshot
        if isinstance(record, Truth):
            self.snapshot = replace(snapshot, truth=record)
        elif isinstance(record, Assessment):
            experience = record.experience or snapshot.learned_rates
            self.snapshot = replace(snapshot, assessment=record, learned_rates=experience)
            self._unexpected_event_count += record.has_surprise
        elif isinstance(record, Decision) and record.risk_left not in ({}, snapshot.risk_budgets):
            self.snapshot = replace(snapshot, risk_budgets=record.risk_left)
        elif isinstance(record, Stance):
            self._mode = record.mode
        elif isinstance(record, GuardStatus):
            self.snapshot = replace(snapshot, guard_status=record)
        elif isinstance(record, OdometryOrigin):
            self.snapshot = replace(snapshot, odometry_origin=record)
        elif isinstance(record, ExecutionReport):
            self._add_reaction_time(record)
        return True

    def create_checkpoint(self, journal_bytes: int) -> Checkpoint:
        """Return a checkpoint that replaces all records so far, which take ``journal_bytes``."""
        return Checkpoint(
            journal_bytes=journal_bytes,
            memory=self.snapshot,
            revisions=dict(self._latest_revisions),
            wall_times=dict(self._recent_wall_times),
            surprise_count=self._unexpected_event_count,
            mode=self._mode,
            reaction_times=self._reaction_times.counts,
            surprise_reaction_times=self._unexpected_reaction_times.counts,
        )

    def get_summary(self) -> Document:
        """Return the content of ``summary.json``. An unfinished mission counts as ``stopped``."""
        truth = self.snapshot.truth
        results = [truth.get_agent_result(agent) for agent in self._agents] if truth else []
        robot_poses = [result.body for result in results if result.body]
        metrics = truth.tally if truth else self._initial_metrics
        contact_count = sum(pose.collisions for pose in robot_poses)
        summary = {
            "format": FORMAT,
            "status": truth.status if truth and self.is_mission_over else STOPPED,
            "steps": truth.moment.step if truth else 0,
            **DEFAULT_METRICS | metrics,
            "collisions": contact_count + metrics.get("collisions", 0),
            "contacts": contact_count,
            "distance_m": round(float(sum(pose.distance for pose in robot_poses)), 2),
            "surprises": self._unexpected_event_count,
            "reaction_ms": self._summarize_reaction_times(),
            "goals": _summarize_goals(truth) if truth else {},
            "broken_goals": list(truth.broken_goals) if truth else [],
            "occurred_risks": list(truth.occurred_risks) if truth else [],
            "mode": self._mode,
        }
        if truth and truth.reason:
            summary["reason"] = truth.reason
        return summary

    def _summarize_reaction_times(self) -> Document:
        """Use the reactions to unexpected events, or all reactions if there were no such events."""
        durations = self._unexpected_reaction_times
        if not durations.counts:
            durations = self._reaction_times
        return {
            "median": round(durations.compute_quantile(0.5), 2),
            "p99": round(durations.compute_quantile(0.99), 2),
        }

    def _restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.snapshot = checkpoint.memory
        self._mode = checkpoint.mode
        self._latest_revisions = dict(checkpoint.revisions)
        self._recent_wall_times = dict(checkpoint.wall_times)
        self._unexpected_event_count = checkpoint.surprise_count
        self._reaction_times = DurationHistogram(checkpoint.reaction_times)
        self._unexpected_reaction_times = DurationHistogram(checkpoint.surprise_reaction_times)

    def _register_record(self, record: Any) -> bool:
        """Remember ``record`` for deduplication, and return whether it is new."""
        key = TYPE_TAGS[type(record)]
        if isinstance(record, ExecutionReport):  # One revision can have a report with each outcome.
            key += record.outcome
        if hasattr(record, "moment"):
            return self._register_revision(key, record.moment.revision)
        # The wall clock can be set back, so it identifies records but does not order them.
        wall_times = self._recent_wall_times.get(key, ())
        if record.wall_time in wall_times:
            return False
        self._recent_wall_times[key] = (*wall_times, record.wall_time)[-DEDUPLICATION_WINDOW:]
        return True

    def _register_revision(self, key: str, revision: int) -> bool:
        is_new = revision > self._latest_revisions.get(key, -1)
        if is_new:
            self._latest_revisions[key] = revision
        return is_new

    def _add_reaction_time(self, report: ExecutionReport) -> None:
        revision, milliseconds = report.moment.revision, report.reaction_ms
        # The time of the first decision includes the nodes' start, so it is not a reaction time.
        if milliseconds is None or revision == 0:
            return
        if self._register_revision(_REACTION_KEY, revision):
            self._reaction_times.add_durations(milliseconds)
            if report.after_surprise:
                self._unexpected_reaction_times.add_durations(milliseconds)


def _summarize_goals(truth: Truth) -> Document:
    states = {status.spec.name: classify_goal(status, truth) for status in truth.goals}
    return {name: {"verdict": each.verdict, "holds": each.holds} for name, each in states.items()}
