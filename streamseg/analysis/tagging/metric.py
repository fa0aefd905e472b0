"""The distance between two shots' feature sequences."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamseg.algorithms.matching import compute_distance_matrix
from streamseg.core.plugins import Descriptor
from streamseg.imaging.downscaling import Float32Array

_MOTION_WEIGHT = 0.3
_MAX_GAIN = 1.5


def shrink_to_mean(sequences: Float32Array, *, rescale: bool = True) -> Float32Array:
    """Shrink each sequence towards its own mean, so that a set-up outweighs its motion.

    With `rescale`, the mean gets the norm of the vectors. Otherwise that of a shot with much motion lies
    towards the origin, near to every other.
    """
    sequences = np.asarray(sequences, np.float32)
    means = sequences.mean(axis=-2, keepdims=True)
    vector_norms = np.linalg.norm(sequences, axis=-1, keepdims=True).mean(axis=-2, keepdims=True)
    gains = vector_norms / np.maximum(
        np.linalg.norm(means, axis=-1, keepdims=True), vector_norms / _MAX_GAIN + 1e-20
    )
    return np.asarray((gains if rescale else 1) * means + _MOTION_WEIGHT * (sequences - means), np.float32)


class SequenceMetric(NamedTuple):
    """Normalised DTW. A sequence that the descriptor's predecessor stored is a prefix of each vector."""

    radius: float
    prefix_scale: float = 1.0
    """Converts a distance between prefixes to the scale of `radius`."""

    @classmethod
    def from_descriptor(cls, descriptor: Descriptor, scale: float = 1.0) -> Self:
        _, predecessor_radius = getattr(descriptor, "predecessor", ("", descriptor.radius))
        return cls(scale * descriptor.radius, descriptor.radius / predecessor_radius)

    def get_scale(self, query_width: int, stored_width: int) -> float:
        return 1.0 if query_width == stored_width else self.prefix_scale

    def measure(
        self, query: Float32Array, sequences: Sequence[Float32Array], unmasked: Float32Array | None = None
    ) -> Float32Array:
        """Return the distance from `query` to each of `sequences`, whose widths may differ.

        `unmasked` replaces `query` for the predecessor's sequences, in which no overlay was masked.
        """
        distances = np.empty(len(sequences), np.float32)
        for stored_width in {sequence.shape[1] for sequence in sequences}:
            width = min(stored_width, query.shape[1])
            rows = [row for row, sequence in enumerate(sequences) if sequence.shape[1] == stored_width]
            stack = np.array([sequences[row][:, :width] for row in rows], np.float32)
            source = query if unmasked is None or width == query.shape[1] else unmasked
            prefix = np.array(source[None, :, :width], np.float32, order="C")
            distances[rows] = (
                self.get_scale(query.shape[1], stored_width) * compute_distance_matrix(prefix, stack)[0]
            )
        return distances
