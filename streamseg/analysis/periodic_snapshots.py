"""Records a live stream's thumbnails at a fixed interval, so that a long shot has images along it."""

import math
from collections.abc import Callable

from streamseg.analysis.emitter import EventEmitter
from streamseg.core.changes import PeriodicSnapshot
from streamseg.imaging.frame import AnalysisFrame

# Thumbnails count towards the journal's size limit, so a shorter interval would displace events.
_INTERVAL_SECONDS = 300.0


class PeriodicSnapshotRecorder:
    def __init__(self, emitter: EventEmitter, encode_thumbnail: Callable[[AnalysisFrame], bytes]) -> None:
        self._emitter, self._encode_thumbnail = emitter, encode_thumbnail
        self._due_time = -math.inf

    def observe_frame(self, frame: AnalysisFrame) -> None:
        position = frame.position
        if position.time >= self._due_time and not frame.thumbnail.corruption:
            self._due_time = position.time + _INTERVAL_SECONDS
            jpeg = self._encode_thumbnail(frame)
            self._emitter.record_change(PeriodicSnapshot(position.frame, position.time, jpeg))
