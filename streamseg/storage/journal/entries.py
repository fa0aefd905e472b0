"""The journal's `events` table: its entries, their offsets and the SQL operations on them."""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple
from unicodedata import normalize
lazy import sqlite3

import msgspec

from streamseg.core.events import (
    ConditionEnd,
    ConditionLabel,
    ConditionStart,
    Event,
    Gap,
    ShotLabel,
    encode_json,
)
from streamseg.storage.archive.embeddings import remove_expired_annotations, write_shot_label
from streamseg.storage.incidents.index import index_condition_event, index_condition_label, remove_incidents
from streamseg.storage.incidents.periodic_thumbnails import remove_periodic_snapshots
from streamseg.storage.journal.damage import DECODE_ERRORS, report_damage

log = logging.getLogger(__name__)

MICROSECONDS_PER_SECOND = 1_000_000
_MAX_REMOVAL_BATCH_SIZE = 2000
_PAGE_ROW_COUNT = 1000
_CONDITION_TYPES = (ConditionStart.type, ConditionEnd.type)
_INDEXED_TYPES = (*_CONDITION_TYPES, ConditionLabel.type, ShotLabel.type)
_SELECT_SQL = "SELECT id, CAST(body AS BLOB) FROM events"
_decode_event_or_gap: Callable[[bytes], Event | Gap] = msgspec.json.Decoder(Event | Gap).decode


class JournalEntry(NamedTuple):
    """An event as JSON, or a gap marker that ends at `offset`."""

    offset: int
    stream: str
    type: str
    body: bytes

    def is_selected_by(self, streams: Container[str] | None, types: Container[str] | None) -> bool:
        """None selects every stream or type. A gap matches every filter."""
        is_match = (streams is None or self.stream in streams) and (types is None or self.type in types)
        return is_match or self.type == Gap.type


def create_gap_entry(offset: int) -> JournalEntry:
    return JournalEntry(offset, "", Gap.type, encode_json(Gap(reason="removed")))


class RetentionPolicy(NamedTuple):
    days: float
    megabytes: float


class OffsetClock:
    """Unix time in microseconds, made monotonic: it follows forward clock steps and ignores backward ones."""

    def __init__(self, first_offset: int) -> None:
        """No offset is below `first_offset`, even if the system clock is."""
        self._skew_microseconds = first_offset - time.monotonic_ns() // 1000

    def get_offset(self) -> int:
        monotonic = time.monotonic_ns() // 1000
        self._skew_microseconds = max(self._skew_microseconds, time.time_ns() // 1000 - monotonic)
        return monotonic + self._skew_microseconds


def append_entries(connection: sqlite3.Connection, entries: Sequence[JournalEntry]) -> None:
    # A commit that reported a failure may still have reached the disk, so a retry replaces rows.
    connection.executemany("REPLACE INTO events VALUES (?, ?, ?, ?)", entries)
    _index_events(connection, ((row.offset, row.body) for row in entries if row.type in _INDEXED_TYPES))


def index_stored_incidents(connection: sqlite3.Connection) -> None:
    """Fill the `incidents` table from the stored events."""
    query = f"{_SELECT_SQL} WHERE type IN (?, ?) ORDER BY id"
    _index_events(connection, connection.execute(query, _CONDITION_TYPES))


def _index_events(connection: sqlite3.Connection, rows: Iterable[tuple[int, bytes]]) -> None:
    for offset, body in rows:
        if isinstance(event := decode_row(offset, body), ConditionStart | ConditionEnd):
            index_condition_event(connection, event, offset, event.utc or offset / MICROSECONDS_PER_SECOND)
        elif isinstance(event, ConditionLabel) and event.label is not None:
            index_condition_label(connection, event)
        elif isinstance(event, ShotLabel) and event.label is not None:
            write_shot_label(connection, event.stream, event.shot, event.label, offset)


def read_last_offset(connection: sqlite3.Connection) -> int:
    return int(connection.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0])


def read_entries_after(connection: sqlite3.Connection, offset: int, limit: int) -> list[JournalEntry]:
    """A damaged row or database page is returned as a gap."""
    return [_create_entry(*row) for row in _read_rows_after(connection, offset, limit)]


def read_entries_before(
    connection: sqlite3.Connection, stream: str, types: Sequence[str], offset: int, limit: int
) -> list[JournalEntry]:
    clause, values = _build_filter_clause([stream], types)
    query = f"{_SELECT_SQL} WHERE id < ?{clause} ORDER BY id DESC LIMIT ?"
    rows = connection.execute(query, (offset, *values, limit)).fetchall()
    return [_create_entry(*row) for row in reversed(rows)]


