"""How a video stream's timestamps and frame rate are interpreted."""

from fractions import Fraction
from typing import NamedTuple

from av.video.stream import VideoStream

_FALLBACK_RATE = Fraction(25)
_MAX_RATE = 1000


class StreamTiming(NamedTuple):
    """Times are in seconds. Unlike the stream, this stays valid after the container is closed."""

    time_base: float
    start_time: float
    frame_period: float
    uses_dts: bool
    """Whether frames are timed by their decoding timestamps. AVI stores no presentation timestamps."""


def read_stream_timing(stream: VideoStream) -> StreamTiming:
    time_base = float(stream.time_base)
    return StreamTiming(
        time_base,
        start_time=(stream.start_time or 0) * time_base,
        frame_period=float(1 / read_frame_rate(stream)),
        uses_dts=stream.container.format.name == "avi",
    )


def read_frame_rate(stream: VideoStream) -> Fraction:
    for rate in (stream.guessed_rate, stream.average_rate):
        if rate and 0 < rate <= _MAX_RATE:
            return Fraction(rate.numerator, rate.denominator)
    return _FALLBACK_RATE
