"""Continuous times for packets, and their mapping to the event times of the analysis."""

import math
from collections import deque
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.format import Flags
from av.video.stream import VideoStream

from streamseg.core.timeline import MAX_STEP_SECONDS, Timeline
from streamseg.media.demux.container import create_timeline
from streamseg.media.demux.timing import read_frame_rate, read_stream_timing

_MAX_TIMESTAMP_COUNT = 100_000
_MAX_DECODER_DELAY_SECONDS = 30.0


class PacketTimes(NamedTuple):
    decode: float
    display: float


class PacketClock:
    """Packet times follow the video's DTS across splices. Not thread-safe."""

    def __init__(self, *, is_live: bool) -> None:
        self._is_live = is_live
        self._timeline: Timeline | None = None
        # A source timestamp repeats after a splice, so it can have several packet times.
        self._times_by_timestamp: dict[float, list[PacketTimes]] = {}
        self._timestamps: deque[float] = deque()
        self.offset: float | None = None
        """Event time minus packet time, in seconds. Set by `synchronize_frame`."""

    def open_container(self, container: InputContainer, video: VideoStream) -> None:
        self._timeline = self._timeline or create_timeline(
            container, read_frame_rate(video), live=self._is_live
        )
        self.timing = read_stream_timing(video)
        self._reorder_seconds = video.codec_context.reorder_depth * self.timing.frame_period
        self._last_video: tuple[float, float] | None = None  # the source's DTS, and the packet time
        is_spliceable = self._is_live or container.format.flags & Flags.ts_discont.value
        self._max_lead_seconds = MAX_STEP_SECONDS if is_spliceable else math.inf

    def add_video_packet(self, packet: av.Packet[Any]) -> PacketTimes:
        assert self._timeline
        time_base, period = self.timing.time_base, self.timing.frame_period
        pts, dts = (None if ticks is None else ticks * time_base for ticks in (packet.pts, packet.dts))
        if dts is None and pts is not None:  # Matroska and RTP store no DTS, and FFmpeg infers it late
            dts = self._last_video[0] + period if self._last_video else pts - self._reorder_seconds
        decode_time = self._timeline.assign_position(dts).time
        if dts is None:
            return PacketTimes(decode_time, decode_time)
        self._last_video = dts, decode_time
        timestamp = dts if pts is None or self.timing.uses_dts else pts
        times = PacketTimes(decode_time, decode_time + max(0.0, timestamp - dts))
        self._times_by_timestamp.setdefault(timestamp, []).append(times)
        self._timestamps.append(timestamp)
        if len(self._timestamps) > _MAX_TIMESTAMP_COUNT:
            self._remove_oldest_timestamp()
        return times

    def convert_timestamp(self, timestamp: float) -> float | None:
        """The packet time of another stream's `timestamp`. None before the first video, and at a splice."""
        if self._last_video is None:
            return None
        video_dts, video_time = self._last_video
        lead_seconds = timestamp - video_dts
        return video_time + lead_seconds if abs(lead_seconds) <= self._max_lead_seconds else None

    def synchronize_frame(self, timestamp: float | None, event_time: float) -> PacketTimes | None:
        """Set `offset` from the frame that has the source's `timestamp`, and return its packet's times."""
        expected = event_time - (self.offset or 0.0)
        times = None
        if timestamp is not None and (candidates := self._times_by_timestamp.get(timestamp)):
            times = min(candidates, key=lambda candidate: abs(candidate.display - expected))
            self.offset = event_time - times.display
        if self.offset is not None:
            oldest_time = event_time - self.offset - _MAX_DECODER_DELAY_SECONDS
            while self._timestamps and self._times_by_timestamp[self._timestamps[0]][0].display < oldest_time:
                self._remove_oldest_timestamp()
        return times

    def _remove_oldest_timestamp(self) -> None:
        timestamp = self._timestamps.popleft()
        del self._times_by_timestamp[timestamp][0]
        if not self._times_by_timestamp[timestamp]:
            del self._times_by_timestamp[timestamp]
