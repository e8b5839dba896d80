"""Encoding and journalling of records, and the knowledge base and log that consume them."""

import contextlib
import gc
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SHELTER_FORMULA, create_ring_scenario, load_mission

from adaptive_robot.errors import InputError
from adaptive_robot.loop.episode import play
from adaptive_robot.loop.knowledge import Knowledge
from adaptive_robot.loop.log_formatter import LogFormatter
from adaptive_robot.loop.run_summary import format_summary
from adaptive_robot.records.codec import DecodeError, decode_record, encode_record
from adaptive_robot.records.run_directory import RunFolder
from adaptive_robot.records.types import (
    ExecutionReport,
    GuardStatus,
    Notice,
    RecoverySnapshot,
    Timestamp,
)
from adaptive_robot.scenario.scenario import Scenario

SCENARIO_WITH_EVENT = create_ring_scenario(
    events=[{"at": 4, "drop_victims": True}], planner={"strategy": "greedy"}
)
CONFIG = load_mission(create_ring_scenario()).agent_config
RECORDS = list(play(load_mission(SCENARIO_WITH_EVENT)))


def test_records_round_trip_through_codec():
    search_records = list(play(load_mission(create_ring_scenario())))
    for record in [
        *RECORDS,
        *search_records,
        RecoverySnapshot({"reach": 0.1}, *RECORDS[:2]),
        RecoverySnapshot({}),
    ]:
        assert decode_record(encode_record(record, "run")) == (record, "run")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2, where this release reads 1"),
        ({"type": "order"}, "'order' is missing or unknown"),
        ({"text": 5}, "expected str, found int"),
        ({"wall": float("nan")}, "finite"),
    ],
)
def test_malformed_record_is_rejected(change, message):
    with pytest.raises(DecodeError, match=message):
        decode_record(json.dumps(json.loads(encode_record(Notice(1.0, "hello"), "run")) | change))


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(st.sampled_from(RECORDS[:3]), st.data())
def test_record_with_corrupted_field_is_rejected_or_well_typed(record, data):
    fields = json.loads(encode_record(record, "run"))
    fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(JSON_VALUES)
    try:
        decoded = decode_record(json.dumps(fields))[0]
    except DecodeError:
        return
    assert isinstance(decoded.moment.revision, int)


@pytest.fixture
def run_directory(write_file, tmp_path) -> RunFolder:
    run_directory = RunFolder(tmp_path / "run")
    run_directory.create_files(
        Scenario(write_file(json.dumps(SCENARIO_WITH_EVENT))).create_instance_document()
    )
    return run_directory


def test_truncated_journal_can_be_read_and_appended_to(run_directory):
    run_directory.journal.append_line(encode_record(RECORDS[0], "run"))
    with run_directory.journal.path.open("a") as file:
        file.write(encode_record(RECORDS[1], "run")[:50])
    assert list(run_directory.records()) == RECORDS[:1]
    run_directory.journal.append_line(encode_record(RECORDS[2], "run"))
    assert list(run_directory.records()) == [RECORDS[0], RECORDS[2]]


def test_existing_run_is_not_overwritten(run_directory):
    original_text = run_directory.scenario_path.read_text()
    with pytest.raises(InputError, match="holds a run already"):
        run_directory.create_files({})
    assert run_directory.scenario_path.read_text() == original_text


def test_knowledge_is_restored_from_journal_and_ignores_duplicates(run_directory):
    initial_summary = Knowledge(CONFIG, run_directory.records()).get_summary()
    assert initial_summary.items() >= {"status": "stopped", "victims": 1}.items()
    for record in RECORDS:
        run_directory.journal.append_line(encode_record(record, "run"))
    knowledge = Knowledge(CONFIG, run_directory.records())
    assert not any(map(knowledge.add_record, RECORDS))
    expected = {"status": "achieved", "steps": 7, "victims": 1, "rescued": 1, "surprises": 1}
    assert knowledge.get_summary().items() >= expected.items()
    headline = format_summary(knowledge.get_summary(), CONFIG.domain)[0]
    assert headline == "Mission achieved after 7 steps."


def test_reaction_time_covers_only_unexpected_events_after_first_revision():
    knowledge = Knowledge(CONFIG)
    reactions = [(True, 900), (False, 1), (True, 4), (True, 6), (True, 8)]
    for revision, (is_unexpected, milliseconds) in enumerate(reactions):
        timestamp = Timestamp(revision, revision, 0, revision)
        knowledge.add_record(
            ExecutionReport(timestamp, "wait", "accepted", is_unexpected, milliseconds)
        )
    assert knowledge.get_summary()["reaction_ms"] == pytest.approx(
        {"median": 6, "p99": 8}, rel=0.01
    )


