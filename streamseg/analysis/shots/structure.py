"""Compares the edges of two frames, independently of the level and the colour of the light."""

import math

import numpy as np

from streamseg.imaging.downscaling import Float32Array
from streamseg.imaging.frame import AnalysisFrame
from streamseg.jit import gil_kernel

_ROW_COUNT, _COLUMN_COUNT = 48, 80
_BLOCK_SIZE = 16
_SEARCH_RADIUS = 3
_NOISE_GRADIENT = 1.0  # in luma levels: weaker gradients are attenuated


def compute_edge_similarity(first: AnalysisFrame, second: AnalysisFrame) -> float:
    """Return the motion-compensated correlation of the edges inside the letterbox of `second`.

    It is about 1 for the same image, and under 0.3 for unrelated or featureless ones.
    """
    return _correlate_edge_fields(
        _compute_edge_field(first._replace(letterbox=second.letterbox)), _compute_edge_field(second)
    )


def _compute_edge_field(frame: AnalysisFrame) -> Float32Array:
    """Return gradients of compressed magnitude, (2, rows, columns), with a border of `_SEARCH_RADIUS`."""
    luma = frame.resample_luma(_ROW_COUNT + 1, _COLUMN_COUNT + 1)
    falling, rising = luma[1:, 1:] - luma[:-1, :-1], luma[1:, :-1] - luma[:-1, 1:]
    magnitude = np.sqrt(falling * falling + rising * rising)
    scale = magnitude + np.float32(magnitude.mean() + _NOISE_GRADIENT)
    field = np.zeros((2, _ROW_COUNT + 2 * _SEARCH_RADIUS, _COLUMN_COUNT + 2 * _SEARCH_RADIUS), np.float32)
    field[:, _SEARCH_RADIUS:-_SEARCH_RADIUS, _SEARCH_RADIUS:-_SEARCH_RADIUS] = falling / scale, rising / scale
    return field


@gil_kernel
def _correlate_edge_fields(first: Float32Array, second: Float32Array) -> float:
    product_sum, first_energy, second_energy = 0.0, 1.0, 1.0
    for top in range(_SEARCH_RADIUS, _ROW_COUNT, _BLOCK_SIZE):
        for left in range(_SEARCH_RADIUS, _COLUMN_COUNT, _BLOCK_SIZE):
            best = -np.inf
            for dy in range(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1):
                for dx in range(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1):
                    best = max(best, _multiply_blocks(first, second, top, left, dy, dx))
            product_sum += best
            first_energy += _multiply_blocks(first, first, top, left, 0, 0)
            second_energy += _multiply_blocks(second, second, top, left, 0, 0)
    return product_sum / math.sqrt(first_energy * second_energy)


@gil_kernel
def _multiply_blocks(
    first: Float32Array, second: Float32Array, top: int, left: int, dy: int, dx: int
) -> float:
    total = np.float32(0)
    for plane in range(2):
        for y in range(top, top + _BLOCK_SIZE):
            for x in range(left, left + _BLOCK_SIZE):
                total += (
                    first[plane, np.uint64(y), np.uint64(x)]
                    * second[plane, np.uint64(y + dy), np.uint64(x + dx)]
                )
    return float(total)
