"""Tampering with a fixed camera, and changes of its lighting."""

import math

from streamseg.analysis.detectors.debounce import Debouncer
from streamseg.analysis.detectors.reference_view import ReferenceView
from streamseg.analysis.detectors.tampering_state import TamperingState
from streamseg.analysis.detectors.view_comparison import View, ViewClass, ViewComparison
from streamseg.core.detector import ConditionChange, DetectorFrame
from streamseg.core.events import ConditionEndReason, FramePosition
from streamseg.core.settings import AnalysisSettings
from streamseg.imaging.downscaling import HEIGHT, WIDTH

_ONSET_SECONDS = 4.0  # longer than a passing truck or an autofocus search
_HALF_COVER_ONSET_SECONDS = 7.0  # longer than a person passes near the lens
_RELEASE_SECONDS = 2.0
_LIGHTING_ONSET_SECONDS = 2.0
_LIGHTING_RELEASE_SECONDS = 20.0
_STORE_INTERVAL_SECONDS = 300.0
_LONG_GAP_SECONDS = 600.0  # daylight may have changed
_MAX_DARK_LUMA = 25.0  # a featureless frame below this level may be an unlit scene
_DAY_NIGHT_RATIO = 2.0
_NORMAL_CLASSES = ("normal", "lighting", "unknown")


