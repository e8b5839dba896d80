"""Encodes records as versioned JSON for topics and the journal, and decodes them strictly."""

from __future__ import annotations

import json
import re
from typing import Any

from adaptive_robot.fileio.serialization import create_parser, to_document
from adaptive_robot.records import types

FORMAT = 1
HEADER_PATTERN = re.compile(
    rb'\{"format":%d,"run":"[^"]*","type":"([a-z]+)"' % FORMAT
    + rb'(?:,"moment":\{"step":\d+,"revision":(\d{1,18}))?'
)
"""Matches the type tag and the optional revision of an encoded record without decoding it."""

TYPE_TAGS: dict[type, str] = {
    types.Timestamp: "moment",
    types.RobotPose: "body",
    types.ClockAdvance: "grant",
    types.SlipAction: "veer",
    types.MovePermit: "clearance",
    types.Intent: "intent",
    types.PayloadRequest: "request",
    types.AgentResult: "deed",
    types.Truth: "truth",
    types.Observation: "percept",
    types.Belief: "belief",
    types.Assessment: "assessment",
    types.Stance: "stance",
    types.Candidate: "candidate",
    types.Decision: "decision",
    types.ExecutionReport: "report",
    types.VelocityCommand: "command",
    types.Blockage: "blockage",
    types.MotionInhibit: "objection",
    types.OdometryOrigin: "anchor",
    types.GuardStatus: "guardstatus",
    types.Notice: "notice",
    types.RecoverySnapshot: "memory",
    types.Checkpoint: "checkpoint",
}
"""The value of ``type`` in the encoding of each record class."""

_TYPES_BY_TAG = {tag: record_type for record_type, tag in TYPE_TAGS.items()}
_ENCODER = json.JSONEncoder(default=to_document, separators=(",", ":"))


class DecodeError(ValueError):
    """The text is not a record that this release can read."""


def encode_record(record: Any, run_id: str) -> str:
    """Return ``record`` as one line of JSON that starts with the format, run id and type tag."""
    header = {"format": FORMAT, "run": run_id, "type": TYPE_TAGS[type(record)]}
    return _ENCODER.encode(header | to_document(record))


def decode_record(text: str | bytes) -> tuple[Any, str]:
    """Return the record in ``text``, and the id of its run.

    Raises:
        DecodeError: ``text`` is malformed, or has another format version.
    """
    try:
        data = json.loads(text)
        if data["format"] != FORMAT:
            raise DecodeError(f"format {data['format']!r}, where this release reads {FORMAT}")
        return create_parser(_TYPES_BY_TAG[data["type"]])(data), create_parser(str)(data["run"])
    except KeyError as error:
        raise DecodeError(f"{error} is missing or unknown") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise DecodeError(str(error)) from None
