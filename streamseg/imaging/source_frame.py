"""A reference to a decoded frame, for consumers that need more than its analysis image."""

import math
from typing import NamedTuple, Self

import av
import numpy as np
from numpy.typing import NDArray

from streamseg.core.events import Region
from streamseg.imaging.jpeg import convert_to_display_rgb, encode_jpeg
from streamseg.imaging.orientation import Orientation

MIN_JPEG_SIDE = 640
MAX_JPEG_SIDE = 1280


class SourceFrameRequest(NamedTuple):
    """Requests `FrameSample.source_frame`."""

    min_side: int
    """The long side, in pixels, below which the decoder must not reduce the resolution."""
    interval: float
    """A recording is decoded ahead, so only one frame in this many seconds is retained. 0 retains all."""


class SourceFrame:
    """Converts pixels on demand. It retains the decoder's frame buffer, so keep only a few."""

    __slots__ = ("_frame", "_jpeg", "_orientation", "_pixel_aspect")

    def __init__(self, frame: av.VideoFrame, orientation: Orientation, pixel_aspect: float) -> None:
        self._frame, self._orientation, self._pixel_aspect = frame, orientation, pixel_aspect
        self._jpeg = b""

    @classmethod
    def from_rgb(cls, image: NDArray[np.uint8]) -> Self:
        return cls(av.VideoFrame.from_ndarray(image, "rgb24"), Orientation(), 1.0)

    def crop_rgb(self, region: Region = (0, 0, 1, 1)) -> NDArray[np.uint8]:
        """Return `region` of the upright frame, at its decoded resolution: (height, width, 3), not empty."""
        image = self._convert_to_rgb(None, 0)
        (height, width), (left, top, right, bottom) = image.shape[:2], region
        return image[_scale_range(top, bottom, height), _scale_range(left, right, width)].copy()

    def encode_jpeg(self) -> bytes:
        """The long side is from MIN_JPEG_SIDE to MAX_JPEG_SIDE. The result is cached."""
        if not self._jpeg:
            self._jpeg = encode_jpeg(self._convert_to_rgb(MAX_JPEG_SIDE, MIN_JPEG_SIDE))
        return self._jpeg

    def _convert_to_rgb(self, max_side: int | None, min_side: int) -> NDArray[np.uint8]:
        rotation, is_mirrored = self._orientation
        return convert_to_display_rgb(
            self._frame, rotation, self._pixel_aspect, max_side, min_side=min_side, is_mirrored=is_mirrored
        )


def _scale_range(start: float, end: float, pixel_count: int) -> slice:
    first = min(max(0, math.floor(start * pixel_count)), pixel_count - 1)
    return slice(first, max(first + 1, math.ceil(end * pixel_count)))
