"""The journal's events with later tag edits applied, filtered by time and by tag."""

import heapq
import sqlite3
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter

from streamseg.core.events import TAG_EVENT_TYPES, Event, ShotEnd, ShotTag, WindowSegments
from streamseg.core.tag_history import TagHistory
from streamseg.errors import UsageError
from streamseg.storage.journal.entries import MICROSECONDS_PER_SECOND
from streamseg.storage.journal.event_range import TimeRange, query_range
from streamseg.storage.journal.event_series import SeriesReader, StoredEvent, iter_offset_ranges, list_streams
from streamseg.storage.tags.queries import read_tag_summaries

_TAG_FIELDS = ("tag", "into", "previous")
_MAX_LISTED_STREAM_COUNT = 20


def search_events(
    connection: sqlite3.Connection,
    streams: Sequence[str],
    types: Sequence[str],
    tags: set[str],
    time_range: TimeRange,
    *,
    apply_edits: bool,
    last_count: int | None = None,
) -> Iterator[tuple[float, Event]]:
    """Yield (Unix time, event). Empty filters match all, and `tags` has ids and names.

    With `last_count`, only that many of the newest are yielded, and older rows are not read.
    """
    _validate_streams(connection, streams)
    select = partial(_select_by_tag, connection, tags=tags, time_range=time_range, apply_edits=apply_edits)
    if last_count is None:
        yield from select(query_range(connection, streams, types, time_range))
        return
    results: list[tuple[float, Event]] = []
    for offsets in iter_offset_ranges(connection, *time_range.to_offsets()):
        selected = select(query_range(connection, streams, types, time_range, offsets))
        results[:0] = deque(selected, min(last_count - len(results), sys.maxsize))
        if len(results) == last_count:
            break
    yield from results


def _select_by_tag(
    connection: sqlite3.Connection,
    events: Iterable[StoredEvent],
    *,
    tags: set[str],
    time_range: TimeRange,
    apply_edits: bool,
) -> Iterator[tuple[float, Event]]:
    histories: dict[str, TagHistory] = {}
    former_keys: dict[str, set[str]] = {}
    for stored in events:
        event = stored.event
        if (history := histories.get(event.stream)) is None:
            first_offset = min(stored.offset, int(time_range.start * MICROSECONDS_PER_SECOND))
            history = _read_history(connection, event.stream, first_offset) if apply_edits else TagHistory()
            histories[event.stream] = history
            # A former name selects its events, unless a tag has that name now.
            former_keys[event.stream] = tags - set(history.names.values())
        updated = history.update_event(event)
        is_moved = isinstance(event, ShotTag | ShotEnd) and history.get_shot_tag(event) != event.tag
        if (
            not tags
            or tags & _collect_tag_keys(updated)
            or (not is_moved and former_keys[event.stream] & _collect_tag_keys(event))
        ):
            yield stored.timestamp, updated


def _validate_streams(connection: sqlite3.Connection, streams: Sequence[str]) -> None:
    known = list_streams(connection) if streams else []
    if unknown := [stream for stream in streams if stream not in known]:
        listed = ", ".join(known[:_MAX_LISTED_STREAM_COUNT]) or "none"
        if len(known) > _MAX_LISTED_STREAM_COUNT:
            listed += f" and {len(known) - _MAX_LISTED_STREAM_COUNT} more"
        raise UsageError(f"the journal has no stream {unknown[0][:80]!r}; it has {listed}")


def _read_history(connection: sqlite3.Connection, stream: str, first_offset: int) -> TagHistory:
    history, reader = TagHistory(), SeriesReader(connection, stream)
    edits = (reader.iter_after(event_type, first_offset - 1) for event_type in TAG_EVENT_TYPES)
    for stored in heapq.merge(*edits, key=attrgetter("offset")):
        history.apply_event(stored.event)
    history.apply_summaries(read_tag_summaries(connection, stream))
    return history


def _collect_tag_keys(event: Event) -> set[str | None]:
    """Return each tag name in `event`, and each tag id with and without its stream prefix."""
    if isinstance(event, WindowSegments):
        pairs = [(segment.label, segment.name) for segment in event.segments]
    else:
        pairs = [(getattr(event, field, None), getattr(event, "name", None)) for field in _TAG_FIELDS]
    return {key for tag_id, name in pairs if tag_id for key in (tag_id, f"{event.stream}/{tag_id}", name)}
