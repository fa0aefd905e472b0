"""Classifying packets from their bitstream headers, without decoding them."""

import re
from collections.abc import Callable, Iterator
from enum import Enum

from av.video.codeccontext import VideoCodecContext

from streamseg.media.demux.packets import VideoPacket

_HEAD_BYTES = 4096  # the parameter sets and SEI messages before a slice are nearly always shorter
_START_CODE = b"\0\0\1"
INTRA_ONLY_CODECS = ("mjpeg", "prores", "dnxhd")


class PacketType(Enum):
    RANDOM_ACCESS = "neither this frame nor a later one references an earlier frame"
    RECOVERY_POINT = "flagged as a keyframe, but starts a gradual intra refresh"
    REFERENCE = "later frames may reference it"
    DISPOSABLE = "no frame references it"


def create_packet_classifier(context: VideoCodecContext) -> Callable[[VideoPacket], PacketType]:
    """The classifier returns REFERENCE for any packet whose type it cannot determine."""
    codec, extradata = context.codec.canonical_name, context.extradata or b""
    if codec == "h264":
        return _H264Classifier(read_h264_length_bytes(extradata))
    if codec == "hevc":
        length_bytes = (extradata[21] & 3) + 1 if extradata[:1] == b"\1" and len(extradata) > 22 else 0
        return _HevcClassifier(length_bytes, extradata[21] >> 3 & 7 if length_bytes else 0)
    if codec == "mpeg2video":
        return _classify_mpeg2
    if codec in INTRA_ONLY_CODECS:
        return lambda _: PacketType.RANDOM_ACCESS
    if codec == "vp9":
        return lambda packet: PacketType.RANDOM_ACCESS if packet.is_keyframe else PacketType.REFERENCE
    return lambda _: PacketType.REFERENCE


def read_h264_length_bytes(extradata: bytes) -> int:
    """The size of the length that prefixes each NAL unit in MP4 and Matroska, or 0 for start codes."""
    return (extradata[4] & 3) + 1 if extradata[:1] == b"\1" and len(extradata) > 4 else 0


def read_x264_build(packet: VideoPacket) -> int | None:
    """The version that x264 writes into a stream's first packet."""
    match = re.search(rb"x264 - core (\d{1,4})", memoryview(packet)[:_HEAD_BYTES])
    return int(match[1]) if match else None


def _iter_unit_headers(packet: VideoPacket, length_bytes: int) -> Iterator[bytes]:
    """Yield the first bytes of each unit. `length_bytes` is 0 if units are delimited by start codes."""
    data, offset = memoryview(packet), 0
    if length_bytes:
        while offset + length_bytes + 3 <= len(data):
            yield bytes(data[offset + length_bytes : offset + length_bytes + 3])
            offset += length_bytes + int.from_bytes(data[offset : offset + length_bytes])
    else:
        head = bytes(data[:_HEAD_BYTES])
        while (offset := head.find(_START_CODE, offset) + 3) - 2 > 0 and offset + 3 <= len(head):
            yield head[offset : offset + 5]


class _NalClassifier:
    def __init__(self, length_bytes: int) -> None:
        self._length_bytes, self._has_inband_parameter_sets = length_bytes, False

    def _classify_idr(self, has_parameter_sets: bool) -> PacketType:
        """After in-band parameter sets have occurred, a new decoder can start only at a packet with them."""
        return (
            PacketType.RANDOM_ACCESS
            if has_parameter_sets or not self._has_inband_parameter_sets
            else PacketType.REFERENCE
        )


class _H264Classifier(_NalClassifier):
    def __call__(self, packet: VideoPacket) -> PacketType:
        has_parameter_sets = False
        for unit in _iter_unit_headers(packet, self._length_bytes):
            unit_type = unit[0] & 31
            has_parameter_sets |= unit_type in (7, 8)
            self._has_inband_parameter_sets |= has_parameter_sets
            if unit_type == 5:
                return self._classify_idr(has_parameter_sets)
            if unit_type == 1 and packet.is_keyframe and not _is_intra_slice(unit[1]):
                return PacketType.RECOVERY_POINT
            if unit_type == 1:
                return PacketType.REFERENCE if unit[0] & 0xE0 or has_parameter_sets else PacketType.DISPOSABLE
        return PacketType.REFERENCE


def _is_intra_slice(first_byte: int) -> bool:
    """A frame's first slice header starts with two Exp-Golomb codes: 0, and the type (2 and 7 are I)."""
    return first_byte >> 4 == 0b1011 or first_byte == 0b10001000


class _HevcClassifier(_NalClassifier):
    """Higher temporal layers may reference a non-reference frame, so only the top layer is disposable."""

    def __init__(self, length_bytes: int, layer_count: int) -> None:
        super().__init__(length_bytes)
        self._layer_count = layer_count

    def __call__(self, packet: VideoPacket) -> PacketType:
        has_parameter_sets = False
        for unit in _iter_unit_headers(packet, self._length_bytes):
            unit_type, layer = unit[0] >> 1, unit[1] & 7
            has_parameter_sets |= unit_type in (32, 33, 34)
            self._has_inband_parameter_sets |= has_parameter_sets
            if unit_type == 33:
                self._layer_count = (unit[2] >> 1 & 7) + 1
            elif unit_type in (19, 20):
                return self._classify_idr(has_parameter_sets)
            elif unit_type < 32:
                is_unreferenced = unit_type < 16 and unit_type % 2 == 0 and layer == self._layer_count
                return (
                    PacketType.DISPOSABLE
                    if is_unreferenced and not has_parameter_sets
                    else PacketType.REFERENCE
                )
        return PacketType.REFERENCE


def _classify_mpeg2(packet: VideoPacket) -> PacketType:
    is_closed_gop = False
    for unit in _iter_unit_headers(packet, 0):
        if unit[0] == 0xB8 and len(unit) == 5:
            is_closed_gop = bool(unit[4] & 0x40)
        elif unit[0] == 0:
            return (
                PacketType.DISPOSABLE
                if unit[2] >> 3 & 7 == 3
                else PacketType.RANDOM_ACCESS
                if is_closed_gop
                else PacketType.REFERENCE
            )
    return PacketType.REFERENCE
