"""Upgrades of the stored formats, by the version that each one reads.

To change a format, append a function here and add a fixture to the tests. A new journal is created as version
1 and migrated. Read-only commands do not migrate a journal, so their queries must accept every version.
"""

from collections.abc import Callable
from contextlib import suppress
lazy import sqlite3

import msgspec
from msgspec.structs import replace

from streamseg.core.events import ConditionStart
from streamseg.core.state import StreamState
from streamseg.core.tags import Codebook, ShotRecord, Tag, TagStore, pack_record, unpack_record
from streamseg.storage.archive.embeddings import EMBEDDING_SCHEMA
from streamseg.storage.archive.shot_codes import SEARCH_SCHEMA, compute_search_columns
from streamseg.storage.incidents.periodic_thumbnails import PERIODIC_SNAPSHOT_SCHEMA
from streamseg.storage.journal.damage import DECODE_ERRORS
from streamseg.storage.journal.entries import MICROSECONDS_PER_SECOND, index_stored_incidents

# Heartbeats are separate from the checkpoints, so that an idle service writes about one page for each.
_HEARTBEAT_SCHEMA = "CREATE TABLE heartbeats (stream TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID"
_INCIDENT_SCHEMA = (
    "CREATE TABLE incidents (start_offset INTEGER PRIMARY KEY, stream TEXT NOT NULL, id TEXT NOT NULL,"
    " condition TEXT NOT NULL, zone TEXT, frame INTEGER NOT NULL, time REAL NOT NULL, utc REAL NOT NULL,"
    " region BLOB, area REAL, score REAL, end_offset INTEGER, end_utc REAL, duration REAL, reason TEXT)",
    "CREATE INDEX incidents_by_id ON incidents (stream, id)",
    "CREATE INDEX incidents_by_frame ON incidents (stream, frame)",
    "CREATE INDEX incidents_by_end ON incidents (end_offset)",
    "CREATE INDEX incidents_by_span ON incidents (end_utc - utc)",
    "CREATE INDEX incidents_by_utc ON incidents (utc)",
    "CREATE INDEX incidents_by_stream ON incidents (stream, utc)",
    "CREATE INDEX incidents_by_condition ON incidents (condition, utc)",
    "CREATE INDEX incidents_by_zone ON incidents (coalesce(zone, ''), utc)",
    "CREATE TABLE incident_labels (start_offset INTEGER, label TEXT, UNIQUE (start_offset, label))",
    "CREATE TABLE snapshots (start_offset INTEGER, kind TEXT, jpeg BLOB NOT NULL,"
    " PRIMARY KEY (start_offset, kind))",
)


def _anchor_named_tags(tags: list[Tag]) -> list[Tag]:
    store = TagStore(tags)
    return [
        replace(tag, anchor_count=len(tag.centroids)) if store.resolve(tag.id).name else tag for tag in tags
    ]


def _migrate_codebook_1(codebook: Codebook) -> None:
    codebook.tags = _anchor_named_tags(codebook.tags)


