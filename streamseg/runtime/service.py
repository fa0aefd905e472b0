"""The main loop of a run over many streams, and the interface that signals and the web server use.

The thread that calls `Service.run` only polls, so it handles signals even when other threads are blocked.
"""

import logging
import signal
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from streamseg.config.shards import StreamAssignment
from streamseg.core.stats import StreamStats
from streamseg.core.text import describe_exception
from streamseg.errors import InputError, StreamsegError
from streamseg.outputs.output import Output
from streamseg.runtime.dispatcher import SHUTDOWN_TIMEOUT_SECONDS, Dispatcher
from streamseg.runtime.resources import create_background_pool, warm_up
from streamseg.runtime.run_status import RunStatus
from streamseg.runtime.signals import handle_signals, reload_signal
from streamseg.runtime.sinks.registry import SinkRegistry
from streamseg.runtime.streams.registry import ProbedStreams, StreamConfigs, WorkerRegistry
from streamseg.runtime.streams.scheduler import StreamScheduler
from streamseg.runtime.streams.session import SharedResources, load_codebook_tags
from streamseg.runtime.streams.worker import StreamWorker, close_crashed_streams
from streamseg.storage.incidents.arming import Arming
from streamseg.storage.journal.event_log import EventLog
lazy from streamseg.config.sinks import SinkSettings
lazy from streamseg.core.tag_edits import StreamEdit
lazy from streamseg.core.tags import Tag
lazy from streamseg.runtime.recording.clip_muxer import ClipMuxer
lazy from streamseg.runtime.streams.tag_editing import create_edit_batch, edit_tags
lazy from streamseg.storage.tags.edit_requests import serve_edit_requests

type ConfigLoader = Callable[[], tuple[StreamConfigs, Sequence[SinkSettings]]]

log = logging.getLogger(__name__)

MAX_BUSY_SECONDS = 30.0
"""The service is unhealthy while one frame or one write has taken longer than this."""
_POLL_INTERVAL_SECONDS = 0.05
_EDIT_POLL_INTERVAL_SECONDS = 0.2


