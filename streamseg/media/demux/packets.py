"""Demuxing the video packets of a container, and detecting missing data."""

import errno
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise, starmap
from typing import Any, cast

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from streamseg.errors import SourceError
from streamseg.media.demux.arrival_clock import ArrivalClock
from streamseg.media.demux.consumers import PacketRoutes

type VideoPacket = "av.Packet[VideoStream]"

_END_TOLERANCE_SECONDS = 0.5
_MAX_MATROSKA_OVERHEAD_BYTES = 200  # between consecutive packets
_FORMATS_WITH_EXACT_DURATION = ("mov", "matroska", "flv", "mxf")
_FORMATS_WITH_RELIABLE_TIMESTAMPS = ("mov", "matroska", "flv", "mpegts", "hls", "rtsp")
_CODECS_WITHOUT_HIDDEN_FRAMES = ("h264", "hevc", "vp9", "av1", "mpeg2video", "mjpeg", "prores", "dnxhd")
_MIN_INTERLACED_PERIOD_SECONDS = 1 / 40  # between the highest frame rate, 30, and the lowest field rate, 50
_PROGRESSIVE = 1  # FFmpeg's field order; 0 is unknown


def has_one_frame_per_packet(
    container: InputContainer, stream: VideoStream, first_gop: Sequence[VideoPacket] = ()
) -> bool:
    """Whether frames can be counted and ordered by their packets' timestamps, without decoding.

    For interlaced video, only `first_gop` can show that. Later packets may still be fields.
    """
    context = stream.codec_context
    # Transport streams carry each field picture of H.264 or HEVC as a packet of its own.
    has_frame_packets = context.field_order <= _PROGRESSIVE or container.format.name.startswith("mov")
    has_frame_packets |= len(first_gop) > 2 and not any(starmap(is_second_field, pairwise(first_gop)))
    return (
        container.format.name.startswith(_FORMATS_WITH_RELIABLE_TIMESTAMPS)
        and context.codec.canonical_name in _CODECS_WITHOUT_HIDDEN_FRAMES
        and (has_frame_packets or context.codec.canonical_name not in ("h264", "hevc"))
    )


def is_second_field(previous: VideoPacket, packet: VideoPacket) -> bool:
    """Whether `packet` of interlaced video follows `previous` too closely to be a frame."""
    if packet.pts is None or previous.pts is None:
        return True
    return abs(packet.pts - previous.pts) * float(packet.time_base) < _MIN_INTERLACED_PERIOD_SECONDS


def iter_video_packets(
    container: InputContainer,
    stream: VideoStream,
    is_cancelled: Callable[[], bool],
    routes: PacketRoutes,
    clock: ArrivalClock | None = None,
) -> Iterator[VideoPacket]:
    """Yield the packets of `stream`, then raise a SourceError if the container is truncated.

    Each packet of any stream is first passed to its consumers in `routes`. All streams are demuxed, so
    `is_cancelled` is also checked while only audio arrives.
    """
    last_packets: dict[int, av.Packet[Any]] = {}
    packets = _demux(container, stream, is_cancelled, routes, clock, last_packets)
    try:
        yield from (
            _clear_corruption_at_splices(packets) if container.format.name in ("mpegts", "hls") else packets
        )
    except av.FFmpegError as error:
        if error.errno != errno.EIO or not container.name.startswith(("rtmp", "http")):
            raise
        raise SourceError("closed by the source") from None  # these protocols report a disconnect as EIO
    if is_cancelled():
        return
    end_times = [
        float((packet.pts + (packet.duration or 0)) * packet.time_base)
        for packet in last_packets.values()
        if packet.pts is not None
    ]
    declared_seconds = _get_declared_seconds(container, stream)
    tolerance = _END_TOLERANCE_SECONDS + 4 / float(stream.average_rate or 25)  # allows for frame reordering
    if end_times and declared_seconds and max(end_times) < declared_seconds - tolerance:
        raise SourceError(f"truncated: it ends after {max(end_times):.1f} of {declared_seconds:.1f} seconds")


def _demux(
    container: InputContainer,
    stream: VideoStream,
    is_cancelled: Callable[[], bool],
    routes: PacketRoutes,
    clock: ArrivalClock | None,
    last_packets: dict[int, av.Packet[Any]],
) -> Iterator[VideoPacket]:
    detects_gaps, end_offset, gap_bytes = container.format.name.startswith("matroska"), 0, 0
    packet: av.Packet[Any]
    for packet in container.demux():
        if is_cancelled():
            return
        if not packet.size:
            continue
        if clock and packet.stream_index == stream.index:
            clock.correct_timestamps(cast(VideoPacket, packet), time.monotonic())
        for consumer in routes.get(packet.stream_index, ()):
            consumer.consume_packet(packet)
        if detects_gaps and packet.pos is not None:
            gap_bytes = max(gap_bytes, packet.pos - end_offset if last_packets else 0)
            end_offset = max(end_offset, packet.pos) + packet.size
        if packet.stream_index == stream.index:
            # The Matroska demuxer silently skips unparsable data, leaving a gap in offsets and timestamps.
            if (
                gap_bytes > _MAX_MATROSKA_OVERHEAD_BYTES
                and (previous := last_packets.get(stream.index))
                and previous.duration
            ):
                pts_step = (packet.pts or 0) - (previous.pts or 0)
                packet.is_corrupt |= pts_step > 1.5 * previous.duration and packet.is_keyframe
            gap_bytes = 0
            yield cast(VideoPacket, packet)
        last_packets[packet.stream_index] = packet


def _clear_corruption_at_splices(packets: Iterator[VideoPacket]) -> Iterator[VideoPacket]:
    """A splice breaks the continuity counter like packet loss, but is followed by a keyframe."""
    for packet in packets:
        window = [packet, *islice(packets, 2 if packet.is_corrupt else 0)]
        if any(later.is_keyframe for later in window[1:]):
            packet.is_corrupt = False
        yield from window


def _get_declared_seconds(container: InputContainer, stream: VideoStream) -> float | None:
    if container.format.name == "avi":
        return float(stream.frames * stream.time_base)
    if container.duration and container.format.name.startswith(_FORMATS_WITH_EXACT_DURATION):
        return container.duration / av.time_base
    return None
