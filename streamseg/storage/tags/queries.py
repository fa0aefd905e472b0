"""Queries for stream states, tags, shot records and thumbnails."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import itemgetter

import msgspec
from msgspec.structs import replace

from streamseg.core.state import StreamState
from streamseg.core.tag_summaries import TagSummary, summarize_tag_rows, summarize_tags
from streamseg.core.tags import ShotRecord, Tag, unpack_record
from streamseg.storage.journal.damage import decode_rows

_PAGE_ROW_COUNT = 500
_SELECT_SHOTS_SQL = "SELECT rowid, CAST(record AS BLOB), tag FROM shots"
_unpack_tag = partial(unpack_record, record_type=Tag)
_unpack_shot = partial(unpack_record, record_type=ShotRecord)


def read_stream_states(connection: sqlite3.Connection) -> dict[str, StreamState]:
    rows = connection.execute("SELECT stream, CAST(record AS BLOB) FROM positions")
    return dict(decode_rows("positions", rows, msgspec.json.Decoder(StreamState).decode))


def read_stream_tags(connection: sqlite3.Connection, stream: str) -> list[Tag]:
    rows = connection.execute("SELECT rowid, CAST(record AS BLOB) FROM tags WHERE stream = ?", (stream,))
    # Sorted here, because SQLite would copy every record to its sorter.
    return [tag for _, tag in sorted(decode_rows("tags", rows, _unpack_tag), key=itemgetter(0))]


def list_tagged_streams(connection: sqlite3.Connection) -> list[str]:
    return [stream for (stream,) in connection.execute("SELECT DISTINCT stream FROM tags ORDER BY stream")]


def read_tag_summaries(connection: sqlite3.Connection, stream: str) -> list[TagSummary]:
    if connection.execute("PRAGMA user_version").fetchone()[0] == 1:
        return summarize_tags(read_stream_tags(connection, stream))
    query = "SELECT id, name, count, merged_into, has_thumbnail FROM tag_summaries WHERE stream = ?"
    return summarize_tag_rows(connection.execute(f"{query} ORDER BY rowid", (stream,)).fetchall())


def iter_shot_records(connection: sqlite3.Connection) -> Iterator[ShotRecord]:
    """Each page is a separate read transaction, as an open one makes the WAL grow."""
    query = f"{_SELECT_SHOTS_SQL} WHERE rowid > ? ORDER BY rowid LIMIT ?"
    row_id = 0
    while rows := connection.execute(query, (row_id, _PAGE_ROW_COUNT)).fetchall():
        yield from _decode_shots(rows)
        row_id = rows[-1][0]


def read_source_shots(connection: sqlite3.Connection, stream: str, source: str) -> list[ShotRecord]:
    query = f"{_SELECT_SHOTS_SQL} WHERE stream = ? AND source = ? ORDER BY start_time"
    return _decode_shots(connection.execute(query, (stream, source)))


def read_shot(connection: sqlite3.Connection, stream: str, shot: int) -> ShotRecord | None:
    rows = connection.execute(f"{_SELECT_SHOTS_SQL} WHERE stream = ? AND shot = ?", (stream, shot))
    return next(iter(_decode_shots(rows)), None)


def read_shot_rows(connection: sqlite3.Connection, row_ids: Iterable[int]) -> list[ShotRecord]:
    query = f"{_SELECT_SHOTS_SQL} WHERE rowid = ?"
    return _decode_shots(row for row_id in row_ids for row in connection.execute(query, (row_id,)))


def list_shot_rows(connection: sqlite3.Connection, stream: str, tag_ids: Sequence[str]) -> list[int]:
    query = "SELECT rowid FROM shots WHERE stream = ? AND tag = ?"
    return sorted(row_id for id in tag_ids for (row_id,) in connection.execute(query, (stream, id)))


def list_shot_numbers(connection: sqlite3.Connection, stream: str, tag_ids: Sequence[str]) -> list[int]:
    query = "SELECT shot FROM shots WHERE stream = ? AND tag = ? AND +shot IS NOT NULL"
    return sorted(shot for id in tag_ids for (shot,) in connection.execute(query, (stream, id)))


def _decode_shots(rows: Iterable[tuple[int, bytes, str | None]]) -> list[ShotRecord]:
    """The `tag` column follows moves and automatic merges. A user's merges are not applied to it."""
    return [
        replace(shot, tag=tag, matched_tag=None)
        for row_id, record, tag in rows
        for _, shot in decode_rows("shots", [(row_id, record)], _unpack_shot)
    ]


def read_tag_thumbnail(connection: sqlite3.Connection, stream: str, tag_id: str) -> bytes:
    rows = connection.execute(
        "SELECT rowid, CAST(record AS BLOB) FROM tags WHERE stream = ? AND id = ?", (stream, tag_id)
    )
    return b"".join(tag.thumbnail for _, tag in decode_rows("tags", rows, _unpack_tag))


def read_shot_thumbnail(connection: sqlite3.Connection, stream: str, shot: int) -> bytes:
    rows = connection.execute(
        "SELECT CAST(jpeg AS BLOB) FROM pictures WHERE stream = ? AND shot = ?", (stream, shot)
    )
    return b"".join(jpeg for (jpeg,) in rows)
