"""Emits one `shot.label` for each shot, and records its embedding."""

from dataclasses import dataclass
from functools import partial

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.labelling.frame_selection import Candidate, FrameSelector
from streamseg.analysis.labelling.inference_queue import Priority
from streamseg.analysis.labelling.requests import Classifier, InferenceRequests, format_label_fields
from streamseg.analysis.labelling.tag_cache import ShotResult, TagLabelCache
from streamseg.core.changes import Embedding
from streamseg.core.events import FramePosition, ShotLabel
from streamseg.core.text_model import Classification
from streamseg.imaging.black import is_black
from streamseg.imaging.downscaling import Float32Array
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.source_frame import SourceFrame

_NO_LABEL = Classification(None, 0.0)


@dataclass(slots=True)
class _Shot:
    number: int
    start: FramePosition
    is_requested: bool = False
    final_tag: str | None = None
    inferred_result: ShotResult | None = None


class ShotLabeller:
    """Without a `classifier`, shots are only embedded."""

    def __init__(
        self, emitter: EventEmitter, requests: InferenceRequests, classifier: Classifier | None
    ) -> None:
        self._emitter, self._requests, self._classifier = emitter, requests, classifier
        self._selector, self._cache = FrameSelector(), TagLabelCache()
        self._shot: _Shot | None = None

    @property
    def emits_labels(self) -> bool:
        return self._classifier is not None

    def observe_frame(self, frame: AnalysisFrame, source: SourceFrame | None) -> None:
        self._selector.add_frame(frame, source)

    def open_shot(self, number: int, start: FramePosition) -> None:
        self._shot = _Shot(number, start)

    def update_shot(self, provisional_tag: str | None) -> None:
        """Call it after the boundaries of the newest frame are applied."""
        shot = self._shot
        if shot and not shot.is_requested and (candidate := self._selector.select_in_open_shot(shot.start)):
            self._request_label(shot, candidate, provisional_tag)

    def close_shot(self, end_frame: int, tag: str | None) -> None:
        """`end_frame` is the first frame of the transition that ends the shot."""
        shot, self._shot = self._shot, None
        assert shot
        shot.final_tag = tag
        self._cache_result(shot)
        if shot.is_requested:
            return
        candidates = self._selector.list_shot_frames(shot.start.frame, max(end_frame, shot.start.frame + 1))
        if not candidates:
            self._emit_label(shot, None)
        elif is_black(candidates[0].frame.thumbnail):
            self._emit_label(shot, _NO_LABEL)
        else:
            self._request_label(shot, candidates[0], tag)

    def _request_label(self, shot: _Shot, candidate: Candidate, tag: str | None) -> None:
        shot.is_requested = True
        if result := self._cache.reuse_result(tag):
            self._report_result(shot, result)
        else:
            inference = self._requests.start_inference(candidate.create_image, Priority.SHOT)
            self._requests.add_callback(inference, shot, partial(self._apply_vector, shot))

    def _apply_vector(self, shot: _Shot, vector: Float32Array | None) -> None:
        if vector is None:
            self._emit_label(shot, None)
            return
        shot.inferred_result = ShotResult(vector, self._classifier(vector) if self._classifier else _NO_LABEL)
        self._report_result(shot, shot.inferred_result)
        self._cache_result(shot)

    def _cache_result(self, shot: _Shot) -> None:
        """The final tag and the result arrive in either order."""
        if shot.final_tag and shot.inferred_result:
            self._cache.add_result(shot.final_tag, shot.inferred_result)

    def _report_result(self, shot: _Shot, result: ShotResult) -> None:
        self._emitter.record_change(Embedding(self._requests.model.name, result.vector, shot=shot.number))
        self._emit_label(shot, result.classification)

    def _emit_label(self, shot: _Shot, classification: Classification | None) -> None:
        if self.emits_labels:
            timecode, fields = self._emitter.format_timecode(shot.start), format_label_fields(classification)
            self._emitter.emit(ShotLabel, shot.start, shot=shot.number, timecode=timecode, **fields)
