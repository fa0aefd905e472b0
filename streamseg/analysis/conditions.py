"""Turns the detectors' changes into events, and pairs every start with one end."""

import re

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.snapshots import SnapshotRecorder
from streamseg.analysis.stage import FrameResults, FrameStage, Results
from streamseg.core.detector import ConditionChange
from streamseg.core.events import ConditionEnd, ConditionStart, FramePosition
from streamseg.errors import UsageError
lazy from streamseg.analysis.labelling.alerts import AlertLabeller

_CONDITION_NAME = re.compile(r"[\w-]{1,64}")  # it becomes part of topics and metric labels


class ConditionStage(FrameStage):
    name = "conditions"

    def __init__(
        self,
        emitter: EventEmitter,
        snapshots: SnapshotRecorder | None = None,
        labeller: AlertLabeller | None = None,
    ) -> None:
        super().__init__(emitter)
        self._snapshots, self._labeller = snapshots, labeller
        self._peaks: dict[tuple[str, str | None], ConditionChange] = {}

    def process_frame(self, results: FrameResults) -> None:
        if self._snapshots:
            self._snapshots.observe_frame(results.frame, results.sample.source_frame)
        if self._labeller:
            self._labeller.observe_frame(results.frame, results.sample.source_frame)
        for change in results.conditions:
            self.apply_change(change)
        if self._snapshots and results.is_reference_view:
            self._snapshots.mark_reference_view()
        if self._labeller and results.activity:
            self._labeller.update_incidents(results.activity.objects)

    def interrupt(self, end: Results) -> None:
        for change in end.conditions:
            self.apply_change(change)
        if self._labeller:
            self._labeller.flush()

    def flush(self, end: Results) -> None:
        self.interrupt(end)
        for peak in list(self._peaks.values()):
            self.apply_change(peak._replace(is_start=False, position=end.position, reason="stream_end"))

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
