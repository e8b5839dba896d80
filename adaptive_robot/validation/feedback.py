"""Tests a scenario's assumed rates against recorded runs, and corrects those that are wrong."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from adaptive_robot.core.state import Document
from adaptive_robot.domains.registry import DOMAINS, create_rate_estimator
from adaptive_robot.errors import InputError, convert_write_errors
from adaptive_robot.fileio.documents import (
    check_replaceable,
    dump_yaml,
    read_json,
    write_atomically,
)
from adaptive_robot.fileio.json_schema import validate_document
from adaptive_robot.scenario.schema import get_scenario_schema
from adaptive_robot.statistics.observations import ParameterEstimate
from adaptive_robot.validation.plan import StudyPlan
from adaptive_robot.validation.recorded_run import RecordedRun

FORMAT_VERSION = 1


def feedback(
    runs: Iterable[str | Path],
    out: str | Path | None = None,
    *,
    confidence: float = 0.95,
    force: bool = False,
) -> Document:
    """Test a scenario's assumptions against runs that were recorded with that scenario.

    Args:
        runs: The run directories.
        out: The path for a copy of the scenario, with estimates for contradicted assumptions.
        confidence: The probability that no correct assumption is reported as contradicted.
        force: Whether to overwrite ``out`` if it exists.

    Returns:
        The document that ``adaptive-robot feedback --json`` prints.

    Raises:
        InputError: A run is invalid or unsupported, the runs' assumptions differ, or ``out``
            cannot be written.
    """
    alpha = StudyPlan(confidence=confidence).alpha
    if out is not None:
        check_replaceable(Path(out), force=force)
    recorded_runs = _read_runs(runs)
    first_run = recorded_runs[0]
    estimator = create_rate_estimator(first_run.instance_document)
    _check_same_assumptions(recorded_runs, estimator.assumptions)
    for run in recorded_runs:
        agent_config = run.mission.agent_config
        estimator.add_run(
            run.instance_document, agent_config.domain, agent_config.profile, run.read_steps()
        )
    if not estimator.step_count:
        message = "has no complete step that this release can read"
        raise InputError(message, file=str(first_run.directory.journal.path))
    world = first_run.instance_document["world"]
    observations = estimator.estimate_assumptions(alpha)
    result = {
        "format": FORMAT_VERSION,
        "runs": len(recorded_runs),
        "steps": estimator.step_count,
        "confidence": confidence,
        "assumptions": {
            f"world.{name}": _evaluate_assumption(world[name], observations[name])
            for name in estimator.assumptions
        },
        "move_seconds": estimator.estimate_move_seconds(world, alpha),
        "notes": estimator.get_notes(),
    }
    if out is not None:
        _write_corrected_scenario(Path(out), first_run, result)
    return result


def _read_runs(paths: Iterable[str | Path]) -> list[RecordedRun]:
    """Return one run for each distinct directory in ``paths``."""
    if isinstance(paths, str | Path):
        paths = [paths]
    runs = [RecordedRun(Path(path), _check_domain) for path in paths]
    if not runs:
        raise InputError("feedback needs at least one run directory")
    for run in runs:
        if run.mission.agent_config.team:
            message = f"feedback supports only a single robot, not {len(run.mission.agent_configs)}"
            raise InputError(message, file=str(run.directory.scenario_path))
    return list({run.directory.path.resolve(): run for run in runs}.values())


def _check_domain(domain: object) -> None:
    supported = [name for name, entry in DOMAINS.items() if entry.rate_estimator]
    if domain not in supported:
        raise InputError(
            f"feedback supports only the domains {' and '.join(supported)}, not '{domain}'"
        )


def _check_same_assumptions(runs: Sequence[RecordedRun], assumptions: Sequence[str]) -> None:
    first_document, first_path = runs[0].instance_document, runs[0].directory.path
    keys = list(assumptions)
    # On a random graph, the step duration depends on the seed.
    if "random" not in _read_source_document(runs[0])["world"]["map"]:
        keys.append("step_seconds")
    for run in runs:
        document, file = run.instance_document, str(run.directory.scenario_path)
        if document["domain"] != first_document["domain"]:
            message = (
                f"is {document['domain']}, but {first_document['domain']} in {first_path}; "
                "all runs must have the same scenario"
            )
            raise InputError(message, key=("domain",), file=file)
        for key in keys:
            value, expected = document["world"][key], first_document["world"][key]
            if value != expected:
                message = (
                    f"is {value:g}, but {expected:g} in {first_path}; "
                    "all runs must have the same assumptions"
                )
                raise InputError(message, key=("world", key), file=file)


def _evaluate_assumption(assumed: float, observed: ParameterEstimate) -> Document:
    estimate = observed.estimate
    entry = {"assumed": assumed, "count": observed.sample_count, "unit": observed.unit}
    if estimate is None:
        return entry | {"estimate": None, "low": None, "high": None, "contradicted": False}
    is_contradicted = observed.rejects_value(assumed)
    return entry | estimate.to_document("estimate") | {"contradicted": is_contradicted}


def _read_source_document(run: RecordedRun) -> Document:
    """Return the scenario that ``run`` was sampled from, or else its instance document."""
    path = run.directory.original_scenario_path
    source = read_json(path if path.exists() else run.directory.scenario_path)
    with source.add_error_location():
        validate_document(source.data, get_scenario_schema(run.instance_document["domain"]))
    document: Document = source.data
    return document


def _write_corrected_scenario(path: Path, run: RecordedRun, result: Document) -> None:
    document = _read_source_document(run)
    lines = [f"# Checked against {result['steps']:,} recorded steps by adaptive-robot feedback."]
    for key, entry in result["assumptions"].items():
        if entry["contradicted"]:
            document["world"][key.removeprefix("world.")] = float(f"{entry['estimate']:.3g}")
            document.get("planner", {}).pop("policy", None)  # It assumes the old value.
            interval = f"{entry['low']:.3g} to {entry['high']:.3g}"
            lines.append(f"# {key} was {entry['assumed']:g}, but the runs show {interval}.")
    with convert_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, "\n".join([*lines, dump_yaml(document)]))
