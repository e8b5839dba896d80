"""The intent that a robot announces, and how it coordinates its action with the team's intents."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from adaptive_robot.core.multi_agent import PreferredAction
from adaptive_robot.core.rules import NO_TRIP
from adaptive_robot.core.state import Document, copy_state
from adaptive_robot.domains.graph.actions import (
    MOVE,
    WAIT,
    encode_action,
    get_action_type,
    get_operand,
)
from adaptive_robot.domains.graph.conflicts import ConflictDetector
from adaptive_robot.domains.graph.multi_agent_search import Move
from adaptive_robot.domains.graph.routes import INFINITE_STEPS
from adaptive_robot.domains.graph.state import NO_EDGE
from adaptive_robot.domains.graph.traffic import (
    MovePlan,
    MoveQueue,
    parse_move_plan,
    serialize_move_plan,
)
from adaptive_robot.domains.rescue.rules import DROP, EXTINGUISH, RescueRules
from adaptive_robot.domains.rescue.state import NO_ASSIGNMENT, RescueState
from adaptive_robot.domains.rescue.team_heuristic import VISIT, TeamHeuristic
from adaptive_robot.maps.graph import RouteGraph

_EXCLUSION_STEPS = 40
_MACRO_ACTION_NAMES = {MOVE: "serve", EXTINGUISH: "extinguish", VISIT: "visit"}
_MACRO_ACTION_TYPES = {name: action_type for action_type, name in _MACRO_ACTION_NAMES.items()}


@dataclass
class RescueIntent:
    """What a robot announces to its team.

    Attributes:
        assignment: Its macro-action, or ``NO_ASSIGNMENT``.
        plan: The moves for that macro-action, if robots have to keep apart.
        is_handover: Whether it will drop its victims for another robot at the end of the plan.
        exclusions: The nodes that it leaves to other robots, each with the step of its expiry.
    """

    assignment: int = NO_ASSIGNMENT
    plan: MovePlan | None = None
    is_handover: bool = False
    exclusions: dict[int, int] = field(default_factory=dict)

    @classmethod
    def from_document(cls, document: Document, graph: RouteGraph, step: int) -> RescueIntent:
        """Parse ``document``, and omit the exclusions that have expired at ``step``."""
        assignment = NO_ASSIGNMENT
        if "aim" in document:
            action_type = _MACRO_ACTION_TYPES[document["to"]]
            assignment = encode_action(action_type, graph.get_node_index(document["aim"]))
        exclusions = document.get("shuns", {}).items()
        return cls(
            assignment=assignment,
            plan=parse_move_plan(document, graph),
            is_handover=document.get("hands_over", False),
            exclusions={
                graph.get_node_index(name): expiry for name, expiry in exclusions if expiry > step
            },
        )

    def to_document(self, graph: RouteGraph) -> Document:
        """Return the intent as JSON data, with the nodes of ``graph`` by label."""
        labels, document = graph.labels, Document()
        if self.assignment != NO_ASSIGNMENT:
            document["aim"] = labels[get_operand(self.assignment)]
            document["to"] = _MACRO_ACTION_NAMES[get_action_type(self.assignment)]
        if self.plan:
            document |= serialize_move_plan(self.plan, graph)
        if self.is_handover:
            document["hands_over"] = True
        if self.exclusions:
            document["shuns"] = {labels[node]: expiry for node, expiry in self.exclusions.items()}
        return document


class ActionCoordinator:
    """Chooses the action and the intent of one robot for one step.

    Args:
        rules: The rules of the domain.
        heuristic: The team's heuristic for the active goals.
        state: The robot's belief.
        agent: The index of the robot.
        step: The current step.
        intents: The latest intent of each robot that has announced one.
        preference: The action that the robot's planner prefers, and those that its goals allow.

    Attributes:
        intent: The intent to announce after the action has been chosen.
    """

    def __init__(
        self,
        rules: RescueRules,
        heuristic: TeamHeuristic,
        state: RescueState,
        agent: int,
        step: int,
        intents: Mapping[int, RescueIntent],
        preference: PreferredAction,
    ) -> None:
        self.intent = intents.get(agent, RescueIntent())
        self._rules = rules
        self._heuristic = heuristic
        self._state = state
        self._agent = agent
        self._robot = state.robots[agent]
        self._step = step
        self._intents = intents
        self._preference = preference

    def accept_preferred_action(self) -> int:
        """Return the preferred action, for robots that can pass through each other."""
        self.intent.assignment, _ = self._infer_assignment()
        return self._preference.action

    def choose_conflict_free_action(self, conflicts: ConflictDetector) -> int:
        """Return an action that keeps the robot clear of its teammates.

        An action at the robot's node takes priority. A plan is kept until its assignment ends.
        """
        agent, intent, preference = self._agent, self.intent, self._preference
        if intent.plan and self._heuristic.is_finished(
            self._rules, self._state, agent, intent.assignment
        ):
            intent.plan = None
        if preference.destination is not None:
            visit = encode_action(VISIT, preference.destination)
            if intent.assignment != visit:
                intent.assignment, intent.plan, intent.is_handover = visit, None, False
        plans = {owner: each.plan for owner, each in self._intents.items() if each.plan}
        queue = MoveQueue(conflicts, self._state, self._compute_move_cost, plans)
        is_at_node = self._robot["edge"] == NO_EDGE
        action = preference.action
        if is_at_node and not self._should_act_locally(queue) and not self._robot["absence"]:
            action = self._choose_queued_action(queue)
        intent.plan = queue.plans.get(agent)
        if action in preference.allowed_actions:
            return action
        if action != WAIT and intent.plan:  # A goal forbids the planned route.
            self._abandon_assignment()
        return WAIT if WAIT in preference.allowed_actions else preference.action

    @functools.cached_property
    def _edge_steps(self) -> Sequence[float]:
        steps = self._heuristic.single.routes.edge_steps
        return list(np.where(steps < INFINITE_STEPS, steps, math.inf).tolist())

    def _compute_move_cost(self, move: Move, *, assume_extinguisher: bool = False) -> float:
        """Return the steps of ``move``, including one to extinguish a fire at its end."""
        is_burning = bool(self._state.burning[self._rules.graph.edge_end[move.edge]])
        if is_burning and not (assume_extinguisher or self._rules.has_extinguisher[move.agent]):
            return math.inf
        return self._edge_steps[move.edge] + is_burning

    def _should_act_locally(self, queue: MoveQueue) -> bool:
        """Return whether to take a preferred action that is neither a move nor a wait.

        The planner's search does not model the queue, and could block it indefinitely. A robot
        that has to leave its node therefore stays only if the heuristic agrees.
        """
        if get_action_type(self._preference.action) in (MOVE, WAIT):
            return False
        must_leave = queue.has_move(self._agent) or self._robot["node"] in self.intent.exclusions
        return not must_leave or self._infer_assignment()[1]

    def _infer_assignment(self) -> tuple[int, bool]:
        """Return the heuristic's assignment, and whether the preferred action is part of it."""
        preference, state = self._preference, copy_state(self._state)
        action = self._heuristic.pursue(self._rules, state, self._agent, preference.macro_action)
        if action != preference.action and preference.macro_action != NO_TRIP:
            state = copy_state(self._state)
            action = self._heuristic.suggest(self._rules, state, self._agent)
        return int(state.robots[self._agent]["assignment"]), action == preference.action

    def _choose_queued_action(self, queue: MoveQueue) -> int:
        """Plan if necessary, and return the action for the robot's next move in ``queue``."""
        action = WAIT if self._agent in queue.plans else self._create_plan(queue)
        if action != WAIT or not (move := queue.get_ready_move(self._agent)):
            return action
        end = int(self._rules.graph.edge_end[move.edge])
        if self._state.burning[end]:
            return encode_action(EXTINGUISH, end)
        return encode_action(MOVE, move.edge)

    def _create_plan(self, queue: MoveQueue) -> int:
        """Append a plan to ``queue`` if one exists. Return ``WAIT``, or ``DROP`` for a handover."""
        agent, intent, robot = self._agent, self.intent, self._robot
        if intent.is_handover and robot["load"] and robot["node"] == get_operand(intent.assignment):
            return self._drop_for_handover()
        intent.is_handover = False
        if self._preference.destination is None:
            intent.assignment, matches_heuristic = self._infer_assignment()
            if not matches_heuristic and self._try_preferred_move(queue):
                return WAIT
        if intent.assignment == NO_ASSIGNMENT:
            return self._plan_handover(queue) if robot["load"] else WAIT
        goal = get_operand(intent.assignment)
        result = queue.find_moves(agent, goal)
        if result.reaches_goal:
            queue.append_plan(agent, MovePlan(self._step, result.moves))
        elif not self._is_stopped_only_by_fire(queue, goal):
            self._abandon_assignment()
        return WAIT

    def _try_preferred_move(self, queue: MoveQueue) -> bool:
        """Queue the preferred action if it is a move that needs no other; return whether it is.

        Single moves that make other robots yield could oscillate indefinitely.
        """
        action = self._preference.action
        if get_action_type(action) != MOVE:
            return False
        moves = [Move(self._agent, get_operand(action))]
        end = int(self._rules.graph.edge_end[get_operand(action)])
        if queue.find_moves(self._agent, end).moves != moves:
            return False
        self.intent.assignment = encode_action(VISIT, end)
        queue.append_plan(self._agent, MovePlan(self._step, moves))
        return True

    def _is_stopped_only_by_fire(self, queue: MoveQueue, goal: int) -> bool:
        """Return whether the robot lacks an extinguisher, and could otherwise reach ``goal``."""
        if self._rules.has_extinguisher[self._agent]:
            return False
        get_cost = functools.partial(self._compute_move_cost, assume_extinguisher=True)
        return queue.find_moves(self._agent, goal, get_cost).reaches_goal

    def _plan_handover(self, queue: MoveQueue) -> int:
        """Plan to drop the victims as near as possible to an ambulance that teammates cut off."""
        heuristic, agent, node = self._heuristic.single, self._agent, int(self._robot["node"])
        ambulances = heuristic.ambulances
        if not (heuristic.subtasks.deliver and len(ambulances)):
            return WAIT
        goal = int(ambulances[heuristic.routes.steps_to[ambulances, node].argmin()])
        moves = queue.find_moves(agent, goal).moves
        if agent_edges := [move.edge for move in moves if move.agent == agent]:
            last_node = int(self._rules.graph.edge_end[agent_edges[-1]])
            self.intent.assignment = encode_action(VISIT, last_node)
            self.intent.is_handover = True
            queue.append_plan(agent, MovePlan(self._step, moves))
        return WAIT if agent_edges or queue.has_move(agent) else self._drop_for_handover()

    def _drop_for_handover(self) -> int:
        self._exclude_node(int(self._robot["node"]))
        return DROP

    def _abandon_assignment(self) -> None:
        self._exclude_node(get_operand(self.intent.assignment))
        self.intent.assignment, self.intent.plan = NO_ASSIGNMENT, None

    def _exclude_node(self, node: int) -> None:
        self.intent.exclusions[node] = self._step + _EXCLUSION_STEPS
