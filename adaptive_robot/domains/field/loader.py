"""Builds the field domain from a scenario. This module implements ``DomainLoader``."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adaptive_robot.core.state import Document
from adaptive_robot.domains.field.domain import FieldDomain
from adaptive_robot.domains.registry import DomainInstance, StaticData
from adaptive_robot.errors import InputError, KeyPath
from adaptive_robot.robot.profile import Profile

STATIC_DATA_KEYS = ()

# These lengths are in metres.
_BORDER_MARGIN = 0.3
_MIN_SEPARATION = 0.6
_INITIAL_RADIUS_RANGE = 0.1, 0.4

_MAX_SAMPLING_ATTEMPTS = 1000


@dataclass(frozen=True, kw_only=True)
class FieldStaticData(StaticData):
    """Open ground, which needs no map file."""

    def sample_instance(
        self, scenario: Document, profile: Profile, generator: np.random.Generator
    ) -> Document:
        """Return ``scenario`` with each count of victims or fires replaced by sampled positions.

        A sampled fire does not start on a victim, and does not itself grow over the ambulance.

        Raises:
            InputError: The robot has a ``start``, a position is outside the field, or the field is
                too small for a count.
        """
        world = scenario["world"]
        if "start" in scenario["robots"][0]:
            cause = "must not be set, because on a field the robot starts at the ambulance"
            raise InputError(cause, key=("robots", 0, "start"))
        size, ambulance = world["size"], world["ambulance"]
        victims, fires = world["victims"], world["fires"]
        _check_position(ambulance, size, ("world", "ambulance"))
        for index, position in enumerate(victims if isinstance(victims, list) else []):
            _check_position(position, size, ("world", "victims", index))

        if isinstance(victims, int):
            exclusions = [(ambulance, _MIN_SEPARATION)]
            victims = [
                _sample_position(size, exclusions, generator, "victims") for _ in range(victims)
            ]
        if isinstance(fires, int):
            exclusions = [(ambulance, world["fire_size"] + _MIN_SEPARATION)]
            exclusions += [(position, _MIN_SEPARATION) for position in victims]
            radii = generator.uniform(*_INITIAL_RADIUS_RANGE, fires).clip(max=world["fire_size"])
            fires = [
                [*_sample_position(size, exclusions, generator, "fires"), radius]
                for radius in radii.round(2).tolist()
            ]
        return scenario | {"world": world | {"victims": victims, "fires": fires}}


def _check_position(position: Sequence[float], size: Sequence[float], key: KeyPath) -> None:
    (x, y), (width, height) = position, size
    if not (0 <= x <= width and 0 <= y <= height):
        cause = f"[{x:g}, {y:g}] is outside world.size, which is [{width:g}, {height:g}]"
        raise InputError(cause, key=key)


def _sample_position(
    size: Sequence[float],
    exclusions: Sequence[tuple[Sequence[float], float]],
    generator: np.random.Generator,
    world_key: str,
) -> list[float]:
    """Sample a point of the field outside the discs ``exclusions``, each ``(centre, radius)``."""
    for _ in range(_MAX_SAMPLING_ATTEMPTS):
        coordinates = generator.uniform(_BORDER_MARGIN, np.subtract(size, _BORDER_MARGIN))
        position: list[float] = coordinates.round(2).tolist()
        if all(math.dist(position, centre) > radius for centre, radius in exclusions):
            return position
    raise InputError(
        f"no free position was found in a field of {size[0]:g} m by {size[1]:g} m; "
        "increase world.size",
        key=("world", world_key),
    )


def load_static_data(world: Document, directory: Path, profile: Profile) -> FieldStaticData:
    """Return the static data of a field, for which no file is read."""
    return FieldStaticData(occupancy_paths={})


def build_instance(instance_document: Document, profile: Profile) -> DomainInstance:
    """Return the problem in ``instance_document``, whose victims and fires have positions."""
    domain = FieldDomain(instance_document["world"], instance_document["robots"][0], profile)
    return DomainInstance(domain, domain.start, domain.rates, domain.rates)


def list_virtual_hazards(world: Document, *, swerve: bool) -> list[str]:
    """Describe what is simulated for a real robot. With ``swerve``, a slip makes it skid."""
    width, height = world["size"]
    slip_effect = "skids" if swerve else "stands still"
    return [
        f"{len(world['fires'])} fires and {len(world['victims'])} victims: the robot needs "
        f"{width:g} m by {height:g} m of free floor, from the map's origin",
        f"slips: in {100 * world['failure']:g}% of steps the robot {slip_effect}",
    ]
