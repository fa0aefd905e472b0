"""The open shot's feature sequence, in constant memory.

Boundaries are detected with a delay, so recent embeddings stay pending until their shot is known.
"""

from bisect import insort
from collections import deque
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

import numpy as np

from streamseg.algorithms.reduction import RollingSegment
from streamseg.algorithms.validation import require_finite
from streamseg.analysis.jobs import INLINE_RUNNER, JobRunner
from streamseg.analysis.tagging.overlays import OverlayDetector
from streamseg.core.events import FramePosition, Region
from streamseg.core.plugins import Descriptor
from streamseg.core.tags import REGION_COUNT
from streamseg.core.text import describe_exception
from streamseg.errors import AnalysisError
from streamseg.imaging.downscaling import HEIGHT, WIDTH, DetailRequest, Float32Array
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.inpainting import fill_regions
from streamseg.imaging.masks import IgnoreMask

_COMMIT_MARGIN_SECONDS = 1.0  # for the transition that precedes a boundary
_HISTORY_LENGTH = 32
_AGE_FRACTION = 0.25  # of a shot's age, between two embeddings: most of a long shot adds nothing
_STATIC_SLOWDOWN = 4  # a fixed view or a static shot needs fewer embeddings
_THUMBNAIL_OFFSET_SECONDS = 1.0
_MAX_UNFINISHED_JOBS = 3  # of a slow descriptor on a live stream
_MAX_CONSECUTIVE_FAILURES = 5
_DETAIL_INTERVAL_SECONDS = 0.06  # a shot of the default minimum duration contains a frame with a detail
_DETAIL_TIMEOUT_SECONDS = 0.25
_DETAIL_SCALE = 2  # chroma is subsampled, and black bars may cover half of the frame


def get_descriptor_detail_request(descriptor: Descriptor) -> DetailRequest | None:
    """Return the decoded pixels that `descriptor` needs, if its input is larger than an analysis image."""
    width, height = descriptor.size
    if width <= WIDTH and height <= HEIGHT:
        return None
    return DetailRequest(_DETAIL_SCALE * width, _DETAIL_SCALE * height, _DETAIL_INTERVAL_SECONDS)


class _Embedding(NamedTuple):
    frame: AnalysisFrame
    masked_regions: tuple[Region, ...]
    vector: Future[Float32Array | None]


