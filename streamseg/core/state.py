"""A stream's current state: the one reducer of its events, and the one counter of their `seq`."""

from fractions import Fraction
from secrets import token_hex
from typing import Any

import msgspec

from streamseg.core.events import (
    TAG_EVENT_TYPES,
    VERSION,
    ConditionEnd,
    ConditionLabel,
    ConditionStart,
    Event,
    FramePosition,
    MatchEnd,
    MatchStart,
    Segment,
    ShotEnd,
    ShotLabel,
    ShotStart,
    ShotTag,
    StreamDown,
    StreamEnd,
    StreamUp,
    TagName,
    WindowSegments,
    get_event_position,
)
from streamseg.core.incidents import format_incident_id, format_snapshot_path
from streamseg.core.timecode import TimecodeFormat

_DEFAULT_FPS = 25
_MAX_LABEL_EVENTS = 256  # bounds the state of a reader that receives only some event types
UNVERIFIED_LABEL_FIELDS = frozendict(label=None, score=None, verified=False)


def generate_epoch() -> str:
    return token_hex(8)


class Heartbeat(msgspec.Struct, frozen=True):
    """A running stream's progress. It is stored periodically, since events may be hours apart."""

    end: FramePosition | None
    """One past the newest analysed frame."""
    utc: float | None
    """The Unix time of this heartbeat; None for a file."""


