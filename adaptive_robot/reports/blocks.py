"""The sentences and tables that make up a report, and their formatting as plain text."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from adaptive_robot.core.state import Document
from adaptive_robot.errors import to_printable

_MAX_TERMINAL_ROWS = 30
_MAX_DECIMALS = 6


@dataclass(frozen=True)
class Table:
    """A table of text.

    Attributes:
        title: The heading above it.
        columns: The header of each column.
        rows: The cells of each row.
        label_column_count: The number of leading columns that identify a row and are left-aligned.
            The other columns hold values and are right-aligned.
    """

    title: str
    columns: list[str]
    rows: list[list[str]]
    label_column_count: int = 1


Block = Table | str
"""A table or a paragraph. The terminal and the HTML report show the same blocks."""


def format_blocks(blocks: Iterable[Block]) -> str:
    """Return ``blocks`` as text for a terminal, with long tables truncated.

    Each paragraph takes one line, and each table is surrounded by blank lines.
    """
    parts = (
        to_printable(block)
        if isinstance(block, str)
        else "\n".join(["", *_format_table(block), ""])
        for block in blocks
    )
    return "\n".join(parts).replace("\n\n\n", "\n\n").rstrip()


def format_estimate(estimate: Document, *, percent: bool = True, signed: bool = False) -> list[str]:
    """Return the value of ``estimate`` and its interval, such as ``["50.0%", "44.4 to 55.6%"]``.

    The interval is rounded outward, and a narrower one gets more decimals.

    Args:
        estimate: A document with ``low``, ``high``, and either ``probability`` or ``mean``.
        percent: Whether to multiply the values by 100.
        signed: Whether they are differences, which always get a sign and never a percent sign.
    """
    scale = 100 if percent else 1
    mean_key = "probability" if "probability" in estimate else "mean"
    mean, low, high = (scale * estimate[key] for key in (mean_key, "low", "high"))
    decimals = min(max(1, -math.floor(math.log10(max(high - low, 1e-9)))), _MAX_DECIMALS)
    low = math.floor(round(low * 10**decimals, 6)) / 10**decimals
    high = math.ceil(round(high * 10**decimals, 6)) / 10**decimals
    spec = f"+.{decimals}f" if signed else f".{decimals}f"
    unit = "%" if percent and not signed else ""
    return [f"{mean:{spec}}{unit}", f"{low:{spec}} to {high:{spec}}{unit}"]


def format_estimate_cell(estimate: Document, *, percent: bool = True) -> str:
    """Return ``estimate`` as one table cell, such as ``50.0% (44.4 to 55.6%)``."""
    value, interval = format_estimate(estimate, percent=percent)
    return f"{value} ({interval})"


def format_percentage(fraction: float) -> str:
    """Return ``fraction`` as a percentage with no trailing zeros, such as ``99.95%``."""
    return f"{100 * fraction:.10g}%"


def format_key(key: str) -> str:
    """Return the JSON ``key`` with spaces instead of underscores."""
    return key.replace("_", " ")


def format_count(count: int, noun: str) -> str:
    """Return ``count`` with the singular or plural of ``noun``, such as ``2,000 episodes``."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_goal_readings(formulas: Mapping[str, str]) -> list[str]:
    """Return a paragraph for each goal in ``formulas``, which holds their readings by name."""
    return [f"Goal {name} is read as: {formula}" for name, formula in formulas.items()]


def format_notes(notes: Iterable[str]) -> list[str]:
    """Return each of ``notes`` as a paragraph."""
    return [f"Note: {note}." for note in notes]


def _format_table(table: Table) -> Iterator[str]:
    rows = [
        list(map(to_printable, row)) for row in [table.columns, *table.rows[:_MAX_TERMINAL_ROWS]]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield to_printable(table.title)
    for row in rows:
        cells = (
            cell.ljust(width) if index < table.label_column_count else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield f"  {'   '.join(cells)}".rstrip()
    if (omitted_count := len(table.rows) - _MAX_TERMINAL_ROWS) > 0:
        yield f"  and {omitted_count:,} more rows, which --out and --json include"
