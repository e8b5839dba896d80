"""A team's ``stop`` and ``start`` services, which respond once every robot's guard has."""

from __future__ import annotations

from typing import Any

from rclpy.node import Node
from std_srvs.srv import Trigger

from adaptive_robot.ros import topics
from adaptive_robot.ros.guard_client import GuardClient


def create_team_services(node: Node, guards: GuardClient) -> None:
    """Create both services on ``node``. A failure names the guards that did not acknowledge."""
    for name in topics.GUARD_SERVICES:
        _create_forwarding_service(node, name, guards)


def _create_forwarding_service(node: Node, name: str, guards: GuardClient) -> None:
    service = node.create_service(Trigger, name, lambda _, response: response)
    send_response = service.send_response

    def forward_request(response: Trigger.Response, header: Any) -> None:
        def report_result(error: str) -> None:
            response.success = not error
            response.message = error or f"all robots have acknowledged '{name}'"
            send_response(response, header)

        guards.call_service(name, report_result)

    # This defers the response. Not every supported EventsExecutor can run a coroutine instead.
    service.send_response = forward_request
