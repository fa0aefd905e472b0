"""Restricting samples to the `start` and `end` settings, exact to the frame."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import repeat
from typing import NamedTuple

from streamseg.core.settings import Settings
from streamseg.core.timecode import TimecodeFormat
from streamseg.errors import InputError
from streamseg.imaging.downscaling import FrameSample

_TIMESTAMP_TOLERANCE_SECONDS = 0.001  # Matroska rounds timestamps to milliseconds


class TimeRange(NamedTuple):
    """In seconds. `start` is included and `end` is excluded."""

    start: float
    end: float


def parse_time_range(settings: Settings, timecodes: TimecodeFormat) -> TimeRange:
    start, end = (
        default if value is None else timecodes.parse_position(value) - _TIMESTAMP_TOLERANCE_SECONDS
        for value, default in ((settings.start, 0.0), (settings.end, math.inf))
    )
    if end <= start:
        raise InputError(f"the end, {settings.end}, is not after the start, {settings.start}")
    return TimeRange(start, end)


class Trimmer:
    """Filters the samples of one source, in display order."""

    def __init__(self, time_range: TimeRange) -> None:
        self._start, self._end = time_range
        self.has_started = self.has_ended = False

    def trim_sample(self, sample: FrameSample) -> Iterator[FrameSample]:
        """Yield the frames of `sample` that are in the range. At least one frame precedes the end."""
        for part in self._split_at_bounds(sample):
            if self.has_started and part.position.time >= self._end:
                self.has_ended = True
                return
            if part.position.time >= self._start:
                is_first, self.has_started = not self.has_started, True
                yield part._replace(skipped=(), fetch=None) if is_first else part

    def _split_at_bounds(self, sample: FrameSample) -> list[FrameSample]:
        """Decode the skipped frames of a sample that crosses the start or the end, as separate samples."""
        time = sample.position.time
        if sample.skipped and (time >= self._end or (not self.has_started and 0 < self._start <= time)):
            images = (sample.fetch and sample.fetch()) or repeat(sample.image)
            return [
                *map(partial(FrameSample, timestamp=sample.timestamp), sample.skipped, images, strict=False),
                sample._replace(skipped=(), fetch=None),
            ]
        return [sample]
