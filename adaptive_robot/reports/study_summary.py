"""Summarizes the result of a validation or a comparison in paragraphs and tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from adaptive_robot.core.state import Document
from adaptive_robot.reports.adaptation import create_adaptation_blocks, create_space_blocks
from adaptive_robot.reports.blocks import (
    Block,
    Table,
    format_count,
    format_estimate,
    format_estimate_cell,
    format_goal_readings,
    format_key,
    format_notes,
    format_percentage,
)
from adaptive_robot.statistics.estimate import FAILS, HOLDS
from adaptive_robot.synthesis.certificate import CERTIFIED
from adaptive_robot.validation.differences import HEAD_TO_HEAD
from adaptive_robot.validation.plan import STOP_ON_LIMIT, STOP_ON_PRECISION, STOP_ON_VERDICTS
from adaptive_robot.validation.study import COMPARISON

_AGREEMENT_TEXTS = {True: "agree with it", False: "contradict it", None: "are not what it assumes"}


def create_summary_blocks(result: Document, deadline_steps: Sequence[int] = ()) -> Iterator[Block]:
    """Yield the summary of a study.

    Args:
        result: The result of the study, as ``--json`` prints it.
        deadline_steps: The steps by which to report the probability of success (``--within``).
    """
    yield _format_headline(result)
    yield from format_goal_readings(result["formulas"])
    if result["episodes"] and result["kind"] == COMPARISON:
        yield from _create_comparison_blocks(result)
    elif result["episodes"]:
        yield from _create_validation_blocks(result, deadline_steps)
    if result["cut_short"]:
        yield f"Cut short: {result['cut_short']}. This reports the episodes done so far."
    if result["depends_on_timing"]:
        yield (
            "This result depends on timing: searches ended at a deadline, so another machine or "
            "another load may give another one."
        )
    yield from format_notes(result["notes"])


def find_failures(result: Document) -> Iterator[tuple[int, Document]]:
    """Yield the index and the result of each case in ``result`` that has a failing episode."""
    cases = [result, *result.get("space", {}).get("combinations", [])]
    return ((index, case) for index, case in enumerate(cases) if case.get("failure"))


def get_differences(pair: Document) -> dict[str, Document]:
    """Return the differences between a ``pair`` of variants, by label.

    A goal is omitted if its difference equals that of mission success.
    """
    differences = {format_key(key): pair[key] for key in ("score", HEAD_TO_HEAD, "finish_step")}
    differences["mission achieved"] = pair["success"]
    for name, difference in pair["goals"].items():
        if difference != pair["success"]:
            differences[f"goal {name}"] = difference
    return differences


def format_pair(pair: Document) -> str:
    """Return the label of a ``pair`` of variants, which are numbered from 1: ``2 less 1``."""
    return f"{pair['of'] + 1} less {pair['against'] + 1}"


def _format_headline(result: Document) -> str:
    episodes = format_count(result["episodes"], "episode")
    if result["kind"] == COMPARISON:
        episodes += " of each variant"
    stopping_reason = _format_stopping_reason(result)
    return f"{result['scenario']}: {episodes} from seed {result['seed']}{stopping_reason}."


def _format_stopping_reason(result: Document) -> str:
    stopped_by = result["stopped_by"]
    precision = f"a precision of {format_percentage(result['precision'] or 0)}"
    if stopped_by == STOP_ON_PRECISION:
        return f", until {precision}"
    if stopped_by == STOP_ON_VERDICTS:
        return ", until its requirements were decided"
    if stopped_by == STOP_ON_LIMIT and result["precision"]:
        return f", too few for {precision}"
    if stopped_by == STOP_ON_LIMIT and result.get("verdict") not in (HOLDS, FAILS):
        return ", too few for a verdict"
    return ""


def _create_validation_blocks(result: Document, deadline_steps: Sequence[int]) -> Iterator[Block]:
    yield _create_estimate_table(result, deadline_steps)
    yield _format_planning_cost(result)
    yield from create_adaptation_blocks([result], ["estimate"])
    if requirements := result.get("requirements"):
        rows = [
            [
                _format_requirement(requirement),
                *format_estimate(requirement),
                requirement["verdict"],
            ]
            for requirement in requirements
        ]
        yield Table("Requirements", ["", "probability", "interval", "verdict"], rows)
    yield from _describe_violations(result)
    if "certificate" in result:
        yield from _describe_certificate_check(result["certificate"], requirements or [])
    if "space" in result:
        yield from create_space_blocks(result["space"])
    if result["tests"] > 1:
        yield (
            f"The significance level is divided among {result['tests']:,} tests: the probability "
            f"that any verdict is wrong is at most {format_percentage(1 - result['confidence'])}."
        )


def _describe_violations(result: Document, location: str = "") -> Iterator[str]:
    episodes = format_count(result["episodes"], "episode")
    for name, count in result["violations"].items():
        yield f"Goal {name} fails{location}: it was violated in {count:,} of {episodes}."


def _create_estimate_table(result: Document, deadline_steps: Sequence[int]) -> Table:
    rows = [["mission achieved", *format_estimate(result["success"])]]
    for step in deadline_steps:
        estimate = _get_estimate_at(result["success_within"], step)
        rows.append([f"achieved by step {step}", *format_estimate(estimate)])
    risk_names = [
        requirement["goal"]
        for requirement in result.get("requirements", [])
        if _is_upper_bound(requirement)
    ]
    for name, estimate in result["goals"].items():
        row_label = f"risk of {name}" if name in risk_names else f"goal {name}"
        rows.append([row_label, *format_estimate(estimate)])
    rows.append(["finish step", *format_estimate(result["finish_step"], percent=False)])
    rows.append(["score", *format_estimate(result["score"])])
    for name, curve in result["curves"].items():
        estimate = _get_estimate_at(curve, result["steps"])
        rows.append([f"{format_key(name)}, at the end", *format_estimate(estimate)])
    columns = ["", "estimate", f"{format_percentage(result['confidence'])} interval"]
    return Table("Estimates", columns, rows)


def _format_planning_cost(result: Document) -> str:
    median, p99 = result["decision_ms"]["median"], result["decision_ms"]["p99"]
    text = f"A decision took {median:.3g} ms at the median and {p99:.3g} ms at the 99th percentile."
    if result["simulated_steps"]:
        text += f" The planner simulated {result['simulated_steps']:,} steps."
    return text


def _describe_certificate_check(
    certificate: Document, requirements: Sequence[Document]
) -> Iterator[str]:
    claim = f"a risk of {certificate['risk']:.4g} and a success of {certificate['success']:.4g}"
    agreement = _AGREEMENT_TEXTS[certificate["agrees"]]
    yield f"The policy's certificate gives {claim}. The episodes {agreement}."
    if any(requirement["verdict"] == CERTIFIED for requirement in requirements):
        yield "So near to a bound, episodes alone cannot decide; the certificate does."
    for reason in certificate["shortfalls"]:
        yield f"Not certified here: {reason}."


def _create_comparison_blocks(result: Document) -> Iterator[Block]:
    variants, confidence = result["variants"], format_percentage(result["confidence"])
    rows = [
        [
            f"{number}: {variant['name']}",
            format_estimate_cell(variant["score"]),
            format_estimate_cell(variant["finish_step"], percent=False),
            format_estimate_cell(variant["success"]),
            f"{variant['decision_ms']['median']:.3g}",
        ]
        for number, variant in enumerate(variants, 1)
    ]
    columns = ["", "score", "finish step", "mission achieved", "ms a decision"]
    yield Table(f"Variants, with {confidence} intervals", columns, rows)
    for number, variant in enumerate(variants, 1):
        yield from _describe_violations(variant, f" in variant {number}")
    yield from create_adaptation_blocks(variants, [str(i + 1) for i in range(len(variants))])
    rows = [
        [
            format_pair(pair),
            name,
            *format_estimate(difference, percent=name != "finish step", signed=True),
            f"{difference['higher']:,} : {difference['lower']:,}",
            _format_significant_direction(difference),
        ]
        for pair in result["differences"]
        for name, difference in get_differences(pair).items()
    ]
    columns = ["", "", "difference", "interval", "higher : lower", "shown to be"]
    yield Table("Differences, in percentage points or steps", columns, rows, label_column_count=2)
    yield (
        f"All {result['intervals']:,} intervals on differences hold together, with {confidence} "
        "confidence. Head to head is the fraction of episodes with a higher score, less the "
        "fraction with a lower one."
    )


def _format_significant_direction(difference: Document) -> str:
    if not difference["shown"]:
        return ""
    return "higher" if difference["mean"] > 0 else "lower"


def _format_requirement(requirement: Document) -> str:
    subject = "mission achieved" if requirement["goal"] is None else requirement["goal"]
    quantity = f"risk of {subject}" if _is_upper_bound(requirement) else f"P({subject})"
    mission = f", worst in mission {requirement['mission']}" if "mission" in requirement else ""
    return f"{quantity} {requirement['comparison']} {requirement['bound']:g}{mission}"


def _is_upper_bound(requirement: Document) -> bool:
    return "<" in requirement["comparison"]


def _get_estimate_at(curve: Document, step: int) -> Document:
    """Return the estimate in ``curve`` at ``step``, or its last one if the curve is shorter."""
    return {key: values[min(step, len(values) - 1)] for key, values in curve.items()}
