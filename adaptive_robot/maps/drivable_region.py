"""The cells of a map that a robot can reach, with node positions and paths for a roadmap.

All lengths are in metres.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse import csgraph, csr_matrix

from adaptive_robot.core.geometry import Point
from adaptive_robot.errors import InputError
from adaptive_robot.maps.occupancy import FREE, OccupancyMap

MAX_FREE_CELLS = 8_000_000
COVERAGE_RADIUS = 2.9
"""Every drivable cell is within this distance of a node."""

# More clearance than this makes a cell no better as a node, or no cheaper on a path.
_MAX_NODE_CLEARANCE = 1.8
_MAX_PATH_CLEARANCE = 0.9

_SPACING_PER_CLEARANCE = 1.6
_MIN_NODE_SPACING, _MAX_NODE_SPACING = 0.7, 3.0
_LOCAL_MAXIMUM_WINDOW = 0.4
_MAX_COVERING_NODE_OFFSET = 1.0  # From an uncovered cell to the node that is added for it.
_ROUNDING_MARGIN = 0.002  # Node positions are rounded to millimetres.
_BATCH_SIZE = 2000

CellIndices = NDArray[np.intp]
"""Indices into the flattened grid of a region."""


class DrivableRegion:
    """The largest connected set of cells whose centres have at least ``min_clearance``.

    A cell is identified by its index in the flattened grid, which is cropped to the free space.

    Attributes:
        clearances: The clearance of each cell's centre, as ``OccupancyMap.compute_clearance``
            defines it, with shape ``[rows, columns]``.
    """

    def __init__(self, occupancy_map: OccupancyMap, min_clearance: float) -> None:
        """Find the region, or raise ``InputError`` if the free space is too large or too narrow."""
        self._occupancy_map = occupancy_map
        is_free = np.pad(occupancy_map.cells == FREE, 1)
        if (free_count := np.count_nonzero(is_free)) > MAX_FREE_CELLS:
            raise InputError(
                f"the map has {free_count:,} free pixels, and the maximum is {MAX_FREE_CELLS:,}; "
                "save it at a coarser resolution"
            )
        # A saved map is mostly unknown space. The border keeps all neighbours inside the grid.
        bounding_boxes = ndimage.find_objects(is_free.view(np.int8)) or [(slice(1, 2), slice(1, 2))]
        rows, columns = (slice(span.start - 1, span.stop + 1) for span in bounding_boxes[0])
        self._row_offset, self._column_offset = rows.start - 1, columns.start - 1

        centre_distances = ndimage.distance_transform_edt(is_free[rows, columns])
        resolution = occupancy_map.resolution
        self.clearances = ((centre_distances - math.sqrt(0.5)) * resolution).astype(np.float32)
        labels, component_count = ndimage.label(self.clearances >= min_clearance + _ROUNDING_MARGIN)
        if component_count == 0:
            raise InputError(
                f"no cell of the map has {min_clearance:.2f} m of clearance from walls and "
                "unknown space"
            )
        self._mask = labels == 1 + np.bincount(labels.ravel())[1:].argmax()

    def get_cell_centre(self, cell: int) -> Point:
        """Return the centre of ``cell`` in the map frame, rounded to millimetres."""
        row, column = divmod(int(cell), self._mask.shape[1])
        x, y = self._occupancy_map.to_map_frame(
            column + self._column_offset + 0.5, row + self._row_offset + 0.5
        )
        return round(x, 3), round(y, 3)

    def iterate_cells_at(self, points: Sequence[Sequence[float]]) -> Iterator[int]:
        """Yield the cell of each of ``points`` that is in the region."""
        height, width = self._mask.shape
        for x, y in points:
            column, row = map(math.floor, self._occupancy_map.to_grid_frame((x, y)))
            row, column = row - self._row_offset, column - self._column_offset
            if 0 <= row < height and 0 <= column < width and self._mask[row, column]:
                yield row * width + column

    def find_covered_cells(self, point: Point) -> CellIndices:
        """Return the cells that a node at ``point``, which must be in the region, covers."""
        return self._find_cells_within(next(self.iterate_cells_at([point])), COVERAGE_RADIUS)

    def select_node_cells(self, places: Sequence[Sequence[float]]) -> list[int]:
        """Return cells for the nodes of a roadmap, which together cover the region.

        The cells of ``places`` come first. Local maxima of the clearance follow, which are the
        middles of rooms and corridors, and then one cell near each part that is still uncovered.
        """
        scores = np.minimum(self.clearances, _MAX_NODE_CLEARANCE) * self._mask
        window_size = round(_LOCAL_MAXIMUM_WINDOW / self._occupancy_map.resolution) | 1
        is_candidate = self._mask & (scores == ndimage.maximum_filter(scores, window_size))
        is_uncovered = self._mask.copy()
        node_cells: list[int] = []

        def add_node(cell: int) -> None:
            spacing = _SPACING_PER_CLEARANCE * scores.flat[cell]
            spacing = min(max(spacing, _MIN_NODE_SPACING), _MAX_NODE_SPACING)
            is_candidate.flat[self._find_cells_within(cell, spacing)] = False
            is_uncovered.flat[self._find_cells_within(cell, COVERAGE_RADIUS)] = False
            node_cells.append(cell)

        def iterate_by_score(mask: NDArray[np.bool_]) -> Iterator[int]:
            """Yield the best cell of ``mask`` until it is empty. The caller must clear each."""
            cells = np.flatnonzero(mask)
            cells = cells[np.argsort(-scores.flat[cells], kind="stable")]
            for batch in np.array_split(cells, len(cells) // _BATCH_SIZE + 1):
                while len(batch := batch[mask.flat[batch]]):
                    yield int(batch[0])

        for cell in dict.fromkeys(self.iterate_cells_at(places)):
            add_node(cell)
        for cell in iterate_by_score(is_candidate):
            add_node(cell)
        for cell in iterate_by_score(is_uncovered):
            nearby_cells = self._find_cells_within(cell, _MAX_COVERING_NODE_OFFSET)
            add_node(int(nearby_cells[scores.flat[nearby_cells].argmax()]))
        return node_cells

    def iterate_paths(self, node_cells: Sequence[int]) -> Iterator[CellIndices]:
        """Yield the cheapest path between each two ``node_cells`` with adjacent Voronoi regions.

        Cost is length weighted by the inverse square of clearance. Cheaper paths come first.
        """
        cells = np.flatnonzero(self._mask)
        cell_vertices = np.zeros(self._mask.size, np.int32)
        cell_vertices[cells] = np.arange(len(cells))
        starts, ends, lengths = self._find_grid_edges(cells, cell_vertices)
        weights = 1 / np.minimum(self.clearances.flat[cells], _MAX_PATH_CLEARANCE) ** 2
        edge_costs = lengths * (weights[starts] + weights[ends])
        costs, predecessors, sources = csgraph.dijkstra(
            csr_matrix((edge_costs, (starts, ends)), shape=(len(cells), len(cells))),
            directed=False,
            indices=cell_vertices[node_cells],
            return_predecessors=True,
            min_only=True,
        )

        def trace_to_source(vertex: int) -> list[int]:
            path = [vertex]
            while predecessors[path[-1]] >= 0:
                path.append(predecessors[path[-1]])
            return path

        # Each of these edges connects the Voronoi regions of two different nodes.
        boundary = np.flatnonzero(sources[starts] != sources[ends])
        path_costs = costs[starts[boundary]] + edge_costs[boundary] + costs[ends[boundary]]
        boundary = boundary[np.argsort(path_costs, kind="stable")]
        source_pairs = np.sort([sources[starts[boundary]], sources[ends[boundary]]], axis=0)
        _, cheapest_indices = np.unique(source_pairs, axis=1, return_index=True)
        for edge in boundary[np.sort(cheapest_indices)]:
            yield cells[trace_to_source(starts[edge])[::-1] + trace_to_source(ends[edge])]

    def _find_grid_edges(
        self, cells: CellIndices, cell_vertices: NDArray[np.int32]
    ) -> tuple[NDArray[np.generic], ...]:
        """Return the start vertices, end vertices and lengths of the 8-connected grid's edges.

        A diagonal edge requires all four cells of its square, so that it cuts no corner.
        """
        mask, width = self._mask.ravel(), self._mask.shape[1]
        edge_groups = []
        # The first offset leads to the neighbour, and the others to the rest of the square.
        for offsets in ((1,), (width,), (width + 1, 1, width), (width - 1, -1, width)):
            starts = cells[np.all([mask[cells + offset] for offset in offsets], axis=0)]
            lengths = np.full(len(starts), math.sqrt(2) if len(offsets) > 1 else 1, np.float32)
            edge_groups.append((cell_vertices[starts], cell_vertices[starts + offsets[0]], lengths))
        return tuple(map(np.concatenate, zip(*edge_groups, strict=True)))

    def _find_cells_within(self, cell: int, radius: float) -> CellIndices:
        """Return the cells within ``radius`` of ``cell`` that no wall separates from it."""
        row, column = divmod(cell, self._mask.shape[1])
        radius_cells = int(radius / self._occupancy_map.resolution)
        top, left = max(row - radius_cells, 0), max(column - radius_cells, 0)
        window = self._mask[top : row + radius_cells + 1, left : column + radius_cells + 1]
        rows, columns = np.ogrid[top : top + window.shape[0], left : left + window.shape[1]]
        is_in_disc = (rows - row) ** 2 + (columns - column) ** 2 <= radius_cells**2
        labels, _ = ndimage.label(window & is_in_disc)
        is_connected = labels == labels[row - top, column - left]
        cells: CellIndices = (rows * self._mask.shape[1] + columns)[is_connected]
        return cells
