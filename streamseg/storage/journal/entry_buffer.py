"""The newest journal entries, in memory."""

import threading
from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter

from streamseg.storage.journal.entries import JournalEntry, create_gap_entry

_get_offset = attrgetter("offset")


class EntryBuffer:
    """A bounded, thread-safe list of entries in offset order. Evicted uncommitted entries become a gap."""

    def __init__(self, last_offset: int) -> None:
        """`last_offset` is that of the newest entry in the journal."""
        self.last_offset = last_offset
        self.committed_offset = last_offset
        """The journal contains every entry up to this offset."""
        self._base_offset = last_offset  # `_entries` contains every entry after this offset
        self._entries: list[JournalEntry] = []
        self._condition = threading.Condition(threading.Lock())

    def append(self, entries: Sequence[JournalEntry], capacity: int) -> None:
        """Add `entries`, evict the oldest beyond `capacity`, and wake the waiting readers."""
        with self._condition:
            self._entries += entries
            self.last_offset = entries[-1].offset if entries else self.last_offset
            # Eviction moves the whole list, so it is deferred until the excess is 10%.
            if (excess_count := len(self._entries) - capacity) > capacity // 10:
                self._evict_oldest(excess_count)
            self._condition.notify_all()

    def read(self, after: int, limit: int) -> tuple[int, list[JournalEntry]]:
        """Return `(start, entries)`: up to `limit` buffered entries after the offset `start`.

        `start` exceeds `after` if the entries in between are only in the journal.
        """
        with self._condition:
            index = self._find_index_after(after)
            return max(after, self._base_offset), self._entries[index : index + limit]

    def read_uncommitted(self) -> tuple[int, list[JournalEntry]]:
        """Return `committed_offset` and the entries after it."""
        with self._condition:
            offset = self.committed_offset
            return offset, self._entries[self._find_index_after(offset) :]

    def count_uncommitted(self) -> int:
        with self._condition:
            return len(self._entries) - self._find_index_after(self.committed_offset)

    def wait_for_entry(self, after: int, timeout_seconds: float) -> bool:
        with self._condition:
            return self._condition.wait_for(lambda: self.last_offset > after, timeout_seconds)

    def _evict_oldest(self, count: int) -> None:
        offset = self._entries[count - 1].offset
        self._entries[:count] = [create_gap_entry(offset)] if offset > self.committed_offset else []
        self._base_offset = min(offset, self.committed_offset)

    def _find_index_after(self, offset: int) -> int:
        return bisect_right(self._entries, offset, key=_get_offset)
