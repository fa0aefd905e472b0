"""Runs the activity detector, and passes what it saw in each frame to the later stages."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamseg.analysis.detectors.activity.detector import ActivityDetector, MovingObject
from streamseg.analysis.detectors.stage import DetectorStage
from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.stage import FrameResults
from streamseg.analysis.windows.motion_features import MotionEnergy, measure_motion
from streamseg.core.detector import DetectorFrame
from streamseg.core.settings import AnalysisSettings


class ActivitySample(NamedTuple):
    motion: MotionEnergy | None
    """None before the first background model."""
    present_since: float | None
    """The time at which the oldest object in view appeared."""
    objects: Mapping[str | None, Sequence[MovingObject]]
    """By zone, and for the whole view. Empty unless the stage `lists_objects`."""


class ActivityStage(DetectorStage[ActivityDetector]):
    def __init__(self, emitter: EventEmitter, settings: AnalysisSettings, *, lists_objects: bool) -> None:
        super().__init__(emitter, ActivityDetector(settings))
        self._listed_zones = [None, *settings.zones] if lists_objects else []

    def _run_detector(self, results: FrameResults, frame: DetectorFrame) -> None:
        super()._run_detector(results, frame)
        extractor = self._detector.extractor
        results.activity = ActivitySample(
            measure_motion(extractor),
            min((track.start.time for track in extractor.foreground.objects), default=None),
            {zone: self._detector.list_objects(zone) for zone in self._listed_zones},
        )
