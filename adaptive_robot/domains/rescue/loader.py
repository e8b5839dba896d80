"""The registry's entry point for ``domain: rescue``."""

from __future__ import annotations

from pathlib import Path

from adaptive_robot.core.state import Document
from adaptive_robot.domains.graph.map_config import MAP_KEYS
from adaptive_robot.domains.registry import DomainInstance
from adaptive_robot.domains.rescue.domain import RescueDomain
from adaptive_robot.domains.rescue.sampling import RescueStaticData
from adaptive_robot.domains.rescue.state import RescueRates
from adaptive_robot.fileio.serialization import get_json_keys
from adaptive_robot.robot.profile import Profile

STATIC_DATA_KEYS = MAP_KEYS


def load_static_data(world: Document, base_directory: Path, profile: Profile) -> RescueStaticData:
    """Load the map of ``world`` for the robot ``profile``, with paths from ``base_directory``."""
    return RescueStaticData.from_world(world, base_directory, profile)


def build_instance(scenario: Document, profile: Profile) -> DomainInstance:
    """Return the rescue of the fully specified ``scenario``, for the robot ``profile``."""
    world, domain = scenario["world"], RescueDomain(scenario, profile)
    model_rates = RescueRates(*(float(world[key]) for key in get_json_keys(RescueRates).values()))
    true_rates = model_rates
    if "fires" in world["real"]:  # A detector reports real fires, so the world simulates none.
        true_rates = model_rates._replace(ignite=0.0, spread=0.0, cease=0.0)
    return DomainInstance(domain, domain.start, model_rates, true_rates)


def list_virtual_hazards(world: Document, *, swerve: bool) -> list[str]:
    """Return a line for each hazard of ``world`` that is simulated on a real robot.

    ``swerve`` says whether a failed action also turns the robot.
    """
    lines = []
    if "fires" not in world["real"]:
        rates = ", ".join(f"{key} {world[key]:g}" for key in ("ignite", "spread", "cease"))
        lines.append(f"fires at {', '.join(world['fires']) or 'no place yet'} ({rates})")
    if "victims" not in world["real"]:
        lines.append(f"victims at {', '.join(world['victims']) or 'no place'}")
    if doors := ", ".join(f"{start}-{end}" for start, end in world["narrow"]):
        lines.append(f"collisions in {100 * world['collision']:g}% of moves through {doors}")
    effect = "skids off its heading" if swerve else "stands still"
    percentage = f"{100 * world['failure']:g}%"
    return [*lines, f"slips: {percentage} of actions fail, and the robot {effect} for one step"]
