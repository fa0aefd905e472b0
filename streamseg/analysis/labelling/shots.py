"""Emits one `shot.label` for each shot, and records its embedding."""

from dataclasses import dataclass
from functools import partial

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.labelling.frame_selection import Candidate, FrameSelector
from streamseg.analysis.labelling.inference_queue import Priority
from streamseg.analysis.labelling.requests import Classifier, InferenceRequests, format_label_fields
from streamseg.analysis.labelling.tag_cache import ShotResult, TagLabelCache
from streamseg.analysis.stage import ClosedShot, FrameResults, FrameStage, Results
from streamseg.core.changes import Embedding
from streamseg.core.events import FramePosition, ShotLabel
from streamseg.core.text_model import Classification
from streamseg.imaging.black import is_black
from streamseg.imaging.downscaling import Float32Array

_NO_LABEL = Classification(None, 0.0)


@dataclass(slots=True)
class _Shot:
    number: int
    start: FramePosition
    is_requested: bool = False
    provisional_tag: str | None = None
    final_tag: str | None = None
    inferred_result: ShotResult | None = None


class ShotLabelStage(FrameStage):
    """Without a `classifier`, shots are only embedded."""

    name = "tagging"

    def __init__(
        self, emitter: EventEmitter, requests: InferenceRequests, classifier: Classifier | None
    ) -> None:
        super().__init__(emitter)
        self._requests, self._classifier = requests, classifier
        self._selector, self._cache = FrameSelector(), TagLabelCache()
        self._shot: _Shot | None = None

    def process_frame(self, results: FrameResults) -> None:
        self._requests.apply_ready(results.position.time)
        self._selector.add_frame(results.frame, results.sample.source_frame)
        self._update_shots(results)
        shot = self._shot
        if shot and not shot.is_requested and (candidate := self._selector.select_in_open_shot(shot.start)):
            self._request_label(shot, candidate, shot.provisional_tag)

    def interrupt(self, end: Results) -> None:
        """On a live stream, a label whose inference is incomplete is unverified."""
        self._update_shots(end)
        self._requests.apply_pending()

    def _update_shots(self, results: Results) -> None:
        for shot in results.shots:
            if isinstance(shot, ClosedShot):
                self._close_shot(shot.end_frame, shot.tag)
            else:
                self._shot = self._shot or _Shot(shot.number, shot.start)
                self._shot.provisional_tag = shot.tag

    def _close_shot(self, end_frame: int, tag: str | None) -> None:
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
        elif is_black(candidates[0].frame.image):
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
        if self._classifier:
            timecode, fields = self._emitter.format_timecode(shot.start), format_label_fields(classification)
            self._emitter.emit(ShotLabel, shot.start, shot=shot.number, timecode=timecode, **fields)
