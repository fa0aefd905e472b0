"""SQL operations on the journal's `indexed_files` table, and on the rows of each file's stream.

A multiplex has one entry, and one stream, for each indexed program. The column `path` is unique, so in every
entry but one the path is followed by a NUL, which no path contains, and by the stream's name.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from streamseg.core.events import encode_json
from streamseg.core.state import StreamState
from streamseg.core.tags import EventBatch, ShotRecord, Tag, pack_record, unpack_record
from streamseg.storage.archive.embeddings import remove_stream_embeddings
from streamseg.storage.changes import write_change
from streamseg.storage.journal.damage import DECODE_ERRORS, decode_rows
from streamseg.storage.journal.entries import JournalEntry, OffsetClock, append_entries, read_last_offset
from streamseg.storage.tags import queries


class IndexedFile(NamedTuple):
    path: str
    """Absolute, without symbolic links."""
    stream: str
    signature: str
    """The size and timestamps at which the content had `digest`."""
    digest: str
    mount_point: str
    settings_digest: str | None
    """Of the settings with which the file was analysed. None if the next run must try again."""


def list_entries(connection: sqlite3.Connection, path: str) -> list[IndexedFile]:
    """Return the entry of each indexed program of the file at `path`."""
    key = os.fsencode(path)
    return list(_select_files(connection, "path >= ? AND path < ? ORDER BY path", key, key + b"\1"))


def find_files_by_digest(connection: sqlite3.Connection, digest: str, limit: int) -> list[IndexedFile]:
    return list(_select_files(connection, "digest = ? ORDER BY rowid LIMIT ?", digest, limit))


def list_paths_under(connection: sqlite3.Connection, root: str) -> list[str]:
    """Return the indexed paths that are `root` or lie below it."""
    prefix = os.fsencode(root.removesuffix(os.sep) + os.sep)
    end = prefix[:-1] + bytes([prefix[-1] + 1])
    entries = (
        *list_entries(connection, root),
        *_select_files(connection, "path >= ? AND path < ?", prefix, end),
    )
    return list(dict.fromkeys(entry.path for entry in entries))


def read_stream_state(connection: sqlite3.Connection, stream: str) -> StreamState | None:
    rows = connection.execute(
        "SELECT stream, CAST(record AS BLOB) FROM positions WHERE stream = ?", (stream,)
    )
    return dict(decode_rows("positions", rows, msgspec.json.Decoder(StreamState).decode)).get(stream)


def read_program(connection: sqlite3.Connection, stream: str) -> tuple[int | None, int | None]:
    """Return the number of the stream's program and of its file's first. Both are None but in a multiplex."""
    up = (read_stream_state(connection, stream) or StreamState()).up
    return (up.program, up.programs[0].number) if up and up.programs else (None, None)


def read_edited_tags(connection: sqlite3.Connection, stream: str) -> list[Tag]:
    """Return the tags that a user named, merged or pinned, with their shots discounted."""
    tags = queries.read_stream_tags(connection, stream)
    merge_targets = {id for tag in tags for id in (tag.merged_into, tag.merge_parent)}
    return [
        replace(tag, count=0, air_seconds=0.0)
        for tag in tags
        if tag.name or tag.merged_into or tag.is_pinned or tag.id in merge_targets
    ]


def write_file(connection: sqlite3.Connection, file: IndexedFile) -> None:
    key = os.fsencode(file.path)
    if any(entry.stream != file.stream for entry in list_entries(connection, file.path)):
        key += b"\0" + file.stream.encode()
    values = file._asdict() | {"path": key, "mount_point": os.fsencode(file.mount_point)}
    connection.execute("REPLACE INTO indexed_files VALUES (?, ?, ?, ?, ?, ?)", tuple(values.values()))


def write_analysis(
    connection: sqlite3.Connection, file: IndexedFile, batches: Sequence[EventBatch], state: StreamState
) -> None:
    """Replace all shots and tags of `file` by those in `batches`, and append the events.

    The entries of programs that the file no longer has are removed.
    """
    programs = [program.number for program in state.up.programs or ()] if state.up else []
    for entry in list_entries(connection, file.path):
        if entry.stream == file.stream or (
            entry.digest != file.digest and read_program(connection, entry.stream)[0] not in programs
        ):
            _remove_stream(connection, entry.stream)
    write_file(connection, file)  # before the shots, which it exempts from retention
    first_offset = OffsetClock(read_last_offset(connection) + 1).get_offset()
    entries = [
        JournalEntry(offset, event.stream, event.type, encode_json(event))
        for offset, event in enumerate((event for batch in batches for event in batch.events), first_offset)
    ]
    append_entries(connection, entries)
    for batch in batches:
        for change in batch.changes:
            write_change(connection, file.stream, change, first_offset)
    _write_stream_state(connection, file.stream, state)


def move_file(
    connection: sqlite3.Connection, old_path: str, path: str, mount_point: str, source: str
) -> None:
    """Give the shots of `old_path` the new `source`. A file that was indexed at `path` is removed."""
    remove_path(connection, path)
    for entry in list_entries(connection, old_path):
        _move_entry(connection, entry._replace(path=path, mount_point=mount_point), source)


def remove_path(connection: sqlite3.Connection, path: str) -> None:
    for entry in list_entries(connection, path):
        _remove_stream(connection, entry.stream)


def _move_entry(connection: sqlite3.Connection, file: IndexedFile, source: str) -> None:
    write_file(connection, file)
    for (row_id,) in connection.execute(
        "SELECT rowid FROM shots WHERE stream = ?", (file.stream,)
    ).fetchall():
        (record,) = connection.execute(
            "SELECT CAST(record AS BLOB) FROM shots WHERE rowid = ?", (row_id,)
        ).fetchone()
        with suppress(*DECODE_ERRORS):  # readers report a damaged row
            record = pack_record(replace(unpack_record(record, ShotRecord), source=source))
        connection.execute(
            "UPDATE OR REPLACE shots SET source = ?, record = ? WHERE rowid = ?", (source, record, row_id)
        )
    if (state := read_stream_state(connection, file.stream)) and state.up:
        _write_stream_state(connection, file.stream, replace(state, up=replace(state.up, source=source)))


def _remove_stream(connection: sqlite3.Connection, stream: str) -> None:
    """The stream's events and counters stay, so that no sequence number or tag id is used twice."""
    for table in ("indexed_files", "shots", "pictures", "tags", "tag_summaries"):
        connection.execute(f"DELETE FROM {table} WHERE stream = ?", (stream,))
    remove_stream_embeddings(connection, stream)


def _write_stream_state(connection: sqlite3.Connection, stream: str, state: StreamState) -> None:
    connection.execute("REPLACE INTO positions VALUES (?, ?)", (stream, msgspec.json.encode(state)))


def _select_files(connection: sqlite3.Connection, clause: str, *values: object) -> Iterator[IndexedFile]:
    rows = connection.execute(f"SELECT * FROM indexed_files WHERE {clause}", values).fetchall()
    for key, stream, signature, digest, mount_point, settings_digest in rows:
        path = key.partition(b"\0")[0]
        yield IndexedFile(
            os.fsdecode(path), stream, signature, digest, os.fsdecode(mount_point), settings_digest
        )
