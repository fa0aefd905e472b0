"""SQL operations on the journal's `periodic_snapshots` table: the thumbnails along a live stream."""

lazy import sqlite3

from streamseg.core.changes import PeriodicThumbnail

PERIODIC_SNAPSHOT_SCHEMA = (
    "CREATE TABLE periodic_snapshots (stream TEXT, frame INTEGER, time REAL NOT NULL,"
    " stored INTEGER NOT NULL, jpeg BLOB NOT NULL, PRIMARY KEY (stream, frame))",
    "CREATE INDEX periodic_snapshots_by_age ON periodic_snapshots (stored)",
)
_REMOVE_SQL = """
DELETE FROM periodic_snapshots
WHERE rowid IN (SELECT rowid FROM periodic_snapshots WHERE stored < ? ORDER BY stored LIMIT ?)
"""


def write_periodic_thumbnail(
    connection: sqlite3.Connection, stream: str, snapshot: PeriodicThumbnail, offset: int
) -> None:
    connection.execute(
        "REPLACE INTO periodic_snapshots VALUES (?, ?, ?, ?, ?)",
        (stream, snapshot.frame, snapshot.time, offset, snapshot.jpeg),
    )


def list_periodic_snapshots(
    connection: sqlite3.Connection, stream: str, after_frame: int
) -> list[tuple[int, float]]:
    """Return (frame, time) pairs in ascending order."""
    query = "SELECT frame, time FROM periodic_snapshots WHERE stream = ? AND frame > ? ORDER BY frame"
    return connection.execute(query, (stream, after_frame)).fetchall()


def read_periodic_snapshot(connection: sqlite3.Connection, stream: str, frame: int) -> bytes:
    query = "SELECT CAST(jpeg AS BLOB) FROM periodic_snapshots WHERE stream = ? AND frame = ?"
    return b"".join(jpeg for (jpeg,) in connection.execute(query, (stream, frame)))


def remove_periodic_snapshots(connection: sqlite3.Connection, end_offset: int, limit: int) -> bool:
    """Remove the oldest `limit` that were stored before `end_offset`. Return whether there were any."""
    return connection.execute(_REMOVE_SQL, (end_offset, limit)).rowcount > 0
