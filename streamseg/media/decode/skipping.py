"""Skipping disposable frames, and decoding them on demand where the boundary detector needs them."""

from collections import deque
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import av
from av.video.codeccontext import VideoCodecContext

from streamseg.imaging.downscaling import AnalysisImage
from streamseg.media.decode.contexts import CodecContextFactory
from streamseg.media.decode.output import OutputBuilder
from streamseg.media.demux.bitstream import PacketType
from streamseg.media.demux.packets import VideoPacket

MAX_GOP_PACKETS = 600
"""In a longer GOP, later frames are not skipped. A longer first GOP also keeps the loop filter on."""

# Larger gaps reduce the detector's accuracy.
_MAX_GAP_SECONDS = 0.09
_MAX_GAP_FRAMES = 3
_CUT_SIZE_RATIO = 1.6  # an anchor packet this much larger than recent ones probably follows a cut
_MAX_REORDER_PACKETS = 20
_MAX_CACHED_IMAGES = 48


type _Gop = list[tuple[VideoPacket, bool]]
"""The packets of one GOP, each with whether it was skipped."""


class SkippedFrame(NamedTuple):
    gop: _Gop
    packet_index: int
    timestamp: float


class FrameSkipper:
    """Selects the frames to skip from packet data only, so the selection is independent of threading."""

    def __init__(self, time_base: float, *, predicts_cuts: bool) -> None:
        """With `predicts_cuts`, the frames before an unusually large packet are not skipped."""
        self._time_base, self._predicts_cuts = time_base, predicts_cuts
        self._gop: _Gop | None = None
        self._anchor_timestamp: float | None = None
        self._anchor_sizes: deque[int] = deque(maxlen=5)
        self._is_suspended = True
        self._skipped_timestamps: list[float] = []

    def try_skip(self, packet: VideoPacket, packet_type: PacketType) -> SkippedFrame | None:
        timestamp = None if packet.pts is None else packet.pts * self._time_base
        if packet.is_keyframe:
            # Suspending also retains an open GOP's leading frames, which reference the previous GOP.
            self._gop = None if packet_type is PacketType.RECOVERY_POINT else []
            self._anchor_timestamp, self._is_suspended, self._skipped_timestamps = timestamp, True, []
        elif (
            timestamp is not None
            and self._anchor_timestamp is not None
            and timestamp > self._anchor_timestamp
        ):
            # An anchor (I or P frame) is decoded before the B-frames that precede it in display order.
            sizes = self._anchor_sizes or [packet.size]
            self._is_suspended = self._predicts_cuts and packet.size > _CUT_SIZE_RATIO * max(
                sizes[-1], median(sizes)
            )
            self._anchor_sizes.append(packet.size)
            self._anchor_timestamp, self._skipped_timestamps = timestamp, []
        if packet.is_discard:  # at an edit list's edge, no later output may report a skipped frame
            self._gop = None
        if (packets := self._gop) is None or len(packets) >= MAX_GOP_PACKETS:
            return None
        is_skippable = (
            packet_type is PacketType.DISPOSABLE and len(packets) < MAX_GOP_PACKETS - _MAX_REORDER_PACKETS
        )
        if (
            is_skippable
            and timestamp is not None
            and not self._is_suspended
            and self._is_gap_allowed(packet, timestamp)
        ):
            self._skipped_timestamps.append(timestamp)
            packets.append((packet, True))
            return SkippedFrame(packets, len(packets) - 1, timestamp)
        packets.append((packet, False))
        return None

    def _is_gap_allowed(self, packet: VideoPacket, timestamp: float) -> bool:
        period = (packet.duration or 0) * self._time_base
        if packet.is_corrupt or not period or not 0 < (self._anchor_timestamp or 0) - timestamp < 1:
            return False
        gap = 2
        while any(
            abs(other - (timestamp - (gap - 1) * period)) < period / 2 for other in self._skipped_timestamps
        ):
            gap += 1
        return gap <= _MAX_GAP_FRAMES and gap * period <= _MAX_GAP_SECONDS


class FrameFetcher:
    """Decodes a GOP again up to the requested frames, continuing from the previous request if possible."""

    def __init__(self, factory: CodecContextFactory) -> None:
        self._factory, self._builder = factory, OutputBuilder("", factory, None, None, has_snapshots=False)
        self._context: VideoCodecContext | None = None
        self._gop: _Gop | None = None
        self._next_index = 0
        self._images: dict[int | None, AnalysisImage | None] = {}  # of skipped frames; None while pending

    def fetch_images(self, skipped_frames: Sequence[SkippedFrame]) -> list[AnalysisImage]:
        """Return the images of all `skipped_frames`, or an empty list if any cannot be decoded."""
        try:
            found = [self._fetch_image(skipped) for skipped in skipped_frames]
        except av.FFmpegError:
            self._gop = None
            return []
        return [image for image in found if image] if all(found) else []

    def _fetch_image(self, target: SkippedFrame) -> AnalysisImage | None:
        context = self._context = self._context or self._factory.create_context()
        gop, pts = target.gop, target.gop[target.packet_index][0].pts
        if gop is not self._gop or (self._next_index > target.packet_index and pts not in self._images):
            context.flush_buffers()
            self._gop, self._next_index, self._images = gop, 0, {}
        while not self._images.get(pts) and self._next_index < target.packet_index + _MAX_REORDER_PACKETS:
            packet: VideoPacket | None = None
            if self._next_index < len(gop):
                packet, was_skipped = gop[self._next_index]
                self._next_index += 1
                if was_skipped and self._next_index + _MAX_GAP_FRAMES <= target.packet_index:
                    continue
                if was_skipped:
                    self._images[packet.pts] = None
            else:
                self._next_index = 2 * MAX_GOP_PACKETS  # the context is drained
            for frame in context.decode(packet):
                if frame.pts in self._images:
                    self._images[frame.pts] = self._builder.downscale_upright(frame)
            while len(self._images) > _MAX_CACHED_IMAGES:
                del self._images[next(iter(self._images))]
        return self._images.get(pts)
