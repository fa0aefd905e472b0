"""The packets between the demuxer and the analysis, and the mapping of their times to event times."""

import math
import threading
from collections import deque
from collections.abc import Iterable
from typing import Any

import av
from av.container import InputContainer
from av.stream import Stream

from streamseg.media.demux.container import list_video_streams
from streamseg.media.demux.packet_clock import PacketClock
from streamseg.media.demux.programs import filter_selected
from streamseg.media.record.mp4 import ClipFormat, CopiedPacket
from streamseg.media.record.parameter_sets import ParameterSets, create_parameter_sets

# The decoder's buffer bounds the lookahead first, except during a seek or while only audio arrives.
_MAX_BYTES = 256 << 20
_MAX_PACKET_COUNT = 100_000


class PacketLookahead:
    """A `PacketConsumer` for one connection. It holds each packet until the analysis reaches it.

    A file's demuxer is far ahead of the analysis, so a buffer of its newest packets would miss conditions.
    """

    def __init__(self, *, is_live: bool) -> None:
        self._is_live = is_live
        self._lock = threading.Lock()
        self._packets: deque[CopiedPacket] = deque()
        self._byte_count, self._has_overflowed = 0, False
        self._format: ClipFormat | None = None
        self._parameter_sets: ParameterSets | None = None
        self._clock = PacketClock(is_live=is_live)
        self._last_audio_time = -math.inf

    @property
    def offset(self) -> float | None:
        """Event time minus packet time, in seconds. Set by `take_packets`."""
        return self._clock.offset

    def open_container(self, container: InputContainer) -> Iterable[Stream]:
        video = list_video_streams(container)[0]
        audio = next(iter(filter_selected(container.streams.audio)), None)
        clip_format = ClipFormat(video, audio)
        if not self._format or self._format.signature != clip_format.signature:
            self._format = clip_format
        extradata = video.codec_context.extradata or b""
        self._parameter_sets = create_parameter_sets(clip_format.codec_name, extradata)
        self._clock.open_container(container, video)
        self._video_index = video.index
        return [video, audio] if audio and clip_format.audio else [video]

    def consume_packet(self, packet: av.Packet[Any]) -> None:
        with self._lock:
            is_video = packet.stream_index == self._video_index
            if copied := self._copy_video(packet) if is_video else self._copy_audio(packet):
                self._packets.append(copied)
                self._byte_count += len(copied.data)
            while self._byte_count > _MAX_BYTES or len(self._packets) > _MAX_PACKET_COUNT:
                self._byte_count -= len(self._packets.popleft().data)
                self._has_overflowed = True

    def close_container(self) -> None:
        """The packets stay, as the analysis has not reached them."""

    def take_packets(self, timestamp: float | None, event_time: float) -> tuple[list[CopiedPacket], bool]:
        """Remove the packets up to the frame that has the source's `timestamp` and `event_time`.

        Also returns whether packets before them were discarded.
        """
        with self._lock:
            clock = self._clock
            clock.synchronize_frame(timestamp, event_time)
            if clock.offset is None:  # no timestamps: a file's packet times are its event times
                keyframe_times = (packet.pts for packet in self._packets if packet.is_keyframe)
                clock.offset = event_time - next(keyframe_times, 0.0) if self._is_live else 0.0
            packet_time, packets = event_time - clock.offset + 1e-4, []
            while self._packets and self._packets[0].dts <= packet_time:
                packets.append(self._packets.popleft())
                self._byte_count -= len(packets[-1].data)
            has_overflowed, self._has_overflowed = self._has_overflowed, False
            return packets, has_overflowed

    def _copy_video(self, packet: av.Packet[Any]) -> CopiedPacket:
        assert self._format
        decode_time, display_time = self._clock.add_video_packet(packet)
        data, period = bytes(packet), self._clock.timing.frame_period
        if sets := self._parameter_sets:
            if packet.has_sidedata("new_extradata"):  # FLV and MP4 send a change outside the packet's data
                sets = sets.apply_extradata(bytes(packet.get_sidedata("new_extradata")))
            sets = self._parameter_sets = sets.apply_packet(data)
        return CopiedPacket(
            self._format, data, decode_time, display_time, period, True, packet.is_keyframe, sets
        )

    def _copy_audio(self, packet: av.Packet[Any]) -> CopiedPacket | None:
        """Returns None for a packet that cannot be timed relative to the video, as at a splice."""
        assert self._format
        time_base = float(packet.time_base)
        time = None if packet.pts is None else self._clock.convert_timestamp(packet.pts * time_base)
        if time is None or time < self._last_audio_time + 1e-3:
            return None
        self._last_audio_time, duration = time, (packet.duration or 0) * time_base
        return CopiedPacket(self._format, bytes(packet), time, time, duration, False, False)
