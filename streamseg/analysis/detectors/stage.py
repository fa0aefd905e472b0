"""Adapts a `Detector` to a stage, which gives it frames at its interval and size."""

import math

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.stage import FrameResults, FrameStage, Results
from streamseg.core.detector import Detector, DetectorFrame
from streamseg.imaging.downscaling import HEIGHT, WIDTH, Corruption
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.letterbox import Letterbox

_MAX_CORRUPTION_SECONDS = 10.0  # a stream that is corrupt for longer must still be monitored


class DetectorStage[DetectorType: Detector](FrameStage):
    """A detector with a true `needs_keyframes` attribute also receives the keyframes between its frames."""

    name = "conditions"

    def __init__(self, emitter: EventEmitter, detector: DetectorType) -> None:
        super().__init__(emitter)
        self._detector = detector
        self._needs_keyframes = getattr(detector, "needs_keyframes", False)
        self._needs_detail = detector.size[0] > WIDTH or detector.size[1] > HEIGHT
        self._due_time = self._corruption_deadline = -math.inf
        self._follows_corruption = self._follows_keyframe = False

    @property
    def max_latency(self) -> float:
        return self._detector.max_latency + self._detector.interval

    def process_frame(self, results: FrameResults) -> None:
        image, time = results.sample.image, results.position.time
        # In an intra-only stream every frame is a keyframe, and none is special.
        is_gop_start = image.is_keyframe and not self._follows_keyframe
        self._follows_keyframe = image.is_keyframe
        if not image.corruption:
            self._corruption_deadline = time + _MAX_CORRUPTION_SECONDS
        elif image.corruption is Corruption.BROKEN or time < self._corruption_deadline:
            self._follows_corruption = True
            return
        if self._needs_detail:  # the decoder spaces these frames, with some jitter
            is_due = image.detail is not None and time >= self._due_time - self._detector.interval / 2
        else:
            is_due = time >= self._due_time
        if is_due:
            self._due_time = time + self._detector.interval
        if is_due or (is_gop_start and self._needs_keyframes):
            self._run_detector(results, self._convert_frame(results))
            self._follows_corruption = False

    def interrupt(self, end: Results) -> None:
        self._detector.interrupt()

    def flush(self, end: Results) -> None:
        """An end at `end` itself is due to the end of the stream."""
        end.conditions += tuple(
            change._replace(reason="stream_end") if change.position.frame >= end.position.frame else change
            for change in self._detector.flush(end.position)
        )
        self.interrupt(end)

    def _run_detector(self, results: FrameResults, frame: DetectorFrame) -> None:
        results.conditions += tuple(self._detector.process_frame(frame))

    def _convert_frame(self, results: FrameResults) -> DetectorFrame:
        image, (width, height) = results.sample.image, self._detector.size
        scaled = image.detail if self._needs_detail and image.detail else image
        luma, chroma = scaled.luma, scaled.chroma
        if luma.shape != (height, width):
            uncropped = AnalysisFrame(results.position, image, Letterbox())
            luma = uncropped.resample_luma(height, width)
            chroma = uncropped.resample_chroma(height // 2, width // 2)
        return DetectorFrame(
            results.position,
            luma,
            chroma,
            image.is_keyframe,
            results.is_black,
            image.is_static,
            self._follows_corruption,
        )
