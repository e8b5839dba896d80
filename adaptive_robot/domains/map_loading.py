"""Loads the occupancy map and the keep-out mask that a scenario's ``world.map`` may name."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from adaptive_robot.core.state import Document
from adaptive_robot.domains.registry import OCCUPANCY_KEYS
from adaptive_robot.errors import add_key_prefix
from adaptive_robot.fileio import resources
from adaptive_robot.maps.occupancy import (
    OccupancyMap,
    apply_keepout_mask,
    find_partly_masked_cells,
    load_occupancy,
)


class OccupancyLayers(NamedTuple):
    """An occupancy map with and without its keep-out mask. Both are ``None`` if there is no map.

    Attributes:
        occupancy: The map as it was read.
        masked_occupancy: The map with the keep-out zones marked as occupied.
        paths: The absolute path of each file, by its key in ``world.map``.
        notes: What the user should know about the mask.
    """

    occupancy: OccupancyMap | None
    masked_occupancy: OccupancyMap | None
    paths: dict[str, str]
    notes: tuple[str, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        """All files that were read."""
        return self.masked_occupancy.files if self.masked_occupancy else ()


def load_occupancy_layers(map_config: Document, directory: Path) -> OccupancyLayers:
    """Load the files that ``map_config`` names, relative to ``directory``. A mask needs a map."""
    maps, paths = [], {}
    for key in filter(map_config.__contains__, OCCUPANCY_KEYS):
        with add_key_prefix(key):
            path = resources.resolve_path(map_config[key], directory).resolve()
            maps.append(load_occupancy(path))
            paths[key] = str(path)
    if not maps:
        return OccupancyLayers(None, None, paths)
    if len(maps) == 1:
        return OccupancyLayers(maps[0], maps[0], paths)
    occupancy, mask = maps
    with add_key_prefix("keepout"):
        masked_occupancy = apply_keepout_mask(occupancy, mask)
    notes = _format_partly_masked_cells(masked_occupancy, mask)
    return OccupancyLayers(occupancy, masked_occupancy, paths, notes)


def _format_partly_masked_cells(masked_map: OccupancyMap, mask: OccupancyMap) -> tuple[str, ...]:
    """Return a note on zones that are painted too light to be forbidden, if there are any."""
    rows, columns = np.nonzero(find_partly_masked_cells(masked_map, mask))
    if not len(rows):
        return ()
    index = len(rows) // 2
    x, y = masked_map.to_map_frame(columns[index] + 0.5, rows[index] + 0.5)
    return (
        f"the keep-out mask is neither free nor occupied on {len(rows):,} free cell(s), such as "
        f"[{x:.2f}, {y:.2f}]; the robot may drive there",
    )
