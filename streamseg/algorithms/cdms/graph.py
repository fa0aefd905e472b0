"""The temporal graph (equation 6), stored as a banded matrix."""

import math

import numpy as np

from streamseg.algorithms.arrays import Indices, Matrix
from streamseg.jit import kernel


class TemporalGraph:
    """Connects rows that are at most `radius` apart and belong to the same group."""

    def __init__(self, groups: Indices, radius: int) -> None:
        radius = min(radius, len(groups) - 1)
        # Entry (i, lag) is 1 if rows i and i - lag are connected.
        self._adjacency = np.zeros((len(groups), radius + 1))
        for lag in range(1, radius + 1):
            self._adjacency[lag:, lag] = groups[lag:] == groups[:-lag]
        self.degrees = self.sum_neighbors(np.ones((len(groups), 1)))

    def sum_neighbors(self, rows: Matrix) -> Matrix:
        """Return the adjacency matrix times `rows`."""
        sums = np.zeros_like(rows)
        for lag in range(1, self._adjacency.shape[1]):
            is_connected = self._adjacency[lag:, lag, None]
            sums[lag:] += is_connected * rows[:-lag]
            sums[:-lag] += is_connected * rows[lag:]
        return sums

    def solve(self, weight: float, shift: float, right: Matrix) -> Matrix:
        """Solve `(weight * Laplacian + shift * I) x = right`."""
        band = -weight * self._adjacency
        band[:, :1] = weight * self.degrees + shift
        solution = right.copy()
        _solve_banded(band, solution)
        return solution


# Importing scipy.linalg.solveh_banded would add about 0.2 s of CPU time to every run.
@kernel
def _solve_banded(band: Matrix, right: Matrix) -> None:
    """In-place Cholesky. `band[i, lag]` is entry (i, i - lag); `right` becomes the solution."""
    count, width = band.shape
    for i in range(count):
        first = max(0, i - width + 1)
        for j in range(first, i + 1):
            remainder = band[i, i - j]
            for k in range(first, j):
                remainder -= band[i, i - k] * band[j, j - k]
            band[i, i - j] = math.sqrt(remainder) if j == i else remainder / band[j, 0]
        for j in range(first, i):
            factor = band[i, i - j]
            for column in range(right.shape[1]):
                right[i, column] -= factor * right[j, column]
        factor = 1 / band[i, 0]
        for column in range(right.shape[1]):
            right[i, column] *= factor
    for i in range(count - 1, -1, -1):
        for j in range(i + 1, min(count, i + width)):
            factor = band[j, j - i]
            for column in range(right.shape[1]):
                right[i, column] -= factor * right[j, column]
        factor = 1 / band[i, 0]
        for column in range(right.shape[1]):
            right[i, column] *= factor
