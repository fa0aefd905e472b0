"""Segment costs of the semi-Markov model: a weighted sum of segment features.

Tables are indexed by (last row, length - 1). No feature depends on the input's scale or dimension.
"""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files

import numpy as np

from streamseg.algorithms.arrays import EPSILON, Matrix
from streamseg.algorithms.changepoint.grouping import compute_residuals
from streamseg.algorithms.changepoint.motion import BoundaryMotion, compute_separations
from streamseg.algorithms.changepoint.partitioning import (
    MAX_SEGMENT_ROWS,
    compute_lag_distances,
    compute_pairwise_sums,
    partition,
)

REST_FEATURES = ("end_speed", "end_distance_to_mean", "displacement", "end_asymmetry")

# Noise as a fraction of within-segment variance: rows are dynamic below this range and static above it.
STATIC_NOISE_RANGE = (0.65, 0.8)
LARGE_CHANGE_RANGE = (0.15, 0.22)  # the fraction of total variance that is within segments
STATIC_PENALTY = 7.5
STATIC_LENGTH_PENALTY_WEIGHT = 6.0
TYPICAL_LENGTH_FRACTION = 0.2  # of the span; it only sets the offset of the length penalty
PRELIMINARY_PENALTY = 10.0
MIN_VARIANCE = 0.03  # prevents a row that straddles an abrupt change from becoming a segment
KERNEL_WIDTH = 0.5
ASYMMETRY_OFFSETS = (2, 3, 4)
WINDOW_ROWS = (2, 5, 10)


@cache
def load_weights() -> dict[str, float]:
    """Return the negative log odds for each unit of a feature. tests/training/changepoint.py fits them."""
    with files(__package__).joinpath("weights.npz").open("rb") as file, np.load(file) as arrays:
        return {name: float(weight) for name, weight in arrays.items()}


def compute_segment_costs(
    embedding: Matrix, pooled: Matrix, motion: BoundaryMotion, min_length: int, rest: float
) -> Matrix:
    """Return the cost of every candidate segment. `rest` scales the weights of `REST_FEATURES`."""
    dynamic_costs, weights = np.zeros((1, 1)), load_weights()
    for name, feature in compute_segment_features(embedding, pooled, motion, min_length):
        dynamic_costs = dynamic_costs + weights[name] * (rest if name in REST_FEATURES else 1) * feature
    # A change much larger than all motion must count, even if the projection has attenuated it.
    input_scatter, within_fraction = _compute_scatter(
        pooled / np.sqrt(pooled.var(axis=0).sum() + EPSILON), min_length
    )
    dynamic_costs += np.interp(within_fraction, LARGE_CHANGE_RANGE, (1, 0)) * input_scatter
    # Where rows vary only by noise, the motion features are uninformative, so only scatter is used.
    scatter, variance = _compute_scatter(embedding, min_length)
    static_costs = (
        scatter + STATIC_PENALTY + STATIC_LENGTH_PENALTY_WEIGHT * compute_length_penalty(scatter.shape[1])
    )
    noise = np.median(np.square(np.diff(embedding, axis=0)).sum(axis=1)) / 2
    static_weight = np.interp((noise + MIN_VARIANCE) / variance, STATIC_NOISE_RANGE, (0, 1))
    costs: Matrix = dynamic_costs + static_weight * (static_costs - dynamic_costs)
    return costs


def compute_length_penalty(span: int) -> Matrix:
    """Return log(typical length / length) for each length up to `span`."""
    penalties: Matrix = np.log(TYPICAL_LENGTH_FRACTION * span / np.arange(1, span + 1))[None]
    return penalties


