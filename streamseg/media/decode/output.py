"""Converts decoded frames into upright images, with the details and snapshots that are due."""

import math
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import av

from streamseg.imaging.downscaling import HEIGHT, WIDTH, AnalysisImage, DetailRequest, Downscaler
from streamseg.imaging.jpeg import encode_snapshot
from streamseg.imaging.orientation import Orientation, downscale_upright, read_frame_orientation
from streamseg.imaging.source_frame import SourceFrame, SourceFrameRequest
from streamseg.media.decode.contexts import CodecContextFactory
from streamseg.media.decode.detail import DetailSelector, create_source_frame_selector
from streamseg.media.decode.sampling import DecodedFrame

_SNAPSHOT_INTERVAL_SECONDS = 1.0


class VideoFormat(NamedTuple):
    """The field names are those of the `stream.up` event."""

    codec: str
    pixel_format: str
    width: int
    height: int
    aspect: float


class DecoderOutput(NamedTuple):
    """An analysis image that has no position yet. Timestamps are the container's, in seconds."""

    image: AnalysisImage
    timestamp: float | None
    format: VideoFormat
    skipped: Sequence[float | None] = ()
    """The timestamps of the frames between the previous output and this one."""
    fetch: Callable[[], Sequence[AnalysisImage]] | None = None
    utc: float | None = None
    error_count: int = 0
    """The number of corrupt packets and frames since the previous output."""
    encode_snapshot: Callable[[], bytes] | None = None
    """Encodes the frame as JPEG. With `has_snapshots`, about one output per second has it."""
    lost_seconds: float = 0.0
    """The duration of a live stream's video that is missing before this frame."""
    source_frame: SourceFrame | None = None


class OutputBuilder:
    """Serves one decoder, and takes its frames in display order."""

    def __init__(
        self,
        codec: str,
        factory: CodecContextFactory,
        detail: DetailRequest | None,
        source_frames: SourceFrameRequest | None,
        *,
        has_snapshots: bool,
    ) -> None:
        self._codec, self._factory, self._downscaler = codec, factory, Downscaler()
        self._detail_selector = detail and DetailSelector(detail, factory.timing)
        self._source_frame_selector = create_source_frame_selector(source_frames, factory.timing)
        self._format = VideoFormat("", "", 0, 0, 1)
        self._frame_layout: tuple[str, int, int] | None = None
        self._snapshot_time = -math.inf if has_snapshots else None
        self._orientations: dict[int, Orientation] = {}

    def create_image(self, decoded: DecodedFrame) -> AnalysisImage:
        image = decoded.image or self.downscale_upright(decoded.frame)
        return AnalysisImage(image.luma, image.chroma, decoded.corruption, decoded.frame.key_frame)

    def create_output(self, decoded: DecodedFrame, image: AnalysisImage) -> DecoderOutput:
        frame, timestamp, skipped, _, error_count, _ = decoded
        selector = self._detail_selector
        if selector and selector.select_frame(timestamp, len(skipped)):
            detail = self.downscale_upright(frame, selector.request.size)
            image = image._replace(detail=image._replace(luma=detail.luma, chroma=detail.chroma))
        source_frame, selector = None, self._source_frame_selector
        if selector and selector.select_frame(timestamp, len(skipped)):
            source_frame = SourceFrame(frame, self.get_orientation(frame), self._factory.pixel_aspect)
        return DecoderOutput(
            image,
            timestamp,
            self._get_format(frame),
            skipped,
            error_count=error_count,
            encode_snapshot=self._create_snapshot_encoder(decoded),
            source_frame=source_frame,
        )

    def get_orientation(self, frame: av.VideoFrame) -> Orientation:
        """Cached by `frame.rotation`, which is much faster to read than the display matrix."""
        if (angle := frame.rotation) not in self._orientations:
            self._orientations[angle] = read_frame_orientation(frame) or self._factory.orientation
        return self._orientations[angle]

    def downscale_upright(
        self, frame: av.VideoFrame, size: tuple[int, int] = (WIDTH, HEIGHT)
    ) -> AnalysisImage:
        return downscale_upright(self._downscaler, frame, self.get_orientation(frame), size)

    def _get_format(self, frame: av.VideoFrame) -> VideoFormat:
        if (layout := (frame.format.name, frame.width, frame.height)) != self._frame_layout:
            self._frame_layout = layout
            width, height = self._factory.get_coded_size(frame.width, frame.height)
            aspect = width * self._factory.pixel_aspect / height
            aspect = 1 / aspect if self.get_orientation(frame).swaps_axes else aspect
            self._format = VideoFormat(self._codec, frame.format.name, width, height, round(aspect, 4))
        return self._format

    def _create_snapshot_encoder(self, decoded: DecodedFrame) -> Callable[[], bytes] | None:
        """Return None unless a snapshot is due."""
        if self._snapshot_time is None:
            return None
        now = time.monotonic() if decoded.timestamp is None else decoded.timestamp
        if abs(now - self._snapshot_time) < _SNAPSHOT_INTERVAL_SECONDS:
            return None
        self._snapshot_time, orientation = now, self.get_orientation(decoded.frame)
        return cache(partial(encode_snapshot, decoded.frame, *orientation, self._factory.pixel_aspect))
