"""Draws primitives with Pillow, as ``static/map.js`` does with SVG."""

from __future__ import annotations

import cmath
import functools
import importlib.util
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from PIL import Image, ImageColor, ImageDraw, ImageFont

from adaptive_robot.core.geometry import Point
from adaptive_robot.dashboard import styles
from adaptive_robot.dashboard.scene_graph import Label, Marker, Polylines, Primitive, SceneGraph
from adaptive_robot.errors import to_printable

FontWeight = Literal["normal", "bold"]

_OUTLINE_WIDTH = 0.03  # In symbol units.


class Rasterizer:
    """Draws on an image in map coordinates. Points are complex numbers internally.

    Args:
        image: The RGB image to draw on.
        symbols: The symbols that markers refer to, by name.
        top_left: The map position of the image's top left corner, in metres.
        pixels_per_metre: The scale of the image.
        unit_length: The length in metres of the unit in which line styles are defined.
    """

    def __init__(
        self,
        image: Image.Image,
        symbols: Mapping[str, styles.Symbol],
        top_left: Point,
        pixels_per_metre: float,
        unit_length: float,
    ) -> None:
        self._image = image
        self._canvas = ImageDraw.Draw(image, "RGBA")
        self._symbols = symbols
        self._top_left = complex(*top_left)
        self._pixels_per_metre = pixels_per_metre
        self._unit_length = unit_length

    def draw_walls(self, scene_graph: SceneGraph) -> None:
        """Replace the image's content with the occupancy map of ``scene_graph``, if it has one."""
        occupancy_map, wall_image = scene_graph.occupancy_map, scene_graph.create_wall_image()
        if not (occupancy_map and wall_image):
            return
        # The first pixel and its two neighbours define the affine map from pixels to cells.
        points = (self._top_left + pixel / self._pixels_per_metre for pixel in (0, 1, -1j))
        (x, y), right, down = (
            occupancy_map.to_grid_frame((point.real, point.imag)) for point in points
        )
        matrix = right[0] - x, down[0] - x, x, right[1] - y, down[1] - y, y
        cells_per_pixel = abs(complex(matrix[0], matrix[3]))
        resampling = Image.Resampling.BILINEAR if cells_per_pixel > 1 else Image.Resampling.NEAREST
        self._image.paste(
            wall_image.convert("RGB").transform(
                self._image.size, Image.Transform.AFFINE, matrix, resampling, fillcolor="white"
            )
        )

    def draw_primitives(self, primitives: Iterable[Primitive]) -> None:
        """Draw ``primitives`` in order, so that later ones cover earlier ones."""
        for primitive in primitives:
            if isinstance(primitive, Marker):
                self._draw_marker(primitive)
            elif isinstance(primitive, Polylines):
                self._draw_polylines(primitive)
            else:
                self._draw_label(primitive)

    def _draw_marker(self, marker: Marker) -> None:
        centre = complex(*marker.pose.point)
        transform = cmath.rect(marker.size, marker.pose.yaw)  # It scales and rotates.
        for points, fill, outline in self._symbols[marker.symbol].polygons:
            vertices = [self._to_pixel(centre + transform * complex(*point)) for point in points]
            if outline:
                colour = _to_rgba(outline, marker.opacity)
                width = self._to_pixel_width(_OUTLINE_WIDTH)
                self._canvas.line(vertices + vertices[:2], colour, width, joint="curve")
            self._canvas.polygon(vertices, _to_rgba(fill or marker.colour, marker.opacity))

    def _draw_polylines(self, polylines: Polylines) -> None:
        style = styles.LINE_STYLES[polylines.style]
        # Blend with white beforehand, because a translucent line is darker where it overlaps.
        channels = ImageColor.getrgb(polylines.colour)[:3]
        colour = tuple(255 - round((255 - channel) * style.opacity) for channel in channels)
        width = self._to_pixel_width(style.width)
        pattern = [length * self._unit_length for length in style.dashes]
        for line in polylines.lines:
            for dash in split_into_dashes([complex(*point) for point in line], pattern):
                self._canvas.line(list(map(self._to_pixel, dash)), colour, width, joint="curve")

    def _draw_label(self, label: Label) -> None:
        pixel = self._to_pixel(complex(*label.point))
        font_size = round(label.size * self._pixels_per_metre)
        font, halo_width = load_font(font_size), max(font_size // 7, 1)
        draw_text(
            self._image, pixel, to_printable(label.text), label.colour, font, "mm", halo_width
        )

    def _to_pixel(self, point: complex) -> Point:
        offset = (point - self._top_left) * self._pixels_per_metre
        return offset.real, -offset.imag

    def _to_pixel_width(self, width: float) -> int:
        return max(round(width * self._unit_length * self._pixels_per_metre), 1)


def split_into_dashes(
    points: Sequence[complex], pattern: Sequence[float]
) -> Iterator[Sequence[complex]]:
    """Yield the visible parts of the polyline through ``points``.

    Args:
        points: The vertices of the polyline.
        pattern: The alternating lengths of dashes and gaps. If it is empty, the line is solid.
    """
    if not pattern:
        yield points
        return
    intervals = itertools.cycle(zip(pattern, itertools.cycle((True, False))))
    remaining_length, is_visible = next(intervals)
    for start, end in itertools.pairwise(points):
        position = start
        while position != end:
            offset = end - position
            if abs(offset) <= remaining_length:
                next_position = end
                remaining_length -= abs(offset)
            else:
                next_position = position + offset * remaining_length / abs(offset)
                remaining_length = 0.0
            if is_visible:
                yield position, next_position
            position = next_position
            if not remaining_length:
                remaining_length, is_visible = next(intervals)


def draw_text(
    image: Image.Image,
    pixel: Point,
    text: str,
    colour: str,
    font: ImageFont.FreeTypeFont,
    anchor: str = "la",
    halo_width: int = 0,
) -> None:
    """Draw ``text`` on ``image``.

    Args:
        image: The image to draw on.
        pixel: The position of the text's anchor.
        text: The text.
        colour: The colour of the text.
        font: The font of the text.
        anchor: One of Pillow's text anchors. The default is the top left.
        halo_width: The width in pixels of an outline in the background colour, or 0 for none.
    """
    layers = [(styles.BACKGROUND_COLOUR, halo_width)] if halo_width else []
    for fill, stroke_width in [*layers, (colour, 0)]:
        mask, (left, top) = _render_text_mask(text, font, anchor, stroke_width)
        image.paste(fill, (round(pixel[0]) + left, round(pixel[1]) + top), mask)


# Most texts recur in consecutive frames, and rendering one takes far longer than pasting it.
@functools.lru_cache(maxsize=1024)
def _render_text_mask(
    text: str, font: ImageFont.FreeTypeFont, anchor: str, stroke_width: int
) -> tuple[Image.Image, tuple[int, int]]:
    """Return the alpha mask of ``text``, and the mask's offset in pixels from the anchor."""
    bounding_box = font.getbbox(text, anchor=anchor, stroke_width=stroke_width)
    left, top, right, bottom = map(int, bounding_box)
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, font, anchor, stroke_width=stroke_width)
    return mask, (left, top)


@functools.cache
def load_font(size: int, weight: FontWeight = "normal") -> ImageFont.FreeTypeFont:
    """Return Matplotlib's default font at ``size`` pixels, in the given ``weight``.

    It covers most alphabets and is the same on every machine.
    """
    matplotlib_spec = importlib.util.find_spec("matplotlib")
    assert matplotlib_spec
    directory = Path(str(matplotlib_spec.origin)).with_name("mpl-data") / "fonts" / "ttf"
    name = "DejaVuSans-Bold.ttf" if weight == "bold" else "DejaVuSans.ttf"
    # Debian's Matplotlib uses the system's fonts instead, which Pillow finds by name.
    return ImageFont.truetype(directory / name if directory.is_dir() else name, max(size, 1))


def _to_rgba(colour: str, opacity: float) -> tuple[int, ...]:
    return *ImageColor.getrgb(colour), round(255 * opacity)