def compute_segment_features(
    embedding: Matrix, pooled: Matrix, motion: BoundaryMotion, min_length: int
) -> Iterator[tuple[str, Matrix]]:
    """Yield each feature's name and its values, broadcastable to a table, one at a time to save memory.

    `pooled` holds the centred input rows.
    """
    max_length = _get_max_length(min_length)
    embedding_distances = compute_lag_distances(embedding, max_length)
    input_distances = compute_lag_distances(pooled, max_length) / (
        2 * np.square(pooled).sum(axis=1).mean() + EPSILON
    )
    span = input_distances.shape[1]
    lengths = np.arange(1.0, span + 1)[None]
    yield "bias", np.ones((1, 1))
    yield "log_span", np.full((1, 1), np.log(span / 100))
    yield "log_length", np.log(lengths / 20)
    yield "inverse_length", 3 / lengths

    yield "scatter", _compute_scatter(embedding, min_length)[0] / 10
    row_weight = _compute_row_weight(span) / 10
    kernel_distances = 1 - np.exp(-embedding_distances / KERNEL_WIDTH)
    yield "kernel_scatter", row_weight * compute_pairwise_sums(kernel_distances) / lengths
    del kernel_distances

    # A complete action has a large extent and a small net displacement; a single phase does not.
    extent = compute_pairwise_sums(input_distances) / lengths**2
    yield "extent", np.sqrt(extent)
    yield "log_extent", np.log(extent + 0.02)
    # The Gaussian negative log likelihood of a segment that has its own variance.
    yield "log_variance", lengths * np.log(extent + 0.05) / 10
    yield "displacement", np.sqrt(input_distances / (extent + 0.05))

    offsets = np.linalg.norm(pooled, axis=1)
    for name, values in (
        ("end_speed", _compute_log_z_scores(motion.speed)),
        ("end_distance_to_mean", _compute_log_z_scores(offsets[1:] + offsets[:-1])),
        ("end_asymmetry", _compute_asymmetry(input_distances)),
        ("end_step", _compute_log_z_scores(np.sqrt(input_distances[1:, 1]))),
        ("end_separation", compute_separations(embedding_distances)),
        ("end_frame_separation", motion.separation),
        ("end_projected_separation", motion.projected_separation),
        ("end_jump", motion.jump),
        ("end_projected_jump", motion.projected_jump),
        *_compute_window_distances(input_distances),
    ):
        yield name, np.append(values, 0)[:, None]


def _get_max_length(min_length: int) -> int:
    return max(MAX_SEGMENT_ROWS, 2 * min_length)


def _compute_row_weight(span: int) -> float:
    """More rows give more spurious differences, so each row's weight decreases with `span`."""
    return float((span / 100) ** -0.25)


def _compute_scatter(embedding: Matrix, min_length: int) -> tuple[Matrix, float]:
    """Return each segment's scatter divided by the within-segment variance, and that variance.

    The variance is estimated from a preliminary segmentation.
    """
    scatter = compute_pairwise_sums(compute_lag_distances(embedding, _get_max_length(min_length)))
    span = scatter.shape[1]
    scatter *= _compute_row_weight(span) / np.arange(1, span + 1)
    variance = (embedding.var(axis=0).sum() + MIN_VARIANCE) / 2
    for _ in range(3):
        edges = partition(scatter, variance * PRELIMINARY_PENALTY, min_length)
        residual_sum = np.square(compute_residuals(embedding, edges)).sum()
        variance = residual_sum / max(len(embedding) - len(edges) + 1, 1) + MIN_VARIANCE
    return scatter / variance, float(variance)


def _compute_asymmetry(pairs: Matrix) -> Matrix:
    """For each row but the last, the mean distance between rows at equal offsets before and after its end."""
    before, offsets = np.arange(len(pairs) - 1), np.array(ASYMMETRY_OFFSETS)[:, None]
    later = np.minimum(before + offsets, len(pairs) - 1)
    distances: Matrix = np.sqrt(pairs[later, later - np.maximum(before + 1 - offsets, 0)]).mean(axis=0)
    return distances


def _compute_window_distances(pairs: Matrix) -> Iterator[tuple[str, Matrix]]:
    """For each row but the last, the mean distance across and within the windows on each side of its end."""
    sums, before = compute_pairwise_sums(np.sqrt(pairs[:, : 2 * max(WINDOW_ROWS)])), np.arange(len(pairs) - 1)
    for width in WINDOW_ROWS:
        left_size, right_size = np.minimum(before + 1, width), np.minimum(len(pairs) - 1 - before, width)
        last = before + right_size
        left, right = sums[before, left_size - 1], sums[last, right_size - 1]
        across = sums[last, left_size + right_size - 1] - left - right
        yield f"end_distance_across_{width}", across / (left_size * right_size)
        yield f"end_distance_within_{width}", left / left_size**2 + right / right_size**2


def _compute_log_z_scores(values: Matrix) -> Matrix:
    logs = np.log(values + 0.1 * values.mean() + EPSILON)
    # The minimum standard deviation avoids amplifying the noise of a nearly constant signal.
    scores: Matrix = np.clip((logs - logs.mean()) / max(logs.std(), 0.1), -2.5, 2.5)
    return scores
