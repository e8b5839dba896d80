"""Calls the ``stop`` or ``start`` service of several guards, and collects their responses."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rclpy.node import Node
from std_srvs.srv import Trigger

from adaptive_robot.ros import topics
from adaptive_robot.ros.launcher.node_group import format_label

RESPONSE_TIMEOUT = 4.0
"""The seconds for which a request waits for a node, which suffice to restart a frozen one."""

_RESEND_PERIOD = 0.1
_POLL_PERIOD = 0.01


@dataclass
class _Call:
    """One request to all guards.

    Attributes:
        report_result: Receives the result. It is ``None`` once that has been reported.
        futures: The requests that were sent to each robot that has not responded.
        errors: The message of each guard that has refused.
    """

    service: str
    report_result: Callable[[str], None] | None
    deadline: float
    futures: dict[str, list[Any]]
    errors: list[str] = field(default_factory=list)
    next_send_time: float = -math.inf


class GuardClient:
    """Reports success only once every guard has acknowledged a request.

    A ``stop`` is repeated until each guard has acknowledged it, even after its timeout, because a
    request to a guard that has died is lost. A ``start`` is sent once and withdrawn at its timeout,
    so that it cannot override a later ``stop``.
    """

    def __init__(self, node: Node, robots: Sequence[str]) -> None:
        """Create the clients of ``robots`` on ``node``. A single robot has an empty name."""
        self._node = node
        self._robots = robots
        self._clients = {
            (service, robot): self._create_client(service, robot)
            for service in topics.GUARD_SERVICES
            for robot in robots
        }
        self._calls: list[_Call] = []
        self._withdrawn_robots: set[str] = set()
        self._lock = threading.Lock()

    def call_service(self, service: str, report_result: Callable[[str], None]) -> None:
        """Send a request, which supersedes any pending one for the other service, on any thread.

        Args:
            service: ``stop`` or ``start``.
            report_result: Called once, with an error message, or an empty string for success.
        """
        with self._lock:
            for call in list(self._calls):
                if call.service != service or not call.report_result:
                    self._end_call(call, f"superseded by a later '{service}'")
            deadline = time.monotonic() + RESPONSE_TIMEOUT
            call = _Call(service, report_result, deadline, {robot: [] for robot in self._robots})
            self._calls.append(call)
            self._send_requests(call)

    def poll_calls(self) -> float:
        """Advance all calls on the node's thread, and return the seconds until the next poll."""
        with self._lock:
            for call in list(self._calls):
                self._advance_call(call)
            while self._withdrawn_robots:
                # Only destroying its client keeps DDS from delivering a request after an outage.
                key = topics.START_SERVICE, self._withdrawn_robots.pop()
                self._node.destroy_client(self._clients[key])
                self._clients[key] = self._create_client(*key)
            return _POLL_PERIOD if self._calls else math.inf

    def _create_client(self, service: str, robot: str) -> Any:
        return self._node.create_client(Trigger, topics.get_robot_topic(robot, service))

    def _send_requests(self, call: _Call) -> None:
        is_stop, now = call.service == topics.STOP_SERVICE, time.monotonic()
        if now < call.next_send_time:
            return
        call.next_send_time = now + _RESEND_PERIOD
        for robot, futures in call.futures.items():
            client = self._clients[call.service, robot]
            may_send = is_stop or not (futures or robot in self._withdrawn_robots)
            if may_send and client.service_is_ready():
                futures.append(client.call_async(Trigger.Request()))

    def _advance_call(self, call: _Call) -> None:
        for robot, futures in list(call.futures.items()):
            if response := next((future.result() for future in futures if future.done()), None):
                self._discard_requests(call, robot)
                if not response.success:
                    call.errors.append(f"{format_label(robot, 'guard')}: {response.message}")
        if not call.futures:
            self._end_call(call)
            return
        if time.monotonic() > call.deadline:
            labels = ", ".join(format_label(robot, "guard") for robot in call.futures)
            error = f"no response from {labels} within {RESPONSE_TIMEOUT:g} s"
            if call.service == topics.START_SERVICE:
                self._end_call(call, error)
                return
            self._report_result(call, f"{error}; the stop is repeated until there is one")
        self._send_requests(call)

    def _end_call(self, call: _Call, *errors: str) -> None:
        for robot, futures in list(call.futures.items()):
            if call.service == topics.START_SERVICE and futures:
                self._withdrawn_robots.add(robot)
            self._discard_requests(call, robot)
        self._calls.remove(call)
        self._report_result(call, *errors)

    def _discard_requests(self, call: _Call, robot: str) -> None:
        for future in call.futures.pop(robot):
            self._clients[call.service, robot].remove_pending_request(future)

    def _report_result(self, call: _Call, *errors: str) -> None:
        if report_result := call.report_result:
            call.report_result = None
            report_result("; ".join([*call.errors, *errors]))
