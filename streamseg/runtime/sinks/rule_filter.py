"""Applies a sink's rules to its events, and pairs each delivered start with its end.

Every selected start is deferred until `_find_release_time` allows it, which is usually at once. Decisions
depend only on the journal's times and on the arming history, so a replay repeats them.
"""

import logging
import math
from collections.abc import Callable, Iterable

import msgspec

from streamseg.config.rules import SinkRules
from streamseg.config.schedule import find_next_active_time
from streamseg.config.sinks import SinkSettings
from streamseg.core.events import (
    TAMPERING_CONDITIONS,
    ConditionEnd,
    ConditionLabel,
    ConditionStart,
    Event,
    StreamUp,
)
from streamseg.core.incidents import format_incident_id
from streamseg.storage.incidents.arming import Arming

type SendEvent = Callable[[Event], None]

log = logging.getLogger(__name__)

_RESUME_TIMEOUT_SECONDS = 60.0
"""A detector reports a stored fault again on its first frames. Later than this, it no longer has it."""


class _Incident(msgspec.Struct, omit_defaults=True):
    start: ConditionStart
    unix_time: float
    """The start's `utc`, or for a file the time at which it was stored."""
    labels: list[ConditionLabel] = []


class _StreamRecord(msgspec.Struct, omit_defaults=True):
    """Each dict has the keys of `_get_key`."""

    deferred: dict[str, _Incident] = {}
    delivered: dict[str, ConditionStart] = {}
    unresolved: dict[str, ConditionStart] = {}
    """Delivered tampering that a stop or a crash ended. Its next start bypasses the rules."""
    release_times: dict[str, float] = {}
    """When the last start was released: Unix time, or for a file its video time."""
    up_time: float | None = None


