"""Splits a transport stream at each splice where the video PID or codec changes.

FFmpeg would drop the remainder, or at least the frames at the splice. Reopening it there drops nothing.
"""

import re
from io import RawIOBase

from streamseg.media.demux.cue_registration import register_cue_streams
from streamseg.media.demux.tables import PACKET_BYTES, compute_crc, iter_stream_entries

_CHUNK_BYTES = 1 << 16
# The start of a packet that begins a PAT (table 0) or a PMT (table 2).
_TABLE_START = re.compile(rb"\x47[\x40-\x5f].[\x10-\x1f]\x00[\x00\x02]\xb0", re.DOTALL)
_VIDEO_TYPES = {0x01, 0x02, 0x10, 0x1B, 0x24, 0x33}


class TransportStreamSplitter:
    """A readable file that reports end of file at each splice. Other formats pass through unchanged."""

    def __init__(self, file: RawIOBase) -> None:
        self._chunks = register_cue_streams(iter(lambda: file.read(_CHUNK_BYTES) or b"", b""))
        self._ready = self._unscanned = self._last_pat = b""
        self._layout: dict[bytes, object] = {}
        self._is_at_splice = False

    def read(self, size: int) -> bytes:
        while not self._ready and not self._is_at_splice:
            chunk = next(self._chunks, b"")
            self._scan(self._unscanned + chunk, is_last=not chunk)
            if not chunk:
                break
        data, self._ready = self._ready[:size], self._ready[size:]
        return data

    def advance(self) -> bool:
        """Continue after the current splice. Returns False at the end of the underlying file."""
        was_at_splice, self._is_at_splice, self._ready = self._is_at_splice, False, b""
        return was_at_splice

    def _scan(self, data: bytes, *, is_last: bool) -> None:
        partial_header_offset = -1 if is_last else data.find(0x47, -6)
        end = len(data) if partial_header_offset < 0 else partial_header_offset
        for match in _TABLE_START.finditer(data):
            packet = data[match.start() : match.start() + PACKET_BYTES]
            if len(packet) < PACKET_BYTES:
                end = end if is_last else match.start()
                break
            if self._detect_layout_change(packet):
                self._ready, self._unscanned = data[: match.start()], self._last_pat + data[match.start() :]
                self._layout, self._is_at_splice = {}, True
                return
        self._ready, self._unscanned = data[:end], data[end:]

    def _detect_layout_change(self, packet: bytes) -> bool:
        table = packet[5 : 8 + packet[7]]
        if len(table) < 16:
            return False
        is_pat = table[0] == 0
        key, layout = (b"", table[8:10]) if is_pat else (table[3:5], _list_video_entries(table))
        if self._layout.get(key) != layout and compute_crc(table):
            return False
        if is_pat:
            self._last_pat = packet
        return self._layout.setdefault(key, layout) != layout


def _list_video_entries(pmt: bytes) -> list[bytes]:
    """The type and PID of each video stream."""
    return [entry[:3] for entry in iter_stream_entries(pmt) if entry[0] in _VIDEO_TYPES]
