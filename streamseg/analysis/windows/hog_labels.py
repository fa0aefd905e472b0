"""Matches the activity labels that journal 1 and codebook 1 hold, whose features depend on position."""

from collections.abc import Sequence

import numpy as np

from streamseg.algorithms.reduction import reduce
from streamseg.analysis.tagging.matcher import TagMatch, TagMatcher
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.core.tags import REGION_COUNT, Tag, TagStore
from streamseg.imaging.downscaling import Float32Array
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.hog import compute_hog
from streamseg.jit import gil_kernel

HOG_FEATURE_COUNT = 144

_METRIC = SequenceMetric(0.45)
_NOISE_LEVELS = 5.0
_MOTION_NORM_FLOOR = 0.15  # motion well above this has unit length, however little of the frame it covers
_MOTION_CELLS = (3, 4, 4)
_MOTION_DIMENSIONS = int(np.prod(_MOTION_CELLS))
_HOG_WEIGHT = 0.7


class HogLabelMatcher:
    """Only labels that a user named or taught are matched. It is false if there are none."""

    def __init__(self, learned: TagStore, fixed: Sequence[Tag]) -> None:
        self._learned = learned
        named = [tag for tag in learned.values() if _has_hog_features(tag) and learned.resolve(tag.id).name]
        self._named = TagStore([*named, *(learned.resolve(tag.id) for tag in named)])
        self._taught = list(filter(_has_hog_features, fixed))
        metric = _METRIC._replace(prefix_scale=1e6)  # a merge target may have the newer features
        self._matcher = TagMatcher(metric, self._named, self._taught)

    def __bool__(self) -> bool:
        return bool(self._named or self._taught)

    def match(self, features: Float32Array) -> TagMatch | None:
        regions = reduce(features, REGION_COUNT)
        match = self._matcher.decide(regions - regions.mean(axis=0) + _pool_rows(features)).match
        if match.matched_id not in self._named:
            return match if match.id else None
        if match.matched_id not in self._learned:
            return None
        tag = self._learned.resolve(str(match.matched_id))
        return match._replace(id=tag.id, name=tag.name)


def _has_hog_features(tag: Tag) -> bool:
    return any(member.shape[1] == HOG_FEATURE_COUNT for member in tag.centroids)


def _pool_rows(features: Float32Array) -> Float32Array:
    """Motion is averaged as energy, so that a walk across the view weighs as much as stationary waving."""
    pooled: Float32Array = features.mean(axis=0)
    pooled[:_MOTION_DIMENSIONS] = np.sqrt(np.square(features[:, :_MOTION_DIMENSIONS]).mean(axis=0))
    return pooled


def compute_hog_features(previous: AnalysisFrame, frame: AnalysisFrame) -> Float32Array:
    motion = np.sqrt(
        compute_hog(_compute_difference(previous.image.luma, frame.image.luma), *_MOTION_CELLS)
    ).ravel()
    shapes = np.sqrt(compute_hog(frame.resample_luma(36, 64), 4, 6, 4)).ravel()
    return np.concatenate(
        [
            motion / np.hypot(np.linalg.norm(motion), _MOTION_NORM_FLOOR),
            _HOG_WEIGHT * shapes / (np.linalg.norm(shapes) + 1),
        ]
    ).astype(np.float32)


@gil_kernel
def _compute_difference(previous: Float32Array, current: Float32Array) -> Float32Array:
    """Return the absolute difference above the noise level, after exposure compensation."""
    old, new = previous.ravel(), current.ravel()
    old_total = new_total = np.float32(1)
    for i in range(len(new)):
        old_total += old[i]
        new_total += new[i]
    out, gain = np.empty(len(new), np.float32), new_total / old_total
    for i in range(len(new)):
        out[i] = max(abs(new[i] - gain * old[i]) - np.float32(_NOISE_LEVELS), np.float32(0))
    return out.reshape(current.shape)
