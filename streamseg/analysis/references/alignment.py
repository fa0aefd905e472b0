"""Online local alignment of a stream with one reference: subsequence DTW with Smith-Waterman scores.

A similar pair of samples scores up to 1, and a dissimilar one down to -1. The best path is the airing.
"""

from array import array
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.analysis.references.fingerprint import LUMA_SIZE, Fingerprint
from streamseg.analysis.references.replacement import find_replaced
from streamseg.analysis.references.tone import ToneCurve
from streamseg.jit import kernel

MAX_CELL_DIFFERENCE = 12
"""In levels. Truncation limits what a logo or a ticker adds to a distance."""

_BASE_TOLERANCE = 4.0
_MOTION_TOLERANCE = 0.5
_MAX_TOLERANCE = 7.5
_WARP_PENALTY = 1.2  # above one sample's score, so that repeating a sample never extends a path
_EDGE_BONUS = 3.0  # for a path from the first sample, or to the last: a still image fits at any offset
_MIN_VARIATION = 0.6  # levels, RMS over time
_MIN_MOTION_AGREEMENT = 0.55
_MIN_SPATIAL_AGREEMENT = 0.8
_MIN_CONTRAST = 4.0
_STILL_LAG = 2
_MAX_STILL_DISTANCE = 2.0
_MAX_SLOWDOWN = 0.055
_MIN_TONE_FIT_SCORE = 5.0
_MAX_TONE_ERROR_LEVELS = 1.0
_MIN_MISMATCH_DISTANCE_LEVELS = 9.0
_MIN_MISMATCH_SAMPLE_COUNT = 8  # a cut or fast motion at another frame rate gives shorter runs


class Path(NamedTuple):
    """Half-open ranges of sample indices."""

    score: float = 0.0
    start: int = 0
    end: int = 0
    reference_start: int = 0
    reference_end: int = 0


class Aligner:
    def __init__(self, reference: Fingerprint, tone: ToneCurve | None) -> None:
        """`tone` is an estimate, which is refined. With None, the stream's levels are not corrected."""
        self._reference, self.tone, self.is_adaptive = reference, tone or ToneCurve(), tone is not None
        self._distances = array("f")  # of each sample, on the best path that ended at it
        # Another frame rate shifts a sample by up to one period, which matters where the video changes fast.
        steps = _measure_steps(reference, 1)
        motion = np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]])
        self._tolerances = np.minimum(_BASE_TOLERANCE + _MOTION_TOLERANCE * motion, _MAX_TOLERANCE)
        self._states = np.zeros((len(reference), 3))
        # A still opening or ending does not show its speed. Black does not count: it may be a gap.
        is_still = _measure_steps(reference, _STILL_LAG) < _MAX_STILL_DISTANCE
        is_still &= reference[_STILL_LAG:, :LUMA_SIZE].std(axis=1) >= _MIN_CONTRAST
        self.start_slack, self.end_slack = (
            int(np.argmin(np.r_[order, False]) * _MAX_SLOWDOWN) for order in (is_still, is_still[::-1])
        )
        """The samples by which an airing may begin before its path, and end after it."""
        self.best = self.current = Path()
        """The best path so far, and the best that ends at the newest sample."""

    @property
    def is_complete(self) -> bool:
        return self.best.reference_end == len(self._reference)

    def push(self, index: int, vector: Fingerprint) -> None:
        next_row = self.current.reference_end
        if self.is_adaptive and self.current.score >= _MIN_TONE_FIT_SCORE and next_row < len(self._reference):
            self._update_tone(vector, self._reference[next_row])
        corrected, bounds = self.tone.correct_samples(vector), self.tone.get_bounds()
        distances = measure_distances(corrected, self._reference, bounds)
        is_similar = distances < _MIN_MISMATCH_DISTANCE_LEVELS
        tone_error = float(distances.min()) * self.is_adaptive
        distances[find_replaced(corrected, self._reference, bounds, is_similar, tone_error)] = (
            MAX_CELL_DIFFERENCE
        )
        row, score = _advance_paths(distances, self._tolerances, index, self._states)
        self._distances.append(distances[row])
        _, start, reference_start = self._states[row].tolist()
        self.current = Path(score, int(start), index + 1, int(reference_start), row + 1)
        self.best = max(self.best, self.current, key=lambda path: path.score)

    def _update_tone(self, vector: Fingerprint, expected: Fingerprint) -> None:
        """Refine the curve along the path, since one shot has only some of the levels."""

        def measure_error(tone: ToneCurve) -> float:
            return float(
                measure_distances(tone.correct_samples(vector), expected[None], tone.get_bounds())[0]
            )

        if measure_error(self.tone) > _MAX_TONE_ERROR_LEVELS:
            # A fit without the earlier pairs recovers from a curve that was fitted to a wrong path.
            fits = (self.tone.fit_pair(vector, expected), ToneCurve().fit_pair(vector, expected))
            self.tone = min(filter(None, (self.tone, *fits)), key=measure_error)

    def measure_path(self) -> tuple[float, float]:
        """Return the fraction of the best path's samples that match, and their similarity from 0 to 1."""
        first_index = self.current.end - len(self._distances)
        distances = self._distances[self.best.start - first_index : self.best.end - first_index]
        matched: list[float] = []
        for is_mismatch, group in groupby(distances, lambda value: value >= _MIN_MISMATCH_DISTANCE_LEVELS):
            if len(run := list(group)) < _MIN_MISMATCH_SAMPLE_COUNT or not is_mismatch:
                matched += run
        return len(matched) / len(distances), 1 - sum(matched) / max(1, len(matched)) / MAX_CELL_DIFFERENCE

    def verify_path(self, samples: Fingerprint) -> bool:
        """Whether `samples`, which end where the best path does, are the reference and not just like it.

        Another take of one set-up differs from it no more than a logo does, but its motion is unrelated.
        """
        path = self.best
        speed = (path.reference_end - path.reference_start) / (path.end - path.start)
        rows = np.rint(path.reference_end - 1 - speed * np.arange(len(samples))[::-1]).astype(int)
        part = self._reference[np.maximum(rows, 0)].clip(*self.tone.get_bounds())
        expected = part[:, :LUMA_SIZE].astype(np.float32)
        errors = self.tone.correct_samples(samples)[:, :LUMA_SIZE] - expected
        deviations = np.square(expected - expected.mean(axis=1, keepdims=True)).mean(axis=0)
        if (
            deviations.mean() < _MIN_CONTRAST**2
            or _measure_agreement(np.square(errors).mean(axis=0), deviations) < _MIN_SPATIAL_AGREEMENT
        ):
            return False
        variances = expected.var(axis=0)
        if variances.mean() < _MIN_VARIATION**2:
            return path.reference_start == 0
        return _measure_agreement(errors.var(axis=0), variances) >= _MIN_MOTION_AGREEMENT


