"""A stream's pipeline and state, and the lock that serializes frame analysis with tag edits."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict, replace

from streamseg.core.events import Event
from streamseg.core.settings import Settings
from streamseg.core.sources import Source
from streamseg.core.state import StreamState
from streamseg.core.stats import StreamStats
from streamseg.errors import UsageError
lazy from streamseg.analysis.assembly import StreamContext
lazy from streamseg.analysis.jobs import JobRunner
lazy from streamseg.analysis.pipeline import AnalysisPipeline
lazy from streamseg.analysis.tagging.descriptors import load_descriptor, require_same_descriptor
lazy from streamseg.core.tags import Codebook, EventBatch
lazy from streamseg.runtime.recording.clip_muxer import ClipMuxer
lazy from streamseg.runtime.recording.recorder import Recorder
lazy from streamseg.runtime.streams.references import load_references
lazy from streamseg.storage.state_store import StateStore
lazy from streamseg.storage.tags.codebook import read_codebook


class SharedResources(NamedTuple):
    """What a service provides to all of its streams."""

    store: StateStore | None = None
    clip_muxer: ClipMuxer | None = None
    snapshots_enabled: bool = False
    queue_batch: Callable[[EventBatch], None] | None = None
    """Called with each batch while the session's lock is held, and so in `seq` order."""


class AnalysisSession:
    """Outlives each connection to the source.

    Hold `lock` from a call to the pipeline until `publish_batch` returns, and never across a `yield`.
    Batches include tag changes if there is a store, or if `record_changes` is set. In the latter case
    the pipeline starts from `initial_tags`.
    """

    def __init__(
        self,
        source: Source,
        settings: Settings,
        executor: Executor,
        resources: SharedResources,
        state: StreamState,
        *,
        record_changes: bool = False,
        initial_tags: Codebook | None = None,
    ) -> None:
        self.source, self.settings, self.state, self.store = source, settings, state, resources.store
        self._executor, self._queue_batch = executor, resources.queue_batch
        self._record_changes, self._initial_tags = record_changes, initial_tags
        self.stores_snapshots = self.store is not None and settings.thumbnails
        self.stats = StreamStats(source.name, zones=settings.zones)
        self.recorder: Recorder | None = None
        if settings.record and resources.queue_batch:  # only a service records
            if not resources.clip_muxer:
                raise UsageError("--record needs a state directory for the clips: add --state DIR")
            self.recorder = Recorder(settings, self.stats, resources.clip_muxer)
        self.lock = threading.Lock()
        self.is_live = False
        self.pipeline: AnalysisPipeline | None = None
        self._checkpoint: StreamState | None = None  # `state` as of the pipeline's last batch

    def validate(self) -> None:
        """Raise UsageError if the descriptor, the codebook and the stored tags are incompatible."""
        self._create_pipeline(StreamState(), load_tags=False)

    def ensure_pipeline(self) -> AnalysisPipeline:
        """The caller holds `lock`."""
        if self.pipeline is None:
            self.pipeline = self._create_pipeline(self.state)
            self._save_checkpoint()
        return self.pipeline

    def publish_batch(self, events: list[Event]) -> EventBatch:
        """Like `create_batch`, and also queue the batch if the stream belongs to a service."""
        batch = self.create_batch(events)
        if self._queue_batch:
            self._queue_batch(batch)
        return batch

    def create_batch(self, events: list[Event]) -> EventBatch:
        """Combine `events` with the pipeline's pending tag changes. The caller holds `lock`."""
        if self.recorder:
            self.recorder.handle_events(events)
        if self.pipeline is None:
            return EventBatch(self.source.name, events, [])
        self._save_checkpoint()
        return EventBatch(self.source.name, events, self.pipeline.take_changes())

    def discard_pipeline(self) -> None:
        """Roll `state` back to the last batch: a failed pipeline may have numbered unpublished events."""
        if self._checkpoint is not None:
            # In place, because the worker that replaces this one on a reload has the same object.
            for field_name, value in asdict(self._checkpoint).items():
                setattr(self.state, field_name, value)
        self.pipeline = self._checkpoint = None
        if self.recorder:
            self.recorder.close_clips()

    def _save_checkpoint(self) -> None:
        self._checkpoint = replace(self.state, open_conditions=self.state.open_conditions.copy())

    def _create_pipeline(self, state: StreamState, *, load_tags: bool = True) -> AnalysisPipeline:
        source, settings, store, is_live = self.source, self.settings, self.store, self.is_live
        descriptor = load_descriptor(settings.descriptor)
        codebook = load_codebook_tags(Path(settings.codebook)) if settings.codebook else None
        learned = None
        source_name = str(Path(source.display).absolute()) if source.scheme == "file" else source.display
        if store:
            # A search by example then needs no plugin that only adds a text model to the built-in vectors.
            spec = "builtin" if descriptor.name == load_descriptor("builtin").name else settings.descriptor
            learned = store.ensure_descriptor(descriptor.name, spec)
            require_same_descriptor(descriptor, learned)
            if stored_model := getattr(descriptor, "text_model", None):
                store.record_text_model(stored_model.name, settings.descriptor)
            if load_tags:
                if learned.descriptor != descriptor.name:  # its predecessor's, which cannot read the new tags
                    store.set_metadata("descriptor", descriptor.name)
                learned = store.load_tags(source.name, None if is_live else source_name)
        elif self._record_changes:
            learned = self._initial_tags or Codebook(descriptor=descriptor.name)
        context = StreamContext(
            runner=JobRunner(self._executor, not (is_live or settings.realtime)),
            is_live=is_live,
            source=source_name,
            codebook=codebook,
            learned=learned,
            records_examples=self._record_changes and not store,
            references=load_references(settings.references) if settings.references else None,
            stores_snapshots=self.stores_snapshots,
            detector_states=store.load_detector_states(source.name) if store and is_live else {},
        )
        return AnalysisPipeline(source.name, settings, context, state)


def load_codebook_tags(path: Path) -> Codebook:
    """Return the codebook without its shots."""
    return _read_codebook_tags(path, path.stat().st_mtime_ns if path.exists() else 0)


@lru_cache(8)
def _read_codebook_tags(path: Path, mtime_ns: int) -> Codebook:
    """Cached across streams. `mtime_ns` is in the cache key, so a modified file is read again."""
    return replace(read_codebook(path), shots=[])
