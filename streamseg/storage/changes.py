"""Writes tag changes, shot records, detector states, snapshots and embeddings to the journal's tables."""

import sqlite3
import time

from msgspec.structs import replace

from streamseg.core.changes import DetectorState, Embedding, PeriodicThumbnail, Snapshot
from streamseg.core.tag_summaries import create_tag_row
from streamseg.core.tags import ShotMove, ShotRecord, StoredChange, Tag, TagRemoval, pack_record
from streamseg.storage.archive.embeddings import (
    remove_shot_annotations,
    update_annotation_dates,
    write_embedding,
)
from streamseg.storage.archive.shot_codes import compute_search_columns
from streamseg.storage.incidents.periodic_thumbnails import write_periodic_thumbnail
from streamseg.storage.incidents.snapshots import write_snapshot
from streamseg.storage.journal.entries import MICROSECONDS_PER_SECOND

PERMANENT_OFFSET = 2**63 - 1
"""The offset of an indexed file's shots and thumbnails, which retention never reaches."""
OVERLAP_TOLERANCE_SECONDS = 1e-4
# A source's shots do not overlap each other, so the index scan can start at the one that contains :start.
_DELETE_OVERLAPPED_SQL = """
DELETE FROM shots
WHERE stream = :stream AND source = :source AND start_time < :end AND end_time > :start
AND start_time >= coalesce(
    (SELECT max(start_time) FROM shots WHERE stream = :stream AND source = :source AND start_time <= :start),
    :start
)
RETURNING shot
"""


def write_change(connection: sqlite3.Connection, stream: str, change: StoredChange, offset: int) -> None:
    """`offset` is that of the event with which retention removes a shot record."""
    match change:
        case Tag():
            _write_tag(connection, stream, change)
        case TagRemoval(id=id, into=into):
            for table in ("tags", "tag_summaries"):
                connection.execute(f"DELETE FROM {table} WHERE stream = ? AND id = ?", (stream, id))
            connection.execute("UPDATE shots SET tag = ? WHERE stream = ? AND tag = ?", (into, stream, id))
        case ShotMove(shot=shot, tag=id):
            connection.execute("UPDATE shots SET tag = ? WHERE stream = ? AND shot = ?", (id, stream, shot))
        case ShotRecord():
            _write_shot(connection, stream, change, offset)
        case Embedding():
            write_embedding(connection, stream, change, offset)
        case Snapshot():
            write_snapshot(connection, stream, change)
        case PeriodicThumbnail():  # without events, `offset` can be arbitrarily old
            now_offset = int(time.time() * MICROSECONDS_PER_SECOND)
            write_periodic_thumbnail(connection, stream, change, max(offset, now_offset))
        case DetectorState(name=name, data=b""):
            connection.execute("DELETE FROM detector_states WHERE stream = ? AND name = ?", (stream, name))
        case DetectorState(name=name, data=data):
            connection.execute("REPLACE INTO detector_states VALUES (?, ?, ?)", (stream, name, data))


def _write_tag(connection: sqlite3.Connection, stream: str, tag: Tag) -> None:
    connection.execute(
        "INSERT INTO tags VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record",
        (stream, tag.id, pack_record(tag)),
    )
    connection.execute(
        "INSERT INTO tag_summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
        " SET name = excluded.name, count = excluded.count, merged_into = excluded.merged_into,"
        " has_thumbnail = excluded.has_thumbnail, air_seconds = excluded.air_seconds, seen = excluded.seen",
        (stream, *create_tag_row(tag), tag.air_seconds, tag.last_use_index),
    )
    connection.execute(
        "INSERT INTO founded VALUES (?, ?, ?) "
        "ON CONFLICT DO UPDATE SET number = max(number, excluded.number)",
        (stream, tag.id[0], int(tag.id[1:])),
    )


def _write_shot(connection: sqlite3.Connection, stream: str, shot: ShotRecord, offset: int) -> None:
    """The shot replaces those that it overlaps, from an earlier run over the same source."""
    if connection.execute("SELECT 1 FROM indexed_files WHERE stream = ?", (stream,)).fetchone():
        offset = PERMANENT_OFFSET
    if shot.thumbnail:
        connection.execute(
            "REPLACE INTO pictures VALUES (?, ?, ?, ?)", (stream, shot.shot, offset, shot.thumbnail)
        )
    start, end = shot.start_time + OVERLAP_TOLERANCE_SECONDS, shot.end_time - OVERLAP_TOLERANCE_SECONDS
    replaced = connection.execute(
        _DELETE_OVERLAPPED_SQL, {"stream": stream, "source": shot.source, "start": start, "end": end}
    ).fetchall()
    remove_shot_annotations(connection, stream, (number for (number,) in replaced if number != shot.shot))
    record, tag = pack_record(replace(shot, thumbnail=b"")), shot.matched_tag or shot.tag
    columns = (stream, shot.source, shot.start_time, tag, offset, record, shot.shot, shot.end_time)
    connection.execute(
        "REPLACE INTO shots VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*columns, *compute_search_columns(shot, time.time())),
    )
    update_annotation_dates(connection, stream, shot.shot)
