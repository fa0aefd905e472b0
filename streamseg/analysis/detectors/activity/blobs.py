"""Groups foreground pixels into blobs, and measures the features that tell objects from light and ghosts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.analysis.detectors.activity.background import (
    CELL_SIZE,
    GRID_SHAPE,
    HEIGHT,
    WIDTH,
    BackgroundModel,
    Mask,
)
from streamseg.imaging.components import label_components
from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel

_MIN_NEIGHBOR_COUNT = 4  # of 9: a line one pixel wide, such as a raindrop's, is removed
_MAX_BLOB_COUNT = 48
_MAX_TEXTURE_CORRELATION = 0.7
_MIN_CONTOUR_STEP = 0.8  # of the threshold
_GHOST_RATIO = 0.7
_DISTINCT_CONTOUR_RATIO = 2.0
_MAX_CONTOUR_FRACTION = 0.45


class Blob(NamedTuple):
    """In the background model's pixels. Its contour is the set of its pixels that touch the background."""

    label: float
    left: float
    top: float
    right: float
    bottom: float
    area: float
    moving_area: float
    """The pixels that changed since the previous frame."""
    contrast: float
    """The mean difference from the background, in thresholds."""
    dynamics: float
    """The mean over its pixels of how often the background moves there, from 0 to 1."""
    contour_step: float
    """The mean gradient on the contour of its difference from the background, in thresholds."""
    contour_ratio: float
    """The frame's gradient on the contour, over the background's."""
    texture_correlation: float
    """Between its gradients and the background's."""
    x: float
    y: float
    contour_length: float

    @property
    def centroid(self) -> complex:
        return complex(self.x, self.y)

    @property
    def is_solid(self) -> bool:
        """Leaves and ripples are nearly all contour."""
        return self.contour_length <= _MAX_CONTOUR_FRACTION * self.area

    @property
    def is_distinct(self) -> bool:
        return self.is_solid and self.contour_ratio >= _DISTINCT_CONTOUR_RATIO

    @property
    def is_lighting(self) -> bool:
        """A shadow or a light keeps the background's texture, or has no sharp contour."""
        return self.texture_correlation > _MAX_TEXTURE_CORRELATION or self.contour_step < _MIN_CONTOUR_STEP

    @property
    def is_ghost(self) -> bool:
        """The contour is in the background, not in the frame: an object that was learned has left."""
        return self.contour_ratio < _GHOST_RATIO

    def measure_gap(self, other: Blob) -> float:
        """Return the distance between the bounding boxes."""
        return max(
            self.left - other.right,
            other.left - self.right,
            self.top - other.bottom,
            other.top - self.bottom,
            0,
        )


class Segmentation(NamedTuple):
    mask: Mask
    labels: NDArray[np.int32]
    """The label of each cell, or 0."""
    blobs: list[Blob]
    """The largest first."""


def extract_blobs(foreground: Mask, model: BackgroundModel, dynamics: Float32Array) -> Segmentation:
    """`dynamics` has a value for each cell."""
    mask, cells = np.zeros(foreground.shape, np.bool), np.zeros(GRID_SHAPE, np.bool)
    if not _filter_majority(foreground, mask, cells):
        return Segmentation(mask, np.zeros(GRID_SHAPE, np.int32), [])
    labels = label_components(cells, 1)
    lumas = model.frame.luma, model.previous_luma, model.luma
    chromas = model.frame.chroma, model.previous_chroma, model.chroma
    rows = _measure_blobs(mask, labels, *lumas, *chromas, dynamics, model.threshold)
    largest = np.argsort(-rows[:, Blob._fields.index("area")], kind="stable")[:_MAX_BLOB_COUNT]
    return Segmentation(mask, labels, list(map(Blob._make, rows[largest].tolist())))


