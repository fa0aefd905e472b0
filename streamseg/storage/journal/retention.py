"""When retention removes events: its schedule and its size limit."""

import time
from collections.abc import Callable
from contextlib import suppress
lazy import sqlite3

from streamseg.storage.journal.entries import RetentionPolicy
lazy from streamseg.storage.changes import PERMANENT_OFFSET
lazy from streamseg.storage.state_store import StateStore

_INTERVAL_SECONDS = 1.0
_INTERVAL_EVENT_COUNT = 500
_MAX_RUN_SECONDS = 0.05  # removal runs on the thread that commits events, and delays them
# A row takes at most twice its size, or its size rounded up to pages, plus 200 bytes for keys and summary.
_ROW_BYTES_SQL = "SELECT total(200 + min(2 * size, ((size + 100) / :page + 1) * :page))"
_TAG_BYTES_SQL = f"""{_ROW_BYTES_SQL}
FROM (SELECT length(record) AS size FROM tags UNION ALL SELECT length(data) FROM detector_states)
"""
_INDEX_BYTES_SQL = f"""{_ROW_BYTES_SQL} FROM (
SELECT length(record) + 2 * (length(source) + length(layout) + length(code)) + 5 * length(stream) AS size
FROM shots WHERE stored = :permanent
UNION ALL SELECT length(jpeg) + 2 * length(stream) FROM pictures WHERE stored = :permanent
UNION ALL SELECT 2 * length(stream) + coalesce(length(label), 0) + coalesce(length(model) + length(vector), 0)
FROM shot_annotations WHERE stored = :permanent
UNION ALL SELECT 300 + 2 * length(path) + length(record) FROM indexed_files JOIN positions USING (stream)
)"""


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


class SizeLimit:
    """Excludes what retention cannot remove: tags, detector states and the index."""

    def __init__(self) -> None:
        self._excluded_bytes: float | None = None
        self._index_bytes: float | None = None  # measured once, since `index` needs the directory lock
        self._tag_change_count = 0

    def record_tag_change(self) -> None:
        self._tag_change_count += 1

    def is_exceeded(self, connection: sqlite3.Connection, megabytes: float) -> bool:
        page_count, free_page_count, page_bytes = (
            connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        excess_bytes: float = (page_count - free_page_count) * page_bytes - megabytes * 1e6
        if excess_bytes <= 0:
            return False
        # The measurement scans all tags. One change per megabyte alters it by a few percent of the limit.
        if self._excluded_bytes is None or self._tag_change_count >= megabytes:
            (tag_bytes,) = connection.execute(_TAG_BYTES_SQL, {"page": page_bytes}).fetchone()
            (root_page_count,) = connection.execute("SELECT count(*) + 1 FROM sqlite_schema").fetchone()
            self._excluded_bytes, self._tag_change_count = float(tag_bytes + root_page_count * page_bytes), 0
        if self._index_bytes is None:
            parameters = {"page": page_bytes, "permanent": PERMANENT_OFFSET}
            self._index_bytes = float(connection.execute(_INDEX_BYTES_SQL, parameters).fetchone()[0])
        return excess_bytes > self._excluded_bytes + self._index_bytes
