"""Renders the result of a study as a self-contained HTML page."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping, Sequence

import jinja2

from adaptive_robot.core.state import Document
from adaptive_robot.reports.blocks import Block, Table
from adaptive_robot.reports.study_summary import create_summary_blocks, find_failures
from adaptive_robot.validation.case import format_case_label
from adaptive_robot.validation.manifest import MANIFEST_FILE_NAME
from adaptive_robot.validation.provenance import get_versions
from adaptive_robot.validation.study import Study


def render_report(
    study: Study, result: Document, plots: Mapping[str, bytes], deadline_steps: Sequence[int]
) -> str:
    """Return the HTML report of ``study``.

    Args:
        study: The study that was run.
        result: Its result, as ``--json`` prints it.
        plots: The PNG images to embed, by name.
        deadline_steps: The steps by which to report the probability of success (``--within``).
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True
    )
    return environment.get_template("report.html.jinja").render(
        title=f"{study.study_type.capitalize()} of {study.name}",
        verdict=result.get("verdict"),
        summary_blocks=create_summary_blocks(result, deadline_steps),
        plots={name: base64.b64encode(image).decode() for name, image in plots.items()},
        appendix_blocks=_create_appendix_blocks(study, result),
    )


def get_failure_directory(case_index: int) -> str:
    """Return the path of the failing episode of ``case_index``, within the output directory."""
    return f"failures/{case_index}"


def _create_appendix_blocks(study: Study, result: Document) -> Iterator[Block]:
    failure_rows = [
        [
            format_case_label(case_result.get("values", {})) or study.name,
            get_failure_directory(case_index),
            str(case_result["failure"]["seed"]),
        ]
        for case_index, case_result in find_failures(result)
    ]
    if failure_rows:
        columns = ["case", "directory", "seed"]
        yield Table("Failing episodes", columns, failure_rows, label_column_count=2)
    goals = {name: spec for case in study.cases for name, spec in case.goals.items()}
    goal_rows = [[name, spec.kind, spec.formula] for name, spec in goals.items()]
    yield Table("Goals", ["", "to", ""], goal_rows, label_column_count=3)
    version_rows = [[name, version] for name, version in get_versions().items()]
    version_rows += [[path, digest[:16]] for path, digest in study.input_hashes.items()]
    yield Table("Versions, and hashes of the inputs", ["", ""], version_rows, label_column_count=2)
    yield f"To repeat this result: adaptive-robot repeat {MANIFEST_FILE_NAME}"
