"""The events: frozen records whose attributes have the names and values of their JSON fields."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, NamedTuple, get_args

import msgspec
from msgspec import Meta

from streamseg.errors import InputError

VERSION = 1

Transition = Literal["start", "cut", "dissolve", "fade", "wipe", "resume"]
BUILTIN_CONDITIONS = (
    "black",
    "frozen",
    "bars",
    "silence",
    "covered",
    "defocused",
    "moved",
    "blinded",
    "lighting",
    "activity",
)
"""`condition` is an open set of strings: plugin detectors add their own."""
Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the displayed frame's width and height."""
TAMPERING_CONDITIONS = ("covered", "defocused", "moved", "blinded")
EndReason = Literal["finished", "stopped", "failed"]
ConditionEndReason = Literal["cleared", "accepted", "settled", "stream_end", "interrupted"]


def _create_null() -> None:
    """A `default_factory` for a field that old events lack, and that new ones carry even as null."""


class FramePosition(NamedTuple):
    """A frame's number and time in its stream. `utc` is its arrival in Unix seconds, for live streams."""

    frame: int
    time: float
    utc: float | None = None
    pts: int | None = None
    """Its timestamp as the source sent it, in units of the `time_base` of `stream.up`."""
    source_utc: float | None = None
    """Its time on the source's wall clock, in Unix seconds."""


