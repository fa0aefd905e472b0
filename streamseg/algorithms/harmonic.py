"""The updates of harmonic k-means, on validated and reduced float32 sequences of shape (Q, S, D)."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from streamseg.algorithms.matching import compute_distance_matrix, compute_distance_ratios
from streamseg.algorithms.recurrence import sum_along_paths
from streamseg.algorithms.reduction import compute_region_means
from streamseg.algorithms.validation import Floats

Weighting = Literal["zhang", "paper"]
Averaging = Literal["path", "region"]

_EQUATION_6_POWER = 4.0
_POWERS = 3.5 * 1.3 ** np.arange(24)
# The automatic power is the lowest at which the nearest centroids get this fraction of the weight.
_MIN_NEAREST_FRACTION = 0.9
# A sequence with less than this fraction of the maximum weight is not aligned.
_MIN_RELATIVE_WEIGHT = 1e-3
_TRIAL_UPDATES = 2
_SEARCH_REGIONS = 32  # fewer are faster, but make rapid periodic motions indistinguishable
_SEED_SIZE = 4
# Data is scaled to 1, so float32 cannot distinguish a smaller distance from zero.
_ZERO_DISTANCE = 1e-9


class FitState(NamedTuple):
    """Centroids (K, S, D), every sequence's distances to them (Q, K), and the number of updates so far."""

    centroids: Floats
    distances: Floats
    update_count: int

    @property
    def inertia(self) -> float:
        return float(self.distances.min(axis=1).sum())


def compute_centroid_weights(distances: Floats, weighting: Weighting, power: float | None) -> Floats:
    """Return each sequence's weight in each centroid, (Q, K), scaled so that a column's greatest is 1."""
    distances = np.maximum(distances, _ZERO_DISTANCE)
    ratios = compute_distance_ratios(distances)
    if weighting == "paper":
        outer, inner = power or _EQUATION_6_POWER, 2.0
    else:
        inner = power or _select_power(ratios)
        outer = inner + 2
    # D^-outer / (Σ D^-inner)², by ratios and logarithms, so that no power overflows.
    log_weights = outer * np.log(ratios) - 2 * np.log((ratios**inner).sum(axis=1, keepdims=True))
    # This factor favours distant sequences; at a high automatic power, one outlier would dominate.
    if power or weighting == "paper":
        log_weights += (2 * inner - outer) * np.log(distances.min(axis=1, keepdims=True))
    weights: Floats = np.exp(log_weights - log_weights.max(axis=0))
    return weights


def _select_power(ratios: Floats) -> float:
    """In high dimensions distances concentrate, and a fixed power moves every centroid to the mean."""
    for power in _POWERS:
        if np.mean(1 / (ratios ** (power + 2)).sum(axis=1)) >= _MIN_NEAREST_FRACTION:
            break
    return float(power)


