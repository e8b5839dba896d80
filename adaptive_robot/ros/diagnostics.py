"""Publishes a node's statuses on ``/diagnostics``."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from adaptive_robot.ros import topics
from adaptive_robot.ros.conversions import seconds_to_stamp

OK, WARN, ERROR = range(3)

_MESSAGE_LEVELS = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_PUBLISH_PERIOD = 1.0


class DiagnosticsPublisher:
    """A node's diagnostics. The node publishes them on every change, and whenever ``is_due``."""

    def __init__(self, node: Node) -> None:
        self._node_name = node.get_fully_qualified_name()
        self._last_publish_time = -math.inf
        self._publisher = node.create_publisher(
            DiagnosticArray, topics.DIAGNOSTICS, topics.RELIABLE_QOS
        )

    @property
    def is_due(self) -> bool:
        """Whether the last message is at least one period old."""
        return time.monotonic() - self._last_publish_time >= _PUBLISH_PERIOD

    def create_status(
        self,
        level: int,
        message: str,
        *,
        component: str = "",
        values: Mapping[str, str] | None = None,
    ) -> DiagnosticStatus:
        """Return a status of the node or its ``component``. ``level`` is OK, WARN or ERROR."""
        return DiagnosticStatus(
            level=_MESSAGE_LEVELS[level],
            name=f"{self._node_name}: {component}" if component else self._node_name,
            message=message,
            values=[KeyValue(key=key, value=value) for key, value in (values or {}).items()],
        )

    def publish_statuses(self, statuses: list[DiagnosticStatus], stamp: float) -> None:
        """Publish all of the node's ``statuses``, with the header time ``stamp`` in seconds."""
        self._last_publish_time = time.monotonic()
        message = DiagnosticArray(status=statuses)
        message.header.stamp = seconds_to_stamp(stamp)
        self._publisher.publish(message)
