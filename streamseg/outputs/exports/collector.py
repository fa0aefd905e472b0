"""Collects the events that exports need in a temporary file, so that memory does not grow with the run."""

import sqlite3
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from os.path import normpath

from msgspec.structs import replace

from streamseg.core.events import (
    TAG_EVENT_TYPES,
    ConditionEnd,
    Event,
    ShotEnd,
    StreamEnd,
    StreamUp,
    decode_event,
    encode_json,
)


class EventSpool:
    """Keeps each stream's events in order. Use it from one thread at a time."""

    def __init__(self) -> None:
        # With an empty path, SQLite spills its page cache to a file that is deleted even after a crash.
        self._database = sqlite3.connect("", check_same_thread=False, autocommit=True)
        weakref.finalize(self, self._database.close)
        self._database.executescript(
            "PRAGMA journal_mode = OFF;"
            "CREATE TABLE events (stream TEXT, body BLOB);"
            "CREATE INDEX events_by_stream ON events (stream);"
        )

    def append(self, event: Event) -> None:
        self._database.execute("INSERT INTO events VALUES (?, ?)", (event.stream, encode_json(event)))

    def delete_stream(self, stream: str) -> None:
        self._database.execute("DELETE FROM events WHERE stream = ?", (stream,))

    def iter_events(self, stream: str) -> Iterator[Event]:
        for (body,) in self._database.execute(
            "SELECT body FROM events WHERE stream = ? ORDER BY rowid", (stream,)
        ):
            yield decode_event(body)


class EventCollector:
    """An output that keeps each stream's last run of each file. A second file becomes the stream NAME-2."""

    def __init__(self) -> None:
        self.spool = EventSpool()
        self.discarded_run_counts = Counter[str]()
        """The number of discarded earlier runs, by stream."""
        self._last_events: dict[str, Event] = {}
        self._renamer = _StreamRenamer()

    def write(self, events: Iterable[Event], stream_filter: str | None = None) -> None:
        for event in self._renamer.rename_events(events):
            if stream_filter not in (None, event.stream):
                continue
            previous = self._last_events.get(event.stream)
            is_edit = event.type in TAG_EVENT_TYPES
            if previous is None and (is_edit or _is_recovery_event(event)):
                continue
            if previous and previous.epoch == event.epoch and event.seq <= previous.seq:
                continue
            if previous and not is_edit and _is_new_run(event, previous):
                self.spool.delete_stream(event.stream)
                self.discarded_run_counts[event.stream] += 1
            # An edit may follow its run's end, in another epoch, so it does not delimit runs.
            self._last_events[event.stream] = (
                replace(previous, epoch=event.epoch, seq=event.seq) if previous and is_edit else event
            )
            self.spool.append(event)

    def list_streams(self) -> list[str]:
        return sorted(self._last_events)


class _StreamRenamer:
    """Gives a distinct name to each file that separate runs analysed under one stream name."""

    def __init__(self) -> None:
        self._names_by_source = defaultdict[str, dict[str | None, str]](dict)
        self._current_names: dict[str, str] = {}
        self._epochs_by_name: dict[str, str] = {}

    def rename_events(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if isinstance(event, StreamUp):
                self._select_name(event, normpath(event.source) if event.utc is None else None)
            elif event.stream not in self._current_names:
                self._select_name(event, None)
            names = [current_name := self._current_names[event.stream]]
            if event.type in TAG_EVENT_TYPES:  # the runs of one state directory share an epoch, and tags
                names += (
                    name
                    for name in self._names_by_source[event.stream].values()
                    if name != current_name and self._epochs_by_name[name] == event.epoch
                )
            for name in names:
                yield event if name == event.stream else replace(event, stream=name)

    def _select_name(self, event: Event, source: str | None) -> None:
        """`source` is None if it is live or unknown; such a run replaces, or is replaced by, any other."""
        names = self._names_by_source[event.stream]
        if source is None and names:
            return
        if (name := names.pop(source, None) or names.pop(None, None)) is None:
            name, number = event.stream, max(1, len(names))
            while name in self._epochs_by_name:
                number += 1
                name = f"{event.stream}-{number}"
        names[source] = self._current_names[event.stream] = name
        self._epochs_by_name[name] = event.epoch


def _is_recovery_event(event: Event) -> bool:
    """Whether a stream's first event only closes a shot, condition or run that a crash left open."""
    return isinstance(event, StreamEnd) or (isinstance(event, ShotEnd | ConditionEnd) and event.interrupted)


def _is_new_run(event: Event, previous: Event) -> bool:
    """A live stream's frame numbers continue across restarts and epochs, so neither starts a new run."""
    if event.utc is not None and not isinstance(event, StreamUp):
        return False
    if isinstance(event, StreamUp):
        return event.utc is None or event.frame < previous.frame
    return event.epoch != previous.epoch
