"""Creates a strategy's search, and runs it in time slices until its budget is exhausted."""

from __future__ import annotations

import math
from typing import Protocol

from adaptive_robot.compilation import can_compile
from adaptive_robot.compilation.primitives import get_monotonic_time
from adaptive_robot.core.state import Document
from adaptive_robot.errors import InputError
from adaptive_robot.fileio.plugins import is_reference
from adaptive_robot.planning.constrained_mcts import ConstrainedMcts
from adaptive_robot.planning.cross_entropy import CrossEntropySearch
from adaptive_robot.planning.custom import CustomSearch, check_custom_planner
from adaptive_robot.planning.mcts import MAX_TREE_NODES, Mcts
from adaptive_robot.planning.problem import PlanningResult, Problem
from adaptive_robot.planning.settings import PlannerSettings

SLICE_SECONDS = 0.004
UNCOMPILED_DEADLINE_SECONDS = 0.1
"""The default deadline without Numba, where 1,000 simulations would stall the robot for seconds."""

_BLOCKING_SLICE_SECONDS = 0.2  # Compiled code does not handle SIGINT, so it must return regularly.
_FINALIZATION_SECONDS = 0.00015  # Reserved for computing the result.
_UNLIMITED_SIMULATIONS = 1 << 60


class Search(Protocol):
    """An anytime search. Its result depends on the total simulation count, not on the slicing.

    Attributes:
        problem: The decision to make.
        simulation_count: The number of simulations so far.
        training_fraction: The fraction of a deadline after which ``finish_training`` is due. It is
            0 if the training phase is over or there is none.
    """

    problem: Problem
    simulation_count: int
    training_fraction: float

    @property
    def is_compiled(self) -> bool:
        """Whether the search runs as machine code."""

    def run(self, simulation_count: int, end_time: float = math.inf) -> None:
        """Run up to ``simulation_count`` more simulations.

        Stop after the first one that ends past ``end_time``, in seconds on the monotonic clock.
        """

    def finish_training(self) -> None:
        """End the phase that improves the rollout policy."""

    def get_result(self) -> PlanningResult:
        """Return the best action so far."""


def create_search(problem: Problem, settings: PlannerSettings) -> Search:
    """Return the search of the built-in strategy in ``settings`` for ``problem``."""
    if problem.risk_budget is not None:
        return ConstrainedMcts(problem, settings)
    return (Mcts if settings.strategy == "mcts" else CrossEntropySearch)(problem, settings)


def check_settings(planner: Document) -> None:
    """Raise ``InputError`` if the keys of a scenario's ``planner`` section are incompatible."""
    if is_reference(planner["strategy"]):
        check_custom_planner(planner["strategy"], planner.get("options", {}))
    elif planner["strategy"] == "cross_entropy" and planner["rollout"] == "learned":
        raise InputError(
            "'learned' requires the strategy mcts; with cross_entropy, use 'guided' or 'random'",
            key=("rollout",),
        )


def depends_on_timing(settings: PlannerSettings) -> bool:
    """Return whether decisions under ``settings`` can vary with the speed of the machine."""
    return settings.uses_search and _get_deadline_seconds(settings) < math.inf


def _get_deadline_seconds(settings: PlannerSettings) -> float:
    needs_no_deadline = settings.is_custom or can_compile()
    return settings.deadline or (math.inf if needs_no_deadline else UNCOMPILED_DEADLINE_SECONDS)


class BudgetedSearch:
    """Runs a built-in search in time slices, between which the caller can do other work.

    Args:
        problem: The decision to make.
        settings: The strategy and its budget.
        elapsed_seconds: The part of the deadline that was already spent on building ``problem``.
    """

    def __init__(
        self, problem: Problem, settings: PlannerSettings, elapsed_seconds: float = 0.0
    ) -> None:
        start_time = get_monotonic_time()
        self.problem = problem
        self._search = create_search(problem, settings)
        self._max_simulations = settings.simulation_count or _UNLIMITED_SIMULATIONS
        self._max_seconds = _get_deadline_seconds(settings) - _FINALIZATION_SECONDS
        self._elapsed_seconds = elapsed_seconds + get_monotonic_time() - start_time

    @property
    def simulation_count(self) -> int:
        """The number of simulations so far."""
        return self._search.simulation_count

    @property
    def is_finished(self) -> bool:
        """Whether the simulation count or the deadline of this decision has been reached."""
        return (
            self.simulation_count >= self._max_simulations
            or self._elapsed_seconds >= self._max_seconds
        )

    @property
    def can_use_idle_time(self) -> bool:
        """Whether more simulations would help. The deadline does not apply while driving."""
        return self.simulation_count < min(self._max_simulations, MAX_TREE_NODES)

    def run_to_completion(self) -> None:
        """Block until the budget is exhausted."""
        while not self.is_finished:
            self.run_slice(_BLOCKING_SLICE_SECONDS)

    def run_slice(self, seconds: float = SLICE_SECONDS) -> None:
        """Search for at most ``seconds``, plus the duration of one simulation."""
        start_time, search = get_monotonic_time(), self._search
        phase_seconds = self._max_seconds * (search.training_fraction or 1)
        seconds_left = phase_seconds - self._elapsed_seconds
        if seconds_left <= 0 and search.training_fraction:
            search.finish_training()
        else:
            end_time = start_time + (min(seconds, seconds_left) if seconds_left > 0 else seconds)
            search.run(self._max_simulations - search.simulation_count, end_time)
        self._elapsed_seconds += get_monotonic_time() - start_time

    def get_result(self) -> PlanningResult:
        """Return the best action so far."""
        return self._search.get_result()


def create_budgeted_search(
    problem: Problem, settings: PlannerSettings, elapsed_seconds: float
) -> BudgetedSearch | CustomSearch:
    """Return a built-in or custom search that has used ``elapsed_seconds`` of its deadline."""
    return (CustomSearch if settings.is_custom else BudgetedSearch)(
        problem, settings, elapsed_seconds
    )