def _migrate_journal_1(connection: sqlite3.Connection) -> None:
    for statement in (
        "CREATE TABLE tag_summaries (stream TEXT, id TEXT, name TEXT, count INTEGER NOT NULL,"
        " merged_into TEXT, has_thumbnail INTEGER NOT NULL, air_seconds REAL NOT NULL,"
        " seen INTEGER NOT NULL, PRIMARY KEY (stream, id))",
        "ALTER TABLE shots ADD COLUMN shot INTEGER",
        "ALTER TABLE shots ADD COLUMN end_time REAL",
        "CREATE INDEX events_by_series ON events (stream,"
        " CASE WHEN type IN ('condition.start', 'condition.end') AND json_valid(CAST(body AS TEXT))"
        " THEN type || json_extract(CAST(body AS TEXT), '$.condition', '$.zone') ELSE type END)",
        "CREATE TABLE detector_states (stream TEXT, name TEXT, data BLOB NOT NULL,"
        " PRIMARY KEY (stream, name))",
        *_INCIDENT_SCHEMA,
        *SEARCH_SCHEMA,
        *EMBEDDING_SCHEMA,
        *PERIODIC_SNAPSHOT_SCHEMA,
        "CREATE TABLE indexed_files (path BLOB NOT NULL UNIQUE, stream TEXT NOT NULL UNIQUE,"
        " signature TEXT NOT NULL, digest TEXT NOT NULL, mount_point BLOB NOT NULL, settings_digest TEXT)",
        "CREATE INDEX indexed_files_by_digest ON indexed_files (digest)",
    ):
        connection.execute(statement)
    merge_targets = {}
    for (stream,) in connection.execute("SELECT DISTINCT stream FROM tags").fetchall():
        rows = connection.execute(
            "SELECT CAST(record AS BLOB) FROM tags WHERE stream = ? ORDER BY rowid", (stream,)
        )
        for tag in _anchor_named_tags([tag for (record,) in rows if (tag := _try_unpack(record, Tag))]):
            merge_targets[stream, tag.id] = tag.merged_into
            connection.execute(
                "UPDATE tags SET record = ? WHERE stream = ? AND id = ?", (pack_record(tag), stream, tag.id)
            )
            connection.execute(
                "INSERT INTO tag_summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    stream,
                    tag.id,
                    tag.name,
                    tag.count,
                    tag.merged_into,
                    bool(tag.thumbnail),
                    0.0,
                    tag.last_use_index,
                ),
            )
    for (row_id,) in connection.execute("SELECT rowid FROM shots").fetchall():
        stream, tag_id, offset, record = connection.execute(
            "SELECT stream, tag, stored, CAST(record AS BLOB) FROM shots WHERE rowid = ?", (row_id,)
        ).fetchone()
        if shot := _try_unpack(record, ShotRecord):
            # Version 1 overwrote the column in a merge. The record has the tag that `unmerge` restores.
            is_merged = tag_id and merge_targets.get((stream, shot.tag or "")) == tag_id
            connection.execute(
                "UPDATE shots SET shot = ?, end_time = ?, tag = ? WHERE rowid = ?",
                (shot.shot, shot.end_time, shot.tag if is_merged else tag_id, row_id),
            )
            connection.execute(
                "UPDATE shots SET layout = ?, start_utc = ?, end_utc = ?, code = ? WHERE rowid = ?",
                (*compute_search_columns(shot, offset / MICROSECONDS_PER_SECOND), row_id),
            )
    connection.execute("CREATE INDEX shots_by_number ON shots (stream, shot)")
    index_stored_incidents(connection)
    for stream, record in connection.execute("SELECT stream, CAST(record AS BLOB) FROM positions").fetchall():
        with suppress(*DECODE_ERRORS):
            record = msgspec.json.encode(_convert_checkpoint_1(stream, record))
            connection.execute("UPDATE positions SET record = ? WHERE stream = ?", (record, stream))


class _Checkpoint1(msgspec.Struct):
    open_conditions: list[str] = []


def _convert_checkpoint_1(stream: str, record: bytes) -> StreamState:
    """Version 1 has only the names of open conditions. That suffices, as the next run ends them."""
    state = msgspec.json.decode(record, type=StreamState)
    state.open_conditions = [
        ConditionStart(
            v=1,
            stream=stream,
            epoch=state.epoch,
            seq=state.seq,
            frame=state.end.frame,
            time=state.end.time,
            utc=state.end.utc,
            seen_frame=state.end.frame,
            condition=name,
        )
        for name in msgspec.json.decode(record, type=_Checkpoint1).open_conditions
    ]
    return state


def _migrate_journal_2(connection: sqlite3.Connection) -> None:
    connection.execute(_HEARTBEAT_SCHEMA)


def _try_unpack[Record](data: bytes, record_type: type[Record]) -> Record | None:
    """A damaged row is left unchanged, for its readers to report."""
    try:
        return unpack_record(data, record_type)
    except DECODE_ERRORS:
        return None


CODEBOOK_MIGRATIONS: dict[int, Callable[[Codebook], None]] = {1: _migrate_codebook_1}
JOURNAL_MIGRATIONS: dict[int, Callable[[sqlite3.Connection], None]] = {
    1: _migrate_journal_1,
    2: _migrate_journal_2,
}


def migrate_journal(connection: sqlite3.Connection) -> None:
    """Upgrade to the newest version in one transaction, so that a failure leaves the journal unchanged."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version not in JOURNAL_MIGRATIONS:
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        while migrate := JOURNAL_MIGRATIONS.get(version):
            migrate(connection)
            version += 1
        connection.execute(f"PRAGMA user_version = {version}")
