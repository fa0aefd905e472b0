"""The k-way normalised cut (Shi and Malik) of an affinity that is given as a thin factor."""

import numpy as np
lazy from scipy.cluster.vq import kmeans, vq  # type: ignore[import-untyped]

from streamseg.algorithms.arrays import Indices, Matrix, normalize_rows
from streamseg.algorithms.cdms.embedding import compute_spectral_embedding

KMEANS_RESTARTS = 30
MIN_SINGULAR_VALUE = 1e-6  # the largest is 1; below this an eigenvector is rounding error


def compute_normalized_cut(factor: Matrix, cluster_count: int) -> Indices:
    """Partition the graph whose affinity is `factor @ factor.T` into `cluster_count` non-empty clusters."""
    embedding = compute_spectral_embedding(factor, cluster_count)
    singular_values = np.linalg.norm(embedding, axis=0)
    is_significant = singular_values > MIN_SINGULAR_VALUE
    rows = normalize_rows(embedding[:, is_significant] / singular_values[is_significant])
    centroids, _ = kmeans(rows, cluster_count, iter=KMEANS_RESTARTS, rng=0)
    nearest, distances = vq(rows, centroids)
    labels: Indices = nearest.astype(np.int64)
    # `kmeans` drops empty clusters. Each takes the farthest row of the largest cluster.
    for label in np.setdiff1d(np.arange(cluster_count), labels):
        members = np.flatnonzero(labels == np.bincount(labels).argmax())
        labels[members[distances[members].argmax()]] = label
    return labels
