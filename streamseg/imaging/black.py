"""Black frame detection that tolerates a logo, a clock or a ticker near the edges."""

import numpy as np

from streamseg.imaging.downscaling import AnalysisImage, Float32Array
from streamseg.jit import gil_kernel

_MAX_MEAN_LUMA = 20.0  # above 16, the level of black in a limited-range stream flagged as full range
_MAX_DEVIATION = 4.0


def is_black(image: AnalysisImage) -> bool:
    return _is_black(image.luma)


@gil_kernel
def _is_black(luma: Float32Array) -> bool:
    height, width = luma.shape
    top, bottom, left, right = height // 6, height - height // 5, width // 6, width - width // 6
    centre_pixel_count, total = (bottom - top) * (right - left), np.float32(0)
    for y in range(top, bottom):
        row = luma[y, left:right]
        for x in range(len(row)):
            total += row[x]
    mean = total / centre_pixel_count
    if mean > _MAX_MEAN_LUMA:
        return False
    centre_outlier_count = outlier_count = 0
    for y in range(height):
        for x in range(width):
            if abs(luma[y, x] - mean) > _MAX_DEVIATION:
                outlier_count += 1
                centre_outlier_count += top <= y < bottom and left <= x < right
    return centre_outlier_count < 0.005 * centre_pixel_count and outlier_count < 0.2 * luma.size
