import json
import shutil
import time
from contextlib import closing

import numpy as np
import pytest

from streamseg import subscribe
from streamseg.config.sinks import SinkSettings
from streamseg.core.events import decode_event, encode_json
from streamseg.core.tags import Tag
from streamseg.runtime.sinks import worker as sink_worker
from streamseg.storage.journal.database import FILE_NAME, open_read_only
from streamseg.storage.journal.directory_lock import DirectoryLockedError
from streamseg.storage.journal.entries import RetentionPolicy, query_events
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags.library import read_library
from tests.support.cli import parse_events, run_streamseg, start_streamseg
from tests.support.delivery import find_free_endpoint, read_journal, receive_events
from tests.support.event_load import ShotGenerator, serve_events
from tests.support.stored_events import execute_sql, store_events


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def create_tag(number):
    sequence = np.zeros((4, 64), np.float32)
    return Tag(id=f"t{number}", centroid=sequence, centroids=[sequence], thumbnail=bytes(2000))


@pytest.mark.parametrize("file_name", ["", FILE_NAME, f"{FILE_NAME}-wal", "lock"])
def test_deleted_state_is_a_write_error_and_is_recreated_with_its_history(state, file_name, caplog):
    events = store_events(state, 5)
    with closing(StateStore(state)) as store:
        event_log = EventLog(store)
        generator = ShotGenerator(event_log)
        events += event_log.append([generator.create_batch(5)])
        (state / file_name).unlink() if file_name else shutil.rmtree(state)
        events += event_log.append([generator.create_batch(5)])
        assert "deleted" in event_log.write_error and "cannot write" in caplog.text
        assert (event_log.uncommitted_count, event_log.flush(), event_log.write_error) == (5, 0, None)
        events += event_log.append([generator.create_batch(5)])
        assert read_journal(state) == events
        with pytest.raises(DirectoryLockedError):
            StateStore(state)
    with closing(StateStore(state)) as reopened:
        assert reopened.journal_id == store.journal_id
    assert read_journal(state) == events


def test_idle_log_detects_deletion_and_recovers(state, monkeypatch):
    events = store_events(state, 5)
    with closing(StateStore(state)) as store:
        event_log = EventLog(store)
        shutil.rmtree(state)
        event_log.run_maintenance()
        assert event_log.write_error
        retry_time = time.monotonic() + 6
        monkeypatch.setattr(time, "monotonic", lambda: retry_time)
        event_log.run_maintenance()
        assert (event_log.write_error, read_journal(state)) == (None, events)


def test_recovery_does_not_overwrite_another_journal(state):
    with closing(StateStore(state)) as store:
        event_log = EventLog(store)
        shutil.rmtree(state)
        other_events = store_events(state, 3)
        event_log.append([ShotGenerator(event_log).create_batch(5)])
        assert (event_log.flush(), event_log.write_error) == (5, "another file has replaced it")
    assert read_journal(state) == other_events


@pytest.mark.parametrize("body_sql", ["x'7bff'", "CAST(x'ff' AS TEXT)", "7", "'{}'", "body || char(10)"])
def test_damaged_event_is_a_gap_for_every_reader(state, body_sql, monkeypatch, caplog):
    events, delivered = store_events(state, 5), []
    execute_sql(state, f"UPDATE events SET body = {body_sql} WHERE id = (SELECT min(id) + 2 FROM events)")
    del events[2]

    class ListSink:
        send = staticmethod(delivered.append)

        def close(self):
            pass

    monkeypatch.setattr(sink_worker, "create_sink", lambda _: ListSink())
    endpoint = find_free_endpoint()
    with closing(StateStore(state)) as store:
        event_log = EventLog(store)
        store.set_metadata("sink list", "1")
        worker = sink_worker.SinkWorker(SinkSettings("list", "list", None, None, {}, ()), event_log)
        worker.close()
        with serve_events(endpoint, event_log), subscribe(endpoint, from_start=True) as subscription:
            received = receive_events(subscription, 5)
        latest = [json.loads(entry.body) for entry in event_log.read_latest("cam1", (), 1 << 52, 10)]
    assert (received.pop(2).type, latest.pop(2)["type"]) == ("gap", "gap")
    assert received == delivered == read_journal(state) == events
    assert latest == json.loads(encode_json(events))
    assert (caplog.text.count("journal is damaged"), "is down" in caplog.text) == (1, False)


