"""The clock that generates journal offsets."""

import time


class OffsetClock:
    """Unix time in microseconds, made monotonic: it follows forward clock steps and ignores backward ones."""

    def __init__(self, first_offset: int) -> None:
        """No offset is below `first_offset`, even if the system clock is."""
        self._skew_microseconds = first_offset - time.monotonic_ns() // 1000

    def get_offset(self) -> int:
        monotonic = time.monotonic_ns() // 1000
        self._skew_microseconds = max(self._skew_microseconds, time.time_ns() // 1000 - monotonic)
        return monotonic + self._skew_microseconds
