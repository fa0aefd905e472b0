"""Revises the network's probabilities with edge comparisons, which run only at candidate boundaries.

The network relies on colour and on the motion around a frame. Edges decide where those mislead it: under
coloured or strobing light, between static images, and in video with one frame per image.
"""

from collections.abc import Sequence

import numpy as np

from streamseg.analysis.shots.network import GRADUAL_LAG_COUNT
from streamseg.analysis.shots.predictions import FramePrediction
from streamseg.analysis.shots.slides import has_flat_background, is_slide_change
from streamseg.analysis.shots.structure import compute_edge_similarity
from streamseg.analysis.tagging.histogram_descriptor import SIZE, describe_histograms
from streamseg.core.events import FramePosition, Transition
from streamseg.imaging.frame import AnalysisFrame

_HOLD_SECONDS = 0.9
_CONFIRMED_PROBABILITY = 0.9
_MIN_CANDIDATE_PROBABILITY = 0.1
_MIN_STEP_DISTANCE = 0.02
_LARGE_DISTANCE = 0.5
_MIN_FLASH_LUMA = 225.0
_MAX_FLASH_FRAMES = 8
# Of a step's block distance to that of the frames around it.
_MIN_STEP_RATIO = 2.0
_MIN_SLIDE_RATIO = 6.0
_STEP_HISTORY_FRAMES = 12  # longer than the period of repeated frames, down to 2 frames a second
_MIN_LOG_GAIN = 0.3
_MIN_HISTOGRAM_DISTANCE = 0.8

# Values of `compute_edge_similarity`.
_UNRELATED_SIMILARITY = 0.3
_MAX_STEP_SIMILARITY = 0.46
_MIN_STEP_DROP = 0.45
_MIN_LIGHTING_CHANGE_RATIO = 0.8
_SAME_VIEW_SIMILARITY = 0.63

_GRADUAL_ODDS_FACTOR = 1 / 6  # corrects for using a run's peak, and for the high prior in training
_SAME_VIEW_ODDS_FACTOR = 1 / 20
_WIPE_ODDS_FACTOR = 1 / 3  # wipes are rarer than in training, and moving objects resemble them
_TYPICAL_DISSOLVE_FRAMES = 25
_DISCONTINUITY_ODDS_FACTOR = 3.0


def is_held(previous: FramePosition, current: FramePosition) -> bool:
    """Whether the frame before `current` was displayed for `_HOLD_SECONDS` or more."""
    return current.time - previous.time >= _HOLD_SECONDS * max(1, current.frame - previous.frame)


def is_cut_candidate(previous: FramePrediction, current: FramePrediction) -> bool:
    """Whether `revise_cut_probability` may raise the probability of `current`. It runs for every frame."""
    return current.cut_probability > _MIN_CANDIDATE_PROBABILITY or (
        current.block_distance > _MIN_STEP_DISTANCE
        and (
            current.block_distance > min(_MIN_STEP_RATIO * previous.block_distance, _LARGE_DISTANCE)
            or is_held(previous.position, current.position)
        )
    )


def revise_cut_probability(predictions: Sequence[FramePrediction], index: int) -> float:
    """Return the probability of a cut between `index - 1` and `index`."""
    before, after = predictions[index - 1].frame, predictions[index].frame
    probability = predictions[index].cut_probability
    confirmed = max(probability, _CONFIRMED_PROBABILITY)
    if is_held(before.position, after.position):
        return confirmed if _is_new_image(before, after) else probability
    if _is_flash_transition(predictions, index):
        return confirmed
    step_ratio = _compute_step_ratio(predictions, index, _STEP_HISTORY_FRAMES)
    if step_ratio > _MIN_SLIDE_RATIO and _is_static_slide_change(predictions, index):
        return confirmed
    if probability <= _MIN_CANDIDATE_PROBABILITY and step_ratio <= _MIN_STEP_RATIO:
        return probability
    similarity = compute_edge_similarity(before, after)
    # The similarity of consecutive frames on either side measures the motion within the shots.
    baselines = [
        compute_edge_similarity(predictions[first].frame, predictions[first + 1].frame)
        for first in (index - 2, index)
        if 0 <= first < len(predictions) - 1
    ] or [1.0]
    if similarity > max(
        _MAX_STEP_SIMILARITY, _MIN_LIGHTING_CHANGE_RATIO * max(baselines)
    ) and _has_gain_change(before, after):
        return 0.0
    drop = min(baselines) - similarity
    if step_ratio > _MIN_STEP_RATIO and similarity < _MAX_STEP_SIMILARITY and drop > _MIN_STEP_DROP:
        return confirmed
    if drop > _MIN_STEP_DROP / 2 or (drop > 0 and similarity < _UNRELATED_SIMILARITY):
        return _scale_odds(probability, _DISCONTINUITY_ODDS_FACTOR)
    return probability if drop > 0 else _scale_odds(probability, 1 / _DISCONTINUITY_ODDS_FACTOR)


