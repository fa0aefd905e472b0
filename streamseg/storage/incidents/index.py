"""Maintains the journal's `incidents` table, which has one row per condition from its start to its end."""

lazy import sqlite3

from streamseg.core.events import ConditionEnd, ConditionLabel, ConditionStart, encode_json
from streamseg.core.incidents import format_incident_id

_MAX_REMOVAL_COUNT = 50
_MEGABYTES_PER_REMOVAL = 5
_START_SQL = """
INSERT OR IGNORE INTO incidents
    (start_offset, stream, id, condition, zone, frame, time, utc, region, area, score)
VALUES (:offset, :stream, :id, :condition, :zone, :frame, :time, :utc, :region, :area, :score)
"""
_END_SQL = """
UPDATE incidents INDEXED BY incidents_by_end
SET end_offset = :offset, end_utc = max(utc, :utc), duration = round(max(0, :time - time), 6),
    reason = :reason, region = coalesce(:region, region), area = coalesce(:area, area),
    score = coalesce(:score, score)
WHERE end_offset IS NULL AND stream = :stream AND condition = :condition AND zone IS :zone
AND start_offset < :offset
"""
_OLDEST_SQL = """
SELECT end_offset FROM incidents WHERE end_offset <= ?
AND EXISTS (SELECT 1 FROM snapshots WHERE snapshots.start_offset = incidents.start_offset)
ORDER BY end_offset LIMIT 1 OFFSET ?
"""


def index_condition_event(
    connection: sqlite3.Connection, event: ConditionStart | ConditionEnd, offset: int, utc: float
) -> None:
    """Idempotent, because a commit may be retried. `utc` is the event's clock time."""
    values = {
        name: getattr(event, name)
        for name in ("stream", "condition", "zone", "frame", "time", "area", "score")
    }
    values |= {"offset": offset, "utc": utc, "region": event.region and encode_json(event.region)}
    if isinstance(event, ConditionStart):
        connection.execute(_START_SQL, values | {"id": format_incident_id(event)})
    else:
        reason = event.reason or ("interrupted" if event.interrupted else None)
        connection.execute(_END_SQL, values | {"reason": reason})


def index_condition_label(connection: sqlite3.Connection, event: ConditionLabel) -> None:
    connection.execute(
        "INSERT OR IGNORE INTO incident_labels"
        " SELECT start_offset, ? FROM incidents WHERE stream = ? AND id = ?",
        (event.label, event.stream, event.incident),
    )


def remove_incidents(connection: sqlite3.Connection, last_offset: int, limit_megabytes: float) -> int:
    """Remove incidents that ended by `last_offset`, and return the offset up to which all are removed.

    Snapshots are far larger than events, so one call removes only a small part of `limit_megabytes`.
    """
    skipped_count = int(min(_MAX_REMOVAL_COUNT, limit_megabytes / _MEGABYTES_PER_REMOVAL))
    if row := connection.execute(_OLDEST_SQL, (last_offset, skipped_count)).fetchone():
        (last_offset,) = row
    for table in ("snapshots", "incident_embeddings", "incident_labels"):
        connection.execute(
            f"DELETE FROM {table}"
            " WHERE start_offset IN (SELECT start_offset FROM incidents WHERE end_offset <= ?)",
            (last_offset,),
        )
    connection.execute("DELETE FROM incidents WHERE end_offset <= ?", (last_offset,))
    return last_offset
