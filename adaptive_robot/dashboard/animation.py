"""Exports a recording as an animated GIF, WebP or PNG file."""

from __future__ import annotations

import functools
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from adaptive_robot.core.geometry import Pose
from adaptive_robot.dashboard import sidebar, styles
from adaptive_robot.dashboard.rasterizer import Rasterizer, load_font
from adaptive_robot.dashboard.recording import Recording
from adaptive_robot.dashboard.scene_graph import Marker, Polylines, Primitive, SceneGraph
from adaptive_robot.dashboard.viewer import Viewer
from adaptive_robot.errors import InputError, convert_write_errors

_FORMATS_BY_EXTENSION = {".gif": "gif", ".webp": "webp", ".png": "png"}

_SCENES_PER_SECOND = 4
_MAX_DEFAULT_SECONDS = 24
_FRAME_MS = 80
_LAST_FRAME_MS = 2000
_MAX_SAMPLE_FRAMES = 6  # The palette and the legend are computed from these frames.
_SUPERSAMPLING = 2  # Pillow has no anti-aliasing, so images are drawn larger and then reduced.

# Sizes in pixels.
_MIN_MAP_WIDTH = 480
_MAX_MAP_WIDTH = 620
_LEGEND_HEIGHT = 30
_MAP_HEIGHT = sidebar.HEIGHT - _LEGEND_HEIGHT


def export_animation(viewer: Viewer, path: Path, duration_seconds: float | None) -> int:
    """Write the recording of ``viewer`` as an animation, and return its number of frames.

    Args:
        viewer: The run to export.
        path: The output file. Its extension selects the format.
        duration_seconds: The length of the animation. With ``None``, each scene takes a quarter of
            a second, up to 24 seconds in total.

    Raises:
        InputError: The extension of ``path`` is unsupported, or the file cannot be written.
    """
    image_format = _FORMATS_BY_EXTENSION.get(path.suffix.lower())
    if not image_format:
        expected = ", ".join(_FORMATS_BY_EXTENSION)
        message = f"has the extension {path.suffix!r}; expected one of {expected}"
        raise InputError(message, file=str(path))
    last_index = len(viewer.recording) - 1
    seconds = duration_seconds or min(last_index / _SCENES_PER_SECOND, _MAX_DEFAULT_SECONDS)
    frame_count = round(1000 * seconds / _FRAME_MS) + 1
    scene_times = (
        np.linspace(0, last_index, frame_count).tolist() if frame_count > 1 else [float(last_index)]
    )
    renderer = _AnimationRenderer(viewer, scene_times)
    first_frame, *other_frames = renderer.render_frames(use_palette=image_format == "gif")
    buffer = io.BytesIO()
    first_frame.save(
        buffer,
        image_format,
        save_all=True,
        append_images=other_frames,
        duration=[_FRAME_MS] * (frame_count - 1) + [_LAST_FRAME_MS],
        loop=0,
    )
    with convert_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(buffer.getvalue())
    return frame_count


