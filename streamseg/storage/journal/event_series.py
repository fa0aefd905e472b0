"""Index lookups in the journal by series: one stream's events of one type, and of one condition and zone.

A version 1 journal lacks the index, so the same queries scan it.
"""

import logging
from collections.abc import Iterator
from typing import NamedTuple
lazy import sqlite3

from streamseg.core.events import Event, Gap
from streamseg.storage.journal.entries import MICROSECONDS_PER_SECOND, decode_row

log = logging.getLogger(__name__)

MAX_OFFSET = 1 << 53
_MAX_PAGE_ROW_COUNT = 512
# The expression of the index `events_by_series`. SQLite uses the index only if the two are equal.
_SERIES_SQL = (
    "CASE WHEN type IN ('condition.start', 'condition.end') AND json_valid(CAST(body AS TEXT))"
    " THEN type || json_extract(CAST(body AS TEXT), '$.condition', '$.zone') ELSE type END"
)


class StoredEvent(NamedTuple):
    offset: int
    event: Event

    @property
    def timestamp(self) -> float:
        """Unix seconds: the event's `utc`, or for a file the time at which it was stored."""
        return self.event.utc or self.offset / MICROSECONDS_PER_SECOND


def list_streams(connection: sqlite3.Connection) -> list[str]:
    """Return the streams that have events or a checkpoint, sorted."""
    streams = {stream for (stream,) in _fetch_rows(connection, "SELECT stream FROM positions")}
    return sorted(streams.union(_iter_distinct(connection, "stream", "TRUE")))


def iter_offset_ranges(connection: sqlite3.Connection, start: int, end: int) -> Iterator[range]:
    """Partition all offsets, newest first, into ranges with growing numbers of rows from `start` to `end`."""
    query = "SELECT id FROM events WHERE id >= ? AND id < ? ORDER BY id DESC LIMIT 1 OFFSET ?"
    stop, row_count = MAX_OFFSET, _MAX_PAGE_ROW_COUNT
    while rows := _fetch_rows(connection, query, start, min(stop, end), row_count):
        yield range(rows[0][0], stop)
        stop, row_count = rows[0][0], 2 * row_count
    yield range(stop)


class SeriesReader:
    """A series is named by its type. For conditions, the JSON array [condition, zone] is appended."""

    def __init__(self, connection: sqlite3.Connection, stream: str) -> None:
        self._connection, self._stream = connection, stream

    def list_series(self) -> list[str]:
        return list(_iter_distinct(self._connection, _SERIES_SQL, "stream = ?", self._stream))

    def iter_after(self, series: str, offset: int) -> Iterator[StoredEvent]:
        return self._iter_events(series, offset, "id > ? ORDER BY id")

    def iter_before(self, series: str, offset: int) -> Iterator[StoredEvent]:
        """The newest event comes first."""
        return self._iter_events(series, offset, "id < ? ORDER BY id DESC")

    def _iter_events(self, series: str, offset: int, clause: str) -> Iterator[StoredEvent]:
        query = f"SELECT id, CAST(body AS BLOB) FROM events WHERE stream = ? AND {_SERIES_SQL} = ?"
        query, limit = f"{query} AND {clause} LIMIT ?", 1  # most callers read one event
        while rows := _fetch_rows(self._connection, query, self._stream, series, offset, limit):
            for offset, body in rows:
                if (event := decode_row(offset, body)) and not isinstance(event, Gap):
                    yield StoredEvent(offset, event)
            limit = min(2 * limit, _MAX_PAGE_ROW_COUNT)


def _iter_distinct(connection: sqlite3.Connection, column: str, clause: str, *values: str) -> Iterator[str]:
    """One index seek for each non-empty value; SELECT DISTINCT would read the whole index."""
    query = f"SELECT {column} FROM events WHERE {clause} AND {column} > ? ORDER BY {column} LIMIT 1"
    value = ""
    while rows := _fetch_rows(connection, query, *values, value):
        yield (value := rows[0][0])


def _fetch_rows(connection: sqlite3.Connection, query: str, *values: object) -> list[sqlite3.Row]:
    """A damaged page gives no rows, so that the readable events are still printed."""
    try:
        return connection.execute(query, values).fetchall()
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_CORRUPT:
            raise
        log.warning("events may be missing: a page of the journal is damaged")
        return []
