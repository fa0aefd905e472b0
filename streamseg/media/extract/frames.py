"""Decoding a file's frames at full size, with the same times as in the analysis."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import NamedTuple, override

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from streamseg.core.sources import Source
from streamseg.errors import SourceError
from streamseg.imaging.jpeg import convert_to_display_rgb
from streamseg.imaging.orientation import Orientation
from streamseg.media.decode.contexts import CodecContextFactory
from streamseg.media.decode.decoder import DecodeOptions, Decoder
from streamseg.media.decode.output import DecoderOutput
from streamseg.media.decode.sampling import DecodedFrame
from streamseg.media.demux.container import (
    create_timeline,
    format_ffmpeg_error,
    iter_containers,
    list_video_streams,
)
from streamseg.media.demux.packets import VideoPacket, iter_video_packets

TIME_TOLERANCE_SECONDS = 5e-5
"""Less than the minimum interval between two frames of a timeline."""


class DisplayFrame(NamedTuple):
    """A frame with its display parameters. `timestamp` is the container's; `time` is as in events."""

    frame: av.VideoFrame
    time: float
    timestamp: float | None
    orientation: Orientation
    pixel_aspect: float

    def convert_to_rgb(self, max_side: int | None = None) -> NDArray[np.uint8]:
        """The upright image with square pixels, fitted to `max_side`."""
        rotation, is_mirrored = self.orientation
        return convert_to_display_rgb(
            self.frame, rotation, self.pixel_aspect, max_side, is_mirrored=is_mirrored
        )


class FullFrameDecoder(Decoder):
    """A `Decoder` that returns full frames, so that it counts the same frames as the analysis."""

    def __init__(self, container: InputContainer, thread_count: int, *, is_approximate: bool) -> None:
        factory = CodecContextFactory(list_video_streams(container)[0], is_approximate=is_approximate)
        super().__init__(factory.configure_stream_context("AUTO", thread_count), factory, DecodeOptions())
        self._frames: list[DecodedFrame] = []

    def decode_frames(self, packet: VideoPacket | None) -> list[DecodedFrame]:
        """Return the frames that become available with `packet`; for None, all buffered frames."""
        self._frames = []
        if packet is None:
            self.drain()
        else:
            self.feed(packet)
        return self._frames

    def create_display_frame(self, decoded: DecodedFrame, time: float) -> DisplayFrame:
        orientation = self._builder.get_orientation(decoded.frame)
        return DisplayFrame(decoded.frame, time, decoded.timestamp, orientation, self._factory.pixel_aspect)

    @override
    def _convert_frames(self, decoded_frames: Sequence[DecodedFrame]) -> list[DecoderOutput]:
        self._frames += decoded_frames
        return []


def iter_readable_packets(container: InputContainer) -> Generator[VideoPacket]:
    """Yield packets up to the first read error, which is not raised: the analysis reports it."""
    try:
        yield from iter_video_packets(container, list_video_streams(container)[0], lambda: False, routes={})
    except SourceError, av.FFmpegError:
        return


def iter_frames(
    source: Source, thread_count: int, *, is_approximate: bool = False
) -> Generator[DisplayFrame]:
    timeline = None
    try:
        with closing(iter_containers(source)) as containers:
            for container, info in containers:
                timeline = timeline or create_timeline(container, info.rate, info=info)
                decoder = FullFrameDecoder(container, thread_count, is_approximate=is_approximate)
                for packets in (iter_readable_packets(container), [None]):
                    for decoded in (
                        decoded for packet in packets for decoded in decoder.decode_frames(packet)
                    ):
                        for timestamp in decoded.skipped:
                            timeline.assign_position(timestamp)
                        yield decoder.create_display_frame(
                            decoded, timeline.assign_position(decoded.timestamp).time
                        )
    except av.FFmpegError as error:
        raise SourceError(format_ffmpeg_error(error)) from None
