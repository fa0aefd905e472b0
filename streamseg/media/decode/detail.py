"""Selecting the frames that get an `AnalysisImage.detail`."""

import math

from streamseg.imaging.downscaling import DetailRequest
from streamseg.imaging.source_frame import SourceFrameRequest
from streamseg.media.demux.timing import StreamTiming

_TOLERANCE_SECONDS = 1e-6  # floating-point error must not move a frame into the previous interval


class DetailSelector:
    """Selects the first frame of each interval. Intervals are counted from the stream's start time.

    They are fixed in source time, so decoders that each read a different GOP agree on them.
    """

    def __init__(self, request: DetailRequest, timing: StreamTiming) -> None:
        self.request = request
        self._origin, self._frame_period = timing.start_time, timing.frame_period
        self._time = -self._frame_period
        self._interval_index: int | None = None

    def select_frame(self, timestamp: float | None, skipped_count: int = 0) -> bool:
        """Advance to the next frame, and return whether it is in another interval than the previous one.

        Without a `timestamp`, time advances by one frame period, plus one for each skipped frame.
        """
        if timestamp is None:
            self._time += (1 + skipped_count) * self._frame_period
        else:
            self._time = timestamp - self._origin
        if self.request.interval <= 0:
            return True
        previous_index = self._interval_index
        self._interval_index = math.floor((self._time + _TOLERANCE_SECONDS) / self.request.interval)
        return self._interval_index != previous_index


def create_source_frame_selector(
    request: SourceFrameRequest | None, timing: StreamTiming
) -> DetailSelector | None:
    return request and DetailSelector(DetailRequest(0, 0, request.interval), timing)
