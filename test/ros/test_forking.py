import os
import signal
import sys

import psutil
import pytest

from adaptive_robot.ros.environment import create_node_environment
from adaptive_robot.ros.forking import fork_nodes

LABELS = ("a", "b", "ada/c")
# Each child stops itself just before it would run its node.
STOP_AFTER_FORK = """
import os, signal, sys
def stop_at_main(frame, event, argument):
    if frame.f_code.co_name == "main":
        sys.setprofile(None)
        os.kill(os.getpid(), signal.SIGSTOP)
os.register_at_fork(after_in_child=lambda: sys.setprofile(stop_at_main))
"""
START_THREAD = """
import threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
"""


def create_commands(labels=LABELS):
    return {
        label: [sys.executable, "-m", "adaptive_robot.ros", f"unknown {label}", "é" * 50 * index]
        for index, label in enumerate(labels, 1)
    }


@pytest.fixture
def start_nodes(write_file):
    """Return a function that forks ``commands`` in an interpreter that first runs ``hook``."""
    processes = []

    def start_nodes(commands, hook=""):
        hook_directory = write_file(hook, "hook/sitecustomize.py").parent
        environment = create_node_environment(os.environ, is_simulated=True)
        environment["PYTHONPATH"] = os.pathsep.join([str(hook_directory), *sys.path])
        forked_processes = fork_nodes(commands, environment, sys.__stdout__)
        processes.extend(forked_processes.values())
        return forked_processes

    yield start_nodes
    for process in processes:
        process.send_signal(signal.SIGKILL)
        wait_for_exit(process)


def wait_for_exit(process):
    if process.returncode is None:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    return process.poll()


def test_each_node_runs_its_own_command(start_nodes, capfd):
    processes = start_nodes(create_commands())
    exit_codes = {label: wait_for_exit(process) for label, process in processes.items()}
    assert exit_codes == dict.fromkeys(LABELS, 1)
    stderr = capfd.readouterr().err
    assert [stderr.count(f"not 'unknown {label}'") for label in LABELS] == [1, 1, 1]


def test_node_is_a_child_with_its_own_session_and_command_line(start_nodes):
    commands = create_commands()
    processes = start_nodes(commands, STOP_AFTER_FORK)
    assert processes.keys() == commands.keys()
    for label, process in processes.items():
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOWAIT)
        assert process.poll() is None
        assert psutil.Process(process.pid).ppid() == os.getpid()
        assert os.getsid(process.pid) == process.pid
        assert list(filter(None, psutil.Process(process.pid).cmdline())) == commands[label]
        process.send_signal(signal.SIGKILL)
        assert wait_for_exit(process) == -signal.SIGKILL


@pytest.mark.parametrize(
    "hook", [START_THREAD, "import os; os._exit(1)"], ids=["another thread", "crash"]
)
def test_no_node_starts_if_forking_is_impossible(start_nodes, hook):
    assert start_nodes(create_commands(), hook) == {}


def test_nodes_that_were_forked_before_a_crash_are_reported(start_nodes):
    hook = "import os; os.register_at_fork(after_in_parent=lambda: os._exit(1))"
    processes = start_nodes(create_commands(), hook)
    assert list(processes) == ["a"]
    assert wait_for_exit(processes["a"]) == 1


def test_exit_is_noticed_if_the_status_is_lost(start_nodes):
    process = start_nodes(create_commands())["a"]
    os.waitpid(process.pid, 0)
    assert process.poll() == 0


def test_two_nodes_are_not_forked(start_nodes):
    assert start_nodes(create_commands(LABELS[:2])) == {}
