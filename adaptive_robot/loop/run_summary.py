"""Combines the summaries of a team's robots or of several missions, and formats a summary."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence

from adaptive_robot.core.domain import Domain
from adaptive_robot.core.state import Document
from adaptive_robot.errors import to_printable
from adaptive_robot.goals.tracker import VIOLATED
from adaptive_robot.records.types import ACHIEVED

_PER_ROBOT_KEYS = ("contacts", "distance_m", "surprises", "reaction_ms", "mode")
_PER_MISSION_KEYS = ("status", "steps", "collisions", "mode")
_CUMULATIVE_KEYS = ("steps", "collisions", "contacts", "distance_m", "surprises")


def merge_team_summaries(
    world_summary: Document, robot_summaries: Mapping[str, Document]
) -> Document:
    """Return ``world_summary`` extended with ``robot_summaries``, which are keyed by name."""
    if not robot_summaries:
        return world_summary
    return world_summary | {
        "surprises": max(summary["surprises"] for summary in robot_summaries.values()),
        "reaction_ms": _combine_reaction_times(list(robot_summaries.values())),
        "robots": {
            name: {key: summary[key] for key in _PER_ROBOT_KEYS}
            for name, summary in robot_summaries.items()
        },
    }


def merge_mission_summaries(summaries: Sequence[Document], domain: Domain) -> Document:
    """Return the summary of a mission sequence in ``domain``, from its missions' ``summaries``.

    The status is that of the last mission that was not achieved, or ``achieved`` if all were.
    """
    unachieved = [summary for summary in summaries if summary["status"] != ACHIEVED]
    deciding_summary = (unachieved or summaries)[-1]
    totals = {
        key: round(sum(summary[key] for summary in summaries), 2)
        for key in (*_CUMULATIVE_KEYS, *domain.cumulative_metrics)
        if key in deciding_summary
    }
    return {
        **summaries[-1],
        **totals,
        **{
            key: sorted({name for summary in summaries for name in summary[key]})
            for key in ("broken_goals", "occurred_risks")
        },
        "status": deciding_summary["status"],
        "reaction_ms": _combine_reaction_times(summaries),
        "missions": [{key: summary[key] for key in _PER_MISSION_KEYS} for summary in summaries],
    }


def format_summary(summary: Document, domain: Domain) -> list[str]:
    """Return ``summary`` as lines for the terminal, with the metrics formatted by ``domain``."""
    reaction_ms = summary["reaction_ms"]
    rows = [
        *domain.format_metrics(summary).items(),
        ("driven", _format_driving(summary)),
        (
            "surprises",
            f"{summary['surprises']}, answered in {reaction_ms['median']:.1f} ms at the median "
            f"and {reaction_ms['p99']:.1f} ms at the 99th percentile",
        ),
    ]
    violated_goals = {
        *(name for name, goal in summary["goals"].items() if goal["verdict"] == VIOLATED),
        *summary["broken_goals"],
    }
    occurred_risks = set(summary["occurred_risks"])
    if names := violated_goals - occurred_risks:
        rows.append(("violated", to_printable(", ".join(sorted(names)))))
    if occurred_risks:
        rows.append(("risk", to_printable(f"came true for {', '.join(sorted(occurred_risks))}")))
    adaptation = summary.get("adaptation")
    if adaptation and adaptation["changed_at"] is not None:
        rows.append(("rates", _format_rate_change(adaptation)))
    if reason := summary.get("failure") or summary.get("reason"):
        rows.append(("given up", to_printable(reason)))
    return [_format_headline(summary), *(f"  {label:<12}{text}" for label, text in rows)]


def _combine_reaction_times(summaries: Sequence[Document]) -> Document:
    """Return the median of the medians, and the maximum of the 99th percentiles."""
    reaction_times = [summary["reaction_ms"] for summary in summaries]
    return {
        "median": round(statistics.median(times["median"] for times in reaction_times), 2),
        "p99": max(times["p99"] for times in reaction_times),
    }


def _format_headline(summary: Document) -> str:
    step_count = summary["steps"]
    if missions := summary.get("missions"):
        achieved_count = sum(mission["status"] == ACHIEVED for mission in missions)
        return f"{achieved_count} of {len(missions)} missions achieved, in {step_count} steps."
    return f"Mission {summary['status'].replace('_', ' ')} after {step_count} steps."


def _format_driving(summary: Document) -> str:
    collision_count, contact_count = summary["collisions"], summary["contacts"]
    noun = "collision" if collision_count == 1 else "collisions"
    text = f"{summary['distance_m']:.1f} m, with {collision_count} {noun}"
    if collision_count > contact_count:
        text += f", {contact_count or 'none'} of them physical"
    return text


def _format_rate_change(adaptation: Document) -> str:
    delay, steps_over_bound = adaptation["delay"], adaptation["steps_over_bound"]
    detection = "not detected" if delay is None else f"detected {delay} steps later"
    text = f"changed at step {adaptation['changed_at']}, and {detection}"
    if steps_over_bound:
        text += f", with {steps_over_bound} steps over the bound"
    return text
