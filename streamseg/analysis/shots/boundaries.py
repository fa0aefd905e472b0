"""Converts per-frame predictions into shot boundaries, with bounded latency.

A gradual transition is a run of frames that are black or have a high gradual-transition probability, so a
short black interval is part of one fade. Black that lasts `LONG_BLACK_SECONDS` becomes a separate shot.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

import numpy as np

from streamseg.analysis.shots.network import GRADUAL_LAG_COUNT, GRADUAL_TYPES
from streamseg.analysis.shots.predictions import PredictionBuffer
from streamseg.analysis.shots.verification import (
    is_cut_candidate,
    is_held,
    revise_cut_probability,
    revise_gradual_probability,
)
from streamseg.analysis.stage import Boundary, FrameResults
from streamseg.core.events import FramePosition

LONG_BLACK_SECONDS = 2.0

# The documented reporting delays, which are also the network's lookahead.
_CUT_DELAY_FRAMES = 6
_GRADUAL_DELAY_FRAMES = 12
_STATIC_INTERVAL_SECONDS = 1.0  # static frames are subsampled, only to keep the feature history current
_RUN_THRESHOLD = 0.4
_MAX_FLASH_FRAMES = 3  # black of at most this length is treated as a flash
_MAX_TRANSITION_SECONDS = 8.0

MAX_DETECTOR_LATENCY_SECONDS = LONG_BLACK_SECONDS + _STATIC_INTERVAL_SECONDS
"""The maximum age of `Boundary.position` when `BoundaryDetector` reports it.