class StreamState(msgspec.Struct, kw_only=True):
    """What one stream's events so far add up to. The journal stores it as that stream's checkpoint."""

    epoch: str = msgspec.field(default_factory=generate_epoch)
    seq: int = 0
    """The next sequence number."""
    shot: int = 0
    """The next shot number."""
    end: FramePosition = FramePosition(0, 0.0)
    """One past the newest frame that an event or a heartbeat has reported."""
    up: StreamUp | None = None
    open_shot: ShotStart | None = None
    tag: ShotTag | None = None
    open_match: MatchStart | None = None
    open_conditions: list[ConditionStart] = msgspec.field(default_factory=list, name="conditions")
    window_start: FramePosition | None = msgspec.field(default=None, name="unsegmented")
    """The first frame that no `window.segments` event covers yet."""
    has_ended: bool = True
    down_reason: str | None = msgspec.field(default=None, name="trouble")
    offline_event: StreamDown | StreamEnd | None = None
    """The event that gives the reason why the stream is offline."""
    renamed_tag_events: tuple[ShotTag, TagName] | None = None
    """If `tag` has been renamed: that event as it was published, and the newest renaming."""
    shot_label: ShotLabel | None = None
    """That of `open_shot`."""
    unlabelled_shots: tuple[ShotStart, ...] = ()
    """The shots whose `shot.label` is pending."""
    condition_labels: tuple[ConditionLabel, ...] = ()
    """Those of `open_conditions`."""
    heartbeat_utc: float | None = None
    """The Unix time of a crashed run's last heartbeat."""

    @property
    def is_online(self) -> bool:
        return not self.has_ended and self.down_reason is None

    def get_open_condition(self, condition: str, zone: str | None = None) -> ConditionStart | None:
        return next((e for e in self.open_conditions if (e.condition, e.zone) == (condition, zone)), None)

    def list_condition_labels(self, condition: str, zone: str | None = None) -> list[ConditionLabel]:
        return [e for e in self.condition_labels if (e.condition, e.zone) == (condition, zone)]

    def list_current_events(self) -> list[Event]:
        """Return the original events that describe the present state, in their original order."""
        events: list[Event | None] = [self.up if self.is_online else self.offline_event, self.open_shot]
        if self.open_shot and self.tag and self.tag.shot == self.open_shot.shot:
            events += self.renamed_tag_events or [self.tag]
        events += [self.shot_label, self.open_match, *self.open_conditions, *self.condition_labels]
        return sorted(filter(None, events), key=lambda event: (event.epoch == self.epoch, event.seq))

    def apply_heartbeat(self, heartbeat: Heartbeat) -> None:
        """Call it before `close_interrupted`, to include the frames after the newest event."""
        self.heartbeat_utc = heartbeat.utc
        if self.is_online and heartbeat.end and heartbeat.end.frame > self.end.frame:
            self.end = heartbeat.end

    def apply_event(self, event: Event) -> None:
        """Fold the stream's next event into the state."""
        self.epoch, self.seq = event.epoch, event.seq + 1
        if event.type in TAG_EVENT_TYPES:  # tags can be edited after the stream has ended
            self._update_open_shot_tag(event)
            return
        self.has_ended = isinstance(event, StreamEnd)
        self._update_labels(event)
        match event:
            case StreamUp():
                self.up, self.window_start = event, get_event_position(event)
            case ShotStart():
                self.shot, self.open_shot, self.tag = event.shot + 1, event, None
            case ShotTag():
                self.tag, self.renamed_tag_events = event, None
            case ShotEnd():
                self.open_shot = None
            case MatchStart() | MatchEnd():
                self.open_match = event if isinstance(event, MatchStart) else None
            case ConditionStart() if not self.get_open_condition(event.condition, event.zone):
                self.open_conditions.append(event)
            case ConditionEnd() if start := self.get_open_condition(event.condition, event.zone):
                self.open_conditions = [other for other in self.open_conditions if other is not start]
            case WindowSegments(segments=[*_, last]):
                self.window_start = FramePosition(last.end_frame, last.end_time, pts=last.end_pts)
        # A `stream.*` event is positioned at the end; the others lie at or before the newest frame.
        if is_stream_event := event.type.startswith("stream."):
            self.heartbeat_utc = None
            self.down_reason = event.reason if isinstance(event, StreamDown) else None
            self.offline_event = event if isinstance(event, StreamDown | StreamEnd) else None
        frame = event.frame if is_stream_event else max(event.frame, event.seen_frame + 1)
        if is_stream_event or (frame > self.end.frame and (self.open_shot or event.frame == frame)):
            delay = (frame - event.frame) / (self.up.fps if self.up else _DEFAULT_FPS)
            self.end = FramePosition(frame, round(event.time + delay, 6), event.utc and event.utc + delay)
            if frame == event.frame:
                self.end = self.end._replace(pts=event.pts, source_utc=event.source_utc)

    def _update_labels(self, event: Event) -> None:
        match event:
            case ShotStart(label_pending=True):
                self.unlabelled_shots = (*self.unlabelled_shots, event)[-_MAX_LABEL_EVENTS:]
            case ShotLabel():
                self.unlabelled_shots = tuple(e for e in self.unlabelled_shots if e.shot != event.shot)
                if self.open_shot and self.open_shot.shot == event.shot:
                    self.shot_label = event
            case ShotEnd():
                self.shot_label = None
            case ConditionLabel() if self.get_open_condition(event.condition, event.zone):
                self.condition_labels = (*self.condition_labels, event)[-_MAX_LABEL_EVENTS:]
            case ConditionEnd():
                ended = self.list_condition_labels(event.condition, event.zone)
                self.condition_labels = tuple(e for e in self.condition_labels if e not in ended)

    def _update_open_shot_tag(self, event: Event) -> None:
        if self.tag and isinstance(event, TagName) and event.tag == self.tag.tag:
            self.renamed_tag_events = ((self.renamed_tag_events or [self.tag])[0], event)
            self.tag = msgspec.structs.replace(self.tag, name=event.name)

    def append_event(self, event: Event) -> Event:
        """Return `event` with the next epoch and sequence number, after folding it into the state."""
        if (event.epoch, event.seq) != (self.epoch, self.seq):
            event = msgspec.structs.replace(event, epoch=self.epoch, seq=self.seq)
        if isinstance(event, ConditionStart) and event.snapshot is not None:
            path = format_snapshot_path(event.stream, format_incident_id(event))
            event = msgspec.structs.replace(event, snapshot=path)
        elif isinstance(event, ConditionLabel) and (
            start := self.get_open_condition(event.condition, event.zone)
        ):
            event = msgspec.structs.replace(event, incident=format_incident_id(start))
        self.apply_event(event)
        return event

    def create_event(
        self, stream: str, event_type: type[Event], position: FramePosition, **fields: Any
    ) -> Event:
        """Build and append the next event. Without `seen_frame` in `fields`, it reports no new frame."""
        end, has_new_frame = self.end, "seen_frame" in fields
        fields.setdefault("seen_frame", max(position.frame, end.frame - 1))
        event = self.append_event(
            event_type(
                v=VERSION, stream=stream, epoch=self.epoch, seq=self.seq, **position._asdict(), **fields
            )
        )
        if not has_new_frame:
            self.end = end
        return event

    def start_new_epoch(self) -> None:
        self.epoch, self.seq = generate_epoch(), 0

    def close_interrupted(self, stream: str) -> list[Event]:
        """End the conditions, shot and window of a crashed analysis, at `end`."""
        end, shot, window_start = self.end, self.open_shot, self.window_start
        events = self._create_unverified_labels(stream)
        events += [
            self.create_event(
                stream,
                ConditionEnd,
                end,
                condition=start.condition,
                zone=start.zone,
                reason="interrupted",
                interrupted=True,
            )
            for start in self.open_conditions
        ]
        frame_rate, first_timecode = (self.up.frame_rate, self.up.start_timecode) if self.up else ("25", None)
        timecodes = TimecodeFormat.from_rate(Fraction(frame_rate), first_timecode)
        if match := self.open_match:
            start = {"start_frame": match.frame, "start_time": match.time, "start_pts": match.pts}
            fields = {"reference": match.reference, "timecode": timecodes.format(end.time), **start}
            events.append(self.create_event(stream, MatchEnd, end, **fields, interrupted=True))
        if shot and self.up:
            events.append(
                self.create_event(
                    stream,
                    ShotEnd,
                    end,
                    shot=shot.shot,
                    timecode=timecodes.format(end.time),
                    start_frame=shot.frame,
                    start_time=shot.time,
                    start_pts=shot.pts,
                    tag=self.tag and self.tag.tag,
                    name=self.tag and self.tag.name,
                    interrupted=True,
                )
            )
        if window_start and window_start.frame < end.frame:
            segment = Segment(
                start_frame=window_start.frame,
                end_frame=end.frame,
                start_time=window_start.time,
                end_time=end.time,
                start_pts=window_start.pts,
                end_pts=end.pts,
                label=None,
                name=None,
            )
            events.append(self.create_event(stream, WindowSegments, window_start, segments=[segment]))
        return events

    def _create_unverified_labels(self, stream: str) -> list[Event]:
        pending: list[tuple[type[Event], Event, dict[str, Any]]] = [
            (ShotLabel, start, {"shot": start.shot, "timecode": start.timecode})
            for start in self.unlabelled_shots
        ]
        pending += [
            (ConditionLabel, start, {"condition": start.condition, "zone": start.zone, "incident": ""})
            for start in self.open_conditions
            if start.label_pending and not self.list_condition_labels(start.condition, start.zone)
        ]
        return [
            self.create_event(
                stream, event_type, get_event_position(start), **fields, **UNVERIFIED_LABEL_FIELDS
            )
            for event_type, start, fields in pending
        ]
