"""Predicts the route that a robot takes after a decision, assuming deterministic dynamics."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adaptive_robot.core.domain import find_action, step_single_agent
from adaptive_robot.core.finite_domain import FiniteDomain
from adaptive_robot.core.geometry import Leg, Point, Pose
from adaptive_robot.core.rules import NO_ACTION, NO_TRIP, WAIT_ACTION_NAME
from adaptive_robot.core.state import FloatArray, Rates, State, copy_state, create_zero_rates
from adaptive_robot.loop.problem_builder import ProblemBuilder
from adaptive_robot.planning.planner_api import Future, Situation
from adaptive_robot.planning.problem import Problem
from adaptive_robot.records.types import Assessment, Decision, Intent
from adaptive_robot.scenario.mission import AgentConfig
from adaptive_robot.scenario.policies import get_exact_task
from adaptive_robot.synthesis.policy import ActionTable, sample_component
from adaptive_robot.synthesis.risk_table import RiskTable
from adaptive_robot.synthesis.task import PolicyTask

_MAX_MOVES = 40
_MAX_ARROWS = 600


@dataclass(frozen=True)
class Prediction:
    """What a robot is expected to do after a decision.

    Attributes:
        route: Its waypoints, up to where it turns back or waits.
        arrows: For each cell near the robot, the direction of a policy's action at this step.
        remaining_risks: By goal name, the exact risk of following a policy from here.
    """

    route: list[Point] = field(default_factory=list)
    arrows: list[Pose] = field(default_factory=list)
    remaining_risks: dict[str, float] = field(default_factory=dict)


class RoutePredictor:
    """Computes one agent's predictions from its journal, so that they cost the planner no time."""

    def __init__(self, config: AgentConfig) -> None:
        self._config = config
        self._domain = config.domain
        self._agent = config.agent
        self._problem_builder = ProblemBuilder(config)
        self._cache_key: object = None
        self._cached_prediction = Prediction()
        self._risk_table: RiskTable | None = None

    def predict_route(
        self, assessment: Assessment, decision: Decision, macro_action: int, intent: Intent | None
    ) -> Prediction:
        """Return the prediction for ``decision``. The most recent result is cached.

        Args:
            assessment: The assessment on which ``decision`` is based.
            decision: The robot's latest decision.
            macro_action: The macro-action that the search ranked first, or ``NO_TRIP``.
            intent: The intent that this robot last announced to its team, if any.
        """
        key = decision.moment, macro_action, intent
        if key != self._cache_key:
            prediction = self._compute_prediction(assessment, decision, macro_action, intent)
            self._cache_key, self._cached_prediction = key, prediction
        return self._cached_prediction

    def _compute_prediction(
        self, assessment: Assessment, decision: Decision, macro_action: int, intent: Intent | None
    ) -> Prediction:
        domain, team = self._domain, self._config.team
        if not domain.motion or assessment.over:
            return Prediction()
        problem = self._problem_builder.build_problem(assessment)
        action = find_action(domain, problem.state, self._agent, decision.action)
        if self._config.planner.uses_policy:
            return self._predict_from_policy(assessment, problem)
        if team and team.avoids_collisions:
            next_points = [segment.end for segment in self._get_segments(problem.state, action)]
            announced_path = team.get_intended_path(intent.content, self._agent) if intent else []
            return Prediction(next_points + announced_path)
        return Prediction(_truncate_route(self._follow_heuristic(problem, action, macro_action)))

    def _follow_heuristic(self, problem: Problem, action: int, macro_action: int) -> Iterator[Leg]:
        """Yield the segments of ``action``, the rest of ``macro_action``, then the heuristic's."""
        domain = self._domain
        assert domain.motion
        simulation = Situation(problem, self._config.planner).future(lucky=False)
        for _ in range(_MAX_MOVES):
            if action == NO_ACTION or domain.action_name(action) == WAIT_ACTION_NAME:
                return
            yield from self._get_segments(simulation.state, action)
            start = domain.motion.pose_in(simulation.state, self._agent).point
            simulation.take(action)
            if domain.panel:  # A continuous action is a velocity, which has no segment of its own.
                yield Leg(start, domain.motion.pose_in(simulation.state, self._agent).point)
            if simulation.is_over:
                return
            action, macro_action = self._select_next_action(problem, simulation, macro_action)

    def _select_next_action(
        self, problem: Problem, simulation: Future, macro_action: int
    ) -> tuple[int, int]:
        """Return the next action, and the macro-action that is still in progress after it."""
        heuristic: Any = problem.heuristic
        rules, state, agent = self._domain.rules, simulation.state, self._agent
        if any(goal.spec.is_chance_constraint for goal in problem.task.goals):
            # It is unknown whether the planner will accept a risk, so the route ends where the
            # risk-averse heuristic disagrees with the risk-neutral one.
            risk_averse = problem.risk_averse_heuristic
            heuristics_agree = (
                risk_averse and risk_averse.suggest(rules, state, agent) == simulation.suggestion
            )
            if not heuristics_agree or isinstance(self._domain, FiniteDomain):
                return NO_ACTION, NO_TRIP
        elif macro_action != NO_TRIP:
            action = heuristic.pursue(rules, state, agent, macro_action)
            if action != NO_ACTION:
                return action, macro_action
        suggestion = simulation.suggestion
        return (NO_ACTION if suggestion is None else suggestion), NO_TRIP

    def _predict_from_policy(self, assessment: Assessment, problem: Problem) -> Prediction:
        controller = self._problem_builder.build_controller(assessment)
        state = copy_state(problem.state)
        component_index = sample_component(
            controller.policy.weights.tolist(), self._config.mixture_seed
        )
        action_table = controller.policy.action_tables[component_index]
        stage = controller.find_stage(state, assessment.goals, assessment.moment.step)
        state_index = int(state.flat_index[0]) % action_table.shape[1]
        arrows = self._create_arrows(action_table, stage, state_index)
        task = get_exact_task(self._config, [goal.spec for goal in assessment.goals])
        if not task:
            action = int(action_table[stage, state_index])
            return Prediction(_truncate_route(self._get_segments(state, action)), arrows)
        risk_table = self._get_risk_table(task, problem.task.rates, action_table)
        risks = zip(task.bounds, risk_table.get_risks(stage, state_index).tolist(), strict=True)
        route = _truncate_route(self._follow_policy(risk_table, stage, state))
        return Prediction(route, arrows, {bound.goal.name: risk for bound, risk in risks})

    def _create_arrows(self, action_table: ActionTable, stage: int, state_index: int) -> list[Pose]:
        """Return the policy's arrows at ``stage``, for the cells nearest to ``state_index``."""
        centres, bearings = self._grid_geometry
        nearest = np.abs(centres - centres[state_index]).max(axis=1).argsort()[:_MAX_ARROWS]
        poses = np.c_[centres, np.take(bearings, action_table[stage])]
        return list(map(Pose._make, poses[nearest].tolist()))

    def _follow_policy(self, risk_table: RiskTable, stage: int, state: State) -> Iterator[Leg]:
        """Yield the segments of the policy in ``risk_table``. This modifies ``state``."""
        action_table = risk_table.action_table
        while stage < len(action_table):
            action = int(action_table[stage, state.flat_index[0] % action_table.shape[1]])
            yield from self._get_segments(state, action)
            step_single_agent(
                self._domain, state, 0, action, create_zero_rates(self._config.rates), 0
            )
            stage = risk_table.get_next_stage(stage, int(state.flat_index[0]))

    def _get_risk_table(
        self, task: PolicyTask, rates: Rates, action_table: ActionTable
    ) -> RiskTable:
        table = self._risk_table
        if not (
            table and table.task.rates == rates and np.array_equal(table.action_table, action_table)
        ):
            table = self._risk_table = RiskTable(task.with_rates(rates), action_table)
        return table

    @functools.cached_property
    def _grid_geometry(self) -> tuple[FloatArray, list[float]]:
        """The cell centres, of shape ``(state_count, 2)``, and each action's bearing in radians."""
        domain = self._domain
        assert isinstance(domain, FiniteDomain)
        motion = domain.motion
        assert motion
        states = map(domain.create_state, range(domain.state_count))
        centres = np.array([motion.pose_in(state, 0).point for state in states])
        segments = (motion.leg(domain.start, 0, action) for action in range(domain.action_limit))
        return centres, [segment.bearing if segment else 0.0 for segment in segments]

    def _get_segments(self, state: State, action: int) -> list[Leg]:
        """Return a list with the segment that ``action`` drives, or an empty list."""
        assert self._domain.motion
        if action == NO_ACTION:
            return []
        segment = self._domain.motion.leg(state, self._agent, action)
        return [segment] if segment else []


def _truncate_route(segments: Iterable[Leg]) -> list[Point]:
    """Return the end points of ``segments`` up to the first revisit, which would be unreadable."""
    route: list[Point] = []
    visited: set[Point] = set()
    for start, end in itertools.islice(segments, _MAX_MOVES):
        if end in visited and end != start:
            break
        route.append(end)
        visited |= {start, end}
    return route
