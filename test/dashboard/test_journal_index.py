"""Random access to the records of a growing or damaged journal."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptive_robot import Decision, Scenario, Truth, play
from adaptive_robot.dashboard.journal_index import NEW_DECISION, TIMELINE, TRUTH, JournalIndex
from adaptive_robot.records.codec import TYPE_TAGS, encode_record

RECORDS = list(play(Scenario("clinic", ["planner.strategy=greedy", "steps=60"]).mission()))
LINES = [f"{encode_record(record, 'run')}\n".encode() for record in RECORDS]
JOURNAL = b"".join(LINES)


def find_last_record(records, record_type, max_revision):
    matches = [
        record
        for record in records
        if type(record) is record_type and record.moment.revision <= max_revision
    ]
    return matches[-1] if matches else None


def read_category(index, category):
    return [index.read_record(offset) for offset in index.tables[category].offsets]


@settings(max_examples=25)
@given(st.lists(st.integers(0, len(JOURNAL)), max_size=4), st.integers(0, 70))
def test_all_complete_lines_of_a_growing_journal_are_indexed(tmp_path_factory, sizes, revision):
    path = tmp_path_factory.mktemp("run") / "journal.jsonl"
    index = JournalIndex(path)
    assert not index.has_new_data
    for size in sorted(sizes):
        path.write_bytes(JOURNAL[:size])
        index.index_new_lines()
        complete_records = RECORDS[: JOURNAL[:size].count(b"\n")]
        for record_type in {type(record) for record in RECORDS}:
            expected = find_last_record(complete_records, record_type, revision)
            assert index.find_latest(TYPE_TAGS[record_type], revision) == expected


def test_byte_patterns_select_new_decisions_and_timeline_records(write_file):
    index = JournalIndex(write_file(JOURNAL, "journal.jsonl"))
    index.index_new_lines()
    assert read_category(index, NEW_DECISION) == [
        record for record in RECORDS if isinstance(record, Decision) and record.basis != "under way"
    ]
    expected_records = [
        record
        for record in RECORDS
        if getattr(record, "events", ())
        or any(finding.surprise for finding in getattr(record, "findings", ()))
    ]
    timeline_records = read_category(index, TIMELINE)
    assert len(expected_records) > 3
    assert all(record in timeline_records for record in expected_records)
    assert len(timeline_records) < len(expected_records) + 4


@pytest.mark.parametrize("corrupt_line", [LINES[9][:150] + b"\n", b"\0\xff\n", b"\n"], ids=len)
def test_corrupt_line_falls_back_to_the_previous_record(write_file, corrupt_line):
    assert isinstance(RECORDS[9], Truth)
    index = JournalIndex(write_file(b"".join([*LINES[:9], corrupt_line, *LINES[10:]]), "journal"))
    index.index_new_lines()
    assert [index.find_latest(TRUTH, revision).moment.step for revision in (2, 3, 4)] == [2, 2, 4]
