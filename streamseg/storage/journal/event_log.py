"""All events of a service in one order, readable from any offset.

With a state store, events are committed before they become readable. Without one, and during a write
error, they are kept only in a bounded memory buffer.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
lazy import sqlite3

from streamseg.core.events import Event, encode_json
from streamseg.core.state import Heartbeat, StreamState, generate_epoch
from streamseg.storage.journal.current_events import CurrentEvents
from streamseg.storage.journal.entries import (
    JournalEntry,
    OffsetClock,
    RetentionPolicy,
    read_entries_after,
    read_entries_before,
)
from streamseg.storage.journal.entry_buffer import EntryBuffer
from streamseg.storage.journal.retention import RetentionScheduler
from streamseg.storage.journal.writer import JournalWriter
lazy from streamseg.core.tags import EventBatch
lazy from streamseg.storage.state_store import StateStore

MAX_MEMORY_EVENTS = 200_000
_CACHED_EVENT_COUNT = 2000  # committed events kept in memory, so that current readers never query the journal


class EventLog:
    """One thread calls `append`, `commit_heartbeats`, `run_maintenance` and `flush`; any thread may read.

    `max_uncommitted_count` is the maximum number of uncommitted events.
    """

    def __init__(
        self,
        store: StateStore | None = None,
        retention: RetentionPolicy | None = None,
        max_uncommitted_count: int = MAX_MEMORY_EVENTS,
    ) -> None:
        self.store, self._max_uncommitted_count = store, max_uncommitted_count
        self.journal_id = store.journal_id if store else generate_epoch()
        self._buffer = EntryBuffer(store.last_offset if store else 0)
        self._clock = OffsetClock(self.last_offset + 1)
        self._states = deepcopy(store.initial_stream_states) if store else {}
        self.current_events = CurrentEvents(self._states, self.last_offset)
        self._writer = JournalWriter(store, self._states, self._buffer) if store else None
        self._retention = (
            RetentionScheduler(store, retention, self.get_next_offset) if store and retention else None
        )

    @property
    def last_offset(self) -> int:
        """The offset of the newest entry."""
        return self._buffer.last_offset

    @property
    def write_error(self) -> str | None:
        """The error that currently prevents commits to the journal."""
        return self._writer.error if self._writer else None

    @property
    def uncommitted_count(self) -> int:
        """The number of entries that are uncommitted because of a write error."""
        return self._buffer.count_uncommitted() if self.write_error else 0

    @property
    def is_durable(self) -> bool:
        return self.store is not None and self.store.path is not None

    def get_next_offset(self) -> int:
        """Return a lower bound on the offsets of all future events."""
        return max(self._clock.get_offset(), self.last_offset + 1)

    def get_stream_state(self, stream: str) -> StreamState:
        """Return the state after the stream's newest event. The caller must not modify it."""
        return self._states.get(stream) or StreamState()

    def copy_stream_states(self) -> dict[str, StreamState]:
        """Return a copy of each stream's state. Must not run concurrently with `append`."""
        return deepcopy(self._states)

    def append(self, batches: Sequence[EventBatch]) -> list[Event]:
        """Store `batches`, and return their events as published: in a new epoch after a write error."""
        events, entries = self._create_entries(batches)
        if self.store:
            self.store.add_changes((batch.stream, change) for batch in batches for change in batch.changes)
        capacity = self._max_uncommitted_count
        if self._writer and not self._writer.error:
            if self._writer.commit(entries):
                capacity = _CACHED_EVENT_COUNT
                if self._retention:
                    self._retention.record_commit(len(entries))
            else:
                self._writer.restore_committed_states()
                events, entries = self._create_entries(batches)  # now in new epochs
        self._buffer.append(entries, capacity)
        if events:
            self.current_events.update_streams({event.stream: None for event in events}, self.last_offset)
        return events

    def commit_heartbeats(self, heartbeats: Mapping[str, Heartbeat]) -> None:
        """Store each stream's heartbeat, for crash recovery."""
        if self._writer and self.is_durable:
            self._writer.commit_heartbeats(heartbeats)

    def run_maintenance(self) -> None:
        """Retry a failed commit and remove expired events. Call it at least once a second."""
        if self._writer:
            self._writer.sync_if_due()
        if self._retention:
            self._retention.run_if_due()

    def flush(self) -> int:
        """Retry a failed commit once more, and return the number of entries that remain uncommitted."""
        if self._writer:
            self._writer.retry_commit()
        return self.uncommitted_count

    def read(self, after: int, limit: int) -> list[JournalEntry]:
        """Return up to `limit` entries after the offset `after`. Raises OSError on a journal error."""
        while True:
            buffer_start, entries = self._buffer.read(after, limit)
            if buffer_start == after:
                return entries
            assert self.store
            try:
                if entries := self.store.read(read_entries_after, after, limit):
                    return entries
            except sqlite3.Error as error:
                raise OSError(f"cannot read the journal: {error}") from None
            after = buffer_start

    def read_latest(self, stream: str, types: Sequence[str], before: int, limit: int) -> list[JournalEntry]:
        """Return the stream's last `limit` entries before the offset `before`, oldest first."""
        committed_offset, uncommitted = self._buffer.read_uncommitted()
        entries = []
        if self.store:
            entries = self.store.read(
                read_entries_before, stream, types, min(before, committed_offset + 1), limit
            )
        entries += [
            entry
            for entry in uncommitted
            if entry.offset < before and entry.stream == stream and (not types or entry.type in types)
        ]
        return entries[-limit:]

    def wait_for_entry(self, after: int, timeout_seconds: float) -> bool:
        """Wait for an entry after the offset `after`. Return False on timeout."""
        return self._buffer.wait_for_entry(after, timeout_seconds)

    def _create_entries(self, batches: Sequence[EventBatch]) -> tuple[list[Event], list[JournalEntry]]:
        events = [self._append_event(event) for batch in batches for event in batch.events]
        return events, [
            JournalEntry(offset, event.stream, event.type, encode_json(event))
            for offset, event in enumerate(events, self.get_next_offset())
        ]

    def _append_event(self, event: Event) -> Event:
        """Return `event` as published. Its producer does not know of the epochs that write errors start."""
        if event.stream not in self._states:
            self._states[event.stream] = StreamState(epoch=event.epoch, seq=event.seq)
        if self._writer:
            self._writer.begin_state_update(event.stream)
        return self._states[event.stream].append_event(event)
