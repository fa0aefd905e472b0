"""Fuzzy harmonic k-means of sequences under DTW, with scikit-learn's estimator interface."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, fields
from statistics import median_high
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamseg.algorithms.harmonic import Averaging, CentroidFitter, Weighting
from streamseg.algorithms.matching import compute_distance_matrix, memberships
from streamseg.algorithms.reduction import compute_region_means
from streamseg.algorithms.validation import (
    Floats,
    flatten_frames,
    require_choice,
    require_count,
    require_finite,
    require_number,
    require_same_frames,
    validate_sequence,
)
from streamseg.errors import InputError

DEFAULT_MAX_REGIONS = 64
MAX_REGIONS = 4096

Sequences = Iterable[ArrayLike]


@dataclass(eq=False)
class HarmonicKMeans:
    """Cluster sequences of scalars, vectors or matrices, of any lengths, with time on the first axis.

    Each sequence is reduced to `regions` means. Its distance to a centroid is their DTW distance
    divided by `regions`, as in `matching.distances`.

    Args:
        n_clusters: How many centroids to fit.
        regions: The centroids' length. By default that of `init`, or the sequences' median length up to 64.
        weighting: "zhang" weighs a sequence by `D^-(p+2) / (Σ D^-p)²`. "paper" weighs it by
            `D^-p / (Σ D^-2)²`, which is equation 6 at a power of 4 and equation 7 otherwise.
        power: The p above. "auto" is 4 for "paper"; for "zhang" it rises until the sequences clearly
            favour their nearest centroids, which keeps centroids apart in high dimensions, and a
            centroid that is no sequence's nearest stays where it is.
        averaging: Average frames along the warping "path", or "region" by region as in the paper.
        fuzzifier: Above 1; the nearer to 1, the crisper `predict_proba`.
        init: Centroids to start from, such as an earlier `cluster_centers_`. They keep their order.
        n_init: How many rounds of seeding to try when there is no `init`.
        max_iter: The maximum number of centroid updates.
        tol: Stop when an update changes the inertia by less than this fraction.
        random_state: A seed or a NumPy generator; None is non-deterministic.

    Attributes:
        cluster_centers_: Shape (n_clusters, regions, *frame shape).
        labels_: The nearest centroid of each fitted sequence.
        inertia_: The sum of their distances to it.
        n_iter_: How many updates followed the seeding.
    """

    n_clusters: int = 8
    _: KW_ONLY
    regions: int | None = None
    weighting: Weighting = "zhang"
    power: float | Literal["auto"] = "auto"
    averaging: Averaging = "path"
    fuzzifier: float = 2.0
    init: Sequences | None = None
    n_init: int = 5
    max_iter: int = 50
    tol: float = 3e-3
    random_state: int | np.random.Generator | np.random.RandomState | None = 0

    def fit(self, X: Sequences, y: object = None) -> Self:
        """Fit the centroids to a list of sequences. `y` is ignored."""
        self._check_params()
        sequences = _validate_sequences(X, "X")
        frame_shape = sequences[0].shape[1:]
        initial = None if self.init is None else _validate_sequences(self.init, "init", frame_shape)
        if initial is None and len(sequences) < self.n_clusters:
            raise InputError(f"{self.n_clusters} clusters need as many sequences, not {len(sequences)}")
        if initial is not None and len(initial) != self.n_clusters:
            raise InputError(f"init holds {len(initial)} centroids, but n_clusters is {self.n_clusters}")
        median_length = min(median_high(map(len, sequences)), DEFAULT_MAX_REGIONS)
        regions = self.regions or (max(map(len, initial)) if initial else median_length)
        require_count(regions, "regions", maximum=MAX_REGIONS)

        reduced = _reduce_all(sequences, regions)
        # Centring and scaling let float32 represent data of any offset and magnitude.
        self._offset = reduced.mean(axis=(0, 1))
        self._scale = float(np.abs(reduced - self._offset).max()) or 1.0
        power = None if self.power == "auto" else self.power
        fitter = CentroidFitter(self._normalize(reduced), self.weighting, power, self.averaging, self.tol)
        if initial is None:
            best = fitter.search(self.n_clusters, self.n_init, self.max_iter, self._create_rng())
        else:
            best = fitter.refine(self._normalize(_reduce_all(initial, regions)), self.max_iter)

        centres = best.centroids.astype(np.float64) * self._scale + self._offset
        self.cluster_centers_: Floats = centres.reshape(self.n_clusters, regions, *frame_shape)
        self.labels_: NDArray[np.intp] = best.distances.argmin(axis=1)
        self.inertia_ = best.inertia * self._scale
        self.n_iter_ = best.update_count
        return self

    def fit_predict(self, X: Sequences, y: object = None) -> NDArray[np.intp]:
        """Fit, and return each sequence's cluster."""
        return self.fit(X).labels_

    def fit_transform(self, X: Sequences, y: object = None) -> Floats:
        """Fit, and return the (sequences, n_clusters) distances to the centroids."""
        sequences = _validate_sequences(X, "X")  # X may be an iterator
        return self.fit(sequences).transform(sequences)

    def transform(self, X: Sequences) -> Floats:
        """Return the (sequences, n_clusters) distances to the centroids."""
        if not hasattr(self, "cluster_centers_"):
            raise InputError("this HarmonicKMeans is not fitted yet; call fit first")
        count, regions, *frame_shape = self.cluster_centers_.shape
        reduced = _reduce_all(_validate_sequences(X, "X", tuple(frame_shape)), regions)
        centroids = self._normalize(self.cluster_centers_.reshape(count, regions, -1))
        return compute_distance_matrix(self._normalize(reduced), centroids) * self._scale

    def predict(self, X: Sequences) -> NDArray[np.intp]:
        """Return the nearest centroid of each sequence."""
        labels: NDArray[np.intp] = self.transform(X).argmin(axis=1)
        return labels

    def predict_proba(self, X: Sequences) -> Floats:
        """Return (sequences, n_clusters) fuzzy memberships; each row sums to 1."""
        return memberships(self.transform(X), self.fuzzifier)

    def score(self, X: Sequences, y: object = None) -> float:
        """Return minus the sum of the distances to the nearest centroids. `y` is ignored."""
        return -float(self.transform(X).min(axis=1).sum())

    def __sklearn_tags__(self) -> Any:
        # Only scikit-learn calls this method, so it is not a dependency.
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type="clusterer",
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(preserves_dtype=[]),
            input_tags=InputTags(three_d_array=True),
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments, for the next `fit`."""
        if unknown := sorted(params.keys() - self.get_params().keys()):
            raise InputError(f"HarmonicKMeans has no parameter {unknown[0]!r}")
        vars(self).update(params)
        return self

    def _check_params(self) -> None:
        for name in ("n_clusters", "n_init", "max_iter"):
            require_count(getattr(self, name), name)
        if self.regions is not None:
            require_count(self.regions, "regions")
        if self.power != "auto":
            require_number(self.power, "power", minimum=2)
        require_choice(self.weighting, "weighting", ("zhang", "paper"))
        require_choice(self.averaging, "averaging", ("path", "region"))
        require_number(self.fuzzifier, "fuzzifier", minimum=1, exclusive=True)
        require_number(self.tol, "tol")

    def _create_rng(self) -> np.random.Generator:
        try:
            return np.random.default_rng(self.random_state)
        except TypeError, ValueError:
            raise InputError(f"random_state must be a seed or generator, not {self.random_state!r}") from None

    def _normalize(self, reduced: Floats) -> Floats:
        centred: Floats = reduced - self._offset
        if np.abs(centred).max() > 1e12 * self._scale:
            raise InputError("the values are over 1e12 times the spread of the fitted sequences")
        return (centred / self._scale).astype(np.float32)


def _validate_sequences(
    values: Sequences, name: str, frame_shape: tuple[int, ...] | None = None
) -> list[Floats]:
    if hasattr(values, "__array__"):  # iterating over a DataFrame would yield its column names
        values = np.asarray(values)
    try:
        sequences = [validate_sequence(value, f"{name}[{index}]") for index, value in enumerate(values)]
    except TypeError:
        raise InputError(f"{name} must be a list of sequences, not {type(values).__name__}") from None
    if not sequences:
        raise InputError(f"{name} holds no sequences")
    for index, sequence in enumerate(sequences):
        require_same_frames(
            sequences[0].shape[1:] if frame_shape is None else frame_shape, sequence.shape[1:]
        )
        require_finite(sequence, f"{name}[{index}]")
    return sequences


def _reduce_all(sequences: list[Floats], regions: int) -> Floats:
    return np.stack(
        [compute_region_means(flatten_frames(sequence, np.float64), regions) for sequence in sequences]
    )
