"""Iterative DTW: compare coarse reductions first, and refine only the candidates that remain.

Every distance here is a DTW cost divided by the longer length, so two constant sequences are as far apart
as their vectors, whatever the number of regions.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamseg.algorithms.dtw import dtw
from streamseg.algorithms.recurrence import (
    ROUNDING_MARGIN,
    compute_all_costs,
    find_closest_costs,
    sum_distances,
)
from streamseg.algorithms.reduction import Growth, compute_region_means, schedule
from streamseg.algorithms.validation import (
    Floats,
    flatten_frames,
    require_count,
    require_finite,
    require_number,
    require_same_frames,
    validate_pair,
    validate_sequence,
)
from streamseg.errors import InputError

# A single small change can be a coincidence, as when regions span whole periods of a periodic motion.
_CONVERGED_STEP_COUNT = 2


class Estimate(NamedTuple):
    """A normalised distance, and the number of regions at which it was taken."""

    distance: float
    regions: int


class Match(NamedTuple):
    """The nearest centroid, its normalised distance, and the query's fuzzy membership of it."""

    index: int  # type: ignore[assignment]  # hides tuple.index
    distance: float
    membership: float


class Ranking(NamedTuple):
    """Centroid indices, nearest first, their normalised distances, and the number compared in full."""

    indices: NDArray[np.intp]
    distances: Floats
    compared: int


def iterative_dtw(
    a: ArrayLike,
    b: ArrayLike,
    *,
    growth: Growth = "arithmetic",
    start: int = 4,
    step: int = 4,
    tolerance: float = 0.02,
    max_regions: int = 256,
) -> Estimate:
    """Estimate `dtw(a, b, normalize=True)` on ever finer reductions, until it converges.

    It stops once two steps in a row have each changed the distance by less than the fraction `tolerance`,
    at `max_regions`, or at the full length, where it is exact. `schedule` explains the steps.
    """
    require_number(tolerance, "tolerance")
    require_count(max_regions, "max_regions")
    pair = [flatten_frames(sequence, np.float64) for sequence in validate_pair(a, b)]
    previous, stable_step_count = np.inf, 0
    for regions in schedule(min(max(map(len, pair)), max_regions), growth, start=start, step=step):
        first, second = (compute_region_means(frames, min(regions, len(frames))) for frames in pair)
        distance = dtw(first, second, normalize=True)
        stable_step_count = stable_step_count + 1 if abs(distance - previous) < tolerance * distance else 0
        previous = distance
        if stable_step_count == _CONVERGED_STEP_COUNT:
            break
    return Estimate(distance, regions)


def distances(query: ArrayLike, centroids: ArrayLike) -> Floats:
    """Return the (K,) normalised distances from a (S, D) query to every one of (K, S, D) centroids."""
    frames, candidates = _validate_query(query, centroids)
    result_distances = compute_distance_matrix(frames[None], candidates).ravel()
    _require_finite_costs(result_distances)
    return result_distances


def compute_distance_matrix(sequences: Floats, centroids: Floats) -> Floats:
    """Return (Q, K) normalised distances between validated float32 stacks, (Q, N, D) and (K, M, D)."""
    costs = np.empty((len(sequences), len(centroids)))
    compute_all_costs(sequences, centroids, costs)
    costs /= max(sequences.shape[1], centroids.shape[1])
    return costs


def closest(query: ArrayLike, centroids: ArrayLike, count: int) -> Ranking:
    """Return the `count` nearest centroids, nearest first.

    The result equals sorting `distances`, with ties resolved to the lower index. A centroid is pruned
    once a lower bound excludes it, so most are never compared in full.
    """
    require_count(count, "count")
    frames, candidates = _validate_query(query, centroids)
    levels, radii, starts = _build_pyramid(frames)
    bounds = np.empty(len(candidates))
    sum_distances(levels[0], float(radii[0]), candidates, bounds)
    _require_finite_costs(bounds)
    best, costs = np.full(min(count, len(bounds)), np.inf), np.full(len(bounds), np.inf)
    compared = find_closest_costs(
        levels, radii, starts[1:], candidates, bounds.argsort(), bounds, best, costs
    )
    _require_finite_costs(best)
    selected = np.flatnonzero(costs <= best[-1])
    indices = selected[costs[selected].argsort(kind="stable")[:count]]
    return Ranking(indices, costs[indices] / max(len(frames), candidates.shape[1]), compared)


