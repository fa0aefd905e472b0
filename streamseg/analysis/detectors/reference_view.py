"""A camera's reference view: a running mean of its frames, and fixed baselines for each lighting."""

import math
from collections.abc import Sequence

import numpy as np

from streamseg.analysis.detectors.tampering_state import StoredView
from streamseg.analysis.detectors.view_comparison import View, ViewClass, ViewComparison
from streamseg.imaging.downscaling import HEIGHT, WIDTH

_TIME_CONSTANT_SECONDS = 20.0
_MAX_FRAME_SECONDS = 4.0  # limits the weight of one frame after a gap
_BASELINE_INTERVAL_SECONDS = 4.0
_MIN_BASELINE_MATCH = 0.5
_MAX_BASELINE_SHARPNESS = 1.2


class ReferenceView:
    """The mean suppresses moving objects, rain and noise, and follows daylight.

    It also follows a focus drift, so sharpness is compared with a baseline: a copy of the mean that is
    replaced only when the lighting or the scene has changed. The baselines of other lighting are retained,
    so that a view is recognized after a restart or a fault that lasted into the night.
    """

    def __init__(self, view: View) -> None:
        self._baselines: dict[tuple[bool, int], View] = {}
        self.restart_mean(view)

    @classmethod
    def from_stored(cls, stored: Sequence[StoredView]) -> ReferenceView:
        mean, *baselines = (
            View(np.frombuffer(v.luma, "<f2").astype(np.float32).reshape(HEIGHT, WIDTH), v.chroma_std)
            for v in stored
        )
        reference = cls(mean)
        for baseline in baselines:
            reference._set_baseline(baseline)
        reference._has_baseline = bool(baselines)
        reference._seconds = _TIME_CONSTANT_SECONDS
        return reference

    def to_stored(self) -> list[StoredView]:
        views = (self.mean, *self._baselines.values())
        return [StoredView(view.luma.astype("<f2").tobytes(), view.chroma_std) for view in views]

    def restart_mean(self, view: View) -> None:
        """`view` is the same scene in new lighting."""
        self.mean, self._has_baseline = view._replace(luma=view.luma.copy()), False
        self._seconds = self._unchecked_seconds = 0.0

    def update(self, view: View, seconds: float) -> None:
        """Add a frame without a fault, `seconds` after the previous frame."""
        seconds = min(seconds, _MAX_FRAME_SECONDS)
        self._seconds = min(self._seconds + seconds, _TIME_CONSTANT_SECONDS)
        rate, (luma, chroma_std) = seconds / (self._seconds + seconds), self.mean
        self.mean = View(
            luma + np.float32(rate) * (view.luma - luma), chroma_std + rate * (view.chroma_std - chroma_std)
        )
        self._unchecked_seconds += seconds
        if self._unchecked_seconds >= _BASELINE_INTERVAL_SECONDS:
            self._unchecked_seconds = 0.0
            if self._is_baseline_outdated():
                self._set_baseline(self.mean)

    def classify_view(self, view: View, *, has_fault: bool) -> ViewClass:
        view_class = ViewComparison(view, self.mean).classify_view(has_fault=has_fault)
        if view_class == "normal" or (has_fault and view_class == "lighting"):
            comparison = self._compare_with_baseline(view)
            return "defocused" if comparison and comparison.is_defocused(has_fault=has_fault) else view_class
        if view_class in ("lighting", "unknown"):
            return view_class
        key = _get_lighting_key(view)
        baseline = self._baselines.get(key) if key != _get_lighting_key(self.mean) else None
        if baseline and ViewComparison(view, baseline).classify_view(has_fault=True) == "normal":
            return "lighting"
        return view_class

    def _compare_with_baseline(self, view: View) -> ViewComparison | None:
        return ViewComparison(view, next(reversed(self._baselines.values()))) if self._has_baseline else None

    def _is_baseline_outdated(self) -> bool:
        comparison = self._compare_with_baseline(self.mean)
        return (
            comparison is None
            or comparison.has_new_lighting
            or comparison.matched_fraction < _MIN_BASELINE_MATCH
            or comparison.sharpness > _MAX_BASELINE_SHARPNESS
        )

    def _set_baseline(self, view: View) -> None:
        key = _get_lighting_key(view)
        self._baselines.pop(key, None)
        self._baselines[key], self._has_baseline = view, True


def _get_lighting_key(view: View) -> tuple[bool, int]:
    """One of ten classes: colour or grey, and the brightness in stops."""
    return view.is_grey, round(math.log2(max(float(view.luma.mean()), 16)))
