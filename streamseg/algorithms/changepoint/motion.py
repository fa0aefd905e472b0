"""Frame-level motion at each boundary between pooled rows, which pooling would otherwise average out."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamseg.algorithms.arrays import EPSILON, Indices, Matrix
from streamseg.algorithms.changepoint.partitioning import compute_lag_distances
from streamseg.algorithms.preprocessing import project_to_sphere

MEDIAN_RADIUS_FRAMES = 3
SEPARATION_ROWS = 10


class BoundaryMotion(NamedTuple):
    """One value for each pair of consecutive pooled rows."""

    speed: Matrix
    """The median-filtered step between frames, without the spikes of edits and dropped frames."""
    jump: Matrix
    """The log ratio of the largest adjacent step to that median."""
    projected_jump: Matrix
    """The same ratio after the slow-feature projection, which attenuates steps within an activity."""
    separation: Matrix
    """The minimum distance between nearby frames on either side, relative to that of a random pair."""
    projected_separation: Matrix
    """The same minimum distance after the projection."""


def compute_boundary_motion(frames: Matrix, projected: Matrix, pool_edges: Indices) -> BoundaryMotion:
    indices = pool_edges[1:-1] - 1
    speed, jump = _compute_speed_and_jump(frames)
    return BoundaryMotion(
        speed[indices],
        jump[indices],
        _compute_speed_and_jump(projected)[1][indices],
        _compute_frame_separations(frames)[indices] / np.sqrt(2 * frames.var(axis=0).sum() + EPSILON),
        _compute_frame_separations(project_to_sphere(projected))[indices],
    )


def compute_separations(pairs: Matrix) -> Matrix:
    """For each row but the last, the minimum distance between nearby rows before and after its end."""
    min_distances = np.full(len(pairs) - 1, np.inf)
    for offset in range(min(SEPARATION_ROWS, len(min_distances))):
        distances = pairs[offset + 1 :, offset + 1 : offset + 1 + SEPARATION_ROWS].min(axis=1)
        min_distances[: len(distances)] = np.minimum(min_distances[: len(distances)], distances)
    separations: Matrix = np.sqrt(min_distances)
    return separations


def _compute_frame_separations(frames: Matrix) -> Matrix:
    return _get_windows(compute_separations(compute_lag_distances(frames, 2 * SEPARATION_ROWS)), 1).max(
        axis=1
    )


def _compute_speed_and_jump(frames: Matrix) -> tuple[Matrix, Matrix]:
    steps = np.linalg.norm(np.diff(frames, axis=0), axis=1)
    # Importing scipy.ndimage.median_filter would add about 0.3 s of CPU time to every run.
    speed = np.median(_get_windows(steps, MEDIAN_RADIUS_FRAMES), axis=1)
    offset = 0.1 * steps.mean() + EPSILON
    return speed, _get_windows(np.log((steps + offset) / (speed + offset)), 1).max(axis=1)


def _get_windows(values: Matrix, radius: int) -> Matrix:
    return sliding_window_view(np.pad(values, radius, "edge"), 2 * radius + 1)
