"""Selects the frames that illustrate each incident, and records them as JPEGs."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamseg.analysis.emitter import EventEmitter
from streamseg.core.changes import DetectorState, IncidentKey, Snapshot, SnapshotKind
from streamseg.core.detector import ConditionChange
from streamseg.core.events import TAMPERING_CONDITIONS
from streamseg.imaging.black import is_black
from streamseg.imaging.downscaling import HEIGHT, WIDTH
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.source_frame import SourceFrame

REFERENCE_STATE_NAME = "reference_snapshot"
_PEAK_INTERVAL_SECONDS = 10.0


@dataclass(slots=True)
class _Incident:
    start: ConditionChange
    peak_due_time: float
    unrecorded_peak: SourceFrame | None = None


class SnapshotRecorder:
    """`detector_states` is None for a stream that keeps no reference view across restarts."""

    def __init__(self, emitter: EventEmitter, detector_states: Mapping[str, bytes] | None) -> None:
        self._emitter, self._stores_reference = emitter, detector_states is not None
        self._incidents: dict[tuple[str, str | None], _Incident] = {}
        self._reference: SourceFrame | None = None
        self._stored_reference = (detector_states or {}).get(REFERENCE_STATE_NAME, b"")
        self._frame: SourceFrame | None = None
        self._black_frame: SourceFrame | None = None
        self._was_black, self._time = False, 0.0

    def observe_frame(self, frame: AnalysisFrame, source_frame: SourceFrame | None) -> None:
        """Call it for each frame, before its changes. Without `source_frame`, the previous one is used."""
        # Black is reported after a look-ahead, by which time it may have ended.
        was_black, self._was_black = self._was_black, is_black(frame.image)
        if not source_frame and (not self._frame or self._was_black != was_black):
            source_frame = SourceFrame.from_rgb(frame.to_rgb(WIDTH, HEIGHT))
        self._frame, self._time = source_frame or self._frame, frame.position.time
        if self._was_black:
            self._black_frame = self._frame
        for incident in self._incidents.values():
            if self._time >= incident.peak_due_time:
                self._record_peak(incident)

    def mark_reference_view(self) -> None:
        self._reference = self._frame
        if self._stores_reference and self._frame:
            self._emitter.record_change(DetectorState(REFERENCE_STATE_NAME, self._frame.encode_jpeg()))

    def start_incident(self, start: ConditionChange) -> bool:
        """Return whether a snapshot was recorded, which needs a frame."""
        if not (frame := (start.condition == "black" and self._black_frame) or self._frame):
            return False
        self._incidents[start.condition, start.zone] = _Incident(start, self._time + _PEAK_INTERVAL_SECONDS)
        self._record_snapshot(start, "start", frame.encode_jpeg())
        if start.condition in TAMPERING_CONDITIONS and (
            jpeg := self._reference.encode_jpeg() if self._reference else self._stored_reference
        ):
            self._record_snapshot(start, "reference", jpeg)
        return True

    def mark_peak(self, change: ConditionChange) -> None:
        if incident := self._incidents.get((change.condition, change.zone)):
            incident.unrecorded_peak = self._frame

    def end_incident(self, end: ConditionChange) -> None:
        if incident := self._incidents.pop((end.condition, end.zone), None):
            self._record_peak(incident)

    def _record_peak(self, incident: _Incident) -> None:
        if frame := incident.unrecorded_peak:
            incident.unrecorded_peak, incident.peak_due_time = None, self._time + _PEAK_INTERVAL_SECONDS
            self._record_snapshot(incident.start, "peak", frame.encode_jpeg())

    def _record_snapshot(self, start: ConditionChange, kind: SnapshotKind, jpeg: bytes) -> None:
        self._emitter.record_change(
            Snapshot(IncidentKey(start.condition, start.zone, start.position.frame), kind, jpeg)
        )
