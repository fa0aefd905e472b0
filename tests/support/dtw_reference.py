"""Direct implementations of DTW, reduction and harmonic k-means that share no code with streamseg."""

import numpy as np


def compute_dtw_path(a, b):
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    best = {(-1, -1): (0.0, [])}
    for i, j in np.ndindex(len(a), len(b)):
        predecessors = [best[cell] for cell in [(i - 1, j - 1), (i - 1, j), (i, j - 1)] if cell in best]
        cost, path = min(predecessors, key=lambda option: option[0])
        best[i, j] = (cost + np.linalg.norm(a[i] - b[j]), [*path, (i, j)])
    return best[len(a) - 1, len(b) - 1]


def compute_dtw(a, b):
    return compute_dtw_path(a, b)[0]


def compute_brute_force_dtw(a, b):
    """Enumerate every warping path, without dynamic programming."""
    suffixes = [(a[i:], b[j:]) for i, j in [(1, 1), (1, 0), (0, 1)] if a[i:] and b[j:]]
    return abs(a[0] - b[0]) + min((compute_brute_force_dtw(*suffix) for suffix in suffixes), default=0)


def reduce(sequence, regions, repeats=1):
    """Repeat the frames until the regions divide them evenly."""
    frames = np.asarray(sequence, np.float64).reshape(len(sequence), -1)
    upsampled = frames.repeat(np.multiply(repeats, regions), axis=0)
    return upsampled.reshape(regions, -1, frames.shape[1]).mean(axis=1)


def compute_distance_matrix(sequences, centroids):
    return np.array([[compute_dtw(x, c) / max(len(x), len(c)) for c in centroids] for x in sequences])


def update_centroids(sequences, centroids, outer, inner, along_path):
    """One update with the weights D^-outer / (sum of D^-inner)^2."""
    table = compute_distance_matrix(sequences, centroids)
    sums, totals = np.zeros(centroids.shape), np.zeros((*centroids.shape[:2], 1))
    for q, k in np.ndindex(table.shape):
        weight = table[q, k] ** -outer / (table[q] ** -inner).sum() ** 2
        diagonal = [(i, i) for i in range(centroids.shape[1])]
        for i, j in compute_dtw_path(sequences[q], centroids[k])[1] if along_path else diagonal:
            sums[k, j] += weight * sequences[q][i]
            totals[k, j] += weight
    return sums / totals
