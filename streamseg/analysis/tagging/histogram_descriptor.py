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
# The cells in which pixels are counted.
_ROWS = 9
_COLUMNS = 8
_DIRECTIONS = 8
_STRENGTHS = 3
_LEVELS = 8
_HUES = 12
_PATTERNS = 81
# Where each histogram starts among a cell's counts.
_EDGE = 0
_LIGHT = 24
_COLOR = 48
_COUNTS = 120
_ONE = np.float32(1)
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
        totals[:, :_COLOR],
        totals[1, _COLOR:],
        0.4 * edges[:, :, 1] + edges[:, :, 2],
        regions[1, :, _LIGHT:_COLOR].reshape(9, _LEVELS // 2, -1).sum(axis=2),
        regions[1, :, _COLOR:].reshape(9, _HUES // 2, -1).sum(axis=2),
    )
    # The offset keeps the root from magnifying nearly empty bins.
    roots: Float32Array = np.sqrt(np.concatenate([part.ravel() for part in parts]) + np.float32(4e-4))
    return roots


@gil_kernel
def _normalize_exposure(image: NDArray[np.uint8], planes: Float32Array) -> None:
    """Brightness and two colour differences, in units of the mean brightness."""
    height, width = image.shape[:2]
    total = 0
    values = image.ravel()
    for index in range(len(values)):
        total += int(values[index])
    gain = np.float32(1 / (total / image.size + 2))
    for y in range(height):
        for x in range(width):
            red, green, blue = gain * image[y, x, 0], gain * image[y, x, 1], gain * image[y, x, 2]
            planes[0, y, x] = (red + green + blue) / 3
            planes[1, y, x] = red - green
            planes[2, y, x] = 0.58 * (red + green - 2 * blue)


@kernel
def _accumulate_and_downsample(
    planes: Float32Array, with_color: bool, cells: Float32Array, patterns: Float32Array
) -> Float32Array:
    """Distribute each pixel among nearby bins. Grey adds to no hue, or all grey images would be alike."""
    height, width = planes.shape[1:]
    luma, pixel_weight = planes[0], np.float32(1 / ((height - 2) * (width - 2)))
    cell_columns = np.arange(width) * _COLUMNS // width
    # For each pixel of a row: its pattern, and its position among the directions, strengths and levels.
    positions = np.empty((4, width - 2), np.float32)
    for y in range(1, height - 1):
        _measure_texture(luma[y - 1, 1:], luma[y], luma[y + 1, 1:], positions)
        first_cell = (y * _ROWS // height) * _COLUMNS
        for x in range(1, width - 1):
            counts, center = cells[np.uint32(first_cell + cell_columns[x])], luma[y, x]
            patterns[np.uint32(positions[0, x - 1])] += pixel_weight
            direction, direction_fraction = _split_fraction(positions[1, x - 1])
            strength, strength_fraction = _split_fraction(positions[2, x - 1])
            level, level_fraction = _split_fraction(positions[3, x - 1])
            for i in range(2):
                weight = pixel_weight * (strength_fraction if i else _ONE - strength_fraction)
                for j in range(2):
                    edge = np.uint32(_EDGE + (strength + i) * _DIRECTIONS + (direction + j) % _DIRECTIONS)
                    counts[edge] += weight * (direction_fraction if j else _ONE - direction_fraction)
                    light = np.uint32(_LIGHT + (level + j) * _STRENGTHS + strength + i)
                    counts[light] += weight * (level_fraction if j else _ONE - level_fraction)
            if not with_color:
                continue

            u, v = planes[1, y, x], planes[2, y, x]
            saturation = np.sqrt(u * u + v * v) / (center + 0.3)
            colored, vivid = min(max(saturation - 0.02, 0) * 10, 1), min(saturation * 2, 1)
            hue, hue_fraction = _split_fraction((np.arctan2(v, u) / (2 * np.pi) + 1) * _HUES)
            tone, tone_fraction = _split_fraction(min(max(center * 1.4 - 0.4, 0), 1.999))
            for i in range(2):
                for j in range(2):
                    weight = (hue_fraction if i else 1 - hue_fraction) * (
                        tone_fraction if j else 1 - tone_fraction
                    )
                    color = _COLOR + 6 * ((hue + i) % _HUES) + 2 * (tone + j)
                    counts[color] += pixel_weight * weight * colored * (1 - vivid)
                    counts[color + 1] += pixel_weight * weight * colored * vivid

    half = np.empty((3, height // 2, width // 2), np.float32)
    for c in range(3):
        for y in range(0, height - 1, 2):
            for x in range(0, width - 1, 2):
                pairs = planes[c, y, x] + planes[c, y, x + 1], planes[c, y + 1, x] + planes[c, y + 1, x + 1]
                half[c, y // 2, x // 2] = (pairs[0] + pairs[1]) / 4
    return half


@gil_kernel
def _split_fraction(value: float) -> tuple[int, np.float32]:
    return int(value), np.float32(value - np.trunc(value))


@gil_kernel
def _measure_texture(above: Float32Array, row: Float32Array, below: Float32Array, out: Float32Array) -> None:
    """`above` and `below` start at the second pixel. The loop is vectorised only in float32."""
    f32, flat = np.float32, np.float32(_FLAT)
    for x in range(out.shape[1]):
        center, pattern = row[x + 1], f32(0)
        for neighbor in (above[x], row[x], below[x], row[x + 2]):
            pattern = f32(3) * pattern + f32(neighbor > center - flat) + f32(neighbor > center + flat)
        dx, dy = row[x + 2] - row[x], below[x] - above[x]
        slope = np.sqrt(dx * dx + dy * dy)
        # A cheap monotonic approximation of the angle.
        pseudo_angle = (dx if dy >= 0 else -dx) / (abs(dx) + abs(dy) + f32(1e-6))
        out[0, x] = pattern
        out[1, x] = (_ONE - pseudo_angle) * f32(_DIRECTIONS / 2)
        out[2, x] = min(f32(2.6) * slope / (slope + f32(0.22)), f32(_STRENGTHS - 1.001))
        out[3, x] = min(max(f32(12) * center / (center + f32(1.2)) - f32(1.5), f32(0)), f32(_LEVELS - 1.001))


@cache
def _load_weights() -> tuple[Float32Array, Float32Array]:
    with np.load(WEIGHTS) as weights:
        return weights["centre"].astype(np.float32), weights["projection"].astype(np.float32)


def describe_histograms(image: NDArray[np.uint8]) -> Float32Array:
    """Return a unit vector that changes little with exposure, framing and motion."""
    center, projection = _load_weights()
    vector = (compute_statistics(image) - center) @ projection
    return np.asarray(vector / np.linalg.norm(vector), np.float32)
