import time
from contextlib import closing, contextmanager

import pytest

from streamseg.core.events import ConditionStart, FramePosition, decode_event
from streamseg.core.state import StreamState
from streamseg.core.tags import EventBatch
from streamseg.storage.journal.entries import OffsetClock
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from tests.support.delivery import read_journal
from tests.support.event_load import ShotGenerator


@pytest.fixture
def store(tmp_path):
    with closing(StateStore(tmp_path)) as store:
        yield store


@contextmanager
def fail_writes(store):
    store._connection.execute("PRAGMA query_only = ON")
    yield
    store._connection.execute("PRAGMA query_only = OFF")


def append_conditions(event_log, state, *conditions):
    events = [
        state.create_event("door", ConditionStart, FramePosition(0, 0.0), condition=condition)
        for condition in conditions
    ]
    return event_log.append([EventBatch("door", events)])


def test_stream_keeps_its_numbering_when_the_producer_is_replaced():
    event_log, state = EventLog(), StreamState()
    events = append_conditions(event_log, state, "black", "frozen")
    events += append_conditions(event_log, StreamState(), "moved")
    assert [(event.epoch, event.seq) for event in events] == [(state.epoch, seq) for seq in range(3)]


def test_failed_commit_starts_one_new_epoch_and_applies_each_event_once(tmp_path, store):
    event_log, state = EventLog(store), StreamState()
    events = append_conditions(event_log, state, "black")
    with fail_writes(store):
        events += append_conditions(event_log, state, "frozen", "moved")
        events += append_conditions(event_log, state, "covered")
        assert event_log.flush() == 3
        assert [decode_event(entry.body) for entry in event_log.read(0, 10)] == events
    assert (event_log.flush(), event_log.write_error) == (0, None)
    events += append_conditions(event_log, state, "lighting")
    new_epoch = events[1].epoch
    assert new_epoch != state.epoch
    expected = [(state.epoch, 0), *((new_epoch, seq) for seq in range(4))]
    assert [(event.epoch, event.seq) for event in events] == expected
    assert [start.condition for start in event_log.get_stream_state("door").open_conditions] == [
        event.condition for event in events
    ]
    assert read_journal(tmp_path) == events


def test_buffer_overflow_during_a_write_error_is_stored_as_a_gap(store):
    event_log = EventLog(store, max_uncommitted_count=10)
    generator = ShotGenerator(event_log)
    committed = event_log.append([generator.create_batch(5)])
    with fail_writes(store):
        buffered = event_log.append([generator.create_batch(30)])
    assert event_log.flush() == 0
    entries = EventLog(store).read(0, 100)
    assert entries.pop(5).type == "gap"
    assert [decode_event(entry.body) for entry in entries] == committed + buffered[-10:]


def test_offset_clock_follows_only_forward_clock_steps(monkeypatch):
    monkeypatch.setattr(time, "monotonic_ns", lambda: 0)
    clock, offsets = OffsetClock(first_offset=200), []
    for microseconds in (100, 500, 300):
        monkeypatch.setattr(time, "time_ns", lambda microseconds=microseconds: 1000 * microseconds)
        offsets.append(clock.get_offset())
    assert offsets == [200, 500, 500]
