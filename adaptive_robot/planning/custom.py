"""Runs a custom planner: a user's function from a ``Situation`` to an action."""

from __future__ import annotations

import inspect
import threading
import weakref
from concurrent.futures import Future, wait
from typing import Any

from adaptive_robot.errors import InputError, add_key_prefix
from adaptive_robot.fileio import plugins
from adaptive_robot.planning.planner_api import Situation
from adaptive_robot.planning.problem import PlanningResult, Problem
from adaptive_robot.planning.settings import PlannerSettings

_POLL_TIMEOUT_SECONDS = 0.004
_MAX_ACTIONS_IN_MESSAGE = 8


def check_custom_planner(reference: str, options: dict[str, Any]) -> None:
    """Raise ``InputError`` unless ``reference`` loads, and accepts a situation and ``options``."""
    with add_key_prefix("strategy"):
        planner = plugins.load_reference(reference)
        if not inspect.signature(planner).parameters:
            raise InputError(
                f"'{reference}' has no parameters; it must take a situation and return an action"
            )
    with add_key_prefix("options"):
        plugins.check_keywords(planner, options, positional_count=1)


class CustomSearch:
    """Gives a custom planner the interface of ``BudgetedSearch``. It ends its search itself.

    ``run_slice`` runs the planner on a background thread. Once this object is garbage-collected,
    the planner is cancelled at its next simulated action.

    Args:
        problem: The decision to make.
        settings: The planner, its options and its budget.
        elapsed_seconds: The part of the deadline that was already spent on building ``problem``.
    """

    can_use_idle_time = False

    def __init__(
        self, problem: Problem, settings: PlannerSettings, elapsed_seconds: float = 0.0
    ) -> None:
        self.problem = problem
        self._settings = settings
        self._situation = Situation(problem, settings, elapsed_seconds)
        self._action: Future[Any] = Future()
        weakref.finalize(self, self._situation._cancelled.set)

    @property
    def simulation_count(self) -> int:
        """The number of simulations so far."""
        return self._situation.simulations

    @property
    def is_finished(self) -> bool:
        """Whether the planner has returned or raised."""
        return self._action.done()

    def run_to_completion(self) -> None:
        """Run the planner on the calling thread until it returns."""
        self._action.set_result(_call_planner(self._settings, self._situation))

    def run_slice(self) -> None:
        """Start the planner's thread if necessary, and wait a few milliseconds for its result."""
        if not (self._action.running() or self._action.done()):
            self._action.set_running_or_notify_cancel()
            # The thread must not reference `self`, or the finalizer would never run.
            arguments = self._action, self._settings, self._situation
            threading.Thread(target=_resolve_future, args=arguments, daemon=True).start()
        wait([self._action], _POLL_TIMEOUT_SECONDS)

    def get_result(self) -> PlanningResult:
        """Return the planner's action.

        Raises:
            InputError: The planner raised an exception, or returned an action that is not allowed.
        """
        situation, action = self._situation, self._action.result()
        if not self.problem.is_allowed(action):
            examples = self.problem.allowed_actions[:_MAX_ACTIONS_IN_MESSAGE]
            names = ", ".join(map(situation.domain.action_name, examples))
            cause = f"returned {action!r}, which is not one of situation.actions ({names})"
            raise InputError(cause, file=self._settings.strategy)
        return PlanningResult(
            int(action), self.simulation_count, situation.steps_played, (), situation.memory
        )


def _call_planner(settings: PlannerSettings, situation: Situation) -> Any:
    with plugins.convert_user_errors(settings.strategy):
        return settings.custom_planner(situation, **settings.options)


def _resolve_future(future: Future[Any], settings: PlannerSettings, situation: Situation) -> None:
    try:
        future.set_result(_call_planner(settings, situation))
    except BaseException as error:
        future.set_exception(error)
