"""Turns the detectors' changes into events, and pairs every start with one end."""

import re

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.snapshots import SnapshotRecorder
from streamseg.core.detector import ConditionChange
from streamseg.core.events import ConditionEnd, ConditionStart, FramePosition
from streamseg.errors import UsageError
lazy from streamseg.analysis.labelling.alerts import AlertLabeller

_CONDITION_NAME = re.compile(r"[\w-]{1,64}")  # it becomes part of topics and metric labels


class ConditionTracker:
    def __init__(
        self,
        emitter: EventEmitter,
        snapshots: SnapshotRecorder | None = None,
        labeller: AlertLabeller | None = None,
    ) -> None:
        self._emitter, self._snapshots, self._labeller = emitter, snapshots, labeller
        self._peaks: dict[tuple[str, str | None], ConditionChange] = {}

    def apply_change(self, change: ConditionChange) -> None:
        """The start of an open condition only updates its peak. The end of a closed one is dropped."""
        key = change.condition, change.zone
        peak = self._peaks.get(key)
        if not change.is_start:
            if peak:
                del self._peaks[key]
                if self._snapshots:
                    self._snapshots.end_incident(change)
                if self._labeller:
                    self._labeller.end_incident(change)
                self._emit(ConditionEnd, change.position, peak, reason=change.reason)
        elif not peak:
            _validate_names(change)
            self._peaks[key] = change
            has_snapshot = self._snapshots and self._snapshots.start_incident(change)
            has_label = bool(self._labeller and self._labeller.start_incident(change))
            # `StreamState.append_event` fills in the path, which contains the event's `seq`.
            self._emit(
                ConditionStart,
                change.position,
                change,
                snapshot="" if has_snapshot else None,
                label_pending=has_label,
            )
        elif (change.area or 0) > (peak.area or 0):
            self._peaks[key] = change
            if self._snapshots:
                self._snapshots.mark_peak(change)

    def mark_reference_view(self) -> None:
        """Make the current frame the reference snapshot of later tampering incidents."""
        if self._snapshots:
            self._snapshots.mark_reference_view()

    def close_all(self, end: FramePosition) -> None:
        for peak in list(self._peaks.values()):
            self.apply_change(peak._replace(is_start=False, position=end, reason="stream_end"))

    def _emit(
        self,
        event_type: type[ConditionStart | ConditionEnd],
        position: FramePosition,
        change: ConditionChange,
        **fields: object,
    ) -> None:
        self._emitter.emit(
            event_type,
            position,
            condition=change.condition,
            zone=change.zone,
            region=change.region,
            area=change.area,
            score=change.score,
            **fields,
        )


def _validate_names(change: ConditionChange) -> None:
    for name in (change.condition, change.zone):
        if name is not None and not _CONDITION_NAME.fullmatch(name):
            raise UsageError(
                f"a detector reported the condition or zone {name[:80]!r}; "
                "expected at most 64 letters, digits, '_' and '-'"
            )
