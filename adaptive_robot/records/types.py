"""The records that the nodes exchange. Each holds a complete state, never an increment.

A field ``clock`` is in seconds of mission time, and ``wall`` or ``wall_time`` in Unix time.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from adaptive_robot.core.capabilities import Finding
from adaptive_robot.core.geometry import Pose, Velocity
from adaptive_robot.core.rules import NO_TRIP
from adaptive_robot.core.state import Document
from adaptive_robot.fileio.serialization import OptionalKey, json_keys
from adaptive_robot.goals.goal import GoalSpec
from adaptive_robot.goals.tracker import GoalStatus
from adaptive_robot.statistics.change_detection import RateEstimate

CLOCK_TOLERANCE = 1e-6
"""Clock readings closer than this many seconds differ only by rounding."""

DEDUPLICATION_WINDOW = 256
"""How many wall-clock times are kept for each record type that has no revision.

A latched topic repeats its history, so this must be at least the depth of any journalled topic.
"""

RUNNING = "running"
ACHIEVED = "achieved"
OUT_OF_TIME = "out_of_time"
STOPPED = "stopped"
FAILED = "failed"

NOMINAL = "nominal"
ADAPTING = "adapting"
MODES = (NOMINAL, ADAPTING, STOPPED)

BASIS_SEARCH = "search"
BASIS_HEURISTIC = "rule"
BASIS_POLICY = "policy"
BASIS_ONLY_ACTION = "no choice"
BASIS_ONGOING = "under way"
BASIS_IDLE = "nothing to do"
BASIS_STOPPED = "given up"
BASIS_COORDINATION = "in turn"
BASIS_DEADLINE = "deadline"

ACCEPTED = "accepted"
REFUSED = "refused"
ABANDONED = "abandoned"
HELD = "held"


@json_keys(step="step", revision="revision", clock="clock", wall="wall")
@dataclass(frozen=True)
class Timestamp:
    """Identifies the change of the world that a record responds to.

    Attributes:
        step: The index of the world's step.
        revision: Counts the world's changes: one for each step and one for each injected event.
        clock: The mission time of the change.
        wall: The Unix time of the change, for measuring reaction times.
    """

    step: int
    revision: int
    clock: float
    wall: float


@json_keys(clock="clock", x="x", y="y", yaw="yaw", distance="distance", collisions="collisions")
@dataclass(frozen=True)
class RobotPose:
    """A robot's pose, total distance and collision count. From the back end to the world."""

    clock: float
    x: float
    y: float
    yaw: float
    distance: float = 0.0
    collisions: int = 0

    @property
    def pose(self) -> Pose:
        """The pose in the map frame."""
        return Pose(self.x, self.y, self.yaw)


@json_keys(until="until", slipping_until="slipping_until")
@dataclass(frozen=True)
class ClockAdvance:
    """The time up to which a simulator may run, and up to which the wheels slip."""

    until: float
    slipping_until: float


@json_keys(moment="moment", action="action")
@dataclass(frozen=True)
class SlipAction:
    """The action that a slip substitutes for the one chosen at ``moment``. To the executor."""

    moment: Timestamp
    action: str


@json_keys(moment="moment")
@dataclass(frozen=True)
class MovePermit:
    """Permits a team's robot to execute the action chosen at ``moment``. To the executor."""

    moment: Timestamp


@json_keys(moment="moment", agent="agent", content="content", sightings="sightings")
@dataclass(frozen=True)
class Intent:
    """What a robot plans to do. From its planner to the monitors of its team.

    Attributes:
        content: The plan, in a format that the domain defines.
        sightings: The robot's belief, if the state is partially observable.
    """

    moment: Timestamp
    agent: int
    content: Document
    sightings: Document | None = None


@json_keys(moment="moment", action="action")
@dataclass(frozen=True)
class PayloadRequest:
    """An action that a gripper or an operator must execute, requested at ``moment``."""

    moment: Timestamp
    action: str


@json_keys(action="action", failed="failed", request="request", body="body")
@dataclass(frozen=True)
class AgentResult:
    """The fields of a ``Truth`` that concern one robot."""

    action: str | None
    failed: bool
    request: PayloadRequest | None
    body: RobotPose | None


