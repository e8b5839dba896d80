"""The ``planner`` section of a scenario."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from adaptive_robot.core.state import Document
from adaptive_robot.fileio.plugins import is_reference, load_reference
from adaptive_robot.fileio.serialization import json_keys


@json_keys(
    strategy="strategy",
    rollout="rollout",
    depth="depth",
    simulation_count="simulations",
    deadline="deadline",
    discount="discount",
    thread_count="threads",
    policy="policy",
    options="options",
)
@dataclass(frozen=True, kw_only=True)
class PlannerSettings:
    """Planner settings. A search stops at ``simulation_count`` or ``deadline``, whichever is first.

    Attributes:
        strategy: ``mcts``, ``cross_entropy``, ``greedy``, ``policy``, or the ``module:attribute``
            of a custom planner.
        rollout: ``guided``, ``learned``, or ``random`` for plain UCT.
        depth: The lookahead of a simulation, in decisions.
        simulation_count: The maximum per decision. Without a deadline, a search is reproducible.
        deadline: The maximum wall-clock time per decision, in seconds.
        discount: The discount factor over the duration of a typical action, so that the effective
            horizon does not depend on the duration of a step.
        thread_count: The number of search threads, which divide the simulations among them.
        policy: The contents of the policy file.
        options: The keyword arguments of a custom planner.
    """

    strategy: str
    rollout: str
    depth: int
    simulation_count: int | None
    deadline: float | None
    discount: float
    thread_count: int = 1
    policy: Document | None = None
    options: Document = field(default_factory=dict)

    @property
    def uses_search(self) -> bool:
        """Whether decisions are based on simulations."""
        return self.strategy not in ("greedy", "policy")

    @property
    def uses_policy(self) -> bool:
        """Whether actions are looked up in a policy that was synthesized offline."""
        return self.strategy == "policy"

    @property
    def is_custom(self) -> bool:
        """Whether the strategy is a custom planner."""
        return is_reference(self.strategy)

    @cached_property
    def custom_planner(self) -> Callable[..., Any]:
        """The custom planner. It is loaded once, so an edit does not affect a running mission."""
        return load_reference(self.strategy)
