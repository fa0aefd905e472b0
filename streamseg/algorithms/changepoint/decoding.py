"""Minimum Bayes risk decoding, which is more stable than the single most probable segmentation."""

import math

import numpy as np

from streamseg.algorithms.arrays import Indices, Matrix
from streamseg.algorithms.changepoint.partitioning import compute_pairwise_sums, partition
from streamseg.jit import kernel

TEMPERATURE = 1.1
SAME_SEGMENT_THRESHOLD = 0.41  # the probability above which two rows belong in one segment


def decode_minimum_risk(costs: Matrix, min_length: int) -> Indices:
    """Return the edges that maximise the expected agreement on which pairs of rows share a segment."""
    marginals = compute_segment_marginals(costs / TEMPERATURE, min_length)[0]
    # Rows i and i - lag share a segment if it ends at or after i and starts at or before i - lag.
    same_segment = marginals[:, ::-1].cumsum(axis=1)[:, ::-1]
    for row in range(len(same_segment) - 2, -1, -1):
        same_segment[row, :-1] += same_segment[row + 1, 1:]
    risk = SAME_SEGMENT_THRESHOLD - same_segment
    risk[:, 0] = 0
    return partition(compute_pairwise_sums(risk), 0, min_length)


def compute_segment_marginals(costs: Matrix, min_length: int) -> tuple[Matrix, float]:
    """Return each segment's marginal probability, and the log partition function.

    A segmentation has probability proportional to exp(-total cost). This is the forward-backward algorithm.
    """
    row_count, lags = len(costs), np.arange(costs.shape[1])
    starts = np.arange(row_count)[:, None] - lags
    log_forward, log_backward = np.zeros(row_count + 1), np.zeros(row_count + 1)
    _run_forward_pass(costs, int(min_length), log_forward)
    _run_forward_pass(
        costs[np.minimum(row_count - 1 - starts, row_count - 1), lags], int(min_length), log_backward
    )
    log_marginals = log_forward[np.maximum(starts, 0)] - costs + log_backward[-2::-1, None] - log_forward[-1]
    log_marginals[(starts < 0) | (lags + 1 < min_length)] = -np.inf
    return np.exp(log_marginals), float(log_forward[-1])


@kernel
def _run_forward_pass(costs: Matrix, min_length: int, log_totals: Matrix) -> None:
    for end in range(1, len(log_totals)):
        max_length, max_term, total = min(end, costs.shape[1]), -math.inf, 0.0
        for length in range(min_length, max_length + 1):
            max_term = max(max_term, log_totals[end - length] - costs[end - 1, length - 1])
        for length in range(min_length, max_length + 1):
            total += math.exp(log_totals[end - length] - costs[end - 1, length - 1] - max_term)
        log_totals[end] = max_term + math.log(total) if max_term > -math.inf else max_term
