"""Shot boundary detection: features, a causal network, a decision stage and a corruption filter."""

from streamseg.analysis.shots.boundaries import (
    MAX_DETECTOR_LATENCY_SECONDS,
    BlackTransition,
    Boundary,
    BoundaryDetector,
    Detection,
)
from streamseg.analysis.shots.corruption import MAX_HOLD_SECONDS, CorruptionFilter

MAX_LATENCY_SECONDS = MAX_DETECTOR_LATENCY_SECONDS + MAX_HOLD_SECONDS
"""The maximum age of `Boundary.position` when it is reported, including the hold of `CorruptionFilter`."""

__all__ = [
    "MAX_DETECTOR_LATENCY_SECONDS",
    "MAX_LATENCY_SECONDS",
    "BlackTransition",
    "Boundary",
    "BoundaryDetector",
    "CorruptionFilter",
    "Detection",
]
