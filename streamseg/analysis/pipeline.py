"""Runs one stream's stages: batches of frames in, events and stored changes out."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from time import perf_counter

from streamseg.analysis.assembly import StageAssembly, StreamContext
from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.frame_requests import MIN_FRAME_PERIOD
from streamseg.analysis.push_timeline import DEFAULT_FRAME_PERIOD
from streamseg.analysis.stage import FrameResults, Results
from streamseg.core.detector import ConditionChange
from streamseg.core.events import Event, FramePosition
from streamseg.core.settings import AnalysisSettings
from streamseg.core.source_signals import SourceEvent, SourceSignal
from streamseg.core.sources import validate_stream_name
from streamseg.core.state import StreamState
from streamseg.core.tags import StoredChange, TagStore
from streamseg.core.timecode import TimecodeFormat
from streamseg.core.timeline import MAX_STEP_SECONDS, START_POSITION, PtsFormat, extrapolate_position
from streamseg.errors import UsageError
from streamseg.imaging.black import is_black
from streamseg.imaging.downscaling import FrameSample
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.letterbox import LetterboxTracker


class AnalysisPipeline:
    """Use it from one thread at a time. `state` numbers the events, which are folded into it."""

    def __init__(
        self,
        stream: str,
        settings: AnalysisSettings,
        context: StreamContext | None = None,
        state: StreamState | None = None,
    ) -> None:
        context, state = context or StreamContext(), state or StreamState()
        self._emitter = EventEmitter(
            validate_stream_name(stream),
            context.source or stream,
            state,
            records_changes=context.learned is not None,
        )
        self._assembly = StageAssembly(self._emitter, settings, state, context)
        self._stages, self._letterbox = self._assembly.stages, LetterboxTracker()
        self.stage_seconds: dict[str, float] = {stage.name: 0.0 for stage in self._stages}
        """The time spent in each kind of stage, background jobs excluded."""
        self.pts_format: PtsFormat | None = None
        self._frame_period, self._previous_step = DEFAULT_FRAME_PERIOD, math.inf
        self._is_running = False
        self._newest: FramePosition | None = None
        if context.is_live and state.end.frame:
            self._newest = FramePosition(state.end.frame - 1, state.end.time - self._frame_period)

    @property
    def end(self) -> FramePosition:
        """The position one past the newest frame."""
        newest = self._newest
        return extrapolate_position(newest, self._frame_period, self.pts_format) if newest else START_POSITION

    @property
    def max_latency(self) -> float:
        """The maximum number of seconds by which a reported start precedes the newest frame. It may grow."""
        return max(stage.max_latency for stage in self._stages)

    @property
    def has_urgent_changes(self) -> bool:
        """Whether `take_changes` has a change that must be committed even without an event."""
        return self._emitter.has_urgent_changes

    @property
    def backlog(self) -> int:
        """The number of windows that await re-segmentation."""
        return len(self._assembly.windows.jobs)

    @property
    def coarsened_count(self) -> int:
        """The number of windows that were subsampled because of a backlog."""
        return self._assembly.windows.coarsened_count

    def take_shed_label_count(self) -> int:
        """Return the number of inferences that were shed or late since the previous call."""
        return sum(requests.take_shed_count() for requests in self._assembly.inference_requests)

    def process_batch(self, samples: Sequence[FrameSample]) -> list[Event]:
        """Return the events that `samples` complete. They do not depend on how frames are batched."""
        batch = list(map(self._create_results, samples))
        start_time = perf_counter()
        for stage in self._stages:
            stage.process_batch(batch)
            previous_time, start_time = start_time, perf_counter()
            self.stage_seconds[stage.name] += start_time - previous_time
        return self._emitter.take_events()

    def flush(self) -> list[Event]:
        """Close the open conditions, shot and window."""
        end, self._is_running = Results(self.end), False
        for stage in self._stages:
            stage.flush(end)
        return self._emitter.take_events()

    def interrupt(self) -> list[Event]:
        """Like `flush`, for an outage: conditions stay open."""
        end, self._is_running = Results(self.end), False
        for stage in self._stages:
            stage.interrupt(end)
        return self._emitter.take_events()

    def emit_signals(self, signals: Iterable[SourceSignal]) -> list[Event]:
        """Report what the source found outside any frame, such as an outage."""
        for signal in signals:
            if isinstance(signal, SourceEvent):
                self._emitter.seen_frame = max(self._emitter.seen_frame, signal.position.frame)
                self._emitter.emit(signal.event_type, signal.position, **signal.fields)
            else:
                self._assembly.conditions.apply_change(signal)
        return self._emitter.take_events()

    def accept_view(self) -> list[Event]:
        """End the open tampering fault, and make the next frame the reference view."""
        if not self._assembly.tampering:
            raise UsageError(f"the stream {self._emitter.stream} does not have the camera profile")
        self._assembly.tampering.accept_view(results := Results(self._newest or START_POSITION))
        return self.emit_signals(results.conditions)

    def get_tag_store(self, prefix: str) -> TagStore | None:
        """Return the learned tags whose ids start with `prefix`. Call `schedule_rematch` after an edit."""
        return self._assembly.tag_stores.get(prefix)

    def schedule_rematch(self) -> None:
        self._assembly.shots.schedule_rematch()

    def take_changes(self) -> list[StoredChange]:
        return self._emitter.take_changes()

    def set_timecode(self, frame_rate: Fraction | float, first: str | None = None) -> None:
        self._emitter.timecode_format = TimecodeFormat.from_rate(Fraction(frame_rate), first)

    def _create_results(self, sample: FrameSample) -> FrameResults:
        position, image = sample.position, sample.image
        self._advance_to(position)
        if image.detail:
            image = image._replace(detail=None)
        frame = AnalysisFrame(position, image, self._letterbox.update(image.luma, position.time))
        results = FrameResults(position, frame=frame, sample=sample, is_black=is_black(image))
        for signal in sample.signals:
            if isinstance(signal, ConditionChange):
                results.conditions += (signal,)
            else:
                self._emitter.seen_frame = position.frame
                self._emitter.emit(signal.event_type, signal.position, **signal.fields)
        return results

    def _advance_to(self, position: FramePosition) -> None:
        if self._is_running and self._newest:
            period = (position.time - self._newest.time) / (position.frame - self._newest.frame)
            if period > MIN_FRAME_PERIOD:
                # A single long step is a pause, which says nothing about the duration of the newest frame.
                if period <= max(MAX_STEP_SECONDS, 2 * self._previous_step):
                    self._frame_period = period
                self._previous_step = period
        self._newest, self._is_running = position, True
