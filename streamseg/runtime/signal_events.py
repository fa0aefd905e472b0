"""Turns the signals that accompany the video into a stream's events."""

from collections.abc import Iterable

from streamseg.analysis.pipeline import AnalysisPipeline
from streamseg.core.events import Cue, Event
from streamseg.media.signals.monitor import CueArrival, Signal


def emit_signal_events(pipeline: AnalysisPipeline, signals: Iterable[Signal]) -> list[Event]:
    events: list[Event] = []
    for signal in signals:
        if not isinstance(signal, CueArrival):
            events += pipeline.emit_condition(signal)
            continue
        message, position, pts = signal.message, signal.position, signal.message.pts
        events += pipeline.emit_event(
            Cue,
            position if pts is None else position._replace(pts=pts),
            splice_time=position.time if pts is None else round(signal.splice_time, 6),
            immediate=pts is None and not message.cancelled,
            command=message.command,
            id=message.id,
            direction=message.direction,
            duration=message.duration,
            cancelled=message.cancelled,
            segmentation_type=message.segmentation_type,
        )
    return events
