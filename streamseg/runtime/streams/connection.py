"""One connection to a source: passes its frames to the pipeline, and updates the stream's stats."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from itertools import takewhile

from streamseg.core.events import Event, FramePosition, StreamUp
from streamseg.core.source_signals import SourceEvent
from streamseg.core.sources import LIVE_SCHEMES
from streamseg.errors import InputError, SourceError
from streamseg.media.demux.playlist import PlaylistCursor
from streamseg.runtime.streams.clock import StreamClock
from streamseg.runtime.streams.session import AnalysisSession
lazy from streamseg.analysis.frame_requests import get_detail_request, get_source_frame_request
lazy from streamseg.analysis.pipeline import AnalysisPipeline
lazy from streamseg.core.tags import EventBatch
lazy from streamseg.imaging.downscaling import FrameSample
lazy from streamseg.media.reader import SourceReader
lazy from streamseg.media.signals.monitor import SignalMonitor

type SnapshotEncoder = Callable[[], bytes]


class SourceConnection:
    """Starts connecting when constructed. `on_connected` is called after the first frame is analysed."""

    def __init__(
        self,
        session: AnalysisSession,
        clock: StreamClock,
        stop_event: threading.Event,
        *,
        thread_count: int,
        cursor: PlaylistCursor,
        on_connected: Callable[[], None],
        on_snapshot: Callable[[SnapshotEncoder], None] | None,
    ) -> None:
        self._session, self._stats, self._clock = session, session.stats, clock
        self._stop_event, self._on_connected = stop_event, on_connected
        self._signals = SignalMonitor(session.settings, is_live=session.source.scheme in LIVE_SCHEMES)
        recorders = [session.recorder.connect(is_live=session.is_live)] if session.recorder else []
        self._reader = SourceReader(
            session.source,
            session.settings,
            session.stats,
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
                yield from self._analyze_batches(pipeline)
        except SourceError as error:
            failure = str(error)
        except InputError as error:
            raise InputError(f"{self._session.source.display}: {error}") from None
        finally:
            self.close()
            self._stats.up = False
        if signal := self._reader.final_damage:
            with self._session.lock:
                batch = self._session.publish_batch(self._session.ensure_pipeline().emit_signals([signal]))
            yield batch
        return failure

    def _analyze_batches(self, pipeline: AnalysisPipeline) -> Iterator[EventBatch]:
        session, clock, reader, origin = self._session, self._clock, self._reader, pipeline.end
        if has_origin := clock.is_started and (origin.frame > 0 or reader.is_live):
            # Video time advances during an outage.
            origin = origin._replace(time=max(origin.time, clock.get_reconnection_time(reader.timestamp)))
        self._stats.duration = None if session.is_live else reader.info.duration
        for index, samples in enumerate(self._iter_sample_batches(origin)):
            if index == 0 and not has_origin:
                clock.start(samples[0].position.time)
            clock.record_frame(samples[-1].timestamp, samples[-1].position)
            if session.settings.realtime:
                samples = [self._wait_for_sample(samples[0])]
            with session.lock:
                self._stats.busy_since = time.monotonic()
                events = self._emit_stream_up(pipeline, samples[0].position) if index == 0 else []
                if session.recorder:
                    latency = max(pipeline.max_latency, self._signals.max_latency)
                    session.recorder.advance_to_frame(
                        samples[0], (reader.format.width, reader.format.height), latency
                    )
                events += pipeline.process_batch(list(map(self._attach_signals, samples)))
                if index == 0:  # only now: a stream whose first frame raises has not recovered
                    self._on_connected()
                self._update_stats(pipeline, samples[-1].position)
                batch = session.publish_batch(events) if events or pipeline.has_urgent_changes else None
            if batch is not None:
                yield batch
        if session.settings.end is None and not self._stop_event.is_set():
            with session.lock:
                events = pipeline.emit_signals(self._signals.take_remaining_signals())
                batch = session.publish_batch(events) if events else None
            if batch is not None:
                yield batch

    def _iter_sample_batches(self, origin: FramePosition) -> Iterator[list[FrameSample]]:
        """Pacing, and the edges of a clip, need the events of each frame before the next one."""
        if not (self._session.settings.realtime or self._session.recorder):
            return self._reader.iter_batches(origin)
        samples = takewhile(lambda _: not self._stop_event.is_set(), self._reader.iter_samples(origin))
        return ([sample] for sample in samples)

    def _wait_for_sample(self, sample: FrameSample) -> FrameSample:
        self._stop_event.wait(sample.position.time - self._clock.get_video_time())
        return sample._replace(position=sample.position._replace(utc=time.time()))

    def _attach_signals(self, sample: FrameSample) -> FrameSample:
        signals = self._signals.take_signals(sample.timestamp, sample.position, sample.skipped)
        return sample._replace(signals=(*sample.signals, *signals)) if signals else sample

    def _emit_stream_up(self, pipeline: AnalysisPipeline, position: FramePosition) -> list[Event]:
        info = self._reader.info
        frame_rate, start_timecode = info.rate, info.timecodes.format(0)
        self._stats.up = True
        pipeline.set_timecode(frame_rate, start_timecode)
        pipeline.pts_format = pts_format = self._reader.pts_format
        fields = {
            "source": self._session.source.display,
            "fps": round(float(frame_rate), 3),
            "frame_rate": f"{frame_rate.numerator}/{frame_rate.denominator}",
            "time_base": pts_format
            and f"{pts_format.time_base.numerator}/{pts_format.time_base.denominator}",
            "start_timecode": start_timecode,
            "program": info.program,
            "programs": info.programs,
            "audio_channels": info.audio_channels,
            "downtime": self._clock.take_downtime(),
            **self._reader.format._asdict(),
        }
        return pipeline.emit_signals([SourceEvent(StreamUp, position, fields)])

    def _update_stats(self, pipeline: AnalysisPipeline, position: FramePosition) -> None:
        stats = self._stats
        stats.stage_seconds.update(pipeline.stage_seconds)
        stats.busy_since, stats.position = None, position.time
        stats.background_backlog, stats.windows_coarsened = pipeline.backlog, pipeline.coarsened_count
        stats.labels_shed += pipeline.take_shed_label_count()
        if position.utc is not None:
            stats.last_frame_utc, stats.delay = position.utc, time.time() - position.utc
