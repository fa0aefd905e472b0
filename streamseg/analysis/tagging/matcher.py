"""Decides which tag a shot belongs to, or that it belongs to none."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamseg.algorithms.matching import memberships
from streamseg.analysis.tagging.examples import ExampleMatcher
from streamseg.analysis.tagging.index import Candidate, PrototypeIndex
from streamseg.analysis.tagging.metric import SequenceMetric, shrink_to_mean
from streamseg.analysis.tagging.predecessor import PredecessorMatcher, is_predecessor_tag
from streamseg.analysis.tagging.refit import count_anchors
from streamseg.core.tags import Tag, TagStore
from streamseg.imaging.downscaling import Float32Array

# Ratios to the descriptor's radius.
_MAX_RADIUS_RATIO = 1.07
_MIN_RADIUS_RATIO = 0.6
_UNRELATED_RATIO = 1.27  # a tag at least this far away does not reduce the local radius
_ANCHOR_RATIO = 1.3  # bounds a tag's diameter, so that members cannot form a chain
_DUPLICATE_RATIO = 0.42  # the same footage again
_NEIGHBOR_COUNT = 4
_DENSITY_EXPONENT = 1.5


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
    runner_up: Tag | None = None
    local_radius: float = 0.0
    is_anchored: bool = False
    """The shot is near enough to an anchor of `tag` to become a prototype."""


class _Query(NamedTuple):
    """A shot's sequences, shrunk to their means."""

    masked: Float32Array
    unmasked: Float32Array | None


class TagMatcher:
    """Matches the taught examples of `fixed` first, then its other tags, then `learned`."""

    def __init__(self, metric: SequenceMetric, learned: TagStore, fixed: Sequence[Tag]) -> None:
        self._metric, self._learned, self.fixed = metric, learned, TagStore(fixed)
        self.examples = ExampleMatcher([tag for tag in fixed if tag.taught], metric)
        self._fixed_index = PrototypeIndex(TagStore(tag for tag in fixed if not tag.taught), metric)
        self.learned_index = PrototypeIndex(learned, metric)
        self._fixed_predecessors = PredecessorMatcher(self.fixed, metric)
        self._learned_predecessors = PredecessorMatcher(learned, metric)

    def decide(
        self,
        sequence: Float32Array,
        excluded_id: str | None = None,
        max_radius: float = math.inf,
        unmasked: Float32Array | None = None,
    ) -> Decision:
        """`unmasked` is the shot's sequence with no region masked, for the predecessor descriptor's tags."""
        if example := self.examples.match(sequence, max_radius, unmasked):
            return Decision(_create_match(self.fixed, example.id, example.membership, example.distance))
        query = _Query(shrink_to_mean(sequence), None if unmasked is None else shrink_to_mean(unmasked))
        fixed = self._filter_candidates(self._fixed_index.find_nearest(*query), query, excluded_id)
        learned = self._filter_candidates(self.learned_index.find_nearest(*query), query, excluded_id)
        ranked = sorted(fixed + learned, key=lambda candidate: candidate.distance)
        for candidates, store in ((fixed, self.fixed), (learned, self._learned)):
            decision = self._match_prototypes(store, candidates, ranked, query, max_radius)
            if unmasked is not None:
                decision = self._match_predecessor(store, decision, query, unmasked) or decision
            if decision:
                return decision
        return Decision(TagMatch(distance=round(ranked[0].distance, 4) if ranked else None))

    def _match_prototypes(
        self,
        store: TagStore,
        candidates: list[Candidate],
        ranked: list[Candidate],
        query: _Query,
        max_radius: float,
    ) -> Decision | None:
        """`candidates` are those of `store`, and `ranked` those of both stores."""
        if not candidates:
            return None
        distance, tag = best = candidates[0]
        others = [candidate for candidate in ranked if candidate is not best]
        radius = min(max_radius, self._compute_local_radius([other.distance for other in others]))
        radius = max(radius, _DUPLICATE_RATIO * self._metric.radius)
        anchors = tag.centroids[: count_anchors(tag, query.masked.shape[1])]
        is_anchored = self._measure_nearest(query, anchors) <= _ANCHOR_RATIO * self._metric.radius
        if not (is_anchored and distance <= radius) and distance > _DUPLICATE_RATIO * self._metric.radius:
            return None
        membership = memberships([distance, *(other.distance for other in others[:1])])[0]
        match = _create_match(store, tag.id, float(membership), distance)
        if store is self.fixed:
            return Decision(match)
        runner_up = candidates[1].tag if len(candidates) > 1 and candidates[1].distance <= radius else None
        return Decision(match, tag, runner_up, radius, is_anchored)

    def _match_predecessor(
        self, store: TagStore, decision: Decision | None, query: _Query, unmasked: Float32Array
    ) -> Decision | None:
        """Match the predecessor's centroids. Return None if `decision`, by prototypes, takes precedence."""
        width = query.masked.shape[1]
        predecessors = self._fixed_predecessors if store is self.fixed else self._learned_predecessors
        if not (candidates := predecessors.match(unmasked, width)):
            return None
        distance, tag = candidates[0]
        if self._is_rejected(candidates[0], query):
            return None
        membership = memberships([candidate.distance for candidate in candidates])[0]
        match = _create_match(store, tag.id, float(membership), distance)
        if decision:
            other = store[str(decision.match.matched_id)]
            if is_predecessor_tag(other, width):
                is_duplicate = (decision.match.distance or 0.0) <= _DUPLICATE_RATIO * self._metric.radius
                if is_duplicate or decision.match.id == match.id:
                    return None
            elif store.is_curated(other) or not match.name:  # an automatic tag does not displace a name
                return None
        return Decision(match, None if store is self.fixed else tag)

    def _filter_candidates(
        self, candidates: list[Candidate], query: _Query, excluded_id: str | None
    ) -> list[Candidate]:
        """Keep the nearest of each group of merged tags."""
        accepted: dict[str, Candidate] = {}
        for candidate in candidates:
            if candidate.tag.id != excluded_id and not self._is_rejected(candidate, query):
                accepted.setdefault(candidate.tag.merged_into or candidate.tag.id, candidate)
        return list(accepted.values())

    def _is_rejected(self, candidate: Candidate, query: _Query) -> bool:
        """Whether a shot that was moved out of the tag is nearer than the tag."""
        distance, tag = candidate
        return bool(tag.negatives) and self._measure_nearest(query, tag.negatives) <= distance

    def _measure_nearest(self, query: _Query, sequences: Sequence[Float32Array]) -> float:
        return float(self._metric.measure(query.masked, sequences, query.unmasked).min())

    def _compute_local_radius(self, other_distances: list[float]) -> float:
        """The radius shrinks where other tags are near, as among the cameras of one stadium or studio."""
        unrelated = _UNRELATED_RATIO * self._metric.radius
        nearest = [*other_distances, *[unrelated] * _NEIGHBOR_COUNT][:_NEIGHBOR_COUNT]
        neighbor_distance_ratio = float(np.minimum(nearest, unrelated).mean()) / unrelated
        ratio: float = max(_MIN_RADIUS_RATIO, _MAX_RADIUS_RATIO * neighbor_distance_ratio**_DENSITY_EXPONENT)
        return ratio * self._metric.radius


def _create_match(store: TagStore, tag_id: str, membership: float, distance: float) -> TagMatch:
    tag = store.resolve(tag_id)
    return TagMatch(tag.id, tag.name, round(membership, 4), round(distance, 4), tag_id)
