"""ADMM on the paper's equation 9. docs/internals/cdms.md states the full objective.

Each update is derived from the objective, because the published updates contain errors. No step builds a
(frames, frames) matrix.
"""

from dataclasses import dataclass

import numpy as np

from streamseg.algorithms.arrays import EPSILON, Indices, Matrix
from streamseg.algorithms.cdms.graph import TemporalGraph
from streamseg.algorithms.cdms.nmf import train_initial_factors
from streamseg.algorithms.cdms.parameters import CdmsParameters

# The paper starts mu at 1e-4, which takes 20 iterations before the constraints have any effect.
INITIAL_MU = 0.5
MU_GROWTH_FACTOR = 1.5
MAX_MU = 1e6
TOLERANCE = 1e-4


@dataclass
class LayerVariables:
    """One layer's representation of every frame, source first, as a convex combination of source frames."""

    codes: Matrix
    """Z: (frames, source frames), each row on the simplex."""
    auxiliary_codes: Matrix
    """J: the unconstrained copy of Z."""
    error: Matrix
    """E: (frames, width), the residual of that combination."""
    fit_multiplier: Matrix
    """Lambda 1, for `H = J Hs + E`."""
    copy_multiplier: Matrix
    """Lambda 2, for `Z = J`."""


class AdmmSolver:
    """The model's variables, and one method for each block's update."""

    def __init__(self, source: Matrix, groups: Indices, target: Matrix, parameters: CdmsParameters) -> None:
        """Source rows are neighbours only within one of their non-negative `groups`."""
        self.parameters = parameters
        self.source, self.target = train_initial_factors(
            source, target, parameters.layers, parameters.pretraining
        )
        self.source_graph = TemporalGraph(groups, parameters.neighbours)
        self.graph = TemporalGraph(np.append(groups, np.full(len(target), -1)), parameters.neighbours)
        self.penalty_mu = INITIAL_MU
        self.source_count = len(source)
        frame_count = len(source) + len(target)
        uniform = np.full((frame_count, self.source_count), 1 / self.source_count)
        self.layer_variables = [
            LayerVariables(
                codes=uniform,
                auxiliary_codes=uniform,
                error=np.zeros((frame_count, len(atoms))),
                fit_multiplier=np.zeros((frame_count, len(atoms))),
                copy_multiplier=np.zeros_like(uniform),
            )
            for atoms in self.source.atoms
        ]

    def solve(self) -> list[Matrix]:
        """Return the target's codes in each layer."""
        for _ in range(self.parameters.iterations):
            if self.run_iteration() < TOLERANCE:
                break
        return [variables.codes[self.source_count :] for variables in self.layer_variables]

    def run_iteration(self) -> float:
        """Update every layer once, and return the largest constraint violation."""
        violation = 0.0
        for layer in range(len(self.layer_variables)):
            self.update_layer(layer)
            violation = max(violation, self.update_multipliers(layer))
        self.penalty_mu = min(self.penalty_mu * MU_GROWTH_FACTOR, MAX_MU)
        return violation

    def update_layer(self, layer: int) -> None:
        self.update_atoms(layer)
        self.update_auxiliary_codes(layer)
        self.update_codes(layer)
        self.update_error(layer)
        self.update_source_hidden(layer)
        self.update_target_hidden(layer)

    def update_atoms(self, layer: int) -> None:
        self.source.update_atoms(layer, self.target.atoms[layer], self.parameters.consistency)
        self.target.update_atoms(layer, self.source.atoms[layer], self.parameters.consistency)

    def update_source_hidden(self, layer: int) -> None:
        variables, hidden = self.layer_variables[layer], self.source.hidden[layer]
        # The residual of both domains is `offset - mix @ hidden`.
        coefficients = variables.auxiliary_codes - np.eye(*variables.auxiliary_codes.shape)
        offset = variables.fit_multiplier / self.penalty_mu - variables.error
        offset[self.source_count :] += self.target.hidden[layer]
        gram_positive, gram_negative = _split_signed_parts(self.penalty_mu * (coefficients.T @ coefficients))
        linear_positive, linear_negative = _split_signed_parts(self.penalty_mu * (coefficients.T @ offset))
        smoothing = 2 * self.parameters.temporal
        numerator, denominator = self.source.compute_hidden_gradient(layer)
        numerator += (
            gram_negative @ hidden + linear_positive + smoothing * self.source_graph.sum_neighbors(hidden)
        )
        denominator += (
            gram_positive @ hidden + linear_negative + smoothing * self.source_graph.degrees * hidden
        )
        # With negative quadratic terms, only the square root of the ratio guarantees descent.
        self.source.hidden[layer] = hidden * np.sqrt(numerator / (denominator + EPSILON))

    def update_target_hidden(self, layer: int) -> None:
        variables, hidden = self.layer_variables[layer], self.target.hidden[layer]
        reconstruction = variables.auxiliary_codes @ self.source.hidden[layer] + variables.error
        linear_positive, linear_negative = _split_signed_parts(
            (self.penalty_mu * reconstruction - variables.fit_multiplier)[self.source_count :]
        )
        numerator, denominator = self.target.compute_hidden_gradient(layer)
        denominator += self.penalty_mu * hidden + linear_negative
        self.target.hidden[layer] = hidden * (numerator + linear_positive) / (denominator + EPSILON)

    def update_auxiliary_codes(self, layer: int) -> None:
        variables, dictionary = self.layer_variables[layer], self.source.hidden[layer]
        response = self._join_hidden(layer) - variables.error + variables.fit_multiplier / self.penalty_mu
        prior = variables.codes + variables.copy_multiplier / self.penalty_mu
        # A ridge regression centred on `prior`, solved in the layer's dimension.
        inverse = np.linalg.inv(dictionary.T @ dictionary + np.eye(dictionary.shape[1]))
        variables.auxiliary_codes = prior + (response - prior @ dictionary) @ (inverse @ dictionary.T)

    def update_codes(self, layer: int) -> None:
        self.layer_variables[layer].codes = project_to_simplex(self.solve_unconstrained_codes(layer))

    def solve_unconstrained_codes(self, layer: int) -> Matrix:
        """Solve `(4 beta K / n + 2 gamma L + mu I) Z = mu J - Lambda2`, where K is low-rank, L banded."""
        variables, smoothing = self.layer_variables[layer], 2 * self.parameters.temporal
        right = self.penalty_mu * variables.auxiliary_codes - variables.copy_multiplier
        codes = self.graph.solve(smoothing, self.penalty_mu, right)
        others = [other.codes for other in self.layer_variables if other is not variables]
        if others and self.parameters.diversity:
            low_rank = np.hstack(others)
            low_rank = (low_rank - low_rank.mean(axis=0)) * np.sqrt(
                4 * self.parameters.diversity / len(low_rank)
            )
            solved = self.graph.solve(smoothing, self.penalty_mu, low_rank)
            codes -= solved @ np.linalg.solve(
                np.eye(low_rank.shape[1]) + low_rank.T @ solved, low_rank.T @ codes
            )  # Woodbury
        return codes

    def update_error(self, layer: int) -> None:
        if not self.parameters.sparse_error:
            return
        variables = self.layer_variables[layer]
        residual = self._compute_residual(layer) + variables.fit_multiplier / self.penalty_mu
        norms = np.linalg.norm(residual, axis=1, keepdims=True)
        thresholded = np.maximum(norms - self.parameters.sparse_error / self.penalty_mu, 0)
        variables.error = residual * (thresholded / (norms + EPSILON))

    def update_multipliers(self, layer: int) -> float:
        variables = self.layer_variables[layer]
        fit_residual, copy_residual = (
            self._compute_residual(layer) - variables.error,
            variables.codes - variables.auxiliary_codes,
        )
        variables.fit_multiplier += self.penalty_mu * fit_residual
        variables.copy_multiplier += self.penalty_mu * copy_residual
        return float(max(np.abs(fit_residual).max(), np.abs(copy_residual).max()))

    def _join_hidden(self, layer: int) -> Matrix:
        return np.concatenate([self.source.hidden[layer], self.target.hidden[layer]])

    def _compute_residual(self, layer: int) -> Matrix:
        return (
            self._join_hidden(layer) - self.layer_variables[layer].auxiliary_codes @ self.source.hidden[layer]
        )


def project_to_simplex(rows: Matrix) -> Matrix:
    """Return the Euclidean projection of each row onto the probability simplex."""
    descending = np.sort(rows, axis=1)[:, ::-1]
    thresholds = (descending.cumsum(axis=1) - 1) / np.arange(1, rows.shape[1] + 1)
    projected: Matrix = np.maximum(rows - thresholds.max(axis=1, keepdims=True), 0)
    return projected


def _split_signed_parts(values: Matrix) -> tuple[Matrix, Matrix]:
    positive = np.maximum(values, 0)
    return positive, positive - values
