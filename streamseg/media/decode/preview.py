"""Shows whether the picture changes across an H.264 B-frame, before that frame is decoded.

The frames on both sides are decoded first, but FFmpeg withholds them until their turn in display order. An
end-of-sequence NAL unit makes it return one early and retain its references, so they are reordered here.
"""

from bisect import bisect, insort
from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import av
from av.format import Flags
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from streamseg.imaging.downscaling import AnalysisImage
from streamseg.media.decode.sampling import is_global_change
from streamseg.media.demux.bitstream import read_h264_length_bytes
from streamseg.media.demux.packets import VideoPacket

_END_OF_SEQUENCE = b"\0\0\0\1\x0a"  # the prefix is both a start code and a four-byte length
_MIN_REORDER_DEPTH = 4  # FFmpeg learns an undeclared depth only from a frame that is already late


def can_preview(stream: VideoStream, first_gop: list[VideoPacket]) -> bool:
    """Timestamps must give the display order, which they do not after a splice or a careless remux."""
    context, timestamps = stream.codec_context, [packet.pts or 0 for packet in first_gop]
    return (
        context.name == "h264"
        and read_h264_length_bytes(context.extradata or b"") in (0, 4)
        and not stream.container.format.flags & Flags.ts_discont.value
        and any(later < earlier for earlier, later in pairwise(timestamps))
    )


class PreviewedFrame(NamedTuple):
    pts: int
    frame: av.VideoFrame
    image: AnalysisImage


_get_pts = attrgetter("pts")


class FramePreview:
    def __init__(self, downscale: Callable[[av.VideoFrame], AnalysisImage]) -> None:
        self._pending: list[PreviewedFrame] = []
        self._downscale, self._end_of_sequence = downscale, av.Packet(_END_OF_SEQUENCE)

    def decode_packet(self, context: VideoCodecContext, packet: VideoPacket | None) -> list[PreviewedFrame]:
        """Like `context.decode`, whose thread count must be 1."""
        frames = context.decode(packet)
        if packet is not None and not frames:
            frames = context.decode(self._end_of_sequence)
        for frame in frames:
            insort(self._pending, PreviewedFrame(frame.pts or 0, frame, self._downscale(frame)), key=_get_pts)
        depth = 0 if packet is None else max(_MIN_REORDER_DEPTH, context.reorder_depth)
        due_count = max(0, len(self._pending) - depth)
        due, self._pending = self._pending[:due_count], self._pending[due_count:]
        return due

    def has_change_at(self, pts: int) -> bool:
        """Whether the decoded frames on either side of `pts` differ globally."""
        index = bisect(self._pending, pts, key=_get_pts)
        return 0 < index < len(self._pending) and is_global_change(
            self._pending[index - 1].image.luma, self._pending[index].image.luma
        )
