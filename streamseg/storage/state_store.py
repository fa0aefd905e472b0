"""Write access to a state directory: events, stream states, tags, shot records and metadata."""

import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Concatenate, NamedTuple

import msgspec

from streamseg.core.changes import DetectorState, Embedding, PeriodicThumbnail, Snapshot
from streamseg.core.events import StreamEnd
from streamseg.core.state import Heartbeat, StreamState
from streamseg.core.tags import Codebook, ShotMove, ShotRecord, StoredChange
from streamseg.storage.changes import write_change
from streamseg.storage.journal.damage import decode_rows
from streamseg.storage.journal.database import OpenDatabase, open_read_only
from streamseg.storage.journal.entries import (
    JournalEntry,
    RetentionPolicy,
    append_entries,
    read_last_offset,
    remove_expired,
)
from streamseg.storage.journal.retention import SizeLimit
from streamseg.storage.tags.queries import read_source_shots, read_stream_states, read_stream_tags

_MAX_PENDING_SHOT_COUNT = 2000
_MAX_PENDING_SNAPSHOT_COUNT = 500
_REPLACE_METADATA_SQL = "REPLACE INTO facts VALUES (?, ?)"


class TextModelRecord(NamedTuple):
    """The `name` of a `TextModel`, and the value of `--descriptor` that loads it."""

    name: str
    spec: str


