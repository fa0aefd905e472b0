"""Generated set-ups that no descriptor was fitted on, downscaled as the analysis does."""

import cv2
import numpy as np

from streamseg.imaging.downscaling import Downscaler
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.letterbox import LetterboxTracker
from tests.training.footage import generate_clip

GRADES = ("plain", "letterbox", "dark", "monochrome")


def render_setup(seed, size, grade="plain", take=0):
    """Each take of a set-up is framed and lit a little differently."""
    rng = np.random.default_rng((seed, take))
    left, top = rng.integers(32), rng.integers(18)
    frame = generate_clip(np.random.default_rng(seed))[0, top : top + 198, left : left + 352]
    frame = frame * rng.uniform(0.85, 1.1)
    if grade == "letterbox":
        frame[:25] = frame[-25:] = 0
        frame[32:46, 305:340] = 230
    elif grade == "dark":
        frame = cv2.GaussianBlur(0.3 * frame + rng.normal(0, 3, (*frame.shape[:2], 1)), (3, 3), 0)
    elif grade == "monochrome":
        frame[:] = frame.mean(axis=2, keepdims=True)
    thumbnail = Downscaler().downscale_array(frame.clip(0, 255).astype(np.uint8), "rgb24")
    return AnalysisFrame(None, thumbnail, LetterboxTracker().update(thumbnail.luma, 0)).to_rgb(*size)
