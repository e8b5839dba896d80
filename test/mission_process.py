"""A mission as real processes, and a ROS client that observes it and injects events."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid

import psutil
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import GetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String
from std_srvs.srv import Trigger

from adaptive_robot.records.run_directory import RunFolder

COMMAND = (sys.executable, "-m", "adaptive_robot")
_MARKER_VARIABLE = "MISSION_PROCESS_MARKER"  # Identifies descendants whose parent has exited.


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.02)
    return result


def _restore_sigint():
    """A shell's background job ignores SIGINT, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def list_sockets(process, kind="inet"):
    """Return the sockets of ``process``. Ubuntu's psutil lacks ``Process.net_connections``."""
    return [
        connection for connection in psutil.net_connections(kind) if connection.pid == process.pid
    ]


def wait_for_server(live_run):
    """Return the port that ``live_run`` prints, once its server accepts connections."""
    port = int(wait_until(lambda: re.search(r"http://127.0.0.1:(\d+)", live_run.stdout))[1])

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_listening)
    return port


def post_request(port, path, body=None):
    """Post ``body`` as the page does, and return the error, which is empty for success."""
    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    ) as connection:
        connection.request("POST", path, json.dumps(body))
        response = connection.getresponse()
        error = json.load(response).get("error", "")
    assert (response.status == 200) == (not error)
    return error


class MissionProcess:
    def __init__(self, command, directory, environment):
        self.run_directory = RunFolder(directory)
        self._marker = uuid.uuid4().hex
        self._files = directory.with_suffix(".out"), directory.with_suffix(".err")
        with self._files[0].open("w") as out, self._files[1].open("w") as err:
            self.process = psutil.Popen(
                command,
                env=os.environ | environment | {_MARKER_VARIABLE: self._marker},
                cwd=directory.parent,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
                preexec_fn=_restore_sigint,
            )
        self._children = set()
        self._records = {}

    @property
    def stdout(self):
        return self._files[0].read_text()

    @property
    def stderr(self):
        return self._files[1].read_text()

    def read_records(self, record_type=object):
        """Return the journal's records. Tests poll this, so it decodes no more than it must."""
        size_bytes = self.run_directory.journal.size_bytes
        if self._records.get(record_type, (None,))[0] != size_bytes:
            classes = [] if record_type is object else [record_type]
            self._records[record_type] = size_bytes, list(self.run_directory.records(*classes))
        return list(self._records[record_type][1])

    def find_nodes(self):
        """Return the running node processes, by name."""
        nodes = {}
        with contextlib.suppress(psutil.Error):
            self._children.update(self.process.children(recursive=True))
        for child in self._children:
            with contextlib.suppress(psutil.Error):
                arguments = child.cmdline()
                names = [argument[8:] for argument in arguments if argument.startswith("__node:=")]
                if any(argument.startswith("agent:=") for argument in arguments):
                    robot = next(w for w in arguments if w.startswith("__ns:=")).rpartition("/")[2]
                    names = [f"{robot}/{name}" for name in names]
                nodes |= dict.fromkeys(names, child)
        return nodes

    def suspend_node(self, name):
        """Suspend the node ``name``, unless it is being restarted."""
        with contextlib.suppress(KeyError, psutil.NoSuchProcess):
            self.find_nodes()[name].suspend()

    def kill_nodes(self, *names):
        """Kill the nodes ``names`` at the same instant, so that none sees another die."""
        nodes = self.find_nodes()
        for signal_number in (signal.SIGSTOP, signal.SIGKILL):
            for name in names:
                nodes[name].send_signal(signal_number)

    def wait_for_exit(self, timeout=240):
        """Return the exit status, and assert that no process and no traceback is left."""
        wait_until(lambda: self.process.poll() is not None, timeout)
        self._record_orphans()
        wait_until(lambda: not self.find_nodes(), 5)
        assert "Traceback" not in self.stdout + self.stderr
        return self.process.returncode

    def terminate_all(self):
        self._record_orphans()
        nodes = self.find_nodes()
        with contextlib.suppress(psutil.Error):
            self.process.terminate()
            self.process.wait(10)
        for process in (self.process, *nodes.values()):
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _record_orphans(self):
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_marked = process.environ().get(_MARKER_VARIABLE) == self._marker
                if is_marked and process.pid != self.process.pid:
                    self._children.add(process)


class RosClient:
    def __init__(self):
        self._context = rclpy.Context()
        rclpy.init(context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node("client", context=self._context)
        self.commands = self.collect_messages(TwistStamped, "/sim/cmd_vel")
        self.odometry = self.collect_messages(Odometry, "/sim/odom")
        self.diagnostics = self.collect_messages(DiagnosticArray, "/diagnostics")
        self._injections = self.node.create_publisher(String, "/sim/world/inject", 10)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._closing = False
        self._thread = threading.Thread(target=self._spin_executor)
        self._thread.start()

    def collect_messages(self, message_type, topic, qos=1000):
        messages = []
        self.node.create_subscription(message_type, topic, messages.append, qos)
        return messages

    def inject_event(self, text):
        wait_until(self._injections.get_subscription_count)
        self._injections.publish(String(data=text))

    def call_service(self, service, namespace="/sim"):
        response = self.send_trigger(service, namespace)
        assert response.success, response.message

    def send_trigger(self, service, namespace="/sim"):
        return self._send_request(Trigger, f"{namespace}/{service}")

    def get_parameter(self, node, name):
        return self._send_request(GetParameters, f"{node}/get_parameters", names=[name]).values[0]

    @property
    def is_commanded_to_move(self):
        twist = self.commands[-1].twist if self.commands else None
        return bool(twist and (twist.linear.x or twist.angular.z))

    @property
    def position(self):
        point = wait_until(lambda: self.odometry)[-1].pose.pose.position
        return point.x, point.y

    @property
    def guard_diagnostic(self):
        return self.get_diagnostic("guard")

    def get_diagnostic(self, node):
        """Return the latest message of ``node`` on /diagnostics."""
        statuses = (report.status[0] for report in reversed(self.diagnostics))
        return next((status.message for status in statuses if status.name.endswith(node)), "")

    def close(self):
        self._closing = True
        self._thread.join()
        self.node.destroy_node()
        rclpy.shutdown(context=self._context)

    def _send_request(self, message_type, service, **request):
        service_client = self.node.create_client(message_type, service)
        assert service_client.wait_for_service(30)
        future = service_client.call_async(message_type.Request(**request))
        wait_until(future.done, 10)
        return future.result()

    def _spin_executor(self):
        while not self._closing:
            self._executor.spin_once(timeout_sec=0.05)
