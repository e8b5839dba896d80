"""Applies the messages of an ``Inbox`` to the world, each exactly once and in order."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from adaptive_robot.core.geometry import Point
from adaptive_robot.errors import InputError
from adaptive_robot.records.types import RobotPose
from adaptive_robot.world.inbox import MISSION_ENDED, Inbox, InputMessage, Outcome
from adaptive_robot.world.world import World
from adaptive_robot.world.write_ahead_log import WriteAheadLog

MAX_ATTEMPT_COUNT = 2
"""An input is rejected after this many world nodes have exited while they applied it."""

_MAX_QUOTED_CHARACTERS = 80


@dataclass(frozen=True)
class InputTopics:
    """The meaning of each input topic.

    Attributes:
        events: The topic of injected events.
        detections: The kind of object on each detection topic.
        responses: For each topic of a payload, the index of its robot and whether it means success.
        real_items: The kinds of object and the actions that are not simulated.
        map_frame: The frame that detections must be in.
    """

    events: str
    detections: Mapping[str, str]
    responses: Mapping[str, tuple[int, bool]]
    real_items: frozenset[str]
    map_frame: str


def encode_detections(frame_id: str, points: Iterable[Point]) -> str:
    """Return the ``text`` of the ``InputMessage`` for objects at ``points`` in ``frame_id``."""
    return json.dumps([frame_id, list(points)])


class InputProcessor:
    """Consumes an inbox. All methods raise ``OSError`` if the store cannot be written.

    The caller must append each new revision to the write-ahead log before the next call. A message
    is removed only then, so a successor can tell from the revision whether it has been applied.
    """

    def __init__(
        self,
        world: World,
        inbox: Inbox,
        log: WriteAheadLog,
        topics: InputTopics,
        *,
        report_error: Callable[[str], None],
        report_outcome: Callable[[InputMessage, Outcome], None],
    ) -> None:
        """Prepare to consume ``inbox``.

        Args:
            world: The world, which must be restored before any other call.
            inbox: The queue of messages.
            log: Receives the responses of payloads, which create no revision.
            topics: The meaning of each message's topic.
            report_error: Receives the description of each invalid message.
            report_outcome: Receives the final outcome of each event.
        """
        self._world = world
        self._inbox = inbox
        self._log = log
        self._topics = topics
        self._report_error = report_error
        self._report_outcome = report_outcome
        self._events: deque[InputMessage] = deque()
        self._detections: dict[str, InputMessage] = {}
        self._processed_detections: list[InputMessage] = []

    @property
    def has_interrupted_event(self) -> bool:
        """Whether an event has been assigned the next revision, so that no step may precede it."""
        outcome = self._inbox.get_outcome(self._events[0].message_id) if self._events else None
        return outcome is not None and not self._is_final(outcome)

    def poll_inbox(self) -> None:
        """Queue the pending events and the latest detections, and apply the payloads' responses."""
        self._discard_processed_detections()
        self._events.clear()
        self._detections.clear()
        for message in self._inbox.list_messages():
            outcome = self._inbox.get_outcome(message.message_id)
            if outcome and self._is_final(outcome):
                self._remove_message(message, outcome)
            elif message.topic == self._topics.events:
                self._events.append(message)
            elif message.topic in self._topics.responses:
                self._apply_response(message)
            else:
                if superseded := self._detections.get(message.topic):
                    self._discard_message(superseded)
                self._detections[message.topic] = message

    def apply_next_input(self, *robot_poses: RobotPose) -> bool:
        """Process one queued event or detection, and return ``False`` if none is due."""
        self._discard_processed_detections()
        if self._events:
            self._process_event(self._events[0], robot_poses)
        # A detector sees the effect of a payload's action before that action's step has ended.
        elif self._detections and not any(payload.request for payload in self._world.payloads):
            self._process_detections(next(iter(self._detections.values())), robot_poses)
        else:
            return False
        return True

    def reject_remaining_events(self) -> None:
        """Empty the queue of events, after the mission has ended."""
        while self._events:
            self._process_event(self._events[0], ())

    def _is_final(self, outcome: Outcome) -> bool:
        return outcome.revision <= self._world.truth.moment.revision

    def _process_event(self, message: InputMessage, robot_poses: Iterable[RobotPose]) -> None:
        world, outcome = self._world, self._inbox.get_outcome(message.message_id)
        if outcome and self._is_final(outcome):
            self._events.popleft()
            self._remove_message(message, outcome)
            return
        is_retry = outcome is not None
        try:
            if not world.truth.is_running:
                raise InputError(MISSION_ENDED, file=message.topic)
            self._count_attempt(message)
            event = world.parse_event(message.text, message.topic)
        except InputError as error:
            self._inbox.record_outcome(
                message.message_id, Outcome(error=error.cause), overwrite=is_retry
            )
            self._report_error(f"{error} (the event is ignored)")
            return
        outcome = Outcome(world.truth.moment.revision + 1)
        if self._inbox.record_outcome(message.message_id, outcome, overwrite=is_retry):
            world.apply_event(event, *robot_poses)

    def _process_detections(self, message: InputMessage, robot_poses: Iterable[RobotPose]) -> None:
        topics = self._topics
        kind = topics.detections[message.topic]
        frame_id, points = json.loads(message.text)
        del self._detections[message.topic]
        try:
            if kind not in topics.real_items:
                raise InputError(f"{kind} are virtual; list them under the scenario's world.real")
            if frame_id.removeprefix("/") not in ("", topics.map_frame):
                quoted_id = frame_id[:_MAX_QUOTED_CHARACTERS]
                raise InputError(f"header.frame_id must be '{topics.map_frame}', not '{quoted_id}'")
            self._count_attempt(message)
            self._world.apply_detections(kind, list(map(tuple, points)), *robot_poses)
        except InputError as error:
            self._report_error(f"{message.topic}: {error.cause} (the event is ignored)")
        self._processed_detections.append(message)

    def _discard_processed_detections(self) -> None:
        """Their revisions are in the log by now. A successor that repeats one changes nothing."""
        while self._processed_detections:
            self._discard_message(self._processed_detections.pop())

    def _apply_response(self, message: InputMessage) -> None:
        agent, succeeded = self._topics.responses[message.topic]
        payload = self._world.payloads[agent]
        if payload.handle_response(message.text, succeeded=succeeded):
            self._log.store_payload_state(self._world, agent)
        elif payload.request_text:
            self._report_error(
                f"{message.topic}: '{message.text[:_MAX_QUOTED_CHARACTERS]}' does not match the "
                f"open request '{payload.request_text}'"
            )
        self._discard_message(message)

    def _count_attempt(self, message: InputMessage) -> None:
        """Keep a message that crashes the world node from crashing all of its successors."""
        if message.attempt_count >= MAX_ATTEMPT_COUNT:
            cause = f"the world node exited {message.attempt_count} times while it applied this"
            raise InputError(cause, file=message.topic)
        self._inbox.update_message(replace(message, attempt_count=message.attempt_count + 1))

    def _discard_message(self, message: InputMessage) -> None:
        self._inbox.record_outcome(message.message_id, Outcome(), overwrite=True)
        self._inbox.remove_message(message)

    def _remove_message(self, message: InputMessage, outcome: Outcome) -> None:
        if message.topic == self._topics.events:
            self._report_outcome(message, outcome)
        self._inbox.remove_message(message)
