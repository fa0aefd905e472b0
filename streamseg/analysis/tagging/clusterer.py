"""Online clustering: a sequence joins a tag whose prototypes it resembles, or creates a new one."""

import heapq
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from streamseg.analysis.jobs import INLINE_RUNNER, JobQueue, JobRunner
from streamseg.analysis.tagging.matcher import Decision, TagMatch, TagMatcher
from streamseg.analysis.tagging.metric import SequenceMetric, shrink_to_mean
from streamseg.analysis.tagging.refit import MAX_PROTOTYPE_COUNT, Refit, refit_tag
from streamseg.core.events import TagSplit
from streamseg.core.tags import Tag, TagRemoval, TagStore
from streamseg.imaging.downscaling import Float32Array

MAX_TAG_COUNT = 20_000
MAX_TOTAL_PROTOTYPE_COUNT = 40_000

_EVICTION_MARGIN = 0.01  # evicting in batches amortises the sort
_ONE_OFF_FRACTION = 0.25  # of the capacity, kept for tags of one shot so that a new set-up can recur
_MIN_NOVELTY_RATIO = 0.25  # of the radius: a nearer shot adds nothing to a tag's prototypes
_REFIT_DELAY_SECONDS = 1.0
_MAX_PENDING_REFITS = 16


class OnlineClusterer:
    """`fixed` tags come from a codebook and never change. `learned` ones belong to this stream."""

    def __init__(
        self,
        prefix: str,
        metric: SequenceMetric,
        runner: JobRunner = INLINE_RUNNER,
        *,
        learned: TagStore | None = None,
        fixed: Sequence[Tag] = (),
        last_number: int = 0,
    ) -> None:
        self._prefix, self.metric = prefix, metric
        self.learned = TagStore() if learned is None else learned
        self.learned.last_number = max(self.learned.last_number, last_number)
        self._matcher = TagMatcher(metric, self.learned, fixed)
        self._use_counter = max((tag.last_use_index for tag in self.learned.values()), default=0)
        self.refits: JobQueue[Refit] = JobQueue(runner, "refitting a tag")

    def match(
        self, sequence: Float32Array, max_radius: float = math.inf, unmasked: Float32Array | None = None
    ) -> TagMatch:
        return self._matcher.decide(sequence, None, max_radius, unmasked).match

    def find_min_width(self) -> int | None:
        """Return the width of the narrowest stored vectors, or None if there are no tags."""
        tags = (*self.learned.values(), *self._matcher.fixed.values())
        return min((tag.centroid.shape[1] for tag in tags), default=None)

    def learn(
        self,
        sequence: Float32Array,
        now: float,
        create_thumbnail: Callable[[], bytes] = bytes,
        *,
        count: int = 1,
        seconds: float = 0.0,
        provisional_id: str | None = None,
        excluded_id: str | None = None,
        max_radius: float = math.inf,
        unmasked: Float32Array | None = None,
    ) -> TagMatch:
        """Match `sequence`, and update or create its tag.

        A `count` of 0 is for a shot that is still open. `provisional_id` is the tag that it then created.
        `excluded_id`, which applies without `provisional_id`, is a tag that must not match. `unmasked` is as
        for `TagMatcher.decide`.
        """
        provisional = self.learned.get(provisional_id or "")
        decision = self._matcher.decide(sequence, provisional_id or excluded_id, max_radius, unmasked)
        self._use_counter += 1
        prototype = shrink_to_mean(sequence)
        if provisional and (decision.match.id is None or self.learned.is_curated(provisional)):
            self._add_shot(provisional, prototype, count, seconds)
            tag = self.learned.resolve(provisional.id)
            return TagMatch(tag.id, tag.name, None, decision.match.distance, provisional.id)
        if decision.match.id is None:
            tag = self._create_tag([prototype], count, seconds, create_thumbnail())
            return TagMatch(tag.id, None, None, decision.match.distance, tag.id)
        if provisional:
            self.learned.remove(TagRemoval(provisional.id, into=decision.match.id))
        if decision.tag:
            tag = self._add_shot(decision.tag, prototype if decision.is_anchored else None, count, seconds)
            self._schedule_refit(tag, decision, now)
        return decision.match

    def update_tag(self, match: TagMatch, sequence: Float32Array) -> TagMatch:
        """Learn from a sequence that is known to continue the one that gave `match`."""
        if match.id not in self.learned:
            return match if match.id in self._matcher.fixed else self.learn(sequence, 0)
        self._use_counter += 1
        decision = self._matcher.decide(sequence)
        is_member = decision.is_anchored and decision.match.id == match.id
        self._add_shot(self.learned[str(match.id)], shrink_to_mean(sequence) if is_member else None, 0, 0.0)
        tag = self.learned.resolve(str(match.id))
        return match._replace(id=tag.id, name=tag.name)

    def discount_shot(self, tag_id: str | None, seconds: float) -> None:
        """Subtract a shot that is analysed again from its earlier tag."""
        if tag := self.learned.get(tag_id or ""):
            self.learned.put(
                replace(tag, count=max(0, tag.count - 1), air_seconds=max(0.0, tag.air_seconds - seconds))
            )

    def list_transfer_sources(self, count: int) -> list[Float32Array]:
        """Return the taught examples, or else the newest prototype of the `count` tags last used."""
        if examples := self._matcher.examples.sequences:
            return examples
        return [
            tag.centroids[-1]
            for tag in heapq.nlargest(count, self.learned.values(), key=lambda tag: tag.last_use_index)
        ]

    def _create_tag(
        self, prototypes: list[Float32Array], count: int, seconds: float, thumbnail: bytes
    ) -> Tag:
        tag = Tag(
            id=self.learned.allocate_id(self._prefix),
            centroid=prototypes[0].mean(axis=0, keepdims=True, dtype=np.float32),
            centroids=[np.asarray(prototype, np.float16) for prototype in prototypes],
            count=count,
            air_seconds=seconds,
            last_use_index=self._use_counter,
            thumbnail=thumbnail,
        )
        self.learned.put(tag)
        self._evict()
        return tag

    def _add_shot(self, tag: Tag, prototype: Float32Array | None, count: int, seconds: float) -> Tag:
        members = tag.centroids
        comparable = [
            member for member in members if prototype is not None and member.shape[1] == prototype.shape[1]
        ]
        if (
            prototype is not None
            and len(members) < tag.anchor_count + 2 * MAX_PROTOTYPE_COUNT  # refits may be behind
            and (self.metric.measure(prototype, comparable) > _MIN_NOVELTY_RATIO * self.metric.radius).all()
        ):
            members = [*members, prototype.astype(np.float16)]
        tag = replace(
            tag,
            centroids=members,
            count=tag.count + count,
            air_seconds=tag.air_seconds + seconds,
            last_use_index=self._use_counter,
        )
        self.learned.put(tag)
        self._evict()
        return tag

    def _schedule_refit(self, tag: Tag, decision: Decision, now: float) -> None:
        runner_up = (
            decision.runner_up if decision.runner_up and self._can_merge(tag, decision.runner_up) else None
        )
        has_grown = decision.tag is not None and tag.centroids is not decision.tag.centroids
        if (runner_up or has_grown) and len(self.refits) < _MAX_PENDING_REFITS:
            job = partial(refit_tag, tag, runner_up, self.metric, decision.local_radius)
            self.refits.submit(job, partial(self._apply_refit, tag, runner_up), now + _REFIT_DELAY_SECONDS)

    def _can_merge(self, tag: Tag, runner_up: Tag) -> bool:
        """Only a user merges a tag that a user has edited."""
        return not (self.learned.is_curated(tag) or self.learned.is_curated(runner_up))

    def _apply_refit(self, fitted: Tag, fitted_runner_up: Tag | None, refit: Refit | None) -> None:
        tag = self.learned.get(fitted.id)
        if not (refit and tag):
            return
        if refit.should_merge:
            if (
                fitted_runner_up
                and (runner_up := self.learned.get(fitted_runner_up.id))
                and self._can_merge(tag, runner_up)
            ):
                self._merge_tags(*sorted((tag, runner_up), key=lambda other: int(other.id[1:])))
        elif refit.kept and (tag.centroids is fitted.centroids and tag.anchor_count == fitted.anchor_count):
            self.learned.put(replace(tag, centroids=refit.kept))
            if refit.split_off:
                self.learned.record_event(
                    TagSplit, tag=tag.id, into=self._create_tag(refit.split_off, 0, 0.0, b"").id
                )

    def _merge_tags(self, survivor: Tag, absorbed: Tag) -> None:
        """The survivor keeps its own anchors, so its diameter stays bounded."""
        self.learned.put(
            replace(
                survivor,
                centroids=[*survivor.centroids, *absorbed.centroids],
                count=survivor.count + absorbed.count,
                air_seconds=survivor.air_seconds + absorbed.air_seconds,
                last_use_index=max(survivor.last_use_index, absorbed.last_use_index),
            )
        )
        self.learned.remove(TagRemoval(absorbed.id, into=survivor.id))

    def _evict(self) -> None:
        """Segmented LRU: tags of one shot go first, so they cannot displace a set-up that has recurred."""
        index = self._matcher.learned_index
        load = max(len(self.learned) / MAX_TAG_COUNT, index.count_prototypes() / MAX_TOTAL_PROTOTYPE_COUNT)
        if load <= 1 + _EVICTION_MARGIN:
            return
        evictable = sorted(
            (
                tag
                for tag in self.learned.values()
                if tag.last_use_index < self._use_counter and not self.learned.is_curated(tag)
            ),
            key=lambda tag: tag.last_use_index,
        )
        one_offs, recurring = [t for t in evictable if t.count <= 1], [t for t in evictable if t.count > 1]
        surplus = max(0, len(one_offs) - int(_ONE_OFF_FRACTION * MAX_TAG_COUNT))
        for tag in (*one_offs[:surplus], *recurring, *one_offs[surplus:]):
            if len(self.learned) <= MAX_TAG_COUNT and index.count_prototypes() <= MAX_TOTAL_PROTOTYPE_COUNT:
                break
            self.learned.remove(TagRemoval(tag.id))
