"""The console output: a table of events on standard output."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from streamseg.core.events import (
    ConditionEnd,
    ConditionLabel,
    ConditionStart,
    Cue,
    Event,
    MatchEnd,
    MatchStart,
    ShotEnd,
    ShotLabel,
    ShotStart,
    ShotTag,
    StreamDamage,
    StreamDiscontinuity,
    StreamDown,
    StreamEnd,
    StreamLoss,
    StreamUp,
    TagDelete,
    TagMerge,
    TagMove,
    TagName,
    TagSplit,
    TagUnmerge,
    WindowSegments,
)
from streamseg.core.state import StreamState
from streamseg.core.stats import StreamStats
from streamseg.core.text import escape_control_characters
from streamseg.core.timecode import format_clock_time
from streamseg.outputs.progress import start_progress_display

_CLOCK_WIDTH_CHARACTERS = 21


class _TableRow(NamedTuple):
    subject: str
    start: float
    end: float | None = None
    tag: str | None = None
    note: str = ""
    style: str = ""


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # by default rich exits immediately, before other outputs are flushed


def _format_downtime(event: StreamUp | StreamDown) -> str:
    return f"; the service was not running for {event.downtime:.1f} s" if event.downtime else ""


def _format_local_time(event: Event, row: _TableRow, timestamp: float | None) -> str:
    if timestamp is None:
        return " " * _CLOCK_WIDTH_CHARACTERS
    if event.utc and isinstance(event, WindowSegments):
        timestamp += row.start - event.time
    return f"{datetime.fromtimestamp(timestamp):%Y-%m-%d %H:%M:%S}  "


def _describe_condition(event: ConditionStart | ConditionEnd, start: ConditionStart | None) -> str:
    zone = f" in zone {event.zone}" if event.zone else ""
    if isinstance(event, ConditionStart):
        region = (
            ", {0:.0%}-{2:.0%} across, {1:.0%}-{3:.0%} down".format(*event.region) if event.region else ""
        )
        return f"begins{zone}{region}"
    duration = f" after {event.time - start.time:.1f} s" if start else ""
    reason = event.reason or ("interrupted" if event.interrupted else "cleared")
    return f"ends{zone}{duration}" + ("" if reason == "cleared" else f": {reason}")


def _describe_label(event: ShotLabel | ConditionLabel) -> str:
    if not event.verified:
        return "is unverified"
    return f"shows {event.label}, score {event.score or 0:.2f}" if event.label else "matches no label"


def _describe_cue(event: Cue) -> str:
    parts = [event.command if event.id is None else f"{event.command} {event.id}", event.direction]
    if event.cancelled:
        parts.append("cancelled")
    else:
        parts.append("immediate" if event.immediate else f"at PTS {event.pts}")
    parts.append(f"for {event.duration:g} s" if event.duration else None)
    return ", ".join(filter(None, parts))


def _describe_tag_event(
    event: TagMerge | TagUnmerge | TagSplit | TagName | TagMove | TagDelete,
) -> tuple[str, str, str]:
    """Return the subject, tag and note of the event's row."""
    match event:
        case TagMerge():
            return "merged", event.name or event.into, f"now includes {event.tag}"
        case TagUnmerge():
            return "unmerged", event.name or event.tag, f"no longer in {event.previous}"
        case TagSplit():
            return "split", event.into, f"from {event.tag}"
        case TagName():
            return "named", event.tag, event.name or "name removed"
        case TagMove():
            return "moved", event.name or event.tag, f"shot {event.shot}, from {event.previous or 'no tag'}"
        case TagDelete():
            return "deleted", event.tag, ""