@json_keys(
    moment="moment",
    state="state",
    rates="rates",
    action="action",
    failed="failed",
    request="request",
    events="events",
    goals="goals",
    known_goals="known_goals",
    broken_goals="broken_goals",
    status="status",
    tally="tally",
    body="body",
    reason="reason",
    teammates="teammates",
    occurred_risks=OptionalKey("occurred_risks"),
)
@dataclass(frozen=True)
class Truth:
    """The ground truth, from which the world can resume. Only the knowledge node receives it.

    Attributes:
        state: The serialized state.
        rates: The true rates, by name.
        action: The first robot's action in the step that just ended, if any.
        failed: Whether that action failed.
        request: The payload's pending request, until the step that completes it.
        events: The events applied at this revision.
        goals: The status of each active goal.
        known_goals: The goals that an event can activate by name.
        broken_goals: The names of the goals to maintain that were ever violated.
        status: ``running``, or how the mission ended.
        tally: The domain's metrics.
        body: The first robot's measured pose, if there is a back end.
        reason: Why the loop stopped the mission, if it did.
        teammates: The results of all robots but the first.
        occurred_risks: The names of the probability bounds whose event has ever occurred.
    """

    moment: Timestamp
    state: Document
    rates: dict[str, float]
    action: str | None
    failed: bool
    request: PayloadRequest | None
    events: tuple[Document, ...]
    goals: tuple[GoalStatus, ...]
    known_goals: tuple[GoalSpec, ...]
    broken_goals: tuple[str, ...]
    status: str
    tally: dict[str, int]
    body: RobotPose | None
    reason: str = ""
    teammates: tuple[AgentResult, ...] = ()
    occurred_risks: tuple[str, ...] = ()

    @property
    def is_running(self) -> bool:
        """Whether the mission has not ended."""
        return self.status == RUNNING

    def get_agent_result(self, agent: int) -> AgentResult:
        """Return the result of the robot with the index ``agent``."""
        if agent:
            return self.teammates[agent - 1]
        return AgentResult(self.action, self.failed, self.request, self.body)


@json_keys(
    moment="moment",
    state="state",
    action="action",
    failed="failed",
    goals="goals",
    over="over",
    awaiting="awaiting",
)
@dataclass(frozen=True)
class Observation:
    """What a robot observes, and its active goals. From the world to the monitor.

    Attributes:
        over: Whether the mission has ended.
        awaiting: An action that has started, and takes effect when it is confirmed.
    """

    moment: Timestamp
    state: Document
    action: str | None
    failed: bool
    goals: tuple[GoalSpec, ...]
    over: bool
    awaiting: str | None = None


@json_keys(intents="intents")
@dataclass(frozen=True)
class Belief(Observation):
    """An observation fused with odometry. From the monitor to the analyzer and the executor.

    Attributes:
        intents: The latest intent of each reachable robot of the team.
    """

    intents: tuple[Intent, ...] = ()


@json_keys(
    moment="moment",
    state="state",
    goals="goals",
    findings="findings",
    over="over",
    awaiting="awaiting",
    action="action",
    intents="intents",
    estimates="estimates",
    experience="experience",
)
@dataclass(frozen=True)
class Assessment:
    """A belief with the analyzer's findings and goal statuses. To the planner.

    Attributes:
        action: The robot's action in the step that just ended, if any.
        estimates: The estimate of each rate whose assumed value has been rejected.
        experience: The state of the change detector. It is included only periodically.
    """

    moment: Timestamp
    state: Document
    goals: tuple[GoalStatus, ...]
    findings: tuple[Finding, ...]
    over: bool
    awaiting: str | None = None
    action: str | None = None
    intents: tuple[Intent, ...] = ()
    estimates: dict[str, RateEstimate] = field(default_factory=dict)
    experience: Document | None = None

    @property
    def has_surprise(self) -> bool:
        """Whether any finding is an event that the plan did not expect."""
        return any(finding.surprise for finding in self.findings)


@json_keys(
    moment="moment", mode="mode", reason="reason", rates="rates", milliseconds="milliseconds"
)
@dataclass(frozen=True)
class Stance:
    """The loop's adaptation status. The planner publishes it whenever it changes.

    Attributes:
        mode: ``nominal``, ``adapting`` or ``stopped``.
        reason: The cause of the mode, or an empty string while the scenario's assumptions hold.
        rates: The rates that the planner uses.
        milliseconds: The duration of the adaptation, including any synthesis.
    """

    moment: Timestamp
    mode: str
    reason: str
    rates: dict[str, float]
    milliseconds: float = 0.0


@json_keys(action="action", simulations="simulations", value="value", error="error")
@dataclass(frozen=True)
class Candidate:
    """An action that a search evaluated, with the standard ``error`` of its value if known."""

    action: str
    simulations: int
    value: float
    error: float | None = None


@json_keys(
    moment="moment",
    action="action",
    basis="basis",
    after_surprise="after_surprise",
    simulations="simulations",
    simulations_ahead="simulations_ahead",
    simulated_steps="simulated_steps",
    milliseconds="milliseconds",
    candidates="candidates",
    risk_left="risk_left",
    trip="trip",
)
@dataclass(frozen=True)
class Decision:
    """The chosen action. From the planner to the executor.

    Attributes:
        basis: How it was chosen: ``search``, ``rule``, ``policy``, ``no choice``,
            ``nothing to do``, ``deadline`` or ``in turn`` if a deadline or team coordination
            overruled the choice, ``under way`` for an ongoing action, or ``given up`` with no
            action.
        after_surprise: Whether it responds to an unexpected event.
        simulations: The total number of simulations.
        simulations_ahead: How many of them ran speculatively, while the robot drove.
        simulated_steps: The total number of steps in all simulations.
        milliseconds: The time from the assessment to the decision.
        candidates: The evaluated actions, best first.
        risk_left: The remaining risk budget of each bound, by goal name.
        trip: The macro-action that the search ranked first, as the heuristic numbers it.
    """

    moment: Timestamp
    action: str
    basis: str
    after_surprise: bool = False
    simulations: int = 0
    simulations_ahead: int = 0
    simulated_steps: int = 0
    milliseconds: float = 0.0
    candidates: tuple[Candidate, ...] = ()
    risk_left: dict[str, float] = field(default_factory=dict)
    trip: int = NO_TRIP


