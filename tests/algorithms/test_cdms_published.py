"""`resegment(method="cdms")`. test_cdms.py checks the shared updates against the objective."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import eigh
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from streamseg.algorithms.cdms import PUBLISHED_PARAMETERS, resegment
from streamseg.algorithms.cdms.normalized_cut import compute_normalized_cut
from streamseg.algorithms.cdms.published import cluster_codes, create_solver
from streamseg.errors import InputError
from tests.support import cdms_reference as reference

SMALL_PARAMETERS = replace(PUBLISHED_PARAMETERS, layers=(12, 8, 4), source_rows=16, pretraining=20)


def generate_recording(seed, lengths=(50, 130, 80)):
    """Signed features around poses that are the same for every seed."""
    labels = np.repeat(np.arange(len(lengths)), lengths)
    poses = np.random.default_rng(0).normal(size=(len(lengths), 20))
    return poses[labels] + np.random.default_rng(seed).normal(0, 0.2, (len(labels), 20)), labels


def segment(features, clusters=None, **options):
    return resegment(features, clusters, method="cdms", parameters=SMALL_PARAMETERS, **options)


def test_the_default_parameters_recover_uneven_segments():
    features, expected = generate_recording(1)
    labels = resegment(features, 3, source=generate_recording(2), method="cdms")
    # Smoothing moves each boundary by about `neighbours` frames. Equal parts score 0.83.
    assert np.mean(labels == expected) > 0.9


def test_labels_are_the_cut_of_the_solved_codes():
    # On noise, any other stage or method gives other labels.
    features, source = np.random.default_rng(0).random((90, 20)), generate_recording(2)
    expected = cluster_codes(create_solver(*source, features, SMALL_PARAMETERS).solve(), 4)
    np.testing.assert_array_equal(
        segment(features * 1e3 - 7, 4, source=(source[0] * 1e3 - 7, source[1])), expected
    )


def test_the_source_and_the_count_are_optional():
    features, expected = generate_recording(1)
    labels = segment(features)
    assert labels.max() == 2
    assert np.mean(labels == expected) > 0.95


def test_source_labels_change_the_codes():
    (source, groups), features = generate_recording(2), generate_recording(1)[0]
    labelled, unlabelled = (
        create_solver(source, labels, features, SMALL_PARAMETERS).solve() for labels in (groups, 0 * groups)
    )
    assert np.abs(np.subtract(labelled, unlabelled)).max() > 0.01


def test_admm_meets_its_stopping_rule_before_the_iteration_limit():
    solver = create_solver(*generate_recording(2), generate_recording(1)[0], SMALL_PARAMETERS)
    assert solver.penalty_mu == 1e-4
    solver.solve()
    assert solver.penalty_mu < 1e6
    for layer, variables in enumerate(solver.layer_variables):
        reconstruction = variables.auxiliary_codes @ solver.source.hidden[layer] + variables.error
        assert np.abs(reference.join_hidden(solver, layer).T - reconstruction).max() < 1e-4
        assert np.abs(variables.codes - variables.auxiliary_codes).max() < 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_the_cut_agrees_with_the_dense_generalized_eigenproblem(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(range(4), (6, 10, 14, 30)))
    codes = [rng.random((4, 9))[groups] ** 4 + 0.2 * rng.random((60, 9)) for _ in range(3)]
    affinity = reference.compute_affinity(codes)
    degrees = np.diag(affinity.sum(axis=1))
    vectors = eigh(degrees - affinity, degrees)[1][:, :4]
    rows = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = KMeans(4, n_init=10, random_state=0).fit_predict(rows)
    assert adjusted_rand_score(expected, cluster_codes(codes, 4)) == 1


def test_the_cut_has_no_empty_cluster_when_the_rank_is_below_the_count():
    assert set(compute_normalized_cut(np.repeat(np.eye(2), 5, axis=0), 4)) == {0, 1, 2, 3}


def test_memory_is_linear_in_the_frame_count():
    def measure_peak_bytes(frame_count):
        features = generate_recording(1, (frame_count // 2,) * 2)[0]
        tracemalloc.start()
        try:
            resegment(features, 2, method="cdms", parameters=replace(SMALL_PARAMETERS, iterations=2))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(40)  # imports and compilation
    assert measure_peak_bytes(2000) < 5 * measure_peak_bytes(500)


def test_an_unknown_method_is_rejected():
    with pytest.raises(InputError, match="method must be 'changepoint' or 'cdms', not 'ncut'"):
        resegment(np.eye(20), method="ncut")


@pytest.mark.parametrize(("source_rows", "expected_degree"), [(16, 1), (260, 22)])
def test_a_sampled_source_is_linked_in_pairs_and_a_whole_one_by_equation_6(source_rows, expected_degree):
    parameters = replace(SMALL_PARAMETERS, source_rows=source_rows)
    solver = create_solver(*generate_recording(2), generate_recording(1)[0], parameters)
    assert solver.source_graph.degrees.max() == expected_degree
