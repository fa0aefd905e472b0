"""`resegment`: preprocessing, then the CDMS embedding, then the semi-Markov change-point model."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamseg.algorithms.arrays import (
    Indices,
    Matrix,
    compute_run_means,
    find_run_edges,
    sort_labels_by_first_index,
)
from streamseg.algorithms.blas import limit_blas_threads
from streamseg.algorithms.cdms.embedding import compute_embedding
from streamseg.algorithms.cdms.parameters import CdmsParameters
from streamseg.algorithms.cdms.published import PUBLISHED_PARAMETERS, cluster_codes, create_solver
from streamseg.algorithms.changepoint.boundaries import refine_boundaries, segment_with_count
from streamseg.algorithms.changepoint.costs import compute_segment_costs
from streamseg.algorithms.changepoint.decoding import decode_minimum_risk
from streamseg.algorithms.changepoint.grouping import group_segments
from streamseg.algorithms.changepoint.motion import BoundaryMotion, compute_boundary_motion
from streamseg.algorithms.changepoint.null_model import is_single_activity
from streamseg.algorithms.preprocessing import (
    compute_pooling_edges,
    fit_slow_feature_projection,
    project_to_sphere,
)
from streamseg.algorithms.recordings import Recording, validate_features, validate_source
from streamseg.algorithms.validation import require_choice, require_count, require_number
from streamseg.errors import InputError

DEFAULT_PARAMETERS = CdmsParameters()
REFINEMENT_RADIUS_ROWS = 3
BOUNDARY_COST = 4.0  # added to a segment's cost for each unit of `penalty`


def resegment(
    features: ArrayLike,
    clusters: int | None = None,
    *,
    source: Recording | Sequence[Recording] | None = None,
    shortest: int = 8,
    least_change: float = 0.0,
    method: Literal["changepoint", "cdms"] = "changepoint",
    parameters: CdmsParameters | None = None,
) -> Indices:
    """Split a sequence into activities. The same input always gives the same labels.

    Args:
        features: (frames, dims), any finite numbers, in time order.
        clusters: How many distinct labels to give; estimated if None. Constant features get one.
        source: Labelled frames to transfer from, as a (features, labels) pair or a list of pairs.
            A sample of the frames of `features` is always added to them.
        shortest: The minimum segment length in frames. It is reduced if `clusters` would not fit.
        least_change: Segments whose mean features are closer than this are one activity.
        method: "cdms" is the published algorithm. It transfers from `source` alone if one is given, and
            uses "changepoint", `shortest` and `least_change` only to estimate `clusters`.
        parameters: The model's settings. The default for "cdms" is `PUBLISHED_PARAMETERS`.

    Returns:
        (frames,) labels, counted from 0 in order of first appearance.

    Raises:
        InputError: If an argument cannot be used.
    """
    frames = validate_features(features, "features")
    require_choice(method, "method", ("changepoint", "cdms"))
    require_count(shortest, "shortest")
    require_number(least_change, "least_change", maximum=np.inf)
    if clusters is not None:
        require_count(clusters, "clusters")
        if clusters > len(frames):
            raise InputError(f"cannot make {clusters} clusters from {len(frames)} frames")
        shortest = min(shortest, len(frames) // clusters)
    if not len(frames):
        return np.zeros(0, np.int64)
    source_frames, groups = validate_source(source, frames.shape[1])

    # Halve the values, so that no difference overflows.
    origin = frames[0] / 2
    frames = frames / 2 - origin
    scale = float(np.abs(frames).max())
    if clusters == 1 or len(frames) < 2 * shortest or not scale:
        return np.zeros(len(frames), np.int64)
    frames /= scale
    centre = frames.mean(axis=0)
    frames -= centre
    source_frames = np.clip(source_frames / 2 - origin, -1e6 * scale, 1e6 * scale) / scale - centre
    least_change = min(float(least_change) / 2 / scale, 1e6)
    with limit_blas_threads():
        label_frames = partial(
            _label_frames, frames, clusters, (source_frames, groups), shortest, least_change
        )
        if method == "changepoint":
            return label_frames(parameters or DEFAULT_PARAMETERS)
        clusters = clusters or int(label_frames(DEFAULT_PARAMETERS).max()) + 1
        solver = create_solver(source_frames, groups, frames, parameters or PUBLISHED_PARAMETERS)
        return cluster_codes(solver.solve(), clusters)


class EmbeddedSequence(NamedTuple):
    """The input of the change-point model. `projected` has a row for each frame; the others are pooled."""

    pool_edges: Indices
    pooled: Matrix
    projected: Matrix
    embedding: Matrix
    motion: BoundaryMotion
    min_rows: int


def embed_frames(
    frames: Matrix,
    segment_count: int,
    source: tuple[Matrix, Indices],
    shortest: int,
    parameters: CdmsParameters,
) -> EmbeddedSequence:
    """Pool, project and embed centred `frames`, leaving enough rows for `segment_count` segments."""
    pool_edges = compute_pooling_edges(frames, shortest, segment_count)
    pooled = compute_run_means(frames, pool_edges)
    projection = fit_slow_feature_projection(frames, pool_edges)
    embedding = compute_embedding(
        project_to_sphere(source[0] @ projection),
        source[1],
        project_to_sphere(pooled @ projection),
        parameters,
    )
    projected = frames @ projection
    motion = compute_boundary_motion(frames, projected, pool_edges)
    return EmbeddedSequence(
        pool_edges, pooled, projected, embedding, motion, -(-shortest // int(pool_edges[1]))
    )


def _label_frames(
    frames: Matrix,
    clusters: int | None,
    source: tuple[Matrix, Indices],
    shortest: int,
    least_change: float,
    parameters: CdmsParameters,
) -> Indices:
    pool_edges, pooled, projected, embedding, motion, min_rows = embed_frames(
        frames, clusters or 2, source, shortest, parameters
    )
    costs = compute_segment_costs(embedding, pooled, motion, min_rows, parameters.rest)
    assign_labels = partial(group_segments, embedding, pooled, least_change=least_change)
    if clusters:
        edges, labels = segment_with_count(costs, embedding, min_rows, clusters, assign_labels)
    else:
        edges = decode_minimum_risk(costs + BOUNDARY_COST * (parameters.penalty - 1), min_rows)
        labels = (
            np.zeros(len(edges) - 1, np.int64) if is_single_activity(pooled, edges) else assign_labels(edges)
        )

    changes = find_run_edges(labels)
    frame_edges = refine_boundaries(
        projected, pool_edges[edges[changes]], REFINEMENT_RADIUS_ROWS * int(pool_edges[1]), shortest
    )
    return np.repeat(sort_labels_by_first_index(labels[changes[:-1]]), np.diff(frame_edges))
