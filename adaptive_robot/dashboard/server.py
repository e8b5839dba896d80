"""Serves the web page. It can move a robot, so only same-origin requests on loopback are served."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web

from adaptive_robot.dashboard.live import RosBridge, UpdateStream, serialize_controls
from adaptive_robot.dashboard.ports import LOOPBACK
from adaptive_robot.dashboard.viewer import Viewer
from adaptive_robot.errors import InputError

Result = TypeVar("Result")
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# Any port is accepted, because the local end of an SSH tunnel may use a different one.
_LOOPBACK_HOST_PATTERN = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_POLL_PERIOD_SECONDS = 0.025
_HEARTBEAT_PERIOD_SECONDS = 0.5
_MAX_REQUEST_BYTES = 100_000

_encode_json = functools.partial(json.dumps, separators=(",", ":"))


class DashboardServer:
    """The HTTP and WebSocket server of the dashboard.

    Args:
        create_viewer: Returns the viewer. It is called once, when a page first needs it.
        bridge: The connection to a live mission, or ``None`` for a replay, which has no controls.
    """

    def __init__(
        self, create_viewer: Callable[[], Viewer], bridge: RosBridge | None = None
    ) -> None:
        self._get_viewer = functools.cache(create_viewer)
        self._bridge = bridge
        # One worker thread builds all scenes, so that a stop request never waits for one.
        self._worker = ThreadPoolExecutor(1)
        self._update_tasks: set[asyncio.Task[None]] = set()
        self._is_closing = False
        app = web.Application(middlewares=[_check_origin], client_max_size=_MAX_REQUEST_BYTES)
        app.router.add_get("/stream", self._handle_stream)
        app.router.add_get(r"/frame/{scene_index:\d{1,12}}", self._handle_frame)
        app.router.add_get(r"/robots/{scene_time:\d{1,12}\.\d{1,6}}", self._handle_robots)
        if bridge:
            app.router.add_post("/inject", self._handle_inject)
            app.router.add_post("/{service:stop|start}", self._handle_guard_service)
        for path in _STATIC_DIRECTORY.iterdir():
            route = "/" if path.name == "index.html" else f"/{path.name}"
            app.router.add_get(route, functools.partial(_handle_static_file, path))
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)

    async def start(self, port: int) -> None:
        """Listen on ``port`` of the loopback interface.

        Raises:
            OSError: The port is in use. The call can then be retried.
        """
        if not self._runner.server:
            await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, port).start()

    async def close(self) -> None:
        """Send the final frame to each page, and close all connections."""
        self._is_closing = True
        if self._update_tasks:
            await asyncio.wait(self._update_tasks, timeout=0.5)
        await self._runner.cleanup()
        self._worker.shutdown(wait=False, cancel_futures=True)

    async def _run_in_worker(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._worker, function, *arguments)

    async def _handle_stream(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(heartbeat=5, compress=False, max_msg_size=_MAX_REQUEST_BYTES)
        await socket.prepare(request)
        update_task = asyncio.create_task(self._send_updates(socket))
        heartbeat_task = asyncio.create_task(self._send_heartbeats(socket))
        self._update_tasks.add(update_task)
        self._update_client_count()
        try:
            async for _ in socket:  # The page sends nothing, so this waits until it disconnects.
                pass
        finally:
            update_task.cancel()
            heartbeat_task.cancel()
            self._update_tasks.discard(update_task)
            self._update_client_count()
        return socket

    def _update_client_count(self) -> None:
        if self._bridge:
            self._bridge.viewer_count = len(self._update_tasks)

    async def _send_heartbeats(self, socket: web.WebSocketResponse) -> None:
        """Send the nodes' health periodically. The page detects a lost connection by a timeout."""
        with contextlib.suppress(ConnectionError):
            while True:
                await socket.send_json(
                    {"health": self._bridge.get_node_health() if self._bridge else {}}
                )
                await asyncio.sleep(_HEARTBEAT_PERIOD_SECONDS)

    async def _send_updates(self, socket: web.WebSocketResponse) -> None:
        """Send the setup and then updates. Backpressure gives a slow page fewer frames."""
        try:
            await socket.send_str(await self._run_in_worker(self._encode_setup))
            stream = UpdateStream(self._get_viewer(), self._bridge)
            is_final = False
            while not is_final:
                await asyncio.sleep(_POLL_PERIOD_SECONDS)
                is_final = self._is_closing
                is_due = is_final or stream.is_update_due
                if is_due and (update := await self._run_in_worker(stream.create_update, is_final)):
                    await socket.send_str(_encode_json(update))
        except ConnectionError:
            pass
        except Exception as error:
            # A custom domain can raise anything, and the page must not appear live after that.
            await socket.send_json({"error": f"{type(error).__name__}: {error}"})

    def _encode_setup(self) -> str:
        viewer = self._get_viewer()
        controls = (
            serialize_controls(viewer.recording.mission.agent_config) if self._bridge else None
        )
        return _encode_json({"setup": viewer.create_setup() | {"controls": controls}})

    async def _handle_frame(self, request: web.Request) -> web.Response:
        scene_index = int(request.match_info["scene_index"])
        await self._run_in_worker(self._check_scene_exists, scene_index)
        frame = await self._run_in_worker(self._get_viewer().create_frame, scene_index)
        return web.json_response(frame, dumps=_encode_json)

    async def _handle_robots(self, request: web.Request) -> web.Response:
        scene_time = float(request.match_info["scene_time"])
        await self._run_in_worker(self._check_scene_exists, scene_time)
        layer = await self._run_in_worker(self._get_viewer().create_robot_layer, scene_time)
        return web.json_response(layer, dumps=_encode_json)

    def _check_scene_exists(self, scene_time: float) -> None:
        if scene_time > len(self._get_viewer().recording) - 1:
            raise web.HTTPNotFound

    async def _handle_inject(self, request: web.Request) -> web.Response:
        assert self._bridge
        try:
            text = json.dumps(await request.json(), ensure_ascii=False)
        except (ValueError, RecursionError):
            raise InputError("the request body is not valid JSON; expected an event") from None
        try:
            # JSON can hold an unpaired surrogate, but a ROS message cannot.
            await self._bridge.inject_event(text.encode(errors="replace").decode())
        except TimeoutError as error:
            return web.json_response({"error": str(error)}, status=504)
        return web.json_response({})

    async def _handle_guard_service(self, request: web.Request) -> web.Response:
        assert self._bridge
        await self._bridge.call_guard_service(request.match_info["service"])
        return web.json_response({})


@web.middleware
async def _check_origin(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Reject cross-site requests and DNS rebinding, and report an ``InputError`` as status 400."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if not _LOOPBACK_HOST_PATTERN.fullmatch(host) or origin not in (None, f"http://{host}"):
        raise web.HTTPForbidden(text="Only same-origin requests to localhost are accepted.\n")
    try:
        response = await handler(request)
    except InputError as error:
        response = web.json_response({"error": error.cause}, status=400)
    if not response.prepared:
        response.headers.update(_RESPONSE_HEADERS)
    return response


async def _handle_static_file(path: Path, _request: web.Request) -> web.Response:
    content_type = _CONTENT_TYPES[path.suffix]
    return web.Response(body=path.read_bytes(), content_type=content_type, charset="utf-8")
