"""Converts scenes to layers of drawing primitives in the map frame. Lengths are in metres."""

from __future__ import annotations

import cmath
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from adaptive_robot.core.geometry import Point, Pose
from adaptive_robot.core.motion import Motion
from adaptive_robot.core.visualization import DEFAULT_PROP_STYLE, PASSENGER, Prop, PropStyle
from adaptive_robot.dashboard import styles
from adaptive_robot.dashboard.recording import Scene
from adaptive_robot.maps.occupancy import FREE, OccupancyMap

_MAX_LABELS = 80
_UNITS_PER_MAP_EXTENT = 8
_UNKNOWN_PROP_OPACITY = 0.3
# The bearings in radians of the props around a node. They avoid its label, which is below it.
_SLOT_BEARINGS = (0.6, 2.54, 0.0, 3.14, 1.15, 2.0)


class Marker(NamedTuple):
    """An instance of the entry ``symbol`` of ``SceneGraph.symbols``, scaled by ``size``."""

    symbol: str
    pose: Pose
    size: float
    colour: str = ""
    opacity: float = 1.0


class Polylines(NamedTuple):
    """Lines that are drawn with the entry ``style`` of ``styles.LINE_STYLES``."""

    style: str
    lines: Sequence[Sequence[Point]]
    colour: str


class Label(NamedTuple):
    """Text that is centred at ``point``, with the font size ``size``."""

    text: str
    point: Point
    size: float
    colour: str


Primitive = Marker | Polylines | Label


