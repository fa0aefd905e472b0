"""Detects lost video in a live stream from gaps in its decoding timestamps."""

from collections import deque
from statistics import median_low

from streamseg.core.timeline import MAX_STEP_SECONDS

_MIN_GAP_SECONDS = 0.3
_MIN_HISTORY_STEPS = 4
_MAX_HISTORY_STEPS = 256
# The demuxer holds the last packets before a gap until data arrives again, and flags one of them as corrupt.
_WINDOW_PACKETS = 4


class LossDetector:
    """A variable frame rate also has gaps, so a gap without a corrupt packet must exceed all recent ones."""

    def __init__(self) -> None:
        self._steps: deque[float] = deque(maxlen=_MAX_HISTORY_STEPS)
        self._corruption_flags: deque[bool] = deque(maxlen=_WINDOW_PACKETS)
        self._arrival_times: deque[float] = deque(maxlen=_WINDOW_PACKETS + 1)
        self._previous_timestamp: float | None = None

    def measure_loss(self, timestamp: float, arrival_time: float, is_corrupt: bool) -> float:
        """Return the seconds of video that are missing before this packet, or 0."""
        previous, self._previous_timestamp = self._previous_timestamp, timestamp
        self._arrival_times.append(arrival_time)
        self._corruption_flags.append(is_corrupt)
        if previous is None:
            return 0.0
        step, lost_seconds = timestamp - previous, 0.0
        if not 0 < step <= MAX_STEP_SECONDS + arrival_time - self._arrival_times[0]:  # a discontinuity
            return 0.0
        has_corruption = any(self._corruption_flags)
        if step > _MIN_GAP_SECONDS and len(self._steps) >= _MIN_HISTORY_STEPS:
            period = median_low(self._steps)
            if step > 2.5 * (period if has_corruption else max(self._steps)):
                lost_seconds = step - period
        if not has_corruption:
            self._steps.append(step)
        return lost_seconds
