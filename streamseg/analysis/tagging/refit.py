"""The background refit of a tag: merging, splitting, and the selection of its prototypes. Pure functions."""

from typing import NamedTuple

import numpy as np

from streamseg.algorithms.kmeans import HarmonicKMeans
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.core.tags import Tag
from streamseg.imaging.downscaling import Float32Array

MAX_PROTOTYPE_COUNT = 16
"""A tag with more prototypes than this, besides its anchors, is reduced to `_REDUCED_COUNT`."""

_REDUCED_COUNT = 10
# Limits on the mean distance between two groups, as ratios to the local radius. The gap prevents oscillation.
_MERGE_RATIO = 1.05
_SPLIT_RATIO = 1.3
_MIN_SPLIT_SIZE = 3
_MAX_SPLIT_SPREAD = 0.6  # each group's mean internal distance, as a fraction of the distance between them


class Refit(NamedTuple):
    should_merge: bool = False
    kept: list[Float32Array] | None = None
    """The tag's new prototypes, if they change."""
    split_off: list[Float32Array] | None = None
    """The prototypes of a new tag."""


def count_anchors(tag: Tag, width: int) -> int:
    """A predecessor descriptor's prototypes, which are narrower than `width`, are anchors too."""
    return max(tag.anchor_count, sum(member.shape[1] < width for member in tag.centroids))


def refit_tag(tag: Tag, runner_up: Tag | None, metric: SequenceMetric, local_radius: float) -> Refit:
    """`runner_up` is the tag that came second for the shot that has just joined `tag`."""
    if (
        runner_up
        and _measure_pairs(tag.centroids, runner_up.centroids, metric).mean() < _MERGE_RATIO * local_radius
    ):
        return Refit(should_merge=True)
    anchor_count = count_anchors(tag, tag.centroids[-1].shape[1])
    if len({member.shape for member in tag.centroids}) == 1 and (
        split := _split_members(tag.centroids, anchor_count, metric, _SPLIT_RATIO * local_radius)
    ):
        return split
    anchors, others = tag.centroids[:anchor_count], tag.centroids[anchor_count:]
    others = [member for member in others if member.shape == others[-1].shape]
    if len(others) <= MAX_PROTOTYPE_COUNT:
        return Refit()
    return Refit(kept=anchors + select_prototypes(others, _REDUCED_COUNT))


def select_prototypes(sequences: list[Float32Array], count: int) -> list[Float32Array]:
    """Return the sequence nearest to each harmonic k-means centroid.

    The centroids themselves would not do: a mean of unit vectors lies towards the origin, near to everything.
    """
    nearest = HarmonicKMeans(count, n_init=1, max_iter=3).fit(sequences).transform(sequences).argmin(axis=0)
    return [sequences[index] for index in np.unique(nearest)]


def _split_members(
    members: list[Float32Array], anchor_count: int, metric: SequenceMetric, min_distance: float
) -> Refit | None:
    if (
        len(members) < 2 * _MIN_SPLIT_SIZE
        or (pairs := _measure_pairs(members, members, metric)).max() < min_distance
    ):
        return None
    seeds = [members[index] for index in np.unravel_index(pairs.argmax(), pairs.shape)]
    labels = HarmonicKMeans(2, init=seeds, max_iter=3).fit_predict(members)
    is_kept = labels == labels[0]
    groups = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
    if not is_kept[:anchor_count].all() or min(map(len, groups)) < _MIN_SPLIT_SIZE:
        return None
    distance = pairs[np.ix_(*groups)].mean()
    spread = max(pairs[np.ix_(group, group)].sum() / (len(group) * (len(group) - 1)) for group in groups)
    if distance < min_distance or spread > _MAX_SPLIT_SPREAD * distance:
        return None
    kept, split_off = ([members[index] for index in group] for group in groups)
    return Refit(kept=kept, split_off=split_off)


def _measure_pairs(
    first: list[Float32Array], second: list[Float32Array], metric: SequenceMetric
) -> Float32Array:
    return np.array([metric.measure(sequence, second) for sequence in first])
