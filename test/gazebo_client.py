"""Calls the services of a running Gazebo, as its GUI does.

gz-transport over ZeroMQ loses service calls without an error in two ways:

- It waits a fixed 100 ms for the handshake of a new connection, and drops the request or the
  response if that takes longer. So a read-only request is repeated until both directions work.
  Every other request is sent once, because a timeout does not show whether it was executed.
- A process keeps its connection to a server that has exited. If a later server gets the same TCP
  port, no request ever reaches it. So each server gets its own client process.
"""

import functools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

from adaptive_robot.gazebo.installation import find_gazebo

_PROBE_TIMEOUT_SECONDS = 1
_REQUEST_TIMEOUT_SECONDS = 20
_CONNECTION_TIMEOUT_SECONDS = 60
_EMPTY, _BOOLEAN, _SCENE = ("empty", "Empty"), ("boolean", "Boolean"), ("scene", "Scene")


class GazeboClient:
    """A client of the world ``sim`` in the current ``GZ_PARTITION``."""

    def __init__(self):
        self._executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def connect_to_server(self):
        """Start the client process, and wait for a response. The server must be running."""
        self._executor.submit(_wait_for_response).result()

    def spawn_box(self, name, x, y, size, plugin=""):
        shape = f"<geometry><box><size>{' '.join(map(str, size))}</size></box></geometry>"
        sdf = f"""<sdf version="1.9"><model name="{name}"><static>{not plugin}</static>
            <pose>{x} {y} {size[2] / 2 + 0.005} 0 0 0</pose>{plugin}
            <link name="link"><gravity>false</gravity>
            <collision name="c">{shape}</collision><visual name="v">{shape}</visual></link>
            </model></sdf>"""
        self._call_service("create", ("entity_factory", "EntityFactory"), sdf=sdf)

    def remove_model(self, name):
        self._call_service("remove", ("entity", "Entity"), name=name, type="MODEL")

    def reset_world(self):
        request_type = "world_control", "WorldControl"
        self._call_service("control", request_type, pause=True, reset={"all": True})

    def list_models(self):
        return self._executor.submit(_list_models).result()

    def close(self):
        self._executor.shutdown()

    def _call_service(self, service, request_type, **fields):
        self._executor.submit(_call_service, service, request_type, fields).result()


@functools.cache
def _get_node():
    return find_gazebo().create_node()


def _send_request(service, request_type, fields, response_type, timeout_seconds):
    """Return the response, or ``None`` after ``timeout_seconds``."""
    gazebo = find_gazebo()
    request_class = gazebo.get_message_type(*request_type)
    is_answered, response = _get_node().request(
        f"/world/sim/{service}",
        request_class(**fields),
        request_class,
        gazebo.get_message_type(*response_type),
        1000 * timeout_seconds,
    )
    return response if is_answered else None


def _wait_for_response():
    deadline = time.monotonic() + _CONNECTION_TIMEOUT_SECONDS
    while _send_request("scene/info", _EMPTY, {}, _SCENE, _PROBE_TIMEOUT_SECONDS) is None:
        assert time.monotonic() < deadline, f"no response within {_CONNECTION_TIMEOUT_SECONDS} s"


def _call_service(service, request_type, fields):
    response = _send_request(service, request_type, fields, _BOOLEAN, _REQUEST_TIMEOUT_SECONDS)
    assert response is not None, f"no response from '{service}'"


def _list_models():
    scene = _send_request("scene/info", _EMPTY, {}, _SCENE, _REQUEST_TIMEOUT_SECONDS)
    assert scene is not None, "no response from 'scene/info'"
    return {model.name for model in scene.model}
