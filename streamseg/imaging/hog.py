"""Histograms of oriented gradients."""

import numpy as np

from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel, kernel


@kernel
def compute_hogs(images: Float32Array, rows: int, columns: int, bins: int) -> Float32Array:
    """Like `compute_hog`, for a stack of images."""
    out = np.empty((len(images), rows, columns, bins), np.float32)
    for index in range(len(images)):
        out[index] = compute_hog(images[index], rows, columns, bins)
    return out


@gil_kernel
def compute_hog(image: Float32Array, rows: int, columns: int, bins: int) -> Float32Array:
    """Mean gradient magnitude by cell and unsigned orientation: (rows, columns, bins), not normalised."""
    height, width = image.shape
    out = np.zeros((rows, columns, bins), np.float32)
    weight = np.float32(rows * columns / ((height - 2) * (width - 2)))
    magnitudes, bin_positions = np.empty(width - 2, np.float32), np.empty(width - 2, np.float32)
    cells = np.empty(width - 2, np.uint32)
    for x in range(width - 2):
        cells[x] = x * columns // (width - 2)
    for y in range(height - 2):
        above, left, right, below = image[y, 1:], image[y + 1], image[y + 1, 2:], image[y + 2, 1:]
        for x in range(width - 2):
            dx, dy = right[x] - left[x], below[x] - above[x]
            magnitudes[x] = weight * np.sqrt(dx * dx + dy * dy)
            # Approximates the arctangent to half a degree, in units of 90 degrees, and vectorises.
            angle = abs(dy) / (abs(dx) + abs(dy) + np.float32(1e-9))
            angle += np.float32(0.96) * angle * (np.float32(1) - angle) * (angle - np.float32(0.5))
            bin_positions[x] = (angle if dx * dy >= 0 else np.float32(2) - angle) * np.float32(bins / 2)
        cell_row = out[y * rows // (height - 2)]
        for x in range(width - 2):
            lower_bin = np.uint32(bin_positions[x])
            upper_weight = magnitudes[x] * (bin_positions[x] - np.float32(lower_bin))
            lower_bin = np.uint32(0) if lower_bin >= bins else lower_bin
            cell_row[cells[x], lower_bin] += magnitudes[x] - upper_weight
            cell_row[cells[x], np.uint32(lower_bin + 1) if lower_bin + 1 < bins else np.uint32(0)] += (
                upper_weight
            )
    return out