@json_keys(
    moment="moment",
    action="action",
    outcome="outcome",
    after_surprise="after_surprise",
    reaction_ms="reaction_ms",
)
@dataclass(frozen=True)
class ExecutionReport:
    """The outcome of a decision. From the executor to the world.

    Attributes:
        outcome: ``accepted``, ``refused`` as stale, ``abandoned`` as no longer valid, or ``held``
            while the robot is stopped.
        reaction_ms: The time from the world's change until the decision reached the executor.
    """

    moment: Timestamp
    action: str
    outcome: str
    after_surprise: bool = False
    reaction_ms: float | None = None


@json_keys(
    clock="clock",
    linear="linear",
    angular="angular",
    remaining_distance="to_go",
    uses_nav2="by_nav2",
)
@dataclass(frozen=True)
class VelocityCommand:
    """A velocity for one control period, in m/s and rad/s. From the executor to the guard.

    Attributes:
        clock: The time of the pose that it responds to.
        remaining_distance: The distance in metres to the point where the robot will stop.
        uses_nav2: Whether the guard must forward Nav2's velocity instead.
    """

    clock: float
    linear: float = 0.0
    angular: float = 0.0
    remaining_distance: float = 0.0
    uses_nav2: bool = False

    @property
    def velocity(self) -> Velocity:
        """The linear and angular velocity."""
        return Velocity(self.linear, self.angular)


@json_keys(wall_time="wall", clock="clock", x="x", y="y")
@dataclass(frozen=True)
class Blockage:
    """The position of an obstacle at which the executor abandoned a move. To the monitor."""

    wall_time: float
    clock: float
    x: float
    y: float


@json_keys(reason="reason")
@dataclass(frozen=True)
class MotionInhibit:
    """Why a real robot must not move, or an empty string. From the hardware node to the guard."""

    reason: str


@json_keys(wall_time="wall", pose="pose")
@dataclass(frozen=True)
class OdometryOrigin:
    """The pose of the odometry frame on the map under dead reckoning, or ``()`` if it is lost."""

    wall_time: float
    pose: tuple[float, ...]


@json_keys(
    wall_time="wall",
    started="started",
    stopped="stopped",
    reason="reason",
    obstacle="obstacle",
    warning="remark",
)
@dataclass(frozen=True)
class GuardStatus:
    """Whether and why the guard keeps the robot stationary.

    Attributes:
        started: Whether the mission has been started.
        stopped: Whether the ``stop`` service holds the robot.
        reason: Why the robot must not move, or an empty string.
        obstacle: If an obstacle is the only reason, its forward and left offsets in metres.
        warning: A problem that does not stop the robot.
    """

    wall_time: float
    started: bool
    stopped: bool
    reason: str
    obstacle: tuple[float, ...] = ()
    warning: str = ""


@json_keys(wall_time="wall", text="text")
@dataclass(frozen=True)
class Notice:
    """A message for the user, such as why an injected event was rejected."""

    wall_time: float
    text: str


@json_keys(
    profile="model",
    truth="truth",
    assessment="assessment",
    guard_status="guard",
    odometry_origin="anchor",
    learned_rates="experience",
    risk_budgets="risk_left",
)
@dataclass(frozen=True)
class RecoverySnapshot:
    """The state from which a node starts or restarts. From the knowledge node.

    Attributes:
        profile: The robot's profile, for a guard on a machine without the run's directory.
        learned_rates: The latest state of the change detector.
        risk_budgets: The remaining risk budget of each bound, by goal name.
    """

    profile: dict[str, float]
    truth: Truth | None = None
    assessment: Assessment | None = None
    guard_status: GuardStatus | None = None
    odometry_origin: OdometryOrigin | None = None
    learned_rates: Document | None = None
    risk_budgets: dict[str, float] = field(default_factory=dict)


@json_keys(
    journal_bytes="journal_bytes",
    memory="memory",
    revisions="revisions",
    wall_times="walls",
    surprise_count="surprises",
    mode="mode",
    reaction_times="reactions",
    surprise_reaction_times="reactions_to_surprises",
)
@dataclass(frozen=True)
class Checkpoint:
    """The state of the knowledge node, which replaces reading the journal up to that point.

    Attributes:
        journal_bytes: The length of the journal that it covers.
        revisions: The latest revision of each record type that has a ``moment``.
        wall_times: The recent wall-clock times of each other record type.
        reaction_times: The histogram of reaction times to all changes.
        surprise_reaction_times: The histogram of reaction times to unexpected events.
    """

    journal_bytes: int
    memory: RecoverySnapshot
    revisions: dict[str, int]
    wall_times: dict[str, tuple[float, ...]]
    surprise_count: int
    mode: str
    reaction_times: dict[str, int]
    surprise_reaction_times: dict[str, int]