def revise_gradual_probability(peak: float, transition: Transition, span: Sequence[FramePrediction]) -> float:
    """Return the probability that a run with this `peak` separates two shots. `span` has a frame of each."""
    factor = _GRADUAL_ODDS_FACTOR
    if compute_edge_similarity(span[0].frame, span[-1].frame) > _SAME_VIEW_SIMILARITY:
        factor *= _SAME_VIEW_ODDS_FACTOR
    elif transition == "wipe":
        factor *= _WIPE_ODDS_FACTOR
    else:
        # The change per frame, and so the peak, falls as a dissolve gets longer.
        factor *= max(1.0, len(span) / _TYPICAL_DISSOLVE_FRAMES)
    return _scale_odds(peak, factor)


def _scale_odds(probability: float, factor: float) -> float:
    return factor * probability / (factor * probability + 1 - probability)


def _compute_step_ratio(predictions: Sequence[FramePrediction], index: int, history_length: int) -> float:
    """Return the block distance at `index`, relative to the largest before it and after it."""
    others = [*predictions[max(1, index - history_length) : index], *predictions[index + 1 :]]
    # The distance between a camera's sparse samples is not that of one frame.
    distances = (other.block_distance for other in others if not other.is_static)
    return predictions[index].block_distance / max(distances, default=1.0)


def _is_static_slide_change(predictions: Sequence[FramePrediction], index: int) -> bool:
    before, after = predictions[index - 1].frame, predictions[index].frame
    has_history = (
        index > GRADUAL_LAG_COUNT // 2 or after.position.time - predictions[0].position.time > _HOLD_SECONDS
    )
    return (
        has_history
        and _compute_step_ratio(predictions, index, GRADUAL_LAG_COUNT) > _MIN_SLIDE_RATIO
        and is_slide_change(before.image.luma, after.image.luma)
    )


def _is_flash_transition(predictions: Sequence[FramePrediction], index: int) -> bool:
    """Whether white ends at `index`, and the image after it is unrelated to the one before it."""
    if index <= _MAX_FLASH_FRAMES:  # the last boundary is part of this flash
        return False
    after = predictions[index].frame
    if not _compute_mean_luma(predictions[index - 1].frame) > _MIN_FLASH_LUMA > _compute_mean_luma(after):
        return False
    earlier = predictions[index - _MAX_FLASH_FRAMES : index]
    before = min((prediction.frame for prediction in earlier), key=_compute_mean_luma)
    return _compute_mean_luma(before) < 0.8 * _MIN_FLASH_LUMA and _are_unrelated(before, after)


def _compute_mean_luma(frame: AnalysisFrame) -> float:
    return float(frame.image.luma.mean())


def _are_unrelated(before: AnalysisFrame, after: AnalysisFrame) -> bool:
    """Compare frames that are far apart. Motion changes their edges, so their colours must differ too."""
    old, new = (describe_histograms(frame.to_rgb(*SIZE)) for frame in (before, after))
    return bool(
        np.linalg.norm(old - new) > _MIN_HISTOGRAM_DISTANCE
        and compute_edge_similarity(before, after) < _UNRELATED_SIMILARITY
    )


def _is_new_image(before: AnalysisFrame, after: AnalysisFrame) -> bool:
    """Compare two frames that have no neighbours from which to measure motion."""
    old, new = before.image.luma, after.image.luma
    return _are_unrelated(before, after) or (
        has_flat_background(old) and has_flat_background(new) and is_slide_change(old, new)
    )


def _has_gain_change(before: AnalysisFrame, after: AnalysisFrame) -> bool:
    """Whether the mean of the red, green or blue channel changed as it does with the light."""
    old, new = (frame.to_rgb(16, 9).mean(axis=(0, 1)) + 4 for frame in (before, after))
    return bool(np.abs(np.log(new / old)).max() > _MIN_LOG_GAIN)
