"""The records that are learned and stored: tags, and the shots that search ranks."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from streamseg.core.changes import DetectorState, Embedding, PeriodicThumbnail, Snapshot
from streamseg.core.events import Event, TagDelete, TagMerge, TagName, TagUnmerge
from streamseg.core.text import normalize_line
from streamseg.core.timecode import TimecodeFormat
from streamseg.errors import InputError

REGION_COUNT = 8
"""Every stored sequence is a (REGION_COUNT, dimensions) float16 array of region means."""

MAX_TAG_NAME_LENGTH = 200
SHOT_TAG_PREFIX = "t"


class Tag(msgspec.Struct, frozen=True, kw_only=True, eq=False, gc=False):
    """A shot's tag or a segment's label.

    Its id starts with "t" (a tag), "a" (an activity) or "s" (a scene) if a stream learned it, and with "c"
    (a tag) or "l" (an activity) in a codebook.
    """

    id: str
    name: str | None = None
    centroid: np.ndarray
    centroids: list[np.ndarray] = msgspec.field(name="members")
    """Its prototypes, against which shots are matched, or the examples that taught it."""
    anchor_count: int = 1
    """The first so many members are never replaced, and a shot that joins must be near one of them."""
    negatives: list[np.ndarray] = []
    """Sequences that must not get this tag, in the same form as `centroids`."""
    count: int = 1
    air_seconds: float = 0.0
    """The total duration of its shots."""
    taught: bool = False
    """Learned from named examples, which are compared one by one and in order."""
    merged_into: str | None = None
    """A user merged it. It may be unlike the other tag, so it still matches, under that id."""
    merge_parent: str | None = None
    """The tag that the user merged it into. `merged_into` is the end of that chain."""
    name_source: str | None = None
    """The merged tag whose name it inherited."""
    is_pinned: bool = False
    """A user moved a shot to it, or undid its merge."""
    last_use_index: int = msgspec.field(default=0, name="seen")
    """The value of a counter of all tag uses at its last use, for eviction."""
    thumbnail: bytes = msgspec.field(default=b"", name="picture")
    """A JPEG."""


class SourceFormat(msgspec.Struct, frozen=True, gc=False):
    """The fields of `stream.up` that an edit list needs."""

    frame_rate: str
    start_timecode: str | None = None
    audio_channels: int = 0

    @property
    def timecodes(self) -> TimecodeFormat:
        return TimecodeFormat.from_rate(Fraction(self.frame_rate), self.start_timecode)


class ShotRecord(msgspec.Struct, frozen=True, kw_only=True, eq=False, gc=False):
    stream: str
    source: str
    shot: int = 0
    start_frame: int
    end_frame: int
    start_time: float
    end_time: float
    utc: float | None = None
    pts: int | None = None
    """The source's timestamp of its first frame."""
    tag: str | None
    matched_tag: str | None = None
    """The tag whose prototype it matched, which may be merged into `tag`. None means `tag`."""
    sequence: np.ndarray
    ignore: tuple[tuple[float, float, float, float], ...] = ()
    """The regions that were masked in `sequence`, and must be masked in a query."""
    source_format: SourceFormat | None = None
    """None in the records of format version 1."""
    thumbnail: bytes = msgspec.field(default=b"", name="picture")


class TagRemoval(msgspec.Struct, frozen=True):
    """A tag is removed: merged `into` another, or deleted."""

    id: str
    into: str | None = None


class ShotMove(msgspec.Struct, frozen=True):
    """A stored shot gets another tag."""

    shot: int
    tag: str


TagChange = Tag | TagRemoval | ShotRecord | ShotMove
StoredChange = TagChange | DetectorState | Snapshot | PeriodicThumbnail | Embedding


class PendingEvent(NamedTuple):
    """A `tag.*` event that has no position and no sequence number yet."""

    event_type: type[Event]
    fields: dict[str, Any]


class Codebook(msgspec.Struct, kw_only=True, eq=False):
    descriptor: str
    """The descriptor's own name."""
    spec: str = "builtin"
    """The value of `--descriptor` that selects it."""
    tags: list[Tag] = []
    shots: list[ShotRecord] = []
    last_numbers: dict[str, int] = msgspec.field(default_factory=dict, name="founded")
    """The highest tag number so far, by the id's first letter. No number is reused."""

    def filter_tags(self, prefix: str) -> list[Tag]:
        return [tag for tag in self.tags if tag.id[0] == prefix]


class EventBatch(msgspec.Struct, frozen=True, gc=False):
    """Some of a stream's events, and the changes that are committed with them."""

    stream: str
    events: list[Event]
    changes: list[StoredChange] = []


