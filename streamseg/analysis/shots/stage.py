"""The stage that finds shot boundaries, and the condition `black`, which also divides shots."""

from collections.abc import Sequence

from streamseg.analysis.shots.boundaries import (
    MAX_DETECTOR_LATENCY_SECONDS,
    BlackTransition,
    BoundaryDetector,
    Detection,
)
from streamseg.analysis.shots.corruption import CorruptionFilter
from streamseg.analysis.stage import Boundary, FrameResults, Results, StageName
from streamseg.core.detector import ConditionChange


class BoundaryStage:
    """With `is_resumed`, the stream had frames before the first one that this stage receives."""

    name: StageName = "boundaries"
    max_latency = MAX_DETECTOR_LATENCY_SECONDS
    """A boundary that `Results.hold_start` announces may be later."""

    def __init__(self, sensitivity: float, *, is_resumed: bool) -> None:
        self._threshold, self._is_resumed = 1 - sensitivity, is_resumed
        self._detector: BoundaryDetector | None = None
        self._corruption_filter = CorruptionFilter()
        self._is_black = self._is_black_unconfirmed = False

    def process_batch(self, batch: Sequence[FrameResults]) -> None:
        if self._detector is None:
            first = batch[0]
            self._detector = BoundaryDetector(self._threshold, first.position)
            first.boundaries = (Boundary(first.position, "resume" if self._is_resumed else "start"),)
        corruption_filter = self._corruption_filter
        for results, detections in zip(batch, self._detector.iter_detections(batch), strict=True):
            results.hold_start = corruption_filter.hold_start
            corruption_filter.observe(results.frame)
            if self._is_black_unconfirmed and not results.is_black:
                self._add_detections(results, [BlackTransition(results.position, False)])
            if detections or results.hold_start:
                self._add_detections(results, corruption_filter.filter_boundaries(detections))

    def interrupt(self, end: Results) -> None:
        if self._detector:
            detections = self._corruption_filter.filter_boundaries(self._detector.flush())
            self._add_detections(end, detections + self._corruption_filter.flush())
            self._is_resumed = True
        # The next detector does not know that black is open, so it will not report its end.
        self._detector, self._is_black_unconfirmed = None, self._is_black

    def flush(self, end: Results) -> None:
        self.interrupt(end)
        self._is_black = self._is_black_unconfirmed = False

    def _add_detections(self, results: Results, detections: list[Detection]) -> None:
        for detection in detections:
            if isinstance(detection, Boundary):
                results.boundaries += (detection,)
                continue
            if detection.is_start != self._is_black:
                results.conditions += (ConditionChange("black", detection.is_start, detection.position),)
            self._is_black, self._is_black_unconfirmed = detection.is_start, False
