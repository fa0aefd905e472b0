"""Decides which tag a shot belongs to, or that it belongs to none."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamseg.algorithms.matching import memberships
from streamseg.analysis.tagging.examples import ExampleMatcher
from streamseg.analysis.tagging.index import Candidate, PrototypeIndex
from streamseg.analysis.tagging.metric import SequenceMetric, shrink_to_mean
from streamseg.analysis.tagging.refit import count_anchors
from streamseg.core.tags import Tag, TagStore
from streamseg.imaging.downscaling import Float32Array

# Ratios to the descriptor's radius.
_MAX_RADIUS_RATIO, _MIN_RADIUS_RATIO = 1.07, 0.6
_UNRELATED_RATIO = 1.27  # a tag at least this far away does not reduce the local radius
_ANCHOR_RATIO = 1.3  # bounds a tag's diameter, so that members cannot form a chain
_DUPLICATE_RATIO = 0.42  # the same footage again
_NEIGHBOR_COUNT, _CROWDING_EXPONENT = 4, 1.5


class TagMatch(NamedTuple):
    id: str | None = None
    name: str | None = None
    membership: float | None = 0.0
    """None if the shot created the tag."""
    distance: float | None = None
    """To the tag's nearest prototype. Without a tag, or for a new one, to the nearest other tag."""
    matched_id: str | None = None
    """The tag whose prototype matched. `id` is the tag that it was merged into, if any."""


class Decision(NamedTuple):
    match: TagMatch
    tag: Tag | None = None
    """The tag that matched, if it is a learned one."""
    rival: Tag | None = None
    local_radius: float = 0.0
    is_anchored: bool = False
    """The shot is near enough to an anchor of `tag` to become a prototype."""


class TagMatcher:
    """Matches the taught examples of `fixed` first, then its other tags, then `learned`."""

    def __init__(self, metric: SequenceMetric, learned: TagStore, fixed: Sequence[Tag]) -> None:
        self._metric, self._learned, self.fixed = metric, learned, TagStore(fixed)
        self.examples = ExampleMatcher([tag for tag in fixed if tag.taught], metric)
        self._fixed_index = PrototypeIndex(TagStore(tag for tag in fixed if not tag.taught), metric)
        self.learned_index = PrototypeIndex(learned, metric)

    def decide(
        self, sequence: Float32Array, excluded_id: str | None = None, max_radius: float = math.inf
    ) -> Decision:
        if example := self.examples.match(sequence, max_radius):
            return Decision(_create_match(self.fixed, example.id, example.membership, example.distance))
        query = shrink_to_mean(sequence)
        fixed = self._filter_candidates(self._fixed_index.find_nearest(query), query, excluded_id)
        learned = self._filter_candidates(self.learned_index.find_nearest(query), query, excluded_id)
        ranked = sorted(fixed + learned, key=lambda candidate: candidate.distance)
        for candidates, store in ((fixed, self.fixed), (learned, self._learned)):
            if not candidates:
                continue
            distance, tag = best = candidates[0]
            others = [candidate for candidate in ranked if candidate is not best]
            radius = min(max_radius, self._compute_local_radius([other.distance for other in others]))
            radius = max(radius, _DUPLICATE_RATIO * self._metric.radius)
            anchor_distance = self._metric.measure(
                query, tag.members[: count_anchors(tag, query.shape[1])]
            ).min()
            is_anchored = bool(anchor_distance <= _ANCHOR_RATIO * self._metric.radius)
            if (is_anchored and distance <= radius) or distance <= _DUPLICATE_RATIO * self._metric.radius:
                membership = memberships([distance, *(other.distance for other in others[:1])])[0]
                match = _create_match(store, tag.id, float(membership), distance)
                if store is self.fixed:
                    return Decision(match)
                rival = learned[1].tag if len(learned) > 1 and learned[1].distance <= radius else None
                return Decision(match, tag, rival, radius, is_anchored)
        return Decision(TagMatch(distance=round(ranked[0].distance, 4) if ranked else None))

    def _filter_candidates(
        self, candidates: list[Candidate], query: Float32Array, excluded_id: str | None
    ) -> list[Candidate]:
        """Keep the nearest of each group of merged tags, unless a shot that was moved out of it is nearer."""
        accepted: dict[str, Candidate] = {}
        for candidate in candidates:
            distance, tag = candidate
            is_rejected = tag.negatives and self._metric.measure(query, tag.negatives).min() <= distance
            if tag.id != excluded_id and not is_rejected:
                accepted.setdefault(tag.merged_into or tag.id, candidate)
        return list(accepted.values())

    def _compute_local_radius(self, other_distances: list[float]) -> float:
        """The radius shrinks where other tags are near, as among the cameras of one stadium or studio."""
        unrelated = _UNRELATED_RATIO * self._metric.radius
        nearest = [*other_distances, *[unrelated] * _NEIGHBOR_COUNT][:_NEIGHBOR_COUNT]
        isolation = float(np.minimum(nearest, unrelated).mean()) / unrelated
        ratio: float = max(_MIN_RADIUS_RATIO, _MAX_RADIUS_RATIO * isolation**_CROWDING_EXPONENT)
        return ratio * self._metric.radius


def _create_match(store: TagStore, tag_id: str, membership: float, distance: float) -> TagMatch:
    tag = store.resolve(tag_id)
    return TagMatch(tag.id, tag.name, round(membership, 4), round(distance, 4), tag_id)
