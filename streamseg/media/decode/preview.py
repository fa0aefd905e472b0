"""Shows whether the picture changes across an H.264 B-frame, before that frame is decoded.

The frames on both sides are decoded first, but FFmpeg withholds them until their turn in display order. An
end-of-sequence NAL unit makes it return one early and retain its references, so they are reordered here.
"""

from bisect import bisect, insort
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import av
from av.format import Flags
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from streamseg.imaging.downscaling import Downscaler, Float32Array
from streamseg.media.decode.sampling import is_global_change
from streamseg.media.demux.bitstream import read_h264_length_bytes
from streamseg.media.demux.packets import VideoPacket

_END_OF_SEQUENCE = b"\0\0\0\1\x0a"  # the prefix is both a start code and a four-byte length
_MIN_REORDER_DEPTH = 4  # FFmpeg learns an undeclared depth only from a frame that is already late
_PREVIEW_SIZE = (32, 18)


def can_preview(stream: VideoStream, first_gop: list[VideoPacket]) -> bool:
    """Timestamps must give the display order, which they do not after a splice or a careless remux."""
    context, timestamps = stream.codec_context, [packet.pts or 0 for packet in first_gop]
    return (
        context.name == "h264"
        and read_h264_length_bytes(context.extradata or b"") in (0, 4)
        and not stream.container.format.flags & Flags.ts_discont.value
        and any(later < earlier for earlier, later in pairwise(timestamps))
    )


class _PendingFrame(NamedTuple):
    pts: int
    frame: av.VideoFrame
    luma: Float32Array


class FramePreview:
    def __init__(self) -> None:
        self._pending: list[_PendingFrame] = []
        self._downscaler = Downscaler()

    def decode_packet(self, context: VideoCodecContext, packet: VideoPacket | None) -> list[av.VideoFrame]:
        """Like `context.decode`, whose thread count must be 1."""
        frames = context.decode(packet)
        if packet is not None and not frames:
            frames = context.decode(av.Packet(_END_OF_SEQUENCE))
        for frame in frames:
            luma = self._downscaler.downscale_frame(frame, size=_PREVIEW_SIZE).luma
            insort(self._pending, _PendingFrame(frame.pts or 0, frame, luma), key=attrgetter("pts"))
        depth = 0 if packet is None else max(_MIN_REORDER_DEPTH, context.reorder_depth)
        due_count = max(0, len(self._pending) - depth)
        due, self._pending = self._pending[:due_count], self._pending[due_count:]
        return [pending.frame for pending in due]

    def has_change_at(self, pts: int) -> bool:
        """Whether the decoded frames on either side of `pts` differ globally."""
        index = bisect(self._pending, pts, key=attrgetter("pts"))
        return 0 < index < len(self._pending) and is_global_change(
            self._pending[index - 1].luma, self._pending[index].luma
        )
