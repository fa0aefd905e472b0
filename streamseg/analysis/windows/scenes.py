"""The window strategy for edited video: one row per shot, divided into scenes where no shots are alike.

A row is the shot's mean vector, followed by its section number, which increases at each forced boundary.
"""

from bisect import bisect_right, insort
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from streamseg.algorithms.reduction import reduce
from streamseg.analysis.stage import ClosedShot, Results
from streamseg.analysis.tagging.metric import SequenceMetric, shrink_to_mean
from streamseg.analysis.windows.stage import ClusterLabels, FeatureRow, LabelledSource
from streamseg.core.events import FramePosition
from streamseg.core.tags import REGION_COUNT
from streamseg.imaging.downscaling import Float32Array

MAX_LINK_SHOTS = 5

# Ratios to the descriptor's radius.
_LINK_RADIUS_RATIO = 1.1
_UNRELATED_RATIO = 1.35
_LINK_DECAY_RATIO = 0.02  # per shot in between: more pairs give more chance resemblances
_LABEL_RADIUS_RATIO = 0.5  # means of several set-ups are closer than set-ups

_MAX_RADIUS_TO_NORM = 1.03  # a larger radius would link nearly orthogonal vectors
_SPREAD_WEIGHT = 0.25  # the link radius grows where neighbouring shots differ anyway
_SNAP_SECONDS = 0.5  # a shot boundary this near to a forced boundary is the same transition

_get_frame = attrgetter("frame")


class SceneStrategy:
    cluster_id_prefixes = ("s", "s")

    def __init__(self, metric: SequenceMetric) -> None:
        self._radius = metric.radius
        self.cluster_metric = metric._replace(radius=_LABEL_RADIUS_RATIO * metric.radius)
        self.finished_rows: list[FeatureRow] = []
        self._forced_boundaries: list[FramePosition] = []
        self._open_rows: list[FeatureRow] = []

    def add_results(self, results: Results, earliest: FramePosition) -> None:
        for shot in results.shots:
            self._open_rows = _create_rows(shot.start, shot.sequence)
            if isinstance(shot, ClosedShot):
                self.finished_rows += self._open_rows
                self._open_rows = []
        if results.conditions or results.airing_edges:
            # Black, bars and known clips end a scene at their start and at their end, even within a shot.
            edges = [
                change.position for change in results.conditions if change.condition in ("black", "bars")
            ]
            for edge in (*edges, *results.airing_edges):
                insort(self._forced_boundaries, max(edge, earliest, key=_get_frame), key=_get_frame)

    def list_rows(self) -> list[FeatureRow]:
        rows = self.finished_rows + self._open_rows
        if not rows:
            return []
        boundaries = self._forced_boundaries
        del boundaries[: bisect_right(boundaries, rows[0].start.frame, key=_get_frame)]
        return [
            FeatureRow(
                start, np.append(vector, np.float32(bisect_right(boundaries, start.frame, key=_get_frame)))
            )
            for start, vector in _split_rows(rows, boundaries)
        ]

    def cluster_rows(self, features: Float32Array, source: LabelledSource, stride: int) -> ClusterLabels:
        """A scene ends between sections, and at each cut across which no shots are alike."""
        max_norm = float(np.linalg.norm(features[:, :-1], axis=1).max())
        radius = min(self._radius, _MAX_RADIUS_TO_NORM * max_norm) or self._radius
        sections = np.split(features[:, :-1] / radius, np.flatnonzero(np.diff(features[:, -1])) + 1)
        is_start = [
            row == 0 or _is_boundary(vectors, row) for vectors in sections for row in range(len(vectors))
        ]
        return np.cumsum(is_start, dtype=np.intp)

    def flush(self) -> None:
        pass

    def match_fixed_cluster(self, cluster: int, features: Float32Array) -> None:
        return None

    def summarize_rows(self, features: Float32Array) -> Float32Array:
        return reduce(np.ascontiguousarray(features[:, :-1]), REGION_COUNT)


def _is_boundary(vectors: Float32Array, row: int) -> bool:
    """Whether a scene starts at `row`. `vectors` are in units of the descriptor's radius."""
    before, after = vectors[max(0, row - MAX_LINK_SHOTS) : row], vectors[row : row + MAX_LINK_SHOTS]
    skipped_counts = np.add.outer(np.arange(len(before))[::-1], np.arange(len(after)))
    link_costs = _compute_distances(before, after) + _LINK_DECAY_RATIO * skipped_counts
    spread = (_compute_spread(before[-4:]) + _compute_spread(after[:3])) / 2
    radius = _LINK_RADIUS_RATIO + _SPREAD_WEIGHT * (spread - 1)
    return bool(link_costs[skipped_counts < MAX_LINK_SHOTS].min() > radius)


def _compute_spread(vectors: Float32Array) -> float:
    """Return the mean distance to the nearest other vector: low in a dialogue, and high in a montage."""
    distances = _compute_distances(vectors, vectors)
    np.fill_diagonal(distances, _UNRELATED_RATIO)
    return float(distances.min(axis=1).mean())


def _compute_distances(first: Float32Array, second: Float32Array) -> Float32Array:
    return np.asarray(np.linalg.norm(first[:, None] - second, axis=2), np.float32)


def _create_rows(start: FramePosition, sequence: Float32Array | None) -> list[FeatureRow]:
    return [] if sequence is None else [FeatureRow(start, shrink_to_mean(sequence).mean(axis=0))]


def _split_rows(rows: Sequence[FeatureRow], boundaries: Sequence[FramePosition]) -> list[FeatureRow]:
    """Return rows of which one starts at each of `boundaries`, which are sorted and follow the first row."""
    result, forced_frames = list(rows), {rows[0].start.frame, *map(_get_frame, boundaries)}
    for boundary in boundaries:
        index = min(range(len(result)), key=lambda row: abs(result[row].start.time - boundary.time))
        nearest = result[index]
        if nearest.start.frame == boundary.frame:
            continue
        if (
            nearest.start.frame not in forced_frames
            and abs(nearest.start.time - boundary.time) <= _SNAP_SECONDS
        ):
            result[index] = nearest._replace(start=boundary)
        else:
            index = bisect_right(result, boundary.frame, key=lambda row: row.start.frame)
            result.insert(index, result[index - 1]._replace(start=boundary))
    return result
