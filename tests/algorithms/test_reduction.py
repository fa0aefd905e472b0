import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from streamseg import InputError
from streamseg.algorithms.reduction import RollingSegment, reduce, schedule
from tests.support import dtw_reference as reference

property_settings = settings(deadline=None, derandomize=True, database=None, max_examples=60)


def build_segment(samples, weights, capacity=32):
    segment = RollingSegment(capacity)
    for sample, weight in zip(samples, weights, strict=True):
        segment.add(sample, weight)
    return segment


@property_settings
@given(st.integers(1, 50), st.integers(1, 20), st.sampled_from([(), (5,), (2, 3)]))
def test_reduce_agrees_with_the_reference(length, regions, frame):
    sequence = np.random.default_rng(length).normal(size=(length, *frame))
    reduced = reduce(sequence, regions)
    assert reduced.dtype == np.float32
    assert_allclose(reduced, reference.reduce(sequence, regions), atol=1e-6)


def test_schedules_end_at_the_limit():
    assert list(schedule(18)) == [4, 8, 12, 16, 18]
    assert list(schedule(32, "doubling")) == [4, 8, 16, 32]
    assert list(schedule(9, start=2, step=3)) == [2, 5, 8, 9]
    assert list(schedule(3)) == [3]


@property_settings
@given(st.lists(st.integers(1, 9), min_size=1, max_size=32), st.integers(1, 12))
def test_rolling_is_exact_within_its_capacity(ticks, regions):
    samples = np.random.default_rng(0).normal(size=(len(ticks), 3))
    segment = build_segment(samples, np.divide(ticks, 25))
    assert segment.duration == pytest.approx(sum(ticks) / 25)
    assert_allclose(segment.reduced(regions), reference.reduce(samples, regions, ticks), atol=1e-6)


@pytest.mark.parametrize("length", [33, 100, 777, 5000])
def test_rolling_follows_a_long_uneven_sequence_in_constant_memory(length):
    ticks = np.random.default_rng(length).integers(1, 6, length)
    phase = ticks.cumsum() / ticks.sum()
    samples = np.column_stack([phase, np.sin(6 * phase)])
    segment = build_segment(samples, ticks)
    assert_allclose(segment.reduced(8), reference.reduce(samples, 8, ticks), atol=0.03)
    assert_allclose(segment.reduced(1), reference.reduce(samples, 1, ticks), atol=1e-6)
    assert len(pickle.dumps(segment)) < 2000


def test_frames_still_count_after_a_week():
    week, frames = 7 * 86_400, 2000
    segment = build_segment([[1.0]] * 64 + [[2.0]] * frames, [week / 64] * 64 + [0.04] * frames)
    assert segment.duration == pytest.approx(week + 80, abs=1e-4)
    assert segment.reduced(1)[0, 0] - 1 == pytest.approx(80 / (week + 80), rel=2e-3)


def test_a_zero_duration_sample_counts_only_if_there_is_no_other():
    segment = build_segment([[5.0]], [0])
    assert (segment.duration, segment.reduced(2).tolist()) == (0, [[5], [5]])
    segment.add([1.0], 0.04)
    assert_allclose(segment.reduced(2), 1)


@pytest.mark.parametrize(
    ("vector", "weight"), [([1, np.nan], 1), ([1], 1), ([1, 2], -1), ([1, 2], np.inf), ([1, 2], "1")]
)
def test_a_rejected_sample_changes_nothing(vector, weight):
    segment = build_segment([[3, 4]], [2])
    with pytest.raises(InputError):
        segment.add(vector, weight)
    assert (segment.duration, segment.reduced(1).tolist()) == (2, [[3, 4]])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: reduce([1, 2], 0), "regions"),
        (lambda: reduce([1, 2], 1.5), "regions"),
        (lambda: reduce([1, 2], 10**9), "at most"),
        (lambda: reduce([np.nan], 1), "NaN"),
        (lambda: reduce([1e300], 1), "too large"),
        (lambda: list(schedule(9, "tripling")), "growth"),
        (lambda: list(schedule(9, step=0)), "step"),
        (lambda: RollingSegment(0), "capacity"),
        (lambda: RollingSegment().reduced(4), "no samples"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