class StateStore:
    """Holds the directory lock until it is closed. Thread-safe. An I/O error raises `sqlite3.Error`."""

    def __init__(self, directory: Path | None) -> None:
        """If `directory` is None, the database is in memory."""
        self._database, self._size_limit = OpenDatabase(directory), SizeLimit()
        self.path = self._database.path
        self._write_lock = threading.RLock()
        self._read_lock = threading.RLock() if self.path else self._write_lock
        self._metadata = _read_metadata(self._connection)
        self._pending_metadata: dict[str, str] = {}
        self._pending_changes: dict[object, tuple[str, StoredChange]] = {}
        self._pending_shot_keys: deque[int] = deque()
        self._pending_snapshot_keys: deque[int] = deque()
        self._change_keys = count()
        self.journal_id = self._metadata["journal"]
        self.last_offset = read_last_offset(self._connection)

    @cached_property
    def initial_stream_states(self) -> dict[str, StreamState]:
        """The state of each stream at the first access. `index` never loads them all."""
        states = self.read(read_stream_states)
        for stream, heartbeat in self.read(_read_heartbeats).items():
            if state := states.get(stream):
                state.apply_heartbeat(heartbeat)
        return states

    @property
    def _connection(self) -> sqlite3.Connection:
        return self._database.write_connection

    def is_unlinked(self) -> bool:
        """Whether the files were deleted or replaced. Commits then fail until `recreate_files`."""
        with self._write_lock:
            return self._database.is_unlinked()

    def recreate_files(self) -> None:
        """Write the whole database to the state directory again, unless another journal is there."""
        with self._write_lock, self._read_lock:
            self._database.recreate_files()

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            with suppress(sqlite3.Error):
                self.commit_metadata()
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._database.close()

    def ensure_descriptor(self, descriptor: str, spec: str) -> Codebook:
        """Return an empty codebook with the directory's descriptor, which the first call records."""
        with self._write_lock:
            if "descriptor" not in self._metadata:
                self.set_metadata("descriptor", descriptor)
                self.set_metadata("spec", spec)
            return Codebook(descriptor=self._metadata["descriptor"], spec=self._metadata.get("spec", spec))

    def record_text_model(self, name: str, spec: str) -> None:
        """Record the model that a search by text loads, from any working directory."""
        plugin, _, argument = spec.partition(":")
        if argument and Path(argument).is_dir():
            spec = f"{plugin}:{Path(argument).absolute()}"
        with self._write_lock:
            self.set_metadata("text model", name)
            self.set_metadata("text model spec", spec)

    def load_tags(self, stream: str, source: str | None = None) -> Codebook:
        """Return the stream's learned tags, and its stored shots of `source`."""
        with self._write_lock:
            try:
                self._write_pending(0)  # include uncommitted changes; rolled back below
                codebook = create_empty_codebook(self._connection)
                codebook.tags = read_stream_tags(self._connection, stream)
                rows = self._connection.execute(
                    "SELECT prefix, number FROM founded WHERE stream = ?", (stream,)
                )
                codebook.last_numbers = dict(rows)
                codebook.shots = read_source_shots(self._connection, stream, source) if source else []
            finally:
                self._connection.rollback()
            return codebook

    def load_detector_states(self, stream: str) -> dict[str, bytes]:
        """Return the data of the stream's newest `DetectorState` of each name, uncommitted ones included."""
        with self._write_lock:
            query = "SELECT name, CAST(data AS BLOB) FROM detector_states WHERE stream = ?"
            states = dict(self._connection.execute(query, (stream,)))
            for change_stream, change in self._pending_changes.values():
                if change_stream == stream and isinstance(change, DetectorState):
                    states[change.name] = change.data
        return {name: data for name, data in states.items() if data}

    def get_metadata(self, key: str) -> str | None:
        return self._metadata.get(key)

    def set_metadata(self, key: str, value: str) -> None:
        """The value is stored by the next commit."""
        with self._write_lock:
            self._metadata[key] = self._pending_metadata[key] = value

    def add_changes(self, changes: Iterable[tuple[str, StoredChange]]) -> None:
        """Queue (stream, change) pairs for the next successful commit."""
        with self._write_lock:
            for stream, change in changes:
                if isinstance(change, ShotRecord | Embedding):
                    self._pending_shot_keys.append(key := next(self._change_keys))
                    self._pending_changes[key] = stream, change
                elif isinstance(change, Snapshot | PeriodicThumbnail):
                    self._pending_snapshot_keys.append(key := next(self._change_keys))
                    self._pending_changes[key] = stream, change
                elif isinstance(change, DetectorState):
                    self._size_limit.record_tag_change()
                    self._pending_changes[stream, DetectorState, change.name] = stream, change
                elif isinstance(change, ShotMove):
                    self._pending_changes[next(self._change_keys)] = stream, change
                else:
                    self._size_limit.record_tag_change()
                    self._pending_changes[stream, type(change), change.id] = stream, change

    def commit(
        self, entries: Sequence[JournalEntry] = (), stream_states: Mapping[str, StreamState] = frozendict()
    ) -> None:
        """Store `entries`, `stream_states` and the pending changes in one synced transaction."""
        with self._write_lock:
            try:
                self._require_linked()
                with self._connection as connection:
                    append_entries(connection, entries)  # first: snapshots refer to their incidents
                    self._write_pending(entries[-1].offset if entries else self.last_offset)
                    connection.executemany(
                        "REPLACE INTO positions VALUES (?, ?)",
                        ((stream, msgspec.json.encode(state)) for stream, state in stream_states.items()),
                    )
                    # A file's next run restarts at frame 0, so a stale heartbeat would be ahead of it.
                    ended_streams = ((entry.stream,) for entry in entries if entry.type == StreamEnd.type)
                    connection.executemany("DELETE FROM heartbeats WHERE stream = ?", ended_streams)
            except sqlite3.Error:
                while len(self._pending_shot_keys) > _MAX_PENDING_SHOT_COUNT:
                    del self._pending_changes[self._pending_shot_keys.popleft()]
                while len(self._pending_snapshot_keys) > _MAX_PENDING_SNAPSHOT_COUNT:
                    del self._pending_changes[self._pending_snapshot_keys.popleft()]
                raise
            self._pending_snapshot_keys.clear()
            self._pending_changes, self._pending_shot_keys, self._pending_metadata = {}, deque(), {}
            self.last_offset = entries[-1].offset if entries else self.last_offset

    def commit_heartbeats(self, heartbeats: Mapping[str, Heartbeat]) -> None:
        rows = [(stream, msgspec.json.encode(heartbeat)) for stream, heartbeat in heartbeats.items()]
        with self._write_lock, self._connection as connection:
            self._require_linked()
            connection.executemany("REPLACE INTO heartbeats VALUES (?, ?)", rows)

    def commit_metadata(self) -> None:
        with self._write_lock:
            with self._connection as connection:
                connection.executemany(_REPLACE_METADATA_SQL, self._pending_metadata.items())
            self._pending_metadata = {}

    def read[**Arguments, Result](
        self,
        query: Callable[Concatenate[sqlite3.Connection, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Call `query` with the read connection and the remaining arguments."""
        with self._read_lock:
            return query(self._database.read_connection, *arguments, **keywords)

    @contextmanager
    def open_reader(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection for a scan. Unless the database is in memory, it blocks no other reader."""
        if self.path:
            with open_read_only(self.path.parent) as connection:
                yield connection
        else:
            with self._read_lock:
                yield self._database.read_connection

    def write[**Arguments](
        self,
        operation: Callable[Concatenate[sqlite3.Connection, Arguments], None],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> None:
        """Call `operation` with the write connection, in one synced transaction."""
        with self._write_lock, self._connection as connection:
            self._require_linked()
            operation(connection, *arguments, **keywords)

    def remove_expired(self, retention: RetentionPolicy, now_offset: int) -> bool:
        with self._write_lock, self._connection as connection:
            is_too_large = self._size_limit.is_exceeded(connection, retention.megabytes)
            return remove_expired(connection, retention, now_offset, is_too_large=is_too_large)

    def _require_linked(self) -> None:
        if self.is_unlinked():
            raise sqlite3.OperationalError("its files were deleted or replaced")

    def _write_pending(self, offset: int) -> None:
        self._connection.executemany(_REPLACE_METADATA_SQL, self._pending_metadata.items())
        for stream, change in self._pending_changes.values():
            write_change(self._connection, stream, change, offset)


def create_empty_codebook(connection: sqlite3.Connection) -> Codebook:
    metadata = _read_metadata(connection)
    return Codebook(descriptor=metadata.get("descriptor", ""), spec=metadata.get("spec", "builtin"))


def read_text_model(connection: sqlite3.Connection) -> TextModelRecord | None:
    """Return the text model that was used last."""
    metadata = _read_metadata(connection)
    name = metadata.get("text model")
    return TextModelRecord(name, metadata["text model spec"]) if name else None


def _read_heartbeats(connection: sqlite3.Connection) -> dict[str, Heartbeat]:
    rows = connection.execute("SELECT stream, CAST(record AS BLOB) FROM heartbeats")
    return dict(decode_rows("heartbeats", rows, msgspec.json.Decoder(Heartbeat).decode))


def _read_metadata(connection: sqlite3.Connection) -> dict[str, str]:
    return dict(connection.execute("SELECT key, value FROM facts"))
