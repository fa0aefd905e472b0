"""Matches a sequence against named examples, and abstains unless one name clearly fits."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamseg.algorithms.matching import memberships
from streamseg.analysis.tagging.metric import SequenceMetric, shrink_to_mean
from streamseg.core.tags import Tag
from streamseg.imaging.downscaling import Float32Array

SHARED_NEGATIVES_NUMBER = 0
"""The members of the unnamed taught tag with this number (c0, l0) are negative examples for every name."""

# Ratios to the metric's radius.
_MAX_DISTANCE_RATIO = 0.7
_MAX_ACTIVITY_DISTANCE_RATIO = 1.15  # an activity label ("l1") has its own features and radius
_SAME_SETUP_RATIO = 0.45
# The largest ratio of the distance to a name's example to the distance to a competing example.
_MAX_COMPETITOR_RATIO = 0.85
_CONTRAST_FRACTION = 0.85  # a name needs a closer match than an automatic tag


class ExampleMatch(NamedTuple):
    id: str
    distance: float
    membership: float


class _Example(NamedTuple):
    id: str
    group: str | None
    """Equal for tags that are merged or have the same name. None for a shared negative example."""
    is_negative: bool
    sequence: Float32Array


def has_shared_negatives(tag: Tag) -> bool:
    return tag.id[1:] == str(SHARED_NEGATIVES_NUMBER) and not tag.name and not tag.merged_into


class ExampleMatcher:
    """The set-up decides whether any name fits; the order of the frames decides which."""

    def __init__(self, tags: Iterable[Tag], metric: SequenceMetric) -> None:
        self._metric = metric
        tags_by_id = {tag.id: tag for tag in tags}
        self._examples: list[_Example] = []
        for tag in tags_by_id.values():
            target_id = tag.merged_into or tag.id
            name = tags_by_id.get(target_id, tag).name
            group = None if has_shared_negatives(tag) else f"name:{name}" if name else target_id
            for sequences, is_negative in ((tag.centroids, group is None), (tag.negatives, True)):
                self._examples += [
                    _Example(tag.id, group, is_negative, np.asarray(sequence, np.float32))
                    for sequence in sequences
                ]
        self._shrunken = [shrink_to_mean(example.sequence) for example in self._examples]
        self._max_distances = metric.radius * np.array(list(map(_get_max_distance_ratio, self._examples)))
        self.sequences = [example.sequence for example in self._examples if not example.is_negative]

    def match(
        self, sequence: Float32Array, max_radius: float = np.inf, unmasked: Float32Array | None = None
    ) -> ExampleMatch | None:
        """Return the tag of the nearest example, or None if it is too far or a competitor is almost as near.

        The competitors are the other names' examples and the negative examples that apply to its name.
        `max_radius` is the limit that the distances across recent cuts set. `unmasked` is as for
        `SequenceMetric.measure`.
        """
        if not self.sequences:
            return None
        unmasked_query = None if unmasked is None else shrink_to_mean(unmasked)
        setup_distances = self._metric.measure(shrink_to_mean(sequence), self._shrunken, unmasked_query)
        limit = max(_CONTRAST_FRACTION * max_radius, _SAME_SETUP_RATIO * self._metric.radius)
        candidates = np.flatnonzero(setup_distances <= np.minimum(self._max_distances, limit))
        if not len(candidates):
            return None
        distances = self._metric.measure(sequence, [example.sequence for example in self._examples], unmasked)
        best = candidates[distances[candidates].argmin()]
        example = self._examples[best]
        competitors = [index for index, other in enumerate(self._examples) if _is_competitor(other, example)]
        for index in competitors:
            if distances[best] >= _MAX_COMPETITOR_RATIO * distances[index] and not self._is_motion_decisive(
                sequence, example.sequence, self._examples[index].sequence
            ):
                return None
        nearest_distances = [distances[best], *np.sort(distances[competitors])[:1]]
        return ExampleMatch(
            example.id,
            round(float(setup_distances[best]), 4),
            round(float(memberships(nearest_distances)[0]), 4),
        )

    def _is_motion_decisive(
        self, sequence: Float32Array, example: Float32Array, competitor: Float32Array
    ) -> bool:
        """Whether two examples share a set-up, and the motion in `sequence` is clearly that of `example`.

        A change of lighting adds to the distance to both, which would otherwise hide the margin.
        """
        sequences = (sequence, example, competitor)
        means = [values.mean(axis=0, keepdims=True, dtype=np.float32) for values in sequences]
        if self._metric.measure(means[1], means[2:])[0] > _SAME_SETUP_RATIO * self._metric.radius:
            return False
        motion, *example_motions = (values - mean for values, mean in zip(sequences, means, strict=True))
        distance, competitor_distance = self._metric.measure(motion, example_motions)
        return bool(distance < _MAX_COMPETITOR_RATIO * competitor_distance)


def _get_max_distance_ratio(example: _Example) -> float:
    if example.is_negative:
        return -np.inf
    return _MAX_ACTIVITY_DISTANCE_RATIO if example.id[0] == "l" else _MAX_DISTANCE_RATIO


def _is_competitor(other: _Example, example: _Example) -> bool:
    return other.group in (None, example.group) if other.is_negative else other.group != example.group