def query_events(
    connection: sqlite3.Connection,
    streams: Sequence[str],
    types: Sequence[str],
    start_offset: int = 0,
    end_offset: int | None = None,
) -> Iterator[tuple[int, Event]]:
    """Yield (offset, event) from `start_offset` until before `end_offset` or now. Empty filters match all.

    No transaction is open while the caller runs, as it would make the WAL grow.
    """
    offset, last_offset = start_offset - 1, read_last_offset(connection)
    while rows := _read_rows_after(connection, offset, _PAGE_ROW_COUNT, streams, types, end_offset):
        for offset, body in rows:
            if offset > last_offset:
                return
            if (event := decode_row(offset, body)) and not isinstance(event, Gap):
                yield offset, event
        if offset == last_offset:
            return
        if (connection.execute("SELECT min(id) FROM events").fetchone()[0] or 0) > offset:
            log.warning("events may be missing: retention removed them during the query")


def remove_expired(
    connection: sqlite3.Connection, retention: RetentionPolicy, now_offset: int, *, is_too_large: bool
) -> bool:
    """Replace one batch of expired events with a gap marker. Return whether any were removed."""
    cutoff_offset = (
        now_offset if is_too_large else now_offset - int(retention.days * 86_400 * MICROSECONDS_PER_SECOND)
    )
    # The batch size is proportional to the size limit, so that a small limit does not empty the journal.
    batch_size = min(_MAX_REMOVAL_BATCH_SIZE, 1 + int(retention.megabytes * 20))
    first_offset, last_offset = connection.execute(
        "SELECT min(id), max(id) FROM (SELECT id FROM events WHERE id < ? AND type != ? ORDER BY id LIMIT ?)",
        (cutoff_offset, Gap.type, batch_size),
    ).fetchone()
    if remove_periodic_snapshots(connection, first_offset or cutoff_offset, batch_size):
        return True
    if last_offset is None:
        return False
    last_offset = remove_incidents(connection, last_offset, retention.megabytes)
    connection.execute("DELETE FROM events WHERE id <= ?", (last_offset,))
    for table in ("shots", "pictures"):
        connection.execute(f"DELETE FROM {table} WHERE stored <= ?", (last_offset,))
    remove_expired_annotations(connection, last_offset)
    append_entries(connection, [create_gap_entry(last_offset)])
    return True


def _read_rows_after(
    connection: sqlite3.Connection,
    offset: int,
    limit: int,
    streams: Sequence[str] = (),
    types: Sequence[str] = (),
    end_offset: int | None = None,
) -> list[tuple[int, bytes]]:
    """Return (offset, body) rows. An unreadable range of offsets is one row with an empty body."""
    clause, values = _build_filter_clause(streams, types)
    clause += "" if end_offset is None else f" AND id < {end_offset:d}"
    # "id > ?" would seek to the page of the previous row, which may be the damaged one.
    query = f"{_SELECT_SQL} WHERE id >= ? + 1{clause} ORDER BY id LIMIT ?"

    def try_read(after: int, row_count: int) -> list[tuple[int, bytes]] | None:
        try:
            return connection.execute(query, (after, *values, row_count)).fetchall()
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_CORRUPT:
                raise
            return None

    while limit:
        if (rows := try_read(offset, limit)) is not None:
            return rows
        limit //= 2
    # Exponential search for the first offset after which rows are readable again.
    for exponent in range(53):
        if try_read(offset + 2**exponent, 1) is not None:
            offsets = range(offset, offset + 2**exponent)
            return [(offset + bisect_left(offsets, True, key=lambda at: try_read(at, 1) is not None), b"")]
    raise sqlite3.DatabaseError("the newest events are damaged")


def decode_row(offset: int, body: bytes) -> Event | Gap | None:
    """Return None if `body` is damaged."""
    with suppress(*DECODE_ERRORS):
        if b"\n" not in body:  # valid in JSON, but the separator of replayed events
            return _decode_event_or_gap(body)
    report_damage("events", offset)
    return None


def _create_entry(offset: int, body: bytes) -> JournalEntry:
    event = decode_row(offset, body)
    if event is None or isinstance(event, Gap):
        return create_gap_entry(offset)
    return JournalEntry(offset, event.stream, event.type, body)


def _build_filter_clause(streams: Sequence[str], types: Sequence[str]) -> tuple[str, list[str]]:
    filters = [(column, values) for column, values in (("stream", streams), ("type", types)) if values]
    clause = "".join(f" AND {column} IN ({','.join('?' * len(values))})" for column, values in filters)
    return clause, [*(normalize("NFC", stream) for stream in streams), *types]
