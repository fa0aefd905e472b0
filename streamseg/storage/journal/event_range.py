"""Selects the journal's events that overlap a time range, without reading the events outside it.

The rows that were stored during the range are scanned. Index lookups add the starts of the spans (shots,
conditions, outages and connections) that were open at its start, and the rows that were stored after its end.
"""

import heapq
import math
import sqlite3
import time
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from streamseg.core.events import (
    ConditionEnd,
    ConditionStart,
    Event,
    ShotTag,
    StreamLoss,
    WindowSegments,
    encode_json,
)
from streamseg.core.state import StreamState
from streamseg.storage.journal.entries import MICROSECONDS_PER_SECOND, query_events
from streamseg.storage.journal.event_series import MAX_OFFSET, SeriesReader, StoredEvent, list_streams
from streamseg.storage.tags.queries import read_stream_states

_get_offset = attrgetter("offset")
_END_TYPES = {
    "shot.start": ("shot.end",),
    "condition.start": ("condition.end",),
    "stream.down": ("stream.up", "stream.end"),
    "stream.up": ("stream.down", "stream.end"),  # exports need its frame rate
}
_START_TYPES = {
    "shot.end": "shot.start",
    "condition.end": "condition.start",
    "stream.up": "stream.down",
    "stream.end": "stream.down",
}


class TimeRange(NamedTuple):
    """A half-open range in Unix seconds."""

    start: float = 0.0
    end: float = math.inf

    def to_offsets(self) -> tuple[int, int]:
        start, end = (int(min(max(0, seconds) * MICROSECONDS_PER_SECOND, MAX_OFFSET)) for seconds in self)
        return start, end


def query_range(
    connection: sqlite3.Connection,
    streams: Sequence[str],
    types: Sequence[str],
    time_range: TimeRange,
    offsets: range = range(MAX_OFFSET),
) -> Iterator[StoredEvent]:
    """Yield the overlapping events at `offsets`, in the order of storage. Empty filters match all."""
    start_offset, end_offset = time_range.to_offsets()
    rows = query_events(
        connection, streams, types, max(start_offset, offsets.start), min(end_offset, offsets.stop)
    )
    scanned = (StoredEvent(*row) for row in rows)
    if time_range == TimeRange():
        yield from scanned
        return
    selectors = {
        stream: _RangeSelector(SeriesReader(connection, stream), time_range)
        for stream in streams or list_streams(connection)
    }
    sources: list[Iterator[StoredEvent]] = [scanned]
    states = read_stream_states(connection)
    for stream, selector in selectors.items():
        if time_range.start <= time.time():
            sources.append(iter(selector.list_open_starts(start_offset, states.get(stream))))
        sources += selector.list_late_iterators(end_offset)
    for stored in heapq.merge(*sources, key=_get_offset):
        stream = stored.event.stream
        if stream not in selectors:  # added since `list_streams`
            selectors[stream] = _RangeSelector(SeriesReader(connection, stream), time_range)
        is_candidate = stored.offset in offsets and (not types or stored.event.type in types)
        if is_candidate and selectors[stream].is_selected(stored):
            yield stored


class _RangeSelector:
    """The lookups for one stream. `key` is the suffix of a series: empty, except for conditions."""

    def __init__(self, reader: SeriesReader, time_range: TimeRange) -> None:
        self._reader, self._range = reader, time_range
        self._series = reader.list_series()

    def list_open_starts(self, offset: int, state: StreamState | None) -> list[StoredEvent]:
        """Return the starts of the spans that are open at `offset`, and the newest tag before it."""
        starts = [next(self._reader.iter_before("shot.tag", offset), None)]
        for series in self._series:
            event_type, bracket, key = series.partition("[")
            if event_type in _END_TYPES:
                starts.append(self._find_open_start(event_type, bracket + key, offset))
        # The checkpoint has the start of an open span even after retention has removed its row.
        open_events = (state.up, state.open_shot, *state.open_conditions) if state and state.is_online else ()
        removed = [
            event
            for event in open_events
            if event and event.utc and event.type + _get_key(event) not in self._series
        ]
        removed.sort(key=attrgetter("seq"))
        return [*(StoredEvent(0, event) for event in removed), *sorted(filter(None, starts), key=_get_offset)]

    def list_late_iterators(self, offset: int) -> list[Iterator[StoredEvent]]:
        """For each series, the events from `offset` on, through the first that follows the range."""

        def iter_late_events(series: str) -> Iterator[StoredEvent]:
            for stored in self._reader.iter_after(series, offset - 1):
                yield stored
                if stored.timestamp >= self._range.end:
                    return

        return [iter_late_events(series) for series in self._series]

    def is_selected(self, stored: StoredEvent) -> bool:
        (start, end), timestamp, event = self._range, stored.timestamp, stored.event
        if start <= timestamp < end:
            return True
        if timestamp >= end:
            if isinstance(event, StreamLoss):
                return timestamp - event.duration < end
            return event.type in _START_TYPES and self._is_started_before_range_end(stored)
        if isinstance(event, WindowSegments) and event.segments:
            return timestamp + event.segments[-1].end_time - event.time > start
        if isinstance(event, ShotTag):  # a finished shot's tag is in its `shot.end`
            last_start = next(self._reader.iter_before("shot.start", MAX_OFFSET), None)
            is_last_shot = last_start is None or last_start.offset < stored.offset
            return is_last_shot and self._find_end("shot.start", "", stored.offset) is None
        if event.type not in _END_TYPES:
            return False
        span_end = self._find_end(event.type, _get_key(event), stored.offset)
        return span_end is None or span_end.timestamp >= start

    def _is_started_before_range_end(self, span_end: StoredEvent) -> bool:
        start_type, key = _START_TYPES[span_end.event.type], _get_key(span_end.event)
        if span_start := self._find_open_start(start_type, key, span_end.offset):
            return span_start.timestamp < self._range.end
        if start_type == "stream.down":  # no outage was open
            return False
        # Retention has removed the start, so it precedes the stream's oldest event.
        oldest = (next(self._reader.iter_after(series, -1), None) for series in self._series)
        return any(stored.timestamp < self._range.end for stored in oldest if stored)

    def _find_open_start(self, start_type: str, key: str, offset: int) -> StoredEvent | None:
        """The first start after the last end before `offset`; an outage may have several `stream.down`."""
        ends = (next(self._reader.iter_before(name + key, offset), None) for name in _END_TYPES[start_type])
        end_offset = max((stored.offset for stored in ends if stored), default=-1)
        start = next(self._reader.iter_after(start_type + key, end_offset), None)
        return start if start and start.offset < offset else None

    def _find_end(self, start_type: str, key: str, offset: int) -> StoredEvent | None:
        ends = (next(self._reader.iter_after(name + key, offset), None) for name in _END_TYPES[start_type])
        return min(filter(None, ends), key=_get_offset, default=None)


def _get_key(event: Event) -> str:
    if isinstance(event, ConditionStart | ConditionEnd):
        return encode_json([event.condition, event.zone]).decode()
    return ""
