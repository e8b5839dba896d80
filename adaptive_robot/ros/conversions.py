"""Conversions between the package's types and standard ROS messages."""

from __future__ import annotations

import math
import time

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import LaserScan

from adaptive_robot.core.geometry import Velocity
from adaptive_robot.robot.lidar import Scan
from adaptive_robot.robot.messages import read_pose, read_velocity, write_velocity
from adaptive_robot.robot.odometry import OdometryReading

MAP_FRAME = "map"
ODOM_FRAME = "odom"
BASE_FRAME = "base_link"
LIDAR_FRAME = "base_scan"


def seconds_to_stamp(seconds: float) -> Time:
    """Return ``seconds`` as a ``Time`` message, rounded to the nearest nanosecond."""
    whole_seconds, nanoseconds = divmod(round(seconds * 1e9), 10**9)
    return Time(sec=whole_seconds, nanosec=nanoseconds)


def stamp_to_seconds(stamp: Time) -> float:
    """Return ``stamp`` in seconds."""
    return float(stamp.sec + stamp.nanosec / 1e9)


def read_odometry(message: Odometry) -> OdometryReading | None:
    """Return ``message`` as a reading received now, or ``None`` if its pose is not finite."""
    pose = read_pose(message.pose.pose)
    stamp = stamp_to_seconds(message.header.stamp)
    return OdometryReading(stamp, time.monotonic(), pose) if math.isfinite(sum(pose)) else None


def read_scan(message: LaserScan) -> Scan:
    """Return ``message`` as a scan received now."""
    return Scan(
        stamp=stamp_to_seconds(message.header.stamp),
        receive_time=time.monotonic(),
        angle_min=message.angle_min,
        angle_increment=message.angle_increment,
        range_min=message.range_min,
        ranges=np.asarray(message.ranges, np.float32),
    )


def create_velocity_command(velocity: Velocity, stamp: Time) -> TwistStamped:
    """Return a command for ``velocity``, in response to the odometry with the stamp ``stamp``."""
    command = TwistStamped()
    command.header.stamp, command.header.frame_id = stamp, BASE_FRAME
    write_velocity(velocity, command.twist)
    return command


def is_stop_command(command: TwistStamped) -> bool:
    """Return whether ``command`` is the empty message, a stop that responds to no odometry."""
    return not command.header.frame_id and read_velocity(command.twist) == Velocity()
