"""Builds a grid world from a scenario's ``world``, for the domain registry."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from adaptive_robot.core.geometry import Leg, Point, Pose
from adaptive_robot.core.state import Document
from adaptive_robot.domains.grid.domain import GridDomain
from adaptive_robot.domains.grid.rules import GridRates
from adaptive_robot.domains.map_loading import load_occupancy_layers
from adaptive_robot.domains.registry import DomainInstance, StaticData
from adaptive_robot.errors import InputError, add_key_prefix
from adaptive_robot.maps.cells import (
    GOAL,
    START,
    WALL,
    CellMap,
    discretize_map,
    format_symbols,
    normalize_map_text,
)
from adaptive_robot.maps.occupancy import OccupancyMap
from adaptive_robot.robot.controller import compute_step_seconds
from adaptive_robot.robot.profile import Profile

STATIC_DATA_KEYS = ("map", "places")


@dataclass(frozen=True, kw_only=True)
class GridStaticData(StaticData):
    """A validated cell map, which all seeds share."""

    cell_map: CellMap

    def sample_instance(
        self, scenario: Document, profile: Profile, generator: np.random.Generator
    ) -> Document:
        """Return ``scenario`` with its map inlined, and a step time that suits ``profile``.

        A step lasts at least as long as a half turn and the drive to the next cell.

        Raises:
            InputError: The robot has a ``start`` key.
        """
        if "start" in scenario["robots"][0]:
            cause = f"on a grid the robot starts at the map's '{START}', or at world.map.start"
            raise InputError(cause, key=("robots", 0, "start"))
        world = self.inline_files(scenario)["world"]
        min_seconds = compute_step_seconds(profile, self.cell_map.cell_size)
        step_seconds = max(min_seconds, world.get("step_seconds", 0))
        return scenario | {"world": world | {"step_seconds": float(step_seconds)}}

    def inline_files(self, scenario: Document) -> Document:
        """Return ``scenario`` with ``world.map`` inlined as text."""
        return scenario | {"world": scenario["world"] | {"map": self.cell_map.to_document()}}


def load_static_data(world: Document, directory: Path, profile: Profile) -> GridStaticData:
    """Parse ``world.map`` from its text, or discretize its occupancy map.

    Args:
        world: The scenario's ``world``.
        directory: The base of relative paths.
        profile: The robot's profile, whose clearance determines the free cells.

    Raises:
        InputError: The map is invalid, or the goal or a place is unreachable.
    """
    config = world["map"]
    with add_key_prefix("world", "map"):
        _check_map_keys(set(config))
        maps = load_occupancy_layers(config, directory)
        if "text" in config:
            with add_key_prefix("text"):
                origin = Pose(*map(float, config.get("origin", (0, 0, 0))))
                cell_map = CellMap(normalize_map_text(config["text"]), config["cell"], origin)
                if maps.masked_occupancy:
                    _check_free_cells(cell_map, maps.masked_occupancy)
        else:
            assert maps.masked_occupancy
            start, goal = config["start"], config["goal"]
            cell_map = discretize_map(
                maps.masked_occupancy, config["cell"], profile.min_clearance, start, goal
            )
    cell_map = _remove_unreachable_cells(cell_map, is_discretized="text" not in config)
    _check_places(cell_map, world["places"])
    return GridStaticData(
        cell_map=cell_map, occupancy_paths=maps.paths, notes=maps.notes, files=maps.files
    )


def build_instance(scenario: Document, profile: Profile) -> DomainInstance:
    """Return the instance of a fully specified ``scenario``, for the robot ``profile``."""
    world = scenario["world"]
    cell_map = CellMap.from_document(world["map"])
    places = tuple((name, (x, y)) for name, (x, y) in world["places"].items())
    domain = _get_domain(cell_map, places, profile, scenario["robots"][0]["heading"])
    rates = GridRates(float(world["slip"]))
    return DomainInstance(domain, domain.start, rates, rates, cell_map.to_occupancy_map)


def list_virtual_hazards(world: Document, *, swerve: bool) -> list[str]:
    """Return a line for each effect of ``world`` that is simulated on a real robot."""
    lines = [f"slips: {100 * world['slip']:g}% of moves take the robot in another direction"]
    if "occupancy" not in world["map"]:
        cell_map = CellMap.from_document(world["map"])
        height, width = (cell_map.cell_size * count for count in cell_map.symbols.shape)
        lines.append(f"the grid's walls: the robot needs {width:g} m by {height:g} m of free floor")
    return lines


@functools.lru_cache(maxsize=4)
def _get_domain(
    cell_map: CellMap, places: Sequence[tuple[str, Point]], profile: Profile, heading: float
) -> GridDomain:
    """Return a cached domain, so that all episodes of a validation share one."""
    return GridDomain(cell_map, dict(places), profile, heading)


def _check_map_keys(keys: set[str]) -> None:
    is_text = "text" in keys and keys.isdisjoint(("start", "goal"))
    is_discretized = keys >= {"occupancy", "start", "goal"} and keys.isdisjoint(("text", "origin"))
    if not (is_text or is_discretized) or ("keepout" in keys and "occupancy" not in keys):
        raise InputError(
            "give {text: ROWS}, or {occupancy: FILE, cell: METRES, start: [x, y], goal: [x, y]}"
        )


def _check_free_cells(cell_map: CellMap, occupancy: OccupancyMap) -> None:
    for row, column in np.argwhere(cell_map.is_free).tolist():
        centre = cell_map.get_cell_centre((row, column))
        if occupancy.compute_clearance(Leg(centre, centre), cell_map.cell_size / 2) == 0:
            raise InputError(
                f"row {row + 1}, column {column + 1} is free, but not on the occupancy map"
            )


def _remove_unreachable_cells(cell_map: CellMap, *, is_discretized: bool) -> CellMap:
    """Replace the cells outside the start's connected component, which needs a goal, by walls."""
    from scipy import ndimage  # SciPy is slow to import, and only the launcher needs it.

    components, _ = ndimage.label(cell_map.is_free)
    is_reachable = components == components[cell_map.symbols == START][0]
    if not is_reachable[cell_map.symbols == GOAL].any():
        hint = "; smaller cells may fit through the doors" if is_discretized else ""
        raise InputError(
            f"the goal is unreachable: walls cut it off from the start{hint}",
            key=("world", "map", "goal" if is_discretized else "text"),
        )
    return replace(cell_map, text=format_symbols(np.where(is_reachable, cell_map.symbols, WALL)))


def _check_places(cell_map: CellMap, places: Mapping[str, Point]) -> None:
    for name, (x, y) in places.items():
        if not cell_map.find_free_cell((x, y)):
            cause = f"[{x:g}, {y:g}] is unreachable: off the map, in a wall, or enclosed by walls"
            raise InputError(cause, key=("world", "places", name))
