"""Reports whether recorded runs are consistent with the rates that their scenario assumes."""

from __future__ import annotations

from collections.abc import Iterator

from adaptive_robot.core.state import Document
from adaptive_robot.reports.blocks import (
    Block,
    Table,
    format_count,
    format_notes,
    format_percentage,
)


def create_feedback_blocks(result: Document) -> Iterator[Block]:
    """Yield the report on ``result``, which ``feedback`` returned."""
    yield f"Read {format_count(result['steps'], 'step')} of {format_count(result['runs'], 'run')}."
    rows = [_format_row(key, assumption) for key, assumption in result["assumptions"].items()]
    yield Table("Assumptions", ["", "scenario", "estimate", "interval", "from", ""], rows)
    confidence = format_percentage(result["confidence"])
    yield f"All these intervals hold together, with {confidence} confidence."
    if duration := result["move_seconds"]:
        yield (
            f"A move took {duration['mean']:.1f} s on average ({duration['low']:.1f} to "
            f"{duration['high']:.1f} s), and the model gave it {duration['planned']:.1f} s."
        )
    yield from format_notes(result["notes"])


def _format_row(key: str, assumption: Document) -> list[str]:
    estimate, interval, verdict = "", "", "no evidence"
    if assumption["count"]:
        estimate = f"{assumption['estimate']:.3g}"
        interval = f"{assumption['low']:.3g} to {assumption['high']:.3g}"
        verdict = "contradicted" if assumption["contradicted"] else "consistent"
    sample_size = format_count(assumption["count"], assumption["unit"])
    return [key, f"{assumption['assumed']:g}", estimate, interval, sample_size, verdict]
