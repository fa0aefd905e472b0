"""Matches the tags that the descriptor's predecessor learned, by the rule of the release that learned them.

That release masked no overlays and compared a shot with each tag's centroid. It stored only a tag's last
eight shots as prototypes, so the prototypes alone do not cover the tag.
"""

from streamseg.analysis.tagging.index import Candidate
from streamseg.analysis.tagging.metric import SequenceMetric, shrink_to_mean
from streamseg.core.tags import REGION_COUNT, Tag, TagStore
from streamseg.imaging.downscaling import Float32Array

_RADIUS_RATIO = 1.07


def is_predecessor_tag(tag: Tag, width: int) -> bool:
    """`width` is that of the current descriptor's vectors."""
    return not tag.taught and len(tag.centroid) == REGION_COUNT and tag.centroid.shape[1] < width


class PredecessorMatcher:
    def __init__(self, store: TagStore, metric: SequenceMetric) -> None:
        self._store, self._metric = store, metric
        self._tag_ids: list[str] | None = None  # listed once, as a stream learns no more of them

    def match(self, unmasked: Float32Array, width: int) -> list[Candidate]:
        """Return the two nearest tags, nearest first, or none if the nearest is too far."""
        if self._tag_ids is None:
            self._tag_ids = [tag.id for tag in self._store.values() if is_predecessor_tag(tag, width)]
        tags = [self._store[tag_id] for tag_id in self._tag_ids if tag_id in self._store]
        if not tags:
            return []
        query = shrink_to_mean(unmasked, rescale=False)
        distances = self._metric.measure(query, [tag.centroid for tag in tags])
        if distances.min() > _RADIUS_RATIO * self._metric.radius:
            return []
        return [Candidate(float(distances[row]), tags[row]) for row in distances.argsort(kind="stable")[:2]]
