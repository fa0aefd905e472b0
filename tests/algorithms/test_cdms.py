"""Each ADMM update against the objective, and each linear-time step against a dense implementation."""

import numpy as np
import pytest

from streamseg.algorithms.cdms import CdmsParameters
from streamseg.algorithms.cdms.admm import AdmmSolver
from streamseg.algorithms.cdms.embedding import compute_affinity_factor, compute_spectral_embedding
from streamseg.algorithms.cdms.graph import TemporalGraph
from streamseg.algorithms.cdms.nmf import train_initial_factors
from tests.support import cdms_reference as reference

GROUPS = np.array([0, 0, 0, 1, 1, 0])
WEIGHTS = {"consistency": 0.7, "diversity": 0.9, "temporal": 0.4, "sparse_error": 0.1}
each_layer = pytest.mark.parametrize("layer", range(3))


def create_solver(seed=0, iterations=2, solver_class=AdmmSolver, **changes):
    rng = np.random.default_rng(seed)
    parameters = CdmsParameters(**{"layers": (4, 3, 2), "neighbours": 2, **WEIGHTS, **changes})
    solver = solver_class(rng.random((6, 7)), GROUPS, rng.random((11, 7)), parameters)
    for _ in range(iterations):
        solver.run_iteration()
    return solver


def compute_gradient(solver, array):
    return reference.compute_gradient(lambda: reference.compute_lagrangian(solver, GROUPS), array)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("update", ["atoms", "source_hidden", "target_hidden", "auxiliary_codes", "error"])
def test_an_update_lowers_the_objective(update, seed):
    solver = create_solver(seed, iterations=1 + seed)
    for layer in range(3):
        before = reference.compute_lagrangian(solver, GROUPS)
        getattr(solver, f"update_{update}")(layer)
        assert reference.compute_lagrangian(solver, GROUPS) < before


@each_layer
@pytest.mark.parametrize(
    ("update", "domain", "block"),
    [
        ("atoms", "source", "atoms"),
        ("atoms", "target", "atoms"),
        ("source_hidden", "source", "hidden"),
        ("target_hidden", "target", "hidden"),
    ],
)
def test_a_multiplicative_update_converges_to_the_constrained_minimum(update, domain, block, layer):
    solver = create_solver(pretraining=3)
    for _ in range(3000):
        getattr(solver, f"update_{update}")(layer)
    values = getattr(getattr(solver, domain), block)[layer]
    gradient = compute_gradient(solver, values)
    assert values.min() >= 0
    assert gradient.min() > -2e-3
    assert np.abs(gradient * values).max() < 2e-3


@each_layer
def test_auxiliary_codes_are_the_exact_minimum(layer):
    solver = create_solver()
    solver.update_auxiliary_codes(layer)
    assert np.abs(compute_gradient(solver, solver.layer_variables[layer].auxiliary_codes)).max() < 1e-6


@each_layer
def test_codes_are_the_exact_minimum_before_projection(layer):
    solver = create_solver()
    solver.layer_variables[layer].codes = solver.solve_unconstrained_codes(layer)
    assert np.abs(compute_gradient(solver, solver.layer_variables[layer].codes)).max() < 1e-6


@each_layer
def test_the_error_update_is_a_local_minimum(layer):
    solver, rng = create_solver(), np.random.default_rng(1)
    solver.update_error(layer)
    minimum, error = reference.compute_lagrangian(solver, GROUPS), solver.layer_variables[layer].error
    for _ in range(100):
        perturbation = np.zeros_like(error)
        perturbation[rng.integers(len(error))] = rng.normal(0, 1e-3, error.shape[1])
        solver.layer_variables[layer].error = error + perturbation
        assert reference.compute_lagrangian(solver, GROUPS) > minimum


class DenseSolver(AdmmSolver):
    def update_auxiliary_codes(self, layer):
        self.layer_variables[layer].auxiliary_codes = reference.solve_dense_auxiliary_codes(self, layer)

    def update_codes(self, layer):
        self.layer_variables[layer].codes = reference.solve_dense_codes(self, layer, GROUPS)


@pytest.mark.parametrize(
    "changes", [{}, {"layers": (3,)}, {"neighbours": 0}, *({name: 0} for name in WEIGHTS)]
)
def test_the_fast_solver_agrees_with_the_dense_one(changes):
    fast, dense = (
        create_solver(iterations=0, **changes).solve(),
        create_solver(iterations=0, solver_class=DenseSolver, **changes).solve(),
    )
    np.testing.assert_allclose(fast, dense, atol=1e-8)
    np.testing.assert_allclose(np.sum(fast, axis=2), 1)
    assert np.min(fast) >= 0


@pytest.mark.parametrize("name", WEIGHTS)
def test_each_term_changes_the_codes(name):
    assert (
        np.abs(
            np.subtract(create_solver(iterations=0).solve(), create_solver(iterations=0, **{name: 0}).solve())
        ).max()
        > 1e-3
    )


def test_the_constraint_violation_converges():
    assert create_solver(iterations=40).run_iteration() < 1e-4


def test_pretraining_recovers_low_rank_data_with_shared_atoms():
    rng = np.random.default_rng(0)
    data = rng.random((40, 3)) ** 3 @ rng.random((3, 12)) ** 3
    source, target = train_initial_factors(data[:10], data[10:], (6, 4), 500)
    for layer in range(2):
        np.testing.assert_array_equal(source.atoms[layer], target.atoms[layer])
        assert np.linalg.norm(
            target.hidden[layer] @ target.compute_basis(layer) - data[10:]
        ) < 0.05 * np.linalg.norm(data)


@pytest.mark.parametrize("radius", [0, 1, 3, 50])
def test_the_banded_solve_agrees_with_a_dense_one(radius):
    rng = np.random.default_rng(radius)
    groups, right = rng.integers(2, size=20), rng.normal(size=(20, 3))
    dense = np.linalg.solve(1.5 * reference.build_laplacian(groups, radius) + 0.1 * np.eye(20), right)
    np.testing.assert_allclose(TemporalGraph(groups, radius).solve(1.5, 0.1, right), dense)


def test_the_embedding_is_the_normalised_cut_of_the_fused_affinity():
    codes = create_solver(iterations=0).solve()
    affinity = reference.compute_affinity(codes)
    degrees = affinity.sum(axis=1)
    values, vectors = np.linalg.eigh(affinity / np.sqrt(np.outer(degrees, degrees)))
    embedding = compute_spectral_embedding(compute_affinity_factor(codes), 3)
    np.testing.assert_allclose(
        embedding @ embedding.T, vectors[:, -3:] * values[-3:] @ vectors[:, -3:].T, atol=1e-9
    )
