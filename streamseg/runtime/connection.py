"""One connection to a source: passes its frames to the pipeline, and updates the stream's stats."""

import threading
import time
from collections.abc import Callable, Generator, Iterator

from streamseg.core.events import (
    Event,
    FramePosition,
    StreamDamage,
    StreamDiscontinuity,
    StreamLoss,
    StreamUp,
)
from streamseg.core.sources import LIVE_SCHEMES
from streamseg.core.stats import StreamStats
from streamseg.errors import InputError, SourceError
from streamseg.media.demux.playlist import PlaylistCursor
from streamseg.runtime.clock import StreamClock
from streamseg.runtime.session import AnalysisSession
lazy from streamseg.analysis.frame_requests import get_detail_request, get_source_frame_request
lazy from streamseg.analysis.pipeline import AnalysisPipeline
lazy from streamseg.core.tags import EventBatch
lazy from streamseg.media.reader import SourceReader
lazy from streamseg.media.signals.monitor import SignalMonitor
lazy from streamseg.runtime.signal_events import emit_signal_events

type SnapshotEncoder = Callable[[], bytes]


class SourceConnection:
    """Starts connecting when constructed. `on_connected` is called after the first frame is analysed."""

    def __init__(
        self,
        session: AnalysisSession,
        stats: StreamStats,
        clock: StreamClock,
        stop_event: threading.Event,
        *,
        thread_count: int,
        cursor: PlaylistCursor,
        on_connected: Callable[[], None],
        on_snapshot: Callable[[SnapshotEncoder], None] | None,
    ) -> None:
        self._session, self._stats, self._clock = session, stats, clock
        self._stop_event, self._on_connected = stop_event, on_connected
        self._signals = SignalMonitor(session.settings, is_live=session.source.scheme in LIVE_SCHEMES)
        recorders = [session.recorder.connect(is_live=session.is_live)] if session.recorder else []
        self._reader = SourceReader(
            session.source,
            session.settings,
            stats,
            threads=thread_count,
            cursor=cursor,
            consumers=[self._signals, *recorders],
            is_live=session.is_live,
            detail=get_detail_request(session.settings),
            source_frames=get_source_frame_request(
                session.settings, stores_snapshots=session.stores_snapshots
            ),
            on_snapshot=on_snapshot,
        )

    @property
    def is_live(self) -> bool:
        """False also for an HTTP source that was assumed to be live, but has a duration."""
        return self._reader.is_live

    def close(self) -> None:
        """Make `iter_batches` return. Thread-safe."""
        self._reader.close()

    def iter_batches(self) -> Generator[EventBatch, None, str | None]:
        """Yield batches until the connection ends. Returns the error message if the source failed."""
        failure = None
        try:
            with self._session.lock:
                pipeline = self._session.ensure_pipeline()  # overlaps with the opening of the source
            if not self._stop_event.is_set() and self._reader.wait_for_first_frame():
                yield from self._analyze_samples(pipeline)
        except SourceError as error:
            failure = str(error)
        except InputError as error:
            raise InputError(f"{self._session.source.display}: {error}") from None
        finally:
            self.close()
            self._stats.up = False
        if self._reader.damage:
            with self._session.lock:
                yield self._session.create_batch(self._emit_damage(self._session.ensure_pipeline()))
        return failure

    def _analyze_samples(self, pipeline: AnalysisPipeline) -> Iterator[EventBatch]:
        session, clock, origin = self._session, self._clock, pipeline.end
        reader = self._reader
        if has_origin := clock.is_started and (origin.frame > 0 or reader.is_live):
            # Video time advances during an outage.
            origin = origin._replace(time=max(origin.time, clock.get_reconnection_time(reader.timestamp)))
        self._stats.duration = None if session.is_live else reader.info.duration
        is_first_sample = True
        for sample in reader.iter_samples(origin):
            if is_first_sample and not has_origin:
                clock.start(sample.position.time)
            clock.record_frame(reader.timestamp, sample.position)
            if session.settings.realtime:
                self._stop_event.wait(sample.position.time - clock.get_video_time())
                sample = sample._replace(position=sample.position._replace(utc=time.time()))
            with session.lock:
                if session.recorder:
                    size = reader.format.width, reader.format.height
                    session.recorder.advance_to_frame(reader.timestamp, sample.position.time, size)
                events = self._emit_stream_up(pipeline, sample.position) if is_first_sample else []
                for position, previous_pts, jump in reader.discontinuities:
                    events += pipeline.emit_event(
                        StreamDiscontinuity, position, previous_pts=previous_pts, jump=jump
                    )
                if reader.lost_seconds:
                    events += pipeline.emit_event(
                        StreamLoss, sample.position, duration=round(reader.lost_seconds, 3)
                    )
                events += self._emit_damage(pipeline)
                self._stats.busy_since = time.monotonic()
                events += pipeline.process_sample(sample)
                signals = self._signals.take_signals(reader.timestamp, sample.position, sample.skipped)
                events += emit_signal_events(pipeline, signals)
                if is_first_sample:  # only now: a stream whose first frame raises has not recovered
                    is_first_sample = False
                    self._on_connected()
                self._update_stats(pipeline, sample.position)
                if events or pipeline.has_urgent_changes:
                    yield session.create_batch(events)
        if session.settings.end is None and not self._stop_event.is_set():
            with session.lock:
                if events := emit_signal_events(pipeline, self._signals.take_remaining_signals()):
                    yield session.create_batch(events)

    def _emit_damage(self, pipeline: AnalysisPipeline) -> list[Event]:
        if not (span := self._reader.damage):
            return []
        start = span.start
        return pipeline.emit_event(
            StreamDamage, span.end, start_frame=start.frame, start_time=start.time, errors=span.error_count
        )

    def _emit_stream_up(self, pipeline: AnalysisPipeline, position: FramePosition) -> list[Event]:
        frame_rate, start_timecode = self._reader.info.rate, self._reader.info.timecodes.format(0)
        self._stats.up = True
        pipeline.set_timecode(frame_rate, start_timecode)
        pipeline.pts_format = pts_format = self._reader.pts_format
        return pipeline.emit_event(
            StreamUp,
            position,
            source=self._session.source.display,
            fps=round(float(frame_rate), 3),
            frame_rate=f"{frame_rate.numerator}/{frame_rate.denominator}",
            time_base=pts_format and f"{pts_format.time_base.numerator}/{pts_format.time_base.denominator}",
            start_timecode=start_timecode,
            program=self._reader.info.program,
            programs=self._reader.info.programs,
            audio_channels=self._reader.info.audio_channels,
            downtime=self._clock.take_downtime(),
            **self._reader.format._asdict(),
        )

    def _update_stats(self, pipeline: AnalysisPipeline, position: FramePosition) -> None:
        stats = self._stats
        stats.stage_seconds.update(pipeline.stage_seconds)
        stats.busy_since, stats.position = None, position.time
        stats.background_backlog, stats.windows_coarsened = pipeline.backlog, pipeline.coarsened_count
        stats.labels_shed += pipeline.take_shed_label_count()
        if position.utc is not None:
            stats.last_frame_utc, stats.delay = position.utc, time.time() - position.utc
