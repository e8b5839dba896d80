"""The queue of the world's external inputs, which is stored so that it outlives every node."""

from __future__ import annotations

import time
from collections import defaultdict, deque
from dataclasses import dataclass

from adaptive_robot.fileio.serialization import json_keys
from adaptive_robot.records.state_store import StateStore

RETAINED_OUTCOME_COUNT = 1024
"""How many outcomes of each topic are kept. It must exceed the depth of any input subscription."""
MISSION_ENDED = "the mission has ended"


@json_keys(
    message_id="id",
    topic="topic",
    text="text",
    receive_time_ns="received",
    attempt_count="attempts",
)
@dataclass(frozen=True)
class InputMessage:
    """An event, a detection or a payload's response.

    Attributes:
        message_id: Identifies the message. All nodes that receive it compute the same id.
        topic: The topic, relative to the mission's namespace.
        text: The content of the message.
        receive_time_ns: The time of the monotonic clock at which it was first submitted.
        attempt_count: How often a world node has begun to apply it.
    """

    message_id: str
    topic: str
    text: str
    receive_time_ns: int
    attempt_count: int = 0


@json_keys(revision="revision", error="error")
@dataclass(frozen=True)
class Outcome:
    """The ``revision`` that applies an input, or the ``error`` for which it is never applied."""

    revision: int = -1
    error: str = ""


class Inbox:
    """A queue with many producers and one consumer, which drops duplicates by message id.

    The first outcome that is recorded for a message is final. The world records one before it
    applies an event, and a sender records one to cancel it, so exactly one of them succeeds.
    """

    def __init__(self, store: StateStore) -> None:
        self._messages = store.get_child("inputs")
        self._outcomes = store.get_child("outcomes")
        self._removed_ids: dict[str, deque[str]] = defaultdict(deque)

    def has_message(self, message_id: str) -> bool:
        """Return whether the message has been submitted, whether or not it is still pending."""
        return self._messages.has_key(message_id) or self._outcomes.has_key(message_id)

    def submit_message(self, message_id: str, topic: str, text: str) -> None:
        """Append a message, unless it is a duplicate."""
        if not self.has_message(message_id):
            message = InputMessage(message_id, topic, text, time.monotonic_ns())
            self._messages.write_value(message_id, message, overwrite=False)

    def list_messages(self) -> list[InputMessage]:
        """Return the messages that have not been removed, oldest first."""
        stored = (
            self._messages.read_value(key, InputMessage) for key in self._messages.list_keys()
        )
        return sorted(filter(None, stored), key=lambda message: message.receive_time_ns)

    def update_message(self, message: InputMessage) -> None:
        """Replace the stored message that has the id of ``message``."""
        self._messages.write_value(message.message_id, message)

    def get_outcome(self, message_id: str) -> Outcome | None:
        """Return the outcome of a message, or ``None`` if it has none yet."""
        return self._outcomes.read_value(message_id, Outcome)

    def record_outcome(self, message_id: str, outcome: Outcome, *, overwrite: bool = False) -> bool:
        """Record ``outcome``, and return ``False`` if there is one and ``overwrite`` is false."""
        return self._outcomes.write_value(message_id, outcome, overwrite=overwrite)

    def remove_message(self, message: InputMessage) -> None:
        """Remove ``message``, whose outcome must be recorded so that a duplicate is detected."""
        self._messages.remove_key(message.message_id)
        removed_ids = self._removed_ids[message.topic]
        removed_ids.append(message.message_id)
        if len(removed_ids) > RETAINED_OUTCOME_COUNT:
            self._outcomes.remove_key(removed_ids.popleft())
