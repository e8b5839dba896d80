"""Receives the world's external topics, and stores their messages in its inbox.

A publisher with the default QoS does not resend a message to a restarted subscriber. Several nodes
therefore subscribe, and a message is kept if any one of them is alive.
"""

from __future__ import annotations

import functools
import hashlib
import re
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from geometry_msgs.msg import PoseArray
from rclpy.qos import QoSProfile
from std_msgs.msg import String

from adaptive_robot.ros import topics
from adaptive_robot.ros.conversions import MAP_FRAME
from adaptive_robot.ros.node import MissionNode
from adaptive_robot.scenario.events import MAX_INJECTED_CHARACTERS
from adaptive_robot.scenario.mission import Mission
from adaptive_robot.world.inbox import Inbox
from adaptive_robot.world.input_processor import InputTopics, encode_detections

_DETECTIONS_PREFIX = topics.DETECTIONS.format(kind="")
_ID_COMMENT_PATTERN = re.compile(r" # id ([0-9a-f]{32})\Z")
_STRING_QOS = QoSProfile(depth=topics.BACKLOG_DEPTH)


def get_input_topics(mission: Mission) -> InputTopics:
    """Return the input topics of ``mission``, relative to its namespace."""
    detection_kinds = mission.agent_config.domain.detection_kinds
    return InputTopics(
        events=topics.INJECT,
        detections={topics.DETECTIONS.format(kind=kind): kind for kind in detection_kinds},
        responses={
            topics.get_robot_topic(config.name, topic): (config.agent, topic == topics.PAYLOAD_DONE)
            for config in mission.agent_configs
            for topic in (topics.PAYLOAD_DONE, topics.PAYLOAD_FAILED)
        },
        real_items=mission.hardware_channels,
        map_frame=MAP_FRAME,
    )


def list_effective_topics(mission: Mission) -> list[str]:
    """Return the input topics on which a message can change the world of ``mission``."""
    inputs = get_input_topics(mission)
    detections = [topic for topic, kind in inputs.detections.items() if kind in inputs.real_items]
    has_real_action = bool(inputs.real_items.difference(inputs.detections.values()))
    return [inputs.events, *detections, *(inputs.responses if has_real_action else ())]


def add_message_id(text: str) -> tuple[str, str]:
    """Return a new message id, and the YAML ``text`` with a comment that assigns it that id."""
    message_id = uuid.uuid4().hex
    return message_id, f"{text} # id {message_id}"


def subscribe_inputs(
    node: MissionNode,
    namespace: str,
    input_topics: Iterable[str],
    inbox: Inbox,
    notify: Callable[[], None] = lambda: None,
) -> None:
    """Submit each message on ``input_topics`` to ``inbox``, and then call ``notify``.

    Args:
        node: The node that subscribes.
        namespace: The prefix of each topic, which is empty in the mission's own namespace.
        input_topics: The topics, relative to the mission's namespace.
        inbox: The world's inbox.
        notify: Also called for a message that another node has submitted first.
    """

    def handle_message(topic: str, message: Any, info: dict[str, Any]) -> None:
        text = _get_text(message)
        message_id = _get_message_id(topic, text, info["source_timestamp"])
        if isinstance(message, String):
            text = text[: MAX_INJECTED_CHARACTERS + 1]  # It is still rejected as too long.
        try:
            inbox.submit_message(message_id, topic, text)
        except OSError as error:
            node.ros_node.get_logger().error(f"cannot store a message on {topic}: {error.strerror}")
        notify()

    for topic in input_topics:
        callback = _accept_packed_arguments(functools.partial(handle_message, topic))
        if topic.startswith(_DETECTIONS_PREFIX):
            node.subscribe_any_qos(PoseArray, namespace + topic, callback)
        else:
            node.ros_node.create_subscription(String, namespace + topic, callback, _STRING_QOS)


def _get_text(message: Any) -> str:
    if isinstance(message, String):
        return str(message.data)
    points = ((pose.position.x, pose.position.y) for pose in message.poses)
    return encode_detections(message.header.frame_id, points)


def _get_message_id(topic: str, text: str, source_timestamp: int) -> str:
    """The publisher's timestamp is the same for all subscribers, and differs between messages."""
    if match := _ID_COMMENT_PATTERN.search(text):
        return match[1]
    return hashlib.sha256(f"{source_timestamp} {topic} {text}".encode()).hexdigest()[:32]


def _accept_packed_arguments(callback: Callable[[Any, Any], None]) -> Callable[..., None]:
    """Adapt ``callback`` to ``EventsExecutor``, which passes a message and its info as one tuple.

    ``wraps`` keeps the signature, from which rclpy infers that the callback takes the info.
    """

    @functools.wraps(callback)
    def call_with_info(*arguments: Any) -> None:
        callback(*(arguments[0] if len(arguments) == 1 else arguments))

    return call_with_info
