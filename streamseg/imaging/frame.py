"""The frame that analysis stages read: an analysis image with its position and letterbox."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.core.events import FramePosition
from streamseg.imaging.downscaling import HEIGHT, WIDTH, AnalysisImage, Float32Array
from streamseg.imaging.letterbox import Letterbox
from streamseg.imaging.resample import resample_image
from streamseg.jit import gil_kernel


class AnalysisFrame(NamedTuple):
    """Resampling to more than WIDTH x HEIGHT reads `image.detail`, if the frame has one."""

    position: FramePosition
    image: AnalysisImage
    letterbox: Letterbox

    def resample_luma(self, rows: int, columns: int) -> Float32Array:
        """The luma inside the letterbox: (rows, columns)."""
        out = np.empty((rows, columns), np.float32)
        self._resample_plane(self._select_image(rows, columns).luma, out)
        return out

    def to_rgb(self, width: int, height: int) -> NDArray[np.uint8]:
        """The RGB image inside the letterbox: (height, width, 3)."""
        out = np.empty((height, width, 3), np.uint8)
        _convert_to_rgb(self.resample_luma(height, width), self.resample_chroma(height, width), out)
        return out

    def resample_chroma(self, rows: int, columns: int) -> Float32Array:
        """The chroma inside the letterbox: (2, rows, columns)."""
        out = np.empty((2, rows, columns), np.float32)
        chroma = self._select_image(rows, columns).chroma
        for plane in range(2):
            self._resample_plane(chroma[plane], out[plane])
        return out

    def _select_image(self, rows: int, columns: int) -> AnalysisImage:
        detail = self.image.detail
        return detail if detail and (rows > HEIGHT or columns > WIDTH) else self.image

    def _resample_plane(self, plane: Float32Array, out: Float32Array) -> None:
        (height, width), letterbox = plane.shape, self.letterbox
        resample_image(plane, letterbox.rows * height / HEIGHT, letterbox.columns * width / WIDTH, out)


@gil_kernel
def _convert_to_rgb(luma: Float32Array, chroma: Float32Array, out: NDArray[np.uint8]) -> None:
    for y in range(luma.shape[0]):
        for x in range(luma.shape[1]):
            level, u, v = luma[y, x] + 0.5, chroma[0, y, x], chroma[1, y, x]
            out[y, x, 0] = min(max(level + 1.402 * v, 0), 255)
            out[y, x, 1] = min(max(level - 0.344 * u - 0.714 * v, 0), 255)
            out[y, x, 2] = min(max(level + 1.772 * u, 0), 255)
