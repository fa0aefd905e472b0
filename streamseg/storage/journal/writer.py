"""Commits to the journal, and recovery from write errors."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
lazy import sqlite3

import msgspec

from streamseg.core.state import Heartbeat, StreamState
from streamseg.storage.journal.entries import JournalEntry
from streamseg.storage.journal.entry_buffer import EntryBuffer
lazy from streamseg.storage.state_store import StateStore

log = logging.getLogger(__name__)

_SYNC_INTERVAL_SECONDS = 1.0
_RECREATE_DELAY_SECONDS = 5.0  # lets a recursive deletion finish, and limits the rate of failing copies


class JournalWriter:
    """Commits entries with the stream states. After a write error, it retries with the buffered entries."""

    def __init__(self, store: StateStore, states: dict[str, StreamState], buffer: EntryBuffer) -> None:
        self._store, self._states, self._buffer = store, states, buffer
        # The last committed state of each stream that has changed since. Encoding is faster than deepcopy.
        self._checkpoints: dict[str, bytes] = {}
        self._next_sync_time = 0.0
        self.error: str | None = None
        """The last write error, until a retry succeeds."""

    def begin_state_update(self, stream: str) -> None:
        """Call it before each change of the stream's state."""
        if stream not in self._checkpoints:
            self._checkpoints[stream] = msgspec.msgpack.encode(self._states[stream])
            if self.error:  # after a crash, the journal would assign an uncommitted `seq` a second time
                self._states[stream].start_new_epoch()

    def restore_committed_states(self) -> None:
        while self._checkpoints:
            stream, checkpoint = self._checkpoints.popitem()
            self._states[stream] = msgspec.msgpack.decode(checkpoint, type=StreamState)

    def commit(self, entries: Sequence[JournalEntry]) -> bool:
        """Return whether `entries` and the changed stream states were committed."""
        try:
            self._store.commit(entries, {stream: self._states[stream] for stream in self._checkpoints})
        except sqlite3.Error as error:
            self._record_error(error)
            return False
        self._buffer.committed_offset = self._store.last_offset
        self._checkpoints.clear()
        return True

    def commit_heartbeats(self, heartbeats: Mapping[str, Heartbeat]) -> None:
        """Skipped after a write error: a heartbeat would extend conditions whose end is uncommitted."""
        heartbeats = {
            stream: heartbeat
            for stream, heartbeat in heartbeats.items()
            if stream in self._states and not self._states[stream].has_ended
        }
        if heartbeats and not self.error:
            with suppress(sqlite3.Error):  # the next commit reports the error
                self._store.commit_heartbeats(heartbeats)

    def retry_commit(self) -> None:
        """After a write error, try to commit the buffered entries."""
        if self._store.is_unlinked():
            try:
                self._store.recreate_files()
            except sqlite3.Error as error:
                self._record_error(error)
                return
        if self.error and self.commit(self._buffer.read_uncommitted()[1]):
            self.error = None
            log.info("the journal is writable again")

    def sync_if_due(self) -> None:
        """At most once a second, retry a failed commit and commit the changed metadata."""
        if (now := time.monotonic()) < self._next_sync_time:
            return
        self._next_sync_time = now + _SYNC_INTERVAL_SECONDS
        if self.error:
            self.retry_commit()
        elif self._store.is_unlinked():
            self.commit(())  # fails, so that an idle service reports it too
        with suppress(sqlite3.Error):  # the next commit reports the error
            self._store.commit_metadata()

    def _record_error(self, error: sqlite3.Error) -> None:
        if not self.error:
            log.error("cannot write to %s: %s; events continue in new epochs", self._store.path, error)
        self.error = str(error)
        if self._store.is_unlinked():
            self._next_sync_time = time.monotonic() + _RECREATE_DELAY_SECONDS
