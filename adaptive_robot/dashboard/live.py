"""Connects the web page to a running mission: its controls and its updates."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from typing import Protocol

from adaptive_robot.core.geometry import Pose
from adaptive_robot.core.state import Document
from adaptive_robot.core.visualization import EventControl
from adaptive_robot.dashboard.journal_index import EVENT
from adaptive_robot.dashboard.viewer import Viewer
from adaptive_robot.fileio.serialization import to_document
from adaptive_robot.scenario.mission import AgentConfig

_POSE_UPDATE_SECONDS = 0.09
# A token bucket limits the CPU time that frames take to this fraction of one core.
_FRAME_CPU_FRACTION = 0.03
_MAX_CPU_CREDIT_SECONDS = 0.05
_MAX_CPU_DEFICIT_SECONDS = 0.02


class RosBridge(Protocol):
    """The server's access to a running ROS graph. The server calls it from several threads.

    Attributes:
        viewers: The number of open pages. While it is 0, the bridge needs no subscriptions.
    """

    viewer_count: int

    def get_poses(self) -> Mapping[int, Pose]:
        """Return the latest received pose of each robot, by agent index."""

    def get_node_health(self) -> dict[str, bool]:
        """Return, by node name, whether a heartbeat has arrived recently."""

    async def inject_event(self, text: str) -> None:
        """Send the JSON event ``text``, and return once the world has accepted it.

        Raises:
            InputError: The event is never applied.
            TimeoutError: It is unknown whether the event is applied.
        """

    async def call_guard_service(self, service: str) -> None:
        """Call ``service`` (``stop`` or ``start``) on every guard, or raise ``InputError``."""


class UpdateStream:
    """Produces the updates for one open page. ``bridge`` is ``None`` in a replay.

    An update has only the latest scene, so a mission that exceeds the CPU budget is shown with
    some steps skipped. A frame with a new event is never delayed.
    """

    def __init__(self, viewer: Viewer, bridge: RosBridge | None) -> None:
        self._viewer = viewer
        self._bridge = bridge
        # The state of the recording in the last update.
        self._scene_index = -1
        self._byte_count = 0
        self._event_count = 0
        # Readings of the monotonic clock.
        self._last_update_time = -math.inf
        self._next_frame_time = -math.inf

    @property
    def is_update_due(self) -> bool:
        """Whether ``create_update`` may have a result. This is fast, and safe on any thread."""
        now, recording = time.monotonic(), self._viewer.recording
        if self._bridge is not None and now > self._last_update_time + _POSE_UPDATE_SECONDS:
            return True
        is_frame_due = now > self._next_frame_time and recording.byte_count > self._byte_count
        return is_frame_due or recording.has_new_data

    def create_update(self, is_final: bool) -> Document:
        """Return a message with the latest ``frame`` and ``robotLayer``, each only if available.

        Args:
            is_final: Whether the server is closing. The frame then ignores the CPU budget.
        """
        now, recording = time.monotonic(), self._viewer.recording
        recording.index_new_lines()
        event_count = len(recording.world_journal.tables[EVENT])
        has_new_event = event_count > self._event_count
        self._event_count = event_count
        update: Document = {}
        may_create_frame = now > self._next_frame_time or has_new_event or is_final
        if may_create_frame and (frame := self._create_frame(now)):
            update["frame"] = frame
        bridge = self._bridge
        if bridge and not is_final and self._scene_index >= 0 and (poses := bridge.get_poses()):
            update["robotLayer"] = self._viewer.create_robot_layer(self._scene_index, poses)
        self._last_update_time = now
        return update

    def _create_frame(self, now: float) -> Document | None:
        """Return the latest frame and charge its CPU time, or ``None`` if nothing has changed."""
        start_cpu_time, recording = time.thread_time(), self._viewer.recording
        previous_byte_count, self._byte_count = self._byte_count, recording.byte_count
        if self._byte_count == previous_byte_count or not len(recording):
            return None
        self._scene_index = len(recording) - 1
        frame = self._viewer.create_frame(self._scene_index)
        state = recording.get_scene(self._scene_index).state
        frame["activeTargets"] = recording.mission.agent_config.domain.get_active_targets(state)
        deficit = max((self._next_frame_time - now) * _FRAME_CPU_FRACTION, -_MAX_CPU_CREDIT_SECONDS)
        deficit += time.thread_time() - start_cpu_time
        self._next_frame_time = now + min(deficit, _MAX_CPU_DEFICIT_SECONDS) / _FRAME_CPU_FRACTION
        return frame


def serialize_controls(config: AgentConfig) -> Document:
    """Return the description of the controls that apply to the mission with this ``config``."""
    return {
        "eventControls": list(map(_serialize_event_control, config.domain.get_event_controls())),
        "canChangeGoals": not config.planner.uses_policy,
        "rates": to_document(config.rates),
    }


def _serialize_event_control(control: EventControl) -> Document:
    return {
        "name": control.name,
        "label": control.label,
        "undoLabel": control.undo_label,
        "event": control.event,
        "takesPoint": control.takes_point,
        "targetLabel": control.target_label,
        "targets": [
            {
                "name": target.name,
                "points": target.points,
                "event": target.event,
                "undoEvent": target.undo_event,
            }
            for target in control.targets
        ],
    }