def test_events_command_reports_a_damaged_row_and_continues(state):
    store_events(state, 3)
    execute_sql(state, "UPDATE events SET body = x'00' WHERE id = (SELECT min(id) + 1 FROM events)")
    result = run_streamseg("events", "--json", "--state", state)
    assert [event["seq"] for event in parse_events(result.stdout)] == [0, 2]
    assert (result.stderr.count("\n"), "damaged" in result.stderr) == (1, True)


def test_damaged_page_loses_only_its_own_events(state):
    events = store_events(state, 500)
    with closing(StateStore(state)) as store:
        content = (state / FILE_NAME).read_bytes()
        page_start = content.rindex(encode_json(events[250])) // 4096 * 4096
        with (state / FILE_NAME).open("rb+") as file:
            file.seek(page_start)
            file.write(bytes(4096))
        event_log, entries = EventLog(store), []
        while page := event_log.read(entries[-1].offset if entries else 0, 1000):
            entries += page
    expected = [event for event in events if encode_json(event) not in content[page_start:][:4096]]
    assert [entry.type for entry in entries].count("gap") == 1
    assert [decode_event(entry.body) for entry in entries if entry.type != "gap"] == expected
    assert read_journal(state) == expected


def test_damaged_tag_and_checkpoint_are_skipped(state):
    (old_event,) = store_events(state, 1)
    with closing(StateStore(state)) as store:
        store.add_changes(("cam1", create_tag(number)) for number in (1, 2))
        store.commit()
    execute_sql(state, "UPDATE tags SET record = x'c1' WHERE id = 't1'")
    execute_sql(state, "UPDATE positions SET record = 'x'")
    assert [tag.id for tag in read_library(None, state).tags] == ["cam1/t2"]
    assert store_events(state, 1)[0].epoch != old_event.epoch


def test_tags_do_not_count_towards_the_size_limit(state):
    with closing(StateStore(state)) as store:
        event_log, events = EventLog(store), []
        generator = ShotGenerator(event_log)
        for first_number in (0, 300):
            store.add_changes(("cam1", create_tag(first_number + index)) for index in range(300))
            events += event_log.append([generator.create_batch(100)])
            assert not store.remove_expired(RetentionPolicy(90, 0.2), event_log.get_next_offset())
        events += event_log.append([generator.create_batch(10_000)])
        while store.remove_expired(RetentionPolicy(90, 0.2), event_log.get_next_offset()):
            pass
    retained = read_journal(state)
    assert 400 < len(retained) < 1500 and retained == events[-len(retained) :]


def test_paused_reader_does_not_block_checkpoints(state):
    store_events(state, 5000)
    with start_streamseg("events", "--json", "--state", state) as process:
        first_line = process.stdout.readline()
        with closing(StateStore(state)) as store:
            event_log = EventLog(store)
            event_log.append([ShotGenerator(event_log).create_batch(10)])
            assert execute_sql(state, "PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]
        printed = parse_events(first_line + process.stdout.read())
    assert [event["seq"] for event in printed] == list(range(5000))


def test_reader_reports_events_that_retention_removed_meanwhile(state, caplog):
    store_events(state, 3000)
    with closing(StateStore(state)) as store, open_read_only(state) as connection:
        results = query_events(connection, (), ())
        next(results)
        store.remove_expired(RetentionPolicy(0, 2000), 1 << 52)
        assert [event.seq for _, event in results] == [*range(1, 1000), *range(2000, 3000)]
    assert "retention removed" in caplog.text
