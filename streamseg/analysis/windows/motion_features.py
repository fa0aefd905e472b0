"""Describes a second of motion by its shape, size and direction, wherever in the view it is."""

import math
from collections import deque
from itertools import islice
from typing import NamedTuple

import numpy as np

from streamseg.analysis.detectors.activity.foreground import ForegroundExtractor
from streamseg.imaging.downscaling import Float32Array
from streamseg.imaging.hog import compute_hog
from streamseg.jit import gil_kernel

CONTEXT_LENGTH = 2
"""The frames on each side of the one that is described."""

_BLOCK_SIZE = 5
_NOISE_THRESHOLD_FRACTION = 0.3
_MIN_NOISE_LEVELS = 4.0
_SATURATION_LEVELS = 8.0
_MIN_ENERGY = 1.0  # blocks, summed over the context
_MAX_BACKGROUND_RATE = 0.5  # of the frames, in which water or leaves move
# Offsets from the centroid, in standard deviations. Left and right are not distinguished.
_COLUMN_OFFSETS = np.array([0, 0.6, 1.2, 1.8])
_ROW_OFFSETS = np.array([-1.2, -0.6, 0, 0.6, 1.2])
_BANDWIDTH = 0.35
_SIZE_WEIGHT = 0.5
_ASPECT_WEIGHT = 0.5
_ORIENTATION_WEIGHT = 3.0
_TYPICAL_SPREAD = 8.0

MOTION_FEATURE_COUNT = len(_COLUMN_OFFSETS) * len(_ROW_OFFSETS) + 5


class MotionEnergy(NamedTuple):
    image: Float32Array
    total: float
    orientations: Float32Array


def measure_motion(extractor: ForegroundExtractor) -> MotionEnergy | None:
    """Reads the frame that `extractor` has just registered, so shake and exposure are compensated."""
    if not (model := extractor.model):
        return None
    noise = max(_MIN_NOISE_LEVELS, _NOISE_THRESHOLD_FRACTION * model.threshold)
    is_watched = extractor.select_object_cells(_MAX_BACKGROUND_RATE)
    image = _compute_energy(model.frame.luma, model.previous_luma, is_watched, noise)
    total = float(image.sum())
    return MotionEnergy(
        image, total, compute_hog(image, 1, 1, 4).ravel() if total else np.zeros(4, np.float32)
    )


class MotionDescriber:
    def __init__(self) -> None:
        self._context: deque[MotionEnergy] = deque(maxlen=2 * CONTEXT_LENGTH + 1)

    def add_frame(self, energy: MotionEnergy) -> None:
        self._context.append(energy)

    def discard_oldest(self, kept_count: int) -> None:
        while len(self._context) > kept_count:
            self._context.popleft()

    def describe(self) -> Float32Array:
        """Return the features of the frames in the context, which are zero without motion."""
        if sum(energy.total for energy in self._context) < _MIN_ENERGY:
            return np.zeros(MOTION_FEATURE_COUNT, np.float32)
        image, orientations = self._context[0].image.copy(), self._context[0].orientations + 1e-9
        for energy in islice(self._context, 1, None):
            image += energy.image
            orientations += energy.orientations
        return _describe_energy(image, orientations)


@gil_kernel
def _describe_energy(energy: Float32Array, orientations: Float32Array) -> Float32Array:
    height, width = energy.shape
    total = row_sum = column_sum = row_square_sum = column_square_sum = 0.0
    for y in range(height):
        for x in range(width):
            if energy[y, x] > 0:
                weight = math.sqrt(energy[y, x])
                total, row_sum, column_sum = total + weight, row_sum + weight * y, column_sum + weight * x
                row_square_sum, column_square_sum = (
                    row_square_sum + weight * y * y,
                    column_square_sum + weight * x * x,
                )
    center_y, center_x = row_sum / total, column_sum / total
    row_spread = math.sqrt(row_square_sum / total - center_y**2 + 0.5)
    column_spread = math.sqrt(column_square_sum / total - center_x**2 + 0.5)
    spread = math.hypot(row_spread, column_spread)
    rows = _compute_window_weights((np.arange(height) - center_y) / spread, _ROW_OFFSETS)
    columns = _compute_window_weights(np.abs(np.arange(width) - center_x) / spread, _COLUMN_OFFSETS)
    shape = np.zeros((len(_ROW_OFFSETS), len(_COLUMN_OFFSETS)))
    for y in range(height):
        for x in range(width):
            for row in range(len(_ROW_OFFSETS) if energy[y, x] > 0 else 0):
                for column in range(len(_COLUMN_OFFSETS)):
                    shape[row, column] += rows[y, row] * math.sqrt(energy[y, x]) * columns[x, column]
    out = np.empty(MOTION_FEATURE_COUNT, np.float32)
    shape_total, orientation_total = shape.sum(), orientations.sum()
    for index, value in enumerate(shape.ravel()):
        out[index] = math.sqrt(value / shape_total)
    out[-5] = _SIZE_WEIGHT * math.log(spread / _TYPICAL_SPREAD)
    out[-4] = _ASPECT_WEIGHT * math.log(column_spread / row_spread)
    vertical, rising, horizontal, falling = orientations
    for index, value in enumerate((vertical, rising + falling, horizontal)):
        out[index - 3] = _ORIENTATION_WEIGHT * (value / orientation_total - 1 / 3)
    return out


@gil_kernel
def _compute_window_weights(positions: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the Gaussian weight of each position in each window."""
    out = np.empty((len(positions), len(centers)))
    for index in range(len(positions)):
        for window in range(len(centers)):
            out[index, window] = math.exp(-0.5 * ((positions[index] - centers[window]) / _BANDWIDTH) ** 2)
    return out


@gil_kernel
def _compute_energy(
    luma: Float32Array, previous: Float32Array, is_watched: np.ndarray, noise: float
) -> Float32Array:
    """Return each block's change above `noise`, from 0 to 1. `is_watched` is a coarse mask of the frame."""
    height, width = luma.shape
    out, sums = (
        np.zeros((height // _BLOCK_SIZE, width // _BLOCK_SIZE), np.float32),
        np.empty(width, np.float32),
    )
    for row in range(out.shape[0]):
        sums[:] = 0
        for y in range(row * _BLOCK_SIZE, (row + 1) * _BLOCK_SIZE):
            for x in range(width):
                sums[x] += luma[y, x] - previous[y, x]
        for column in range(out.shape[1]):
            total = np.float32(0)
            for x in range(_BLOCK_SIZE):
                total += sums[column * _BLOCK_SIZE + x]
            change = abs(total) / _BLOCK_SIZE**2 - noise
            if change > 0:
                cell_row = (2 * row + 1) * is_watched.shape[0] // (2 * out.shape[0])
                cell_column = (2 * column + 1) * is_watched.shape[1] // (2 * out.shape[1])
                out[row, column] = min(change / _SATURATION_LEVELS, 1) * is_watched[cell_row, cell_column]
    return out
