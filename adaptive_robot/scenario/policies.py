"""Loads or synthesises a scenario's policy, and checks the scenario's risk bounds."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from adaptive_robot.core.finite_domain import FiniteDomain
from adaptive_robot.core.state import Document, Rates
from adaptive_robot.errors import InputError, add_key_prefix
from adaptive_robot.fileio import resources
from adaptive_robot.fileio.documents import Source
from adaptive_robot.fileio.serialization import to_document
from adaptive_robot.goals.bounds import get_risk_bounds
from adaptive_robot.goals.goal import ACHIEVE, MAINTAIN, GoalSpec, build_goal
from adaptive_robot.planning.deadlines.clauses import has_steered_clauses
from adaptive_robot.scenario.goals import GoalSelection
from adaptive_robot.scenario.mission import AgentConfig, Mission
from adaptive_robot.synthesis import policy_file
from adaptive_robot.synthesis.methods import SynthesisSettings, is_tractable, synthesize_policy
from adaptive_robot.synthesis.task import PolicyTask

P_SAT_OPTION = "--p-sat"

# Variants of a scenario that differ only in these keys have the same policy.
_IGNORED_KEYS = ("events", "space", "missions", "adaptation")


class PolicyCache:
    """The policies of a scenario and its variants, each loaded or synthesised once."""

    def __init__(self, directory: Path, input_files: dict[Path, None]) -> None:
        """Resolve relative policy paths in ``directory``, and record them in ``input_files``."""
        self._directory = directory
        self._input_files = input_files
        self._policies: dict[str, Document] = {}

    def get_policy(self, document: Document, task_factory: Callable[[], PolicyTask]) -> Document:
        """Return the policy in ``planner.policy``, or a synthesised one if that key is absent.

        Args:
            document: A validated scenario.
            task_factory: A function that returns the scenario's task, called on a cache miss.

        Raises:
            InputError: The policy is invalid or does not match the task, or synthesis fails.
        """
        key = json.dumps(document | dict.fromkeys(_IGNORED_KEYS))
        if key not in self._policies:
            self._policies[key] = self._create_policy(document, task_factory())
        return self._policies[key]

    def _create_policy(self, document: Document, task: PolicyTask) -> Document:
        path_or_policy = document["planner"].get("policy")
        if path_or_policy is None:
            return synthesize_policy_document(task, document["seed"])
        if isinstance(path_or_policy, str):
            path = resources.resolve_path(path_or_policy, self._directory)
            policy = policy_file.read_policy(path)
            with Source(str(path), None).add_error_location():
                policy_file.check_compatibility(policy, task)
            self._input_files[path] = None
            return policy
        with add_key_prefix("planner", "policy"):
            policy = policy_file.validate_policy_document(path_or_policy)
            policy_file.check_compatibility(policy, task)
        return policy


def create_task(mission: Mission) -> PolicyTask:
    """Return the synthesis task for the initial goals of ``mission``.

    Raises:
        InputError: The domain is not finite, or the goals do not permit a policy.
    """
    agent_config = mission.agent_config
    if not isinstance(agent_config.domain, FiniteDomain):
        raise InputError(
            "a policy needs an enumerable state space, as on a grid; "
            f"that of '{agent_config.domain_name}' is too large",
            key=("domain",),
        )
    if mission.runs_to_time_limit and get_risk_bounds(mission.initial_goals):
        raise InputError(
            "a certificate ends when the goals are achieved, and cannot cover later steps",
            key=("stand_by",),
        )
    return PolicyTask(
        agent_config.domain,
        agent_config.rates,
        mission.initial_goals,
        steps=agent_config.steps,
        discount=agent_config.planner.discount,
    )


def synthesize_policy_document(task: PolicyTask, seed: int = 0) -> Document:
    """Return the document of a policy for ``task``, synthesised with the default settings."""
    synthesis = synthesize_policy(task, SynthesisSettings(), seed)
    certificate = policy_file.create_certificate_document(
        task, synthesis, SynthesisSettings.confidence
    )
    return policy_file.create_policy_document(task, synthesis.policy, certificate)


def check_certificate(policy: Document, mission: Mission, specs: Sequence[GoalSpec]) -> None:
    """Raise ``InputError`` unless ``policy`` is certified for ``specs`` in ``mission``."""
    rates = to_document(mission.agent_config.rates)
    if reason := next(policy_file.find_shortfalls(policy, specs, rates), None):
        raise InputError(reason, key=("goals",))


def check_feasibility(mission: Mission) -> None:
    """Raise ``InputError`` if exact synthesis shows that no planner can meet the initial bounds."""
    config, specs = mission.agent_config, tuple(mission.initial_goals)
    task = get_exact_task(config, specs)
    if not task and any(bound.is_explicit for bound in get_risk_bounds(specs)):
        # The planner does not rely on an exact solution, but the bounds of achieve goals count.
        task = _create_exact_task(config, [spec for spec in specs if spec.kind == ACHIEVE])
    if task:
        check_certificate(synthesize_policy_document(task), mission, task.specs)


def get_exact_task(agent_config: AgentConfig, specs: Sequence[GoalSpec]) -> PolicyTask | None:
    """Return the task for the goals ``specs``, if the planner relies on its exact solution.

    Returns:
        ``None`` if the domain has no transition table that is small enough to solve at run time, or
        if the planner has no policy, probability bound or invariant. With slips, no deadline can
        be kept for certain, so without a probability bound deadlines are kept by a margin instead.
    """
    planner, domain = agent_config.planner, agent_config.domain
    if not isinstance(domain, FiniteDomain):
        return None
    maintained = [spec for spec in specs if spec.kind == MAINTAIN]
    needs_table = (
        planner.uses_policy
        or any(spec.is_chance_constraint for spec in maintained)
        or (planner.uses_search and maintained and not _is_steered(domain, tuple(maintained)))
    )
    return _create_exact_task(agent_config, specs) if needs_table else None


@functools.lru_cache(maxsize=4)
def _is_steered(domain: FiniteDomain, specs: tuple[GoalSpec, ...]) -> bool:
    goals = (build_goal(spec, domain.vocabulary) for spec in specs)
    return has_steered_clauses(goals, domain.navigation)


def _create_exact_task(config: AgentConfig, specs: Sequence[GoalSpec]) -> PolicyTask | None:
    if not isinstance(config.domain, FiniteDomain):
        return None
    return _create_cached_task(
        config.domain, config.rates, tuple(specs), config.steps, config.planner.discount
    )


@functools.lru_cache(maxsize=4)
def _create_cached_task(
    domain: FiniteDomain, rates: Rates, specs: tuple[GoalSpec, ...], steps: int, discount: float
) -> PolicyTask | None:
    try:
        task = PolicyTask(domain, rates, specs, steps=steps, discount=discount)
    except InputError:  # The task is too large, or has no goal to achieve.
        return None
    return task if task.transition_table and is_tractable(task) else None


def replace_risk_bound(goals: Document, p_sat: float) -> Document:
    """Return a copy of a scenario's ``goals`` in which the risk bound is ``p_sat``.

    Raises:
        InputError: ``p_sat`` is not a probability, or there is no unique bound to replace.
    """
    if not 0 <= p_sat <= 1:
        raise InputError(f"must be between 0 and 1, not {p_sat:g}", file=P_SAT_OPTION)
    bounds = get_risk_bounds(GoalSelection.from_document(goals).active)
    # Goals to maintain are listed first and take precedence, as do those with an explicit P(...).
    candidates = [bound for bound in bounds if bound.goal.kind == bounds[0].goal.kind]
    candidates = [bound for bound in candidates if bound.is_explicit] or candidates
    if not candidates:
        message = "the scenario bounds no risk; add a goal such as maintain: P(F collision) <= 0.3"
        raise InputError(message, file=P_SAT_OPTION)
    if len(candidates) > 1:
        names = ", ".join(bound.goal.name for bound in candidates)
        message = f"could mean any of {names}; change the intended goal with --set"
        raise InputError(message, file=P_SAT_OPTION)
    spec = candidates[0].goal
    return goals | {
        spec.name: goals[spec.name] | {spec.kind: candidates[0].format_with_limit(p_sat)}
    }
