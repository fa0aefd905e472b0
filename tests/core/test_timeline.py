import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamseg.core.timeline import Timeline


def assign_times(timestamps, **options):
    timeline = Timeline(0.04, **options)
    return [timeline.assign_position(timestamp).time for timestamp in timestamps]


@settings(derandomize=True)
@given(st.lists(st.none() | st.floats(-1e5, 1e5), min_size=1), st.booleans())
def test_time_starts_at_zero_and_strictly_increases(timestamps, spliceable):
    times = assign_times(timestamps, spliceable=spliceable)
    assert times[0] == 0
    assert times == sorted(set(times))


def test_splice_or_missing_timestamp_advances_one_period():
    assert assign_times([None, 7, 7.04, 2, 2.04, 900], spliceable=True) == pytest.approx(
        [0, 0.04, 0.08, 0.12, 0.16, 0.2]
    )


def test_long_gap_is_preserved_if_the_format_is_not_spliceable():
    assert assign_times([1, 61]) == [0, 60]


def test_swapped_timestamps_cause_no_drift():
    assert assign_times([(i ^ (i > 1)) * 0.04 for i in range(1001)])[-1] == pytest.approx(40, abs=0.05)
