"""Invariants of a live stream that had outages."""

import json
import re

import pytest

from streamseg.core.events import decode_event
from tests.support.events import assert_coherent

STALLED = "stalled|timed out"


def assert_outages(run, stream, *reasons):
    """Each outage gave one event and one log line, with a reason that matches its pattern."""
    reported_reasons = [event["reason"] for event in run.get_events(stream, "stream.down")]
    log_lines = [line for line in run.read_log().splitlines() if re.search(rf"\b{stream} is down", line)]
    assert len(reported_reasons) == len(log_lines) == len(reasons), (stream, reported_reasons, log_lines)
    for pattern, reason, line in zip(reasons, reported_reasons, log_lines, strict=True):
        assert re.search(pattern, reason, re.IGNORECASE), (stream, reason)
        assert reason in line


def assert_resumed(run, stream):
    """After each outage of a stopped run, `time` advanced with the wall clock and `frame` did not."""
    changes = run.get_events(stream, "stream.up", "stream.down")
    changes = changes[changes[0]["type"] == "stream.down" :]
    starts = {event["frame"]: event["transition"] for event in run.get_events(stream, "shot.start")}
    assert len(changes) >= 3, (stream, changes)
    first = changes[0]
    for down, up in zip(changes[1::2], changes[2::2], strict=False):
        assert (down["type"], up["type"]) == ("stream.down", "stream.up")
        assert up["frame"] == down["frame"] > 0
        assert starts[up["frame"]] == "resume"
        assert up["time"] >= down["time"]
        # Video that a server had buffered puts the stream's time ahead of the clock.
        clock_time = first["time"] + up["utc"] - first["utc"]
        assert up["time"] == pytest.approx(max(down["time"], clock_time), abs=1.5)
    assert_coherent([decode_event(json.dumps(event)) for event in run.get_events(stream)])