@gil_kernel
def _filter_majority(foreground: Mask, out: Mask, cells: Mask) -> int:
    """Keep the pixels with enough foreground neighbours, mark their cells, and return their number."""
    pixel_count, words = 0, foreground.view(np.uint64)  # eight pixels are tested at a time
    for y in range(HEIGHT):
        for word in range(WIDTH // 8):
            for x in range(8 * word, 8 * word + 8 if words[y, word] else 0):
                if not foreground[y, x]:
                    continue
                neighbor_count = 0
                for row in range(max(y - 1, 0), min(y + 2, HEIGHT)):
                    for column in range(max(x - 1, 0), min(x + 2, WIDTH)):
                        neighbor_count += foreground[row, column]
                if neighbor_count >= _MIN_NEIGHBOR_COUNT:
                    out[y, x] = cells[y // CELL_SIZE, x // CELL_SIZE] = True
                    pixel_count += 1
    return pixel_count


@gil_kernel
def _measure_blobs(
    mask: Mask,
    labels: NDArray[np.int32],
    luma: Float32Array,
    previous: Float32Array,
    background: Float32Array,
    chroma: Float32Array,
    previous_chroma: Float32Array,
    background_chroma: Float32Array,
    dynamics: Float32Array,
    threshold: float,
) -> NDArray[np.float64]:
    """Return a row of `Blob` fields for each label. Colour counts, as an object may have no luma contrast."""
    out = np.zeros((labels.max(), 15))
    sums = np.zeros((len(out), 5))  # contour length and gradient of the background; three texture moments
    out[:, 1], out[:, 2] = WIDTH, HEIGHT
    for cell in np.flatnonzero(labels):
        row, column = divmod(cell, labels.shape[1])
        blob, total = out[labels[row, column] - 1], sums[labels[row, column] - 1]
        for y in range(row * CELL_SIZE, (row + 1) * CELL_SIZE):
            for x in range(column * CELL_SIZE, (column + 1) * CELL_SIZE):
                if not mask[y, x]:
                    continue
                up, down, west, east = (
                    max(y - 1, 0),
                    min(y + 1, HEIGHT - 1),
                    max(x - 1, 0),
                    min(x + 1, WIDTH - 1),
                )
                gx, gy = luma[y, east] - luma[y, west], luma[down, x] - luma[up, x]
                bx, by = background[y, east] - background[y, west], background[down, x] - background[up, x]
                blob[1], blob[2], blob[3], blob[4] = (
                    min(blob[1], x),
                    min(blob[2], y),
                    max(blob[3], x + 1),
                    max(blob[4], y + 1),
                )
                blob[5] += 1
                change = abs(luma[y, x] - previous[y, x])
                for channel in range(2):
                    index = channel, y // 2, x // 2
                    change = max(change, abs(chroma[index] - previous_chroma[index]))
                blob[6] += change > 0.6 * threshold
                blob[7] += abs(luma[y, x] - background[y, x])
                blob[8] += dynamics[row, column]
                blob[12] += x
                blob[13] += y
                total[2] += gx * bx + gy * by
                total[3] += gx * gx + gy * gy
                total[4] += bx * bx + by * by
                if not (mask[up, x] and mask[down, x] and mask[y, west] and mask[y, east]):
                    step, edge, background_edge = _measure_chroma_edges(
                        chroma, background_chroma, y // 2, x // 2
                    )
                    blob[9] += np.sqrt((gx - bx) ** 2 + (gy - by) ** 2 + step)
                    blob[10] += np.sqrt(gx * gx + gy * gy + edge)
                    total[0] += 1
                    total[1] += np.sqrt(bx * bx + by * by + background_edge)
    for label in range(1, len(out) + 1):
        blob, total = out[label - 1], sums[label - 1]
        blob[0], blob[7], blob[8] = label, blob[7] / (blob[5] * threshold), blob[8] / blob[5]
        blob[9], blob[10] = blob[9] / (max(total[0], 1) * threshold), (blob[10] + 1) / (total[1] + 1)
        blob[12], blob[13], blob[14] = blob[12] / blob[5], blob[13] / blob[5], total[0]
        blob[11] = total[2] / (np.sqrt(total[3] * total[4]) + 1)
    return out


@gil_kernel
def _measure_chroma_edges(
    chroma: Float32Array, background: Float32Array, y: int, x: int
) -> tuple[float, float, float]:
    """Return the squared gradients of the difference, the frame and the background, on the luma's scale."""
    up, down, west, east = (
        max(y - 1, 0),
        min(y + 1, HEIGHT // 2 - 1),
        max(x - 1, 0),
        min(x + 1, WIDTH // 2 - 1),
    )
    step = edge = background_edge = 0.0
    for channel in range(2):
        for first, second in (
            ((channel, y, west), (channel, y, east)),
            ((channel, up, x), (channel, down, x)),
        ):
            gradient, expected = (
                (chroma[second] - chroma[first]) / 2,
                (background[second] - background[first]) / 2,
            )
            step += (gradient - expected) ** 2
            edge += gradient**2
            background_edge += expected**2
    return step, edge, background_edge
