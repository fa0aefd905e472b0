"""Maps the timestamps of an HLS stream to its program date-time, which FFmpeg does not report."""

from collections import deque
from contextlib import suppress
from io import BytesIO

import av

from streamseg.media.demux.packets import VideoPacket

MPEG_PTS_MODULUS = 1 << 33
_MAX_PENDING_SEGMENTS = 64
# No decoder is opened, as only one packet's timestamp is read.
_PROBE_OPTIONS = {"protocol_whitelist": "none", "codec_whitelist": "none", "analyzeduration": "1"}


class SegmentDates:
    """Segments are added when they are fetched, which may be before earlier packets are demuxed."""

    def __init__(self) -> None:
        self.initialization_section = b""
        """That of fragmented MP4 segments. Empty for transport stream segments."""
        self._pending_starts: deque[tuple[int, float | None]] = deque(maxlen=_MAX_PENDING_SEGMENTS)
        self._start: tuple[int, float | None] = (0, None)
        self._has_dates = False

    @property
    def pts_modulus(self) -> int | None:
        return None if self.initialization_section else MPEG_PTS_MODULUS

    def add_segment(self, data: bytes, utc: float | None) -> None:
        """`utc` is the program date-time of the segment's first frame, in Unix seconds."""
        self._has_dates |= utc is not None
        if self._has_dates and (ticks := self._read_first_pts(data)) is not None:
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

    def _read_first_pts(self, data: bytes) -> int | None:
        """Return None for a damaged segment, which the demuxer reports."""
        file = BytesIO(self.initialization_section + data)
        format_name = "mp4" if self.initialization_section else "mpegts"
        with suppress(av.FFmpegError), av.open(file, "r", format_name, _PROBE_OPTIONS) as container:
            if streams := container.streams.video:
                return next((p.pts for p in container.demux(streams[0]) if p.pts is not None), None)
        return None
