"""The parts of the protocol that clients in other languages depend on."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest

from streamseg.core.events import decode_event
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from tests.support.cli import (
    open_plain_subscriber,
    parse_events,
    run_streamseg,
    start_streamseg,
    write_three_shots,
)
from tests.support.delivery import find_free_endpoint
from tests.support.event_load import serve_events
from tests.support.programs import require_program

EXAMPLE = Path(__file__).parents[2] / "examples/javascript"


def test_real_events_match_the_schema(tmp_path):
    schema = json.loads(run_streamseg("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    events = parse_events(run_streamseg("run", "--json", write_three_shots(tmp_path / "tv.mp4")).stdout)
    assert len(events) > 10
    for event in events:
        validator.validate(event | {"a_later_field": 1})
        assert not validator.is_valid(event | {"seq": "1"})


def test_heartbeat_has_the_last_seq_of_each_stream():
    endpoint = find_free_endpoint()
    with open_plain_subscriber(endpoint) as socket, serve_events(endpoint) as publish:
        socket.rcvtimeo = 10_000
        socket.subscribe(b"$/heartbeat")
        sent, received, heartbeat = publish(30), [], {"streams": {}}
        while not heartbeat["streams"]:
            topic, body = socket.recv_multipart()
            if topic == b"$/heartbeat":
                heartbeat = json.loads(body)
            else:
                received.append(decode_event(body))
    assert received == sent
    assert heartbeat["streams"] == {event.stream: {"epoch": event.epoch, "seq": event.seq} for event in sent}


def start_javascript_subscriber(endpoint):
    if not (EXAMPLE / "node_modules").is_dir():
        pytest.skip("needs `npm install` in examples/javascript")
    command = [require_program("node"), EXAMPLE / "subscribe.mjs"]
    return start_streamseg(endpoint, command=command, stderr=subprocess.STDOUT)


def test_javascript_subscriber_resumes_after_a_restart(tmp_path):
    endpoint, replay = find_free_endpoint(), find_free_endpoint()
    with start_javascript_subscriber(replay) as node:
        lines = (line for line in node.stdout if not line.startswith("no reply"))
        for _ in range(2):
            with (
                closing(StateStore(tmp_path)) as state,
                serve_events(endpoint, EventLog(state), replay=replay) as publish,
            ):
                assert publish(2500) == [decode_event(next(lines)) for _ in range(2500)]


def test_javascript_subscriber_reports_an_endpoint_that_does_not_reply():
    endpoint = find_free_endpoint()
    with start_javascript_subscriber(endpoint) as node:
        assert node.stdout.readline() == f"no reply from the replay endpoint {endpoint}; retrying\n"
