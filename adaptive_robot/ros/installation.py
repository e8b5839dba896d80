"""Checks that a supported ``rclpy`` is importable before any node starts."""

from __future__ import annotations

import importlib
import importlib.util
import platform
import sys

from adaptive_robot.errors import InputError

_MAX_WHEEL_PYTHON = (3, 14)


def check_ros_installation() -> None:
    """Check that this interpreter can run the nodes.

    Raises:
        InputError: ``rclpy`` is missing, fails to import, or predates Jazzy's ``EventsExecutor``.
    """
    python = f"Python {platform.python_version()}"
    spec = importlib.util.find_spec("rclpy")
    if spec is None and sys.version_info[:2] > _MAX_WHEEL_PYTHON:
        raise InputError(
            f"running needs ROS 2, and rclpy has no build for {python}; use 'make run', which "
            "installs it on Python 3.14, or build the package in a ROS 2 workspace"
        )
    if spec is None:
        raise InputError("running needs ROS 2: source its setup file, or pip install '.[ros]'")
    try:
        importlib.import_module("rclpy")
    except ImportError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"rclpy failed to import on {python} ({cause}); use the Python version that this "
            "ROS 2 was built for",
            file=str(spec.origin),
        ) from None
    if importlib.util.find_spec("rclpy.experimental") is None:
        raise InputError(
            "this rclpy has no EventsExecutor; ROS 2 Humble and Iron are not supported, use "
            "Jazzy with rclpy 7.1.5 or newer, Kilted or Lyrical",
            file=str(spec.origin),
        )
