"""Indexing a file's frames from its packets, and decoding only the packets that given frames need."""

from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import count
from typing import NamedTuple

from av.container import InputContainer

from streamseg.core.sources import Source
from streamseg.media.demux.bitstream import PacketType, create_packet_classifier
from streamseg.media.demux.container import create_timeline, iter_containers, list_video_streams
from streamseg.media.demux.packets import VideoPacket, has_one_frame_per_packet
from streamseg.media.demux.timing import StreamTiming, read_stream_timing
from streamseg.media.extract.frames import DisplayFrame, FullFrameDecoder, iter_readable_packets


class FrameIndexEntry(NamedTuple):
    """A frame, and the indices in file order of the first and last packets needed to decode it."""

    time: float
    first_packet: int
    last_packet: int


def build_frame_index(source: Source) -> list[FrameIndexEntry] | None:
    """List the frames in display order. Returns None if their times are unknown without decoding."""
    entries: list[FrameIndexEntry] = []
    gop: list[tuple[float, int, int]] = []
    timeline, packet_indices = None, count()

    def flush_gop() -> None:
        assert timeline
        entries.extend(
            FrameIndexEntry(timeline.assign_position(timestamp).time, first_packet, last_packet)
            for timestamp, first_packet, last_packet in sorted(gop)
        )
        gop.clear()

    with closing(iter_containers(source)) as containers:
        for container, info in containers:
            stream = list_video_streams(container)[0]
            if not _has_frame_times_in_packets(container):
                return None
            timeline, timing = (
                timeline or create_timeline(container, info.rate, info=info),
                read_stream_timing(stream),
            )
            classify_packet = create_packet_classifier(stream.codec_context)
            keyframe_index, previous_keyframe_index, keyframe_ticks = None, None, 0
            for packet, packet_index in zip(iter_readable_packets(container), packet_indices, strict=False):
                if (ticks := _get_ticks(timing, packet)) is None:
                    return None
                if packet.is_keyframe:
                    flush_gop()
                    if classify_packet(packet) is not PacketType.RECOVERY_POINT:
                        previous_keyframe_index = keyframe_index
                        keyframe_index, keyframe_ticks = packet_index, ticks
                    elif keyframe_index is None:
                        return None
                # The leading frames of an open GOP reference the previous GOP.
                first_packet = keyframe_index if ticks >= keyframe_ticks else previous_keyframe_index
                if first_packet is not None and not packet.is_discard:
                    gop.append((ticks * timing.time_base, first_packet, packet_index))
            flush_gop()
    return entries


def decode_entries(
    source: Source, entries: Sequence[FrameIndexEntry], thread_count: int, *, is_approximate: bool
) -> Generator[DisplayFrame]:
    """Yield the frames of `entries` in display order, except those that are hidden or undecodable."""
    times = {entry.last_packet: entry.time for entry in entries}
    last_by_first = {
        entry.first_packet: entry.last_packet
        for entry in sorted(entries, key=lambda entry: entry.last_packet)
    }
    packet_indices, decode_until, final_packet = count(), -1, max(times, default=-1)
    with closing(iter_containers(source)) as containers:
        for container, _ in containers:
            stream = list_video_streams(container)[0]
            classify_packet = create_packet_classifier(stream.codec_context)
            timing = read_stream_timing(stream)
            decoder = FullFrameDecoder(container, thread_count, is_approximate=is_approximate)
            pending_times: dict[float | None, float] = {}
            for packet, packet_index in zip(iter_readable_packets(container), packet_indices, strict=False):
                if packet_index > (decode_until := max(decode_until, last_by_first.get(packet_index, -1))):
                    continue
                if packet_index in times:
                    pending_times[(_get_ticks(timing, packet) or 0) * decoder.time_base] = times[packet_index]
                elif classify_packet(packet) is PacketType.DISPOSABLE:
                    continue
                frames = decoder.decode_frames(packet)
                if packet_index == decode_until:
                    frames += decoder.decode_frames(None)
                for decoded in frames:
                    if decoded.timestamp in pending_times:
                        yield decoder.create_display_frame(decoded, pending_times.pop(decoded.timestamp))
                if packet_index == final_packet:
                    return


def _has_frame_times_in_packets(container: InputContainer) -> bool:
    """Also True for VP8 and MPEG-4 without B-frames, although a packet may have a hidden frame."""
    stream = list_video_streams(container)[0]
    context = stream.codec_context
    is_in_display_order = not context.has_b_frames and context.name in ("vp8", "mpeg4")
    return is_in_display_order or has_one_frame_per_packet(container, stream)


def _get_ticks(timing: StreamTiming, packet: VideoPacket) -> int | None:
    return packet.dts if timing.uses_dts else packet.pts
