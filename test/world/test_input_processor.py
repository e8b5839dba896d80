"""The world's inputs are applied exactly once and in order, wherever the world node dies."""

import contextlib
import itertools

import pytest
from support import create_ring_scenario, load_mission

from adaptive_robot.records.state_store import StateStore
from adaptive_robot.records.types import DEDUPLICATION_WINDOW, ExecutionReport, RobotPose
from adaptive_robot.world.inbox import MISSION_ENDED, RETAINED_OUTCOME_COUNT, Inbox, Outcome
from adaptive_robot.world.input_processor import (
    MAX_ATTEMPT_COUNT,
    InputProcessor,
    InputTopics,
    encode_detections,
)
from adaptive_robot.world.world import World
from adaptive_robot.world.write_ahead_log import WriteAheadLog

MISSION = load_mission(
    create_ring_scenario(world={"real": ["fires", "load"]}, robot={"start": "ward"}, steps=1000)
)
TOPICS = InputTopics(
    events="inject",
    detections={"fires": "fires", "victims": "victims"},
    responses={"done": (0, True), "failed": (0, False)},
    real_items=MISSION.hardware_channels,
    map_frame="map",
)


class SimulatedCrashError(Exception):
    pass


class WorldProcess:
    """The calls that the world node makes, for a robot that stays at the ward."""

    def __init__(self, store, journalled_truth=None):
        self.world, self.log = World(MISSION), WriteAheadLog(store)
        self.errors, self.outcomes = [], {}
        self.inputs = InputProcessor(
            self.world,
            Inbox(store),
            self.log,
            TOPICS,
            report_error=self.errors.append,
            report_outcome=lambda message, outcome: self.outcomes.update({message.text: outcome}),
        )
        self.missing_truths = self.log.restore_world(self.world, journalled_truth)
        self.log.append_truth(self.world.truth)

    def process_inputs(self, *, is_step_due=False):
        self.inputs.poll_inbox()
        while True:
            if is_step_due and not self.inputs.has_interrupted_event:
                is_step_due = False
                self.finish_step()
            elif self.inputs.apply_next_input(RobotPose(self.world.truth.moment.clock, 2, 0, 0)):
                self.log.append_truth(self.world.truth)
            else:
                return

    def finish_step(self):
        pose = RobotPose(self.world.step_end_time, 2, 0, 0)
        self.world.advance_step(self.world.reported_actions, pose)
        self.log.append_truth(self.world.truth)

    def report_action(self, action):
        self.world.handle_report(ExecutionReport(self.world.truth.moment, action, "accepted"))
        self.log.store_payload_state(self.world, 0)

    def list_events(self):
        return [event for truth in self.log.list_truths_after(None) for event in truth.events]


@pytest.fixture
def store(tmp_path):
    return StateStore(tmp_path / "state")


def submit_messages(store, topic, *texts, first_id=0):
    for index, text in enumerate(texts, first_id):
        Inbox(store).submit_message(f"{topic}{index}", topic, text)


@contextlib.contextmanager
def crash_at_write(write_index):
    """Raise ``SimulatedCrashError`` in place of the change of a store with that index."""
    counter = itertools.count()

    def add_crash(method):
        def call_or_crash(*arguments, **options):
            if next(counter) == write_index:
                raise SimulatedCrashError
            return method(*arguments, **options)

        return call_or_crash

    with pytest.MonkeyPatch.context() as patch:
        for name in ("write_value", "remove_key"):
            patch.setattr(StateStore, name, add_crash(getattr(StateStore, name)))
        yield


def test_inputs_are_applied_once_and_in_order_after_a_crash_at_any_write(tmp_path):
    texts = [
        "set: {failure: 0.3}",
        "fires: [nowhere]",
        "set: {failure: 0.1}",
        "set: {failure: 0.3}",
    ]
    for write_index in itertools.count():
        store = StateStore(tmp_path / str(write_index))
        submit_messages(store, "inject", *texts)
        submit_messages(store, "fires", encode_detections("map", [(2, -1.5)]))
        with contextlib.suppress(SimulatedCrashError), crash_at_write(write_index):
            WorldProcess(store).process_inputs()
            break
        submit_messages(store, "inject", *texts)  # A slower node has received them too.
        successor = WorldProcess(store)
        successor.process_inputs(is_step_due=True)
        *rate_changes, _ = successor.list_events()
        assert [event["set"]["failure"] for event in rate_changes] == [0.3, 0.1, 0.3]
        assert successor.world.truth.state["fires"] == ["shed"]
        assert "unknown" in Inbox(store).get_outcome("inject1").error
        assert not Inbox(store).list_messages()
    assert write_index > 20


def test_cancelled_event_is_never_applied_and_applied_event_cannot_be_cancelled(store):
    process, inbox, cancellation = WorldProcess(store), Inbox(store), Outcome(error="cancelled")
    submit_messages(store, "inject", "set: {failure: 0.1}", "set: {failure: 0.2}")
    assert inbox.record_outcome("inject0", cancellation)
    process.process_inputs()
    assert not inbox.record_outcome("inject1", cancellation)
    assert process.list_events() == [{"set": {"failure": 0.2}}]
    assert list(process.outcomes.values()) == [cancellation, Outcome(revision=1)]


