"""Records a live stream's thumbnails at a fixed interval, so that a long shot has images along it."""

import math
from collections.abc import Callable

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.stage import FrameResults, FrameStage
from streamseg.core.changes import PeriodicThumbnail
from streamseg.imaging.frame import AnalysisFrame

# Thumbnails count towards the journal's size limit, so a shorter interval would displace events.
_INTERVAL_SECONDS = 300.0


class PeriodicThumbnailStage(FrameStage):
    name = "tagging"

    def __init__(self, emitter: EventEmitter, encode_thumbnail: Callable[[AnalysisFrame], bytes]) -> None:
        super().__init__(emitter)
        self._encode_thumbnail = encode_thumbnail
        self._due_time = -math.inf

    def process_frame(self, results: FrameResults) -> None:
        frame, position = results.frame, results.position
        if position.time >= self._due_time and not frame.image.corruption:
            self._due_time = position.time + _INTERVAL_SECONDS
            jpeg = self._encode_thumbnail(frame)
            self._emitter.record_change(PeriodicThumbnail(position.frame, position.time, jpeg))
