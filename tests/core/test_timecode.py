from fractions import Fraction

import pytest

from streamseg import InputError
from streamseg.core.timecode import TimecodeFormat, parse_clock_time

NTSC = Fraction(30000, 1001)


def iter_timecodes(timebase, dropped, minutes):
    """Reference implementation: enumerate every timecode in order, as SMPTE 12M defines them."""
    for minute in range(minutes):
        for second in range(60):
            for frame in range(dropped if minute % 10 and not second else 0, timebase):
                yield f"00:{minute:02}:{second:02}{';' if dropped else ':'}{frame:02}"


@pytest.mark.parametrize(
    ("rate", "timebase", "dropped"),
    [(Fraction(25), 25, 0), (Fraction(24000, 1001), 24, 0), (NTSC, 30, 2), (2 * NTSC, 60, 4)],
)
def test_timecodes_match_the_reference_and_round_trip(rate, timebase, dropped):
    timecode_format = TimecodeFormat.from_rate(rate)
    for frame, timecode in enumerate(iter_timecodes(timebase, dropped, 12)):
        if frame % 97 == 0 or timecode[6:8] == "00":
            assert timecode_format.format(float(frame / rate)) == timecode
            assert round(timecode_format.parse_position(timecode) * rate) == frame


def test_start_timecode_sets_the_origin_and_drop_frame_flag():
    assert TimecodeFormat.from_rate(NTSC, "10:00:00:00").format(float(1800 / NTSC)) == "10:01:00:00"
    assert TimecodeFormat.from_rate(NTSC, "10:00:00;00").format(float(1800 / NTSC)) == "10:01:00;02"
    assert TimecodeFormat.from_rate(Fraction(25), "23:59:59:24").format(0.04) == "00:00:00:00"
    assert TimecodeFormat.from_rate(Fraction(25), "invalid").format(1) == "00:00:01:00"


@pytest.mark.parametrize(
    ("text", "seconds"), [("90.5", 90.5), (" 90s ", 90), ("1:30.5", 90.5), ("01:00:02", 3602)]
)
def test_clock_time_is_parsed_to_seconds(text, seconds):
    assert parse_clock_time(text) == seconds


@pytest.mark.parametrize("text", ["", "-3", "soon", "1:75", "1,5", "nan", "01:00:00:25", "00:59:00:00"])
def test_invalid_position_is_rejected(text):
    with pytest.raises(InputError):
        TimecodeFormat.from_rate(Fraction(25), "01:00:00:00").parse_position(text)
