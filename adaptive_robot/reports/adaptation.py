"""Reports on adaptation: change detection, mission sequences and the adaptation space."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from adaptive_robot.core.state import Document
from adaptive_robot.reports.blocks import Block, Table, format_estimate_cell
from adaptive_robot.statistics.estimate import FAILS, HOLDS, UNDECIDED
from adaptive_robot.validation.case import format_case_label, format_value
from adaptive_robot.validation.space import is_number

_MAX_MISSION_ROWS = 11
_METRIC_LABELS = {
    "detected": "change detected",
    "delay": "delay to detection, in steps",
    "steps_over_bound": "steps over the bound",
    "false_alarm": "false alarm",
}
_SPACE_VERDICT_TEXTS = {
    HOLDS: "The system adapts to the whole space",
    FAILS: "The system does not adapt to the whole space",
    UNDECIDED: "It is undecided whether the system adapts to the whole space",
}
_LIMIT_VERDICT_TEXTS = {FAILS: "fails", UNDECIDED: "is undecided"}


class PivotRow(NamedTuple):
    """The ``values`` of a row's axes by key, and the result of each of its ``combinations``."""

    values: Document
    combinations: list[Document]


class SpacePivot:
    """Arranges the ``combinations`` of an adaptation space as a pivot table.

    The longest numeric axis gives the columns, so that each row shows the limit of adaptation.

    Attributes:
        column_key: The scenario key of the axis that gives the columns.
        column_values: The values of that axis.
        row_keys: The scenario keys of the other axes.
        rows: A row for each combination of their values.
    """

    def __init__(self, combinations: Sequence[Document]) -> None:
        axes = {key: _get_axis_values(combinations, key) for key in combinations[0]["values"]}

        def rank_axis(key: str) -> tuple[bool, bool, int]:
            return len(axes[key]) > 1, all(map(is_number, axes[key])), len(axes[key])

        self.column_key = max(axes, key=rank_axis)
        self.column_values = axes[self.column_key]
        self.row_keys = [key for key in axes if key != self.column_key]
        rows: dict[str, PivotRow] = {}
        for combination in combinations:
            values = {key: combination["values"][key] for key in self.row_keys}
            rows.setdefault(format_case_label(values), PivotRow(values, [])).combinations.append(
                combination
            )
        self.rows = list(rows.values())


def format_combination(combination: Document) -> tuple[str, ...]:
    """Return the verdict on ``combination``, and the probability in the deciding requirement."""
    if not combination["episodes"]:
        return ("not run",)
    verdict, requirements = combination["verdict"], combination["requirements"]
    # No requirement has that verdict if a policy's certificate decided it.
    matching = (requirement for requirement in requirements if requirement["verdict"] == verdict)
    return verdict, f"{next(matching, requirements[0])['probability']:.0%}"


def create_space_blocks(space: Document) -> Iterator[Block]:
    """Yield the verdicts and the limits in ``space``, the ``space`` entry of a study's result."""
    combinations = space["combinations"]
    pivot = SpacePivot(combinations)
    rows = [
        [format_value(value) for value in row.values.values()]
        + [" ".join(format_combination(combination)) for combination in row.combinations]
        for row in pivot.rows
    ]
    columns = [*pivot.row_keys, *map(format_value, pivot.column_values)]
    yield Table(f"Adaptation space, by {pivot.column_key}", columns, rows, len(pivot.row_keys))
    holding_count = sum(combination["verdict"] == HOLDS for combination in combinations)
    verdict_text = _SPACE_VERDICT_TEXTS[space["verdict"]]
    yield f"{verdict_text}: {holding_count} of {len(combinations)} combinations hold."
    limit_rows = [
        [
            *map(format_value, limit["where"].values()),
            f"holds at {format_value(limit['holds_at'])}",
            f"{_LIMIT_VERDICT_TEXTS[limit['verdict']]} at {format_value(limit['stops_at'])}",
        ]
        for limit in space["limits"]
        if limit["key"] == pivot.column_key
    ]
    if limit_rows:
        columns = [*pivot.row_keys, "", ""]
        yield Table(f"Where it stops, along {pivot.column_key}", columns, limit_rows, len(columns))


def create_adaptation_blocks(
    results: Sequence[Document], column_names: Sequence[str]
) -> Iterator[Block]:
    """Yield the adaptation metrics, unless there was no change, false alarm or mission sequence.

    Args:
        results: The result of a validation, or the variants of a comparison.
        column_names: The table header for each of ``results``.
    """
    all_metrics = [result["adaptation"] for result in results]
    mission_count = max(result.get("missions", 0) for result in results)
    if mission_count:
        yield (
            f"An episode is {mission_count} missions in a row. "
            "Estimates and verdicts are of the last."
        )
    has_change_or_alarm = any(
        metrics[key]["probability"] for metrics in all_metrics for key in ("changed", "false_alarm")
    )
    if mission_count or has_change_or_alarm:
        rows = [
            [metric_label, *(_format_metric(metrics[key]) for metrics in all_metrics)]
            for key, metric_label in _METRIC_LABELS.items()
            if any(metrics[key] for metrics in all_metrics)
        ]
        yield Table("Adaptation", ["", *column_names], rows)
    if any(
        metrics["detected"]["probability"] < metrics["changed"]["probability"]
        for metrics in all_metrics
    ):
        yield "Where a change was not detected, the delay counts up to the episode's end."
    if len(results) == 1 and mission_count:
        yield _create_mission_table(results[0])


def get_outcome_curves(result: Document) -> dict[str, Document]:
    """Return, by label, the success and risk curves over the mission sequence in ``result``."""
    curves = result["by_mission"]
    risk_curves = {f"risk of {name}": curves["goals"][name] for name in curves["risks"]}
    return {"achieved": curves["success"]} | risk_curves


def get_mode_curves(result: Document) -> dict[str, Document]:
    """Return, by label, the curves of the loop's modes over the mission sequence in ``result``."""
    curves = result["by_mission"]
    mode_curves = {mode: curves["modes"][mode] for mode in ("adapting", "stopped")}
    if curves["over_bound"]:
        mode_curves["over the bound"] = curves["over_bound"]
    return mode_curves


def _get_axis_values(combinations: Sequence[Document], key: str) -> list[Any]:
    """Return the distinct values of ``key``. They are compared as text, as some are unhashable."""
    values = (combination["values"][key] for combination in combinations)
    return list({format_value(value): value for value in values}.values())


def _create_mission_table(result: Document) -> Table:
    curves = get_outcome_curves(result) | get_mode_curves(result)
    samples = np.linspace(0, result["missions"] - 1, _MAX_MISSION_ROWS).round().astype(int)
    rows = [
        [str(index + 1), *(f"{curve['probability'][index]:.1%}" for curve in curves.values())]
        for index in np.unique(samples).tolist()
    ]
    return Table("Percentage of episodes, by mission", ["mission", *curves], rows)


def _format_metric(estimate: Document | None) -> str:
    if estimate is None:
        return ""
    return format_estimate_cell(estimate, percent="probability" in estimate)
