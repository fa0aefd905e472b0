"""The service's implementation of `SinkContext`."""

import logging
from collections.abc import Callable
lazy import sqlite3

from streamseg.config.shards import StreamAssignment
from streamseg.config.sinks import SinkSettings
from streamseg.core.events import ConditionEnd, ConditionStart, Event
from streamseg.runtime.sinks.rule_filter import RuleFilter
from streamseg.storage.incidents.arming import Arming
from streamseg.storage.journal.event_log import EventLog
lazy from streamseg.storage.incidents.snapshots import read_snapshot

log = logging.getLogger(__name__)


class ServiceSinkContext:
    def __init__(
        self,
        settings: SinkSettings,
        event_log: EventLog,
        rule_filter: RuleFilter,
        arming: Arming,
        get_assignment: Callable[[], StreamAssignment | None],
    ) -> None:
        self.settings, self._filter = settings, rule_filter
        self._event_log, self._store = event_log, event_log.store
        self._arming, self._get_assignment = arming, get_assignment

    def read_snapshot(self, event: Event) -> bytes | None:
        start, kind = (
            (self._filter.get_start(event), "peak") if isinstance(event, ConditionEnd) else (event, "start")
        )
        if not self._store or not isinstance(start, ConditionStart):
            return None
        try:
            return self._store.read(read_snapshot, start.stream, f"{start.epoch}-{start.seq}", kind)
        except sqlite3.Error as error:  # the alert matters more than its JPEG
            log.warning("sink %s cannot read a snapshot: %s", self.settings.name, error)
            return None

    def is_online(self, stream: str) -> bool:
        return self._event_log.get_stream_state(stream).is_online

    def list_zones(self, stream: str) -> list[str]:
        assignment = self._get_assignment()
        return list(assignment.zones.get(stream, ())) if assignment else []

    def list_open_conditions(self, stream: str) -> list[ConditionStart]:
        return self._filter.list_open_conditions(stream)

    def is_selected(self, condition: str, zone: str | None) -> bool:
        return self.settings.rules.is_selected(condition, zone)

    def set_armed(self, stream: str | None, is_armed: bool) -> None:
        try:
            self._arming.set_armed(stream, is_armed, f"sink {self.settings.name}")
        except sqlite3.Error as error:
            log.error("the arming state is not stored yet: %s", error)
