"""Worker processes, both local and on a Dask cluster on the loopback interface."""

import contextlib
import importlib.util
import json
import os
import pty
import resource
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from support import create_six_action_scenario, needs_numba, remove_timing

import adaptive_robot
from adaptive_robot import Scenario, validate
from adaptive_robot.compilation import compile_kernel
from adaptive_robot.core.rng import derive
from adaptive_robot.validation.workers import start_local_workers

needs_dask = pytest.mark.skipif(
    importlib.util.find_spec("distributed") is None, reason="Dask is not installed"
)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def start_process(tmp_path):
    """Yield a function that starts ``python -m``. Its processes are killed after the test."""
    processes = []

    def start_module(module, *arguments, **popen_options):
        default_options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": tmp_path}
        command = [sys.executable, "-m", module, *map(str, arguments)]
        processes.append(
            psutil.Popen(
                command, text=True, start_new_session=True, **default_options | popen_options
            )
        )
        return processes[-1]

    yield start_module
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()


@pytest.fixture
def start_validation(start_process, tmp_path):
    """Return a function that starts a validation and waits for its first 60 episodes."""

    def start_and_wait(*arguments):
        process = start_process("adaptive_robot", "validate", *arguments, "--json", "--out", "out")
        csv_path = tmp_path / "out" / "episodes.csv"
        wait_until(lambda: process.poll() is not None or csv_path.exists())
        wait_until(lambda: process.poll() is not None or csv_path.read_text().count("\n") > 60)
        assert process.poll() is None, process.communicate()
        return process

    return start_and_wait


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_reports_the_finished_episodes(
    start_validation, save_scenario, run_command, signal_number
):
    path = save_scenario(create_six_action_scenario())
    process = start_validation(path, "--episodes=1000000")
    workers = process.children()
    os.killpg(process.pid, signal_number)
    stdout, stderr = process.communicate(timeout=30)
    result = json.loads(stdout)
    assert (process.returncode, stderr, result["cut_short"]) == (1, "", "interrupted")
    assert not any(map(is_running, workers))
    assert len(Path("out/episodes.csv").read_text().splitlines()) == 1 + result["episodes"] > 50
    fixed_count_result = validate(path, episodes=result["episodes"])
    assert result["curves"] == fixed_count_result["curves"]
    # The interrupted count was not fixed in advance, so its interval is wider.
    assert result["success"]["low"] < fixed_count_result["success"]["low"]
    assert run_command("repeat", "out").exit_code == 0


def test_terminal_shows_progress_and_interrupt_ends_a_long_episode(start_process, save_scenario):
    master_fd, slave_fd = pty.openpty()
    path = save_scenario(
        create_six_action_scenario(planner={"simulations": 10**9, "deadline": 3600})
    )
    terminal_options = {"stderr": slave_fd, "env": os.environ | {"TERM": "xterm"}}
    process = start_process("adaptive_robot", "validate", path, "--out", "out", **terminal_options)
    wait_until(
        lambda: (
            select.select([master_fd], [], [], 0)[0] and b"0 of 500" in os.read(master_fd, 10**5)
        )
    )
    wait_until(process.children)
    os.killpg(process.pid, signal.SIGINT)
    stdout, _ = process.communicate(timeout=30)
    assert process.returncode == 1
    assert "0 episodes" in stdout
    assert "Cut short: interrupted" in stdout


def test_report_is_written_when_stdout_is_closed(start_process, save_scenario, tmp_path):
    process = start_process(
        "adaptive_robot",
        "validate",
        save_scenario(create_six_action_scenario()),
        "--episodes=2",
        "--out=out",
    )
    process.stdout.close()
    process.wait(60)
    assert (tmp_path / "out" / "report.html").exists()


def test_result_is_printed_when_the_disk_is_full(start_process, save_scenario):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    arguments = (
        "validate",
        save_scenario(create_six_action_scenario()),
        "--episodes=400",
        "--out=out",
    )
    process = start_process("adaptive_robot", *arguments, preexec_fn=limit_file_size)
    stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, "out: cannot be written" in stderr) == (2, True)
    assert "400 episodes" in stdout


def test_finished_episodes_are_kept_when_a_worker_dies(start_validation, save_scenario):
    process = start_validation(save_scenario(create_six_action_scenario()), "--episodes=1000000")
    process.children()[0].kill()
    result = json.loads(process.communicate(timeout=30)[0])
    assert "a worker died" in result["cut_short"]
    assert result["episodes"] > 50


def test_workers_exit_when_the_parent_is_killed(start_validation, save_scenario):
    process = start_validation(
        save_scenario(create_six_action_scenario()), "--episodes=1000000", "--jobs=3"
    )
    workers = process.children()
    assert len(workers) == 3
    process.kill()
    wait_until(lambda: not any(map(is_running, workers)))


