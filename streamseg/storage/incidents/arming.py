"""Which streams are armed, with a history, so that a late event is judged at its own time."""

import logging
import math
import threading
import time
from typing import NamedTuple

import msgspec

lazy from streamseg.storage.state_store import StateStore

log = logging.getLogger(__name__)

_METADATA_KEY = "arming"
_MAX_CHANGE_COUNT = 1000


class _Change(NamedTuple):
    unix_time: float
    stream: str | None
    """None for all streams, including those that are added later."""
    is_armed: bool


class Arming:
    """A stream is armed until a change says otherwise. Thread-safe."""

    def __init__(self, store: StateStore | None) -> None:
        self._store, self._lock = store, threading.Lock()
        stored = store.get_metadata(_METADATA_KEY) if store else None
        self._changes = msgspec.json.decode(stored or "[]", type=list[_Change])  # replaced, never mutated

    def is_armed(self, stream: str, unix_time: float = math.inf) -> bool:
        for change in reversed(self._changes):
            if change.unix_time <= unix_time and change.stream in (stream, None):
                return change.is_armed
        return True

    def find_next_armed_time(self, stream: str, unix_time: float) -> float:
        """Return the first time from `unix_time` on at which `stream` was armed, or infinity."""
        if self.is_armed(stream, unix_time):
            return unix_time
        later = (c for c in self._changes if c.unix_time > unix_time and c.stream in (stream, None))
        return next((change.unix_time for change in later if change.is_armed), math.inf)

    def set_armed(self, stream: str | None, is_armed: bool, origin: str) -> None:
        """Set `stream`, or all for None. After `sqlite3.Error` the change applies, but is not yet stored."""
        with self._lock:
            unix_time = max(time.time(), self._changes[-1].unix_time if self._changes else 0)
            changes = [*self._changes, _Change(unix_time, stream, is_armed)]
            # Of the older changes, only the last of each stream can still determine a state.
            older = {change.stream: change for change in changes[:-_MAX_CHANGE_COUNT]}
            self._changes = sorted(older.values(), key=changes.index) + changes[-_MAX_CHANGE_COUNT:]
            log.info("%s %s over %s", "armed" if is_armed else "disarmed", stream or "all streams", origin)
            if self._store:
                self._store.set_metadata(_METADATA_KEY, msgspec.json.encode(self._changes).decode())
                self._store.commit_metadata()