class _AnimationRenderer:
    """Composes the map, its legend and the sidebar at each of ``scene_times``."""

    def __init__(self, viewer: Viewer, scene_times: list[float]) -> None:
        self._viewer = viewer
        self._scene_times = scene_times
        self._sample_times = scene_times[:: len(scene_times) // _MAX_SAMPLE_FRAMES + 1]
        self._get_cached_panels = functools.lru_cache(1)(self._render_panels)
        self._map_renderer = None
        if viewer.scene_graph:
            self._map_renderer = _MapRenderer(
                viewer.scene_graph, viewer.recording, self._sample_times
            )

    def render_frames(self, *, use_palette: bool) -> Iterator[Image.Image]:
        """Return the frames. A shared palette lets a GIF store only the pixels that change."""
        frames = map(self._render_frame, self._scene_times)
        if not use_palette:
            return frames
        samples = [np.asarray(self._render_frame(scene_time)) for scene_time in self._sample_times]
        palette = Image.fromarray(np.vstack(samples)).quantize(255)
        return (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)

    def _render_frame(self, scene_time: float) -> Image.Image:
        image = self._get_cached_panels(int(scene_time)).copy()
        if self._map_renderer:
            image.paste(self._map_renderer.render_map(scene_time))
        return image

    def _render_panels(self, scene_index: int) -> Image.Image:
        """Return a frame that has the sidebar and the legend, but not yet the map."""
        map_width = self._map_renderer.width if self._map_renderer else 0
        size = map_width + sidebar.WIDTH, sidebar.HEIGHT
        image = Image.new("RGB", size, styles.BACKGROUND_COLOUR)
        panel = sidebar.render_sidebar(self._viewer.create_frame(scene_index), _SUPERSAMPLING)
        image.paste(panel.reduce(_SUPERSAMPLING), (map_width, 0))
        if self._map_renderer:
            image.paste(self._map_renderer.legend, (0, _MAP_HEIGHT))
        return image


class _MapRenderer:
    """Renders the map of a recording.

    Attributes:
        width: The width of the map and of the legend, in pixels.
        legend: An image that explains the symbols and lines that occur at ``sample_times``.
    """

    def __init__(
        self, scene_graph: SceneGraph, recording: Recording, sample_times: Sequence[float]
    ) -> None:
        self._scene_graph = scene_graph
        self._recording = recording
        left, bottom, right, top = scene_graph.bounds
        scale = min(_MAX_MAP_WIDTH / (right - left), _MAP_HEIGHT / (top - bottom))
        self.width = max(round((right - left) * scale), _MIN_MAP_WIDTH)
        centre_x, centre_y = (left + right) / 2, (bottom + top) / 2
        self._create_rasterizer = functools.partial(
            Rasterizer,
            symbols=scene_graph.symbols,
            top_left=(centre_x - self.width / scale / 2, centre_y + _MAP_HEIGHT / scale / 2),
            pixels_per_metre=scale * _SUPERSAMPLING,
            unit_length=scene_graph.unit_length,
        )
        size = self.width * _SUPERSAMPLING, _MAP_HEIGHT * _SUPERSAMPLING
        self._background = Image.new("RGB", size, styles.BACKGROUND_COLOUR)
        rasterizer = self._create_rasterizer(self._background)
        rasterizer.draw_walls(scene_graph)
        rasterizer.draw_primitives(scene_graph.create_graph_layer())
        primitives = [
            primitive
            for scene_time in sample_times
            for primitive in self._create_primitives(int(scene_time))
        ]
        self.legend = self._render_legend(scene_graph.create_legend(primitives))

    def render_map(self, scene_time: float) -> Image.Image:
        """Return the map at the fractional scene index ``scene_time``."""
        image = self._background.copy()
        self._create_rasterizer(image).draw_primitives(self._create_primitives(scene_time))
        return image.reduce(_SUPERSAMPLING)

    def _create_primitives(self, scene_time: float) -> list[Primitive]:
        """Return everything above the background, in drawing order."""
        scene = self._recording.get_scene(int(scene_time))
        poses = self._recording.interpolate_poses(scene_time)
        robot_layer = list(self._scene_graph.create_robot_layer(scene, poses))
        return [
            *(primitive for primitive in robot_layer if isinstance(primitive, Polylines)),
            *self._scene_graph.create_prop_layer(scene),
            *self._scene_graph.create_label_layer(),
            *(primitive for primitive in robot_layer if not isinstance(primitive, Polylines)),
        ]

    def _render_legend(self, labels: dict[str, str]) -> Image.Image:
        """Return one row of samples and ``labels``, scaled down if it is wider than the map."""
        font = load_font(11 * _SUPERSAMPLING)
        scale = 46 * _SUPERSAMPLING  # Pixels per symbol unit.
        entry_widths = (font.getlength(label) + 0.8 * scale for label in labels.values())
        width = max(round(sum(entry_widths) + 0.2 * scale), self.width * _SUPERSAMPLING)
        height = _LEGEND_HEIGHT * _SUPERSAMPLING
        image = Image.new("RGB", (width, height), styles.BACKGROUND_COLOUR)
        top_left = 0, height / scale / 2
        rasterizer = Rasterizer(image, self._scene_graph.symbols, top_left, scale, unit_length=1.0)
        colour = styles.ROBOT_COLOURS[0]
        x = 0.4
        for name, label in labels.items():
            if name in styles.LINE_STYLES:
                line = [(x - 0.2, 0), (x + 0.2, 0)]
                rasterizer.draw_primitives([Polylines(name, [line], colour)])
            else:
                rasterizer.draw_primitives([Marker(name, Pose(x, 0, 0), 1.0, colour)])
            text_position = (x + 0.3) * scale, height / 2
            ImageDraw.Draw(image).text(text_position, label, styles.TEXT_COLOUR, font, "lm")
            x += 0.8 + font.getlength(label) / scale
        return image.resize((self.width, height * self.width // width), Image.Resampling.BOX)
