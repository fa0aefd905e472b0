"""The network's input for each frame: measures of its difference from earlier frames.

No feature encodes image content, so a network trained on little footage generalises.
Any change to the features requires retraining the model.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from streamseg.analysis.shots.differences import FEATURE_COUNT, MAX_FEATURE_LAG, RING_SIZE, compare_frames
from streamseg.analysis.shots.summary import COLUMN_COUNT, ROW_COUNT, SUMMARY_SIZE, summarize_frames
from streamseg.imaging.downscaling import Float32Array
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.hog import compute_hogs
from streamseg.imaging.letterbox import Letterbox
from streamseg.imaging.resample import resample_planes

MAX_BATCH_FRAMES = 24
"""The ring buffers hold this many steps, besides those on which a rewind depends."""


class FeatureHistory:
    """A ring buffer of frame summaries, indexed by step. Repeating a step overwrites it, which rewinds."""

    def __init__(self) -> None:
        self._images = np.zeros((RING_SIZE, ROW_COUNT, COLUMN_COUNT), np.float32)
        self._summaries = np.zeros((RING_SIZE, SUMMARY_SIZE), np.float32)
        self._letterbox = Letterbox()

    def compute_features(
        self, first_step: int, frames: Sequence[AnalysisFrame], earlier: Sequence[AnalysisFrame]
    ) -> Float32Array:
        """Return a row for each of `frames`, which have one letterbox and directly follow `earlier`."""
        if frames[0].letterbox != self._letterbox:  # all frames that are compared must have the same crop
            self._letterbox = frames[0].letterbox
            if recropped := earlier[-MAX_FEATURE_LAG:]:
                self._store_frames(first_step - len(recropped), recropped)
        self._store_frames(first_step, frames)
        out = np.empty((len(frames), FEATURE_COUNT), np.float32)
        out[:, :2] = [
            (
                math.log(min(max(frame.position.frame - previous.position.frame, 1), 4)),
                math.log(min(max(frame.position.time - previous.position.time, 0.016), 0.3)),
            )
            for previous, frame in pairwise([earlier[-1] if earlier else frames[0], *frames])
        ]
        compare_frames(self._images, self._summaries, first_step, out)
        return out

    def _store_frames(self, first_step: int, frames: Sequence[AnalysisFrame]) -> None:
        lumas = np.empty((len(frames), ROW_COUNT, COLUMN_COUNT), np.float32)
        chromas = np.empty((len(frames), 2, ROW_COUNT // 4, COLUMN_COUNT // 4), np.float32)
        for frame, luma, chroma in zip(frames, lumas, chromas, strict=True):
            resample_planes(frame.image.luma, frame.image.chroma, *self._letterbox, luma, chroma)
        summarize_frames(
            lumas, chromas, compute_hogs(lumas, 3, 4, 4), first_step, self._images, self._summaries
        )
