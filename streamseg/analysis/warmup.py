"""Runs the stages on a few random frames, which compiles their kernels or loads them from the cache."""

import av
import numpy as np

from streamseg.algorithms.resegmentation import resegment
from streamseg.analysis.segmenter import Segmenter


def compile_analysis_kernels() -> None:
    rng = np.random.default_rng(0)
    for profile in ("broadcast", "camera"):
        segmenter = Segmenter(window=30, profile=profile)
        for shot in range(17):  # enough for a refit
            frame = av.VideoFrame.from_ndarray(rng.integers(16, 235, (18, 16), np.uint8), "yuv420p")
            for step in range(8):
                segmenter.push(frame, shot + step / 8)
        segmenter.flush()
    segmenter, view = Segmenter(profile="camera"), rng.integers(100, 130, (90, 160), np.uint8)
    for step in range(40):  # a visitor
        image = view.copy()
        image[30:60, 3 * step : 3 * step + 12 * (step > 20)] = 0
        segmenter.push(image, step / 5)
    resegment(rng.normal(size=(48, 4)))  # those windows are too short to be re-segmented
