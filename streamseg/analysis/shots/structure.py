"""Compares the edges of two frames, independently of the level and the colour of the light."""

import math

import numpy as np

from streamseg.imaging.downscaling import Float32Array
from streamseg.imaging.frame import AnalysisFrame
from streamseg.jit import gil_kernel, kernel

_ROW_COUNT = 48
_COLUMN_COUNT = 80
_BLOCK_SIZE = 16
_SEARCH_RADIUS = 3
_NOISE_GRADIENT = 1.0  # in luma levels: weaker gradients are attenuated


def compute_edge_similarity(first: AnalysisFrame, second: AnalysisFrame) -> float:
    """Return the motion-compensated correlation of the edges inside the letterbox of `second`.

    It is about 1 for the same image, and under 0.3 for unrelated or featureless ones.
    """
    shape = _ROW_COUNT + 1, _COLUMN_COUNT + 1
    return _correlate_edges(
        first._replace(letterbox=second.letterbox).resample_luma(*shape), second.resample_luma(*shape)
    )


@kernel
def _correlate_edges(first_luma: Float32Array, second_luma: Float32Array) -> float:
    first, second = _compute_edge_field(first_luma), _compute_edge_field(second_luma)
    product_sum, first_energy, second_energy = 0.0, 1.0, 1.0
    best = np.empty(_COLUMN_COUNT // _BLOCK_SIZE, np.float32)
    products = np.empty_like(best)
    for top in range(_SEARCH_RADIUS, _ROW_COUNT, _BLOCK_SIZE):
        best[:] = -np.inf
        for dy in range(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1):
            for dx in range(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1):
                _multiply_blocks(first, second, top, dy, dx, products)
                for block in range(len(best)):
                    best[block] = max(best[block], products[block])
        product_sum += float(best.sum())
        first_energy += _multiply_blocks(first, first, top, 0, 0, products)
        second_energy += _multiply_blocks(second, second, top, 0, 0, products)
    return product_sum / math.sqrt(first_energy * second_energy)


@gil_kernel
def _compute_edge_field(luma: Float32Array) -> Float32Array:
    """Return gradients of compressed magnitude, (rows, columns, 2), with a border of `_SEARCH_RADIUS`."""
    field = np.zeros((_ROW_COUNT + 2 * _SEARCH_RADIUS, _COLUMN_COUNT + 2 * _SEARCH_RADIUS, 2), np.float32)
    total = np.float32(0)
    for is_scaled in (False, True):
        floor = np.float32(total / (_ROW_COUNT * _COLUMN_COUNT) + _NOISE_GRADIENT)
        for y in range(_ROW_COUNT):
            upper, lower, out = luma[y], luma[y + 1], field[y + _SEARCH_RADIUS, _SEARCH_RADIUS:]
            for x in range(_COLUMN_COUNT):
                falling, rising = lower[x + 1] - upper[x], lower[x] - upper[x + 1]
                magnitude = np.sqrt(falling * falling + rising * rising)
                total += magnitude
                if is_scaled:
                    out[x, 0], out[x, 1] = falling / (magnitude + floor), rising / (magnitude + floor)
    return field


@gil_kernel
def _multiply_blocks(
    first: Float32Array, second: Float32Array, top: int, dy: int, dx: int, out: Float32Array
) -> float:
    """Write the dot product of each block in the row at `top` to `out`, and return their sum."""
    stride, block_length = 2 * first.shape[1], 2 * _BLOCK_SIZE
    a, b = (
        first.ravel()[top * stride + 2 * _SEARCH_RADIUS :],
        second.ravel()[(top + dy) * stride + 2 * (_SEARCH_RADIUS + dx) :],
    )
    for block in range(len(out)):
        total = np.float32(0)
        for y in range(_BLOCK_SIZE):
            start = np.uint64(y * stride + block * block_length)
            for x in range(block_length):
                total += a[start + np.uint64(x)] * b[start + np.uint64(x)]
        out[block] = total
    return float(out.sum())
