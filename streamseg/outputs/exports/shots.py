"""The shots of one run, each with its final tag and name."""

import re
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property
from itertools import chain, pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from streamseg.core.events import (
    TAG_EVENT_TYPES,
    ConditionStart,
    Event,
    FramePosition,
    MatchEnd,
    Segment,
    ShotEnd,
    ShotLabel,
    ShotStart,
    ShotTag,
    StreamDown,
    StreamUp,
    WindowSegments,
)
from streamseg.core.tag_history import TagHistory
from streamseg.core.text import format_condition
from streamseg.core.timecode import TimecodeFormat
from streamseg.errors import UsageError
from streamseg.outputs.exports.conditions import Condition, pair_conditions

_MAX_TIME_SECONDS = 1e10
_DEFAULT_FPS = 25


class Shot(NamedTuple):
    """`start_event` is its `shot.start`. It, and `id`, are None if the events do not include them."""

    number: int
    id: int | None
    start: FramePosition
    end: FramePosition
    tag: str | None
    name: str | None
    start_event: ShotStart | None
    end_timecode: str
    label: str | None = None
    label_score: float | None = None

    @property
    def title(self) -> str:
        title = to_single_line(self.name or self.tag or "") or f"Shot {self.number}"
        return f"{title}: {to_single_line(self.label)}" if self.label else title