def format_log(records):
    """Return the log lines of ``records``, with whitespace collapsed."""
    formatter = LogFormatter(CONFIG.domain)
    return [
        " ".join(line.split()) for record in records for line in formatter.format_record(record)
    ]


def test_log_is_in_causal_order_when_records_arrive_reordered():
    lines = format_log(RECORDS)
    assert lines[5:8] == [
        "step 4 event the robot drops what it carries",
        "step 4 surprise a victim fell off the robot at hall",
        "step 4 decide load rule",
    ]
    reordered_records = [
        record for start in range(0, len(RECORDS), 3) for record in RECORDS[start : start + 3][::-1]
    ]
    assert format_log(reordered_records) == lines


def test_guard_reason_is_debounced_during_startup():
    formatter, lines = LogFormatter(CONFIG.domain), []
    for reason in ("waiting for odom", "waiting for scan"):
        lines += formatter.format_record(GuardStatus(0.0, False, False, reason))
        lines += formatter.poll_startup_status()
    lines += formatter.poll_startup_status() + formatter.poll_startup_status()
    assert lines == ["step   0  guard     holds the robot: waiting for scan"]


def test_control_characters_in_user_text_are_replaced():
    statuses = [GuardStatus(0.0, True, False, reason) for reason in ("", "a\x1b[2Jb\nc")]
    assert format_log(statuses)[0].endswith("a?[2Jb?c")
    assert str(InputError("a\x1b[2Jb")) == "a?[2Jb"


def test_checkpoint_replaces_journal_prefix(run_directory):
    statuses = [GuardStatus(wall_time, True, wall_time == 1.0, "") for wall_time in (2.0, 1.0)]
    reports = [
        ExecutionReport(truth.moment, "wait", "accepted", True, 3.0) for truth in RECORDS[::3]
    ]
    records, original = [*statuses, *reports, *RECORDS], Knowledge(CONFIG)
    for index, record in enumerate(records):
        assert original.add_record(record)
        run_directory.journal.append_line(encode_record(record, "run"))
        if index == len(records) - 5:
            checkpoint = original.create_checkpoint(run_directory.journal.size_bytes)
            run_directory.checkpoints.write_checkpoint(checkpoint)
    assert len(list(run_directory.checkpoints.read_recent_records())) == 1 + 4
    restored = Knowledge(CONFIG, run_directory.checkpoints.read_recent_records())
    assert (restored.get_summary(), restored.snapshot) == (
        original.get_summary(),
        original.snapshot,
    )
    assert (
        restored.snapshot.guard_status.stopped
    )  # The last status has the earlier wall-clock time.
    assert not any(map(restored.add_record, records))

    # A power cut can leave the journal shorter than the checkpoint.
    run_directory.journal.path.write_text(encode_record(RECORDS[0], "run"))
    assert list(run_directory.checkpoints.read_recent_records()) == RECORDS[:1]


@settings(max_examples=300)
@given(st.sampled_from(RECORDS[:3]), st.integers(0, 2000), st.integers(0, 9), st.binary(max_size=4))
def test_corrupted_bytes_are_rejected_or_keep_record_type(record, offset, deleted_count, inserted):
    line = encode_record(record, "run").encode()
    offset %= len(line)
    corrupted_line = line[:offset] + inserted + line[offset + deleted_count :]
    with contextlib.suppress(DecodeError):
        assert type(decode_record(corrupted_line)[0]) is type(record)


@pytest.mark.parametrize(
    "text", ["[" * 100_000, "9" * 100_000, "null", '"format"', b"\xff\xfe"], ids=len
)
def test_text_without_record_structure_is_rejected(text):
    with pytest.raises(DecodeError):
        decode_record(text)


def test_loop_memory_does_not_grow_with_step_count():
    events = [{"at": list(range(0, 3000, 10)), "drop_victims": True, "fires": 2}]
    goals = {"shelter": {"achieve": SHELTER_FORMULA}}
    settings = {"steps": 3000, "stand_by": True, "planner": {"strategy": "greedy"}}
    mission = load_mission(
        create_ring_scenario(world={"failure": 0.1}, events=events, goals=goals, **settings)
    )
    knowledge, formatter = Knowledge(mission.agent_config), LogFormatter(CONFIG.domain)
    allocated_blocks = {}
    for record in play(mission):
        knowledge.add_record(record)
        formatter.format_record(record)
        if record.moment.step in (1000, 2999):
            gc.collect()
            allocated_blocks[record.moment.step] = sys.getallocatedblocks()
    assert allocated_blocks[2999] - allocated_blocks[1000] < 500
