"""The values of --since and --until."""

import time
from datetime import datetime

import pytest

from streamseg.cli.time_range import parse_time_range
from streamseg.errors import UsageError


@pytest.fixture(autouse=True)
def set_time_zone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def to_timestamp(text):
    return datetime.fromisoformat(f"2027-{text}").timestamp()


@pytest.mark.parametrize(
    ("now", "since", "until", "expected_start", "expected_end"),
    [
        ("01-10 09:00", "02:00", "04:00", "01-10 02:00", "01-10 04:00"),
        ("01-10 03:00", "02:00", "04:00", "01-10 02:00", "01-10 04:00"),
        ("01-10 01:00", "2:00", "4 AM", "01-09 02:00", "01-09 04:00"),
        ("01-10 09:00", "10 p.m.", "06:00", "01-09 22:00", "01-10 06:00"),
        ("01-10 09:00", "12am", "24:00", "01-10 00:00", "01-11 00:00"),
        ("01-10 09:00", "02:00Z", "now", "01-10 03:00", "01-10 09:00"),
        ("01-10 09:00", "yesterday 22:00", "1:30", "01-09 22:00", "01-10 01:30"),
        ("01-10 09:00", "02:00", "2027/1/5, 4:00", "01-05 02:00", "01-05 04:00"),
        ("01-10 09:00", "2 hours ago", "90m", "01-10 07:00", "01-10 07:30"),
        ("01-10 09:00", "2027-01-05", "20270106T0800Z", "01-05 00:00", "01-06 09:00"),
        ("01-10 09:00", "5 Jan 2027 2am", "January 6, 2027", "01-05 02:00", "01-06 00:00"),
        ("03-28 09:00", "22:00", "06:00", "03-27 22:00+01:00", "03-28 06:00+02:00"),
        ("10-31 09:00", "02:10", "02:50", "10-31 02:10+02:00", "10-31 02:50+01:00"),
    ],
)
def test_range_is_the_most_recent_in_local_time(now, since, until, expected_start, expected_end):
    expected = to_timestamp(expected_start), to_timestamp(expected_end)
    assert parse_time_range(since, until, to_timestamp(now)) == expected


def test_until_alone_is_in_the_past():
    assert parse_time_range(None, "22:00", to_timestamp("01-10 09:00")) == (0, to_timestamp("01-09 22:00"))


@pytest.mark.parametrize("text", ["", "2", "25:00", "13pm", "01/02/2027", "2.30", "2027-02-30", "3 months"])
def test_ambiguous_or_invalid_time_is_rejected(text):
    with pytest.raises(UsageError, match="invalid --since"):
        parse_time_range(text, None, to_timestamp("01-10 09:00"))


def test_reversed_range_is_rejected():
    with pytest.raises(UsageError, match="not before"):
        parse_time_range("1h", "2h", to_timestamp("01-10 09:00"))
