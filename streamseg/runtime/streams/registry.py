"""The current set of stream workers: creates and validates them, and replaces them on a reload."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import Executor

from streamseg.config.shards import Shard, StreamAssignment
from streamseg.core.settings import Settings
from streamseg.core.sources import Source
from streamseg.errors import UsageError
from streamseg.runtime.resources import get_cpu_count
from streamseg.runtime.streams.liveness import infer_liveness
from streamseg.runtime.streams.validation import validate_position_range
from streamseg.runtime.streams.worker import StreamWorker
lazy from streamseg.config.validation import prefix_errors
lazy from streamseg.runtime.recording.clip_muxer import ClipMuxer
lazy from streamseg.runtime.recording.recorder import Recorder
lazy from streamseg.storage.state_store import StateStore

type StreamConfigs = Sequence[tuple[Source, Settings]]

log = logging.getLogger(__name__)

PROBE_TIMEOUT_SECONDS = 1.5
"""How long a start or a reload waits for the liveness probes of HTTP sources."""


class WorkerRegistry:
    """Has one worker for each stream that is assigned to `shard`."""

    def __init__(self, configs: StreamConfigs, shard: Shard, executor: Executor) -> None:
        self._shard, self._executor = shard, executor
        self._store: StateStore | None = None
        self._snapshots_enabled = False
        self.clip_muxer: ClipMuxer | None = None
        """Set it before `configure`."""
        self.assignment = self._assign_streams(configs)
        assigned = self._filter_assigned(configs)
        self.workers = self._create_workers(assigned, len(assigned))
        """By stream name. A reload replaces the dict and never mutates it, so any thread can iterate."""
        # Other shards' sources count too: a shard with no live source yet must wait for a reload.
        self.has_live_source = any(
            self.workers[source.name].is_probably_live()
            if source.name in self.workers
            else infer_liveness(source, settings.live)
            for source, settings in configs
        )

    def configure(self, store: StateStore | None, *, snapshots_enabled: bool) -> None:
        """Applies to current and future workers. Raises UsageError for an unusable plugin or codebook."""
        self._store, self._snapshots_enabled = store, snapshots_enabled
        distinct_workers = {}
        for worker in self.workers.values():
            self._configure_worker(worker)
            settings = worker.settings
            # Otherwise nothing can be invalid, and creating a pipeline would delay the first frame.
            if store or settings.codebook or settings.detectors or settings.descriptor != "builtin":
                distinct_workers[repr(settings)] = worker
        for worker in distinct_workers.values():
            worker.session.validate()

    def reload(self, configs: StreamConfigs) -> list[StreamWorker]:
        """Stop removed and changed streams, and return the workers to start. An error changes nothing."""
        assignment = self._assign_streams(configs)
        configs, previous = self._filter_assigned(configs), self.workers
        unchanged = {
            source.name
            for source, settings in configs
            if (worker := previous.get(source.name))
            and (worker.source, worker.settings) == (source, settings)
        }
        created = self._create_workers(
            [(source, settings) for source, settings in configs if source.name not in unchanged], len(configs)
        )
        for name, worker in created.items():
            self._configure_worker(worker)
            with prefix_errors(f"streams.{name}"):
                validate_position_range(worker.source, worker.settings, is_live=worker.is_probably_live())
                worker.session.validate()
        self.assignment = assignment
        for name in previous.keys() - unchanged:
            previous[name].stop()
        self.workers = {
            source.name: created.get(source.name) or previous[source.name] for source, _ in configs
        }
        added_count = len(created.keys() - previous.keys())
        removed_count = len(previous.keys() - self.workers.keys())
        log.info(
            "reloaded: %d added, %d changed, %d removed",
            added_count,
            len(created) - added_count,
            removed_count,
        )
        return list(created.values())

    def _assign_streams(self, configs: StreamConfigs) -> StreamAssignment:
        zones = {source.name: tuple(settings.zones) for source, settings in configs}
        return self._shard.assign_streams(zones)._replace(zones=zones)

    def _filter_assigned(self, configs: StreamConfigs) -> StreamConfigs:
        return [(source, settings) for source, settings in configs if self._shard.is_assigned(source.name)]

    def _create_workers(self, configs: StreamConfigs, stream_count: int) -> dict[str, StreamWorker]:
        thread_count = max(1, get_cpu_count() // max(1, stream_count))
        workers = {
            source.name: StreamWorker(source, settings, self._executor, threads=thread_count)
            for source, settings in configs
        }
        deadline = time.monotonic() + PROBE_TIMEOUT_SECONDS
        for worker in workers.values():
            worker.is_live(deadline)
        return workers

    def _configure_worker(self, worker: StreamWorker) -> None:
        worker.session.store = self._store
        if worker.settings.record:
            if not self.clip_muxer:
                raise UsageError("--record needs a state directory for the clips: add --state DIR")
            worker.session.recorder = Recorder(worker.settings, worker.stats, self.clip_muxer)
        worker.snapshots_enabled = self._snapshots_enabled and worker.settings.thumbnails
