"""The per-frame flow through one stream's stages: frame samples in, events and stored changes out."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

from streamseg.analysis.frame_requests import MIN_FRAME_PERIOD
from streamseg.analysis.push_timeline import DEFAULT_FRAME_PERIOD
from streamseg.analysis.shots import BlackTransition, Boundary, BoundaryDetector, CorruptionFilter, Detection
from streamseg.analysis.stages import AnalysisStages
from streamseg.analysis.stopwatch import Stopwatch
from streamseg.core.changes import DetectorState
from streamseg.core.detector import ConditionChange
from streamseg.core.events import Event, FramePosition
from streamseg.core.settings import AnalysisSettings
from streamseg.core.state import StreamState
from streamseg.core.tags import StoredChange, TagStore
from streamseg.core.tampering_state import STATE_NAME
from streamseg.core.timecode import TimecodeFormat
from streamseg.core.timeline import MAX_STEP_SECONDS, START_POSITION, PtsFormat, extrapolate_position
from streamseg.errors import UsageError
from streamseg.imaging.black import is_black
from streamseg.imaging.downscaling import FrameSample
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.letterbox import LetterboxTracker


class AnalysisPipeline:
    """Use it from one thread at a time. The arguments are those of `AnalysisStages`."""

    def __init__(
        self,
        stream: str,
        settings: AnalysisSettings,
        *,
        state: StreamState | None = None,
        resume: bool = False,
        **options: Any,
    ) -> None:
        state = state or StreamState()
        self._stages = AnalysisStages(stream, settings, state=state, resume=resume, **options)
        self._settings, self._emitter = settings, self._stages.emitter
        self._stores_tampering_state = resume
        self._letterbox, self._corruption_filter = LetterboxTracker(), CorruptionFilter()
        self._boundary_detector: BoundaryDetector | None = None
        self._stopwatch = Stopwatch("boundaries", "tagging", "conditions", "windows")
        self._is_black = self._is_black_unconfirmed = False
        self._frame_period, self._previous_step = DEFAULT_FRAME_PERIOD, math.inf
        self.pts_format: PtsFormat | None = None
        self._newest: FramePosition | None = None
        if resume and state.end.frame:
            self._newest = FramePosition(state.end.frame - 1, state.end.time - self._frame_period)

    @property
    def end(self) -> FramePosition:
        """The position one past the newest frame."""
        newest = self._newest
        return extrapolate_position(newest, self._frame_period, self.pts_format) if newest else START_POSITION

    @property
    def has_urgent_changes(self) -> bool:
        """Whether `take_changes` has a change that must be committed even without an event."""
        return self._emitter.has_urgent_changes

    @property
    def backlog(self) -> int:
        """The number of windows that await re-segmentation."""
        return len(self._stages.windows.jobs)

    @property
    def coarsened_count(self) -> int:
        """The number of windows that were subsampled because of a backlog."""
        return self._stages.windows.coarsened_count

    def take_shed_label_count(self) -> int:
        """Return the number of inferences that were shed or late since the previous call."""
        return self._stages.labeller.requests.take_shed_count() if self._stages.labeller else 0

    @property
    def stage_seconds(self) -> Mapping[str, float]:
        """The time spent in each stage, background jobs excluded."""
        return self._stopwatch.seconds

    def process_sample(self, sample: FrameSample) -> list[Event]:
        stages = self._stages
        position, record_lap = sample.position, self._stopwatch.record_lap
        self._stopwatch.start()
        if self._newest is not None and self._boundary_detector is not None:
            period = (position.time - self._newest.time) / (position.frame - self._newest.frame)
            # A single long step is a pause, which says nothing about the duration of the newest frame.
            if period > MIN_FRAME_PERIOD:
                is_pause = period > max(MAX_STEP_SECONDS, 2 * self._previous_step)
                self._frame_period, self._previous_step = self._frame_period if is_pause else period, period
        self._emitter.seen_frame = position.frame
        letterbox = self._letterbox.update(sample.thumbnail.luma, position.time)
        frame = detailed_frame = AnalysisFrame(position, sample.thumbnail, letterbox)
        if stages.snapshots:
            stages.snapshots.observe_frame(frame, sample.source_frame)
        if stages.periodic_snapshots:
            stages.periodic_snapshots.observe_frame(frame)
        source_frame = sample.source_frame
        if source_frame or sample.thumbnail.detail:  # too large for the stages that retain frames
            sample = sample._replace(thumbnail=sample.thumbnail._replace(detail=None), source_frame=None)
            frame = frame._replace(thumbnail=sample.thumbnail)
        if stages.labeller:
            stages.labeller.observe_frame(frame, source_frame)
        stages.shots.process_frame(
            detailed_frame if stages.descriptor_needs_detail else frame, self._corruption_filter.hold_start
        )
        record_lap("tagging")
        if self._boundary_detector is None:
            self._boundary_detector = BoundaryDetector(1 - self._settings.sensitivity, position)
            stages.shots.open_shot(Boundary(position, "start" if self._newest is None else "resume"))
        self._newest = position
        self._corruption_filter.observe(frame)
        detections = self._corruption_filter.filter_boundaries(self._boundary_detector.push(frame, sample))
        record_lap("boundaries")
        if self._is_black_unconfirmed and not is_black(sample.thumbnail):
            detections.insert(0, BlackTransition(position, False))
        if stages.view_filter:
            stages.view_filter.observe(frame)
        self._emit_conditions(stages.detectors.process_frame(detailed_frame, sample))
        if stages.tampering and stages.tampering.take_verified_flag():
            stages.conditions.mark_reference_view()
        record_lap("conditions")
        self._apply_detections(detections)
        stages.shots.update_tag(position.time)
        if stages.labeller:
            stages.labeller.request_labels(stages.shots.provisional_tag)
        if stages.matcher:
            stages.matcher.process_frame(frame, sample.skipped)
        record_lap("tagging")
        stages.windows.process_frame(frame)
        record_lap("windows")
        return self._take_events()

    def flush(self) -> list[Event]:
        """Close the open conditions, shot and window."""
        return self._close_shot_and_window(ends_conditions=True)

    def interrupt(self) -> list[Event]:
        """Like `flush`, for an outage: conditions stay open."""
        return self._close_shot_and_window(ends_conditions=False)

    def emit_event(self, event_type: type[Event], position: FramePosition, **fields: Any) -> list[Event]:
        """Add an event of the caller's, such as `stream.down`, to this stream's sequence."""
        self._emitter.seen_frame = max(self._emitter.seen_frame, position.frame)
        self._emitter.emit(event_type, position, **fields)
        return self._emitter.take_events()

    def emit_condition(self, change: ConditionChange) -> list[Event]:
        """Apply a change that was detected outside the frames, such as `silence`."""
        self._stages.conditions.apply_change(change)
        return self._emitter.take_events()

    def accept_view(self) -> list[Event]:
        """End the open tampering fault, and make the next frame the reference view."""
        if not self._stages.tampering:
            raise UsageError(f"the stream {self._emitter.stream} does not have the camera profile")
        self._emit_conditions(self._stages.tampering.accept_view(self._newest or START_POSITION))
        return self._take_events()

    def get_tag_store(self, prefix: str) -> TagStore | None:
        """Return the learned tags whose ids start with `prefix`. Call `schedule_rematch` after an edit."""
        return self._stages.tag_stores.get(prefix)

    def schedule_rematch(self) -> None:
        self._stages.shots.schedule_rematch()

    def take_changes(self) -> list[StoredChange]:
        return self._emitter.take_changes()

    def set_timecode(self, frame_rate: Fraction | float, first: str | None = None) -> None:
        self._emitter.timecode_format = TimecodeFormat.from_rate(Fraction(frame_rate), first)

    def _close_shot_and_window(self, *, ends_conditions: bool) -> list[Event]:
        stages = self._stages
        if self._boundary_detector is not None:
            detections = self._corruption_filter.filter_boundaries(self._boundary_detector.flush())
            self._apply_detections(detections + self._corruption_filter.flush())
        if stages.matcher:
            stages.matcher.flush(self.end)
        if ends_conditions:
            self._emit_conditions(stages.detectors.flush(self.end))
            stages.conditions.close_all(self.end)
            self._is_black = False
        if self._boundary_detector is not None:
            self._close_shot(self.end)
            stages.shots.flush()
            stages.windows.flush(self.end)
        if stages.labeller:
            stages.labeller.flush()
        # The next boundary detector does not know that black is open, so it will not report its end.
        self._boundary_detector, self._is_black_unconfirmed = None, self._is_black
        stages.detectors.interrupt()
        return self._take_events()

    def _emit_conditions(self, changes: Iterable[ConditionChange]) -> None:
        for change in changes:
            self._stages.conditions.apply_change(change)

    def _take_events(self) -> list[Event]:
        if (
            self._stages.tampering
            and self._stores_tampering_state
            and (data := self._stages.tampering.take_state())
        ):
            self._emitter.record_change(DetectorState(STATE_NAME, data))
        for store in self._stages.tag_stores.values():
            for change in store.take_changes():
                self._emitter.record_change(change)
            for event_type, fields in store.take_events():
                self._emitter.emit(event_type, self._newest or START_POSITION, **fields)
        return self._emitter.take_events()

    def _apply_detections(self, detections: list[Detection]) -> None:
        stages = self._stages
        min_duration = max(0, self._settings.min_shot - 1e-4)
        for detection in detections:
            if isinstance(detection, BlackTransition):
                if detection.is_start != self._is_black:
                    self._emit_conditions([ConditionChange("black", detection.is_start, detection.position)])
                self._is_black, self._is_black_unconfirmed = detection.is_start, False
            elif detection.position.time - stages.shots.start.time > min_duration and (
                not stages.view_filter or stages.view_filter.is_view_change(detection)
            ):
                self._close_shot(detection.position, detection.transition_frames)
                stages.shots.open_shot(detection)

    def _close_shot(self, end: FramePosition, transition_frames: int = 0) -> None:
        self._stages.strategy.add_shot(
            self._stages.shots.start, self._stages.shots.close_shot(end, transition_frames)
        )