@pytest.fixture
def cluster(start_process, tmp_path):
    """Return a scheduler, its address, and a function that starts a worker in a new directory."""
    no_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    scheduler_file = tmp_path / "scheduler.json"
    scheduler = start_process(
        "dask", "scheduler", *loopback, "--port=0", "--scheduler-file", scheduler_file, **no_output
    )
    wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
    address = json.loads(scheduler_file.read_text())["address"]

    def start_worker(name, thread_count=1):
        (tmp_path / name).mkdir(exist_ok=True)
        options = (*loopback, "--no-nanny", "--nthreads", thread_count, "--local-directory=.")
        return start_process("dask", "worker", address, *options, cwd=tmp_path / name, **no_output)

    return scheduler, address, start_worker


def wait_for_workers(address, count):
    from distributed import Client

    with Client(address) as client:
        client.wait_for_workers(count, timeout=60)


@needs_dask
def test_result_is_unchanged_when_one_of_two_dask_workers_is_killed(
    cluster, start_validation, tmp_path
):
    _, address, start_worker = cluster
    first_worker, _ = start_worker("one"), start_worker("two", thread_count=2)
    wait_for_workers(address, 2)
    shutil.copytree(Scenario("clinic").files[0].parents[1], tmp_path / "config")
    path = tmp_path / "config/scenarios/clinic.yaml"
    changes = ["planner.strategy=greedy", "steps=25"]
    expected = remove_timing(validate(Scenario(path, changes), episodes=400))

    set_options = [f"--set={change}" for change in changes]
    process = start_validation(path, *set_options, "--episodes=400", "--cluster", address)
    shutil.rmtree(tmp_path / "config")
    assert len((tmp_path / "out/episodes.csv").read_text().splitlines()) < 300
    first_worker.kill()
    stdout, stderr = process.communicate(timeout=120)
    assert (process.returncode, stderr) == (0, "")
    assert remove_timing(json.loads(stdout)) == expected


@needs_dask
@pytest.mark.parametrize("cause", ["the cluster was lost", "interrupted"])
def test_finished_episodes_are_kept_when_the_scheduler_dies_or_hangs(
    cluster, start_validation, save_scenario, cause
):
    scheduler, address, start_worker = cluster
    start_worker("one")
    wait_for_workers(address, 1)
    process = start_validation(
        save_scenario(create_six_action_scenario()), "--episodes=1000000", "--cluster", address
    )
    if cause == "interrupted":
        scheduler.suspend()
        # This outlasts the 1 s poll interval, so the signal arrives during a blocked request.
        time.sleep(1.5)
        process.send_signal(signal.SIGINT)
    else:
        scheduler.kill()
    stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stderr) == (1, "")
    assert cause in json.loads(stdout)["cut_short"]
    assert json.loads(stdout)["episodes"] > 50


@needs_dask
@pytest.mark.parametrize("changed_file", ["errors.py", "domains/grid/schema.json"])
def test_worker_with_different_code_is_rejected(
    changed_file, cluster, run_command, save_scenario, tmp_path
):
    _, address, start_worker = cluster
    shutil.copytree(Path(adaptive_robot.__file__).parent, tmp_path / "old" / "adaptive_robot")
    with (tmp_path / "old" / "adaptive_robot" / changed_file).open("a") as file:
        file.write("\n")
    start_worker("old")
    wait_for_workers(address, 1)
    result = run_command(
        "validate", save_scenario(create_six_action_scenario()), "--cluster", address, "--out=out"
    )
    assert (result.exit_code, "another version of adaptive_robot" in result.stderr) == (2, True)
    assert not list(Path("out").iterdir())


@needs_dask
@pytest.mark.parametrize("server_type", ["closed", "silent", "nonsense"])
def test_unreachable_cluster_is_an_input_error(start_process, server_type):
    with socket.socket() as server_socket:
        server_socket.bind(("127.0.0.1", 0))
        if server_type == "silent":
            server_socket.listen()
        scheme = "nonsense" if server_type == "nonsense" else "tcp"
        address = f"{scheme}://127.0.0.1:{server_socket.getsockname()[1]}"
        process = start_process("adaptive_robot", "validate", "autonomy", "--cluster", address)
        stdout, stderr = process.communicate(timeout=30)
    assert (process.returncode, stdout, stderr.count("\n")) == (2, "", 1)
    assert f"cannot reach a Dask scheduler at '{address}'" in stderr


@needs_numba
@pytest.mark.timeout(60)
def test_workers_can_compile_when_forked_while_another_thread_compiles():
    from numba.core.compiler_lock import global_compiler_lock

    is_compiling, is_forking = threading.Event(), threading.Event()
    os.register_at_fork(before=is_forking.set)

    def hold_compiler_lock():
        with global_compiler_lock:
            is_compiling.set()
            is_forking.wait()

    threading.Thread(target=hold_compiler_lock).start()
    is_compiling.wait()
    with start_local_workers(1) as workers:
        assert workers.executor.submit(derive_compiled, 3).result(30) == derive(3, 4)


def derive_compiled(key):
    return compile_kernel(derive)(key, 4)


@pytest.mark.timeout(30)
def test_pool_shuts_down_when_workers_exit_while_sending_results():
    for _ in range(10):
        with start_local_workers(2) as workers:
            futures = [workers.executor.submit(bytes, 5_000_000) for _ in range(20)]
            futures[1].result()
        assert all(future.done() for future in futures)
