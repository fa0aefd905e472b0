"""Positions for the frames that a program pushes, which come without a container's frame rate."""

import math
from collections import deque
from statistics import median_low

from streamseg.core.events import FramePosition
from streamseg.core.timeline import Timeline

DEFAULT_FRAME_PERIOD = 1 / 25

_STEP_COUNT = 5


class PushTimeline:
    """Estimates the frame period from recent timestamps. Without `spliceable`, a forward jump is a pause."""

    def __init__(self, *, spliceable: bool) -> None:
        self._timeline = Timeline(DEFAULT_FRAME_PERIOD, spliceable=spliceable)
        self._steps: deque[float] = deque(maxlen=_STEP_COUNT)
        self._previous: tuple[float, int] | None = None
        self._previous_duration = 0.0

    def assign_position(
        self, timestamp: float | None, index: int | None, duration: float
    ) -> tuple[FramePosition, float]:
        """Return the position, and the seconds of the discontinuity before it, or 0.

        `duration` is the time for which the container says that this frame is displayed, or 0.
        """
        timeline, previous = self._timeline, self._previous
        skipped_count = index - previous[1] - 1 if previous and index is not None else 0
        known_gap_seconds = self._previous_duration + skipped_count * timeline.period
        timeline.known_gap_seconds = known_gap_seconds if self._steps else math.inf
        position = timeline.assign_position(timestamp, index=index)
        if timestamp is not None:
            if previous and timestamp > previous[0]:
                self._steps.append((timestamp - previous[0]) / (position.frame - previous[1]))
                timeline.period = median_low(self._steps)
            self._previous, self._previous_duration = (timestamp, position.frame), duration
        return position, timeline.jump_seconds
