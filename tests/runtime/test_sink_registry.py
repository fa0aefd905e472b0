"""Sinks whose settings change while events are being delivered."""

import itertools
import logging
import threading
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from streamseg import UsageError
from streamseg.config.shards import StreamAssignment
from streamseg.config.sinks import parse_sinks
from streamseg.core.tags import EventBatch
from streamseg.runtime.sinks.registry import SinkRegistry
from streamseg.storage.incidents.arming import Arming
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from tests.support.broker import read_retained, start_mosquitto
from tests.support.event_builder import make_event
from tests.support.waiting import wait_until
from tests.support.webhook_receiver import start_receiver


@pytest.fixture
def receiver():
    with start_receiver() as server:
        yield server


@pytest.fixture
def service(tmp_path, receiver):
    """`reload` takes tables by name. A webhook's `url` is a path of `receiver`."""
    assignment, sequence = StreamAssignment(frozenset(["door"]), frozenset(["door"])), itertools.count()

    def reload(**tables):
        for table in tables.values():
            if "url" in table:
                table.update(plugin="webhook", url=receiver.url + table["url"])
        registry.apply_settings(parse_sinks(tables, Path(), {}))

    def append_event(event_type="stream.down", **fields):
        fields = fields or {"reason": "timed out"}
        event = make_event(event_type, 0, "door", seq=next(sequence), utc=time.time(), **fields)
        event_log.append([EventBatch("door", [event])])

    with closing(StateStore(tmp_path / "state")) as store:
        event_log, arming = EventLog(store), Arming(store)
        with closing(SinkRegistry(event_log, lambda: assignment, arming, pytest.fail)) as registry:
            yield SimpleNamespace(reload=reload, append_event=append_event, registry=registry, arming=arming)


def list_sequence_numbers(receiver):
    return {path: [event["seq"] for event in events] for path, events in receiver.events.items()}


def test_event_in_flight_is_neither_lost_nor_repeated(service, receiver):
    barrier = threading.Barrier(2, timeout=30)

    def block_old_path(path):
        if path == "/old":
            barrier.wait()
            barrier.wait()
        return 204

    receiver.get_status = block_old_path
    service.reload(hook={"url": "/old"})
    for _ in range(3):
        service.append_event()
    barrier.wait()
    service.reload(hook={"url": "/new"})
    barrier.wait()
    service.registry.close()
    assert list_sequence_numbers(receiver) == {"/old": [0], "/new": [1, 2]}


def test_backlog_goes_to_the_new_url_by_the_old_rules(service, receiver):
    receiver.get_status = lambda path: 503 if path == "/old" else 204
    service.reload(hook={"url": "/old", "zones": "gate"})
    service.append_event("condition.start", condition="activity", zone="gate")
    service.append_event("condition.start", condition="activity", zone="lawn")
    wait_until(lambda: not service.registry.list_stats()[0].up)
    service.reload(hook={"url": "/new", "zones": ["lawn", "porch"]})
    ending = {"condition": "activity", "start_frame": 0, "start_time": 0, "reason": "stream_end"}
    service.append_event("condition.end", zone="gate", **ending)
    service.append_event("condition.start", condition="activity", zone="gate")
    service.append_event("condition.start", condition="activity", zone="porch")
    wait_until(lambda: service.registry.list_stats()[0].up)
    service.registry.close()
    assert list_sequence_numbers(receiver) == {"/new": [0, 2, 4]}


def test_renamed_sink_gets_each_event_once(service, receiver):
    is_released = threading.Event()
    receiver.get_status = lambda _: is_released.wait(30) and 204
    service.reload(old={"url": "/old"})
    service.append_event()
    service.append_event()
    service.reload(new={"url": "/new"})
    service.append_event()
    is_released.set()
    assert [stats.name for stats in service.registry.list_stats()] == ["new"]
    service.registry.close()
    assert list_sequence_numbers(receiver) == {"/old": [0, 1], "/new": [2]}


def test_restored_sink_resumes_at_its_offset(service, receiver):
    for tables in ({"hook": {"url": "/"}}, {}, {"hook": {"url": "/"}}):
        service.reload(**tables)
        service.append_event()
    service.registry.close()
    assert list_sequence_numbers(receiver) == {"/": [0, 1, 2]}


def test_invalid_sink_changes_no_other(service, receiver):
    service.reload(hook={"url": "/old"})
    with pytest.raises(UsageError, match="timeout"):
        service.reload(hook={"url": "/new"}, other={"url": "/", "timeout": -1})
    service.append_event()
    service.registry.close()
    assert list_sequence_numbers(receiver) == {"/old": [0]}


def test_replaced_mqtt_sink_keeps_the_state_of_its_stream(service, tmp_path):
    with start_mosquitto(tmp_path) as (port, _):
        service.reload(mqtt={"port": port, "client_id": "nvr"})
        service.append_event("condition.start", condition="covered")
        service.append_event()
        wait_until(lambda: read_retained(port).get("streamseg/door/online") == "OFF")
        service.reload(mqtt={"port": port, "client_id": "nvr", "prefix": "site"})
        service.append_event("condition.start", condition="frozen")
        wait_until(lambda: "site/door/online" in read_retained(port))
        retained = read_retained(port)
        service.registry.close()
    topics = ("streamseg/nvr/status", "site/nvr/status", "site/door/online", "site/door/covered")
    assert [retained[topic] for topic in topics] == ["offline", "online", "OFF", "ON"]


def test_condition_that_starts_while_disarmed_is_logged(service, receiver, caplog):
    caplog.set_level(logging.INFO, "streamseg.runtime")
    service.reload(hook={"url": "/"})
    service.arming.set_armed("door", False, "a test")
    service.append_event("condition.start", condition="activity", zone="gate")
    service.append_event("condition.start", condition="covered")
    service.registry.close()
    assert list_sequence_numbers(receiver) == {"/": [1]}
    assert [message for message in caplog.messages if "does not send" in message] == [
        "sink hook does not send activity in the zone gate: the stream door is disarmed"
    ]