class RuleFilter:
    """The state changes only after `send` returns, so a call that raised can be repeated."""

    def __init__(self, settings: SinkSettings, arming: Arming, encoded_state: str | None = None) -> None:
        self.settings, self._arming = settings, arming
        self._records = msgspec.json.decode(encoded_state or "{}", type=dict[str, _StreamRecord])

    @property
    def _rules(self) -> SinkRules:
        return self.settings.rules

    def encode_state(self) -> str:
        return msgspec.json.encode(self._records).decode()

    def mark_delivered(self, starts: Iterable[ConditionStart]) -> None:
        for start in starts:
            self._get_record(start.stream).delivered[_get_key(start)] = start

    def get_start(self, end: ConditionEnd) -> ConditionStart | None:
        return self._get_record(end.stream).delivered.get(_get_key(end))

    def list_open_conditions(self, stream: str) -> list[ConditionStart]:
        """Return the delivered starts that have had no real end."""
        record = self._get_record(stream)
        return list((record.unresolved | record.delivered).values())

    def discard_ended(self, is_open: Callable[[ConditionStart], bool]) -> None:
        """Call it at a gap in the journal, which may hide the end of a deferred start."""
        for record in self._records.values():
            record.deferred = {key: item for key, item in record.deferred.items() if is_open(item.start)}

    def process_event(self, event: Event, stored_time: float, send: SendEvent) -> None:
        """Call `send` with the deferred starts that were due by `stored_time`, and `event` if it passes."""
        record = self._get_record(event.stream)
        if isinstance(event, ConditionEnd) and event.interrupted:  # stored by the next run
            stored_time = event.utc or -math.inf
        self.release_starts(event.stream, stored_time, send, event.time)
        if isinstance(event, ConditionStart):
            if self._is_selected(event) and record.delivered.get(_get_key(event)) != event:
                record.delivered.pop(_get_key(event), None)
                record.deferred[_get_key(event)] = _Incident(event, event.utc or stored_time)
                self.release_starts(event.stream, stored_time, send, event.time)
                self._log_if_disarmed(event, record)
        elif isinstance(event, ConditionEnd):
            self._process_end(event, record, send)
        elif isinstance(event, ConditionLabel):
            self._process_label(event, stored_time, send)
        else:
            self._expire_state(event, record)
            if self._is_stream_selected(event.stream):
                send(event)

    def release_starts(
        self, stream: str, unix_time: float, send: SendEvent, video_time: float = -math.inf
    ) -> bool:
        """Send the deferred starts that the rules allowed by `unix_time`. Return whether there were any."""
        record, has_released = self._get_record(stream), False
        for key, incident in list(record.deferred.items()):
            if not self._has_required_label(incident):
                continue
            start = incident.start
            cooldown_end = record.release_times.get(key, -math.inf) + self._rules.cooldown
            if not self._rules.cooldown or key in record.unresolved:
                cooldown_end = -math.inf
            if start.utc is None:  # a file is not analysed in real time, so its cooldown is in video time
                release_time = max(start.time, cooldown_end)
                is_due = release_time <= max(video_time, start.time)
                allowed_time = self._find_release_time(start, incident.unix_time, record)
            else:
                allowed_time = self._find_release_time(start, max(start.utc, cooldown_end), record)
                release_time, is_due = allowed_time, True
            if is_due and allowed_time <= max(unix_time, incident.unix_time):
                send(start)
                for label in incident.labels:
                    send(label)
                del record.deferred[key]
                record.unresolved.pop(key, None)
                record.delivered[key], record.release_times[key], has_released = start, release_time, True
        return has_released

    def _log_if_disarmed(self, start: ConditionStart, record: _StreamRecord) -> None:
        incident = record.deferred.get(_get_key(start))
        if incident and not (
            self._rules.is_always_armed(start.condition)
            or self._arming.is_armed(start.stream, incident.unix_time)
        ):
            log.info(
                "sink %s does not send %s%s: the stream %s is disarmed",
                self.settings.name,
                start.condition,
                f" in the zone {start.zone}" if start.zone else "",
                start.stream,
            )

    def _find_release_time(self, start: ConditionStart, unix_time: float, record: _StreamRecord) -> float:
        """Return the first time from `unix_time` on at which every rule allows `start`, or infinity."""
        if not self._is_selected(start):  # the rules changed after it was deferred
            return math.inf
        previous_time = unix_time if _get_key(start) in record.unresolved else None
        while unix_time not in (previous_time, math.inf):
            previous_time = unix_time
            if self._rules.schedule:
                unix_time = find_next_active_time(self._rules.schedule, unix_time)
            if not self._rules.is_always_armed(start.condition):
                unix_time = self._arming.find_next_armed_time(start.stream, unix_time)
        return unix_time

    def _process_end(self, end: ConditionEnd, record: _StreamRecord, send: SendEvent) -> None:
        key = _get_key(end)
        if record.deferred.pop(key, None):
            return
        # An end without a reason is from journal format 1, whose sinks did not record their starts.
        if key in record.delivered or (end.reason is None and self._is_selected(end)):
            send(end)
        start = record.delivered.pop(key, None)
        if start and end.condition in TAMPERING_CONDITIONS and end.reason in ("stream_end", "interrupted"):
            record.unresolved[key], record.up_time = start, None

    def _process_label(self, label: ConditionLabel, stored_time: float, send: SendEvent) -> None:
        """An incident's labels precede its end."""
        record, key = self._get_record(label.stream), _get_key(label)
        start, incident = record.delivered.get(key), record.deferred.get(key)
        if start and label.incident == format_incident_id(start):
            send(label)
        elif incident and label.incident == format_incident_id(incident.start):
            incident.labels = [*(other for other in incident.labels if other.seq != label.seq), label]
            self.release_starts(label.stream, stored_time, send, label.time)

    def _has_required_label(self, incident: _Incident) -> bool:
        required = self._rules.labels
        if required is None or incident.start.condition != "activity":
            return True
        return any(event.label in required or not event.verified for event in incident.labels)

    def _expire_state(self, event: Event, record: _StreamRecord) -> None:
        if isinstance(event, StreamUp):
            record.up_time = event.time
            if event.utc is None:  # a file starts from its beginning
                record.unresolved, record.release_times = {}, {}
        elif event.type in ("stream.down", "stream.end"):
            record.up_time = None
            if event.type == "stream.end":  # any that remain had their end in a gap of the journal
                record.deferred, record.delivered = {}, {}
        elif record.up_time is not None and event.time > record.up_time + _RESUME_TIMEOUT_SECONDS:
            record.unresolved = {}

    def _is_selected(self, event: ConditionStart | ConditionEnd) -> bool:
        return self._is_stream_selected(event.stream) and self._rules.is_selected(event.condition, event.zone)

    def _is_stream_selected(self, stream: str) -> bool:
        return self.settings.streams is None or stream in self.settings.streams

    def _get_record(self, stream: str) -> _StreamRecord:
        return self._records.setdefault(stream, _StreamRecord())


def _get_key(event: ConditionStart | ConditionLabel | ConditionEnd) -> str:
    return f"{event.condition}/{event.zone or ''}"
