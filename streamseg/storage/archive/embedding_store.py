"""What a search by text reads from a journal: all embeddings, and the records of the nearest ones."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamseg.core.events import StreamUp
from streamseg.core.search_results import IncidentReference, SearchResult
from streamseg.core.tags import ShotRecord, SourceFormat
from streamseg.storage.archive.indexed_files import read_stream_state
from streamseg.storage.archive.shot_stores import ShotFilter, read_shot_label, resolve_shot_tag
from streamseg.storage.incidents.queries import Incident, read_incident
from streamseg.storage.journal.database import ConnectionFactory
from streamseg.storage.journal.event_series import SeriesReader
from streamseg.storage.state_store import read_text_model
from streamseg.storage.tags.queries import read_shot

_BLOCK_ROW_COUNT = 2048
_SCAN_QUERIES = (
    "SELECT rowid, stream, shot, vector FROM shot_annotations NOT INDEXED"
    " WHERE rowid > ? AND end_utc >= ? AND start_utc < ?",
    "SELECT e.start_offset, stream, id, vector FROM incident_embeddings AS e"
    " CROSS JOIN incidents USING (start_offset)"
    " WHERE e.start_offset > ? AND coalesce(end_utc >= ?, 1) AND utc < ?",
)


class EmbeddingBlock(NamedTuple):
    """A key is a stream with a shot number or an incident id. Each vector has a scale of its own."""

    keys: list[tuple[str, int | str]]
    vectors: NDArray[np.int8]


class EmbeddingStore:
    """The embeddings that match `shot_filter`. No transaction stays open between blocks."""

    def __init__(self, connect: ConnectionFactory, shot_filter: ShotFilter, location: str) -> None:
        self._connect, self._filter, self.location = connect, shot_filter, location
        with connect() as connection:
            self.model = read_text_model(connection)

    def iter_blocks(self, model_name: str, width: int) -> Iterator[EmbeddingBlock]:
        streams, since, until = self._filter
        clause = " AND model = ? AND typeof(vector) = 'blob' AND length(vector) = ?"
        clause += f" AND stream IN ({', '.join('?' * len(streams))})" if streams else ""
        values = since, until, model_name, width, *streams, _BLOCK_ROW_COUNT
        for query in _SCAN_QUERIES:
            row_id = 0
            while rows := self._fetch_rows(f"{query}{clause} ORDER BY 1 LIMIT ?", row_id, *values):
                row_id = rows[-1][0]
                vectors = np.frombuffer(b"".join([row[3] for row in rows]), np.int8).reshape(-1, width)
                yield EmbeddingBlock([row[1:3] for row in rows], vectors)

    def read_result(self, stream: str, key: int | str, rank: int, distance: float) -> SearchResult | None:
        """Return None if the shot or incident was removed since the scan, or is damaged."""
        with self._connect() as connection:
            if isinstance(key, str):
                incident = read_incident(connection, stream, key)
                return _create_incident_result(connection, incident, rank, distance) if incident else None
            if not (shot := read_shot(connection, stream, key)) or not shot.source_format:
                return None
            tag, name = resolve_shot_tag(connection, shot)
            label = read_shot_label(connection, shot)
        return SearchResult(rank, distance, replace(shot, tag=tag), name, shot.source_format, None, label)

    def _fetch_rows(self, query: str, *values: object) -> list[tuple[int, str, int | str, bytes]]:
        with self._connect() as connection:
            return connection.execute(query, values).fetchall()


def _create_incident_result(
    connection: sqlite3.Connection, incident: Incident, rank: int, distance: float
) -> SearchResult:
    """The incident's interval is presented as a shot. An open one has a length of one frame."""
    source, source_format = _read_source(connection, incident)
    rate = Fraction(source_format.frame_rate)
    frame_count = max(1, round((incident.duration or 0) * rate))
    interval = ShotRecord(
        stream=incident.stream,
        source=source,
        start_frame=incident.frame,
        end_frame=incident.frame + frame_count,
        start_time=incident.time,
        end_time=round(incident.time + (incident.duration or float(1 / rate)), 6),
        utc=incident.utc,
        tag=None,
        sequence=np.empty((0, 0)),
    )
    reference = IncidentReference(incident.id, incident.condition, incident.zone)
    return SearchResult(rank, distance, interval, None, source_format, None, incident.label, reference)


def _read_source(connection: sqlite3.Connection, incident: Incident) -> tuple[str, SourceFormat]:
    """The checkpoint follows the moves of an indexed file, and outlasts the retention of `stream.up`."""
    stream, up = incident.stream, None
    if not connection.execute("SELECT 1 FROM indexed_files WHERE stream = ?", (stream,)).fetchone():
        with suppress(StopIteration):
            up = next(SeriesReader(connection, stream).iter_before(StreamUp.type, incident.offset)).event
    if not up and (state := read_stream_state(connection, stream)):
        up = state.up
    if not isinstance(up, StreamUp):
        return stream, SourceFormat("25")
    return up.source, SourceFormat(up.frame_rate, up.start_timecode, up.audio_channels)
