"""Which ``stop`` and ``start`` requests a restarted guard still obeys."""

import pytest

from adaptive_robot.loop.stop_latch import StopLatch
from adaptive_robot.records.state_store import StateStore


@pytest.fixture
def start_guard(tmp_path):
    """Return a function that creates the latch of a new guard process, which joins ``run_id``."""

    def start_guard(run_id, *, launcher_pid=1, autostart=True, has_had_guard=False):
        latch = StopLatch(StateStore(tmp_path / "state"), launcher_pid, autostart=autostart)
        if run_id:
            latch.join_mission(run_id, has_had_guard=has_had_guard)
        return latch

    return start_guard


def may_move(latch):
    return latch.state.started and not latch.state.stopped


def test_stop_outlives_the_guard_and_the_mission_until_a_start(start_guard):
    start_guard("first").request_stop()
    assert not may_move(start_guard("first"))
    assert not may_move(start_guard("second"))
    start_guard("third").request_start("third")
    assert may_move(start_guard("third", has_had_guard=True))
    assert may_move(start_guard("fourth"))


def test_start_outlives_the_guard_but_not_the_mission(start_guard):
    start_guard("first", autostart=False).request_start("first")
    assert may_move(start_guard("first", autostart=False))
    assert not may_move(start_guard("second", autostart=False))


def test_requests_before_the_snapshot_are_kept(start_guard):
    start_guard("", autostart=False).request_start("first")
    assert may_move(start_guard("first", autostart=False))
    start_guard("").request_stop()
    assert not may_move(start_guard("second"))


def test_new_launcher_keeps_the_requests_of_the_same_mission_only(start_guard):
    start_guard("first", autostart=False).request_start("first")
    assert may_move(start_guard("first", launcher_pid=2, autostart=False, has_had_guard=True))
    start_guard("first", launcher_pid=2).request_stop()
    assert not may_move(start_guard("first", launcher_pid=3))
    assert may_move(start_guard("second", launcher_pid=4))


def test_start_does_not_apply_to_a_later_run_with_the_same_id(start_guard):
    start_guard("team", autostart=False).request_start("team")
    assert not may_move(start_guard("team", launcher_pid=2, autostart=False))


def test_guard_without_stored_state_holds_a_mission_that_had_another_guard(start_guard):
    assert not may_move(start_guard("first", has_had_guard=True))


def test_unwritable_store_refuses_a_start_but_not_a_stop(start_guard, monkeypatch):
    def raise_error(*_):
        raise OSError

    latch = start_guard("first")
    monkeypatch.setattr(StateStore, "write_value", raise_error)
    for send_request in (latch.request_stop, lambda: latch.request_start("first")):
        with pytest.raises(OSError):  # noqa: PT011
            send_request()
        assert not may_move(latch)
    assert not may_move(start_guard("first", has_had_guard=True))
