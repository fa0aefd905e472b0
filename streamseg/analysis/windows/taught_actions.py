"""Finds taught actions in a window: nearest-example costs for each row, smoothed by the Viterbi algorithm."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamseg.analysis.tagging.examples import has_shared_negatives
from streamseg.analysis.tagging.matcher import TagMatch
from streamseg.core.tags import Tag, TagStore
from streamseg.imaging.downscaling import Float32Array

_MAX_DISTANCE = 0.55
_SWITCH_PENALTY = 0.2
_ABSTENTION_PENALTY = 1.5  # the rows between two actions resemble neither
_MIN_ACTIVE_NORM = 0.5


class TaughtActions:
    """Compares the first `width` features. Class 0 is no action, and has the negative examples."""

    def __init__(self, tags: Sequence[Tag], width: int) -> None:
        store, negatives = TagStore(tags), [sequence for tag in tags for sequence in tag.negatives]
        examples: dict[str, list[Float32Array]] = {}
        for tag in tags:
            (
                negatives if has_shared_negatives(tag) else examples.setdefault(store.resolve(tag.id).id, [])
            ).extend(tag.centroids)
        self.matches = [TagMatch(), *(TagMatch(id, store[id].name) for id in examples)]
        self._prototypes = [_select_rows(sequences, width) for sequences in (negatives, *examples.values())]

    def classify_rows(self, features: Float32Array) -> NDArray[np.intp]:
        """Return each row's index in `matches`."""
        if len(self.matches) == 1:
            return np.zeros(len(features), np.intp)
        costs = np.array([_measure_nearest(features, rows) for rows in self._prototypes]).T
        costs[:, 0] = np.minimum(costs[:, 0], _MAX_DISTANCE)
        penalties = np.full((len(self.matches),) * 2, _SWITCH_PENALTY)
        penalties[0] = penalties[:, 0] = _ABSTENTION_PENALTY
        np.fill_diagonal(penalties, 0)
        totals, parents = costs[0], []
        for row_costs in costs[1:]:
            parents.append((candidates := totals + penalties).argmin(axis=1))
            totals = candidates.min(axis=1) + row_costs
        path = [totals.argmin()]
        for parent in reversed(parents):
            path.append(parent[path[-1]])
        return np.array(path[::-1], np.intp)


def _select_rows(sequences: list[Float32Array], width: int) -> Float32Array:
    """A pause within an action must not match the empty view."""
    selected = [np.empty((0, width), np.float32)]
    for sequence in sequences:
        is_active = np.linalg.norm(rows := sequence[:, :width].astype(np.float32), axis=1) >= _MIN_ACTIVE_NORM
        selected.append(rows[is_active] if is_active.any() else rows[:1])
    return np.concatenate(selected)


def _measure_nearest(features: Float32Array, prototypes: Float32Array) -> Float32Array:
    features = features[:, : prototypes.shape[1]]
    squares = np.vecdot(prototypes, prototypes) - 2 * features @ prototypes.T
    return np.asarray(
        np.sqrt(np.maximum(squares.min(axis=1, initial=np.inf) + np.vecdot(features, features), 0))
    )