class BaseEvent(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    """The fields of every event. `(stream, epoch, seq)` identifies it, and `seq` alone gives the order."""

    type: ClassVar[str]

    v: int
    stream: str
    epoch: str
    seq: int
    frame: int
    time: float
    seen_frame: int
    utc: float | None = None
    pts: int | None = msgspec.field(default_factory=_create_null)
    source_utc: float | None = None


def get_event_position(event: BaseEvent) -> FramePosition:
    return FramePosition(event.frame, event.time, event.utc, event.pts, event.source_utc)


class ShotStart(BaseEvent, frozen=True, kw_only=True, tag="shot.start"):
    """A shot begins; `frame` is the first frame after the transition."""

    type: ClassVar[Literal["shot.start"]] = "shot.start"

    shot: int
    timecode: str
    transition: Transition
    transition_frames: int
    confidence: float
    label_pending: bool = False
    """A `shot.label` follows."""


class ShotTag(BaseEvent, frozen=True, kw_only=True, tag="shot.tag"):
    """The current tag of a shot. A later event for the same shot replaces it."""

    type: ClassVar[Literal["shot.tag"]] = "shot.tag"

    shot: int
    timecode: str
    tag: str | None
    name: str | None
    membership: float | None
    distance: float | None
    final: bool


class ShotLabel(BaseEvent, frozen=True, kw_only=True, tag="shot.label"):
    """What a shot shows; `frame` is its first. It may follow the `shot.end` of a short shot."""

    type: ClassVar[Literal["shot.label"]] = "shot.label"

    shot: int
    timecode: str
    label: str | None
    """None if no prompt fits."""
    score: float | None
    verified: bool
    """False if the inference was late, shed or failed. `label` and `score` are then None."""


class ShotEnd(BaseEvent, frozen=True, kw_only=True, tag="shot.end"):
    """A shot ends; `frame` is one past its last."""

    type: ClassVar[Literal["shot.end"]] = "shot.end"

    shot: int
    timecode: str
    start_frame: int
    start_time: float
    start_pts: int | None = msgspec.field(default_factory=_create_null)
    tag: str | None
    name: str | None
    interrupted: bool = False
    """The analysis crashed, and `frame` follows the last frame that it had reported."""


class Segment(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A half-open range of frames that show one activity or scene."""

    start_frame: int
    end_frame: int
    start_time: float
    end_time: float
    start_pts: int | None = None
    end_pts: int | None = None
    label: str | None
    name: str | None


class WindowSegments(BaseEvent, frozen=True, kw_only=True, tag="window.segments"):
    """A finished window, tiled by segments; `frame` is its first."""

    type: ClassVar[Literal["window.segments"]] = "window.segments"

    segments: list[Segment]


class ConditionStart(BaseEvent, frozen=True, kw_only=True, tag="condition.start"):
    """A detector's condition holds from `frame` on."""

    type: ClassVar[Literal["condition.start"]] = "condition.start"

    condition: str
    zone: str | None = msgspec.field(default_factory=_create_null)
    """None for the whole view. `(condition, zone)` identifies an open condition."""
    snapshot: str | None = msgspec.field(default_factory=_create_null)
    """The path of its JPEG on the HTTP server."""
    region: Region | None = None
    """The bounding box in which the condition began."""
    area: float | None = None
    """The fraction of the frame that it covers."""
    score: float | None = None
    """The strength of the evidence, from 0 to 1."""
    label_pending: bool = False
    """At least one `condition.label` follows, before the `condition.end`."""


class ConditionLabel(BaseEvent, frozen=True, kw_only=True, tag="condition.label"):
    """What an open condition shows; `frame` is that of its start. A later event adds another label."""

    type: ClassVar[Literal["condition.label"]] = "condition.label"

    condition: str
    zone: str | None
    incident: str
    """`EPOCH-SEQ` of its `condition.start`."""
    label: str | None
    """None if no prompt fits."""
    score: float | None
    verified: bool
    """False if the inference was late, shed or failed. `label` and `score` are then None."""


class ConditionEnd(BaseEvent, frozen=True, kw_only=True, tag="condition.end"):
    """A condition ends; `frame` is the first one without it."""

    type: ClassVar[Literal["condition.end"]] = "condition.end"

    condition: str
    zone: str | None = msgspec.field(default_factory=_create_null)
    reason: ConditionEndReason | None = None
    """None only in the events of journal format 1."""
    region: Region | None = None
    area: float | None = None
    score: float | None = None
    """`region`, `area` and `score` are those of its peak."""
    interrupted: bool = False
    """The analysis crashed; the condition itself may still hold."""


class MatchStart(BaseEvent, frozen=True, kw_only=True, tag="match.start"):
    """A reference clip is on air from `frame` on."""

    type: ClassVar[Literal["match.start"]] = "match.start"

    reference: str
    alternatives: list[str]
    """Other edits that match as well so far. `match.end` decides."""
    timecode: str


class MatchEnd(BaseEvent, frozen=True, kw_only=True, tag="match.end"):
    """An airing of a reference clip ends; `frame` is one past its last."""

    type: ClassVar[Literal["match.end"]] = "match.end"

    reference: str
    timecode: str
    start_frame: int
    start_time: float
    start_pts: int | None
    reference_in: float | None = None
    reference_out: float | None = None
    """The part that was aired, in seconds from the start of the clip."""
    fraction: float | None = None
    """The fraction of the clip that matched. Anything replaced between those two points is not counted."""
    similarity: float | None = None
    """From 0 to 1: how closely the pictures that matched follow the clip."""
    interrupted: bool = False
    """The analysis crashed, so the aired part is unknown."""


class TagMerge(BaseEvent, frozen=True, kw_only=True, tag="tag.merge"):
    """`tag`, or an activity label, is merged into the tag `into`, whose name is `name`."""

    type: ClassVar[Literal["tag.merge"]] = "tag.merge"

    tag: str
    into: str
    name: str | None


class TagUnmerge(BaseEvent, frozen=True, kw_only=True, tag="tag.unmerge"):
    """`tag`, whose name is `name`, is no longer merged into `previous`."""

    type: ClassVar[Literal["tag.unmerge"]] = "tag.unmerge"

    tag: str
    previous: str
    name: str | None
    shots: list[int]
    """The stored shots that return to `tag`, including those that matched it while it was merged."""


class TagSplit(BaseEvent, frozen=True, kw_only=True, tag="tag.split"):
    """The new tag `into` takes some of the prototypes of `tag`. Earlier shots keep `tag`."""

    type: ClassVar[Literal["tag.split"]] = "tag.split"

    tag: str
    into: str


class TagName(BaseEvent, frozen=True, kw_only=True, tag="tag.name"):
    """A user set or cleared the name of `tag`, or of a label."""

    type: ClassVar[Literal["tag.name"]] = "tag.name"

    tag: str
    name: str | None


class TagMove(BaseEvent, frozen=True, kw_only=True, tag="tag.move"):
    """A user moved `shot` from the tag `previous` to `tag`, whose name is `name`."""

    type: ClassVar[Literal["tag.move"]] = "tag.move"

    shot: int
    tag: str
    previous: str | None
    name: str | None


class TagDelete(BaseEvent, frozen=True, kw_only=True, tag="tag.delete"):
    """A user deleted `tag`, and with it the tags that were merged into it."""

    type: ClassVar[Literal["tag.delete"]] = "tag.delete"

    tag: str


class Cue(BaseEvent, frozen=True, kw_only=True, tag="cue"):
    """A SCTE-35 message arrived before `frame`. `pts` is its splice point, which is usually a later frame."""

    type: ClassVar[Literal["cue"]] = "cue"

    command: Literal["splice_insert", "time_signal"]
    id: int | None
    """Its `splice_event_id` or `segmentation_event_id`."""
    direction: Literal["out", "in"] | None
    """Out of the network into a break, or back in."""
    duration: float | None
    splice_time: float
    """The splice point on the scale of `time`."""
    immediate: bool
    cancelled: bool
    """It withdraws the earlier cue that has this `id`."""
    segmentation_type: int | None


class ProgramInfo(msgspec.Struct, frozen=True, gc=False):
    """A program of a transport stream, and its service name."""

    number: int
    name: str | None


class StreamUp(BaseEvent, frozen=True, kw_only=True, tag="stream.up"):
    """Frames are arriving. `frame_rate` is the nominal rate as a fraction, such as "30000/1001"."""

    type: ClassVar[Literal["stream.up"]] = "stream.up"

    source: str
    codec: str
    pixel_format: str
    width: int
    height: int
    aspect: float | None = None
    """The display aspect ratio, after rotation."""
    fps: float
    frame_rate: str
    time_base: str | None = msgspec.field(default_factory=_create_null)
    """The unit of `pts` in seconds, as a fraction such as "1/90000"."""
    start_timecode: str
    program: int | None = None
    programs: list[ProgramInfo] | None = None
    """Only for a multiplex: the number of the program that is read, and all programs that have video."""
    audio_channels: int = 0
    """Of the source's first audio stream. Omitted if it has none."""
    downtime: float | None = None
    """On a live stream's first event after a restart: the seconds for which the service did not read it."""


class StreamDown(BaseEvent, frozen=True, kw_only=True, tag="stream.down"):
    """A live stream delivers no frames; it is reconnected until it does. `utc` is the outage's start."""

    type: ClassVar[Literal["stream.down"]] = "stream.down"

    reason: str
    downtime: float | None = None
    """As in `stream.up`."""


class StreamLoss(BaseEvent, frozen=True, kw_only=True, tag="stream.loss"):
    """`duration` seconds of a live stream's video are missing before `frame`. The connection stayed open."""

    type: ClassVar[Literal["stream.loss"]] = "stream.loss"

    duration: float


class StreamDamage(BaseEvent, frozen=True, kw_only=True, tag="stream.damage"):
    """The pictures from `start_frame` until `frame` were decoded from incomplete or corrupt data."""

    type: ClassVar[Literal["stream.damage"]] = "stream.damage"

    start_frame: int
    start_time: float
    errors: int


class StreamDiscontinuity(BaseEvent, frozen=True, kw_only=True, tag="stream.discontinuity"):
    """The source's timestamps jump before `frame`, by `jump` seconds more than `time` advances."""

    type: ClassVar[Literal["stream.discontinuity"]] = "stream.discontinuity"

    previous_pts: int | None
    jump: float


class StreamEnd(BaseEvent, frozen=True, kw_only=True, tag="stream.end"):
    """The last event of a run; `frame` is one past the last frame. `detail` is the cause of a failure."""

    type: ClassVar[Literal["stream.end"]] = "stream.end"

    reason: EndReason
    detail: str | None


Event = (
    ShotStart
    | ShotTag
    | ShotLabel
    | ShotEnd
    | WindowSegments
    | ConditionStart
    | ConditionLabel
    | ConditionEnd
    | MatchStart
    | MatchEnd
    | TagMerge
    | TagUnmerge
    | TagSplit
    | TagName
    | TagMove
    | TagDelete
    | Cue
    | StreamUp
    | StreamDown
    | StreamLoss
    | StreamDamage
    | StreamDiscontinuity
    | StreamEnd
)
EVENT_TYPES: tuple[str, ...] = tuple(event_class.type for event_class in get_args(Event))
TAG_EVENT_TYPES = tuple(name for name in EVENT_TYPES if name.startswith("tag."))

Offset = Annotated[int, Meta(ge=0, lt=1 << 53)]
"""An event's key in its journal: its storage time in Unix microseconds, incremented until unique."""


class Gap(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type", tag="gap"):
    """Events may be missing here: the publisher `removed` them, or its journal was `replaced`."""

    type: ClassVar[Literal["gap"]] = "gap"

    reason: Literal["removed", "replaced"]
    endpoint: str | None = None

    def __str__(self) -> str:
        cause = "no longer holds them" if self.reason == "removed" else "has another journal now"
        return f"events may be missing: {self.endpoint or 'the service'} {cause}"


encode_json = msgspec.json.Encoder().encode
decode_event = msgspec.json.Decoder[Event](Event).decode


def validate_event_types(names: Sequence[str]) -> Sequence[str]:
    if unknown := next((name for name in names if name not in EVENT_TYPES), None):
        raise InputError(f"there is no event type {unknown[:40]!r}; the types are {', '.join(EVENT_TYPES)}")
    return names
