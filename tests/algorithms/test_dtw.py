import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamseg import InputError, dtw
from tests.support import dtw_reference as reference

property_settings = settings(deadline=None, derandomize=True, database=None, max_examples=60)
series = st.lists(st.integers(-50, 50), min_size=1, max_size=6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("frame", [(), (1,), (3,), (257,), (5, 7)])
def test_agrees_with_the_reference(frame, dtype):
    random = np.random.default_rng(0)
    for lengths in [(1, 1), (1, 6), (2, 2), (3, 2), (4, 4), (5, 9), (23, 14)]:
        a, b = (random.normal(size=(length, *frame)).astype(dtype) for length in lengths)
        assert dtw(a, b) == pytest.approx(reference.compute_dtw(a, b), rel=20 * float(np.finfo(dtype).eps))


@property_settings
@given(series, series)
def test_is_symmetric_and_the_minimum_over_all_paths(a, b):
    assert dtw(a, b) == dtw(b, a) == reference.compute_brute_force_dtw(a, b)


@property_settings
@given(series, st.integers(1, 4))
def test_a_slowed_copy_is_at_distance_zero(a, slowdown):
    assert dtw(a, np.repeat(a, slowdown)) == 0


@pytest.mark.parametrize(
    ("dtype", "offset", "noise"),
    [(np.float32, 0, 1e-5), (np.float32, 1e4, 1e-2), (np.float64, 0, 1e-12), (np.float64, 1e12, 1e-2)],
)
def test_nearly_equal_frames_on_a_large_offset(dtype, offset, noise):
    random = np.random.default_rng(1)
    a = (offset + random.normal(size=(12, 256))).astype(dtype)
    b = (a + noise * random.normal(size=a.shape)).astype(dtype)
    assert dtw(a, b) == pytest.approx(reference.compute_dtw(a, b), rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.float32, 1e-30), (np.float32, 1e30), (np.float64, 1e-200), (np.float64, 1e200)]
)
def test_squares_may_leave_the_range_of_the_type(dtype, scale):
    a, b = np.random.default_rng(2).normal(size=(2, 9, 4))
    distance = dtw((a * scale).astype(dtype), (b * scale).astype(dtype))
    assert distance / scale == pytest.approx(reference.compute_dtw(a, b), rel=1e-5)


def test_takes_bytes_and_views_and_read_only_arrays():
    frames = np.random.default_rng(3).integers(0, 256, (10, 4, 6, 3), np.uint8)
    read_only = frames.astype(np.float32)
    read_only.flags.writeable = False
    expected = pytest.approx(reference.compute_dtw(frames, frames[::-2]), rel=1e-6)
    assert dtw(frames, frames[::-2]) == expected
    assert dtw(read_only, read_only[::-2]) == expected


def test_reversal_costs_more_than_a_speed_change():
    def generate_pan(frames):
        return np.sin(np.linspace(0, 2, frames)[:, None] + np.arange(32))

    assert dtw(generate_pan(40), generate_pan(40)[::-1]) > 10 * dtw(generate_pan(40), generate_pan(65))


def test_normalized_distance_of_constants_is_euclidean():
    assert dtw([[0, 0]] * 3, [[3, 4]] * 11, normalize=True) == 5


def test_memory_is_linear():
    ramp = np.arange(5000.0)
    dtw(ramp[:2], ramp[:3])  # compiling allocates too
    tracemalloc.start()
    distance = dtw(ramp, ramp + 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert distance == 2
    assert peak < 5_000_000


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dims", [1, 3])
def test_a_non_finite_value_is_rejected_at_any_index(bad, dims):
    for length, other in np.ndindex(10, 6):
        for position in range(length):
            a = np.ones((length, dims))
            a[position, -1] = bad
            with pytest.raises(InputError, match="NaN or infinity"):
                dtw(a, np.zeros((other + 1, dims)))


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        ([], [1], "a is empty"),
        ([1], 2, "single number"),
        (["x"], [1], "real numbers"),
        ([1j], [1], "real numbers"),
        ([[1, 2], [3]], [1], "one shape"),
        (np.ma.array([1, 2], mask=[0, 1]), [1], "masked"),
        (np.ones((2, 3, 4)), np.ones((2, 4, 3)), "differ in shape"),
        (np.ones(10**6), np.ones(10**6), "too long"),
        ([1e308] * 3, [-1e308], "too large"),
    ],
)
def test_bad_input_names_its_cause(a, b, cause):
    with pytest.raises(InputError, match=cause):
        dtw(a, b)
