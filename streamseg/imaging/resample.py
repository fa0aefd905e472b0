"""Cropping and scaling small images."""

import numpy as np

from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel


@gil_kernel
def resample_planes(
    luma: Float32Array,
    chroma: Float32Array,
    margin_rows: int,
    margin_columns: int,
    out_luma: Float32Array,
    out_chroma: Float32Array,
) -> None:
    """Like `resample_image`, for an analysis image. The margins are in luma pixels."""
    resample_image(luma, float(margin_rows), float(margin_columns), out_luma)
    for plane in range(2):
        resample_image(chroma[plane], margin_rows / 2, margin_columns / 2, out_chroma[plane])


@gil_kernel
def resample_image(image: Float32Array, margin_rows: float, margin_columns: float, out: Float32Array) -> None:
    """Fill `out` with the area means of `image` (rows, columns), without a margin on each side."""
    height, width = image.shape
    rows, columns = out.shape
    row_step, column_step = (height - 2 * margin_rows) / rows, (width - 2 * margin_columns) / columns
    # Two passes over rows, each writing its transpose, keep the inner loop contiguous.
    transposed = np.empty((width, rows), np.float32)
    _blend_rows(image, margin_rows, row_step, transposed)
    _blend_rows(transposed, margin_columns, column_step, out)


@gil_kernel
def _blend_rows(image: Float32Array, offset: float, step: float, transposed: Float32Array) -> None:
    line = np.empty(image.shape[1], np.float32)
    for row in range(transposed.shape[1]):
        top, bottom = offset + row * step, offset + (row + 1) * step
        for x in range(len(line)):
            line[x] = 0
        for y in range(int(top), min(int(bottom) + 1, image.shape[0])):
            weight, source = np.float32((min(bottom, y + 1) - max(top, y)) / step), image[y]
            for x in range(len(line)):
                line[x] += weight * source[x]
        for x in range(len(line)):
            transposed[x, row] = line[x]
