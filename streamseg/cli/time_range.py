"""Parses the values of `--since` and `--until`."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from unicodedata import normalize

from streamseg.errors import UsageError

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGE_PATTERN = re.compile(
    r"(\d{1,9}(?:\.\d+)?) ?([smhdw]|(?:sec|second|min|minute|hr|hour|day|week)s?)(?: ago)?"
)
_DATE_PATTERN = re.compile(r"(?:(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(today|yesterday))(?:(?:,? |t)(.+))?")
_CLOCK_PATTERN = re.compile(
    r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)? ?(?:([ap])\.?m\.?)? ?(z|utc|[+-]\d\d(?::?\d\d)?)?"
)


def parse_time_range(since: str | None, until: str | None, now: float) -> tuple[float, float]:
    """Return Unix seconds. A time of day selects the most recent such range that has begun."""
    start = 0.0 if since is None else _parse_option("--since", since, now)
    end = math.inf if until is None else _parse_option("--until", until, now)
    if isinstance(start, time):
        limit = now if isinstance(end, time) else min(now, end)
        start = max(min(times) for times in _list_occurrences(start, limit) if min(times) < limit)
    if isinstance(end, time) and since is None:
        end = max(max(times) for times in _list_occurrences(end, now) if min(times) <= now)
    elif isinstance(end, time):
        end = min(max(times) for times in _list_occurrences(end, start) if min(times) > start)
    if since is not None and start >= end:
        raise UsageError(f"--since {since!r} is not before --until {until!r}")
    return start, end


def _list_occurrences(clock: time, timestamp: float) -> list[list[float]]:
    """The Unix times of `clock` on the days around `timestamp`. Each day's two differ in a repeated hour."""
    day = datetime.fromtimestamp(timestamp, clock.tzinfo).date()
    return [
        [datetime.combine(day + timedelta(days), clock.replace(fold=fold)).timestamp() for fold in (0, 1)]
        for days in (-1, 0, 1)
    ]


def _parse_option(option: str, text: str, now: float) -> float | time:
    try:
        value = _parse_time(" ".join(normalize("NFKC", text).lower().split()), now)
    except ValueError, OverflowError:
        raise UsageError(
            f"invalid {option} {text[:40]!r}: expected a time of day (02:00), an age (90m), "
            "or a date with the year first (2027-01-31 08:00)"
        ) from None
    return value if isinstance(value, time) else min(max(0.0, value), 1e11)


def _parse_time(text: str, now: float) -> float | time:
    if text == "now":
        return now
    if age := _AGE_PATTERN.fullmatch(text):
        return now - float(age[1]) * _SECONDS_PER_UNIT[age[2][0]]
    if re.fullmatch(r"\d{9,11}(\.\d+)?", text):
        return float(text)
    if re.fullmatch(r"\d{13}", text):
        return int(text) / 1000
    if (clock := _parse_clock(text)) is not None:
        return clock
    parts = _DATE_PATTERN.fullmatch(_convert_month_name(text))
    if parts and (clock := _parse_clock(parts[5] or "0:00")) is not None:
        if parts[4]:
            day = date.fromtimestamp(now) - timedelta(parts[4] == "yesterday")
        else:
            day = date(*map(int, parts.group(1, 2, 3)))
        return datetime.combine(day + timedelta((parts[5] or "").startswith("24:")), clock).timestamp()
    return datetime.fromisoformat(text.upper()).timestamp()


def _convert_month_name(text: str) -> str:
    """Rewrite a leading "5 jan 2027" or "january 5, 2027" with the year first."""
    words = text.replace(",", " ").split()
    for date_format in ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"):
        with suppress(ValueError):
            return " ".join([date.strptime(" ".join(words[:3]), date_format).isoformat(), *words[3:]])
    return text


def _parse_clock(text: str) -> time | None:
    """Return None unless `text` has minutes, "am" or "pm": a bare number could also be an age."""
    parts = _CLOCK_PATTERN.fullmatch(text)
    if not parts or not (parts[2] or parts[3]):
        return None
    hour = int(parts[1])
    if parts[3]:
        if not 1 <= hour <= 12:
            raise ValueError(f"hour {hour} is not in the 12-hour clock")
        hour = hour % 12 + (12 if parts[3] == "p" else 0)
    zone = "Z" if parts[4] in ("z", "utc") else parts[4] or ""
    return time.fromisoformat(f"{hour:02}{parts[2] or ':00'}{zone}")
