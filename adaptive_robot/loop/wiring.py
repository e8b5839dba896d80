"""Creates a robot's MAPE stages, and routes records between them.

The ROS nodes and the in-process loops both use this module. A stage is imported and constructed
on first use, so a node's process loads only the stage that it runs.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from adaptive_robot.records.types import (
    Assessment,
    Belief,
    Blockage,
    Decision,
    Intent,
    MovePermit,
    Observation,
    SlipAction,
)

if TYPE_CHECKING:
    from adaptive_robot.loop.analyzer import Analyzer
    from adaptive_robot.loop.executor import Executor
    from adaptive_robot.loop.monitor import Monitor
    from adaptive_robot.loop.planner import Planner
    from adaptive_robot.scenario.mission import AgentConfig

ROUTES: Mapping[type, Mapping[str, str]] = {
    Observation: {"monitor": "handle_observation"},
    Intent: {"monitor": "handle_intent"},
    Blockage: {"monitor": "handle_blockage"},
    Belief: {"analyzer": "assess_belief", "executor": "handle_belief"},
    Assessment: {"planner": "handle_assessment"},
    Decision: {"executor": "handle_decision"},
    SlipAction: {"executor": "handle_slip_action"},
    MovePermit: {"executor": "handle_move_permit"},
}
"""For each record class, the stages that receive it and the name of each one's handler method.

A handler returns its output as a list of records, a single record, or ``None``.
"""


class AgentStages:
    """The monitor, analyzer, planner and executor of one robot."""

    def __init__(self, config: AgentConfig) -> None:
        self._config = config

    @cached_property
    def monitor(self) -> Monitor:
        """The stage that turns observations into beliefs."""
        from adaptive_robot.loop.monitor import Monitor

        return Monitor(self._config)

    @cached_property
    def analyzer(self) -> Analyzer:
        """The stage that turns beliefs into assessments."""
        from adaptive_robot.loop.analyzer import Analyzer

        return Analyzer(self._config)

    @cached_property
    def planner(self) -> Planner:
        """The stage that turns assessments into decisions."""
        from adaptive_robot.loop.planner import Planner

        return Planner(self._config)

    @cached_property
    def executor(self) -> Executor:
        """The stage that turns decisions into velocity commands."""
        from adaptive_robot.loop.executor import Executor

        return Executor(self._config)

    def deliver_record(self, stage_name: str, record: Any) -> list[Any]:
        """Pass ``record`` to one stage's handler, and return the records that it outputs."""
        handler = getattr(getattr(self, stage_name), ROUTES[type(record)][stage_name])
        output = handler(record)
        if output is None:
            return []
        return output if isinstance(output, list) else [output]

    def propagate_records(self, *records: Any) -> list[Any]:
        """Deliver ``records``, and all records that they cause, to every stage that receives them.

        The planner completes each decision immediately, instead of in slices as its node does.

        Returns:
            The records that the stages output, in breadth-first order.
        """
        queue, all_outputs = deque(records), []
        while queue:
            record = queue.popleft()
            outputs = []
            for stage_name in ROUTES.get(type(record), ()):
                outputs += self.deliver_record(stage_name, record)
            if isinstance(record, Assessment) and (decision := self.planner.finish_decision()):
                outputs += [*self.planner.take_updates(), decision]
            queue += outputs
            all_outputs += outputs
        return all_outputs
