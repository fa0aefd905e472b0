import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from streamseg import InputError
from streamseg.algorithms.matching import closest, distances, iterative_dtw, memberships, nearest
from tests.support import dtw_reference as reference


def generate_shots(random, count, regions, dims, motion):
    """Return `count` sequences, each a random vector plus a random walk."""
    drift = random.normal(size=(count, regions, dims)).cumsum(axis=1) / np.sqrt(regions)
    return (random.normal(size=(count, 1, dims)) + motion * drift).astype(np.float32)


@pytest.mark.parametrize("length", [1, 5, 8, 13])
def test_distances_agree_with_the_reference(length):
    random = np.random.default_rng(length)
    query, centroids = random.normal(size=(length, 4, 5)), random.normal(size=(6, 8, 4, 5))
    assert_allclose(
        distances(query, centroids), reference.compute_distance_matrix([query], centroids)[0], rtol=1e-5
    )


@settings(deadline=None, derandomize=True, database=None, max_examples=400)
@given(
    seed=st.integers(0, 10**6),
    lengths=st.tuples(st.integers(1, 70), st.integers(1, 40)),
    dims=st.sampled_from([1, 2, 33]),
    motion=st.sampled_from([0, 1e-6, 0.1, 1, 10]),
    offset=st.sampled_from([0, 1e4]),
    count=st.sampled_from([1, 2, 7, 100]),
)
def test_pruning_never_changes_the_answer(seed, lengths, dims, motion, offset, count):
    random = np.random.default_rng(seed)
    query = generate_shots(random, 1, lengths[0], dims, motion)[0] + offset
    centroids = (
        generate_shots(random, 30, lengths[1], dims, motion)[random.integers(30, size=40)] + offset
    )  # ties
    exhaustive = distances(query, centroids)
    ranking = closest(query, centroids, count)
    assert ranking.indices.tolist() == exhaustive.argsort(kind="stable")[:count].tolist()
    assert_allclose(ranking.distances, exhaustive[ranking.indices])


@pytest.mark.parametrize(("dims", "count"), [(256, 1), (12, 2)])
def test_most_centroids_are_never_compared_in_full(dims, count):
    random = np.random.default_rng(0)
    centroids = generate_shots(random, 512, 8, dims, 0.3)
    ranking = closest(centroids[77] + 0.1 * random.normal(size=(8, dims)), centroids, count)
    assert ranking.indices[0] == 77
    assert count <= ranking.compared < 50


@pytest.mark.parametrize("regions", [1, 4, 9])
def test_constant_sequences_are_as_far_apart_as_their_vectors(regions):
    centroids = np.array([[[6, 8]], [[3, 4]], [[0, 20]]]).repeat(regions, axis=1)
    query = np.zeros((4, 2))
    assert nearest(query, centroids) == pytest.approx((1, 5, 4 / 5))
    assert nearest(query, centroids, rivals=None) == pytest.approx((1, 5, 16 / 21))
    assert nearest(query, centroids, fuzzifier=3) == pytest.approx((1, 5, 2 / 3))
    assert nearest(query, centroids[:1]) == pytest.approx((0, 10, 1))


@pytest.mark.parametrize("fuzzifier", [1.2, 2, 5])
def test_memberships_follow_the_paper(fuzzifier):
    table = np.random.default_rng(0).uniform(0.1, 3, (5, 4))
    weights = (table**2) ** (1 / (1 - fuzzifier))
    assert_allclose(memberships(table, fuzzifier), weights / weights.sum(axis=1, keepdims=True))


def test_memberships_handle_extreme_distances():
    assert memberships([0, 2, 0]).tolist() == [0.5, 0, 0.5]
    assert memberships([1e-200, 1e200], 1.001).tolist() == [1, 0]
    assert nearest([1, 2], [[5, 5], [1, 2]]) == (1, 0, 1)


@pytest.mark.parametrize("growth", ["arithmetic", "doubling"])
def test_iterative_dtw_with_zero_tolerance_is_exact(growth):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(30, 3)), random.normal(size=(11, 3))
    assert iterative_dtw(a, b, growth=growth, tolerance=0) == pytest.approx(
        (reference.compute_dtw(a, b) / 30, 30)
    )
    coarse = reference.compute_dtw(reference.reduce(a, 4), reference.reduce(b, 4)) / 4
    assert iterative_dtw(a, b, growth=growth, max_regions=4) == pytest.approx((coarse, 4))


def test_iterative_dtw_stops_early_near_the_exact_distance():
    a = np.sin(np.linspace(0, 2, 2000)[:, None] + np.arange(16))
    b = np.cos(np.linspace(0, 3, 2000)[:, None] + 2 * np.arange(16))
    estimate = iterative_dtw(a, b)
    assert estimate.regions <= 24
    assert estimate.distance == pytest.approx(distances(a, b[None])[0], rel=0.03)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: nearest([1], np.empty((0, 1))), "empty"),
        (lambda: nearest([1], [1]), "stack"),
        (lambda: nearest(np.ones((2, 3)), np.ones((1, 2, 4))), "differ in shape"),
        (lambda: nearest([np.nan], [[1]]), "query"),
        (lambda: nearest([1], [[1, 1], [2, 2], [9, np.nan]]), "NaN"),
        (lambda: distances([1], [[1, 1], [np.inf, 1]]), "NaN"),
        (lambda: nearest([1], [[1]], fuzzifier=1), "fuzzifier"),
        (lambda: nearest([1], [[1]], rivals=-1), "rivals"),
        (lambda: memberships([1, -1]), "negative"),
        (lambda: iterative_dtw([1, np.nan], [1]), "NaN"),
        (lambda: iterative_dtw([1], [1], tolerance=-1), "tolerance"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
