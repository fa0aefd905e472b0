"""The rule keys of a sink's table, and weekly schedules."""

from datetime import datetime

import pytest

from streamseg.config.loading import load_configuration
from streamseg.config.rules import pop_rules
from streamseg.config.schedule import find_next_active_time
from streamseg.errors import UsageError


def parse_time(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("text", "time", "expected"),
    [
        ("Mon-Fri 18:00-07:00", "2027-01-09T06:59:59+01", "2027-01-09T06:59:59+01"),
        ("Mon-Fri 18:00-07:00", "2027-01-09T07:00+01", "2027-01-11T18:00+01"),
        (" sunday  22:00 \N{EN DASH} 6:00", "2027-01-11T05:00+01", "2027-01-11T05:00+01"),
        ("Fri-Mon", "2027-01-12T00:00+01", "2027-01-15T00:00+01"),
        ("Tue, Sat 08:00-08:00", "2027-01-10T07:59+01", "2027-01-10T07:59+01"),
        ("02:30-04:00", "2027-03-28T01:00:30+01", "2027-03-28T03:00+02"),  # 02:30 is skipped
        ("02:00-02:30", "2027-10-31T02:30+02", "2027-10-31T02:00+01"),  # 02:00 is repeated
    ],
)
def test_next_active_time_follows_the_local_clock(text, time, expected):
    schedule = pop_rules({"schedule": text, "timezone": "europe/berlin"}).schedule
    assert find_next_active_time(schedule, parse_time(time)) == parse_time(expected)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("cooldown = -1", "cooldown: expected a number of seconds"),
        ('cooldown = "5m"', "without quotes or a unit"),
        ("cooldown = true", "cooldown: expected a number of seconds"),
        ('schedule = "Mon"', "schedule needs a timezone"),
        ('timezone = "UTC"', "timezone needs a schedule"),
        ('schedule = "Mon"\ntimezone = "Europe/Berln"', "did you mean Europe/Berlin"),
        ('schedule = []\ntimezone = "UTC"', "schedule: expected a list of ranges"),
        ('schedule = ""\ntimezone = "UTC"', "expected days, a 24-hour range"),
        ('schedule = "6pm-7am"\ntimezone = "UTC"', "'6pm-7am': expected days, a 24-hour range"),
        ('schedule = "Mon-Fry"\ntimezone = "UTC"', "'fry' is not a day"),
        ('schedule = "18:00-25:00"\ntimezone = "UTC"', "25:00 is not a time"),
        ('zones = "gates"', "zones: no stream has 'gates'; did you mean gate?"),
        ('conditions = "coverd"', "did you mean covered?"),
        ("always_armed = 3", "always_armed: expected a list"),
    ],
)
def test_bad_rule_is_named(tmp_path, lines, cause):
    (path := tmp_path / "c.toml").write_text(
        '[streams.door]\nsource = "a.mp4"\nzones.gate.polygon = [[0, 0], [1, 0], [1, 1]]\n'
        f"[sinks.mqtt]\n{lines}"
    )
    with pytest.raises(UsageError, match=r"sinks\.mqtt: ") as error:
        load_configuration(path)
    assert cause in str(error.value) and "\n" not in str(error.value)
