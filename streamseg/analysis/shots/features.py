"""The network's input for each frame: measures of its difference from earlier frames.

No feature encodes image content, so a network trained on little footage generalises.
Any change to the features requires retraining the model.
"""

import math
from collections.abc import Sequence

import numpy as np

from streamseg.analysis.shots.differences import FEATURE_COUNT, MAX_FEATURE_LAG, RING_SIZE, compare_frames
from streamseg.analysis.shots.summary import COLUMN_COUNT, ROW_COUNT, SUMMARY_SIZE, summarize_frame
from streamseg.imaging.downscaling import Float32Array
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.hog import compute_hog
from streamseg.imaging.letterbox import Letterbox


class FeatureHistory:
    """A ring buffer of frame summaries, indexed by step. Repeating a step overwrites it, which rewinds."""

    def __init__(self) -> None:
        self._images = np.zeros((RING_SIZE, ROW_COUNT, COLUMN_COUNT), np.float32)
        self._summaries = np.zeros((RING_SIZE, SUMMARY_SIZE), np.float32)
        self._letterbox = Letterbox()

    def compute_features(self, step: int, frames: Sequence[AnalysisFrame]) -> Float32Array:
        """Return the features of `frames[-1]`, which is at `step`. The other `frames` directly precede it."""
        frame, previous = frames[-1], frames[max(0, len(frames) - 2)].position
        # When the letterbox changes, earlier frames are cropped again so that all have the same crop.
        for lag in range(1 if frame.letterbox == self._letterbox else min(len(frames), MAX_FEATURE_LAG + 1)):
            self._store_frame((step - lag) % RING_SIZE, frames[-1 - lag]._replace(letterbox=frame.letterbox))
        self._letterbox = frame.letterbox
        out = np.empty(FEATURE_COUNT, np.float32)
        out[0] = math.log(min(max(frame.position.frame - previous.frame, 1), 4))
        out[1] = math.log(min(max(frame.position.time - previous.time, 0.016), 0.3))
        compare_frames(self._images, self._summaries, step, out)
        return out

    def _store_frame(self, slot: int, frame: AnalysisFrame) -> None:
        luma, chroma = (
            frame.resample_luma(ROW_COUNT, COLUMN_COUNT),
            frame.resample_chroma(ROW_COUNT // 4, COLUMN_COUNT // 4),
        )
        summarize_frame(
            luma, chroma, compute_hog(luma, 3, 4, 4).ravel(), self._images[slot], self._summaries[slot]
        )
