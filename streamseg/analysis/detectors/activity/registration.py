"""Compensates a frame's camera shake, exposure and white balance, relative to the background image."""

from typing import NamedTuple

import numpy as np

from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel

_MAX_SHIFT = 6  # pixels
_GRID_STEP = 7
_MAX_RESIDUAL = 24.0  # truncated, so that an object does not pull the estimate
_MIN_SHIFT_GAIN = 0.9  # a shift must reduce the residual to this fraction
_MIN_LEVEL, _MAX_LEVEL = 8.0, 247.0  # clipped pixels do not follow the exposure
_LUMA_GRID = np.s_[_MAX_SHIFT::_GRID_STEP, _MAX_SHIFT::_GRID_STEP]


class RegisteredFrame(NamedTuple):
    luma: Float32Array
    chroma: Float32Array
    gain: float
    """The exposure relative to the background. The arrays are divided by it."""
    noise: float
    """The median absolute difference from the background."""


def register_frame(
    luma: Float32Array, chroma: Float32Array, background: Float32Array, background_chroma: Float32Array
) -> RegisteredFrame:
    gain = _estimate_gain(luma[_LUMA_GRID], background[_LUMA_GRID])
    dy, dx = _estimate_shift(luma, background, gain)
    aligned, aligned_chroma = np.empty_like(luma), np.empty_like(chroma)
    _align_plane(luma, background, dy, dx, gain, 0.0, aligned)
    for plane, reference, out in zip(chroma, background_chroma, aligned_chroma, strict=True):
        offset = _compute_median(plane[::8, ::8] / np.float32(gain) - reference[::8, ::8])
        _align_plane(plane, reference, round(dy / 2), round(dx / 2), gain, offset, out)
    noise = _compute_median(np.abs(aligned[_LUMA_GRID] - background[_LUMA_GRID]))
    return RegisteredFrame(aligned, aligned_chroma, gain, noise)


def _compute_median(values: Float32Array) -> float:
    """Several times as fast as `np.median` on a small array."""
    return float(np.sort(values, axis=None)[values.size // 2])


def _estimate_gain(current: Float32Array, background: Float32Array) -> float:
    is_valid = (background > _MIN_LEVEL) & (np.maximum(current, background) < _MAX_LEVEL)
    if np.count_nonzero(is_valid) < is_valid.size // 10:
        return 1.0
    return max(0.1, _compute_median(current[is_valid] / background[is_valid]))


@gil_kernel
def _estimate_shift(luma: Float32Array, background: Float32Array, gain: float) -> tuple[int, int]:
    """Return the offset of the background's pixels in `luma`, by descent over 3 x 3 neighbourhoods."""
    height, width = luma.shape
    costs = np.full((2 * _MAX_SHIFT + 1, 2 * _MAX_SHIFT + 1), -1, np.float32)
    best_y = best_x = _MAX_SHIFT
    for _ in range(2 * _MAX_SHIFT):
        center_y, center_x = best_y, best_x
        for dy, dx in ((0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)):
            top, left = center_y + dy, center_x + dx
            if not (0 <= top <= 2 * _MAX_SHIFT and 0 <= left <= 2 * _MAX_SHIFT) or costs[top, left] >= 0:
                continue
            cost = 0.0
            for y in range(0, height - 2 * _MAX_SHIFT, _GRID_STEP):
                for x in range(0, width - 2 * _MAX_SHIFT, _GRID_STEP):
                    expected = gain * background[y + _MAX_SHIFT, x + _MAX_SHIFT]
                    cost += min(abs(luma[y + top, x + left] - expected), _MAX_RESIDUAL)
            costs[top, left] = cost
            if cost < costs[best_y, best_x]:
                best_y, best_x = top, left
        if (best_y, best_x) == (center_y, center_x):
            break
    if costs[best_y, best_x] > _MIN_SHIFT_GAIN * costs[_MAX_SHIFT, _MAX_SHIFT]:
        return 0, 0
    return best_y - _MAX_SHIFT, best_x - _MAX_SHIFT


@gil_kernel
def _align_plane(
    plane: Float32Array,
    background: Float32Array,
    dy: int,
    dx: int,
    gain: float,
    offset: float,
    out: Float32Array,
) -> None:
    """Pixels that are shifted out of view, or clipped in both images, take the background's value."""
    height, width = plane.shape
    scale, bias, limit = np.float32(1 / gain), np.float32(offset), np.float32(_MAX_LEVEL)
    first, end = max(0, -dx), min(width, width - dx)
    for y in range(height):
        if dx or not 0 <= y + dy < height:
            out[y] = background[y]
        if 0 <= y + dy < height:
            source, expected, target = (
                plane[y + dy, first + dx : end + dx],
                background[y, first:end],
                out[y, first:end],
            )
            for x in range(end - first):
                value = source[x] * scale - bias
                is_clipped = ((source[x] > limit) & (expected[x] > value)) | (
                    (expected[x] > limit) & (value > expected[x])
                )
                target[x] = expected[x] if is_clipped else value
