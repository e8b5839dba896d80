"""Runs a search-and-rescue mission: ``ros2 launch adaptive_robot sar.launch.py``."""

from launch import LaunchDescription

from adaptive_robot.ros.launcher.launch_adapter import create_launch_description


def generate_launch_description() -> LaunchDescription:
    """Launch the ``clinic`` scenario, or the one that ``scenario:=`` names."""
    return create_launch_description("clinic")