def _measure_steps(reference: Fingerprint, lag: int) -> NDArray[np.float64]:
    differences = np.abs(reference[lag:].astype(np.int16) - reference[:-lag])
    return np.asarray(np.minimum(differences, MAX_CELL_DIFFERENCE).mean(axis=1))


def _measure_agreement(errors: NDArray[np.floating], variances: NDArray[np.floating]) -> float:
    """Return the explained fraction of the variance. A cell can lose no more than its own share."""
    return float(1 - np.minimum(errors, variances).sum() / variances.sum())


@kernel
def measure_distances(vector: Fingerprint, rows: Fingerprint, bounds: Fingerprint) -> NDArray[np.float32]:
    """Return the mean truncated absolute difference between `vector` and each of `rows`.

    Each column of `rows` is first clipped to the minimum and maximum in that column of `bounds`.
    """
    out, limit = np.empty(len(rows), np.float32), np.uint8(MAX_CELL_DIFFERENCE)
    for row in range(len(rows)):
        total = np.uint16(0)
        for column in range(rows.shape[1]):
            first, second = vector[column], min(max(rows[row, column], bounds[0, column]), bounds[1, column])
            total = np.uint16(total + min(np.uint8(max(first, second) - min(first, second)), limit))
        out[row] = np.float32(total) / np.float32(rows.shape[1])
    return out


@kernel
def _advance_paths(
    distances: NDArray[np.float32], tolerances: NDArray[np.float64], index: int, states: NDArray[np.float64]
) -> tuple[int, float]:
    """Extend each path by the sample `index`, and return the best one's row and score.

    A row of `states` has the score, first sample and first reference sample of the best path to that row.
    """
    best_row, best_score = 0, 0.0
    for row in range(len(states) - 1, -1, -1):  # backwards, so that earlier rows still hold the last step
        score, start, reference_start = _EDGE_BONUS * (row == 0), float(index), float(row)
        for step in range(min(row, 2) + 1):
            extended = states[row - step, 0] - _WARP_PENALTY * (step != 1)
            if extended > score:
                score, start, reference_start = extended, states[row - step, 1], states[row - step, 2]
        gain = max(1 - distances[row] / tolerances[row], -1.0)
        score = 0.0 if start == index and gain <= 0 else max(score + gain, 0.0)
        states[row, 0], states[row, 1], states[row, 2] = score, start, reference_start
        score += _EDGE_BONUS * (row == len(states) - 1 and gain > 0)
        if score > best_score:
            best_row, best_score = row, score
    return best_row, best_score
