"""The events that describe each stream's state, at the newest offset and at recent ones."""

import threading
from collections import deque
from collections.abc import Iterable, Mapping

from streamseg.core.events import Event
from streamseg.core.state import StreamState

_MAX_UNDO_COUNT = 1000


class CurrentEvents:
    """Thread-safe. A reader never waits for a commit, and never sees part of one."""

    def __init__(self, states: Mapping[str, StreamState], offset: int) -> None:
        self._states, self._offset = states, offset
        self._events = {stream: state.list_current_events() for stream, state in states.items()}
        # For each update: the previous offset, and the previous events of the streams that it changed.
        self._undo_log = deque[tuple[int, dict[str, list[Event]]]](maxlen=_MAX_UNDO_COUNT)
        self._lock = threading.Lock()

    def update_streams(self, streams: Iterable[str], offset: int) -> None:
        """Record the states of `streams`, which include every event up to `offset`."""
        changed = {stream: self._states[stream].list_current_events() for stream in streams}
        with self._lock:
            self._undo_log.append((self._offset, {name: self._events.get(name, []) for name in changed}))
            self._events |= changed
            self._offset = offset

    def read_snapshot(self, max_offset: int | None = None) -> tuple[int, list[Event]]:
        """Return an offset and the state at it: the newest up to `max_offset`, or else the oldest known."""
        with self._lock:
            offset, events = self._offset, self._events.copy()
            for previous_offset, previous_events in reversed(self._undo_log):
                if max_offset is None or offset <= max_offset:
                    break
                offset = previous_offset
                events |= previous_events
        return offset, [event for stream_events in events.values() for event in stream_events]
