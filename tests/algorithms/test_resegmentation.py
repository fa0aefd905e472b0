"""`resegment`, through its public interface."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from threadpoolctl import threadpool_info, threadpool_limits

from streamseg.algorithms.cdms import CdmsParameters, resegment
from streamseg.errors import InputError
from tests.training.action_sequences import generate_performance

pytestmark = pytest.mark.filterwarnings("error")
each_seed = pytest.mark.parametrize("seed", range(3))


def generate_scenes(order=(0, 1, 0, 2), lengths=(50, 131, 25, 94), dims=60, noise=0.3, seed=0):
    rng, truth = np.random.default_rng(seed), np.repeat(order, lengths)
    return rng.normal(size=(max(order) + 1, dims))[truth] + rng.normal(0, noise, (len(truth), dims)), truth


def compute_run_lengths(labels):
    return np.diff([0, *np.flatnonzero(np.diff(labels)) + 1, len(labels)])


@each_seed
@pytest.mark.parametrize("count_given", [False, True])
@pytest.mark.parametrize(
    ("order", "lengths"),
    [
        ((0, 1, 0, 2), (50, 131, 25, 94)),
        ((0, 1, 0), (200, 16, 85)),
        ((0, 1, 2), (140, 149, 11)),
        ((0, 1, 2, 0, 3, 1), (40, 20, 70, 33, 90, 47)),
        ((0, 1), (9, 22)),
        ((0, 1) * 4, (40,) * 8),
        ((0, 1, 0), (2500, 100, 1300)),
    ],
)
def test_uneven_and_recurring_scenes_get_exact_boundaries(order, lengths, count_given, seed):
    features, truth = generate_scenes(order, lengths, seed=seed)
    np.testing.assert_array_equal(resegment(features, max(order) + 1 if count_given else None), truth)


@each_seed
def test_cross_faded_motions_get_different_labels(seed):
    rng, truth = np.random.default_rng(seed), np.repeat([0, 1, 0, 2], [90, 150, 60, 110])
    times = np.arange(len(truth))[:, None]
    poses = [
        rng.normal(size=40) + rng.normal(size=40) * np.sin(frequency * times + rng.uniform(0, 7, 40))
        for frequency in (0.3, 0.5, 0.2)
    ]
    weights = [np.convolve(truth == label, np.ones(11) / 11, "same")[:, None] for label in range(3)]
    features = sum(weight * pose for weight, pose in zip(weights, poses, strict=True)) / sum(weights)
    assert np.mean(resegment(features) == truth) > 0.95


@each_seed
@pytest.mark.parametrize("shape", [(300, 300), (40, 100), (300, 3), (1500, 20), (200, 1)])
@pytest.mark.parametrize("kind", ["noise", "cycle", "drift"])
def test_one_activity_is_one_segment(kind, shape, seed):
    rng, times = np.random.default_rng(seed), np.arange(shape[0])[:, None]
    signal = {
        "noise": 0,
        "cycle": 5 * np.sin(2 * np.pi * times / min(30, shape[0] / 6) + rng.uniform(0, 7, shape[1])),
        "drift": 20 * times / shape[0] * rng.normal(size=shape[1]),
    }[kind]
    assert not resegment(signal + rng.normal(size=shape)).any()


@each_seed
def test_slow_periodic_motion_is_not_split_into_phases(seed):
    rng = np.random.default_rng(seed)
    phase = np.cumsum(rng.normal(2 * np.pi / 130, 0.02, (700, 1)), axis=0)
    joints = sum(np.sin(harmonic * phase + rng.uniform(0, 7, 6)) / harmonic for harmonic in (1, 2, 3))
    assert not resegment(joints + rng.normal(0, 0.02, joints.shape)).any()


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e300, 0), (-1, 1e6)])
def test_scale_and_offset_do_not_matter(scale, offset):
    features, truth = generate_scenes()
    np.testing.assert_array_equal(resegment(features * scale + offset), truth)


def test_changes_below_least_change_are_ignored():
    features, truth = generate_scenes(noise=0.01)
    features[truth == 2] = features[truth == 0].mean(axis=0) + 0.5
    distance = 0.5 * np.sqrt(features.shape[1])
    np.testing.assert_array_equal(resegment(features, least_change=0.9 * distance), truth)
    np.testing.assert_array_equal(resegment(features, least_change=1.1 * distance), truth % 2)


def test_a_few_rows_can_be_grouped():
    features, truth = generate_scenes((0, 1, 0), (4, 3, 5), noise=0.1)
    np.testing.assert_array_equal(resegment(features, shortest=1), truth)


def test_the_model_works_with_only_source_frames():
    features, truth = generate_scenes()
    paper = CdmsParameters(own_rows=0, model_share=1)
    halves = [(features[:150], truth[:150]), (features[150:].tolist(), [f"act {n}" for n in truth[150:]])]
    for source in ((features[::5], truth[::5]), halves):
        np.testing.assert_array_equal(resegment(features, source=source, parameters=paper), truth)
    # A one-frame source gives every frame the same code, which shows that the source is used.
    assert not resegment(features, source=(features[:1], truth[:1]), parameters=paper).any()


def test_an_unrelated_source_does_not_hide_new_activities():
    features, truth = generate_scenes()
    np.testing.assert_array_equal(resegment(features, source=generate_scenes(seed=9)), truth)


@pytest.mark.parametrize(
    "changes",
    [{"layers": (8,)}, {"model_share": 1}]
    + [
        {name: 0}
        for name in (
            "consistency",
            "diversity",
            "temporal",
            "sparse_error",
            "pretraining",
            "model_share",
            "rest",
        )
    ],
)
def test_each_term_can_be_disabled(changes):
    features, truth = generate_scenes()
    np.testing.assert_array_equal(resegment(features, parameters=CdmsParameters(**changes)), truth)


def test_concurrent_calls_agree_and_restore_the_blas_thread_limit():
    features = np.random.default_rng(0).normal(size=(300, 30)).cumsum(axis=0)
    original, expected = features.copy(), resegment(features)
    with threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        before = threadpool_info()
        assert all(np.array_equal(labels, expected) for labels in pool.map(resegment, [features] * 6))
        assert threadpool_info() == before
    np.testing.assert_array_equal(features, original)


def test_memory_is_linear():
    def measure_peak_memory(frames):
        features, _ = generate_scenes(np.arange(frames // 100) % 5, 100)
        tracemalloc.start()
        resegment(features)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    resegment(generate_scenes()[0])
    assert measure_peak_memory(10_000) < 12 * measure_peak_memory(1000)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_any_finite_input_gets_valid_labels(data):
    shape = data.draw(st.tuples(st.integers(1, 130), st.integers(1, 4)))
    features = data.draw(arrays(float, shape, elements=st.floats(allow_nan=False, allow_infinity=False)))
    clusters, shortest = data.draw(st.none() | st.integers(1, shape[0])), data.draw(st.integers(1, 40))
    labels = resegment(features, clusters, shortest=shortest)
    assert labels.shape == shape[:1]
    assert list(dict.fromkeys(labels)) == list(range(labels.max() + 1))
    assert compute_run_lengths(labels).min() >= min(shortest, shape[0] // (clusters or 1))
    if clusters and np.ptp(features / 2, axis=0).any():
        assert labels.max() + 1 == clusters


@pytest.mark.parametrize(
    ("features", "frames"), [([], 0), (np.empty((0, 5)), 0), ([[1, 2]], 1), (np.full((99, 3), 0.1), 99)]
)
def test_trivial_input_is_one_segment(features, frames):
    labels = resegment(features)
    assert labels.dtype == np.int64
    assert labels.tolist() == [0] * frames


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"features": [[1.0], [np.nan]]}, "row 1 holds NaN"),
        ({"features": [1, 2, 3]}, r"shape \(frames, dims\)"),
        ({"features": [[1, 2], [3]]}, r"shape \(frames, dims\)"),
        ({"features": np.empty((4, 0))}, r"shape \(frames, dims\)"),
        ({"features": [["a"]]}, "real numbers"),
        ({"clusters": 5}, "5 clusters from 4 frames"),
        ({"clusters": 0}, "clusters must be"),
        ({"clusters": 2.5}, "clusters must be"),
        ({"shortest": 0}, "shortest must be"),
        ({"least_change": np.nan}, "least_change must be"),
        ({"source": (np.eye(3), [0, 1, 2])}, "3 dims but the features have 4"),
        ({"source": (np.eye(4), [0, 1])}, "4 frames but labels"),
        ({"source": np.eye(4)}, "pair"),
        ({"source": (np.full((1, 4), np.inf), [0])}, "source features must be finite"),
        ({"shortest": 1, "parameters": CdmsParameters(own_rows=0)}, "a source must be given"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        resegment(**{"features": np.eye(4), **arguments})


@pytest.mark.parametrize("changes", [{"temporal": -1}, {"model_share": 2}, {"layers": ()}, {"iterations": 0}])
def test_bad_parameters_name_their_cause(changes):
    with pytest.raises(InputError, match=next(iter(changes))):
        CdmsParameters(**changes)


@each_seed
def test_a_large_change_between_drifting_scenes_is_detected(seed):
    features, _ = generate_scenes((0, 1, 0), (20, 15, 20), dims=384, noise=0, seed=seed)
    drift = np.random.default_rng(seed).normal(0, 0.07, features.shape).cumsum(axis=0)
    assert {20, 35} <= set(compute_run_lengths(resegment(features + drift)).cumsum())


@pytest.mark.parametrize("seed", [0, 7, 67])
def test_two_quick_gestures_are_not_one_trend(seed):
    features, labels = generate_performance(np.random.default_rng(seed), action_count=2)
    assert np.mean(resegment(features[::2]) == labels[::2]) > 0.9