class ShotList:
    """One stream's shots, with tag edits applied. Each iteration calls `iter_events` again.

    An open shot ends after the last frame that an event reports.
    `video` is the path of the source file if it is available locally; by default, the source in `stream.up`.
    """

    def __init__(self, stream: str, iter_events: Callable[[], Iterator[Event]], video: Path | None) -> None:
        self.stream, self._iter_events = stream, iter_events
        self.up: StreamUp | None = None
        self.end_time = 0.0
        self._shot_count = 0
        self._tag_history = TagHistory()
        self._labels: dict[int, tuple[str, float | None]] = {}  # by start frame
        self._had_outage = False
        self._first: FramePosition | None = None
        self._last = FramePosition(0, 0.0)
        self._open_shot: Shot | None = None
        self._scan_events()
        video = video or (Path(self.up.source) if self.up else None)
        self.video = video if video and video.is_file() and not self._had_outage else None

    def __len__(self) -> int:
        return self._shot_count

    def __iter__(self) -> Iterator[Shot]:
        number, start_events = 0, dict[int, ShotStart]()
        for event in self._iter_events():
            if isinstance(event, ShotStart):
                start_events[event.frame] = event
            elif isinstance(event, ShotEnd) and event.frame > event.start_frame:
                number, event = number + 1, self._tag_history.update_event(event)
                start, end = (
                    FramePosition(event.start_frame, event.start_time, pts=event.start_pts),
                    FramePosition(event.frame, event.time, pts=event.pts),
                )
                start_event = start_events.pop(event.start_frame, None)
                yield Shot(
                    number,
                    event.shot,
                    start,
                    end,
                    event.tag,
                    event.name,
                    start_event,
                    event.timecode,
                    *self._get_label(start),
                )
        if self._open_shot:
            yield self._open_shot

    @cached_property
    def conditions(self) -> list[Condition]:
        return pair_conditions(self._iter_events(), self._first or self._last, self._last)

    def iter_with_conditions(self) -> Iterator[tuple[Shot, list[Condition], list[Condition]]]:
        """Yield each shot, the conditions that continue into it, and those that start before the next."""
        index, active = 0, list[Condition]()
        for shot, next_shot in pairwise(chain(self, [None])):
            assert shot
            end_index = len(self.conditions)
            if next_shot:
                end_index = bisect_left(self.conditions, next_shot.start.time, key=attrgetter("start.time"))
            continued = [condition for condition in active if condition.end.time > shot.start.time]
            started, index = self.conditions[index:end_index], end_index
            active = continued + started
            yield shot, continued, started

    def iter_matches(self) -> Iterator[MatchEnd]:
        return (event for event in self._iter_events() if isinstance(event, MatchEnd))

    def iter_segments(self) -> Iterator[Segment]:
        for event in self._iter_events():
            if isinstance(event, WindowSegments):
                yield from self._tag_history.update_event(event).segments

    @property
    def timecodes(self) -> TimecodeFormat:
        if self.up is None:
            raise UsageError(f"the events of {self.stream} lack stream.up, which gives the frame rate")
        if not re.fullmatch(r"[1-9]\d{0,9}/[1-9]\d{0,9}", self.up.frame_rate):
            raise UsageError(f"the frame rate of {self.stream} is not a fraction, such as 30000/1001")
        return TimecodeFormat.from_rate(Fraction(self.up.frame_rate), self.up.start_timecode)

    @property
    def source_name(self) -> str:
        source = self.video or Path(self.up.source if self.up else "")
        return to_single_line(source.name) or self.stream

    def _get_label(self, start: FramePosition) -> tuple[str | None, float | None]:
        return self._labels.get(start.frame, (None, None))

    def _scan_events(self) -> None:
        """Validate the times, and collect what later events change in earlier shots."""
        min_start_time, open_start, open_tag = 0.0, None, None
        for event in self._iter_events():
            self._tag_history.apply_event(event)
            if event.type not in TAG_EVENT_TYPES:
                self._extend_bounds(event)
            match event:
                case ShotStart():
                    open_start, open_tag = event, None
                case ShotTag():
                    open_tag = event
                case ShotLabel(label=str() as label):
                    self._labels[event.frame] = sys.intern(label), event.score
                case StreamUp():
                    self.up = self.up or event
                case StreamDown():
                    self._had_outage = True
                case ShotEnd():
                    open_start = open_tag = None
                    if not min_start_time <= event.start_time <= event.time < _MAX_TIME_SECONDS:
                        raise UsageError(f"the times of shot {event.shot} of {event.stream} are out of order")
                    if event.frame > event.start_frame:
                        min_start_time, self.end_time = event.start_time, event.time
                        self._shot_count += 1
        if open_start or not self._shot_count:
            self._add_open_shot(open_start, open_tag)

    def _extend_bounds(self, event: Event) -> None:
        positions = [FramePosition(event.frame, event.time)]
        if isinstance(event, WindowSegments):
            positions += (FramePosition(segment.end_frame, segment.end_time) for segment in event.segments)
        elif isinstance(event, ShotStart | ShotTag | ConditionStart):
            frame = max(event.frame, event.seen_frame if self.up else 0) + 1
            fps = self.up.fps if self.up and self.up.fps > 0 else _DEFAULT_FPS
            positions.append(FramePosition(frame, round(event.time + (frame - event.frame) / fps, 6)))
        if not all(0 <= position.time < _MAX_TIME_SECONDS for position in positions):
            raise UsageError(f"the time of event {event.seq} of {event.stream} is out of range")
        self._first = min(self._first or positions[0], positions[0])
        self._last = max(self._last, *positions, key=attrgetter("frame"))

    def _add_open_shot(self, start_event: ShotStart | None, tag_event: ShotTag | None) -> None:
        """An excerpt of a camera's events may have no shot event; its shot then spans the excerpt."""
        event = start_event or tag_event
        start = FramePosition(event.frame, event.time, pts=event.pts) if event else self._first
        if start is None or self._last.frame <= start.frame or self._last.time <= start.time:
            return
        tag_event = tag_event and self._tag_history.update_event(tag_event)
        tag, name = (tag_event.tag, tag_event.name) if tag_event else (None, None)
        timecode = self.timecodes.format(self._last.time) if self.up else ""
        self._shot_count, self.end_time = self._shot_count + 1, self._last.time
        shot_id = event.shot if event else None
        self._open_shot = Shot(
            self._shot_count,
            shot_id,
            start,
            self._last,
            tag,
            name,
            start_event,
            timecode,
            *self._get_label(start),
        )


def get_condition_label(condition: Condition) -> str:
    labels = f": {', '.join(condition.labels)}" if condition.labels else ""
    return to_single_line(format_condition(condition.name, condition.zone) + labels)


def to_single_line(text: str) -> str:
    """Replace line breaks, control characters and surrogates by spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+", " ", text).strip()
