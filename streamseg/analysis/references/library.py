"""Finds the references that the newest second of video may belong to, by iterative DTW.

One region, the mean, rejects nearly all references in a single scan of its gradients, which depend little on
the tone curve. The rest are compared at ever more regions.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.algorithms.matching import compute_distance_matrix
from streamseg.algorithms.reduction import schedule
from streamseg.analysis.references.alignment import measure_distances
from streamseg.analysis.references.fingerprint import LUMA_SHAPE, LUMA_SIZE, VECTOR_SIZE, Fingerprint
from streamseg.analysis.references.tone import ToneCurve

WINDOW_LENGTH = 32
"""In samples."""

_WINDOW_STEP = 4
_MAX_REGION_COUNT = 16
_MAX_CANDIDATE_COUNT = 12
_MAX_MEAN_DISTANCE = 5.0
_COMPANDED_GRADIENTS = np.rint(128 + 5 * np.arcsinh(np.arange(-255, 256) / 3)).astype(np.uint8)
"""Indexed by a difference in levels plus 255. It is logarithmic, so that a gain changes it little."""

_KEY_BOUNDS = np.array([[0] * 2 * VECTOR_SIZE, [255] * 2 * VECTOR_SIZE], np.uint8)
_MIN_CONTRAST = 2.0  # levels: a flat window, such as black, is in too many clips
_COMPARED_CELL_COUNT = int(0.8 * VECTOR_SIZE)  # the others may be under a logo or a ticker
_MAX_LEVEL_ERROR = 3.0
_MAX_VARIATION_FRACTION = 0.6


class Reference(NamedTuple):
    name: str
    fingerprint: Fingerprint


class Candidate(NamedTuple):
    reference: Reference
    tone: ToneCurve


class ReferenceLibrary:
    """Immutable, so streams share it. Each fingerprint has at least `WINDOW_LENGTH` samples."""

    def __init__(self, fingerprints: Mapping[str, Fingerprint]) -> None:
        self.references = [Reference(*item) for item in sorted(fingerprints.items())]
        keys = [_compute_keys(_compute_window_means(reference.fingerprint)) for reference in self.references]
        self._first_rows = np.cumsum([0, *map(len, keys)])
        self._keys = np.concatenate(keys)

    def iter_candidates(self, window: Fingerprint, excluded_names: set[str]) -> Iterator[Candidate]:
        """Yield the references that have a part like `window`, the most similar first."""
        if window[:, :LUMA_SIZE].std() < _MIN_CONTRAST:
            return
        key = _compute_keys(_compute_window_means(window))[0]
        distances = measure_distances(key, self._keys, _KEY_BOUNDS)
        minima = np.minimum.reduceat(distances, self._first_rows[:-1])
        for index in np.argsort(minima, kind="stable")[:_MAX_CANDIDATE_COUNT]:
            if minima[index] > _MAX_MEAN_DISTANCE:
                break
            if (reference := self.references[index]).name in excluded_names:
                continue
            start = _WINDOW_STEP * int(
                distances[self._first_rows[index] : self._first_rows[index + 1]].argmin()
            )
            part = reference.fingerprint[start : start + WINDOW_LENGTH]
            tone = ToneCurve().fit_pair(_compute_mean(window), _compute_mean(part)) or ToneCurve()
            if _compare_iteratively(tone.correct_samples(window), part.clip(*tone.get_bounds())):
                yield Candidate(reference, tone)


def _compute_mean(window: Fingerprint) -> Fingerprint:
    return np.asarray(window.mean(axis=0) + 0.5, np.uint8)


def _compute_keys(means: Fingerprint) -> Fingerprint:
    """Return the vertical and horizontal luma gradients of each row of `means`, and its chroma."""
    luma = means[:, :LUMA_SIZE].astype(np.int16).reshape(-1, *LUMA_SHAPE)
    # Wrapping round keeps the length a multiple of the SIMD width.
    gradients = (_COMPANDED_GRADIENTS[luma - np.roll(luma, 1, axis) + 255] for axis in (1, 2))
    return np.hstack([*(plane.reshape(-1, LUMA_SIZE) for plane in gradients), *[means[:, LUMA_SIZE:]] * 2])


def _compute_window_means(fingerprint: Fingerprint) -> Fingerprint:
    sums = np.cumsum(np.vstack([np.zeros(VECTOR_SIZE, np.uint8), fingerprint]), axis=0, dtype=np.int32)
    totals = (sums[WINDOW_LENGTH:] - sums[:-WINDOW_LENGTH])[::_WINDOW_STEP]
    return ((totals + WINDOW_LENGTH // 2) // WINDOW_LENGTH).astype(np.uint8)


def _compare_iteratively(window: Fingerprint, part: Fingerprint) -> bool:
    """Return False as soon as one reduction's DTW distance is too large."""
    pair: NDArray[np.float32] = np.array([window, part], np.float32)
    differences = pair[0].mean(axis=0) - pair[1].mean(axis=0)
    pair = pair[:, :, np.argsort(np.abs(differences), kind="stable")[:_COMPARED_CELL_COUNT]]
    limit = _MAX_LEVEL_ERROR + _MAX_VARIATION_FRACTION * float(np.sqrt(pair[1].var(axis=0).mean()))
    for region_count in schedule(_MAX_REGION_COUNT, "doubling"):
        regions = np.ascontiguousarray(pair.reshape(2, region_count, -1, _COMPARED_CELL_COUNT).mean(axis=2))
        if compute_distance_matrix(regions[:1], regions[1:])[0, 0] > limit * _COMPARED_CELL_COUNT**0.5:
            return False
    return True
