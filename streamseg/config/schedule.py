"""A weekly schedule of local clock times, such as "Mon-Fri 18:00-07:00", in a named time zone."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import count
from typing import NamedTuple
lazy from zoneinfo import ZoneInfo, available_timezones

from streamseg.config.validation import find_closest_match, prefix_errors, redact_key
from streamseg.errors import UsageError

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MINUTES_PER_DAY = 24 * 60
_RANGE_PATTERN = re.compile(r"(?P<days>[a-z ,-]*?) ?(?:(?P<start>\d\d?:\d\d)-(?P<end>\d\d?:\d\d))?")


class Schedule(NamedTuple):
    minutes: frozenset[int]
    """The active minutes of the week by the local clock; 0 is Monday 00:00."""
    timezone: ZoneInfo

    def is_active(self, unix_time: float) -> bool:
        local = datetime.fromtimestamp(unix_time, self.timezone)
        return local.weekday() * _MINUTES_PER_DAY + local.hour * 60 + local.minute in self.minutes


@lru_cache(maxsize=1024)  # polled with the same arguments while a start is deferred
def find_next_active_time(schedule: Schedule, unix_time: float) -> float:
    """Return the first active time from `unix_time` on. Stepping in UTC handles daylight saving."""
    if schedule.is_active(unix_time):
        return unix_time
    return next(filter(schedule.is_active, count(int(unix_time // 60 + 1) * 60, 60)))


def parse_schedule(ranges: Sequence[str], timezone: ZoneInfo) -> Schedule:
    minutes: set[int] = set()
    for text in ranges:
        with prefix_errors(repr(text[:60])):
            minutes.update(_iter_range_minutes(text))
    return Schedule(frozenset(minutes), timezone)


def parse_timezone(name: object) -> ZoneInfo:
    names = {known.lower(): known for known in available_timezones()}
    if known := names.get(str(name).strip().lower()):
        return ZoneInfo(known)
    suggestion = find_closest_match(str(name), names)
    hint = f"did you mean {names[suggestion]}?" if suggestion else "such as Europe/Berlin"
    raise UsageError(f"expected an IANA time zone name{'; ' if suggestion else ', '}{hint}")


def _iter_range_minutes(text: str) -> Iterator[int]:
    normalized = re.sub(" ?[-\N{EN DASH}\N{EM DASH}] ?", "-", " ".join(text.lower().split()))
    if not normalized or not (match := _RANGE_PATTERN.fullmatch(normalized)):
        raise UsageError('expected days, a 24-hour range or both, such as "Mon-Fri 18:00-07:00"')
    start, end = _parse_minute(match["start"] or "00:00"), _parse_minute(match["end"] or "24:00")
    if start == _MINUTES_PER_DAY:
        raise UsageError("a range cannot start at 24:00; use 00:00 of the next day")
    if end <= start:
        end += _MINUTES_PER_DAY
    for day in _iter_days(match["days"] or "mon-sun"):
        for minute in range(start, end):
            yield (day * _MINUTES_PER_DAY + minute) % (7 * _MINUTES_PER_DAY)


def _parse_minute(text: str) -> int:
    hour, minute = map(int, text.split(":"))
    if minute > 59 or hour * 60 + minute > _MINUTES_PER_DAY:
        raise UsageError(f"{text} is not a time from 00:00 to 24:00")
    return hour * 60 + minute


def _iter_days(text: str) -> Iterator[int]:
    for part in re.split("[ ,]+", text.strip(" ,")):
        first_name, separator, last_name = part.partition("-")
        first, last = _parse_day(first_name), _parse_day(last_name if separator else first_name)
        yield from range(first, first + (last - first) % 7 + 1)


def _parse_day(name: str) -> int:
    for index, day_name in enumerate(_DAY_NAMES):
        if len(name) >= 2 and day_name.startswith(name):
            return index
    raise UsageError(f"{redact_key(name)!r} is not a day; expected Mon, Tue, Wed, Thu, Fri, Sat or Sun")
