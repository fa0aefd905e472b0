"""Turns a per-frame classification into one start and one end."""

from streamseg.core.detector import ConditionChange
from streamseg.core.events import FramePosition


class Debouncer:
    """Opens after `onset` seconds with the condition, and closes after `release` seconds without."""

    def __init__(self, condition: str, onset: float, release: float) -> None:
        self.condition, self._onset, self._release = condition, onset, release
        self.start: FramePosition | None = None
        self._pending_since: FramePosition | None = None

    def update(
        self, is_present: bool, now: FramePosition, since: FramePosition | None = None
    ) -> list[ConditionChange]:
        """`since` is the start of the present state, if that is known to be before `now`."""
        if is_present == (self.start is not None):
            self._pending_since = None
            return []
        first = self._pending_since = self._pending_since or since or now
        if now.time - first.time < (self._onset if is_present else self._release):
            return []
        if not is_present:
            return self.close(first)
        self.start, self._pending_since = first, None
        return [ConditionChange(self.condition, True, first)]

    def close(self, position: FramePosition) -> list[ConditionChange]:
        start, end = self.start, self._pending_since or position
        self.start = self._pending_since = None
        return [ConditionChange(self.condition, False, end)] if start else []

    def interrupt(self) -> None:
        """Discard the pending change: time without frames is no evidence."""
        self._pending_since = None
