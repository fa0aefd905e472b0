"""Rejects a fixed camera's shot boundary unless its view changed to another one, or to black."""

from collections import deque

from streamseg.analysis.detectors.block_statistics import BLOCK_SIZE
from streamseg.analysis.detectors.stage import DetectorStage
from streamseg.analysis.detectors.view_comparison import View, ViewComparison
from streamseg.analysis.stage import Boundary, FrameResults, Results
from streamseg.core.detector import ConditionChange, DetectorFrame
from streamseg.core.events import FramePosition
from streamseg.imaging.downscaling import HEIGHT, WIDTH
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.masks import IgnoreMask

_HISTORY_LENGTH = 12


class ViewChangeFilter:
    """It is scheduled as a detector, to keep a sampled history without corrupt frames."""

    interval = 0.18
    size = (WIDTH, HEIGHT)
    max_latency = 0.0

    def __init__(self, mask: IgnoreMask) -> None:
        blocks = mask.weights.reshape(HEIGHT // BLOCK_SIZE, BLOCK_SIZE, WIDTH // BLOCK_SIZE, BLOCK_SIZE)
        self._block_mask = blocks.min(axis=(1, 3)).ravel() > 0
        self._history: deque[DetectorFrame] = deque(maxlen=_HISTORY_LENGTH)
        self._last_non_black: AnalysisFrame | None = None

    def observe(self, frame: AnalysisFrame) -> None:
        """Call it for every frame that is not black."""
        self._last_non_black = frame

    def process_frame(self, frame: DetectorFrame) -> list[ConditionChange]:
        self._history.append(frame)
        return []

    def interrupt(self) -> None:
        self._history.clear()

    def flush(self, end: FramePosition) -> list[ConditionChange]:
        return []

    def is_view_change(self, boundary: Boundary) -> bool:
        if self._last_non_black is None or boundary.position.frame > self._last_non_black.position.frame:
            return True
        if not self._history:
            return False
        earlier = [
            f
            for f in self._history
            if f.position.frame < boundary.position.frame - boundary.transition_frames
        ]
        previous = earlier[-1] if earlier else self._history[0]
        newest = self._last_non_black.image
        old, new = (View.from_planes(image.luma, image.chroma) for image in (previous, newest))
        return any(
            ViewComparison(view, reference, self._block_mask).classify_view() in ("covered", "moved")
            for view, reference in ((old, new), (new, old))
        )


class ViewChangeStage(DetectorStage[ViewChangeFilter]):
    def process_frame(self, results: FrameResults) -> None:
        if not results.is_black:
            self._detector.observe(results.frame)
        super().process_frame(results)
        if results.boundaries:
            self._filter_boundaries(results)

    def interrupt(self, end: Results) -> None:
        self._filter_boundaries(end)
        super().interrupt(end)

    def _filter_boundaries(self, results: Results) -> None:
        results.boundaries = tuple(
            boundary
            for boundary in results.boundaries
            if boundary.is_first or self._detector.is_view_change(boundary)
        )
