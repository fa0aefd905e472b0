"""Optimal partitioning: the minimum-cost segmentation, by dynamic programming."""

import math

import numpy as np

from streamseg.algorithms.arrays import Indices, Matrix, compute_squared_distances
from streamseg.jit import kernel

# Keeps the search linear. A longer activity is split, and its parts are merged by `grouping`.
MAX_SEGMENT_ROWS = 256


def compute_lag_distances(rows: Matrix, span: int) -> Matrix:
    """Entry (i, lag) is the squared distance between rows i and max(i - lag, 0)."""
    table = np.empty((len(rows), min(span, len(rows))))
    for first in range(0, len(rows), MAX_SEGMENT_ROWS):
        block = np.arange(first, min(first + MAX_SEGMENT_ROWS, len(rows)))[:, None]
        earliest = max(0, first - span)
        distances = compute_squared_distances(rows[block[:, 0]], rows[earliest : first + MAX_SEGMENT_ROWS])
        table[block[:, 0]] = distances[
            block - first, np.maximum(block - np.arange(table.shape[1]), 0) - earliest
        ]
    return table


def compute_pairwise_sums(pairs: Matrix) -> Matrix:
    """Entry (i, lag) sums a table of lag distances over all pairs of rows from i - lag to i.

    A sum of squared distances, divided by the row count, is the scatter of those rows about their mean.
    """
    table = pairs.cumsum(axis=1)
    for row in range(1, len(table)):
        table[row, 1:] += table[row - 1, :-1]
    return table


def partition(costs: Matrix, penalty: float, min_length: int) -> Indices:
    """Return the edges that minimise the sum of `costs[last row, length - 1] + penalty` over the segments."""
    starts = np.zeros(len(costs) + 1, np.int64)
    _find_best_starts(costs, float(penalty), int(min_length), np.zeros(len(starts)), starts)
    edges = [len(costs)]
    while edges[-1]:
        edges.append(starts[edges[-1]])
    return np.array(edges[::-1])


@kernel
def _find_best_starts(
    costs: Matrix, penalty: float, min_length: int, min_costs: Matrix, starts: Indices
) -> None:
    for end in range(1, len(min_costs)):
        min_costs[end] = math.inf
        for length in range(min_length, min(end, costs.shape[1]) + 1):
            total = min_costs[end - length] + costs[end - 1, length - 1] + penalty
            if total < min_costs[end]:
                min_costs[end], starts[end] = total, end - length