class Service:
    """One run over `streams`. Analysis starts in `run`.

    Raises UsageError if a descriptor, a codebook or the stored state is unusable.
    """

    def __init__(
        self,
        streams: ProbedStreams,
        event_log: EventLog,
        *,
        clip_muxer: ClipMuxer | None = None,
        snapshots_enabled: bool = False,
    ) -> None:
        self._streams, self._event_log, self._status = streams, event_log, RunStatus()
        self._executor = create_background_pool()
        self._dispatcher = Dispatcher(event_log, self._status.handle_output_failure)
        states = event_log.copy_stream_states()
        self._recovery_batches = list(close_crashed_streams(states))
        resources = SharedResources(event_log.store, clip_muxer, snapshots_enabled, self._dispatcher.put)
        self._registry = WorkerRegistry(streams, self._executor, resources, states)
        self._scheduler = StreamScheduler(self._registry, self._dispatcher, self._status)
        self.arming = Arming(event_log.store)
        self.sinks = SinkRegistry(event_log, self.get_assignment, self.arming, self._status.record_failure)
        """Whoever adds a sink closes the registry."""
        self._has_started = False
        self._edit_lock = threading.Lock()  # excludes tag edits from each other and from starting workers

    @property
    def exit_status(self) -> int:
        return self._status.exit_status

    def get_assignment(self) -> StreamAssignment:
        return self._registry.assignment

    def list_stats(self) -> list[StreamStats]:
        return [worker.stats for worker in self._registry.workers.values()]

    def has_snapshot(self, stream: str) -> bool:
        worker = self._registry.workers.get(stream)
        return worker is not None and worker.snapshot_encoder is not None

    def get_snapshot(self, stream: str) -> bytes | None:
        """Encode a recent frame of `stream` as a JPEG; None if the stream is unknown or has no snapshot."""
        worker = self._registry.workers.get(stream)
        return worker.snapshot_encoder() if worker and worker.snapshot_encoder else None

    def list_codebook_tags(self, stream: str) -> list[Tag]:
        """Return the tags of the stream's codebook, if it has one."""
        worker = self._registry.workers.get(stream)
        path = worker.settings.codebook if worker else None
        return load_codebook_tags(Path(path)).tags if path else []

    def get_readiness_error(self) -> str | None:
        if not self._has_started or self._status.is_stopping:
            return "starting or stopping"
        write_error = self._event_log.write_error
        return write_error and f"the journal cannot be written: {write_error}"

    def is_healthy(self) -> bool:
        """False when an output or a stage is blocked. A source that is down does not count."""
        start_times = [stats.busy_since for stats in self.list_stats()]
        start_times.append(self._dispatcher.writing_since)
        return all(start is None or time.monotonic() - start < MAX_BUSY_SECONDS for start in start_times)

    def edit_stream(self, stream: str, edit: StreamEdit) -> str:
        """Block until `edit` is committed, and return the edited tag's id. Thread-safe."""
        with self._edit_lock:
            worker, state = self._registry.workers.get(stream), self._registry.states.get(stream)
            if not (store := self._event_log.store) or not (worker or state):
                raise InputError(f"there is no stream {stream[:80]!r}")
            if not self._has_started or self._status.is_stopping:
                raise OSError("the service is starting or stopping")
            if worker:
                id = edit_tags(worker.session, self._dispatcher, edit)
            elif state and state.has_ended:  # stored by an earlier run
                self._dispatcher.flush()
                id, batch = create_edit_batch(store, stream, state, edit)
                self._dispatcher.put(batch)
                self._dispatcher.flush()
            else:
                raise OSError(f"the stream {stream} is stopping")
        if write_error := self._event_log.write_error:
            raise OSError(f"the edit is not stored yet, because the journal cannot be written: {write_error}")
        return id

    def handle_output_failure(self, message: str | None) -> None:
        """Stop the run. `message` is None for a closed pipe, which does not change the exit status."""
        self._status.handle_output_failure(message)

    def stop(self) -> None:
        """Close the open shots and make `run` return. Safe from any thread, and from a signal handler."""
        self._status.request_stop()

    def run(
        self, outputs: Sequence[Output], *, warm: bool = False, reload: ConfigLoader | None = None
    ) -> int:
        """Analyse until every source ends, or until `stop`, SIGINT or SIGTERM. Returns the exit status.

        Failures are logged as they occur; a file that is stopped before its end counts as one. Kernels are
        loaded first if `warm` is set or any stream is real-time. `reload_signal` calls `reload` for configs.
        """
        with handle_signals({signal.SIGINT: self.stop, signal.SIGTERM: self.stop}):
            if warm or any(worker.is_realtime() for worker in self._registry.workers.values()):
                self._load_kernels()
            if not self._status.is_stopping:
                self._run_streams(outputs, reload)
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._status.report_unfinished_files(self._registry.workers.values())
        return self.exit_status

    def _load_kernels(self) -> None:
        thread = self._status.start_thread("warm-up", warm_up)
        while thread.is_alive() and not self._status.is_stopping:
            thread.join(_POLL_INTERVAL_SECONDS)

    def _run_streams(self, outputs: Sequence[Output], load_configs: ConfigLoader | None) -> None:
        with self._edit_lock:
            self._has_started = True
            dispatcher_thread = self._status.start_thread(
                "dispatcher", partial(self._dispatcher.run, outputs)
            )
            for batch in self._recovery_batches:
                self._dispatcher.put(batch)
            self._start_workers(list(self._registry.workers.values()))
        if self._event_log.is_durable:
            self._status.start_thread("tag-edits", self._poll_edit_requests)
        self._poll_until_done(load_configs)
        self.stop()
        for worker in self._registry.workers.values():
            worker.stop()
        self._drain_events(dispatcher_thread)

    def _drain_events(self, dispatcher_thread: threading.Thread) -> None:
        """Wait for the stopped workers' last events to be written. Lost events are recorded as a failure."""
        dispatcher, status = self._dispatcher, self._status

        def finish_dispatcher() -> None:
            self._scheduler.join_threads()
            dispatcher.finish()

        status.start_thread("shutdown", finish_dispatcher)  # either call can block indefinitely
        dispatcher.last_progress_time = time.monotonic()
        while dispatcher_thread.is_alive():
            if time.monotonic() - dispatcher.last_progress_time >= SHUTDOWN_TIMEOUT_SECONDS:
                blocker = "a stream" if dispatcher.writing_since is None else "an output"
                status.record_failure(f"timed out waiting for {blocker}; the last events are lost")
                return
            dispatcher_thread.join(_POLL_INTERVAL_SECONDS)
        if uncommitted_count := self._event_log.flush():
            status.record_failure(f"{uncommitted_count} events could not be written to the journal")

    def _poll_edit_requests(self) -> None:
        assert self._event_log.store and self._event_log.store.path
        directory = self._event_log.store.path.parent
        while not self._status.is_stopping:
            serve_edit_requests(directory, self.edit_stream)
            time.sleep(_EDIT_POLL_INTERVAL_SECONDS)

    def _poll_until_done(self, load_configs: ConfigLoader | None) -> None:
        while not self._status.is_stopping:
            if self._edit_lock.acquire(blocking=False):
                try:
                    if reload_signal.consume_request():
                        self._reload_configuration(load_configs)
                finally:
                    self._edit_lock.release()
            if thread := self._scheduler.find_running_thread():
                thread.join(_POLL_INTERVAL_SECONDS)
            elif self._streams.has_live_source and (
                not self._registry.workers or self._streams.shard.worker_count > 1
            ):
                time.sleep(_POLL_INTERVAL_SECONDS)  # a reload may assign streams to this process
            else:
                return

    def _reload_configuration(self, load_configs: ConfigLoader | None) -> None:
        if load_configs is None:
            log.warning("ignoring SIGHUP: there is no --config file to reload")
            return
        try:
            streams, sinks = load_configs()
            with self.sinks.stage_settings(sinks):
                workers = self._registry.reload(streams)
        except Exception as error:  # a plugin's constructor may raise anything
            reason = error if isinstance(error, StreamsegError) else describe_exception(error)
            log.error("keeping the old settings: %s", reason)
        else:
            self._start_workers(workers)

    def _start_workers(self, workers: Sequence[StreamWorker]) -> None:
        self.sinks.log_disarmed_streams(worker.source.name for worker in workers)
        self._scheduler.start_workers(workers)
