"""Unpacks the rows in a slot into a frame that a `Segmenter` reads without converting it."""

from mmap import mmap
from typing import cast

import av
import numpy as np
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from .protocol import SLOT_BYTES, SLOT_COUNT, FrameLayout

_MIN_COLUMN_COUNT = 640  # downscaling reads five for each of the thumbnail's 128


class FrameUnpacker:
    """Unpacks frames of one layout."""

    def __init__(self, memory: mmap, layout: FrameLayout) -> None:
        step = max(1, layout.width // _MIN_COLUMN_COUNT)
        width = layout.width if step == 1 else layout.width // step // 4 * 4  # chroma divides evenly
        self._frame: av.VideoFrame | NDArray[np.uint8]
        if layout.format == "rgb24":
            self._frame = np.empty((layout.row_count, width, 3), np.uint8)
            self._targets = list(self._frame.transpose(2, 0, 1))
        else:
            self._frame = av.VideoFrame(width, layout.row_count, layout.format)
            self._frame.color_range = ColorRange.JPEG if layout.full_range else ColorRange.MPEG
            dtype = np.dtype(np.uint8 if self._frame.format.components[0].bits == 8 else np.uint16)
            self._targets = [
                np.frombuffer(cast(bytes, plane), dtype).reshape(plane.height, -1)[:, : plane.width]
                for plane in self._frame.planes
            ]
        self._sources = [
            np.ndarray(
                (SLOT_COUNT, *target.shape),
                target.dtype,
                memory,
                offset=start + step // 2 * pixel_stride,
                strides=(SLOT_BYTES, row_stride, step * pixel_stride),
            )
            for target, (start, row_stride, pixel_stride) in zip(
                self._targets, layout.components, strict=True
            )
        ]

    def unpack_frame(self, slot: int) -> av.VideoFrame | NDArray[np.uint8]:
        """Return the frame in `slot`. The next call overwrites the returned buffer."""
        for target, source in zip(self._targets, self._sources, strict=True):
            target[...] = source[slot]
        return self._frame
