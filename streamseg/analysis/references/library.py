"""Finds the references that the newest second of video may belong to, by iterative DTW.

One region, the mean, rejects nearly all references in a single scan. The rest are compared at ever more
regions.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.algorithms.matching import compute_distance_matrix
from streamseg.algorithms.reduction import schedule
from streamseg.analysis.references.alignment import MAX_CELL_DIFFERENCE, measure_distances
from streamseg.analysis.references.fingerprint import LUMA_SIZE, VECTOR_SIZE, Fingerprint

WINDOW_LENGTH = 32
"""In samples."""

_WINDOW_STEP = 4
_MAX_REGION_COUNT = 16
_MAX_CANDIDATE_COUNT = 12
_MAX_MEAN_DISTANCE = 0.65 * MAX_CELL_DIFFERENCE
_MIN_CONTRAST = 2.0  # levels: a flat window, such as black, is in too many clips
_COMPARED_CELL_COUNT = int(0.8 * VECTOR_SIZE)  # the others may be under a logo or a ticker
_MAX_LEVEL_ERROR, _MAX_MOTION_ERROR = 3.0, 0.6  # levels; a fraction of the reference's variation


class Reference(NamedTuple):
    name: str
    fingerprint: Fingerprint


class Candidate(NamedTuple):
    reference: Reference
    brightness_offset: int
    """The levels by which the stream is brighter."""


class ReferenceLibrary:
    """Immutable, so streams share it. Each fingerprint has at least `WINDOW_LENGTH` samples."""

    def __init__(self, fingerprints: Mapping[str, Fingerprint]) -> None:
        self.references = [Reference(*item) for item in sorted(fingerprints.items())]
        means = [_compute_window_means(reference.fingerprint) for reference in self.references]
        self._first_rows = np.cumsum([0, *map(len, means)])
        self._means = np.concatenate(means)

    def iter_candidates(self, window: Fingerprint, excluded_names: set[str]) -> Iterator[Candidate]:
        """Yield the references that have a part like `window`, the most similar first."""
        if window[:, :LUMA_SIZE].std() < _MIN_CONTRAST:
            return
        distances = measure_distances(_compute_window_means(window)[0], self._means)
        minima = np.minimum.reduceat(distances, self._first_rows[:-1])
        for index in np.argsort(minima, kind="stable")[:_MAX_CANDIDATE_COUNT]:
            if minima[index] > _MAX_MEAN_DISTANCE:
                break
            if (reference := self.references[index]).name in excluded_names:
                continue
            start = _WINDOW_STEP * int(
                distances[self._first_rows[index] : self._first_rows[index + 1]].argmin()
            )
            offset = _compare_iteratively(window, reference.fingerprint[start : start + WINDOW_LENGTH])
            if offset is not None:
                yield Candidate(reference, offset)


def _compute_window_means(fingerprint: Fingerprint) -> Fingerprint:
    sums = np.cumsum(np.vstack([np.zeros(VECTOR_SIZE, np.uint8), fingerprint]), axis=0, dtype=np.int32)
    totals = (sums[WINDOW_LENGTH:] - sums[:-WINDOW_LENGTH])[::_WINDOW_STEP]
    return ((totals + WINDOW_LENGTH // 2) // WINDOW_LENGTH).astype(np.uint8)


def _compare_iteratively(window: Fingerprint, part: Fingerprint) -> int | None:
    """Return the brightness offset, or None as soon as one reduction's DTW distance is too large."""
    pair: NDArray[np.float32] = np.array([window, part], np.float32)
    differences = pair[0].mean(axis=0) - pair[1].mean(axis=0)
    offset = round(float(np.sort(differences[:LUMA_SIZE])[LUMA_SIZE // 2]))
    pair[0, :, :LUMA_SIZE] -= offset
    differences[:LUMA_SIZE] -= offset
    pair = pair[:, :, np.argsort(np.abs(differences), kind="stable")[:_COMPARED_CELL_COUNT]]
    limit = _MAX_LEVEL_ERROR + _MAX_MOTION_ERROR * float(np.sqrt(pair[1].var(axis=0).mean()))
    for region_count in schedule(_MAX_REGION_COUNT, "doubling"):
        regions = np.ascontiguousarray(pair.reshape(2, region_count, -1, _COMPARED_CELL_COUNT).mean(axis=2))
        if compute_distance_matrix(regions[:1], regions[1:])[0, 0] > limit * _COMPARED_CELL_COUNT**0.5:
            return None
    return offset
