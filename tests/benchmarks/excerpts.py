"""Downscaled footage and augmented excerpts for the search and named-tag benchmarks."""

from itertools import islice

import av
import numpy as np

from streamseg.media.synthetic import Scene
from tests.support.video import write_video

WIDTH, HEIGHT = 192, 108
SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".ts", ".webm"}


def list_videos(directory):
    return sorted(path for path in directory.iterdir() if path.suffix in SUFFIXES)


def read_downscaled(video, max_frame_count=None):
    options = {"width": WIDTH, "height": HEIGHT, "format": "rgb24", "interpolation": "AREA"}
    scaler = av.video.reformatter.VideoReformatter()
    with av.open(str(video)) as container:
        return [
            scaler.reformat(f, **options).to_ndarray()
            for f in islice(container.decode(video=0), max_frame_count)
        ]


def generate_clips(number, length, seed):
    scene = Scene(number, (WIDTH, HEIGHT), seed)
    return [scene.render_frame(index / 25) for index in range(length)]


def generate_scenes(directory, seed):
    """Return the frames of each single-shot clip in `directory`, or of 26 generated scenes."""
    if directory:
        return [read_downscaled(video, 300) for video in list_videos(directory)]
    return [generate_clips(number, 150, seed) for number in range(26)]


def write_excerpt(path, frames, length, rng):
    """Encode `length` frames from a random offset, with a random crop, speed and brightness."""
    length = min(length, len(frames))
    start = rng.integers(len(frames) - length + 1)
    height, width = (2 * (np.array([HEIGHT, WIDTH]) / rng.uniform(1, 1.2) // 2)).astype(int)
    top, left = rng.integers([HEIGHT - height + 1, WIDTH - width + 1])
    speed, gain = 1.5 ** rng.uniform(-1, 1), np.float32(rng.uniform(0.85, 1.1))
    selected = np.array([frames[start + int(index)] for index in np.arange(0, length - 0.5, speed)])
    pixels = (selected[:, top : top + height, left : left + width] * gain).clip(0, 255).astype(np.uint8)
    return write_video(path, pixels, options={"crf": "28"})