class SceneGraph:
    """Creates the layers of one mission's map.

    From bottom to top they are the walls, the graph, the robots' lines, the props, the node labels
    and the robots.

    Attributes:
        occupancy_map: The map of the walls, if there is one.
        symbols: The symbols that markers refer to, by name.
        unit_length: The length of the unit in which symbols and line styles are defined.
        bounds: The left, bottom, right and top limits of the area to show.
    """

    def __init__(
        self,
        motion: Motion,
        prop_styles: Mapping[str, PropStyle],
        occupancy_map: OccupancyMap | None,
        *,
        is_grid: bool,
    ) -> None:
        self._motion = motion
        self._prop_styles = prop_styles
        self._is_grid = is_grid
        self.occupancy_map = occupancy_map
        self.symbols, self._symbol_names = styles.create_symbols(prop_styles)
        points = motion.landmarks
        self.unit_length = _compute_unit_length(points, is_grid=is_grid)
        margin = 0.6 * self.unit_length
        corners = [np.min(points, axis=0) - margin, np.max(points, axis=0) + margin]
        if occupancy_map:
            corners += _find_free_space_corners(occupancy_map)
        self.bounds: list[float] = [*np.min(corners, axis=0), *np.max(corners, axis=0)]

    def create_wall_image(self) -> Image.Image | None:
        """Return the occupancy map, if any, with a pixel per cell and row 0 at its origin."""
        if not self.occupancy_map:
            return None
        colours = styles.BACKGROUND_COLOUR, styles.WALL_COLOUR, styles.UNKNOWN_SPACE_COLOUR
        cells = self.occupancy_map.cells
        # The palette index is 0 for a free cell, 1 for an occupied one and 2 for an unknown one.
        image = Image.fromarray((cells != FREE).astype(np.uint8) + (cells < FREE))
        image.putpalette([channel for colour in colours for channel in ImageColor.getrgb(colour)])
        return image

    def create_graph_layer(self) -> Iterator[Primitive]:
        """Yield the edges, the outline and the named nodes, which never change. A grid has none."""
        if self._is_grid:
            return
        lines: list[Sequence[Point]] = [*self._motion.ways]
        if outline := self._motion.outline:
            lines.append([*outline, outline[0]])
        yield Polylines("edge", lines, styles.EDGE_COLOUR)
        for point in self._motion.places.values():
            yield Marker("node", Pose(*point, 0.0), self.unit_length)

    def create_prop_layer(self, scene: Scene) -> Iterator[Primitive]:
        """Yield the unseen nodes, the policy arrows and the props of ``scene``.

        A prop that the robots do not know of is translucent.
        """
        for point in scene.unseen_points:
            yield Marker("unseen", Pose(*point, 0.0), self.unit_length)
        for robot in scene.robots:
            for pose in robot.prediction.arrows:
                yield Marker("arrow", pose, self.unit_length)
        counts_by_node = Counter[Point | None]()
        props = sorted(scene.props, key=lambda item: self._get_style(item[0].kind).is_on_top)
        for prop, is_known in props:
            if prop.kind != PASSENGER:
                opacity = 1.0 if is_known else _UNKNOWN_PROP_OPACITY
                yield from self._create_prop_markers(prop, opacity, counts_by_node[prop.beside])
                counts_by_node[prop.beside] += 1

    def create_label_layer(self) -> Iterator[Primitive]:
        """Yield the names of the nodes, unless there are too many to read."""
        if len(self._motion.places) > _MAX_LABELS:
            return
        unit = self.unit_length
        for name, (x, y) in self._motion.places.items():
            if not (self._is_grid and name in ("start", "goal")):  # These two have symbols.
                yield Label(name, (x, y - 0.34 * unit), 0.16 * unit, styles.SECONDARY_TEXT_COLOUR)

    def create_robot_layer(self, scene: Scene, poses: Sequence[Pose]) -> Iterator[Primitive]:
        """Yield the trails and routes of ``scene``, and then its robots at ``poses``.

        The caller draws the ``Polylines`` below the props, and the rest above the node labels.
        """
        unit = self.unit_length
        robots = list(zip(scene.robots, poses, styles.ROBOT_COLOURS, strict=False))
        for robot, pose, colour in robots:
            yield Polylines("trail", [[*robot.trail, pose.point]], colour)
            if route := robot.prediction.route:
                # The line starts at the destination, so that its dashes do not move with the robot.
                yield Polylines("route", [[*route[::-1], pose.point]], colour)
        for agent, (robot, pose, colour) in enumerate(robots):
            passenger_count = sum(
                prop.kind == PASSENGER and prop.agent == agent for prop, _ in scene.props
            )
            for index in range(passenger_count):
                slot = Pose(pose.x + (0.23 + 0.13 * index) * unit, pose.y - 0.1 * unit, 0.0)
                yield Marker(self._get_symbol_name(PASSENGER), slot, 0.75 * unit)
            if robot.is_absent:
                yield Marker("absent", pose._replace(yaw=0.0), unit, colour)
            else:
                yield Marker("robot", pose, unit, colour)
            if robot.name:
                yield Label(robot.name, (pose.x, pose.y + 0.31 * unit), 0.18 * unit, colour)

    def create_legend(self, primitives: Iterable[Primitive]) -> dict[str, str]:
        """Return the label of each symbol and line style that ``primitives`` use, by name."""
        used_names = {
            primitive.symbol if isinstance(primitive, Marker) else primitive.style
            for primitive in primitives
            if not isinstance(primitive, Label)
        }
        return {
            name: entry.label
            for name, entry in (self.symbols | styles.LINE_STYLES).items()
            if entry.label and name in used_names
        }

    def _get_style(self, kind: str) -> PropStyle:
        return self._prop_styles.get(kind, DEFAULT_PROP_STYLE)

    def _get_symbol_name(self, kind: str) -> str:
        return self._symbol_names.get(kind, "default")

    def _create_prop_markers(self, prop: Prop, opacity: float, slot_index: int) -> Iterator[Marker]:
        """Yield the markers of ``prop``. The props of one node occupy slots in rings around it."""
        pose = prop.pose if self._get_style(prop.kind).is_oriented else prop.pose._replace(yaw=0.0)
        if prop.beside:
            ring_index, bearing_index = divmod(slot_index, len(_SLOT_BEARINGS))
            distance = (0.34 + 0.15 * ring_index) * self.unit_length
            offset = cmath.rect(distance, _SLOT_BEARINGS[bearing_index] + 0.2 * (ring_index % 2))
            pose = Pose(prop.beside[0] + offset.real, prop.beside[1] + offset.imag, 0.0)
        if prop.radius:
            yield Marker("area", pose, prop.radius, styles.AREA_COLOUR, 0.22 * opacity)
        yield Marker(self._get_symbol_name(prop.kind), pose, self.unit_length, opacity=opacity)


def _compute_unit_length(points: Sequence[Point], *, is_grid: bool) -> float:
    """Return a symbol size that grows with the map, but is limited by the spacing of ``points``."""
    extent = float(np.ptp(points, axis=0).max())
    spacing = _compute_median_spacing(points)
    max_length = 1.4 * spacing if is_grid else min(max(0.9 * spacing, extent / 13), 2 * spacing)
    return min(max(extent / _UNITS_PER_MAP_EXTENT, 0.7), max_length)


def _compute_median_spacing(points: Sequence[Point]) -> float:
    """Return the median nearest-neighbour distance over a sample of at most 100 ``points``."""
    positions = np.array([complex(*point) for point in points])
    distances = np.abs(positions[:: len(positions) // 100 + 1, None] - positions)
    return float(np.median(np.where(distances > 0, distances, math.inf).min(axis=1)))


def _find_free_space_corners(occupancy_map: OccupancyMap) -> list[Point]:
    """Return the corners of the bounding box of the free cells, padded to include the walls."""
    is_free = occupancy_map.cells == FREE
    padding_cells = 0.15 / occupancy_map.resolution
    columns, rows = (np.flatnonzero(is_free.any(axis=axis)) for axis in (0, 1))
    return [
        occupancy_map.to_map_frame(column, row)
        for column in (columns[0] - padding_cells, columns[-1] + 1 + padding_cells)
        for row in (rows[0] - padding_cells, rows[-1] + 1 + padding_cells)
    ]