@dataclass(frozen=True)
class CentroidFitter:
    """Fits centroids to one set of sequences. A `power` of None is automatic."""

    sequences: Floats
    weighting: Weighting
    power: float | None
    averaging: Averaging
    tolerance: float

    def search(self, cluster_count: int, rounds: int, max_updates: int, rng: np.random.Generator) -> FitState:
        """Search for initial centroids on a coarse reduction, then refine them at full length.

        Each round adds extra centroids, updates all briefly, and removes the least useful. Unlike a
        restart, this repairs a merged or split cluster and preserves the correct ones.
        """
        regions = self.sequences.shape[1]
        coarse = replace(self, sequences=_resample(self.sequences, min(regions, _SEARCH_REGIONS)))
        best = coarse._run_seeding_round(None, cluster_count, rng)
        for _ in range(rounds - 1):
            best = min(best, coarse._run_seeding_round(best, cluster_count, rng), key=lambda fit: fit.inertia)
        return self.refine(_resample(best.centroids, regions), max_updates)

    def refine(self, centroids: Floats, max_updates: int) -> FitState:
        """Update the centroids until the inertia converges."""
        return self._run_updates(
            FitState(centroids, compute_distance_matrix(self.sequences, centroids), 0), max_updates
        )

    def _run_updates(self, fit: FitState, max_updates: int) -> FitState:
        while fit.update_count < max_updates:
            before = fit.inertia
            centroids = self._update_centroids(fit)
            fit = FitState(
                centroids, compute_distance_matrix(self.sequences, centroids), fit.update_count + 1
            )
            if abs(before - fit.inertia) <= self.tolerance * before:
                break
        return fit

    def _update_centroids(self, fit: FitState) -> Floats:
        weights = compute_centroid_weights(fit.distances, self.weighting, self.power)
        active_indices = np.arange(len(fit.centroids))
        if self.weighting == "zhang" and self.power is None:
            # The centroid of an empty cluster would converge to another cluster's sequences.
            active_indices = np.unique(fit.distances.argmin(axis=1))
        centroids = fit.centroids.copy()
        for index in active_indices:
            centroids[index] = self._compute_barycenter(weights[:, index], centroids[index])
        return centroids

    def _compute_barycenter(self, weights: Floats, centroid: Floats) -> Floats:
        if self.averaging == "region":
            return np.tensordot((weights / weights.sum()).astype(np.float32), self.sequences, 1)
        sums, totals = np.zeros(centroid.shape), np.zeros(len(centroid))
        sum_along_paths(
            self.sequences, np.where(weights < _MIN_RELATIVE_WEIGHT, 0, weights), centroid, sums, totals
        )
        return (sums / totals[:, None]).astype(np.float32)

    def _run_seeding_round(
        self, fit: FitState | None, cluster_count: int, rng: np.random.Generator
    ) -> FitState:
        if fit is None:
            fit = self.refine(self.sequences[rng.integers(len(self.sequences), size=1)], 0)
        while len(fit.centroids) < 2 * cluster_count:
            fit = self._add_seed(fit, rng)
        fit = self._run_updates(fit, _TRIAL_UPDATES)
        while len(fit.centroids) > cluster_count:
            fit = _drop_least_useful(fit)
        return self._run_updates(fit, _TRIAL_UPDATES)

    def _add_seed(self, fit: FitState, rng: np.random.Generator) -> FitState:
        """As in k-means++, a sequence far from every centroid is the likeliest to become one."""
        min_distances = fit.distances.min(axis=1)
        seed = self.sequences[
            rng.choice(
                len(min_distances), 1, p=min_distances / min_distances.sum() if min_distances.any() else None
            )
        ]
        # A single noisy sequence is farther from its cluster than any mean, so average its neighbours.
        seed_distances = compute_distance_matrix(self.sequences, seed).ravel()
        neighbors = seed_distances.argsort(kind="stable")[:_SEED_SIZE]
        weights = np.zeros(len(min_distances))
        # Exclude neighbours that are much closer to an existing centroid.
        weights[neighbors] = seed_distances[neighbors] <= np.sqrt(2) * min_distances[neighbors]
        seed = self._compute_barycenter(weights, seed[0])[None]
        distances = np.hstack([fit.distances, compute_distance_matrix(self.sequences, seed)])
        return FitState(np.concatenate([fit.centroids, seed]), distances, 0)


def _drop_least_useful(fit: FitState) -> FitState:
    """Remove the centroid whose removal increases the inertia least."""
    first, second = np.partition(fit.distances, 1, axis=1).T[:2]
    index = np.bincount(fit.distances.argmin(axis=1), second - first, len(fit.centroids)).argmin()
    return FitState(np.delete(fit.centroids, index, axis=0), np.delete(fit.distances, index, axis=1), 0)


def _resample(stack: Floats, regions: int) -> Floats:
    if stack.shape[1] == regions:
        return stack
    return np.array(
        [compute_region_means(frames.astype(np.float64), regions) for frames in stack], np.float32
    )