class ShotFeatures:
    """`boundary_latency` is the `max_latency` of the stage that finds the boundaries.

    `stored_width` is that of the narrowest stored tag. If it is less than the descriptor's, the tag is its
    predecessor's, which masked nothing. That many values of the unmasked frame's vector are then appended to
    each vector.
    """

    def __init__(
        self,
        descriptor: Descriptor,
        runner: JobRunner,
        boundary_latency: float,
        mask: IgnoreMask | None = None,
        stored_width: int | None = None,
    ) -> None:
        self._descriptor, self._stored_width = descriptor, stored_width
        self._commit_delay = boundary_latency + _COMMIT_MARGIN_SECONDS
        self._width = 0  # of the descriptor's vectors, once it has returned one
        self.needs_detail = get_descriptor_detail_request(descriptor) is not None
        self.ignored_regions = mask.regions if mask else ()
        self._overlays = OverlayDetector()
        self._hold_start: FramePosition | None = None
        self._runner = runner if descriptor.slow else INLINE_RUNNER
        self._history: deque[AnalysisFrame] = deque(maxlen=_HISTORY_LENGTH)
        self._pending: deque[_Embedding] = deque()
        self._remaining_attempts = 1  # a descriptor that has never worked gets no retry
        self._failure: str | None = None
        self._segment = RollingSegment()
        self._start_time = self._committed_time = self._due_time = 0.0
        self.thumbnail_frame: AnalysisFrame | None = None
        """The frame that represents the shot."""

    def process_frame(self, frame: AnalysisFrame, hold_start: FramePosition | None = None) -> None:
        """`hold_start` is the position of a boundary that may still be reported, however old it is."""
        self._history.append(frame)
        if hold_start and hold_start != self._hold_start:
            self._embed_first_frame(hold_start)  # it may have left the history when the boundary is reported
        self._hold_start = hold_start
        now, interval = frame.position.time, self._descriptor.interval
        timeout = 0 if self._has_required_size(frame) else _DETAIL_TIMEOUT_SECONDS
        if now >= self._due_time + timeout and (
            self._runner.waits or self._count_unfinished() < _MAX_UNFINISHED_JOBS
        ):
            self._pending.append(self._start_embedding(frame))
            age = now - (hold_start.time if hold_start else self._start_time)
            slowdown = _STATIC_SLOWDOWN if frame.image.is_static else 1
            self._due_time = (
                now + min(max(interval, slowdown * _AGE_FRACTION * age), slowdown * 10 * interval) - 1e-3
            )
        commit_time = (hold_start.time if hold_start else now) - self._commit_delay
        while self._pending and self._pending[0].frame.position.time < commit_time:
            self._commit(self._pending.popleft())

    def start_shot(self, start: FramePosition) -> None:
        self._segment, self.thumbnail_frame, self._hold_start = RollingSegment(), None, None
        self._start_time, self._committed_time = start.time, start.time - self._descriptor.interval
        if not self._history[-1].image.corruption:
            self._overlays.add_shot(self._history[-1])
        for index in range(len(self._pending)):
            frame, masked_regions, _ = self._pending[index]
            # Only an inline descriptor: a slow one's new result could arrive after the shot's end.
            if not self._descriptor.slow and masked_regions != self._find_masked_regions(frame):
                self._pending[index] = self._start_embedding(frame)
        self._embed_first_frame(start)

    def get_partial_sequence(self) -> Float32Array | None:
        sequence = self._reduce_embeddings()
        return None if sequence is None else np.ascontiguousarray(sequence[:, : self._width])

    def get_unmasked_sequence(self) -> Float32Array | None:
        """The open or just finished shot's sequence for the predecessor's tags. None if there are none."""
        sequence = self._reduce_embeddings() if self._needs_unmasked_vector() else None
        return None if sequence is None else sequence[:, self._width :]

    def finish_shot(self, end: FramePosition, transition_frames: int) -> Float32Array | None:
        """The finished shot's sequence. A transition's frames are not part of it."""
        if not self._segment and not (self._pending and self._pending[0].frame.position.frame < end.frame):
            # No frame of this very short shot had a detail, so its thumbnail is enlarged.
            for frame in self._history:
                if frame.position.time >= self._start_time and frame.position.frame < end.frame:
                    self._pending.appendleft(self._start_embedding(frame))
                    break
        while self._pending and (frame_number := self._pending[0].frame.position.frame) < end.frame:
            embedding = self._pending.popleft()
            if frame_number < end.frame - transition_frames or not self._segment:
                self._commit(embedding)
        self._commit_last_frame(end.frame - transition_frames)
        return self.get_partial_sequence() if self._segment else None

    def _commit_last_frame(self, end_frame: int) -> None:
        """Embeddings become sparse as a shot ages, so its last part may have none."""
        last = next((frame for frame in reversed(self._history) if frame.position.frame < end_frame), None)
        if not last or self._descriptor.slow or last.image.corruption or not self._has_required_size(last):
            return
        if self._segment and last.position.time - self._committed_time >= self._descriptor.interval:
            self._commit(self._start_embedding(last))

    def _needs_unmasked_vector(self) -> bool:
        return self._stored_width is not None and self._stored_width < self._width

    def _reduce_embeddings(self) -> Float32Array | None:
        segment = self._segment
        if not segment:
            segment = RollingSegment()
            for embedding in self._pending:
                if self._hold_start and embedding.frame.position.frame >= self._hold_start.frame:
                    break
                if (vector := self._get_vector(embedding)) is not None:
                    segment.add(vector)
        return segment.reduced(REGION_COUNT) if segment else None

    def _has_required_size(self, frame: AnalysisFrame) -> bool:
        return not self.needs_detail or frame.image.detail is not None

    def _embed_first_frame(self, start: FramePosition) -> None:
        """Ensure that a frame at the beginning of the shot at `start` is pending."""
        frames = [frame for frame in self._history if frame.position.frame >= start.frame]
        frames = frames or [self._history[-1]]
        first = next(filter(self._has_required_size, frames), frames[0])
        deadline = first.position.time + self._descriptor.interval / 4
        if not any(start.time <= pending.frame.position.time <= deadline for pending in self._pending):
            insort(self._pending, self._start_embedding(first), key=lambda e: e.frame.position.frame)
        self._due_time = self._pending[-1].frame.position.time + self._descriptor.interval

    def _find_masked_regions(self, frame: AnalysisFrame) -> tuple[Region, ...]:
        return self.ignored_regions + self._overlays.find_regions(frame)

    def _start_embedding(self, frame: AnalysisFrame) -> _Embedding:
        regions = self._find_masked_regions(frame)
        vector = self._runner.submit(partial(self._describe, frame, regions), "describing a frame")
        self._check_descriptor()
        return _Embedding(frame, regions, vector)

    def _describe(self, frame: AnalysisFrame, masked_regions: tuple[Region, ...]) -> Float32Array | None:
        size = self._descriptor.size
        image = fill_regions(frame.to_rgb(*size), masked_regions, frame.letterbox)
        try:
            vector = self._descriptor.describe(image)
            require_finite(vector, "its vector")
            self._width = np.size(vector)
            if self._needs_unmasked_vector():
                unmasked = self._descriptor.describe(frame.to_rgb(*size)) if masked_regions else vector
                vector = np.append(vector, np.ravel(unmasked)[: self._stored_width])
        except Exception as error:
            self._remaining_attempts -= 1
            if self._remaining_attempts > 0:
                raise
            self._failure = describe_exception(error)
            return None
        self._remaining_attempts = _MAX_CONSECUTIVE_FAILURES
        return vector

    def _check_descriptor(self) -> None:
        if self._failure:
            raise AnalysisError(f"the descriptor {self._descriptor.name} failed: {self._failure}")

    def _count_unfinished(self) -> int:
        return sum(not embedding.vector.done() for embedding in self._pending)

    def _get_vector(self, embedding: _Embedding) -> Float32Array | None:
        vector = embedding.vector.result() if self._runner.waits or embedding.vector.done() else None
        self._check_descriptor()
        return vector

    def _commit(self, embedding: _Embedding) -> None:
        time, vector = embedding.frame.position.time, self._get_vector(embedding)
        embedding.vector.cancel()  # an unfinished result would be too late
        if vector is not None:
            self._segment.add(vector, max(0.0, time - self._committed_time))
            self._committed_time = time
        if self.thumbnail_frame is None or time <= self._start_time + _THUMBNAIL_OFFSET_SECONDS:
            self.thumbnail_frame = embedding.frame
