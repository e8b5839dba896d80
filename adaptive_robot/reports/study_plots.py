"""Plots the result of a validation or a comparison."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from adaptive_robot.core.state import Document
from adaptive_robot.reports.adaptation import (
    SpacePivot,
    format_combination,
    get_mode_curves,
    get_outcome_curves,
)
from adaptive_robot.reports.blocks import format_count, format_key, format_percentage
from adaptive_robot.reports.plot_style import (
    COLOURS,
    DARK_GREY,
    FAIL_COLOUR,
    LIGHT_GREY,
    NEUTRAL_COLOUR,
    PASS_COLOUR,
    add_bottom_legend,
    render_png,
    sanitize_label,
)
from adaptive_robot.reports.study_summary import format_pair, get_differences
from adaptive_robot.statistics.estimate import FAILS, HOLDS, UNDECIDED
from adaptive_robot.validation.case import format_case_label, format_value
from adaptive_robot.validation.study import COMPARISON

_LINE_STYLES = ("-", "--", "-.", ":")
_VERDICT_COLOURS = {HOLDS: PASS_COLOUR, UNDECIDED: NEUTRAL_COLOUR, FAILS: FAIL_COLOUR}
_MAX_EVENT_LINES = 20
_MAX_VARIANTS = 25
_MAX_MISSION_SEQUENCES = 4
_MAX_ROWS = 60
_MAX_COLUMNS = 25


def plot_study(result: Document) -> dict[str, bytes]:
    """Return the PNG images that apply to a study's ``result``, by file name without extension."""
    if not result["episodes"]:
        return {}
    plotters: dict[str, Callable[[Document], Figure]]
    if result["kind"] == COMPARISON:
        plotters = {"curves": _plot_variant_curves, "differences": _plot_differences}
    else:
        plotters = {"curves": _plot_validation_curves, "success": _plot_success}
        if "space" in result:
            plotters["space"] = _plot_space
    if _get_mission_sequences(result):
        plotters["missions"] = _plot_mission_sequences
    return {name: render_png(plotter, result) for name, plotter in plotters.items()}


def plot_experiments(results: Sequence[Document]) -> bytes:
    """Return a PNG image with the curves of the validation ``results`` side by side."""
    return render_png(_plot_validation_curves, *results)


def _plot_validation_curves(*results: Document) -> Figure:
    figure = Figure(figsize=(max(7.5, 4.2 * len(results)), 4.2))
    subplots = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axes, result in zip(subplots, results, strict=True):
        _draw_curves(axes, {format_key(name): curve for name, curve in result["curves"].items()})
        _draw_event_lines(axes, result["event_steps"])
        axes.set_title(_format_title(result))
    subplots[0].set_ylabel(f"%, with {format_percentage(results[0]['confidence'])} bands")
    add_bottom_legend(figure, subplots[0], column_count=3)
    return figure


def _plot_success(result: Document) -> Figure:
    figure = Figure(figsize=(7.5, 3.4))
    axes = figure.subplots()
    _draw_curves(axes, {"": result["success_within"]})
    _draw_event_lines(axes, result["event_steps"])
    axes.set_title("The probability that the mission is achieved by each step")
    axes.set_ylabel(f"%, with a {format_percentage(result['confidence'])} band")
    return figure


def _plot_variant_curves(result: Document) -> Figure:
    variants = result["variants"][:_MAX_VARIANTS]
    curve_names = list(variants[0]["curves"])
    figure = Figure(figsize=(4 * len(curve_names), 3.8 + 0.11 * len(variants)))
    subplots = figure.subplots(1, len(curve_names), sharey=True, squeeze=False)[0]
    for axes, name in zip(subplots, curve_names, strict=True):
        curves = {
            f"{number}: {variant['name']}": variant["curves"][name]
            for number, variant in enumerate(variants, 1)
        }
        _draw_curves(axes, curves)
        axes.set_title(format_key(name))
    subplots[0].set_ylabel(f"%, with {format_percentage(result['confidence'])} bands")
    add_bottom_legend(figure, subplots[0], column_count=2)
    return figure


def _get_mission_sequences(result: Document) -> list[Document]:
    """Return the variants of ``result``, or itself, whose episodes are mission sequences."""
    return [variant for variant in result.get("variants", [result]) if "by_mission" in variant]


