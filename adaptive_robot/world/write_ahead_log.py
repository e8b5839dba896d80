"""The world's latest state, which it stores before it publishes it."""

from __future__ import annotations

from dataclasses import dataclass

from adaptive_robot.fileio.serialization import json_keys
from adaptive_robot.records.state_store import StateStore
from adaptive_robot.records.types import (
    DEDUPLICATION_WINDOW,
    ExecutionReport,
    PayloadRequest,
    Truth,
)
from adaptive_robot.world.world import World


@json_keys(step="step", report="report", request="request", has_succeeded="succeeded")
@dataclass(frozen=True)
class _PayloadState:
    """One robot's exchange with its payload within ``step``, which no ``Truth`` holds yet."""

    step: int
    report: ExecutionReport | None
    request: PayloadRequest | None
    has_succeeded: bool | None


class WriteAheadLog:
    """Holds the latest revisions, so that none is lost if the knowledge node dies as well."""

    def __init__(self, store: StateStore) -> None:
        self._truths = store.get_child("truths")
        self._payloads = store.get_child("payloads")

    def append_truth(self, truth: Truth) -> None:
        """Store ``truth``, and discard the revision that is ``DEDUPLICATION_WINDOW`` older."""
        self._truths.remove_key(str(truth.moment.revision - DEDUPLICATION_WINDOW))
        self._truths.write_value(str(truth.moment.revision), truth)

    def list_truths_after(self, truth: Truth | None) -> list[Truth]:
        """Return the stored revisions that follow ``truth``, or all for ``None``, in order."""
        known_revision = truth.moment.revision if truth else -1
        stored = (
            self._truths.read_value(str(revision), Truth)
            for revision in sorted(map(int, self._truths.list_keys()))
            if revision > known_revision
        )
        return list(filter(None, stored))

    def store_payload_state(self, world: World, agent: int) -> None:
        """Store the request that the payload of ``agent`` has open, and any response to it."""
        payload = world.payloads[agent]
        state = _PayloadState(
            world.truth.moment.step, world.get_report(agent), payload.request, payload.has_succeeded
        )
        self._payloads.write_value(str(agent), state)

    def restore_world(self, world: World, journalled_truth: Truth | None) -> list[Truth]:
        """Restore ``world`` to its latest state, which is at least ``journalled_truth``.

        Returns:
            The revisions before ``world.truth`` that the journal lacks.
        """
        missing_truths = self.list_truths_after(journalled_truth)
        if truth := (missing_truths.pop() if missing_truths else journalled_truth):
            world.restore_state(truth)
        for agent, payload in enumerate(world.payloads):
            state = self._payloads.read_value(str(agent), _PayloadState)
            if state and state.step == world.truth.moment.step:
                if state.report:
                    world.handle_report(state.report, agent)
                payload.request, payload.has_succeeded = state.request, state.has_succeeded
        return missing_truths
