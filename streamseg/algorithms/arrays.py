"""Array types and row operations shared by CDMS and the change-point model."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
Indices = NDArray[np.int64]

EPSILON = 1e-12


def normalize_rows(rows: Matrix) -> Matrix:
    scaled: Matrix = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), EPSILON)
    return scaled


def find_run_edges(labels: Indices) -> Indices:
    """Return the start index of each run of equal labels, followed by `len(labels)`."""
    return np.concatenate(([0], np.flatnonzero(np.diff(labels)) + 1, [len(labels)]))


def compute_run_means(rows: Matrix, edges: Indices) -> Matrix:
    means: Matrix = np.add.reduceat(rows, edges[:-1]) / np.diff(edges)[:, None]
    return means


def compute_squared_distances(rows: Matrix, others: Matrix) -> Matrix:
    """Return a (len(rows), len(others)) matrix, so one of the two must be short."""
    squared_norms = np.einsum("ij,ij->i", rows, rows)[:, None] + np.einsum("ij,ij->i", others, others)
    distances: Matrix = np.maximum(squared_norms - 2 * rows @ others.T, 0)
    return distances


def sort_labels_by_first_index(labels: Indices) -> Indices:
    """Renumber labels from 0 in order of first appearance."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def sample_farthest_points(rows: Matrix, count: int) -> Indices:
    """Return the sorted indices of at most `count` rows, chosen by farthest-point sampling."""
    squared_norms = np.einsum("ij,ij->i", rows, rows)
    min_distances = np.full(len(rows), np.inf)
    indices = []
    for _ in range(min(count, len(rows))):
        indices.append(farthest := int(min_distances.argmax()))
        min_distances = np.minimum(
            min_distances, squared_norms - 2 * (rows @ rows[farthest]) + squared_norms[farthest]
        )
    return np.unique(np.array(indices, np.int64))
