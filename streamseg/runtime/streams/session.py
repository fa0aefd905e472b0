"""A stream's pipeline and state, and the lock that serializes frame analysis with tag edits."""

import threading
from concurrent.futures import Executor

from msgspec.structs import asdict, replace

from streamseg.core.events import Event
from streamseg.core.settings import Settings
from streamseg.core.sources import Source
from streamseg.core.state import StreamState
lazy from streamseg.analysis.pipeline import AnalysisPipeline
lazy from streamseg.core.tags import Codebook, EventBatch
lazy from streamseg.runtime.recording.recorder import Recorder
lazy from streamseg.runtime.streams.pipeline_factory import create_pipeline
lazy from streamseg.storage.state_store import StateStore


class AnalysisSession:
    """Outlives each connection to the source.

    Hold `lock` from a call to the pipeline until the resulting batch is queued, so that batches are queued
    in `seq` order. Batches include tag changes if there is a `store`, or if `record_changes` is set.
    """

    def __init__(
        self, source: Source, settings: Settings, executor: Executor, *, record_changes: bool
    ) -> None:
        self.source, self.settings = source, settings
        self._executor, self._record_changes = executor, record_changes
        # Not an RLock: a generator holds it across `yield`, and may be resumed by another thread.
        self.lock = threading.Lock()
        self.state = StreamState()
        self.store: StateStore | None = None
        self.initial_tags: Codebook | None = None
        """The learned tags to start from, with `record_changes` and no `store`."""
        self.recorder: Recorder | None = None
        self.is_live = False
        self.pipeline: AnalysisPipeline | None = None
        self._checkpoint: StreamState | None = None  # `state` as of the pipeline's last batch

    @property
    def stores_snapshots(self) -> bool:
        return self.store is not None and self.settings.thumbnails

    def validate(self) -> None:
        """Raise UsageError if the descriptor, the codebook and the stored tags are incompatible."""
        self._create_pipeline(StreamState(), load_tags=False)

    def ensure_pipeline(self) -> AnalysisPipeline:
        """The caller holds `lock`."""
        if self.pipeline is None:
            self.pipeline = self._create_pipeline(self.state)
            self._save_checkpoint()
        return self.pipeline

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
        return create_pipeline(
            self.source,
            self.settings,
            self._executor,
            is_live=self.is_live,
            state=state,
            store=self.store,
            record_changes=self._record_changes,
            stores_snapshots=self.stores_snapshots,
            load_tags=load_tags,
            initial_tags=self.initial_tags,
        )
