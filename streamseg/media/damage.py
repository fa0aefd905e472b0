"""Groups a source's decoding errors into the spans of `stream.damage` events."""

from typing import NamedTuple

from streamseg.core.events import FramePosition, StreamDamage
from streamseg.core.source_signals import SourceEvent
from streamseg.imaging.downscaling import FrameSample

EDGE_FRAME_COUNT = 12
"""A capture may begin or end within a picture, whose error appears up to this many frames from the edge."""

_MIN_INTACT_SECONDS = 1.0  # closer spans are joined
_MAX_SPAN_SECONDS = 10.0  # lasting damage is reported in parts, so that a live stream's user hears of it


class DamageSpan(NamedTuple):
    start: FramePosition
    end: FramePosition
    """The first intact frame, or the newest frame if the damage continues."""
    error_count: int


class DamageTracker:
    """Takes the samples of one connection."""

    def __init__(self) -> None:
        self._open_span: DamageSpan | None = None
        self._was_damaged = self._has_keyframe = False
        self._frame_count = 0
        self.total: DamageSpan | None = None
        """From the start of the first reported span to the end of the last, with all their errors."""

    def observe_sample(self, sample: FrameSample, error_count: int) -> SourceEvent | None:
        """`error_count` counts the errors since the previous sample. Returns a complete span's event."""
        position, span = sample.position, self._open_span
        if self._frame_count < EDGE_FRAME_COUNT or not self._has_keyframe:
            error_count = 0
        self._frame_count += 1 + len(sample.skipped)
        self._has_keyframe |= sample.image.is_keyframe
        if span is None and error_count:
            span = DamageSpan(position, position, 0)
        if span is None:
            return None
        is_damaged = bool(error_count or sample.image.corruption)
        if is_damaged or self._was_damaged:
            span = DamageSpan(span.start, position, span.error_count + error_count)
        self._open_span, self._was_damaged = span, is_damaged
        is_over = position.time - span.end.time >= _MIN_INTACT_SECONDS
        return (
            self._close_span(span)
            if is_over or span.end.time - span.start.time >= _MAX_SPAN_SECONDS
            else None
        )

    def flush(self, last: FramePosition, undecoded_count: int = 0) -> SourceEvent | None:
        """`last` is the last frame, and `undecoded_count` the number of later packets that gave no frame."""
        span = self._open_span
        if undecoded_count:
            span = span or DamageSpan(last, last, 0)
            span = DamageSpan(span.start, last, span.error_count + undecoded_count)
        if span is None or last.frame + undecoded_count - span.start.frame < EDGE_FRAME_COUNT:
            return None
        return self._close_span(span)

    def _close_span(self, span: DamageSpan) -> SourceEvent:
        total = self.total or span._replace(error_count=0)
        self.total = DamageSpan(total.start, span.end, total.error_count + span.error_count)
        self._open_span = None
        fields = {"start_frame": span.start.frame, "start_time": span.start.time, "errors": span.error_count}
        return SourceEvent(StreamDamage, span.end, fields)