def test_event_that_is_cancelled_while_it_is_parsed_is_not_applied(store, monkeypatch):
    process = WorldProcess(store)

    def cancel_and_parse(*arguments):
        Inbox(store).record_outcome("inject0", Outcome(error="cancelled"))
        return World.parse_event(process.world, *arguments)

    monkeypatch.setattr(process.world, "parse_event", cancel_and_parse)
    submit_messages(store, "inject", "set: {failure: 0.1}")
    process.process_inputs()
    assert (process.list_events(), Inbox(store).list_messages()) == ([], [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"goals": {"new": {"achieve": "F at(wart)"}}}', "did you mean 'ward'"),
        ('{"block": [["base", "ward"]]}', "ward"),
        ("[]", "must be a mapping"),
    ],
)
def test_invalid_event_is_rejected_with_its_cause(store, text, cause):
    process = WorldProcess(store)
    submit_messages(store, "inject", text)
    process.process_inputs()
    assert cause in process.outcomes[text].error
    assert [cause in error for error in process.errors] == [True]
    assert process.world.truth.moment.revision == 0


def test_event_after_the_end_of_the_mission_is_rejected(store):
    process = WorldProcess(store)
    process.world.stop_mission("infeasible")
    submit_messages(store, "inject", "set: {failure: 0.1}")
    process.inputs.poll_inbox()
    process.inputs.reject_remaining_events()
    assert process.outcomes == {"set: {failure: 0.1}": Outcome(error=MISSION_ENDED)}


def test_event_that_crashes_the_world_is_rejected_by_a_successor(store):
    def raise_error(*_):
        raise SimulatedCrashError

    submit_messages(store, "inject", "set: {failure: 0.1}", "set: {failure: 0.2}")
    for _ in range(MAX_ATTEMPT_COUNT):
        process = WorldProcess(store)
        process.world.apply_event = raise_error
        with pytest.raises(SimulatedCrashError):
            process.process_inputs()
    process = WorldProcess(store)
    process.process_inputs()
    assert "exited 2 times" in process.outcomes["set: {failure: 0.1}"].error
    assert process.list_events() == [{"set": {"failure": 0.2}}]


def test_only_the_latest_detection_is_applied_and_a_late_duplicate_is_dropped(store):
    texts = [encode_detections("map", [point]) for point in ((1, 0), (2, -1.5))]
    submit_messages(store, "fires", *texts)
    process = WorldProcess(store)
    process.process_inputs()
    submit_messages(store, "fires", texts[0])
    process.process_inputs()
    assert (process.world.truth.state["fires"], len(process.list_events())) == (["shed"], 1)


@pytest.mark.parametrize(
    ("topic", "frame_id", "x", "cause"),
    [
        ("victims", "map", 1, "victims are virtual"),
        ("fires", "odom", 1, "must be 'map', not 'odom'"),
        ("fires", "", float("nan"), "expected finite positions"),
    ],
)
def test_invalid_detection_is_reported(store, topic, frame_id, x, cause):
    process = WorldProcess(store)
    submit_messages(store, topic, encode_detections(frame_id, [(x, 0)]))
    process.process_inputs()
    assert [cause in error for error in process.errors] == [True]
    assert not Inbox(store).list_messages()


@pytest.mark.parametrize("is_received_before_crash", [False, True])
@pytest.mark.parametrize("topic", ["done", "failed"])
def test_payload_response_survives_a_restart_within_its_step(
    store, topic, is_received_before_crash
):
    process = WorldProcess(store)
    earlier_report = ExecutionReport(process.world.truth.moment, "wait", "accepted")
    submit_messages(store, "inject", "set: {failure: 0}")
    process.process_inputs()
    process.report_action("load")
    submit_messages(store, topic, "load")
    if is_received_before_crash:
        process.process_inputs()
    successor = WorldProcess(store)
    successor.process_inputs()
    successor.world.handle_report(earlier_report)  # The latched topic repeats it.
    assert successor.world.payloads[0].request_text == ""
    successor.finish_step()
    truth = successor.world.truth
    assert (truth.action, truth.failed, truth.request) == ("load", topic == "failed", None)
    assert WorldProcess(store).world.payloads[0].request is None


def test_successor_returns_the_revisions_that_the_journal_lacks(store):
    process, truths = WorldProcess(store), []
    for _ in range(DEDUPLICATION_WINDOW + 10):
        process.finish_step()
        truths.append(process.world.truth)
    successor = WorldProcess(store, journalled_truth=truths[-4])
    assert [*successor.missing_truths, successor.world.truth] == truths[-3:]
    assert process.log.list_truths_after(None) == truths[-DEDUPLICATION_WINDOW:]


def test_store_does_not_grow_with_the_number_of_messages(store):
    process = WorldProcess(store)
    for first_id in range(0, RETAINED_OUTCOME_COUNT + 100, 100):
        submit_messages(store, "fires", *[encode_detections("", [])] * 100, first_id=first_id)
        process.process_inputs()
    assert len(store.get_child("outcomes").list_keys()) == RETAINED_OUTCOME_COUNT
