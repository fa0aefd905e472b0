import json
import threading
import time
from contextlib import closing, contextmanager

import msgspec
import pytest

from streamseg import InputError, Publisher, StreamState, subscribe
from streamseg.core.tags import EventBatch
from streamseg.storage.journal.entries import RetentionPolicy
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from streamseg.transport import replay
from streamseg.transport.server import EventServer
from tests.support.cli import start_streamseg
from tests.support.delivery import find_free_endpoint, receive_events
from tests.support.event_builder import make_event

FORMAT = {"source": "s", "codec": "h264", "pixel_format": "yuv420p", "width": 64, "height": 36, "fps": 25}
UP = make_event("stream.up", 0, "door", frame_rate="25/1", start_timecode="00:00:00:00", **FORMAT)
SHOT_FIELDS = {"shot": 0, "timecode": "00:00:00:00"}
SHOT = make_event(
    "shot.start", 0, "door", transition="start", transition_frames=0, confidence=1, **SHOT_FIELDS
)
TAG = make_event(
    "shot.tag", 0, "door", tag="t1", name=None, membership=1, distance=0, final=True, **SHOT_FIELDS
)


def make_condition(edge, condition, zone=None):
    return make_event(f"condition.{edge}", 1, "door", condition=condition, zone=zone)


HISTORY = [
    UP,
    SHOT,
    make_condition("start", "covered"),
    TAG,
    make_condition("start", "activity", "gate"),
    make_condition("start", "activity", "lawn"),
    make_condition("end", "activity", "gate"),
    make_event("tag.name", 1, "door", tag="t1", name="entrance"),
    make_event("stream.down", 0, "yard", reason="timed out"),
]
STATE_INDICES = [0, 1, 2, 3, 5, 7, 8]


@contextmanager
def publish_history():
    with Publisher(endpoint := find_free_endpoint()) as publisher:
        published = publisher.write(HISTORY)
        time.sleep(0.3)  # a subscription's start is estimated from a heartbeat
        yield endpoint, publisher, [published[index] for index in STATE_INDICES]


def test_state_is_that_at_the_call_and_later_events_follow():
    with publish_history() as (endpoint, publisher, state):
        with subscribe(endpoint, current_state=True) as subscription:
            later = publisher.write([make_condition("end", "covered"), make_condition("start", "moved")])
            assert receive_events(subscription, 9) == state + later
            assert subscription.receive(0.1) is None
        with subscribe(endpoint, current_state=True, streams="door", types="shot.tag") as subscription:
            assert receive_events(subscription, 1) == [state[3]]
            assert subscription.receive(0.1) is None


def test_cursor_resumes_inside_the_state_and_an_unnamed_publisher_sends_its_state():
    with publish_history() as (endpoint, publisher, state), publish_history() as (other, _, other_state):
        received, cursor, later = [], None, []
        for event_count in (2, 3, 3):
            with subscribe(endpoint, current_state=True, cursor=cursor) as subscription:
                received += receive_events(subscription, event_count)
                cursor = subscription.cursor
            later = later or publisher.write([make_condition("end", "covered")])
        assert received == state + later
        with subscribe(endpoint, other, current_state=True, cursor=cursor) as subscription:
            assert receive_events(subscription, 7) == other_state
            assert subscription.receive(0.1) is None


def test_state_survives_retention_and_a_restart(tmp_path):
    with closing(StateStore(tmp_path)) as store:
        event_log = EventLog(store, RetentionPolicy(days=-1, megabytes=100))
        published = event_log.append([EventBatch(event.stream, [event]) for event in HISTORY])
        event_log.run_maintenance()
    with closing(StateStore(tmp_path)) as store:
        event_log, endpoint = EventLog(store), find_free_endpoint()
        assert [entry.type for entry in event_log.read(0, 100)] == ["gap"]
        with closing(EventServer(endpoint, event_log)), subscribe(endpoint, current_state=True) as events:
            assert receive_events(events, 7) == [published[index] for index in STATE_INDICES]


def test_state_and_later_events_are_consistent_while_the_publisher_is_busy():
    stop_event = threading.Event()

    def toggle_condition():
        while not stop_event.wait(0.001):
            for edge in ("start", "end"):
                publisher.write([make_condition(edge, "black")])

    with publish_history() as (endpoint, publisher, _):
        (thread := threading.Thread(target=toggle_condition)).start()
        try:
            for _ in range(5):
                with subscribe(endpoint, current_state=True, streams="door") as subscription:
                    toggles = receive_events(subscription, 46)[6:]
                assert [event.type for event in toggles] == ["condition.start", "condition.end"] * 20
                assert [event.seq - toggles[0].seq for event in toggles] == list(range(40))
        finally:
            stop_event.set()
            thread.join()


def test_older_publisher_causes_a_warning_and_sends_new_events(monkeypatch, caplog):
    decode = replay._decode_request
    monkeypatch.setattr(
        replay, "_decode_request", lambda body: msgspec.structs.replace(decode(body), current_state=False)
    )
    with publish_history() as (endpoint, publisher, _), subscribe(endpoint, current_state=True) as events:
        later = publisher.write([make_condition("end", "covered")])
        assert receive_events(events, 1) == later
    assert "too old to send its current state" in caplog.text


def test_offline_stream_is_described_by_its_newest_stream_event():
    state = StreamState()
    down = make_event("stream.down", 1, "door", reason="timed out")
    for event in (UP, down, UP, make_event("stream.end", 2, "door", reason="stopped", detail=None)):
        appended = state.append_event(event)
        assert state.list_current_events() == [appended]


def test_from_start_excludes_current_state():
    with pytest.raises(InputError, match="not both"):
        subscribe(find_free_endpoint(), from_start=True, current_state=True)


def test_listen_prints_the_state():
    with (
        publish_history() as (endpoint, _, state),
        start_streamseg("listen", "--json", "--current-state", endpoint) as process,
    ):
        assert [json.loads(process.stdout.readline())["type"] for _ in state] == [e.type for e in state]
