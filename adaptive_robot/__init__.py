"""Self-adaptive robot missions: goals in one file, and a MAPE-K loop that pursues them."""

import importlib
import sys
from typing import Any

__version__ = "0.1.0"

# colcon ignores python_requires, so the package can be installed on Humble's Python 3.10.
if sys.version_info < (3, 11):
    sys.exit(
        f"error: adaptive_robot needs Python 3.11 or newer, not {sys.version.split()[0]}; "
        "ROS 2 Humble is not supported, use Jazzy, Kilted or Lyrical"
    )

# Public names are imported on first use, so that the CLI and the small nodes start quickly.
_MODULES_BY_NAME = {
    "NO_ACTION": "core.rules",
    "NO_TRIP": "core.rules",
    "Assessment": "records.types",
    "ControlPanel": "core.action_space",
    "Decision": "records.types",
    "Domain": "core.domain",
    "Finding": "core.capabilities",
    "Future": "planning.planner_api",
    "InputError": "errors",
    "Intent": "records.types",
    "Leg": "core.geometry",
    "Literal": "core.vocabulary",
    "Motion": "core.motion",
    "PlaceMotion": "domains.custom.motion",
    "Pose": "core.geometry",
    "Predicate": "core.vocabulary",
    "Prop": "core.visualization",
    "RunFolder": "records.run_directory",
    "Scenario": "scenario.scenario",
    "Situation": "planning.planner_api",
    "Stance": "records.types",
    "Trials": "core.capabilities",
    "Truth": "records.types",
    "Velocity": "core.geometry",
    "Vocabulary": "core.vocabulary",
    "check": "api.domain_check",
    "compare": "api.validation",
    "compilable": "compilation",
    "derive": "core.rng",
    "feedback": "validation.feedback",
    "load_occupancy": "maps.occupancy",
    "play": "loop.episode",
    "sweep": "api.synthesis",
    "synthesize": "api.synthesis",
    "uniform": "core.rng",
    "validate": "api.validation",
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
