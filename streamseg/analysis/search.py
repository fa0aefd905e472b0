"""Search by example: prune by cluster, then by each shot's mean vector, then rank by DTW.

A query may cover only part of a shot, so its distance is the minimum normalised DTW distance to any
contiguous subsequence of the shot's regions. The distance from the query's mean to a bounding ball of the
regions is a lower bound on that, and is used to prune clusters and then individual shots.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations, count
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamseg.algorithms.matching import compute_distance_matrix
from streamseg.algorithms.reduction import reduce
from streamseg.algorithms.validation import Floats, require_count, require_same_frames
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.core.tags import REGION_COUNT, ShotRecord

MAX_CANDIDATE_COUNT = 2000
"""The maximum number of shots that one query compares by DTW, unless `limit` is larger."""

_CHUNK_SIZE = 1024
_DISTANCE_TOLERANCE = 1e-3
_RELATIVE_ROUNDING_ERROR = 1e-5

RowIndices = NDArray[np.intp]


class Hit(NamedTuple):
    """A stored shot, its distance, and the index of the query that matched it."""

    shot: ShotRecord
    distance: float
    query: int


class ShotIndex:
    """Ranks stored shots by distance to a query.

    A shot's vectors may be a prefix of the query's. `metric` then scales its distance.
    """

    def __init__(self, shots: Sequence[ShotRecord], *, metric: SequenceMetric | None = None) -> None:
        shots_by_width = defaultdict(list)
        for shot in shots:
            shots_by_width[shot.sequence.shape[1]].append(shot)
        self._partitions = {width: _Partition(members) for width, members in shots_by_width.items()}
        self._metric = metric or SequenceMetric(radius=1.0)

    def search(self, queries: Sequence[ArrayLike], limit: int = 10) -> list[Hit]:
        """Return up to `limit` shots, nearest first. A query is a (time, D) array: one shot of a clip."""
        return select_hits(self.find_candidates(queries, limit), limit)

    def find_candidates(self, queries: Sequence[ArrayLike], limit: int) -> list[Hit]:
        """Return hits that include the `limit` nearest shots of each query."""
        require_count(limit, "limit")
        hits = []
        for query_index, query in enumerate(queries):
            regions = reduce(query, REGION_COUNT)
            for width, partition in self._partitions.items():
                prefix = np.ascontiguousarray(regions[:, :width] if regions.ndim == 2 else regions)
                require_same_frames(prefix.shape[1:], (width,))
                scale = self._metric.get_scale(regions.shape[1], width)
                hits += [
                    Hit(shot, scale * distance, query_index)
                    for distance, shot in partition.find_nearest(prefix, limit)
                ]
        return hits


def select_hits(candidates: Iterable[Hit], limit: int) -> list[Hit]:
    """Return up to `limit` hits of distinct shots, nearest first.

    They are selected round-robin by query, so one with many close matches cannot displace the rest.
    """
    hits = sorted(candidates, key=attrgetter("distance"))
    ranks: defaultdict[int, count[int]] = defaultdict(count)
    round_robin = sorted(hits, key=lambda hit: next(ranks[hit.query]))
    selected_shots = set(list(dict.fromkeys(hit.shot for hit in round_robin))[:limit])
    nearest_hits: dict[ShotRecord, Hit] = {}
    for hit in hits:
        if hit.shot in selected_shots:
            nearest_hits.setdefault(hit.shot, hit)
    return list(nearest_hits.values())


class _Partition:
    """The shots of one vector width. A cluster is the shots of one stream that share a tag."""

    def __init__(self, shots: Sequence[ShotRecord]) -> None:
        clusters = defaultdict(list)
        for shot in shots:
            clusters[shot.stream, shot.tag].append(shot)
        self._shots = [shot for members in clusters.values() for shot in members]
        mean_chunks, radii = [], []
        for start in range(0, len(shots), _CHUNK_SIZE):
            sequences = self._load_sequences(np.arange(start, min(start + _CHUNK_SIZE, len(shots))))
            mean_chunks.append(sequences.mean(axis=1))
            radii.append(_compute_euclidean_distances(sequences, mean_chunks[-1][:, None]).max(axis=1))
        means, self._radii = np.concatenate(mean_chunks), np.concatenate(radii)
        sizes = np.array([len(members) for members in clusters.values()])
        starts = sizes.cumsum() - sizes
        self._cluster_indices = np.arange(len(sizes)).repeat(sizes)
        centroids = np.add.reduceat(means, starts) / sizes[:, None].astype(np.float32)
        extents = _compute_euclidean_distances(means, centroids[self._cluster_indices]) + self._radii
        self._cluster_radii = np.maximum.reduceat(extents, starts)
        self._centroid_points, self._mean_points = _PointSet(centroids), _PointSet(means)

    def find_nearest(self, query: Floats, limit: int) -> list[tuple[float, ShotRecord]]:
        mean = query.mean(axis=0)
        centroid_distances = self._centroid_points.compute_lower_bounds(mean)
        # The nearest clusters that contain `limit` shots give an upper bound on the distance.
        row_centroid_distances = centroid_distances[self._cluster_indices]
        last_seed = min(limit, len(self._shots)) - 1
        seed_radius = np.partition(row_centroid_distances, last_seed)[last_seed]
        seed_rows = self._select_candidates(
            mean, np.flatnonzero(row_centroid_distances <= seed_radius), np.inf, limit
        )
        upper_bound = float(self._compute_dtw_distances(query, seed_rows).max()) + _DISTANCE_TOLERANCE
        is_unpruned = (centroid_distances - self._cluster_radii <= upper_bound)[self._cluster_indices]
        candidate_rows = self._select_candidates(
            mean, np.flatnonzero(is_unpruned), upper_bound, max(limit, MAX_CANDIDATE_COUNT)
        )
        rows = np.union1d(seed_rows, candidate_rows)
        distances = self._compute_dtw_distances(query, rows)
        return [(float(distances[i]), self._shots[rows[i]]) for i in distances.argsort(kind="stable")[:limit]]

    def _select_candidates(
        self, mean: Floats, rows: RowIndices, upper_bound: float, max_count: int
    ) -> RowIndices:
        distances, radii = self._mean_points.compute_lower_bounds(mean, rows), self._radii[rows]
        is_unpruned = distances - radii <= upper_bound
        # In high dimensions, variation within a shot is nearly orthogonal to the query's offset from it.
        estimates = (distances**2 - radii**2)[is_unpruned]
        rows = rows[is_unpruned]
        return rows if len(rows) <= max_count else rows[estimates.argpartition(max_count)[:max_count]]

    def _compute_dtw_distances(self, query: Floats, rows: RowIndices) -> Floats:
        sequences = self._load_sequences(rows)
        min_distances = np.full(len(rows), np.inf)
        for start, end in combinations(range(REGION_COUNT + 1), 2):
            subsequences = np.ascontiguousarray(sequences[:, start:end])
            np.minimum(
                min_distances, compute_distance_matrix(query[None], subsequences)[0], out=min_distances
            )
        return min_distances

    def _load_sequences(self, rows: RowIndices) -> Floats:
        return np.array([self._shots[row].sequence for row in rows]).astype(np.float32)


class _PointSet:
    """Measures distances with dot products, which is several times faster than subtracting."""

    def __init__(self, points: Floats) -> None:
        self._points, self._squared_norms = points, np.vecdot(points, points)

    def compute_lower_bounds(self, point: Floats, rows: RowIndices | None = None) -> Floats:
        """Return the distances from `point` to `rows` (default: all), reduced by their rounding error."""
        point = point.astype(np.float32)
        selection = slice(None) if rows is None else rows
        if rows is not None and 4 * len(rows) < len(self._points):
            products = np.vecdot(self._points[rows], point)
        else:  # copying many rows would cost more than multiplying all of them
            products = np.vecdot(self._points, point)[selection]
        norm_sums = (self._squared_norms[selection] + point @ point) * (1 - _RELATIVE_ROUNDING_ERROR)
        distances: Floats = np.sqrt(np.maximum(norm_sums - 2 * products, 0))
        return distances


def _compute_euclidean_distances(points: Floats, others: Floats) -> Floats:
    differences = points - others
    distances: Floats = np.sqrt(np.vecdot(differences, differences))
    return distances
