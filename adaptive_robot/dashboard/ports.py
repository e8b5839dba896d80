"""Selects and reserves a loopback port for the dashboard."""

from __future__ import annotations

import contextlib
import socket

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8765

_MAX_ATTEMPTS = 20
_PORT_COUNT = 1 << 16


class PortReservation:
    """Stops other runs from selecting a port, even while this run's server starts or restarts.

    Args:
        requested_port: The preferred port, or 0 for any. If it is in use, the following ports are
            tried, and then ports that the operating system assigns.

    Attributes:
        port: The reserved port.
    """

    def __init__(self, requested_port: int) -> None:
        self._requested_port = requested_port
        # The kernel releases the name of an abstract socket even if its process is killed.
        self._lock = socket.socket(socket.AF_UNIX)
        candidates = [0] * _MAX_ATTEMPTS
        if requested_port:
            candidates[:0] = range(requested_port, min(requested_port + _MAX_ATTEMPTS, _PORT_COUNT))
        for port in candidates:
            with contextlib.suppress(OSError), socket.create_server((LOOPBACK, port)) as probe:
                self.port: int = probe.getsockname()[1]
                self._lock.bind(f"\0adaptive_robot/port/{self.port}")
                break
        else:
            self.port = requested_port  # Loopback is unavailable, which the server will report.

    def format_url_message(self, prefix: str) -> str:
        """Return a message that starts with ``prefix`` and gives the URL of the dashboard."""
        message = f"{prefix} at http://{LOOPBACK}:{self.port}"
        if self._requested_port not in (0, self.port):
            message += f" (port {self._requested_port} is in use)"
        return message

    def close(self) -> None:
        """Make the port available to other runs."""
        self._lock.close()
