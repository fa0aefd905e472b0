"""Frame indices and strictly increasing times, from timestamps that may jump, wrap, repeat or be missing."""

import math
from fractions import Fraction
from typing import NamedTuple

from streamseg.core.events import FramePosition

START_POSITION = FramePosition(0, 0.0)

MAX_STEP_SECONDS = 10.0
"""In formats that allow splices, a longer forward step is a discontinuity."""
# A shorter backward step is timestamp reordering. Resetting the offset for it would accumulate drift.
_MAX_REORDER_FRAMES = 4.5


class PtsFormat(NamedTuple):
    """A source's timestamps count in units of `time_base` seconds, and wrap to 0 at `modulus`."""

    time_base: Fraction
    modulus: int | None = None

    @property
    def wrap_seconds(self) -> float | None:
        return self.modulus and float(self.modulus * self.time_base)

    def wrap_pts(self, pts: int) -> int:
        return pts % self.modulus if self.modulus else pts


def extrapolate_position(last: FramePosition, period: float, pts_format: PtsFormat | None) -> FramePosition:
    """Return the position one frame of `period` seconds after `last`."""
    pts = None
    if pts_format and last.pts is not None:
        pts = pts_format.wrap_pts(last.pts + round(period / pts_format.time_base))
    source_utc = last.source_utc and round(last.source_utc + period, 6)
    return FramePosition(last.frame + 1, round(last.time + period, 6), last.utc, pts, source_utc)


class Timeline:
    """Assigns positions to frames in display order.

    `period` is the frame duration in seconds, used after a discontinuity or when a timestamp is missing.
    """

    def __init__(self, period: float, *, spliceable: bool = False) -> None:
        self.period, self._is_spliceable = period, spliceable
        self._next_index, self._last_time = 0, -period
        self._offset: float | None = None
        self.known_gap_seconds = 0.0
        """The time that is known to pass before the next frames. It extends the step limit."""
        self.wrap_seconds: float | None = None
        """The period of the timestamps, if they wrap."""
        self.jump_seconds = 0.0
        """The timestamp discontinuity before the newest frame, or 0. A wrap is not a discontinuity."""

    def set_origin(self, origin: FramePosition) -> None:
        """Start counting at `origin`, as after a reconnection. Call before `assign_position`."""
        self._next_index += origin.frame
        self._last_time += origin.time

    def assign_position(
        self, timestamp: float | None, utc: float | None = None, index: int | None = None
    ) -> FramePosition:
        """Return the next frame's position, given its `timestamp` in seconds and its `index`, if known."""
        return FramePosition(*self.advance(timestamp, index), utc)

    def advance(self, timestamp: float | None, index: int | None = None) -> tuple[int, float]:
        """Like `assign_position`, but return only the frame number and the time."""
        time, self.jump_seconds = self._last_time + self.period, 0.0
        if timestamp is not None:
            step = None if self._offset is None else timestamp + self._offset - self._last_time
            if step is None or not self._is_continuous(step):
                self._offset = time - timestamp
                self.jump_seconds = 0.0 if step is None else self._measure_jump(step)
            else:
                time = self._last_time + max(step, 1e-4)
        frame = self._next_index if index is None else int(index)
        self._next_index, self._last_time = frame + 1, time
        return frame, round(time, 6) + 0.0

    def _is_continuous(self, step: float) -> bool:
        max_step = max(MAX_STEP_SECONDS, 10 * self.period) if self._is_spliceable else math.inf
        return -_MAX_REORDER_FRAMES * self.period < step <= max_step + self.known_gap_seconds

    def _measure_jump(self, step: float) -> float:
        if self.wrap_seconds:
            step = math.remainder(step, self.wrap_seconds)
        return 0.0 if self._is_continuous(step) else step - self.period
