"""Replaces regions of an image with a reflection of their surroundings."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from streamseg.core.events import Region
from streamseg.imaging.downscaling import HEIGHT, WIDTH
from streamseg.imaging.letterbox import Letterbox


def fill_regions(
    image: NDArray[np.uint8], regions: Sequence[Region], letterbox: Letterbox
) -> NDArray[np.uint8]:
    """Return `image`, which was cropped to `letterbox`, with `regions` of the uncropped frame filled.

    A reflection keeps the statistics of texture and colour. A flat fill would make all shots more alike.
    """
    if not regions:
        return image
    indices = _compute_source_indices(tuple(regions), letterbox, image.shape[:2])
    if indices is None:
        return np.zeros_like(image)
    return image.take(indices)


@lru_cache(maxsize=64)
def _compute_source_indices(
    regions: tuple[Region, ...], letterbox: Letterbox, shape: tuple[int, int]
) -> NDArray[np.intp] | None:
    """The flat index of the unmasked RGB value that each value copies, or None if every pixel is masked."""
    is_masked = np.zeros(shape, bool)
    for left, top, right, bottom in regions:
        rows = _compute_slice(top, bottom, HEIGHT, letterbox.rows, shape[0])
        is_masked[rows, _compute_slice(left, right, WIDTH, letterbox.columns, shape[1])] = True
    if is_masked.all():
        return None
    indices = np.arange(is_masked.size, dtype=np.int32).reshape(shape)
    while is_masked.any():  # a pixel whose whole row and column are masked needs a second pass
        from_row, row_distances = _reflect_rows(indices, is_masked)
        from_column, column_distances = (array.T for array in _reflect_rows(indices.T, is_masked.T))
        indices = np.where(row_distances < column_distances, from_row, from_column)
        is_masked = np.isinf(np.minimum(row_distances, column_distances))
    return 3 * indices[..., None] + np.arange(3)


def _compute_slice(start: float, end: float, analysis_size: int, bar_size: int, image_size: int) -> slice:
    """The pixels that overlap a chroma sample of the analysis image between two fractions of the frame."""
    scale = image_size / (analysis_size - 2 * bar_size)
    first, last = 2 * math.floor(start * analysis_size / 2), 2 * math.ceil(end * analysis_size / 2)
    return slice(max(0, math.floor((first - bar_size) * scale)), max(0, math.ceil((last - bar_size) * scale)))


def _reflect_rows(
    values: NDArray[np.int32], is_masked: NDArray[np.bool]
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Return `values` reflected at the nearest unmasked pixel of each row, and the distances to it."""
    width = values.shape[1]
    columns = np.arange(width)
    previous = np.maximum.accumulate(np.where(is_masked, -np.inf, columns), axis=1)
    following = np.minimum.accumulate(np.where(is_masked, np.inf, columns)[:, ::-1], axis=1)[:, ::-1]
    nearest = np.where(columns - previous <= following - columns, previous, following)
    reflected = (2 * nearest - columns).clip(0, width - 1).astype(np.intp)
    fallback = nearest.clip(0, width - 1).astype(np.intp)
    sources = np.where(np.take_along_axis(is_masked, reflected, 1), fallback, reflected)
    return np.take_along_axis(values, sources, 1), abs(nearest - columns)
