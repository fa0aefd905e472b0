"""A linear projection of texture, brightness and colour histograms.

tests/training/descriptor.py fits the projection; stored tags depend on it, so a change needs a new name.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel, kernel

WEIGHTS = Path(__file__).with_name("histogram.npz")
SIZE = (64, 36)

_SCALES = 3
_ROWS, _COLUMNS = 9, 8  # the cells in which pixels are counted
_DIRECTIONS, _STRENGTHS, _LEVELS, _HUES, _PATTERNS = 8, 3, 8, 12, 81
# Where each histogram starts among a cell's counts.
_EDGE, _LIGHT, _COLOUR, _COUNTS = 0, 24, 48, 120
_FLAT = 0.05  # a smaller step between neighbours, as a fraction of the mean brightness, may be noise


def _compute_overlap_weights(cells: int) -> Float32Array:
    """(3, cells) weights that overlap, so that a slight reframing changes little."""
    centers = (np.arange(cells) + 0.5) * 3 / cells - 0.5
    return np.asarray(1 - abs(centers.clip(0, 2) - np.arange(3)[:, None]), np.float32).clip(0)


_REGIONS = np.kron(_compute_overlap_weights(_ROWS), _compute_overlap_weights(_COLUMNS))


def compute_statistics(image: NDArray[np.uint8]) -> Float32Array:
    """Roots of histograms: fine ones of the whole image and coarse ones of nine regions."""
    planes = np.empty((3, *image.shape[:2]), np.float32)
    _normalize_exposure(np.require(image, np.uint8, ("C", "W")), planes)
    cells = np.zeros((_SCALES, _ROWS * _COLUMNS, _COUNTS), np.float32)
    patterns = np.zeros((_SCALES, _PATTERNS), np.float32)
    for scale in range(_SCALES):
        planes = _accumulate_and_downsample(planes, scale == 1, cells[scale], patterns[scale])
    regions = _REGIONS @ cells
    totals = regions.sum(axis=1)
    edges = regions[:2, :, _EDGE:_LIGHT].reshape(2, 9, _STRENGTHS, _DIRECTIONS)
    parts = (
        patterns,
        totals[:, :_COLOUR],
        totals[1, _COLOUR:],
        0.4 * edges[:, :, 1] + edges[:, :, 2],
        regions[1, :, _LIGHT:_COLOUR].reshape(9, _LEVELS // 2, -1).sum(axis=2),
        regions[1, :, _COLOUR:].reshape(9, _HUES // 2, -1).sum(axis=2),
    )
    # The offset keeps the root from magnifying nearly empty bins.
    roots: Float32Array = np.sqrt(np.concatenate([part.ravel() for part in parts]) + np.float32(4e-4))
    return roots


@gil_kernel
def _normalize_exposure(image: NDArray[np.uint8], planes: Float32Array) -> None:
    """Brightness and two colour differences, in units of the mean brightness."""
    height, width = image.shape[:2]
    total = 0
    for value in image.ravel():
        total += int(value)
    gain = np.float32(1 / (total / image.size + 2))
    for y in range(height):
        for x in range(width):
            red, green, blue = gain * image[y, x, 0], gain * image[y, x, 1], gain * image[y, x, 2]
            planes[0, y, x] = (red + green + blue) / 3
            planes[1, y, x] = red - green
            planes[2, y, x] = 0.58 * (red + green - 2 * blue)


@kernel
def _accumulate_and_downsample(
    planes: Float32Array, with_colour: bool, cells: Float32Array, patterns: Float32Array
) -> Float32Array:
    """Distribute each pixel among nearby bins. Grey adds to no hue, or all grey images would be alike."""
    height, width = planes.shape[1:]
    luma, pixel_weight = planes[0], 1 / ((height - 2) * (width - 2))
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            cell = (y * _ROWS // height) * _COLUMNS + x * _COLUMNS // width
            center, pattern = luma[y, x], 0
            for neighbour in (luma[y - 1, x], luma[y, x - 1], luma[y + 1, x], luma[y, x + 1]):
                pattern = 3 * pattern + (neighbour > center - _FLAT) + (neighbour > center + _FLAT)
            patterns[pattern] += pixel_weight

            dx, dy = luma[y, x + 1] - luma[y, x - 1], luma[y + 1, x] - luma[y - 1, x]
            slope = np.sqrt(dx * dx + dy * dy)
            # A cheap monotonic approximation of the angle.
            pseudo_angle = (dx if dy >= 0 else -dx) / (abs(dx) + abs(dy) + 1e-6)
            direction, direction_fraction = _split_fraction((1 - pseudo_angle) * _DIRECTIONS / 2)
            strength, strength_fraction = _split_fraction(
                min(2.6 * slope / (slope + 0.22), _STRENGTHS - 1.001)
            )
            level, level_fraction = _split_fraction(
                min(max(12 * center / (center + 1.2) - 1.5, 0), _LEVELS - 1.001)
            )
            for i in range(2):
                weight = pixel_weight * (strength_fraction if i else 1 - strength_fraction)
                for j in range(2):
                    edge = _EDGE + (strength + i) * _DIRECTIONS + (direction + j) % _DIRECTIONS
                    cells[cell, edge] += weight * (direction_fraction if j else 1 - direction_fraction)
                    light = _LIGHT + (level + j) * _STRENGTHS + strength + i
                    cells[cell, light] += weight * (level_fraction if j else 1 - level_fraction)
            if not with_colour:
                continue

            u, v = planes[1, y, x], planes[2, y, x]
            saturation = np.sqrt(u * u + v * v) / (center + 0.3)
            coloured, vivid = min(max(saturation - 0.02, 0) * 10, 1), min(saturation * 2, 1)
            hue, hue_fraction = _split_fraction((np.arctan2(v, u) / (2 * np.pi) + 1) * _HUES)
            tone, tone_fraction = _split_fraction(min(max(center * 1.4 - 0.4, 0), 1.999))
            for i in range(2):
                for j in range(2):
                    weight = (hue_fraction if i else 1 - hue_fraction) * (
                        tone_fraction if j else 1 - tone_fraction
                    )
                    colour = _COLOUR + 6 * ((hue + i) % _HUES) + 2 * (tone + j)
                    cells[cell, colour] += pixel_weight * weight * coloured * (1 - vivid)
                    cells[cell, colour + 1] += pixel_weight * weight * coloured * vivid

    half = np.empty((3, height // 2, width // 2), np.float32)
    for c in range(3):
        for y in range(0, height - 1, 2):
            for x in range(0, width - 1, 2):
                pairs = planes[c, y, x] + planes[c, y, x + 1], planes[c, y + 1, x] + planes[c, y + 1, x + 1]
                half[c, y // 2, x // 2] = (pairs[0] + pairs[1]) / 4
    return half


@gil_kernel
def _split_fraction(value: float) -> tuple[int, float]:
    return int(value), value - int(value)


@cache
def _load_weights() -> tuple[Float32Array, Float32Array]:
    with np.load(WEIGHTS) as weights:
        return weights["centre"].astype(np.float32), weights["projection"].astype(np.float32)


def describe_histograms(image: NDArray[np.uint8]) -> Float32Array:
    """Return a unit vector that changes little with exposure, framing and motion."""
    center, projection = _load_weights()
    vector = (compute_statistics(image) - center) @ projection
    return np.asarray(vector / np.linalg.norm(vector), np.float32)
