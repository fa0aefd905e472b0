"""The journal's `heartbeats` table, which has one row per running stream.

It is separate from the checkpoints, so that an idle service writes about one page per heartbeat.
"""

from collections.abc import Iterable, Mapping
lazy import sqlite3

import msgspec

from streamseg.core.state import Heartbeat
from streamseg.storage.journal.damage import decode_rows

HEARTBEAT_SCHEMA = "CREATE TABLE heartbeats (stream TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID"


def write_heartbeats(connection: sqlite3.Connection, heartbeats: Mapping[str, Heartbeat]) -> None:
    rows = ((stream, msgspec.json.encode(heartbeat)) for stream, heartbeat in heartbeats.items())
    connection.executemany("REPLACE INTO heartbeats VALUES (?, ?)", rows)


def read_heartbeats(connection: sqlite3.Connection) -> dict[str, Heartbeat]:
    rows = connection.execute("SELECT stream, CAST(record AS BLOB) FROM heartbeats")
    return dict(decode_rows("heartbeats", rows, msgspec.json.Decoder(Heartbeat).decode))


def delete_heartbeats(connection: sqlite3.Connection, streams: Iterable[str]) -> None:
    connection.executemany("DELETE FROM heartbeats WHERE stream = ?", ((stream,) for stream in streams))