class TagStore(dict[str, Tag]):
    """Tags by id. It records its changes, so that they can be stored, and the events that describe them."""

    def __init__(self, tags: Iterable[Tag] = (), last_number: int = 0) -> None:
        super().__init__()
        self._changes: list[TagChange] = []
        self._events: list[PendingEvent] = []
        self._merged_ids: dict[str, set[str]] = {}
        self.modified_ids: set[str] = set()
        """The ids that were put or removed. The consumer clears it."""
        self.last_number = last_number
        """The highest number of any id so far."""
        for tag in tags:
            self._insert(tag)

    @property
    def has_changes(self) -> bool:
        return bool(self._changes or self._events)

    def take_changes(self) -> list[TagChange]:
        changes, self._changes = self._changes, []
        return changes

    def take_events(self) -> list[PendingEvent]:
        events, self._events = self._events, []
        return events

    def record_change(self, change: TagChange) -> None:
        self._changes.append(change)
        if isinstance(change, Tag | TagRemoval):
            self.modified_ids.add(change.id)

    def record_event(self, event_type: type[Event], **fields: Any) -> None:
        self._events.append(PendingEvent(event_type, fields))

    def allocate_id(self, prefix: str) -> str:
        self.last_number += 1
        return f"{prefix}{self.last_number}"

    def put(self, tag: Tag) -> None:
        self._unlink(tag.id)
        self._insert(tag)
        self.record_change(tag)

    def remove(self, removal: TagRemoval) -> None:
        self._unlink(removal.id)
        del self[removal.id]
        self.record_change(removal)
        if removal.into:
            name = self.resolve(removal.into).name if removal.into in self else None
            self.record_event(TagMerge, tag=removal.id, into=removal.into, name=name)

    def resolve(self, id: str) -> Tag:
        """Return the tag for `id`, following a merge."""
        if id not in self:
            raise InputError(f"there is no tag {id[:80]!r}")
        return self.get(self[id].merged_into or id, self[id])

    def is_curated(self, tag: Tag) -> bool:
        """Whether a user has edited it, so that only a user may remove it."""
        return bool(
            tag.name or tag.merged_into or tag.is_pinned or tag.negatives or self._merged_ids.get(tag.id)
        )

    def list_group(self, id: str) -> list[Tag]:
        """Return the tag `id`, then the tags that are merged into it, directly or through others."""
        group = [self[id]]
        candidates = [self[other] for other in sorted(self._merged_ids.get(self.resolve(id).id, ()))]
        for parent in group:
            group += [tag for tag in candidates if (tag.merge_parent or tag.merged_into) == parent.id]
        return group

    def rename(self, id: str, name: str | None) -> None:
        """A name anchors the present members, so that the tag cannot drift away from them."""
        tag, name = self.resolve(id), normalize_tag_name(name) if name else None
        self.put(replace(tag, name=name, name_source=None))
        if name:
            self._anchor_members(tag.id)
        self.record_event(TagName, tag=tag.id, name=name)

    def merge(self, id: str, into: str) -> None:
        absorbed, survivor = self.resolve(id), self.resolve(into)
        if absorbed is survivor or absorbed.id[0] != survivor.id[0]:
            raise InputError(f"cannot merge {id} into {into}: they must be two tags, or two activity labels")
        for tag in self.list_group(absorbed.id):
            parent = tag.merge_parent or tag.merged_into or survivor.id
            self.put(replace(tag, merged_into=survivor.id, merge_parent=parent))
        if absorbed.name and not survivor.name:
            self.put(survivor := replace(survivor, name=absorbed.name, name_source=absorbed.id))
        if survivor.name:
            self._anchor_members(survivor.id)
        self.record_event(TagMerge, tag=absorbed.id, into=survivor.id, name=survivor.name)

    def unmerge(self, id: str, shots: Sequence[int] = ()) -> None:
        """Undo the merge of `id`. `shots` are the numbers of its group's stored shots, for the event."""
        survivor, tag = self.resolve(id), self[id]
        if survivor is tag:
            raise InputError(f"{id} is not merged into another tag")
        for merged in self.list_group(id)[1:]:
            self.put(replace(merged, merged_into=id))
        self.put(replace(tag, merged_into=None, merge_parent=None, is_pinned=True))
        self.record_event(TagUnmerge, tag=id, previous=survivor.id, name=tag.name, shots=list(shots))
        while (parent := self.get(tag.merge_parent or "")) and parent.name_source == tag.id:
            self.put(tag := replace(parent, name=None, name_source=None))
            self.record_event(TagName, tag=tag.id, name=None)

    def delete(self, id: str) -> None:
        group = self.list_group(self.resolve(id).id)
        for tag in group:
            self.remove(TagRemoval(tag.id))
        self.record_event(TagDelete, tag=group[0].id)

    def _anchor_members(self, id: str) -> None:
        for tag in self.list_group(id):
            self.put(replace(tag, anchor_count=len(tag.centroids)))

    def _insert(self, tag: Tag) -> None:
        self[tag.id] = tag
        if tag.id[1:].isdecimal():
            self.last_number = max(self.last_number, int(tag.id[1:]))
        if tag.merged_into:
            self._merged_ids.setdefault(tag.merged_into, set()).add(tag.id)

    def _unlink(self, id: str) -> None:
        if (tag := self.get(id)) and tag.merged_into:
            self._merged_ids[tag.merged_into].discard(id)


def normalize_tag_name(name: str) -> str:
    """Normalize white space and Unicode form, so that a directory name equals the typed name."""
    if (normalized := normalize_line(name, MAX_TAG_NAME_LENGTH)) is None:
        raise InputError(f"a tag's name is one line of text, of at most {MAX_TAG_NAME_LENGTH} characters")
    return normalized


def pack_record(record: object) -> bytes:
    """Encode as MessagePack. An array becomes its number of rows and its values as little-endian float16."""
    return msgspec.msgpack.encode(record, enc_hook=lambda array: (len(array), array.astype("<f2").tobytes()))


def unpack_record[Record](data: bytes | memoryview, record_type: type[Record]) -> Record:
    def to_array(_: type, value: Any) -> np.ndarray:
        return np.frombuffer(value[1], "<f2").reshape(value[0], -1)

    return msgspec.msgpack.decode(data, type=record_type, dec_hook=to_array)
