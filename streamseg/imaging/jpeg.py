"""JPEG encoding, and conversion of frames to RGB for display."""

from io import BytesIO

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
lazy from PIL import Image

_MAX_SNAPSHOT_SIDE = 640


def encode_jpeg(image: NDArray[np.uint8]) -> bytes:
    """Encode an RGB image of shape (height, width, 3)."""
    Image.fromarray(image).save(file := BytesIO(), "JPEG", quality=82)
    return file.getvalue()


def convert_to_display_rgb(
    frame: av.VideoFrame,
    rotation: int,
    pixel_aspect: float,
    max_side: int | None = None,
    *,
    min_side: int = 0,
    is_mirrored: bool = False,
) -> NDArray[np.uint8]:
    """Convert `frame` to RGB with square pixels, and a long side from `min_side` to `max_side`.

    It is rotated counter-clockwise by `rotation` degrees, and then flipped left to right if `is_mirrored`.
    """
    width = frame.width * pixel_aspect
    long_side = max(width, frame.height)
    scale = max(min_side, min(long_side, max_side or long_side)) / long_side
    size = max(1, round(width * scale)), max(1, round(frame.height * scale))
    image = VideoReformatter().reformat(frame, *size, "rgb24", interpolation="AREA", threads=1).to_ndarray()
    rotated = np.rot90(image, round(rotation / 90))
    return np.ascontiguousarray(rotated[:, ::-1] if is_mirrored else rotated, np.uint8)


def encode_snapshot(frame: av.VideoFrame, rotation: int, is_mirrored: bool, pixel_aspect: float) -> bytes:
    return encode_jpeg(
        convert_to_display_rgb(frame, rotation, pixel_aspect, _MAX_SNAPSHOT_SIDE, is_mirrored=is_mirrored)
    )
