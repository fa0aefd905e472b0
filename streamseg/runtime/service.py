"""The main loop of a run over many streams, and the interface that signals and the web server use.

The thread that calls `Service.run` only polls, so it handles signals even when other threads are blocked.
"""

import logging
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

from streamseg.config.shards import Shard, StreamAssignment
from streamseg.core.stats import StreamStats
from streamseg.core.text import describe_exception
from streamseg.errors import InputError, StreamsegError
from streamseg.outputs.output import Output
from streamseg.runtime.dispatcher import Dispatcher
from streamseg.runtime.resources import create_background_pool, warm_up
from streamseg.runtime.run_status import RunStatus
from streamseg.runtime.shutdown import drain_events
from streamseg.runtime.signals import handle_signals, reload_signal
from streamseg.runtime.streams.recovery import close_crashed_streams
from streamseg.runtime.streams.registry import StreamConfigs, WorkerRegistry
from streamseg.runtime.streams.scheduler import StreamScheduler
from streamseg.runtime.streams.worker import StreamWorker
from streamseg.storage.journal.event_log import EventLog
lazy from streamseg.config.sinks import SinkSettings
lazy from streamseg.core.state import StreamState
lazy from streamseg.core.tag_edits import StreamEdit
lazy from streamseg.core.tags import Tag
lazy from streamseg.runtime.recording.clip_muxer import ClipMuxer
lazy from streamseg.runtime.sinks.registry import SinkRegistry
lazy from streamseg.runtime.streams.pipeline_factory import load_codebook_tags
lazy from streamseg.runtime.streams.tag_editing import create_edit_batch, edit_tags
lazy from streamseg.storage.tags.edit_requests import serve_edit_requests

type ConfigLoader = Callable[[], tuple[StreamConfigs, Sequence[SinkSettings]]]

log = logging.getLogger(__name__)

MAX_BUSY_SECONDS = 30.0
"""The service is unhealthy while one frame or one write has taken longer than this."""
_POLL_INTERVAL_SECONDS = 0.05
_EDIT_POLL_INTERVAL_SECONDS = 0.2


class Service:
    """One run over the streams in `configs`. Analysis starts in `run`."""

    def __init__(self, configs: StreamConfigs, shard: Shard | None = None) -> None:
        self._shard = shard or Shard()
        self._executor = create_background_pool()
        self._registry = WorkerRegistry(configs, self._shard, self._executor)
        self._status = RunStatus()
        self._event_log = EventLog(max_uncommitted_count=0)
        self._states: dict[str, StreamState] = {}
        self._dispatcher: Dispatcher | None = None
        self._sinks: SinkRegistry | None = None
        self._edit_lock = threading.Lock()  # excludes tag edits from each other and from starting workers

    @property
    def has_live_source(self) -> bool:
        return self._registry.has_live_source

    @property
    def exit_status(self) -> int:
        return self._status.exit_status

    def prepare(self, event_log: EventLog, *, snapshots_enabled: bool = False) -> None:
        """Attach `event_log`. Raises UsageError if a descriptor, codebook or stored state is unusable."""
        self._event_log, self._states = event_log, event_log.copy_stream_states()
        self._registry.configure(event_log.store, snapshots_enabled=snapshots_enabled)

    def set_clip_muxer(self, clip_muxer: ClipMuxer) -> None:
        """Call it before `prepare`."""
        self._registry.clip_muxer = clip_muxer

    def set_sink_registry(self, sinks: SinkRegistry) -> None:
        self._sinks = sinks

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
        if self._dispatcher is None or self._status.is_stopping:
            return "starting or stopping"
        write_error = self._event_log.write_error
        return write_error and f"the journal cannot be written: {write_error}"

    def is_healthy(self) -> bool:
        """False when an output or a stage is blocked. A source that is down does not count."""
        start_times = [stats.busy_since for stats in self.list_stats()]
        start_times.append(self._dispatcher.writing_since if self._dispatcher else None)
        return all(start is None or time.monotonic() - start < MAX_BUSY_SECONDS for start in start_times)

    def edit_stream(self, stream: str, edit: StreamEdit) -> str:
        """Block until `edit` is committed, and return the edited tag's id. Thread-safe."""
        with self._edit_lock:
            worker, state = self._registry.workers.get(stream), self._states.get(stream)
            if not (store := self._event_log.store) or not (worker or state):
                raise InputError(f"there is no stream {stream[:80]!r}")
            if not self._dispatcher or self._status.is_stopping:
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

    def record_failure(self, message: str) -> None:
        """Log `message`, and make the exit status nonzero."""
        self._status.record_failure(message)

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
        status = self._status
        with self._edit_lock:
            dispatcher = self._dispatcher = Dispatcher(outputs, self._event_log, status.handle_output_failure)
            dispatcher_thread = status.start_thread("dispatcher", dispatcher.run)
            for batch in close_crashed_streams(self._states):
                dispatcher.put(batch)
            scheduler = StreamScheduler(self._registry, dispatcher, status, self._states)
            self._start_workers(scheduler, list(self._registry.workers.values()))
        if self._event_log.is_durable:
            status.start_thread("tag-edits", self._poll_edit_requests)
        self._poll_until_done(scheduler, load_configs)
        self.stop()
        for worker in self._registry.workers.values():
            worker.stop()
        drain_events(scheduler, dispatcher, dispatcher_thread, self._event_log, status)

    def _poll_edit_requests(self) -> None:
        assert self._event_log.store and self._event_log.store.path
        directory = self._event_log.store.path.parent
        while not self._status.is_stopping:
            serve_edit_requests(directory, self.edit_stream)
            time.sleep(_EDIT_POLL_INTERVAL_SECONDS)

    def _poll_until_done(self, scheduler: StreamScheduler, load_configs: ConfigLoader | None) -> None:
        while not self._status.is_stopping:
            if self._edit_lock.acquire(blocking=False):
                try:
                    if reload_signal.consume_request():
                        self._reload_configuration(scheduler, load_configs)
                finally:
                    self._edit_lock.release()
            if thread := scheduler.find_running_thread():
                thread.join(_POLL_INTERVAL_SECONDS)
            elif self.has_live_source and (not self._registry.workers or self._shard.worker_count > 1):
                time.sleep(_POLL_INTERVAL_SECONDS)  # a reload may assign streams to this process
            else:
                return

    def _reload_configuration(self, scheduler: StreamScheduler, load_configs: ConfigLoader | None) -> None:
        if load_configs is None:
            log.warning("ignoring SIGHUP: there is no --config file to reload")
            return
        try:
            streams, sinks = load_configs()
            with self._sinks.stage_settings(sinks) if self._sinks else nullcontext():
                workers = self._registry.reload(streams)
        except Exception as error:  # a plugin's constructor may raise anything
            reason = error if isinstance(error, StreamsegError) else describe_exception(error)
            log.error("keeping the old settings: %s", reason)
        else:
            self._start_workers(scheduler, workers)

    def _start_workers(self, scheduler: StreamScheduler, workers: Sequence[StreamWorker]) -> None:
        if self._sinks:
            self._sinks.log_disarmed_streams(worker.source.name for worker in workers)
        scheduler.start_workers(workers)