class TamperingDetector:
    """Reports at most one fault at a time. It keeps its first name until the reference view returns."""

    interval = 0.45
    size = (WIDTH, HEIGHT)
    max_latency = _HALF_COVER_ONSET_SECONDS + 2 * interval

    def __init__(self, settings: AnalysisSettings) -> None:
        self._settle_after = settings.settle_after or math.inf
        self._reference: ReferenceView | None = None
        self._fault: str | None = None
        self._fault_start: FramePosition | None = None  # None while a restored fault is unreported
        self._transition_start: FramePosition | None = None  # since when frames contradict `_fault`
        self._lighting_start: FramePosition | None = None
        self._lighting = Debouncer("lighting", 0, _LIGHTING_RELEASE_SECONDS)
        self._is_accepted = self._is_modified = self._has_verified_frame = False
        self._follows_gap = True
        self._previous_time = self._verified_time = -math.inf

    def restore_state(self, data: bytes | None) -> None:
        state = TamperingState.decode(data)
        self._reference = ReferenceView.from_stored(state.views) if state.views else None
        self._fault, self._is_accepted = state.fault, state.is_accepted

    def take_state(self) -> bytes | None:
        """Return the state for `restore_state`, if it should be stored now."""
        if not self._is_modified:
            return None
        self._is_modified = False
        views = self._reference.to_stored() if self._reference else []
        return TamperingState(views, self._fault, self._is_accepted).encode()

    def take_verified_flag(self) -> bool:
        """Return whether the newest frame should become the picture of the reference view."""
        has_verified_frame, self._has_verified_frame = self._has_verified_frame, False
        return has_verified_frame

    def accept_view(
        self, now: FramePosition, reason: ConditionEndReason = "accepted"
    ) -> list[ConditionChange]:
        """End the open fault. The next frame becomes the reference view."""
        self._reference = self._transition_start = self._lighting_start = None
        self._is_accepted = self._is_modified = True
        return self._end_fault(now, reason) if self._fault_start else []

    def process_frame(self, frame: DetectorFrame) -> list[ConditionChange]:
        now, changes = frame.position, []
        if self._fault and not self._fault_start:
            changes += self._start_fault(self._fault, now)
            if self._is_accepted:
                changes += self._end_fault(now, "accepted")
        if frame.is_black:  # no evidence about the view
            self._transition_start = self._lighting_start = None
            return changes + self._lighting.update(False, now)
        elapsed, self._previous_time = now.time - self._previous_time, now.time
        self._follows_gap |= elapsed > _LONG_GAP_SECONDS
        view = View.from_planes(frame.luma, frame.chroma)
        view_class = self._classify_view(view)
        changes += self._update_fault(view_class, now)
        if self._fault or view_class not in _NORMAL_CLASSES:
            self._lighting_start = None
            return changes + self._lighting.update(False, now)
        return changes + self._update_reference(view, view_class, now, elapsed)

    def interrupt(self) -> None:
        self._transition_start = self._lighting_start = None
        self._lighting.interrupt()

    def flush(self, end: FramePosition) -> list[ConditionChange]:
        """The fault remains in the state: the end of a stream is no recovery."""
        self._is_modified |= self._reference is not None
        changes = self._lighting.close(end)
        if self._fault and self._fault_start:
            changes.append(ConditionChange(self._fault, False, end))
        self._fault_start = None
        return changes

    def _classify_view(self, view: View) -> ViewClass:
        has_fault = self._fault is not None
        if self._reference is None:
            if self._is_accepted or not view.is_featureless(1.5 if has_fault else 1):
                return "unknown"
            return "covered" if has_fault or view.luma.mean() > _MAX_DARK_LUMA else "unknown"
        view_class = self._reference.classify_view(view, has_fault=has_fault)
        if self._follows_gap and not has_fault and view_class not in _NORMAL_CLASSES:
            return "lighting" if _is_day_night_change(view, self._reference.mean) else view_class
        return view_class

    def _update_fault(self, view_class: ViewClass, now: FramePosition) -> list[ConditionChange]:
        is_faulty = view_class not in _NORMAL_CLASSES
        if is_faulty == (self._fault is not None):
            self._transition_start = None
            start = self._fault_start
            if self._fault == view_class == "moved" and start and now.time - start.time >= self._settle_after:
                return self.accept_view(now, "settled")
            return []
        since = self._transition_start = self._transition_start or now
        if not is_faulty:
            return self._end_fault(since, "cleared") if now.time - since.time >= _RELEASE_SECONDS else []
        if view_class == "half_covered":
            condition, onset_seconds = "covered", _HALF_COVER_ONSET_SECONDS
        else:
            condition, onset_seconds = view_class, _ONSET_SECONDS
        return self._start_fault(condition, since) if now.time - since.time >= onset_seconds else []

    def _start_fault(self, condition: str, start: FramePosition) -> list[ConditionChange]:
        self._fault, self._fault_start, self._transition_start = condition, start, None
        self._is_modified = True
        return [ConditionChange(condition, True, start)]

    def _end_fault(self, end: FramePosition, reason: ConditionEndReason) -> list[ConditionChange]:
        assert self._fault
        change = ConditionChange(self._fault, False, end, reason=reason)
        self._fault = self._fault_start = self._transition_start = None
        self._is_modified = True
        return [change]

    def _update_reference(
        self, view: View, view_class: ViewClass, now: FramePosition, elapsed: float
    ) -> list[ConditionChange]:
        since = self._lighting_start = (self._lighting_start or now) if view_class == "lighting" else None
        has_new_lighting = since is not None and now.time - since.time >= _LIGHTING_ONSET_SECONDS
        changes = self._lighting.update(has_new_lighting, now, since if has_new_lighting else None)
        if self._reference is None:
            self._reference, self._is_accepted = ReferenceView(view), False
            self._verified_time = -math.inf
        elif view_class == "normal":
            self._reference.update(view, max(elapsed, self.interval))
        elif has_new_lighting or view_class == "unknown" or self._follows_gap:
            self._reference.restart_mean(view)
            self._lighting_start = None
        self._follows_gap = False
        if view_class != "lighting" and now.time - self._verified_time >= _STORE_INTERVAL_SECONDS:
            self._verified_time, self._has_verified_frame, self._is_modified = now.time, True, True
        return changes


def _is_day_night_change(view: View, reference: View) -> bool:
    """Lamps and sunlight may show no edge in common, so such a change over a gap is no evidence."""
    level, reference_level = float(view.luma.mean()), float(reference.luma.mean())
    if level < _MAX_DARK_LUMA:
        return True
    is_far = max(level, reference_level) > _DAY_NIGHT_RATIO * min(level, reference_level)
    return (is_far or ViewComparison(view, reference).is_infrared_switch) and not view.is_featureless()