def nearest(
    query: ArrayLike, centroids: ArrayLike, *, fuzzifier: float = 2.0, rivals: int | None = 1
) -> Match:
    """Return the centroid of (K, S, D) that is nearest to a (S, D) query.

    The membership is normalised over the nearest centroid and the next `rivals`. With one rival, 0.5 is a
    tie and 1 a certain match, for any K. `None` normalises over all centroids, as the paper does, which
    disables pruning.
    """
    if rivals is not None:
        require_count(rivals, "rivals", minimum=0)
    indices, result_distances, _ = closest(
        query, centroids, np.iinfo(np.int32).max if rivals is None else rivals + 1
    )
    return Match(
        int(indices[0]), float(result_distances[0]), float(memberships(result_distances, fuzzifier)[0])
    )


def memberships(distances: ArrayLike, fuzzifier: float = 2.0) -> Floats:
    """Turn distances into memberships that sum to 1 along the last axis.

    They are proportional to `(D²)^(1 / (1 - fuzzifier))`. The default is the harmonic membership, `D⁻²`;
    a fuzzifier nearer 1 is crisper. Centroids at distance zero split the membership equally.
    """
    require_number(fuzzifier, "fuzzifier", minimum=1, exclusive=True)
    values = validate_sequence(distances, "distances").astype(np.float64)
    if not 0 <= values.min() <= values.max() < np.inf:
        raise InputError("distances must be finite and not negative")
    weights = compute_distance_ratios(values) ** (2 / (fuzzifier - 1))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def compute_distance_ratios(distances: Floats) -> Floats:
    """Return the minimum on the last axis divided by each distance: 0 to 1, so no power overflows."""
    minimum = distances.min(axis=-1, keepdims=True)
    ratios: Floats = np.divide(minimum, distances, out=np.ones_like(distances), where=distances > minimum)
    return ratios


def _validate_query(query: ArrayLike, centroids: ArrayLike) -> tuple[Floats, Floats]:
    frames, candidates = validate_sequence(query, "query"), validate_sequence(centroids, "centroids")
    if candidates.ndim < 2:
        raise InputError("centroids must be a stack of sequences, with shape (centroids, regions, ...)")
    require_same_frames(frames.shape[1:], candidates.shape[2:])
    require_finite(frames, "query")
    return flatten_frames(frames, np.float32), flatten_frames(candidates, np.float32).reshape(
        *candidates.shape[:2], -1
    )


def _require_finite_costs(costs: Floats) -> None:
    """Check the centroids by their costs, which saves a pass over them."""
    if not np.isfinite(costs).all():
        raise InputError("the centroids hold NaN or infinity, or the values are too large for float32")


def _build_pyramid(frames: Floats) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """Return the query in 1, 4, 8, ... regions and then whole: the means, their radii, each level's start.

    By the triangle inequality, DTW on a level's means, with the radii subtracted from the costs, is a
    lower bound. The bound requires that no frame is split between regions.
    """
    means: list[Floats] = []
    radii: list[Floats] = []
    # A level over a quarter of the full length costs more than it saves.
    coarse = [regions for regions in schedule(len(frames), "doubling") if 4 * regions <= len(frames)]
    for regions in (1, *coarse):
        edges = np.arange(regions + 1) * len(frames) // regions
        sizes = edges[1:] - edges[:-1]
        centres = np.add.reduceat(frames, edges[:-1]) / sizes[:, None].astype(np.float32)
        deviations = frames - centres.repeat(sizes, axis=0)
        means.append(centres)
        radii.append(
            np.sqrt(np.maximum.reduceat(np.vecdot(deviations, deviations), edges[:-1])) * ROUNDING_MARGIN
        )
    means.append(frames)
    radii.append(np.zeros(len(frames), np.float32))
    return np.concatenate(means), np.concatenate(radii), np.cumsum([0, *map(len, means)])
