"""The lifecycle of one stream: a file is read once, and a live source is reconnected until it is stopped."""

import logging
import math
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Executor

from streamseg.core.events import EndReason, FramePosition, StreamDown, StreamEnd
from streamseg.core.settings import Settings
from streamseg.core.source_signals import SourceEvent
from streamseg.core.sources import Source
from streamseg.core.state import Heartbeat, StreamState
from streamseg.core.text import describe_exception
from streamseg.core.timeline import START_POSITION
from streamseg.errors import AnalysisError, SourceError, UsageError
from streamseg.media.demux.playlist import PlaylistCursor
from streamseg.runtime.backoff import Backoff
from streamseg.runtime.streams.clock import StreamClock
from streamseg.runtime.streams.connection import SnapshotEncoder, SourceConnection
from streamseg.runtime.streams.liveness import LivenessProbe, validate_position_range
from streamseg.runtime.streams.session import AnalysisSession, SharedResources
lazy from streamseg.core.tags import Codebook, EventBatch

log = logging.getLogger(__name__)

_INITIAL_RETRY_SECONDS = 0.5
_MIN_STABLE_SECONDS = 10.0  # a connection that lasts this long before a stage raises resets the backoff


class StreamWorker:
    """`threads` is the number of decoder threads. `AnalysisSession` describes the other options."""

    def __init__(
        self,
        source: Source,
        settings: Settings,
        executor: Executor,
        *,
        threads: int = 1,
        resources: SharedResources | None = None,
        state: StreamState | None = None,
        liveness_probe: LivenessProbe | None = None,
        record_changes: bool = False,
        initial_tags: Codebook | None = None,
    ) -> None:
        resources = resources or SharedResources()
        self.session = AnalysisSession(
            source,
            settings,
            executor,
            resources,
            state or StreamState(),
            record_changes=record_changes,
            initial_tags=initial_tags,
        )
        self.source, self.settings, self.stats = source, settings, self.session.stats
        self._snapshots_enabled = resources.snapshots_enabled and settings.thumbnails
        self.snapshot_encoder: SnapshotEncoder | None = None
        """Encodes a recent frame as a JPEG. Set only if snapshots are enabled."""
        self._thread_count = threads
        self._stop_event = threading.Event()
        self._clock = StreamClock()
        self._connection: SourceConnection | None = None
        self._is_down = self._has_connected = False
        self._start_position = START_POSITION  # where this run began, with its wall-clock time
        self._playlist_cursor = PlaylistCursor()
        self._liveness_probe = liveness_probe or LivenessProbe(source, settings)

    def stop(self) -> None:
        """Make `iter_batches` close the open shot and return. Thread-safe."""
        self._stop_event.set()
        if connection := self._connection:
            connection.close()

    def is_live(self) -> bool:
        """Whether the source is live. Waits for an HTTP source's probe, or until `stop`."""
        return self._liveness_probe.wait_for_result(self._stop_event.is_set)

    def is_probably_live(self) -> bool:
        """Like `is_live`, without blocking."""
        return self._liveness_probe.get_result()

    def is_realtime(self) -> bool:
        """Whether frames arrive at the rate of the clock, rather than as fast as they can be decoded."""
        return self.settings.realtime or self.is_probably_live()

    def create_heartbeat(self) -> Heartbeat:
        """Thread-safe, and never blocks."""
        pipeline = self.session.pipeline
        return Heartbeat(pipeline.end if pipeline else None, time.time() if self.session.is_live else None)

    def iter_batches(self) -> Iterator[EventBatch]:
        """Yield the events up to `stream.end`; then raise SourceError if a file was not read completely."""
        try:
            is_live = self.session.is_live = self.stats.live = self.is_live()
            validate_position_range(self.source, self.settings, is_live=is_live)
            if is_live:
                self._clock.resume(self.session.state.end)
                self._start_position = self._advance_to_now(self.session.state.end)
                self.stats.position = self._start_position.time
            if is_live and self.source.scheme != "pipe":
                failure = yield from self._read_with_reconnection()
            else:
                failure = yield from self._connect().iter_batches()
            if self._clock.is_started or not failure:
                yield self._emit_stream_end(failure)
            if failure:
                raise SourceError(f"{self.source.display}: {failure}")
        except AnalysisError as error:
            yield self._emit_analysis_failure(str(error))
            raise AnalysisError(f"{self.source.display}: {error}") from None
        finally:
            with self.session.lock:
                self.session.discard_pipeline()
            self.stats.finished, self._connection = True, None

    def _connect(self) -> SourceConnection:
        self._connection = SourceConnection(
            self.session,
            self._clock,
            self._stop_event,
            thread_count=self._thread_count,
            cursor=self._playlist_cursor,
            on_connected=self._mark_up,
            on_snapshot=self._set_snapshot_encoder if self._snapshots_enabled else None,
        )
        return self._connection

    def _read_with_reconnection(self) -> Generator[EventBatch, None, str | None]:
        """Returns, with the last connection's error, once stopped or if the source proves not to be live."""
        backoff = Backoff(_INITIAL_RETRY_SECONDS)
        while not self._stop_event.is_set():
            attempt_time = time.monotonic()
            try:
                connection = self._connect()
                failure = yield from connection.iter_batches()
                if self._stop_event.is_set() or not connection.is_live:
                    return failure
                reason = failure or "closed by the source"
                if not self._is_down:
                    yield self._emit_stream_down(reason)
                    backoff.reset()
            except UsageError:
                raise
            except Exception as error:
                if not self.session.store:
                    raise  # a new pipeline could not load the tags, and would reuse their ids
                reason = str(error) if isinstance(error, AnalysisError) else describe_exception(error)
                if (batch := self._recover_from_exception(reason)) is not None:
                    yield batch
                if time.monotonic() - attempt_time > _MIN_STABLE_SECONDS:
                    backoff.reset()
            self._mark_down(reason)
            backoff.wait(self._stop_event)
            backoff.update_delay()
            self.stats.reconnections += 1
        return None

    def _emit_stream_down(self, reason: str) -> EventBatch:
        with self.session.lock:
            pipeline = self.session.ensure_pipeline()
            events = pipeline.interrupt()
            position = self._begin_outage(pipeline.end)
            fields = {"reason": reason, "downtime": self._clock.take_downtime()}
            events += pipeline.emit_signals([SourceEvent(StreamDown, position, fields)])
            return self.session.publish_batch(events)

    def _emit_stream_end(self, failure: str | None) -> EventBatch:
        reason: EndReason = "failed" if failure else "stopped" if self._stop_event.is_set() else "finished"
        with self.session.lock:
            pipeline = self.session.ensure_pipeline()
            events = pipeline.flush()
            position, fields = self._get_end_position(pipeline.end), {"reason": reason, "detail": failure}
            events += pipeline.emit_signals([SourceEvent(StreamEnd, position, fields)])
            return self.session.publish_batch(events)

    def _emit_analysis_failure(self, detail: str) -> EventBatch:
        name, state = self.source.name, self.session.state
        with self.session.lock:
            self._discard_failed_pipeline()
            events = state.close_interrupted(name)
            events.append(state.create_event(name, StreamEnd, state.end, reason="failed", detail=detail))
            return self.session.publish_batch(events)

    def _recover_from_exception(self, reason: str) -> EventBatch | None:
        """Discard the pipeline that raised, and derive the closing events from the stream's state."""
        name, state = self.source.name, self.session.state
        with self.session.lock:
            self._discard_failed_pipeline()
            if self._is_down:
                return None
            events = state.close_interrupted(name)
            position, downtime = self._begin_outage(state.end), self._clock.take_downtime()
            events.append(state.create_event(name, StreamDown, position, reason=reason, downtime=downtime))
            return self.session.publish_batch(events)

    def _discard_failed_pipeline(self) -> None:
        """Keep only its position, so that open conditions end at its last frame, not at its last event."""
        heartbeat = self.create_heartbeat()
        self.session.discard_pipeline()
        self.session.state.apply_heartbeat(heartbeat)
        self.stats.busy_since = None

    def _mark_down(self, reason: str) -> None:
        if not self._is_down:
            self._is_down = True
            log.warning("%s is down: %s", self.source.name, reason)

    def _mark_up(self) -> None:
        self._has_connected = True
        if self._is_down:
            self._is_down = False
            log.info("%s is up", self.source.name)

    def _set_snapshot_encoder(self, encoder: SnapshotEncoder) -> None:
        self.snapshot_encoder = encoder

    def _begin_outage(self, end: FramePosition) -> FramePosition:
        """Return the outage's start: `end` of the last frame, or the start of a run that has had no frame."""
        if self._has_connected:
            return end
        if not self._clock.is_started:
            start_time, start_utc = self._start_position.time, self._start_position.utc
            self._clock.start(start_time + max(0.0, time.time() - (start_utc or math.inf)))
        return self._start_position

    def _get_end_position(self, end: FramePosition) -> FramePosition:
        """The next run resumes from this `time` and `utc`, so they must denote the same instant."""
        if self.session.is_live and (self._is_down or not self._has_connected):
            return self._advance_to_now(end)
        return end

    def _advance_to_now(self, end: FramePosition) -> FramePosition:
        now = time.time()
        video_time = end.time + now - end.utc if end.utc else self._clock.get_video_time()
        return FramePosition(end.frame, round(max(end.time, video_time), 6), now)


def close_crashed_streams(states: Mapping[str, StreamState]) -> Iterator[EventBatch]:
    """Yield the closing events of each stream whose last stored event is not `stream.end`."""
    for stream, state in states.items():
        if not state.has_ended:
            events = state.close_interrupted(stream)
            state.end = _get_crash_position(state)  # the next run measures its downtime from here
            events.append(
                state.create_event(stream, StreamEnd, state.end, reason="failed", detail="the process died")
            )
            yield EventBatch(stream, events)


def _get_crash_position(state: StreamState) -> FramePosition:
    """A live stream's time advances until its last heartbeat, also while no frame arrives."""
    end, utc = state.end, state.heartbeat_utc
    if utc and end.utc and utc > end.utc:
        return FramePosition(end.frame, round(end.time + utc - end.utc, 6), utc)
    return end
