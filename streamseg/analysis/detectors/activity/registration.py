"""Compensates a frame's camera shake, exposure and white balance, relative to the background image."""

from typing import NamedTuple

import numpy as np

from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel, kernel

_MAX_SHIFT = 6  # pixels
_GRID_STEP = 7
_MAX_RESIDUAL = 24.0  # truncated, so that an object does not pull the estimate
_MIN_SHIFT_GAIN = 0.9  # a shift must reduce the residual to this fraction
# Clipped pixels do not follow the exposure.
_MIN_LEVEL = 8.0
_MAX_LEVEL = 247.0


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
    aligned, aligned_chroma = np.empty_like(luma), np.empty_like(chroma)
    gain, noise = _register_planes(luma, chroma, background, background_chroma, aligned, aligned_chroma)
    return RegisteredFrame(aligned, aligned_chroma, gain, noise)


@kernel
def _register_planes(
    luma: Float32Array,
    chroma: Float32Array,
    background: Float32Array,
    background_chroma: Float32Array,
    aligned: Float32Array,
    aligned_chroma: Float32Array,
) -> tuple[float, float]:
    """Return the gain and the noise."""
    expected = _sample_grid(background, _MAX_SHIFT, _GRID_STEP)
    gain = _estimate_gain(_sample_grid(luma, _MAX_SHIFT, _GRID_STEP), expected)
    dy, dx = _estimate_shift(luma, background, gain)
    _align_plane(luma, background, dy, dx, gain, 0.0, aligned)
    for index in range(2):
        plane, reference = chroma[index], background_chroma[index]
        offset = _select_median(_sample_grid(plane, 0, 8) / np.float32(gain) - _sample_grid(reference, 0, 8))
        _align_plane(plane, reference, round(dy / 2), round(dx / 2), gain, offset, aligned_chroma[index])
    return gain, _select_median(np.abs(_sample_grid(aligned, _MAX_SHIFT, _GRID_STEP) - expected))


@gil_kernel
def _sample_grid(plane: Float32Array, start: int, step: int) -> Float32Array:
    return plane[start::step, start::step].copy().ravel()


@gil_kernel
def _select_median(values: Float32Array) -> float:
    """The upper median, by a quickselect without branches. It reorders `values`."""
    low, high, rank = 0, len(values), len(values) // 2
    while True:
        pivot, lower_end = values[(low + high) // 2], low
        for index in range(low, high):
            value = values[np.uint64(index)]
            values[np.uint64(index)], values[np.uint64(lower_end)] = values[np.uint64(lower_end)], value
            lower_end += value < pivot
        if rank < lower_end:
            high = lower_end
            continue
        low = lower_end
        for index in range(lower_end, high):
            value = values[np.uint64(index)]
            values[np.uint64(index)], values[np.uint64(low)] = values[np.uint64(low)], value
            low += not value > pivot
        if rank < low:
            return float(pivot)


@gil_kernel
def _estimate_gain(current: Float32Array, background: Float32Array) -> float:
    ratios, count = np.empty_like(current), 0
    for index in range(len(current)):
        if background[index] > _MIN_LEVEL and max(current[index], background[index]) < _MAX_LEVEL:
            ratios[count] = current[index] / background[index]
            count += 1
    return 1.0 if count < max(1, len(current) // 10) else max(0.1, _select_median(ratios[:count]))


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
            for x in range(width):
                out[y, x] = background[y, x]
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
