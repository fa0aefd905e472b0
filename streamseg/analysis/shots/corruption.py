"""Suppresses false boundaries caused by bitstream corruption."""

from collections import deque

import numpy as np

from streamseg.analysis.shots.boundaries import Boundary, Detection
from streamseg.analysis.tagging.histogram_descriptor import SIZE, describe_histograms
from streamseg.core.events import FramePosition
from streamseg.imaging.downscaling import Corruption
from streamseg.imaging.frame import AnalysisFrame

_MARGIN_FRAMES = 5  # B-frames that reference a corrupt frame are displayed before it
_RECOVERY_FRAMES = 16  # by then the detector has classified the first clean frame
MAX_HOLD_SECONDS = 10.0
_GAP_SECONDS, _MIN_DISTANCES = (0.5, 1.0), (0.8, 1.2)  # motion changes a shot more during a longer gap


class CorruptionFilter:
    """Holds a boundary near the start or end of corruption, and reports it only if the content changed."""

    def __init__(self) -> None:
        self._clean_before: AnalysisFrame | None = None
        self._clean_after: AnalysisFrame | None = None
        self._suspect_frame_numbers: list[int] = []
        self._held_boundary: Boundary | None = None
        self._recent_frames: deque[AnalysisFrame] = deque(maxlen=_MARGIN_FRAMES)

    @property
    def hold_start(self) -> FramePosition | None:
        """The position of the held boundary, which may still be reported."""
        return self._held_boundary.position if self._held_boundary else None

    def filter_boundaries(self, detections: list[Detection]) -> list[Detection]:
        """Return the detections to report now. Call `observe` with the newest frame first."""
        newest = self._recent_frames[-1]
        accepted: list[Detection] = []
        for detection in detections:
            if not isinstance(detection, Boundary) or not self._clean_before:
                accepted.append(detection)
            elif any(
                detection.position.frame - detection.transition_frames - _MARGIN_FRAMES
                <= frame_number
                <= detection.position.frame + _MARGIN_FRAMES
                for frame_number in self._suspect_frame_numbers
            ):
                self._held_boundary = self._held_boundary or detection
            else:
                accepted += [*(self.flush() if self._clean_after else ()), detection]
                self._clean_before, self._held_boundary = self._clean_before and newest, None
        if self._clean_before:
            has_recovered = (
                self._clean_after
                and newest.position.frame - self._clean_after.position.frame >= _RECOVERY_FRAMES
            )
            if has_recovered or newest.position.time - self._clean_before.position.time > MAX_HOLD_SECONDS:
                accepted += self.flush()
        return accepted

    def flush(self) -> list[Detection]:
        """Return the held boundary if the frames before and after the corruption differ; else drop it."""
        before, after = self._clean_before, self._clean_after or self._recent_frames[-1]
        boundary = self._held_boundary
        self._clean_before = self._clean_after = self._held_boundary = None
        del self._suspect_frame_numbers[:-1]
        if not (boundary and before):
            return []
        vector_before, vector_after = (describe_histograms(frame.to_rgb(*SIZE)) for frame in (before, after))
        min_distance = np.interp(after.position.time - before.position.time, _GAP_SECONDS, _MIN_DISTANCES)
        has_changed = np.linalg.norm(vector_before - vector_after) > min_distance
        return [boundary] if has_changed else []

    def observe(self, frame: AnalysisFrame) -> None:
        if frame.thumbnail.corruption:
            self._clean_before = self._clean_before or next(iter(self._recent_frames), frame)
            self._clean_after = None
            if frame.thumbnail.corruption is Corruption.BROKEN:
                self._suspect_frame_numbers.append(frame.position.frame)
        elif self._clean_before and not self._clean_after:
            self._clean_after = frame
            self._suspect_frame_numbers.append(frame.position.frame)
        self._recent_frames.append(frame)