class ConsoleOutput:
    """Prints a row for each finished shot, each segment and each change of a stream's state.

    `show_open_shots` adds rows for shot starts and provisional tags. If `list_stats` returns any stream and
    standard error is a terminal, progress bars are shown there.
    """

    def __init__(
        self, list_stats: Callable[[], Sequence[StreamStats]] = tuple, *, show_open_shots: bool = False
    ) -> None:
        self._open_shots = show_open_shots
        self._name_width = max([len("stream"), *(len(stats.name) for stats in list_stats())])
        self._stream_states = defaultdict[str, StreamState](StreamState)
        self._outage_starts: dict[str, StreamDown] = {}
        self._has_header = self._has_clock = False
        self._console: Console = _Console()
        self._progress = start_progress_display(list_stats) if list_stats() else None
        if self._progress and self._console.is_terminal:
            self._console = self._progress.console  # on a shared terminal, rows must print above the bars

    def write(self, events: Sequence[Event], timestamps: Sequence[float] = ()) -> None:
        """Rows begin with the local date and time, from `timestamps` or else from a live event's `utc`."""
        if not self._has_clock and (timestamps or any(event.utc for event in events)):
            self._has_header, self._has_clock = False, True
        lines: list[Text] = []
        self._name_width = max([self._name_width, *(len(event.stream) for event in events)])
        for event, timestamp in zip_longest(events, timestamps):
            state = self._stream_states[event.stream]
            for row in self._build_rows(event, state):
                clock = _format_local_time(event, row, timestamp or event.utc) if self._has_clock else ""
                lines.append(self._format_row(event.stream, row, clock))
            state.apply_event(event)
        if lines and not self._has_header:
            self._has_header = True
            header = self._format_line("stream", "what", "start", "end", "tag", "notes")
            lines.insert(
                0, Text(f"{'clock':{_CLOCK_WIDTH_CHARACTERS}}{header}" if self._has_clock else header, "bold")
            )
        if lines:
            self._console.print(Text("\n").join(lines), soft_wrap=True)

    def close(self) -> None:
        if self._progress:
            self._progress.stop()

    def _build_rows(self, event: Event, state: StreamState) -> Iterator[_TableRow]:
        match event:
            case ShotStart() if self._open_shots:
                yield _TableRow(
                    f"shot {event.shot}", event.time, note=f"begins: {event.transition}", style="dim"
                )
            case ShotTag() if self._open_shots and not event.final:
                match_note = "new tag" if event.membership is None else f"membership {event.membership:.2f}"
                note = f"so far, {match_note}" if event.tag else "no tag yet"
                yield _TableRow(f"shot {event.shot}", event.time, None, event.name or event.tag, note, "dim")
            case ShotEnd():
                note = f"frames {event.start_frame}-{event.frame - 1}"
                if (open_shot := state.open_shot) and open_shot.shot == event.shot:
                    note += f", {open_shot.transition}"
                if not self._open_shots and (label := state.shot_label) and label.shot == event.shot:
                    note += f", {_describe_label(label)}"
                yield _TableRow(
                    f"shot {event.shot}", event.start_time, event.time, event.name or event.tag, note
                )
            case ShotLabel() if self._open_shots or not (
                state.open_shot and state.open_shot.shot == event.shot
            ):
                yield _TableRow(f"shot {event.shot}", event.time, note=_describe_label(event), style="dim")
            case ConditionLabel():
                note = (f"in zone {event.zone} " if event.zone else "") + _describe_label(event)
                yield _TableRow(event.condition, event.time, note=note, style="yellow")
            case WindowSegments():
                for segment in event.segments:
                    note = f"frames {segment.start_frame}-{segment.end_frame - 1}"
                    yield _TableRow(
                        "segment",
                        segment.start_time,
                        segment.end_time,
                        segment.name or segment.label,
                        note,
                        "cyan",
                    )
            case TagMerge() | TagUnmerge() | TagSplit() | TagName() | TagMove() | TagDelete():
                subject, tag, note = _describe_tag_event(event)
                yield _TableRow(subject, event.time, None, tag, note, "dim")
            case ConditionStart() | ConditionEnd():
                note = _describe_condition(event, state.get_open_condition(event.condition, event.zone))
                style = "yellow" if isinstance(event, ConditionStart) else "dim"
                yield _TableRow(event.condition, event.time, note=note, style=style)
            case MatchStart() if self._open_shots:
                yield _TableRow("match", event.time, None, event.reference, "begins", "magenta")
            case MatchEnd():
                note = "interrupted" if event.fraction is None else f"{event.fraction:.0%} aired"
                yield _TableRow("match", event.start_time, event.time, event.reference, note, "magenta")
            case Cue():
                yield _TableRow(
                    "cue", max(0.0, event.splice_time), note=_describe_cue(event), style="magenta"
                )
            case StreamUp():
                note = f"{event.codec} {event.width}x{event.height}, {event.fps:.5g} fps"
                if event.programs:
                    note += f", program {event.program} of {', '.join(str(p.number) for p in event.programs)}"
                if (down := self._outage_starts.pop(event.stream, None)) and down.utc and event.utc:
                    note += f", after an outage of {event.utc - down.utc:.1f} s"
                yield _TableRow("up", event.time, note=note + _format_downtime(event), style="green")
            case StreamDown():
                self._outage_starts.setdefault(event.stream, event)
                yield _TableRow("down", event.time, note=event.reason + _format_downtime(event), style="red")
            case StreamDiscontinuity():
                note = f"timestamp discontinuity of {event.jump:+.3f} s"
                yield _TableRow("jump", event.time, note=note, style="yellow")
            case StreamLoss():
                note = f"{event.duration:.1f} s of video is missing"
                yield _TableRow("loss", event.time - event.duration, event.time, note=note, style="yellow")
            case StreamDamage():
                note = f"{event.errors} decoding errors"
                yield _TableRow("damage", event.start_time, event.time, note=note, style="yellow")
            case StreamEnd():
                style = "red" if event.reason == "failed" else "green"
                yield _TableRow(
                    event.reason, event.time, note=event.detail or f"{event.frame} frames", style=style
                )

    def _format_row(self, stream: str, row: _TableRow, prefix: str) -> Text:
        start, end = format_clock_time(row.start), "" if row.end is None else format_clock_time(row.end)
        line = self._format_line(stream, row.subject, start, end, row.tag or "", row.note)
        return Text(prefix + line, row.style)

    def _format_line(self, stream: str, subject: str, start: str, end: str, tag: str, note: str) -> str:
        line = f"{stream:{self._name_width}}  {subject:9}  {start:12}  {end:12}  {tag:8}  {note}"
        return escape_control_characters(line)
