"""Delivers events to plugin sinks. Each reads the event log in its own thread, so it cannot slow analysis."""

import logging
import math
import threading
import time
from collections import deque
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
from streamseg.runtime.sinks.context import ServiceSinkContext
from streamseg.runtime.sinks.rule_filter import RuleFilter
from streamseg.storage.incidents.arming import Arming
from streamseg.storage.journal.entries import MICROSECONDS_PER_SECOND, JournalEntry
from streamseg.storage.journal.event_log import EventLog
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
        options = settings.options
        if settings.default_ca_file and "ca_file" in parameters:
            options = {"ca_file": settings.default_ca_file} | options
        try:
            factory_signature.bind(**options)
            sink: Sink = factory(**options)
        except Exception as error:
            raise UsageError(_format_error(error, settings)) from None
        return sink


def close_sink(sink: Sink, settings: SinkSettings) -> None:
    try:
        sink.close()
    except Exception as error:
        log.warning("sink %s did not close: %s", settings.name, _format_error(error, settings))


class SinkWorker:
    """Retries each event until the sink accepts it.

    The offset of the last delivered event is stored in the journal. A new sink starts at the newest event.
    `sink` is the result of `create_sink(settings)`, if the caller has it already.
    """

    def __init__(
        self,
        settings: SinkSettings,
        event_log: EventLog,
        get_assignment: Callable[[], StreamAssignment | None] = lambda: None,
        arming: Arming | None = None,
        sink: Sink | None = None,
    ) -> None:
        self._get_assignment = get_assignment
        self._assignment: StreamAssignment | None = None
        self._settings, self._event_log = settings, event_log
        self._sink, self._has_context = create_sink(settings) if sink is None else sink, False
        self._pending_settings = deque[tuple[SinkSettings, Sink | None]]()
        self._pending_rules = deque[tuple[int, SinkSettings]]()
        """Each applies to the events after its offset."""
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
        self._context = ServiceSinkContext(settings, event_log, self._filter, self._arming, get_assignment)
        self._store_rules_state()
        self._commit_offset(int(stored_offset or event_log.last_offset))
        self._is_up, self._has_logged_failure = True, False
        self._end_offset = math.inf
        self._close_deadline = math.inf
        self._has_read_error = False
        self._stop_event, self._wakeup_event = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"sink {settings.name}", daemon=True)
        self._thread.start()

    def update_settings(self, settings: SinkSettings, sink: Sink | None) -> None:
        """`sink`, if given, gets the next event. The backlog is still filtered by the previous rules."""
        self._pending_rules.append((self._event_log.last_offset, settings))
        self._pending_settings.append((settings, sink))
        self._wakeup_event.set()

    def finish(self) -> None:
        """Deliver no event that is appended later, and start the timeout of `close`."""
        self._end_offset = min(self._end_offset, self._event_log.last_offset)
        self._close_deadline = time.monotonic() + CLOSE_TIMEOUT_SECONDS

    def close(self, *, is_removed: bool = False) -> bool:
        """Returns whether no event is lost. If no later run resumes, each delivery restarts the timeout."""
        if self._end_offset == math.inf:
            self.finish()
        is_resumable = self._event_log.is_durable and not is_removed
        while self._thread.is_alive() and time.monotonic() < self._close_deadline:
            previous_offset = self._offset
            self._thread.join(_POLL_INTERVAL_SECONDS)
            if not is_resumable and self._offset > previous_offset:
                self.finish()
            elif is_resumable and not self._is_up:
                break
        self._stop_event.set()
        self._wakeup_event.set()
        self._thread.join(1)
        return is_resumable or self._offset >= self._end_offset

    def _is_done(self) -> bool:
        return self._stop_event.is_set() or self._offset >= self._end_offset

    def _run(self) -> None:
        backoff = Backoff(_INITIAL_RETRY_SECONDS)
        while not self._is_done():
            previous_offset = self._offset
            try:
                self._apply_pending_settings()
                self._update_assignment()
                if self._event_log.wait_for_entry(self._offset, _POLL_INTERVAL_SECONDS):
                    self._send_page()
                self._release_deferred_starts()
            except Exception as error:
                if not self._has_logged_failure:
                    self._has_logged_failure = True
                    log.warning("sink %s is down: %s", self.stats.name, _format_error(error, self._settings))
                self._is_up = self.stats.up = False
                if self._offset > previous_offset:
                    backoff.reset()
                else:
                    backoff.update_delay()
                backoff.wait(self._wakeup_event)
                self._wakeup_event.clear()
        self._apply_pending_settings()
        close_sink(self._sink, self._settings)

    def _apply_pending_settings(self) -> None:
        """Called between two events, so that each is delivered by exactly one plugin instance."""
        while self._pending_rules and self._pending_rules[0][0] <= self._offset:
            self._filter.settings = self._pending_rules.popleft()[1]
        while self._pending_settings:
            settings, sink = self._pending_settings.popleft()
            if sink is not None:
                close_sink(self._sink, self._settings)
                self._sink, self._has_context, self._armed_streams = sink, False, None
                self._has_logged_failure = False
            self._settings = self._context.settings = settings
            self._assignment = None

    def _send_page(self) -> None:
        settings, stats = self._settings, self.stats
        for entry in self._read_page():
            if self._is_done():
                return
            self._apply_pending_settings()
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
        types = self._filter.settings.types
        if types is None or event.type in types:
            self.stats.waiting_since = self.stats.waiting_since or time.time()
            self._update_assignment()
            self._sink.send(event)
            self._mark_up()
        self._has_sent_start |= event.type == "condition.start"

    def _release_deferred_starts(self) -> None:
        """Send the starts whose cooldown, schedule or disarming has ended since their stream's last event."""
        now = time.time()
        if self._offset < self._event_log.last_offset:  # the backlog may hold their ends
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
        """Call the sink's optional methods at the start, and again when their arguments change."""
        if not self._has_context and hasattr(self._sink, "set_context"):
            self._sink.set_context(self._context)
            self._has_context = True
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
        self._has_logged_failure = False

    def _commit_offset(self, offset: int) -> None:
        self._offset = offset
        if self._event_log.store:
            self._event_log.store.set_metadata(self._metadata_key, str(offset))


def _format_error(error: Exception, settings: SinkSettings) -> str:
    return redact_secrets(str(error) or type(error).__name__, settings.secrets)
