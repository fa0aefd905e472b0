"""The CDMS embedding: the relaxed normalised cut of the affinity between the frames' codes."""

import numpy as np

from streamseg.algorithms.arrays import EPSILON, Indices, Matrix, normalize_rows, sample_farthest_points
from streamseg.algorithms.cdms.admm import AdmmSolver
from streamseg.algorithms.cdms.parameters import CdmsParameters
from streamseg.errors import InputError

EIGENVECTOR_COUNT = 24


def compute_affinity_factor(codes: list[Matrix]) -> Matrix:
    """Return F, such that `F @ F.T` is the layers' mean cosine affinity (equation 27)."""
    factor: Matrix = np.hstack([normalize_rows(layer) for layer in codes]) / np.sqrt(len(codes))
    return factor


def compute_spectral_embedding(factor: Matrix, width: int) -> Matrix:
    """Return the leading eigenvectors of the degree-normalised `factor @ factor.T`, times √eigenvalue."""
    scaled = factor / np.sqrt(np.maximum(factor @ factor.sum(axis=0), EPSILON))[:, None]
    embedding: Matrix = scaled @ np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1][:, :width]
    return embedding


def compute_embedding(source: Matrix, groups: Indices, target: Matrix, parameters: CdmsParameters) -> Matrix:
    """Return unit rows that concatenate the spectral embedding of the CDMS affinity and `target`."""
    if not parameters.model_share:
        return target
    source_indices = sample_farthest_points(source, parameters.source_rows)
    target_indices = sample_farthest_points(target, parameters.own_rows)
    if not len(source_indices) + len(target_indices):
        raise InputError("own_rows is 0, so a source must be given")
    dictionary = split_by_sign(np.vstack([source[source_indices], target[target_indices]]))
    # The target's frames have no labels, so each is a separate group.
    groups = np.append(groups[source_indices], len(source) + target_indices)
    codes = AdmmSolver(dictionary, groups, split_by_sign(target), parameters).solve()
    spectral = normalize_rows(compute_spectral_embedding(compute_affinity_factor(codes), EIGENVECTOR_COUNT))
    return np.hstack(
        [spectral * np.sqrt(parameters.model_share), target * np.sqrt(1 - parameters.model_share)]
    )


def split_by_sign(rows: Matrix) -> Matrix:
    """Concatenate each column's positive and negative parts, because NMF needs non-negative input."""
    parts: Matrix = np.maximum(np.hstack([rows, -rows]), 0)
    return parts
