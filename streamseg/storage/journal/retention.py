"""Scheduling of the removal of expired events."""

import time
from collections.abc import Callable
from contextlib import suppress
lazy import sqlite3

from streamseg.storage.journal.entries import RetentionPolicy
lazy from streamseg.storage.state_store import StateStore

_INTERVAL_SECONDS = 1.0
_INTERVAL_EVENT_COUNT = 500
_MAX_RUN_SECONDS = 0.05  # removal runs on the thread that commits events, and delays them


class RetentionScheduler:
    """Applies a policy once a second or every 500 committed events, in runs of bounded duration."""

    def __init__(
        self, store: StateStore, policy: RetentionPolicy, get_next_offset: Callable[[], int]
    ) -> None:
        self._store, self._policy, self._get_next_offset = store, policy, get_next_offset
        self._next_run_time = 0.0
        self._event_count = 0

    def record_commit(self, event_count: int) -> None:
        self._event_count += event_count

    def run_if_due(self) -> None:
        start_time = time.monotonic()
        if start_time < self._next_run_time and self._event_count < _INTERVAL_EVENT_COUNT:
            return
        self._next_run_time, self._event_count = start_time + _INTERVAL_SECONDS, 0
        with suppress(sqlite3.Error):  # the next commit reports the error
            while self._store.remove_expired(self._policy, self._get_next_offset()):
                if time.monotonic() - start_time > _MAX_RUN_SECONDS:
                    self._next_run_time = 0.0  # continue at the next call
                    break
