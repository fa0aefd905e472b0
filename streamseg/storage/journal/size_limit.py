"""The size limit of retention. It excludes what retention cannot remove: tags, detector states, the index."""

import sqlite3

from streamseg.storage.changes import PERMANENT_OFFSET

# A row takes at most twice its size, or its size rounded up to pages, plus 200 bytes for keys and summary.
_ROW_BYTES_SQL = "SELECT total(200 + min(2 * size, ((size + 100) / :page + 1) * :page))"
_TAG_BYTES_SQL = f"""{_ROW_BYTES_SQL}
FROM (SELECT length(record) AS size FROM tags UNION ALL SELECT length(data) FROM detector_states)
"""
_INDEX_BYTES_SQL = f"""{_ROW_BYTES_SQL} FROM (
SELECT length(record) + 2 * (length(source) + length(layout) + length(code)) + 5 * length(stream) AS size
FROM shots WHERE stored = {PERMANENT_OFFSET}
UNION ALL SELECT length(jpeg) + 2 * length(stream) FROM pictures WHERE stored = {PERMANENT_OFFSET}
UNION ALL SELECT 2 * length(stream) + coalesce(length(label), 0) + coalesce(length(model) + length(vector), 0)
FROM shot_annotations WHERE stored = {PERMANENT_OFFSET}
UNION ALL SELECT 300 + 2 * length(path) + length(record) FROM indexed_files JOIN positions USING (stream)
)"""


class SizeLimit:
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
            self._index_bytes = float(
                connection.execute(_INDEX_BYTES_SQL, {"page": page_bytes}).fetchone()[0]
            )
        return excess_bytes > self._excluded_bytes + self._index_bytes
