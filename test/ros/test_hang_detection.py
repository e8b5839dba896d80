import contextlib
import subprocess
import sys
import time

from adaptive_robot.ros.launcher.hang_detection import HangDetector

PROGRAMS = {
    "healthy": "import time\nwhile True: time.sleep(0.001)",
    "busy": "while True: pass",
    "stopped": "import os, signal; os.kill(os.getpid(), signal.SIGSTOP)",
    "deadlocked": "import threading; lock = threading.Lock(); lock.acquire(); lock.acquire()",
}


def test_stopped_process_is_detected_before_deadlocked_and_busy_is_ignored():
    with contextlib.ExitStack() as stack:
        pids = {}
        for label, program in PROGRAMS.items():
            command = [sys.executable, "-S", "-uc", f"print()\n{program}"]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            process.stdout.readline()
            pids[label] = process.pid
        detector, hung_labels = HangDetector(), []
        for _ in range(60):
            time.sleep(0.02)  # The sampling interval, in which the healthy process wakes.
            for label in detector.find_hung_nodes(pids):
                hung_labels.append(label)
                del pids[label]
    assert hung_labels == ["stopped", "deadlocked"]
