"""Tracks actions that a gripper or an operator executes, which take effect only once confirmed."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.records.types import PayloadRequest, RobotPose, Timestamp

CONFIRMATION_TIMEOUT_SECONDS = 120.0
"""The mission time after which an unconfirmed action has failed."""


class PayloadConfirmation:
    """The exchange of requests and responses with one robot's payload.

    A request carries a revision number, so a late or repeated response confirms no other request.

    Attributes:
        request: The open request. It stays open until the end of the step in which it is answered.
        has_succeeded: The response to the open request, or ``None`` if there is none yet.
    """

    def __init__(self, verbs: Collection[str]) -> None:
        """Require a confirmation for each action whose name starts with one of ``verbs``."""
        self.request: PayloadRequest | None = None
        self._verbs = verbs
        self.has_succeeded: bool | None = None

    @property
    def request_text(self) -> str:
        """The message for the payload, such as ``12 load``. It is empty if no response is due."""
        if self.request is None or self.has_succeeded is not None:
            return ""
        return f"{self.request.moment.revision} {self.request.action}"

    def update_request(self, timestamp: Timestamp, action_name: str | None) -> None:
        """Record the robot's current action, which cancels an open request for any other."""
        if self.request and self.request.action == action_name:
            return
        self.close_request()
        if action_name and action_name.split()[0] in self._verbs:
            self.request = PayloadRequest(timestamp, action_name)

    def handle_response(self, text: str, *, succeeded: bool) -> bool:
        """Record a response, and return whether ``text`` is ``request_text`` or its verb alone."""
        words = self.request_text.split()
        is_match = bool(words) and text.split() in (words, words[1:2])
        if is_match:
            self.has_succeeded = succeeded
        return is_match

    def resolve_request(self, clock: float) -> bool | None:
        """Close the open request if it was answered or has timed out at the mission time ``clock``.

        Returns:
            Whether the action succeeded, or ``None`` if it is still in progress.
        """
        assert self.request
        has_succeeded = self.has_succeeded
        elapsed_seconds = clock - self.request.moment.clock
        if has_succeeded is None and elapsed_seconds >= CONFIRMATION_TIMEOUT_SECONDS:
            has_succeeded = False
        if has_succeeded is not None:
            self.close_request()
        return has_succeeded

    def close_request(self) -> None:
        """Discard the open request and its response."""
        self.request = None
        self.has_succeeded = None


def resolve_requests(
    payloads: Sequence[PayloadConfirmation],
    actions: Sequence[int],
    robot_poses: Sequence[RobotPose],
) -> dict[int, bool | None]:
    """Resolve all open requests at the end of a step.

    Args:
        payloads: The confirmation state of each robot.
        actions: The action of each robot. ``NO_ACTION`` cancels its request.
        robot_poses: The pose of each robot, or empty if the mission is not driven.

    Returns:
        For each agent with an open request, whether its action succeeded, or ``None`` if it is
        still in progress.
    """
    results = {}
    for agent, payload in enumerate(payloads):
        if actions[agent] == NO_ACTION:
            payload.close_request()
        if payload.request and robot_poses:
            results[agent] = payload.resolve_request(robot_poses[agent].clock)
    return results
