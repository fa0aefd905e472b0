"""One stream's pending inferences. Their results are applied on the stream's own thread."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.analysis.labelling.inference_queue import INFERENCE_QUEUE, Priority
from streamseg.core.state import UNVERIFIED_LABEL_FIELDS
from streamseg.core.text_model import Classification, TextModel
from streamseg.imaging.downscaling import Float32Array

type Classifier = Callable[[Float32Array], Classification]

TIMEOUT_SECONDS = 3.0
_FILE_DELAY_SECONDS = 0.5  # of video, which is analysed while the inference runs
_MAX_FILE_REQUEST_COUNT = 8


class Inference(NamedTuple):
    future: Future[Float32Array | None]
    due_time: float
    """The video time at which a file applies the result."""
    deadline: float
    """The monotonic time at which a live stream stops expecting it."""


class _Request(NamedTuple):
    inference: Inference
    owner: object
    apply_result: Callable[[Float32Array | None], None]


class InferenceRequests:
    """If it `waits`, nothing is shed and results are applied at fixed video times. Else it never blocks."""

    def __init__(self, model: TextModel, *, waits: bool) -> None:
        self.model, self._waits = model, waits
        self._shed_count = 0
        self._requests: list[_Request] = []
        self._time = 0.0

    def start_inference(self, create_image: Callable[[], NDArray[np.uint8]], priority: Priority) -> Inference:
        """`create_image` runs on the queue's thread too."""
        model, deadline = self.model, time.monotonic() + TIMEOUT_SECONDS
        schedule = (Priority.FILE, np.inf) if self._waits else (priority, deadline)
        future = INFERENCE_QUEUE.submit_job(lambda: model.embed_image(create_image()), *schedule)
        return Inference(future, self._time + _FILE_DELAY_SECONDS, deadline)

    def add_callback(
        self, inference: Inference, owner: object, apply_result: Callable[[Float32Array | None], None]
    ) -> None:
        """`apply_result` is called once: with the vector, or None if it is late, was shed or failed."""
        self._requests.append(_Request(inference, owner, apply_result))

    def apply_ready(self, video_time: float) -> None:
        self._time = video_time
        for request in self._requests.copy():
            future, due_time, deadline = request.inference
            if self._waits:
                is_due = video_time >= due_time or len(self._requests) > _MAX_FILE_REQUEST_COUNT
            else:
                is_due = future.done() or time.monotonic() > deadline
            if is_due:
                self._apply_request(request)

    def apply_pending(self, owner: object = None) -> None:
        """Complete the requests of `owner` now, or all of them for None."""
        for request in self._requests.copy():
            if owner is None or request.owner is owner:
                self._apply_request(request)

    def take_shed_count(self) -> int:
        shed_count, self._shed_count = self._shed_count, 0
        return shed_count

    def _apply_request(self, request: _Request) -> None:
        self._requests.remove(request)
        future = request.inference.future
        if self._waits or (future.done() and not future.cancelled()):
            request.apply_result(future.result())
            return
        if all(other.inference.future is not future for other in self._requests):
            future.cancel()
            self._shed_count += 1
        request.apply_result(None)


def format_label_fields(classification: Classification | None) -> dict[str, Any]:
    """Return the fields that both label events have. None is an inference without a result."""
    if classification is None:
        return dict(UNVERIFIED_LABEL_FIELDS)
    return {"label": classification.label, "score": round(float(classification.score), 3), "verified": True}
