"""`Service` with real streams, and with outputs that record events, raise or block."""

import threading
from io import BytesIO
from types import SimpleNamespace

import pytest
from PIL import Image

from streamseg.core.settings import Settings
from streamseg.core.sources import parse_sources
from streamseg.runtime.service import Service
from streamseg.runtime.streams.registry import ProbedStreams
from streamseg.storage.journal.event_log import EventLog
from tests.support.cli import write_three_shots


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return str(write_three_shots(tmp_path_factory.mktemp("service") / "clip.mp4"))


def create_service(locations, snapshots_enabled=False, **settings):
    streams = ProbedStreams([(source, Settings(**settings)) for source in parse_sources(locations)])
    return Service(streams, EventLog(), snapshots_enabled=snapshots_enabled)


def test_concurrent_files_are_limited_to_the_cpu_count(clip, monkeypatch):
    monkeypatch.setattr("streamseg.runtime.streams.scheduler.get_cpu_count", lambda: 2)
    events = []
    service = create_service([clip] * 5)
    assert service.get_readiness_error()
    assert service.run([SimpleNamespace(write=events.extend)]) == 0
    running_count = 0
    for event in events:
        running_count += (event.type == "stream.up") - (event.type == "stream.end")
        assert running_count <= 2
    assert sum(event.type == "stream.end" for event in events) == 5


def test_failing_output_stops_the_run_and_other_outputs_receive_the_last_events(clip, caplog):
    events = []
    outputs = [SimpleNamespace(write=lambda batch: 1 / 0), SimpleNamespace(write=events.extend)]
    assert create_service([clip], realtime=True).run(outputs) == 1
    assert (events[-1].type, events[-1].reason) == ("stream.end", "stopped")
    assert caplog.text.count("ZeroDivisionError") == 1


def test_blocked_output_is_unhealthy_and_cannot_prevent_shutdown(clip, monkeypatch, caplog):
    monkeypatch.setattr("streamseg.runtime.service.MAX_BUSY_SECONDS", 0)
    monkeypatch.setattr("streamseg.runtime.service.SHUTDOWN_TIMEOUT_SECONDS", 0.2)
    service, release_event, observed = create_service([clip]), threading.Event(), []

    def write_blocking(batch):
        observed.append((service.get_readiness_error(), service.is_healthy()))
        service.stop()
        release_event.wait()

    assert service.is_healthy()
    try:
        assert service.run([SimpleNamespace(write=write_blocking)]) == 1
    finally:
        release_event.set()
    assert observed[0] == (None, False)
    assert "timed out waiting for an output" in caplog.text


def test_snapshot_is_a_jpeg_of_the_named_stream(clip):
    service = create_service([clip], snapshots_enabled=True)
    assert not service.has_snapshot("clip")
    assert service.run([]) == 0
    assert service.has_snapshot("clip")
    assert Image.open(BytesIO(service.get_snapshot("clip"))).format == "JPEG"
    assert (service.has_snapshot("unknown"), service.get_snapshot("unknown")) == (False, None)


@pytest.mark.parametrize(("snapshots_enabled", "thumbnails"), [(False, True), (True, False)])
def test_snapshot_requires_both_settings(clip, snapshots_enabled, thumbnails):
    service = create_service([clip], thumbnails=thumbnails, snapshots_enabled=snapshots_enabled)
    assert service.run([]) == 0
    assert (service.has_snapshot("clip"), service.get_snapshot("clip")) == (False, None)
