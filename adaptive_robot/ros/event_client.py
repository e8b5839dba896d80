"""Sends an event to the world node, and waits for its outcome."""

from __future__ import annotations

import asyncio
import json
import threading
import time

from rclpy.node import Node
from std_msgs.msg import String

from adaptive_robot.errors import InputError, convert_write_errors
from adaptive_robot.ros import topics
from adaptive_robot.ros.guard_client import RESPONSE_TIMEOUT
from adaptive_robot.ros.inputs import add_message_id
from adaptive_robot.world.inbox import MISSION_ENDED, Inbox, Outcome

_POLL_PERIOD = 0.005


class EventClient:
    """Sends events through the world's inbox, or by topic if the world is on another machine."""

    def __init__(self, node: Node, inbox: Inbox | None, close_event: threading.Event) -> None:
        """Create the client on ``node``.

        Args:
            node: The node that publishes the events.
            inbox: The world's inbox, or ``None`` if the world is on another machine.
            close_event: Is set when the mission's nodes exit, and ends every wait.
        """
        self._inbox = inbox
        self._close_event = close_event
        self._publisher = node.create_publisher(String, topics.INJECT, topics.HISTORY_DEPTH)
        self._remote_outcomes: dict[str, Outcome | None] = {}
        if not inbox:
            qos = topics.create_latched_qos(topics.HISTORY_DEPTH)
            node.create_subscription(String, topics.RECEIPT, self._on_receipt, qos)

    async def send_event(self, text: str) -> None:
        """Send the event in the single line of YAML ``text``, and return once it is accepted.

        Raises:
            InputError: The event has been rejected or cancelled, and is never applied.
            TimeoutError: A world on another machine has not responded, so the outcome is unknown.
        """
        message_id, text = add_message_id(text)
        if self._inbox:
            with convert_write_errors(topics.INJECT):
                self._inbox.submit_message(message_id, topics.INJECT, text)
        elif self._publisher.get_subscription_count():
            self._remote_outcomes[message_id] = None
        else:
            raise InputError("the world node is unreachable")
        self._publisher.publish(String(data=text))
        deadline = time.monotonic() + RESPONSE_TIMEOUT
        try:
            while not (outcome := self._get_outcome(message_id)):
                if time.monotonic() > deadline or self._close_event.is_set():
                    self._cancel_event(message_id)
                else:
                    await asyncio.sleep(_POLL_PERIOD)
        finally:
            self._remote_outcomes.pop(message_id, None)
        if outcome.error:
            raise InputError(outcome.error)

    def _get_outcome(self, message_id: str) -> Outcome | None:
        inbox = self._inbox
        return inbox.get_outcome(message_id) if inbox else self._remote_outcomes[message_id]

    def _cancel_event(self, message_id: str) -> None:
        """Record a rejection, which has no effect if the world has just accepted the event."""
        cause = f"the world node was not ready within {RESPONSE_TIMEOUT:g} s"
        if self._close_event.is_set():
            cause = MISSION_ENDED
        unknown_outcome = TimeoutError(f"{cause}; the event may still be applied")
        if not self._inbox:
            raise unknown_outcome
        try:
            outcome = Outcome(error=f"{cause}, so the event is cancelled")
            self._inbox.record_outcome(message_id, outcome)
        except OSError:
            raise unknown_outcome from None

    def _on_receipt(self, message: String) -> None:
        try:
            receipt = json.loads(message.data)
            if receipt["id"] in self._remote_outcomes:
                self._remote_outcomes[receipt["id"]] = Outcome(error=str(receipt["error"]))
        except (ValueError, TypeError, KeyError):
            pass
