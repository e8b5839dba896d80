"""``synthesize`` and ``sweep``: policy synthesis from a scenario to its result and files."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from adaptive_robot.core.rng import Stream, derive_stream_key
from adaptive_robot.core.state import Document
from adaptive_robot.errors import InputError, convert_write_errors
from adaptive_robot.fileio.documents import check_replaceable, write_atomically
from adaptive_robot.reports.certificates import PolicyStatistics, get_certificate_notes
from adaptive_robot.scenario.goal_review import format_goal, review_goals
from adaptive_robot.scenario.policies import P_SAT_OPTION
from adaptive_robot.scenario.scenario import Scenario, ensure_loaded
from adaptive_robot.synthesis.certificate import INFEASIBLE
from adaptive_robot.synthesis.episodes import EpisodeRunner, EpisodeSeeds, count_visits
from adaptive_robot.synthesis.methods import (
    EXACT,
    Q_LEARNING,
    SynthesisResult,
    SynthesisSettings,
    synthesize_policy,
)
from adaptive_robot.synthesis.policy_file import create_certificate_document, create_policy_document
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX

FORMAT_VERSION = 1
DEFAULT_P_SATS = (0.1, 0.2, 0.3, 0.4, 0.5)
SWEEP_PLOT_NAMES = ("visits.png", "collisions.png", "returns.png")

_PLOTTED_EPISODE_COUNT = 1000
_FRONTIER_POINT_COUNT = 17
_MAX_P_SAT_COUNT = 12
_MAX_RUN_COUNT = 1000


class _Solution(NamedTuple):
    """The result of one synthesis run, with its task and its certificate."""

    task: PolicyTask
    synthesis: SynthesisResult
    certificate: Document


def synthesize(
    scenario: Scenario | str | Path,
    *,
    p_sat: float | None = None,
    out: str | Path | None = None,
    picture: str | Path | None = None,
    force: bool = False,
    **settings: Any,
) -> Document:
    """Synthesise a policy for a scenario's goals, and certify it.

    Args:
        scenario: A loaded scenario, a file's path, or the name of a built-in scenario.
        p_sat: A risk bound that replaces the scenario's.
        out: The path for the policy file. It is not written if the bounds are infeasible.
        picture: The path for a PNG plot of the policy's behaviour.
        force: Whether to overwrite ``out`` and ``picture`` if they exist.
        **settings: Synthesis options, such as ``method``, ``max_steps`` and ``confidence``.

    Returns:
        The document that ``adaptive-robot synthesize --json`` prints.

    Raises:
        InputError: The scenario or an option is invalid, or a file cannot be written.
    """
    synthesis_settings = SynthesisSettings(**settings)
    scenario = ensure_loaded(scenario).with_p_sat(p_sat)
    paths = [Path(path) for path in (out, picture) if path is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"must differ from --out, but both are '{picture}'", file="--picture")
    _prepare_output_paths(paths, force=force)
    solution = _solve_scenario(scenario, synthesis_settings)
    task, synthesis, certificate = solution
    policy_path = None
    if out is not None and certificate["verdict"] != INFEASIBLE:
        policy_path = str(out)
        policy = create_policy_document(task, synthesis.policy, certificate)
        with convert_write_errors(out):
            write_atomically(Path(out), json.dumps(policy, indent=1))
    if picture is not None:
        from adaptive_robot.reports.policy_plots import plot_policy  # Matplotlib loads slowly.

        image = plot_policy(task.domain, _compute_policy_stats(scenario, solution))
        with convert_write_errors(picture):
            Path(picture).write_bytes(image)
    notes = [
        *scenario.notes,
        *(
            each.note
            for each in review_goals(scenario.preview_mission())
            if each.spec in task.specs
        ),
        *get_certificate_notes(certificate, has_events=bool(scenario.document["events"])),
    ]
    formulas = {spec.name: format_goal(spec) for spec in task.specs}
    details = {"formulas": formulas, "policy": policy_path, "notes": notes}
    return _create_header(scenario) | certificate | details


def sweep(
    scenario: Scenario | str | Path = "passages",
    *,
    p_sats: Sequence[float] = DEFAULT_P_SATS,
    runs: int = 20,
    out: str | Path | None = None,
    **settings: Any,
) -> Document:
    """Compare Q-learning with the best available synthesis method at several risk bounds.

    Args:
        scenario: A loaded scenario, a file's path, or the name of a built-in scenario.
        p_sats: The risk bounds.
        runs: The number of Q-learning runs per bound, each with a different seed. The run with
            the median return is reported.
        out: The directory for the plots, which are named as in ``SWEEP_PLOT_NAMES``.
        **settings: The synthesis options of ``synthesize``, except for ``method``.

    Returns:
        The document that ``adaptive-robot sweep --json`` prints.

    Raises:
        InputError: The scenario or an option is invalid, or a plot exists or cannot be written.
    """
    scenario = ensure_loaded(scenario)
    p_sats = sorted(set(p_sats))
    if not 1 <= len(p_sats) <= _MAX_P_SAT_COUNT:
        message = f"must list between 1 and {_MAX_P_SAT_COUNT} values, not {len(p_sats)}"
        raise InputError(message, file=P_SAT_OPTION)
    if not 1 <= runs <= _MAX_RUN_COUNT:
        raise InputError(f"must be between 1 and {_MAX_RUN_COUNT:,}, not {runs}", file="--runs")
    variants = [scenario.with_p_sat(p_sat) for p_sat in p_sats]
    paths = [] if out is None else [Path(out, name) for name in SWEEP_PLOT_NAMES]
    if existing_path := next(filter(Path.exists, paths), None):
        raise InputError("exists already; choose another directory", file=str(existing_path))
    _prepare_output_paths(paths, force=True)
    q_learning_settings = SynthesisSettings(method=Q_LEARNING, **settings)
    reference_settings = SynthesisSettings(**settings)
    rows = [
        [_compute_median_stats(variant, q_learning_settings, runs) for variant in variants],
        [_compute_median_stats(variant, reference_settings, 1) for variant in variants],
    ]
    if paths:
        from adaptive_robot.reports.policy_plots import plot_sweep  # Matplotlib loads slowly.

        task = scenario.create_policy_task()
        frontier = _compute_frontier(scenario, p_sats) if task.transition_table else []
        for path, image in zip(paths, plot_sweep(task.domain, rows, frontier), strict=True):
            with convert_write_errors(path):
                path.write_bytes(image)
    results = [
        stats.certificate
        | {
            "shown": {"episodes": stats.episode_count, "bad": stats.violation_count},
            "runs": stats.runs,
        }
        for row in rows
        for stats in row
    ]
    return _create_header(scenario) | {"results": results, "notes": list(scenario.notes)}


def _solve_scenario(
    scenario: Scenario, settings: SynthesisSettings, run_index: int = 0
) -> _Solution:
    task = scenario.create_policy_task()
    with scenario.locate_errors():
        synthesis = synthesize_policy(task, settings, scenario.document["seed"] + run_index)
    return _Solution(
        task, synthesis, create_certificate_document(task, synthesis, settings.confidence)
    )


def _compute_median_stats(
    scenario: Scenario, settings: SynthesisSettings, run_count: int
) -> PolicyStatistics:
    """Synthesise ``run_count`` policies, and return the statistics of the median by return."""
    solve_run = functools.partial(_solve_scenario, scenario, settings)
    # Threads suffice, since the compiled kernels release the GIL.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as executor:
        solutions = list(executor.map(solve_run, range(run_count)))
    median = sorted(solutions, key=lambda solution: solution.certificate["return"])[run_count // 2]
    run_summaries = [
        {key: solution.certificate[key] for key in ("verdict", "risk", "success", "return")}
        for solution in solutions
    ]
    return dataclasses.replace(_compute_policy_stats(scenario, median), runs=run_summaries)


def _compute_frontier(scenario: Scenario, p_sats: Sequence[float]) -> list[Document]:
    """Return the certificates of optimal policies over the feasible range of sorted ``p_sats``."""

    def solve_exactly(p_sat: float) -> Document:
        return _solve_scenario(
            scenario.with_p_sat(p_sat), SynthesisSettings(method=EXACT)
        ).certificate

    max_bound = p_sats[-1]
    min_risk = solve_exactly(max_bound)["least_risk"] * (1 + 1e-9)  # It may be rounded down.
    min_bound = min(max(min_risk, p_sats[0]), max_bound)
    # The spacing is quadratic, since the curve is steepest at the lowest bound.
    bounds = min_bound + (max_bound - min_bound) * np.linspace(0, 1, _FRONTIER_POINT_COUNT) ** 2
    return [solve_exactly(bound) for bound in bounds.tolist()]


def _compute_policy_stats(scenario: Scenario, solution: _Solution) -> PolicyStatistics:
    """Simulate the policy of ``solution``, and return the statistics that the plots show."""
    task, synthesis, certificate = solution
    rng = np.random.default_rng(derive_stream_key(scenario.document["seed"], Stream.EPISODES))
    simulator = EpisodeRunner(task, _PLOTTED_EPISODE_COUNT * task.steps)
    episodes = simulator.run_episodes(
        synthesis.policy, EpisodeSeeds.from_generator(rng, _PLOTTED_EPISODE_COUNT)
    )
    return PolicyStatistics(
        certificate=certificate,
        training_visits=synthesis.visit_counts,
        validation_visits=count_visits(episodes, task.domain.state_count),
        episode_count=_PLOTTED_EPISODE_COUNT,
        violation_count=int(episodes.measures[:, FIRST_RISK_INDEX : FIRST_RISK_INDEX + 1].sum()),
        risk_formula=task.bounds[0].event_formula if task.bounds else "",
    )


def _prepare_output_paths(paths: Sequence[Path], *, force: bool) -> None:
    """Check ``paths`` and create their directories, so that errors precede a long synthesis."""
    for path in paths:
        with convert_write_errors(path):
            check_replaceable(path, force=force)
            path.parent.mkdir(parents=True, exist_ok=True)


def _create_header(scenario: Scenario) -> Document:
    return {"format": FORMAT_VERSION, "scenario": scenario.name, "seed": scenario.document["seed"]}
