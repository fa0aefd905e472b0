"""The DTW recurrence and the kernels that call it. Callers validate the arguments.

Costs come from the frames' differences, never from `|a|² + |b|² - 2ab`, which cancels on nearly equal
frames. They share one file because numba's cache does not follow calls into another.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamseg.algorithms.validation import Floats
from streamseg.jit import kernel

# Rounding must never raise a lower bound above the distance that it bounds.
ROUNDING_MARGIN = 1.0001


@kernel
def _select_min(x: float, y: float) -> float:
    return x if x < y else y  # one instruction, unlike min()


@kernel
def compute_dtw_cost(a: Floats, b: Floats, radii: Floats, limit: float, table: Floats) -> float:
    """Return the cost of the cheapest warping path, or infinity once it must exceed `limit`.

    a: (N, D). b: (M, D). radii: (N,), subtracted from each cost of that frame of `a`, or empty.
    table: (1, M) of scratch, or (N + 3, M) to keep every cumulative cost.
    Four rows advance together: each frame of `b` is loaded once for four costs, and the four chains of
    additions overlap. NaN or infinity in any frame gives a result that is not finite.
    """
    rows, columns, dims = a.shape[0], b.shape[0], a.shape[1]
    keeps_table, has_radii = table.shape[0] > 1, radii.shape[0] > 0
    for j in range(columns):
        table[0, j] = np.inf
    left0 = left1 = left2 = left3 = np.inf
    for i in range(0, rows, 4):
        i1, i2, i3 = min(i + 1, rows - 1), min(i + 2, rows - 1), min(i + 3, rows - 1)
        above, below = (max(i - 1, 0), i + 3) if keeps_table else (0, 0)
        left0 = left1 = left2 = left3 = row_minimum = np.inf
        diagonal = 0.0 if i == 0 else np.inf
        for j in range(columns):
            value = b[j, 0]
            d0, d1, d2, d3 = a[i, 0] - value, a[i1, 0] - value, a[i2, 0] - value, a[i3, 0] - value
            if dims == 1:
                c0, c1, c2, c3 = abs(d0), abs(d1), abs(d2), abs(d3)
            else:
                c0 = c1 = c2 = c3 = a.dtype.type(0)
                for k in range(dims):
                    value = b[j, k]
                    d0, d1, d2, d3 = a[i, k] - value, a[i1, k] - value, a[i2, k] - value, a[i3, k] - value
                    c0, c1, c2, c3 = c0 + d0 * d0, c1 + d1 * d1, c2 + d2 * d2, c3 + d3 * d3
                c0, c1, c2, c3 = math.sqrt(c0), math.sqrt(c1), math.sqrt(c2), math.sqrt(c3)
            if has_radii:
                c0, c1 = c0 - _select_min(c0, radii[i]), c1 - _select_min(c1, radii[i1])
                c2, c3 = c2 - _select_min(c2, radii[i2]), c3 - _select_min(c3, radii[i3])
            up = table[above, j]
            new0 = c0 + _select_min(_select_min(up, diagonal), left0)
            new1 = c1 + _select_min(_select_min(left0, left1), new0)
            new2 = c2 + _select_min(_select_min(left1, left2), new1)
            new3 = c3 + _select_min(_select_min(left2, left3), new2)
            diagonal, left0, left1, left2, left3 = up, new0, new1, new2, new3
            table[below, j] = new3
            if keeps_table:
                table[i, j], table[i + 1, j], table[i + 2, j] = new0, new1, new2
            row_minimum = _select_min(row_minimum, new3)
        if i + 4 < rows and row_minimum > limit:
            return np.inf
    return (left3, left0, left1, left2)[rows % 4]


@kernel
def find_closest_costs(
    levels: Floats,
    radii: Floats,
    starts: NDArray[np.int64],
    candidates: Floats,
    order: NDArray[np.int64],
    bounds: Floats,
    best: Floats,
    costs: Floats,
) -> int:
    """Write to `costs` the DTW cost of every candidate that may be among the `len(best)` closest.

    levels: the query from coarse to fine, end to end; level n is `starts[n]:starts[n + 1]`, and the last
    is the query itself. radii: the query's maximum deviation from each row of `levels`.
    order: the candidates by ascending lower bound. `best` and `costs` must be filled with infinity.
    Returns the number of candidates that were not pruned.
    """
    compared_count = 0
    table = np.empty((1, candidates.shape[1]))
    for index in order:
        limit = best[-1] * ROUNDING_MARGIN
        cost = bounds[index]
        if cost > limit:
            break
        for level in range(len(starts) - 1):
            start, end = starts[level], starts[level + 1]
            compared_count += end == len(levels)
            cost = compute_dtw_cost(levels[start:end], candidates[index], radii[start:end], limit, table)
            if cost > limit:
                break
        if cost > limit:
            continue
        costs[index] = cost
        for rank in range(len(best)):
            if cost < best[rank]:
                best[rank], cost = cost, best[rank]
    return compared_count


@kernel
def sum_distances(centre: Floats, radius: float, candidates: Floats, sums: Floats) -> None:
    """Write to `sums` the total distance from each candidate's frames to the ball (`centre`, `radius`)."""
    for index in range(candidates.shape[0]):
        total = 0.0
        for j in range(candidates.shape[1]):
            square = np.float32(0)
            for k in range(candidates.shape[2]):
                difference = candidates[index, j, k] - centre[k]
                square += difference * difference
            distance = math.sqrt(square)
            total += distance - _select_min(radius, distance)
        sums[index] = total


@kernel
def compute_all_costs(sequences: Floats, centroids: Floats, costs: Floats) -> None:
    """Write the DTW cost of each of (Q, N, D) sequences to each of (K, M, D) centroids into (Q, K)."""
    table, no_radii = np.empty((1, centroids.shape[1])), np.empty(0, np.float32)
    for q in range(sequences.shape[0]):
        for c in range(centroids.shape[0]):
            costs[q, c] = compute_dtw_cost(sequences[q], centroids[c], no_radii, np.inf, table)


@kernel
def sum_along_paths(
    sequences: Floats, weights: Floats, centroid: Floats, sums: Floats, totals: Floats
) -> None:
    """Add each sequence's weighted frames to the centroid's regions that its warping path pairs them with.

    sequences: (Q, N, D). weights: (Q,). centroid and sums: (M, D). totals: (M,), the weight in each sum.
    """
    table, no_radii = np.empty((sequences.shape[1] + 3, centroid.shape[0])), np.empty(0, np.float32)
    for q in range(sequences.shape[0]):
        if weights[q] == 0:
            continue
        compute_dtw_cost(sequences[q], centroid, no_radii, np.inf, table)
        i, j = sequences.shape[1] - 1, centroid.shape[0] - 1
        while i >= 0 and j >= 0:
            totals[j] += weights[q]
            for k in range(centroid.shape[1]):
                sums[j, k] += weights[q] * sequences[q, i, k]
            up = table[i - 1, j] if i > 0 else np.inf
            left = table[i, j - 1] if j > 0 else np.inf
            diagonal = table[i - 1, j - 1] if i > 0 and j > 0 else np.inf
            if diagonal <= up and diagonal <= left:
                i, j = i - 1, j - 1
            elif up <= left:
                i -= 1
            else:
                j -= 1
