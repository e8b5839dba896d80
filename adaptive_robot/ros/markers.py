"""Publishes the loop's belief as markers for RViz."""

from __future__ import annotations

from collections.abc import Iterator

from geometry_msgs.msg import Point
from rclpy.node import Node
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from adaptive_robot.core.geometry import Pose
from adaptive_robot.core.visualization import DARK_RGBA, GREY_RGBA, PASSENGER, RGBA, Shape
from adaptive_robot.records.types import Assessment
from adaptive_robot.reports.shapes import create_prop_shapes, create_robot_shapes
from adaptive_robot.robot.messages import write_pose
from adaptive_robot.ros import topics
from adaptive_robot.ros.conversions import BASE_FRAME, MAP_FRAME
from adaptive_robot.scenario.mission import AgentConfig

_MARKER_TYPES = {"box": Marker.CUBE, "cylinder": Marker.CYLINDER, "ellipsoid": Marker.SPHERE}
_MAX_LABELS = 200


class MarkerPublisher:
    """Publishes the complete scene in each message, and only while there is a subscriber."""

    def __init__(self, node: Node, agent_config: AgentConfig) -> None:
        self._agent_config = agent_config
        self._publisher = node.create_publisher(
            MarkerArray, topics.MARKERS, topics.create_latched_qos(1)
        )
        self._last_published: tuple[Assessment | None, int] = None, 0

    def publish_markers(self, assessment: Assessment | None) -> None:
        """Publish the state in ``assessment``, if it or the number of subscribers has changed."""
        subscriber_count = self._publisher.get_subscription_count()
        if not (subscriber_count and assessment):
            return
        if (assessment, subscriber_count) != self._last_published:
            self._last_published = assessment, subscriber_count
            markers = [Marker(action=Marker.DELETEALL), *self._create_markers(assessment)]
            for index, marker in enumerate(markers):
                marker.id = index
            self._publisher.publish(MarkerArray(markers=markers))

    def _create_markers(self, assessment: Assessment) -> Iterator[Marker]:
        domain, profile = self._agent_config.domain, self._agent_config.profile
        assert domain.motion
        routes = _create_marker("routes", Marker.LINE_LIST, MAP_FRAME, GREY_RGBA)
        routes.scale.x = 0.02
        routes.points = [Point(x=x, y=y) for segment in domain.motion.routes for x, y in segment]
        yield routes
        for name, (x, y) in list(domain.motion.places.items())[:_MAX_LABELS]:
            label = _create_marker("places", Marker.TEXT_VIEW_FACING, MAP_FRAME, DARK_RGBA)
            label.text, label.scale.z = name, 0.18
            write_pose(Pose(x, y - 0.25, 0.0), label.pose)
            yield label
        for shape in create_robot_shapes(profile):
            yield _create_shape_marker("robot", shape, BASE_FRAME, Pose(0.0, 0.0, 0.0))
        for prop in domain.props(domain.restore(assessment.state)).values():
            if prop.kind == PASSENGER and prop.agent != self._agent_config.agent:
                continue
            frame = BASE_FRAME if prop.kind == PASSENGER else MAP_FRAME
            for shape in create_prop_shapes(prop, domain.prop_styles, profile):
                yield _create_shape_marker(prop.kind, shape, frame, prop.pose)


def _create_marker(namespace: str, marker_type: int, frame: str, colour: RGBA) -> Marker:
    marker = Marker(ns=namespace, type=marker_type, frame_locked=frame == BASE_FRAME)
    marker.header.frame_id = frame
    red, green, blue, alpha = map(float, colour)
    marker.color = ColorRGBA(r=red, g=green, b=blue, a=alpha)
    return marker


def _create_shape_marker(namespace: str, shape: Shape, frame: str, pose: Pose) -> Marker:
    marker = _create_marker(namespace, _MARKER_TYPES[shape.form], frame, shape.colour)
    x, y, z = map(float, shape.centre)
    marker.pose.position.z = z
    write_pose(pose.compose_with(Pose(x, y, 0.0)), marker.pose)
    marker.scale.x, marker.scale.y, marker.scale.z = map(float, shape.size)
    return marker