def _plot_mission_sequences(result: Document) -> Figure:
    sequences = _get_mission_sequences(result)[:_MAX_MISSION_SEQUENCES]
    figure = Figure(figsize=(max(7.5, 1.5 + 4.2 * len(sequences)), 5.2))
    subplots = figure.subplots(2, len(sequences), sharex=True, sharey=True, squeeze=False)
    for (outcome_axes, mode_axes), sequence in zip(subplots.T, sequences, strict=True):
        _draw_curves(outcome_axes, get_outcome_curves(sequence), first_x=1)
        _draw_curves(mode_axes, get_mode_curves(sequence), first_x=1)
        for name, bound in sequence["by_mission"]["risks"].items():
            bound_label = sanitize_label(f"bound of {name}")
            outcome_axes.axhline(100 * bound, color=DARK_GREY, linewidth=1, label=bound_label)
        title = sanitize_label(sequence.get("name") or _format_title(result))
        outcome_axes.set(xlabel="", title=title)
        mode_axes.set(xlabel="mission")
    for row in subplots:
        row[0].set_ylabel(f"% of episodes, {format_percentage(result['confidence'])} bands")
        row[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def _plot_differences(result: Document) -> Figure:
    pairs = result["differences"][:_MAX_ROWS]
    metric_names = ["score", "head to head", "finish step", "mission achieved"]
    figure = Figure(figsize=(12, 1.3 + 0.35 * len(pairs)))
    subplots = figure.subplots(1, len(metric_names), sharey=True)
    for axes, name in zip(subplots, metric_names, strict=True):
        scale, unit = (1, "steps") if name == "finish step" else (100, "percentage points")
        axes.axvline(0, color=LIGHT_GREY, linewidth=1)
        for row, pair in enumerate(pairs):
            difference = get_differences(pair)[name]
            is_significant = difference["shown"]
            colour = COLOURS[0] if is_significant else DARK_GREY
            fill = colour if is_significant else "white"
            interval = [scale * difference["low"], scale * difference["high"]]
            axes.plot(interval, [row, row], color=colour)
            axes.plot(scale * difference["mean"], row, "o", color=colour, markerfacecolor=fill)
        axes.set(title=name, xlabel=unit)
    subplots[0].set_yticks(range(len(pairs)), list(map(format_pair, pairs)))
    subplots[0].set_ylim(len(pairs) - 0.5, -0.5)
    return figure


def _plot_space(result: Document) -> Figure:
    pivot = SpacePivot(result["space"]["combinations"])
    rows, columns = pivot.rows[:_MAX_ROWS], pivot.column_values[:_MAX_COLUMNS]
    row_labels = [
        sanitize_label(format_case_label(row.values).replace(", ", "\n", 1), 120) for row in rows
    ]
    column_labels = [textwrap.fill(sanitize_label(format_value(value)), 12) for value in columns]
    max_line_length = max(len(line) for text in row_labels for line in text.split("\n"))
    width = max(5, 0.6 + 0.08 * max_line_length + 0.95 * len(columns))
    figure = Figure(figsize=(width, 1.1 + 0.55 * len(rows)))
    axes = figure.subplots()
    for y, row in enumerate(rows):
        for x, combination in enumerate(row.combinations[: len(columns)]):
            axes.bar(x, 0.92, 0.95, y - 0.46, color=_VERDICT_COLOURS[combination["verdict"]])
            axes.text(x, y, "\n".join(format_combination(combination)), ha="center", va="center")
    axes.set_xticks(range(len(columns)), column_labels)
    axes.set_yticks(range(len(rows)), row_labels)
    is_truncated = len(rows) < len(pivot.rows) or len(columns) < len(pivot.column_values)
    title = "The adaptation space (a part)" if is_truncated else "The adaptation space"
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.set(xlabel=sanitize_label(pivot.column_key), title=title)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure


def _draw_curves(axes: Any, curves: dict[str, Document], first_x: int = 0) -> None:
    """Draw ``curves`` in percent, with confidence bands. Their x values count from ``first_x``."""
    styles = zip(itertools.cycle(COLOURS), itertools.cycle(_LINE_STYLES))
    for (name, curve), (colour, line_style) in zip(curves.items(), styles, strict=False):
        mean, low, high = 100 * np.array(list(curve.values()))
        x_values = range(first_x, first_x + len(mean))
        axes.fill_between(x_values, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.plot(x_values, mean, line_style, color=colour, label=sanitize_label(name))
    axes.set(xlabel="step", ylim=(-1, 101))
    axes.margins(x=0)
    axes.grid(axis="y", color="#e8eaee")
    axes.set_axisbelow(True)


def _draw_event_lines(axes: Any, event_steps: Sequence[int]) -> None:
    if len(event_steps) <= _MAX_EVENT_LINES:
        for step in event_steps:
            axes.axvline(step, color=LIGHT_GREY, linewidth=1, linestyle=":", zorder=0.5)


def _format_title(result: Document) -> str:
    return f"{sanitize_label(result['scenario'])}, {format_count(result['episodes'], 'episode')}"
