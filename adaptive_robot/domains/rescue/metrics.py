"""Formats the counts of victims for logs and summaries."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from adaptive_robot.core.capabilities import Metrics


class VictimMetrics(Metrics):
    """For a domain whose ``tally`` has ``victims`` and ``rescued``, and optionally ``lost``."""

    cumulative_metrics: Sequence[str] = ("victims", "rescued", "lost")

    def format_metrics(self, metrics: Mapping[str, int]) -> dict[str, str]:
        """Return the number of rescued victims, and that of lost ones if there are any."""
        if not metrics["victims"]:
            return {}
        lines = {"rescued": f"{metrics['rescued']} of {metrics['victims']}"}
        return lines | ({"lost": str(metrics["lost"])} if metrics.get("lost") else {})

    def format_metric_changes(
        self, previous: Mapping[str, int], current: Mapping[str, int]
    ) -> list[str]:
        """Return a log line if ``current`` has more lost victims than ``previous``."""
        if current.get("lost", 0) > previous.get("lost", 0):
            return [f"a victim is lost in the fire, {current['lost']} in all"]
        return []
