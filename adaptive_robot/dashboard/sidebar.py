"""Renders the sidebar of an animation: the goals, the decision, the curves and the timeline."""

from __future__ import annotations

import textwrap

from PIL import Image, ImageDraw

from adaptive_robot.core.state import Document
from adaptive_robot.dashboard import styles
from adaptive_robot.dashboard.rasterizer import FontWeight, draw_text, load_font, split_into_dashes
from adaptive_robot.errors import to_printable

WIDTH, HEIGHT = 300, 500
"""The size of the sidebar in pixels. All coordinates in this module are before supersampling."""

_BACKGROUND_COLOUR = "#f4f6f9"
_MARGIN = 14
_LINE_HEIGHT = 17
_PLOT_HEIGHT = 70
_MAX_LINE_LENGTH = 42
_MAX_VALUE_LENGTH = 28
_MAX_GOALS = 3
_MAX_CANDIDATES = 4
_MAX_SECTION_ROWS = 5


def render_sidebar(frame: Document, supersampling: int) -> Image.Image:
    """Return an image of ``WIDTH`` by ``HEIGHT`` pixels, both multiplied by ``supersampling``.

    Args:
        frame: A result of ``Viewer.create_frame``, which is also what the web page displays.
        supersampling: The integer scale factor.
    """
    sidebar = _Sidebar(frame, supersampling)
    # Each section has a fixed position, so that the layout is stable between frames.
    sidebar.draw_header(top=14)
    sidebar.draw_goals(top=46)
    sidebar.draw_decisions(top=124)
    sidebar.draw_curves(top=240)
    sidebar.draw_timeline(top=388)
    return sidebar.image


class _Sidebar:
    """Draws the sections of one frame on ``image``. ``top`` is a section's y coordinate."""

    def __init__(self, frame: Document, supersampling: int) -> None:
        size = WIDTH * supersampling, HEIGHT * supersampling
        self.image = Image.new("RGB", size, _BACKGROUND_COLOUR)
        self._canvas = ImageDraw.Draw(self.image)
        self._frame = frame
        self._scale = supersampling

    def draw_header(self, top: int) -> None:
        status = self._frame["status"]
        if status == "running":
            modes = {robot["mode"] for robot in self._frame["robots"]} - {"nominal"}
            status = max(modes, default="")  # "stopped" takes precedence over "adapting".
        step = f"step {self._frame['step']}"
        self._draw_row(top, step, status.replace("_", " "), font_size=17, weight="bold")

    def draw_goals(self, top: int) -> None:
        self._draw_heading(top, "goals")
        goals = self._frame["goals"][:_MAX_GOALS]
        for row, goal in enumerate(goals, 1):
            title = f"{goal['kind']} {goal['name']}"
            self._draw_row(top + row * _LINE_HEIGHT, title, goal["status"])
        if len(goals) == 1:
            for row, line in enumerate(textwrap.wrap(goals[0]["formula"], _MAX_LINE_LENGTH)[:2], 2):
                self._draw_row(top + row * _LINE_HEIGHT, line, colour=styles.SECONDARY_TEXT_COLOUR)

    def draw_decisions(self, top: int) -> None:
        robots = [robot for robot in self._frame["robots"] if robot["decision"]]
        if len(robots) == 1:
            self._draw_candidates(top, robots[0]["decision"], robots[0]["remainingRisks"])
            return
        self._draw_heading(top, "decisions")
        for row, robot in enumerate(robots[:_MAX_SECTION_ROWS], 1):
            self._draw_row(top + row * _LINE_HEIGHT, robot["name"], robot["decision"]["action"])

    def draw_curves(self, top: int) -> None:
        curves = self._frame["curves"]
        bottom, width = top + _PLOT_HEIGHT, WIDTH - 2 * _MARGIN
        axis = [complex(_MARGIN, bottom), complex(_MARGIN + width, bottom)]
        self._draw_line(axis, styles.EDGE_COLOUR, ())
        last_step = max(curves["steps"][-1], 1)
        steps = [step for step in curves["steps"] if step <= self._frame["step"]]
        styled_curves = zip(curves["fractions"].items(), styles.CURVE_STYLES, strict=False)
        for row, ((name, fractions), (colour, dashes)) in enumerate(styled_curves):
            points = [
                complex(_MARGIN + width * step / last_step, bottom - _PLOT_HEIGHT * fraction)
                for step, fraction in zip(steps, fractions, strict=False)
            ]
            self._draw_line(points, colour, dashes)
            y = bottom + 6 + row * _LINE_HEIGHT
            legend_line = [complex(_MARGIN, y + 8), complex(_MARGIN + 22, y + 8)]
            self._draw_line(legend_line, colour, dashes)
            indented_name = " " * 8 + name.replace("_", " ")
            self._draw_row(y, indented_name, f"{fractions[len(steps) - 1]:.0%}")

    def draw_timeline(self, top: int) -> None:
        self._draw_heading(top, "latest")
        lines = []
        for entry in self._frame["timeline"]:
            robot_prefix = f"{entry['robotName']} " if entry["robotName"] else ""
            lines += textwrap.wrap(
                f"{entry['step']}: {robot_prefix}{entry['text']}",
                _MAX_LINE_LENGTH,
                subsequent_indent="    ",
                max_lines=2,
                placeholder="…",
            )
        for row, line in enumerate(lines[:_MAX_SECTION_ROWS], 1):
            self._draw_row(top + row * _LINE_HEIGHT, line)

    def _draw_candidates(self, top: int, decision: Document, risks: dict[str, float]) -> None:
        simulation_count = decision["simulationCount"]
        basis = f"{simulation_count:,} simulations" if simulation_count else decision["basis"]
        self._draw_heading(top, "decision", basis)
        rows = [
            (candidate["action"], f"{candidate['value']:,.0f}")
            for candidate in decision["candidates"][:_MAX_CANDIDATES]
        ]
        rows = rows or [(decision["action"], "")]
        rows += [(f"risk left of {goal_name}", f"{risk:.3f}") for goal_name, risk in risks.items()]
        for row, (text, value) in enumerate(rows[:_MAX_SECTION_ROWS], 1):
            weight: FontWeight = "bold" if text == decision["action"] else "normal"
            self._draw_row(top + row * _LINE_HEIGHT, text, value, weight=weight)

    def _draw_heading(self, y: int, title: str, detail: str = "") -> None:
        self._draw_row(y, title.upper(), detail, font_size=10, colour=styles.SECONDARY_TEXT_COLOUR)

    def _draw_row(
        self,
        y: int,
        text: str,
        value: str = "",
        *,
        font_size: int = 12,
        weight: FontWeight = "normal",
        colour: str = styles.TEXT_COLOUR,
    ) -> None:
        """Draw ``text`` left-aligned and ``value`` right-aligned, truncated to fit one row."""
        scale = self._scale
        font = load_font(font_size * scale, weight)
        value = to_printable(value)[:_MAX_VALUE_LENGTH]
        row_length = _MAX_LINE_LENGTH - 2 if weight == "bold" else _MAX_LINE_LENGTH + 2
        text = to_printable(text)[: row_length - len(value)]
        draw_text(self.image, (_MARGIN * scale, y * scale), text, colour, font)
        draw_text(self.image, ((WIDTH - _MARGIN) * scale, y * scale), value, colour, font, "ra")

    def _draw_line(self, points: list[complex], colour: str, dashes: tuple[int, ...]) -> None:
        for dash in split_into_dashes(points, dashes):
            pixels = [(point.real * self._scale, point.imag * self._scale) for point in dash]
            self._canvas.line(pixels, colour, 2 * self._scale)
