"""SMPTE timecode, and parsing of the `start` and `end` settings."""

import re
from fractions import Fraction
from typing import NamedTuple

from streamseg.errors import InputError

_TIMECODE_PATTERN = re.compile(r"(\d{1,2})[:;]([0-5]\d)[:;]([0-5]\d)([:;])(\d{2,3})")
_CLOCK_TIME_PATTERN = re.compile(r"(?:(?:(\d+):)?(\d+):(?=[0-5]?\d(?!\d)))?(\d+\.?\d*|\.\d+)s?")
_STANDARD_RATES = [
    *(Fraction(rate * 1000, 1001) for rate in (24, 30, 60)),
    *map(Fraction, (24, 25, 30, 48, 50, 60)),
]


class TimecodeFormat(NamedTuple):
    """A stream's timecode: frame `rate`, drop-frame flag, and the frame count at time 0 (`origin`)."""

    rate: Fraction
    is_drop_frame: bool
    origin: int = 0

    @classmethod
    def from_rate(cls, rate: Fraction, start_timecode: str | None = None) -> TimecodeFormat:
        """29.97 and 59.94 fps use drop-frame timecode, unless `start_timecode` has no ";"."""
        is_drop_frame_rate = any(abs(rate - Fraction(nominal * 1000, 1001)) < 0.005 for nominal in (30, 60))
        if start_timecode is None or not _TIMECODE_PATTERN.fullmatch(start_timecode):
            return cls(rate, is_drop_frame_rate)
        timecode_format = cls(rate, is_drop_frame_rate and ";" in start_timecode)
        return timecode_format._replace(origin=timecode_format._parse_frame_count(start_timecode))

    def format(self, time: float) -> str:
        count = self.origin + round(time * float(self.rate))
        timebase, dropped = self._timebase, self._dropped_per_minute
        ten_minute_count, remainder = divmod(count, 600 * timebase - 9 * dropped)
        count += dropped * (9 * ten_minute_count + max(0, remainder - dropped) // (60 * timebase - dropped))
        seconds, frame = divmod(count, timebase)
        clock_time = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return f"{clock_time}{';' if self.is_drop_frame else ':'}{frame:02}"

    def parse_position(self, position: float | str) -> float:
        """Convert seconds, a clock time or a timecode to seconds from the start of the stream."""
        time = parse_clock_time(position)
        if time is None:
            if int(re.split("[:;]", str(position))[-1]) >= self._timebase:
                raise InputError(
                    f"the frames field of timecode {position} must be less than {self._timebase}"
                )
            time = float((self._parse_frame_count(str(position).strip()) - self.origin) / self.rate)
            if time < 0:
                raise InputError(f"timecode {position} is before the start timecode {self.format(0)}")
        return time

    @property
    def _timebase(self) -> int:
        return max(1, round(self.rate))

    @property
    def _dropped_per_minute(self) -> int:
        """Frame numbers skipped at the start of each minute, except every tenth minute."""
        return self._timebase // 15 if self.is_drop_frame else 0

    def _parse_frame_count(self, timecode: str) -> int:
        hours, minutes, seconds, frame = map(int, re.split("[:;]", timecode))
        minutes += 60 * hours
        return (
            (60 * minutes + seconds) * self._timebase
            + frame
            - self._dropped_per_minute * (minutes - minutes // 10)
        )


def format_clock_time(seconds: float) -> str:
    """Format `seconds` as HH:MM:SS.mmm."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def parse_clock_time(position: float | str) -> float | None:
    """Parse a number or [[H:]M:]S into seconds. Return None for a timecode, which needs a frame rate."""
    if not isinstance(position, str):
        return position
    if _TIMECODE_PATTERN.fullmatch(position.strip()):
        return None
    if parts := _CLOCK_TIME_PATTERN.fullmatch(position.strip()):
        return 3600 * int(parts[1] or 0) + 60 * int(parts[2] or 0) + float(parts[3])
    raise InputError(
        f"invalid position {position!r}: expected seconds (90.5), a time (1:30.5) or a timecode (00:01:30:12)"
    )


def round_frame_rate(measured: float) -> Fraction:
    """Return the nearest standard frame rate within 2% of `measured`, or else the nearest integer."""
    nearest = min(_STANDARD_RATES, key=lambda rate: abs(rate - measured))
    return nearest if abs(nearest - measured) < 0.02 * measured else Fraction(max(1, round(measured)))
