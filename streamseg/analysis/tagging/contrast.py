"""Limits the matching radius by how much the shots of the current program differ from one another.

A cut changes the camera, so the distance across a recent cut is a distance between two set-ups. In a dark
film or a football match it is far below the descriptor's radius.
"""

import math
from collections import deque

from streamseg.analysis.tagging.metric import SequenceMetric, shrink_to_mean
from streamseg.imaging.downscaling import Float32Array

_EARLIER_CUT_COUNT = 2
_MAX_RADIUS_FRACTION = 0.8


class CutContrast:
    def __init__(self, metric: SequenceMetric) -> None:
        self._metric = metric
        self._previous: Float32Array | None = None
        self._distances: deque[float] = deque(maxlen=_EARLIER_CUT_COUNT)

    def compute_max_radius(self, sequence: Float32Array) -> float:
        """Return the limit for `sequence`, the shot that follows the last one added."""
        return _MAX_RADIUS_FRACTION * min([self._measure_cut(sequence), *self._distances])

    def add_shot(self, sequence: Float32Array) -> None:
        self._distances.append(self._measure_cut(sequence))
        self._previous = shrink_to_mean(sequence)

    def reset(self) -> None:
        """The next shot does not follow a cut."""
        self._previous = None

    def _measure_cut(self, sequence: Float32Array) -> float:
        if self._previous is None:
            return math.inf
        return float(self._metric.measure(shrink_to_mean(sequence), [self._previous])[0])
