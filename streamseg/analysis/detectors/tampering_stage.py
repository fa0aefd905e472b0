"""Runs the tampering detector, and stores its reference view for a live stream."""

from streamseg.analysis.detectors.stage import DetectorStage
from streamseg.analysis.detectors.tampering import TamperingDetector
from streamseg.analysis.detectors.tampering_state import STATE_NAME
from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.stage import FrameResults, Results
from streamseg.core.changes import DetectorState
from streamseg.core.detector import DetectorFrame
from streamseg.core.settings import AnalysisSettings


class TamperingStage(DetectorStage[TamperingDetector]):
    def __init__(
        self, emitter: EventEmitter, settings: AnalysisSettings, state: bytes | None, *, stores_state: bool
    ) -> None:
        super().__init__(emitter, TamperingDetector(settings))
        self._detector.restore_state(state)
        self._stores_state = stores_state

    def accept_view(self, results: Results) -> None:
        results.conditions += tuple(self._detector.accept_view(results.position))
        self._store_state()

    def interrupt(self, end: Results) -> None:
        super().interrupt(end)
        self._store_state()

    def _run_detector(self, results: FrameResults, frame: DetectorFrame) -> None:
        super()._run_detector(results, frame)
        results.is_reference_view = self._detector.take_verified_flag()
        self._store_state()

    def _store_state(self) -> None:
        if self._stores_state and (data := self._detector.take_state()):
            self._emitter.record_change(DetectorState(STATE_NAME, data))
