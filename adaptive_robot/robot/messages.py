"""Reads and writes poses and velocities in ROS and Gazebo messages, whose fields are the same."""

from __future__ import annotations

from typing import Any

from transforms3d.euler import euler2quat, quat2euler

from adaptive_robot.core.geometry import Pose, Velocity


def write_pose(pose: Pose, message: Any) -> None:
    """Write the planar ``pose`` into a ``Pose`` message."""
    message.position.x, message.position.y = float(pose.x), float(pose.y)
    write_yaw(pose.yaw, message.orientation)


def write_yaw(yaw: float, quaternion: Any) -> None:
    """Write a rotation by ``yaw`` radians about the z axis into a ``Quaternion`` message."""
    quaternion.w, quaternion.x, quaternion.y, quaternion.z = euler2quat(0, 0, yaw).tolist()


def read_pose(message: Any) -> Pose:
    """Return the planar pose in a ``Pose`` message."""
    quaternion = message.orientation
    _, _, yaw = quat2euler((quaternion.w, quaternion.x, quaternion.y, quaternion.z))
    return Pose(message.position.x, message.position.y, yaw)


def write_velocity(velocity: Velocity, message: Any) -> None:
    """Write ``velocity`` into a ``Twist`` message."""
    message.linear.x, message.angular.z = map(float, velocity)


def read_velocity(message: Any) -> Velocity:
    """Return the forward speed and the turn rate in a ``Twist`` message."""
    return Velocity(message.linear.x, message.angular.z)
