"""The latest prediction for each recent frame. Fetches skipped frames around a possible boundary."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import NamedTuple

import numpy as np

from streamseg.analysis.shots.differences import BLOCK_DISTANCE_INDEX, MAX_FEATURE_LAG
from streamseg.analysis.shots.features import MAX_BATCH_FRAMES, FeatureHistory
from streamseg.analysis.shots.network import CUT_LAG_COUNT, GRADUAL_LAG_COUNT, Network, load_weights
from streamseg.analysis.shots.slides import is_slide_change
from streamseg.analysis.shots.structure import compute_edge_similarity
from streamseg.analysis.stage import FrameResults
from streamseg.core.events import FramePosition
from streamseg.imaging.black import is_black
from streamseg.imaging.downscaling import Float32Array, FrameSample
from streamseg.imaging.frame import AnalysisFrame

_FETCH_THRESHOLD = 0.05
_NEGLIGIBLE_PROBABILITY = 0.01
# A step between static frames, such as two slides.
_MIN_STEP_DISTANCE = 0.05
_MIN_STEP_RATIO = 6.0
# Motion after a repeated frame is no step.
_STEP_HISTORY_COUNT = 6
_MIN_PEAK_RATIO = 2.0
_MAX_STEP_SIMILARITY = 0.6  # of the edges; verification confirms a cut only well below it
_MIN_UNCERTAIN = 0.1
_MAX_UNCERTAIN = 0.9
_MIN_UNCERTAIN_GRADUAL = 0.4
_MAX_UNCERTAIN_GRADUAL = 0.95
_ZERO_TYPE_PROBABILITIES = np.zeros(3, np.float32)
_MAX_HISTORY_FRAMES = MAX_FEATURE_LAG + CUT_LAG_COUNT + 1


@dataclass(slots=True, eq=False)
class FramePrediction:
    """Probabilities of a cut immediately before a frame, and of a gradual transition that contains it."""

    position: FramePosition
    frame: AnalysisFrame
    block_distance: float
    """The distance from the previous frame, from 0.003 to about 1. It is invariant to local gain."""
    is_black: bool
    type_probabilities: Float32Array
    gap: FrameSample | None = None
    """The frame's sample, while the frames skipped before it can still be fetched."""
    is_static: bool = False
    cut_probability: float = 0.0
    gradual_probability: float = 0.0


class _NetworkOutput(NamedTuple):
    frame: AnalysisFrame
    block_distance: float
    probabilities: Float32Array