It holds from 6 frames a second, at which `_GRADUAL_DELAY_FRAMES` lasts `LONG_BLACK_SECONDS`.
"""


class BlackTransition(NamedTuple):
    """The start (`is_start` is true) or end of a black interval of at least `LONG_BLACK_SECONDS`."""

    position: FramePosition
    is_start: bool


Detection = Boundary | BlackTransition


class BoundaryDetector:
    """Reports boundaries whose probability exceeds `threshold`. `first` is the first frame's position."""

    def __init__(self, threshold: float, first: FramePosition) -> None:
        self._threshold = threshold
        self._buffer = PredictionBuffer()
        self._predictions = self._buffer.predictions
        self._shot_start_frame = self._cut_checked_frame = self._rejected_until_frame = first.frame
        self._newest = first
        self._frame_steps = [2, 2, 2]  # the latest intervals between samples, to predict the next one
        self._is_in_long_black = False
        self._deferred: FrameResults | None = None
        self._detections: list[Detection] = []

    def iter_detections(self, batch: Sequence[FrameResults]) -> Iterator[list[Detection]]:
        """Yield the detections that each frame confirms."""
        for index, results in enumerate(batch):
            deferred, self._deferred, image = self._deferred, None, results.frame.image
            if not image.is_static or image.corruption or self._is_in_long_black or results.is_black:
                following = (
                    later for later in islice(batch, index + 1, None) if not later.frame.image.is_static
                )
                if deferred:
                    self._process_frame(deferred, ())
                self._process_frame(results, following)
            elif results.position.time - self._newest.time >= _STATIC_INTERVAL_SECONDS:
                self._process_frame(results, ())
            else:
                self._deferred = results
            detections, self._detections = self._detections, []
            yield detections

    def _process_frame(self, results: FrameResults, following: Iterable[FrameResults]) -> None:
        current, previous, self._newest = results.position, self._newest, results.position
        self._frame_steps = [*self._frame_steps[1:], max(2, current.frame - previous.frame)]
        self._buffer.push(results, following)
        # After a held frame, the next one may be seconds away too, so the decision has no lookahead.
        lookahead = (
            0 if is_held(previous, current) else max(1, _CUT_DELAY_FRAMES + 1 - max(self._frame_steps))
        )
        self._detect_cuts(current.frame - lookahead)
        self._detect_gradual_transitions(len(self._predictions), is_streaming=True)
        self._detect_long_black(
            current.time + (current.time - previous.time) / max(1, current.frame - previous.frame)
        )

    def flush(self) -> list[Detection]:
        """Return the pending detections. The caller closes a black interval that is still open."""
        self._detect_cuts(self._newest.frame)
        self._detect_gradual_transitions(len(self._predictions), is_streaming=False)
        return self._detections

    def _detect_cuts(self, last_frame: int) -> None:
        """Test each unchecked frame up to `last_frame` for a cut immediately before it."""
        predictions = self._predictions
        unchecked_count = min(self._newest.frame - self._cut_checked_frame, 2 * _CUT_DELAY_FRAMES)
        for previous, prediction in pairwise(predictions[-unchecked_count - 1 :]):
            if self._cut_checked_frame < prediction.position.frame <= last_frame:
                self._cut_checked_frame = prediction.position.frame
                is_candidate = prediction.cut_probability > self._threshold or is_cut_candidate(
                    previous, prediction
                )
                if prediction.is_static or not is_candidate:
                    continue
                index = predictions.index(prediction)
                probability = revise_cut_probability(predictions, index)
                if probability > self._threshold and self._is_cut(index, probability):
                    self._detect_gradual_transitions(index, is_streaming=False)
                    if prediction.position.frame > self._shot_start_frame:
                        self._emit_boundary(Boundary(prediction.position, "cut", 0, probability))

    def _is_cut(self, index: int, probability: float) -> bool:
        """Non-maximum suppression: whether the cut `probability` at `index` is a local maximum."""
        neighbors = self._predictions[max(0, index - 1) : index + 2]
        if (
            index == 0
            or self._is_in_long_black
            or self._is_sustained_black(index)
            or self._is_sustained_black(index - 1)
        ):
            return False
        return max(probability, self._predictions[index].cut_probability) >= max(
            *(other.cut_probability for other in neighbors),
            min(other.gradual_probability for other in neighbors),
        )

    def _is_sustained_black(self, index: int) -> bool:
        """Whether the frame at `index` is in a black interval longer than `_MAX_FLASH_FRAMES`."""
        predictions, first, last = self._predictions, index, index
        if not predictions[index].is_black:
            return False
        while first and predictions[first - 1].is_black and index - first <= _MAX_FLASH_FRAMES:
            first -= 1
        while (
            last + 1 < len(predictions)
            and predictions[last + 1].is_black
            and last - index <= _MAX_FLASH_FRAMES
        ):
            last += 1
        return (
            self._is_in_long_black
            or predictions[last].position.frame - predictions[first].position.frame >= _MAX_FLASH_FRAMES
        )

    def _find_runs(self, end: int) -> list[tuple[int, int]]:
        """Return half-open index ranges of candidate transitions before `end`, bridging one-frame gaps."""
        runs: list[tuple[int, int]] = []
        threshold = min(_RUN_THRESHOLD, self._threshold)
        for index, prediction in enumerate(self._predictions[:end]):
            if prediction.gradual_probability > threshold or (
                prediction.is_black and self._is_sustained_black(index)
            ):
                runs.append((runs.pop()[0] if runs and index - runs[-1][1] <= 1 else index, index + 1))
        return runs

    def _detect_gradual_transitions(self, end: int, *, is_streaming: bool) -> None:
        """Emit the transitions that finish before index `end`.

        If `is_streaming`, wait for each one's reporting delay, and discard predictions that are final.
        """
        predictions = self._predictions
        runs = self._find_runs(end)
        for run_start, run_end in runs:
            if run_end == len(predictions):
                break
            if (
                predictions[run_end].position.frame <= self._rejected_until_frame
                and not self._is_in_long_black
            ):
                continue
            delay_frames = (
                _CUT_DELAY_FRAMES + 1 - max(self._frame_steps)
                if self._is_in_long_black and predictions[run_end - 1].is_black
                else _GRADUAL_DELAY_FRAMES
            )
            if is_streaming and self._newest.frame - predictions[run_end].position.frame < delay_frames:
                break
            if boundary := self._classify_run(run_start, run_end):
                self._emit_boundary(boundary)
                self._detect_gradual_transitions(end - run_end, is_streaming=is_streaming)
                return
            # Classify each run once: predictions fluctuate, so retesting would add false positives.
            self._rejected_until_frame = predictions[run_end].position.frame + _GRADUAL_DELAY_FRAMES // 2
        if is_streaming:
            keep_from = min(runs[-1][0] - 1 if runs else end, end - GRADUAL_LAG_COUNT)
            while (
                keep_from < end - GRADUAL_LAG_COUNT
                and self._newest.time - predictions[max(0, keep_from)].position.time > _MAX_TRANSITION_SECONDS
            ):
                keep_from += 1
            del predictions[: max(0, keep_from)]

    def _classify_run(self, start: int, end: int) -> Boundary | None:
        predictions = self._predictions
        run, at = predictions[start:end], predictions[end].position
        if self._is_in_long_black:
            fade_in = list(takewhile(lambda prediction: not prediction.is_black, reversed(run)))
            self._is_in_long_black = False
            black_end = fade_in[-1].position if fade_in else at
            self._detections.append(BlackTransition(black_end, is_start=False))
            frame_count = at.frame - black_end.frame
            return Boundary(at, "fade" if frame_count else "cut", frame_count)
        # The tail of the last transition, or a fade-in at the very start, has no preceding shot.
        if run[0].position.frame <= self._shot_start_frame + 2:
            return None
        frame_count = at.frame - run[0].position.frame
        has_black = any(prediction.is_black for prediction in run)
        # A very short transition splits its probability between the cut and gradual outputs.
        peak = min(
            1.0, max(prediction.gradual_probability + prediction.cut_probability for prediction in run)
        )
        if has_black:
            return Boundary(at, "fade", frame_count, peak) if peak > self._threshold else None
        type_scores = np.sum(
            [prediction.gradual_probability * prediction.type_probabilities for prediction in run], axis=0
        )
        transition = GRADUAL_TYPES[type_scores.argmax()]
        confidence = revise_gradual_probability(peak, transition, predictions[max(0, start - 1) : end + 1])
        return Boundary(at, transition, frame_count, confidence) if confidence > self._threshold else None

    def _detect_long_black(self, next_frame_time: float) -> None:
        predictions = self._predictions
        if self._is_in_long_black or not predictions[-1].is_black:
            return
        first = len(predictions) - 1
        while first and predictions[first - 1].is_black:
            first -= 1
        black_start = predictions[first].position
        if next_frame_time - black_start.time >= LONG_BLACK_SECONDS - 1e-3:
            fade_index = self._find_runs(first + 1)[-1][0] if self._is_sustained_black(first) else first
            fade_start = predictions[fade_index].position.frame
            self._is_in_long_black = True
            if black_start.frame > self._shot_start_frame:
                frame_count = black_start.frame - max(fade_start, self._shot_start_frame + 1)
                self._emit_boundary(Boundary(black_start, "fade" if frame_count else "cut", frame_count))
            self._detections.append(BlackTransition(black_start, is_start=True))

    def _emit_boundary(self, boundary: Boundary) -> None:
        self._detections.append(boundary._replace(confidence=round(boundary.confidence, 3)))
        self._shot_start_frame = boundary.position.frame
        self._predictions[:] = [
            prediction
            for prediction in self._predictions
            if prediction.position.frame >= self._shot_start_frame
        ]
