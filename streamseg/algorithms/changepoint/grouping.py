"""Clustering of segments into activities."""

import numpy as np

from streamseg.algorithms.arrays import EPSILON, Indices, Matrix, compute_run_means

MAX_RELATIVE_DISTANCE = 0.25  # for one activity: the squared distance between means, over the scatter
NOISE_MARGIN = 1.1


def compute_residuals(rows: Matrix, edges: Indices) -> Matrix:
    """Return each row minus the mean of its segment."""
    differences: Matrix = rows - np.repeat(compute_run_means(rows, edges), np.diff(edges), axis=0)
    return differences


def group_segments(embedding: Matrix, features: Matrix, edges: Indices, least_change: float) -> Indices:
    """Return a label for each segment. Longest first, each joins the most similar group or starts a new one.

    A group qualifies if its mean embedding is close relative to the variance within the two, or if its
    mean features differ by no more than noise or `least_change`.
    """
    sizes = np.diff(edges).astype(float)
    variances = compute_run_means(
        np.square(compute_residuals(embedding, edges)).sum(axis=1, keepdims=True), edges
    )
    # One row for each segment: mean embedding, mean features and variance. A group averages its rows.
    segments = np.hstack([compute_run_means(embedding, edges), compute_run_means(features, edges), variances])
    width, noise = embedding.shape[1], estimate_noise_bound(features, edges)
    groups, weights = np.zeros_like(segments), np.zeros_like(sizes)
    labels, count = np.zeros(len(sizes), np.int64), 0
    for index in np.argsort(-sizes, kind="stable"):
        segment, size = segments[index], sizes[index]
        distances = np.square(groups[:count] - segment)
        embedding_threshold = MAX_RELATIVE_DISTANCE * (groups[:count, -1] + segment[-1]) / 2
        feature_threshold = np.maximum(noise * (1 / size + 1 / weights[:count]), least_change**2)
        dissimilarity = np.minimum(
            distances[:, :width].sum(axis=1) / (embedding_threshold + EPSILON),
            distances[:, width:-1].sum(axis=1) / (feature_threshold + EPSILON),
        )
        label = labels[index] = np.append(dissimilarity, 1).argmin()
        count = max(count, int(label) + 1)
        weights[label] += size
        groups[label] += (segment - groups[label]) * size / weights[label]
    return labels


def merge_smallest_groups(embedding: Matrix, edges: Indices, labels: Indices, count: int) -> Indices:
    """Merge the smallest group into its nearest until `count` groups remain."""
    labels, sizes = labels.copy(), np.bincount(labels, np.diff(edges))
    sums = np.zeros((len(sizes), embedding.shape[1]))
    np.add.at(sums, labels, np.add.reduceat(embedding, edges[:-1]))
    remaining = list(range(len(sizes)))
    while len(remaining) > count:
        smallest = remaining.pop(sizes[remaining].argmin())
        distances = np.square(
            sums[remaining] / sizes[remaining, None] - sums[smallest] / sizes[smallest]
        ).sum(axis=1)
        nearest = labels[labels == smallest] = remaining[distances.argmin()]
        sums[nearest] += sums[smallest]
        sizes[nearest] += sizes[smallest]
    return labels


def estimate_noise_bound(features: Matrix, edges: Indices) -> float:
    """Return a squared norm that one row's noise rarely exceeds, even for the best-fitting segmentation."""
    # Second differences within a segment retain the noise and remove most smooth motion.
    segment_ids = np.repeat(edges[:-1], np.diff(edges))
    differences = np.diff(features, 2, axis=0)[segment_ids[2:] == segment_ids[:-2]] / np.sqrt(6)
    if not len(differences):
        return 0.0
    variance = np.square(differences).sum() / len(differences)
    # Estimates the noise's effective dimension from the inner products of distant rows.
    overlap = np.square(
        np.einsum("ij,ij->i", differences, np.roll(differences, len(differences) // 2, axis=0))
    ).mean()
    tail = 2 * np.log(len(features)) * overlap / (variance**2 + EPSILON**2)
    # Laurent and Massart's bound on a chi-squared variable.
    return float(NOISE_MARGIN * variance * (1 + 2 * np.sqrt(tail) + 2 * tail))
