"""Adds named examples, negative examples and clustered shots to a codebook."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from streamseg.algorithms.kmeans import HarmonicKMeans
from streamseg.analysis.tagging.clusterer import OnlineClusterer
from streamseg.analysis.tagging.contrast import CutContrast
from streamseg.analysis.tagging.examples import SHARED_NEGATIVES_NUMBER, has_shared_negatives
from streamseg.analysis.tagging.metric import SequenceMetric, shrink_to_mean
from streamseg.core.tags import Codebook, ShotRecord, Tag, TagRemoval
from streamseg.errors import UsageError
from streamseg.imaging.downscaling import Float32Array

log = logging.getLogger(__name__)

_MAX_FITTED_SHOT_COUNT = 4000  # additional shots barely change the centroids
_PROTOTYPE_SPACING_RATIO = 0.4  # of the radius

type Example = tuple[Float32Array, bytes]
"""A sequence and its thumbnail."""


class CodebookBuilder:
    """Modifies `codebook`, keeping its ids, names and merges. A `prefix` is "c" or "l", as in tag ids."""

    def __init__(self, codebook: Codebook, metric: SequenceMetric) -> None:
        self._codebook, self._metric = codebook, metric
        self._tags = {tag.id: tag for tag in codebook.tags}
        self._stored_shot_keys = {_get_shot_key(shot) for shot in codebook.shots}

    def build_codebook(self) -> Codebook:
        self._codebook.tags = list(self._tags.values())
        return self._codebook

    def add_named_shots(self, name: str, shots: Sequence[ShotRecord]) -> None:
        if id := self.add_examples("c", name, [(shot.sequence, shot.thumbnail) for shot in shots]):
            self._store_shots(self._filter_new_shots(shots), id)

    def add_examples(self, prefix: str, name: str, examples: Sequence[Example]) -> str | None:
        """Return the id of the taught tag that took the examples, or None if all were stored already."""
        named_tags = self._find_named_tags(prefix, name)
        owners = {
            _get_sequence_key(member): tag
            for tag in self._tags.values()
            if tag.taught and not has_shared_negatives(tag)
            for member in tag.centroids
        }
        new_examples = []
        for example in examples:
            if (owner := owners.get(_get_sequence_key(example[0]))) is None:
                new_examples.append(example)
            elif owner not in named_tags:
                log.warning("an example of %r is skipped: it is already an example of %s", name, owner.id)
        if not new_examples:
            return None
        if taught := next((tag for tag in named_tags if tag.taught), None):
            self._add_members(taught, [sequence for sequence, _ in new_examples])
            return taught.id
        # An automatic tag's prototypes are not examples, so its examples go in a tag merged into it.
        merged_into = (named_tags[0].merged_into or named_tags[0].id) if named_tags else None
        tag = replace(
            self._create_tag(self._allocate_id(prefix), new_examples),
            name=None if merged_into else name,
            merged_into=merged_into,
            taught=True,
        )
        self._tags[tag.id] = tag
        return tag.id

    def add_negatives(self, prefix: str, name: str | None, examples: Sequence[Example]) -> None:
        """Keep `name` off sequences like `examples`. If `name` is None, keep every name off them."""
        if name is None:
            self._add_shared_negatives(prefix, examples)
            tags = [
                tag
                for tag in self._tags.values()
                if tag.id[0] == prefix and not tag.taught and self._tags[tag.merged_into or tag.id].name
            ]
        elif not (tags := self._find_named_tags(prefix, name)):
            kind = "activity label" if prefix == "l" else "tag"
            raise UsageError(f"--negative-for: the codebook has no {kind} named {name!r}")
        for tag in tags:
            sequences = (sequence if tag.taught else shrink_to_mean(sequence) for sequence, _ in examples)
            negatives = _filter_new_sequences(sequences, tag.negatives)
            self._tags[tag.id] = replace(tag, negatives=[*tag.negatives, *negatives])

    def add_unnamed_shots(self, shots: Sequence[ShotRecord], tag_count: int | None) -> None:
        """Cluster `shots` as a stream would, or into `tag_count` new tags however unlike they are."""
        shots = self._filter_new_shots(shots)
        if tag_count is None:
            self._cluster_by_radius(shots)
        elif tag_count > len(shots):
            raise UsageError(
                f"{tag_count} tags need as many new shots from unnamed videos, and there are {len(shots)}"
            )
        else:
            self._cluster_by_count(shots, tag_count)

    def _cluster_by_radius(self, shots: Sequence[ShotRecord]) -> None:
        fixed = [tag for tag in self._tags.values() if tag.id[0] == "c"]
        clusterer = OnlineClusterer("t", self._metric, fixed=fixed)
        contrast = CutContrast(self._metric)
        shots_by_id: dict[str | None, list[ShotRecord]] = {}
        for shot in shots:
            if not shot.start_frame:  # the first shot of a video follows no cut
                contrast.reset()
            max_radius = contrast.compute_max_radius(shot.sequence)
            match = clusterer.learn(shot.sequence, 0, partial(bytes, shot.thumbnail), max_radius=max_radius)
            contrast.add_shot(shot.sequence)
            clusterer.refits.apply_all()
            shots_by_id.setdefault(match.matched_id or match.id, []).append(shot)
            clusterer.learned.take_events()  # discarded, so that they do not accumulate
            for change in clusterer.learned.take_changes():
                if isinstance(change, TagRemoval):
                    shots_by_id.setdefault(change.into, []).extend(shots_by_id.pop(change.id, []))
        for id, members in shots_by_id.items():
            if id is None:  # evicted from the clusterer; the shots remain searchable
                self._store_shots(members, None)
                continue
            if id in clusterer.learned:
                tag = replace(clusterer.learned[id], id=self._allocate_id("c"), count=0, last_use_index=0)
            else:
                tag = self._tags[id]
            self._tags[tag.id] = replace(tag, count=tag.count + len(members))
            self._store_shots(members, tag.id)

    def _cluster_by_count(self, shots: Sequence[ShotRecord], tag_count: int) -> None:
        sequences = shrink_to_mean(np.array([shot.sequence for shot in shots], np.float32))
        fitted_indices = np.linspace(0, len(shots) - 1, min(len(shots), _MAX_FITTED_SHOT_COUNT), dtype=int)
        labels = HarmonicKMeans(tag_count).fit(sequences[fitted_indices]).predict(sequences)
        for label in dict.fromkeys(labels):
            indices = np.flatnonzero(labels == label).tolist()
            tag = self._create_tag(
                self._allocate_id("c"), [(sequences[index], shots[index].thumbnail) for index in indices]
            )
            prototypes = _select_prototypes(tag.centroids, tag.centroid, self._metric)
            self._tags[tag.id] = replace(tag, centroids=prototypes, anchor_count=len(prototypes))
            self._store_shots([shots[index] for index in indices], tag.id)

    def _add_shared_negatives(self, prefix: str, examples: Sequence[Example]) -> None:
        id = f"{prefix}{SHARED_NEGATIVES_NUMBER}"
        if (tag := self._tags.get(id)) is None:
            self._tags[id] = replace(self._create_tag(id, examples), taught=True)
        elif has_shared_negatives(tag):
            self._add_members(
                tag, _filter_new_sequences((sequence for sequence, _ in examples), tag.centroids)
            )
        else:
            raise UsageError(f"--negative: {id} was named or merged, so it no longer holds negative examples")

    def _find_named_tags(self, prefix: str, name: str) -> list[Tag]:
        """Return the tags called `name`, then those that are merged with them."""
        named = [tag for tag in self._tags.values() if tag.id[0] == prefix and tag.name == name]
        target_ids = {tag.merged_into or tag.id for tag in named}
        return named + [
            tag
            for tag in self._tags.values()
            if tag.name != name and (tag.merged_into or tag.id) in target_ids
        ]

    def _create_tag(self, id: str, examples: Sequence[Example]) -> Tag:
        sequences = [sequence for sequence, _ in examples]
        centroid = np.mean(sequences, axis=0, dtype=np.float32)
        return Tag(
            id=id,
            centroid=centroid,
            centroids=sequences,
            anchor_count=len(sequences),
            count=len(sequences),
            thumbnail=examples[int(self._metric.measure(centroid, sequences).argmin())][1],
        )

    def _add_members(self, tag: Tag, sequences: Sequence[Float32Array]) -> None:
        members = [*tag.centroids, *sequences]
        self._tags[tag.id] = replace(
            tag, centroids=members, anchor_count=len(members), count=tag.count + len(sequences)
        )

    def _allocate_id(self, prefix: str) -> str:
        # Codebooks of format version 1 do not record the last number of their activity labels.
        last_number = self._codebook.last_numbers.get(prefix) or max(
            (int(id[1:]) for id in self._tags if id[0] == prefix), default=0
        )
        self._codebook.last_numbers[prefix] = last_number + 1
        return f"{prefix}{last_number + 1}"

    def _filter_new_shots(self, shots: Iterable[ShotRecord]) -> list[ShotRecord]:
        return [shot for shot in shots if _get_shot_key(shot) not in self._stored_shot_keys]

    def _store_shots(self, shots: Sequence[ShotRecord], id: str | None) -> None:
        resolved_id = None
        if id:
            tag, duration = self._tags[id], sum(shot.end_time - shot.start_time for shot in shots)
            self._tags[id] = replace(tag, air_seconds=tag.air_seconds + duration)
            resolved_id = tag.merged_into or id
        self._codebook.shots += [
            replace(shot, tag=resolved_id, matched_tag=id, thumbnail=b"") for shot in shots
        ]


def _get_sequence_key(sequence: Float32Array) -> bytes:
    """Return a key that is equal before and after storage, which rounds to float16."""
    return sequence.astype(np.float16).tobytes()


def _get_shot_key(shot: ShotRecord) -> tuple[int, bytes]:
    return shot.start_frame, _get_sequence_key(shot.sequence)


def _filter_new_sequences(
    sequences: Iterable[Float32Array], stored: Iterable[Float32Array]
) -> list[Float32Array]:
    stored_keys = set(map(_get_sequence_key, stored))
    return [sequence for sequence in sequences if _get_sequence_key(sequence) not in stored_keys]


def _select_prototypes(
    sequences: Sequence[Float32Array], centroid: Float32Array, metric: SequenceMetric
) -> list[Float32Array]:
    """Start nearest to `centroid`, and add the farthest sequence until each is near a prototype."""
    prototypes = [sequences[int(metric.measure(centroid, sequences).argmin())]]
    distances = metric.measure(prototypes[0], sequences)
    while distances.max() > _PROTOTYPE_SPACING_RATIO * metric.radius:
        prototypes.append(sequences[int(distances.argmax())])
        distances = np.minimum(distances, metric.measure(prototypes[-1], sequences))
    return prototypes
