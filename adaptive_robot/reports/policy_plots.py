"""Plots policies: their state visits, their violation counts, and their return against risk."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure

from adaptive_robot.core.finite_domain import WALL, FiniteDomain
from adaptive_robot.core.state import Document, IntArray
from adaptive_robot.reports.certificates import PolicyStatistics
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
from adaptive_robot.statistics.binomial import estimate_binomial_proportion
from adaptive_robot.synthesis.certificate import CERTIFIED, INFEASIBLE

_VISIT_COLOURMAP = LinearSegmentedColormap.from_list(
    "visits", ["#ffffff", "#9fcdea", COLOURS[0], "#00304d"]
).with_extremes(bad="#8a8f99")
_MAX_LANDMARKS = 64

_SweepRows = Sequence[Sequence[PolicyStatistics]]
"""The policies of a sweep, with a row for each method and a column for each ``p_sat``."""


def plot_policy(domain: FiniteDomain, policy: PolicyStatistics) -> bytes:
    """Return a PNG image of the state visits and the violation count of ``policy``."""
    return render_png(_plot_single_policy, domain, policy)


def plot_sweep(domain: FiniteDomain, rows: _SweepRows, frontier: Sequence[Document]) -> list[bytes]:
    """Return PNG images of a sweep's state visits, violation counts and returns, in that order.

    Args:
        domain: The domain of the policies.
        rows: The policies, with a row for each method and a column for each ``p_sat``.
        frontier: The certificates of the optimal policies at more values of ``p_sat``.
    """
    return [
        render_png(_plot_visits, domain, rows),
        render_png(_plot_violation_counts, rows),
        render_png(_plot_returns, rows, frontier),
    ]


def _plot_single_policy(domain: FiniteDomain, policy: PolicyStatistics) -> Figure:
    visits_by_title = {} if policy.training_visits is None else {"Training": policy.training_visits}
    visits_by_title[f"Validation, {policy.episode_count:,} episodes"] = policy.validation_visits
    widths = [4.6] * len(visits_by_title)
    if policy.risk_formula:
        widths.append(2.4)
    figure = Figure(figsize=(max(sum(widths), 6.5), 4.6))
    subplots = figure.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0]
    for axes, (title, visits) in zip(subplots, visits_by_title.items(), strict=False):
        if image := _draw_visits(axes, domain, visits):
            figure.colorbar(image, ax=axes, label="visits", shrink=0.7)
        axes.set_title(title)
    if policy.risk_formula:
        _draw_violation_bars(subplots[-1], [policy])
        add_bottom_legend(figure, subplots[-1], column_count=4)
    caption = _format_caption(policy.certificate, separator=", ")
    figure.suptitle(f"{policy.certificate['method']}: {caption}", x=0.01, ha="left")
    return figure


def _plot_visits(domain: FiniteDomain, rows: _SweepRows) -> Figure:
    plot_rows = []
    for policies in rows:
        if policies[0].training_visits is not None:
            plot_rows.append((policies, "training"))
        plot_rows.append((policies, "validation"))
    column_count = len(rows[0])
    figure = Figure(figsize=(max(0.6 + 2.3 * column_count, 6), 0.4 + 2.9 * len(plot_rows)))
    subplots = figure.subplots(len(plot_rows), column_count, squeeze=False)
    for row_axes, (policies, phase) in zip(subplots, plot_rows, strict=True):
        for axes, policy in zip(row_axes, policies, strict=True):
            if phase == "training":
                assert policy.training_visits is not None
                _draw_visits(axes, domain, policy.training_visits)
            else:
                _draw_visits(axes, domain, policy.validation_visits)
                axes.set_xlabel(_format_caption(policy.certificate, separator="\n"), fontsize=9)
        row_axes[0].set_ylabel(f"{policies[0].certificate['method']}, {phase}")
    for axes, policy in zip(subplots[0], rows[0], strict=True):
        axes.set_title(f"p_sat {policy.certificate['p_sat']:g}", loc="center")
    figure.suptitle("Visits to each state: the darker, the more", x=0.01, ha="left")
    return figure


def _plot_violation_counts(rows: _SweepRows) -> Figure:
    figure = Figure(figsize=(max(2 + 1.5 * len(rows[0]), 7), 4.2))
    subplots = figure.subplots(1, len(rows), sharey=True)
    for axes, policies in zip(subplots, rows, strict=True):
        _draw_violation_bars(axes, policies)
        axes.set_title(policies[0].certificate["method"])
        axes.label_outer()
    add_bottom_legend(figure, subplots[0], column_count=4)
    return figure


def _plot_returns(rows: _SweepRows, frontier: Sequence[Document]) -> Figure:
    figure = Figure(figsize=(11.5, 3.9))
    subplots = figure.subplots(1, 3)
    bounds = [policy.certificate["p_sat"] for policy in rows[0]]
    min_risk = rows[-1][0].certificate["least_risk"]
    for axes, key in zip(subplots, ("return", "risk", "success"), strict=True):
        if min_risk > bounds[0]:
            infeasible_range = bounds[0], min(min_risk, bounds[-1])
            axes.axvspan(*infeasible_range, color=NEUTRAL_COLOUR, label="infeasible")
        axes.plot(*_get_coordinates(_select_feasible(frontier), key), color=COLOURS[0])
        for policies, colour, marker in zip(reversed(rows), COLOURS, "os", strict=False):
            _draw_method_points(axes, policies, key, colour, marker)
        axes.set(title=key, xlabel="p_sat", xticks=bounds)
    risk_axes = subplots[1]
    risk_axes.plot(bounds, bounds, ":", color=DARK_GREY, linewidth=1, label="the bound")
    for axes in subplots:
        axes.set_ylim(0, 1.06 * axes.dataLim.ymax or 1)
    add_bottom_legend(figure, risk_axes, column_count=6)
    return figure


def _draw_method_points(
    axes: Any, policies: Sequence[PolicyStatistics], key: str, colour: str, marker: str
) -> None:
    """Draw the value ``key`` of one method's ``policies``. Uncertified ones get hollow markers."""
    if len(policies[0].runs) > 1:
        points = [
            (policy.certificate["p_sat"], run[key]) for policy in policies for run in policy.runs
        ]
        axes.plot(*zip(*points, strict=True), ".", color=colour, alpha=0.4, label="each run")
    feasible = _select_feasible([policy.certificate for policy in policies])
    certified = [certificate for certificate in feasible if certificate["verdict"] == CERTIFIED]
    uncertified = [certificate for certificate in feasible if certificate["verdict"] != CERTIFIED]
    for certificates, status, fill in (
        (certified, "certified", colour),
        (uncertified, "not certified", "white"),
    ):
        if certificates:
            axes.plot(
                *_get_coordinates(certificates, key),
                marker,
                color=colour,
                markerfacecolor=fill,
                label=f"{certificates[0]['method']}, {status}",
                clip_on=False,
            )


