"""Data augmentation for the descriptor: repeated shots of one set-up, with varied framing and lighting."""

import cv2
import numpy as np

from streamseg.analysis.tagging.histogram_descriptor import SIZE
from tests.training.footage import sample_log_uniform

GRADES = ("plain", "letterbox", "dark", "monochrome")
FRAME_STRIDE = 5  # clips are subsampled by this factor
_NOISE = np.random.default_rng(0).normal(size=(64, *SIZE[::-1], 1)).astype(np.float32)


def _sample_crop(rng, height, width, zoom):
    rows, columns = round(height / zoom), round(width / zoom)
    top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)
    return np.s_[:, top : top + rows, left : left + columns]


def generate_setup(clip, rng):
    """Return a new set-up of `clip`: a cropped or flipped view, and a function that recolours an image."""
    if rng.random() < 0.6:
        clip = clip[_sample_crop(rng, *clip.shape[1:3], sample_log_uniform(rng, 1, 2.2))]
    if rng.random() < 0.2:
        clip = clip.swapaxes(1, 2)
    clip = clip[:, :: rng.choice([1, -1], p=[0.8, 0.2]), :: rng.choice([1, -1])]
    grey, gamma = np.full((3, 3), 1 / 3), sample_log_uniform(rng, 0.65, 1.8)
    channels = np.eye(3)[rng.permutation(3) if rng.random() < 0.4 else np.arange(3)]
    color_matrix = (grey + sample_log_uniform(rng, 0.6, 1.5) * (channels - grey)) * rng.uniform(
        0.92, 1.08, (3, 1)
    )
    gamma_table = (255 * (np.arange(256) / 255) ** gamma).astype(np.uint8)
    return clip, lambda image: cv2.transform(cv2.LUT(image, gamma_table), color_matrix)


def render_shot_images(clip, grade, rng, image_count, recolor=np.asarray):
    """Yield `image_count` images of the descriptor's size, evenly spaced over a shot of about two seconds."""
    length = min(len(clip), rng.integers(30, 70) // FRAME_STRIDE)
    start = rng.integers(len(clip) - length + 1)
    clip = clip[_sample_crop(rng, *clip.shape[1:3], rng.uniform(1, 1.2))]
    if grade == "letterbox":
        clip = clip[:, clip.shape[1] // 8 : -(clip.shape[1] // 8)]
    gain = rng.uniform(0.85, 1.1) * (0.3 if grade == "dark" else 1)
    for index in start + ((np.arange(image_count) + rng.random()) * length / image_count).astype(int):
        image = cv2.resize(np.ascontiguousarray(clip[index]), SIZE, interpolation=cv2.INTER_AREA)
        image = recolor(image) * np.float32(gain) + 0.6 * _NOISE[rng.integers(len(_NOISE))]
        if grade == "monochrome":
            image = cv2.transform(image, np.full((3, 3), 1 / 3))
        if grade == "letterbox":
            image[1:5, 56:62] = 230  # a logo
        yield image.clip(0, 255).round().astype(np.uint8)
