"""Races between threads of `Service`, each forced into the losing order."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from streamseg.core.settings import Settings
from streamseg.core.sources import parse_sources
from streamseg.core.tag_edits import RenameTag
from streamseg.runtime import service as service_module
from streamseg.runtime.service import Service
from streamseg.runtime.streams.registry import ProbedStreams
from streamseg.runtime.streams.scheduler import StreamScheduler
from streamseg.runtime.streams.session import SharedResources
from streamseg.runtime.streams.worker import StreamWorker
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from tests.support.cli import TIMEOUT_SECONDS, write_three_shots


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_three_shots(tmp_path_factory.mktemp("races") / "clip.mp4")


def build_configs(clip, *names):
    return [(source, Settings()) for source in parse_sources([f"{name}={clip}" for name in names])]


def test_file_added_while_the_last_file_thread_exits_is_read(clip, monkeypatch):
    queue_drained, workers_started = threading.Event(), threading.Event()
    drain_file_queue, start_workers = StreamScheduler._drain_file_queue, StreamScheduler.start_workers
    pending_requests, events = [], []

    def drain_and_stay_alive(scheduler):
        drain_file_queue(scheduler)
        if not queue_drained.is_set():
            queue_drained.set()
            pending_requests.append(True)
            workers_started.wait(TIMEOUT_SECONDS)

    def start_and_notify(scheduler, workers):
        is_reload = queue_drained.is_set()
        start_workers(scheduler, workers)
        if is_reload:
            workers_started.set()

    monkeypatch.setattr("streamseg.runtime.streams.scheduler.get_cpu_count", lambda: 1)
    monkeypatch.setattr(StreamScheduler, "_drain_file_queue", drain_and_stay_alive)
    monkeypatch.setattr(StreamScheduler, "start_workers", start_and_notify)
    reload_signal = SimpleNamespace(consume_request=lambda: pending_requests and pending_requests.pop())
    monkeypatch.setattr(service_module, "reload_signal", reload_signal)
    service = Service(ProbedStreams(build_configs(clip, "first")), EventLog())
    exit_status = service.run(
        [SimpleNamespace(write=events.extend)], reload=lambda: (build_configs(clip, "first", "added"), [])
    )
    ends = [(event.stream, event.reason) for event in events if event.type == "stream.end"]
    assert (exit_status, ends) == (0, [("first", "finished"), ("added", "finished")])


@pytest.mark.parametrize("is_dispatcher_finished", [False, True])
def test_tag_edit_during_shutdown_succeeds_only_if_stored(
    clip, tmp_path, monkeypatch, is_dispatcher_finished
):
    """The edit passes the service's check for a stop, and continues at one of two points of the shutdown."""
    edit_tags, drain_events = service_module.edit_tags, Service._drain_events
    delayed_edits, errors = [], []

    def request_edit(events):
        if any(event.type == "stream.end" for event in events):
            service.edit_stream("clip", RenameTag("t1", "studio"))

    def resume_edit():
        try:
            edit_tags(*delayed_edits.pop())
        except OSError as error:
            errors.append(str(error))

    def drain_with_edit(*arguments):
        if not is_dispatcher_finished:
            resume_edit()
        drain_events(*arguments)
        if is_dispatcher_finished:
            resume_edit()

    monkeypatch.setattr(service_module, "edit_tags", lambda *arguments: delayed_edits.append(arguments))
    monkeypatch.setattr(Service, "_drain_events", drain_with_edit)
    with closing(StateStore(tmp_path)) as store:
        service = Service(ProbedStreams(build_configs(clip, "clip")), EventLog(store))
        assert service.run([SimpleNamespace(write=request_edit)]) == 0
    with closing(StateStore(tmp_path)) as store:
        names = {tag.id: tag.name for tag in store.load_tags("clip").tags}
    expected = (None, ["the service is stopping"]) if is_dispatcher_finished else ("studio", [])
    assert (names["t1"], errors) == expected


def test_batch_is_queued_under_the_lock_and_yielded_without_it(clip):
    """Otherwise a tag edit could overtake the batch, or wait for a suspended generator."""
    [(source, settings)], queued = build_configs(clip, "clip"), []
    resources = SharedResources(
        queue_batch=lambda batch: queued.append((batch, worker.session.lock.locked()))
    )
    with ThreadPoolExecutor(1) as executor:
        worker = StreamWorker(source, settings, executor, resources=resources)
        yielded = [(batch, not worker.session.lock.locked()) for batch in worker.iter_batches()]
    assert len(yielded) > 1
    assert queued == yielded == [(batch, True) for batch, _ in yielded]
