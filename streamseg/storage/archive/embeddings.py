"""Writes the embeddings and text labels of shots and incidents to the journal.

A shot's row in `shot_annotations` may precede its record. It gets the record's dates and retention offset
once both exist, so that a scan needs no join.
"""

from collections.abc import Iterable
lazy import sqlite3

lazy import numpy as np

from streamseg.core.changes import Embedding
from streamseg.storage.incidents.snapshots import SELECT_INCIDENT_SQL
lazy from streamseg.algorithms.quantization import quantize_vector

EMBEDDING_SCHEMA = (
    "CREATE TABLE shot_annotations (stream TEXT NOT NULL, shot INTEGER NOT NULL, stored INTEGER NOT NULL,"
    " start_utc REAL, end_utc REAL, label TEXT, model TEXT, vector BLOB, UNIQUE (stream, shot))",
    "CREATE INDEX shot_annotations_by_age ON shot_annotations (stored)",
    "CREATE TABLE incident_embeddings (start_offset INTEGER PRIMARY KEY, model TEXT NOT NULL,"
    " vector BLOB NOT NULL)",
)
_WRITE_SHOT_SQL = """
INSERT INTO shot_annotations (stream, shot, stored, model, vector) VALUES (?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET model = excluded.model, vector = excluded.vector
"""
_WRITE_LABEL_SQL = """
INSERT INTO shot_annotations (stream, shot, stored, label) VALUES (?, ?, ?, ?)
ON CONFLICT DO UPDATE SET label = excluded.label
"""
_WRITE_INCIDENT_SQL = f"REPLACE INTO incident_embeddings SELECT start_offset, ?, ? {SELECT_INCIDENT_SQL}"
_LINK_SQL = """
UPDATE shot_annotations AS target
SET stored = shots.stored, start_utc = shots.start_utc, end_utc = shots.end_utc FROM shots
WHERE target.stream = :stream AND target.shot = :shot AND shots.stream = :stream AND shots.shot = :shot
"""
# A stream's newest row stays until it has a record, as a camera's shot may be open for months.
_REMOVE_EXPIRED_SQL = """
DELETE FROM shot_annotations AS target WHERE stored <= ?
AND (start_utc IS NOT NULL OR shot < (SELECT max(shot) FROM shot_annotations WHERE stream = target.stream))
"""


def write_embedding(connection: sqlite3.Connection, stream: str, embedding: Embedding, offset: int) -> None:
    """The vector is stored as its direction, in 8-bit integers. That of an unknown incident is discarded."""
    if not 0 < np.abs(embedding.vector).max() < np.inf:
        return
    code = quantize_vector(embedding.vector)[0].tobytes()
    if embedding.incident:
        connection.execute(_WRITE_INCIDENT_SQL, (embedding.model, code, stream, *embedding.incident))
    elif embedding.shot is not None:
        connection.execute(_WRITE_SHOT_SQL, (stream, embedding.shot, offset, embedding.model, code))
        update_annotation_dates(connection, stream, embedding.shot)


def write_shot_label(
    connection: sqlite3.Connection, stream: str, shot: int, label: str | None, offset: int
) -> None:
    connection.execute(_WRITE_LABEL_SQL, (stream, shot, offset, label))
    update_annotation_dates(connection, stream, shot)


def update_annotation_dates(connection: sqlite3.Connection, stream: str, shot: int) -> None:
    """Copy the dates and the retention offset of the shot's record, if both rows exist."""
    connection.execute(_LINK_SQL, {"stream": stream, "shot": shot})


def remove_shot_annotations(connection: sqlite3.Connection, stream: str, shots: Iterable[int]) -> None:
    connection.executemany(
        "DELETE FROM shot_annotations WHERE stream = ? AND shot = ?", ((stream, shot) for shot in shots)
    )


def remove_expired_annotations(connection: sqlite3.Connection, last_offset: int) -> None:
    connection.execute(_REMOVE_EXPIRED_SQL, (last_offset,))


def remove_stream_embeddings(connection: sqlite3.Connection, stream: str) -> None:
    connection.execute("DELETE FROM shot_annotations WHERE stream = ?", (stream,))
    connection.execute(
        "DELETE FROM incident_embeddings"
        " WHERE start_offset IN (SELECT start_offset FROM incidents WHERE stream = ?)",
        (stream,),
    )
