"""The distance between two shots' feature sequences."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamseg.algorithms.matching import compute_distance_matrix
from streamseg.algorithms.quantization import convert_to_float32
from streamseg.core.plugins import Descriptor
from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import kernel

_MOTION_WEIGHT = 0.3
_MAX_GAIN = 1.5


def shrink_to_mean(sequences: Float32Array, *, rescale: bool = True) -> Float32Array:
    """Shrink each sequence towards its own mean, so that a set-up outweighs its motion.

    With `rescale`, the mean gets the norm of the vectors. Otherwise that of a shot with much motion lies
    towards the origin, near to every other.
    """
    out = np.array(sequences, np.float32, order="C")
    _shrink_sequences(out.reshape(-1, *out.shape[-2:]), rescale)
    return out


@kernel
def _shrink_sequences(sequences: Float32Array, rescale: bool) -> None:
    _, length, width = sequences.shape
    for sequence in sequences:
        mean, vector_norm = np.zeros(width, np.float32), 0.0
        for vector in sequence:
            square_sum = np.float32(0)
            for index in range(width):
                mean[index] += vector[index] / np.float32(length)
                square_sum += vector[index] * vector[index]
            vector_norm += math.sqrt(square_sum) / length
        mean_norm = math.sqrt((mean * mean).sum())
        gain = vector_norm / max(mean_norm, vector_norm / _MAX_GAIN + 1e-20) if rescale else 1.0
        for vector in sequence:
            for index in range(width):
                vector[index] = gain * mean[index] + _MOTION_WEIGHT * (vector[index] - mean[index])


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
            stack = convert_to_float32(np.array([sequences[row][:, :width] for row in rows]))
            source = query if unmasked is None or width == query.shape[1] else unmasked
            prefix = np.array(source[None, :, :width], np.float32, order="C")
            distances[rows] = (
                self.get_scale(query.shape[1], stored_width) * compute_distance_matrix(prefix, stack)[0]
            )
        return distances
