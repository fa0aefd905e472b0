"""Validation of the feature matrices and labelled recordings that `resegment` takes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from streamseg.algorithms.arrays import Indices, Matrix
from streamseg.algorithms.validation import convert_to_real_array
from streamseg.errors import InputError

Recording = tuple[ArrayLike, ArrayLike]
"""Features (frames, dims) and one label for each frame."""


def validate_features(features: ArrayLike, name: str) -> Matrix:
    array = convert_to_real_array(features, name, "an array of shape (frames, dims)")
    if array.shape == (0,):
        array = array.reshape(0, 0)
    if array.ndim != 2 or (len(array) and not array.size):
        raise InputError(f"{name} must have shape (frames, dims), not {array.shape}")
    rows = np.ascontiguousarray(array, dtype=np.float64)
    finite = np.isfinite(rows).all(axis=1)
    if not finite.all():
        raise InputError(f"{name} must be finite, but row {np.argmin(finite)} holds NaN or infinity")
    return rows


def validate_source(source: Recording | Sequence[Recording] | None, dims: int) -> tuple[Matrix, Indices]:
    """Return all source frames and their group IDs. Each label of each recording is one group."""
    frames, groups = [np.empty((0, dims))], [np.empty(0, np.int64)]
    for recording in _list_recordings(source):
        if not _is_pair(recording):
            raise InputError("source must be a (features, labels) pair or a list of such pairs")
        rows, labels = validate_features(recording[0], "source features"), np.asarray(recording[1])
        if labels.shape != (len(rows),):
            raise InputError(f"source has {len(rows)} frames but labels of shape {labels.shape}")
        if not len(rows):
            continue
        if rows.shape[1] != dims:
            raise InputError(f"source has {rows.shape[1]} dims but the features have {dims}")
        groups.append(np.unique(labels.astype(str), return_inverse=True)[1] + sum(map(len, frames)))
        frames.append(rows)
    return np.vstack(frames), np.concatenate(groups)


def _list_recordings(source: Recording | Sequence[Recording] | None) -> Sequence[Recording]:
    if source is None:
        return []
    # A single pair differs from a list of two pairs in that its labels start with a scalar.
    is_list = isinstance(source, tuple | list) and all(
        _is_pair(item) and not np.isscalar(item[0]) for item in source
    )
    return source if is_list else [source]  # type: ignore[return-value, list-item]


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2
