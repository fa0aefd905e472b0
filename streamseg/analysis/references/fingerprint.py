"""A clip's fingerprint: a coarse image, sampled at a fixed rate whatever the frame rate."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from streamseg.imaging.downscaling import FrameSample
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.letterbox import Letterbox

Fingerprint = NDArray[np.uint8]
"""(..., VECTOR_SIZE): the luma cells, then the chroma cells."""

VERSION = 1
SAMPLE_RATE = 25
LUMA_SHAPE = (9, 16)
_CHROMA_SHAPE = (2, 4)
LUMA_SIZE = math.prod(LUMA_SHAPE)
VECTOR_SIZE = LUMA_SIZE + 2 * math.prod(_CHROMA_SHAPE)


def compute_vector(frame: AnalysisFrame) -> Fingerprint:
    luma, chroma = frame.resample_luma(*LUMA_SHAPE), frame.resample_chroma(*_CHROMA_SHAPE)
    values = np.concatenate([luma.ravel() + 0.5, chroma.ravel() + 128.5])
    return np.asarray(np.minimum(np.maximum(values, 0), 255), np.uint8)


def count_samples(seconds: float) -> int:
    """Return the number of samples before `seconds`. Each is taken at the middle of its period."""
    return math.ceil(seconds * SAMPLE_RATE - 0.5)


def compute_fingerprint(samples: Iterable[FrameSample], frame_period: float) -> Fingerprint:
    """Black bars are kept: a clip is aired with them."""
    times, vectors = [], []
    for sample in samples:
        times.append(sample.position.time)
        vectors.append(compute_vector(AnalysisFrame(sample.position, sample.image, Letterbox())))
    edges = [count_samples(time - times[0]) for time in (*times, times[-1] + frame_period)]
    return np.repeat(vectors, np.diff(edges), axis=0)
