"""Collects the events and stored changes of a stream's stages until the pipeline returns them."""

from typing import Any

from streamseg.core.events import Event, FramePosition
from streamseg.core.state import StreamState
from streamseg.core.tags import SourceFormat, StoredChange, TagChange, TagStore
from streamseg.core.timecode import TimecodeFormat, round_frame_rate

_DEFAULT_FPS = 25


class EventEmitter:
    """Events are numbered when they are taken, so a stage that raises leaves `state` consistent."""

    def __init__(self, stream: str, source: str, state: StreamState, *, records_changes: bool) -> None:
        self.stream, self.source, self._state = stream, source, state
        self._records_changes = records_changes
        self._changes: list[StoredChange] = []
        self._pending: list[tuple[type[Event], FramePosition, dict[str, Any]]] = []
        self.seen_frame = 0
        self.has_urgent_changes = False
        """Whether a pending change must be committed without waiting for the next event."""
        self.timecode_format: TimecodeFormat | None = None

    def format_timecode(self, position: FramePosition) -> str:
        """Without a `timecode_format`, the frame rate is estimated from `position`."""
        timecode_format = self.timecode_format or TimecodeFormat.from_rate(
            round_frame_rate(position.frame / position.time if position.time else _DEFAULT_FPS)
        )
        return timecode_format.format(position.time)

    def get_source_format(self) -> SourceFormat | None:
        up = self._state.up
        return SourceFormat(up.frame_rate, up.start_timecode, up.audio_channels) if up else None

    def emit(self, event_type: type[Event], position: FramePosition, **fields: Any) -> None:
        self._pending.append((event_type, position, {"seen_frame": self.seen_frame, **fields}))

    def emit_tag_changes(self, store: TagStore, position: FramePosition) -> None:
        """Take the pending changes and events of `store`."""
        if store.has_changes:
            for change in store.take_changes():
                self.record_change(change)
            for event_type, fields in store.take_events():
                self.emit(event_type, position, **fields)

    def record_change(self, change: StoredChange) -> None:
        if self._records_changes:
            self._changes.append(change)
            self.has_urgent_changes |= not isinstance(change, TagChange)

    def take_changes(self) -> list[StoredChange]:
        changes, self._changes, self.has_urgent_changes = self._changes, [], False
        return changes

    def take_events(self) -> list[Event]:
        """Return the events in the order in which single frames would have given them."""
        pending, self._pending = sorted(self._pending, key=lambda event: event[2]["seen_frame"]), []
        return [
            self._state.create_event(self.stream, event_type, position, **fields)
            for event_type, position, fields in pending
        ]
