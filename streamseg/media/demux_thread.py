"""The thread that opens a source, demuxes it, and fills a bounded buffer with decode tasks."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain

import av
from av.container import InputContainer

from streamseg.core.settings import Settings
from streamseg.core.sources import HTTP_SCHEMES, LIVE_SCHEMES, Source
from streamseg.core.timeline import Timeline
from streamseg.errors import SourceError
from streamseg.media.buffer import DecodeTask, WeightedBuffer
from streamseg.media.decode.counters import DecodeCounters
from streamseg.media.decode.decoder import DecodeOptions
from streamseg.media.decode.error_monitor import DecodeErrorMonitor
from streamseg.media.decode.live import iter_live_tasks
from streamseg.media.decode.recorded import RecordingScheduler
from streamseg.media.demux.arrival_clock import ArrivalClock
from streamseg.media.demux.consumers import PacketConsumer, PacketRoutes, open_consumers
from streamseg.media.demux.container import (
    VideoInfo,
    create_timeline,
    format_ffmpeg_error,
    iter_containers,
    list_video_streams,
)
from streamseg.media.demux.packets import has_one_frame_per_packet, iter_video_packets
from streamseg.media.demux.playlist import PlaylistCursor
from streamseg.media.demux.seeking import seek_to_time
from streamseg.media.demux.source_clock import SourceClock
from streamseg.media.trimming import TimeRange, parse_time_range


class DemuxThread:
    """Starts when constructed. When it ends it closes `tasks`, having set `error` if it failed."""

    info: VideoInfo
    timeline: Timeline
    source_clock: SourceClock
    time_range: TimeRange
    """These are set before the first task is buffered."""

    def __init__(
        self,
        source: Source,
        settings: Settings,
        options: DecodeOptions,
        counters: DecodeCounters,
        consumers: Sequence[PacketConsumer],
        *,
        is_live: bool,
        cursor: PlaylistCursor | None = None,
    ) -> None:
        self._cursor = cursor
        self._source, self._settings, self._options = source, settings, options
        self._counters, self._consumers = counters, consumers
        self.tasks: WeightedBuffer[DecodeTask] = WeightedBuffer()
        self.is_live, self.is_cancelled = is_live, False
        self.error: Exception | None = None
        self.hls_opened_at: float | None = None
        """The monotonic time at which the source was opened, if it is HLS."""
        threading.Thread(target=self._run, name=f"read {source.name}", daemon=True).start()

    def cancel(self) -> None:
        """Thread-safe. Does not wait for the thread, which may be blocked on the network."""
        self.is_cancelled = True
        self.tasks.close()

    def _run(self) -> None:
        try:
            with closing(iter_containers(self._source, self._settings, self._cursor)) as containers:
                for index, (container, info) in enumerate(containers):
                    if index == 0:
                        self._initialize(container, info)
                    should_seek = index == 0 and self.time_range.start > 0
                    with open_consumers(self._consumers, container) as routes:
                        for task in self._iter_tasks(container, routes, should_seek=should_seek):
                            self.tasks.put(task, task.weight, task.is_urgent)
                    if self.is_cancelled:
                        return
        except av.FFmpegError as error:
            self.error = SourceError(format_ffmpeg_error(error))
        except Exception as error:
            self.error = error
        finally:
            self.tasks.close()

    def _initialize(self, container: InputContainer, info: VideoInfo) -> None:
        self.info = info
        self.source_clock = SourceClock(list_video_streams(container)[0], info.segment_dates)
        self.timeline = create_timeline(
            container, info.rate, info=info, live=self._source.scheme in LIVE_SCHEMES
        )
        if container.format.name == "hls":
            self.hls_opened_at = time.monotonic()
        if self._source.scheme in HTTP_SCHEMES and info.duration and not self._settings.live:
            self.is_live = False
        self.time_range = parse_time_range(self._settings, info.timecodes)

    def _iter_tasks(
        self, container: InputContainer, routes: PacketRoutes, *, should_seek: bool
    ) -> Iterator[DecodeTask]:
        stream = list_video_streams(container)[0]
        # HLS arrives in segments, and a file or a pipe at any rate.
        is_paced = self.is_live and self._source.is_network and container.format.name != "hls"
        clock = ArrivalClock(self._source.name) if is_paced else None
        packets = iter_video_packets(container, stream, lambda: self.is_cancelled, routes, clock)
        packets = self.source_clock.observe_packets(packets)
        if self.is_live:
            # Only a network source can be reconnected.
            error_monitor = DecodeErrorMonitor(self._settings.timeout) if self._source.is_network else None
            return iter_live_tasks(stream, packets, self._options, self._counters, error_monitor, clock)
        preroll: list[float] = []
        if should_seek and has_one_frame_per_packet(container, stream):
            retained, preroll = seek_to_time(
                packets, self.timeline, self.time_range.start, float(stream.time_base)
            )
            self.source_clock.retain_newest_packets(len(retained))
            packets = chain(retained, packets)
        is_streamed = self.info.duration is None or self._source.scheme == "pipe"
        scheduler = RecordingScheduler(
            container, stream, self._options, self._counters, is_streamed=is_streamed
        )
        return scheduler.iter_tasks(packets, preroll, lambda: self.is_cancelled)
