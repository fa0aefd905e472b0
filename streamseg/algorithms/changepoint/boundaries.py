"""Segmentation into a given number of labels, and refinement of boundaries to frame precision."""

from collections.abc import Callable

import numpy as np

from streamseg.algorithms.arrays import Indices, Matrix
from streamseg.algorithms.changepoint.costs import compute_length_penalty
from streamseg.algorithms.changepoint.grouping import merge_smallest_groups
from streamseg.algorithms.changepoint.partitioning import partition

# The weight of the length penalty. Without it, the labels go to the phases of one high-variance activity.
LENGTH_PENALTY_WEIGHT = 6.0
BISECTION_STEPS = 16

Grouping = Callable[[Indices], Indices]


def segment_with_count(
    costs: Matrix, embedding: Matrix, min_length: int, count: int, assign_labels: Grouping
) -> tuple[Indices, Indices]:
    """Return segment edges and labels, with `count` distinct labels. A label can recur."""
    costs = costs + LENGTH_PENALTY_WEIGHT * compute_length_penalty(costs.shape[1])
    # If there are fewer than `count` activities, similar segments get different labels.
    result = _search_penalty(costs, min_length, count, assign_labels) or _search_penalty(
        costs, min_length, count, _assign_distinct_labels
    )
    edges, labels = result or (np.arange(count + 1) * len(costs) // count, np.arange(count))
    return edges, merge_smallest_groups(embedding, edges, labels, count)


def refine_boundaries(frames: Matrix, edges: Indices, radius: int, min_length: int) -> Indices:
    """Move each inner edge, by at most `radius` frames, to the best split between the two local means."""
    edges = edges.copy()
    for index in range(1, len(edges) - 1):
        before, edge, after = edges[index - 1 : index + 2]
        first, last = max(before + min_length, edge - radius), min(after - min_length, edge + radius)
        left = frames[max(before, edge - radius) : edge].mean(axis=0)
        right = frames[edge : min(after, edge + radius)].mean(axis=0)
        discriminant = (frames[first:last] - (left + right) / 2) @ (right - left)
        edges[index] = first + np.append(0, discriminant.cumsum()).argmin()
    return edges


def _search_penalty(
    costs: Matrix, min_length: int, count: int, assign_labels: Grouping
) -> tuple[Indices, Indices] | None:
    """Bisect the segment penalty to find the smallest group count that is at least `count`."""
    high = 2 * float(np.ptp(costs))
    low, result = -high, None
    for _ in range(BISECTION_STEPS):
        penalty = (low + high) / 2
        edges = partition(costs, penalty, min_length)
        labels = assign_labels(edges)
        if labels.max() + 1 < count:
            high = penalty
            continue
        low, result = penalty, (edges, labels)
        if labels.max() + 1 == count:
            break
    return result


def _assign_distinct_labels(edges: Indices) -> Indices:
    return np.arange(len(edges) - 1)
