"""Suppresses false boundaries caused by bitstream corruption.

A keyframe replaces whatever an error left in the picture. A boundary near an error is therefore held until
the next keyframe, and verified against the *anchors* on either side: keyframes and intact frames.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from streamseg.analysis.shots.boundaries import Detection
from streamseg.analysis.shots.structure import compute_edge_similarity
from streamseg.analysis.stage import Boundary
from streamseg.analysis.tagging.histogram_descriptor import SIZE, describe_histograms
from streamseg.core.events import FramePosition
from streamseg.imaging.downscaling import Corruption
from streamseg.imaging.frame import AnalysisFrame

MAX_HOLD_SECONDS = 10.0

_MARGIN_FRAMES = 5  # B-frames that reference a corrupt frame are displayed before it
_HISTORY_LENGTH = 64
_GAP_SECONDS = (0.5, 1.0)
_MIN_DISTANCES = (0.8, 1.2)  # at each of `_GAP_SECONDS`: motion changes a shot more during a longer gap
_MAX_STEP_SECONDS = 0.25  # across a longer loss, motion alone makes a picture differ from the previous one
_MIN_SIMILARITY_GAIN = 0.1
_MAX_CUT_SIMILARITY = 0.46
_MAX_CONCEALED_GRADIENT = 1.0  # in luma levels per row


@dataclass(slots=True)
class _HeldBoundary:
    boundary: Boundary
    earlier_anchor: AnalysisFrame
    before: AnalysisFrame
    after: AnalysisFrame


class CorruptionFilter:
    """Holds a boundary near the start or end of corruption, and reports it only if the content changed."""

    def __init__(self) -> None:
        self._frames: deque[AnalysisFrame] = deque(maxlen=_HISTORY_LENGTH)
        self._anchors: deque[AnalysisFrame] = deque(maxlen=_HISTORY_LENGTH)
        self._suspect_frame_numbers: deque[int] = deque(maxlen=_HISTORY_LENGTH)
        self._held: deque[_HeldBoundary] = deque()
        self._gap_end = -1  # the first frame after the latest missing video
        self._explained_until = -1  # the later anchor of the last boundary that was verified

    @property
    def hold_start(self) -> FramePosition | None:
        """The position of the oldest held boundary, which may still be reported."""
        return self._held[0].boundary.position if self._held else None

    def observe(self, frame: AnalysisFrame) -> None:
        corruption = frame.image.corruption
        follows_corruption = bool(self._frames and self._frames[-1].image.corruption)
        if corruption is Corruption.BROKEN or (follows_corruption and frame.image.is_keyframe):
            self._suspect_frame_numbers.append(frame.position.frame)
        if self._frames and frame.position.time - self._frames[-1].position.time > _MAX_STEP_SECONDS:
            self._gap_end = frame.position.frame
        if corruption and not follows_corruption:
            first_suspect = frame.position.frame - _MARGIN_FRAMES
            while len(self._anchors) > 1 and self._anchors[-1].position.frame > first_suspect:
                if self._anchors[-1].image.is_keyframe:
                    break
                self._anchors.pop()
        if not corruption or not self._anchors or (frame.image.is_keyframe and not _is_concealed(frame)):
            self._anchors.append(frame)
        self._frames.append(frame)

    def filter_boundaries(self, detections: list[Detection]) -> list[Detection]:
        """Return the detections to report now. Call `observe` with the newest frame first."""
        accepted: list[Detection] = []
        for detection in detections:
            if not isinstance(detection, Boundary):
                accepted.append(detection)
            elif self._is_suspect(detection):
                self._hold_boundary(detection)
            else:
                first_frame = detection.position.frame - detection.transition_frames
                if self._held:
                    accepted += self._release_boundaries(_find_last_before(self._frames, first_frame))
                accepted.append(detection)
                if (after := self._get_first_frame(detection)).image.corruption:
                    self._anchors.append(after)  # earlier anchors show the previous shot
        if self._held:
            newest = self._frames[-1]
            is_overdue = newest.position.time - self._held[0].boundary.position.time > MAX_HOLD_SECONDS
            accepted += self._release_boundaries(newest if is_overdue else None)
        return accepted

    def flush(self) -> list[Detection]:
        return self._release_boundaries(self._frames[-1]) if self._held else []

    def _is_suspect(self, boundary: Boundary) -> bool:
        last = boundary.position.frame + _MARGIN_FRAMES
        first = boundary.position.frame - boundary.transition_frames - _MARGIN_FRAMES
        return any(first <= frame_number <= last for frame_number in self._suspect_frame_numbers)

    def _get_first_frame(self, boundary: Boundary) -> AnalysisFrame:
        return _find_first_from(self._frames, boundary.position.frame) or self._frames[-1]

    def _hold_boundary(self, boundary: Boundary) -> None:
        first_frame = boundary.position.frame - boundary.transition_frames
        anchor, before = (_find_last_before(frames, first_frame) for frames in (self._anchors, self._frames))
        self._held.append(_HeldBoundary(boundary, anchor, before, self._get_first_frame(boundary)))

    def _release_boundaries(self, last_anchor: AnalysisFrame | None) -> list[Detection]:
        """Verify the held boundaries that have a later anchor. `last_anchor` serves those that have none."""
        accepted: list[Detection] = []
        while self._held:
            position = self._held[0].boundary.position
            if not (anchor := _find_first_from(self._anchors, position.frame) or last_anchor):
                break
            held = self._held.popleft()
            is_explained = position.frame <= self._explained_until
            has_gap = self._gap_end > held.earlier_anchor.position.frame
            if not _is_recovery(held, is_explained=is_explained) and _is_content_change(
                held, anchor, has_gap=has_gap
            ):
                accepted.append(held.boundary)
                self._explained_until = anchor.position.frame
        return accepted


def _find_last_before(frames: deque[AnalysisFrame], frame_number: int) -> AnalysisFrame:
    return next((frame for frame in reversed(frames) if frame.position.frame < frame_number), frames[0])


def _find_first_from(frames: deque[AnalysisFrame], frame_number: int) -> AnalysisFrame | None:
    return next((frame for frame in frames if frame.position.frame >= frame_number), None)


def _is_concealed(frame: AnalysisFrame) -> bool:
    """Whether a corrupt keyframe's lower rows are grey or vertical streaks, which replace lost slices."""
    luma = frame.image.luma
    lower_rows = luma[len(luma) // 2 : len(luma) * 3 // 4]
    gradient = np.abs(np.diff(lower_rows, axis=0)).mean()
    return bool(frame.image.corruption and gradient < _MAX_CONCEALED_GRADIENT)


def _is_recovery(held: _HeldBoundary, *, is_explained: bool) -> bool:
    """Whether the step only repairs an error, or replaces it by another.

    `is_explained` means that an earlier boundary accounts for the change between the anchors.
    """
    is_keyframe = held.after.image.is_keyframe
    if is_keyframe and (is_explained or _is_concealed(held.after)):
        return True
    return (is_keyframe or is_explained) and (
        compute_edge_similarity(held.before, held.after) > _MAX_CUT_SIMILARITY
    )


def _is_content_change(held: _HeldBoundary, later_anchor: AnalysisFrame, *, has_gap: bool) -> bool:
    """Whether the anchors differ in colour, or resemble their sides of the boundary more than each other."""
    anchors = held.earlier_anchor, later_anchor
    old, new = (describe_histograms(anchor.to_rgb(*SIZE)) for anchor in anchors)
    gap_seconds = later_anchor.position.time - held.earlier_anchor.position.time
    if np.linalg.norm(old - new) > np.interp(gap_seconds, _GAP_SECONDS, _MIN_DISTANCES):
        return True
    if has_gap:
        return False
    sides = map(compute_edge_similarity, anchors, (held.before, held.after), strict=True)
    return min(sides) > compute_edge_similarity(*anchors) + _MIN_SIMILARITY_GAIN
