"""SQL operations on the journal's `snapshots` table: the JPEGs of incidents."""

lazy import sqlite3

from streamseg.core.changes import SNAPSHOT_KINDS, Snapshot

SELECT_INCIDENT_SQL = """
FROM incidents INDEXED BY incidents_by_frame
WHERE stream = ? AND condition = ? AND zone IS ? AND frame = ? ORDER BY start_offset DESC LIMIT 1
"""
"""Its parameters are a stream and an `IncidentKey`."""
_WRITE_SQL = f"REPLACE INTO snapshots SELECT start_offset, ?, ? {SELECT_INCIDENT_SQL}"
_READ_SQL = """
SELECT CAST(jpeg AS BLOB) FROM incidents JOIN snapshots USING (start_offset)
WHERE stream = ? AND id = ? AND kind IN (?, ?) ORDER BY kind = 'start' LIMIT 1
"""


def write_snapshot(connection: sqlite3.Connection, stream: str, snapshot: Snapshot) -> None:
    """Does nothing if the incident is not stored."""
    connection.execute(_WRITE_SQL, (snapshot.kind, snapshot.jpeg, stream, *snapshot.incident))


def read_snapshot(connection: sqlite3.Connection, stream: str, incident_id: str, kind: str) -> bytes | None:
    """`kind` is "start", "peak" or "reference". The peak is the start until a greater one is stored."""
    fallback_kind = "start" if kind == "peak" else kind
    row = connection.execute(_READ_SQL, (stream, incident_id, kind, fallback_kind)).fetchone()
    return row[0] if row else None


def list_snapshot_kinds(connection: sqlite3.Connection, start_offset: int) -> list[str]:
    """Return the kinds for which `read_snapshot` has a JPEG."""
    rows = connection.execute("SELECT kind FROM snapshots WHERE start_offset = ?", (start_offset,))
    kinds = {kind for (kind,) in rows}
    return [kind for kind in SNAPSHOT_KINDS if kind in kinds or (kind == "peak" and "start" in kinds)]
