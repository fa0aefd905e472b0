"""The window strategy for a fixed camera: taught actions, the empty view, and clusters of other motion."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamseg.algorithms.arrays import find_run_edges
from streamseg.algorithms.cdms import resegment
from streamseg.algorithms.reduction import reduce
from streamseg.analysis.stage import FrameResults, Results
from streamseg.analysis.tagging.matcher import TagMatch
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.analysis.windows.hog_labels import HOG_FEATURE_COUNT, HogLabelMatcher, compute_hog_features
from streamseg.analysis.windows.motion_features import CONTEXT_LENGTH, MOTION_FEATURE_COUNT, MotionDescriber
from streamseg.analysis.windows.stage import ClusterLabels, FeatureRow, LabelledSource
from streamseg.analysis.windows.taught_actions import TaughtActions
from streamseg.core.events import FramePosition
from streamseg.core.tags import REGION_COUNT, Tag, TagStore
from streamseg.imaging.downscaling import Float32Array
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.masks import IgnoreMask

# A row has the motion features, then whether an object stands still, then whether one is present.
_STANDING = MOTION_FEATURE_COUNT
_PRESENT = MOTION_FEATURE_COUNT + 1
_FEATURE_COUNT = _PRESENT + 1
_STANDING_WEIGHT = 0.7

_STEP_SECONDS = 0.2
_ROWS_PER_WINDOW = 300
_MIN_SEGMENT_SECONDS = 4.0
_MAX_GAP_SECONDS = 2.0
_MAX_BACKDATING_SECONDS = 3.0
_MIN_CHANGE = 0.35
EXAMPLE_ID = "example"
"""The id of the tag changes that carry examples to `learn`."""
_EXAMPLE_LENGTH = 18  # rows
_EMPTY_CLUSTER = 0  # taught actions are below it, and discovered ones above


class ActivityStrategy:
    """`record_example`, if given, gets every few seconds of features, for `learn`."""

    cluster_id_prefixes = ("a", "l")
    cluster_metric = SequenceMetric(0.4, prefix_scale=1e6)  # labels with HOG features are matched separately

    def __init__(
        self,
        window: float,
        mask: IgnoreMask,
        learned: TagStore,
        fixed: Sequence[Tag],
        record_example: Callable[[Float32Array, AnalysisFrame], None] | None,
    ) -> None:
        self._mask, self._record_example = mask, record_example
        self._describer, self._hog_labels = MotionDescriber(), HogLabelMatcher(learned, fixed)
        taught = [tag for tag in fixed if tag.centroids[-1].shape[1] == _FEATURE_COUNT]
        self._taught = TaughtActions(taught, _PRESENT)
        self._pool_size = max(1, round(window / _ROWS_PER_WINDOW / _STEP_SECONDS))
        self._previous: AnalysisFrame | None = None
        self._undescribed: deque[tuple[FeatureRow, AnalysisFrame]] = deque()
        self._unpooled: list[FeatureRow] = []
        self._example: list[tuple[FeatureRow, AnalysisFrame]] = []
        self.finished_rows: list[FeatureRow] = []

    def add_results(self, results: Results, earliest: FramePosition) -> None:
        if not (isinstance(results, FrameResults) and results.activity):
            return
        frame, (motion, present_since, _) = results.frame, results.activity
        features = np.zeros(_FEATURE_COUNT + HOG_FEATURE_COUNT * bool(self._hog_labels), np.float32)
        if self._hog_labels:
            masked = frame._replace(image=self._mask.apply(frame.image))
            features[_FEATURE_COUNT:] = compute_hog_features(self._previous or masked, masked)
            self._previous = masked
        self._undescribed.append((FeatureRow(frame.position, features), frame))
        if motion:
            self._describer.add_frame(motion)
        if present_since is not None:
            self._mark_present(max(frame.position.time - _MAX_BACKDATING_SECONDS, present_since))
        if len(self._undescribed) > CONTEXT_LENGTH:
            self._describe_row()

    def flush(self) -> None:
        while self._undescribed:
            self._describer.discard_oldest(len(self._undescribed) + CONTEXT_LENGTH)
            self._describe_row()
        self._describer.discard_oldest(0)
        self._finish_row()
        self._finish_example()

    def list_rows(self) -> list[FeatureRow]:
        return self.finished_rows[:]

    def cluster_rows(self, features: Float32Array, source: LabelledSource, stride: int) -> ClusterLabels:
        row_seconds = _STEP_SECONDS * self._pool_size * stride
        clusters = -self._taught.classify_rows(features)
        is_present = _close_gaps(features[:, _PRESENT] >= 0.5, round(_MAX_GAP_SECONDS / row_seconds))
        shortest = max(1, round(_MIN_SEGMENT_SECONDS / row_seconds))
        segment = partial(resegment, shortest=shortest, least_change=_MIN_CHANGE)
        is_untaught = clusters == _EMPTY_CLUSTER
        if self._hog_labels:  # these may name parts of the empty view too
            parts = segment(features[:, _FEATURE_COUNT:])
            clusters[is_untaught] = (1 + is_present + 2 * parts)[is_untaught]
        elif len(rows := np.flatnonzero(is_present & is_untaught)):
            source = [(sequence[:, :_PRESENT], labels) for sequence, labels in source]
            clusters[rows] = 1 + segment(
                _filter_median(features[rows, :_PRESENT], shortest // 4), source=source or None
            )
        return clusters

    def match_fixed_cluster(self, cluster: int, features: Float32Array) -> TagMatch | None:
        if cluster < _EMPTY_CLUSTER:
            return self._taught.matches[-cluster]
        return self._hog_labels.match(features[:, _FEATURE_COUNT:]) if self._hog_labels else None

    def summarize_rows(self, features: Float32Array) -> Float32Array:
        """The empty view is always zero, so wind and light cannot give it a second label."""
        summary = np.zeros((REGION_COUNT, _FEATURE_COUNT), np.float32)
        if features[:, _PRESENT].mean() >= 0.25:
            summary[:] = reduce(features[:, :_FEATURE_COUNT], REGION_COUNT)
            summary[:, _PRESENT] = 1
        return summary

    def _mark_present(self, since: float) -> None:
        """An object is confirmed some frames after it appears."""
        undescribed = (row for row, _ in reversed(self._undescribed))
        for row in chain(undescribed, reversed(self._unpooled), reversed(self.finished_rows)):
            if row.start.time < since:
                break
            row.features[_PRESENT] = 1

    def _describe_row(self) -> None:
        row, frame = self._undescribed.popleft()
        row.features[:_STANDING] = motion = self._describer.describe()
        row.features[_STANDING] = _STANDING_WEIGHT * (row.features[_PRESENT] and not motion.any())
        self._unpooled.append(row)
        if len(self._unpooled) == self._pool_size:
            self._finish_row()
        if self._record_example:
            self._example.append((row, frame))
            if len(self._example) == _EXAMPLE_LENGTH:
                self._finish_example()

    def _finish_row(self) -> None:
        if rows := self._unpooled:
            features = np.mean([row.features for row in rows], axis=0) if len(rows) > 1 else rows[0].features
            self.finished_rows.append(FeatureRow(rows[0].start, features))
            self._unpooled = []

    def _finish_example(self) -> None:
        example, self._example = self._example, []
        if self._record_example and len(example) > 2 * CONTEXT_LENGTH:
            features = [row.features[:_FEATURE_COUNT] for row, _ in example]
            self._record_example(reduce(features, REGION_COUNT), example[len(example) // 2][1])


def select_active_examples[Example: tuple[Float32Array, bytes]](examples: list[Example]) -> list[Example]:
    """Drop the parts of one recording before and after its action. A recording of an empty view has none."""
    with_objects = [example for example in examples if example[0][:, _PRESENT].any()]
    return with_objects or [example for example in examples if example[0].any()] or examples[:1]


def _close_gaps(is_present: np.ndarray, max_length: int) -> np.ndarray:
    for start, end in pairwise(find_run_edges(is_present)):
        limit = max_length if start else CONTEXT_LENGTH + 1
        is_present[start:end] |= end - start <= limit and end < len(is_present)
    return is_present


def _filter_median(rows: Float32Array, radius: int) -> Float32Array:
    """The rows between two actions describe both at once, and are outliers."""
    padded = np.pad(rows, ((radius, radius), (0, 0)), "reflect")
    return np.asarray(np.median(sliding_window_view(padded, 2 * radius + 1, axis=0), axis=2), np.float32)
