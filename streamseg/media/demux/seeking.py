"""Seeking by counting packets, which preserves the file's frame numbers without decoding."""

import math
from collections import deque
from collections.abc import Iterator
from copy import copy

from streamseg.core.timeline import Timeline
from streamseg.media.demux.packets import VideoPacket

_MAX_GOP_PACKETS = 10_000  # bounds the memory used for a stream without keyframes


def seek_to_time(
    packets: Iterator[VideoPacket], timeline: Timeline, start: float, time_base: float
) -> tuple[list[VideoPacket], list[float]]:
    """Advance `timeline` over the complete GOPs before `start`, and drop their packets.

    Returns the packets that were read but not dropped and, if any were dropped, the preroll timestamps. Two
    GOPs are retained: with an open GOP or intra refresh, the first keyframe does not give complete frames.
    """
    gops: deque[list[VideoPacket]] = deque([[]])
    first_keyframe_pts: int | None = None
    has_dropped = False

    def list_timestamps(gop: list[VideoPacket]) -> list[float]:
        # A decoder outputs no frame before the first keyframe, so those frames are not numbered.
        ticks = (packet.pts for packet in gop if packet.pts is not None and not packet.is_discard)
        return sorted(
            tick * time_base
            for tick in ticks
            if first_keyframe_pts is None or has_dropped or tick >= first_keyframe_pts
        )

    lookahead = copy(timeline)
    for packet in packets:
        if not packet.is_keyframe or packet.pts is None:
            gops[-1].append(packet)
            if packet.pts is None or len(gops[-1]) > _MAX_GOP_PACKETS:
                break
            continue
        first_keyframe_pts = packet.pts if first_keyframe_pts is None else first_keyframe_pts
        reached = [
            lookahead.assign_position(timestamp).time >= start for timestamp in list_timestamps(gops[-1])
        ]
        gops.append([packet])
        if any(reached):
            break
        if len(gops) > 2:
            for timestamp in (timestamps := list_timestamps(gops.popleft())):
                timeline.assign_position(timestamp)
            has_dropped |= bool(timestamps)
    preroll = list_timestamps(gops[0] + gops[1]) if has_dropped else []
    # After a backward splice, the second GOP's timestamps would count as frames that precede the first.
    first_timestamp = min(list_timestamps(gops[0]), default=-math.inf)
    preroll = [timestamp for timestamp in preroll if timestamp >= first_timestamp]
    return [packet for gop in gops for packet in gop], preroll
