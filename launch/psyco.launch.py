"""Runs a certified policy: ``ros2 launch adaptive_robot psyco.launch.py``."""

from launch import LaunchDescription

from adaptive_robot.ros.launcher.launch_adapter import create_launch_description


def generate_launch_description() -> LaunchDescription:
    """Launch the ``passages`` scenario. Without ``policy:=``, a policy is synthesised first."""
    return create_launch_description("passages")
