"""The analyzer stage, which tracks the goals, detects unexpected events and tests the rates."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from adaptive_robot.core.capabilities import Finding
from adaptive_robot.core.domain import find_action, step_single_agent
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import Document, State, copy_state, create_zero_rates
from adaptive_robot.fileio.serialization import replace_by_keys
from adaptive_robot.goals.tracker import PENDING, GoalStatus, GoalTracker
from adaptive_robot.records.types import Assessment, Belief
from adaptive_robot.scenario.mission import AgentConfig
from adaptive_robot.statistics.change_detection import RateEstimate, select_rejected_rates

# A restarted analyzer loses the evidence of at most this many steps.
_EXPERIENCE_PERIOD_STEPS = 25


class Analyzer:
    """Compares each belief with the model's prediction. It is never notified of events."""

    def __init__(self, config: AgentConfig) -> None:
        self._domain = config.domain
        self._agent = config.agent
        self._team = config.team
        self._assumed_rates = config.rates
        self._tracker = GoalTracker(self._domain, self._agent)
        is_adaptive = config.adaptation.enabled and config.rates
        self._change_detector = config.create_change_detector() if is_adaptive else None
        self._previous_assessment: Assessment | None = None
        self._previous_state: State = None
        self._step_start_state: State = None

    def restore_state(self, assessment: Assessment, experience: Document | None = None) -> None:
        """Continue from a recorded ``assessment``, and the last ``experience`` up to it."""
        if self._change_detector and experience:
            self._change_detector.load_document(experience)
        self._previous_assessment = assessment
        self._previous_state = self._domain.restore(assessment.state)
        self._tracker.restore_statuses(assessment.goals)

    def assess_belief(self, belief: Belief) -> Assessment | None:
        """Return the assessment of ``belief``, or ``None`` if its revision is not new."""
        previous, detector = self._previous_assessment, self._change_detector
        if previous and belief.moment.revision <= previous.moment.revision:
            return None
        state = self._domain.restore(belief.state)
        self._update_change_detector(belief, state)
        estimates = select_rejected_rates(detector.estimates) if detector else {}
        findings: list[Finding] = []
        if previous:
            findings += self._compare_with_prediction(previous, belief, state)
            findings += _find_rejected_rates(previous.estimates, estimates)
        self._tracker.set_active_goals(belief.goals)
        goals = self._tracker.get_statuses(state)
        findings += _find_goal_changes(previous.goals if previous else None, goals)
        is_experience_due = (
            belief.over
            or belief.moment.step % _EXPERIENCE_PERIOD_STEPS == 0
            or (previous is not None and estimates != previous.estimates)
        )
        assessment = Assessment(
            moment=belief.moment,
            state=belief.state,
            goals=goals,
            findings=tuple(findings),
            over=belief.over,
            awaiting=belief.awaiting,
            action=belief.action,
            intents=belief.intents,
            estimates=estimates,
            experience=detector.to_document() if detector and is_experience_due else None,
        )
        self._previous_assessment, self._previous_state = assessment, state
        return assessment

    def _update_change_detector(self, belief: Belief, state: State) -> None:
        """Count the trials of a whole step, because a detection can arrive at any time in it."""
        if not self._change_detector:
            return
        previous = self._previous_assessment
        elapsed_steps = belief.moment.step - previous.moment.step if previous else None
        if elapsed_steps == 1 and self._step_start_state:
            action_name = None if belief.awaiting else belief.action
            action = find_action(self._domain, self._previous_state, self._agent, action_name)
            trials = self._domain.trials(
                self._step_start_state, self._agent, action, belief.failed, state
            )
            self._change_detector.add_trials(trials)
        if elapsed_steps != 0:
            self._step_start_state = copy_state(state)

    def _compare_with_prediction(
        self, previous: Assessment, belief: Belief, state: State
    ) -> Iterator[Finding]:
        """Advance the previous state and the goal automata, and yield how ``state`` differs."""
        predicted_state, rates = self._previous_state, create_zero_rates(self._assumed_rates)
        if belief.moment.step > previous.moment.step:
            action = find_action(self._domain, predicted_state, self._agent, belief.action)
            self._tracker.advance_automata(predicted_state, action)
            if belief.failed:
                yield Finding("slip", f"'{belief.action}' failed", surprise=True)
            effective_action = NO_ACTION if belief.failed or belief.awaiting else action
            step_single_agent(
                self._domain, predicted_state, self._agent, effective_action, rates, 0
            )
            estimated = {name: estimate.value for name, estimate in previous.estimates.items()}
            rates = replace_by_keys(self._assumed_rates, estimated)
        if self._team:
            yield from self._team.apply_teammate_actions(predicted_state, state, self._agent)
        yield from self._domain.compare(predicted_state, state, rates)


def _find_rejected_rates(
    previous: Mapping[str, RateEstimate], current: Mapping[str, RateEstimate]
) -> Iterator[Finding]:
    for name, estimate in current.items():
        if name not in previous or estimate.refutations > previous[name].refutations:
            text = f"the {name} rate is not as assumed, but nearer to {estimate.value:.2g}"
            yield Finding("refuted", text, surprise=True)


def _find_goal_changes(
    previous: Sequence[GoalStatus] | None, current: Sequence[GoalStatus]
) -> Iterator[Finding]:
    previous_verdicts = {goal.spec: goal.verdict for goal in previous or ()}
    if previous is not None and previous_verdicts.keys() != {goal.spec for goal in current}:
        names = ", ".join(goal.spec.name for goal in current) or "none"
        yield Finding("goals", f"the goals change to: {names}", surprise=True)
    for goal in current:
        spec = goal.spec
        if spec not in previous_verdicts:
            yield Finding("goal", f"{spec.name}: {spec.kind} {' '.join(spec.formula.split())}")
        if goal.verdict == previous_verdicts.get(spec, PENDING):
            continue
        if spec.is_chance_constraint:
            outcome = "can no longer" if goal.is_true == spec.expected_value else "has"
            yield Finding("goal", f"{spec.name}: the risk that it bounds {outcome} come true")
        else:
            yield Finding(goal.verdict, f"{spec.name} is {goal.verdict}")
