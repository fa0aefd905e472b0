"""Recovers the timestamp and the wall-clock time that a source sent, from FFmpeg's adjusted timestamps."""

import struct
import threading
from collections import deque
from collections.abc import Iterator
from fractions import Fraction

from av.format import Flags
from av.video.stream import VideoStream

from streamseg.core.timeline import PtsFormat
from streamseg.media.demux.packets import VideoPacket
from streamseg.media.demux.segment_dates import MPEG_PTS_MODULUS, SegmentDates

_RTP_MODULUS = 1 << 32
_MIN_PID = 16  # the `id` of a stream is its PID if RTP carries a transport stream, and otherwise its index
_NTP_EPOCH_SECONDS = 2_208_988_800
_MAX_REORDER_PACKETS = 32
_MAX_PACKET_TIMES = 100_000  # more than the demuxer reads ahead
_SENDER_REPORT = struct.Struct("IQI")  # AVRTCPSenderReport: SSRC, NTP timestamp, RTP timestamp
_PRODUCER_REFERENCE_TIME = struct.Struct("q")  # AVProducerReferenceTime: Unix microseconds

type SourceTime = tuple[int | None, float | None]
"""The `pts` and the `source_utc` of a frame."""


class SenderReports:
    """FFmpeg counts RTP timestamps from the connection's start. An RTCP sender report gives the offset."""

    def __init__(self, time_base: float) -> None:
        self._time_base = time_base
        self._pending_report: tuple[int, int, int] | None = None
        self._offset: int | None = None
        self._had_reference_time = False

    def read_source_time(self, packet: VideoPacket, ticks: int) -> SourceTime:
        if packet.has_sidedata("rtcp_sr"):
            self._pending_report = _SENDER_REPORT.unpack_from(bytes(packet.get_sidedata("rtcp_sr")))
        had_reference_time, self._had_reference_time = self._had_reference_time, packet.has_sidedata("prft")
        # FFmpeg's parser gives the last packet without side data a copy of the next packet's.
        if not (had_reference_time and self._had_reference_time):
            return None, None
        utc = _PRODUCER_REFERENCE_TIME.unpack_from(bytes(packet.get_sidedata("prft")))[0] / 1e6
        if self._pending_report:
            (_, ntp_timestamp, rtp_timestamp), self._pending_report = self._pending_report, None
            report_utc = (ntp_timestamp - (_NTP_EPOCH_SECONDS << 32)) / (1 << 32)
            self._offset = rtp_timestamp + round((utc - report_utc) / self._time_base) - ticks
        # RFC 3550: a sender without a wall clock may report zero or its uptime, which precede 1970.
        return None if self._offset is None else ticks + self._offset, utc if utc > 0 else None


class SourceClock:
    """The demux thread calls `observe_packets`, and the reader calls `get_source_time` in display order."""

    def __init__(self, stream: VideoStream, segment_dates: SegmentDates | None) -> None:
        container_format, time_base = stream.container.format, stream.time_base
        self._time_base = float(time_base)
        self._time_reader: SenderReports | SegmentDates | None = segment_dates
        self._packet_times: deque[tuple[int, SourceTime]] = deque(maxlen=_MAX_PACKET_TIMES)
        self._lock = threading.Lock()
        is_rtp, modulus = container_format.name == "rtsp", None
        if is_rtp and stream.id < _MIN_PID:
            self._time_reader, modulus = SenderReports(self._time_base), _RTP_MODULUS
        elif is_rtp or container_format.name in ("mpegts", "mpeg"):
            modulus = MPEG_PTS_MODULUS
        elif segment_dates:
            modulus = segment_dates.pts_modulus
        self.pts_format = (
            None
            if container_format.flags & Flags.no_timestamps.value
            else PtsFormat(Fraction(time_base.numerator, time_base.denominator), modulus)
        )
        """None if the format has no timestamps, so that FFmpeg generates them."""

    def observe_packets(self, packets: Iterator[VideoPacket]) -> Iterator[VideoPacket]:
        for packet in packets:
            if self._time_reader and (ticks := packet.pts) is not None:
                pts, utc = self._time_reader.read_source_time(packet, ticks)
                if (time_base := float(packet.time_base)) != self._time_base:  # another HLS period's
                    pts = ticks = round(ticks * time_base / self._time_base)
                with self._lock:
                    self._packet_times.append((ticks, (pts, utc)))
            yield packet

    def retain_newest_packets(self, packet_count: int) -> None:
        """Discard the times of packets that a seek dropped, whose timestamps may recur after a splice."""
        with self._lock:
            while len(self._packet_times) > packet_count:
                self._packet_times.popleft()

    def get_source_time(self, timestamp: float | None) -> SourceTime:
        """`timestamp` is FFmpeg's, in seconds."""
        if timestamp is None or self.pts_format is None:
            return None, None
        ticks = round(timestamp / self._time_base)
        pts, utc = self._take_packet_time(ticks) if self._time_reader else (ticks, None)
        return pts and self.pts_format.wrap_pts(pts), utc

    def _take_packet_time(self, ticks: int) -> SourceTime:
        with self._lock:
            times = self._packet_times
            index = next((index for index, (other, _) in enumerate(times) if other == ticks), None)
            if index is None:
                return None, None
            _, source_time = times[index]
            del times[index]
            for _ in range(index - _MAX_REORDER_PACKETS):  # packets that produced no frame
                times.popleft()
            return source_time
