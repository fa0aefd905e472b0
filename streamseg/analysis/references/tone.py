"""The tone curve from a stream's luma to a reference's, which undoes an offset, a gain and a gamma."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.analysis.references.fingerprint import LUMA_SIZE, VECTOR_SIZE, Fingerprint
from streamseg.jit import kernel

_LEVELS = np.arange(256.0)
_X = _LEVELS / 255
_BASIS = np.column_stack([np.ones(256), _X - 0.5, _X * np.log(_X + 0.02)])
"""The corrections for an offset, a gain and, to first order, a gamma: (level, term)."""

_REGULARIZATION = 0.01  # a narrow range of levels does not determine every term
_OUTLIER_THRESHOLDS_LEVELS = (48.0, 24.0, 12.0, 6.0, 6.0)
_CLIPPING_MARGIN_LEVELS = 2
_MIN_INLIER_FRACTION = 0.6
_MIN_INLIER_COUNT = 16
_MAX_CORRECTION_LEVELS = 72.0
_MAX_GAIN = 1.8
_DECAY = 0.9  # per fit


class ToneCurve(NamedTuple):
    """The default is the identity."""

    table: Fingerprint = _LEVELS.astype(np.uint8)
    """The reference's level for each level of the stream."""
    equations: NDArray[np.float64] = np.zeros((3, 4))
    """The augmented normal equations of the fits so far."""

    def correct_samples(self, samples: Fingerprint) -> Fingerprint:
        corrected = samples.copy()
        corrected[..., :LUMA_SIZE] = self.table[samples[..., :LUMA_SIZE]]
        return corrected

    def get_bounds(self) -> Fingerprint:
        """Return the minimum and maximum of a corrected vector. Beyond them, the stream is clipped."""
        bounds = np.empty((2, VECTOR_SIZE), np.uint8)
        bounds[0], bounds[1] = 0, 255
        bounds[0, :LUMA_SIZE], bounds[1, :LUMA_SIZE] = self.table[0], self.table[-1]
        return bounds

    def fit_pair(self, vector: Fingerprint, expected: Fingerprint) -> ToneCurve | None:
        """Return the curve that also maps `vector` to `expected`, or None if no plausible one does."""
        is_plausible, table, equations = _fit_curve(vector, expected, _DECAY * self.equations)
        return ToneCurve(table, equations) if is_plausible else None


@kernel
def _fit_curve(
    vector: Fingerprint, expected: Fingerprint, prior: NDArray[np.float64]
) -> tuple[bool, Fingerprint, NDArray[np.float64]]:
    """Iteratively reweighted least squares, which ignores clipped cells and those under an overlay."""
    levels, differences, count = np.empty(LUMA_SIZE, np.uint8), np.empty(LUMA_SIZE), 0
    for cell in range(LUMA_SIZE):
        lower, upper = min(vector[cell], expected[cell]), max(vector[cell], expected[cell])
        if lower > _CLIPPING_MARGIN_LEVELS and upper < 255 - _CLIPPING_MARGIN_LEVELS:
            levels[count], differences[count] = vector[cell], float(expected[cell]) - float(vector[cell])
            count += 1
    terms, equations = _solve_equations(prior), prior.copy()
    inlier_count, darkest, brightest = 0, 255, 0
    for threshold in _OUTLIER_THRESHOLDS_LEVELS:
        equations, inlier_count, darkest, brightest = prior.copy(), 0, 255, 0
        for cell in range(count):
            level = int(levels[cell])
            error = (differences[cell] - _compute_correction(terms, level)) / threshold
            if abs(error) < 1:
                inlier_count, darkest, brightest = (
                    inlier_count + 1,
                    min(darkest, level),
                    max(brightest, level),
                )
                for row in range(3):
                    weight = (1 - error**2) ** 2 * _BASIS[level, row]
                    equations[row, 3] += weight * differences[cell]
                    for column in range(3):
                        equations[row, column] += weight * _BASIS[level, column]
        terms = _solve_equations(equations)
    table, value = np.empty(256, np.uint8), 0.0
    for level in range(256):
        value = min(max(value, level + _compute_correction(terms, level) + 0.5), 255.0)
        table[level] = int(value)
    first, last = _compute_correction(terms, darkest), _compute_correction(terms, brightest)
    is_plausible = (
        inlier_count >= max(_MIN_INLIER_COUNT, _MIN_INLIER_FRACTION * count)
        and max(abs(first), abs(last)) <= _MAX_CORRECTION_LEVELS
        and 1 / _MAX_GAIN <= 1 + (last - first) / max(1, brightest - darkest) <= _MAX_GAIN
    )
    return is_plausible, table, equations


@kernel
def _compute_correction(terms: NDArray[np.float64], level: int) -> float:
    return float(terms[0] * _BASIS[level, 0] + terms[1] * _BASIS[level, 1] + terms[2] * _BASIS[level, 2])


@kernel
def _solve_equations(equations: NDArray[np.float64]) -> NDArray[np.float64]:
    """Gauss-Jordan elimination, since numba's `np.linalg` needs SciPy."""
    matrix = equations.copy()
    for pivot in range(3):
        matrix[pivot, pivot] += _REGULARIZATION
    for pivot in range(3):
        for row in range(3):
            factor = (row != pivot) * matrix[row, pivot] / matrix[pivot, pivot]
            for column in range(4):
                matrix[row, column] -= factor * matrix[pivot, column]
    return np.array([matrix[row, 3] / matrix[row, row] for row in range(3)])
