"""The ``repeat`` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from adaptive_robot.cli.options import PATH_TYPE
from adaptive_robot.cli.study_options import (
    execution_options,
    exit_with_result,
    get_text_printer,
    run_and_print_study,
)
from adaptive_robot.errors import to_printable


@click.command("repeat")
@click.argument("manifest", type=PATH_TYPE)
@execution_options
def repeat(manifest: Path, as_json: bool, **options: Any) -> None:
    """Repeat a validation or a comparison from its manifest.

    MANIFEST is the manifest.json that --out wrote, or its directory. No other file is needed,
    except for custom code. The exit status is 0 if every episode has its recorded outcome, and
    otherwise 1.
    """
    # Lazy imports keep --help fast.
    from adaptive_robot.api.validation import ExecutionOptions
    from adaptive_robot.validation.manifest import explain_mismatch, read_manifest

    study, stored_manifest = read_manifest(manifest)
    echo = get_text_printer(as_json)
    repetition = run_and_print_study(
        study,
        ExecutionOptions(progress=True, **options),
        echo=echo,
        counts=stored_manifest["episodes"],
    )
    is_same = repetition.digest == stored_manifest["digest"]
    if is_same:
        echo("Every episode came out as it did before.")
    else:
        cause = explain_mismatch(stored_manifest, study, repetition)
        echo(to_printable(f"The episodes differ from those before: {cause}."))
    exit_with_result(
        repetition.document | {"repeated": is_same}, as_json=as_json, is_success=is_same
    )
