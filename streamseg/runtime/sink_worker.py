"""Delivers events to plugin sinks. Each reads the event log in its own thread, so it cannot slow analysis."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter, signature
lazy import sqlite3

from streamseg.config.rules import RULE_KEYS
from streamseg.config.shards import StreamAssignment
from streamseg.config.sinks import SinkSettings
from streamseg.config.validation import prefix_errors, validate_table
from streamseg.core.events import Event, Gap, decode_event
from streamseg.core.plugins import Sink, load_plugin
from streamseg.core.redaction import redact_secrets
from streamseg.core.stats import SinkStats
from streamseg.errors import UsageError
from streamseg.runtime.backoff import Backoff
from streamseg.runtime.rule_filter import RuleFilter
from streamseg.runtime.sink_context import ServiceSinkContext
from streamseg.storage.arming import Arming
from streamseg.storage.event_log import EventLog
from streamseg.storage.journal import MICROSECONDS_PER_SECOND, JournalEntry
from streamseg.transport.protocol import MAX_PAGE_EVENTS

log = logging.getLogger(__name__)

CLOSE_TIMEOUT_SECONDS = 10.0
_INITIAL_RETRY_SECONDS = 0.25
_POLL_INTERVAL_SECONDS = 0.1


def create_sink(settings: SinkSettings) -> Sink:
    with prefix_errors(f"sinks.{settings.name}"):
        factory = load_plugin("sinks", settings.plugin)
        factory_signature = signature(factory)
        parameters = factory_signature.parameters
        if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
            validate_table(settings.options, [*parameters, "plugin", "streams", "types", *RULE_KEYS])
        try:
            factory_signature.bind(**settings.options)
            sink: Sink = factory(**settings.options)
        except Exception as error:
            raise UsageError(_format_error(error, settings)) from None
        return sink


class SinkWorker:
    """Retries each event until the sink accepts it.

    The offset of the last delivered event is stored in the journal. A new sink starts at the newest event.
    """

    def __init__(
        self,
        settings: SinkSettings,
        event_log: EventLog,
        get_assignment: Callable[[], StreamAssignment | None] = lambda: None,
        arming: Arming | None = None,
    ) -> None:
        self._get_assignment = get_assignment
        self._assignment: StreamAssignment | None = None
        self._settings, self._event_log, self._sink = settings, event_log, create_sink(settings)
        self.stats = SinkStats(settings.name)
        self._metadata_key = f"sink {settings.name}"
        stored_offset = event_log.store and event_log.store.get_metadata(self._metadata_key)
        self._arming = arming or Arming(event_log.store)
        self._armed_streams: dict[str, bool] | None = None
        self._rules_key, self._initial_offset = f"rules {settings.name}", event_log.last_offset
        self._active_streams: set[str] = set()
        """Those with an event in this run. The open conditions of the others may be left from a crash."""
        rules_state = event_log.store.get_metadata(self._rules_key) if event_log.store else None
        self._filter = RuleFilter(settings, self._arming, rules_state)
        if event_log.store and stored_offset and not rules_state:  # the cursor is from journal format 1
            for state in event_log.store.initial_stream_states.values():
                self._filter.mark_delivered(state.open_conditions)
        if hasattr(self._sink, "set_context"):
            self._sink.set_context(
                ServiceSinkContext(settings, event_log.store, self._filter, self._arming, get_assignment)
            )
        self._store_rules_state()
        self._commit_offset(int(stored_offset or event_log.last_offset))
        self._is_up, self._is_finishing, self._close_deadline = True, False, math.inf
        self._has_read_error = False
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"sink {settings.name}", daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Signal that no more events will be appended, and start the timeout of `close`."""
        self._is_finishing, self._close_deadline = True, time.monotonic() + CLOSE_TIMEOUT_SECONDS

    def close(self) -> bool:
        """Returns whether no event is lost. If the log is not durable, each delivery restarts the timeout."""
        if not self._is_finishing:
            self.finish()
        is_durable = self._event_log.is_durable
        while self._thread.is_alive() and time.monotonic() < self._close_deadline:
            previous_offset = self._offset
            self._thread.join(_POLL_INTERVAL_SECONDS)
            if not is_durable and self._offset > previous_offset:
                self.finish()
            elif is_durable and not self._is_up:
                break
        self._stop_event.set()
        self._thread.join(1)
        return is_durable or self._is_caught_up()

    def _is_caught_up(self) -> bool:
        return self._offset >= self._event_log.last_offset

    def _run(self) -> None:
        backoff, settings = Backoff(_INITIAL_RETRY_SECONDS), self._settings
        while not self._stop_event.is_set() and not (self._is_finishing and self._is_caught_up()):
            previous_offset = self._offset
            try:
                self._update_assignment()
                if self._event_log.wait_for_entry(self._offset, _POLL_INTERVAL_SECONDS):
                    self._send_page()
                self._release_deferred_starts()
            except Exception as error:
                if self._is_up:
                    log.warning("sink %s is down: %s", settings.name, _format_error(error, settings))
                self._is_up = self.stats.up = False
                if self._offset > previous_offset:
                    backoff.reset()
                else:
                    backoff.update_delay()
                backoff.wait(self._stop_event)
        try:
            self._sink.close()
        except Exception as error:
            log.warning("sink %s did not close: %s", settings.name, _format_error(error, settings))

    def _send_page(self) -> None:
        settings, stats = self._settings, self.stats
        for entry in self._read_page():
            if self._stop_event.is_set():
                return
            if entry.type == Gap.type:
                log.error(
                    "sink %s has missed events, which are expired or damaged in the journal", settings.name
                )
                self._filter.discard_ended(
                    lambda start: start in self._event_log.get_stream_state(start.stream).open_conditions
                )
            else:
                stats.waiting_since = stored_time = entry.offset / MICROSECONDS_PER_SECOND
                self._filter.process_event(decode_event(entry.body), stored_time, self._send_event)
                stats.waiting_since = None
                if entry.offset > self._initial_offset:
                    self._active_streams.add(entry.stream)
            if self._has_sent_start or not entry.type.startswith(("shot.", "tag.")):
                self._store_rules_state()
            self._commit_offset(entry.offset)

    def _send_event(self, event: Event) -> None:
        if self._settings.types is None or event.type in self._settings.types:
            self.stats.waiting_since = self.stats.waiting_since or time.time()
            self._update_assignment()
            self._sink.send(event)
            self._mark_up()
        self._has_sent_start |= event.type == "condition.start"

    def _release_deferred_starts(self) -> None:
        """Send the starts whose cooldown, schedule or disarming has ended since their stream's last event."""
        now = time.time()
        if not self._is_caught_up():  # the backlog may hold their ends
            return
        for stream in self._active_streams:
            if self._filter.release_starts(stream, now, self._send_event):
                self.stats.waiting_since = None
                self._store_rules_state()
                if self._event_log.store:  # no journal entry would repeat this decision after a crash
                    with suppress(sqlite3.Error):
                        self._event_log.store.commit_metadata()

    def _store_rules_state(self) -> None:
        self._has_sent_start = False
        if (store := self._event_log.store) and self._event_log.is_durable:
            state = self._filter.encode_state()
            if state != store.get_metadata(self._rules_key):
                store.set_metadata(self._rules_key, state)

    def _read_page(self) -> list[JournalEntry]:
        """Return no entries on a journal error, which is not a failure of the sink."""
        try:
            entries = self._event_log.read(self._offset, MAX_PAGE_EVENTS)
        except OSError as error:
            if not self._has_read_error:
                log.error("%s; sink %s is waiting for it", error, self._settings.name)
            self._has_read_error = True
            self.stats.waiting_since = self.stats.waiting_since or time.time()
            self._stop_event.wait(_INITIAL_RETRY_SECONDS)
            return []
        if self._has_read_error:
            self._has_read_error, self.stats.waiting_since = False, None
        return entries

    def _update_assignment(self) -> None:
        """Call the sink's optional `set_streams` and `set_arming` at the start, and after each change."""
        assignment, selected = self._get_assignment(), self._settings.streams
        if not assignment:
            return
        assigned, configured = (names & selected if selected else names for names in assignment[:2])
        if assignment is not self._assignment and hasattr(self._sink, "set_streams"):
            self._sink.set_streams(assigned, configured)
            self._assignment = assignment
            self._mark_up()
        if hasattr(self._sink, "set_arming"):
            armed = {stream: self._arming.is_armed(stream) for stream in assigned}
            if armed != self._armed_streams:
                self._sink.set_arming(armed)
                self._armed_streams = armed
                self._mark_up()

    def _mark_up(self) -> None:
        if not self._is_up:
            log.info("sink %s is up", self._settings.name)
        self._is_up = self.stats.up = True

    def _commit_offset(self, offset: int) -> None:
        self._offset = offset
        if self._event_log.store:
            self._event_log.store.set_metadata(self._metadata_key, str(offset))


def _format_error(error: Exception, settings: SinkSettings) -> str:
    return redact_secrets(str(error) or type(error).__name__, settings.secrets)
