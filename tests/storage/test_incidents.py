import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from streamseg.core.changes import DetectorState, IncidentKey, Snapshot
from streamseg.core.events import ConditionEnd, ConditionStart, FramePosition
from streamseg.core.incidents import format_incident_id, format_snapshot_path
from streamseg.core.state import StreamState
from streamseg.core.tags import EventBatch
from streamseg.runtime.streams.worker import close_crashed_streams
from streamseg.storage.incidents.queries import IncidentFilter, list_incidents
from streamseg.storage.incidents.snapshots import read_snapshot
from streamseg.storage.journal.backup import create_backup, restore_backup
from streamseg.storage.journal.entries import RetentionPolicy
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore

UTC = 1_700_000_000


@pytest.fixture
def event_log(tmp_path):
    with closing(StateStore(tmp_path / "state")) as store:
        yield EventLog(store)


def store_incident(event_log, start, end, stream="door", condition="activity", zone=None, jpeg=b"jpeg"):
    """`start` and `end` are seconds after UTC. Returns the published start event."""
    state, key = StreamState(), {"condition": condition, "zone": zone}
    position = FramePosition(start, start, UTC + start)
    events = [state.create_event(stream, ConditionStart, position, snapshot="", area=0.1, **key)]
    if end is not None:
        position = FramePosition(end, end, UTC + end)
        events.append(state.create_event(stream, ConditionEnd, position, reason="cleared", area=0.3, **key))
    changes = [Snapshot(IncidentKey(condition, zone, start), "start", jpeg)]
    return event_log.append([EventBatch(stream, events, changes)])[0]


def list_start_times(event_log, **selection):
    return [i.time for i in event_log.store.read(list_incidents, IncidentFilter(**selection), 1000)]


def read_start_snapshot(store, event):
    return store.read(read_snapshot, event.stream, format_incident_id(event), "start")


def test_filters_select_incidents_that_overlap_the_range(event_log):
    store_incident(event_log, 0, None, condition="covered")
    store_incident(event_log, 10, 5000, zone="gate")
    store_incident(event_log, 20, 30)
    store_incident(event_log, 4500, 4600, stream="yard")
    store_incident(event_log, 6000, 6100)
    assert list_start_times(event_log) == [6000, 4500, 20, 10, 0]
    assert list_start_times(event_log, since=UTC + 4000, until=UTC + 4550) == [4500, 10, 0]
    assert list_start_times(event_log, since=UTC + 4000, conditions=["activity"]) == [6000, 4500, 10]
    assert list_start_times(event_log, zones=["gate"]) == [10]
    assert list_start_times(event_log, zones=[""], streams=["door"]) == [6000, 20, 0]
    newest, *_, oldest = event_log.store.read(list_incidents, IncidentFilter(), 10)
    assert (newest.duration, newest.reason, newest.area) == (100, "cleared", 0.3)
    assert (oldest.duration, oldest.reason, oldest.area) == (None, None, 0.1)


def test_size_limit_removes_only_the_oldest_ended_incidents(event_log):
    open_start = store_incident(event_log, 0, None, condition="covered")
    starts = [store_incident(event_log, t, t + 1, jpeg=bytes(100_000)) for t in range(1, 31)]
    while event_log.store.remove_expired(RetentionPolicy(90, 1), event_log.get_next_offset()):
        pass
    *kept_times, open_time = list_start_times(event_log)
    assert kept_times in ([*range(30, 30 - count, -1)] for count in (8, 9)) and open_time == 0
    assert read_start_snapshot(event_log.store, starts[0]) is None
    assert read_start_snapshot(event_log.store, open_start) == b"jpeg"


def test_age_limit_removes_snapshots_and_keeps_detector_states(event_log):
    store = event_log.store
    store_incident(event_log, 0, 1)
    for name, data in (("view", b"old"), ("view", b"new"), ("other", b"data"), ("other", b"")):
        event_log.append([EventBatch("door", [], [DetectorState(name, data)])])
    assert not store.remove_expired(RetentionPolicy(1, 100), event_log.get_next_offset())
    assert store.remove_expired(RetentionPolicy(1, 100), event_log.get_next_offset() + 2 * 86_400 * 10**6)
    assert store.read(lambda connection: connection.execute("SELECT * FROM snapshots").fetchall()) == []
    assert list_start_times(event_log) == []
    assert (store.load_detector_states("door"), store.load_detector_states("yard")) == ({"view": b"new"}, {})


def test_snapshot_path_follows_the_new_epoch_after_a_write_error(event_log, tmp_path):
    first = store_incident(event_log, 0, 1)
    event_log.store._connection.execute("PRAGMA query_only = 1")
    second = store_incident(event_log, 2, 3, jpeg=b"second")
    event_log.store._connection.execute("PRAGMA query_only = 0")
    assert event_log.flush() == 0
    assert second.epoch != first.epoch
    assert second.snapshot == format_snapshot_path("door", f"{second.epoch}-{second.seq}")
    assert read_start_snapshot(event_log.store, second) == b"second"


def test_backup_and_restore_keep_snapshots(event_log, tmp_path):
    start = store_incident(event_log, 0, 1)
    create_backup(tmp_path / "state", tmp_path / "backup.db")
    restore_backup(tmp_path / "backup.db", tmp_path / "restored")
    with closing(StateStore(tmp_path / "restored")) as store:
        assert read_start_snapshot(store, start) == b"jpeg"


def test_migration_indexes_conditions_and_keeps_open_ones(tmp_path):
    with closing(sqlite3.connect(tmp_path / "journal.db")) as connection, connection:
        connection.executescript((Path(__file__).with_name("journals") / "1.sql").read_text())
        checkpoint = json.loads(connection.execute("SELECT record FROM positions").fetchone()[0])
        rows = [("condition.start", "black", 0.2), ("condition.end", "black", 0.6)]
        for seq, (event_type, name, time) in enumerate([*rows, ("condition.start", "frozen", 1.0)], 7):
            event = {"type": event_type, "v": 1, "stream": "tv", "epoch": checkpoint["epoch"], "seq": seq}
            event |= {"frame": round(time * 25), "time": time, "seen_frame": 29, "condition": name}
            body = json.dumps(event).encode()
            connection.execute("INSERT INTO events VALUES (NULL, 'tv', ?, ?)", (event_type, body))
        checkpoint |= {"seq": 10, "has_ended": False, "open_conditions": ["frozen"]}
        connection.execute("UPDATE positions SET record = ?", (json.dumps(checkpoint).encode(),))
    with closing(StateStore(tmp_path)) as store:
        event_log = EventLog(store)
        event_log.append(list(close_crashed_streams(event_log.copy_stream_states())))
        incidents = store.read(list_incidents, IncidentFilter(), 10)
    assert [(i.id, i.condition, i.duration, i.reason, i.snapshot_kinds) for i in incidents] == [
        (f"{checkpoint['epoch']}-9", "frozen", 0.2, "interrupted", []),
        (f"{checkpoint['epoch']}-7", "black", 0.4, None, []),
    ]
