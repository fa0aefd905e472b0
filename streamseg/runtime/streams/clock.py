"""Maps a stream's video time to the monotonic clock, across reconnections and restarts."""

import time

from streamseg.core.events import FramePosition

# Probing and buffering delay a connection's first frame by up to this much.
_MAX_ARRIVAL_DELAY_SECONDS = 10.0


class StreamClock:
    def __init__(self) -> None:
        self._origin: float | None = None  # the monotonic time at video time 0
        self._last_frame: tuple[float, FramePosition] | None = None
        self._downtime: float | None = None

    @property
    def is_started(self) -> bool:
        return self._origin is not None

    def start(self, video_time: float) -> None:
        """Set the current video time, in seconds."""
        self._origin = time.monotonic() - video_time

    def resume(self, end: FramePosition) -> None:
        """Continue from a previous run's `end`, plus the wall-clock time since then, if `end` has a UTC."""
        if end.utc:
            self._downtime = round(max(0.0, time.time() - end.utc), 3)
            self.start(end.time + self._downtime)

    def take_downtime(self) -> float | None:
        """The seconds from the previous run's end to `resume`; None after the first call."""
        downtime, self._downtime = self._downtime, None
        return downtime

    def record_frame(self, timestamp: float | None, position: FramePosition) -> None:
        """Record the newest frame. `timestamp` is the source's, in seconds."""
        if timestamp is not None:
            self._last_frame = timestamp, position

    def get_reconnection_time(self, timestamp: float | None) -> float:
        """The video time of a new connection's first frame.

        It follows the source's `timestamp` if that advanced as the wall clock did, and otherwise this clock.
        """
        if timestamp is not None and self._last_frame:
            last_timestamp, last = self._last_frame
            step = timestamp - last_timestamp
            if step > 0 and last.utc and abs(step - (time.time() - last.utc)) <= _MAX_ARRIVAL_DELAY_SECONDS:
                return last.time + step
        return self.get_video_time()

    def get_video_time(self) -> float:
        """The current video time in seconds; 0 before `start`."""
        return 0.0 if self._origin is None else time.monotonic() - self._origin
