"""Reduction (piecewise aggregate approximation): a sequence becomes the means of equal regions.

A frame that straddles two regions is weighted by its overlap with each, so the result does not depend on
the sampling rate, and a short sequence is upsampled.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
from streamseg.jit import kernel

Growth = Literal["arithmetic", "doubling"]

MAX_REGIONS = 65_536

# The weight of a zero-duration sample, which affects the result only if there is no other sample.
_MIN_WEIGHT = 1e-12


def reduce(sequence: ArrayLike, regions: int) -> NDArray[np.float32]:
    """Return the means of `regions` equal parts of a time-first sequence, as (regions, D) float32."""
    frames = flatten_frames(validate_sequence(sequence, "sequence"), np.float64)
    require_finite(frames, "sequence")
    return _convert_to_float32(compute_region_means(frames, regions))


def compute_region_means(frames: Floats, regions: int, weights: Floats | None = None) -> Floats:
    """Return the (regions, D) means of (T, D) float64 frames. `weights` are their durations."""
    require_count(regions, "regions", maximum=MAX_REGIONS)
    ends = np.arange(1.0, len(frames) + 1) if weights is None else np.cumsum(weights)
    means = np.zeros((regions, frames.shape[1]))
    _pool_frames(frames, ends * regions / ends[-1], means)
    return means


def schedule(limit: int, growth: Growth = "arithmetic", *, start: int = 4, step: int = 4) -> Iterator[int]:
    """Yield region counts that end at `limit`: 4, 8, 12, ... or, when doubling, 4, 8, 16, ..."""
    require_choice(growth, "growth", ("arithmetic", "doubling"))
    for name, value in (("limit", limit), ("start", start), ("step", step)):
        require_count(value, name)
    regions = start
    while regions < limit:
        yield regions
        regions += step if growth == "arithmetic" else regions
    yield limit


class RollingSegment:
    """The reduction of a sequence that is still growing, in constant memory and time per sample.

    It keeps up to `capacity` weighted means and, when full, merges the two neighbours that are shortest
    together. So it is exact up to `capacity` samples, and after that no mean of several samples spans
    more than about `2 / capacity` of the whole.
    """

    def __init__(self, capacity: int = 32) -> None:
        require_count(capacity, "capacity")
        self._weights = np.zeros(capacity + 1)
        self._means = np.empty((0, 0))  # float64: float32 would stop absorbing samples within a week
        self._count = 0
        self._duration = 0.0

    @property
    def duration(self) -> float:
        """The sum of the weights so far."""
        return self._duration

    def __bool__(self) -> bool:
        return self._count > 0

    def add(self, vector: ArrayLike, weight: float = 1.0) -> None:
        """Append a sample with a duration of `weight` seconds. The sample is copied."""
        sample = validate_sequence(vector, "vector").ravel()
        require_finite(sample, "vector")
        require_number(weight, "weight")
        if not self:
            self._means = np.empty((len(self._weights), len(sample)))
        require_same_frames(self._means.shape[1:], sample.shape)
        self._means[self._count] = sample
        self._weights[self._count] = max(float(weight), _MIN_WEIGHT)
        self._count += 1
        self._duration += float(weight)
        if self._count == len(self._weights):
            self._merge_shortest_neighbors()

    def reduced(self, regions: int) -> NDArray[np.float32]:
        """Return the means of `regions` parts of equal duration, as (regions, D) float32."""
        if not self:
            raise InputError("the segment has no samples yet")
        return _convert_to_float32(
            compute_region_means(self._means[: self._count], regions, self._weights[: self._count])
        )

    def _merge_shortest_neighbors(self) -> None:
        means, weights = self._means, self._weights
        first = int((weights[:-1] + weights[1:]).argmin())
        second = first + 1
        weights[first] += weights[second]
        means[first] += (means[second] - means[first]) * (weights[second] / weights[first])
        means[second:-1], weights[second:-1] = means[second + 1 :], weights[second + 1 :]
        self._count -= 1


def _convert_to_float32(means: Floats) -> NDArray[np.float32]:
    if np.abs(means).max() > np.finfo(np.float32).max:
        raise InputError("the sequence holds values too large for float32")
    return means.astype(np.float32)


@kernel
def _pool_frames(frames: Floats, ends: Floats, means: Floats) -> None:
    """Add each frame to the regions that it overlaps. `ends` is where each frame ends, in regions."""
    frame, region, position = 0, 0, 0.0
    while frame < frames.shape[0] and region < means.shape[0]:
        frame_ends_first = ends[frame] < region + 1.0
        end = ends[frame] if frame_ends_first else region + 1.0
        overlap = end - position
        for k in range(frames.shape[1]):
            means[region, k] += overlap * frames[frame, k]
        position = end
        if frame_ends_first:
            frame += 1
        else:
            region += 1
