"""``python -m adaptive_robot`` is ``adaptive-robot``."""

from adaptive_robot.cli import main

main(prog_name="adaptive-robot")
