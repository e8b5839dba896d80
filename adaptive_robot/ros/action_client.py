"""Keeps one goal active on an action server that may respond late, reject, abort or exit."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient

_RESPONSE_TIMEOUT = 5.0
_RETRY_DELAY = 2.0


class _GoalRequest:
    """One goal that has been sent. ``end_time`` is infinite until it is rejected or terminates."""

    def __init__(self, client: ActionClient, goal: Any) -> None:
        self.end_time = math.inf
        self.status = GoalStatus.STATUS_UNKNOWN
        self._send_time = time.monotonic()
        self._handle: Any = None
        self._is_cancelled = False
        client.send_goal_async(goal).add_done_callback(self._on_response)

    @property
    def is_running(self) -> bool:
        return self._handle is not None and self.end_time == math.inf

    @property
    def is_pending(self) -> bool:
        has_response = self._handle is not None or self.end_time < math.inf
        return not has_response and time.monotonic() - self._send_time < _RESPONSE_TIMEOUT

    def cancel_goal(self) -> None:
        self._is_cancelled = True
        if self.is_running:
            self._handle.cancel_goal_async()

    def _on_response(self, future: Any) -> None:
        if not future.result().accepted:
            self.end_time = time.monotonic()
            return
        self._handle = future.result()
        self._handle.get_result_async().add_done_callback(self._on_result)
        if self._is_cancelled:  # There was no goal handle to cancel until now.
            self.cancel_goal()

    def _on_result(self, future: Any) -> None:
        self.status, self.end_time = future.result().status, time.monotonic()


class SingleGoalClient:
    """An action client that follows a changing target. Call ``update_target`` periodically."""

    def __init__(self, client: ActionClient, create_goal: Callable[[Any], Any]) -> None:
        """Wrap ``client``. ``create_goal`` converts a target to a goal message."""
        self._client, self._create_goal = client, create_goal
        self._target: Any = None
        self._request: _GoalRequest | None = None
        self._cancelled_request: _GoalRequest | None = None

    @property
    def is_running(self) -> bool:
        """Whether the server is executing the goal for the current target."""
        return self._request is not None and self._request.is_running

    def update_target(self, target: Any) -> bool:
        """Make ``target`` the server's goal, or cancel the goal if ``target`` is ``None``.

        A goal that has terminated in any way is sent again after a delay.

        Returns:
            Whether the server has aborted the goal for ``target`` since the previous call.
        """
        request = self._request
        if request and target == self._target:
            if request.status == GoalStatus.STATUS_ABORTED:
                request.status = GoalStatus.STATUS_UNKNOWN
                return True
            is_awaiting_retry = 0 <= time.monotonic() - request.end_time < _RETRY_DELAY
            if request.is_running or request.is_pending or is_awaiting_retry:
                return False
        if request:
            request.cancel_goal()
            self._request, self._cancelled_request = None, request
        self._target = target
        # A cancelled goal that is accepted late would preempt a newer one.
        is_blocked = self._cancelled_request and self._cancelled_request.is_pending
        if target is not None and not is_blocked:
            self._request = _GoalRequest(self._client, self._create_goal(target))
        return False
