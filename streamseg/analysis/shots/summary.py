"""Reduces a frame to a normalised luma image and a summary vector of colour and edge statistics."""

import math

import numpy as np

from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel, kernel

ROW_COUNT = 32
COLUMN_COUNT = 48
CELL_COUNT = ROW_COUNT * COLUMN_COUNT // 4  # a coarse cell is 2 x 2 pixels

# Offsets of the fields in a summary vector. numba compiles these into the kernels of differences.py, and
# does not invalidate their cache when this file changes: delete __pycache__ after changing a constant here.
COARSE_LUMA = 0
CHROMA = CELL_COUNT
CHROMA_HISTOGRAM = CHROMA + CELL_COUNT // 2
LUMA_HISTOGRAM = CHROMA_HISTOGRAM + 64
HOG = LUMA_HISTOGRAM + 16
MEAN = HOG + 48
CONTRAST = MEAN + 1
EDGE_ENERGY = MEAN + 2
SATURATION = MEAN + 3
SUMMARY_SIZE = MEAN + 4


@kernel
def summarize_frames(
    lumas: Float32Array,
    chromas: Float32Array,
    hogs: Float32Array,
    first_step: int,
    images: Float32Array,
    summaries: Float32Array,
) -> None:
    """Write consecutive frames to the ring buffers `images` and `summaries`."""
    for index in range(len(lumas)):
        slot = (first_step + index) % len(images)
        _summarize_frame(lumas[index], chromas[index], hogs[index].ravel(), images[slot], summaries[slot])


@gil_kernel
def _summarize_frame(
    luma: Float32Array, chroma: Float32Array, hog: Float32Array, image: Float32Array, summary: Float32Array
) -> None:
    """Write `luma`, normalised to zero mean and unit contrast, to `image`, and fill `summary`."""
    total, square_sum, pixels = 0.0, 0.0, luma.ravel()
    for i in range(len(pixels)):
        total += float(pixels[i])
        square_sum += float(pixels[i] * pixels[i])
    mean = total / luma.size
    contrast = math.sqrt(max(0.0, square_sum / luma.size - mean * mean)) + 1.5
    for y in range(ROW_COUNT):
        for x in range(COLUMN_COUNT):
            image[y, x] = (luma[y, x] - np.float32(mean)) / np.float32(contrast)
    for i in range(CHROMA_HISTOGRAM, HOG):
        summary[i] = 0
    for y in range(ROW_COUNT // 2):
        for x in range(COLUMN_COUNT // 2):
            cell = (
                image[2 * y, 2 * x]
                + image[2 * y, 2 * x + 1]
                + image[2 * y + 1, 2 * x]
                + image[2 * y + 1, 2 * x + 1]
            ) / 4
            summary[COARSE_LUMA + y * (COLUMN_COUNT // 2) + x] = cell
            luma_bin = min(max(math.sqrt(max(0.0, cell * contrast + mean) / 255) * 15, 0.0), 14.999)
            lower_bin = int(luma_bin)
            summary[np.uint32(LUMA_HISTOGRAM + lower_bin)] += 1 - (luma_bin - lower_bin)
            summary[np.uint32(LUMA_HISTOGRAM + lower_bin + 1)] += luma_bin - lower_bin
    saturation, uv = 0.0, chroma.reshape(2, -1)
    for i in range(CELL_COUNT // 4):
        u, v = uv[0, i] / (mean + 20), uv[1, i] / (mean + 20)
        summary[CHROMA + 2 * i], summary[CHROMA + 2 * i + 1] = u, v
        saturation += abs(u) + abs(v)
        u_bin, v_bin = _compute_chroma_bin(u), _compute_chroma_bin(v)
        for corner in range(4):
            weight = abs(1 - corner % 2 - (u_bin - int(u_bin))) * abs(1 - corner // 2 - (v_bin - int(v_bin)))
            summary[CHROMA_HISTOGRAM + int(u_bin) + corner % 2 + 8 * (int(v_bin) + corner // 2)] += 4 * weight
    for i in range(CHROMA_HISTOGRAM, HOG):
        summary[i] = math.sqrt(summary[i] / CELL_COUNT)
    edge_energy = 4.0
    for value in hog:
        edge_energy += float(value)
    for i in range(len(hog)):
        summary[HOG + i] = math.sqrt(max(0.0, hog[i]) / edge_energy)
    summary[MEAN], summary[CONTRAST], summary[EDGE_ENERGY] = mean, contrast, edge_energy
    summary[SATURATION] = saturation / (CELL_COUNT // 4)


@gil_kernel
def _compute_chroma_bin(value: float) -> float:
    """3.5 + 3.49 tanh(6 `value`). The exponential is several times as fast as `math.tanh`."""
    return 6.99 - 6.98 / (1 + math.exp(np.float32(12 * value)))