def _draw_visits(axes: Any, domain: FiniteDomain, visits: IntArray) -> Any:
    """Draw a heat map and return its image. With no grid layout, draw a histogram instead."""
    if (layout := domain.layout) is None:
        axes.stairs(visits, np.arange(len(visits) + 1) - 0.5, fill=True, color=COLOURS[0])
        axes.set(xlabel="state", ylabel="visits")
        return None
    norm = PowerNorm(0.5, 0, max(int(visits.max()), 1))  # This keeps rarely visited cells visible.
    cell_visits = np.ma.masked_array(visits[layout], layout == WALL)
    image = axes.imshow(cell_visits, cmap=_VISIT_COLOURMAP, norm=norm, interpolation="nearest")
    if len(domain.landmarks) <= _MAX_LANDMARKS:
        circle = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": DARK_GREY}
        for state_index, letter in domain.landmarks.items():
            row, column = np.argwhere(layout == state_index)[0]
            text = sanitize_label(letter)
            axes.text(column, row, text, ha="center", va="center", size=8, bbox=circle)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    axes.spines[:].set_edgecolor(LIGHT_GREY)
    return image


def _draw_violation_bars(axes: Any, policies: Sequence[PolicyStatistics]) -> None:
    """Draw a stacked bar of the episodes with and without a violation, for each of ``policies``."""
    x_values, episode_count = np.arange(len(policies)), policies[0].episode_count
    counts = np.array([policy.violation_count for policy in policies])
    bounds = [policy.certificate["p_sat"] for policy in policies]
    axes.bar(
        x_values, counts, 0.7, color=FAIL_COLOUR, label=sanitize_label(policies[0].risk_formula, 40)
    )
    safe_counts = episode_count - counts
    axes.bar(x_values, safe_counts, 0.7, bottom=counts, color=PASS_COLOUR, label="free of it")
    mean, low, high = episode_count * np.array(
        estimate_binomial_proportion(counts, episode_count, 0.05)
    )
    errors = mean - low, high - mean
    axes.errorbar(x_values + 0.25, mean, errors, fmt="none", color=COLOURS[1], label="95% interval")
    bound_counts = np.multiply(bounds, episode_count)
    axes.hlines(bound_counts, x_values - 0.42, x_values + 0.42, color=DARK_GREY, label="the bound")
    for x, count, bound in zip(x_values, counts.tolist(), bounds, strict=True):
        y = _compute_label_height(count / episode_count, bound) * episode_count
        axes.text(x, y, f"{count:,}", ha="center", va="bottom")
        axes.text(x, 0.985 * episode_count, f"{episode_count - count:,}", ha="center", va="top")
    axes.set_xticks(x_values, [f"{bound:g}" for bound in bounds])
    axes.set(xlabel="p_sat", ylabel="episodes", ylim=(0, episode_count))


def _compute_label_height(violation_fraction: float, bound: float) -> float:
    """Return a fraction of the bar's height at which a label crosses neither of the two levels."""
    lower, upper = sorted((violation_fraction, bound))
    if lower > 0.08:
        return 0.015
    return 0.025 + (upper if upper < 0.2 else lower)


def _select_feasible(certificates: Sequence[Document]) -> list[Document]:
    return [certificate for certificate in certificates if certificate["verdict"] != INFEASIBLE]


def _get_coordinates(certificates: Sequence[Document], key: str) -> tuple[list[float], list[float]]:
    bounds = [certificate["p_sat"] for certificate in certificates]
    return bounds, [certificate[key] for certificate in certificates]


def _format_caption(certificate: Document, separator: str) -> str:
    values = f"risk {certificate['risk']:.3f}, success {certificate['success']:.2f}"
    return f"{certificate['verdict']}{separator}{values}"
