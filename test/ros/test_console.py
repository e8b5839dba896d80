import subprocess
import sys

PROGRAM = """
import sys
from adaptive_robot.ros.console import NonBlockingConsole
console = NonBlockingConsole()
console.write_lines(f"line {index:0100}" for index in range(5000))
print("not blocked", file=sys.stderr, flush=True)
console.write_lines(timeout=60)
"""


def test_slow_reader_does_not_block_the_writer_and_receives_every_line():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], text=True, **pipes) as process:
        assert process.stderr.readline() == "not blocked\n"
        assert [int(line.split()[1]) for line in process.stdout] == list(range(5000))
