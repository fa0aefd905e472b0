"""The change-point model's dynamic programming against exhaustive enumeration."""

from itertools import combinations, pairwise

import numpy as np
import pytest

from streamseg.algorithms.changepoint.decoding import (
    SAME_SEGMENT_THRESHOLD,
    TEMPERATURE,
    compute_segment_marginals,
    decode_minimum_risk,
)
from streamseg.algorithms.changepoint.partitioning import (
    compute_lag_distances,
    compute_pairwise_sums,
    partition,
)

ALL_EDGES = [(0, *inner, 11) for count in range(11) for inner in combinations(range(1, 11), count)]


def compute_scatter(rows):
    return np.sum((rows - rows.mean(axis=0)) ** 2)


def compute_scatter_table(rows, span):
    sums = compute_pairwise_sums(compute_lag_distances(rows, span))
    return sums / np.arange(1, sums.shape[1] + 1)


def test_the_scatter_table_is_correct_across_blocks():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 3))
    table = compute_scatter_table(rows, 256)
    for last in rng.integers(600, size=200):
        lag = rng.integers(min(last + 1, 256))
        assert table[last, lag] == pytest.approx(compute_scatter(rows[last - lag : last + 1]), abs=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_the_partition_has_the_minimum_cost(seed):
    rows, min_length = np.random.default_rng(seed).normal(size=(11, 2)).cumsum(axis=0), 1 + seed % 3
    allowed = [edges for edges in ALL_EDGES if min(np.diff(edges)) >= min_length]
    best = min(allowed, key=lambda edges: sum(compute_scatter(rows[a:b]) + 2 for a, b in pairwise(edges)))
    assert tuple(partition(compute_scatter_table(rows, 256), 2, min_length)) == best


@pytest.mark.parametrize(("min_length", "span"), [(1, 11), (2, 11), (3, 6), (2, 4)])
def test_marginals_and_decoding_agree_with_enumeration(min_length, span):
    costs = np.random.default_rng(span).normal(size=(11, span))
    segmentations = [
        np.array(edges)
        for edges in ALL_EDGES
        if min_length <= min(np.diff(edges)) <= max(np.diff(edges)) <= span
    ]
    table_indices = [(edges[1:] - 1, np.diff(edges) - 1) for edges in segmentations]
    weights = np.exp([-costs[index].sum() / TEMPERATURE for index in table_indices])
    expected = np.zeros_like(costs)
    for index, probability in zip(table_indices, weights / weights.sum(), strict=True):
        expected[index] += probability
    marginals, log_partition = compute_segment_marginals(costs / TEMPERATURE, min_length)
    np.testing.assert_allclose(marginals, expected, atol=1e-9)
    assert log_partition == pytest.approx(np.log(weights.sum()))

    segment_ids = np.array([np.repeat(edges[1:], np.diff(edges)) for edges in segmentations])
    same_segment = segment_ids[:, :, None] == segment_ids[:, None]
    gains = np.tensordot(
        same_segment, np.average(same_segment, axis=0, weights=weights) - SAME_SEGMENT_THRESHOLD
    )
    np.testing.assert_array_equal(decode_minimum_risk(costs, min_length), segmentations[gains.argmax()])
