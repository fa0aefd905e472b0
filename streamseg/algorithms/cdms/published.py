"""CDMS as published: Algorithm 1, the affinity of equation 27, and normalised cuts."""

import numpy as np

from streamseg.algorithms.arrays import EPSILON, Indices, Matrix, sort_labels_by_first_index
from streamseg.algorithms.cdms.admm import AdmmSolver
from streamseg.algorithms.cdms.embedding import compute_affinity_factor
from streamseg.algorithms.cdms.normalized_cut import compute_normalized_cut
from streamseg.algorithms.cdms.parameters import CdmsParameters

# The weights and `neighbours` are within the ranges that the paper searches. ADMM meets its stopping rule in
# about 45 iterations.
PUBLISHED_PARAMETERS = CdmsParameters(
    layers=(128, 64, 16),
    consistency=0.1,
    diversity=10,
    temporal=30,
    sparse_error=1,
    neighbours=11,
    source_rows=80,
    pretraining=100,
    iterations=200,
)


class PublishedSolver(AdmmSolver):
    """The shared updates, with the initial mu and the update order of Algorithm 1."""

    def __init__(self, source: Matrix, groups: Indices, target: Matrix, parameters: CdmsParameters) -> None:
        super().__init__(source, groups, target, parameters)
        self.penalty_mu = 1e-4

    def update_layer(self, layer: int) -> None:
        self.update_atoms(layer)
        self.update_source_hidden(layer)
        self.update_target_hidden(layer)
        self.update_auxiliary_codes(layer)
        self.update_codes(layer)
        self.update_error(layer)


def create_solver(
    source: Matrix, groups: Indices, target: Matrix, parameters: CdmsParameters
) -> PublishedSolver:
    """Sample the source evenly and pretrain. An empty `source` is replaced by `target`."""
    if not len(source):
        # The target has no labels, so each frame is a separate group.
        source, groups = target, np.arange(len(target))
    indices = np.linspace(0, len(source) - 1, min(parameters.source_rows, len(source))).astype(int)
    groups = groups[indices]
    if len(indices) < len(source):
        # Samples are far apart, so linking `neighbours` of them would collapse each action to one point.
        # Link them in pairs instead.
        groups = groups * len(indices) + np.arange(len(indices)) // 2
    rows = np.vstack([source[indices], target])
    # NMF needs non-negative input, and the weights assume the unit norm of the paper's HOG features.
    rows -= rows.min(axis=0)
    rows /= max(np.linalg.norm(rows, axis=1).mean(), EPSILON)
    return PublishedSolver(rows[: len(indices)], groups, rows[len(indices) :], parameters)


def cluster_codes(codes: list[Matrix], cluster_count: int) -> Indices:
    """Return the normalised cut of the layers' mean cosine affinity (equation 27)."""
    return sort_labels_by_first_index(compute_normalized_cut(compute_affinity_factor(codes), cluster_count))
