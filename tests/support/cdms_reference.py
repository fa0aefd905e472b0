"""CDMS's objective and updates with dense matrices, in the paper's orientation (frames as columns)."""

from functools import reduce

import numpy as np


def build_laplacian(groups, radius):
    count = len(groups)
    adjacency = np.array(
        [[0 < abs(i - j) <= radius and groups[i] == groups[j] for j in range(count)] for i in range(count)],
        float,
    )
    return np.diag(adjacency.sum(axis=1)) - adjacency


def build_full_laplacian(solver, groups):
    return build_laplacian([*groups, *["target"] * len(solver.target.data)], solver.parameters.neighbours)


def join_hidden(solver, layer):
    return np.hstack([solver.source.hidden[layer].T, solver.target.hidden[layer].T])


def compute_lagrangian(solver, groups):
    """Equation 9, with the data reconstructed at every layer and HSIC divided by the frame count."""
    weights, mu = solver.parameters, solver.penalty_mu
    graph, source_graph = build_full_laplacian(solver, groups), build_laplacian(groups, weights.neighbours)
    centring = np.eye(len(graph)) - 1 / len(graph)
    total = 0.0
    for layer, variables in enumerate(solver.layer_variables):
        for domain in (solver.source, solver.target):
            basis = reduce(np.matmul, [atoms.T for atoms in domain.atoms[: layer + 1]])
            total += np.sum((domain.data.T - basis @ domain.hidden[layer].T) ** 2)
        total += weights.consistency * np.sum((solver.source.atoms[layer] - solver.target.atoms[layer]) ** 2)
        z, j, e, hs = (
            variables.codes.T,
            variables.auxiliary_codes.T,
            variables.error.T,
            solver.source.hidden[layer].T,
        )
        total += weights.sparse_error * np.linalg.norm(e, axis=0).sum()
        total += weights.temporal * (np.trace(z @ graph @ z.T) + np.trace(hs @ source_graph @ hs.T))
        for other in solver.layer_variables:
            if other is not variables:
                hsic = np.trace(z.T @ z @ centring @ other.codes @ other.codes.T @ centring)
                total += weights.diversity * hsic / len(graph)
        fit_residual = join_hidden(solver, layer) - hs @ j - e
        for multiplier, residual in (
            (variables.fit_multiplier.T, fit_residual),
            (variables.copy_multiplier.T, z - j),
        ):
            total += mu / 2 * np.sum(residual**2) + np.sum(multiplier * residual)
    return total


def compute_gradient(function, array, step=1e-6):
    """Central differences of `function()` in each entry of `array`, which it reads."""
    gradient = np.zeros_like(array)
    for index in np.ndindex(array.shape):
        original = array[index]
        array[index] = original + step
        above = function()
        array[index] = original - step
        gradient[index] = (above - function()) / (2 * step)
        array[index] = original
    return gradient


def project_to_simplex(vector):
    low, high = vector.min() - 1, vector.max()
    for _ in range(60):
        threshold = (low + high) / 2
        low, high = (threshold, high) if np.maximum(vector - threshold, 0).sum() > 1 else (low, threshold)
    return np.maximum(vector - threshold, 0)


def solve_dense_auxiliary_codes(solver, layer):
    variables, mu, hs = solver.layer_variables[layer], solver.penalty_mu, solver.source.hidden[layer].T
    response = join_hidden(solver, layer) + variables.fit_multiplier.T / mu - variables.error.T
    right = hs.T @ response + variables.codes.T + variables.copy_multiplier.T / mu
    return (np.linalg.inv(hs.T @ hs + np.eye(hs.shape[1])) @ right).T


def solve_dense_codes(solver, layer, groups):
    variables, weights, mu = solver.layer_variables[layer], solver.parameters, solver.penalty_mu
    graph = build_full_laplacian(solver, groups)
    identity = np.eye(len(graph))
    centring = identity - 1 / len(graph)
    k = sum(centring @ o.codes @ o.codes.T @ centring for o in solver.layer_variables if o is not variables)
    system = 4 * weights.diversity * k / len(graph) + 2 * weights.temporal * graph + mu * identity
    z = (mu * variables.auxiliary_codes.T - variables.copy_multiplier.T) @ np.linalg.inv(system)
    return np.array([project_to_simplex(column) for column in z.T])


def compute_affinity(codes):
    """Equation 27."""
    frames = range(len(codes[0]))

    def compute_cosine(a, b):
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    return np.array([[np.mean([compute_cosine(z[i], z[j]) for z in codes]) for j in frames] for i in frames])
