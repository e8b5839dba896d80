"""Formats the log of a run, with a line for each event and decision, and its virtual hazards."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from adaptive_robot.core.domain import Domain
from adaptive_robot.core.rules import WAIT_ACTION_NAME
from adaptive_robot.core.state import Document
from adaptive_robot.domains.registry import get_domain_loader, list_real_items
from adaptive_robot.errors import to_printable
from adaptive_robot.records.types import (
    ABANDONED,
    BASIS_ONGOING,
    BASIS_SEARCH,
    BASIS_STOPPED,
    REFUSED,
    Assessment,
    Blockage,
    Decision,
    ExecutionReport,
    GuardStatus,
    Stance,
    Truth,
)
from adaptive_robot.scenario.goals import GOAL_EVENT_KEYS, list_goal_names
from adaptive_robot.scenario.mission import build_mission, get_event_steps

# Within a revision, a record is logged only after one of the preceding stage.
_STAGE_INDICES = {Truth: 0, Assessment: 1, Stance: 2, Decision: 2}
_FINDING_LABELS = {
    "slip": "slip",
    "goal": "goal",
    "goals": "goal",
    "met": "goal",
    "violated": "goal",
}
_GENERIC_EVENT_KEYS = ("at", "set", *GOAL_EVENT_KEYS)


class LogFormatter:
    """Formats records as log lines in causal order, though their topics can reorder them."""

    def __init__(self, domain: Domain, logged_revision: int = -1, robot_name: str = "") -> None:
        """Start a log.

        Args:
            domain: The domain, which formats its own events and metrics.
            logged_revision: The last revision that an earlier process has logged.
            robot_name: The name of one robot of a team, which prefixes each line. World events
                are then omitted, because the team's log has them.
        """
        self._domain = domain
        self._robot_prefix = f"{robot_name}  " if robot_name else ""
        self._logged_revisions = dict.fromkeys(_STAGE_INDICES.values(), logged_revision)
        self._reorder_buffer: list[Any] = []
        self._step = 0
        self._last_metrics: dict[str, int] = {}
        self._last_guard_status = GuardStatus(0.0, False, False, "")
        self._last_mode_and_reason = "", ""
        self._was_waiting = False
        self._has_guard_released = False
        self._startup_status: GuardStatus | None = None
        self._polled_startup_status: GuardStatus | None = None

    def format_record(self, record: Any) -> list[str]:
        """Return the lines of ``record`` and of buffered records, as far as they are in order."""
        if isinstance(record, GuardStatus) and not self._has_guard_released:
            # The guard's reason changes rapidly while the nodes start, so it is debounced.
            if record.reason:
                self._startup_status = record
                return []
            self._has_guard_released = True
            self._startup_status = None
        if type(record) not in _STAGE_INDICES:
            return self._format_lines(record)
        self._reorder_buffer.append(record)
        self._reorder_buffer.sort(key=_get_causal_order)
        lines = []
        while self._reorder_buffer:
            revision, stage_index, _ = _get_causal_order(self._reorder_buffer[0])
            if stage_index > 0 and self._logged_revisions[stage_index - 1] < revision:
                break
            self._logged_revisions[stage_index] = max(self._logged_revisions[stage_index], revision)
            lines += self._format_lines(self._reorder_buffer.pop(0))
        return lines

    def poll_startup_status(self) -> list[str]:
        """Return why the robot has not moved yet, if that is unchanged since the previous call.

        Call this about once a second.
        """
        previous, self._polled_startup_status = self._polled_startup_status, self._startup_status
        return self._format_lines(previous) if previous and previous is self._startup_status else []

    def describe_record(self, record: Any) -> Iterator[tuple[str, str]]:
        """Yield the label and the text of each message for ``record``, without reordering."""
        match record:
            case Truth() if not self._robot_prefix:
                yield from self._describe_truth(record)
            case Assessment():
                for finding in record.findings:
                    default_label = "surprise" if finding.surprise else "world"
                    yield _FINDING_LABELS.get(finding.kind, default_label), finding.text
            case Decision():
                yield from self._describe_decision(record)
            case Stance():
                if record.reason and (record.mode, record.reason) != self._last_mode_and_reason:
                    yield "mode", f"{record.mode}: {record.reason}"
                self._last_mode_and_reason = record.mode, record.reason
            case ExecutionReport() if record.outcome in (ABANDONED, REFUSED):
                cause = "no longer valid" if record.outcome == ABANDONED else "stale"
                yield "executor", f"{record.outcome} '{record.action}' as {cause}"
            case GuardStatus():
                yield from self._describe_guard_status(record)
            case Blockage():
                yield "executor", f"finds the path blocked at [{record.x:.1f}, {record.y:.1f}]"

    def _format_lines(self, record: Any) -> list[str]:
        step = record.moment.step if hasattr(record, "moment") else self._step
        self._step = max(self._step, step)
        return [
            f"step {step:>3}  {self._robot_prefix}{label:<8}  {to_printable(text)}"
            for label, text in self.describe_record(record)
        ]

    def _describe_truth(self, truth: Truth) -> Iterator[tuple[str, str]]:
        for event in truth.events:
            yield "event", _format_event(event, self._domain)
        for text in self._domain.format_metric_changes(self._last_metrics, truth.tally):
            yield "world", text
        self._last_metrics = truth.tally

    def _describe_decision(self, decision: Decision) -> Iterator[tuple[str, str]]:
        is_waiting = decision.action == WAIT_ACTION_NAME
        is_repeated_team_wait = self._robot_prefix and self._was_waiting and is_waiting
        self._was_waiting = is_waiting
        if decision.basis in (BASIS_ONGOING, BASIS_STOPPED) or is_repeated_team_wait:
            return
        budgets = (f"{risk:.3f} left of {name}" for name, risk in decision.risk_left.items())
        details = "; ".join([_format_basis(decision), *budgets])
        yield "decide", f"{decision.action:<28}  {details}"

    def _describe_guard_status(self, status: GuardStatus) -> Iterator[tuple[str, str]]:
        previous, self._last_guard_status = self._last_guard_status, status
        if status.warning and status.warning != previous.warning:
            yield "guard", status.warning
        if status.reason != previous.reason:
            text = f"holds the robot: {status.reason}" if status.reason else "lets the robot go"
            yield "guard", text


def format_virtual_hazards(scenario: Document, *, swerve: bool) -> list[str]:
    """Return lines that list everything that is only simulated while a real robot runs.

    Args:
        scenario: The fully specified scenario.
        swerve: Whether a simulated slip makes the robot swerve, instead of pause.
    """
    domain = build_mission(scenario).agent_config.domain
    hazards = get_domain_loader(scenario).list_virtual_hazards(scenario["world"], swerve=swerve)
    for event in scenario["events"]:
        steps = ", ".join(map(str, get_event_steps(event)))
        hazards.append(f"at step {steps}: {_format_event(event, domain)}")
    lines = ["Virtual hazards:", *(f"  {to_printable(hazard)}" for hazard in hazards)]
    if real_names := list_real_items(scenario):
        lines.append(f"Real: {', '.join(real_names)}.")
    return lines


def _get_causal_order(record: Any) -> tuple[int, int, bool]:
    """Order by revision and then by stage, with an adaptation status before its decision."""
    return record.moment.revision, _STAGE_INDICES[type(record)], type(record) is Decision


def _format_event(event: Document, domain: Domain) -> str:
    domain_event = {key: value for key, value in event.items() if key not in _GENERIC_EVENT_KEYS}
    parts = list(domain.words_for(domain_event))
    parts += [f"the {name} rate becomes {rate:g}" for name, rate in event.get("set", {}).items()]
    if "goals" in event:
        parts.append("new goals arrive")
    for key in ("activate", "deactivate"):
        if names := list_goal_names(event.get(key, [])):
            parts.append(f"{key}s {', '.join(names)}")
    return "; ".join(parts) or "nothing"


def _format_basis(decision: Decision) -> str:
    if decision.basis != BASIS_SEARCH:
        return decision.basis
    if decision.simulations_ahead >= decision.simulations:
        return f"{decision.simulations:,} simulations, run while driving"
    return f"{decision.simulations:,} simulations in {decision.milliseconds:.1f} ms"
