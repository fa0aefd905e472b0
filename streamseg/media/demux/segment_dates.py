"""Maps the timestamps of an HLS stream to its program date-time, which FFmpeg does not report."""

import zlib
from collections import deque
from contextlib import suppress
from io import BytesIO
from typing import NamedTuple

import av

from streamseg.media.demux.packets import VideoPacket

MPEG_PTS_MODULUS = 1 << 33
_MAX_PENDING_SEGMENTS = 64
# No decoder is opened, as only one packet is read.
_PROBE_OPTIONS = {"protocol_whitelist": "none", "codec_whitelist": "none", "analyzeduration": "1"}


class FirstPacket(NamedTuple):
    pts: int | None
    is_keyframe: bool
    checksum: int
    """Of the payload, which does not depend on how an origin packages it for a session."""


def read_first_packet(initialization_section: bytes, segment: bytes) -> FirstPacket:
    """A segment's first video packet. The demuxer reports a damaged segment, so this does not."""
    format_name = "mp4" if b"moov" in initialization_section else "mpegts"
    file = BytesIO(initialization_section + segment)
    with suppress(av.FFmpegError), av.open(file, "r", format_name, _PROBE_OPTIONS) as container:
        streams = container.streams.video
        for packet in container.demux(streams[0]) if streams else ():
            if packet.pts is not None:
                return FirstPacket(packet.pts, packet.is_keyframe, zlib.crc32(bytes(packet)))
    return FirstPacket(None, False, zlib.crc32(segment))


class SegmentDates:
    """Segments are added when they are fetched, which may be before earlier packets are demuxed."""

    def __init__(self) -> None:
        self.is_mp4 = False
        self._pending_starts: deque[tuple[int, float | None]] = deque(maxlen=_MAX_PENDING_SEGMENTS)
        self._start: tuple[int, float | None] = (0, None)
        self._has_dates = False

    @property
    def pts_modulus(self) -> int | None:
        return None if self.is_mp4 else MPEG_PTS_MODULUS

    def add_segment(self, ticks: int | None, utc: float | None) -> None:
        """The PTS and the program date-time, in Unix seconds, of the segment's first frame."""
        self._has_dates |= utc is not None
        if self._has_dates and ticks is not None:
            self._pending_starts.append((ticks % MPEG_PTS_MODULUS, utc))

    def read_source_time(self, packet: VideoPacket, ticks: int) -> tuple[int, float | None]:
        starts, wrapped_ticks = self._pending_starts, ticks % MPEG_PTS_MODULUS
        if start := next((start for start in starts if start[0] == wrapped_ticks), None):
            while starts.popleft() is not start:
                pass
            self._start = start
        start_ticks, utc = self._start
        half = MPEG_PTS_MODULUS // 2
        elapsed_ticks = (ticks - start_ticks + half) % MPEG_PTS_MODULUS - half
        return ticks, utc and round(utc + elapsed_ticks * float(packet.time_base), 6)
