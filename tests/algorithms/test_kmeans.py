import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from streamseg import HarmonicKMeans, InputError
from tests.support import dtw_reference as reference

TRUTH = np.arange(30) % 3


def generate_gestures(seed=0):
    """Ramps up, ramps down and triangles with equal means, random lengths and non-uniform speeds."""
    random = np.random.default_rng(seed)
    shapes = [lambda t: t, lambda t: 1 - t, lambda t: 1 - abs(2 * t - 1)]
    times = [np.linspace(0, 1, random.integers(10, 90)) ** random.uniform(0.6, 1.6) for _ in TRUTH]
    return [shapes[kind](t) + random.normal(0, 0.03, len(t)) for kind, t in zip(TRUTH, times, strict=True)]


def is_same_partition(labels, truth):
    return np.array_equal(labels[:, None] == labels, truth[:, None] == truth)


@pytest.mark.parametrize("averaging", ["region", "path"])
@pytest.mark.parametrize(
    ("weighting", "power", "outer", "inner"),
    [("paper", "auto", 4, 2), ("paper", 3, 3, 2), ("zhang", 2, 4, 2), ("zhang", 3.5, 5.5, 3.5)],
)
def test_updates_agree_with_the_reference(weighting, power, outer, inner, averaging):
    random = np.random.default_rng(0)
    sequences, start = random.normal(size=(12, 6, 4)), random.normal(size=(3, 6, 4))
    model = HarmonicKMeans(3, weighting=weighting, power=power, averaging=averaging, init=start)
    model.set_params(max_iter=2, tol=0).fit(sequences)
    expected = start
    for _ in range(2):
        expected = reference.update_centroids(sequences, expected, outer, inner, averaging == "path")
    assert_allclose(model.cluster_centers_, expected, atol=1e-4)
    table = reference.compute_distance_matrix(sequences, expected)
    assert_allclose(model.transform(sequences), table, rtol=1e-3)
    assert model.inertia_ == pytest.approx(table.min(axis=1).sum(), rel=1e-3)
    weights = table**-2
    assert_allclose(model.predict_proba(sequences), weights / weights.sum(axis=1, keepdims=True), atol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_finds_shapes_of_any_length_from_any_seed(seed):
    model = HarmonicKMeans(3, random_state=seed)
    labels = model.fit_predict(generate_gestures())
    assert is_same_partition(labels, TRUTH)
    assert_array_equal(model.predict(generate_gestures(seed + 1)), labels)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("noise", [0.5, 2.0])
def test_centroids_stay_apart_in_high_dimensions(seed, noise):
    random = np.random.default_rng(seed)
    truth = np.arange(10).repeat(np.arange(6, 26, 2))
    centres = random.normal(size=(10, 1, 18, 18))
    sequences = centres[truth] + noise * random.normal(size=(len(truth), 4, 18, 18))
    model = HarmonicKMeans(10).fit(sequences)
    assert model.cluster_centers_.shape == (10, 4, 18, 18)
    assert is_same_partition(model.labels_, truth)
    assert model.cluster_centers_.std(axis=0).mean() > 0.8 * centres.std(axis=0).mean()


@pytest.mark.parametrize(("scale", "offset"), [(1e-40, 0), (1e40, 0), (1, 1e10)])
def test_scale_and_offset_do_not_matter(scale, offset):
    assert is_same_partition(
        HarmonicKMeans(3).fit_predict([x * scale + offset for x in generate_gestures()]), TRUTH
    )


def test_a_warm_refit_keeps_the_order_of_the_centroids():
    first = HarmonicKMeans(3).fit(generate_gestures())
    start = first.cluster_centers_[::-1].copy()
    assert_array_equal(HarmonicKMeans(3, init=start).fit_predict(generate_gestures(1)), 2 - first.labels_)
    assert_array_equal(start, first.cluster_centers_[::-1])


def test_a_warm_refit_keeps_the_centroid_of_an_empty_cluster():
    first = HarmonicKMeans(3).fit(generate_gestures())
    rises_and_falls = [x for x, kind in zip(generate_gestures(1), TRUTH, strict=True) if kind != 2]
    refit = HarmonicKMeans(3, init=first.cluster_centers_).fit(rises_and_falls)
    assert_allclose(
        refit.cluster_centers_[first.labels_[2]], first.cluster_centers_[first.labels_[2]], atol=1e-6
    )
    assert_array_equal(refit.predict(generate_gestures()), first.labels_)


def test_a_copy_gives_the_same_result():
    model = HarmonicKMeans(4, regions=9).fit(generate_gestures())
    copy = HarmonicKMeans(**model.get_params()).fit(iter(generate_gestures()))
    assert_array_equal(copy.cluster_centers_, model.cluster_centers_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(generate_gestures()), model.labels_)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(deadline=None, derandomize=True, database=None, max_examples=80)
@given(
    st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=4), min_size=3, max_size=8),
    st.integers(1, 3),
    st.sampled_from([{}, {"power": 60}, {"weighting": "paper"}, {"weighting": "paper", "power": 9}]),
)
def test_duplicates_and_zero_distances_are_safe(sequences, count, params):
    model = HarmonicKMeans(count, **params).fit(sequences)
    assert -1e-6 <= model.cluster_centers_.min() <= model.cluster_centers_.max() <= 2 + 1e-6
    assert_allclose(model.predict_proba(sequences).sum(axis=1), 1)
    assert_array_equal(model.predict(sequences), model.labels_)


@pytest.mark.parametrize(
    ("params", "sequences", "cause"),
    [
        ({"n_clusters": 0}, [[1]], "n_clusters"),
        ({"n_clusters": 2}, [[1]], "as many sequences"),
        ({}, [], "no sequences"),
        ({}, None, "list of sequences"),
        ({}, [[1], []], r"X\[1\] is empty"),
        ({}, [[1], [np.nan]], r"X\[1\] holds NaN"),
        ({}, [[[1, 2]], [[1, 2, 3]]], "differ in shape"),
        ({"init": [[1], [2]]}, [[1]], "init holds 2"),
        ({"power": 1}, [[1]], "power"),
        ({"regions": 10**6}, [[1]], "at most"),
        ({"averaging": "median"}, [[1]], "averaging"),
        ({"fuzzifier": 1}, [[1]], "fuzzifier"),
        ({"random_state": "x"}, [[1]], "random_state"),
        ({"colour": 1}, [[1]], "no parameter"),
    ],
)
def test_bad_input_names_its_cause(params, sequences, cause):
    with pytest.raises(InputError, match=cause):
        HarmonicKMeans(1).set_params(**params).fit(sequences)


def test_predict_needs_a_fit_on_the_same_frames():
    with pytest.raises(InputError, match="not fitted"):
        HarmonicKMeans(1).predict([[1]])
    with pytest.raises(InputError, match="differ in shape"):
        HarmonicKMeans(1).fit([[1]]).predict([[[1, 2]]])
