"""Moves a stored shot to another tag, so that shots like it follow."""

import numpy as np
from msgspec.structs import replace

from streamseg.core.events import TagMove
from streamseg.core.tag_edits import MoveShot
from streamseg.core.tags import SHOT_TAG_PREFIX, ShotMove, ShotRecord, Tag, TagRemoval, TagStore
from streamseg.errors import InputError
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags import queries
lazy from streamseg.analysis.tagging.metric import shrink_to_mean

_ROUNDING_TOLERANCE = 4e-3  # relative to the largest value; sequences are stored as float16


def move_shot(tags: TagStore, store: StateStore, stream: str, edit: MoveShot) -> str:
    """Make the shot an anchor of its new tag and a negative of its old one. Returns the new tag's id."""
    if not (shot := store.read(queries.read_shot, stream, edit.shot)):
        raise InputError(f"{stream} has no stored shot {edit.shot}; a shot is stored when it ends")
    previous_id = tags.resolve(shot.tag).id if shot.tag and shot.tag in tags else shot.tag
    sequence = _create_prototype(shot)
    if edit.into is None:
        thumbnail = store.read(queries.read_shot_thumbnail, stream, shot.shot)
        id = tags.allocate_id(SHOT_TAG_PREFIX)
        tags.put(Tag(id=id, centroid=sequence, centroids=[], anchor_count=0, count=0, thumbnail=thumbnail))
    elif (id := tags.resolve(edit.into).id) == previous_id:
        raise InputError(f"shot {shot.shot} already has the tag {id}")
    if previous_id and previous_id in tags:
        for tag in tags.list_group(previous_id):
            _detach_shot(tags, tag, shot, store, stream)
    for tag in tags.list_group(id):
        tags.put(replace(tag, negatives=[other for other in tag.negatives if not _is_same(other, sequence)]))
    target = _remove_member(tags[id], sequence)
    tags.put(
        replace(
            target,
            centroids=[
                *target.centroids[: target.anchor_count],
                sequence,
                *target.centroids[target.anchor_count :],
            ],
            anchor_count=target.anchor_count + 1,
            count=target.count + 1,
            air_seconds=target.air_seconds + shot.end_time - shot.start_time,
            is_pinned=True,
        )
    )
    tags.record_change(ShotMove(shot.shot, id))
    tags.record_event(TagMove, shot=shot.shot, tag=id, previous=previous_id, name=target.name)
    return id


def _detach_shot(tags: TagStore, tag: Tag, shot: ShotRecord, store: StateStore, stream: str) -> None:
    sequence = _create_prototype(shot)
    if tag.id == shot.tag:
        air_seconds = max(0.0, tag.air_seconds - (shot.end_time - shot.start_time))
        tag = replace(tag, count=max(0, tag.count - 1), air_seconds=air_seconds)
    row_ids = store.read(queries.list_shot_rows, stream, [tag.id])[:2]
    others = [other for other in store.read(queries.read_shot_rows, row_ids) if other.shot != shot.shot]
    if others and tag.thumbnail == store.read(queries.read_shot_thumbnail, stream, shot.shot):
        tag = replace(tag, thumbnail=store.read(queries.read_shot_thumbnail, stream, others[0].shot))
    if (remainder := _remove_member(tag, sequence)).centroids:
        tag = replace(remainder, anchor_count=max(1, remainder.anchor_count))
    elif others:
        tag = replace(tag, centroids=[_create_prototype(others[0])], anchor_count=1)
    elif not tag.count and not tags.is_curated(replace(tag, is_pinned=False)):
        tags.remove(TagRemoval(tag.id))
        return
    tags.put(replace(tag, negatives=[*tag.negatives, sequence]))


def _remove_member(tag: Tag, sequence: np.ndarray) -> Tag:
    indices = [index for index, member in enumerate(tag.centroids) if not _is_same(member, sequence)]
    anchor_count = sum(index < tag.anchor_count for index in indices)
    return replace(tag, centroids=[tag.centroids[index] for index in indices], anchor_count=anchor_count)


def _create_prototype(shot: ShotRecord) -> np.ndarray:
    return shrink_to_mean(shot.sequence.astype(np.float32))


def _is_same(stored: np.ndarray, sequence: np.ndarray) -> bool:
    tolerance = _ROUNDING_TOLERANCE * np.abs(sequence).max()
    return stored.shape == sequence.shape and bool(np.abs(stored - sequence).max() <= tolerance)
