"""Preprocessing for `resegment`: temporal pooling, and a projection that emphasises persistent changes."""

import numpy as np

from streamseg.algorithms.arrays import (
    EPSILON,
    Indices,
    Matrix,
    compute_run_means,
    normalize_rows,
    sample_farthest_points,
)

DEFAULT_STRIDE = 3  # the default number of frames pooled into a row
MIN_ROW_COUNT = 32  # pooling leaves at least this many rows
TARGET_ROW_COUNT = 300  # above this, slowly changing frames are pooled further...
MAX_STEP_FRACTION = 0.05  # ...while the squared step between rows is at most this fraction of a random pair's
MAX_DIMENSIONS = 48
MOTION_LAG_ROWS = 4  # change over this many rows counts as motion within an activity
RIDGE = 0.1  # limits the whitening gain of a static direction
AUTOCORRELATION_EXPONENT = 0.75  # the exponent of a direction's autocorrelation in its weight
CONSTANT_COLUMN = 0.4  # appended by `project_to_sphere`; a typical row has norm 1


def compute_pooling_edges(frames: Matrix, min_length: int, segment_count: int) -> Indices:
    """Return the edges of the runs of frames to average, with enough rows for `segment_count` segments."""
    stride = max(
        1, min(DEFAULT_STRIDE, min_length, len(frames) // MIN_ROW_COUNT), min_length // MIN_ROW_COUNT
    )
    dispersion = 2 * frames.var(axis=0).sum()
    while len(frames) > TARGET_ROW_COUNT * stride:
        steps = np.diff(frames[:: stride + 1], axis=0)
        if np.square(steps).sum() / len(steps) > MAX_STEP_FRACTION * dispersion:
            break
        stride += 1 + stride // 4
    stride = min(stride, len(frames) // segment_count - min_length + 1)
    rows = len(frames) // stride
    return np.arange(rows + 1) * len(frames) // rows


def fit_slow_feature_projection(frames: Matrix, edges: Indices) -> Matrix:
    """Return a projection that attenuates the directions in which centred `frames` vary quickly.

    As in slow feature analysis: those directions hold noise and motion within an activity, and the
    remaining ones distinguish activities.
    """
    projection = _compute_principal_axes(frames, edges)
    reduced = frames @ projection

    lag = max(1, min(MOTION_LAG_ROWS * edges[1], len(frames) // 8))
    # Steps are normalised, so that the few that cross a boundary have little weight.
    steps = normalize_rows(reduced[lag:] - reduced[:-lag])
    eigenvalues, eigenvectors = np.linalg.eigh(steps.T @ steps)
    whitening = eigenvectors / np.sqrt(eigenvalues + RIDGE * eigenvalues.mean() + EPSILON)

    # Whitening retains white noise, so weight each direction by its lag-1 autocorrelation.
    pooled = compute_run_means(reduced, edges) @ whitening
    eigenvalues, eigenvectors = np.linalg.eigh(pooled.T @ pooled)
    pooled = pooled @ eigenvectors
    autocorrelation = np.maximum(
        (pooled[1:] * pooled[:-1]).sum(axis=0) / (np.abs(eigenvalues) + EPSILON), 0.05
    )
    whitening = whitening @ (eigenvectors * autocorrelation**AUTOCORRELATION_EXPONENT)

    rms_norm = np.sqrt(np.square(reduced @ whitening).sum(axis=1).mean())
    scaled: Matrix = projection @ whitening / max(rms_norm, EPSILON)
    return scaled


def project_to_sphere(rows: Matrix) -> Matrix:
    """Normalise rows, so that no outlier dominates. A constant column keeps small rows close together."""
    return normalize_rows(np.hstack([rows, np.full((len(rows), 1), CONSTANT_COLUMN)]))


def _compute_principal_axes(frames: Matrix, edges: Indices) -> Matrix:
    """Return the principal axes of a farthest-point sample, with column variances partly equalised."""
    dispersion = frames.std(axis=0)
    weights = 1 / (dispersion + dispersion.mean() / 2)
    pooled = compute_run_means(frames, edges) * weights
    sample = pooled[sample_farthest_points(pooled, 2 * MAX_DIMENSIONS)]
    eigenvalues, eigenvectors = np.linalg.eigh(sample @ sample.T)
    leading = eigenvectors[:, eigenvalues >= 1e-9 * eigenvalues[-1]][:, -MAX_DIMENSIONS:]
    directions: Matrix = (normalize_rows(leading.T @ sample) * weights).T
    return directions
