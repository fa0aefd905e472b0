"""Adds the CUEI registration descriptor to each PMT that lists an SCTE-35 stream without it.

Many multiplexers omit the descriptor. FFmpeg then parses the stream's sections as PES, and discards them.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import batched

from streamseg.media.demux.tables import (
    CRC_BYTES,
    PACKET_BYTES,
    PMT_HEADER_BYTES,
    PMT_TABLE_ID,
    compute_crc,
    get_section_size,
    get_stream_loop_offset,
    iter_descriptors,
    iter_stream_entries,
)

_SCTE35_STREAM_TYPE = 0x86
_REGISTRATION_TAG = 5
_CUEI_DESCRIPTOR = b"\x05\x04CUEI"
# Under the two Blu-ray registrations, stream type 0x86 is DTS-HD audio.
_UNMODIFIED_REGISTRATIONS = (b"CUEI", b"HDMV", b"HDPR")
_HEADER_BYTES = 4
_PAYLOAD_BYTES = PACKET_BYTES - _HEADER_BYTES
_START_FLAG = 0x40
_ADAPTATION_FLAG = 0x20
_STUFFING = b"\xff"
# Between packets, M2TS has a 4-byte timestamp, and DVB may have 16 parity bytes.
_GAP_SIZES = (0, 4, 16)
# The header of an unscrambled packet that has a payload, and of one that also starts a section.
_ANY_HEADER = re.compile(rb"\x47[\x00-\x7f].[\x10-\x1f\x30-\x3f]", re.DOTALL)
_START_HEADER = re.compile(rb"\x47[\x40-\x7f].[\x10-\x1f\x30-\x3f]", re.DOTALL)


def register_cue_streams(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the bytes of `chunks`, never as an empty chunk. Other formats pass through unchanged."""
    rewriter, remainder = _PmtRewriter(), b""
    for chunk in chunks:
        output, remainder = rewriter.rewrite_chunk(remainder + chunk, is_last=False)
        if output:
            yield output
    if remainder:
        yield rewriter.rewrite_chunk(remainder, is_last=True)[0]


class _PmtRewriter:
    """Replaces the packet that completes a PMT, so FFmpeg never receives the whole original."""

    def __init__(self) -> None:
        self._partial_sections: dict[int, bytes] = {}
        self._replaced_pids: set[int] = set()

    def rewrite_chunk(self, data: bytes, *, is_last: bool) -> tuple[bytes, bytes]:
        """Return the output, and the remainder of `data` that must precede the next chunk."""
        parts: list[bytes] = []
        copied_offset = offset = 0
        while match := (_ANY_HEADER if self._partial_sections else _START_HEADER).search(data, offset):
            start, end = match.start(), match.start() + PACKET_BYTES
            packet = data[start:end]
            if len(packet) == PACKET_BYTES and not self._carries_pmt(packet):
                offset = start + 1  # the match may have been payload bytes
                continue
            if end + max(_GAP_SIZES) >= len(data) and not is_last:
                return b"".join([*parts, data[copied_offset:start]]), data[start:]
            if len(packet) < PACKET_BYTES:
                break
            gap_size = next((size for size in _GAP_SIZES if data.startswith(b"\x47", end + size)), 0)
            parts += data[copied_offset:start], data[end : end + gap_size].join(self._rewrite_packet(packet))
            copied_offset = offset = end
        partial_header_offset = -1 if is_last else data.find(0x47, max(offset, len(data) - _HEADER_BYTES + 1))
        end = len(data) if partial_header_offset < 0 else partial_header_offset
        return b"".join([*parts, data[copied_offset:end]]), data[end:]

    def _carries_pmt(self, packet: bytes) -> bool:
        if _get_pid(packet) in self._partial_sections:
            return True
        _, head = _split_payload(packet)
        return len(head) > 0 and head[0] == PMT_TABLE_ID and head[1:2] in b"\xb0\xb1\xb2\xb3"

    def _rewrite_packet(self, packet: bytes) -> list[bytes]:
        pid, (tail, head) = _get_pid(packet), _split_payload(packet)
        sections: list[bytes] = []
        partial = b""
        if pid in self._partial_sections:
            sections, partial = _split_sections(self._partial_sections.pop(pid) + tail)
        if packet[1] & _START_FLAG:
            new_sections, partial = _split_sections(head if head.startswith(bytes([PMT_TABLE_ID])) else b"")
            sections += new_sections
        registered = [_add_registration(section) for section in sections]
        is_replaced = registered != sections or (pid in self._replaced_pids and bool(sections))
        # A section that starts in a replaced packet is incomplete for FFmpeg, so it is replaced too.
        if is_replaced and partial:
            self._replaced_pids.add(pid)
        elif not partial:
            self._replaced_pids.discard(pid)
        if partial:
            self._partial_sections[pid] = partial
        return _build_packets(registered, pid, packet[3]) if is_replaced else [packet]


def _get_pid(packet: bytes) -> int:
    return int.from_bytes(packet[1:3]) & 0x1FFF


def _split_payload(packet: bytes) -> tuple[bytes, bytes]:
    """The bytes that continue a section, and those from the first section that starts in `packet`."""
    payload = packet[_HEADER_BYTES + (1 + packet[_HEADER_BYTES] if packet[3] & _ADAPTATION_FLAG else 0) :]
    if not payload or not packet[1] & _START_FLAG:
        return payload, b""
    return payload[1 : 1 + payload[0]], payload[1 + payload[0] :]


def _split_sections(data: bytes) -> tuple[list[bytes], bytes]:
    """The complete sections in `data`, and the start of an incomplete one."""
    sections: list[bytes] = []
    while data and not data.startswith(_STUFFING):
        if (size := get_section_size(data)) > len(data):
            return sections, data
        sections.append(data[:size])
        data = data[size:]
    return sections, b""


@lru_cache(maxsize=256)  # a PMT is repeated several times a second
def _add_registration(section: bytes) -> bytes:
    """`section` itself, unless it is an intact PMT that needs the descriptor."""
    stream_types = [entry[0] for entry in iter_stream_entries(section)]
    if section[0] != PMT_TABLE_ID or _SCTE35_STREAM_TYPE not in stream_types or compute_crc(section):
        return section
    loop_offset = get_stream_loop_offset(section)
    descriptors = section[PMT_HEADER_BYTES:loop_offset]
    registrations = [body[:4] for tag, body in iter_descriptors(descriptors) if tag == _REGISTRATION_TAG]
    if registrations and registrations[-1] in _UNMODIFIED_REGISTRATIONS:  # FFmpeg uses only the last
        return section
    descriptors += _CUEI_DESCRIPTOR
    body = section[3 : PMT_HEADER_BYTES - 2] + (0xF000 | len(descriptors)).to_bytes(2) + descriptors
    body += section[loop_offset:-CRC_BYTES]
    pmt = section[:1] + (0xB000 | len(body) + CRC_BYTES).to_bytes(2) + body
    return pmt + compute_crc(pmt).to_bytes(CRC_BYTES)


def _build_packets(sections: list[bytes], pid: int, continuity_counter: int) -> list[bytes]:
    packets: list[bytes] = []
    for section in sections:
        for index, payload in enumerate(batched(b"\0" + section, _PAYLOAD_BYTES, strict=False)):
            flags = _START_FLAG if index == 0 else 0
            header = 0x47, flags | pid >> 8, pid & 0xFF, 0x10 | (continuity_counter + len(packets)) % 16
            packets.append(bytes(header + payload).ljust(PACKET_BYTES, _STUFFING))
    return packets
