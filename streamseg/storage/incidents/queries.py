"""Queries for incidents."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple
lazy import sqlite3

import msgspec

from streamseg.core.events import Region
from streamseg.storage.incidents.snapshots import list_snapshot_kinds

_COLUMNS = ("stream", "id", "condition", "zone", "frame", "time", "utc", "end_utc", "duration", "reason")
_SELECT_SQL = f"SELECT start_offset, region, area, score, {', '.join(_COLUMNS)} FROM incidents"
_HAS_LABEL_SQL = """
(SELECT count(*) FROM incident_labels WHERE start_offset = incidents.start_offset AND label IN ({})) > 0
"""
# No incident that overlaps a range starts before the longest one could have, or before the oldest open one.
_EARLIEST_START_SQL = """
SELECT min(
    :since - coalesce((SELECT max(end_utc - utc) FROM incidents), 0) - 1,
    coalesce((SELECT min(utc) FROM incidents INDEXED BY incidents_by_end WHERE end_offset IS NULL), :since)
)
"""


class Incident(msgspec.Struct, kw_only=True):
    """docs/guides/incidents.md describes the fields. `offset` is that of its start event."""

    offset: int
    stream: str
    id: str
    condition: str
    zone: str | None
    frame: int
    time: float
    utc: float
    end_utc: float | None
    duration: float | None
    reason: str | None
    label: str | None
    labels: list[str]
    region: Region | None
    area: float | None
    score: float | None
    snapshot_kinds: list[str]


class IncidentFilter(NamedTuple):
    """An empty sequence matches all. The zone "" is the whole view. Times are in Unix seconds."""

    streams: Sequence[str] = ()
    conditions: Sequence[str] = ()
    zones: Sequence[str] = ()
    since: float | None = None
    until: float = math.inf
    labels: Sequence[str] = ()
    excluded_conditions: Sequence[str] = ()
    is_open_only: bool = False


def list_incidents(
    connection: sqlite3.Connection,
    selection: IncidentFilter,
    limit: int,
    before: tuple[float, int] = (math.inf, 0),
) -> list[Incident]:
    """Return the newest incidents that overlap the time range, and whose (utc, offset) is below `before`."""
    clauses = ["utc <= ?", "(utc < ? OR start_offset < ?)"]
    values: list[object] = [min(selection.until, before[0]), *before]
    if (since := selection.since) is not None:
        clauses += ["utc >= ?", "coalesce(end_utc >= ?, 1)"]
        values += [connection.execute(_EARLIEST_START_SQL, {"since": since}).fetchone()[0], since]
    for column, names in (
        ("stream", selection.streams),
        ("condition", selection.conditions),
        ("coalesce(zone, '')", selection.zones),
    ):
        if names:
            clauses.append(f"{column} IN ({','.join('?' * len(names))})")
            values += names
    if excluded := selection.excluded_conditions:
        clauses.append(f"condition NOT IN ({','.join('?' * len(excluded))})")
        values += excluded
    if selection.is_open_only:
        clauses.append("start_offset IN (SELECT start_offset FROM incidents WHERE end_offset IS NULL)")
    if labels := selection.labels:
        clauses.append(_HAS_LABEL_SQL.format(",".join("?" * len(labels))))
        values += labels
    query = f"{_SELECT_SQL} WHERE {' AND '.join(clauses)} ORDER BY utc DESC, start_offset DESC LIMIT ?"
    rows = connection.execute(query, (*values, limit)).fetchall()
    return [_create_incident(connection, row) for row in rows]


def read_incident(connection: sqlite3.Connection, stream: str, incident_id: str) -> Incident | None:
    row = connection.execute(f"{_SELECT_SQL} WHERE stream = ? AND id = ?", (stream, incident_id)).fetchone()
    return _create_incident(connection, row) if row else None


def _create_incident(connection: sqlite3.Connection, row: tuple[Any, ...]) -> Incident:
    offset, region, area, score, *values = row
    query = "SELECT label FROM incident_labels WHERE start_offset = ? ORDER BY rowid"
    labels = [label for (label,) in connection.execute(query, (offset,))]
    return Incident(
        label=labels[0] if labels else None,
        labels=labels,
        offset=offset,
        region=region and msgspec.json.decode(region, type=Region),
        area=area,
        score=score,
        snapshot_kinds=list_snapshot_kinds(connection, offset),
        **dict(zip(_COLUMNS, values, strict=True)),
    )
