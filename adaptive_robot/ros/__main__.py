"""``python -m adaptive_robot.ros NODE --ros-args ...`` runs one node of a mission."""

from __future__ import annotations

import gc
import importlib
import signal
import sys

from adaptive_robot.ros.parent_death import kill_on_launcher_exit

NODE_MODULES = {
    "analyzer": "adaptive_robot.ros.nodes.analyzer",
    "dashboard": "adaptive_robot.ros.nodes.dashboard",
    "executor": "adaptive_robot.ros.nodes.executor",
    "gazebo": "adaptive_robot.ros.nodes.gazebo",
    "guard": "adaptive_robot.ros.nodes.guard",
    "hardware": "adaptive_robot.ros.nodes.hardware",
    "kinematic": "adaptive_robot.ros.nodes.kinematic",
    "knowledge": "adaptive_robot.ros.nodes.knowledge",
    "monitor": "adaptive_robot.ros.nodes.monitor",
    "planner": "adaptive_robot.ros.nodes.planner",
    "watchdog": "adaptive_robot.ros.nodes.watchdog",
    "world": "adaptive_robot.ros.nodes.world",
}
"""Maps each ROS node name to the module whose ``NODE`` is the class of that node."""


def main() -> None:
    """Run the node that the first command-line argument names."""
    # Until a node has something to clean up, Ctrl-C should end it at once, with no traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    kill_on_launcher_exit()
    node_name = sys.argv[1] if len(sys.argv) > 1 else ""
    if node_name not in NODE_MODULES:
        sys.exit(f"error: NODE must be one of {', '.join(NODE_MODULES)}, not '{node_name}'")
    gc.disable()  # Imports and compilation create little garbage. `run_node` enables it again.
    from adaptive_robot.ros.node import run_node

    run_node(importlib.import_module(NODE_MODULES[node_name]).NODE)


if __name__ == "__main__":
    main()