class PredictionBuffer:
    """`predictions` ends with the newest frame. The caller removes final predictions from the front."""

    def __init__(self) -> None:
        self._history, self._network = FeatureHistory(), Network(load_weights())
        self._frames: list[AnalysisFrame] = []
        self._step = 0
        self._computed: deque[_NetworkOutput] = deque()  # for the current step and the following ones
        self._is_gradual_negligible = True
        self.predictions: list[FramePrediction] = []

    def push(self, results: FrameResults, following: Iterable[FrameResults] = ()) -> None:
        """`following` are the frames that will probably be pushed next. One kernel call covers them too."""
        frame = results.frame
        if not self._computed or self._computed[0].frame is not frame:
            self._compute_outputs(chain([frame], (later.frame for later in following)))
        self._add_prediction(results.sample if results.sample.fetch else None, results.is_black)
        if not any(prediction.gap for prediction in self.predictions[-CUT_LAG_COUNT:]):
            return
        while lags := [
            lag for lag in range(min(CUT_LAG_COUNT, len(self.predictions) - 1)) if self._should_fetch_gap(lag)
        ]:
            self._fill_gap(lags[-1])

    def _should_fetch_gap(self, lag: int) -> bool:
        """Whether skipped frames are needed to locate a cut or black edge, or to resolve an uncertainty."""
        previous, prediction = self.predictions[-2 - lag], self.predictions[-1 - lag]
        if prediction.gap is None:
            return False
        preceding = (
            earlier
            for earlier in self.predictions[-CUT_LAG_COUNT - lag : -1 - lag]
            if prediction.position.frame - earlier.position.frame < CUT_LAG_COUNT
        )
        return (
            prediction.cut_probability > _MIN_UNCERTAIN
            or _is_possible_cut(self.predictions[-_STEP_HISTORY_COUNT - lag - 1 : -1 - lag], prediction)
            or (lag == CUT_LAG_COUNT - 1 and self._is_gradual_uncertain(prediction))
            or (prediction.is_black != previous.is_black and prediction.gradual_probability < _MAX_UNCERTAIN)
            or any(_MIN_UNCERTAIN < earlier.cut_probability < _MAX_UNCERTAIN for earlier in preceding)
        )

    def _is_gradual_uncertain(self, prediction: FramePrediction) -> bool:
        """Every transition is uncertain as it begins, so the later frames must leave it so."""
        return prediction.gradual_probability > _MIN_UNCERTAIN_GRADUAL and all(
            other.gradual_probability < _MAX_UNCERTAIN_GRADUAL
            for other in self.predictions[-GRADUAL_LAG_COUNT:]
        )

    def _fill_gap(self, lag: int) -> None:
        """Rewind to before the frame at `lag`, and predict again with the skipped frames included."""
        first = -1 - lag
        gap, self.predictions[first].gap = self.predictions[first].gap, None
        assert gap and gap.fetch
        if images := gap.fetch():
            letterbox = self._frames[first].letterbox
            frames = [AnalysisFrame(*pair, letterbox) for pair in zip(gap.skipped, images, strict=True)]
            gaps = [None] * len(frames) + [prediction.gap for prediction in self.predictions[first:]]
            frames += self._frames[first:]
            del self._frames[first:], self.predictions[first:]
            self._step += first
            self._computed.clear()
            for index, (frame, later_gap) in enumerate(zip(frames, gaps, strict=True)):
                if not self._computed:
                    self._compute_outputs(frames[index:])
                self._add_prediction(later_gap, is_black(frame.image))

    def _compute_outputs(self, candidates: Iterable[AnalysisFrame]) -> None:
        """Run the network from the current step, on the first `candidates` that share a letterbox."""
        _, group = next(groupby(candidates, lambda frame: frame.letterbox))
        frames = list(islice(group, MAX_BATCH_FRAMES))
        features = self._history.compute_features(self._step, frames, self._frames)
        distances = np.exp(features[:, BLOCK_DISTANCE_INDEX]).tolist()
        outputs = self._network.predict(self._step, features)
        self._computed = deque(map(_NetworkOutput, frames, distances, outputs, strict=True))

    def _add_prediction(self, gap: FrameSample | None, is_black_frame: bool) -> None:
        frame, block_distance, outputs = self._computed.popleft()
        self._frames.append(frame)
        del self._frames[:-_MAX_HISTORY_FRAMES]
        self._step += 1
        predictions, is_static = self.predictions, frame.image.is_static
        predictions.append(
            FramePrediction(
                frame.position,
                frame,
                block_distance,
                is_black_frame,
                _ZERO_TYPE_PROBABILITIES,
                gap,
                is_static,
            )
        )
        probabilities = outputs[: CUT_LAG_COUNT + GRADUAL_LAG_COUNT].tolist()
        for prediction, cut_probability in zip(
            reversed(predictions), probabilities[:CUT_LAG_COUNT], strict=False
        ):
            prediction.cut_probability = cut_probability
        gradual_probabilities = probabilities[CUT_LAG_COUNT:]
        peak = max(gradual_probabilities)
        was_negligible, self._is_gradual_negligible = (
            self._is_gradual_negligible,
            peak < _NEGLIGIBLE_PROBABILITY,
        )
        if was_negligible and self._is_gradual_negligible:  # as for most frames
            return
        for lag, (prediction, gradual_probability) in enumerate(
            zip(reversed(predictions), gradual_probabilities, strict=False)
        ):
            prediction.gradual_probability = 0.0 if prediction.is_static else gradual_probability
            if gradual_probability > 0.1:
                prediction.type_probabilities = outputs[CUT_LAG_COUNT + GRADUAL_LAG_COUNT + 3 * lag :][:3]


def _is_possible_cut(earlier: list[FramePrediction], current: FramePrediction) -> bool:
    """Whether there is a weak sign of a cut after `earlier`, and the images support it."""
    previous, distance = earlier[-1], current.block_distance
    is_step = distance > max(_MIN_STEP_DISTANCE, _MIN_STEP_RATIO * previous.block_distance) and all(
        other.is_static or distance > _MIN_PEAK_RATIO * other.block_distance for other in earlier
    )
    return (is_step or current.cut_probability > _FETCH_THRESHOLD) and (
        compute_edge_similarity(previous.frame, current.frame) < _MAX_STEP_SIMILARITY
        or is_slide_change(previous.frame.image.luma, current.frame.image.luma)
    )
