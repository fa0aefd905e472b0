"""One connection to a source, read as a sequence of positioned images."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from streamseg.config.profiles import get_profile
from streamseg.core.events import FramePosition
from streamseg.core.settings import Settings
from streamseg.core.source_signals import SourceEvent
from streamseg.core.sources import Source
from streamseg.core.stats import StreamStats
from streamseg.core.timeline import PtsFormat
from streamseg.errors import InputError, SourceError
from streamseg.imaging.downscaling import DetailRequest, FrameSample
from streamseg.imaging.source_frame import SourceFrameRequest
from streamseg.media.buffer import DecodeTask
from streamseg.media.decode.counters import DecodeCounters
from streamseg.media.decode.decoder import DecodeOptions
from streamseg.media.decode.lock import DecodeLock
from streamseg.media.decode.output import DecoderOutput, VideoFormat
from streamseg.media.demux.consumers import PacketConsumer
from streamseg.media.demux.container import VideoInfo
from streamseg.media.demux.playlist import PlaylistCursor
from streamseg.media.demux_thread import DemuxThread
from streamseg.media.samples import SampleBuilder
from streamseg.media.timeouts import MAX_KEYFRAME_WAIT_SECONDS, FrameTimeouts

_POLL_SECONDS = 0.5  # the maximum delay of a task that is not urgent
_MAX_LIVE_BATCH = 8  # the load shedder measures a packet's delay before its batch is analysed


class SourceReader:
    """Starts reading when constructed. The demux thread can block on the network, so waits have timeouts.

    `detail` requests `AnalysisImage.detail`. `on_snapshot` is called about once per second of video, on the
    iterating thread, with a function that encodes a recent frame as JPEG. `consumers` receive packets.
    """

    info: VideoInfo
    format: VideoFormat
    """`info` and `format` are set once `wait_for_first_frame` has returned True."""
    timestamp: float | None = None
    """The container's timestamp of the first frame, in seconds."""
    final_damage: SourceEvent | None = None
    """Set after the last sample, if damage lasted until then."""

    def __init__(
        self,
        source: Source,
        settings: Settings,
        stats: StreamStats,
        *,
        threads: int,
        is_live: bool,
        detail: DetailRequest | None = None,
        source_frames: SourceFrameRequest | None = None,
        on_snapshot: Callable[[Callable[[], bytes]], object] | None = None,
        consumers: Sequence[PacketConsumer] = (),
        cursor: PlaylistCursor | None = None,
    ) -> None:
        self._settings, self._stats, self._on_snapshot = settings, stats, on_snapshot
        self._counters = DecodeCounters(stats)
        self._timeouts = FrameTimeouts(source, settings)
        self._is_fixed_view = get_profile(settings.profile).is_fixed_view
        self._decode_lock = DecodeLock()
        self._first_outputs: list[DecoderOutput] = []
        options = DecodeOptions(
            thread_count=threads,
            is_approximate=not settings.decode_all,
            # A plugin may report a single frame, and known clips are aligned frame by frame.
            skips_frames=not (settings.decode_all or settings.detectors or settings.references),
            is_sampled=self._is_fixed_view and not settings.decode_all,
            has_snapshots=on_snapshot is not None,
            detail=detail,
            source_frames=source_frames,
        )
        self._demuxer = DemuxThread(
            source, settings, options, self._counters, consumers, is_live=is_live, cursor=cursor
        )

    @property
    def is_live(self) -> bool:
        """Whether late frames are shed. Becomes False if an HTTP source turns out to have a duration."""
        return self._demuxer.is_live

    @property
    def pts_format(self) -> PtsFormat | None:
        """None if the source has no timestamps. Valid once `wait_for_first_frame` has returned True."""
        return self._demuxer.source_clock.pts_format

    def wait_for_first_frame(self) -> bool:
        """Return False if the reader is closed first. Raise a SourceError if no frame arrives."""
        self._first_outputs = self._take_outputs(self._timeouts.first_frame_seconds, awaits_keyframe=True)
        if self._first_outputs:
            self.info, self.format = self._demuxer.info, self._first_outputs[0].format
            self.timestamp = self._first_outputs[0].timestamp
        elif not self._demuxer.is_cancelled:
            raise SourceError("has no frame that can be decoded")
        return bool(self._first_outputs)

    def iter_batches(self, origin: FramePosition) -> Iterator[list[FrameSample]]:
        """Yield samples with positions counted from `origin`, then raise a SourceError if reading failed.

        A batch is what the decoder delivers at once: for a live source, whatever has arrived.
        """
        demuxer = self._demuxer
        builder = SampleBuilder(demuxer.timeline, demuxer.source_clock, demuxer.time_range, origin)
        outputs, self._first_outputs = self._first_outputs, []
        try:
            while outputs and not demuxer.is_cancelled:
                self._observe_outputs(outputs)
                if samples := builder.create_samples(outputs):
                    self._stats.frames_read += len(samples) + sum(len(sample.skipped) for sample in samples)
                    yield samples
                if builder.trimmer.has_ended:
                    return
                video_seconds = builder.newest.time - origin.time
                timeout = self._timeouts.get_next_frame_seconds(video_seconds, demuxer.hls_opened_at)
                outputs = self._take_outputs(timeout)
        finally:
            self.final_damage = builder.damage.flush(builder.newest, self._counters.trailing_count)
        if demuxer.is_cancelled:
            return
        if (total := builder.damage.total) and not self.is_live:
            start, end = total.start.time, total.end.time
            raise SourceError(
                f"damaged: {total.error_count} decoding errors from {start:.1f} s to {end:.1f} s"
            )
        if not builder.trimmer.has_started:
            raise InputError(
                f"the start, {self._settings.start}, is after the last frame, at {builder.newest.time:g} s"
            )

    def iter_samples(self, origin: FramePosition) -> Iterator[FrameSample]:
        return chain.from_iterable(self.iter_batches(origin))

    def close(self) -> None:
        """Stop reading. Thread-safe."""
        self._demuxer.cancel()
        self._decode_lock.release()

    def _observe_outputs(self, outputs: list[DecoderOutput]) -> None:
        self.format = outputs[0].format
        for output in outputs:
            if output.error_count:
                self._counters.add_errors(output.error_count)
            if self._on_snapshot and output.encode_snapshot:
                self._on_snapshot(output.encode_snapshot)

    def _take_outputs(self, timeout: float | None, *, awaits_keyframe: bool = False) -> list[DecoderOutput]:
        """Run tasks until one returns frames. Returns an empty list at the end of the source.

        With `awaits_keyframe`, each video packet before the second keyframe restarts the timeout.
        """
        demuxer = self._demuxer
        deadline = None if timeout is None else time.monotonic() + timeout
        keyframe_deadline = time.monotonic() + MAX_KEYFRAME_WAIT_SECONDS
        while not demuxer.is_cancelled:
            if task := self._take_task(deadline and _POLL_SECONDS):
                started_at, shed_count = time.monotonic(), self._counters.shed_count
                self._stats.busy_since = started_at if self.is_live else None
                outputs = task.run()
                while self.is_live and 0 < len(outputs) < _MAX_LIVE_BATCH and (task := demuxer.tasks.take(0)):
                    outputs += task.run()
                self._stats.stage_seconds["decoding"] += time.monotonic() - started_at
                self._stats.busy_since = None
                if outputs:
                    return outputs
                if timeout and self._counters.shed_count > shed_count:  # an overloaded source has not stalled
                    deadline = started_at + timeout
                elif timeout and awaits_keyframe and self._counters.keyframe_count < 2:
                    if started_at > keyframe_deadline:
                        raise SourceError(f"no keyframe in {MAX_KEYFRAME_WAIT_SECONDS:g} seconds of video")
                    deadline = started_at + timeout
            elif demuxer.tasks.is_closed:
                break
            if deadline and time.monotonic() >= deadline:
                raise SourceError(f"stalled: no frame for {timeout:.0f} seconds")
        if demuxer.error and not demuxer.is_cancelled:
            raise demuxer.error
        return []

    def _take_task(self, timeout: float | None) -> DecodeTask | None:
        """A live camera holds the decode lock from the arrival of a task until its buffer is empty."""
        if task := self._demuxer.tasks.take(0):
            return task
        self._decode_lock.release()
        task = self._demuxer.tasks.take(timeout)
        if task and self.is_live and self._is_fixed_view:
            self._decode_lock.acquire()
        return task
